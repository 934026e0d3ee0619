"""PCA denoising: the principal components of a view that exceed its noise.

The covariance eigenvalues of white noise follow the Marchenko–Pastur law. Matching its median to
the view's gives the noise variance, and its upper edge bounds the eigenvalues of pure noise. Gavish
and Donoho, "Optimal Shrinkage of Singular Values", give the signal part of a variance above the
edge.
"""

from dataclasses import dataclass

import numpy as np

from grabmdm_core import constants
from grabmdm_core.preprocessing.truncated_pca import (
    PROGRESS_LABEL,
    PrincipalComponents,
    compute_truncated_pca,
)
from grabmdm_core.progress import report_progress

# A full decomposition is as fast if the shorter side is below either of these sizes.
_MIN_TRUNCATED_SIZE = 800
_MIN_TRUNCATED_SIZE_PER_COMPONENT = 20


@dataclass(frozen=True)
class NoiseSpectrum:
    """A view's principal components, with their variances split into signal and noise.

    Attributes
    ----------
    variances : ndarray of shape (min(n_samples - 1, n_features),)
        The variance of each principal component, in descending order. If both sides of the view
        are large, those after the first `n_components` are estimates with an exact sum.
    components : ndarray of shape (n_features, n_components)
        The leading principal components.
    signal_variances : ndarray of shape (n_components,)
        The signal part of each leading variance; 0 at or below the Marchenko–Pastur edge.
    noise_edge : float
        The largest variance expected from pure noise.
    """

    variances: np.ndarray
    components: np.ndarray
    signal_variances: np.ndarray
    noise_edge: float

    @property
    def contrast(self) -> float:
        """The largest variance divided by `noise_edge`: at most about 1 for pure noise."""
        return float(self.variances[0] / self.noise_edge)


def _compute_marchenko_pastur_median(aspect_ratio: float) -> float:
    angles = (np.arange(2000) + 0.5) * np.pi / 2000
    eigenvalues = 1 + aspect_ratio - 2 * np.sqrt(aspect_ratio) * np.cos(angles)
    cumulative_mass = np.cumsum(np.sin(angles) ** 2 / eigenvalues)
    return float(np.interp(0.5, cumulative_mass / cumulative_mass[-1], eigenvalues))


def compute_principal_components(
    centred: np.ndarray, max_components: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute a PCA from the smaller of the two Gram matrices, truncated if that is large.

    Parameters
    ----------
    centred : ndarray of shape (n_samples, n_features)
    max_components : int

    Returns
    -------
    variances : ndarray of shape (min(n_samples - 1, n_features),)
        In descending order. In a truncated PCA, those after the first `n_components` are estimates
        with an exact sum.
    components : ndarray of shape (n_features, n_components)
        `n_components` is the smaller of `max_components` and the numerical rank.
    """
    variances, components, _ = _compute_pca(centred, max_components)
    return variances, components


def _compute_pca(centred: np.ndarray, max_components: int) -> PrincipalComponents:
    min_size = max(_MIN_TRUNCATED_SIZE, _MIN_TRUNCATED_SIZE_PER_COMPONENT * max_components)
    if max_components and min(centred.shape) >= min_size:
        return compute_truncated_pca(centred, max_components) or _compute_full_pca(
            centred, max_components
        )
    return _compute_full_pca(centred, max_components)


def _compute_full_pca(centred: np.ndarray, max_components: int) -> PrincipalComponents:
    sample_count, feature_count = centred.shape
    gram = centred.T @ centred if feature_count <= sample_count else centred @ centred.T
    report_progress(PROGRESS_LABEL, 0.6)
    eigenvalues, components = np.linalg.eigh(gram)
    report_progress(PROGRESS_LABEL, 0.8)
    eigenvalues = np.maximum(
        eigenvalues[::-1][: min(sample_count - 1, feature_count)], 1e-14 * eigenvalues[-1]
    )
    components = components[:, ::-1][
        :, : min(max_components, np.sum(eigenvalues > 1e-12 * eigenvalues[0]))
    ]
    if feature_count > sample_count:
        components = centred.T @ components / np.sqrt(eigenvalues[: components.shape[1]])
    variances = eigenvalues / sample_count
    return PrincipalComponents(
        variances=variances,
        components=np.ascontiguousarray(components),
        median_variance=float(np.median(variances)) if len(variances) else 0.0,
    )


def estimate_noise_spectrum(centred: np.ndarray) -> NoiseSpectrum:
    """Estimate the noise edge and the signal variance of each leading principal component.

    Parameters
    ----------
    centred : ndarray of shape (n_samples, n_features)
        Without missing values.

    Returns
    -------
    NoiseSpectrum
    """
    variances, components, median_variance = _compute_pca(centred, constants.MAX_COMPONENTS)
    short_side, long_side = sorted((len(centred) - 1, centred.shape[1]))
    aspect_ratio = short_side / long_side
    noise_variance = median_variance / _compute_marchenko_pastur_median(aspect_ratio)
    # The largest noise eigenvalue fluctuates around the edge on the Tracy–Widom scale.
    root_sum = np.sqrt(short_side) + np.sqrt(long_side)
    noise_edge = (
        noise_variance
        / long_side
        * (root_sum**2 + 2.5 * root_sum * (short_side**-0.5 + long_side**-0.5) ** (1 / 3))
    )
    # In a narrow view the median variance may be signal, so the noise estimate is reduced.
    noise_variance *= short_side**2 / (short_side**2 + constants.NARROW_VIEW_COLUMNS**2)
    variance_ratios = np.maximum(
        variances[: components.shape[1]] / noise_variance, (1 + np.sqrt(aspect_ratio)) ** 2
    )
    signal_variances = (
        noise_variance
        * np.maximum((variance_ratios - aspect_ratio - 1) ** 2 - 4 * aspect_ratio - 1e-12, 0)
        / variance_ratios
    )
    return NoiseSpectrum(
        variances=variances,
        components=components,
        signal_variances=signal_variances,
        noise_edge=float(noise_edge),
    )
