"""The test of whether the map of all views outscores that of the best single view."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from grabmdm_core.clustering.metrics import compute_adjusted_rand_index
from grabmdm_core.insight.answer import Verdict, decide_verdict
from grabmdm_core.stats.association import HEADLINE_SIGNIFICANCE_LEVEL
from grabmdm_core.stats.study_design import StudyDesign

# By metric, the gain over the best single view that counts as an improvement.
_MIN_GAINS = {"adjusted Rand index": 0.02, "trustworthiness": 0.005}
_MAX_MISSED_GAIN = 0.25  # a test that cannot exclude a larger gain is inconclusive
_POWER = 0.8
_RESAMPLE_COUNT = 100


class SubsetMap(NamedTuple):
    """The map refitted on a subset of the views.

    Attributes
    ----------
    name : str
    coordinates : ndarray of shape (n_present, n_axes)
    clusters : int ndarray of shape (n_present,)
    present_mask : bool ndarray of shape (n_samples,)
        The samples that have at least one view of the subset.
    """

    name: str
    coordinates: np.ndarray
    clusters: np.ndarray
    present_mask: np.ndarray


class GainResult(NamedTuple):
    """The result of `compare_with_single_views`.

    Attributes
    ----------
    verdict : {"yes", "no", "inconclusive", "not checked"}
    text : str
        A clause that states the verdict, and sentences with its evidence.
    numbers : dict of str to float
    """

    verdict: Verdict
    text: str
    numbers: dict[str, float]


def compare_with_single_views(
    comparison: pd.DataFrame, subset_maps: list[SubsetMap], design: StudyDesign, cluster_count: int
) -> GainResult:
    """Test whether all views together outscore the best single view.

    Parameters
    ----------
    comparison : DataFrame
        The scores of `subset_maps`.
    subset_maps : list of SubsetMap
        That of all views comes first.
    design : StudyDesign
        Its units are resampled for the standard error of the gain.
    cluster_count : int

    Returns
    -------
    GainResult
    """
    single_view_rows = comparison[comparison["map"].str.endswith(" alone")]
    metric = next((name for name in _MIN_GAINS if name in comparison), None)
    unchecked_text = "whether combining the views helped was not checked"
    if not len(single_view_rows):
        return GainResult("not checked", f"{unchecked_text}: no view can be mapped alone.", {})
    if metric is None:
        closest = single_view_rows.loc[single_view_rows["agreement with all views"].idxmax()]
        map_name = closest["map"] if closest["agreement with all views"] > 0.9 else "no view alone"
        text = (
            f"{unchecked_text}: that takes a label. The clusters are much the same with {map_name}."
        )
        return GainResult("not checked", text, {})
    best_index = single_view_rows[metric].fillna(-1).idxmax()
    combined_score, single_score = comparison[metric].fillna(0)[[0, best_index]]
    gain, min_gain, metric_description = combined_score - single_score, _MIN_GAINS[metric], metric
    standard_error, degrees_of_freedom = 1e-12, len(design) - 1
    if metric == "adjusted Rand index":
        metric_description = f"{metric} of {cluster_count} clusters with {design.label}"
        standard_error += _estimate_gain_error(design, subset_maps[0], subset_maps[best_index])
        if design.unit_codes is not None:
            degrees_of_freedom = max(len(np.unique(design.unit_codes)) - 1, 1)
    else:
        metric_description = f"{metric} of three axes"
    margin = standard_error * stdtrit(degrees_of_freedom, 1 - HEADLINE_SIGNIFICANCE_LEVEL)
    detectable_gain = max(min_gain, margin + standard_error * stdtrit(degrees_of_freedom, _POWER))
    p_value = stdtr(degrees_of_freedom, -gain / standard_error) if gain > min_gain else 1.0
    verdict = decide_verdict(p_value, is_powerful=gain + margin <= _MAX_MISSED_GAIN)
    is_worse = gain < -max(margin, min_gain)
    conclusion = {
        "yes": "combining the views helped",
        "inconclusive": "it is unclear whether combining the views helped",
        "no": f"combining the views {'did not help' if is_worse else 'made no clear difference'}",
    }[verdict]
    text = (
        f"{conclusion}. The {metric_description} is {combined_score:.2f}, against "
        f"{single_score:.2f} for {comparison['map'][best_index]}."
    )
    if verdict != "yes" and not is_worse:
        text += f" The true gain is probably under {max(gain + margin, min_gain):.2g}."
    return GainResult(
        verdict, text, {"gain": float(gain), "detectable gain": float(detectable_gain)}
    )


def _estimate_gain_error(
    design: StudyDesign, combined_map: SubsetMap, single_map: SubsetMap
) -> float:
    """Return the standard error of the gain in the adjusted Rand index, by half-sampling units."""
    labels = pd.factorize(design.annotations[design.label])[0]
    clusters = np.full((2, len(design)), -1)
    for row, subset_map in zip(clusters, (combined_map, single_map)):
        row[subset_map.present_mask] = subset_map.clusters
    clusters[:, labels < 0] = -1
    rng, gains = np.random.default_rng(0), []
    for _ in range(_RESAMPLE_COUNT):
        rows = design.draw_subsample(rng, 0.5)
        combined_score, single_score = (
            compute_adjusted_rand_index(labels[rows][codes >= 0], codes[codes >= 0])
            for codes in clusters[:, rows]
        )
        gains.append(combined_score - single_score)
    return float(np.std(gains))
