"""The registry of baseline methods by name, with the implemented variant and its size limits."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from grabmdm_core.baselines import diffusion, neighbours
from grabmdm_core.baselines.diffusion import ViewArrays
from grabmdm_core.errors import InputError


@dataclass(frozen=True)
class Baseline:
    """A baseline method and its size limits.

    Attributes
    ----------
    embed_function : callable
        Takes the views, the number of components and a seed, and returns the embedding.
    variant : str
        A description of the implemented variant, for users.
    max_samples, max_views : int
        The largest input that it accepts.
    max_inline_samples : int
        The largest sample count for which it takes less than a second.
    """

    embed_function: Callable[[ViewArrays, int, int], np.ndarray]
    variant: str
    max_samples: int = 3000
    max_views: int = 50
    max_inline_samples: int = 1000

    def is_slow(self, n_samples: int) -> bool:
        """Test whether the method accepts `n_samples` but takes more than a second.

        Parameters
        ----------
        n_samples : int

        Returns
        -------
        bool
        """
        return self.max_inline_samples < n_samples <= self.max_samples

    def embed_views(self, views: ViewArrays, n_components: int, seed: int = 0) -> np.ndarray:
        """Embed prepared views.

        Parameters
        ----------
        views : sequence of ndarray of shape (n_samples, n_view_features)
        n_components, seed : int

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Some methods return fewer components.

        Raises
        ------
        InputError
            On any failure. The message names the cause.
        """
        if len(views[0]) > self.max_samples:
            raise InputError(
                f"The data is too large for it: it takes {self.max_samples:,} samples; "
                f"got {len(views[0]):,}."
            )
        if len(views) > self.max_views:
            raise InputError(f"It takes at most {self.max_views} views; got {len(views)}.")
        try:
            with warnings.catch_warnings(action="ignore"):
                embedding = np.array(self.embed_function(views, n_components, seed), float)
        except InputError:
            raise
        except (ValueError, ArithmeticError, RuntimeError, TypeError) as error:
            raise InputError(f"It failed on this data: {error}") from None
        if not np.isfinite(embedding).all():
            raise InputError("It failed on this data: some coordinates are NaN or infinite.")
        return embedding


_ON_CONCATENATED_VIEWS = "on the concatenated views"
BASELINES = {
    "multi-view diffusion maps": Baseline(
        diffusion.embed_multiview_diffusion,
        "The same walk with Lindenbaum's bandwidth: the upper end of the range where the log of "
        "the kernel's sum is linear in log ε.",
    ),
    "fixed bandwidth": Baseline(
        diffusion.embed_fixed_bandwidth,
        "The same walk with ε equal to each view's number of columns.",
    ),
    "equal bandwidth": Baseline(
        diffusion.embed_equal_bandwidth,
        "The same walk with one ε for all views: half the median of their median squared "
        "distances.",
    ),
    "alternating diffusion": Baseline(
        diffusion.embed_alternating_diffusion,
        "One step in each view in turn, with median bandwidths, embedded by diffusion distance.",
    ),
    "all-pairs alternating diffusion": Baseline(
        diffusion.embed_all_pairs_diffusion,
        "Alternating diffusion on every ordered pair of views, concatenated and reduced by PCA.",
        max_views=10,
    ),
    "kernel CCA": Baseline(
        diffusion.embed_kernel_cca,
        "The MAXVAR form, with median bandwidths and a ridge of a tenth of each kernel's largest "
        "eigenvalue.",
    ),
    "nonparametric CCA": Baseline(
        diffusion.embed_nonparametric_cca,
        "Singular vectors of the product of two views' transition matrices (perplexity 30), "
        "averaged.",
        max_views=2,
    ),
    "multi-view t-SNE": Baseline(
        neighbours.embed_multiview_tsne,
        "t-SNE on the views' mean neighbour weights (perplexity 30).",
    ),
    "multi-view LLE": Baseline(
        neighbours.embed_multiview_lle, "LLE on the views' mean weights (15 neighbours)."
    ),
    "multi-view Isomap": Baseline(
        neighbours.embed_multiview_isomap,
        "Isomap on the views' mean geodesic distances (15 neighbours).",
    ),
    "multi-view UMAP": Baseline(
        neighbours.embed_multiview_umap,
        "UMAP's layout of the views' mean fuzzy graph (15 neighbours).",
        max_samples=20_000,
        max_inline_samples=0,  # Numba compiles it on first use
    ),
    "PCA": Baseline(
        neighbours.embed_pca,
        f"scikit-learn's, {_ON_CONCATENATED_VIEWS}.",
        max_samples=1_000_000,
        max_inline_samples=100_000,
    ),
    "diffusion maps": Baseline(
        diffusion.embed_diffusion_maps, f"With the median bandwidth, {_ON_CONCATENATED_VIEWS}."
    ),
    "LLE": Baseline(
        neighbours.embed_lle, f"scikit-learn's, with 15 neighbours, {_ON_CONCATENATED_VIEWS}."
    ),
    "t-SNE": Baseline(
        neighbours.embed_tsne,
        f"scikit-learn's, with perplexity 30, {_ON_CONCATENATED_VIEWS}.",
        max_samples=10_000,
    ),
    "Isomap": Baseline(
        neighbours.embed_isomap, f"scikit-learn's, with 15 neighbours, {_ON_CONCATENATED_VIEWS}."
    ),
    "UMAP": Baseline(
        neighbours.embed_umap,
        f"umap-learn's, with 15 neighbours, {_ON_CONCATENATED_VIEWS}.",
        max_samples=20_000,
        max_inline_samples=0,
    ),
}
