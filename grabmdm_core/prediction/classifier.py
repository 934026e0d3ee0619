"""`GRABMDMClassifier`: the predictor of classes as a scikit-learn estimator."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from grabmdm_core.atomic_fit import make_atomic
from grabmdm_core.multiview.estimators import GRABMDM, EmbeddingMetaEstimator
from grabmdm_core.prediction.predictor import TargetPredictor
from grabmdm_core.prediction.task import PredictionTask
from grabmdm_core.validation.views import validate_views

_SUBJECT_COLUMN = "subjects"


@dataclass(eq=False, repr=False)
class GRABMDMClassifier(ClassifierMixin, EmbeddingMetaEstimator):
    """Predicts a label from the features and from the map, with calibrated probabilities.

    Samples that lack views are classified from the others. A sample that is unlike the training
    data gets a lower confidence; `predict_target` also gives the reason.

    Parameters
    ----------
    embedding : GRABMDM or None, default=None
        The settings of the preparation and the map. It is cloned, and None gives the defaults.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        In the order of the columns of `predict_proba`.
    embedding_ : GRABMDM or None
        The fitted map. A single view has none.

    Examples
    --------
    >>> from grabmdm_core import simulate
    >>> data = simulate("clusters-gaussian", n=300, noise=(1, 1, 1))
    >>> model = GRABMDMClassifier().fit(data[::2], data.labels[::2])
    >>> model.score({"view 2": data[1::2].views["view 2"]}, data.labels[1::2]) > 0.6
    True
    """

    embedding: GRABMDM | None = None

    @make_atomic
    def fit(self, views: Any, y: Any, batch: Any = None, subjects: Any = None) -> Self:
        """Fit the map and the classifier.

        Parameters
        ----------
        views : Dataset or views accepted by `GRABMDM.fit`
        y : str or array-like of shape (n_samples,)
            The labels, or the name of an annotation. Unlabelled samples affect only the map.
        batch : str, list of str, array-like or DataFrame, optional
            The columns to adjust for, as in `GRABMDM.fit`.
        subjects : str or array-like of shape (n_samples,), optional
            By default, those of the study design. A subject's samples are held out together during
            calibration, so that repeated measurements do not inflate the confidence.

        Returns
        -------
        self
        """
        validated_views = validate_views(views)
        labels = validated_views.align_to_samples("y", y)
        if subjects is not None:
            annotations = validated_views.annotations
            values = validated_views.align_to_samples("subjects", subjects)
            table = annotations.table if annotations.table.shape[1] else values.to_frame()[[]]
            table = table.assign(**{_SUBJECT_COLUMN: values.to_numpy()})
            annotations = replace(annotations, table=table, subject=_SUBJECT_COLUMN)
            validated_views = replace(validated_views, annotations=annotations)
        embedding = GRABMDM() if self.embedding is None else self.embedding
        task = PredictionTask.from_views(validated_views, labels, False, embedding, batch)
        self._predictor = TargetPredictor.fit(task)
        model = self._predictor.pipeline.model
        self.embedding_ = model if isinstance(model, GRABMDM) else None  # type: ignore[assignment]
        self.classes_ = np.asarray(self._predictor.classes)
        self._feature_count = validated_views.count_features()
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of features in all views together."""
        return self._feature_count

    def predict_proba(self, views: Any, batch: Any = None) -> np.ndarray:
        """Predict class probabilities.

        Parameters
        ----------
        views : Dataset or views accepted by `GRABMDM.transform`
            Omit a view that the samples lack, or pass None for it.
        batch : str, list of str, array-like or DataFrame, optional
            As in `GRABMDM.adjusted`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A sample without any value gets the class frequencies of the training data.
        """
        check_is_fitted(self)
        predictions = self._predictor.predict_views(views, batch)
        if predictions.is_unlike.mean() > 0.5:
            reason = pd.Series(predictions.flags[predictions.is_unlike]).mode()[0]
            warnings.warn(
                f"{predictions.is_unlike.sum():,} of {len(predictions.flags):,} samples are unlike "
                f"the training data ({reason}), so their confidence was lowered.",
                stacklevel=2,
            )
        return predictions.outputs

    def predict(self, views: Any, batch: Any = None) -> np.ndarray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        views, batch
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        probabilities = self.predict_proba(views, batch)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, views: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        views, y
            As in `fit`. Samples without a label are excluded.
        sample_weight : array-like of shape (n_samples,) or None, default=None

        Returns
        -------
        float
        """
        check_is_fitted(self)
        new_views = validate_views(views, self._predictor.pipeline.fitted_views)
        labels = new_views.align_to_samples("y", y)
        is_labelled = labels.notna().to_numpy()
        if sample_weight is not None:
            sample_weight = new_views.align_to_samples("sample_weight", sample_weight)[is_labelled]
        predictions = self.predict(new_views)[is_labelled]
        return float(accuracy_score(labels[is_labelled], predictions, sample_weight=sample_weight))
