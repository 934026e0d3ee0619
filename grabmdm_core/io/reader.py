"""`read_views`: the reader that the app, the library and the command share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import pandas as pd

from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.datasets.log_transforms import LogTransform
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.formats.dataframes import build_frame_source
from grabmdm_core.io.formats.registry import Paths, load_files
from grabmdm_core.io.formats.source import InputFile, TableSource
from grabmdm_core.io.inference.extraction import SampleBlock
from grabmdm_core.io.inference.pipeline import infer_schemas
from grabmdm_core.io.known_features import KnownFeatures
from grabmdm_core.io.loading import TableLoader
from grabmdm_core.io.merging.assembly import assemble_dataset
from grabmdm_core.io.merging.join import TableJoin
from grabmdm_core.io.merging.splitting import has_view_prefixes
from grabmdm_core.io.new_samples import add_missing_views, match_fitted_views
from grabmdm_core.io.questions import Question
from grabmdm_core.io.table_results import TableEntry, TableReadResult

Inputs: TypeAlias = Paths | pd.DataFrame | Mapping[str, pd.DataFrame]


@dataclass
class ReadResult:
    """The result of each table, and the data set joined from the readable ones.

    Attributes
    ----------
    table_results : list of TableReadResult
    dataset : Dataset or None
    error : InputError or None
        Why `dataset` is None. It may be a `Question`.
    notes : list of str
        Notes on the join.
    near_matches : dict of str to str
        Pairs of sample ids that nearly match, such as A-1 and a.01.
    """

    table_results: list[TableReadResult]
    dataset: Dataset | None = None
    error: InputError | None = None
    notes: list[str] = field(default_factory=list)
    near_matches: dict[str, str] = field(default_factory=dict)

    @property
    def table_keys(self) -> dict[str, str]:
        """The key of each table, by its name. Options can be given under either."""
        return {
            name: key
            for table_result in self.table_results
            for name, key in (
                (table_result.name, table_result.key),
                (table_result.file_table, table_result.file_key),
            )
        }

    def require_dataset(self, options: Mapping[str, Any] | None = None) -> Dataset:
        """Return the data set, or raise the first error of the read.

        Parameters
        ----------
        options : mapping or None, default=None
            The options of the read, by table name or key.

        Returns
        -------
        Dataset

        Raises
        ------
        InputError
            If an enabled table is unreadable, a key of `options` matches no table, or the tables
            could not be joined.
        """
        known_tables = {*self.table_keys, *self.table_keys.values()}
        for table_result in self.table_results:
            if table_result.error and table_result.use != "off":
                raise table_result.error
        if unknown_tables := [name for name in options or {} if name not in known_tables]:
            raise InputError(
                f"There are options for {format_list(unknown_tables)}, but the tables are "
                f"{format_list(self.table_keys, 20)}."
            )
        if self.dataset is None:
            raise self.error or InputError("There are no tables.")
        return self.dataset


def read_views(
    paths: Inputs,
    labels: Inputs | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    match_near: bool | None = None,
    exclude: Sequence[str] = (),
    like: Dataset | None = None,
) -> Dataset:
    """Read files, a directory or DataFrames as views of the same samples, joined by id.

    Parameters
    ----------
    paths : path-like, sequence of path-like, DataFrame or dict of DataFrames
        One table for each view. A directory stands for the data files in it.
    labels : same types as `paths`, or None, default=None
        Sample sheets, which hold annotations.
    options : dict or None, default=None
        Overrides by table, as in `{"rna": {"transform": "log"}}`; see `TableOptions`.
    match_near : bool or None, default=None
        Whether ids such as A-1 and a.01 are one sample. None raises a `Question` if there are any.
    exclude : sequence of str, default=()
        The ids of samples to exclude.
    like : Dataset or None, default=None
        If the tables hold new samples, the fitted data set whose views they must match.

    Returns
    -------
    Dataset
        Its `notes` describe how the tables were read.

    Raises
    ------
    Question
        If the input is ambiguous. Its `arguments` resolve the ambiguity.
    InputError
        If a table is unreadable, or the tables cannot be joined.
    """
    inputs = [
        *_collect_inputs(paths, "table", is_sheet=False),
        *_collect_inputs(labels, "labels", is_sheet=True),
    ]
    read_result = read_files(inputs, options or {}, match_near, like)
    return read_result.require_dataset(options).without(exclude)


def _collect_inputs(
    inputs: Inputs | None, default_name: str, is_sheet: bool
) -> Iterable[InputFile | TableSource]:
    if isinstance(inputs, pd.DataFrame):
        inputs = {default_name: inputs}
    if not isinstance(inputs, Mapping):
        return load_files(inputs, is_sheet)
    if invalid_keys := [
        key for key, frame in inputs.items() if not isinstance(frame, pd.DataFrame)
    ]:
        raise InputError(
            f"{format_list(invalid_keys)} must be a DataFrame. Give files as a list of paths."
        )
    return [build_frame_source(str(key), frame, is_sheet) for key, frame in inputs.items()]


def read_files(
    files: Sequence[InputFile | TableSource],
    options: Mapping[str, Any],
    match_near: bool | None = None,
    like: Dataset | None = None,
    budget: MemoryBudget | None = None,
) -> ReadResult:
    """Load, parse and join tables, recording the errors of tables and of the join in the result.

    Parameters
    ----------
    files : sequence of InputFile or TableSource
    options : mapping
        Overrides, by table name or key.
    match_near : bool or None, default=None
        As in `read_views`.
    like : Dataset or None, default=None
        As in `read_views`.
    budget : MemoryBudget or None, default=None
        None applies the default limit.

    Returns
    -------
    ReadResult

    Raises
    ------
    InputError
        If there are too many tables, or the options of one are invalid.
    """
    budget = budget or MemoryBudget()
    features = KnownFeatures([] if like is None else [view.columns for view in like.views.values()])
    loader = TableLoader(options, features, budget)
    loader.load_inputs(files)
    infer_schemas(loader.tables, features, budget)
    views, sheets = _build_entries(loader.table_results, like)
    read_result = ReadResult(loader.table_results)
    table_join = TableJoin(match_near, budget, like is not None)
    try:
        # A data set that omits a table with an unanswered question could mislead.
        for table_result in loader.table_results:
            if isinstance(table_result.error, Question) and table_result.use != "off":
                raise table_result.error
        table_join.join_tables(views, sheets)
        read_errors = {
            table_result.name: str(table_result.error)
            for table_result in loader.table_results
            if table_result.error and table_result.use != "off"
        }
        dataset = assemble_dataset(loader.table_results, table_join)
        read_result.dataset = replace(dataset, read_errors=read_errors)
        if like is not None:
            read_result.dataset = add_missing_views(read_result.dataset, like)
    except InputError as error:
        read_result.error = error.with_traceback(None)
    read_result.notes, read_result.near_matches = table_join.notes, table_join.near_matches
    return read_result


def _build_entries(
    table_results: list[TableReadResult], like: Dataset | None
) -> tuple[list[TableEntry], list[TableEntry]]:
    """Return the entries of the views, and those of the sample sheets."""
    views, sheets = list[TableEntry](), list[TableEntry]()
    for table_result in table_results:
        if table_result.is_enabled and table_result.use == "sheet":
            sheets += [TableEntry(table_result, samples) for samples in table_result.samples]
        elif table_result.is_enabled:
            with table_result.record_errors():
                views += [
                    entry
                    for samples in table_result.samples
                    for entry in _build_view_entries(table_result, samples, like)
                ]
    return views, sheets


def _build_view_entries(
    table_result: TableReadResult, samples: SampleBlock, like: Dataset | None
) -> list[TableEntry]:
    if like is not None:
        return match_fitted_views(like, table_result, samples)
    if table_result.options.transform == "none":
        return [TableEntry(table_result, samples)]
    table_name = samples.view or table_result.name
    transform = LogTransform.from_values(
        table_name, samples.values, table_result.options.transform, table_result.options.offset
    )
    transform.check_values(table_result.origin, samples.values, samples.feature_names)
    return [TableEntry(table_result, samples, transform)]


def add_single_table_split(read_result: ReadResult, options: Mapping[str, Any]) -> dict[str, Any]:
    """Add the option `split="prefix"` if the only view has column prefixes of several views.

    Parameters
    ----------
    read_result : ReadResult
    options : mapping
        By table key. An existing `split` option is not replaced.

    Returns
    -------
    dict
        A copy of `options`, with the split if it applies.
    """
    view_results = [
        table_result for table_result in read_result.table_results if table_result.views
    ]
    if len(view_results) == 1 == len(view_results[0].views):
        table_options = options.get(view_results[0].key, {})
        if "split" not in table_options and has_view_prefixes(
            view_results[0].samples[0].feature_names
        ):
            return {**options, view_results[0].key: {**table_options, "split": "prefix"}}
    return dict(options)
