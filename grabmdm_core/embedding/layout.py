"""The 2-D layout: a blend of an anchored t-SNE and the first two diffusion axes.

This module holds the model, its out-of-sample extension and its quality measures.
`grabmdm_core.multiview.layout.fit_layout` fits it. Landmarks are the samples that the eigenproblem
was solved on.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.embedding.nystrom_extension import ProjectedSamples
from grabmdm_core.numerics.distances import (
    compute_precise_squared_distances,
    compute_squared_distances,
    find_nearest_indices,
    select_spaced_indices,
    split_row_blocks,
)
from grabmdm_core.numerics.tsne import compute_affinities, run_anchored_tsne
from grabmdm_core.progress import limit_blas_threads, map_parallel

_INTERPOLATION_NEIGHBOUR_COUNT = 6  # the landmarks that a new sample is interpolated from
# An axis that varies within one piece is constant in the others. So a fifth of the samples
# also count as dots, if they lie this many times closer together than the median would have to.
_COLLAPSE_RATIO = 20
_MAX_EVALUATED_SAMPLES = 600
_VISUAL_RESOLUTION = 0.24  # the finest visible detail, as a fraction of the layout's radius


@dataclass(frozen=True)
class LayoutInputSpace:
    """The linear map from projected samples to the points whose neighbours the layout preserves.

    Attributes
    ----------
    matrix : ndarray of shape (n_total_features,) or (n_axes, n_axes)
        The scale of each feature if `from_views`; otherwise a matrix applied to the eigenvectors.
    from_views : bool
        Whether the input is the denoised views. Views that are not denoised are represented by
        the eigenvectors, which smooth them.
    """

    matrix: np.ndarray
    from_views: bool

    def compute_points(self, projection: ProjectedSamples) -> np.ndarray:
        """Map samples to the input space.

        Parameters
        ----------
        projection : ProjectedSamples

        Returns
        -------
        ndarray of shape (n_samples, n_input_features)
        """
        if self.from_views:
            return projection.points * self.matrix
        return projection.joint_vectors @ self.matrix


@dataclass(frozen=True)
class LayoutModel:
    """A fitted layout: the sum of a linear term in axes 1 and 2 and an interpolated t-SNE term.

    Attributes
    ----------
    input_space : LayoutInputSpace
    points : ndarray of shape (n_landmarks, n_input_features)
        The landmarks in the input space.
    tsne_coordinates : ndarray of shape (n_landmarks, 2)
        The landmarks' t-SNE term, already multiplied by 1 − `axes_weight`.
    axes_weight : float
        1 if the layout is axes 1 and 2, and 0 if it is the t-SNE alone.
    axes_map : ndarray of shape (2, 2)
        Maps the first two eigenvectors to the linear term.
    reference_space : LayoutInputSpace
        The space in which the layout's quality is measured. It does not depend on m, so that one
        layout gets one rating.
    reference_points : ndarray of shape (n_landmarks, n_reference_features)
        The landmarks in that space.
    """

    input_space: LayoutInputSpace
    points: np.ndarray
    tsne_coordinates: np.ndarray
    axes_weight: float
    axes_map: np.ndarray
    reference_space: LayoutInputSpace
    reference_points: np.ndarray

    def transform(self, projection: ProjectedSamples) -> np.ndarray:
        """Compute layout coordinates. A landmark gets its fitted coordinates.

        Parameters
        ----------
        projection : ProjectedSamples

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        layout = np.zeros((len(projection.points), 2))
        if self.axes_weight:
            layout += projection.mean_vectors[:, :2] @ self.axes_map
        if self.axes_weight < 1:
            new_points = self.input_space.compute_points(projection)
            layout += _interpolate_coordinates(new_points, self.points, self.tsne_coordinates)
        return layout

    def compute_distortion(
        self, projection: ProjectedSamples, layout: np.ndarray, landmark_layout: np.ndarray
    ) -> np.ndarray:
        """Compute the fraction of each sample's neighbours that the layout does not preserve.

        One of the k nearest landmarks in `reference_space` is preserved if it is among the 3k + 1
        nearest in the layout.

        Parameters
        ----------
        projection : ProjectedSamples
        layout : ndarray of shape (n_samples, 2)
            The layout coordinates of `projection`.
        landmark_layout : ndarray of shape (n_landmarks, 2)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        points = self.reference_space.compute_points(projection)
        landmark_count = len(landmark_layout)
        neighbour_count = max(3, min(15, landmark_count // 10))
        max_rank = min(3 * neighbour_count, landmark_count - 1)

        def compute_block_distortion(block: slice) -> np.ndarray:
            neighbour_indices = find_nearest_indices(
                compute_squared_distances(points[block], self.reference_points), neighbour_count
            )
            layout_distances = compute_squared_distances(layout[block], landmark_layout)
            max_distances = np.partition(layout_distances, max_rank, axis=1)[:, [max_rank]]
            neighbour_distances = np.take_along_axis(layout_distances, neighbour_indices, axis=1)
            return np.mean(neighbour_distances > max_distances, axis=1)

        blocks = split_row_blocks(len(points), landmark_count)
        return np.concatenate(map_parallel(compute_block_distortion, blocks, "Checking the layout"))

    def describe_fidelity(self, landmark_layout: np.ndarray, has_stray_samples: bool) -> str:
        """Describe the type of the layout, and how well it preserves pairwise distances.

        Parameters
        ----------
        landmark_layout : ndarray of shape (n_landmarks, 2)
        has_stray_samples : bool
            Whether a few isolated samples dominate axis 1 or 2.

        Returns
        -------
        str
        """
        if self.axes_weight == 1 and has_stray_samples:
            return "The layout is axes 1 and 2, on which stray samples hide the others' structure."
        rows = select_spaced_indices(len(landmark_layout), _MAX_EVALUATED_SAMPLES // 2)
        layout_distances = pdist(landmark_layout[rows])
        correlation = spearmanr(pdist(self.reference_points[rows]), layout_distances)[0]
        if correlation > 0.85:
            rating = "well"
        elif correlation > 0.5:
            rating = "only roughly"
        else:
            rating = "poorly"
        if self.axes_weight == 1:
            summary = "The layout is axes 1 and 2, which hold the structure."
        else:
            summary = (
                "The layout keeps each sample's neighbours, and evens out the sizes of groups."
            )
        return (
            f"{summary} Long distances follow the data {rating} "
            f"(rank correlation {correlation:.2f})."
        )


def compute_relative_decay(
    eigenvalues: np.ndarray, undamped_count: int, step_count: int
) -> np.ndarray:
    """Compute each axis's decay in the walk, relative to that of the last undamped axis.

    Parameters
    ----------
    eigenvalues : ndarray of shape (n_axes,)
        Descending.
    undamped_count : int
        The number of leading axes whose factor is 1.
    step_count : int
        The number of steps of the walk.

    Returns
    -------
    ndarray of shape (n_axes,)
        Factors between 0 and 1.
    """
    reference = max(eigenvalues[min(undamped_count, len(eigenvalues)) - 1], 1e-300)
    return np.clip(eigenvalues / reference, 0, 1) ** step_count


@memoize_stage
@limit_blas_threads()
def compute_tsne_layout(points: np.ndarray, smoothed_points: np.ndarray) -> np.ndarray:
    """Run t-SNE, anchored to the first two principal components of `smoothed_points`.

    The sign of each component is chosen so that it increases with the row index.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        The points whose neighbours are preserved.
    smoothed_points : ndarray of shape (n_samples, n_smoothed_features)

    Returns
    -------
    ndarray of shape (n_samples, 2)
    """
    left_vectors, singular_values, _ = np.linalg.svd(
        smoothed_points - smoothed_points.mean(axis=0), full_matrices=False
    )
    anchor = np.zeros((len(points), 2))
    anchor[:, : len(singular_values)] = left_vectors[:, :2] * singular_values[:2]
    anchor *= np.where(np.arange(len(points)) @ anchor < 0, -1, 1)
    anchor /= max(np.sqrt(anchor.var(axis=0).sum()), 1e-300)
    return run_anchored_tsne(compute_affinities(points - points.mean(axis=0)), anchor)


def compute_axes_sufficiency(
    axes: np.ndarray, tsne_coordinates: np.ndarray, multiscale_coordinates: np.ndarray
) -> float:
    """Score whether axes 1 and 2 display as much of the embedding as the t-SNE does.

    A layout displays the variance of `multiscale_coordinates` that leave-one-out kernel regression
    on it explains, with a bandwidth of `_VISUAL_RESOLUTION`.

    Parameters
    ----------
    axes : ndarray of shape (n_samples, 2)
    tsne_coordinates : ndarray of shape (n_samples, 2)
    multiscale_coordinates : ndarray of shape (n_samples, n_axes)
        The eigenvectors times their multiscale weights.

    Returns
    -------
    float
        From 0, if the t-SNE is needed, to 1, if the axes suffice.
    """
    rows = select_spaced_indices(len(axes), _MAX_EVALUATED_SAMPLES)
    target = multiscale_coordinates[rows] - multiscale_coordinates[rows].mean(axis=0)

    def compute_displayed_variance(layout: np.ndarray) -> float:
        variance = max(layout.var(axis=0).sum(), 1e-300)
        squared_distances = compute_squared_distances(layout[rows]) / variance
        weights = np.exp(-np.minimum(squared_distances / (2 * _VISUAL_RESOLUTION**2), 200))
        np.fill_diagonal(weights, 0)
        residuals = target - weights @ target / weights.sum(axis=1, keepdims=True)
        return 1 - np.sum(residuals**2) / max(np.sum(target**2), 1e-300)

    # If neither layout displays much, as for noise, a few outliers dominate the axes.
    ratio = compute_displayed_variance(axes) / max(
        compute_displayed_variance(tsne_coordinates), constants.LAYOUT_EXPLAINED_VARIANCE_FLOOR
    )
    return float(np.interp(ratio, constants.AXES_SUFFICIENCY_RANGE, (0, 1)))


def score_visible_spread(layout: np.ndarray) -> float:
    """Score whether a layout draws groups as clouds (1) or as dots that hide their samples (0).

    Parameters
    ----------
    layout : ndarray of shape (n_samples, 2)

    Returns
    -------
    float
    """
    points = layout[select_spaced_indices(len(layout), _MAX_EVALUATED_SAMPLES)]
    neighbour_rank = int(np.sqrt(len(points)))
    squared_distances = np.sort(compute_precise_squared_distances(points), axis=1)
    variance = max(points.var(axis=0).sum(), 1e-300)
    low_spread, spread = np.sqrt(
        np.quantile(squared_distances[:, neighbour_rank], [0.2, 0.5]) / variance
    )
    spread = min(spread, _COLLAPSE_RATIO * low_spread)
    return float(np.interp(spread, constants.AXES_SPREAD_RANGE, (0, 1)))


@memoize_stage
def _interpolate_coordinates(
    new_points: np.ndarray, landmark_points: np.ndarray, landmark_coordinates: np.ndarray
) -> np.ndarray:
    """Interpolate from the nearest landmarks; if they form two groups, from the nearer group."""
    centre = landmark_points.mean(axis=0)
    centred_landmarks = (landmark_points - centre).astype(np.float32)
    squared_radius = 0.01 * landmark_coordinates.var(axis=0).sum() + 1e-300

    def interpolate_block(block: slice) -> np.ndarray:
        centred_points = np.clip(new_points[block] - centre, -1e9, 1e9).astype(np.float32)
        neighbour_indices = find_nearest_indices(
            compute_squared_distances(centred_points, centred_landmarks),
            _INTERPOLATION_NEIGHBOUR_COUNT,
        )
        differences = new_points[block, None] - landmark_points[neighbour_indices]
        squared_distances = np.sum(differences**2, axis=2) + 1e-20
        input_weights = (squared_distances.min(axis=1, keepdims=True) / squared_distances) ** 2
        neighbour_coordinates = landmark_coordinates[neighbour_indices]
        nearest_indices = input_weights.argmax(axis=1)
        coordinates = neighbour_coordinates[np.arange(len(nearest_indices)), nearest_indices]
        for _ in range(2):
            layout_distances = np.sum((neighbour_coordinates - coordinates[:, None]) ** 2, axis=2)
            weights = input_weights / (1 + layout_distances / squared_radius) ** 2
            weighted_sums = np.einsum("ij,ijk->ik", weights, neighbour_coordinates)
            coordinates = weighted_sums / weights.sum(axis=1, keepdims=True)
        return coordinates

    blocks = split_row_blocks(len(new_points), len(landmark_points))
    return np.vstack(map_parallel(interpolate_block, blocks, "Interpolating the layout"))
