"""A prediction task: the input views, a target of classes or numbers, and the study design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.base import clone

from grabmdm_core.batch_correction.columns import infer_effect_kind, parse_batch_columns
from grabmdm_core.datasets.annotations import Annotations, is_categorical
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.io.name_patterns import LABEL_NAME
from grabmdm_core.multiview.estimators import GRABMDM
from grabmdm_core.multiview.method import Method
from grabmdm_core.multiview.method_selection import resolve_preparations
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import ValidatedViews, convert_to_dataset, validate_views

Target = str | tuple[str, str]  # an annotation or a feature, or (view, feature)
TargetKind = Literal["auto", "classes", "number"]

_MAX_CLASSES = 200
_MAX_INTEGER_CLASSES = 10  # an annotation with more distinct integers is a number by default
_MAX_UNIT_SHARE, _MIN_SPLIT_UNIT_SIZE, _UNIT_PART_COUNT = 1 / 3, 40, 4
_PER_VIEW_SETTINGS = ("percentiles", "kernel", "kinds", "view_weights")


@dataclass(frozen=True)
class PredictionTask:
    """Everything that determines a predictor.

    Attributes
    ----------
    views : ValidatedViews
        The inputs.
    target : Series of shape (n_samples,)
        Missing where it is unknown.
    is_numeric : bool
    design : StudyDesign
    embedding : GRABMDM
        Not fitted. It holds the settings of the preparation and the map.
    batch_table : DataFrame of shape (n_samples, n_batch_columns)
        The columns to adjust for.
    log_offset : float or None, default=None
        Set if the target comes from a log-transformed table. log(target + log_offset) is fitted.
    from_embedding : bool, default=False
        Whether to predict from the diffusion coordinates alone.
    """

    views: ValidatedViews
    target: pd.Series
    is_numeric: bool
    design: StudyDesign
    embedding: GRABMDM
    batch_table: pd.DataFrame
    log_offset: float | None = None
    from_embedding: bool = False

    @classmethod
    def from_views(
        cls,
        views: ValidatedViews,
        target: pd.Series,
        is_numeric: bool,
        embedding: GRABMDM,
        batch: Any = None,
    ) -> "PredictionTask":
        """Validate the target, and infer the study design for it.

        Parameters
        ----------
        views : ValidatedViews
        target : Series of shape (n_samples,)
        is_numeric : bool
        embedding : GRABMDM
        batch : str, list of str, array-like or DataFrame, optional
            As in `GRABMDM.fit`.

        Returns
        -------
        PredictionTask

        Raises
        ------
        InputError
            If the target has too few known values, is constant, or has too many classes.
        """
        if is_numeric:
            target = _convert_to_numbers(target)
        _check_target(target[_find_rows_with_inputs(views)], is_numeric)
        batch_table = parse_batch_columns(views, batch)
        design = _resolve_design(views, target, is_numeric, batch_table)
        return cls(views, target, is_numeric, design, embedding, batch_table)

    @property
    def name(self) -> str:
        """The name of the target."""
        return str(self.target.name)

    @property
    def known_rows(self) -> np.ndarray:
        """The indices of the samples that have the target and any input."""
        return np.flatnonzero(self.target.notna().to_numpy() & _find_rows_with_inputs(self.views))

    @property
    def class_codes(self) -> np.ndarray:
        """Codes to stratify by: of the classes, or 0 for any number. −1 for an unknown target."""
        if self.is_numeric:
            return self.target.notna().to_numpy() - 1
        return pd.factorize(self.target, sort=True)[0]

    @property
    def original_rows(self) -> np.ndarray:
        """For each sample, the index of the first one with the same values and target."""
        keys = [self.design.copy_codes, pd.factorize(self.target)[0]]
        return pd.Series(np.arange(len(self.target))).groupby(keys).transform("first").to_numpy()

    @property
    def distinct_rows(self) -> np.ndarray:
        """`known_rows` without exact copies."""
        rows = self.known_rows
        return rows[self.original_rows[rows] == rows]

    def assign_calibration_units(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the units that are held out together when a predictor is tuned and calibrated.

        They are the design's, except where a fit without one unit would say little about the fit
        on all: if a large unit with a varying target holds over a third of a class, or if most
        classes lie within one unit. Such units are cut into contiguous parts.

        Parameters
        ----------
        rows : int ndarray of shape (n_rows,)
            Indices of samples with a known target.

        Returns
        -------
        int ndarray of shape (n_rows,) or None
            None for independent samples.
        """
        if (units := self.design.take(rows).unit_codes) is None:
            return None
        table = pd.DataFrame(
            {
                "unit": units,
                "class": self.class_codes[rows],
                "target": pd.factorize(self.target)[0][rows],
                "time": self.design.time_ranks[rows],
            }
        )
        cells, by_unit = table.groupby(["unit", "class"])["time"], table.groupby("unit")["target"]
        shares = cells.transform("size") / table.groupby("class")["time"].transform("size")
        is_split = (
            (shares.groupby(units).transform("max") > _MAX_UNIT_SHARE)
            & (by_unit.transform("nunique") > 1)
            & (by_unit.transform("size") >= _MIN_SPLIT_UNIT_SIZE)
        ) | ((shares == 1).mean() > 0.5)
        parts = np.ceil(cells.rank(pct=True) * _UNIT_PART_COUNT).astype(int) - 1
        return units * _UNIT_PART_COUNT + (parts * is_split).to_numpy()

    def take(self, rows: np.ndarray) -> "PredictionTask":
        """Return the task on a subset of the samples.

        Parameters
        ----------
        rows : int ndarray of shape (n_rows,)

        Returns
        -------
        PredictionTask
        """
        return replace(
            self,
            views=self.views.take(rows),
            target=self.target.iloc[rows],
            design=self.design.take(rows),
            batch_table=self.batch_table.iloc[rows],
        )

    def select_views(self, names: list[str]) -> "PredictionTask":
        """Return the task with only some of its input views.

        Parameters
        ----------
        names : list of str
            In the order of `views`.

        Returns
        -------
        PredictionTask
        """
        settings = self.embedding.get_params()
        selected_settings = _select_view_settings(settings, list(self.views.arrays), names)
        changes = {
            key: value for key, value in selected_settings.items() if value is not settings[key]
        }
        views = replace(
            self.views,
            arrays={name: self.views.arrays[name] for name in names},
            kind_transforms={
                name: transform
                for name, transform in self.views.kind_transforms.items()
                if name in names
            },
        )
        return replace(self, views=views, embedding=clone(self.embedding).set_params(**changes))

    def settle_preparations(self) -> "PredictionTask":
        """Return the task with each view's kind fixed, so that all folds have the same."""
        # Mixed units are detected after batch correction, and so within each fold.
        preparations = {
            name: preparation
            for name, preparation in resolve_preparations(self.views).preparations.items()
            if preparation.has_transform or not self.batch_table.shape[1]
        }
        return replace(self, views=replace(self.views, preparations=preparations))


def _find_rows_with_inputs(views: ValidatedViews) -> np.ndarray:
    return np.any(list(map(find_present_rows, views.arrays.values())), axis=0)


def _convert_to_numbers(target: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(target.astype(object), errors="coerce").astype(float)
    if len(invalid_values := target[numbers.isna() & target.notna()].unique()):
        raise InputError(
            f"{target.name} is not a number: it holds {format_list(invalid_values)}. "
            "Predict it as classes."
        )
    return numbers.where(np.isfinite(numbers))


def _check_target(target: pd.Series, is_numeric: bool) -> None:
    value_count, known_count = target.nunique(), target.count()
    if value_count < 2 or known_count < MIN_SAMPLES:
        raise InputError(
            f"{target.name} has {format_count(value_count, 'value')} among "
            f"{format_count(known_count, 'sample')}. Training needs two "
            f"{'values' if is_numeric else 'classes'} and {MIN_SAMPLES} samples."
        )
    if not is_numeric and value_count > min(_MAX_CLASSES, known_count / 2):
        raise InputError(
            f"{target.name} has {value_count:,} values among {known_count:,} samples, too many "
            "for classes. For a measured number, use regression."
        )


def _resolve_design(
    views: ValidatedViews, target: pd.Series, is_numeric: bool, batch_table: pd.DataFrame
) -> StudyDesign:
    """Infer the design given the target, whose effect must not pass for a batch or a series."""
    annotations, name = views.annotations, str(target.name)
    table = annotations.table if annotations.table.shape[1] else pd.DataFrame(index=views.ids)
    # Many integer classes would be taken for a measurement.
    target = target if is_numeric else target.astype("category")
    columns = {**dict(batch_table.items()), name: target}
    table = table.assign(**{key: values.set_axis(table.index) for key, values in columns.items()})
    subject = None if annotations.subject == name else annotations.subject
    batches = list(annotations.choices.batches)
    for column in batch_table.columns[batch_table.nunique() > 1]:
        if subject is None and infer_effect_kind(batch_table[column]) == "subjects":
            subject = column
        else:
            batches.append(column)
    label = annotations.label
    if is_numeric:
        batches.append(name)
    else:
        label = name
    choices = replace(annotations.choices, batches=tuple(dict.fromkeys(batches)))
    design = resolve_study_design(
        replace(views, annotations=Annotations(table, label, subject, choices))
    )
    return replace(
        design,
        batches=tuple(column for column in design.batches if column != name),
        covariates=tuple(column for column in design.covariates if column != name),
    )


def find_default_target(data: Dataset) -> str | None:
    """Return the label, unless only another annotation, such as a number, is named like one.

    Parameters
    ----------
    data : Dataset

    Returns
    -------
    str or None
    """
    names = [data.label] if data.label else []
    names += [str(name) for name, values in data.metadata.items() if values.nunique() > 1]
    return next((name for name in names if LABEL_NAME.fullmatch(name)), data.label)


def locate_target(data: Dataset, target: Target) -> Target:
    """Resolve the name of a feature to (view, feature). An annotation of that name comes first.

    Parameters
    ----------
    data : Dataset
    target : str or (str, str)

    Returns
    -------
    str or (str, str)

    Raises
    ------
    InputError
        If there is no such annotation or feature, or several views have the feature.
    """
    if not isinstance(target, str):
        if not isinstance(target, tuple) or len(target) != 2:
            raise InputError(
                "target must be the name of an annotation or a feature, or a (view, feature) "
                f"tuple; got the type {type(target).__name__}."
            )
        if target[0] not in data.views or target[1] not in data.views[target[0]].columns:
            raise InputError(f"There is no feature {target[1]!r} in a view {target[0]!r}.")
        return target
    view_names = [name for name, table in data.views.items() if target in table.columns]
    if target in data.metadata or not view_names:
        return str(data.annotations[target].name)
    if len(view_names) > 1:
        raise InputError(
            f"{target} is a feature of {format_list(view_names)}. Pass (view, feature) as target."
        )
    return view_names[0], target


def without_target(data: Dataset, target: Target) -> Dataset:
    """Remove the target feature, to give the dataset that new samples must match.

    Parameters
    ----------
    data : Dataset
    target : str or (str, str)
        An annotation, or (view, feature).

    Returns
    -------
    Dataset
        `data` itself if `target` is an annotation.
    """
    target = locate_target(data, target)
    return data if isinstance(target, str) else data.without_feature(*target)


def build_task(
    data: Any,
    target: Target,
    *,
    kind: TargetKind = "auto",
    views: Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    batch: Any = None,
    from_embedding: bool = False,
) -> PredictionTask:
    """Build the task of predicting an annotation or a feature.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
        One view is enough.
    target : str or (str, str)
        An annotation, a feature, or (view, feature). A feature is removed from the inputs.
    kind : {"auto", "classes", "number"}, default="auto"
        By default, classes are the label, text, an annotation of at most 10 distinct integers, or
        a feature of two.
    views : sequence of str, optional
        The input views. By default, all.
    settings : mapping, optional
        Parameters of `GRABMDM`, for all views of `data`.
    batch : str or sequence of str, optional
        The annotations to adjust for.
    from_embedding : bool, default=False
        Whether to predict from the diffusion coordinates alone.

    Returns
    -------
    PredictionTask

    Raises
    ------
    InputError
        If an argument names something that `data` lacks, or the target cannot be learnt.
    """
    if kind not in ("auto", "classes", "number"):
        raise InputError(f"kind must be 'auto', 'classes' or 'number'; got {kind!r}.")
    data = convert_to_dataset(data)
    target, log_offset = locate_target(data, target), None
    inputs = without_target(data, target)
    if isinstance(target, str):
        values = data.metadata[target]
        max_class_count = _MAX_CLASSES if target == data.label else _MAX_INTEGER_CLASSES
    else:
        values, max_class_count = (data.views | data.untransformed_views)[target[0]][target[1]], 2
        if transform := data.transformed.get(target[0]):
            log_offset = transform.offset
    is_numeric = kind == "number"
    if kind == "auto" and pd.api.types.is_numeric_dtype(values):
        is_numeric = not is_categorical(values) or values.nunique() > max_class_count
    requested_names = list(data.views) if views is None else np.atleast_1d(views).tolist()
    if unknown_names := [name for name in requested_names if name not in data.views]:
        raise InputError(
            f"views names {format_list(unknown_names)}, but the views are "
            f"{format_list(data.views, 50)}."
        )
    tables = {name: table for name, table in inputs.views.items() if name in requested_names}
    if not tables:
        raise InputError("Choose at least one view as input, with columns other than the target.")
    if from_embedding and len(tables) < 2:
        raise InputError(f"An embedding needs two input views; got only {format_list(tables)}.")
    task = PredictionTask.from_views(
        validate_views(replace(inputs, views=tables)),
        values.rename(str(values.name)),
        is_numeric,
        GRABMDM(**_select_view_settings(settings or {}, list(data.views), list(tables))),
        batch,
    )
    return replace(
        task, log_offset=log_offset if is_numeric else None, from_embedding=from_embedding
    )


def _select_view_settings(
    settings: Mapping[str, Any], view_names: list[str], selected_names: list[str]
) -> dict[str, Any]:
    """Restrict the settings that have a value for each view to the selected views."""
    selected_settings, indices = dict(settings), list(map(view_names.index, selected_names))
    if selected_names == view_names:
        return selected_settings
    for name in _PER_VIEW_SETTINGS:
        value = settings.get(name)
        if isinstance(value, Mapping):
            omitted_names = set(view_names) - set(selected_names)
            selected_settings[name] = {key: value[key] for key in value if key not in omitted_names}
        elif isinstance(value, tuple | list) and len(value) == len(view_names):
            selected_settings[name] = tuple(value[index] for index in indices)
    if isinstance(method := settings.get("method"), Method):
        selected_settings["method"] = method.select_views(indices)
    return selected_settings
