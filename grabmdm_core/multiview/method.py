"""`Method`: the complete, immutable configuration of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from grabmdm_core.clustering.clusterers import KMeans, Nested
from grabmdm_core.embedding.bandwidths import Global, Local, Scanned
from grabmdm_core.embedding.block_operator import WalkOptions
from grabmdm_core.numerics.kernels import KernelProfile
from grabmdm_core.preprocessing.preparation import Preparation


@dataclass(frozen=True)
class Method:
    """A fit's `method_`. `GRABMDM(method=...)` runs it again, and `dataclasses.replace` edits it.

    In `method_` every automatic choice is resolved: `weights`, `kernel` and `dimension` are the
    values that the fit used.

    Attributes
    ----------
    preparations : tuple of Preparation
        The preprocessing of each view, in the views' order.
    weights : tuple of float or None
        Each view's relative weight; 0 excludes it. None, also as an entry, means automatic.
    kernel : Local, Global or Scanned
        The bandwidth rule.
    profiles : tuple of KernelProfile
        The kernel profile of each view.
    clusterer : Nested or KMeans
    balanced : bool
        Whether incidental duplicates of a row count once, and rare groups get extra landmarks.
    dimension : int or None, default=None
        The number of axes, m. None selects it from the eigenvalues.
    landmarks : int or "auto", default="auto"
        The maximum number of samples that the eigenproblem is solved on.
    walk : WalkOptions
        `GRABMDM`'s parameters `alpha_before`, `alpha_after` and `lazy`.
    diffusion_time : float, default=1.0
        The exponent t of the eigenvalues in the embedding.
    mirror : tuple of int, default=()
        The axes to negate, counted from 1.
    seed : int, default=0
        `GRABMDM`'s parameter `random_state`.
    """

    preparations: tuple[Preparation, ...]
    weights: tuple[float | None, ...] | None
    kernel: Local | Global | Scanned
    profiles: tuple[KernelProfile, ...]
    clusterer: Nested | KMeans
    balanced: bool
    dimension: int | None = None
    landmarks: int | str = "auto"
    walk: WalkOptions = WalkOptions()
    diffusion_time: float = 1.0
    mirror: tuple[int, ...] = ()
    seed: int = 0

    def select_views(self, view_indices: Sequence[int]) -> "Method":
        """Return the same method for a subset of the views.

        Parameters
        ----------
        view_indices : sequence of int
            An index may be repeated.

        Returns
        -------
        Method
        """

        def select_entries(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(values[index] for index in view_indices)

        kernel = self.kernel
        if kernel.percentiles:
            kernel = replace(kernel, percentiles=select_entries(kernel.percentiles))
        return replace(
            self,
            preparations=select_entries(self.preparations),
            weights=select_entries(self.weights) if self.weights else self.weights,
            kernel=kernel,
            profiles=select_entries(self.profiles),
        )
