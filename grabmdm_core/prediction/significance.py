"""The test of whether held-out predictions follow the target, under the study design."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from grabmdm_core.datasets.annotations import build_design_basis
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.stats.association import HEADLINE_SIGNIFICANCE_LEVEL
from grabmdm_core.stats.study_design import StudyDesign

# With few units even a perfect score is near the threshold, so the null needs more precision.
_PERMUTATION_COUNT, _SMALL_STUDY_PERMUTATION_COUNT, _MAX_SMALL_STUDY_UNITS = 399, 1999, 12
# In cross-validation each sample helps to predict the samples that predict it, so every pair counts
# twice. That doubles the variance of the score, compared with fixed predictions.
_PAIR_INFLATION = np.sqrt(2)
_POWER = 0.8
_RUN_COLUMN = "(run of one class)"
_MIN_CYCLE_COUNT, _MAX_RUN_LENGTH_RATIO = 3, 1.5  # of a periodic schedule of classes


@dataclass(frozen=True)
class PredictionTest:
    """The result of `run_prediction_test`.

    Attributes
    ----------
    p_value : float
    min_detectable_effect : float
        The least effect that would be found with a power of 80%, from 0 for chance to 1 for a
        perfect prediction. For a number it is a correlation. Above 1, none would be found.
    adjusted_fraction : float
        The fraction of the target's variance that the batches and covariates explain.
    """

    p_value: float
    min_detectable_effect: float
    adjusted_fraction: float


def _convert_periodic_runs_to_units(
    class_codes: np.ndarray, design: StudyDesign
) -> tuple[np.ndarray, StudyDesign] | None:
    """Return equally many rows of each run of a periodic schedule, with the runs as subjects.

    A circular shift by one period reproduces such a schedule, so shifts have no power. Permuting
    the runs is conservative under drift, which follows a periodic order less than a random one.
    Any other schedule gives None.
    """
    order = np.argsort(design.time_ranks)
    starts = np.flatnonzero(np.diff(class_codes[order], prepend=-1))
    lengths, run_classes = np.diff(starts, append=len(order)), class_codes[order[starts]]
    period = len(np.unique(run_classes))
    if len(starts) < _MIN_CYCLE_COUNT * period or any(
        run_classes[period:] != run_classes[:-period]
    ):
        return None
    inner_lengths = pd.Series(lengths[1:-1]).groupby(run_classes[1:-1])
    if any(inner_lengths.max() > _MAX_RUN_LENGTH_RATIO * inner_lengths.min()):
        return None
    size = lengths[1:-1].min()
    runs = np.flatnonzero(lengths >= size)  # the first and the last may be incomplete
    rows = order[
        np.concatenate([starts[run] + select_spaced_indices(lengths[run], size) for run in runs])
    ]
    design = design.take(rows)
    annotations = design.annotations.assign(**{_RUN_COLUMN: np.repeat(runs, size)})
    return rows, replace(
        design, annotations=annotations, subject=_RUN_COLUMN, time=None, correlation_length=0.0
    )


def run_prediction_test(
    known: np.ndarray, predicted: np.ndarray, design: StudyDesign
) -> PredictionTest:
    """Permute the predictions as the design allows, after regressing out its adjustments.

    Without adjustments, the statistic is the balanced accuracy or the covariance, up to constants.

    Parameters
    ----------
    known, predicted : ndarray of shape (n_samples, n_outputs)
        One-hot classes, or one column of numbers.
    design : StudyDesign

    Returns
    -------
    PredictionTest
    """
    is_class_series = design.is_serial and known.shape[1] > 1
    if is_class_series and (runs := _convert_periodic_runs_to_units(known.argmax(axis=1), design)):
        known, predicted, design = known[runs[0]], predicted[runs[0]], runs[1]
    adjustments = design.select_adjustments()
    sampler = design.create_sampler(design.encode_strata())
    rows = sampler.selected_rows
    known, predicted = known[rows], predicted[rows]
    class_weights = 1 / np.maximum(known.sum(axis=0), 1) if known.shape[1] > 1 else 1
    known, predicted = known - known.mean(axis=0), predicted - predicted.mean(axis=0)
    total_squares, basis = (
        np.sum(known**2 * class_weights),
        build_design_basis(adjustments.iloc[rows]),
    )
    known, predicted = (values - basis @ (basis.T @ values) for values in (known, predicted))
    weighted_known = known * class_weights
    residual_squares = np.vdot(weighted_known, known)
    if residual_squares <= 1e-12 * total_squares:
        return PredictionTest(1.0, np.inf, 1.0)
    rng = np.random.default_rng(0)
    unit_count = len(design) if design.unit_codes is None else design.unit_codes.max() + 1
    is_small = unit_count <= _MAX_SMALL_STUDY_UNITS
    permutation_count = _SMALL_STUDY_PERMUTATION_COUNT if is_small else _PERMUTATION_COUNT
    permutations = (sampler.draw_permutation(rng) for _ in range(permutation_count))
    null_scores, perfect_null_scores = np.transpose(
        [
            [
                np.vdot(weighted_known[order], values) / residual_squares
                for values in (predicted, known)
            ]
            for order in permutations
        ]
    )
    score = np.vdot(weighted_known, predicted) / residual_squares
    z_score = (score - null_scores.mean()) / (_PAIR_INFLATION * null_scores.std() + 1e-9)
    # The normal approximation fails for rare classes and few units, where the count is larger.
    exact_p_value = (1 + np.sum(null_scores >= score - 1e-9)) / (1 + permutation_count)
    required_z_score = _PAIR_INFLATION * -ndtri(HEADLINE_SIGNIFICANCE_LEVEL) + ndtri(_POWER)
    remaining_range = max(1 - perfect_null_scores.mean(), 0)
    return PredictionTest(
        p_value=float(max(ndtr(-z_score), exact_p_value)),
        min_detectable_effect=float(
            required_z_score * perfect_null_scores.std() / remaining_range
            if remaining_range > 1e-6
            else np.inf
        ),
        adjusted_fraction=float(1 - residual_squares / total_squares),
    )
