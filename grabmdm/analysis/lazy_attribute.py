"""A cached property without a lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class LazyAttribute(Generic[Value]):
    """A decorator that computes an attribute on first access and stores it on the instance.

    Before Python 3.12, `functools.cached_property` shares one lock among all instances, so
    sessions would block each other. Here, concurrent first accesses may each compute the value.

    Parameters
    ----------
    compute_value : callable
        The method that computes the value. The attribute takes its name.
    """

    def __init__(self, compute_value: Callable[[Any], Value]) -> None:
        self._compute_value = compute_value
        self.__doc__ = compute_value.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:  # access on the class, as by `help`
            return self  # type: ignore[return-value]
        value = self._compute_value(instance)
        # There is no `__set__`, so this entry shadows the descriptor from now on.
        vars(instance)[self._compute_value.__name__] = value
        return value
