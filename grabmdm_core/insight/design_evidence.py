"""Evidence for a study design: exact copies, groups of similar samples, and autocorrelation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import beta, binom
from sklearn.tree import DecisionTreeRegressor

from grabmdm_core.datasets.annotations import build_design_basis, is_categorical
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.preprocessing.landmarks import (
    choose_landmark_count,
    compute_canonical_order,
    find_duplicate_indices,
)
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.preprocessing.scaling import find_present_rows, find_varying_columns
from grabmdm_core.stats.association import (
    build_centred_basis,
    compute_f_test_p_values,
    compute_normal_scores,
    compute_r_squared,
)
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import ValidatedViews

_MAX_CHANCE_COPY_FRACTION = 0.01  # of the equal rows, which independent columns would also give
_MAX_COLLISION_ROWS, _MAX_COLLISION_COLUMNS = 500, 100
_MAX_COMPONENTS = 20
_MAX_SERIES_LENGTH = 2000
_SEGMENT_LENGTH = 10  # the mean number of rows in a segment
_MAX_SERIAL_P_VALUE = 1e-3
# Without a time, rows that are sorted by class must not pass as a series. In a series, most rows
# are closer to the next row than to the one this far ahead; sorted classes differ only at edges.
_FAR_LAG, _FAR_LAG_FRACTION, _MIN_CLOSER_FRACTION = 5, 1 / 80, 0.6


def find_copy_codes(views: ValidatedViews) -> np.ndarray:
    """Find the samples that are exact copies in every view.

    Equal rows are not copies if the values are so coarse that chance explains them.

    Parameters
    ----------
    views : ValidatedViews

    Returns
    -------
    int ndarray of shape (n_samples,)
        Equal for copies.
    """
    tables = list(views.arrays.values())
    order = compute_canonical_order(tables)
    duplicate_indices = find_duplicate_indices(tables, order)
    if len(duplicate_indices):
        has_view = np.any(list(map(find_present_rows, tables)), axis=0)
        duplicate_indices = duplicate_indices[has_view[order[duplicate_indices]]]
    if not len(duplicate_indices):
        return np.arange(len(order))
    distinct_rows = np.delete(order, duplicate_indices)
    rows = distinct_rows[select_spaced_indices(len(distinct_rows), _MAX_COLLISION_ROWS)]
    chance_count = len(order) ** 2 / 2
    for table in tables:
        values = table[rows]
        values = values[:, find_varying_columns(values)]
        for column in values.T[select_spaced_indices(values.shape[1], _MAX_COLLISION_COLUMNS)]:
            counts = np.unique(column, return_counts=True)[1]
            chance_count *= int(counts @ (counts - 1)) / max(len(rows) * (len(rows) - 1), 1)
    if chance_count > _MAX_CHANCE_COPY_FRACTION * len(duplicate_indices):
        return np.arange(len(order))
    codes = np.empty(len(order), int)
    codes[order] = np.cumsum(~np.isin(np.arange(len(order)), duplicate_indices)) - 1
    return codes


@dataclass(frozen=True)
class SampleScores:
    """The principal component scores of each view, computed on first use.

    Attributes
    ----------
    views : ValidatedViews
    distinct_mask : bool ndarray of shape (n_samples,)
    rows : int ndarray of shape (n_rows,)
        The rows of an exact fit, whose cached decomposition is reused.
    """

    views: ValidatedViews
    distinct_mask: np.ndarray
    rows: np.ndarray

    @classmethod
    def from_views(cls, views: ValidatedViews, distinct_mask: np.ndarray) -> "SampleScores":
        """Select the rows that the components are fitted on.

        Parameters
        ----------
        views : ValidatedViews
        distinct_mask : bool ndarray of shape (n_samples,)

        Returns
        -------
        SampleScores
        """
        order = compute_canonical_order(list(views.arrays.values()))
        order = order[distinct_mask[order]]
        row_count = choose_landmark_count(len(order), len(views.arrays), "auto")
        return cls(views, distinct_mask, order[select_spaced_indices(len(order), row_count)])

    @cached_property
    def prepared_views(self) -> dict[str, PreparedView]:
        """The views that vary, each prepared on `rows`."""
        return {
            name: self.views.prepare_view(name, self.rows)
            for name, table in self.views.arrays.items()
            if find_varying_columns(table[self.rows]).any()
        }

    def compute_points(self, rows: np.ndarray) -> list[np.ndarray]:
        """Compute each varying view's scores, with a total variance of 1, and 0 where it is absent.

        Parameters
        ----------
        rows : int ndarray of shape (n_rows,)

        Returns
        -------
        list of ndarray of shape (n_rows, n_view_components)
        """
        view_points, indices = [], pd.Index(self.rows).get_indexer(rows)
        for name, view in self.prepared_views.items():
            points, present_mask = view.points[indices], view.present_mask[indices]
            if indices.min(initial=0) < 0:
                values = self.views.arrays[name][rows]
                points, present_mask = (
                    view.preprocessor.compute_points(values),
                    find_present_rows(values),
                )
            points = np.where(present_mask[:, None], points, 0)
            view_points.append(points / (np.sqrt(points.var(axis=0).sum()) or 1))
        return view_points


def _build_conditioning_basis(design: StudyDesign) -> np.ndarray:
    names = [name for name in (design.label, *design.select_adjustments()) if name is not None]
    return build_design_basis(design.annotations[list(dict.fromkeys(names))])


def compute_grouping_p_value(design: StudyDesign, name: str, scores: SampleScores) -> float:
    """Test whether samples with the same value of an annotation are alike.

    The test is conditional on the label, batches and covariates of `design`. An annotation that is
    constant within its subjects is tested on their means. Integers that may be a measurement must
    explain more than a cubic polynomial in them does.

    Parameters
    ----------
    design : StudyDesign
    name : str
    scores : SampleScores

    Returns
    -------
    float
        The p-value, or NaN if the design already determines the annotation.
    """
    rows = scores.rows[design.annotations[name].notna().to_numpy()[scores.rows]]
    design, view_points = design.take(rows), scores.compute_points(rows)
    if len(rows) < 4 or not view_points:
        return 1.0
    values, points = design.annotations[name], np.hstack(view_points)
    conditions = _build_conditioning_basis(design)
    if not is_categorical(values):
        ranks = values.rank().to_numpy() / len(values)
        conditions = np.column_stack([conditions, np.vander(ranks, 4)])
    codes = pd.factorize(values)[0]
    if (subjects := design.subject_codes) is not None and design.is_constant_within_subjects(
        values
    ):
        points, conditions, codes = (
            pd.DataFrame(array).groupby(subjects).mean().to_numpy()
            for array in (points, conditions, codes)
        )
        codes = codes.ravel().astype(int)
    conditions = build_centred_basis(conditions)
    points = points - points.mean(axis=0)
    points -= conditions @ (conditions.T @ points)
    residual_count = len(points) - 1 - conditions.shape[1]
    component_count = int(np.clip(residual_count // 3, 1, _MAX_COMPONENTS))
    components, deviations, _ = np.linalg.svd(points, full_matrices=False)
    components = compute_normal_scores(components[:, :component_count].round(9))
    components -= components.mean(axis=0) + conditions @ (conditions.T @ components)

    # Removing group means is cheaper than a basis of thousands of group indicators.
    def centre_within_groups(array: np.ndarray) -> np.ndarray:
        return array - pd.DataFrame(array).groupby(codes).transform("mean").to_numpy()

    within_conditions = centre_within_groups(conditions) if conditions.size else conditions
    left_vectors, singular_values, _ = np.linalg.svd(within_conditions, full_matrices=False)
    within_basis = left_vectors[:, singular_values > 1e-8]
    predictor_count = codes.max() + within_basis.shape[1] - conditions.shape[1]
    if predictor_count < 1:
        return np.nan

    def compute_unexplained_squares(columns: np.ndarray) -> np.ndarray:
        within = centre_within_groups(columns)
        return np.sum(within**2, axis=0) * (1 - compute_r_squared(within, within_basis))

    total_squares = np.maximum(np.sum(components**2, axis=0), 1e-300)
    r_squared = np.clip(1 - compute_unexplained_squares(components) / total_squares, 0, 1)
    pooled_r_squared = 1 - compute_unexplained_squares(points).sum() / max(
        deviations @ deviations, 1e-300
    )
    p_values = (
        compute_f_test_p_values(r_squared, predictor_count, residual_count + 1).min()
        * len(r_squared),
        _compute_pooled_p_value(
            r_squared.mean(), np.ones(len(r_squared)), predictor_count, residual_count
        ),
        _compute_pooled_p_value(pooled_r_squared, deviations**2, predictor_count, residual_count),
    )
    return float(min(len(p_values) * min(p_values), 1))


def _compute_pooled_p_value(
    r_squared: float, variances: np.ndarray, predictor_count: int, dimension: int
) -> float:
    """Test the R² of uncorrelated columns with `variances`, pooled by those variances.

    The null is the beta distribution with the mean and variance that R² has under a random rotation
    of the predictors in a residual space of `dimension`.
    """
    mean = predictor_count / max(dimension, 1)
    dispersion = dimension * (variances @ variances) / max(variances.sum() ** 2, 1e-300) - 1
    if mean >= 1 or dispersion < 1e-9:
        return 1.0
    concentration = (dimension - 1) * (dimension + 2) / (2 * dispersion) - 1
    return float(beta.sf(r_squared, mean * concentration, (1 - mean) * concentration))


def estimate_correlation_length(
    design: StudyDesign, scores: SampleScores, has_time_evidence: bool
) -> float:
    """Estimate how many consecutive samples are worth one independent sample.

    Parameters
    ----------
    design : StudyDesign
        With the order to test. Its label, batches and covariates are regressed out.
    scores : SampleScores
    has_time_evidence : bool
        Whether the order is known to be a time. Otherwise, the stricter test must pass.

    Returns
    -------
    float
        The largest integrated autocorrelation time of a view, or 0 if none is autocorrelated.
    """
    order = np.argsort(design.time_ranks)
    rows = order[scores.distinct_mask[order]][:_MAX_SERIES_LENGTH]
    if len(rows) <= 2 * _FAR_LAG:
        return 0.0
    basis, lengths = _build_conditioning_basis(design.take(rows)), [0.0]
    view_points = scores.compute_points(rows)
    max_p_value = _MAX_SERIAL_P_VALUE * (10 if has_time_evidence else 1) / max(len(view_points), 1)
    for points in view_points:
        residuals = points - points.mean(axis=0) - basis @ (basis.T @ points)
        if has_time_evidence:
            p_value = _compute_lag_one_p_value(residuals)
        else:
            observed = residuals[points.any(axis=1)]
            p_value = min(_compute_variogram_p_value(observed), _compute_segment_p_value(observed))
        if p_value <= max_p_value:
            lengths.append(_integrate_autocorrelation(residuals))
    return max(lengths)


def _compute_lag_one_p_value(residuals: np.ndarray, null_correlation: float = 0.0) -> float:
    """Test the pooled lag-1 autocovariance against its variance under random permutation."""
    deviation = np.linalg.norm(residuals.T @ residuals) / np.sqrt(len(residuals))
    excess = np.sum(residuals[1:] * residuals[:-1]) - null_correlation * np.sum(residuals**2)
    return float(ndtr(-excess / max(deviation, 1e-300)))


def _compute_segment_p_value(residuals: np.ndarray) -> float:
    """Test the autocorrelation that is left within segments, which sorted classes do not have."""
    if len(residuals) < 2 * _SEGMENT_LENGTH or _compute_lag_one_p_value(residuals) > 0.01:
        return 1.0
    positions = np.arange(len(residuals))[:, None]
    tree = DecisionTreeRegressor(max_leaf_nodes=len(residuals) // _SEGMENT_LENGTH, random_state=0)
    within = residuals - tree.fit(positions, residuals).predict(positions).reshape(residuals.shape)
    within = within @ np.linalg.svd(residuals, full_matrices=False)[2][:2].T
    # Removing a segment's mean makes neighbours negatively correlated.
    return _compute_lag_one_p_value(within, null_correlation=-1 / _SEGMENT_LENGTH)


def _compute_variogram_p_value(residuals: np.ndarray) -> float:
    """Test whether rows are closer to the next row than to a later one, on two components."""
    far_lag = max(_FAR_LAG, int(_FAR_LAG_FRACTION * len(residuals)))
    if len(residuals) <= 2 * far_lag:
        return 1.0
    leading = residuals @ np.linalg.svd(residuals, full_matrices=False)[2][:2].T
    near, far = (
        np.sum((leading[lag:][: len(leading) - far_lag] - leading[:-far_lag]) ** 2, axis=1)
        for lag in (1, far_lag)
    )
    closer_count, untied_count = np.sum(near < far), np.sum(near != far)
    if closer_count < _MIN_CLOSER_FRACTION * untied_count:
        return 1.0
    return float(binom.sf(closer_count - 1, untied_count, 0.5))


def _integrate_autocorrelation(residuals: np.ndarray) -> float:
    """Return 1 + 2 Σ ρ(lag) of the pooled autocorrelation, up to its first negative value."""
    power = np.sum(np.abs(np.fft.rfft(residuals, 2 * len(residuals), axis=0)) ** 2, axis=1)
    covariances = np.fft.irfft(power)[: len(residuals) // 2]
    positive_mask = np.logical_and.accumulate(covariances > 0)
    return float(max(2 * covariances[positive_mask].sum() / max(covariances[0], 1e-300) - 1, 1))
