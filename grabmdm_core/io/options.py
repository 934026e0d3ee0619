"""Per-table reader options, which override the inferred schema, and their validation."""

import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from grabmdm_core.errors import InputError
from grabmdm_core.io import table_schema
from grabmdm_core.settings import declare_setting, validate_settings

COLUMN_ROLES = {
    "feature": table_schema.DATA,
    "sample": table_schema.DATA,
    "annotation": table_schema.ANNOTATION,
    "id": table_schema.NAMES,
    "names": table_schema.NAMES,
    "ignored": table_schema.IGNORED,
    "feature name": table_schema.FEATURE_NAME,
    "value": table_schema.VALUE,
    "view": table_schema.VIEW,
}
LINE_ROLES = {
    "header": table_schema.NAMES,
    "data": table_schema.DATA,
    "annotation": table_schema.ANNOTATION,
    "skipped": table_schema.IGNORED,
}
_LINE_RANGE = re.compile(r"([1-9]\d{0,8})(?:-([1-9]\d{0,8}))?")


@dataclass(frozen=True)
class TableOptions:
    """The reader options of one table. The help text of each declared setting documents it.

    Attributes
    ----------
    encoding : str
        "auto", or any text encoding that Python supports.
    view : str
        The view that the table belongs to. Tables with the same view name are stacked.
    roles : mapping of str to str
        A key of `COLUMN_ROLES`, by column name.
    lines : mapping of str to str
        A key of `LINE_ROLES`, by line number or range, such as "7" or "1-3".
    parts : mapping of str to str
        A view name by column name, to split the table manually.
    """

    use: Any = declare_setting(
        "auto", "Use as",
        "A view holds measurements; a sample sheet holds labels and annotations.",
        "auto", "view", "sheet", "off",
    )  # fmt: skip
    orientation: Any = declare_setting(
        "auto", "Samples are in",
        "Automatic: wherever the ids shared with the other files are.",
        "auto", "rows", "columns",
    )  # fmt: skip
    layout: Any = declare_setting(
        "auto", "Layout",
        "Automatic: long tables, and the exports of known instruments and pipelines, are "
        "recognised. 'plain' reads the file as an ordinary table.",
        "auto", "plain",
    )  # fmt: skip
    header: Any = declare_setting(
        "auto", "First row", "Whether the first row of the table holds names.", "auto", True, False
    )
    delimiter: Any = declare_setting(
        "auto", "Separator", "The character between values.", "auto", ",", ";", "\t", "|", " "
    )
    decimal: Any = declare_setting("auto", "Decimal mark", "As in 1.5 or 1,5.", "auto", ".", ",")
    unreadable: Any = declare_setting(
        "refuse", "Stray words",
        "What to do with words among the numbers.",
        "refuse", "gap",
    )  # fmt: skip
    zeros: Any = declare_setting(
        "auto", "Zeros",
        "Automatic: missing where the format uses 0 for 'not detected' and among log intensities, "
        "and otherwise a value.",
        "auto", "value", "gap",
    )  # fmt: skip
    repeats: Any = declare_setting(
        "auto", "Repeated ids",
        "Automatic: technical replicates are averaged, and you are asked about other repeats.",
        "auto", "average", "separate", "first",
    )  # fmt: skip
    transform: Any = declare_setting(
        "none", "Transform",
        "Changes the values themselves, in tables, colours and regression too. The map needs "
        "none: it prepares each view by its kind, and never transforms twice.",
        "none", "log", "clr",
    )  # fmt: skip
    offset: Any = declare_setting(
        "auto", "Offset",
        "Added before a logarithm. Automatic: 0 without zeros, 1 for counts, else half the "
        "smallest positive value.",
        "auto", limits=(0, 1e100),
    )  # fmt: skip
    split: Any = declare_setting(
        "none", "Split into views",
        "By the first or the second word of each column's name.",
        "none", "prefix", "suffix",
    )  # fmt: skip
    encoding: str = "auto"
    view: str = ""
    roles: Mapping[str, str] = field(default_factory=dict)
    lines: Mapping[str, str] = field(default_factory=dict)
    parts: Mapping[str, str] = field(default_factory=dict)


def parse_line_range(lines: str) -> range:
    """Parse a key of the `lines` option.

    Parameters
    ----------
    lines : str
        A line number from 1, or an inclusive range such as "1-3".

    Returns
    -------
    range
        The line numbers.

    Examples
    --------
    >>> parse_line_range("2-4"), parse_line_range("7")
    (range(2, 5), range(7, 8))
    """
    if not (match := _LINE_RANGE.fullmatch(lines)):
        raise InputError(
            f"A key of lines must be a number from 1, or a range such as '1-3'; got {lines!r}."
        )
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def parse_table_options(name: str, raw_options: Any) -> TableOptions:
    """Validate the user's options for one table.

    Parameters
    ----------
    name : str
        The table's name in error messages.
    raw_options : mapping
        Values by field name of `TableOptions`.

    Returns
    -------
    TableOptions

    Raises
    ------
    InputError
        If an option is unknown, or its value is not allowed.
    """
    if not isinstance(raw_options, Mapping):
        raise InputError(
            f"The options for {name} must be a dict, such as {{'transform': 'log'}}; "
            f"got {reprlib.repr(raw_options)}."
        )
    values = dict(raw_options)
    mappings: dict[str, Any] = {
        option: _parse_mapping_option(name, option, values.pop(option, {}), allowed_values)
        for option, allowed_values in (
            ("roles", COLUMN_ROLES),
            ("lines", LINE_ROLES),
            ("parts", None),
        )
    }
    for lines in mappings["lines"]:
        parse_line_range(lines)
    encoding, view = values.pop("encoding", "auto"), values.pop("view", "")
    if not isinstance(view, str):
        raise InputError(f"The view of {name} must be a name; got {reprlib.repr(view)}.")
    try:
        "a".encode("utf-8" if encoding == "auto" else encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"There is no encoding {encoding!r}. Use one such as 'cp1251' or 'shift_jis'."
        ) from None
    return TableOptions(
        **validate_settings(TableOptions, values), **mappings, encoding=encoding, view=view
    )


def _parse_mapping_option(
    name: str, option: str, mapping: Any, allowed_values: Mapping[str, int] | None
) -> dict:
    if isinstance(mapping, Mapping) and all(
        isinstance(value, str) and (allowed_values is None or value in allowed_values)
        for value in mapping.values()
    ):
        return {str(key): value for key, value in mapping.items()}
    expected_values = "names of views" if allowed_values is None else ", ".join(allowed_values)
    raise InputError(
        f"The {option} of {name} must be a dict whose values are: {expected_values}; "
        f"got {reprlib.repr(mapping)}."
    )
