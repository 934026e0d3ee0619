"""A Gaussian mixture of latent classes shared by all batches, with per-batch proportions.

Centring each batch is correct only if all batches have the same class proportions. Otherwise it
attributes true class differences to the batches. A sample of class k in batch b is therefore
modelled as N(mean of k − offset of b, Σ), and the offsets realign the classes across batches. Luo
and Wei, "Batch Effects Correction with Unknown Subtypes".
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from grabmdm_core.numerics.kmeans import assign_nearest_centre, run_lloyd_iterations
from grabmdm_core.progress import map_parallel

_CLASS_COUNTS = (2, 3, 4, 5, 6, 8, 11)
MIN_CLASS_SIZE = 8
_MAX_ITERATIONS = 40
_PRIOR_SAMPLE_COUNT = 0.5  # Dirichlet prior per class and batch, so that no proportion is 0
_RELATIVE_RIDGE = 0.02  # times the mean variance; regularises the covariance of few samples


@dataclass(frozen=True)
class LatentClassMixture:
    """A Gaussian mixture with one covariance for all classes.

    Attributes
    ----------
    means : ndarray of shape (n_classes, n_components)
    covariance : ndarray of shape (n_components, n_components)
    responsibilities : ndarray of shape (n_samples, n_classes)
        The posterior class probabilities of the training samples.
    log_evidence : float, default=-np.inf
        The approximate log marginal likelihood, for model selection.
    """

    means: np.ndarray
    covariance: np.ndarray
    responsibilities: np.ndarray
    log_evidence: float = -np.inf

    def compute_responsibilities(
        self, points: np.ndarray, proportions: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Compute the posterior class probabilities (the E step).

        Parameters
        ----------
        points : ndarray of shape (n_samples, n_components)
            With their batch offsets added.
        proportions : ndarray of shape (n_classes,) or (n_samples, n_classes)
            The prior class probabilities.

        Returns
        -------
        responsibilities : ndarray of shape (n_samples, n_classes)
        log_likelihood : float
            Up to a constant.
        """
        whitening = np.linalg.inv(np.linalg.cholesky(self.covariance)).T
        points, means = points @ whitening, self.means @ whitening
        log_densities = points @ means.T - np.sum(means**2, axis=1) / 2 + np.log(proportions)
        row_maxima = log_densities.max(axis=1, keepdims=True)
        densities = np.exp(log_densities - row_maxima)
        row_sums = densities.sum(axis=1, keepdims=True)
        log_likelihood = np.sum(np.log(row_sums) + row_maxima) - np.sum(points**2) / 2
        log_likelihood += len(points) * np.log(whitening.diagonal()).sum()
        return densities / row_sums, log_likelihood


def estimate_class_means(
    centred: np.ndarray, responsibilities: np.ndarray, batch_indicators: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the class means and the batch offsets by least squares.

    Parameters
    ----------
    centred : ndarray of shape (n_samples, n_features)
        Centred within each batch.
    responsibilities : ndarray of shape (n_samples, n_classes)
    batch_indicators : ndarray of shape (n_samples, n_batches)
        One-hot encoded batches.

    Returns
    -------
    means : ndarray of shape (n_classes, n_features)
    offsets : ndarray of shape (n_batches, n_features)
        The class means averaged with each batch's class proportions.
    """
    counts = batch_indicators.T @ responsibilities
    proportions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    # A class that occurs in only one batch cannot identify the offset. The ridge then centres that
    # batch.
    normal_matrix = np.diag(counts.sum(axis=0) + 1e-2) - counts.T @ proportions
    means = np.linalg.solve(normal_matrix, responsibilities.T @ centred)
    return means, proportions @ means


def _estimate_proportions(responsibilities: np.ndarray, batch_indicators: np.ndarray) -> np.ndarray:
    counts = batch_indicators.T @ responsibilities + _PRIOR_SAMPLE_COUNT
    return counts / counts.sum(axis=1, keepdims=True)


def fit_mixture(
    points: np.ndarray, batch_indicators: np.ndarray, responsibilities: np.ndarray
) -> LatentClassMixture:
    """Fit the mixture by expectation–maximisation from initial `responsibilities`.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_components)
        Centred within each batch.
    batch_indicators : ndarray of shape (n_samples, n_batches)
    responsibilities : ndarray of shape (n_samples, n_classes)

    Returns
    -------
    LatentClassMixture
    """
    sample_count, component_count = points.shape
    previous_log_likelihood = -np.inf
    ridge = _RELATIVE_RIDGE * points.var(axis=0).mean() * np.eye(component_count)
    for _ in range(_MAX_ITERATIONS):
        means, offsets = estimate_class_means(points, responsibilities, batch_indicators)
        aligned_points = points + batch_indicators @ offsets
        class_sizes = responsibilities.sum(axis=0)
        covariance = (
            aligned_points.T @ aligned_points - means.T * class_sizes @ means
        ) / sample_count + ridge
        mixture = LatentClassMixture(
            means=means, covariance=covariance, responsibilities=responsibilities
        )
        proportions = _estimate_proportions(responsibilities, batch_indicators)
        responsibilities, log_likelihood = mixture.compute_responsibilities(
            aligned_points, batch_indicators @ proportions
        )
        if log_likelihood - previous_log_likelihood < 0.05:
            break
        previous_log_likelihood = log_likelihood
    # The proportions are integrated out, and the means incur the BIC penalty.
    counts = batch_indicators.T @ responsibilities
    prior_counts = counts * 0 + _PRIOR_SAMPLE_COUNT
    posterior_counts = counts + _PRIOR_SAMPLE_COUNT
    proportion_evidence = _compute_log_beta(posterior_counts) - _compute_log_beta(prior_counts)
    log_evidence = (
        log_likelihood
        - np.sum(counts * np.log(proportions))
        + proportion_evidence
        - means.size * np.log(sample_count) / 2
    )
    return replace(mixture, responsibilities=responsibilities, log_evidence=log_evidence)


def _compute_log_beta(counts: np.ndarray) -> float:
    return float(gammaln(counts).sum() - gammaln(counts.sum(axis=1)).sum())


def select_mixture(
    points: np.ndarray, uncentred_points: np.ndarray, batch_indicators: np.ndarray
) -> LatentClassMixture:
    """Fit mixtures with several class counts and initialisations, and return the best.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_components)
        Centred within each batch.
    uncentred_points : ndarray of shape (n_samples, n_components)
        The same samples with their batch means, used only as an alternative initialisation.
    batch_indicators : ndarray of shape (n_samples, n_batches)
        One-hot encoded batches.

    Returns
    -------
    LatentClassMixture
        The mixture with the highest `log_evidence`.
    """

    def fit_candidate(job: tuple[int, np.ndarray, int]) -> LatentClassMixture:
        class_count, initial_points, seed = job
        return fit_mixture(
            points,
            batch_indicators,
            _initialise_responsibilities(initial_points, class_count, seed),
        )

    class_counts = [
        class_count for class_count in _CLASS_COUNTS if class_count * MIN_CLASS_SIZE <= len(points)
    ]
    jobs = [
        (class_count, initial_points, seed)
        for class_count in class_counts
        for initial_points in (points, uncentred_points)
        for seed in (0, 1)
    ]
    mixtures = map_parallel(fit_candidate, [(1, points, 0), *jobs], "Matching the batches")
    return max(mixtures, key=lambda mixture: mixture.log_evidence)


def _initialise_responsibilities(points: np.ndarray, class_count: int, seed: int) -> np.ndarray:
    """Run k-means from quantile bins of the first component (`seed` 0) or from random samples."""
    labels = np.argsort(np.argsort(points[:, 0])) * class_count // len(points)
    if seed:
        centres = points[np.random.default_rng(seed).permutation(len(points))[:class_count]]
        labels = assign_nearest_centre(points, centres)
    labels = run_lloyd_iterations(points, labels)[0]
    return np.eye(labels.max() + 1)[labels]


def compute_new_batch_responsibilities(
    mixture: LatentClassMixture, points: np.ndarray
) -> np.ndarray:
    """Compute the class probabilities of a new batch, with the mixture held fixed.

    The batch's proportions are fitted from several initial values: the training proportions, and
    those proportions enriched in each class. The most likely fit is used.

    Parameters
    ----------
    mixture : LatentClassMixture
    points : ndarray of shape (n_samples, n_components)
        Centred.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
    """
    mean_proportions = mixture.responsibilities.mean(axis=0)
    batch_indicators = np.ones((len(points), 1))

    def fit_proportions(proportions: np.ndarray) -> tuple[np.ndarray, float]:
        for _ in range(_MAX_ITERATIONS):
            responsibilities, log_likelihood = mixture.compute_responsibilities(
                points + proportions @ mixture.means, proportions
            )
            proportions = _estimate_proportions(responsibilities, batch_indicators)[0]
        return responsibilities, log_likelihood

    initial_proportions = [
        mean_proportions,
        *(0.4 * mean_proportions + 0.6 * np.eye(len(mean_proportions))),
    ]
    return max(
        (fit_proportions(start + 1e-9) for start in initial_proportions),
        key=lambda result: result[1],
    )[0]
