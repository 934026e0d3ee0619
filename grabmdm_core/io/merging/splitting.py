"""Split one wide table into views by the prefixes or suffixes of its feature names."""

import re

import numpy as np

from grabmdm_core.io.options import TableOptions


def split_features(
    table_name: str, feature_names: np.ndarray, options: TableOptions
) -> dict[str, np.ndarray | slice]:
    """Group the features of a table into views.

    Parameters
    ----------
    table_name : str
        The view name for features that are assigned to no other view.
    feature_names : ndarray of shape (n_features,)
    options : TableOptions
        `parts` assigns features explicitly, and takes precedence over `split`.

    Returns
    -------
    dict of str to ndarray or slice
        The column indices of each view, by view name.

    Examples
    --------
    >>> split_features("t", np.array(["rna_a", "prot_a", "rna_b"]), TableOptions(split="prefix"))
    {'rna': array([0, 2]), 'prot': array([1])}
    """
    if options.split == "none" and not options.parts:
        return {table_name: slice(None)}

    def get_view_name(feature_name: str) -> str:
        if explicit_name := options.parts.get(feature_name):
            return explicit_name
        tokens = re.findall(r"[^\W_]+", feature_name)
        if len(tokens) == 1:  # Split a name such as rna12 at its digits.
            tokens = re.findall(r"\d+|\D+", feature_name)
        if len(tokens) <= 1 or options.split == "none":
            return table_name
        return tokens[1] if options.split == "suffix" else tokens[0]

    view_names = np.array([get_view_name(str(name)) for name in feature_names], object)
    return {name: np.flatnonzero(view_names == name) for name in dict.fromkeys(view_names)}


def has_view_prefixes(feature_names: np.ndarray) -> bool:
    """Return whether prefixes divide all features into 2 to 20 views of at least two features.

    Parameters
    ----------
    feature_names : ndarray of shape (n_features,)
        Only the first 20,000 are inspected.

    Returns
    -------
    bool
    """
    columns_by_view = split_features("", feature_names[:20_000], TableOptions(split="prefix"))
    return (
        2 <= len(columns_by_view) <= 20
        and "" not in columns_by_view
        and all(len(feature_names[columns]) >= 2 for columns in columns_by_view.values())
    )
