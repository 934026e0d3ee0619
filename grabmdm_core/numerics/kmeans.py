"""Lloyd's k-means algorithm from initial labels, without randomness or global state."""

import numpy as np

_MAX_ITERATIONS = 30


def run_lloyd_iterations(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Refine cluster labels by Lloyd iterations. Clusters that become empty are dropped.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    labels : int ndarray of shape (n_samples,)
        The initial labels.

    Returns
    -------
    labels : int ndarray of shape (n_samples,)
        Consecutive from 0.
    centres : ndarray of shape (n_clusters, n_features)
    """
    for _ in range(_MAX_ITERATIONS):
        indicators = (np.unique(labels)[:, None] == labels).astype(points.dtype)
        centres = indicators @ points / indicators.sum(axis=1, keepdims=True)
        previous_labels, labels = labels, assign_nearest_centre(points, centres)
        if np.array_equal(labels, previous_labels):
            break
    used_labels, labels = np.unique(labels, return_inverse=True)
    return labels, centres[used_labels]


def assign_nearest_centre(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of each point's nearest centre.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    centres : ndarray of shape (n_clusters, n_features)

    Returns
    -------
    int ndarray of shape (n_samples,)
    """
    return np.argmax(points @ centres.T - np.sum(centres**2, axis=1) / 2, axis=1)
