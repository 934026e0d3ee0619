"""The interface of a fitted batch column, and the removal of several columns' effects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.effects import BatchEffects, ViewBatchEffect
from grabmdm_core.numerics.distances import split_row_blocks

# Maps row indices to those rows of each transformed view, without the other columns' effects.
RowLoader = Callable[[np.ndarray], list[np.ndarray]]


@dataclass(frozen=True)
class LevelAssignment:
    """One column's effects, and the level of each sample.

    Attributes
    ----------
    effects : sequence of ViewBatchEffect
        One per view.
    codes : int ndarray of shape (n_samples,)
        Row indices into each effect's shifts and scales.
    """

    effects: Sequence[ViewBatchEffect]
    codes: np.ndarray


class CorrectionTerm(Protocol):
    """The fitted effect of one batch column."""

    def assign_levels(self, values: pd.Series, load_rows: RowLoader) -> LevelAssignment:
        """Assign samples to levels, and estimate the effects of new levels.

        Parameters
        ----------
        values : Series of shape (n_samples,)
            The column, with NaN where it is unknown.
        load_rows : RowLoader

        Returns
        -------
        LevelAssignment
        """


def fill_unknown_codes(
    codes: np.ndarray, effects: BatchEffects, load_rows: RowLoader
) -> np.ndarray:
    """Replace each negative code by that of the sample's most likely level.

    Parameters
    ----------
    codes : int ndarray of shape (n_samples,)
    effects : BatchEffects
    load_rows : RowLoader

    Returns
    -------
    int ndarray of shape (n_samples,)
    """
    codes, unknown_rows = codes.copy(), np.flatnonzero(codes < 0)
    column_count = sum(len(effect.centre) for effect in effects.views)
    for block in split_row_blocks(len(unknown_rows), column_count):
        rows = unknown_rows[block]
        codes[rows] = effects.compute_log_likelihoods(load_rows(rows)).argmax(axis=1)
    return codes
