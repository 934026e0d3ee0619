"""The contribution of each view to the map, and an ablation that refits on subsets of views."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from grabmdm_core.cache import memoize_stage
from grabmdm_core.clustering.metrics import compute_adjusted_rand_index, compute_metrics
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.insight.answer import (
    MAX_RESAMPLED_SAMPLES,
    Answer,
    build_unchecked_answer,
    describe_subsample,
)
from grabmdm_core.insight.combination_gain import (
    SubsetMap,
    compare_with_single_views,
)
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.insight.refit import refit_map
from grabmdm_core.multiview.cluster_count import compute_cluster_labels
from grabmdm_core.multiview.estimators import GRABMDMClustering, build_axis_names
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.preprocessing.view_weights import (
    compute_view_agreement,
    compute_view_relevance,
    score_view_structure,
)
from grabmdm_core.progress import map_parallel
from grabmdm_core.validation.views import convert_to_dataset

INSPECT_PRIVATE_PATTERN = "inspect private pattern"  # a key of `Answer.next_steps`

_ALL_VIEWS = "all views"
_MAX_ABLATED_VIEWS = 6
_MIN_LEVEL_RATIO = 0.85  # a view with this fraction of the largest contribution is level with it


@memoize_stage
def _find_nearest_neighbours(points: np.ndarray, max_count: int = 15) -> np.ndarray:
    """Return the indices of each sample's nearest neighbours, excluding the sample itself."""
    count = min(max(3, min(max_count, len(points) // 8)), len(points) - 1)
    return NearestNeighbors(n_neighbors=count).fit(points).kneighbors(return_distance=False)


def _compute_neighbour_r_squared(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return the R² of each axis in a nearest-neighbour regression on one view's `points`."""
    residuals = axes - axes[_find_nearest_neighbours(points)].mean(axis=1)
    return np.maximum(1 - np.mean(residuals**2, axis=0) / np.maximum(axes.var(axis=0), 1e-300), 0)


def view_contributions(data: Any, clustering: GRABMDMClustering, *, ablate: bool = True) -> Answer:
    """Measure each view's contribution to each axis, and test whether combining views helped.

    A view's contribution is the R² with which it alone predicts the axis, divided by the sum over
    all views. Copies count once, and the gain's standard error follows the study design.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
    clustering : GRABMDMClustering
        Fitted on `data`.
    ablate : bool, default=True
        Also refit the map with each view left out. The verdict does not depend on it.

    Returns
    -------
    Answer
        The table has one row per view. ``details["maps"]`` has the maps of each view alone and
        with each view left out, and ``details["comparison"]`` has their scores.
    """
    data = convert_to_dataset(data)
    fit = clustering.embedding_.fit_
    view_count = len(fit.view_names)
    views = clustering.embedding_.adjusted(data)
    design = resolve_study_design(views)
    distinct_mask = design.take(fit.rows).distinct_mask
    distinct_indices = np.flatnonzero(distinct_mask)
    subsample_indices = distinct_indices[
        select_spaced_indices(len(distinct_indices), MAX_RESAMPLED_SAMPLES)
    ]
    subsample = data.take(fit.rows[subsample_indices])
    axes = fit.mean_vectors[fit.rows, : min(max(3, fit.dimension), 6)]
    r_squared = np.zeros((view_count, axes.shape[1]))
    for view_index, view in enumerate(fit.standalone_views):
        if (row_mask := view.present_mask & distinct_mask).sum() > 1:
            r_squared[view_index] = _compute_neighbour_r_squared(
                view.standalone_view.points[row_mask], axes[row_mask]
            )
    r_squared[fit.withheld_mask] = 0
    table = pd.DataFrame(
        r_squared / np.maximum(r_squared.sum(axis=0), 1e-9), columns=build_axis_names(axes.shape[1])
    )
    table.insert(0, "view", fit.view_names)
    prepared_views = [views.prepare_view(name, fit.rows[distinct_mask]) for name in fit.view_names]
    is_unshared = compute_view_relevance(prepared_views) == 0
    has_structure = score_view_structure(prepared_views) == 1
    table["looks like noise"] = is_unshared & ~has_structure
    table["has a pattern of its own"] = is_unshared & has_structure

    view_subsets: dict[str, list[int] | None] = {_ALL_VIEWS: None}
    for view_index, name in enumerate(fit.view_names):
        view_subsets[f"{name} alone"] = [view_index]
    # The cost of a refit grows with `view_count`, and omitting a minor view changes nothing.
    ablated_views = np.sort(np.argsort(-r_squared.sum(axis=1), kind="stable")[:_MAX_ABLATED_VIEWS])
    if ablate and view_count - len(fit.withheld_views) > 2:
        for view_index in ablated_views[~fit.withheld_mask[ablated_views]]:
            other_views = [index for index in range(view_count) if index != view_index]
            view_subsets[f"without {fit.view_names[view_index]}"] = other_views
    notes = describe_subsample(len(subsample_indices), int(design.distinct_mask.sum()))
    notes += design.list_notes()
    if len(ablated_views) < view_count:
        notes.append(
            f"Only the {len(ablated_views)} views that explain most were left out in turn."
        )
    if fit.withheld_views:
        notes.append(f"The map gives the weight 0 to {format_list(fit.withheld_views)}.")
    cluster_count = max(2, clustering.n_clusters_)

    def refit_subset(name: str) -> SubsetMap | None:
        present_mask = np.any(
            [
                fit.standalone_views[view_index].present_mask[subsample_indices]
                for view_index in view_subsets[name] or range(view_count)
            ],
            axis=0,
        )
        if present_mask.sum() < MIN_SAMPLES:
            return None
        sample_indices = subsample_indices[present_mask]
        if name == _ALL_VIEWS and cluster_count == clustering.n_clusters_:  # as the user sees it
            rows = fit.rows[sample_indices]
            coordinates = fit.compute_coordinates(fit.mean_vectors[rows, :3])
            return SubsetMap(name, coordinates, clustering.labels_[rows], present_mask)
        try:
            refit = refit_map(fit, sample_indices, cluster_count, view_subsets[name])
            clusters = compute_cluster_labels(refit, cluster_count)
        except InputError:  # the kernel of this subset is degenerate
            return None
        coordinates = refit.compute_coordinates(refit.mean_vectors[:, :3])
        return SubsetMap(name, coordinates, clusters, present_mask)

    results = map_parallel(refit_subset, list(view_subsets), "Mapping without each view")
    subset_maps = [result for result in results if result]
    if not subset_maps or subset_maps[0].name != _ALL_VIEWS:
        return build_unchecked_answer(
            "the bandwidth is too small to refit a part of the map. Raise c", table
        )
    reference_clusters = subset_maps[0].clusters
    comparison = pd.DataFrame(
        [
            {
                "map": name,
                "agreement with all views": compute_adjusted_rand_index(
                    reference_clusters[present_mask], clusters
                ),
                **compute_metrics(subsample[present_mask], coordinates, clusters),
            }
            for name, coordinates, clusters, present_mask in subset_maps
        ]
    )
    map_tables = [
        pd.DataFrame(
            {
                "map": name,
                "sample": subsample.ids[present_mask],
                "axis 1": coordinates[:, 0],
                "axis 2": coordinates[:, 1],
            }
        )
        for name, coordinates, _, present_mask in subset_maps
    ]
    verdict, gain_text, numbers = compare_with_single_views(
        comparison, subset_maps, design.take(fit.rows[subsample_indices]), cluster_count
    )
    views_agree = compute_view_agreement(prepared_views).max() >= 1
    sentence = f"{gain_text[0].upper()}{gain_text[1:]} {_describe_leading_views(table)}."
    is_unused = fit.withheld_mask if fit.withheld_views else is_unshared
    if np.sum(~is_unused) == 1:
        only_view = fit.view_names[is_unused.argmin()]
        reason = f"only {only_view} shapes the map, so there is nothing to combine"
        verdict, sentence = "not checked", build_unchecked_answer(reason).sentence
    elif not views_agree:
        sentence += " The views seem to share nothing."
    for column in ("looks like noise", "has a pattern of its own"):
        if table[column].any() and views_agree:
            sentence += f" {format_list(table['view'][table[column]])} {column}."
    details = {"comparison": comparison, "maps": pd.concat(map_tables, ignore_index=True)}
    return Answer(
        sentence=sentence,
        table=table,
        verdict=verdict,
        details=details,
        notes=notes,
        numbers=numbers,
        next_steps=(INSPECT_PRIVATE_PATTERN,) if table["has a pattern of its own"].any() else (),
    )


def _describe_leading_views(table: pd.DataFrame) -> str:
    """Name the view that contributes most to axis 1, or the views that are level."""
    shares = table.set_index("view")["axis 1"].sort_values(ascending=False, kind="stable")
    if not shares.max():
        return "No view alone predicts axis 1"
    leaders = shares[shares >= _MIN_LEVEL_RATIO * shares.max()]
    if len(leaders) == 1:
        return f"Axis 1 owes most to {leaders.index[0]} ({leaders.max():.0%})"
    percentages = " to ".join(dict.fromkeys([f"{leaders.min():.0%}", f"{leaders.max():.0%}"]))
    return f"On axis 1, {format_list(leaders.index)} are level ({percentages} each)"
