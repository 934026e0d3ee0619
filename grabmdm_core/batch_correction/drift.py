"""The effect of a numeric column, such as the injection order: a spline for each feature."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.effects import BatchEffects, fit_batch_effects
from grabmdm_core.batch_correction.linear_model import build_spline_basis, solve_least_squares
from grabmdm_core.batch_correction.term import LevelAssignment, RowLoader, fill_unknown_codes
from grabmdm_core.errors import InputError

_GRID_SIZE = 128  # this many quantiles, and this many equally spaced values


@dataclass(frozen=True)
class DriftTerm:
    """The fitted drift, tabulated on a grid so that each grid point acts as a batch.

    Attributes
    ----------
    grid : ndarray of shape (n_grid_points,)
        Ascending values that span the training range.
    effects : BatchEffects
        The spline's value at each grid point as a shift, with a scale of 1.
    """

    grid: np.ndarray
    effects: BatchEffects

    @classmethod
    def fit(cls, values: pd.Series, tables: list[np.ndarray]) -> "DriftTerm":
        """Fit the splines with the latent classes as covariates, so that they absorb no class.

        Parameters
        ----------
        values : Series of shape (n_samples,)
            Without missing values.
        tables : list of ndarray of shape (n_samples, n_view_features)
            Transformed views.

        Returns
        -------
        DriftTerm
        """
        numbers = _convert_to_numbers(values)
        grid = np.union1d(
            np.quantile(numbers, np.linspace(0, 1, _GRID_SIZE), method="nearest"),
            np.linspace(numbers.min(), numbers.max(), _GRID_SIZE),
        )
        basis, grid_basis = build_spline_basis(numbers, numbers), build_spline_basis(numbers, grid)
        residuals = [table - basis @ solve_least_squares(basis, table) for table in tables]
        effects = fit_batch_effects(residuals, np.zeros(len(numbers), int))
        design = np.hstack([basis, effects.mixture.responsibilities])
        view_effects = []
        for table, effect in zip(tables, effects.views):
            shifts = grid_basis @ solve_least_squares(design, table)[: basis.shape[1]]
            view_effects.append(replace(effect, shifts=shifts, scales=np.ones(shifts.shape)))
        return cls(grid=grid, effects=replace(effects, views=view_effects))

    def assign_levels(self, values: pd.Series, load_rows: RowLoader) -> LevelAssignment:
        """Implement `CorrectionTerm.assign_levels`. Beyond the grid, the drift is constant."""
        numbers = _convert_to_numbers(values)
        nearest_codes = np.searchsorted((self.grid[1:] + self.grid[:-1]) / 2, numbers)
        codes = np.where(np.isnan(numbers), -1, nearest_codes)
        return LevelAssignment(
            self.effects.views, fill_unknown_codes(codes, self.effects, load_rows)
        )


def _convert_to_numbers(values: pd.Series) -> np.ndarray:
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    invalid_values = values[values.notna().to_numpy() & ~np.isfinite(numbers)]
    if len(invalid_values):
        raise InputError(
            f"{values.name} is a drift, so it must be a finite number or missing; "
            f"got {invalid_values.iloc[0]}."
        )
    return numbers
