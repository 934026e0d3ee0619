"""Deterministic two-dimensional t-SNE, regularised towards an anchor layout.

van der Maaten and Hinton, "Visualizing Data using t-SNE". The anchor is a coarse initial layout. A
weak penalty on the distance from it preserves the global arrangement, and makes the result change
smoothly with its input.
"""

import numpy as np

from grabmdm_core import constants
from grabmdm_core.numerics.distances import compute_squared_distances
from grabmdm_core.numerics.kernels import KernelProfile, LocalKernel
from grabmdm_core.progress import map_parallel, report_progress

_ITERATION_COUNT = 50
_MOMENTUM = 0.85
_EARLY_EXAGGERATION = 4.0  # strong initial attraction lets clusters pass through each other
_BLOCK_VALUE_COUNT = 200_000  # values per row block, so that a block fits in the CPU cache


def compute_affinities(points: np.ndarray) -> np.ndarray:
    """Compute t-SNE affinities as a mixture of two perplexities.

    The larger perplexity keeps a curve connected where it is sparsely sampled.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
        Symmetric, with a zero diagonal and a mean row sum of 1.
    """
    sample_count = len(points)
    squared_distances = compute_squared_distances(points.astype(np.float32))
    base_perplexity = min(
        max(5, constants.LAYOUT_NEIGHBOURS_PER_SQRT_N * np.sqrt(sample_count)), sample_count / 3.5
    )
    affinities, wide_affinities = map_parallel(
        lambda perplexity: LocalKernel.fit(squared_distances.copy(), perplexity, KernelProfile())[
            1
        ],
        [base_perplexity, min(sample_count / 3.5, 3 * base_perplexity)],
        "Finding neighbours",
    )
    wide_affinities *= constants.LAYOUT_WIDE_AFFINITY_WEIGHT / (
        1 - constants.LAYOUT_WIDE_AFFINITY_WEIGHT
    )
    affinities += wide_affinities
    np.fill_diagonal(affinities, 0)
    affinities *= sample_count / affinities.sum()
    return affinities


def run_anchored_tsne(affinities: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """Optimise a t-SNE layout that starts at `anchor` and is weakly attracted to it.

    Parameters
    ----------
    affinities : ndarray of shape (n_samples, n_samples)
        From `compute_affinities`.
    anchor : ndarray of shape (n_samples, 2)
        Centred, with a root mean square radius of 1.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        Centred coordinates.
    """
    anchor = anchor.astype(np.float32)
    coordinates, velocity = 2 * anchor, np.zeros_like(anchor)
    for iteration in range(_ITERATION_COUNT):
        report_progress("Computing the layout", iteration / _ITERATION_COUNT)
        annealed_fraction = min(1, 2 * iteration / _ITERATION_COUNT)
        exaggeration = (
            _EARLY_EXAGGERATION ** (1 - annealed_fraction)
            * constants.EXAGGERATION**annealed_fraction
        )
        attraction, repulsion = _compute_forces(affinities, coordinates)
        attraction *= exaggeration
        net_forces = attraction - repulsion
        scaled_anchor = anchor * np.mean(np.sum(coordinates * anchor, axis=1))
        gradient = net_forces[:, 2:] * coordinates - net_forces[:, :2]
        gradient += constants.ANCHOR_STRENGTH * (coordinates - scaled_anchor)
        # Each sample's step is divided by its total attraction: no learning rate needs tuning.
        velocity = _MOMENTUM * velocity - gradient / (attraction[:, 2:] + 0.1 * exaggeration)
        coordinates = coordinates + velocity
    return (coordinates - coordinates.mean(axis=0)).astype(float)


def _compute_forces(
    affinities: np.ndarray, coordinates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the attractive and repulsive sums, each of shape (n_samples, 3).

    With w = 1 / (1 + d²), they are the sums over j of p w and of n w² / Σw, times (x_j, y_j, 1).
    """
    sample_count = len(coordinates)
    ones = np.ones((sample_count, 1), np.float32)
    squared_norms = np.sum(coordinates**2, axis=1, keepdims=True)
    left = np.hstack([-2 * coordinates, 1 + squared_norms, ones])
    right = np.hstack([coordinates, ones, squared_norms])
    attraction, repulsion = np.zeros((2, sample_count, 4), np.float32)
    block_size = max(16, _BLOCK_VALUE_COUNT // sample_count)
    right_transposed = np.ascontiguousarray(right.T)
    # The weights are symmetric, so a block of rows is paired only with itself and later samples.
    for start in range(0, sample_count, block_size):
        end = start + block_size
        weights = left[start:end] @ right_transposed[:, start:]
        np.reciprocal(weights, out=weights)
        attraction_weights = affinities[start:end, start:] * weights
        repulsion_weights = np.square(weights, out=weights)
        for sums, pair_weights in (
            (attraction, attraction_weights),
            (repulsion, repulsion_weights),
        ):
            sums[start:end] += pair_weights @ right[start:]
            sums[end:] += pair_weights[:, block_size:].T @ right[start:end]
    # Σw = Σ w² (1 + d²), without i = j
    weight_sum = float(np.sum(left * repulsion, dtype=float)) - sample_count
    return attraction[:, :3], repulsion[:, :3] * (sample_count / weight_sum)
