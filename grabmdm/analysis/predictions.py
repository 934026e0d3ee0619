"""The prediction task that a state's menus select, and its cached results. No map is required."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm.analysis.new_samples import BatchAssignment
from grabmdm.analysis.results import Analysis
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import Dataset
from grabmdm_core.cache import memoize_stage
from grabmdm_core.datasets.annotations import is_categorical
from grabmdm_core.diffusion.ridge_path import MAX_INLINE_SAMPLES
from grabmdm_core.insight.answer import Answer
from grabmdm_core.prediction.features import FeaturePipeline
from grabmdm_core.prediction.judging import judge_task
from grabmdm_core.prediction.predicting import (
    format_prediction_table,
    predict_new_samples,
    predict_rows_of_task,
)
from grabmdm_core.prediction.predictor import TargetPredictor
from grabmdm_core.prediction.task import (
    PredictionTask,
    Target,
    TargetKind,
    build_task,
    find_default_target,
)
from grabmdm_core.worker import make_cancellable

_MAX_LISTED_FEATURES = 2000

judge_cached_task = memoize_stage(judge_task)
_fit_predictor = memoize_stage(TargetPredictor.fit)


@dataclass(frozen=True)
class UnfittedAnalysis:
    """The attributes of an `Analysis` that prediction needs, which a single table also has.

    Attributes
    ----------
    data, settings, batch, answers
        As in `Analysis`.
    """

    data: Dataset
    settings: dict[str, Any]
    batch: tuple[str, ...]
    answers: dict[str, tuple[str, Answer]] = field(default_factory=dict)


def choose_default_target(data: Dataset, state: AnalysisState) -> str | None:
    """Return the label that the user chose, or else the annotation that is most like one.

    Parameters
    ----------
    data : Dataset
    state : AnalysisState

    Returns
    -------
    str or None
    """
    return data.label if state.label else find_default_target(data)


def list_targets(data: Dataset, state: AnalysisState) -> dict[str, str]:
    """Return the menu labels by target key, with the default first.

    An integer annotation with repeated values is offered both as classes and as a number.

    Parameters
    ----------
    data : Dataset
    state : AnalysisState

    Returns
    -------
    dict[str, str]
    """
    classes = {
        f"classes:{name}": f"{name} (classes)"
        for name, values in data.annotations.select_comparable().items()
        if is_categorical(values) and name != data.subject
    }
    numbers = {
        f"annotation:{name}": f"{name} (a number)"
        for name, values in data.metadata.items()
        if pd.api.types.is_numeric_dtype(values)
    }
    features = {f"view:{name}": f"a feature of {name}" for name in data.views}
    targets = (classes | numbers if data.label else numbers | features | classes) | features
    default_name = choose_default_target(data, state)
    for key in (f"classes:{default_name}", f"annotation:{default_name}"):
        if key in targets:
            return {key: targets[key]} | targets
    return targets


def list_target_features(data: Dataset, view: str) -> tuple[list[str], str]:
    """Return the features of a view that the menu offers as a target, and the default one.

    Parameters
    ----------
    data : Dataset
    view : str

    Returns
    -------
    features : list of str
    default_feature : str
    """
    features = data.views[view].columns[:_MAX_LISTED_FEATURES].tolist()
    return features, features[-1] if len(data.views) == 1 else features[0]


@dataclass(frozen=True)
class TargetSelection:
    """What to predict, and from what.

    Attributes
    ----------
    target, kind, views, from_embedding
        As in `build_task`.
    """

    target: Target
    kind: TargetKind = "auto"
    views: tuple[str, ...] | None = None
    from_embedding: bool = False

    @classmethod
    def from_state(cls, data: Dataset, state: AnalysisState) -> "TargetSelection":
        """Read the Predict page's menus. A value that does not apply to `data` gets its default.

        Parameters
        ----------
        data : Dataset
        state : AnalysisState

        Returns
        -------
        TargetSelection
        """
        display: Mapping[str, Any] = state.display
        keys = list(list_targets(data, state))
        key = display["target"] if display.get("target") in keys else keys[0]
        prefix, _, name = key.partition(":")
        target: Target = name
        has_classes = prefix == "classes"
        if prefix == "view":
            features, feature = list_target_features(data, name)
            if display.get("target_feature") in features:
                feature = display["target_feature"]
            target = name, feature
            has_classes = display.get("target_classes") is True and has_class_values(data, target)
        views = tuple(data.views)
        if isinstance(inputs := display.get("inputs"), list | tuple):
            views = tuple(view for view in views if view in inputs) or views
        from_embedding = display.get("from_embedding") is True and len(views) > 1
        return cls(target, "classes" if has_classes else "number", views, from_embedding)

    def build_task(self, analysis: Analysis | UnfittedAnalysis) -> PredictionTask:
        """Build the task with the settings and batch columns of an analysis.

        Parameters
        ----------
        analysis : UnfittedAnalysis or Analysis

        Returns
        -------
        PredictionTask
        """
        return build_task(
            analysis.data,
            self.target,
            kind=self.kind,
            views=self.views,
            settings=analysis.settings,
            batch=analysis.batch,
            from_embedding=self.from_embedding,
        )


def has_class_values(data: Dataset, feature: tuple[str, str]) -> bool:
    """Test whether a feature holds a few repeated integers, which may be class codes.

    Parameters
    ----------
    data : Dataset
    feature : (str, str)
        The view and the column.

    Returns
    -------
    bool
    """
    table = (data.views | data.untransformed_views)[feature[0]]
    return isinstance(table, pd.DataFrame) and is_categorical(table[feature[1]])


def inspect_new_batches(task: PredictionTask, data: Dataset, new_data: Dataset) -> BatchAssignment:
    """List the batches that the new samples of a task can be assigned to.

    Parameters
    ----------
    task : PredictionTask
    data, new_data : Dataset

    Returns
    -------
    BatchAssignment
    """
    if not task.batch_table.shape[1]:
        return BatchAssignment({}, [], [])
    model = FeaturePipeline.fit(task.views, task.embedding, task.batch_table).model
    inputs = {name: new_data.views[name] for name in task.views.arrays}
    return BatchAssignment.from_model(model, data, replace(new_data, views=inputs))


def predict_samples(task: PredictionTask, new_data: Dataset | None) -> pd.DataFrame:
    """Predict from all samples with a known target.

    Parameters
    ----------
    task : PredictionTask
    new_data : Dataset or None
        None for the task's own samples without the target.

    Returns
    -------
    DataFrame
        As from `format_prediction_table`, with the ids in the column sample_id.
    """
    predictor = _fit_predictor(task)
    if new_data is None:
        table = predict_rows_of_task(predictor, task, np.flatnonzero(task.target.isna()))
    else:
        table = predict_new_samples(predictor, new_data)
    return format_prediction_table(table, task.name).reset_index(names="sample_id")


def predict_cancellably(task: PredictionTask, new_data: Dataset | None) -> pd.DataFrame:
    """Run `predict_samples`, in a worker process if a decomposition would block cancellation.

    Parameters
    ----------
    task, new_data
        As in `predict_samples`.

    Returns
    -------
    DataFrame
    """
    is_slow = task.is_numeric and task.target.count() > MAX_INLINE_SAMPLES
    return make_cancellable(predict_samples, is_slow)(task, new_data)
