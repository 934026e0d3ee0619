"""Configuration from environment variables."""

import math
import os

from grabmdm_core.errors import InputError


def read_number_variable(name: str, default: float) -> float:
    """Return the value of an environment variable that holds a non-negative number.

    Parameters
    ----------
    name : str
        The environment variable.
    default : float
        The value if the variable is unset or empty.

    Returns
    -------
    float

    Raises
    ------
    InputError
        If the value is not a finite, non-negative number.
    """
    text = os.environ.get(name) or str(default)
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(
            f"The environment variable {name} must be a non-negative number without a unit, such "
            f"as {default:g}; got {text!r}."
        )
    return value
