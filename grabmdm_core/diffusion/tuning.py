"""The default selection of the bandwidth ε and the ridge η, by leave-one-out error.

One decomposition gives that error for every η. ε is scanned on a few hundred rows, where
decompositions are cheap, and then refined by local search on larger subsamples.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from grabmdm_core.diffusion.ridge_path import MAX_EXACT_SAMPLES, RidgePath, fit_ridge_path
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.progress import map_parallel

_RELATIVE_RIDGES = np.logspace(-17, 2, 58)  # times the largest eigenvalue of K / N
_COARSE_GRID_INDICES = range(-12, 20, 3)  # ε is the inputs' variance times 10^(grid_index / 4)
_SUBSAMPLE_SIZES = (300, 1024, 2048)
# The final refinement on large data uses this many rows and landmarks.
_MAX_FINAL_ROWS = 20_000
_FINAL_LANDMARK_COUNT = 1000


@dataclass(frozen=True)
class TuningResult:
    """The leave-one-out error of one bandwidth.

    Attributes
    ----------
    epsilon : float
    error : float
        The root mean square error, relative to that of the targets.
    grid_index : int
        `epsilon` is the inputs' variance times 10^(grid_index / 4).
    """

    epsilon: float
    error: float
    grid_index: int


def select_ridges(path: RidgePath, ridge: float | str) -> tuple[np.ndarray, float]:
    """Select each target's ridge η by leave-one-out error.

    Parameters
    ----------
    path : RidgePath
    ridge : float or "auto"
        A number is the only candidate.

    Returns
    -------
    ridges : ndarray of shape (n_targets,)
    error : float
        The root mean square of the targets' relative errors.
    """
    max_eigenvalue = path.eigenvalues.max() / len(path.targets)
    if isinstance(ridge, str):
        ridges = max_eigenvalue * _RELATIVE_RIDGES
    else:
        ridges = np.array([max(ridge, 1e-19 * max_eigenvalue)])
    target_mean_squares = np.maximum(np.mean(path.targets**2, axis=0), 1e-300)
    errors = path.compute_leave_one_out_errors(ridges) / target_mean_squares
    # Near machine precision, predictions depend on the last digits of the input, so very small
    # ridges are penalised.
    errors *= 1 + 0.1 * np.maximum(np.log10(1e-9 * max_eigenvalue / ridges), 0)[:, None]
    # Ties go to the larger ridge, which is more stable.
    best_indices = len(ridges) - 1 - np.argmax((errors <= 1.001 * errors.min(axis=0))[::-1], axis=0)
    return ridges[best_indices], float(np.sqrt(errors.min(axis=0).mean()))


def _select_best_result(results: Iterable[TuningResult], tolerance: float = 1e-4) -> TuningResult:
    """Return the smallest bandwidth whose error is within a relative `tolerance` of the minimum.

    Very wide kernels hold their information in the last few digits.
    """
    sorted_results = sorted(results, key=lambda result: result.grid_index)
    min_error = min(result.error for result in sorted_results)
    return next(result for result in sorted_results if result.error <= (1 + tolerance) * min_error)


class LeaveOneOutTuner:
    """A search for the bandwidth with the smallest leave-one-out error.

    Parameters
    ----------
    samples : ndarray of shape (n_samples, n_features)
        Centred. Duplicate rows are merged, and their targets averaged.
    targets : ndarray of shape (n_samples, n_targets)
    normalised : bool
        True for the diffusion-maps kernel, and False for the Gaussian kernel.
    ridge : float or "auto"
    """

    def __init__(
        self, samples: np.ndarray, targets: np.ndarray, normalised: bool, ridge: float | str
    ) -> None:
        # A duplicate row would leak the left-out target, so duplicates are merged.
        _, first_indices, unique_indices = np.unique(
            samples, axis=0, return_index=True, return_inverse=True
        )
        target_sums = np.zeros((len(first_indices), targets.shape[1]))
        np.add.at(target_sums, unique_indices, targets)
        original_order = np.argsort(first_indices)
        self.samples = samples[first_indices[original_order]]
        self.targets = (target_sums / np.bincount(unique_indices)[:, None])[original_order]
        self.normalised, self.ridge = normalised, ridge
        self.variance = float(samples.var(axis=0).sum()) or 1.0

    def fit_path(self, epsilon: float, subsample_size: int) -> RidgePath:
        """Fit the ridge path on evenly spaced distinct rows.

        Parameters
        ----------
        epsilon : float
        subsample_size : int
            The maximum number of rows. Above `MAX_EXACT_SAMPLES`, landmarks are used.

        Returns
        -------
        RidgePath
        """
        rows = select_spaced_indices(len(self.samples), subsample_size)
        is_large = subsample_size > MAX_EXACT_SAMPLES
        return fit_ridge_path(
            samples=self.samples[rows],
            targets=self.targets[rows],
            epsilon=epsilon,
            normalised=self.normalised,
            max_landmarks=_FINAL_LANDMARK_COUNT if is_large else subsample_size,
        )

    def _evaluate_bandwidths(
        self, grid_indices: list[int], subsample_size: int
    ) -> list[TuningResult]:
        def evaluate_bandwidth(grid_index: int) -> TuningResult:
            epsilon = self.variance * 10 ** (grid_index / 4)
            path = self.fit_path(epsilon, subsample_size)
            # If samples dominate their own normalisers, left-out samples do not represent new
            # points.
            has_isolated_samples = (
                np.median(path.kernel.compute_leave_one_out_gain()) > 1.5
                and grid_index < _COARSE_GRID_INDICES[-1]
            )
            error = np.inf if has_isolated_samples else select_ridges(path, self.ridge)[1]
            return TuningResult(epsilon=epsilon, error=error, grid_index=grid_index)

        return map_parallel(evaluate_bandwidth, grid_indices, "Tuning the bandwidth")

    def scan_bandwidths(self) -> TuningResult:
        """Return the best bandwidth of a coarse logarithmic grid, evaluated on a subsample."""
        return _select_best_result(
            self._evaluate_bandwidths(list(_COARSE_GRID_INDICES), _SUBSAMPLE_SIZES[0])
        )

    def refine_bandwidth(self, best_result: TuningResult) -> TuningResult:
        """Refine a bandwidth by local search on increasingly large subsamples.

        Parameters
        ----------
        best_result : TuningResult
            The starting point, from `scan_bandwidths`.

        Returns
        -------
        TuningResult
        """
        sample_count = len(self.samples)
        for subsample_size in sorted({min(size, sample_count) for size in _SUBSAMPLE_SIZES[1:]}):
            results: dict[int, TuningResult] = {}
            # More rows favour a smaller bandwidth, so the candidates extend further downwards.
            grid_indices = [best_result.grid_index + offset for offset in (-2, -1, 0, 1)]
            while grid_indices:
                previous_error = min((result.error for result in results.values()), default=np.inf)
                results |= zip(
                    grid_indices, self._evaluate_bandwidths(grid_indices, subsample_size)
                )
                best_result = _select_best_result(results.values())
                is_improving = (
                    best_result.error < 0.995 * previous_error and abs(best_result.grid_index) < 24
                )
                if is_improving and best_result.grid_index == min(results):
                    grid_indices = [best_result.grid_index - 1, best_result.grid_index - 2]
                elif is_improving and best_result.grid_index == max(results):
                    grid_indices = [best_result.grid_index + 1, best_result.grid_index + 2]
                else:
                    grid_indices = []
        if sample_count > MAX_EXACT_SAMPLES:
            grid_indices = [best_result.grid_index - offset for offset in (0, 2, 4, 6, 9, 12)]
            # The final fit may have many more rows, so smaller bandwidths get more tolerance.
            best_result = _select_best_result(
                self._evaluate_bandwidths(grid_indices, min(sample_count, _MAX_FINAL_ROWS)),
                tolerance=2e-3,
            )
        return best_result
