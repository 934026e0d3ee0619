"""A permutation test of independence between views, based on distance correlation."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import circulant

from grabmdm_core.cache import memoize_stage
from grabmdm_core.datasets.annotations import build_design_basis
from grabmdm_core.errors import format_list
from grabmdm_core.insight.answer import (
    MAX_RESAMPLED_SAMPLES,
    Answer,
    Verdict,
    build_unchecked_answer,
    decide_verdict,
    describe_subsample,
    is_borderline,
)
from grabmdm_core.insight.design_evidence import SampleScores
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.multiview.method_selection import resolve_preparations
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.progress import map_parallel
from grabmdm_core.stats.association import HEADLINE_SIGNIFICANCE_LEVEL, SIGNIFICANCE_LEVEL
from grabmdm_core.stats.distance_correlation import (
    compute_distance_correlations,
    compute_u_centred_distances,
)
from grabmdm_core.stats.permutations import PermutationSampler
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import validate_views

_MAX_USEFUL_CORRELATION = 0.25  # a test that finds only more than this is inconclusive
_MAX_STATIONARY_FRACTION = 1 / 20  # the correlation length, relative to the length of a series
_AUTOREGRESSION_ORDER = 4
_POWER_Z_SCORE = 0.84  # an effect this far above the critical value is found in 80% of studies


@memoize_stage
def _compute_pair_correlations(
    view_points: Sequence[np.ndarray],
    present_masks: Sequence[np.ndarray],
    sampler: PermutationSampler,
    permutation_count: int,
    seed: int,
    min_lag: int,
) -> np.ndarray:
    """Return distance correlations of shape (1 + permutation_count, n_pairs).

    Row 0 is observed. In the other rows, the samples of each view are permuted independently.
    In a series, pairs of samples fewer than `min_lag` steps apart are ignored: they are close in
    every view.
    """
    matrices = [
        compute_u_centred_distances(points[sampler.selected_rows], mask[sampler.selected_rows])
        for points, mask in zip(view_points, present_masks)
    ]
    if min_lag:
        indices = np.arange(len(sampler.selected_rows))
        is_distant = circulant(np.minimum(indices, len(indices) - indices) >= min_lag)
        matrices = [matrix * is_distant for matrix in matrices]
    pair_indices = np.triu_indices(len(matrices), 1)

    def compute_null_batch(batch: np.ndarray) -> list[np.ndarray]:
        rng = np.random.default_rng([seed, batch[0]])

        def permute_matrix(matrix: np.ndarray) -> np.ndarray:
            permutation = sampler.draw_permutation(rng)
            return matrix.take(permutation, 0).take(permutation, 1)

        return [
            compute_distance_correlations([matrices[0], *map(permute_matrix, matrices[1:])])[
                pair_indices
            ]
            for _ in batch
        ]

    batches = np.array_split(np.arange(permutation_count), min(permutation_count, 10))
    return np.vstack(
        [
            compute_distance_correlations(matrices)[pair_indices],
            *map_parallel(compute_null_batch, batches, "Permuting the views"),
        ]
    )


def shared_structure(
    views: Any, n_permutations: int = 199, seed: int = 0, *, kinds: Any = "auto"
) -> Answer:
    """Test whether the views are statistically dependent.

    A permutation preserves the structure within each view and breaks only the pairing of samples.
    It follows the study design: agreement that batches or covariates explain is inconclusive.

    Parameters
    ----------
    views : Dataset or views accepted by `GRABMDM.fit`
    n_permutations : int, default=199
    seed : int, default=0
    kinds : str, sequence of str or dict of str to str, default="auto"
        As in `GRABMDM`. With "auto", views from `GRABMDM.adjusted` keep the fitted kinds.

    Returns
    -------
    Answer
        The table's first row has the mean distance correlation and the global p-value: whether the
        mean or any pair is significant. One row per pair of views follows, with a p-value adjusted
        for multiple testing. ``details["shuffled"]`` has the null distribution of the mean.
    """
    validated_views = resolve_preparations(validate_views(views), kinds)
    design = resolve_study_design(validated_views)
    scores = SampleScores.from_views(validated_views, design.distinct_mask)
    indices = np.random.default_rng(seed).permutation(len(scores.rows))[:MAX_RESAMPLED_SAMPLES]
    indices.sort()
    if len(indices) < MIN_SAMPLES or len(scores.prepared_views) < 2:
        return build_unchecked_answer(
            f"the test needs two views that vary, and {MIN_SAMPLES} distinct samples"
        )
    view_points = [view.standalone_view.points[indices] for view in scores.prepared_views.values()]
    present_masks = [view.present_mask[indices] for view in scores.prepared_views.values()]
    subsample = design.take(scores.rows[indices])
    strata = np.transpose(present_masks)
    correlated_fraction = design.correlation_length / len(design)
    min_lag = int(np.ceil(min(correlated_fraction, _MAX_STATIONARY_FRACTION) * len(indices)))

    def run_test(points: list[np.ndarray], sample_strata: np.ndarray) -> np.ndarray:
        """Return the mean over the pairs and each pair's value, observed and then permuted."""
        sampler = subsample.create_sampler(sample_strata)
        correlations = _compute_pair_correlations(
            points, present_masks, sampler, n_permutations, seed, min_lag
        )
        return np.column_stack([correlations.mean(axis=1), correlations])

    may_drift = correlated_fraction > _MAX_STATIONARY_FRACTION
    explanation, adjusted_points = _remove_design_effects(
        view_points, present_masks, subsample, may_drift
    )
    adjusted_strata = np.hstack([strata, subsample.encode_strata()])
    statistics = tested_statistics = run_test(adjusted_points, adjusted_strata)
    if subsample.subject is not None and (subjects := subsample.subject_codes) is not None:
        # The subjects' own levels can hide a shared change within them, which gets its own test.
        changes = [
            _centre_within_subjects(points, mask, subjects)
            for points, mask in zip(adjusted_points, present_masks)
        ]
        tested_statistics = np.hstack([statistics, run_test(changes, adjusted_strata)[:, :1]])
    p_values, least_effect = _compute_max_t_p_values(tested_statistics)
    pair_names = map(" and ".join, combinations(scores.prepared_views, 2))
    table = pd.DataFrame(
        {
            "views": ["all views", *pair_names],
            "distance correlation": statistics[0],
            "p-value": [p_values.min(), *p_values[1 : statistics.shape[1]]],
        }
    )
    verdict = decide_verdict(p_values.min(), least_effect <= _MAX_USEFUL_CORRELATION)
    sentence = _build_sentence(table, verdict, least_effect)
    if explanation and p_values.min() > SIGNIFICANCE_LEVEL:
        unadjusted_p_value = _compute_max_t_p_values(run_test(view_points, strata))[0].min()
        if unadjusted_p_value <= HEADLINE_SIGNIFICANCE_LEVEL:
            verdict = "inconclusive"
            sentence = (
                f"Inconclusive: the views agree (p = {unadjusted_p_value:.2g}), but not beyond "
                f"{explanation} (p = {p_values.min():.2g})."
            )
    return Answer(
        sentence=sentence,
        table=table,
        verdict=verdict,
        details={"shuffled": pd.DataFrame({"distance correlation": statistics[1:, 0]})},
        notes=describe_subsample(len(indices), int(design.distinct_mask.sum()))
        + design.list_notes(),
        numbers={"p-value": float(p_values.min()), "least effect": least_effect},
    )


def _centre_within_subjects(
    points: np.ndarray, present_mask: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    observed = pd.DataFrame(np.where(present_mask[:, None], points, np.nan))
    return (observed - observed.groupby(subjects).transform("mean")).fillna(0).to_numpy()


def _remove_design_effects(
    view_points: list[np.ndarray],
    present_masks: list[np.ndarray],
    design: StudyDesign,
    may_drift: bool,
) -> tuple[str, list[np.ndarray]]:
    """Regress out the batches, the covariates and any drift, and name what was removed.

    Circular shifts are valid only for a stationary series. One that is too short to show that it
    is stationary is replaced by the residuals of an autoregression.
    """
    adjustments, residuals = design.select_adjustments(), []
    for points, present_mask in zip(view_points, present_masks):
        basis = build_design_basis(adjustments[present_mask])
        residuals.append(points.copy())
        residuals[-1][present_mask] -= basis @ (basis.T @ points[present_mask])
        if may_drift:
            order = np.argsort(design.time_ranks)
            rows = order[present_mask[order]]
            residuals[-1][rows] = _compute_innovations(residuals[-1][rows])
    return format_list([*adjustments, *(["their slow drift"] if may_drift else [])]), residuals


def _compute_innovations(series: np.ndarray) -> np.ndarray:
    """Return each column's residuals from a regression on its own preceding values."""
    padded = np.pad(series, ((_AUTOREGRESSION_ORDER, 0), (0, 0)), "reflect")
    windows = sliding_window_view(padded, _AUTOREGRESSION_ORDER, axis=0)[:-1].transpose(1, 0, 2)
    predictions = windows @ (np.linalg.pinv(windows) @ series.T[:, :, None])
    return series - predictions[:, :, 0].T


def _compute_max_t_p_values(statistics: np.ndarray) -> tuple[np.ndarray, float]:
    """Compare each z-score of row 0 (observed) with the maximum z-score of every row (max-T).

    Also return the least excess of column 0 over its null mean that 80% of studies would find.
    """
    means, standard_deviations = statistics.mean(axis=0), np.maximum(statistics.std(axis=0), 1e-12)
    z_scores = (statistics - means) / standard_deviations
    max_z_scores = z_scores.max(axis=1)
    p_values = np.mean(max_z_scores[:, None] >= z_scores[0] - 1e-6, axis=0)
    critical_z_score = np.quantile(max_z_scores, 1 - HEADLINE_SIGNIFICANCE_LEVEL)
    # With few distinct permutations, not even the largest value is significant.
    if np.mean(max_z_scores >= max_z_scores.max() - 1e-4) > HEADLINE_SIGNIFICANCE_LEVEL:
        return p_values, 1.0
    least_effect = (critical_z_score + _POWER_Z_SCORE) * standard_deviations[0]
    return p_values, float(min(least_effect, 1))


def _build_sentence(table: pd.DataFrame, verdict: Verdict, least_effect: float) -> str:
    p_value = table["p-value"][0]
    pairs = table[1:].sort_values("distance correlation", ascending=False)
    is_significant = pairs["p-value"] <= SIGNIFICANCE_LEVEL
    linked_pairs, unlinked_pairs = pairs["views"][is_significant], pairs["views"][~is_significant]
    if p_value > SIGNIFICANCE_LEVEL:
        finding = f"permuted views agree about as well as these do (p = {p_value:.2g})"
        if verdict == "no":
            return (
                f"Not found: {finding}. A distance correlation {least_effect:.2g} above theirs "
                "would probably have been found."
            )
        return (
            f"Inconclusive: {finding}, but with so few independent samples the test needs a "
            f"distance correlation about {least_effect:.2g} above theirs."
        )
    if is_borderline(p_value):
        names = linked_pairs.iloc[0] if len(linked_pairs) else "the views"
        return f"Borderline: {names} agree a little more than permuted ones do (p = {p_value:.2g})."
    if 0 < len(linked_pairs) < len(unlinked_pairs):
        names = "; ".join(linked_pairs[:3])
        if len(linked_pairs) > 3:
            names += " and more"
        return (
            f"Partly: {names} agree more than permuted views do "
            f"(p = {pairs['p-value'].min():.2g}). "
            f"No link shows in the other {len(unlinked_pairs)} pairs."
        )
    sentence = f"Yes: the views agree more than permuted ones do (p = {p_value:.2g})"
    if len(pairs) > 1:
        if not len(linked_pairs):
            return f"{sentence}, though no single pair stands out."
        sentence += f", most of all {linked_pairs.iloc[0]}"
    if len(unlinked_pairs):
        names = format_list((f"({pair})" for pair in unlinked_pairs), 3)
        sentence += f"; no link shows between {names}"
    return sentence + "."
