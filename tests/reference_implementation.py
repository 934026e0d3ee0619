"""Dense reference implementation of the two papers, sharing no code with the product."""

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

DEFAULT_GRID = np.geomspace(0.001, 0.5, 20)


def compute_view_kernel(view, percentile, c, profile=lambda u: np.exp(-u)):
    pair_distances = pdist(view, "sqeuclidean")
    return profile(squareform(pair_distances) / (c * np.quantile(pair_distances, percentile)))


def compute_block_affinity(kernels, alpha_before=0, alpha_after=0, lazy=False):
    def normalise_kernel(matrix, alpha):
        return matrix / np.outer(matrix.sum(1), matrix.sum(0)) ** alpha if alpha else matrix

    kernels = [normalise_kernel(kernel, alpha_before) for kernel in kernels]
    return np.block(
        [
            [
                normalise_kernel(row_kernel @ column_kernel, alpha_after)
                if lazy or row_kernel is not column_kernel
                else np.zeros_like(row_kernel)
                for column_kernel in kernels
            ]
            for row_kernel in kernels
        ]
    )


def symmetrise_affinity(affinity):
    sqrt_degrees = np.sqrt(affinity.sum(1))
    return affinity / sqrt_degrees / sqrt_degrees[:, None]


def compute_embedding(kernels, m, time, **affinity_options):
    """Return the eigenvalues and the per-view embeddings of Equation 7."""
    affinity = compute_block_affinity(kernels, **affinity_options)
    eigenvalues, eigenvectors = np.linalg.eigh(symmetrise_affinity(affinity))
    stationary = affinity.sum(1) / affinity.sum()
    eigenvalues, eigenvectors = (
        eigenvalues[::-1],
        eigenvectors[:, ::-1] / np.sqrt(stationary)[:, None],
    )
    return eigenvalues, (eigenvectors[:, 1 : m + 1] * eigenvalues[1 : m + 1] ** time).reshape(
        len(kernels), -1, m
    )


def choose_percentile(view, candidates):
    pair_distances = pdist(view, "sqeuclidean")
    squared_distances, max_rank, counts = squareform(pair_distances), int(np.sqrt(len(view))), []
    for bandwidth in np.quantile(pair_distances, candidates):
        eigenvalues = np.linalg.eigvalsh(np.exp(-squared_distances / bandwidth))[::-1]
        ratios = eigenvalues[:max_rank] / eigenvalues[1 : max_rank + 1]
        counts.append(1 + np.flatnonzero(ratios >= 1 + (ratios[1:].max() - 1) / 2).max())
    return candidates[np.flatnonzero(counts == np.max(counts))[-1]]


def scan_bandwidths(views, percentiles, grid):
    """Return the spectral distances, the valid grid indices and Algorithm 1's selected index."""
    sample_count = len(views[0])
    pair_distances = [pdist(view, "sqeuclidean") for view in views]
    scaled_distances = [
        squareform(view_distances) / np.quantile(view_distances, percentile)
        for view_distances, percentile in zip(pair_distances, percentiles, strict=True)
    ]
    spectra = []
    for c in grid:
        # Kernel values below e^−200 change nothing, but subnormal numbers would slow this unfairly.
        kernels = [
            np.exp(-np.minimum(view_distances / c, 200)) for view_distances in scaled_distances
        ]
        spectra.append(
            np.linalg.eigvalsh(symmetrise_affinity(compute_block_affinity(kernels)))[::-1][
                :sample_count
            ]
        )
    distances = squareform(pdist(spectra, "sqeuclidean"))
    valid_indices = np.flatnonzero(np.array(spectra)[:, int(np.sqrt(sample_count)) - 1] <= 0.9)
    valid_distances = distances[np.ix_(valid_indices, valid_indices)]
    neighbour_counts = (valid_distances < np.quantile(squareform(valid_distances), 0.1)).sum(1)
    return distances, valid_indices, valid_indices[neighbour_counts == neighbour_counts.max()][-1]


def fit_automatic(views, grid=DEFAULT_GRID):
    percentiles = [choose_percentile(view, np.linspace(0.05, 0.95, 10)) for view in views]
    distances, _, selected_index = scan_bandwidths(views, percentiles, grid)
    c = grid[selected_index]
    kernels = [
        compute_view_kernel(view, percentile, c)
        for view, percentile in zip(views, percentiles, strict=True)
    ]
    return percentiles, c, compute_embedding(kernels, 3, 1), distances


def compute_diffusion_kernel(x, y, samples, epsilon):
    """Evaluate Definition 2.1 of the second paper."""

    def compute_gaussian_kernel(a, b):
        return np.exp(-cdist(a, b, "sqeuclidean") / (4 * epsilon))

    def compute_density_corrected_kernel(a, b):
        return compute_gaussian_kernel(a, b) / np.outer(
            compute_gaussian_kernel(a, samples).mean(1), compute_gaussian_kernel(b, samples).mean(1)
        )

    degrees = [compute_density_corrected_kernel(points, samples).mean(1) for points in (x, y)]
    return compute_density_corrected_kernel(x, y) / np.sqrt(np.outer(*degrees))


def compute_heat_kernel(samples, sources, targets, epsilon, time):
    """Evaluate Equation 15 of the second paper."""
    sample_count = len(samples)
    eigenvalues, eigenvectors = np.linalg.eigh(
        compute_diffusion_kernel(samples, samples, samples, epsilon) / sample_count
    )
    eigenvalues, eigenvectors = (
        eigenvalues[eigenvalues > 1e-13],
        eigenvectors[:, eigenvalues > 1e-13] * np.sqrt(sample_count),
    )
    target_eigenfunctions, source_eigenfunctions = (
        compute_diffusion_kernel(points, samples, samples, epsilon)
        @ eigenvectors
        / (sample_count * eigenvalues)
        for points in (targets, sources)
    )
    return target_eigenfunctions * eigenvalues ** (time / epsilon) @ source_eigenfunctions.T
