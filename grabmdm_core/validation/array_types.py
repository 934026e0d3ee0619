"""Type checks that precede conversion to NumPy.

NumPy treats any object with `__len__` and `__getitem__` as a nested sequence. For a container
whose items are containers of the same type, such as MuData, that conversion does not terminate.
"""

from collections.abc import Sequence
from typing import Any, cast

from scipy import sparse

from grabmdm_core.errors import InputError

_MAX_DEPTH = 3


def check_array_like(name: str, value: Any, expected: str = "an array, Series or list") -> None:
    """Raise `InputError`, naming the type, unless `value` is safe to convert to an array.

    Parameters
    ----------
    name : str
        The input's name in the error message.
    value : object
        Accepted are sparse matrices, objects with `__array__`, and nested sequences of scalars.
    expected : str
        The accepted types, for the error message.
    """
    if not (_has_array_interface(type(value)) or _is_sequence(type(value))):
        raise InputError(
            f"{name} has the unsupported type {type(value).__name__}. Pass {expected}."
        )
    if _is_sequence(type(value)) and (item_type := _find_unsupported_item(value, _MAX_DEPTH)):
        raise InputError(
            f"{name} contains an item of the unsupported type {item_type.__name__}. "
            f"Pass {expected}."
        )


def _has_array_interface(value_type: type) -> bool:
    is_sparse = issubclass(value_type, sparse.sparray | sparse.spmatrix)
    return is_sparse or hasattr(value_type, "__array__")


def _is_sequence(value_type: type) -> bool:
    return issubclass(value_type, Sequence) and not issubclass(value_type, str | bytes)


def _find_unsupported_item(items: Sequence[Any], max_depth: int) -> type | None:
    item_types: set[type] = set(map(type, items))
    for item_type in item_types:
        is_container = hasattr(item_type, "__getitem__") and not issubclass(item_type, str | bytes)
        if not is_container or _has_array_interface(item_type):
            continue
        if not _is_sequence(item_type) or max_depth == 1:
            return item_type
        for item in items:
            if type(item) is not item_type:
                continue
            if nested_type := _find_unsupported_item(cast(Sequence[Any], item), max_depth - 1):
                return nested_type
    return None
