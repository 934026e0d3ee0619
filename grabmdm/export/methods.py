"""The methods paragraph and its references, generated from the steps that the analysis ran."""

from grabmdm.analysis.results import Analysis
from grabmdm.presenters.prediction import PredictionPresenter
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import __version__
from grabmdm_core.batch_correction.linear_model import count_spline_degrees_of_freedom
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.insight.feature_source import COUNT_KINDS
from grabmdm_core.insight.targets import TargetValues, infer_target_type
from grabmdm_core.multiview.steps import METHOD_STEPS
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.preprocessing.scaling import count_missing_values

_PAPER_TITLE = (
    "Generalized Robust Adaptive-Bandwidth Multi-View Manifold Learning in High Dimensions with "
    "Noise"
)
_REFERENCES_BY_TOPIC = {
    "GRAB-MDM": f"“{_PAPER_TITLE}”.",
    "diffusion maps": "Coifman and Lafon, “Diffusion Maps”.",
    "denoising": "Gavish and Donoho, “Optimal Shrinkage of Singular Values”.",
    "imputation": "Tipping and Bishop, “Probabilistic Principal Component Analysis”.",
    "batch effects": (
        "Johnson, Li and Rabinovic, “Adjusting Batch Effects in Microarray Expression Data Using "
        "Empirical Bayes Methods”."
    ),
    "subtypes": "Luo and Wei, “Batch Effects Correction with Unknown Subtypes”.",
    "t-SNE": "van der Maaten and Hinton, “Visualizing Data Using t-SNE”.",
    "modularity": "Reichardt and Bornholdt, “Statistical Mechanics of Community Detection”.",
    "stability": "Hennig, “Cluster-wise Assessment of Cluster Stability”.",
    "distance correlation": (
        "Székely and Rizzo, “Partial Distance Correlation with Methods for Dissimilarities”."
    ),
    "moderated variances": (
        "Smyth, “Linear Models and Empirical Bayes Methods for Assessing Differential Expression "
        "in Microarray Experiments”."
    ),
    "false discoveries": "Benjamini and Hochberg, “Controlling the False Discovery Rate”.",
    "pseudotime": (
        "Haghverdi and others, “Diffusion Pseudotime Robustly Reconstructs Lineage Branching”."
    ),
}
_TRANSFORM_DESCRIPTIONS_BY_KIND = {
    "counts": "log-normalised for library size",
    "amounts": "log-transformed",
    "composition": "converted to log proportions",
    "spectra": "centred and scaled in each sample (standard normal variate)",
    "distances": "converted to principal coordinates",
}
_TOPICS_BY_STEP = {"Denoise": "denoising"}
_MAX_LISTED_ITEMS = 50


class _Bibliography:
    """References, numbered in the order of their first citation."""

    def __init__(self) -> None:
        self._cited_topics: list[str] = []

    def cite_topics(self, *topics: str) -> str:
        """Record the topics' references, and return their citation, such as "[1, 2]"."""
        self._cited_topics += [topic for topic in topics if topic not in self._cited_topics]
        numbers = [str(self._cited_topics.index(topic) + 1) for topic in topics]
        return f"[{', '.join(numbers)}]"

    def format_references(self) -> list[str]:
        """Return one numbered line for each cited reference."""
        return [
            f"[{number}] {_REFERENCES_BY_TOPIC[topic]}"
            for number, topic in enumerate(self._cited_topics, 1)
        ]


def _describe_samples(analysis: Analysis, state: AnalysisState) -> list[str]:
    data = analysis.data
    view_descriptions = [
        f"{name} ({format_count(table.shape[1], 'feature')})" for name, table in data.views.items()
    ]
    sentences = [
        f"We analysed {len(data):,} samples in {len(data.views)} views: "
        f"{format_list(view_descriptions, _MAX_LISTED_ITEMS)}.",
        f"The study design was taken as {analysis.design.describe()}",
    ]
    if state.subset:
        sentences.append(
            "These samples were selected from a larger data set, and the preprocessing, the "
            "embedding and the clusters were fitted on them alone."
        )
    if state.excluded:
        sentences.append(
            f"We excluded {format_count(len(state.excluded), 'sample')} before the analysis."
        )
    if state.complete_only:
        sentences.append("Only samples observed in every view were used.")
    masked_phrases = [
        f"{view} for {format_count(masked_count, 'sample')}"
        for view, ids in state.masked.items()
        if (masked_count := data.ids.isin(ids).sum())
    ]
    if masked_phrases:
        sentences.append(
            f"After quality control, we treated {format_list(masked_phrases, _MAX_LISTED_ITEMS)} "
            "as missing, and kept the other views of those samples."
        )
    if incomplete_count := analysis.incomplete_mask.sum():
        sentences.append(
            f"Samples that lacked a view (n = {incomplete_count:,}) were embedded using their "
            "observed views."
        )
    if any(state.added_noise):
        levels = format_list((f"{level:g}" for level in state.added_noise), _MAX_LISTED_ITEMS)
        sentences.append(
            f"Gaussian noise was added to the transformed views, at {levels} times each feature's "
            "standard deviation."
        )
    return sentences


def _list_preprocessing_steps(analysis: Analysis, view_name: str, view: PreparedView) -> list[str]:
    """Return the phrases that complete "The features of the view were ..."."""
    preparation = view.preparation
    selected_feature_count = len(analysis.data.get_feature_names(view_name))
    steps = []
    if selected_feature_count < analysis.data.views[view_name].shape[1]:
        steps.append(f"reduced to the {selected_feature_count:,} most variable")
    if view_name in analysis.data.transformed:
        steps.append("log-transformed")
    if preparation.missing_zeros and (analysis.data.get_values(view_name)[:] == 0).any():
        steps.append("treated as missing where 0")
    if preparation.kind in _TRANSFORM_DESCRIPTIONS_BY_KIND:
        steps.append(_TRANSFORM_DESCRIPTIONS_BY_KIND[preparation.kind])
    if preparation.unit_rows:
        steps.append("scaled to unit length in each sample")
    if preparation.standardise:
        steps.append("standardised")
    if preparation.sketch:
        steps.append(f"reduced to {preparation.sketch} Haar wavelet coefficients")
    return steps


def _describe_batch_correction(analysis: Analysis, bibliography: _Bibliography) -> list[str]:
    sentences = []
    for name, kind in analysis.model.batch_kinds_.items():
        level_count = analysis.data.metadata[name].nunique()
        if kind == "batches":
            sentences.append(
                f"The location and scale of each feature in the {level_count} batches "
                f"({name}) were estimated by empirical Bayes "
                f"{bibliography.cite_topics('batch effects')} and adjusted, allowing for latent "
                f"classes in unequal proportions {bibliography.cite_topics('subtypes')}; no label "
                "was used."
            )
        elif kind == "drift":
            degrees_of_freedom = format_count(
                count_spline_degrees_of_freedom(level_count), "degree"
            )
            sentences.append(
                f"Each feature's drift along {name} was fitted by a regression spline with "
                f"{degrees_of_freedom} of freedom, with latent classes as covariates, and "
                "subtracted; no label was used."
            )
        else:
            sentences.append(
                f"Each feature's mean in each of the {level_count} subjects ({name}) was "
                "subtracted and replaced by seeded Gaussian noise with the sampling variance of "
                "that mean, which leaves a subject's samples uncorrelated and their differences "
                "unchanged."
            )
    if len(sentences) > 1:
        sentences.append(
            "These effects were removed in turn (drifts, batches, subjects), each estimated with "
            "the remaining ones subtracted by joint least squares."
        )
    return sentences


def _describe_preprocessing(analysis: Analysis, bibliography: _Bibliography) -> list[str]:
    fit = analysis.fit
    view_names_by_steps: dict[str, list[str]] = {}
    for view_name, view in zip(fit.view_names, fit.prepared_views):
        steps = format_list(_list_preprocessing_steps(analysis, view_name, view))
        view_names_by_steps.setdefault(steps, []).append(view_name)
    sentences = [
        f"The features of {format_list(view_names, _MAX_LISTED_ITEMS)} were {steps}."
        for steps, view_names in view_names_by_steps.items()
        if steps
    ]
    sentences += _describe_batch_correction(analysis, bibliography)
    preparation = fit.method.preparations[0]
    missing_count = sum(
        count_missing_values(analysis.data.get_values(name)).sum() for name in fit.view_names
    )
    if missing_count:
        if preparation.robust:
            imputation_method = f"probabilistic PCA {bibliography.cite_topics('imputation')}"
        else:
            imputation_method = "the feature's mean"
        sentences.append(
            f"Missing values (n = {missing_count:,}) were imputed by {imputation_method}."
        )
    return sentences


def _describe_embedding(analysis: Analysis, bibliography: _Bibliography) -> list[str]:
    fit, method = analysis.fit, analysis.fit.method
    kernel_names = dict.fromkeys(
        "Gaussian" if profile.name == "gaussian" else f"polynomial (β = {profile.decay:g})"
        for profile in method.profiles
    )
    options = [f"{format_list(kernel_names)} kernels"]
    if method.walk.alpha_before:
        options.append(f"α = {method.walk.alpha_before:g} before the kernel product")
    if method.walk.alpha_after:
        options.append(f"α = {method.walk.alpha_after:g} after the kernel product")
    if method.walk.lazy:
        options.append("a lazy random walk")
    sentences = [
        "The views were integrated by multi-view diffusion maps (GRAB-MDM) "
        f"{bibliography.cite_topics('GRAB-MDM', 'diffusion maps')} in grabmdm {__version__}, with "
        f"{format_list(options)}.",
    ]
    for step in METHOD_STEPS:
        if description := step.describe_fit(fit):
            if step.name in _TOPICS_BY_STEP:
                citation = bibliography.cite_topics(_TOPICS_BY_STEP[step.name])
                description = f"{description.removesuffix('.')} {citation}."
            sentences.append(description)
    if noise_views := analysis.model.noise_views_:
        sentences.append(
            f"We excluded {format_list(noise_views, _MAX_LISTED_ITEMS)}, which agreed with no "
            "other view."
        )
    if fit.uses_landmarks:
        sentences.append(
            f"The eigenvectors were computed on {len(fit.rows):,} landmarks and extended to all "
            "samples by the Nyström method."
        )
    selection_clause = ""
    if "n_components" not in analysis.settings:
        selection_clause = " (chosen from the eigenvalues)"
    sentences.append(
        "The embedding is the weighted mean over views of the leading "
        f"{format_count(fit.dimension, 'non-trivial eigenvector')}{selection_clause}, at diffusion "
        f"time {method.diffusion_time:g}."
    )
    if analysis.model.layout_is_axes_:
        sentences.append("Figures show its first two coordinates.")
    else:
        sentences.append(
            f"Figures show a t-SNE {bibliography.cite_topics('t-SNE')} of the concatenated views, "
            "initialised at and weakly regularised towards their principal plane after diffusion."
        )
    return sentences


def _describe_clustering(analysis: Analysis, bibliography: _Bibliography) -> list[str]:
    cluster_count = analysis.clustering.n_clusters_
    is_automatic = analysis.n_clusters == "auto"
    if cluster_count == 1:
        return ["No clusters were found." if is_automatic else "The samples were not clustered."]
    selection_clause = ""
    if is_automatic:
        selection_clause = (
            ", the number that was most stable across resolutions of modularity "
            f"{bibliography.cite_topics('modularity')} or, if larger, the number of distant pieces,"
        )
    return [
        f"The samples were divided into {cluster_count} clusters{selection_clause} "
        f"{analysis.fit.method.clusterer.describe_method()}.",
        "Their stability was measured by the Jaccard index in refits on 80% of the data and at "
        f"other bandwidths {bibliography.cite_topics('stability')}.",
    ]


def _describe_marker_test(analysis: Analysis, label: str, bibliography: _Bibliography) -> str:
    design = analysis.design
    origin = TargetValues(design.annotations[label], annotation=label)
    comparison = {
        "classes": "each class against the rest",
        "number": "a linear trend",
        "time": "a natural cubic spline",
    }[infer_target_type(origin, design.time)]
    if design.is_serial:
        clauses = ["by generalised least squares with autocorrelated errors"]
    else:
        clauses = [f"with moderated variances {bibliography.cite_topics('moderated variances')}"]
    if design.subject not in (None, label):
        is_nested = design.is_constant_within_subjects(origin.values)
        clauses.append(
            f"with each {design.subject} as one replicate"
            if is_nested
            else f"within each {design.subject}"
        )
    names = list(design.select_adjustments(label))
    if design.is_longitudinal and design.time != label:
        names.append(str(design.time))
    if names:
        clauses.append(f"allowing for {format_list(names, _MAX_LISTED_ITEMS)}")
    sentence = (
        f"Markers of {label} were found by a linear model of each feature ({comparison}), "
        f"{', '.join(clauses)}, at a false discovery rate of 5% "
        f"{bibliography.cite_topics('false discoveries')}."
    )
    kinds = {preparation.kind for preparation in analysis.fit.method.preparations}
    if kinds.intersection(COUNT_KINDS):
        sentence += (
            " For these tests, counts and compositions were normalised by size factors from the "
            "features that changed least."
        )
    return sentence


def _describe_downstream_analyses(
    analysis: Analysis, state: AnalysisState, bibliography: _Bibliography
) -> list[str]:
    data = analysis.data
    permutations = f"permutations of the {'subjects' if analysis.design.subject else 'samples'}"
    if analysis.design.is_serial:
        permutations = "circular shifts of the series"
    sentences = [
        "Agreement between views was tested by distance correlation "
        f"{bibliography.cite_topics('distance correlation')} against 199 {permutations}."
    ]
    if data.label:
        sentences.append(_describe_marker_test(analysis, data.label, bibliography))
    if analysis.clustering.n_clusters_ > 1:
        sentences.append(
            "Because the clusters came from the same data, a feature counted as their marker only "
            "if it was also associated with their projection on the other views."
        )
    root_id = state.display.get("root")
    if isinstance(root_id, str) and root_id in data.ids:
        sentences.append(
            f"Diffusion pseudotime {bibliography.cite_topics('pseudotime')} was measured from "
            f"sample {root_id}."
        )
    return sentences


def _describe_prediction(analysis: Analysis, state: AnalysisState) -> list[str]:
    presenter = PredictionPresenter(analysis, state)
    if not presenter.belongs_in_report:
        return []
    selection = presenter.selection
    name = selection.target if isinstance(selection.target, str) else selection.target[1]
    is_numeric = selection.kind == "number"
    metric = "R²" if is_numeric else "balanced accuracy"
    members = ["a Laplacian kernel on the diffusion coordinates"]
    if not selection.from_embedding:
        members.insert(0, "linear and Gaussian kernels on each view and on all")
    if is_numeric:
        members.append("the diffusion-maps kernel")
    return [
        f"We predicted {name} by an ensemble of ridge regressions ({'; '.join(members)}), "
        f"weighted by their held-out predictions. Its {metric} "
        "was estimated by five-fold cross-validation under the study design, with the "
        "preprocessing and the embedding refitted in each fold."
    ]


def format_methods_text(analysis: Analysis, state: AnalysisState) -> str:
    """Describe the analysis for the methods section of a paper.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState

    Returns
    -------
    str
        The paragraph, a blank line, and one line for each reference.
    """
    bibliography = _Bibliography()
    sentences = [
        *_describe_samples(analysis, state),
        *_describe_preprocessing(analysis, bibliography),
        *_describe_embedding(analysis, bibliography),
        *_describe_clustering(analysis, bibliography),
        *_describe_downstream_analyses(analysis, state, bibliography),
        *_describe_prediction(analysis, state),
    ]
    return "\n".join([" ".join(sentences), "", *bibliography.format_references()])
