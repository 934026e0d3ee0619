"""Scores of samples whose views do not belong together, and the swaps that would explain them.

A sample is a mismatch if its values in one view are far more likely with a random sample's other
views than with its own. A pair is a swap if both samples are far more likely after an exchange.
"""

from dataclasses import dataclass

import numpy as np

from grabmdm_core.insight.pairing import PairingModel
from grabmdm_core.numerics.distances import select_spaced_indices, split_row_blocks
from grabmdm_core.progress import map_parallel

# The odds threshold is `_ODDS_PER_TEST` times the number of tests (samples × views). For pairs it
# grows with the number of possible partners. The values were tuned on the data of
# benchmarks/scenarios.py, with other seeds.
_ODDS_PER_TEST = 5
_PAIR_REFERENCE_SIZE, _PAIR_EXPONENT = 40, 1.3
_MARGINAL_LOG_ODDS = 3.0  # log-odds against a sample above which it is a marginal mismatch
_TOLERATED_MARGINAL_COUNT = 4  # this many marginal mismatches do not inflate the thresholds
_MAX_SWAPS = 50
_MAX_CANDIDATES = 300  # per view, the least likely samples, among which pairs are tried
_POWER_SAMPLE_COUNT = 60  # samples whose pairs are exchanged to measure the power
_MIN_ODDS = 1e-300


@dataclass(frozen=True, order=True)
class Swap:
    """Two samples that fit far better once exchanged in one view.

    Attributes
    ----------
    score : float
        The gain in log-odds, divided by its threshold.
    rows : tuple of (int, int)
    view_index : int
        An index into `Mismatches.view_indices`.
    """

    score: float
    rows: tuple[int, int]
    view_index: int


@dataclass(frozen=True)
class Mismatches:
    """The disagreement between the views of each sample.

    Attributes
    ----------
    view_indices : list of int
        The views that were compared.
    scores : ndarray of shape (n_samples,)
        The log-odds against a sample, divided by their threshold.
    worst_views : int ndarray of shape (n_samples,)
        The view with that score, as an index into `view_indices`.
    present_mask : bool ndarray of shape (n_views, n_samples)
        Whether each sample has each compared view.
    swaps : list of Swap
        Disjoint pairs, the clearest first.
    power : float
        The fraction of the swaps of two random samples in one view that would be flagged.
    """

    view_indices: list[int]
    scores: np.ndarray
    worst_views: np.ndarray
    present_mask: np.ndarray
    swaps: list[Swap]
    power: float

    @property
    def view_counts(self) -> np.ndarray:
        """How many of the compared views each sample has, of shape (n_samples,)."""
        return self.present_mask.sum(axis=0)


def find_mismatches(pairing: PairingModel, distinct_mask: np.ndarray) -> Mismatches:
    """Score every sample, and pair the least likely ones.

    Parameters
    ----------
    pairing : PairingModel
    distinct_mask : bool ndarray of shape (n_samples,)
        False for copies, which neither count as tests nor form pairs.

    Returns
    -------
    Mismatches
    """

    def compute_self_odds(block: slice) -> np.ndarray:
        return np.array([np.einsum("ij,ij->i", *pair) for pair in pairing.compute_factors(block)])

    present_mask = pairing.present_mask
    view_counts, view_count = present_mask.sum(axis=0), len(present_mask)
    is_compared = present_mask & (view_counts > 1)
    blocks = split_row_blocks(len(distinct_mask), view_count * len(pairing.anchors[0].variances))
    self_odds = np.hstack(map_parallel(compute_self_odds, blocks, "Trying swaps"))
    penalties = -np.log(self_odds + _MIN_ODDS) * is_compared
    is_tested = is_compared & distinct_mask
    thresholds, pair_thresholds = np.transpose(
        [_compute_thresholds(row[mask], view_count) for row, mask in zip(penalties, is_tested)]
    )
    view_scores = np.maximum(penalties, 0) / thresholds[:, None]
    scores, worst_views = view_scores.max(axis=0), view_scores.argmax(axis=0)
    swaps = _find_swaps(pairing, penalties * is_tested, pair_thresholds)
    for swap in swaps:
        rows = list(swap.rows)
        scores[rows], worst_views[rows] = np.maximum(scores[rows], swap.score), swap.view_index
    return Mismatches(
        view_indices=pairing.view_indices,
        scores=scores,
        worst_views=worst_views,
        present_mask=present_mask,
        swaps=swaps,
        power=_estimate_power(pairing, is_tested, thresholds, pair_thresholds),
    )


def _compute_thresholds(penalties: np.ndarray, view_count: int) -> tuple[float, float]:
    """Return one view's log-odds thresholds, for a sample and for a pair."""
    sample_count = max(len(penalties), 2)
    threshold = np.log(_ODDS_PER_TEST * sample_count * view_count)
    # Real errors are far above `threshold`. Many marginal ones indicate an overconfident model.
    marginal_count = np.sum((penalties > _MARGINAL_LOG_ODDS) & (penalties <= threshold))
    excess_count = max(marginal_count - _TOLERATED_MARGINAL_COUNT, 0)
    inflation = 1 + excess_count / (2 * _TOLERATED_MARGINAL_COUNT + sample_count / 100)
    partner_factor = max((sample_count / _PAIR_REFERENCE_SIZE) ** _PAIR_EXPONENT, 1)
    return inflation * threshold, inflation * np.log(partner_factor * sample_count * view_count)


def _compute_log_odds(factors: tuple[np.ndarray, np.ndarray], mask: np.ndarray) -> np.ndarray:
    """Return the log-odds of every pairing of the rows in `mask`."""
    return np.log(factors[0][mask] @ factors[1][mask].T + _MIN_ODDS)


def _compute_exchange_gains(log_odds: np.ndarray) -> np.ndarray:
    return log_odds + log_odds.T - log_odds.diagonal() - log_odds.diagonal()[:, None]


def _find_swaps(
    pairing: PairingModel, penalties: np.ndarray, pair_thresholds: np.ndarray
) -> list[Swap]:
    """Return disjoint pairs of samples with positive `penalties` that gain from an exchange."""
    candidate_mask = np.zeros(penalties.shape, bool)
    worst_rows = np.argsort(-penalties, axis=1, kind="stable")[:, :_MAX_CANDIDATES]
    np.put_along_axis(candidate_mask, worst_rows, True, axis=1)
    candidate_mask &= penalties > 0
    rows, candidates = np.flatnonzero(candidate_mask.any(axis=0)), []
    for view_index, factors in enumerate(pairing.compute_factors(rows)):
        mask = candidate_mask[view_index, rows]
        gains = _compute_exchange_gains(_compute_log_odds(factors, mask))
        gains, view_rows = np.triu(gains) / pair_thresholds[view_index], rows[mask].tolist()
        candidates += [
            Swap(float(gains[first, second]), (view_rows[first], view_rows[second]), view_index)
            for first, second in zip(*np.nonzero(gains > 1))
        ]
    swaps: list[Swap] = []
    paired_rows: set[int] = set()
    for swap in sorted(candidates, reverse=True):
        if len(swaps) < _MAX_SWAPS and paired_rows.isdisjoint(swap.rows):
            paired_rows.update(swap.rows)
            swaps.append(swap)
    return swaps


def _estimate_power(
    pairing: PairingModel,
    is_tested: np.ndarray,
    thresholds: np.ndarray,
    pair_thresholds: np.ndarray,
) -> float:
    """Exchange every pair of some samples in each view, and return the fraction that is flagged."""
    rows = np.flatnonzero(is_tested.any(axis=0))
    rows, outcomes = rows[select_spaced_indices(len(rows), _POWER_SAMPLE_COUNT)], []
    for view_index, factors in enumerate(pairing.compute_factors(rows)):
        log_odds = _compute_log_odds(factors, is_tested[view_index, rows])
        is_flagged = np.minimum(log_odds, log_odds.T) < -thresholds[view_index]
        is_flagged |= (np.maximum(log_odds, log_odds.T) < 0) & (
            -_compute_exchange_gains(log_odds) > pair_thresholds[view_index]
        )
        outcomes += is_flagged[np.triu_indices(len(log_odds), 1)].tolist()
    return float(np.mean(outcomes or [0]))
