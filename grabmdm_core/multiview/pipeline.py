"""The fitting pipeline: views → method → prepared views → bandwidths → spectrum → embedding.

Each stage is cached on its input, so a change of settings recomputes only the later stages.
Landmarks are the samples that the eigenproblem is solved on: all distinct samples of a small data
set, and a subsample of a large one. The Nyström extension embeds the remaining samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from grabmdm_core.cache import memoize_stage
from grabmdm_core.clustering.clusterers import KMeans, Nested
from grabmdm_core.embedding.bandwidths import BandwidthSearch, Global, Local, ViewGeometry
from grabmdm_core.embedding.dimension import DimensionSelection
from grabmdm_core.embedding.nystrom_extension import NystromExtension, ProjectedSamples
from grabmdm_core.embedding.orientation import compute_orientation
from grabmdm_core.embedding.spectrum import Spectrum, precise_axis_count, solve_spectrum
from grabmdm_core.errors import InputError
from grabmdm_core.multiview.method import Method
from grabmdm_core.multiview.method_selection import sample_views, select_method
from grabmdm_core.multiview.pieces import find_view_pieces
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.numerics.sparse_rows import ViewMatrix
from grabmdm_core.preprocessing.cross_view_denoising import (
    estimate_signal_variances,
    whiten_local_noise,
)
from grabmdm_core.preprocessing.landmarks import (
    choose_landmark_count,
    compute_canonical_order,
    select_landmarks,
    thin_duplicate_rows,
)
from grabmdm_core.preprocessing.missing_views import MissingViewImputer, check_view_overlap
from grabmdm_core.preprocessing.preparation import Preparation, PreparedView, prepare_view
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.preprocessing.view_weights import compute_view_relevance, resolve_view_weights
from grabmdm_core.progress import map_sequential, report_progress
from grabmdm_core.settings import EmbeddingSettings
from grabmdm_core.validation.views import ValidatedViews

MIN_SAMPLES = 10
MAX_VIEWS = 50


@dataclass(frozen=True)
class PreparedViews:
    """The preprocessed landmarks, from which the kernels are built.

    Attributes
    ----------
    method : Method
        With resolved `weights`.
    order : ndarray of int of shape (n_samples,)
        All row indices, in canonical order.
    rows : ndarray of int of shape (n_landmarks,)
        The row indices of the landmarks. The points of the views are in this order.
    uses_landmarks : bool
        Whether the limit on the number of landmarks excluded any samples.
    standalone_views : sequence of PreparedView
        Each view, preprocessed independently of the others.
    imputer : MissingViewImputer
        Holds the views after cross-view denoising, and their weights.
    withheld_views : tuple of str
        The views that the caller, rather than the automatic rule, gave the weight 0.
    """

    method: Method
    order: np.ndarray
    rows: np.ndarray
    uses_landmarks: bool
    standalone_views: Sequence[PreparedView]
    imputer: MissingViewImputer
    withheld_views: tuple[str, ...] = ()


@dataclass(frozen=True)
class FittedMap:
    """The complete result of a fit, `GRABMDM.fit_`.

    `projection` covers all samples. The arrays in `standalone_views`, `geometry` and `spectrum`
    cover the landmarks, in the order of `rows`.

    Attributes
    ----------
    view_names : list of str
    method : Method
        With every automatic choice resolved.
    kernel : Local or Global
        The fitted bandwidth rule, equal to `method.kernel`.
    search : BandwidthSearch
    order : ndarray of int of shape (n_samples,)
        All row indices, in canonical order.
    rows : ndarray of int of shape (n_landmarks,)
        The row indices of the landmarks.
    uses_landmarks : bool
        Whether the limit on the number of landmarks excluded any samples.
    standalone_views : sequence of PreparedView
        Each view, preprocessed independently of the others.
    geometry : ViewGeometry
    spectrum : Spectrum
        Its eigenvectors are not oriented.
    dimension_selection : DimensionSelection
        The automatic dimension, even if the method specifies another.
    dimension : int
        The number of axes in the embedding, m. It is at most n_axes, the number computed.
    tree_axis_count : int
        The number of axes that the clusterer requires, whatever m is.
    extension : NystromExtension
    rotation : ndarray of shape (n_axes, n_axes)
        Maps the eigensolver's axes to the oriented axes.
    projection : ProjectedSamples
        The oriented eigenvectors.
    withheld_views : tuple of str
        The views that the caller, rather than the automatic rule, gave the weight 0.
    """

    view_names: list[str]
    method: Method
    kernel: Local | Global
    search: BandwidthSearch
    order: np.ndarray
    rows: np.ndarray
    uses_landmarks: bool
    standalone_views: Sequence[PreparedView]
    geometry: ViewGeometry
    spectrum: Spectrum
    dimension_selection: DimensionSelection
    dimension: int
    tree_axis_count: int
    extension: NystromExtension
    rotation: np.ndarray
    projection: ProjectedSamples
    withheld_views: tuple[str, ...]

    @property
    def vectors(self) -> np.ndarray:
        """The oriented eigenvectors, of shape (n_views, n_samples, n_axes)."""
        return self.projection.vectors

    @property
    def mean_vectors(self) -> np.ndarray:
        """The weighted mean of `vectors` over the views, of shape (n_samples, n_axes)."""
        return self.projection.mean_vectors

    @property
    def joint_vectors(self) -> np.ndarray:
        """The eigenvectors that clusters and pseudotime use, of shape (n_samples, n_axes)."""
        return self.projection.joint_vectors

    @property
    def prepared_views(self) -> Sequence[PreparedView]:
        """The views after cross-view denoising."""
        return self.extension.imputer.views

    @property
    def withheld_mask(self) -> np.ndarray:
        """For each view, whether it is among `withheld_views`."""
        return np.isin(self.view_names, self.withheld_views)

    @property
    def is_excluded(self) -> list[bool]:
        """For each view, whether its weight is 0."""
        return [not weight for weight in self.geometry.weights]

    @property
    def is_noise(self) -> list[bool]:
        """For each view, whether it is excluded and the automatic weights would exclude it."""
        if not any(self.is_excluded):
            return self.is_excluded
        return (self.is_excluded & (compute_view_relevance(self.standalone_views) == 0)).tolist()

    @property
    def axis_weights(self) -> np.ndarray:
        """η^t (Equation 7), of shape (n_axes,), negated for the axes in `method.mirror`.

        A negative η keeps its sign at a fractional t.
        """
        eigenvalues = self.spectrum.eigenvalues[: self.joint_vectors.shape[1]]
        time = self.method.diffusion_time
        if time % 1:
            weights = np.sign(eigenvalues) * np.abs(eigenvalues) ** time
        else:
            weights = eigenvalues**time
        mirrored_mask = np.isin(np.arange(1, len(weights) + 1), self.method.mirror)
        return np.where(mirrored_mask, -weights, weights)

    def compute_coordinates(self, vectors: np.ndarray) -> np.ndarray:
        """Convert eigenvectors to diffusion coordinates, by multiplying with `axis_weights`.

        Parameters
        ----------
        vectors : ndarray of shape (..., n_leading_axes)

        Returns
        -------
        ndarray of shape (..., n_leading_axes)
        """
        return vectors * self.axis_weights[: vectors.shape[-1]]

    def project_samples(
        self, tables: Sequence[ViewMatrix], rows: np.ndarray | None = None
    ) -> ProjectedSamples:
        """Compute the oriented eigenvectors at any samples, by the Nyström extension.

        Parameters
        ----------
        tables : sequence of ViewMatrix of shape (n_table_rows, n_view_features)
            The samples in every view, before preprocessing.
        rows : ndarray of int of shape (n_rows,) or None, default=None
            The rows of `tables` to project. None means all.

        Returns
        -------
        ProjectedSamples
        """
        if rows is None:
            rows = np.arange(len(tables[0]))
        return _apply_extension(self.extension, tables, rows, self.rotation)


def resolve_method(
    views: ValidatedViews, settings: EmbeddingSettings, base_method: Method | None
) -> Method:
    """Select the method for `views` without fitting it.

    Parameters
    ----------
    views : ValidatedViews
    settings : EmbeddingSettings
        Non-default settings override `base_method`.
    base_method : Method or None
        If None, it is inferred from the data.

    Returns
    -------
    Method
    """
    rows = _subsample_rows(_find_usable_rows(views), views, settings, base_method)
    return select_method(sample_views(views, rows), settings, base_method)


def _find_usable_rows(views: ValidatedViews) -> np.ndarray:
    """Return the indices of the rows that have any view, in canonical order."""
    tables = list(views.arrays.values())
    order = compute_canonical_order(tables)
    usable_rows = order[np.any(list(map(find_present_rows, tables)), axis=0)[order]]
    check_data_size(list(views.arrays), len(usable_rows))
    return usable_rows


def _subsample_rows(
    rows: np.ndarray, views: ValidatedViews, settings: EmbeddingSettings, base_method: Method | None
) -> np.ndarray:
    """Return evenly spaced entries of `rows`, as many as there will be landmarks."""
    requested_count = settings.landmarks
    if requested_count == "auto" and isinstance(base_method, Method):
        requested_count = base_method.landmarks
    landmark_count = choose_landmark_count(len(rows), len(views.arrays), requested_count)
    return rows[select_spaced_indices(len(rows), landmark_count)]


def prepare_views(
    views: ValidatedViews, settings: EmbeddingSettings, base_method: Method | None
) -> PreparedViews:
    """Select the method and the landmarks, then preprocess and weight the views.

    Parameters
    ----------
    views : ValidatedViews
    settings : EmbeddingSettings
        Non-default settings override `base_method`.
    base_method : Method or None
        If None, it is inferred from the data.

    Returns
    -------
    PreparedViews
    """
    view_names, tables = list(views.arrays), list(views.arrays.values())
    order, usable_rows = compute_canonical_order(tables), _find_usable_rows(views)
    method = select_method(
        sample_views(views, _subsample_rows(usable_rows, views, settings, base_method)),
        settings,
        base_method,
    )
    if method.balanced:
        deduplicated_rows = thin_duplicate_rows(tables, usable_rows)
        if len(deduplicated_rows) >= MIN_SAMPLES:
            usable_rows = deduplicated_rows
    rows = _subsample_rows(usable_rows, views, settings, base_method)
    standalone_views = _prepare_standalone_views(views, rows, method.preparations)
    if method.balanced and len(rows) < len(usable_rows):
        preprocessors = [view.preprocessor for view in standalone_views]
        rows = select_landmarks(tables, preprocessors, usable_rows, len(rows))
        standalone_views = _prepare_standalone_views(views, rows, method.preparations)
    check_view_overlap(view_names, standalone_views)
    imputer = combine_views(standalone_views, method.weights)
    return PreparedViews(
        method=replace(method, weights=tuple(imputer.weights)),
        order=order,
        rows=rows,
        uses_landmarks=len(rows) < len(usable_rows),
        standalone_views=standalone_views,
        imputer=imputer,
        withheld_views=tuple(
            name for name, weight in zip(view_names, method.weights or ()) if weight == 0
        ),
    )


def _prepare_standalone_views(
    views: ValidatedViews, rows: np.ndarray, preparations: Sequence[Preparation]
) -> list[PreparedView]:
    def prepare_named_view(job: tuple[str, Preparation]) -> PreparedView:
        name, preparation = job
        remaining_steps = preparation
        if name in views.applied_preparations:
            remaining_steps = preparation.without_transform()
        try:
            view = prepare_view(views.arrays[name][rows], remaining_steps)
        except InputError as error:
            raise InputError(
                f"{name} cannot be prepared as {preparation.kind}: {error}. Choose another kind."
            ) from None
        return replace(view, preparation=preparation)

    jobs = list(zip(views.arrays, preparations))
    return map_sequential(prepare_named_view, jobs, "Preparing the views")


def combine_views(
    standalone_views: Sequence[PreparedView], weights: Sequence[float | None] | None
) -> MissingViewImputer:
    """Apply cross-view denoising, and weight the views.

    Parameters
    ----------
    standalone_views : sequence of PreparedView
        Each view, preprocessed independently of the others.
    weights : sequence of float or None
        One per view. If None, or where an entry is None, they are estimated from the data.

    Returns
    -------
    MissingViewImputer
        Holds the denoised views and their weights.
    """
    view_weights = resolve_view_weights(standalone_views, weights)
    signal_variances = estimate_signal_variances(standalone_views, list(map(bool, view_weights)))
    denoised_views = [
        view.shrink_to_signal(variances) if view.preparation.denoise else view
        for view, variances in zip(standalone_views, signal_variances)
    ]
    return MissingViewImputer(whiten_local_noise(denoised_views, view_weights), view_weights)


def fit_views(
    views: ValidatedViews,
    settings: EmbeddingSettings,
    base_method: Method | None = None,
    n_clusters: int = 1,
) -> FittedMap:
    """Run the whole pipeline: solve on the landmarks, and extend to all samples.

    Parameters
    ----------
    views : ValidatedViews
    settings : EmbeddingSettings
        Non-default settings override `base_method`.
    base_method : Method or None, default=None
        If None, it is inferred from the data.
    n_clusters : int, default=1
        Enough eigenvectors are computed for this number of clusters.

    Returns
    -------
    FittedMap
    """
    prepared, tables = prepare_views(views, settings, base_method), list(views.arrays.values())
    rows = prepared.rows
    if (prepared.method.dimension or 0) >= len(rows):
        raise InputError(
            f"n_components is {prepared.method.dimension}, but these samples allow {len(rows) - 1}."
        )
    features = [
        view.preprocessor.compute_features(table[rows])
        for view, table in zip(prepared.standalone_views, tables)
    ]
    fit = solve_map(list(views.arrays), prepared, features, n_clusters)
    if len(rows) == len(prepared.order):
        return replace(fit, projection=fit.projection.select_rows(np.argsort(rows)))
    all_rows, landmarks = np.arange(len(prepared.order)), (rows, fit.projection)
    projection = _apply_extension(fit.extension, tables, all_rows, fit.rotation, landmarks)
    return replace(fit, projection=projection)


def solve_map(
    view_names: list[str], prepared: PreparedViews, features: Sequence[np.ndarray], n_clusters: int
) -> FittedMap:
    """Fit the bandwidths, solve the eigenproblem on the landmarks, and orient the axes.

    Parameters
    ----------
    view_names : list of str
    prepared : PreparedViews
    features : sequence of ndarray of shape (n_landmarks, n_view_features)
        The axes are oriented to increase with these.
    n_clusters : int
        Enough eigenvectors are computed for this number of clusters.

    Returns
    -------
    FittedMap
        Its `projection` covers only the landmarks, in the order of `rows`.
    """
    method, imputer, landmark_count = prepared.method, prepared.imputer, len(prepared.rows)
    geometry = ViewGeometry(
        points=imputer.impute_fitted_points(),
        weights=tuple((np.array(imputer.weights) / sum(imputer.weights)).tolist()),
        profiles=method.profiles,
        noise_variance_ratios=[view.noise_variance_ratio for view in imputer.views],
    )
    kernel, search = method.kernel.fit(geometry, method.walk, method.seed)
    n_values = kernel.count_eigenvalues(landmark_count)

    axis_count = method.clusterer.count_required_axes(landmark_count, n_clusters)
    if isinstance(method.clusterer, Nested):  # each piece beyond the first needs an axis
        pieces = find_view_pieces(prepared.standalone_views, geometry.weights)
        axis_count = max(axis_count, int(pieces.max()))

    def solve_for_dimension(dimension: int) -> Spectrum:
        n_vectors = max(axis_count, dimension)
        return solve_spectrum(
            geometry,
            kernel,
            method.walk,
            n_vectors,
            n_values,
            method.seed,
            precise_axis_count.get(),
        )

    spectrum = solve_for_dimension(method.dimension or 1)
    dimension_selection = kernel.select_dimension(spectrum.eigenvalues[:n_values])
    dimension = method.dimension or dimension_selection.dimension
    if dimension > spectrum.vectors.shape[2]:
        spectrum = solve_for_dimension(dimension)
    if isinstance(method.clusterer, KMeans) and dimension == dimension_selection.dimension:
        # Setting m to the value that the rule selects gives the same clusters as not setting it.
        method = replace(method, clusterer=KMeans())
    extension = NystromExtension(
        imputer=imputer,
        kernels=spectrum.kernels,
        extensions=spectrum.extensions,
        single_precision=prepared.uses_landmarks,
    )
    projection = extension.build_projection(
        spectrum.vectors, geometry.points, [view.present_mask for view in imputer.views]
    )
    report_progress("Orienting the axes", 0.0)
    rotation = compute_orientation(spectrum.eigenvalues, projection.mean_vectors, features)
    return FittedMap(
        view_names=view_names,
        method=replace(method, kernel=kernel, dimension=dimension),
        kernel=kernel,
        search=search,
        order=prepared.order,
        rows=prepared.rows,
        uses_landmarks=prepared.uses_landmarks,
        standalone_views=prepared.standalone_views,
        geometry=geometry,
        spectrum=spectrum,
        dimension_selection=dimension_selection,
        dimension=dimension,
        tree_axis_count=axis_count,
        extension=extension,
        rotation=rotation,
        projection=projection.rotate_axes(rotation),
        withheld_views=prepared.withheld_views,
    )


_project_samples = memoize_stage(NystromExtension.project_samples)


def _apply_extension(*arguments: Any) -> ProjectedSamples:
    """Return a copy of the cached projection, so that its lazy arrays stay outside the cache."""
    return replace(_project_samples(*arguments))


def check_data_size(view_names: list[str], sample_count: int) -> None:
    """Refuse too few or too many views, and too few samples.

    Parameters
    ----------
    view_names : list of str
    sample_count : int

    Raises
    ------
    InputError
    """
    if len(view_names) < 2:
        raise InputError(
            f"There is only one view ({view_names[0]}). Finding what views share takes at least "
            "two: add another table, or split this one's columns into views."
        )
    if len(view_names) > MAX_VIEWS:
        raise InputError(f"There are {len(view_names)} views. Use at most {MAX_VIEWS}.")
    if sample_count < MIN_SAMPLES:
        raise InputError(
            f"There are too few samples ({sample_count}). A map needs at least {MIN_SAMPLES}."
        )
