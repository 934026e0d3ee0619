"""Controls that override the reader's inferred options for one table."""

import codecs
from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.widgets import bindings
from grabmdm.state import file_actions
from grabmdm_core.datasets.log_transforms import LOG_TRANSFORMS
from grabmdm_core.io import table_schema
from grabmdm_core.io.options import COLUMN_ROLES, LINE_ROLES, TableOptions, parse_table_options
from grabmdm_core.io.table_results import TableReadResult
from grabmdm_core.settings import get_declared_settings

_OPTION_DECLARATIONS = get_declared_settings(TableOptions)
_FILE_LEVEL_OPTIONS = ("layout", "decimal", "delimiter")
_VALUE_LABELS: dict[str, dict[Any, str]] = {
    "use": {"view": "a view", "sheet": "a sample sheet", "off": "switched off"},
    "layout": {"plain": "an ordinary table"},
    "header": {True: "holds names", False: "holds data"},
    "delimiter": {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces"},
    "decimal": {".": "point", ",": "comma"},
    "unreadable": {"refuse": "stop and tell me", "gap": "treat as missing"},
    "zeros": {"value": "are values", "gap": "are missing"},
    "repeats": {"separate": "keep separate", "first": "keep the first"},
    "transform": LOG_TRANSFORMS,
    "split": {"none": "no", "prefix": "by first word", "suffix": "by second word"},
}
_ENCODING_LABELS = {
    "auto": "auto",
    "utf-8": "UTF-8",
    "cp1252": "Western (1252)",
    "mac-roman": "Western (Mac)",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp932": "Japanese",
    "gb18030": "Chinese, simplified",
    "big5": "Chinese, traditional",
    "cp949": "Korean",
    "utf-16-le": "UTF-16",
}
_CONTROL_WIDTH = 150


def set_table_options(field: str, table_result: TableReadResult, values: Mapping[str, Any]) -> None:
    """Set reader options for one table, as an undoable action.

    Parameters
    ----------
    field : {"options", "new_options"}
        The state field that holds the reader options.
    table_result : TableReadResult
    values : Mapping[str, Any]
        New values, by field name of `TableOptions`.
    """
    session.apply_action(
        f"change how {table_result.name} is read",
        file_actions.set_options,
        field,
        table_result.key,
        values,
    )


def format_encoding(encoding: str) -> str:
    """Return the label for a text encoding, or `encoding` itself if it has none.

    Parameters
    ----------
    encoding : str
        A Python codec name, or "auto".

    Returns
    -------
    str
    """
    return (
        encoding
        if encoding == "auto"
        else _ENCODING_LABELS.get(codecs.lookup(encoding).name, encoding)
    )


def show_option_controls(table_result: TableReadResult, field: str) -> None:
    """Show a menu for each reader option that applies to the table.

    Parameters
    ----------
    table_result : TableReadResult
    field : {"options", "new_options"}
        The state field that holds the reader options.
    """
    options_by_table = getattr(session.get_state(), field)
    option_names = [
        "use",
        "orientation",
        "layout",
        "header",
        "decimal",
        "unreadable",
        "zeros",
        "repeats",
    ]
    if field == "options":
        option_names += ["transform", "split"]
    if table_result.text:
        option_names.append("delimiter")

    def build_binding(name: str) -> tuple[str, Any, bindings.StateUpdate]:
        table_key = (
            table_result.file_key
            if name in (*_FILE_LEVEL_OPTIONS, "encoding")
            else table_result.key
        )
        value = getattr(parse_table_options(table_key, options_by_table.get(table_key, {})), name)
        return (
            f"{field}:{table_result.key}:{name}",
            value,
            lambda state, new_value: file_actions.set_options(
                state, field, table_key, {name: new_value}
            ),
        )

    with st.container(horizontal=True):
        for name in option_names:
            bindings.show_declared_control(
                _OPTION_DECLARATIONS[name],
                *build_binding(name),
                names=_VALUE_LABELS.get(name, {}),
                width=_CONTROL_WIDTH,
            )
        if table_result.text:
            key, value, update_state = build_binding("encoding")
            bindings.bind_widget(
                st.selectbox,
                "Encoding",
                key,
                value,
                update_state,
                options=list(dict.fromkeys([*_ENCODING_LABELS, value])),
                format_func=format_encoding,
                help="Choose another if accents or other scripts look wrong.",
                width=_CONTROL_WIDTH,
            )


def show_role_editors(table_result: TableReadResult, field: str) -> None:
    """Show the editors for the roles of the table's columns and lines.

    Parameters
    ----------
    table_result : TableReadResult
    field : {"options", "new_options"}
        The state field that holds the reader options.
    """
    if table_result.preview is None:
        return
    inapplicable_roles = (
        ("feature", "id") if table_result.has_samples_in_columns else ("sample", "names")
    )
    column_roles = {
        role: role_name
        for role_name, role in COLUMN_ROLES.items()
        if role_name not in inapplicable_roles
    }
    line_roles = {role: role_name for role_name, role in LINE_ROLES.items()}
    columns, lines = (
        table.assign(role=table["role"].clip(table_schema.DATA).map(role_names))
        for table, role_names in (
            (table_result.preview.columns, column_roles),
            (table_result.preview.lines, line_roles),
        )
    )
    if field == "options" and not table_result.has_samples_in_columns:
        columns["view"] = [table_result.options.parts.get(name, "") for name in columns["column"]]
    left, right = st.columns(2)
    with left:
        _show_role_editor(
            table_result,
            field,
            columns,
            roles=list(column_roles.values()),
            option="roles",
            unique_role=column_roles[table_schema.NAMES],
        )
    with right:
        _show_role_editor(
            table_result,
            field,
            lines,
            roles=list(line_roles.values()),
            option="lines",
            unique_role="header",
        )


def _show_role_editor(
    table_result: TableReadResult,
    field: str,
    table: pd.DataFrame,
    roles: list[str],
    option: str,
    unique_role: str,
) -> None:
    """Show an editor whose changes are stored in the reader option `option`.

    The first column of `table` holds the keys of that option. At most one row may have
    `unique_role`.
    """
    key = f"{field}:{table_result.key}:{option}:{st.session_state.get('edits', 0)}"

    def save_edits() -> None:
        assigned_roles = dict(getattr(table_result.options, option))
        parts = dict(table_result.options.parts)
        for row_index, change in st.session_state[key]["edited_rows"].items():
            name = str(table.iloc[row_index, 0])
            if change.get("role") == unique_role:
                assigned_roles = {
                    row_name: role
                    for row_name, role in assigned_roles.items()
                    if role != unique_role
                }
            if "role" in change:
                assigned_roles[name] = change["role"]
            if "view" in change:
                parts[name] = (change["view"] or "").strip()
        overrides = {option: assigned_roles}
        if "view" in table:
            overrides["parts"] = {name: part for name, part in parts.items() if part}
        set_table_options(field, table_result, overrides)
        st.session_state.edits = st.session_state.get("edits", 0) + 1

    st.data_editor(
        table,
        key=key,
        on_change=save_edits,
        hide_index=True,
        disabled=[name for name in table if name not in ("role", "view")],
        column_order=[table.columns[0], *table.columns[:0:-1]] if option == "lines" else None,
        column_config={
            "role": st.column_config.SelectboxColumn(options=roles, required=True),
            "view": st.column_config.TextColumn(
                help="To split the table by hand, type or paste a view's name beside its columns."
            ),
        },
        height=220,
    )
