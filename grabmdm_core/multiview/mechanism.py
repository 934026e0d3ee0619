"""The explicit matrices of the multi-view walk, and simulated paths, for teaching on small data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grabmdm_core.errors import InputError
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.distances import compute_squared_distances

_MAX_STATES = 4000  # rows of the dense block matrix


@dataclass(frozen=True)
class Mechanism:
    """The dense matrices of a fitted walk, with the samples in the data's order.

    A *state* is a sample in a view. Its index is view_index × n_samples + sample_index. In the
    default method, the joint view is the last of n_views.

    Attributes
    ----------
    distances : ndarray of shape (n_views, n_samples, n_samples)
        The Euclidean distances in each preprocessed view.
    kernels : ndarray of shape (n_views, n_samples, n_samples)
    block_matrix : ndarray of shape (n_states, n_states)
        Block (l, j) is K_l K_j times its weight.
    block_weights : ndarray of shape (n_views, n_views)
        In the published algorithm, 1 off the diagonal and 0 on it.

    Examples
    --------
    >>> from grabmdm_core import GRABMDM, simulate
    >>> walk = Mechanism.of(GRABMDM().fit(simulate("rings", n=60)).fit_)
    >>> walk.kernels.shape, walk.block_matrix.shape, round(float(walk.chances(0, 5).sum()), 6)
    ((3, 60, 60), (180, 180), 1.0)
    """

    distances: np.ndarray
    kernels: np.ndarray
    block_matrix: np.ndarray
    block_weights: np.ndarray

    @classmethod
    def of(cls, fit: FittedMap) -> "Mechanism":
        """Build the matrices of a fit.

        Parameters
        ----------
        fit : FittedMap
            `GRABMDM.fit_`.

        Returns
        -------
        Mechanism

        Raises
        ------
        InputError
            If there are more than 4,000 states, or the fit was not solved on every sample.
        """
        if len(fit.rows) < len(fit.order) or len(fit.rows) * len(fit.view_names) > _MAX_STATES:
            raise InputError(
                f"The block matrix is limited to {_MAX_STATES:,} samples × views, with no "
                f"duplicate or empty samples; fit has {len(fit.view_names)} views and was solved "
                f"on {len(fit.rows):,} of {len(fit.order):,} samples. Use fewer samples."
            )
        order = np.argsort(fit.rows)
        kernel_set, matrices = fit.kernel.build_kernels(fit.geometry)
        kernels = np.array([matrix[order][:, order] for matrix in matrices], float)
        operator = kernel_set.build_operator(list(kernels), fit.method.walk)
        view_points = [*fit.geometry.points, fit.geometry.joint_points][: len(kernels)]
        return cls(
            distances=np.sqrt([compute_squared_distances(points[order]) for points in view_points]),
            kernels=kernels,
            block_matrix=operator.apply_affinity(np.eye(operator.size)),
            block_weights=operator.block_weights,
        )

    @cached_property
    def transitions(self) -> np.ndarray:
        """The transition matrix: `block_matrix` with each row divided by its sum."""
        return self.block_matrix / np.maximum(self.block_matrix.sum(axis=1, keepdims=True), 1e-300)

    def chances(self, state: int, steps: int) -> np.ndarray:
        """Compute the probability distribution of the walk after some steps.

        Parameters
        ----------
        state : int
            The index of the initial state.
        steps : int
            The number of steps.

        Returns
        -------
        ndarray of shape (n_views, n_samples)
        """
        probabilities = np.eye(1, len(self.transitions), state)[0]
        for _ in range(steps):
            probabilities = probabilities @ self.transitions
        return probabilities.reshape(len(self.kernels), -1)

    def walkers(self, state: int, count: int, steps: int, seed: int = 0) -> np.ndarray:
        """Simulate paths of the walk.

        A step has three moves: to a neighbour, to that same sample in another view, and to a
        neighbour in that view.

        Parameters
        ----------
        state : int
            The index of the initial state.
        count : int
            The number of paths.
        steps : int
            The number of steps.
        seed : int, default=0

        Returns
        -------
        ndarray of int of shape (1 + 3 * steps, count)
            The initial state, and the state after each move.
        """
        rng = np.random.default_rng(seed)
        sample_count = self.kernels.shape[1]

        def draw_indices(weights: np.ndarray) -> np.ndarray:
            cumulative = np.cumsum(weights.reshape(count, -1), axis=1)
            return np.sum(cumulative < rng.random((count, 1)) * cumulative[:, -1:], axis=1)

        path, degrees = [np.full(count, state)], self.kernels.sum(axis=2)
        for _ in range(steps):
            source_views, source_samples = np.divmod(path[-1], sample_count)
            view_weights = self.block_weights[source_views]
            # A neighbour's weight is its kernel value in the source view times its degree in the
            # target view.
            kernel_rows = self.kernels[source_views, source_samples]
            middle_states = draw_indices(kernel_rows[:, None] * degrees * view_weights[..., None])
            target_views, middle_samples = np.divmod(middle_states, sample_count)
            target_samples = draw_indices(self.kernels[target_views, middle_samples])
            path += [
                source_views * sample_count + middle_samples,
                middle_states,
                target_views * sample_count + target_samples,
            ]
        return np.array(path)
