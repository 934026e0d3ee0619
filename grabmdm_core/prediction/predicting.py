"""`predict_target`: predictions for new samples, or for a data set's own."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.datasets.annotations import format_class_name
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.io.reader import read_views
from grabmdm_core.prediction.cross_validation import cross_validate
from grabmdm_core.prediction.novelty import FAR
from grabmdm_core.prediction.predictor import TargetPredictor
from grabmdm_core.prediction.scoring import CLASSIFIER_NAME, REGRESSOR_NAME
from grabmdm_core.prediction.task import PredictionTask, Target, build_task, without_target
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.validation.views import ValidatedViews, convert_to_dataset, validate_views


def predict_target(
    data: Any,
    target: Target,
    new_data: Any = None,
    *,
    new_batch: Any = None,
    probabilities: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Predict classes or a number, from any subset of the views.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
        One view is enough.
    target : str or (str, str)
        An annotation, a feature, or (view, feature). A feature is removed from the inputs.
    new_data : Dataset or views accepted by `GRABMDM.transform`, optional
        Views and features may be missing. By default, the samples of `data` are predicted: those
        with a known target by cross-validation, and the others by a fit on all.
    new_batch : str, list of str, array-like or DataFrame, optional
        The batches of `new_data`, as in `GRABMDM.adjusted`. By default, its annotations, or else
        each sample's likeliest known batch.
    probabilities : bool, default=False
        Whether to add a column "chance of …" for each class.
    **options
        `kind`, `views`, `settings`, `batch` and `from_embedding`, as in
        `grabmdm_core.prediction.task.build_task`.

    Returns
    -------
    DataFrame
        By sample id: `prediction`; `confidence`, or for a number the 90% interval from `low` to
        `high`; and `flag`, which is "" or the reason why the sample is unlike the training data.

    Examples
    --------
    >>> from grabmdm_core import simulate
    >>> data = simulate("clusters-gaussian", n=120, noise=(1, 1, 1))
    >>> list(predict_target(data[::2], data.label, data[1::2]))
    ['prediction', 'confidence', 'flag']
    """
    data = convert_to_dataset(data)
    task = build_task(data, target, **options)
    if new_data is None:
        table = predict_task_samples(task)
    else:
        reference = without_target(data, target)
        if data.transformed and not isinstance(new_data, Dataset):  # the reader applies the logs
            new_data = read_views(new_data, like=reference)
        new_views = validate_views(new_data, validate_views(reference))
        if unknown_names := [name for name in new_views.arrays if name not in data.views]:
            raise InputError(
                f"new_data has the view {format_list(unknown_names)}, but the views are "
                f"{format_list(data.views, 50)}."
            )
        table = predict_new_samples(TargetPredictor.fit(task), new_views, new_batch)
    table = table.drop(columns="is_unlike")
    if probabilities:
        return table
    return table[[name for name in table if not name.startswith("chance of ")]]


def predict_task_samples(task: PredictionTask) -> pd.DataFrame:
    """Predict every sample of a task, none by a model that has seen its target.

    Parameters
    ----------
    task : PredictionTask

    Returns
    -------
    DataFrame
        As from `TargetPredictor.build_table`, in the order of the samples.
    """
    held_out = cross_validate(task, with_rivals=False)
    other_rows = np.setdiff1d(np.arange(len(task.target)), held_out.rows)
    if not len(other_rows):
        return held_out.table
    other_table = predict_rows_of_task(TargetPredictor.fit(task), task, other_rows)
    order = np.argsort(np.concatenate([held_out.rows, other_rows]))
    return pd.concat([held_out.table, other_table]).iloc[order]


def predict_rows_of_task(
    predictor: TargetPredictor, task: PredictionTask, rows: np.ndarray
) -> pd.DataFrame:
    """Predict some of the samples that the predictor's map was fitted on, in their known batches.

    Parameters
    ----------
    predictor : TargetPredictor
        Fitted on `task`.
    task : PredictionTask
    rows : int ndarray of shape (n_rows,)

    Returns
    -------
    DataFrame
        As from `TargetPredictor.build_table`.
    """
    subset = task.take(rows)
    predictions = predictor.predict_views(subset.views, subset.batch_table)
    return predictor.build_table(predictions, subset.views.ids)


def select_inputs(predictor: TargetPredictor, new_data: Any) -> ValidatedViews:
    """Keep the views that the predictor takes, with NaN for the named features that they lack.

    Parameters
    ----------
    predictor : TargetPredictor
    new_data : Dataset or ValidatedViews

    Returns
    -------
    ValidatedViews

    Raises
    ------
    InputError
        If no sample has any input.
    """
    fitted = predictor.pipeline.fitted_views
    views = validate_views(new_data, fitted)
    arrays = {name: table for name, table in views.arrays.items() if name in fitted.arrays}
    columns = dict(views.columns)
    for name in arrays.keys() & columns.keys() & fitted.columns.keys():
        is_given = fitted.columns[name].isin(columns[name])
        if is_given.any() and not is_given.all() and columns[name].is_unique:
            table = pd.DataFrame(arrays[name][:], columns=columns[name])
            columns[name] = fitted.columns[name]
            arrays[name] = table.reindex(columns=columns[name]).to_numpy()
    if not any(find_present_rows(table).any() for table in arrays.values()):
        raise InputError(
            f"The new samples lack {format_list(fitted.arrays)}, which the model takes as input."
        )
    return replace(views, arrays=arrays, columns=columns)


def predict_new_samples(
    predictor: TargetPredictor, new_data: Any, batch: Any = None
) -> pd.DataFrame:
    """Predict new samples.

    Parameters
    ----------
    predictor : TargetPredictor
    new_data : Dataset or ValidatedViews
    batch : str, list of str, array-like or DataFrame, optional
        As in `GRABMDM.adjusted`.

    Returns
    -------
    DataFrame
        As from `TargetPredictor.build_table`.
    """
    views = select_inputs(predictor, new_data)
    return predictor.build_table(predictor.predict_views(views, batch), views.ids)


def format_prediction_table(table: pd.DataFrame, target_name: str) -> pd.DataFrame:
    """Give a table of predictions the column names of the app and the command.

    Parameters
    ----------
    table : DataFrame
        As from `TargetPredictor.build_table`.
    target_name : str

    Returns
    -------
    DataFrame
        The prediction is named "predicted <target>", and classes are text. The flag precedes the
        probabilities, and is followed by whether the sample is far from the known ones.
    """
    is_numeric = "low" in table
    predictions = table["prediction"]
    if not is_numeric:
        predictions = predictions.map(format_class_name, na_action="ignore")
    leading_names = ["low", "high", "flag"] if is_numeric else ["confidence", "flag"]
    return pd.concat(
        [
            predictions.rename(f"predicted {target_name}"),
            table[leading_names],
            table["is_unlike"].rename(FAR),
            table.filter(regex="^chance of "),
        ],
        axis=1,
    ).assign(model=REGRESSOR_NAME if is_numeric else CLASSIFIER_NAME)
