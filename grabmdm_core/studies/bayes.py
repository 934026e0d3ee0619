"""The Bayes accuracy of the cluster simulations: an upper bound for every method."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.datasets.simulators import (
    SENSORS,
    SIGNAL_COLUMNS,
    compute_gaussian_quantile,
    compute_uniform_quantile,
)

_QUANTILE_FUNCTIONS = {
    "clusters-uniform": compute_uniform_quantile,
    "clusters-gaussian": compute_gaussian_quantile,
}
_QUADRATURE_NODES = (np.arange(400) + 0.5) / 400


def compute_bayes_accuracy(simulation: str, data: Dataset, noise: Sequence[float]) -> float:
    """Compute the accuracy of the classifier that knows the true class densities.

    Conditional on the cluster, a sample's columns are independent. The density of each is that of
    the signal convolved with the Gaussian noise.

    Parameters
    ----------
    simulation : {"clusters-uniform", "clusters-gaussian"}
    data : Dataset
        The output of `simulate` for `simulation` and `noise`.
    noise : sequence of float
        The noise variance of each view.

    Returns
    -------
    float
    """
    compute_quantile = _QUANTILE_FUNCTIONS[simulation]
    log_likelihoods = np.zeros((len(data.ids), 3))
    for view_index, (name, variance) in enumerate(zip(data.views, noise)):
        observed = data.get_values(name)[:][:, :SIGNAL_COLUMNS]
        grid = np.linspace(observed.min(), observed.max(), 400)
        for cluster in range(3):
            latent = compute_quantile(_QUADRATURE_NODES, np.array(cluster), view_index)
            signal = SENSORS[view_index](latent)
            # The variance floor smooths the discrete nodes into a density if there is no noise.
            log_density = logsumexp(
                -((grid[:, None] - signal) ** 2) / (2 * max(variance, 0.02)), axis=1
            )
            log_likelihoods[:, cluster] += np.interp(observed, grid, log_density).sum(axis=1)
    true_clusters = data.metadata["label"].factorize(sort=True)[0]
    return float(np.mean(log_likelihoods.argmax(axis=1) == true_clusters))
