"""Imputation of missing values by probabilistic PCA, with features for non-random missingness."""

from dataclasses import dataclass, replace

import numpy as np

from grabmdm_core import constants
from grabmdm_core.preprocessing.denoising import NoiseSpectrum, estimate_noise_spectrum
from grabmdm_core.preprocessing.missingness import find_informative_patterns


@dataclass(frozen=True)
class PPCAImputer:
    """A probabilistic PCA imputer.

    A row's missing values are imputed as W (WₒᵀWₒ + I)⁻¹ Wₒᵀ xₒ, where xₒ is its observed part.
    Without any component they are imputed as 0, the column mean.

    Attributes
    ----------
    loadings : ndarray of shape (n_features, n_components)
        W, in units of the noise standard deviation.
    missingness_patterns : ndarray of shape (n_features, n_patterns)
        Weights of the sets of columns whose joint missingness is informative.
    missing_rates : ndarray of shape (n_features,)
        Each column's fraction of missing values.
    """

    loadings: np.ndarray
    missingness_patterns: np.ndarray
    missing_rates: np.ndarray

    @classmethod
    def from_column_means(cls, feature_count: int) -> "PPCAImputer":
        """Create an imputer without components, which imputes the column means.

        Parameters
        ----------
        feature_count : int

        Returns
        -------
        PPCAImputer
        """
        return cls(
            loadings=np.zeros((feature_count, 0)),
            missingness_patterns=np.zeros((feature_count, 0)),
            missing_rates=np.zeros(feature_count),
        )

    @classmethod
    def fit(cls, centred: np.ndarray) -> tuple["PPCAImputer", NoiseSpectrum]:
        """Fit the loadings and the missingness patterns.

        Parameters
        ----------
        centred : ndarray of shape (n_samples, n_features)
            NaN marks a missing value.

        Returns
        -------
        imputer : PPCAImputer
        noise_spectrum : NoiseSpectrum
            Equal to the view's noise spectrum if no value is missing.
        """
        missing_mask = np.isnan(centred)
        zero_filled, observed_fractions = centred, np.ones((len(centred), 1))
        if has_missing_values := missing_mask.any():
            observed_fractions = np.maximum(
                1 - missing_mask.mean(axis=1, keepdims=True), 1 / missing_mask.shape[1]
            )
            # Dividing by √observed_fractions equalises the noise variance across rows.
            zero_filled = np.where(missing_mask, 0, centred) / np.sqrt(observed_fractions)
        noise_spectrum = estimate_noise_spectrum(zero_filled)
        signal_variances = noise_spectrum.signal_variances[: constants.IMPUTATION_COMPONENTS]
        noise_variance = (
            noise_spectrum.variances.sum() - signal_variances.sum()
        ) / missing_mask.shape[1]
        loadings = noise_spectrum.components[:, : len(signal_variances)] * np.sqrt(
            signal_variances / (noise_variance * observed_fractions.mean())
        )
        imputer = replace(cls.from_column_means(centred.shape[1]), loadings=loadings)
        if has_missing_values:
            pattern_scale = constants.MISSINGNESS_PATTERN_SCALE * np.median(
                np.nanstd(centred, axis=0)
            )
            patterns = find_informative_patterns(zero_filled, missing_mask, noise_spectrum)
            imputer = replace(
                imputer,
                missingness_patterns=pattern_scale * patterns,
                missing_rates=missing_mask.mean(axis=0),
            )
        return imputer, noise_spectrum

    def impute_rows(self, centred: np.ndarray) -> np.ndarray:
        """Impute the missing values, and append one column per missingness pattern.

        Parameters
        ----------
        centred : ndarray of shape (n_samples, n_features)
            NaN marks a missing value. Overwritten.

        Returns
        -------
        ndarray of shape (n_samples, n_features + n_patterns)
        """
        missing_mask = np.isnan(centred)
        incomplete_rows, rank = np.flatnonzero(missing_mask.any(axis=1)), self.loadings.shape[1]
        if len(incomplete_rows):
            centred[missing_mask] = 0
        if len(incomplete_rows) and rank:
            outer_products = np.einsum("ij,ik->ijk", self.loadings, self.loadings).reshape(
                -1, rank**2
            )
            precisions = (~missing_mask[incomplete_rows] @ outer_products).reshape(
                -1, rank, rank
            ) + np.eye(rank)
            scores = np.linalg.solve(
                precisions, (centred[incomplete_rows] @ self.loadings)[..., None]
            )
            centred[incomplete_rows] += missing_mask[incomplete_rows] * (
                scores[..., 0] @ self.loadings.T
            )
        if not self.missingness_patterns.shape[1]:
            return centred
        return np.hstack([centred, (missing_mask - self.missing_rates) @ self.missingness_patterns])
