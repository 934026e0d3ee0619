"""Haar wavelet sketching (Appendix D.2 of the GRAB-MDM paper)."""

import numpy as np
import pywt


def build_haar_sketch(centred: np.ndarray, coefficient_count: int) -> np.ndarray:
    """Build the projection onto the Haar wavelets whose coefficients have the most variance.

    The columns are zero-padded to a power of two, which keeps the transform orthogonal.

    Parameters
    ----------
    centred : ndarray of shape (n_samples, n_features)
    coefficient_count : int

    Returns
    -------
    ndarray of shape (n_features, n_selected)
        `n_selected` is `coefficient_count`, or fewer if fewer coefficients vary.
    """
    feature_count = centred.shape[1]
    padded = np.pad(
        centred, ((0, 0), (0, 2 ** int(np.ceil(np.log2(feature_count))) - feature_count))
    )
    levels = pywt.wavedec(padded, "haar", axis=1)
    energies = np.concatenate([np.sum(level**2, axis=0) for level in levels])
    selected_indices = np.argsort(-energies, kind="stable")[
        : min(coefficient_count, np.count_nonzero(energies))
    ]
    selection_matrix = np.zeros((len(selected_indices), len(energies)))
    selection_matrix[np.arange(len(selected_indices)), selected_indices] = 1
    level_boundaries = np.cumsum([level.shape[1] for level in levels])[:-1]
    return pywt.waverec(np.split(selection_matrix, level_boundaries, axis=1), "haar", axis=1)[
        :, :feature_count
    ].T.copy()
