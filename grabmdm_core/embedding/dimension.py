"""Selection of the embedding dimension m from the eigenvalues, and multiscale axis weights."""

from dataclasses import dataclass

import numpy as np

from grabmdm_core import constants

MIN_EIGENVECTORS = 12  # always computed, so that users can inspect axes beyond m


@dataclass(frozen=True)
class DimensionSelection:
    """The result of a dimension rule: m is the first axis whose score reaches the threshold.

    Attributes
    ----------
    scores : ndarray of shape (n_scores,)
        One score for each leading axis.
    threshold : float
    dimension : int
        The selected m.
    score_name : str
        The axis title for a plot of `scores`.
    rule : str
        A sentence that describes the rule to users.
    """

    scores: np.ndarray
    threshold: float
    dimension: int
    score_name: str
    rule: str


def compute_eigen_ratios(eigenvalues: np.ndarray, min_eigenvalue: float) -> np.ndarray:
    """Divide each eigenvalue by the next.

    Parameters
    ----------
    eigenvalues : ndarray of shape (n_eigenvalues,)
        Descending.
    min_eigenvalue : float
        Eigenvalues that do not exceed it are dropped first.

    Returns
    -------
    ndarray of shape (n_ratios,)
    """
    retained = eigenvalues[eigenvalues > min_eigenvalue]
    return retained[:-1] / retained[1:]


def select_dimension_by_eigen_ratio(eigenvalues: np.ndarray) -> DimensionSelection:
    """Select m at the first eigen-ratio at least halfway from 1 to the largest (Appendix E).

    Parameters
    ----------
    eigenvalues : ndarray of shape (n_eigenvalues,)
        Descending, without the trivial 1.

    Returns
    -------
    DimensionSelection
    """
    ratios = compute_eigen_ratios(eigenvalues, 1e-12)
    threshold = float(1 + ratios.max(initial=1)) / 2
    return DimensionSelection(
        scores=ratios,
        threshold=threshold,
        dimension=1 + int(np.argmax(ratios >= threshold)) if len(ratios) else 1,
        score_name="eigen-ratio (η over the next η)",
        rule="The rule keeps the axes up to the first ratio that reaches the threshold.",
    )


def compute_multiscale_weights(eigenvalues: np.ndarray) -> np.ndarray:
    """Compute η + η² + …, each axis's weight summed over all diffusion times.

    The weights have the soft upper limit `constants.MAX_MULTISCALE_WEIGHT`.

    Parameters
    ----------
    eigenvalues : ndarray of shape (n_eigenvalues,)
        Negative values count as 0.

    Returns
    -------
    ndarray of shape (n_eigenvalues,)
    """
    eigenvalues = np.maximum(eigenvalues, 0)
    return eigenvalues / (1 + 1 / constants.MAX_MULTISCALE_WEIGHT - eigenvalues)


def select_dimension_by_energy(eigenvalues: np.ndarray) -> DimensionSelection:
    """Select m from the cumulative fraction of the squared multiscale weights.

    This is the rule for local bandwidths, whose eigenvalues cluster near 1 without a clear
    spectral gap. Its scores are smooth in the eigenvalues, so m changes by one axis at a time.

    Parameters
    ----------
    eigenvalues : ndarray of shape (n_eigenvalues,)
        Descending, without the trivial 1.

    Returns
    -------
    DimensionSelection
    """
    energies = compute_multiscale_weights(eigenvalues) ** 2
    cumulative_fractions = np.cumsum(energies) / max(energies.sum(), 1e-300)
    dimension = 1 + int(np.sum(cumulative_fractions < constants.RETAINED_ENERGY_FRACTION))
    return DimensionSelection(
        scores=cumulative_fractions,
        threshold=constants.RETAINED_ENERGY_FRACTION,
        dimension=min(max(dimension, 3), len(eigenvalues)),
        score_name="cumulative fraction of distances",
        rule="The rule keeps the axes that together reach the threshold, and at least three.",
    )
