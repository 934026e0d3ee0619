"""The data set, fitted model and lazily computed results of an analysis state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm.analysis.inputs import load_dataset
from grabmdm.analysis.lazy_attribute import LazyAttribute
from grabmdm.state.analysis_state import AnalysisState, SampleIds, unpack_role
from grabmdm.state.sample_actions import GROUPS_ANNOTATION, build_group_annotation
from grabmdm.state.setting_actions import MANUAL_BANDWIDTH_SETTINGS
from grabmdm_core import (
    GRABMDM,
    Dataset,
    GRABMDMClustering,
    InputError,
    add_noise,
    load_sample,
    simulate,
)
from grabmdm_core.clustering.metrics import compute_metrics
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.quality_control import compute_qc_metrics
from grabmdm_core.io.questions import Question
from grabmdm_core.io.reader import ReadResult
from grabmdm_core.multiview.method_selection import resolve_preparations
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.prediction import judge_target, predict_target
from grabmdm_core.prediction.task import without_target
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import ValidatedViews, validate_views

LAYOUT_AXES = ("layout 1", "layout 2")


def load_source_data(state: AnalysisState, read_result: ReadResult | None) -> Dataset:
    """Simulate or load the data set of `state`, before exclusions and added noise.

    Parameters
    ----------
    state : AnalysisState
    read_result : ReadResult or None
        The result of reading `state.files`, if there are any.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If there are no files, or they could not be read.
    """
    if state.source_kind == "simulation":
        return simulate(state.data, state.n, state.dimension, state.noise, state.seed)
    if state.source_kind == "sample":
        return load_sample(state.data)
    if read_result is None or not state.files:
        raise InputError("There are no files yet. Upload them on the Data page.")
    if read_result.dataset is None:
        if isinstance(read_result.error, Question):
            raise InputError(f"{read_result.error.text} Answer this on the Data page.")
        raise InputError(str(read_result.error))
    return read_result.dataset


def apply_data_edits(state: AnalysisState, source: Dataset, noise_seed: int = 0) -> Dataset:
    """Apply the roles, exclusions, completeness filter, masks, added noise and units of `state`.

    Parameters
    ----------
    state : AnalysisState
    source : Dataset
        The result of `load_source_data`.
    noise_seed : int, default=0
        Of the added noise.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If every sample is excluded, or masked in one view, or a masked view does not exist.
    """
    if source.ids.isin(state.excluded).all():
        raise InputError(
            "Every sample is excluded. Press Undo, or bring some back on the Data page."
        )
    if state.label is not None:
        source = source.with_label(state.label or None)
    if state.subject is not None:
        source = source.with_subject(state.subject or None)
    if state.time_column is not None:
        source = source.with_time(state.time_column or None)
    if state.covariates is not None:
        source = source.with_covariates(unpack_role(state.covariates))
    data = source.without(state.excluded)
    data = data.complete() if state.complete_only else data
    data = data.mask_views(state.masked)  # after the filter, which would drop these samples
    data = add_noise(data, state.added_noise, state.embedding_settings, noise_seed)
    return data.with_units(state.units)


def analyse_variant(state: AnalysisState, source: Dataset) -> "Analysis":
    """Fit another state of the same data source.

    Parameters
    ----------
    state : AnalysisState
    source : Dataset
        The result of `load_source_data` for any state of that source. A simulation is drawn again.

    Returns
    -------
    Analysis
    """
    if state.source_kind == "simulation":
        source = load_source_data(state, None)
    return Analysis.from_state(state, apply_data_edits(state, source))


def describe_missing_views(data: Dataset) -> pd.Series:
    """List the missing views of each sample as text.

    Parameters
    ----------
    data : Dataset

    Returns
    -------
    Series of shape (n_samples,)
        Indexed by sample id. "nothing" for a complete sample.
    """
    patterns, pattern_indices = np.unique(data.presence.to_numpy(), axis=0, return_inverse=True)
    view_names = np.array(list(data.views))
    descriptions = np.array(
        [format_list(view_names[~pattern], 3) or "nothing" for pattern in patterns], object
    )
    return pd.Series(descriptions[pattern_indices], data.ids, name="lacks")


class Analysis:
    """A `GRABMDM` model fitted on construction, with results that are computed on first access.

    `grabmdm.analyse_views` creates one. A single view has no map, but has markers, predictions and
    quality control.

    Parameters
    ----------
    data : Dataset
    settings : dict[str, Any]
        Keyword arguments of `GRABMDM`.
    n_clusters : int or "auto"
    batch : sequence of str, default=()
        The annotations to adjust for.
    requires_map : bool, default=True
        Whether a single view is an error.

    Attributes
    ----------
    answers : dict[str, tuple[str, Answer]]
        The latest answer to each Insight question, with a key of its inputs.
    """

    def __init__(
        self,
        data: Dataset,
        settings: dict[str, Any],
        n_clusters: int | str,
        batch: Sequence[str] = (),
        requires_map: bool = True,
    ) -> None:
        self.data, self.settings, self.n_clusters = data, settings, n_clusters
        self.batch = tuple(batch)
        self.answers: dict[str, tuple[str, Answer]] = {}
        if requires_map or len(data.views) > 1:
            self.fit  # noqa: B018 (so that invalid input fails here)

    @LazyAttribute
    def model(self) -> GRABMDM:
        """The fitted estimator."""
        return GRABMDM(**self.settings).fit(self.data, batch=self.batch)

    @property
    def fit(self) -> FittedMap:
        """`model.fit_`."""
        return self.model.fit_

    @classmethod
    def from_state(cls, state: AnalysisState, data: Dataset) -> "Analysis":
        """Fit `data` with the settings and batch annotations of `state`.

        Parameters
        ----------
        state : AnalysisState
        data : Dataset
            The result of `apply_data_edits`.

        Returns
        -------
        Analysis
        """
        return cls(
            data, state.embedding_settings, state.get_setting("n_clusters"), state.batch_columns
        )

    @LazyAttribute
    def unadjusted(self) -> "Analysis":
        """The same analysis without batch correction."""
        return Analysis(self.data, self.settings, self.n_clusters)

    @LazyAttribute
    def views(self) -> ValidatedViews:
        """The views as the model receives them: batch-corrected if `batch` is set."""
        if len(self.data.views) > 1:
            return self.model.adjusted(self.data, self.batch)
        views = resolve_preparations(validate_views(self.data), self.settings.get("kinds", "auto"))
        choices = replace(views.annotations.choices, batches=self.batch)
        return replace(views, annotations=replace(views.annotations, choices=choices))

    @LazyAttribute
    def design(self) -> StudyDesign:
        """The study design that every answer follows."""
        return resolve_study_design(self.views)

    def switch_bandwidth(self, bandwidth: str) -> "Analysis":
        """Refit with another kind of bandwidth, without manual bandwidth settings or `mirror`.

        Parameters
        ----------
        bandwidth : str
            A value of the `bandwidth` setting.

        Returns
        -------
        Analysis
            It has the same data, batch annotations and cluster count.
        """
        manual_names = (*MANUAL_BANDWIDTH_SETTINGS, "mirror")
        settings = {
            name: value for name, value in self.settings.items() if name not in manual_names
        }
        return Analysis(
            self.data, {**settings, "bandwidth": bandwidth}, self.clustering.n_clusters_, self.batch
        )

    @LazyAttribute
    def clustering(self) -> GRABMDMClustering:
        """The fitted clustering of the embedding."""
        return self.fit_clustering(self.n_clusters)

    @property
    def cluster_labels(self) -> pd.Series:
        """Each sample's cluster, counted from 0, by sample id."""
        return pd.Series(self.clustering.labels_, self.data.ids, name="cluster")

    def find_markers(self, target: Any = None, **options: Any) -> Answer:
        """Test every feature against a target, under the study design.

        Parameters
        ----------
        target : optional
            An annotation or a feature by name, `(view, feature)`, "cluster" for each cluster, the
            number of one cluster, the ids of a group of samples, or one value per sample. By
            default the label, or else the clusters.
        **options
            `group`, `against`, `from_data` and `target_type`, as in
            `grabmdm_core.insight.markers.markers`.

        Returns
        -------
        Answer
            Its `table` has a row for each feature.
        """
        ids = self.data.ids
        if target is None:
            target = self.data.label or "cluster"
        if isinstance(target, int | np.integer):
            target, options = self.cluster_labels, {"group": target, "from_data": True, **options}
        elif isinstance(target, str) and target == "cluster" and target not in self.data.metadata:
            target, options = self.cluster_labels, {"from_data": True, **options}
        elif isinstance(target, list | set | np.ndarray | pd.Index) and len(target) < len(ids):
            if len(unknown_ids := pd.Index(list(target)).difference(ids)):
                raise InputError(
                    f"target has {len(target):,} entries for {len(ids):,} samples, so it must list "
                    f"sample ids, but there is no sample {format_list(unknown_ids)}."
                )
            names = np.where(ids.isin(target), "the group", "the others")
            target, options = pd.Series(names, ids, name="group"), {"group": "the group", **options}
        return markers(self.views, target, **options)

    def predict_target(
        self, target: Any = None, new_data: Any = None, **options: Any
    ) -> pd.DataFrame:
        """Predict classes or a number.

        Parameters
        ----------
        target : str or (str, str), optional
            An annotation, a feature, or (view, feature). By default the label.
        new_data : paths, DataFrames, arrays, Dataset, AnnData or MuData, optional
            Views may be missing. By default, the fitted samples get held-out predictions.
        **options
            As in `grabmdm_core.prediction.predict_target`, such as `new_batch`.

        Returns
        -------
        DataFrame
            By sample id: `prediction`; `confidence`, or else the 90% interval from `low` to `high`;
            and `flag`, which is "" or the reason why a sample is unlike the training data.
        """
        target = self._resolve_prediction_target(target)
        if new_data is not None:
            new_data = load_dataset(new_data, like=without_target(self.data, target))
        return predict_target(self.data, target, new_data, **self._prediction_options | options)

    def judge_target(self, target: Any = None, **options: Any) -> Answer:
        """Cross-validate the prediction of a target, beside each view alone and the baselines.

        Parameters
        ----------
        target : str or (str, str), optional
            As in `predict_target`.
        **options
            As in `grabmdm_core.prediction.judge_target`.

        Returns
        -------
        Answer
        """
        target = self._resolve_prediction_target(target)
        return judge_target(self.data, target, **self._prediction_options | options)

    @property
    def _prediction_options(self) -> dict[str, Any]:
        return {"settings": self.settings, "batch": self.batch or None}

    def _resolve_prediction_target(self, target: Any) -> Any:
        if target is None and self.data.label is None:
            raise InputError("target is needed, because the data has no label.")
        return self.data.label if target is None else target

    def compute_qc_metrics(self) -> pd.DataFrame:
        """Assess every sample in every view.

        Returns
        -------
        DataFrame
            One row per sample and view: `sample`, `view`, `reliability`, `flag` ("" or the reason),
            and the statistics of `grabmdm_core.insight.quality_control.compute_qc_metrics`.
        """
        if len(self.data.views) > 1:
            return compute_qc_metrics(self.data, self.model)
        return compute_qc_metrics(self.views)

    def fit_clustering(self, n_clusters: int | str) -> GRABMDMClustering:
        """Cluster the same embedding, with its batch correction, into another number of clusters.

        Parameters
        ----------
        n_clusters : int or "auto"

        Returns
        -------
        GRABMDMClustering
        """
        return GRABMDMClustering(n_clusters, self.model).fit_prefitted(self.data, self.batch)

    @LazyAttribute
    def view_axes(self) -> np.ndarray:
        """Diffusion coordinates per view, of shape (n_views, n_samples, n_axes).

        `n_axes` may exceed the embedding dimension m, so that plots can show further axes.
        """
        return self.fit.compute_coordinates(self.fit.vectors)

    @LazyAttribute
    def axes(self) -> np.ndarray:
        """The weighted mean of `view_axes` over the views, of shape (n_samples, n_axes)."""
        return self.fit.compute_coordinates(self.fit.mean_vectors)

    @property
    def incomplete_mask(self) -> np.ndarray:
        """A boolean mask of the samples that lack a view, of shape (n_samples,)."""
        return ~self.model.presence_.to_numpy().all(axis=1)

    def compute_metrics(self) -> dict[str, float]:
        """Return the quality metrics of the embedding and, given a label, of the clusters."""
        clusters = None if self.data.label is None else self.clustering.labels_
        return compute_metrics(
            self.data, self.axes[:, : max(3, self.model.n_components_)], clusters
        )

    def describe_metrics(self) -> str:
        """Return a caption with the cluster count, axis count and label behind the metrics."""
        clustering = self.clustering
        return (
            f"{format_count(clustering.n_clusters_, 'cluster')}, found on {clustering.n_axes_} "
            f"{'axis' if clustering.n_axes_ == 1 else 'axes'}, against {self.data.label}"
        )

    def annotate_groups(self, groups: Mapping[str, SampleIds]) -> Dataset:
        """Return `data` with the user's groups as the annotation `GROUPS_ANNOTATION`.

        Parameters
        ----------
        groups : Mapping[str, SampleIds]
            The sample ids of each group.

        Returns
        -------
        Dataset
        """
        if not groups:
            return self.data
        annotation = build_group_annotation(groups, self.data.ids)
        return replace(
            self.data, metadata=self.data.metadata.assign(**{GROUPS_ANNOTATION: annotation})
        )
