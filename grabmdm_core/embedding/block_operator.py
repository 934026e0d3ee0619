"""The matrix-free operator of the multi-view random walk (Equations 3 to 6 of the GRAB-MDM paper).

Block (l, j) of the affinity is K_l K_j, and its diagonal blocks are 0. The nK × nK matrix is never
formed: with w_j = K_j v_j, block l of its product with v is K_l (Σ_j w_j − w_l). View weights a
multiply block (l, j) by a_l a_j.

A state of the walk is a sample in a view, so n_states = n_views × n_samples. A partner of view l
is a view j that it shares a block with. n_partners is n_views if `alpha_after` is non-zero, and
otherwise 1, because the partners can then be summed in advance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class WalkOptions:
    """The paper's variants: α-normalisation (Appendix D.1) and the lazy walk (Remark 2.2).

    Attributes
    ----------
    alpha_before : float
        The exponent of the density normalisation of each kernel K_l.
    alpha_after : float
        The exponent of the density normalisation of each product K_l K_j.
    lazy : bool
        Whether the diagonal blocks are K_l K_l instead of 0.
    """

    alpha_before: float = 0.0
    alpha_after: float = 0.0
    lazy: bool = False


@dataclass(frozen=True)
class ViewExtension:
    """The Nyström extension of some functions: one step of the walk from any point in one view.

    Attributes
    ----------
    partner_products : ndarray of shape (n_samples, n_partners, 1 + n_functions)
        The partners' kernels applied to the constant 1, and then to each function.
    densities : ndarray of shape (n_samples, n_views)
        The row sums of every view's kernel. Used only if `alpha` is non-zero.
    alpha : float
        `WalkOptions.alpha_after`.
    """

    partner_products: np.ndarray
    densities: np.ndarray
    alpha: float

    def __call__(self, kernel_rows: np.ndarray) -> np.ndarray:
        """Compute the expected value of each function after one step.

        Parameters
        ----------
        kernel_rows : ndarray of shape (n_points, n_samples)
            The view's kernel between the starting points and the fitted samples.

        Returns
        -------
        ndarray of shape (n_points, n_functions)
        """
        products = self.partner_products
        flattened = products.reshape(len(products), -1).astype(kernel_rows.dtype)
        sums = (kernel_rows @ flattened).astype(float)
        sums = sums.reshape(len(kernel_rows), *products.shape[1:])
        if self.alpha:
            sums *= (kernel_rows @ self.densities)[:, :, None] ** -self.alpha
        sums = sums.sum(axis=1)
        return sums[:, 1:] / sums[:, :1]


class BlockOperator:
    """The block affinity 𝒦 of the multi-view walk, as products with vectors.

    Parameters
    ----------
    kernels : sequence of matrices of shape (n_samples, n_samples)
        One per view. Any symmetric matrix with `shape`, `dtype` and `@` works, also a sparse one.
    walk : WalkOptions
    weights : sequence of float or None, default=None
        One per view; None means all 1. The walk never enters a view of weight 0, but
        `build_extensions` still takes a step from it.
    has_joint_view : bool, default=False
        Whether the last kernel is that of the concatenated views. It stands for several views, so
        its diagonal block is retained.

    Attributes
    ----------
    n_views, n_samples : int
    block_weights : ndarray of shape (n_views, n_views)
        The factor of each block K_l K_j.
    size : int
        The number of states.
    stationary_root : ndarray of shape (n_states, 1)
        The square root of the stationary distribution: the trivial eigenvector of
        D^(−1/2) 𝒦 D^(−1/2), where D holds the row sums of 𝒦.
    """

    def __init__(
        self,
        kernels: Sequence[Any],
        walk: WalkOptions,
        weights: Sequence[float] | None = None,
        has_joint_view: bool = False,
    ) -> None:
        self.kernels, self.walk = kernels, walk
        self.n_views, self.n_samples = len(kernels), kernels[0].shape[0]
        self.size = self.n_views * self.n_samples
        view_indices = range(self.n_views)
        ones = np.ones((self.n_samples, 1), kernels[0].dtype)
        self._weights = np.array(np.ones(self.n_views) if weights is None else weights, ones.dtype)
        self._block_mask = np.ones((self.n_views, self.n_views), ones.dtype)
        if not walk.lazy and np.count_nonzero(self._weights) > 1:
            np.fill_diagonal(self._block_mask, 0)
            self._block_mask[-1, -1] = has_joint_view
        self.block_weights = self._block_mask * np.outer(self._weights, self._weights)
        self._density_weights = [(kernel @ ones) ** -walk.alpha_before for kernel in kernels]
        self._densities = np.hstack([self._apply_kernel(index, ones) for index in view_indices])
        if walk.alpha_after:
            # [l, :, j] scales the rows of block (l, j), and so the columns of block (j, l).
            row_sums = [self._apply_kernel(index, self._densities) for index in view_indices]
            self._pair_weights = np.stack(row_sums) ** -walk.alpha_after * self._block_mask[:, None]
        degrees = self.apply_affinity(np.ones((self.size, 1), ones.dtype))
        self._inverse_sqrt_degrees = np.where(degrees > 0, degrees, np.inf) ** -0.5
        self.stationary_root = np.sqrt(degrees / degrees.sum())

    def _apply_kernel(self, view_index: int, block: np.ndarray) -> np.ndarray:
        """Multiply `block` by one view's kernel, normalised with `alpha_before`."""
        if not self.walk.alpha_before:
            return self.kernels[view_index] @ block
        weights = self._density_weights[view_index]
        return weights * (self.kernels[view_index] @ (weights * block))

    def _apply_partner_kernels(self, vectors: np.ndarray) -> np.ndarray:
        """Apply the factor K_j of each block: (n_views, n_samples, n_partners, n_vectors)."""
        blocks = vectors.reshape(self.n_views, self.n_samples, -1)
        if self.walk.alpha_after:
            weighted_blocks = self._pair_weights[..., None] * blocks[:, :, None, :]
            weighted_blocks *= self._weights[:, None, None, None]
            return self._apply_view_kernels(weighted_blocks).transpose(2, 1, 0, 3)
        products = self._apply_view_kernels(blocks[:, :, None, :])
        # Subtracting w_l from Σ_j w_j would cancel catastrophically: one view's products can be
        # many orders of magnitude above the others'.
        partner_weights = self._block_mask * self._weights
        return (partner_weights @ products.reshape(self.n_views, -1)).reshape(products.shape)

    def _apply_view_kernels(self, blocks: np.ndarray) -> np.ndarray:
        """Multiply `blocks[l]` by K_l for each view l."""
        flattened = blocks.reshape(self.n_views, self.n_samples, -1)
        products = [self._apply_kernel(index, block) for index, block in enumerate(flattened)]
        return np.stack(products).reshape(blocks.shape)

    def apply_affinity(self, vectors: np.ndarray) -> np.ndarray:
        """Multiply by the affinity 𝒦.

        Parameters
        ----------
        vectors : ndarray of shape (n_states, n_vectors)

        Returns
        -------
        ndarray of shape (n_states, n_vectors)
        """
        products = self._apply_view_kernels(self._apply_partner_kernels(vectors))
        if self.walk.alpha_after:
            products = np.sum(products * self._pair_weights[..., None], axis=2)
        products = products.reshape(self.n_views, -1) * self._weights[:, None]
        return products.reshape(self.size, -1)

    def apply_deflated(self, vectors: np.ndarray) -> np.ndarray:
        """Multiply by D^(−1/2) 𝒦 D^(−1/2), deflated by its trivial eigenvector.

        That eigenvector is removed by projection: in a graph with several connected components
        the eigenvalue 1 is repeated, so its index in the spectrum is not fixed.

        Parameters
        ----------
        vectors : ndarray of shape (n_states, n_vectors)

        Returns
        -------
        ndarray of shape (n_states, n_vectors)
        """
        trivial_vector, scaling = self.stationary_root, self._inverse_sqrt_degrees
        product = scaling * self.apply_affinity(scaling * vectors)
        return product - trivial_vector * (trivial_vector.T @ vectors)

    def build_extensions(self, functions: np.ndarray) -> list[ViewExtension]:
        """Build the Nyström extension of `functions` for each view.

        Parameters
        ----------
        functions : ndarray of shape (n_states, n_functions)
            The values of the functions at each state.

        Returns
        -------
        list of ViewExtension
        """
        # With the kernels' dtype: a wider one would copy each kernel matrix.
        columns = np.column_stack([np.ones(self.size), functions]).astype(self._weights.dtype)
        products = self._apply_partner_kernels(columns)
        extensions = []
        for view_index, weights in enumerate(self._density_weights):
            view_products = products[view_index] * weights[:, :, None]
            extensions.append(
                ViewExtension(
                    partner_products=view_products,
                    densities=self._densities * weights,
                    alpha=self.walk.alpha_after,
                )
            )
        return extensions
