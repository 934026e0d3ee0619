"""Bias-corrected distance correlation, a measure of dependence between two views.

Székely and Rizzo, "Partial Distance Correlation with Methods for Dissimilarities". Its expectation
is 0 for independent views, whatever structure each has, and it detects nonlinear dependence.
"""

import numpy as np

from grabmdm_core.numerics.distances import compute_squared_distances


def compute_u_centred_distances(points: np.ndarray, present_mask: np.ndarray) -> np.ndarray:
    """Compute the U-centred distance matrix, scaled to unit Frobenius norm.

    The inner product of two such matrices is the distance correlation of their views.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    present_mask : bool ndarray of shape (n_samples,)
        Pairs with an absent sample are set to 0, and do not contribute to inner products.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)
    """
    sample_count = max(int(present_mask.sum()), 3)
    distances = np.sqrt(compute_squared_distances(points.astype(np.float32)))
    pair_mask = np.outer(present_mask, present_mask)
    np.fill_diagonal(pair_mask, False)
    distances *= pair_mask
    margins = distances.sum(axis=0) / np.float32(sample_count - 2)
    distances += margins.sum() / np.float32(sample_count - 1) - margins - margins[:, None]
    distances *= pair_mask
    return distances / max(np.linalg.norm(distances), np.float32(1e-30))


def compute_distance_correlations(centred_distances: list[np.ndarray]) -> np.ndarray:
    """Compute the distance correlation of every pair of views.

    Parameters
    ----------
    centred_distances : list of ndarray of shape (n_samples, n_samples)
        One matrix per view, from `compute_u_centred_distances`.

    Returns
    -------
    ndarray of shape (n_views, n_views)
    """
    flattened = np.stack(centred_distances).reshape(len(centred_distances), -1)
    return (flattened @ flattened.T).astype(float)
