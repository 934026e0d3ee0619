"""The paper's grid and random searches for ε and η on a validation set (Appendices C.2, C.3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from grabmdm_core.diffusion.ridge_path import MAX_EXACT_SAMPLES, RidgePath, fit_ridge_path
from grabmdm_core.progress import map_parallel, report_progress

LOG_EPSILON_RANGE = (-4.0, 2.0)
LOG_RIDGE_RANGE = (-16.0, 1.0)


@dataclass(frozen=True)
class ValidationSplit:
    """A training set and a validation set for kernel ridge regression.

    Attributes
    ----------
    samples : ndarray of shape (n_samples, n_features)
    targets : ndarray of shape (n_samples, n_targets)
    validation_samples : ndarray of shape (n_validation, n_features)
    validation_targets : ndarray of shape (n_validation, n_targets)
    normalised : bool
        True for the diffusion-maps kernel, and False for the Gaussian kernel.
    max_landmarks : int, default=MAX_EXACT_SAMPLES
        See `fit_ridge_path`.
    """

    samples: np.ndarray
    targets: np.ndarray
    validation_samples: np.ndarray
    validation_targets: np.ndarray
    normalised: bool
    max_landmarks: int = MAX_EXACT_SAMPLES

    def select_target(self, target_index: int) -> "ValidationSplit":
        """Return a copy with only one target column.

        Parameters
        ----------
        target_index : int

        Returns
        -------
        ValidationSplit
        """
        return replace(
            self,
            targets=self.targets[:, [target_index]],
            validation_targets=self.validation_targets[:, [target_index]],
        )

    def fit_path(self, epsilon: float) -> RidgePath:
        """Fit the ridge path on the training set.

        Parameters
        ----------
        epsilon : float
            The bandwidth ε.

        Returns
        -------
        RidgePath
        """
        return fit_ridge_path(
            samples=self.samples,
            targets=self.targets,
            epsilon=epsilon,
            normalised=self.normalised,
            max_landmarks=self.max_landmarks,
        )

    def compute_errors(self, path: RidgePath, ridges: Sequence[float] | np.ndarray) -> np.ndarray:
        """Compute the mean squared validation error for each ridge and target.

        Parameters
        ----------
        path : RidgePath
        ridges : array-like of shape (n_ridges,)

        Returns
        -------
        ndarray of shape (n_ridges, n_targets)
        """
        kernel_rows = path.kernel.compute_rows(self.validation_samples)
        support_indices = np.flatnonzero(path.basis.any(axis=1))
        kernel_rows = kernel_rows[:, support_indices]
        path = replace(path, basis=path.basis[support_indices])
        errors = []
        for ridge in ridges:
            residuals = kernel_rows @ path.compute_coefficients(ridge) - self.validation_targets
            errors.append(np.mean(residuals**2, axis=0))
        return np.array(errors)

    def compute_error_surface(self, epsilons: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        """Compute the mean squared validation error on a grid of bandwidths and ridges.

        Parameters
        ----------
        epsilons : ndarray of shape (n_epsilons,)
        ridges : ndarray of shape (n_ridges,)

        Returns
        -------
        ndarray of shape (n_epsilons, n_ridges, n_targets)
        """
        return np.array(
            map_parallel(
                lambda epsilon: self.compute_errors(self.fit_path(epsilon), ridges),
                list(epsilons),
                "Searching the grid",
            )
        )


def run_nelder_mead(
    split: ValidationSplit,
    initial_pair: tuple[float, float],
    is_free: tuple[bool, bool] = (True, True),
) -> tuple[float, float]:
    """Refine (ε, η) by Nelder–Mead on logarithmic scales, minimising the mean validation error.

    Parameters
    ----------
    split : ValidationSplit
    initial_pair : tuple of float
        The initial (ε, η).
    is_free : tuple of bool, default=(True, True)
        Whether ε and η, respectively, are optimised.

    Returns
    -------
    epsilon, ridge : float
    """
    log_origin = np.log10(np.maximum(initial_pair, 1e-300))

    def decode_pair(log_offset: np.ndarray) -> tuple[float, float]:
        log_pair = np.clip(
            log_origin + log_offset, *np.transpose([LOG_EPSILON_RANGE, LOG_RIDGE_RANGE])
        )
        epsilon, ridge = np.where(is_free, 10**log_pair, initial_pair)
        return float(epsilon), float(ridge)

    def compute_loss(log_offset: np.ndarray) -> float:
        report_progress("Refining by Nelder–Mead", 0.5)
        epsilon, ridge = decode_pair(log_offset)
        errors = split.compute_errors(split.fit_path(epsilon), [ridge])
        return float(np.log10(errors.mean() + 1e-300))

    options = {
        "initial_simplex": [[0, 0], [0.35, 0], [0, 1]],
        "xatol": 0.03,
        "fatol": 0.1,
        "maxfev": 30,
    }
    return decode_pair(minimize(compute_loss, np.zeros(2), method="Nelder-Mead", options=options).x)


def run_grid_search(
    split: ValidationSplit, epsilon: float | str, ridge: float | str
) -> tuple[float, float]:
    """Search a logarithmic 9 × 9 grid of (ε, η), and refine the best pair by Nelder–Mead.

    Parameters
    ----------
    split : ValidationSplit
    epsilon : float or "auto"
        A number fixes ε.
    ridge : float or "auto"
        A number fixes η.

    Returns
    -------
    epsilon, ridge : float
    """
    epsilons, ridges = (
        np.logspace(*log_range, 9) if isinstance(setting, str) else np.array([setting])
        for setting, log_range in ((epsilon, LOG_EPSILON_RANGE), (ridge, LOG_RIDGE_RANGE))
    )
    errors = split.compute_error_surface(epsilons, ridges).mean(axis=2)
    epsilon_index, ridge_index = np.unravel_index(errors.argmin(), errors.shape)
    initial_pair = float(epsilons[epsilon_index]), float(ridges[ridge_index])
    return run_nelder_mead(split, initial_pair, (len(epsilons) > 1, len(ridges) > 1))


def run_random_search(
    split: ValidationSplit, epsilon: float | str, ridge: float | str, pair_count: int, seed: int
) -> tuple[float, float]:
    """Return the best of `pair_count` log-uniform random pairs (ε, η).

    Parameters
    ----------
    split : ValidationSplit
    epsilon : float or "auto"
        A number fixes ε.
    ridge : float or "auto"
        A number fixes η.
    pair_count : int
    seed : int

    Returns
    -------
    epsilon, ridge : float
    """
    rng = np.random.default_rng(seed)
    epsilons, ridges = (
        10 ** rng.uniform(*log_range, pair_count)
        if isinstance(setting, str)
        else np.full(pair_count, setting)
        for setting, log_range in ((epsilon, LOG_EPSILON_RANGE), (ridge, LOG_RIDGE_RANGE))
    )

    def evaluate_bandwidth(bandwidth: float) -> tuple[float, float, float]:
        candidate_ridges = ridges[epsilons == bandwidth]
        errors = split.compute_errors(split.fit_path(bandwidth), candidate_ridges).mean(axis=1)
        return errors.min(), float(bandwidth), float(candidate_ridges[errors.argmin()])

    return min(map_parallel(evaluate_bandwidth, list(np.unique(epsilons)), "Trying random pairs"))[
        1:
    ]
