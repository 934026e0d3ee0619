"""All-or-nothing fitting for estimators."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

FitMethod = TypeVar("FitMethod", bound=Callable[..., Any])


def make_atomic(fit: FitMethod) -> FitMethod:
    """Decorate `fit` so that any exception, or an interrupt, leaves the estimator unchanged.

    The method runs on a shallow copy, whose attributes replace the estimator's in one assignment.

    Parameters
    ----------
    fit : callable
        A method that rebinds attributes, and mutates no object of an earlier fit.

    Returns
    -------
    callable
        A method with the same signature that returns the original estimator.
    """

    @wraps(fit)
    def fit_atomically(self: Any, *args: Any, **kwargs: Any) -> Any:
        candidate = copy.copy(self)
        fit(candidate, *args, **kwargs)
        self.__dict__ = candidate.__dict__
        return self

    return cast(FitMethod, fit_atomically)
