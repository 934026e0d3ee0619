"""Detection of isolated samples that dominate an axis, and so compress all others in a plot."""

import numpy as np

from grabmdm_core import constants
from grabmdm_core.embedding.dimension import compute_multiscale_weights

_MIN_SAMPLE_FRACTION = 0.05  # of an axis's sum of squares, for one sample
_MIN_TOTAL_FRACTION = 0.5  # of it, for all stray samples together
# A stray sample's deviation exceeds this multiple of a quantile of all deviations. For a Gaussian,
# that is 6.6 standard deviations.
_MIN_DEVIATION_RATIO, _DEVIATION_QUANTILE = 4.0, 0.9
_MIN_WEIGHT_RATIO = 0.2  # of an axis's multiscale weight to the first axis's
_GROUP_RADIUS = 0.5  # as a fraction of a sample's distance from the median


def find_stray_samples(coordinates: np.ndarray) -> dict[int, np.ndarray]:
    """Find the axes whose variance comes mostly from a few isolated samples.

    A rare group can dominate an axis too, but its members lie together. A sample is therefore not
    stray if it is one of at least `constants.MIN_PIECE_SIZE` at about the same position.

    Parameters
    ----------
    coordinates : ndarray of shape (n_samples, n_axes)
        The result does not depend on the scale of an axis.

    Returns
    -------
    dict of int to ndarray
        The row indices of the stray samples, the farthest first, by the index of each such axis.
    """
    deviations = coordinates - np.median(coordinates, axis=0)
    deviations /= np.maximum(np.abs(deviations).max(axis=0), 1e-300)  # prevents underflow
    deviations /= np.maximum(np.linalg.norm(deviations, axis=0), 1e-300)

    def is_isolated(row: int) -> bool:
        distances = np.linalg.norm(deviations - deviations[row], axis=1)
        radius = _GROUP_RADIUS * np.linalg.norm(deviations[row])
        return bool(np.count_nonzero(distances < radius) < constants.MIN_PIECE_SIZE)

    stray_rows = {}
    for axis_index, magnitudes in enumerate(np.abs(deviations).T):
        threshold = max(
            np.sqrt(_MIN_SAMPLE_FRACTION),
            _MIN_DEVIATION_RATIO * np.quantile(magnitudes, _DEVIATION_QUANTILE, method="lower"),
        )
        rows = np.array(
            [row for row in np.flatnonzero(magnitudes > threshold).tolist() if is_isolated(row)],
            int,
        )
        if np.sum(magnitudes[rows] ** 2) > _MIN_TOTAL_FRACTION:
            stray_rows[axis_index] = rows[np.argsort(-magnitudes[rows])]
    return stray_rows


def find_leading_stray_samples(
    vectors: np.ndarray, eigenvalues: np.ndarray
) -> dict[int, np.ndarray]:
    """Apply `find_stray_samples` to axes 1 and 2, ignoring an axis 2 that is much weaker.

    Beside a strong axis 1, such an axis is noise, and samples on it displace no structure.

    Parameters
    ----------
    vectors : ndarray of shape (n_samples, n_axes)
    eigenvalues : ndarray of shape (n_eigenvalues,)
        Descending, without the trivial 1.

    Returns
    -------
    dict of int to ndarray
        As from `find_stray_samples`.
    """
    weights = compute_multiscale_weights(eigenvalues)
    return {
        axis_index: rows
        for axis_index, rows in find_stray_samples(vectors[:, :2]).items()
        if weights[axis_index] >= _MIN_WEIGHT_RATIO * weights[0]
    }
