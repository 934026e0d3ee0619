"""The released regression functions, which call `grabmdm_core.prediction`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.prediction.novelty import FAR
from grabmdm_core.prediction.predicting import format_prediction_table, predict_new_samples
from grabmdm_core.prediction.predictor import TargetPredictor
from grabmdm_core.prediction.task import PredictionTask, Target, build_task, without_target

__all__ = ["predict_rows", "regression_task", "without_target"]


def regression_task(
    data: Dataset,
    target: Target,
    views: Sequence[str],
    groups: str | None = None,
    embedding: dict[str, Any] | None = None,
    *,
    kinds: Any = "auto",
) -> PredictionTask:
    """Build the task of predicting a number.

    Parameters
    ----------
    data : Dataset
    target : str or (str, str)
        An annotation, or (view, column). Such a column is removed from the inputs.
    views : sequence of str
        The names of the input views.
    groups : str, optional
        An annotation whose groups are held out together. By default, the study design's subject.
    embedding : dict, optional
        Parameters of `GRABMDM` for the input views, to predict from its map alone.
    kinds : str, sequence of str or dict of str to str, default="auto"
        As in `GRABMDM`, for the views of `data`.

    Returns
    -------
    PredictionTask

    Raises
    ------
    InputError
        If there is no input view, or the target is constant or has too few values.
    """
    task = build_task(
        data if groups is None else data.with_subject(groups),
        target,
        kind="number",
        views=views,
        settings={"kinds": kinds},
        from_embedding=embedding is not None,
    )
    return replace(task, embedding=task.embedding.set_params(**embedding or {}))


def predict_rows(task: PredictionTask, new: Dataset) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Fit on all rows of `task`, and predict the target of new samples.

    Parameters
    ----------
    task : PredictionTask
    new : Dataset
        From ``read_views(paths, like=without_target(data, target))``.

    Returns
    -------
    table : DataFrame
        The predictions in the target's original units with their 90% intervals, and whether each
        sample is outside the known inputs. A sample without any input gets NaN.
    notes : tuple of str
        The notes of the diffusion-maps kernel's fit.

    Raises
    ------
    InputError
        If no sample of `new` has an input.
    """
    predictor = TargetPredictor.fit(task)
    table = format_prediction_table(predict_new_samples(predictor, new), task.name)
    notes = tuple(note for member in predictor.members for note in member.notes)
    return table.rename(columns={FAR: "outside the known inputs"}), notes
