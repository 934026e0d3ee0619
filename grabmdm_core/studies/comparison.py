"""Comparison of GRAB-MDM with the baselines on the same data (Section 6 of the GRAB-MDM paper)."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.cache import bypass_cache, memoize_stage
from grabmdm_core.clustering.clusterers import fit_kmeans_centres
from grabmdm_core.clustering.metrics import compute_metrics
from grabmdm_core.datasets.annotations import Annotations
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.datasets.simulators import PAPER_SETTINGS
from grabmdm_core.errors import InputError
from grabmdm_core.multiview.estimators import GRABMDM, GRABMDMClustering
from grabmdm_core.multiview.pipeline import prepare_views
from grabmdm_core.numerics.kmeans import assign_nearest_centre
from grabmdm_core.settings import EmbeddingSettings, copy_validated_settings
from grabmdm_core.validation.views import ValidatedViews, validate_views

GRABMDM_VARIANTS: dict[str, dict[str, Any] | None] = {
    "GRAB-MDM": None,  # uses the caller's `settings`
    "GRAB-MDM (auto)": {},
    "GRAB-MDM (published)": PAPER_SETTINGS,
    "GRAB-MDM (sketched)": {**PAPER_SETTINGS, "sketch": True},
}


@dataclass(frozen=True)
class MethodResult:
    """The result of one method on one dataset.

    Attributes
    ----------
    method : str
    embedding : ndarray of shape (n_samples, n_components) or None
        None if the method failed.
    clusters : int ndarray of shape (n_samples,) or None
        None if the method failed.
    scores : dict of str to float
        By metric name.
    seconds : float
        The running time, without caching.
    error : str or None
        The cause of a failure.
    """

    method: str
    embedding: np.ndarray | None = None
    clusters: np.ndarray | None = None
    scores: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    error: str | None = None


@memoize_stage
@bypass_cache()
def _run_method(
    method: str,
    views: ValidatedViews,
    settings: Mapping[str, Any],
    n_components: int,
    n_clusters: int,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the embedding, the cluster labels and the running time in seconds."""
    start_time = time.perf_counter()
    if method in GRABMDM_VARIANTS:
        variant_settings = GRABMDM_VARIANTS[method]
        if variant_settings is not None:
            settings = {**variant_settings, "kinds": settings.get("kinds", "auto")}
        model = GRABMDM(**settings)
        clustering = GRABMDMClustering(n_clusters, model).fit(views)
        fit, clusters = clustering.embedding_.fit_, clustering.labels_
        embedding = fit.compute_coordinates(fit.mean_vectors[:, :n_components])
    else:
        validated_settings = copy_validated_settings(EmbeddingSettings, GRABMDM(**settings))
        imputer = prepare_views(views, validated_settings, settings.get("method")).imputer
        points = imputer.impute_points(list(views.arrays.values()))
        seed = validated_settings.random_state
        embedding = BASELINES[method].embed_views(points, n_components, seed)
        clusters = assign_nearest_centre(embedding, fit_kmeans_centres(embedding, n_clusters, 0))
    return embedding, clusters, time.perf_counter() - start_time


def evaluate_method(
    method: str,
    data: Dataset,
    settings: Mapping[str, Any],
    n_components: int | None = None,
    n_clusters: int | None = None,
    views: ValidatedViews | None = None,
) -> MethodResult:
    """Embed and cluster the data with one method, and score the result.

    Parameters
    ----------
    method : str
        A key of `GRABMDM_VARIANTS` or `BASELINES`.
    data : Dataset
    settings : mapping
        Parameters of `GRABMDM`. Baselines receive the views as these settings prepare them,
        and `kinds` also holds for every variant.
    n_components : int, optional
        By default 3 for a three-dimensional ground truth, and otherwise max(2, n_clusters - 1).
    n_clusters : int, optional
        By default, the number of known classes.
    views : ValidatedViews, optional
        Replaces the views of `data`, for example after a batch adjustment.

    Returns
    -------
    MethodResult
        A failure is reported in its `error`, and is not raised.
    """
    if not n_clusters:
        n_clusters = 1 if data.labels is None else data.labels.nunique()
    views = views or validate_views(data)
    if n_components is None:
        has_3d_truth = data.truth is not None and data.truth.shape[1] == 3
        n_components = 3 if has_3d_truth else max(2, n_clusters - 1)
    try:
        embedding, clusters, seconds = _run_method(
            method,
            # Without annotations and notes, so that a change of label reuses the cached result.
            views=replace(views, annotations=Annotations(), notes=()),
            settings=dict(settings),
            n_components=n_components,
            n_clusters=n_clusters,
        )
    except InputError as error:
        return MethodResult(method, error=str(error))
    scores = compute_metrics(data, embedding, clusters)
    return MethodResult(
        method, embedding=embedding, clusters=clusters, scores=scores, seconds=seconds
    )
