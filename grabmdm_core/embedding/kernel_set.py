"""The fitted kernels of all views, and their evaluation at new points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from grabmdm_core.embedding.block_operator import BlockOperator, WalkOptions
from grabmdm_core.numerics.distances import compute_squared_distances
from grabmdm_core.numerics.kernels import ViewKernel

_MAX_COORDINATE = 1e9  # squared distances must fit in single precision


@dataclass(frozen=True)
class KernelSet:
    """The kernel of each view, and optionally that of the joint view: their concatenation.

    Attributes
    ----------
    distance_scales : sequence of float
        The divisor of each view's squared distances.
    points : sequence of ndarray of shape (n_samples, n_view_features)
        The fitted points, divided by the square root of their view's distance scale.
    view_kernels : sequence of ViewKernel
        The kernel on each view's distances.
    view_weights : sequence of float
        Each view's weight in the walk, at most 1.
    joint_kernel : ViewKernel or None
        The kernel on the joint view's distances.
    joint_weights : sequence of float
        The joint view's squared distances are the sum of the views' with these weights.
    """

    distance_scales: Sequence[float]
    points: Sequence[np.ndarray]
    view_kernels: Sequence[ViewKernel]
    view_weights: Sequence[float]
    joint_kernel: ViewKernel | None = None
    joint_weights: Sequence[float] = ()

    def build_operator(self, matrices: Sequence[np.ndarray], walk: WalkOptions) -> BlockOperator:
        """Build the operator of the walk. The joint view weighs as much as all others together.

        Parameters
        ----------
        matrices : sequence of ndarray of shape (n_samples, n_samples)
            The kernel matrix of each view, followed by the joint view's if there is one.
        walk : WalkOptions

        Returns
        -------
        BlockOperator
        """
        if self.joint_kernel is None:
            return BlockOperator(matrices, walk, self.view_weights)
        weights = [*self.view_weights, sum(self.view_weights)]
        return BlockOperator(matrices, walk, weights, has_joint_view=True)

    @property
    def bandwidths(self) -> list[np.ndarray]:
        """Each view's ε, of shape (1,) or (n_samples,), in the units of its preprocessed points."""
        return [
            kernel.bandwidths * scale
            for kernel, scale in zip(self.view_kernels, self.distance_scales)
        ]

    def compute_rows(
        self, new_points: Sequence[np.ndarray], view_index: int, dtype: type
    ) -> np.ndarray:
        """Evaluate one kernel between new points and the fitted points.

        Parameters
        ----------
        new_points : sequence of ndarray of shape (n_new_samples, n_view_features)
            The preprocessed points in every view.
        view_index : int
            The index n_views means the joint view.
        dtype : type
            The floating-point type of the distances.

        Returns
        -------
        ndarray of shape (n_new_samples, n_samples)
        """

        def scale_points(index: int) -> np.ndarray:
            points = new_points[index] / np.sqrt(self.distance_scales[index])
            return np.clip(points, -_MAX_COORDINATE, _MAX_COORDINATE)

        if self.joint_kernel is not None and view_index == len(self.points):
            kernel = self.joint_kernel
            new = concatenate_weighted(
                list(map(scale_points, range(view_index))), self.joint_weights
            )
            fitted = concatenate_weighted(self.points, self.joint_weights)
        else:
            kernel = self.view_kernels[view_index]
            new, fitted = scale_points(view_index), self.points[view_index]
        return kernel.compute_rows(
            compute_squared_distances(new.astype(dtype), fitted.astype(dtype))
        )


def concatenate_weighted(points: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """Concatenate views so that squared distances are the weighted sums of the views'.

    Parameters
    ----------
    points : sequence of ndarray of shape (n_samples, n_view_features)
    weights : sequence of float

    Returns
    -------
    ndarray of shape (n_samples, n_total_features)
    """
    return np.hstack([np.sqrt(weight) * view for weight, view in zip(weights, points)])
