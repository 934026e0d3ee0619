"""Cross-validation under the study design, beside each view alone and simple baselines."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from grabmdm_core.batch_correction.batches import MIN_NEW_BATCH_SIZE
from grabmdm_core.errors import ConfoundingWarning, InputError
from grabmdm_core.prediction.features import SampleFeatures
from grabmdm_core.prediction.members import DIFFUSION_KERNEL, InputScaler
from grabmdm_core.prediction.predictor import TargetPredictor, subsample_rows
from grabmdm_core.prediction.task import PredictionTask
from grabmdm_core.preprocessing.scaling import find_present_rows, find_varying_columns
from grabmdm_core.progress import map_parallel
from grabmdm_core.stats.study_design import Fold

MAX_EVALUATED_SAMPLES = 1200
LOGISTIC_REGRESSION, LINEAR_RIDGE = "logistic regression", "linear ridge"
_FOLD_COUNT = 5
_MAX_TRAINING_SAMPLES = 960


@dataclass(frozen=True)
class HeldOutPredictions:
    """Each sample's prediction by models that saw neither it nor its unit.

    Attributes
    ----------
    rows : int ndarray of shape (n_rows,)
        Ascending indices into the task's samples.
    table : DataFrame of shape (n_rows, n_columns)
        As from `TargetPredictor.build_table`.
    rivals : DataFrame of shape (n_rows, n_models)
        The predictions of each view alone, where a sample has it, and of the baselines.
    fold_count : int
    """

    rows: np.ndarray
    table: pd.DataFrame
    rivals: pd.DataFrame
    fold_count: int


def compute_baseline_features(
    predictor: TargetPredictor, samples: SampleFeatures
) -> list[np.ndarray]:
    """Concatenate the prepared views, with equal variances and a mean feature variance of 1.

    Parameters
    ----------
    predictor : TargetPredictor
    samples : SampleFeatures

    Returns
    -------
    list of ndarray of shape (n_samples, n_features)
        The features of the predictor's training samples, and of `samples`.
    """
    scaler = InputScaler.fit(predictor.samples, range(len(samples.features)))
    scale = np.sqrt(sum(view.shape[1] for view in samples.features))
    return [scale * scaler(predictor.samples), scale * scaler(samples)]


def _predict_with_rivals(
    predictor: TargetPredictor, samples: SampleFeatures
) -> dict[str, np.ndarray]:
    """Return the predictions of each view alone and of the baselines."""
    classes, rivals = predictor.classes, {}

    def decode_targets(values: np.ndarray) -> np.ndarray:
        return predictor.restore_units(values) if classes is None else classes.to_numpy()[values]

    member_scores = predictor.compute_member_scores(samples)
    view_names = list(predictor.pipeline.prepared_views)
    if len(view_names) > 1 and not predictor.from_embedding:
        for name, view_mask in zip(view_names, np.eye(len(view_names), dtype=bool)):
            present_mask = samples.present_mask & view_mask
            outputs = predictor.combine_scores(member_scores, present_mask).outputs
            values = outputs[:, 0] if classes is None else decode_targets(outputs.argmax(axis=1))
            rivals[f"{name} alone"] = pd.Series(values).where(present_mask.any(axis=1)).to_numpy()
    neighbour_count = min(5, len(predictor.samples))
    if classes is None:
        targets = predictor.targets.values[:, 0]
        rivals[DIFFUSION_KERNEL] = decode_targets(member_scores[-1, :, 0] + targets.mean())
        baselines = {
            LINEAR_RIDGE: RidgeCV(np.logspace(-6, 6, 25)),
            "nearest neighbours": KNeighborsRegressor(neighbour_count),
            "mean": DummyRegressor(),
        }
    else:
        targets = predictor.targets.values.argmax(axis=1)
        baselines = {
            LOGISTIC_REGRESSION: LogisticRegression(max_iter=500),
            "nearest neighbours": KNeighborsClassifier(neighbour_count),
            "most common class": DummyClassifier(),
        }
    training_features, test_features = compute_baseline_features(predictor, samples)
    for name, baseline in baselines.items():
        rivals[name] = decode_targets(
            baseline.fit(training_features, targets).predict(test_features)
        )
    return rivals


def _hide_small_new_batches(batch_table: pd.DataFrame, predictor: TargetPredictor) -> pd.DataFrame:
    """Treat a batch as unknown if the training fold lacks it, and it is too small to estimate."""
    for column, kind in predictor.pipeline.model.batch_kinds_.items():
        if kind == "batches":
            values = batch_table[column].astype(object)
            is_small = values.map(values.value_counts()) < MIN_NEW_BATCH_SIZE
            is_new = ~values.isin(predictor.pipeline.batch_table[column])
            batch_table = batch_table.assign(**{column: values.mask(is_small & is_new)})
    return batch_table


def _list_trainable_views(task: PredictionTask, rows: np.ndarray) -> list[str]:
    """Return the views that vary among `rows`. If none does, all, so that the fit reports it."""
    names = []
    for name, table in task.views.arrays.items():
        values = table[rows]
        if find_present_rows(values).sum() >= 3 and find_varying_columns(values).any():
            names.append(name)
    return names or list(task.views.arrays)


def cross_validate(task: PredictionTask, with_rivals: bool) -> HeldOutPredictions:
    """Predict the samples with a known target, refitting every step in each fold.

    Only the kinds of the views are settled beforehand, without the target.

    Parameters
    ----------
    task : PredictionTask
    with_rivals : bool
        If True, about `MAX_EVALUATED_SAMPLES` samples are predicted, without exact copies, also by
        each view alone and by the baselines. If False, all are, by the predictor only.

    Returns
    -------
    HeldOutPredictions

    Raises
    ------
    InputError
        If there are fewer than two units, or a training fold has a constant target.
    """
    task, codes, distinct_rows = task.settle_preparations(), task.class_codes, task.distinct_rows
    evaluated_rows, original_rows = task.known_rows, task.original_rows
    if with_rivals:
        evaluated_rows = subsample_rows(distinct_rows, codes, MAX_EVALUATED_SAMPLES, _FOLD_COUNT)

    def evaluate_fold(fold: Fold) -> tuple[pd.DataFrame, pd.DataFrame]:
        training_rows = subsample_rows(
            distinct_rows[fold[0]], codes, _MAX_TRAINING_SAMPLES, _FOLD_COUNT
        )
        if task.target.iloc[training_rows].nunique() < 2:
            raise InputError(
                f"Without one fold's samples, only one value of {task.name} is left to train on. "
                "Each value needs at least two samples, and two subjects."
            )
        test_rows = evaluated_rows[np.isin(original_rows[evaluated_rows], distinct_rows[fold[1]])]
        fold_task = task.select_views(_list_trainable_views(task, training_rows))
        predictor = TargetPredictor.fit(fold_task.take(training_rows))
        test_task = fold_task.take(test_rows)
        batch_table = _hide_small_new_batches(test_task.batch_table, predictor)
        predictions = predictor.predict_views(test_task.views, batch_table)
        rivals = {}
        if with_rivals:
            views = predictor.pipeline.model.adjusted(test_task.views, batch_table)
            samples = predictor.pipeline.compute_features(views, np.arange(len(test_rows)))
            rivals = _predict_with_rivals(predictor, samples)
        index = pd.Index(test_rows)
        return predictor.build_table(predictions, index), pd.DataFrame(rivals, index)

    folds = task.design.take(distinct_rows).split_folds(codes[distinct_rows], _FOLD_COUNT)
    folds = [fold for fold in folds if np.isin(distinct_rows[fold[1]], evaluated_rows).any()]
    with warnings.catch_warnings(action="ignore", category=ConfoundingWarning):
        results = map_parallel(evaluate_fold, folds, "Fitting each fold")
    table, rivals = (pd.concat(parts).sort_index() for parts in zip(*results))
    if with_rivals:  # a sample has no prediction if its only view could not be trained on
        table, rivals = (part[table["prediction"].notna()] for part in (table, rivals))
    rows = table.index.to_numpy()
    # A class that a training fold lacks has no probability there.
    table = table.fillna({name: 0 for name in table if name.startswith("chance of ")})
    ids = task.views.ids[rows]
    return HeldOutPredictions(rows, table.set_axis(ids), rivals.set_axis(ids), len(folds))
