"""Kernel ridge regression with the diffusion-maps kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from grabmdm_core.atomic_fit import make_atomic
from grabmdm_core.diffusion.kernel import DiffusionKernel
from grabmdm_core.diffusion.ridge_path import (
    DEFAULT_LANDMARK_COUNT,
    MAX_EXACT_SAMPLES,
    fit_ridge_path,
)
from grabmdm_core.diffusion.tuning import LeaveOneOutTuner, select_ridges
from grabmdm_core.diffusion.validation_search import (
    ValidationSplit,
    run_grid_search,
    run_random_search,
)
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.magnitudes import (
    check_max_magnitude,
    check_min_range,
    compute_column_std,
)
from grabmdm_core.preprocessing.landmarks import compute_canonical_order
from grabmdm_core.preprocessing.scaling import (
    compute_column_ranges,
    find_varying_columns,
    has_mixed_units,
)
from grabmdm_core.settings import RegressionSettings, copy_validated_settings, document_settings
from grabmdm_core.validation.array_types import check_array_like


@contextmanager
def _reraise_as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


@document_settings(RegressionSettings)
class DiffusionKernelRidge(RegressionSettings, MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Kernel ridge regression with the diffusion-maps kernel and automatic tuning.

    It predicts Σ a_i k(x, x_i) + intercept, where (K + NηI) a = y − intercept.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    epsilon_ : float
        The fitted bandwidth ε.
    ridge_ : float or ndarray of shape (n_targets,)
        The fitted ridge η; one per target if `y` is two-dimensional.
    intercept_ : ndarray of shape (n_targets,)
    kernel_ : DiffusionKernel
    dual_coef_ : ndarray of shape (n_samples, n_targets) or (n_landmarks_, n_targets)
        The coefficients a, in the order of `kernel_.samples`.
    n_landmarks_ : int or None
        The number of rows that have a coefficient, or None if all rows have one.
    notes_ : list of str
        The selected hyperparameters, scaling and landmark count, as sentences.

    Examples
    --------
    >>> x = np.linspace(0, 3, 50)[:, None]
    >>> model = DiffusionKernelRidge().fit(x, np.sin(x[:, 0]))
    >>> bool(abs(model.predict([[1.0]])[0] - np.sin(1)) < 1e-6)
    True
    """

    @make_atomic
    def fit(self, X: Any, y: Any, validation: tuple[Any, Any] | None = None) -> Self:
        """Select any hyperparameter that is "auto", and fit the coefficients.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        validation : tuple (X, y) or None, default=None
            The validation set of the "grid" and "random" searches. If None, every fifth row is held
            out during the search.

        Returns
        -------
        DiffusionKernelRidge
            This estimator.

        Raises
        ------
        InputError
            If a setting or an input is invalid.
        """
        settings = copy_validated_settings(RegressionSettings, self)
        check_array_like("X", X)
        if y is not None:  # `validate_data` reports a missing y
            check_array_like("y", y)
        if validation is not None:
            check_array_like("validation", validation, "a tuple (X, y) of arrays")
        with _reraise_as_input_error():
            X, y = validate_data(
                self, X, y, dtype=float, multi_output=True, y_numeric=True, ensure_min_samples=2
            )
            self._is_single_target = y.ndim == 1
            y = y.astype(float).reshape(len(y), -1)
        check_max_magnitude("X", X)
        check_max_magnitude("y", y)
        check_min_range("X", *compute_column_ranges(X))
        for target in y.T:
            check_min_range("y", target.min(), target.max())
        order = compute_canonical_order([X])
        X, y = X[order], y[order]
        self.intercept_ = y.mean(axis=0) * settings.fit_intercept
        self._clip_bounds: tuple[np.ndarray | float, np.ndarray | float] | None = None
        if not isinstance(settings.clip, bool):
            self._clip_bounds = (-settings.clip, settings.clip)
        elif settings.clip:
            self._clip_bounds = (y.min(axis=0), y.max(axis=0))
        y = y - self.intercept_
        self._centre, normalised = X.mean(axis=0), settings.kernel == "diffusion"
        max_landmarks = settings.landmarks
        if max_landmarks == "auto":
            max_landmarks = (
                MAX_EXACT_SAMPLES if len(X) <= MAX_EXACT_SAMPLES else DEFAULT_LANDMARK_COUNT
            )

        epsilon, ridge = settings.epsilon, settings.ridge
        is_leave_one_out_search = epsilon == "auto" and settings.search == "auto"
        candidate_scales = _list_candidate_scales(X, settings.scaling, epsilon == "auto")
        self._scale = candidate_scales[0]
        if is_leave_one_out_search:
            tuners = [
                LeaveOneOutTuner((X - self._centre) / scale, y, normalised, ridge)
                for scale in candidate_scales
            ]
            scan_results = [tuner.scan_bandwidths() for tuner in tuners]
            scale_index = int(scan_results[-1].error < 0.8 * scan_results[0].error)
            self._scale = candidate_scales[scale_index]
            epsilon = tuners[scale_index].refine_bandwidth(scan_results[scale_index]).epsilon
        samples = (X - self._centre) / self._scale
        if settings.search != "auto" and "auto" in (epsilon, ridge):
            split = self._build_validation_split(samples, y, validation, normalised, max_landmarks)
            if settings.search == "grid":
                epsilon, ridge = run_grid_search(split, epsilon, ridge)
            else:
                epsilon, ridge = run_random_search(
                    split, epsilon, ridge, settings.n_pairs, settings.random_state
                )

        path = fit_ridge_path(samples, y, epsilon, normalised, max_landmarks)
        ridges = np.full(y.shape[1], 0.0 if ridge == "auto" else ridge)
        if ridge == "auto":
            tuning_path = path
            if len(samples) <= max_landmarks:
                tuner = LeaveOneOutTuner(samples, y, normalised, ridge)
                has_duplicates = 1 < len(tuner.samples) < len(samples)
                if has_duplicates:
                    tuning_path = tuner.fit_path(epsilon, max_landmarks)
            ridges = select_ridges(tuning_path, ridge)[0]
        self.kernel_, self.dual_coef_ = path.kernel, path.compute_coefficients(ridges)
        self.epsilon_ = epsilon
        self.ridge_ = float(ridges[0]) if self._is_single_target else ridges
        self.n_landmarks_ = max_landmarks if len(X) > max_landmarks else None
        self.notes_ = self._build_notes(len(X))
        return self

    def _build_validation_split(
        self,
        samples: np.ndarray,
        y: np.ndarray,
        validation: Any,
        normalised: bool,
        max_landmarks: int,
    ) -> ValidationSplit:
        if validation is not None:
            validation_targets = (
                np.reshape(validation[1], (len(validation[0]), -1)) - self.intercept_
            )
            validation_samples = self._scale_inputs(validation[0])
        else:
            validation_mask = np.arange(len(samples)) % min(5, len(samples)) == 1
            validation_samples, validation_targets = samples[validation_mask], y[validation_mask]
            samples, y = samples[~validation_mask], y[~validation_mask]
        return ValidationSplit(
            samples=samples,
            targets=y,
            validation_samples=validation_samples,
            validation_targets=validation_targets,
            normalised=normalised,
            max_landmarks=max_landmarks,
        )

    def _build_notes(self, sample_count: int) -> list[str]:
        ridge_text = ", ".join(f"{ridge:.2g}" for ridge in np.atleast_1d(self.ridge_))
        is_unscaled = np.all((self._scale == 1) | np.isinf(self._scale))
        notes = [
            f"ε = {self.epsilon_:.3g} and η = {ridge_text}, on "
            f"{'unscaled' if is_unscaled else 'standardised'} inputs."
        ]
        if self.n_landmarks_:
            notes.append(
                f"All {sample_count:,} rows were fitted through {self.n_landmarks_:,} landmarks."
            )
        return notes

    def _scale_inputs(self, X: Any) -> np.ndarray:
        check_array_like("X", X)
        with _reraise_as_input_error():
            X = validate_data(self, X, dtype=float, reset=False)
        return np.clip((X - self._centre) / self._scale, -1e100, 1e100)

    def compute_kernel(self, X: Any) -> np.ndarray:
        """Compute the fitted kernel between all pairs of rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_samples)
        """
        points = self._scale_inputs(X)
        if not self.kernel_.normalised:
            return DiffusionKernel.fit_with_matrix(points, self.epsilon_, normalised=False)[1]
        return self.kernel_.compute_cross_kernel(points, points)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            With as many dimensions as the training `y`.
        """
        check_is_fitted(self)
        predictions = (
            self.kernel_.multiply_vectors(self._scale_inputs(X), self.dual_coef_) + self.intercept_
        )
        if self._clip_bounds is not None:
            predictions = np.clip(predictions, *self._clip_bounds)
        return predictions[:, 0] if self._is_single_target else predictions


def _list_candidate_scales(
    X: np.ndarray, scaling: str, is_bandwidth_tuned: bool
) -> list[np.ndarray]:
    """Return the candidate column divisors, with the preferred candidate first."""
    varying_mask = find_varying_columns(X)
    unit_scales = np.ones(X.shape[1])
    column_stds = np.where(varying_mask, compute_column_std(X), np.inf)
    if scaling != "auto" or not varying_mask.any():
        return [column_stds if scaling == "zscore" else unit_scales]
    subsample = X[:: 1 + len(X) // 2000, varying_mask]
    subsample = subsample[:, find_varying_columns(subsample)]
    if subsample.size and has_mixed_units(subsample - subsample.mean(axis=0)):
        return [column_stds]
    return [column_stds, unit_scales] if is_bandwidth_tuned else [unit_scales]
