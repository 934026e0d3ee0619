"""One linear model, with moderated variances, that tests many columns against one target.

Independent samples get limma's moderated t and F tests. With repeated samples, the error variance
comes from how the units differ in the tested effect, and is moderated likewise. A series gets
generalised least squares. `grabmdm_core.insight.design_model` builds the model from a study design.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from grabmdm_core.numerics.magnitudes import compute_scale_divisors
from grabmdm_core.stats.least_squares import (
    RANK_TOLERANCE,
    LeastSquaresFit,
    Units,
    fit_least_squares,
    orthonormalise_columns,
)
from grabmdm_core.stats.moderation import estimate_effective_column_count, moderate_variances
from grabmdm_core.stats.serial_regression import fit_serial_regression
from grabmdm_core.stats.splines import build_spline_basis
from grabmdm_core.stats.stray_values import fit_without_strays
from grabmdm_core.stats.tail_correction import SlopeDistribution

MIN_WITHIN_SHARE = 0.25  # of a term's variance, for it to be tested within units alone
MIN_P_VALUE = 1e-300
_MAX_WORKING_CORRELATION = 0.95
_MEAN_TREND_COLUMNS = 3


@dataclass(frozen=True)
class ColumnTests:
    """The tests of each column. Results are NaN where a test is impossible.

    There is one test for each term of the target, or one in all if the model is joint.

    Attributes
    ----------
    slopes, standard_errors : ndarray of shape (n_terms, n_columns)
        Per unit of each term, given the covariates but not the other terms.
    coefficients : ndarray of shape (n_terms, n_columns)
        Of all terms together.
    residual_deviations, residual_degrees : ndarray of shape (n_columns,)
        The standard deviation between samples, given the covariates and the target, and its
        degrees of freedom.
    explained_shares : ndarray of shape (n_tests, n_columns)
        The partial R², within units if the test is.
    p_values, degrees_of_freedom : ndarray of shape (n_tests, n_columns)
        The degrees of freedom are those of the error variance, after moderation.
    stray_mask : bool ndarray of shape (n_samples, n_columns)
        The extreme values that were treated as missing.
    """

    slopes: np.ndarray
    standard_errors: np.ndarray
    coefficients: np.ndarray
    residual_deviations: np.ndarray
    residual_degrees: np.ndarray
    explained_shares: np.ndarray
    p_values: np.ndarray
    degrees_of_freedom: np.ndarray
    stray_mask: np.ndarray


@dataclass(frozen=True)
class _Inference:
    """The part of `ColumnTests` that depends on how samples depend on each other."""

    slopes: np.ndarray
    slope_variances: np.ndarray
    coefficients: np.ndarray
    explained_shares: np.ndarray
    p_values: np.ndarray
    degrees_of_freedom: np.ndarray


@dataclass(frozen=True)
class LinearModel:
    """A target, the covariates that its tests condition on, and the dependence between samples.

    Attributes
    ----------
    target : ndarray of shape (n_samples, n_terms)
        Finite numbers, such as class indicators. Each term is tested on its own, against the
        variance that all terms leave.
    covariates : ndarray of shape (n_samples, n_covariates)
        Without the intercept.
    is_joint : bool
        Whether all terms form one test, as those of a spline do.
    unit_codes : int ndarray of shape (n_samples,) or None
        Equal for the samples of one unit of replication.
    time_ranks : ndarray of shape (n_samples,) or None
        The order of the samples, if they form a series.
    pools_unit_variation : bool
        Whether, in a test within units, the extra variance between units is one factor for all
        columns. That keeps the residual degrees of freedom, which a simultaneous test needs.
    """

    target: np.ndarray
    covariates: np.ndarray
    is_joint: bool = False
    unit_codes: np.ndarray | None = None
    time_ranks: np.ndarray | None = None
    pools_unit_variation: bool = False

    def take(self, rows: np.ndarray) -> "LinearModel":
        """Return the model of a subset of the samples.

        Parameters
        ----------
        rows : int ndarray of shape (n_rows,)

        Returns
        -------
        LinearModel
        """
        return replace(
            self,
            target=self.target[rows],
            covariates=self.covariates[rows],
            unit_codes=None if self.unit_codes is None else self.unit_codes[rows],
            time_ranks=None if self.time_ranks is None else self.time_ranks[rows],
        )

    def compute_free_shares(self) -> np.ndarray:
        """Return the share of each term's variance that the covariates leave, shape (n_terms,)."""
        return np.sum(self.residualise_target() ** 2, axis=0)

    def compute_within_shares(self) -> np.ndarray:
        """Return the part of `compute_free_shares` that lies within units, as a fraction of it."""
        if self.unit_codes is None:
            return np.ones(self.target.shape[1])
        model = self.take(np.argsort(self.unit_codes, kind="stable"))
        empty_column = np.zeros((len(self.target), 1))
        fit = fit_least_squares(empty_column, *model._build_predictors(), model._build_units(1))
        return fit.term_squares[:, 0] / np.maximum(self.compute_free_shares(), RANK_TOLERANCE)

    def test_columns(self, values: np.ndarray, is_moderated: bool = True) -> ColumnTests:
        """Test each column against the target.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_columns)
            NaN where missing.
        is_moderated : bool, default=True
            False if the columns are in different units, so that their variances are unrelated.

        Returns
        -------
        ColumnTests
        """
        sort_keys = self.unit_codes if self.time_ranks is None else self.time_ranks
        order = (
            np.arange(len(values)) if sort_keys is None else np.argsort(sort_keys, kind="stable")
        )
        model, values = self.take(order), values[order].astype(float, copy=False)
        divisors = compute_scale_divisors(values, axis=None if is_moderated else 0)
        values /= divisors
        observed_mask = np.isfinite(values)
        observed_counts = observed_mask.sum(axis=0)
        minima, maxima = np.fmin.reduce(values), np.fmax.reduce(values)
        minimum_counts = np.sum(values == minima, axis=0)
        is_binary = minimum_counts + np.sum(values == maxima, axis=0) == observed_counts
        means = np.sum(values, axis=0, where=observed_mask) / np.maximum(observed_counts, 1)
        values -= means
        # In a column that is mostly at its minimum, such as sparse counts, every other value
        # would look extreme.
        is_checked = ~is_binary & (2 * minimum_counts < observed_counts)
        fit = fit_without_strays(values, *model._build_predictors(), is_checked)
        is_varying = np.fmax.reduce(values) > np.fmin.reduce(values)
        moderator = _Moderator(means, is_varying & ~is_binary & is_moderated)
        if model.time_ranks is not None:
            inference = model._infer_in_series(values, fit)
        elif model.unit_codes is not None:
            inference = model._infer_between_units(values, fit, moderator)
        else:
            inference = model._infer_from_residuals(fit, moderator)
        p_values = inference.p_values
        if model.time_ranks is None:
            p_values = model._bound_binary_p_values(inference, fit, is_binary)
        if not self.is_joint and model.unit_codes is None and model.time_ranks is None:
            distribution = SlopeDistribution.from_independent_errors(
                fit.residuals, fit.term_cubes, fit.term_fourth_powers, observed_counts
            )
            p_values = distribution.correct_p_values(p_values, inference.slopes)
        is_estimable = (fit.term_squares > 0) & is_varying & (fit.residual_degrees > 0)
        is_testable = is_estimable.any(axis=0, keepdims=True) if self.is_joint else is_estimable
        scales = np.where(is_estimable, divisors / model._compute_term_norms()[:, None], np.nan)
        return ColumnTests(
            slopes=inference.slopes * scales,
            standard_errors=np.sqrt(inference.slope_variances) * scales,
            coefficients=inference.coefficients * scales,
            residual_deviations=np.sqrt(fit.residual_variances) * divisors,
            residual_degrees=fit.residual_degrees,
            explained_shares=np.where(is_testable, inference.explained_shares, np.nan),
            p_values=np.where(is_testable, np.clip(p_values, MIN_P_VALUE, 1), np.nan),
            degrees_of_freedom=inference.degrees_of_freedom,
            stray_mask=(observed_mask & np.isnan(values))[np.argsort(order)],
        )

    def _compute_term_norms(self) -> np.ndarray:
        norms = np.linalg.norm(self.target - self.target.mean(axis=0), axis=0)
        return np.where(norms > 1e-12 * np.abs(self.target).max(axis=0), norms, np.inf)

    def _build_predictors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the covariates with an intercept, and the centred terms, all of norm 1."""
        nuisance = np.column_stack([np.ones(len(self.target)), self.covariates])
        nuisance /= np.maximum(np.linalg.norm(nuisance, axis=0), 1e-300)
        return nuisance, (self.target - self.target.mean(axis=0)) / self._compute_term_norms()

    def residualise_target(self) -> np.ndarray:
        """Return the terms, scaled to a norm of 1, less their projection on the covariates."""
        nuisance, target = self._build_predictors()
        basis = orthonormalise_columns(nuisance)[0]
        return target - basis @ (basis.T @ target)

    def _build_units(self, correlation: float) -> Units:
        assert self.unit_codes is not None
        return Units(np.unique(self.unit_codes, return_inverse=True)[1], correlation)

    def _compute_explained_shares(self, fit: LeastSquaresFit) -> np.ndarray:
        explained = fit.slopes**2 * fit.term_squares
        if self.is_joint:
            explained = fit.explained_squares[None]
        return explained / np.maximum(fit.explained_squares + fit.residual_squares, 1e-300)

    def _infer_from_residuals(
        self, fit: LeastSquaresFit, moderator: "_Moderator", inflations: np.ndarray | float = 1.0
    ) -> _Inference:
        """Apply the moderated t or F test, with the variances multiplied by `inflations`."""
        variances, degrees = moderator.moderate(
            fit.residual_variances, fit.residual_degrees, fit.residuals
        )
        variances = np.maximum(variances, 1e-280) * inflations
        if self.is_joint:
            ranks = np.maximum(fit.target_ranks, 1)
            p_values = fdtrc(ranks, degrees, fit.explained_squares / ranks / variances)[None]
        else:
            p_values = fdtrc(1, degrees, fit.slopes**2 * fit.term_squares / variances)
        return _Inference(
            slopes=fit.slopes,
            slope_variances=variances / np.maximum(fit.term_squares, RANK_TOLERANCE),
            coefficients=fit.coefficients,
            explained_shares=self._compute_explained_shares(fit),
            p_values=p_values,
            degrees_of_freedom=np.broadcast_to(degrees, p_values.shape),
        )

    def _infer_between_units(
        self, values: np.ndarray, ordinary_fit: LeastSquaresFit, moderator: "_Moderator"
    ) -> _Inference:
        """Test each term within units if it varies there, and otherwise by generalised LS."""
        shares = self.compute_within_shares()
        is_within = (shares.mean(keepdims=True) if self.is_joint else shares) >= MIN_WITHIN_SHARE
        inferences = []
        if is_within.any():
            fit = fit_least_squares(values, *self._build_predictors(), self._build_units(1))
            if self.pools_unit_variation:
                ratios = fit.unit_variances / np.maximum(fit.residual_variances, 1e-280)
                inflations = np.maximum(ratios.mean(axis=1, keepdims=True), 1)
                inferences.append(
                    self._infer_from_residuals(
                        fit, moderator, inflations.max() if self.is_joint else inflations
                    )
                )
            else:
                inferences.append(self._infer_from_unit_scores(fit, moderator))
        if not is_within.all():
            units = self._build_units(self._estimate_unit_correlation(ordinary_fit.residuals))
            fit = fit_least_squares(values, *self._build_predictors(), units)
            inferences.append(self._infer_from_unit_scores(fit, moderator))
        within, between = vars(inferences[0]), vars(inferences[-1])
        return _Inference(
            **{name: np.where(is_within[:, None], within[name], between[name]) for name in within}
        )

    def _estimate_unit_correlation(self, residuals: np.ndarray) -> float:
        """Return the mean intraclass correlation. It affects the power more than the validity."""
        units = self._build_units(0)
        sizes, squares = np.bincount(units.codes), np.sum(residuals**2, axis=0)
        if sizes.max() < 2 or not squares.any():
            return 0.0
        within_squares = squares - (1 / sizes) @ units.sum_rows(residuals[None])[0] ** 2
        within_share = np.mean(within_squares[squares > 0] / squares[squares > 0])
        correlation = 1 - within_share * sizes.sum() / (sizes.sum() - len(sizes))
        return float(np.clip(correlation, 0, _MAX_WORKING_CORRELATION))

    def _infer_from_unit_scores(self, fit: LeastSquaresFit, moderator: "_Moderator") -> _Inference:
        """Apply the moderated t test with cluster-robust variances; Simes's rule joins terms."""
        variances, degrees = np.empty((2, *fit.slopes.shape))
        effective_count = estimate_effective_column_count(
            fit.unit_scores, fit.unit_degrees[0].max()
        )
        # The variation within units is independent of that between them, and often predicts it.
        remaining_degrees = fit.residual_degrees - len(fit.unit_scores)
        for index, unit_squares in enumerate(fit.unit_squares):
            remaining_variances = None
            if np.median(remaining_degrees) >= 2:
                remaining_variances = fit.residual_squares - unit_squares
                remaining_variances /= np.maximum(remaining_degrees, 1)
            variances[index], degrees[index] = moderator.moderate_with_count(
                fit.unit_variances[index],
                fit.unit_degrees[index],
                effective_count,
                remaining_variances,
            )
        statistics = fit.slopes**2 * fit.term_squares / np.maximum(variances, 1e-280)
        p_values = np.where(fit.unit_degrees > 0.5, fdtrc(1, degrees, statistics), 1)
        if self.is_joint:
            factors = len(p_values) / np.arange(1, len(p_values) + 1)[:, None]
            p_values = np.min(np.sort(p_values, axis=0) * factors, axis=0, keepdims=True)
            degrees = degrees.min(axis=0, keepdims=True)
        slope_variances = variances / np.maximum(fit.term_squares, RANK_TOLERANCE)
        return _Inference(
            slopes=fit.slopes,
            slope_variances=np.where(fit.unit_degrees > 0.5, slope_variances, np.inf),
            coefficients=fit.coefficients,
            explained_shares=self._compute_explained_shares(fit),
            p_values=p_values,
            degrees_of_freedom=degrees,
        )

    def _infer_in_series(self, values: np.ndarray, fit: LeastSquaresFit) -> _Inference:
        serial_fit = fit_serial_regression(values, *self._build_predictors(), self.is_joint)
        p_values = serial_fit.p_values
        if not self.is_joint:
            distribution = SlopeDistribution.from_series(
                fit.residuals, self.residualise_target(), serial_fit.whitening_gains
            )
            p_values = distribution.correct_p_values(p_values, serial_fit.slopes)
        return _Inference(
            slopes=serial_fit.slopes,
            slope_variances=serial_fit.slope_variances,
            coefficients=fit.coefficients,
            explained_shares=self._compute_explained_shares(fit),
            p_values=p_values,
            degrees_of_freedom=np.broadcast_to(
                np.maximum(fit.residual_degrees, 1), serial_fit.p_values.shape
            ),
        )

    def _bound_binary_p_values(
        self, inference: _Inference, fit: LeastSquaresFit, is_binary: np.ndarray
    ) -> np.ndarray:
        """Use the score test for two-valued columns, whose residual variance can vanish."""
        ranks = np.maximum(fit.target_ranks[is_binary], 1) if self.is_joint else 1
        degrees = inference.degrees_of_freedom[:, is_binary] + ranks
        shares = inference.explained_shares[:, is_binary]
        if self.unit_codes is not None:
            shares = np.ones(shares.shape)  # only the bound that the number of units sets
        p_values = inference.p_values.copy()
        p_values[:, is_binary] = np.maximum(p_values[:, is_binary], chdtrc(ranks, degrees * shares))
        return p_values


@dataclass(frozen=True)
class _Moderator:
    """Moderates the variances of the columns in `column_mask`, with a trend in their `means`."""

    means: np.ndarray
    column_mask: np.ndarray

    def moderate(
        self, variances: np.ndarray, degrees: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        effective_count = estimate_effective_column_count(residuals, degrees.max())
        return self.moderate_with_count(variances, degrees, effective_count, None)

    def moderate_with_count(
        self,
        variances: np.ndarray,
        degrees: np.ndarray,
        effective_count: float,
        related_variances: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        mask = self.column_mask & (degrees > 0.5)
        variances, degrees = variances.copy(), np.maximum(degrees, 0.5)
        if mask.any():
            terms = [build_spline_basis(self.means[mask], _MEAN_TREND_COLUMNS)]
            if related_variances is not None:
                floor = max(1e-4 * np.median(related_variances[mask]), 1e-300)
                terms.insert(0, np.log(np.maximum(related_variances[mask, None], floor)))
            variances[mask], degrees[mask] = moderate_variances(
                variances[mask], degrees[mask], terms, effective_count
            )
        return variances, degrees
