"""Declaration and validation of settings, shared by the library, the command and the app."""

import inspect
import reprlib
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from grabmdm_core.errors import InputError, format_list

Estimator = TypeVar("Estimator", bound=type)

MAX_CLUSTERS = 100


@dataclass(frozen=True)
class Setting:
    """The declaration of one setting: its label, help text, default and allowed values.

    Attributes
    ----------
    label : str
        The label of its control in the app.
    help : str
        The text for tooltips and for the estimator's docstring.
    default : object
    choices : tuple
        The allowed non-numeric values.
    limits : tuple of (float, float) or None
        The inclusive range of allowed numbers. None allows no number.
    is_integer : bool
        Whether numbers must be integers.
    allows_list : bool
        Whether a list of values is also allowed.
    allows_dict : bool
        Whether a dict of values by view name is also allowed.
    """

    label: str
    help: str
    default: Any
    choices: tuple[Any, ...] = ()
    limits: tuple[float, float] | None = None
    is_integer: bool = False
    allows_list: bool = False
    allows_dict: bool = False

    def validate_value(self, name: str, value: Any) -> Any:
        """Validate a value, and convert it to built-in Python types.

        Parameters
        ----------
        name : str
            The parameter's name in the error message.
        value : object

        Returns
        -------
        object
            A scalar, a tuple if `value` is a list, or a dict if it is a mapping.

        Raises
        ------
        InputError
            If `value` is not allowed. The message lists the allowed values.
        """
        if self.allows_dict and isinstance(value, Mapping | pd.Series):
            return {str(view): self._validate_scalar(name, item) for view, item in value.items()}
        if self.allows_list and isinstance(value, list | tuple | range | np.ndarray):
            return tuple(self._validate_scalar(name, item, is_list_item=True) for item in value)
        return self._validate_scalar(name, value)

    def _validate_scalar(self, name: str, value: Any, is_list_item: bool = False) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None and self.default == "auto" and not is_list_item:
            return "auto"  # a fitted attribute is None where the setting was unused
        if value is None or isinstance(value, str | bool):
            if value in self.choices and not (is_list_item and self.limits):
                return value
        elif self.limits and isinstance(value, Real):
            number: Any = value  # not converted yet: an int can overflow a float
            if self.limits[0] <= number <= self.limits[1] and not (self.is_integer and number % 1):
                return int(number) if self.is_integer else float(number)
        raise InputError(f"{name} is {reprlib.repr(value)}. Use {self.allowed_values_text}.")

    @property
    def allowed_values_text(self) -> str:
        """The allowed values, as a phrase for messages and docstrings."""
        descriptions = [repr(choice) for choice in self.choices]
        if self.limits:
            kind = "a whole number" if self.is_integer else "a number"
            descriptions.append(f"{kind} from {self.limits[0]:g} to {self.limits[1]:g}")
        return " or ".join(descriptions)


def declare_setting(default: Any, label: str, help: str, *choices: Any, **constraints: Any) -> Any:
    """Return a dataclass field with a `Setting` in its metadata.

    Parameters
    ----------
    default : object
    label : str
    help : str
    *choices : object
        The allowed non-numeric values. They are False and True if `default` is a bool.
    **constraints
        `limits`, `is_integer`, `allows_list` and `allows_dict`, as in `Setting`.

    Returns
    -------
    dataclasses.Field
    """
    if isinstance(default, bool):
        choices = (False, True)
    setting = Setting(label=label, help=help, default=default, choices=choices, **constraints)
    return field(default=default, metadata={"setting": setting})


@dataclass(eq=False, repr=False)
class EmbeddingSettings:
    """The parameters of `GRABMDM`. Each field's help text documents it."""

    n_components: Any = declare_setting(
        "auto", "Dimensions (m)",
        "Coordinates kept for each sample. Automatic: from the eigenvalues.",
        "auto", limits=(1, 100), is_integer=True,
    )  # fmt: skip
    bandwidth: Any = declare_setting(
        "auto", "Bandwidth",
        "How far apart two samples may be and still count as neighbours. The automatic method "
        "gives each sample its own scale; the published one is the paper's Algorithm 1.",
        "auto", "published", "local",
    )  # fmt: skip
    scaling: Any = declare_setting(
        "auto", "Column scaling",
        "'auto' standardises a view whose columns look like different units, and leaves columns "
        "of similar spread unchanged.",
        "auto", "zscore", "none",
    )  # fmt: skip
    percentiles: Any = declare_setting(
        "auto", "Percentile (ω)",
        "A view's scale h is the squared distance that this fraction of its pairs fall under. "
        "One value, or one per view.",
        "auto", limits=(1e-6, 1 - 1e-6), allows_list=True,
    )  # fmt: skip
    c: Any = declare_setting(
        "auto", "Scale factor (c)",
        "A view's bandwidth is c times its scale h. Automatic: the paper's rule, on the grid.",
        "auto", limits=(1e-15, 1e6),
    )  # fmt: skip
    c_grid: Any = declare_setting(
        None, "Grid for c",
        "The values of c to try. By default 20, from 0.001 to 0.5 on a logarithmic scale.",
        None, limits=(1e-15, 1e6), allows_list=True,
    )  # fmt: skip
    delta: Any = declare_setting(
        "auto", "Threshold (δ)",
        "Two values of c agree when their spectra are closer than this. Automatic: the closest "
        "tenth of the pairs agree.",
        "auto", limits=(0, 1e9),
    )  # fmt: skip
    diffusion_time: Any = declare_setting(
        1, "Diffusion time (t)",
        "Steps of the random walk. More steps shrink the later axes.",
        limits=(0, 1000),
    )  # fmt: skip
    kernel: Any = declare_setting(
        "gaussian", "Kernel",
        "How similarity falls with distance: exp(−u), or (1 + u)^−β. One name, or one per view.",
        "gaussian", "polynomial", allows_list=True,
    )  # fmt: skip
    decay: Any = declare_setting(
        4, "Polynomial decay (β)", "The exponent of the polynomial kernel.", limits=(0.5, 50)
    )
    neighbours: Any = declare_setting(
        "auto", "Neighbours",
        "The effective number of neighbours of each sample (its perplexity). More give a smoother "
        "map. Automatic: it grows with the square root of the number of samples.",
        "auto", limits=(2, 500),
    )  # fmt: skip
    denoise: Any = declare_setting(
        "auto", "Denoise",
        "Keep only a view's principal components above its noise level. 'auto' does so except "
        "in the published algorithm.",
        "auto", True, False,
    )  # fmt: skip
    sketch: Any = declare_setting(
        False, "Haar sketch", "Keep only each view's strongest Haar wavelet coefficients."
    )
    sketch_size: Any = declare_setting(
        12,
        "Sketch size (s)",
        "The coefficients that a sketch keeps.",
        limits=(1, 1000),
        is_integer=True,
    )
    alpha_before: Any = declare_setting(
        0, "Density correction before the product (α)",
        "Divides each view's kernel by its density to this power.",
        limits=(0, 1),
    )  # fmt: skip
    alpha_after: Any = declare_setting(
        0, "Density correction after the product (α)",
        "Divides each product of two kernels by its density to this power.",
        limits=(0, 1),
    )  # fmt: skip
    lazy: Any = declare_setting(
        False, "Lazy walk", "Lets the walk stay in the same view for a step."
    )
    landmarks: Any = declare_setting(
        "auto", "Landmarks",
        "The map is solved on at most this many samples, and extended to the rest. "
        "Automatic: all samples up to 3,000, and 2,000 of them beyond that.",
        "auto", limits=(50, 20_000), is_integer=True,
    )  # fmt: skip
    mirror: Any = declare_setting(
        (), "Mirrored axes", "Axes whose sign is flipped, counted from 1.",
        limits=(1, 200), is_integer=True, allows_list=True,
    )  # fmt: skip
    random_state: Any = declare_setting(
        0, "Seed", "Fixes the eigensolver's random vectors and the initialisation of k-means.",
        None, limits=(0, 2**32 - 1), is_integer=True,
    )  # fmt: skip
    kinds: Any = declare_setting(
        "auto", "Prepared as",
        "What a view's numbers are. Counts and compositions are divided by each sample's total "
        "and log-transformed, amounts are log-transformed, mixed units are standardised, spectra "
        "lose their baseline and intensity, and a distance matrix is used as such. Measurements "
        "and binary calls are unchanged.",
        "auto", "measurements", "mixed units", "counts", "amounts", "composition", "binary calls",
        "distances", "spectra", allows_list=True, allows_dict=True,
    )  # fmt: skip
    method: Any = None  # a fitted `method_` to start from; the app has no control for it
    view_weights: Any = declare_setting(
        "auto", "View weights",
        "How much each view counts, relative to the others; 0 leaves it out. Automatic: 1, or "
        "less for a view that looks like noise.",
        "auto", limits=(0, 1e6), allows_list=True, allows_dict=True,
    )  # fmt: skip
    method_steps: Any = declare_setting(
        "auto", "Steps of the method",
        "How many of the steps from the published algorithm (0) to the default (6) are on: "
        "preprocessing, denoising, view weights, local bandwidths, the joint view, Ward's tree.",
        "auto", limits=(0, 6), is_integer=True,
    )  # fmt: skip

    given_names = frozenset[str]()  # not a parameter: those that the caller passed explicitly


PUBLISHED_ONLY = ("percentiles", "c", "c_grid", "delta")


@dataclass(eq=False, repr=False)
class ClusteringSettings:
    """The parameters of `GRABMDMClustering`. Each field's help text documents it."""

    n_clusters: Any = declare_setting(
        "auto", "Clusters",
        "Automatic: the most stable split. In the automatic method, one more splits one cluster.",
        "auto", limits=(1, MAX_CLUSTERS), is_integer=True,
    )  # fmt: skip


@dataclass(eq=False, repr=False)
class RegressionSettings:
    """The parameters of `DiffusionKernelRidge`. Each field's help text documents it."""

    kernel: Any = declare_setting(
        "diffusion", "Kernel", "The diffusion-maps kernel, or the Gaussian that it normalises.",
        "diffusion", "gaussian",
    )  # fmt: skip
    epsilon: Any = declare_setting(
        "auto", "Bandwidth (ε)", "The Gaussian is exp(−d² / 4ε), on the scaled inputs.",
        "auto", limits=(1e-300, 1e300),
    )  # fmt: skip
    ridge: Any = declare_setting(
        "auto", "Ridge (η)", "The coefficients solve (K + NηI) a = y.", "auto", limits=(0, 1e300)
    )
    scaling: Any = declare_setting(
        "auto", "Column scaling",
        "'auto' standardises, but leaves columns of similar spread unchanged if ε is given, or if "
        "they predict clearly better that way.",
        "auto", "zscore", "none",
    )  # fmt: skip
    search: Any = declare_setting(
        "auto", "Search",
        "'auto' minimises the leave-one-out error. The paper's searches use a validation set: "
        "'grid' (9 × 9, then Nelder–Mead) and 'random' (random pairs).",
        "auto", "grid", "random",
    )  # fmt: skip
    n_pairs: Any = declare_setting(
        256, "Random pairs", "Pairs (ε, η) that the random search tries.",
        limits=(1, 100_000), is_integer=True,
    )  # fmt: skip
    fit_intercept: Any = declare_setting(True, "Intercept", "Fit the targets around their mean.")
    clip: Any = declare_setting(
        False, "Clip predictions",
        "True keeps predictions within the training targets' range; a number M, within ±M.",
        limits=(0, 1e300),
    )  # fmt: skip
    landmarks: Any = declare_setting(
        "auto", "Landmarks",
        "At most this many rows have a coefficient. Automatic: all up to 4,096, and 2,500 beyond.",
        "auto", limits=(10, 20_000), is_integer=True,
    )  # fmt: skip
    random_state: Any = declare_setting(
        0, "Seed", "Fixes the random pairs.",
        None, limits=(0, 2**32 - 1), is_integer=True,
    )  # fmt: skip


def get_declared_settings(settings_class: type) -> dict[str, Setting]:
    """Return the declarations of a settings class.

    Parameters
    ----------
    settings_class : type
        A dataclass with fields from `declare_setting`. Its other fields are skipped.

    Returns
    -------
    dict of str to Setting
    """
    return {
        settings_field.name: settings_field.metadata["setting"]
        for settings_field in fields(settings_class)
        if settings_field.metadata
    }


def document_settings(settings_class: type) -> Callable[[Estimator], Estimator]:
    """Return a class decorator that replaces `{parameters}` in an estimator's docstring.

    Parameters
    ----------
    settings_class : type
        The dataclass whose allowed values, defaults and help texts are inserted.

    Returns
    -------
    callable
    """

    def format_parameter(name: str, setting: Setting) -> str:
        allowed_values = setting.allowed_values_text
        if setting.allows_list:
            allowed_values += ", or several"
        lines = textwrap.wrap(setting.help, 88, initial_indent="    ", subsequent_indent="    ")
        return "\n".join([f"{name} : {allowed_values}, default={setting.default!r}", *lines])

    def insert_parameters(estimator: Estimator) -> Estimator:
        parameters = "\n".join(
            format_parameter(*entry) for entry in get_declared_settings(settings_class).items()
        )
        estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "").replace(
            "{parameters}", parameters
        )
        return estimator

    return insert_parameters


def validate_settings(settings_class: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Validate values for any subset of the settings in `settings_class`.

    Parameters
    ----------
    settings_class : type
    values : mapping of str to object

    Returns
    -------
    dict of str to object
        The values, converted by `Setting.validate_value`.

    Raises
    ------
    InputError
        If a name is not declared, or a value is not allowed.
    """
    declared_settings = get_declared_settings(settings_class)
    if unknown := [name for name in values if name not in declared_settings]:
        raise InputError(
            f"There is no setting {format_list(unknown)}. Use {format_list(declared_settings, 30)}."
        )
    return {
        name: declared_settings[name].validate_value(name, value) for name, value in values.items()
    }


def copy_validated_settings(settings_class: type, estimator: Any) -> Any:
    """Return a validated copy of an estimator's settings, with an integer `random_state`.

    Parameters
    ----------
    settings_class : type
    estimator : object
        Has an attribute for each declared setting. A `RandomState` is replaced by a seed drawn from
        it, and a `random_state` of None by 0.

    Returns
    -------
    object
        An instance of `settings_class`.
    """
    values = {name: getattr(estimator, name) for name in get_declared_settings(settings_class)}
    if isinstance(random_state := values.get("random_state"), np.random.RandomState):
        values["random_state"] = random_state.randint(2**31)
    elif "random_state" in values and random_state is None:
        values["random_state"] = 0  # results are reproducible even without a seed
    return settings_class(**validate_settings(settings_class, values))


def get_non_default_settings(settings: Any) -> dict[str, Any]:
    """Return the declared settings whose values differ from their defaults.

    Parameters
    ----------
    settings : object
        An instance of a settings class.

    Returns
    -------
    dict of str to object
    """
    return {
        name: value
        for name, setting in get_declared_settings(type(settings)).items()
        if (value := getattr(settings, name)) != setting.default
    }
