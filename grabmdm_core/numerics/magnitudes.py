"""Protection against floating-point overflow and underflow at extreme scales."""

import numpy as np

from grabmdm_core.errors import InputError

MAX_MAGNITUDE = 1e100  # sums of squares stay finite in float64
MIN_RANGE = 1e-100  # squared differences stay above the float64 underflow threshold
_MAX_EXPONENT = 40  # within 2^±40, sums of squares also fit in float32


def compute_scale_divisors(values: np.ndarray, axis: int | None = 0) -> np.ndarray:
    """Return powers of two that bring extreme magnitudes to about 1.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        NaN is ignored.
    axis : int or None, default=0
        0 gives one divisor per column, and None one for the whole array.

    Returns
    -------
    ndarray
        Exactly 1 where the largest absolute value is 0 or between 2^-40 and 2^40.

    Examples
    --------
    >>> compute_scale_divisors(np.array([[3.0, 2.0**60, 0.0]])).tolist() == [1, 2.0**61, 1]
    True
    """
    maxima = np.fmax.reduce(values, axis=axis, initial=0)
    minima = np.fmin.reduce(values, axis=axis, initial=0)
    exponents = np.frexp(np.maximum(maxima, -minima))[1]
    return np.ldexp(1.0, np.where(np.abs(exponents) > _MAX_EXPONENT, exponents, 0))


def compute_column_std(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation without underflow in the squares.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        Finite values.

    Returns
    -------
    ndarray of shape (n_features,)
    """
    divisors = compute_scale_divisors(values)
    rescaled = values if np.all(divisors == 1) else values / divisors
    return rescaled.std(axis=0) * divisors


def compute_row_norms(values: np.ndarray) -> np.ndarray:
    """Return each row's Euclidean norm, without a temporary copy of the complete rows.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_features)
        NaN is ignored.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> compute_row_norms(np.array([[3.0, 4.0], [np.nan, 2.0]])).tolist()
    [5.0, 2.0]
    """
    squared_norms = np.einsum("ij,ij->i", values, values)
    if (incomplete_mask := np.isnan(squared_norms)).any():
        squared_norms[incomplete_mask] = np.nansum(values[incomplete_mask] ** 2, axis=1)
    return np.sqrt(squared_norms)


def check_max_magnitude(name: str, values: np.ndarray) -> None:
    """Raise `InputError` if an absolute value exceeds `MAX_MAGNITUDE`.

    Parameters
    ----------
    name : str
        The input's name in the error message.
    values : ndarray of shape (n_samples, n_features)
        NaN is ignored.
    """
    if max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None)) > MAX_MAGNITUDE:
        row_index, column_index = np.argwhere(np.abs(values) > MAX_MAGNITUDE)[0]
        raise InputError(
            f"{name} holds {values[row_index, column_index]:g} in row {row_index + 1}, column "
            f"{column_index + 1}. Absolute values must not exceed {MAX_MAGNITUDE:g}: rescale "
            f"{name}, or remove that value."
        )


def check_min_range(name: str, minima: np.ndarray | float, maxima: np.ndarray | float) -> None:
    """Raise `InputError` if the widest column range is positive but below `MIN_RANGE`.

    Parameters
    ----------
    name : str
        The input's name in the error message.
    minima, maxima : float or ndarray of shape (n_features,)
        Each column's extremes. NaN is ignored.
    """
    if 0 < (widest_range := np.fmax.reduce(maxima - minima, axis=None)) < MIN_RANGE:
        raise InputError(
            f"{name} varies by at most {widest_range:.3g}. The minimum range is {MIN_RANGE:g}: "
            f"multiply {name} by a constant."
        )
