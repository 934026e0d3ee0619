"""`SparseTable`: a view that is too large to store as a dense array."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from grabmdm_core.numerics.sparse_rows import SparseRows, select_variable_features


@dataclass(frozen=True, eq=False)
class SparseTable:
    """A sparse view with a DataFrame's `index`, `columns` and `shape`, indexable by feature name.

    Attributes
    ----------
    matrix : csr_array of shape (n_samples, n_features)
        All features. The row of a sample that lacks the view is empty.
    present_mask : ndarray of bool of shape (n_samples,)
        Whether each sample has the view.
    index : Index of shape (n_samples,)
    columns : Index of shape (n_features,)
    selected_features : ndarray of shape (n_selected_features,)
        The indices of the columns that analyses use.
    """

    matrix: sparse.csr_array
    present_mask: np.ndarray
    index: pd.Index
    columns: pd.Index
    selected_features: np.ndarray

    @classmethod
    def from_matrix(
        cls, name: str, matrix: sparse.sparray, columns: pd.Index | None = None
    ) -> "SparseTable":
        """Create a table in which every sample is present, selecting the most variable features.

        Parameters
        ----------
        name : str
            The view's name in error messages.
        matrix : sparse array of shape (n_samples, n_features)
        columns : Index of shape (n_features,) or None, default=None
            None numbers the features from 0.

        Returns
        -------
        SparseTable
        """
        matrix = sparse.csr_array(matrix)
        sample_count, feature_count = matrix.shape
        columns = pd.RangeIndex(feature_count) if columns is None else columns
        return cls(
            matrix=matrix,
            present_mask=np.ones(sample_count, bool),
            index=pd.RangeIndex(sample_count),
            columns=columns,
            selected_features=select_variable_features(name, matrix),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """`(n_samples, n_features)`, including the features that are not selected."""
        return self.matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, feature: object) -> pd.Series:
        values = self.matrix[:, [self.columns.get_loc(feature)]].toarray()[:, 0]
        return pd.Series(np.where(self.present_mask, values, np.nan), self.index, float, feature)

    @cached_property
    def selected_values(self) -> SparseRows:
        """The selected features, of shape (n_samples, n_selected_features)."""
        return SparseRows(self.matrix[:, self.selected_features], self.present_mask)

    def take(self, rows: np.ndarray) -> "SparseTable":
        """Return the samples at the indices `rows`.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            The index −1 gives a sample that lacks the view.

        Returns
        -------
        SparseTable
        """
        if np.array_equal(rows, np.arange(len(self))):
            return self
        matrix, has_row = self.matrix[rows[rows >= 0]], rows >= 0
        indptr = matrix.indptr[np.append(0, np.cumsum(has_row))]
        matrix = sparse.csr_array((matrix.data, matrix.indices, indptr), (len(rows), self.shape[1]))
        return replace(
            self,
            matrix=matrix,
            present_mask=has_row & self.present_mask[rows],
            index=self.index[rows],
        )

    def head(self, row_count: int) -> pd.DataFrame:
        """Return the first rows in dense form, with NaN for samples that lack the view.

        Parameters
        ----------
        row_count : int

        Returns
        -------
        DataFrame of shape (min(row_count, n_samples), n_features)
        """
        first_rows = SparseRows(self.matrix, self.present_mask)[:row_count]
        return pd.DataFrame(first_rows, self.index[:row_count], self.columns)
