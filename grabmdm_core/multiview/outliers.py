"""Outlier detection: extreme values in the fitted data, and new samples outside its range."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.corrector import BatchCorrector, ViewTransform
from grabmdm_core.cache import memoize_stage
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.distances import (
    compute_squared_distances,
    select_spaced_indices,
    split_row_blocks,
)
from grabmdm_core.numerics.magnitudes import compute_scale_divisors
from grabmdm_core.numerics.sparse_rows import ViewMatrix, select_columns
from grabmdm_core.preprocessing.kinds import VIEW_KINDS
from grabmdm_core.preprocessing.preparation import PreparedView, Preprocessor
from grabmdm_core.preprocessing.scaling import compute_winsor_limits, find_present_rows
from grabmdm_core.progress import map_parallel
from grabmdm_core.validation.views import ValidatedViews

_MAX_VALUES_PER_SAMPLE = 3
_MIN_Z_SCORE = 8.0
# In a heavy-tailed view, a value must exceed this multiple of the `_TAIL_QUANTILE` of the rows'
# largest z-scores.
_TAIL_MULTIPLE, _TAIL_QUANTILE = 2.5, 0.9
_POWER_LAW_FRACTIONS = np.array([0.05, 0.01])  # of the values, above the two fitted quantiles
_TAIL_ERROR_RATE = 0.002
_MAX_TAIL_EXPONENT = 0.5  # a heavier tail has no finite variance
_MIN_COSINE_SIMILARITY = 0.5  # over the other features, for two samples to be of one rare type


@memoize_stage
def _find_extreme_values(
    values: ViewMatrix, reference_rows: np.ndarray, preprocessor: Preprocessor | ViewTransform
) -> tuple[np.ndarray, ...]:
    """Return the rows, columns, values, inlier means, z-scores and tail ratios to report."""
    columns = np.flatnonzero(preprocessor.column_mask)
    raw_reference = select_columns(values[reference_rows], preprocessor.column_mask)
    reference = preprocessor.transform(raw_reference)
    lower_limits, upper_limits = compute_winsor_limits(reference)

    def transform_rows(rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw_values = select_columns(values[rows], preprocessor.column_mask)
        return raw_values, preprocessor.transform(raw_values)

    def search_block(block: slice) -> list[np.ndarray]:
        raw_values, transformed = transform_rows(block)
        extreme_mask = (transformed < lower_limits) | (transformed > upper_limits)
        indices = np.unravel_index(np.flatnonzero(extreme_mask), extreme_mask.shape)
        return [indices[0] + block.start, indices[1], raw_values[indices], transformed[indices]]

    results = map_parallel(search_block, split_row_blocks(*values.shape), "Looking for outliers")
    rows, column_indices, raw_values, transformed = map(np.concatenate, zip(*results))
    if not len(rows):
        return rows, column_indices, raw_values, raw_values, raw_values, raw_values
    inlier_mask = (reference >= lower_limits) & (reference <= upper_limits)
    means, scales = _compute_column_scales(reference, inlier_mask)
    z_scores = np.abs(transformed - means[column_indices]) / scales[column_indices]
    # A row's extreme values are reported if they outweigh the rest of it, whose squared
    # z-scores sum to about the number of columns.
    reported_mask = np.bincount(rows, z_scores**2)[rows] > max(len(columns), _MIN_Z_SCORE**2)
    tail_limit = np.inf
    if reported_mask.any():
        reference_scores = np.nan_to_num((reference - means) / scales)
        tail_limit = _extrapolate_tail(
            np.abs(reference_scores[~np.isnan(reference)]), len(values) * len(columns)
        )
        row_maxima = np.abs(reference_scores).max(axis=1)
        reported_mask &= z_scores > _TAIL_MULTIPLE * np.quantile(row_maxima, _TAIL_QUANTILE)
        for row in np.unique(rows[reported_mask]):
            row_mask = reported_mask & (rows == row)
            transformed_row = transform_rows(np.array([row]))[1]
            extreme_columns = column_indices[row_mask]
            # Equal values, such as a code for missing data, do not corroborate each other.
            is_distinct = np.all(raw_reference[:, extreme_columns] != raw_values[row_mask], axis=1)
            row_scores = np.nan_to_num((transformed_row[0] - means) / scales)
            if _has_similar_sample(row_scores, extreme_columns, reference_scores, is_distinct):
                reported_mask[row_mask] = False
    rows, column_indices = rows[reported_mask], column_indices[reported_mask]
    raw_means = np.mean(raw_reference[:, column_indices], 0, where=inlier_mask[:, column_indices])
    return (
        rows,
        columns[column_indices],
        raw_values[reported_mask],
        raw_means,
        z_scores[reported_mask],
        z_scores[reported_mask] / tail_limit,
    )


def _extrapolate_tail(magnitudes: np.ndarray, value_count: int) -> float:
    """Return the z-score that a power-law tail exceeds with `_TAIL_ERROR_RATE` in the view."""
    low, high = np.maximum(np.quantile(magnitudes, 1 - _POWER_LAW_FRACTIONS), 1)
    exponent = np.log(high / low) / np.log(_POWER_LAW_FRACTIONS[0] / _POWER_LAW_FRACTIONS[1])
    growth = _POWER_LAW_FRACTIONS[1] * value_count / _TAIL_ERROR_RATE
    return float(max(high * growth ** min(exponent, _MAX_TAIL_EXPONENT), _MIN_Z_SCORE))


def _compute_column_scales(
    values: np.ndarray, inlier_mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation of each column's inliers; the latter is never 0.

    The standard deviation of a column that is mostly 0 says nothing about the size of its other
    values. It is raised to the median of the non-zero magnitudes in all such columns.
    """
    inliers = np.where(inlier_mask, values, 0)
    counts = np.maximum(inlier_mask.sum(axis=0), 1)
    means = inliers.sum(axis=0) / counts
    centred = (inliers - means) * inlier_mask
    divisors = compute_scale_divisors(centred)
    scales = np.sqrt(np.sum((centred / divisors) ** 2, axis=0) / counts) * divisors
    is_sparse = np.count_nonzero(inliers, axis=0) < counts / 2
    if len(magnitudes := np.abs(inliers[(inliers != 0) & is_sparse])):
        scales[is_sparse] = np.maximum(scales[is_sparse], np.median(magnitudes))
    return means, np.where(scales > 0, scales, np.inf)


def _has_similar_sample(
    z_scores: np.ndarray,
    extreme_columns: np.ndarray,
    reference_scores: np.ndarray,
    candidate_mask: np.ndarray,
) -> bool:
    """Test whether a reference row is nearly as extreme as a sample, and alike in other columns."""
    ratios = reference_scores[:, extreme_columns] / z_scores[extreme_columns]
    is_comparable = candidate_mask & np.all((ratios > 0.5) & (ratios < 2), axis=1)
    candidates = np.delete(reference_scores[is_comparable], extreme_columns, axis=1)
    remaining_scores = np.delete(z_scores, extreme_columns)
    # The cosine of independent vectors has the standard deviation 1 / √n_columns.
    min_cosine = max(_MIN_COSINE_SIMILARITY, 2.5 / np.sqrt(max(len(remaining_scores), 1)))
    norms = np.linalg.norm(candidates, axis=1) * np.linalg.norm(remaining_scores)
    return bool(np.any(candidates @ remaining_scores > min_cosine * norms))


def find_outlying_values(
    views: ValidatedViews,
    reference_rows: np.ndarray,
    prepared_views: Mapping[str, PreparedView],
    corrector: BatchCorrector | None = None,
) -> pd.DataFrame:
    """Find the most extreme values of each outlying sample, at most three per sample.

    Values in a heavy tail, and values that a similar sample shares, are not outliers.

    Parameters
    ----------
    views : ValidatedViews
        The views before batch correction.
    reference_rows : int ndarray of shape (n_rows,)
        The rows that `prepared_views` were fitted on.
    prepared_views : mapping of str to PreparedView
        By view name, for at least one view, and for all if there is a `corrector`.
    corrector : BatchCorrector or None, default=None
        The batch correction of the fit, if any.

    Returns
    -------
    DataFrame
        The columns are "sample", "view", "feature", "value", "usual value", "standard deviations"
        (descending) and "tail ratio". That is above 1 if even a power law, fitted to the view's
        other values, does not reach the value.
    """
    tables = []
    preprocessors: Sequence[Preprocessor | ViewTransform] = (
        corrector.scales if corrector else [view.preprocessor for view in prepared_views.values()]
    )
    for (name, view), preprocessor in zip(prepared_views.items(), preprocessors):
        rows = columns = extreme_values = inlier_means = z_scores = tail_ratios = np.zeros(0, int)
        if VIEW_KINDS[view.preparation.kind].has_features:
            rows, columns, extreme_values, inlier_means, z_scores, tail_ratios = (
                _find_extreme_values(views.arrays[name], reference_rows, preprocessor)
            )
        tables.append(
            pd.DataFrame(
                {
                    "sample": views.ids[rows],
                    "view": name,
                    "feature": views.get_column_names(name)[columns],
                    "value": extreme_values,
                    "usual value": inlier_means,
                    "standard deviations": z_scores,
                    "tail ratio": tail_ratios,
                }
            )
        )
    outliers = pd.concat([table for table in tables if len(table)] or tables[:1])
    outliers = outliers.sort_values("standard deviations", ascending=False, kind="stable")
    return outliers.groupby("sample").head(_MAX_VALUES_PER_SAMPLE).reset_index(drop=True)


def find_out_of_range_samples(fit: FittedMap, tables: Sequence[ViewMatrix]) -> np.ndarray:
    """Find the new samples for which the out-of-sample extension is unreliable.

    A sample is out of range if, in any view of positive weight, its distance to the nearest
    landmark exceeds twice the 0.99-quantile of the landmarks' nearest-neighbour distances. So is a
    sample that has no such view.

    Parameters
    ----------
    fit : FittedMap
    tables : sequence of ViewMatrix of shape (n_samples, n_view_features)
        The new samples in every view.

    Returns
    -------
    ndarray of bool of shape (n_samples,)
    """
    view_indices = [index for index, is_excluded in enumerate(fit.is_excluded) if not is_excluded]
    out_of_range = ~np.any([find_present_rows(tables[index]) for index in view_indices], axis=0)
    for view_index in view_indices:
        view, table = fit.prepared_views[view_index], tables[view_index]
        landmarks = view.points[view.present_mask]
        present_mask = find_present_rows(table)
        subsample = landmarks[select_spaced_indices(len(landmarks), 500)]
        neighbour_distances = np.partition(compute_squared_distances(subsample, landmarks), 1)[:, 1]
        max_squared_distance = max(4 * np.quantile(neighbour_distances, 0.99), 0.25 * view.variance)
        for block in split_row_blocks(len(table), len(landmarks)):
            features = view.preprocessor.compute_features(table[block], clip=False)
            points = view.preprocessor.project_features(features)
            nearest_distances = compute_squared_distances(points, landmarks).min(axis=1)
            is_isolated = nearest_distances > max_squared_distance
            # This detects a sample that is distant along components that the projection drops.
            exceeds_radius = np.sum(features**2, axis=1) > 4 * view.squared_radius
            out_of_range[block] |= present_mask[block] & (is_isolated | exceeds_radius)
    return out_of_range
