"""Kernel bandwidth rules: per sample (`Local`), per view (`Global`) or scanned (`Scanned`)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.embedding.bandwidth_scan import (
    DEFAULT_GRID,
    MAX_GRID_POINTS,
    BandwidthScan,
    ScaleFactorSelection,
    is_collapsed,
    scan_bandwidths,
    select_scale_factor,
)
from grabmdm_core.embedding.block_operator import WalkOptions
from grabmdm_core.embedding.dimension import (
    MIN_EIGENVECTORS,
    select_dimension_by_eigen_ratio,
    select_dimension_by_energy,
)
from grabmdm_core.embedding.kernel_set import KernelSet
from grabmdm_core.embedding.percentiles import (
    CANDIDATE_PERCENTILES,
    PercentileSearch,
    compute_view_scale,
    search_percentiles,
)
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.numerics.distances import compute_squared_distances
from grabmdm_core.numerics.kernels import (
    GlobalKernel,
    KernelProfile,
    LocalKernel,
    compute_kernel_matrix,
)
from grabmdm_core.preprocessing.cross_view_denoising import compute_joint_points
from grabmdm_core.progress import map_parallel

_MAX_DOUBLE_PRECISION_SAMPLES = 1000  # larger kernels use single precision, which halves the time


@dataclass(frozen=True)
class ViewGeometry:
    """The input of kernel construction. Each attribute has one entry per view.

    Attributes
    ----------
    points : sequence of ndarray of shape (n_samples, n_view_features)
        The preprocessed views, with missing views imputed.
    weights : sequence of float
        They sum to 1.
    profiles : sequence of KernelProfile
    noise_variance_ratios : sequence of float
        The noise variance along one principal component, as a fraction of the view's variance.
    """

    points: Sequence[np.ndarray]
    weights: Sequence[float]
    profiles: Sequence[KernelProfile]
    noise_variance_ratios: Sequence[float]

    @property
    def relative_weights(self) -> list[float]:
        """`weights` divided by their maximum."""
        return [weight / max(self.weights) for weight in self.weights]

    @property
    def joint_weights(self) -> list[float]:
        """Each view's fraction of the joint view's variance, by inverse-variance weighting.

        Views that are free of noise keep the proportions of `weights`.
        """
        error_variances = np.add(self.noise_variance_ratios, constants.VIEW_MISMATCH_VARIANCE)
        weights = np.divide(self.weights, error_variances)
        return (weights / weights.sum()).tolist()

    @property
    def joint_points(self) -> np.ndarray:
        """The joint view: the centred, concatenated views, with the variances `joint_weights`."""
        return compute_joint_points(self.points, self.joint_weights)


@dataclass(frozen=True)
class BandwidthSearch:
    """The results of the published searches. An attribute is None if its search did not run.

    Attributes
    ----------
    percentiles : tuple of PercentileSearch or None
        The search for ω in each view.
    scan : BandwidthScan or None
        The spectra over the grid of c.
    selection : ScaleFactorSelection or None
        The c that was selected from `scan`.
    """

    percentiles: tuple[PercentileSearch, ...] | None = None
    scan: BandwidthScan | None = None
    selection: ScaleFactorSelection | None = None

    def list_cautions(self) -> list[str]:
        """Return a caution if an end of the grid limited the choice of c."""
        scan, selection = self.scan, self.selection
        if not (scan and selection and selection.boundary) or len(scan.grid) == 1:
            return []
        grid_end = scan.grid[-1 if selection.boundary == "upper" else 0]
        return [
            f"The stable range lies at the {selection.boundary} boundary of the grid "
            f"({grid_end:.3g}), so c = {selection.c:.3g} depends on where the grid ends."
        ]


@dataclass(frozen=True)
class Local:
    """One bandwidth per sample, calibrated to a perplexity.

    Attributes
    ----------
    neighbours : float or None
        The perplexity, or effective number of neighbours. If None, `fit` derives it from the
        number of samples.
    has_joint_view : bool
        Whether the walk has the concatenated views as one more view.
    """

    neighbours: float | None = None
    has_joint_view: bool = True

    name = "local"
    c = percentiles = None  # defined only for `Global`
    select_dimension = staticmethod(select_dimension_by_energy)

    def count_eigenvalues(self, n_samples: int) -> int:
        """Return the number of eigenvalues that `select_dimension` needs.

        Parameters
        ----------
        n_samples : int

        Returns
        -------
        int
        """
        return max(int(np.sqrt(n_samples)), MIN_EIGENVECTORS)

    def get_tolerances(self, axis_indices: np.ndarray, n_vectors: int) -> np.ndarray:
        """Return the eigensolver's residual tolerance for each axis.

        Later axes get a loose one: their eigenvalues are close, and only their span matters.

        Parameters
        ----------
        axis_indices : ndarray of int of shape (n_axes,)
        n_vectors : int
            Ignored.

        Returns
        -------
        ndarray of shape (n_axes,)
        """
        return np.array([1e-7, 1e-3, 1e-2])[np.minimum(axis_indices // MIN_EIGENVECTORS, 2)]

    def fit(
        self, geometry: ViewGeometry, walk: WalkOptions, seed: int
    ) -> tuple["Local", BandwidthSearch]:
        """Resolve `neighbours`, and limit it to half the number of samples.

        Parameters
        ----------
        geometry : ViewGeometry
        walk : WalkOptions
            Ignored.
        seed : int
            Ignored.

        Returns
        -------
        kernel : Local
        search : BandwidthSearch
            Empty.
        """
        sample_count = len(geometry.points[0])
        default_neighbours = max(
            constants.MIN_NEIGHBOURS, constants.NEIGHBOURS_PER_SQRT_N * sample_count**0.5
        )
        neighbours = min(self.neighbours or round(default_neighbours, 1), sample_count / 2)
        return replace(self, neighbours=neighbours), BandwidthSearch()

    def scale_bandwidth(self, factor: float, sample_fraction: float) -> "Local":
        """Return a copy with `neighbours` scaled for a refit on a subsample.

        Parameters
        ----------
        factor : float
            Multiplies `neighbours`.
        sample_fraction : float
            The fraction of the samples in the refit. Its square root multiplies `neighbours`.

        Returns
        -------
        Local
        """
        neighbours = factor * (self.neighbours or 0) * sample_fraction**0.5
        return replace(self, neighbours=max(neighbours, 2))

    def build_kernels(self, geometry: ViewGeometry) -> tuple[KernelSet, list[np.ndarray]]:
        """Fit a local kernel to each view, and to the joint view if there is one.

        Parameters
        ----------
        geometry : ViewGeometry

        Returns
        -------
        kernels : KernelSet
        matrices : list of ndarray of shape (n_samples, n_samples)
            The kernel matrix of each view, followed by the joint view's.
        """
        view_count = len(geometry.points)
        variances = [float(view.var(axis=0).sum()) or 1.0 for view in geometry.points]
        points = [view / np.sqrt(variance) for view, variance in zip(geometry.points, variances)]

        def fit_kernel(view_index: int) -> tuple[LocalKernel, np.ndarray]:
            if view_index == view_count:
                return fit_joint_kernel(geometry, self.neighbours or 0, geometry.profiles[0])
            return _fit_local_kernel(
                points[view_index],
                self.neighbours or 0,
                geometry.profiles[view_index],
                geometry.noise_variance_ratios[view_index],
            )

        view_indices = range(view_count + self.has_joint_view)
        kernels, matrices = zip(*map_parallel(fit_kernel, view_indices, "Building the kernels"))
        kernel_set = KernelSet(
            distance_scales=variances,
            points=points,
            view_kernels=kernels[:view_count],
            view_weights=geometry.relative_weights,
            joint_kernel=kernels[-1] if self.has_joint_view else None,
            joint_weights=geometry.joint_weights,
        )
        return kernel_set, list(matrices)

    def list_cautions(
        self, eigenvalues: np.ndarray, n_samples: int, search: BandwidthSearch
    ) -> list[str]:
        """Return no cautions: every sample has neighbours, so the walk cannot collapse.

        Parameters
        ----------
        eigenvalues : ndarray of shape (n_eigenvalues,)
        n_samples : int
        search : BandwidthSearch

        Returns
        -------
        list of str
        """
        return []

    def explain_choice(self, search: BandwidthSearch) -> str:
        """Return the sentence for `GRABMDM.reason_`.

        Parameters
        ----------
        search : BandwidthSearch
            Ignored.

        Returns
        -------
        str
        """
        return (
            f"The automatic method: each sample has its own bandwidth, for at least "
            f"{self.neighbours:.3g} neighbours, so that dense and sparse regions are both followed."
        )

    def describe_method(self, search: BandwidthSearch) -> str:
        """Return the sentence on bandwidths for the exported methods text.

        Parameters
        ----------
        search : BandwidthSearch
            Ignored.

        Returns
        -------
        str
        """
        return (
            "Each sample's bandwidth was calibrated to a perplexity of "
            f"{self.neighbours:.3g}, on squared distances less that to its nearest neighbour, and "
            "then raised to a floor for the view, which many samples share: the root mean square "
            "of the calibrated bandwidths plus the residual noise variance. Kernel rows were "
            "normalised to sum to 1, and each kernel was then symmetrised."
        )


@memoize_stage
def fit_joint_kernel(
    geometry: ViewGeometry, neighbours: float, profile: KernelProfile
) -> tuple[LocalKernel, np.ndarray]:
    """Fit the local kernel of the joint view. The walk and the cluster count share it.

    Parameters
    ----------
    geometry : ViewGeometry
    neighbours : float
        The perplexity.
    profile : KernelProfile

    Returns
    -------
    kernel : LocalKernel
    matrix : ndarray of shape (n_samples, n_samples)
    """
    noise_ratio = float(np.dot(np.square(geometry.joint_weights), geometry.noise_variance_ratios))
    return _fit_local_kernel(geometry.joint_points, neighbours, profile, noise_ratio)


def _fit_local_kernel(
    points: np.ndarray, neighbours: float, profile: KernelProfile, noise_variance_ratio: float
) -> tuple[LocalKernel, np.ndarray]:
    """Fit a kernel to points with a total variance of 1, and return it with its matrix."""
    dtype = np.float64 if len(points) <= _MAX_DOUBLE_PRECISION_SAMPLES else np.float32
    squared_distances = compute_squared_distances(points.astype(dtype))
    return LocalKernel.fit(squared_distances, neighbours, profile, noise_variance_ratio)


@dataclass(frozen=True)
class Global:
    """One bandwidth per view: ε = c × h, where h is the ω-quantile of its squared distances.

    Attributes
    ----------
    c : float
        The scale factor.
    percentiles : tuple of float or None
        ω for each view. If None, `fit` selects them by the paper's rule.
    """

    c: float
    percentiles: tuple[float, ...] | None = None

    name = "published"
    select_dimension = staticmethod(select_dimension_by_eigen_ratio)

    def count_eigenvalues(self, n_samples: int) -> int:
        """Return the number of eigenvalues that `select_dimension` needs.

        Parameters
        ----------
        n_samples : int

        Returns
        -------
        int
        """
        return int(np.sqrt(n_samples))

    def get_tolerances(self, axis_indices: np.ndarray, n_vectors: int) -> np.ndarray:
        """Return the eigensolver's residual tolerance for each axis.

        Parameters
        ----------
        axis_indices : ndarray of int of shape (n_axes,)
        n_vectors : int
            The number of leading axes whose eigenvectors are used. They get a tighter tolerance.

        Returns
        -------
        ndarray of shape (n_axes,)
        """
        return np.where(axis_indices < n_vectors, 1e-10, 1e-6)

    def fit(
        self, geometry: ViewGeometry, walk: WalkOptions, seed: int
    ) -> tuple["Global", BandwidthSearch]:
        """Resolve `percentiles`.

        Parameters
        ----------
        geometry : ViewGeometry
        walk : WalkOptions
            Ignored.
        seed : int
            Ignored.

        Returns
        -------
        kernel : Global
        search : BandwidthSearch
        """
        percentiles, searches = _resolve_percentiles(self.percentiles, geometry)
        return Global(self.c, percentiles), BandwidthSearch(percentiles=searches)

    def scale_bandwidth(self, factor: float, sample_fraction: float) -> "Global":
        """Return a copy with `c` scaled for a refit.

        Parameters
        ----------
        factor : float
            Multiplies `c`.
        sample_fraction : float
            Ignored.

        Returns
        -------
        Global
        """
        return replace(self, c=factor * self.c)

    def build_kernels(self, geometry: ViewGeometry) -> tuple[KernelSet, list[np.ndarray]]:
        """Build the kernel of each view. `percentiles` must be resolved.

        Parameters
        ----------
        geometry : ViewGeometry

        Returns
        -------
        kernels : KernelSet
        matrices : list of ndarray of shape (n_samples, n_samples)
        """
        scales = list(map(compute_view_scale, geometry.points, self.percentiles or ()))
        kernels, matrices = build_global_kernels(geometry.points, scales, self.c, geometry.profiles)
        return replace(kernels, view_weights=geometry.relative_weights), matrices

    def list_cautions(
        self, eigenvalues: np.ndarray, n_samples: int, search: BandwidthSearch
    ) -> list[str]:
        """Return a caution if the walk is collapsed, or if c was selected at the grid's boundary.

        Parameters
        ----------
        eigenvalues : ndarray of shape (n_eigenvalues,)
            Descending, without the trivial 1.
        n_samples : int
        search : BandwidthSearch

        Returns
        -------
        list of str
        """
        if is_collapsed(np.append(1, eigenvalues), n_samples):
            return ["The bandwidth is too small: the walk hardly leaves each sample. Raise c."]
        return search.list_cautions()

    def explain_choice(self, search: BandwidthSearch) -> str:
        """Return the sentence for `GRABMDM.reason_`.

        Parameters
        ----------
        search : BandwidthSearch

        Returns
        -------
        str
        """
        if not (search.scan and search.selection):
            source = "as you set it"
        elif len(search.scan.grid) == 1:
            source = "the only value of the grid"
        elif search.selection.boundary:
            source = "as the paper's rule selects it on this grid"
        else:
            source = "where the spectrum is most stable"
        return (
            "The published algorithm: one bandwidth for each view, "
            f"with c = {self.c:.3g}, {source}."
        )

    def describe_method(self, search: BandwidthSearch) -> str:
        """Return the sentence on bandwidths for the exported methods text.

        Parameters
        ----------
        search : BandwidthSearch

        Returns
        -------
        str
        """
        percentiles = format_list((f"{value:g}" for value in self.percentiles or ()), 50)
        sentence = (
            f"Each view's bandwidth was c = {self.c:.3g} times a quantile of its squared "
            f"distances (ω = {percentiles}"
        )
        sentence += ", chosen by the paper's eigenvalue rule)" if search.percentiles else ")"
        if search.scan and search.selection:
            grid = search.scan.grid
            sentence += (
                f"; c was chosen by spectral stability among {len(grid)} values from {grid[0]:g} "
                f"to {grid[-1]:g}, with δ = {search.selection.delta:.2g}"
            )
            if search.selection.boundary and len(grid) > 1:
                sentence += f", and lay at the {search.selection.boundary} boundary of that grid"
        return sentence + "."


@dataclass(frozen=True)
class Scanned:
    """The paper's Algorithm 1: a bandwidth scan that selects the c of a `Global` rule.

    Attributes
    ----------
    percentiles : tuple of float or None
        ω for each view. If None, `fit` selects them by the paper's rule.
    grid : tuple of float
        The candidate values of c.
    delta : float or "auto"
        The spectral distance δ below which two values of c agree.
    """

    percentiles: tuple[float, ...] | None = None
    grid: tuple[float, ...] = DEFAULT_GRID
    delta: Any = "auto"

    def fit(
        self, geometry: ViewGeometry, walk: WalkOptions, seed: int
    ) -> tuple[Global, BandwidthSearch]:
        """Resolve `percentiles`, and select the c with the most stable spectrum.

        Parameters
        ----------
        geometry : ViewGeometry
        walk : WalkOptions
        seed : int

        Returns
        -------
        kernel : Global
        search : BandwidthSearch
        """
        percentiles, searches = _resolve_percentiles(self.percentiles, geometry)
        scan, selection = replace(self, percentiles=percentiles).run_scan(geometry, walk, seed)
        search = BandwidthSearch(percentiles=searches, scan=scan, selection=selection)
        return Global(selection.c, percentiles), search

    def run_scan(
        self, geometry: ViewGeometry, walk: WalkOptions, seed: int
    ) -> tuple[BandwidthScan, ScaleFactorSelection]:
        """Scan `grid` and select c. `percentiles` must be resolved.

        Parameters
        ----------
        geometry : ViewGeometry
        walk : WalkOptions
        seed : int

        Returns
        -------
        scan : BandwidthScan
        selection : ScaleFactorSelection

        Raises
        ------
        InputError
            If `grid` is empty or too long, or the kernel is collapsed at every c.
        """
        grid = sorted(set(self.grid))
        if not 1 <= len(grid) <= MAX_GRID_POINTS:
            raise InputError(f"c_grid has {len(grid)} values. Use 1 to {MAX_GRID_POINTS}.")
        scales = list(map(compute_view_scale, geometry.points, self.percentiles or ()))
        scan = scan_bandwidths(
            list(geometry.points),
            scales,
            geometry.profiles,
            walk,
            grid,
            seed,
            geometry.relative_weights,
        )
        return scan, select_scale_factor(scan, self.delta)


def build_global_kernels(
    views: Sequence[np.ndarray],
    scales: Sequence[float],
    c: float,
    profiles: Sequence[KernelProfile],
) -> tuple[KernelSet, list[np.ndarray]]:
    """Build the kernel of each view with the bandwidth ε = c × h.

    Parameters
    ----------
    views : sequence of ndarray of shape (n_samples, n_view_features)
    scales : sequence of float
        The scale h of each view.
    c : float
    profiles : sequence of KernelProfile

    Returns
    -------
    kernels : KernelSet
    matrices : list of ndarray of shape (n_samples, n_samples)
    """
    points = [view / np.sqrt(scale) for view, scale in zip(views, scales)]
    kernels = [GlobalKernel(c, profile) for profile in profiles]

    def compute_matrix(job: tuple[GlobalKernel, np.ndarray]) -> np.ndarray:
        kernel, view_points = job
        return compute_kernel_matrix(kernel, compute_squared_distances(view_points), overwrite=True)

    matrices = map_parallel(compute_matrix, list(zip(kernels, points)), "Building the kernels")
    kernel_set = KernelSet(
        distance_scales=scales, points=points, view_kernels=kernels, view_weights=[1.0] * len(views)
    )
    return kernel_set, matrices


def search_view_percentiles(geometry: ViewGeometry) -> tuple[PercentileSearch, ...]:
    """Run the search for the percentile ω in each view.

    Parameters
    ----------
    geometry : ViewGeometry

    Returns
    -------
    tuple of PercentileSearch
    """
    jobs = list(zip(geometry.points, geometry.profiles))
    return tuple(map_parallel(lambda job: search_percentiles(*job), jobs, "Choosing percentiles"))


def _resolve_percentiles(
    percentiles: tuple[float, ...] | None, geometry: ViewGeometry
) -> tuple[tuple[float, ...], tuple[PercentileSearch, ...] | None]:
    """Return the percentiles, and the searches that selected them if `percentiles` is None."""
    if percentiles is not None:
        return percentiles, None
    searches = search_view_percentiles(geometry)
    return tuple(float(CANDIDATE_PERCENTILES[search.best_index]) for search in searches), searches
