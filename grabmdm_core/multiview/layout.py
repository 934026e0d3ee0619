"""Fitting of the 2-D layout, `GRABMDM.layout_`.

The layout is axes 1 and 2 if they display as much as a t-SNE does. Otherwise it is a t-SNE of the
concatenated views. Between the two cases it is a blend, so that it is continuous in the data.
"""

import numpy as np
from scipy.linalg import orthogonal_procrustes, polar

from grabmdm_core import constants
from grabmdm_core.embedding.dimension import compute_multiscale_weights
from grabmdm_core.embedding.layout import (
    LayoutInputSpace,
    LayoutModel,
    compute_axes_sufficiency,
    compute_relative_decay,
    compute_tsne_layout,
    score_visible_spread,
)
from grabmdm_core.multiview.pipeline import FittedMap

_ANCHOR_STEP_COUNT = 8  # steps of the walk, which unroll a curled manifold in the t-SNE anchor


def _build_smoothed_space(
    loadings: np.ndarray, eigenvalues: np.ndarray, dimension: int
) -> LayoutInputSpace:
    """Return the views as the axes reconstruct them, with the axes beyond `dimension` damped."""
    damped_loadings = compute_relative_decay(eigenvalues, dimension, 1)[:, None] * loadings
    variances, components = np.linalg.eigh(damped_loadings @ damped_loadings.T)
    return LayoutInputSpace(
        components * np.sqrt(variances.clip(0) / variances.sum()), from_views=False
    )


def fit_layout(fit: FittedMap) -> LayoutModel:
    """Fit the layout to the landmarks, `fit.rows`.

    Parameters
    ----------
    fit : FittedMap

    Returns
    -------
    LayoutModel
    """
    landmarks = fit.projection.select_rows(fit.rows)
    vectors = landmarks.joint_vectors
    eigenvalues = fit.spectrum.eigenvalues[: vectors.shape[1]]
    joint_points = fit.geometry.joint_points
    loadings = vectors.T @ joint_points / len(joint_points)
    if landmarks.points.shape[1]:
        feature_scales = [
            np.full(view.shape[1], np.sqrt(weight / view.var(axis=0).sum()))
            for view, weight in zip(fit.geometry.points, fit.geometry.joint_weights)
        ]
        input_space = LayoutInputSpace(np.concatenate(feature_scales), from_views=True)
        reference_space = input_space
    else:
        input_space = _build_smoothed_space(loadings, eigenvalues, fit.dimension)
        # The rule's dimension, and only the axes that are solved for any m.
        rule_dimension = fit.dimension_selection.dimension
        is_always_solved = np.arange(len(loadings)) < fit.tree_axis_count
        reference_space = _build_smoothed_space(
            is_always_solved[:, None] * loadings,
            eigenvalues,
            min(rule_dimension, fit.tree_axis_count),
        )
    reference_points = reference_space.compute_points(landmarks)
    points, axes_map = input_space.compute_points(landmarks), np.diag(fit.axis_weights[:2])
    # The paper's wide kernels approximate a linear projection, which t-SNE should not fragment
    # because of a third axis.
    if fit.dimension <= (2 if input_space.from_views else 3):
        return LayoutModel(
            input_space=input_space,
            points=points,
            tsne_coordinates=np.zeros((len(points), 2)),
            axes_weight=1.0,
            axes_map=axes_map,
            reference_space=reference_space,
            reference_points=reference_points,
        )

    anchor_loadings = compute_relative_decay(eigenvalues, 2, _ANCHOR_STEP_COUNT)[:, None] * loadings
    tsne_coordinates = compute_tsne_layout(points, vectors @ anchor_loadings)
    axes = landmarks.mean_vectors[:, :2] @ axes_map
    multiscale_weights = compute_multiscale_weights(eigenvalues)
    # Along a curve, later axes have large weights too, and the first two alone would show false
    # gaps. The median is the level of the axes that are noise.
    first_excess, _, third_excess = (multiscale_weights - np.median(multiscale_weights))[:3]
    third_axis_ratio = third_excess / max(first_excess, 1e-300)
    axes_weight = float(np.interp(third_axis_ratio, constants.THIRD_AXIS_RATIO_RANGE, (1, 0)))
    if axes_weight:
        multiscale_coordinates = vectors * multiscale_weights
        axes_weight *= compute_axes_sufficiency(axes, tsne_coordinates, multiscale_coordinates)
        axes_weight *= score_visible_spread(axes)
    tsne_norm = max(np.linalg.norm(tsne_coordinates), 1e-300)
    tsne_coordinates = tsne_coordinates * np.linalg.norm(axes) / tsne_norm
    # The blend is computed in the frame of the axes, and is rotated back towards the frame of the
    # t-SNE as `axes_weight` decreases.
    alignment = orthogonal_procrustes(tsne_coordinates, axes)[0]
    rotation = polar((1 - axes_weight) * alignment.T + axes_weight * np.eye(2))[0]
    return LayoutModel(
        input_space=input_space,
        points=points,
        tsne_coordinates=(1 - axes_weight) * tsne_coordinates @ alignment @ rotation,
        axes_weight=axes_weight,
        axes_map=axes_weight * axes_map @ rotation,
        reference_space=reference_space,
        reference_points=reference_points,
    )
