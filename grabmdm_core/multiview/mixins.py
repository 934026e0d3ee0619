"""scikit-learn's estimator conventions, for estimators whose input is `views`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, Self

import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags


class MultiViewEstimator(BaseEstimator):
    """An estimator whose views may be sparse and may contain NaN."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


class IndexedOutputMixin(TransformerMixin, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """`set_output` with the sample ids as the index.

    scikit-learn's own wrapper renames the first parameter to `X`, and takes the index only from a
    DataFrame input. Subclasses disable it with `auto_wrap_output_keys=None`.
    """

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that `transform` and `fit_transform` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"} or None, default=None
            "default" is a NumPy array. None leaves the setting unchanged.

        Returns
        -------
        self
        """
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # `clone` copies this attribute
        return self

    def _convert_output(self, coordinates: pd.DataFrame) -> Any:
        output_config = getattr(self, "_sklearn_output_config", {})
        container = output_config.get("transform", get_config()["transform_output"])
        if container == "default":
            return coordinates.to_numpy(copy=True)
        converter = FunctionTransformer(feature_names_out="one-to-one")
        return converter.set_output(transform=container).fit_transform(coordinates.copy())


class GivenParametersMixin:
    """Records which parameters the caller passed, even if they equal their defaults.

    Beside `method`, `lazy=False` must override a lazy method, while an omitted `lazy` must not.
    """

    _given_names = frozenset[str]()

    @staticmethod
    def wrap_constructor(constructor: Callable[..., None]) -> Callable[..., None]:
        """Return an `__init__` with the signature of `constructor`, which records the names.

        Parameters
        ----------
        constructor : callable

        Returns
        -------
        callable
        """
        parameter_names = list(inspect.signature(constructor).parameters)[1:]

        @wraps(constructor)
        def initialise_estimator(self: Any, *args: Any, **kwargs: Any) -> None:
            constructor(self, *args, **kwargs)
            self._given_names = frozenset([*parameter_names[: len(args)], *kwargs])

        return initialise_estimator

    def __sklearn_clone__(self) -> Self:
        estimator = super().__sklearn_clone__()  # type: ignore[misc]
        estimator._given_names = self._given_names  # `clone` passes every parameter
        return estimator

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and record their names.

        Parameters
        ----------
        **params : object

        Returns
        -------
        self
        """
        super().set_params(**params)  # type: ignore[misc]
        self._given_names = self._given_names.union(params)
        return self
