"""Encoding of an analysis state as a URL query, so that a link restores the map."""

import base64
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlencode

import msgspec

from grabmdm.state.analysis_state import (
    DATA_SETTINGS,
    FILE_LISTS,
    FILES,
    ROLES,
    SETTINGS,
    TRACKING_FIELDS,
    AnalysisState,
)
from grabmdm_core import InputError

_KEY_PARAMETER = "work"
_OMITTED_PARAMETER = "lacks"
# State fields by query parameter. They are omitted in this order while the query is too long.
_OMITTABLE_FIELDS = {
    "selection": "selected",
    "parents": "parents",
    "named_groups": "groups",
    "masked": "masked",
    "excluded": "excluded",
    "subset": "subset",
}
_FIELD_LABELS = {
    "selected": "selection",
    "groups": "groups",
    "masked": "masked measurements",
    "excluded": "exclusions",
    "parents": "parent analysis",
    "subset": "subset of samples",
}
_MAP_FIELDS = ("masked", "excluded", "subset")  # the omittable fields that change the map
_MAX_QUERY_LENGTH = 6000  # characters; servers reject much longer URLs
_MAX_UNCOMPRESSED_LENGTH = 200  # characters; longer values are compressed
_COMPRESSED_PREFIX = "packed."
_MAX_DECOMPRESSED_BYTES = 10**7


@dataclass(frozen=True)
class Link:
    """The part of an analysis state that a URL holds.

    Attributes
    ----------
    state : AnalysisState
    key : str or None
        The key of a saved analysis, which only its owner can open.
    omitted_fields : tuple of str
        The fields of the state that were omitted to fit the length limit.
    """

    state: AnalysisState
    key: str | None = None
    omitted_fields: tuple[str, ...] = ()

    @property
    def omitted_field_labels(self) -> list[str]:
        """The user-facing names of `omitted_fields`."""
        return [_FIELD_LABELS[name] for name in self.omitted_fields]

    @property
    def changes_map(self) -> bool:
        """Whether the map differs without `omitted_fields`."""
        return any(name in _MAP_FIELDS for name in self.omitted_fields)

    @classmethod
    def from_state(cls, state: AnalysisState, is_saved: bool = False) -> "Link":
        """Build the link to `state`. For uploaded data it holds no file name, id or setting.

        Parameters
        ----------
        state : AnalysisState
        is_saved : bool, default=False
            Whether to include `state.key`.

        Returns
        -------
        Link
        """
        key = state.key if is_saved else None
        if state.data == FILES:
            lesson = str(state.display.get("lesson"))
            display = {
                name: value
                for name, value in state.display.items()
                if name in ("lesson", "large_type") or name.startswith(f"{lesson}_")
            }
            return cls(AnalysisState(FILES, display=display), key)
        link, default_state = cls(state, key), AnalysisState()
        for name in _OMITTABLE_FIELDS.values():
            if getattr(state, name) and len(urlencode(link.to_query())) > _MAX_QUERY_LENGTH:
                reduced_state = replace(link.state, **{name: getattr(default_state, name)})
                link = cls(reduced_state, key, (*link.omitted_fields, name))
        return link

    def to_query(self) -> dict[str, str]:
        """Return query parameters for the values that differ from the data set's initial state."""
        state, initial_state = self.state, AnalysisState.create_initial(self.state.data)
        fields_by_parameter = {name: name for name in (*DATA_SETTINGS, *ROLES)} | _OMITTABLE_FIELDS
        values = {
            "data": state.data,
            **{
                name: msgspec.to_builtins(state.parents)
                if field == "parents"
                else getattr(state, field)
                for name, field in fields_by_parameter.items()
                if getattr(state, field) != getattr(initial_state, field)
            },
            **{
                name: state.get_setting(name)
                for name in SETTINGS
                if state.get_setting(name) != initial_state.get_setting(name)
            },
        }
        values |= {name: value for name, value in state.display.items() if name not in values}
        query = {name: _encode_value(value) for name, value in values.items()}
        if self.omitted_fields:
            query[_OMITTED_PARAMETER] = ",".join(self.omitted_fields)
        if self.key:
            query[_KEY_PARAMETER] = self.key
        return query

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> "Link":
        """Parse a URL query. Unknown parameters become display options.

        Parameters
        ----------
        query : Mapping[str, str]

        Returns
        -------
        Link

        Raises
        ------
        InputError
            If a value is invalid or truncated.
        """
        values = {
            name: _decode_value(text)
            for name, text in query.items()
            if name not in (_KEY_PARAMETER, _OMITTED_PARAMETER)
        }
        field_values = {
            _OMITTABLE_FIELDS.get(name, name): values.pop(name)
            for name in ("data", *DATA_SETTINGS, *ROLES, *_OMITTABLE_FIELDS, *SETTINGS)
            if name in values
        }
        state = AnalysisState.from_record(
            {"data": AnalysisState.data, **field_values, "display": values}
        )
        omitted_fields = tuple(
            name for name in query.get(_OMITTED_PARAMETER, "").split(",") if name in _FIELD_LABELS
        )
        return cls(state, query.get(_KEY_PARAMETER), omitted_fields)

    def matches_state(self, state: AnalysisState) -> bool:
        """Return whether `state` equals the link's state, ignoring `display` and omitted fields.

        Parameters
        ----------
        state : AnalysisState

        Returns
        -------
        bool
        """
        ignored_fields = (
            "display",
            "new_options",
            "pins",
            "name",
            *FILE_LISTS,
            *TRACKING_FIELDS,
            *self.omitted_fields,
        )
        return state == replace(
            self.state, **{name: getattr(state, name) for name in ignored_fields}
        )

    def apply_to(self, state: AnalysisState) -> AnalysisState:
        """Return the link's state, with the key and groups of `state` and all that the link omits.

        Parameters
        ----------
        state : AnalysisState

        Returns
        -------
        AnalysisState
        """
        retained_fields = (
            "key",
            "groups",
            "new_options",
            "pins",
            "name",
            *FILE_LISTS,
            *TRACKING_FIELDS,
            *self.omitted_fields,
        )
        return replace(self.state, **{name: getattr(state, name) for name in retained_fields})


def _encode_value(value: Any) -> str:
    is_plain = (
        isinstance(value, str)
        and not value.startswith(_COMPRESSED_PREFIX)
        and _decode_value(value) == value
    )
    text = value if is_plain else json.dumps(value, separators=(",", ":"))
    if len(text) <= _MAX_UNCOMPRESSED_LENGTH:
        return text
    compressed = zlib.compress(json.dumps(value, separators=(",", ":")).encode())
    return _COMPRESSED_PREFIX + base64.urlsafe_b64encode(compressed).decode().rstrip("=")


def _decode_value(text: str) -> Any:
    is_compressed = text.startswith(_COMPRESSED_PREFIX)
    try:
        if not is_compressed:
            return json.loads(text)
        compressed = base64.urlsafe_b64decode(text.removeprefix(_COMPRESSED_PREFIX) + "==")
        return json.loads(zlib.decompressobj().decompress(compressed, _MAX_DECOMPRESSED_BYTES))
    except (ValueError, RecursionError, zlib.error):
        if is_compressed:
            raise InputError("It is truncated or damaged. Ask for it again.") from None
        return text
