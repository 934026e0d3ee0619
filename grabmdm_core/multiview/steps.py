"""The steps that lead from the published algorithm to the default method, as one list.

With every step off, a `Method` is the published algorithm; with every step on, it is the default.
The app's step-by-step figure, the ablation benchmark and the methods paragraph all read this list.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from grabmdm_core import constants
from grabmdm_core.embedding.bandwidths import Local
from grabmdm_core.errors import format_list
from grabmdm_core.multiview.method import Method

if TYPE_CHECKING:
    from grabmdm_core.multiview.pipeline import FittedMap

_MAX_LISTED_VIEWS = 50


@dataclass(frozen=True)
class MethodStep:
    """One difference between the published algorithm and the default method.

    Attributes
    ----------
    name : str
    published, default : str
        What each of the two does at this step.
    copy_choice : callable
        Takes a target and a source `Method`. Returns the target with the source's choice.
    describe_fit : callable
        Takes a `FittedMap`. Returns the sentences of a methods section on what that fit did at
        this step, or "" if there is nothing to report.
    """

    name: str
    published: str
    default: str
    copy_choice: Callable[[Method, Method], Method]
    describe_fit: Callable[["FittedMap"], str]


def _copy_preprocessing(target: Method, source: Method) -> Method:
    preparations = tuple(
        replace(preparation, denoise=previous.denoise)
        for preparation, previous in zip(source.preparations, target.preparations)
    )
    return replace(target, preparations=preparations, balanced=source.balanced)


def _describe_preprocessing(fit: "FittedMap") -> str:
    sentences = []
    if fit.method.preparations[0].robust:
        sentences.append("Extreme values were winsorised.")
    if fit.method.balanced and len(fit.rows) < len(fit.order) and not fit.uses_landmarks:
        sentences.append("Of identical samples, one in three entered the kernels.")
    if not all(view.present_mask.all() for view in fit.standalone_views):
        sentences.append(
            "A missing view was imputed from the 2√n nearest neighbours in the other views."
        )
    return " ".join(sentences)


def _copy_denoising(target: Method, source: Method) -> Method:
    preparations = tuple(
        replace(previous, denoise=preparation.denoise)
        for preparation, previous in zip(source.preparations, target.preparations)
    )
    return replace(target, preparations=preparations)


def _describe_denoising(fit: "FittedMap") -> str:
    if not fit.method.preparations[0].denoise:
        return ""
    counts = format_list((view.points.shape[1] for view in fit.prepared_views), _MAX_LISTED_VIEWS)
    return (
        f"Of each view's leading {constants.MAX_COMPONENTS} principal components, we retained "
        "those that exceeded the Marchenko–Pastur edge or were predicted by the other views "
        f"({counts}, respectively), and scaled each to the variance (signal × total)^"
        f"{(1 - constants.WHITENING_STRENGTH) / 2:g}. Each view was then whitened by the "
        "regularised covariance of the differences between each sample and its √n nearest "
        "neighbours in the concatenated views."
    )


def _describe_weights(fit: "FittedMap") -> str:
    weights = fit.geometry.relative_weights
    if min(weights) == 1:
        return "The views had equal weights."
    entries = (f"{weight:.2g} for {name}" for name, weight in zip(fit.view_names, weights))
    return f"The views' relative weights were {format_list(entries, _MAX_LISTED_VIEWS)}."


def _has_joint_view(method: Method) -> bool:
    return isinstance(method.kernel, Local) and method.kernel.has_joint_view


def _set_joint_view(method: Method, has_joint_view: bool) -> Method:
    """Switch the joint view on or off. Only a local bandwidth rule can have one."""
    if not isinstance(method.kernel, Local):
        return method
    return replace(method, kernel=replace(method.kernel, has_joint_view=has_joint_view))


def _describe_joint_view(fit: "FittedMap") -> str:
    if not _has_joint_view(fit.method):
        return ""
    fractions = (f"{weight:.2f}" for weight in fit.geometry.joint_weights)
    return (
        f"The concatenated views (with variances of {format_list(fractions, _MAX_LISTED_VIEWS)}, "
        "by inverse-variance weighting) entered the walk as one more view, which weighed as much "
        "as the others together and retained its diagonal block."
    )


METHOD_STEPS = (
    MethodStep(
        name="Preprocess",
        published="as given",
        default="by each view's kind",
        copy_choice=_copy_preprocessing,
        describe_fit=_describe_preprocessing,
    ),
    MethodStep(
        name="Denoise",
        published="no",
        default="components above the noise, or predicted by the other views",
        copy_choice=_copy_denoising,
        describe_fit=_describe_denoising,
    ),
    MethodStep(
        name="View weights",
        published="equal",
        default="equal, and 0 for a view that is noise",
        copy_choice=lambda target, source: replace(target, weights=source.weights),
        describe_fit=_describe_weights,
    ),
    MethodStep(
        name="Local bandwidths",
        published="one per view, with c from the scan",
        default="one per sample, with a floor",
        copy_choice=lambda target, source: _set_joint_view(
            replace(target, kernel=source.kernel), _has_joint_view(target)
        ),
        describe_fit=lambda fit: fit.kernel.describe_method(fit.search),
    ),
    MethodStep(
        name="Joint view",
        published="the walk alternates between the views",
        default="the concatenated views are one more view",
        copy_choice=lambda target, source: _set_joint_view(target, _has_joint_view(source)),
        describe_fit=_describe_joint_view,
    ),
    MethodStep(
        name="Ward's tree",
        published="k-means on k − 1 axes",
        default="nested clusters on many axes",
        copy_choice=lambda target, source: replace(target, clusterer=source.clusterer),
        describe_fit=lambda fit: "",  # described with the number of clusters, which a fit lacks
    ),
)


LOCAL_BANDWIDTH_STEP_COUNT = 1 + [step.name for step in METHOD_STEPS].index("Local bandwidths")
# The name of each value of the `method_steps` setting.
STEP_COUNT_LABELS = ("Published", *(f"+ {step.name}" for step in METHOD_STEPS))


def apply_steps(published: Method, default: Method, step_count: int) -> Method:
    """Return the published algorithm with the first steps of the default switched on.

    Parameters
    ----------
    published, default : Method
    step_count : int

    Returns
    -------
    Method
    """
    method = published
    for step in METHOD_STEPS[:step_count]:
        method = step.copy_choice(method, default)
    return method
