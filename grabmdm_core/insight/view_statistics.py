"""Per-sample statistics of one view, from which quality control recognises a failure."""

from dataclasses import dataclass, replace

import numpy as np

from grabmdm_core.cache import memoize_stage
from grabmdm_core.insight.neighbourhoods import (
    Dependence,
    select_neighbours,
)
from grabmdm_core.numerics.distances import compute_squared_distances, split_row_blocks
from grabmdm_core.numerics.sparse_rows import SparseRows, ViewMatrix
from grabmdm_core.preprocessing.kinds import VIEW_KINDS
from grabmdm_core.preprocessing.preparation import Preparation, PreparedView
from grabmdm_core.preprocessing.scaling import compute_column_ranges, find_present_rows
from grabmdm_core.progress import map_parallel

_PROGRESS_LABEL = "Measuring each sample"
_NEIGHBOUR_COUNT = 3  # few, so that the members of a rare type predict each other
# The floor of the noise level, as a fraction of the median deviation from the centre. Without it,
# a sample of nearly noise-free data would be noisy for a deviation that no analysis notices. With
# few features, the distance to the neighbours reflects density rather than noise, so the floor is
# at least `_NARROW_NOISE_FLOOR` divided by their number.
_NOISE_FLOOR, _NARROW_NOISE_FLOOR = 0.2, 3.0
_MIN_AMOUNT_COLUMNS = 20  # with fewer, the total is a measurement rather than a depth


@dataclass(frozen=True)
class RawStatistics:
    """Statistics of the values before preprocessing. Each array has the shape (n_samples,).

    Attributes
    ----------
    depths : ndarray
        The total count or amount; for proportions with zeros, the total over the least positive
        value. NaN if the view's kind has no depth, or the sample lacks it.
    observed_fractions : ndarray
        The fraction of the features that are not missing.
    varying_fractions : ndarray
        The fraction of the observed values that are not tied at their column's maximum, or 0 if all
        values of the row are equal. NaN where ties are ordinary, as among binary calls.
    """

    depths: np.ndarray
    observed_fractions: np.ndarray
    varying_fractions: np.ndarray


@memoize_stage
def compute_raw_statistics(values: ViewMatrix, preparation: Preparation) -> RawStatistics:
    """Compute the depth, completeness and saturation of each sample.

    Parameters
    ----------
    values : ViewMatrix of shape (n_samples, n_features)
        Before any transform.
    preparation : Preparation

    Returns
    -------
    RawStatistics
    """
    kind, (sample_count, feature_count) = preparation.kind, values.shape
    present_mask, undefined = find_present_rows(values), np.full(sample_count, np.nan)
    has_total = kind == "counts" or (kind == "amounts" and feature_count >= _MIN_AMOUNT_COLUMNS)
    if isinstance(values, SparseRows):
        depths = np.where(present_mask & has_total, values.matrix.sum(axis=1), np.nan)
        return RawStatistics(depths, present_mask.astype(float), undefined)
    observed_mask = ~np.isnan(values)
    if preparation.missing_zeros:
        observed_mask &= values != 0
    observed_counts, depths, varying_fractions = observed_mask.sum(axis=1), undefined, undefined
    if has_total:
        depths = np.sum(values, axis=1, where=values > 0)
    elif kind == "composition" and (values == 0).any():
        # The least positive proportion stands for one read.
        units = np.min(values, axis=1, where=values > 0, initial=np.inf)
        depths = np.round(np.sum(values, axis=1, where=values > 0) / units)
    if kind != "binary calls" and VIEW_KINDS[kind].has_features:
        minima, maxima = compute_column_ranges(values)
        maximum_mask = values == maxima
        maximum_mask &= (maximum_mask.sum(axis=0) > 1) & (maxima > minima)
        varying_fractions = 1 - maximum_mask.sum(axis=1) / np.maximum(observed_counts, 1)
        is_constant = np.fmin.reduce(values, axis=1) == np.fmax.reduce(values, axis=1)
        varying_fractions[is_constant & (observed_counts > 1)] = 0
    return RawStatistics(
        depths=np.where(present_mask, depths, np.nan),
        observed_fractions=observed_counts / feature_count,
        varying_fractions=np.where(present_mask, varying_fractions, np.nan),
    )


@dataclass(frozen=True)
class PreparedStatistics:
    """Statistics of the preprocessed values. NaN marks a sample that lacks the view.

    Attributes
    ----------
    points : ndarray of shape (n_samples, n_components)
        The principal component scores.
    noise_levels : ndarray of shape (n_samples,)
        The mean absolute difference from the mean of the nearest independent samples.
    noise_floor : float
        The noise level that is negligible beside the view's variation.
    steps : ndarray of shape (n_samples, 2)
        The mean absolute differences from the previous and the next sample of a series.
    """

    points: np.ndarray
    noise_levels: np.ndarray
    noise_floor: float
    steps: np.ndarray


def compute_prepared_statistics(
    values: ViewMatrix,
    view: PreparedView,
    reference_rows: np.ndarray,
    dependence: Dependence,
    time_order: np.ndarray | None,
) -> PreparedStatistics:
    """Project all samples on a view's fitted components, and measure their noise, in one pass.

    Absolute differences are used, because one heavy-tailed feature would dominate squared ones.

    Parameters
    ----------
    values : ViewMatrix of shape (n_samples, n_features)
    view : PreparedView
    reference_rows : int ndarray of shape (n_reference_rows,)
        The candidates for neighbours, of which those that have the view are used.
    dependence : Dependence
        The samples that may not predict each other.
    time_order : int ndarray of shape (n_samples,) or None
        The row indices in order of time, if the samples are a series.

    Returns
    -------
    PreparedStatistics
    """
    # The fit shrinks rows of excessive norm, which would hide the noisy ones.
    preprocessor, sample_count = replace(view.preprocessor, max_radius=np.inf), len(values)
    rows = np.arange(sample_count) if time_order is None else time_order
    present_mask = find_present_rows(values)
    rows, reference_rows = rows[present_mask[rows]], reference_rows[present_mask[reference_rows]]
    points = np.full((sample_count, view.points.shape[1]), np.nan)
    noise_levels, amplitudes = np.full((2, sample_count), np.nan)
    steps = np.full((sample_count, 2), np.nan)
    reference_indices = np.arange(len(reference_rows))
    reference_points = preprocessor.compute_points(values[reference_rows])

    def measure_block(block: slice) -> None:
        block_rows, has_previous = rows[block], time_order is not None and block.start > 0
        extended_rows = rows[block.start - has_previous : block.stop]
        features = preprocessor.compute_features(values[extended_rows])
        if time_order is not None:
            differences = np.abs(np.diff(features, axis=0)).mean(axis=1)
            steps[extended_rows[1:], 0] = steps[extended_rows[:-1], 1] = differences
        features = features[int(has_previous) :]
        points[block_rows] = block_points = preprocessor.project_features(features)
        amplitudes[block_rows] = np.abs(features).mean(axis=1)
        distances = compute_squared_distances(block_points, reference_points)
        distances[dependence.compute_mask(block_rows, reference_rows)] = np.inf
        neighbours = select_neighbours(distances, reference_indices, _NEIGHBOUR_COUNT)
        is_valid = neighbours[:, :, None] >= 0
        predictions = np.sum(reference_points[neighbours] * is_valid, axis=1)
        predictions /= np.maximum(is_valid.sum(axis=1), 1)
        features -= predictions @ np.asarray(preprocessor.projection).T
        noise_levels[block_rows] = np.abs(features, out=features).mean(axis=1)

    blocks = split_row_blocks(len(rows), max(values.shape[1], len(reference_rows)))
    map_parallel(measure_block, blocks, _PROGRESS_LABEL)
    floor_fraction = max(_NOISE_FLOOR, _NARROW_NOISE_FLOOR / len(preprocessor.centre))
    noise_floor = floor_fraction * np.nanmedian(amplitudes)
    return PreparedStatistics(points, noise_levels, float(noise_floor), steps)
