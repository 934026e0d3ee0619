"""The feature names of a fit, used to infer the schema of tables of new samples."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from grabmdm_core.io.grid import CellGrid

_MAX_SEARCHED_ROWS = 30


def normalize_feature_names(names: Iterable[object]) -> pd.Index:
    """Trim names and collapse their whitespace, in which spreadsheets and text files differ.

    Parameters
    ----------
    names : iterable

    Returns
    -------
    Index of str
    """
    return pd.Index([" ".join(str(name).split()) for name in names], dtype=object)


class KnownFeatures:
    """The feature names that new samples must match. An instance without views is falsy.

    Parameters
    ----------
    views : iterable of Index, default=()
        The feature names of each fitted view. Empty if there is no fit.
    """

    def __init__(self, views: Iterable[pd.Index] = ()) -> None:
        self._views = [normalize_feature_names(names) for names in views]

    def __bool__(self) -> bool:
        return bool(self._views)

    def match_features(self, names: np.ndarray) -> np.ndarray:
        """Return a mask of the names that are features of a fitted view.

        A view counts only if `names` holds more than half of its features.

        Parameters
        ----------
        names : ndarray of shape (n_names,)

        Returns
        -------
        ndarray of bool of shape (n_names,)
        """
        feature_mask = np.zeros(len(names), bool)
        if not self:
            return feature_mask
        normalized_names = normalize_feature_names(names)
        for view_features in self._views:
            if view_features.isin(normalized_names).mean() > 0.5:
                feature_mask |= normalized_names.isin(view_features)
        return feature_mask

    def find_header_row(self, grid: CellGrid) -> int | None:
        """Find the first row near the top of `grid` that names the features of a fitted view.

        Parameters
        ----------
        grid : CellGrid

        Returns
        -------
        int or None
            The row index, or None if there is no such row.
        """
        if not self:
            return None
        for row_index in range(min(grid.shape[0] - 1, _MAX_SEARCHED_ROWS)):
            if self.match_features(grid.get_row(row_index)).any():
                return row_index
        return None
