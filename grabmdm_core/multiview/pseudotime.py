"""Diffusion pseudotime: the distance of each sample from a root, along the data manifold.

It is the distance between two samples' walks, summed over all numbers of steps. Haghverdi and
others, "Diffusion Pseudotime Robustly Reconstructs Lineage Branching".

A walk does not cross between disconnected pieces, so a course lies within one piece. The exception
is a chain of pieces, such as the days of a time course, which is followed from centre to centre.
"""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree, shortest_path

from grabmdm_core.cache import memoize_stage
from grabmdm_core.errors import InputError
from grabmdm_core.multiview.cluster_count import (
    compute_joint_principal_coordinates,
    group_connected_clusters,
)
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.distances import (
    compute_squared_distances,
    find_nearest_indices,
    split_row_blocks,
)

_AXIS_COUNT = 10
_MAX_EIGENVALUE = 1 - 1e-6  # a second connected component has η = 1, and so an infinite distance
_NEIGHBOUR_COUNT = 10
_MIN_PIECE_VARIANCE = 0.01  # an axis that varies less within a piece only separates the pieces
_MIN_GAP_WIDTH = 0.15  # in pseudotime, for the samples on either side to be tested for separation
_MIN_CHAIN_LENGTH = 4  # one of three unrelated groups often lies between the other two
_MAX_LINK_RATIO = 2  # a link of a chain is at most this many times the median link
_MIN_DETOUR_RATIO = 1.15  # a piece's two neighbours are farther from each other than from it


@memoize_stage
def _find_connected_pieces(points: np.ndarray) -> np.ndarray:
    """Return the connected component of each point in the nearest-neighbour graph."""
    neighbour_count = 1 + min(_NEIGHBOUR_COUNT, len(points) - 1)
    distances = compute_squared_distances(points.astype(np.float32))
    indices = find_nearest_indices(distances, neighbour_count).ravel()
    graph = csr_array(
        (np.ones(len(indices)), indices, np.arange(0, len(indices) + 1, neighbour_count)),
        distances.shape,
    )
    return connected_components(graph, directed=False)[1]


def _find_chains(centres: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the pieces of each chain, from one end to the other."""
    distances = np.sqrt(compute_squared_distances(centres).clip(0))
    tree = minimum_spanning_tree(np.triu(distances, 1)).toarray()
    if np.count_nonzero(tree) < _MIN_CHAIN_LENGTH - 1:
        return []
    tree[tree > _MAX_LINK_RATIO * np.median(tree[tree > 0])] = 0
    steps, chains = shortest_path(tree, directed=False, unweighted=True), []
    for member_mask in np.unique(np.isfinite(steps), axis=0):
        members = np.flatnonzero(member_mask)
        end = members[steps[members[0], members].argmax()]
        chain = members[np.argsort(steps[end, members])]
        links = distances[chain[:-1], chain[1:]]
        is_between = distances[chain[:-2], chain[2:]] > _MIN_DETOUR_RATIO * np.maximum(
            links[:-1], links[1:]
        )
        is_path = steps[end, chain[-1]] == len(chain) - 1
        if is_path and len(chain) >= _MIN_CHAIN_LENGTH and is_between.all():
            chains.append(chain)
    return chains


def _extend_to_all_samples(fit: FittedMap, landmark_values: np.ndarray) -> np.ndarray:
    """Give each sample the value of its nearest landmark on the diffusion axes."""
    vectors = fit.joint_vectors
    values = np.empty(len(vectors), landmark_values.dtype)
    if len(fit.rows) < len(vectors):
        for block in split_row_blocks(len(vectors), len(fit.rows)):
            distances = compute_squared_distances(vectors[block], vectors[fit.rows])
            values[block] = landmark_values[distances.argmin(axis=1)]
    values[fit.rows] = landmark_values
    return values


def find_courses(fit: FittedMap) -> tuple[np.ndarray, np.ndarray]:
    """Divide the samples into courses, each of which is one piece or a chain of pieces.

    Parameters
    ----------
    fit : FittedMap

    Returns
    -------
    course_codes : int ndarray of shape (n_samples,)
    chain_positions : ndarray of shape (n_samples,)
        The distance along a chain, or NaN for a course of one piece.
    """
    points = compute_joint_principal_coordinates(fit)
    pieces, positions = _find_connected_pieces(points), np.full(len(points), np.nan)
    if not pieces.any():
        return np.zeros(len(fit.joint_vectors), int), np.full(len(fit.joint_vectors), np.nan)
    centres, course_codes = pd.DataFrame(points).groupby(pieces).mean().to_numpy(), pieces.copy()
    for chain in _find_chains(centres):
        course_codes[np.isin(pieces, chain)] = chain[0]
        links = np.diff(centres[chain], axis=0)
        lengths = np.linalg.norm(links, axis=1)
        tangents = np.gradient(centres[chain], axis=0)
        tangents /= np.linalg.norm(tangents, axis=1, keepdims=True)
        for piece, start, tangent in zip(chain, np.append(0, np.cumsum(lengths)), tangents):
            positions[pieces == piece] = (
                start + (points[pieces == piece] - centres[piece]) @ tangent
            )
    return _extend_to_all_samples(fit, course_codes), _extend_to_all_samples(fit, positions)


def compute_pseudotime(fit: FittedMap, root_index: int) -> np.ndarray:
    """Compute the distance from the root, weighting each axis by η + η² + … = η / (1 − η).

    Parameters
    ----------
    fit : FittedMap
    root_index : int
        The row index of the root sample.

    Returns
    -------
    ndarray of shape (n_samples,)
        From 0 at the root to 1 at the farthest sample of its course, and NaN outside that course.
    """
    course_codes, chain_positions = find_courses(fit)
    is_member = course_codes == course_codes[root_index]
    if np.isfinite(chain_positions[root_index]):
        distances = np.abs(chain_positions - chain_positions[root_index])
    else:
        variances = fit.joint_vectors[is_member].var(axis=0)
        is_varying = variances >= _MIN_PIECE_VARIANCE * fit.joint_vectors.var(axis=0)
        axes = np.flatnonzero(is_varying if is_varying.any() else variances >= 0)[:_AXIS_COUNT]
        vectors = fit.joint_vectors[:, axes]
        eigenvalues = np.clip(fit.spectrum.eigenvalues[axes], 0, _MAX_EIGENVALUE)
        differences = (vectors - vectors[root_index]) * eigenvalues / (1 - eigenvalues)
        distances = np.linalg.norm(differences, axis=1)
    return np.where(is_member, distances / max(distances[is_member].max(), 1e-300), np.nan)


def find_continuous_stretch(fit: FittedMap, pseudotime: np.ndarray) -> np.ndarray:
    """Find the largest part of a course that crosses no gap between separate groups.

    A few intermediate samples, such as doublets, can join separate groups into one piece.

    Parameters
    ----------
    fit : FittedMap
    pseudotime : ndarray of shape (n_samples,)
        From `compute_pseudotime`.

    Returns
    -------
    bool ndarray of shape (n_samples,)
        A chain of pieces is kept whole.
    """
    is_member = np.isfinite(pseudotime)
    times = np.sort(pseudotime[fit.rows][is_member[fit.rows]])
    ends = [-1]
    for index in np.flatnonzero(np.diff(times) > _MIN_GAP_WIDTH):
        if min(index - ends[-1], len(times) - 1 - index) >= _NEIGHBOUR_COUNT:
            ends.append(int(index))  # a shorter stretch is untestable, and would join the others
    gap_starts = times[ends[1:]]
    if not len(gap_starts) or np.isfinite(find_courses(fit)[1][is_member]).any():
        return is_member
    labels = np.where(is_member, np.searchsorted(gap_starts, pseudotime), len(gap_starts) + 1)
    groups = group_connected_clusters(fit, labels[fit.rows], labels.max() + 1)[labels]
    return is_member & (groups == np.bincount(groups[is_member]).argmax())


def find_row_index(sample: Any, ids: pd.Index) -> int:
    """Convert a sample id or a row index to a non-negative row index.

    Parameters
    ----------
    sample : str or int
        An integer is an id if it is in `ids`, and otherwise a row index, which may be negative.
    ids : Index of shape (n_samples,)

    Returns
    -------
    int

    Raises
    ------
    InputError
        If `sample` is neither.
    """
    if isinstance(sample, str | Integral) and sample in ids:
        return int(np.argmax(ids == sample))
    if isinstance(sample, Integral) and -len(ids) <= int(sample) < len(ids):
        return int(sample) % len(ids)
    raise InputError(
        f"There is no sample {sample!r}. Give a sample id, or a row from 0 to {len(ids) - 1}."
    )
