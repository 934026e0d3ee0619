"""The unsupervised part of a predictor: batch correction, preparation and the map."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from grabmdm_core.batch_correction.columns import match_fitted_columns, parse_batch_columns
from grabmdm_core.batch_correction.corrector import BatchCorrector
from grabmdm_core.embedding.dimension import compute_multiscale_weights
from grabmdm_core.multiview.estimators import GRABMDM
from grabmdm_core.multiview.method_selection import sample_views, select_method
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.numerics.sparse_rows import ViewMatrix
from grabmdm_core.preprocessing.kinds import VIEW_KINDS
from grabmdm_core.preprocessing.preparation import (
    Preparation,
    PreparedView,
    prepare_view,
)
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.settings import EmbeddingSettings, copy_validated_settings
from grabmdm_core.validation.views import ValidatedViews, align_to_fitted_views

_MAX_PREPARATION_SAMPLES = 2500


@dataclass(frozen=True)
class SampleFeatures:
    """Some samples after preparation.

    Attributes
    ----------
    features : sequence of ndarray of shape (n_samples, n_view_features)
        The prepared features of each view; 0 where a sample lacks the view.
    present_mask : boolean ndarray of shape (n_samples, n_views)
    missing_masks : sequence of boolean ndarray of shape (n_samples, n_view_features)
        True for the imputed features of a present view.
    magnitudes : ndarray of shape (n_samples, n_views)
        The mean absolute value before the kind's transform; NaN where a sample lacks the view.
    coordinates : ndarray of shape (n_samples, n_axes)
        Multiscale diffusion coordinates. Without a map there are no axes.
    """

    features: Sequence[np.ndarray]
    present_mask: np.ndarray
    missing_masks: Sequence[np.ndarray]
    magnitudes: np.ndarray
    coordinates: np.ndarray

    def __len__(self) -> int:
        return len(self.present_mask)

    def take(self, rows: np.ndarray) -> "SampleFeatures":
        """Return some of the samples.

        Parameters
        ----------
        rows : ndarray
            Row indices, or a boolean mask.

        Returns
        -------
        SampleFeatures
        """
        return SampleFeatures(
            features=[view[rows] for view in self.features],
            present_mask=self.present_mask[rows],
            missing_masks=[mask[rows] for mask in self.missing_masks],
            magnitudes=self.magnitudes[rows],
            coordinates=self.coordinates[rows],
        )


@dataclass(frozen=True)
class UnmappedCorrector:
    """Batch correction where there is no map, with the corresponding methods of `GRABMDM`.

    Attributes
    ----------
    fitted_views : ValidatedViews
        Without samples.
    corrector : BatchCorrector or None
    """

    fitted_views: ValidatedViews
    corrector: BatchCorrector | None

    @property
    def batch_kinds_(self) -> dict[str, str]:
        """The kind of effect of each column that is adjusted for."""
        return dict(self.corrector.kinds) if self.corrector else {}

    def adjusted(self, views: Any, batch: pd.DataFrame | None = None) -> ValidatedViews:
        """Align views to the fitted ones, and remove their batch effects.

        Parameters
        ----------
        views : Dataset or views accepted by `GRABMDM.transform`
        batch : DataFrame of shape (n_samples, n_known_columns), optional
            By default, the annotations of `views`.

        Returns
        -------
        ValidatedViews
        """
        new_views = align_to_fitted_views(views, self.fitted_views)
        if self.corrector is None:
            return new_views
        if batch is None:
            batch = _select_annotations(new_views, list(self.corrector.kinds))
        return self.corrector.correct_views(new_views, batch)

    def list_new_batch_columns(self, views: Any) -> list[str]:
        """List the batch columns that new samples lack, and in which they look like a new batch.

        Parameters
        ----------
        views : Dataset or views accepted by `GRABMDM.transform`

        Returns
        -------
        list of str
        """
        if self.corrector is None:
            return []
        new_views = align_to_fitted_views(views, self.fitted_views)
        batch = _select_annotations(new_views, list(self.corrector.kinds))
        return self.corrector.list_new_batch_columns(new_views, batch)


def _select_annotations(views: ValidatedViews, names: Sequence[str]) -> pd.DataFrame:
    table = views.annotations.table
    return parse_batch_columns(views, table[[name for name in names if name in table]])


@dataclass(frozen=True)
class FeaturePipeline:
    """The fitted steps from views to `SampleFeatures`.

    Attributes
    ----------
    model : GRABMDM or UnmappedCorrector
        There is no map of one view, or of fewer than `MIN_SAMPLES` samples.
    fitted_views : ValidatedViews
        Without samples.
    batch_table : DataFrame of shape (n_training_samples, n_batch_columns)
    prepared_views : dict of str to PreparedView
        The views in use: those whose weight the user has not set to 0.
    """

    model: GRABMDM | UnmappedCorrector = field(repr=False)
    fitted_views: ValidatedViews
    batch_table: pd.DataFrame
    prepared_views: dict[str, PreparedView]

    @classmethod
    def fit(
        cls,
        views: ValidatedViews,
        embedding: GRABMDM,
        batch_table: pd.DataFrame,
        target: pd.Series | None = None,
    ) -> "FeaturePipeline":
        """Fit the batch correction, the preparations and, if possible, the map.

        Parameters
        ----------
        views : ValidatedViews
        embedding : GRABMDM
            The settings. It is cloned.
        batch_table : DataFrame of shape (n_samples, n_batch_columns)
        target : Series of shape (n_samples,), optional
            Used only to warn if the batches hide it.

        Returns
        -------
        FeaturePipeline
        """
        model: GRABMDM | UnmappedCorrector
        present_mask = np.any(list(map(find_present_rows, views.arrays.values())), axis=0)
        if len(views.arrays) > 1 and present_mask.sum() >= MIN_SAMPLES:
            model = fitted = clone(embedding).fit(views, target, batch_table)
            prepared_views, weights = fitted.fit_.standalone_views, ~fitted.fit_.withheld_mask
        else:
            model, prepared_views, weights = _fit_without_map(views, embedding, batch_table)
        return cls(
            model=model,
            fitted_views=views.drop_samples(),
            batch_table=batch_table,
            prepared_views={
                name: view
                for name, view, weight in zip(views.arrays, prepared_views, weights)
                if weight != 0
            },
        )

    def parse_batches(self, views: ValidatedViews, batch: Any = None) -> pd.DataFrame:
        """Return the known values of the fitted batch columns for new samples.

        Parameters
        ----------
        views : ValidatedViews
        batch : str, list of str, array-like or DataFrame, optional
            As in `GRABMDM.adjusted`. By default, the annotations of `views`.

        Returns
        -------
        DataFrame of shape (n_samples, n_known_columns)
        """
        names = list(self.batch_table)
        if batch is None or not names:
            return _select_annotations(views, names)
        return match_fitted_columns(parse_batch_columns(views, batch), names)

    def compute_features(
        self, adjusted_views: ValidatedViews, rows: np.ndarray, are_fitted: bool = False
    ) -> SampleFeatures:
        """Prepare some samples, and place them on the map by the out-of-sample extension.

        Parameters
        ----------
        adjusted_views : ValidatedViews
            The result of `model.adjusted`.
        rows : int ndarray of shape (n_rows,)
        are_fitted : bool, default=False
            Whether these are the views of the fit, whose coordinates are known already.

        Returns
        -------
        SampleFeatures
        """
        tables = {name: table[rows] for name, table in adjusted_views.arrays.items()}
        coordinates = np.zeros((len(rows), 0))
        if isinstance(self.model, GRABMDM):
            fit = self.model.fit_
            all_tables: list[ViewMatrix] = list(tables.values())
            projection = fit.projection if are_fitted else fit.project_samples(all_tables)
            vectors = projection.joint_vectors[rows if are_fitted else slice(None)].astype(float)
            weights = compute_multiscale_weights(fit.spectrum.eigenvalues[: vectors.shape[1]])
            coordinates = vectors * np.sqrt(weights)
        features, present_masks, missing_masks, magnitudes = [], [], [], []
        for name, view in self.prepared_views.items():
            features.append(view.preprocessor.compute_features(tables[name]))
            present_masks.append(find_present_rows(tables[name]))
            values = tables[name][:, view.preprocessor.column_mask]
            is_missing = np.isnan(values)
            if view.preparation.missing_zeros:
                is_missing |= values == 0
            sums = np.abs(np.where(is_missing, 0, values)).sum(axis=1)
            means = sums / np.maximum(np.sum(~is_missing, axis=1), 1)
            magnitudes.append(np.where(present_masks[-1], means, np.nan))
            missing_masks.append(np.zeros(features[-1].shape, bool))
            if VIEW_KINDS[view.preparation.kind].has_features:
                missing_masks[-1][:, : values.shape[1]] = is_missing & present_masks[-1][:, None]
        return SampleFeatures(
            features=features,
            present_mask=np.transpose(present_masks),
            missing_masks=missing_masks,
            magnitudes=np.transpose(magnitudes),
            coordinates=coordinates,
        )


def _fit_without_map(
    views: ValidatedViews, embedding: GRABMDM, batch_table: pd.DataFrame
) -> tuple[UnmappedCorrector, list[PreparedView], Sequence[float | None]]:
    """Return the batch correction, each view's preparation, and the weights that the user set."""
    settings = copy_validated_settings(EmbeddingSettings, embedding)
    rows = select_spaced_indices(len(views.ids), _MAX_PREPARATION_SAMPLES)

    def select_pending_preparations(
        current_views: ValidatedViews,
    ) -> tuple[list[Preparation], Sequence[float | None]]:
        method = select_method(sample_views(current_views, rows), settings, embedding.method)
        pending = map(current_views.get_pending_preparation, views.arrays, method.preparations)
        return list(pending), method.weights or [None] * len(views.arrays)

    corrector = None
    if (batch_table.nunique() > 1).any():
        corrector = BatchCorrector.fit(views, select_pending_preparations(views)[0], batch_table)
    model = UnmappedCorrector(views.drop_samples(), corrector)
    adjusted_views = model.adjusted(views, batch_table)
    preparations, weights = select_pending_preparations(adjusted_views)
    tables = [table[rows] for table in adjusted_views.arrays.values()]
    return model, list(map(prepare_view, tables, preparations)), weights
