"""The exception for invalid input, the confounding warning, and formatting for messages."""

from collections.abc import Iterable

import numpy as np


class InputError(ValueError):
    """Invalid data or settings. The message names the view, row or column, and gives advice."""


class ConfoundingWarning(UserWarning):
    """The batch is confounded with the label, so batch correction also removes label effects."""


def format_list(names: Iterable[object], max_count: int = 6) -> str:
    """Join names with commas and a final "and".

    Parameters
    ----------
    names : iterable
    max_count : int, default=6
        Names beyond this number are counted instead of listed.

    Returns
    -------
    str

    Examples
    --------
    >>> format_list("abcd", max_count=2)
    'a, b and 2 more'
    """
    words = [str(name) for name in names]
    if len(words) > max_count:
        words = [*words[:max_count], f"{len(words) - max_count:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def truncate_name(name: object, max_length: int = 36) -> str:
    """Shorten a name with an ellipsis, keeping mostly its end, where lineages and the like differ.

    Parameters
    ----------
    name : object
    max_length : int, default=36
        In characters, including the ellipsis.

    Returns
    -------
    str

    Examples
    --------
    >>> truncate_name("Bacteria;Firmicutes;Bacilli;Streptococcus", 24)
    'Bacter…lli;Streptococcus'
    """
    name = str(name)
    if len(name) <= max_length:
        return name
    prefix_length = max_length // 4
    return f"{name[:prefix_length]}…{name[prefix_length + 1 - max_length :]}"


def format_count(count: int | np.integer, noun: str) -> str:
    """Return a count followed by a noun in the singular or plural.

    Parameters
    ----------
    count : int
    noun : str
        In the singular. The plural appends "s".

    Returns
    -------
    str

    Examples
    --------
    >>> format_count(1, "sample"), format_count(1200, "sample")
    ('1 sample', '1,200 samples')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
