"""Parsing of an estimator's DataFrames by the file reader, with samples in rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grabmdm_core.errors import InputError
from grabmdm_core.io import name_patterns
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.formats.cells import format_cells
from grabmdm_core.io.formats.dataframes import decode_frame
from grabmdm_core.io.formats.source import DecodedTable, TableSource
from grabmdm_core.io.grid import make_unique_names, match_names
from grabmdm_core.io.questions import Question
from grabmdm_core.io.reader import read_files
from grabmdm_core.io.table_schema import DATA

_NON_FEATURE_NAME = "|".join(
    name_pattern.pattern
    for name_pattern in (
        name_patterns.ID_NAME,
        name_patterns.LABEL_NAME,
        name_patterns.DESIGN_NAME,
        name_patterns.NEVER_MEASURED,
    )
)


def _find_definite_features(frame: pd.DataFrame) -> np.ndarray:
    """Return a mask of the float columns whose names do not suggest an id or an annotation."""
    is_float = np.array([dtype.kind == "f" for dtype in frame.dtypes], bool)
    return is_float & ~match_names(
        np.array(format_cells(frame.columns.to_flat_index()), object), _NON_FEATURE_NAME
    )


def _are_aligned(frames: dict[str, pd.DataFrame]) -> bool:
    first_index = next(iter(frames.values())).index
    return all(frame.index.equals(first_index) for frame in frames.values())


def are_frames_clean(frames: dict[str, pd.DataFrame]) -> bool:
    """Return whether the frames share one index and hold only features, and so need no parsing.

    Parameters
    ----------
    frames : dict of str to DataFrame

    Returns
    -------
    bool
    """
    return not frames or (
        _are_aligned(frames)
        and all(_find_definite_features(frame).all() for frame in frames.values())
    )


def parse_frames(
    frames: dict[str, pd.DataFrame], fitted_columns: dict[str, pd.Index]
) -> tuple[dict[str, pd.DataFrame], tuple[str, ...]]:
    """Join DataFrames by sample id and drop their non-feature columns, as `read_views` would.

    Parameters
    ----------
    frames : dict of str to DataFrame
        The views by name, with samples in rows.
    fitted_columns : dict of str to Index
        The columns of each fitted view, which always count as features. Empty during a fit.

    Returns
    -------
    frames : dict of str to DataFrame of shape (n_samples, n_features)
        The features on one index, with the caller's original row and column labels.
    notes : tuple of str
        The reader's notes, if the shape of any frame changed.
    """
    index = next(iter(frames.values())).index
    is_resampled = _are_aligned(frames) and not index.is_unique
    if is_resampled:
        frames = {name: frame.reset_index(drop=True) for name, frame in frames.items()}
    sources = [
        _build_source(name, frame, fitted_columns.get(name)) for name, frame in frames.items()
    ]
    options = {
        name: {"use": "view", "orientation": "rows", "layout": "plain", "view": name}
        for name in frames
    }
    try:
        data = read_files(sources, options, budget=MemoryBudget(is_limited=False)).require_dataset()
    except Question as question:
        raise InputError(f"{question} These are arguments of read_views.") from None
    label_by_id: dict[str, object] = {}
    for frame in reversed(frames.values()):
        label_by_id |= dict(zip(format_cells(frame.index.to_flat_index()), frame.index))
    if not (is_resampled and len(index) == len(data)):
        joined_index = pd.Index([label_by_id.get(name, name) for name in data.ids], name=index.name)
        index = index if joined_index.equals(index) else joined_index
    parsed_frames = {}
    for name, frame in frames.items():
        headings = np.array(
            ["", *map(str.strip, format_cells(frame.columns.to_flat_index()))], object
        )
        column_indices = pd.Index(make_unique_names(headings, "column")[1:]).get_indexer(
            data.views[name].columns
        )
        parsed_frames[name] = pd.DataFrame(
            data.get_values(name)[:], index, frame.columns[column_indices], copy=False
        )
    is_reshaped = any(parsed_frames[name].shape != frame.shape for name, frame in frames.items())
    return parsed_frames, tuple(data.notes) if is_reshaped else ()


def _build_source(name: str, frame: pd.DataFrame, fitted_columns: pd.Index | None) -> TableSource:
    if frame.empty:
        raise InputError(f"{name} has the shape {frame.shape}. A view needs samples and columns.")

    def decode_table(*_: object) -> DecodedTable:
        decoded = decode_frame(name, frame, "auto", with_index=True)
        assert decoded.schema
        feature_mask = (
            _find_definite_features(frame)
            if fitted_columns is None
            else frame.columns.isin(fitted_columns)
        )
        return replace(
            decoded, schema=decoded.schema.with_columns(1 + np.flatnonzero(feature_mask), DATA)
        )

    return TableSource(name, name, decode_table)
