"""The agreement between two embeddings of the same samples."""

import numpy as np
from scipy.spatial.distance import pdist

MAX_COMPARED_SAMPLES = 200  # their 19,900 pairs determine a correlation well enough


def compute_map_agreement(first: np.ndarray, second: np.ndarray) -> float:
    """Compute the correlation of all pairwise distances, which no rotation changes.

    Parameters
    ----------
    first, second : ndarray of shape (n_samples, n_axes)
        Their numbers of axes may differ.

    Returns
    -------
    float
    """
    first_distances, second_distances = (
        (distances := pdist(points)) / max(distances.mean(), 1e-300) - 1
        for points in (first, second)
    )
    norm_product = np.linalg.norm(first_distances) * np.linalg.norm(second_distances)
    return float(first_distances @ second_distances / max(norm_product, 1e-300))
