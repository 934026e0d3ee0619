"""The stage cache: memoisation of pure functions, keyed on a digest of all their arguments.

It is an LRU cache, bounded in bytes (`GRABMDM_CACHE_MB`, 1,024 by default) and shared by all
threads, and it returns read-only arrays. Threads that request the same key wait for one
computation; if that one is cancelled, the next thread computes the result.
"""

import dataclasses
import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash
from cachetools import LRUCache
from scipy import sparse

from grabmdm_core.environment import read_number_variable
from grabmdm_core.progress import report_progress

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

computation_counts: Counter[str] = Counter()
"""The number of completed computations (cache misses), by function name."""


def _get_children(value: Any) -> list[Any] | None:
    """Return the members of a dataclass, mapping, list or tuple, and None for any other type."""
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    if isinstance(value, Mapping):
        return list(value.items())
    return list(value) if isinstance(value, list | tuple) else None


def _serialize_value(value: Any) -> Iterator[Any]:
    """Yield buffers that encode `value`, with types and lengths so that the encoding is unique."""
    yield type(value).__qualname__.encode()
    if isinstance(value, pd.DataFrame):
        is_all_float = set(value.dtypes) == {np.dtype(float)}
        if is_all_float:
            cells = value.to_numpy()
        else:
            cells = [(str(column.dtype), column.to_numpy()) for _, column in value.items()]
        yield from _serialize_value((value.index, value.columns, cells))
    elif isinstance(value, pd.Series):
        yield from _serialize_value((value.name, value.index, str(value.dtype), value.to_numpy()))
    elif isinstance(value, pd.Index):
        yield from _serialize_value((value.name, str(value.dtype), value.to_numpy()))
    elif isinstance(value, np.ndarray):
        is_transposed = value.flags.f_contiguous and not value.flags.c_contiguous
        yield repr((value.dtype.str, value.shape, is_transposed)).encode()
        if value.dtype == object:
            yield repr(value.tolist()).encode()
        else:
            yield np.ravel(value.T if is_transposed else value).view(np.uint8)
    elif sparse.issparse(value):
        yield from _serialize_value(
            (value.format, value.shape, value.data, value.indices, value.indptr)
        )
    elif isinstance(value, bytes):
        yield from (b"%d:" % len(value), value)
    elif isinstance(value, Set):
        # Iteration order depends on insertion order and on the hash seed. The members need not be
        # comparable, so their digests are sorted instead.
        yield from _serialize_value(sorted(compute_digest(member) for member in value))
    elif (children := _get_children(value)) is not None:
        yield b"%d:" % len(children)
        for child in children:
            yield from _serialize_value(child)
    elif value is None or isinstance(value, str | int | float | np.generic):
        yield repr(value).encode() + b";"
    else:
        raise TypeError(f"Cannot compute a cache key from a value of type {type(value).__name__}.")


def compute_digest(*values: Any) -> str:
    """Return a 128-bit hash of the types and contents of `values`.

    Parameters
    ----------
    *values : object
        Scalars, bytes, arrays, CSR or CSC matrices and pandas objects, and dataclasses, mappings,
        sets, lists or tuples of these.

    Returns
    -------
    str
        32 hexadecimal digits.

    Raises
    ------
    TypeError
        If a value has any other type.
    """
    hasher = xxhash.xxh3_128()
    for buffer in _serialize_value(values):
        hasher.update(buffer)
    return hasher.hexdigest()


def _freeze_and_measure(value: Any) -> int:
    """Make every array in `value` read-only, and return the estimated size of `value` in bytes."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
        return value.nbytes * (8 if value.dtype == object else 1) + 128
    if isinstance(value, pd.DataFrame | pd.Series):
        return 8 * value.size + 64 * sum(value.shape) + 2048
    if isinstance(value, bytes | str):
        return len(value) + 64
    if isinstance(value, pa.Array):
        return value.nbytes
    if sparse.issparse(value):
        return 16 * value.nnz
    return 64 + sum(map(_freeze_and_measure, _get_children(value) or ()))


def read_size_limit() -> int:
    """Return the capacity of the cache in bytes."""
    return int(read_number_variable("GRABMDM_CACHE_MB", 1024) * 2**20)


@functools.cache
def _get_results() -> LRUCache[str, tuple[Any, int]]:
    """Return the cache. It is created lazily, so that an invalid size limit cannot fail imports."""
    return LRUCache(read_size_limit(), getsizeof=lambda entry: entry[1])


_computation_locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
_cache_lock = threading.Lock()
_is_bypassed = ContextVar("bypass", default=False)


def clear_cache() -> None:
    """Remove all cached results."""
    with _cache_lock:
        _get_results().clear()


@contextmanager
def bypass_cache() -> Iterator[None]:
    """Run stages inside the block without reading or writing the cache, as benchmarks require."""
    token = _is_bypassed.set(True)
    try:
        yield
    finally:
        _is_bypassed.reset(token)


def memoize_stage(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate a pure function so that its results are cached.

    Parameters
    ----------
    function : callable
        Its arguments must be accepted by `compute_digest`. Its result must share no memory with
        the caller's arrays, because the result's arrays are made read-only.

    Returns
    -------
    callable
        A function with the same signature.
    """

    @functools.wraps(function)
    def get_or_compute(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _is_bypassed.get():
            return function(*args, **kwargs)
        key = compute_digest(function.__module__, function.__qualname__, args, kwargs)
        with _cache_lock:
            computation_lock = _computation_locks.setdefault(key, threading.Lock())
        while not computation_lock.acquire(timeout=0.05):
            report_progress("Waiting for the same result", 0.0)
        try:
            with _cache_lock:
                entry = _get_results().get(key)
            if entry is None:
                result = function(*args, **kwargs)
                entry = result, _freeze_and_measure(result)
                with _cache_lock:
                    computation_counts[function.__name__] += 1
                    if entry[1] <= _get_results().maxsize:
                        _get_results()[key] = entry
        finally:
            computation_lock.release()
        # A DataFrame cannot be made read-only, so each caller gets a copy.
        return entry[0].copy() if isinstance(entry[0], pd.DataFrame) else entry[0]

    return get_or_compute
