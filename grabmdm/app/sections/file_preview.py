"""An HTML preview of a table's raw cells, coloured by the role of each row and column."""

import html

import numpy as np
import streamlit as st

from grabmdm_core.io import table_schema
from grabmdm_core.io.table_results import TableReadResult

# The keys are CSS classes in page.css.
_LEGEND_LABELS = {
    "values": "values",
    "ids": "sample ids",
    "names": "feature names",
    "annotations": "annotations",
    "descriptions": "descriptions of features",
    "unused": "skipped",
}
_ELLIPSIS_CELL = "<td>…</td>"
_ELLIPSIS_ROW = "<tr><th>⋮</th></tr>"


def _get_cell_class(sample_axis_role: int, feature_axis_role: int) -> str:
    """Return a cell's CSS class, from its roles along the sample axis and the feature axis."""
    if table_schema.IGNORED in (sample_axis_role, feature_axis_role):
        return "unused"
    if sample_axis_role == table_schema.ANNOTATION:
        return "descriptions"
    if feature_axis_role == table_schema.NAMES:
        return "ids"
    if feature_axis_role == table_schema.ANNOTATION:
        return "annotations"
    is_name = sample_axis_role == table_schema.NAMES or feature_axis_role in (
        table_schema.FEATURE_NAME,
        table_schema.VIEW,
    )
    return "names" if is_name else "values"


def show_preview(table_result: TableReadResult) -> None:
    """Show the table's preview and its colour legend, if it has a preview.

    Parameters
    ----------
    table_result : TableReadResult
    """
    if (preview := table_result.preview) is None:
        return
    cells = preview.cells
    # True where the preview omits the preceding columns or rows.
    column_breaks, row_breaks = (
        np.diff(numbers, prepend=numbers[0]) > 1 for numbers in (cells.columns, cells.index)
    )
    header_cells = []
    for column_number, has_column_break in zip(cells.columns, column_breaks):
        if has_column_break:
            header_cells.append(_ELLIPSIS_CELL)
        header_cells.append(f"<th>{column_number}</th>")
    rows = [f"<tr><th></th>{''.join(header_cells)}</tr>"]
    for (line_number, *texts), row_role, has_row_break in zip(
        cells.itertuples(), preview.row_roles, row_breaks
    ):
        row_cells = []
        for text, column_role, has_column_break in zip(texts, preview.column_roles, column_breaks):
            roles = (
                (column_role, row_role)
                if table_result.has_samples_in_columns
                else (row_role, column_role)
            )
            if has_column_break:
                row_cells.append(_ELLIPSIS_CELL)
            row_cells.append(f'<td class="{_get_cell_class(*roles)}">{html.escape(text)}</td>')
        if has_row_break:
            rows.append(_ELLIPSIS_ROW)
        rows.append(f"<tr><th>{line_number}</th>{''.join(row_cells)}</tr>")
    legend = "".join(
        f'<span class="{name}">{label}</span>' for name, label in _LEGEND_LABELS.items()
    )
    st.html(f'<div class="preview"><p>{legend}</p><div><table>{"".join(rows)}</table></div></div>')
