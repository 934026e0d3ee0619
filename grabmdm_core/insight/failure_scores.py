"""Scores of a view's failure in single samples, and over intervals of a series.

Every test takes a statistic on a log scale, where higher is worse, and subtracts the highest level
that something explains: the view's median, the sample's group, its neighbours in the other views,
or the same excess in the other views. What remains is divided by a threshold, so a score above 1
is a failure. The threshold is both a minimum ratio and a multiple of the statistic's spread.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter
from scipy.stats import norm, t

from grabmdm_core.insight.neighbourhoods import compute_neighbour_medians
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.stats.study_design import StudyDesign

_FAMILY_ERROR_RATE = 0.01  # per test, over all samples and views, for a normal statistic
_MAD_EFFICIENCY = 0.37  # of the median absolute deviation, relative to the standard deviation
_MIN_DEGREES_OF_FREEDOM = 30
_EXPLAINING_NEIGHBOUR_COUNT = 5
_MIN_GROUP_SIZE = 5  # for a class or batch to have a level of its own
_MIN_RATIO_TO_MEDIAN = 1e-6  # replaces 0 before the logarithm
# In an interval, a sample counts for a failure from this many spreads above the expected level.
_INTERVAL_SPREADS = 1.5
_ORDINARY_QUANTILE, _ORDINARY_MARGIN = 0.975, 1.25
_MAX_EXCEPTIONAL_INTERVALS = 5  # further intervals count towards the ordinary level
_EVIDENCE_LIMITS = (-1.0, 2.0)  # so that no single sample makes or splits an interval


def compute_log_ratios(values: np.ndarray) -> np.ndarray:
    """Compute the logarithm of each non-negative value's ratio to the median of its view.

    Parameters
    ----------
    values : ndarray of shape (n_views, n_samples)
        NaN where undefined.

    Returns
    -------
    ndarray of shape (n_views, n_samples)
        All NaN for a view whose median is 0, or which has too few values.
    """
    log_ratios = np.full(values.shape, np.nan)
    for view_values, view_ratios in zip(values, log_ratios):
        defined_values = view_values[~np.isnan(view_values)]
        if len(defined_values) >= MIN_SAMPLES and (median := np.median(defined_values)) > 0:
            view_ratios[:] = np.log(np.maximum(view_values / median, _MIN_RATIO_TO_MEDIAN))
    return log_ratios


@dataclass(frozen=True)
class FailureScorer:
    """The context in which statistics of shape (n_views, n_samples) are judged.

    Attributes
    ----------
    design : StudyDesign
    neighbours : int ndarray of shape (n_views, n_samples, n_neighbours)
        The result of `find_cross_view_neighbours`.
    """

    design: StudyDesign
    neighbours: np.ndarray

    def score_samples(
        self,
        log_ratios: np.ndarray,
        min_ratio: float | np.ndarray,
        max_explained_ratio: float = np.inf,
        is_view_specific: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score each sample on its own.

        Parameters
        ----------
        log_ratios : ndarray of shape (n_views, n_samples)
        min_ratio : float or ndarray of shape (n_views,)
            The least ratio to the expected level that is a failure.
        max_explained_ratio : float, default=inf
            The largest ratio that the neighbours in the other views can explain.
        is_view_specific : bool, default=False
            Whether a sample that is as extreme in its other views is rare rather than failed.

        Returns
        -------
        scores : ndarray of shape (n_views, n_samples)
            0 where the statistic is undefined.
        threshold_ratios : ndarray of shape (n_views,)
            The ratio that has the score 1; NaN where the statistic is undefined.
        """
        spreads = self._estimate_spreads(log_ratios, (0.75, 0.85))
        distinct_count = self.design.distinct_mask.sum()
        critical_value = t.isf(
            _FAMILY_ERROR_RATE / (distinct_count * len(log_ratios)),
            max(_MAD_EFFICIENCY * distinct_count, _MIN_DEGREES_OF_FREEDOM),
        )
        thresholds = np.maximum(np.log(min_ratio), critical_value * spreads)[:, None]
        neighbour_levels = list(map(_compute_neighbour_levels, log_ratios, self.neighbours))
        levels = np.fmin(neighbour_levels, np.log(max_explained_ratio))
        if np.any(log_ratios > thresholds / 2):
            levels = np.fmax(levels, self._compute_group_levels(log_ratios))
        if is_view_specific:
            levels = np.fmax(
                levels, thresholds * _compute_other_view_levels(log_ratios / thresholds)
            )
        return np.fmax((log_ratios - levels) / thresholds, 0), np.exp(thresholds[:, 0])

    def score_intervals(
        self,
        log_ratios: np.ndarray,
        min_ratio: float,
        is_view_specific: bool = True,
        filter_length: int = 1,
    ) -> np.ndarray:
        """Score the intervals of a series in which the statistic stays high.

        Parameters
        ----------
        log_ratios : ndarray of shape (n_views, n_samples)
        min_ratio : float
            The least median ratio to the expected level, over an interval, that is a failure.
        is_view_specific : bool, default=True
            Whether an interval that is as extreme in the other views is a state of the system.
        filter_length : int, default=1
            The odd length of a running median, which is applied first to reduce the spread.

        Returns
        -------
        ndarray of shape (n_views, n_samples)
            The score of the interval that contains each sample, or 0.
        """
        time_order, log_ratios = np.argsort(self.design.time_ranks), log_ratios.copy()
        view_rows = [time_order[~np.isnan(values[time_order])] for values in log_ratios]
        for values, rows in zip(log_ratios, view_rows):
            values[rows] = median_filter(values[rows], filter_length, mode="mirror")
        penalty = np.log(log_ratios.size) * np.sqrt(filter_length)
        spreads = self._estimate_spreads(log_ratios, ())
        thresholds = np.maximum(np.log(min_ratio), 2 * _INTERVAL_SPREADS * spreads)[:, None]
        excesses, scores = log_ratios / thresholds, np.zeros(log_ratios.shape)
        other_levels = _compute_other_view_levels(excesses) * is_view_specific
        for view_index, (values, rows) in enumerate(zip(excesses, view_rows)):
            evidence = np.clip(2 * values[rows] - 1, *_EVIDENCE_LIMITS)
            intervals = [rows[part] for part in find_intervals(evidence, penalty)]
            longest = sorted(intervals, key=len)[-_MAX_EXCEPTIONAL_INTERVALS:]
            if not intervals or not len(outside_rows := np.setdiff1d(rows, np.hstack(longest))):
                continue
            # A level that also occurs elsewhere is ordinary, as are ties in a coarse sensor.
            ordinary_level = max(np.quantile(values[outside_rows], _ORDINARY_QUANTILE), 1e-9)
            for interval_rows in intervals:
                neighbours = self.neighbours[view_index, interval_rows]
                levels = (
                    _compute_neighbour_levels(
                        values, np.where(np.isin(neighbours, interval_rows), -1, neighbours)
                    ),
                    other_levels[view_index, interval_rows],
                )
                interval_values = values[interval_rows]
                scores[view_index, interval_rows] = min(
                    np.median(interval_values - levels, axis=1).min(),
                    np.median(interval_values) / (_ORDINARY_MARGIN * ordinary_level),
                )
        return np.maximum(scores, 0)

    def _estimate_spreads(
        self, log_ratios: np.ndarray, upper_quantiles: Sequence[float]
    ) -> np.ndarray:
        """Return each view's largest normal-consistent spread: by the MAD, or an upper quantile."""
        spreads, distinct_mask = np.full(len(log_ratios), np.nan), self.design.distinct_mask
        for view_index, values in enumerate(log_ratios):
            if len(values := values[distinct_mask & ~np.isnan(values)]):
                spreads[view_index] = np.max(
                    np.quantile(values, upper_quantiles) / norm.ppf(upper_quantiles),
                    initial=np.median(np.abs(values)) / norm.ppf(0.75),
                )
        return spreads

    def _compute_group_levels(self, log_ratios: np.ndarray) -> np.ndarray:
        """Return the highest lower median among each sample's class, batches and subject, or 0."""
        design, levels = self.design, np.zeros(log_ratios.shape)
        min_sizes = dict.fromkeys((design.label, *design.batches), _MIN_GROUP_SIZE)
        table = pd.DataFrame(np.where(design.distinct_mask, log_ratios, np.nan).T)
        for name, min_size in (min_sizes | {design.subject: 2}).items():
            if name is not None:
                codes = pd.factorize(design.annotations[name])[0]
                groups = table.groupby(codes)
                medians = groups.quantile(0.5, "lower").where(groups.count() >= min_size)
                levels = np.fmax(levels, np.where(codes >= 0, medians.loc[codes].T, 0))
        return levels


def _compute_neighbour_levels(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return the median of `values` over the first valid `neighbours` of each row, or 0."""
    indices = np.argsort(neighbours < 0, axis=1, kind="stable")[:, :_EXPLAINING_NEIGHBOUR_COUNT]
    nearest_rows = np.take_along_axis(neighbours, indices, axis=1)
    return np.fmax(compute_neighbour_medians(values[:, None], nearest_rows)[:, 0], 0)


def _compute_other_view_levels(scores: np.ndarray) -> np.ndarray:
    """Return the score that at least half of each sample's other views reach, or 0."""
    ordered = -np.sort(-scores, axis=0)  # descending, with NaN last
    other_counts = np.sum(~np.isnan(scores), axis=0, keepdims=True) - 1
    ranks = np.maximum(other_counts - 1, 0) // 2
    level, next_level = (
        np.take_along_axis(ordered, np.minimum(ranks + offset, len(scores) - 1), axis=0)
        for offset in (0, 1)
    )
    return np.fmax(np.where(scores >= level, next_level, level), 0) * (other_counts > 0)


def find_intervals(evidence: np.ndarray, penalty: float) -> list[slice]:
    """Find the disjoint intervals that maximise their summed evidence minus `penalty` for each.

    This is the Viterbi path of a two-state Markov model.

    Parameters
    ----------
    evidence : ndarray of shape (n_samples,)
    penalty : float
        Positive.

    Returns
    -------
    list of slice
        In ascending order.
    """
    # The best total that ends inside an interval, minus the best that ends outside.
    advantages, advantage = [], -penalty
    for value in evidence.tolist():
        advantage = min(max(advantage, -penalty), 0) + value
        advantages.append(advantage)
    # A value between the limits has the state of the next sample.
    decisions = np.select(
        [np.greater(advantages, 0), np.less_equal(advantages, -penalty)], [1, 0], np.nan
    )
    states = pd.Series(decisions).bfill().fillna(0).to_numpy()
    edges = np.flatnonzero(np.diff(states, prepend=0, append=0)).tolist()
    return list(map(slice, edges[::2], edges[1::2]))
