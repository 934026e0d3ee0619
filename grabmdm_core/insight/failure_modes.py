"""The ways in which a view can fail: the statistic and the minimum effect of each."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from grabmdm_core.insight.failure_scores import FailureScorer, compute_log_ratios
from grabmdm_core.insight.view_statistics import PreparedStatistics, RawStatistics

# The least ratios to the expected level that are failures, however small the spread.
_MIN_DEPTH_RATIO, _MIN_FRACTION_RATIO, _MIN_NOISE_RATIO = 5.0, 2.0, 2.0
_MIN_INTERVAL_RATIO, _MIN_STUCK_RATIO, _MIN_RESIDUAL_RATIO = 1.3, 10.0, 3.0
_MAX_EXPLAINED_DEPTH_RATIO = 10.0  # failed libraries can be each other's neighbours
_MIN_RECURRENCES = 3  # of an out-of-range interval, for it to be possibly a state of the view
_MIN_TRACKING_CORRELATION = 0.2  # with its prediction, for a view to follow the other views
_FILTER_LENGTH = 15  # the steps of a view with few features vary too much to be judged singly
_SATURATED = "constant or saturated"

FailureScores = dict[str, np.ndarray]  # (n_views, n_samples) by flag, the most specific first


def _stack_field(statistics: Sequence[RawStatistics | PreparedStatistics], name: str) -> np.ndarray:
    return np.array([getattr(view_statistics, name) for view_statistics in statistics])


def score_sample_failures(
    scorer: FailureScorer,
    raw_statistics: Sequence[RawStatistics],
    statistics: Sequence[PreparedStatistics],
) -> tuple[FailureScores, dict[str, np.ndarray]]:
    """Score the failures that one sample shows on its own.

    Parameters
    ----------
    scorer : FailureScorer
    raw_statistics : sequence of RawStatistics
    statistics : sequence of PreparedStatistics

    Returns
    -------
    failures : dict of str to ndarray of shape (n_views, n_samples)
    detection_limits : dict of str to ndarray of shape (n_views,)
        For "depth" and "noise", the least ratio to the usual level that is flagged, or NaN.
    """
    observed_fractions = _stack_field(raw_statistics, "observed_fractions")
    missing_scores, _ = scorer.score_samples(
        -compute_log_ratios(np.where(observed_fractions > 0, observed_fractions, np.nan)),
        _MIN_FRACTION_RATIO,
    )
    depth_scores, depth_limits = scorer.score_samples(
        -compute_log_ratios(_stack_field(raw_statistics, "depths")),
        _MIN_DEPTH_RATIO,
        _MAX_EXPLAINED_DEPTH_RATIO,
    )
    saturation_scores, _ = scorer.score_samples(
        -compute_log_ratios(_stack_field(raw_statistics, "varying_fractions")), _MIN_FRACTION_RATIO
    )
    noise_levels = _stack_field(statistics, "noise_levels")
    medians = np.nanmedian(noise_levels, axis=1)
    floor_ratios = _stack_field(statistics, "noise_floor") / np.where(medians > 0, medians, np.inf)
    noise_scores, noise_limits = scorer.score_samples(
        compute_log_ratios(noise_levels),
        _MIN_NOISE_RATIO * np.hypot(1, floor_ratios),
        is_view_specific=True,
    )
    failures = {
        "mostly missing": missing_scores,
        "low depth": depth_scores,
        _SATURATED: saturation_scores,
        "noisy": noise_scores,
    }
    return failures, {"depth": depth_limits, "noise": noise_limits}


def add_interval_failures(
    sample_failures: FailureScores,
    scorer: FailureScorer,
    raw_statistics: Sequence[RawStatistics],
    statistics: Sequence[PreparedStatistics],
    predictions: Sequence[np.ndarray],
) -> FailureScores:
    """Add the failures that persist over an interval of a series.

    Parameters
    ----------
    sample_failures : dict of str to ndarray of shape (n_views, n_samples)
        The result of `score_sample_failures`.
    scorer : FailureScorer
    raw_statistics : sequence of RawStatistics
    statistics : sequence of PreparedStatistics
    predictions : sequence of ndarray of shape (n_samples, n_components)
        Of each view's points from the other views, or NaN.

    Returns
    -------
    dict of str to ndarray of shape (n_views, n_samples)
    """
    steps, ranks = _stack_field(statistics, "steps"), scorer.design.time_ranks
    saturation_scores = scorer.score_intervals(
        -compute_log_ratios(_stack_field(raw_statistics, "varying_fractions")), _MIN_INTERVAL_RATIO
    )
    # Inside a stuck interval both steps are small, and inside a noisy one both are large.
    stuck_scores = scorer.score_intervals(
        -compute_log_ratios(np.fmax.reduce(steps, axis=2)), _MIN_STUCK_RATIO, is_view_specific=False
    )
    # The first and the last stuck sample have only one small step.
    stuck_scores = maximum_filter1d(stuck_scores[:, np.argsort(ranks)], 3, axis=1)[:, ranks]
    step_ratios = compute_log_ratios(np.fmin.reduce(steps, axis=2))
    noise_scores = scorer.score_intervals(step_ratios, _MIN_INTERVAL_RATIO)
    smoothed_scores = scorer.score_intervals(
        step_ratios, _MIN_NOISE_RATIO, filter_length=_FILTER_LENGTH
    )
    noise_scores = np.maximum(noise_scores, smoothed_scores)
    view_points = [view_statistics.points for view_statistics in statistics]
    range_scores = scorer.score_intervals(
        compute_log_ratios(np.array(list(map(_compute_residuals, view_points, predictions)))),
        _MIN_RESIDUAL_RATIO,
    )
    for scores, points, predicted_points in zip(range_scores, view_points, predictions):
        if _is_recurring_state(scores > 1, ranks, points, predicted_points):
            scores[:] = 0
    failures = dict(sample_failures)
    failures[_SATURATED] = np.maximum(failures[_SATURATED], saturation_scores)
    # A sample that is far from all others is only called noisy if no interval explains that.
    isolation_scores = failures.pop("noisy") * ((stuck_scores <= 1) & (range_scores <= 1))
    return failures | {
        "stuck": stuck_scores,
        "noisy": np.maximum(noise_scores, isolation_scores),
        "out of range": range_scores,
    }


def _compute_residuals(points: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return each row's distance from its prediction, or without one from the median."""
    expected_points = np.where(np.isnan(predictions), np.nanmedian(points, axis=0), predictions)
    return np.linalg.norm(points - expected_points, axis=1)


def _is_recurring_state(
    flagged_mask: np.ndarray, ranks: np.ndarray, points: np.ndarray, predictions: np.ndarray
) -> bool:
    """Test whether the flagged intervals recur, and the view follows the others no less in them."""
    if np.sum(np.diff(np.sort(ranks[flagged_mask])) > 1) + 1 < _MIN_RECURRENCES:
        return False

    def correlate_rows(mask: np.ndarray) -> float:
        mask = mask & ~np.isnan(predictions[:, 0])
        if not mask.any():
            return 0.0
        first, second = (array[mask] - array[mask].mean(axis=0) for array in (points, predictions))
        return np.sum(first * second) / (np.linalg.norm(first) * np.linalg.norm(second) or 1)

    correlation = correlate_rows(~flagged_mask)
    return correlation < _MIN_TRACKING_CORRELATION or correlate_rows(flagged_mask) > correlation / 2
