"""Selection of landmarks, the samples that the embedding is solved on, invariant to row order."""

from collections.abc import Sequence

import numpy as np

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.distances import select_spaced_indices, split_row_blocks
from grabmdm_core.numerics.kmeans import run_lloyd_iterations
from grabmdm_core.numerics.sparse_rows import ViewMatrix, select_columns
from grabmdm_core.preprocessing.preparation import Preprocessor
from grabmdm_core.preprocessing.rare_groups import find_rare_groups
from grabmdm_core.preprocessing.scaling import (
    compute_column_ranges,
    exceeds_rounding_error,
    find_present_rows,
)
from grabmdm_core.progress import map_parallel

_MAX_EXACT_SAMPLES = 3000
_DEFAULT_LANDMARK_COUNT = 2000
_DEFAULT_KERNEL_ENTRIES = 40_000_000  # summed over all views; 320 MB
_MAX_KERNEL_ENTRIES = 500_000_000
_DUPLICATE_STRIDE = 3
_SCREENING_COLUMN_COUNT = 2
_CENTROID_COUNT = 30
_MAX_JOINT_COMPONENTS = 100  # summed over all views, in the search for rare groups
_RARE_GROUP_PERPLEXITIES = 3  # a rare group's landmark count, as a multiple of the perplexity


def choose_landmark_count(sample_count: int, view_count: int, requested_count: int | str) -> int:
    """Choose the number of landmarks, checking the kernels' memory before it is allocated.

    Parameters
    ----------
    sample_count : int
    view_count : int
    requested_count : int or "auto"

    Returns
    -------
    int

    Raises
    ------
    InputError
        If the kernel matrices for `requested_count` would exceed the memory limit.
    """
    if isinstance(requested_count, int):
        landmark_count = min(sample_count, requested_count)
        if view_count * landmark_count**2 > _MAX_KERNEL_ENTRIES:
            required_gigabytes = view_count * landmark_count**2 * 8 / 1e9
            max_count = int(np.sqrt(_MAX_KERNEL_ENTRIES / view_count))
            raise InputError(
                f"{landmark_count:,} landmarks in {view_count} views need "
                f"{required_gigabytes:.0f} GB for the kernel matrices. Use at most {max_count:,}."
            )
        return landmark_count
    budget_count = int(np.sqrt(_DEFAULT_KERNEL_ENTRIES / view_count))
    return (
        sample_count
        if sample_count <= min(_MAX_EXACT_SAMPLES, budget_count)
        else min(_DEFAULT_LANDMARK_COUNT, budget_count)
    )


@memoize_stage
def compute_canonical_order(views: Sequence[ViewMatrix]) -> np.ndarray:
    """Sort the rows by their projection onto one fixed random vector across all views.

    Evenly spaced rows in this order are a stratified sample that is invariant to row permutations,
    changes of units and added constant columns.

    Parameters
    ----------
    views : sequence of ViewMatrix of shape (n_samples, n_view_features)

    Returns
    -------
    int ndarray of shape (n_samples,)
    """
    projections = np.zeros(len(views[0]))
    for values in views:
        minima, maxima = compute_column_ranges(values)
        varying_mask = exceeds_rounding_error(minima, maxima)
        minima, maxima = minima[varying_mask], maxima[varying_mask]
        weights = np.random.default_rng(0).uniform(0.5, 1.5, len(minima)) / (maxima - minima)
        for block in split_row_blocks(*values.shape):
            offsets = select_columns(values[block], varying_mask)
            offsets -= minima
            projections[block] += np.fmax(offsets, 0, out=offsets) @ weights  # NaN counts as 0
    return np.argsort(projections, kind="stable")


@memoize_stage
def thin_duplicate_rows(views: Sequence[ViewMatrix], order: np.ndarray) -> np.ndarray:
    """Retain one in every three copies of a duplicated row.

    An accidentally duplicated row then has no effect, and a frequent row remains frequent.

    Parameters
    ----------
    views : sequence of ViewMatrix of shape (n_samples, n_view_features)
    order : int ndarray of shape (n_rows,)
        Row indices in canonical order, in which duplicates are adjacent.

    Returns
    -------
    int ndarray of shape (n_retained,)
        A subsequence of `order`.
    """
    duplicate_indices = find_duplicate_indices(views, order)
    indices = np.arange(len(order))
    run_starts = np.maximum.accumulate(np.where(np.isin(indices, duplicate_indices), 0, indices))
    return order[(indices - run_starts) % _DUPLICATE_STRIDE == 0]


def find_duplicate_indices(views: Sequence[ViewMatrix], order: np.ndarray) -> np.ndarray:
    """Find the rows that equal their predecessor in every view.

    Parameters
    ----------
    views : sequence of ViewMatrix of shape (n_samples, n_view_features)
    order : int ndarray of shape (n_rows,)
        Row indices in canonical order, in which equal rows are adjacent.

    Returns
    -------
    int ndarray of shape (n_duplicates,)
        Indices into `order`.
    """
    duplicate_indices = np.arange(1, len(order))
    # Comparing a few columns first avoids copying the whole rows of most candidates.
    for values in views:
        if isinstance(values, np.ndarray):
            columns = values[:, select_spaced_indices(values.shape[1], _SCREENING_COLUMN_COUNT)]
            duplicate_indices = _filter_duplicates(columns, order, duplicate_indices)
    # The narrowest view is the cheapest to compare, and eliminates most candidates.
    for values in sorted(views, key=lambda values: values.shape[1]):
        duplicate_indices = _filter_duplicates(values, order, duplicate_indices)
    return duplicate_indices


def _filter_duplicates(values: ViewMatrix, order: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return those `indices` into `order` whose row equals its predecessor, with NaN = NaN."""
    is_duplicate = np.zeros(len(indices), bool)
    for block in split_row_blocks(len(indices), values.shape[1]):
        current_rows, previous_rows = (values[order[indices[block] - lag]] for lag in (0, 1))
        is_duplicate[block] = np.all(
            (current_rows == previous_rows) | (np.isnan(current_rows) & np.isnan(previous_rows)),
            axis=1,
        )
    return indices[is_duplicate]


@memoize_stage
def select_landmarks(
    views: Sequence[ViewMatrix],
    preprocessors: Sequence[Preprocessor],
    order: np.ndarray,
    landmark_count: int,
) -> np.ndarray:
    """Select evenly spaced landmarks, reserving some for remote samples and for rare groups.

    Even spacing alone gives a rare group too few landmarks to be each other's neighbours.

    Parameters
    ----------
    views : sequence of ViewMatrix of shape (n_samples, n_view_features)
    preprocessors : sequence of Preprocessor
    order : int ndarray of shape (n_rows,)
        Candidate row indices in canonical order.
    landmark_count : int

    Returns
    -------
    int ndarray of shape (n_landmarks,)
        A subsequence of `order`, with at most `landmark_count` entries.
    """
    spaced_rows = order[select_spaced_indices(len(order), landmark_count)]
    component_count = min(constants.MAX_COMPONENTS, max(2, _MAX_JOINT_COMPONENTS // len(views)))
    view_scores, view_points = zip(
        *(
            _scan_view(values, preprocessor, spaced_rows, component_count)
            for values, preprocessor in zip(views, preprocessors)
        )
    )
    scores = np.array(view_scores)
    combined_scores = np.nansum(scores, axis=0) / np.sqrt(
        np.maximum(np.isfinite(scores).sum(axis=0), 1)
    )
    is_remote = (
        np.fmax(combined_scores, np.fmax.reduce(scores))[order]
        > constants.REMOTE_SAMPLE_Z_THRESHOLD
    )
    remote_indices, typical_indices = np.flatnonzero(is_remote), np.flatnonzero(~is_remote)
    max_remote_count = int(
        landmark_count * max(constants.REMOTE_LANDMARK_FRACTION, is_remote.mean())
    )
    remote_indices = remote_indices[select_spaced_indices(len(remote_indices), max_remote_count)]
    typical_points = np.hstack(view_points)[order[typical_indices]]
    typical_indices = typical_indices[
        _select_stratified_indices(typical_points, landmark_count - len(remote_indices))
    ]
    return order[np.union1d(remote_indices, typical_indices)]


def _select_stratified_indices(points: np.ndarray, landmark_count: int) -> np.ndarray:
    """Select evenly spaced row indices, at a higher rate within each rare group.

    The rare groups' additional landmarks total at most `REMOTE_LANDMARK_FRACTION` of all.
    """
    if not 0 < landmark_count < len(points):
        return select_spaced_indices(len(points), landmark_count)
    perplexity = constants.NEIGHBOURS_PER_SQRT_N * np.sqrt(landmark_count)
    target_count = _RARE_GROUP_PERPLEXITIES * perplexity
    strata = find_rare_groups(points, target_count / landmark_count)
    common_mask = np.ones(len(points), bool)
    for rows in strata:
        common_mask[rows] = False
    strata.append(np.flatnonzero(common_mask))
    sizes = np.array([len(rows) for rows in strata])
    quotas = sizes * landmark_count / len(points)
    extra_counts = np.maximum(np.minimum(sizes, target_count) - quotas, 0)[:-1]
    max_extra_count = constants.REMOTE_LANDMARK_FRACTION * landmark_count
    quotas[:-1] += extra_counts * min(1, max_extra_count / max(extra_counts.sum(), 1))
    boundaries = np.rint(np.cumsum(quotas) * landmark_count / quotas.sum()).astype(int)
    return np.concatenate(
        [
            rows[select_spaced_indices(len(rows), count)]
            for rows, count in zip(strata, np.diff(boundaries, prepend=0))
        ]
    )


def _scan_view(
    values: ViewMatrix, preprocessor: Preprocessor, spaced_rows: np.ndarray, component_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute every row's remoteness and leading components, in one pass over the view.

    The remoteness is the robust z-score of the distance to the nearest well-populated k-means
    centre. The components have single precision and a total variance of about 1.
    """
    present_mask = find_present_rows(values)
    subsample = preprocessor.compute_features(values[spaced_rows[present_mask[spaced_rows]]])
    labels, centres = run_lloyd_iterations(
        subsample, np.arange(len(subsample)) * _CENTROID_COUNT // len(subsample)
    )
    cluster_sizes = np.bincount(labels)
    centres = centres[cluster_sizes >= cluster_sizes.mean() / 3]

    subsample_points = preprocessor.project_features(subsample)[:, :component_count]
    total_std = np.sqrt(subsample_points.var(axis=0).sum()) or 1.0
    distances = np.empty(len(values))
    points = np.empty((len(values), subsample_points.shape[1]), np.float32)

    def scan_block(block: slice) -> None:
        features = preprocessor.compute_features(values[block])
        offsets = np.sum(centres**2, axis=1)[:, None] - 2 * centres @ features.T
        squared_norms = np.einsum("ij,ij->i", features, features)
        distances[block] = np.sqrt(np.maximum(offsets.min(axis=0) + squared_norms, 0))
        points[block] = preprocessor.project_features(features)[:, :component_count] / total_std

    map_parallel(scan_block, split_row_blocks(*values.shape), "Looking for rare groups")
    median, upper_quantile = np.quantile(distances[present_mask], [0.5, 0.84])
    robust_std = max(
        upper_quantile - median, constants.MIN_LOCAL_VARIANCE * distances.max(), 1e-300
    )
    return np.where(present_mask, (distances - median) / robust_std, np.nan), points
