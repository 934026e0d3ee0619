"""GRAB-MDM as scikit-learn estimators."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted

from grabmdm_core.atomic_fit import make_atomic
from grabmdm_core.batch_correction.columns import match_fitted_columns, parse_batch_columns
from grabmdm_core.batch_correction.corrector import BatchCorrector
from grabmdm_core.cache import compute_digest
from grabmdm_core.clustering.separation import has_visible_gaps
from grabmdm_core.embedding.layout import LayoutModel
from grabmdm_core.embedding.stray_samples import find_leading_stray_samples
from grabmdm_core.errors import ConfoundingWarning, InputError, format_count, format_list
from grabmdm_core.multiview.cluster_count import (
    build_tree_table,
    describe_separation,
    fit_cluster_assigners,
    group_connected_clusters,
    suggest_cluster_count,
)
from grabmdm_core.multiview.layout import fit_layout
from grabmdm_core.multiview.method_selection import attach_fitted_preparations
from grabmdm_core.multiview.mixins import (
    GivenParametersMixin,
    IndexedOutputMixin,
    MultiViewEstimator,
)
from grabmdm_core.multiview.notes import (
    describe_batch_correction,
    describe_preparation,
    list_cautions,
)
from grabmdm_core.multiview.outliers import find_out_of_range_samples, find_outlying_values
from grabmdm_core.multiview.pipeline import fit_views, resolve_method
from grabmdm_core.multiview.pseudotime import compute_pseudotime, find_row_index
from grabmdm_core.numerics.sparse_rows import ViewMatrix
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.progress import limit_blas_threads
from grabmdm_core.settings import (
    ClusteringSettings,
    EmbeddingSettings,
    copy_validated_settings,
    document_settings,
)
from grabmdm_core.validation.array_types import check_array_like
from grabmdm_core.validation.views import ValidatedViews, align_to_fitted_views, validate_views

_MAX_SINGLE_THREAD_SAMPLES = 1200  # up to this size, a fit limits the BLAS threads
_MAX_DISTANCES = 200_000_000


def build_axis_names(axis_count: int) -> list[str]:
    """Return the column names "axis 1", "axis 2" and so on.

    Parameters
    ----------
    axis_count : int

    Returns
    -------
    list of str
    """
    return [f"axis {number}" for number in range(1, axis_count + 1)]


def _find_empty_rows(tables: list[ViewMatrix]) -> np.ndarray:
    """Return a mask of the samples that lack every view."""
    return ~np.any([find_present_rows(table) for table in tables], axis=0)


@document_settings(EmbeddingSettings)
class GRABMDM(
    GivenParametersMixin,
    EmbeddingSettings,
    IndexedOutputMixin,
    MultiViewEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Multi-view diffusion map: an embedding of the structure that several views share.

    A random walk steps to a similar sample in one view, then to a similar one in another. Only
    structure that the views share survives many steps, and the walk's leading eigenvectors become
    the axes.

    Views are a list or dict of arrays, sparse matrices, DataFrames or AnnData objects with samples
    in rows; or one `Dataset`, MuData or AnnData object; or one DataFrame whose first column level
    names the views. NaN is a missing value, and a row of NaN is a view that the sample lacks.

    Parameters
    ----------
    {parameters}
    method : Method or None, default=None
        A fitted `method_` to run again. Non-default parameters override their part of it.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components_)
        The diffusion coordinates, averaged over the views.
    view_embeddings_ : ndarray of shape (n_views, n_samples, n_components_)
        The diffusion coordinates in each view.
    joint_embedding_ : ndarray of shape (n_samples, n_views * n_components_)
        The concatenation of `view_embeddings_`.
    layout_ : ndarray of shape (n_samples, 2)
        A 2-D layout: the first two axes, a t-SNE, or a blend. Computed on first use.
    layout_is_axes_ : bool
        Whether `layout_` is the first two axes.
    layout_reason_ : str
        The type of `layout_`, and how well it preserves distances.
    layout_distortion_ : ndarray of shape (n_samples,)
        The fraction of each sample's nearest neighbours that are distant in `layout_`.
    eigenvalues_ : ndarray of shape (n_eigenvalues,)
        Descending, with the trivial 1 first.
    n_components_ : int
        The number of axes, m.
    method_ : Method
        The configuration that ran, with every automatic choice resolved.
    mode_ : {"local", "published"}
        Whether there is one bandwidth per sample or one per view.
    reason_ : str
        How the bandwidths were chosen.
    notes_ : list of str
        The preprocessing that was applied, followed by `cautions_`.
    cautions_ : list of str
        Problems that limit the interpretation of the result.
    view_names_ : list of str
        The order of the views in the results.
    sample_ids_ : Index of shape (n_samples,)
        The order of the samples in the results.
    n_features_in_ : int
        The number of features in all views together.
    presence_ : DataFrame of bool of shape (n_samples, n_views)
        Which samples have which views.
    annotations_ : Annotations
        The sample annotations that came with the views.
    batch_ : Series of shape (n_samples,), DataFrame or None
        The batches that were passed to `fit`: a DataFrame if there were several columns.
    batch_kinds_ : dict of str to {"batches", "drift", "subjects"}
        The kind of effect that was removed for each batch column. Constant columns are omitted.
    bandwidths_ : ndarray of shape (n_views,)
        Each view's ε, or the median ε if there is one per sample.
    c_ : float or None
        The published algorithm's scale factor c. None for local bandwidths.
    percentiles_ : ndarray of shape (n_views,) or None
        The published algorithm's percentiles ω. None for local bandwidths.
    c_grid_ : ndarray of shape (n_grid_points,) or None
        The values of c in the bandwidth scan. None if no scan ran.
    spectral_distances_ : ndarray of shape (n_grid_points, n_grid_points) or None
        The squared distances between the spectra of the scan.
    delta_ : float or None
        The threshold δ on `spectral_distances_`.
    noise_views_ : list of str
        The views that agree with no other view, and so have weight 0.
    pieces_ : list of int
        The sizes of the connected components of the walk's graph. Empty if it is connected.
    outliers_ : DataFrame
        Values that lie far outside their column's range, most extreme first.
    fit_ : FittedMap
        The intermediate results, which `grabmdm_core.insight` and the figures use.

    Examples
    --------
    >>> from grabmdm_core import simulate
    >>> data = simulate("swiss-roll", n=300)
    >>> model = GRABMDM(n_components=3).fit(data)
    >>> model.embedding_.shape, model.view_embeddings_.shape
    ((300, 3), (2, 300, 3))
    >>> model.transform({"view 1": data.views["view 1"][:5]}).shape
    (5, 3)
    >>> refitted = GRABMDM(method=model.method_).fit(data)
    >>> np.array_equal(refitted.embedding_, model.embedding_)
    True
    """

    __init__ = GivenParametersMixin.wrap_constructor(EmbeddingSettings.__init__)

    @make_atomic
    def fit(self, views: Any, y: Any = None, batch: Any = None) -> Self:
        """Fit the embedding.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            At least two views, each of shape (n_samples, n_view_features). See `GRABMDM`.
        y : array-like of shape (n_samples,) or None, default=None
            Labels. They do not affect the result, and are only checked for confounding with
            `batch`.
        batch : str, list of str, array-like, DataFrame or None, default=None
            Annotation names, or values of shape (n_samples,) or (n_samples, n_columns). Each
            column's effect is removed before the fit: that of batches, of a numeric drift, or of
            subjects with as few as two samples. See `GRABMDM.batch_kinds_`.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If the views or the parameters are invalid. The estimator is then unchanged.

        Warns
        -----
        ConfoundingWarning
            If `batch` nearly determines the labels.
        """
        return self._fit(validate_views(views), y, batch)

    def _fit(self, views: ValidatedViews, y: Any, batch: Any, n_clusters: int = 1) -> Self:
        if y is not None and not isinstance(y, str):
            check_array_like("y", y)
        settings = copy_validated_settings(EmbeddingSettings, self)
        settings.given_names = self._given_names
        uncorrected_views = views
        self._batch_corrector: BatchCorrector | None = None
        self.annotations_ = views.annotations
        self._batch_table = batch_table = parse_batch_columns(views, batch)
        self.batch_ = batch_table.squeeze(axis=1) if batch_table.shape[1] else None
        is_small = len(views.ids) <= _MAX_SINGLE_THREAD_SAMPLES
        with limit_blas_threads() if is_small else nullcontext():
            if (batch_table.nunique() > 1).any():
                preparations = resolve_method(views, settings, self.method).preparations
                preparations = tuple(map(views.get_pending_preparation, views.arrays, preparations))
                self._batch_corrector = BatchCorrector.fit(views, preparations, batch_table)
                self._training_digest = compute_digest(list(views.arrays.values()))
                views = self._batch_corrector.correct_views(views, batch_table)
            self.fit_ = fit = fit_views(views, settings, self.method, n_clusters)
        self._fitted_views = attach_fitted_preparations(
            uncorrected_views.drop_samples(), fit.method, settings
        )
        self._lazy_results: dict[str, Any] = {}  # filled on first use
        scan, selection = fit.search.scan, fit.search.selection
        self.view_names_, self.sample_ids_ = fit.view_names, views.ids
        self.n_features_in_ = uncorrected_views.count_features()
        self.presence_ = pd.DataFrame(
            {name: find_present_rows(values) for name, values in views.arrays.items()}, views.ids
        )
        self.method_, self.n_components_ = fit.method, fit.dimension
        self.mode_, self.reason_ = fit.kernel.name, fit.kernel.explain_choice(fit.search)
        self.eigenvalues_ = np.append(1.0, fit.spectrum.eigenvalues)
        self.bandwidths_ = np.array(
            [np.median(bandwidths) for bandwidths in fit.spectrum.kernels.bandwidths]
        )
        self.c_, percentiles = fit.kernel.c, fit.kernel.percentiles
        self.percentiles_ = None if percentiles is None else np.array(percentiles)
        self.c_grid_ = scan.grid if scan else None
        self.spectral_distances_ = scan.distances if scan else None
        self.delta_ = selection.delta if selection else None
        self.noise_views_ = [
            name for name, is_noise in zip(fit.view_names, fit.is_noise) if is_noise
        ]
        self.pieces_ = list(fit.spectrum.component_sizes)
        prepared_views = dict(zip(fit.view_names, fit.prepared_views))
        self.outliers_ = find_outlying_values(
            uncorrected_views, fit.rows, prepared_views, self._batch_corrector
        )
        self.batch_kinds_ = dict(self._batch_corrector.kinds) if self._batch_corrector else {}
        batch_notes, confounding_cautions = describe_batch_correction(
            views, batch_table, self.batch_kinds_, y
        )
        for caution in confounding_cautions:
            warnings.warn(caution, ConfoundingWarning, stacklevel=4)
        self.cautions_ = [*confounding_cautions, *list_cautions(views, fit, self.outliers_)]
        if self._batch_corrector:
            self.cautions_ += self._batch_corrector.list_cautions()
        self.notes_ = [
            self.reason_,
            *views.notes,
            *describe_preparation(uncorrected_views, fit),
            *batch_notes,
            *self.cautions_,
        ]
        return self

    def adjusted(self, views: Any, batch: Any = None) -> ValidatedViews:
        """Remove batch effects from views, for the Insight functions that take no model.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            The fitted views, each of shape (n_samples, n_view_features), for fitted or new samples.
        batch : str, list of str, array-like, DataFrame or None, default=None
            As in `fit`. Columns are matched to the fitted ones by name, or else by position. None
            means `batch_` for the fitted data, and otherwise the annotations that the fit was
            corrected for. A missing batch or drift value is replaced by the most likely one.

        Returns
        -------
        ValidatedViews
            The corrected views, which carry the fitted preparations. Their values are unchanged if
            the fit had no batch correction.

        Warns
        -----
        UserWarning
            If the samples have no batches, and `is_new_batch` holds.
        """
        check_is_fitted(self)
        new_views = align_to_fitted_views(views, self._fitted_views)
        if batch is not None and not isinstance(batch, str):
            check_array_like("batch", batch)
        corrector = self._batch_corrector
        if corrector is None:
            return new_views
        if batch is not None:
            batch_table = match_fitted_columns(
                parse_batch_columns(new_views, batch), list(self._batch_table)
            )
        elif compute_digest(list(new_views.arrays.values())) == self._training_digest:
            batch_table = self._batch_table.set_axis(new_views.ids)
        else:
            batch_table = self._select_batch_annotations(new_views)
            if corrector.list_new_batch_columns(new_views, batch_table):
                warnings.warn(
                    "These samples look like a new batch, but were taken as members of the fitted "
                    "ones. Pass batch= with a new code for each.",
                    stacklevel=2,
                )
        return corrector.correct_views(new_views, batch_table)

    def _select_batch_annotations(self, views: ValidatedViews) -> pd.DataFrame:
        """Return the annotations of `views` that the fit was corrected for."""
        names = [name for name in self.batch_kinds_ if name in views.annotations.table]
        return parse_batch_columns(views, views.annotations.table[names])

    def list_new_batch_columns(self, views: Any) -> list[str]:
        """List the batch columns that new samples lack, and in which they look like one new batch.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            The fitted views, each of shape (n_new_samples, n_view_features).

        Returns
        -------
        list of str
            Keys of `batch_kinds_`.
        """
        check_is_fitted(self)
        new_views = align_to_fitted_views(views, self._fitted_views)
        if self._batch_corrector is None:
            return []
        return self._batch_corrector.list_new_batch_columns(
            new_views, self._select_batch_annotations(new_views)
        )

    def is_new_batch(self, views: Any) -> bool:
        """Test whether new samples, taken together, match none of the fitted batches.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            The fitted views, each of shape (n_new_samples, n_view_features). Omit a view that the
            samples lack, or pass None for it.

        Returns
        -------
        bool
            False if the fit had no batch correction.
        """
        check_is_fitted(self)
        new_views = align_to_fitted_views(views, self._fitted_views)
        if self._batch_corrector is None:
            return False
        no_columns = pd.DataFrame(index=new_views.ids)
        return bool(self._batch_corrector.list_new_batch_columns(new_views, no_columns))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output columns: "axis 1", "axis 2" and so on.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            Ignored. It is accepted for compatibility with scikit-learn.

        Returns
        -------
        ndarray of str objects of shape (n_components_,)
        """
        check_is_fitted(self)
        return np.array(build_axis_names(self.n_components_), object)

    def fit_transform(self, views: Any, y: Any = None, batch: Any = None) -> Any:
        """Fit, and return the averaged embedding (Equation 8).

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            At least two views, each of shape (n_samples, n_view_features). See `GRABMDM`.
        y : array-like of shape (n_samples,) or None, default=None
            Labels. They do not affect the result, and are only checked for confounding with
            `batch`.
        batch : str, list of str, array-like, DataFrame or None, default=None
            Annotation names, or values of shape (n_samples,) or (n_samples, n_columns). Each
            column's effect is removed before the fit: that of batches, of a numeric drift, or of
            subjects with as few as two samples. See `GRABMDM.batch_kinds_`.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            After `set_output(transform="pandas")`, a DataFrame indexed by `sample_ids_`.
        """
        self.fit(views, y, batch)
        columns = build_axis_names(self.n_components_)
        return self._convert_output(pd.DataFrame(self.embedding_, self.sample_ids_, columns))

    @property
    def embedding_(self) -> np.ndarray:
        """The averaged embedding, of shape (n_samples, n_components_)."""
        return self._get_coordinates("mean_vectors")

    @property
    def view_embeddings_(self) -> np.ndarray:
        """The embedding of each view, of shape (n_views, n_samples, n_components_)."""
        return self._get_coordinates("vectors")

    def _get_coordinates(self, name: str) -> np.ndarray:
        """Return the diffusion coordinates of the eigenvectors `fit_.<name>`, computed once."""
        check_is_fitted(self)
        if name not in self._lazy_results:
            vectors = getattr(self.fit_, name)[..., : self.n_components_]
            self._lazy_results[name] = self.fit_.compute_coordinates(vectors)
        return self._lazy_results[name]

    @property
    def joint_embedding_(self) -> np.ndarray:
        """The concatenated view embeddings, of shape (n_samples, n_views * n_components_)."""
        return np.hstack(list(self.view_embeddings_))

    @property
    def layout_(self) -> np.ndarray:
        """The 2-D layout that the app shows, of shape (n_samples, 2). Computed on first use."""
        return self._get_layout()[1].copy()

    @property
    def layout_is_axes_(self) -> bool:
        """Whether `layout_` is axes 1 and 2."""
        return self._get_layout()[0].axes_weight == 1

    @property
    def layout_reason_(self) -> str:
        """The type of `layout_`, and how well it preserves distances."""
        layout_model, layout = self._get_layout()
        if "reason" not in self._lazy_results:
            fit = self.fit_
            stray_rows = find_leading_stray_samples(fit.joint_vectors, fit.spectrum.eigenvalues)
            self._lazy_results["reason"] = layout_model.describe_fidelity(
                layout[fit.rows], bool(stray_rows)
            )
        return self._lazy_results["reason"]

    @property
    def layout_distortion_(self) -> np.ndarray:
        """The fraction of each sample's neighbours that are distant in `layout_`: (n_samples,)."""
        layout_model, layout = self._get_layout()
        if "distortion" not in self._lazy_results:
            self._lazy_results["distortion"] = layout_model.compute_distortion(
                self.fit_.projection, layout, layout[self.fit_.rows]
            )
        return self._lazy_results["distortion"].copy()

    def _get_layout(self) -> tuple[LayoutModel, np.ndarray]:
        """Return the layout model and the fitted samples' layout, computing them on first use."""
        check_is_fitted(self)
        if "layout" not in self._lazy_results:
            layout_model = fit_layout(self.fit_)
            layout = layout_model.transform(self.fit_.projection)
            self._lazy_results["layout"] = layout_model, layout
        return self._lazy_results["layout"]

    def transform_layout(self, views: Any, batch: Any = None) -> np.ndarray:
        """Compute the coordinates of new samples in `layout_`.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            The fitted views, each of shape (n_new_samples, n_view_features). Omit a view that the
            samples lack, or pass None for it.
        batch : str, list of str, array-like, DataFrame or None, default=None
            The batch columns of the new samples. See `GRABMDM.adjusted`.

        Returns
        -------
        ndarray of shape (n_new_samples, 2)
            NaN for a sample that lacks every view.
        """
        tables = self._validate_new_samples(views, batch)[1]
        coordinates = self._get_layout()[0].transform(self.fit_.project_samples(tables))
        return np.where(_find_empty_rows(tables)[:, None], np.nan, coordinates)

    def transform(self, views: Any, batch: Any = None) -> Any:
        """Embed new samples by the out-of-sample (Nyström) extension.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            The fitted views, each of shape (n_new_samples, n_view_features). Omit a view that the
            samples lack, or pass None for it.
        batch : str, list of str, array-like, DataFrame or None, default=None
            The batch columns of the new samples. See `GRABMDM.adjusted`.

        Returns
        -------
        ndarray of shape (n_new_samples, n_components_)
            NaN for a sample that lacks every view. After `set_output(transform="pandas")`, a
            DataFrame indexed by sample id.

        Warns
        -----
        UserWarning
            If any sample is far from the fitted data. `place` flags such samples instead.
        """
        coordinates = self.place(views, batch=batch)
        far_ids = coordinates.index[coordinates.pop("far")]
        if len(far_ids):
            warnings.warn(
                f"{format_count(len(far_ids), 'sample')} far from the fitted data "
                f"({format_list(far_ids)}): their coordinates are unreliable.",
                stacklevel=2,
            )
        return self._convert_output(coordinates)

    def place(self, views: Any, n_axes: int | None = None, batch: Any = None) -> pd.DataFrame:
        """Embed new samples like `transform`, and flag those with unreliable coordinates.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            The fitted views, each of shape (n_new_samples, n_view_features). Omit a view that the
            samples lack, or pass None for it.
        n_axes : int or None, default=None
            The number of axes, limited to those that the fit computed. None means `n_components_`.
        batch : str, list of str, array-like, DataFrame or None, default=None
            The batch columns of the new samples. See `GRABMDM.adjusted`.

        Returns
        -------
        DataFrame of shape (n_new_samples, n_axes + 1)
            Indexed by sample id. The columns "axis 1", "axis 2", … are NaN for a sample that lacks
            every view. The boolean column "far" marks samples far from the fitted data.
        """
        ids, tables = self._validate_new_samples(views, batch)
        projection = self.fit_.project_samples(tables)
        vectors = projection.mean_vectors[:, : n_axes or self.n_components_]
        coordinates = pd.DataFrame(
            self.fit_.compute_coordinates(vectors), ids, build_axis_names(vectors.shape[1])
        )
        coordinates[_find_empty_rows(tables)] = np.nan
        return coordinates.assign(far=find_out_of_range_samples(self.fit_, tables))

    def _validate_new_samples(self, views: Any, batch: Any) -> tuple[pd.Index, list[ViewMatrix]]:
        """Return the sample ids and the batch-corrected views, in the fitted order of views."""
        new_views = self.adjusted(views, batch)
        present_names = [
            name for name, values in new_views.arrays.items() if find_present_rows(values).any()
        ]
        if present_names and set(present_names) <= set(
            compress(self.view_names_, self.fit_.is_excluded)
        ):
            is_noise = set(present_names) <= set(self.noise_views_)
            reason = "held only noise" if is_noise else "had the weight 0"
            raise InputError(f"{format_list(present_names)} {reason} in the fit. Add another view.")
        return new_views.ids, list(new_views.arrays.values())

    def pseudotime(self, root: Any) -> np.ndarray:
        """Compute the diffusion pseudotime of the fitted samples: their distance from `root`.

        Parameters
        ----------
        root : str or int
            A sample id or a row index. An integer that is in `sample_ids_` is an id.

        Returns
        -------
        ndarray of shape (n_samples,)
            From 0 at the root to 1 at the farthest sample.
        """
        check_is_fitted(self)
        return compute_pseudotime(self.fit_, find_row_index(root, self.sample_ids_))

    def diffusion_distances(self, kind: str = "averaged", rows: Any = None) -> np.ndarray:
        """Compute Euclidean distances between fitted samples in an embedding.

        Parameters
        ----------
        kind : str, default="averaged"
            "averaged" for `embedding_`, "joint" for `joint_embedding_`, or the name of a view.
        rows : int, array-like of int of shape (n_rows,) or None, default=None
            The row indices to measure from. None means all samples.

        Returns
        -------
        ndarray of shape (n_rows, n_samples)

        Raises
        ------
        InputError
            If `kind` is unknown, or the result would exceed 200 million entries.
        """
        check_is_fitted(self)
        embeddings = dict(zip(self.view_names_, self.view_embeddings_))
        embeddings |= {"averaged": self.embedding_, "joint": self.joint_embedding_}
        if kind not in embeddings:
            raise InputError(f"kind is {kind!r}. Use {format_list(embeddings, 52)}.")
        embedding = embeddings[kind]
        sources = embedding if rows is None else embedding[np.atleast_1d(rows)]
        if len(sources) * len(embedding) > _MAX_DISTANCES:
            raise InputError(
                f"A distance matrix of shape ({len(sources)}, {len(embedding)}) exceeds "
                f"{_MAX_DISTANCES:,} entries. Pass fewer indices in `rows`."
            )
        return cdist(sources, embedding)


class EmbeddingMetaEstimator(MultiViewEstimator):
    """An estimator with a parameter `embedding`, for which None means `GRABMDM()`."""

    embedding_: GRABMDM

    @property
    def n_features_in_(self) -> int:
        """The number of features in all views together."""
        return self.embedding_.n_features_in_

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also nested ones when `embedding` is None.

        Parameters
        ----------
        **params
            Parameters of this estimator, or of the embedding as `embedding__<name>`.

        Returns
        -------
        self
        """
        has_nested_params = any(name.startswith("embedding__") for name in params)
        if has_nested_params and (self.get_params(deep=False) | params)["embedding"] is None:
            params["embedding"] = GRABMDM()
        return super().set_params(**params)


@document_settings(ClusteringSettings)
@dataclass(eq=False, repr=False)
class GRABMDMClustering(ClusteringSettings, ClusterMixin, EmbeddingMetaEstimator):
    """Spectral clustering on a multi-view diffusion map.

    The automatic method splits the samples hierarchically. The published algorithm uses k-means.

    Parameters
    ----------
    {parameters}
    embedding : GRABMDM or None, default=None
        The embedding to fit. It is cloned, and None means `GRABMDM()`.

    Attributes
    ----------
    labels_ : ndarray of int of shape (n_samples,)
        Each sample's cluster, counted from 0.
    n_clusters_ : int
        The number of clusters.
    n_axes_ : int
        The number of axes that were clustered.
    reason_ : str
        How `n_clusters_` was chosen, and which clusters are separated.
    evidence_ : DataFrame or None
        The stability of each candidate number of clusters. None unless `n_clusters` is "auto".
    groups_ : ndarray of int of shape (n_clusters_,)
        The group index of each cluster. Clusters that are not separated share a group.
    tree_ : DataFrame or None
        One row per split: the new cluster, its parent and their sizes. None for the published
        algorithm.
    embedding_ : GRABMDM
        The fitted embedding.
    n_features_in_ : int
        The number of features in all views together.

    Examples
    --------
    >>> from grabmdm_core import simulate
    >>> GRABMDMClustering().fit(simulate("rings", n=400)).n_clusters_
    2
    """

    embedding: GRABMDM | None = None

    @make_atomic
    def fit(self, views: Any, y: Any = None, batch: Any = None) -> Self:
        """Fit the embedding, and cluster the samples.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            At least two views, each of shape (n_samples, n_view_features). See `GRABMDM`.
        y : array-like of shape (n_samples,) or None, default=None
            Labels. They do not affect the result, and are only checked for confounding with
            `batch`.
        batch : str, list of str, array-like, DataFrame or None, default=None
            Annotation names, or values of shape (n_samples,) or (n_samples, n_columns). Each
            column's effect is removed before the fit: that of batches, of a numeric drift, or of
            subjects with as few as two samples. See `GRABMDM.batch_kinds_`.

        Returns
        -------
        self

        Raises
        ------
        InputError
            If the views or the parameters are invalid. The estimator is then unchanged.
        """
        cluster_count = copy_validated_settings(ClusteringSettings, self).n_clusters
        model = GRABMDM() if self.embedding is None else clone(self.embedding)
        model._fit(validate_views(views), y, batch, 1 if cluster_count == "auto" else cluster_count)
        return self._fit_clusters(model, cluster_count)

    @make_atomic
    def fit_prefitted(self, views: Any, batch: Any = None) -> Self:
        """Cluster like `fit`, but share `embedding` if it has the axes that the clusters need.

        Parameters
        ----------
        views, batch
            Those that `embedding` was fitted on.

        Returns
        -------
        self
        """
        cluster_count = copy_validated_settings(ClusteringSettings, self).n_clusters
        assert self.embedding is not None
        fit, min_count = self.embedding.fit_, 1 if cluster_count == "auto" else cluster_count
        if fit.method.clusterer.count_required_axes(len(fit.rows), min_count) > fit.tree_axis_count:
            return self.fit(views, batch=batch)
        return self._fit_clusters(self.embedding, cluster_count)

    def _fit_clusters(self, model: GRABMDM, cluster_count: Any) -> Self:
        self.embedding_, fit = model, model.fit_
        if cluster_count == "auto":
            cluster_count, self.evidence_, reason = suggest_cluster_count(fit)
        else:
            self.evidence_, reason = None, f"{format_count(cluster_count, 'cluster')}, as set."
        self._assigner = fit_cluster_assigners(fit, [cluster_count])[0]
        self.labels_ = self._assigner.assign_labels(fit.joint_vectors)
        self.n_axes_ = len(self._assigner.axis_weights)
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.tree_ = build_tree_table(self._assigner, self.labels_)
        if self.n_clusters_ < cluster_count:
            reason = f"{format_count(self.n_clusters_, 'cluster')}: the samples allow no more."
        self._count_reason, self._lazy_results = reason, dict[str, np.ndarray]()
        return self

    @property
    def groups_(self) -> np.ndarray:
        """Each cluster's group, of shape (n_clusters_,). Computed on first use."""
        check_is_fitted(self)
        if "groups" not in self._lazy_results:
            fit = self.embedding_.fit_
            labels = self.labels_[fit.rows]
            self._lazy_results["groups"] = group_connected_clusters(fit, labels, self.n_clusters_)
        return self._lazy_results["groups"]

    @property
    def reason_(self) -> str:
        """Why there are this many clusters, and which have gaps between them."""
        model, rows = self.embedding_, self.embedding_.fit_.rows
        has_gaps = not self.groups_.any() or has_visible_gaps(
            model.layout_[rows], self.groups_[self.labels_[rows]]
        )
        separation = describe_separation(self.groups_, np.bincount(self.labels_), has_gaps)
        return f"{self._count_reason} {separation}".strip()

    def fit_predict(self, views: Any, y: Any = None, batch: Any = None) -> np.ndarray:
        """Fit, and return `labels_`.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            At least two views, each of shape (n_samples, n_view_features). See `GRABMDM`.
        y : array-like of shape (n_samples,) or None, default=None
            Labels. They do not affect the result, and are only checked for confounding with
            `batch`.
        batch : str, list of str, array-like, DataFrame or None, default=None
            Annotation names, or values of shape (n_samples,) or (n_samples, n_columns). Each
            column's effect is removed before the fit: that of batches, of a numeric drift, or of
            subjects with as few as two samples. See `GRABMDM.batch_kinds_`.

        Returns
        -------
        ndarray of int of shape (n_samples,)
            Each sample's cluster, counted from 0.
        """
        return self.fit(views, y, batch).labels_

    def predict(self, views: Any, batch: Any = None) -> np.ndarray:
        """Assign new samples to the fitted clusters, by the out-of-sample (Nyström) extension.

        Parameters
        ----------
        views : list, dict, DataFrame, Dataset, MuData or AnnData
            The fitted views, each of shape (n_new_samples, n_view_features). Omit a view that the
            samples lack, or pass None for it.
        batch : str, list of str, array-like, DataFrame or None, default=None
            The batch columns of the new samples. See `GRABMDM.adjusted`.

        Returns
        -------
        ndarray of int of shape (n_new_samples,)
            Each sample's cluster, or −1 for a sample that lacks every view.
        """
        check_is_fitted(self)
        tables = self.embedding_._validate_new_samples(views, batch)[1]
        vectors = self.embedding_.fit_.project_samples(tables).joint_vectors
        return np.where(_find_empty_rows(tables), -1, self._assigner.assign_labels(vectors))
