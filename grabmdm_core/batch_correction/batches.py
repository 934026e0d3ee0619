"""The effect of a categorical column: a shift and a scale for each batch."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.effects import BatchEffects, fit_batch_effects
from grabmdm_core.batch_correction.term import LevelAssignment, RowLoader, fill_unknown_codes
from grabmdm_core.datasets.annotations import encode_classes
from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.preprocessing.scaling import find_varying_columns

MIN_NEW_BATCH_SIZE = 5
_MAX_NEW_BATCH_SAMPLES = 2000
_NEW_BATCH_GAIN_THRESHOLD = 4  # log-likelihood gain per feature above which samples are a new batch


@dataclass(frozen=True)
class BatchTerm:
    """The fitted effects of one column's batches.

    Attributes
    ----------
    batch_names : list of str
        The training batches, in the order of their codes.
    effects : BatchEffects
    """

    batch_names: list[str]
    effects: BatchEffects

    @classmethod
    def fit(cls, values: pd.Series, tables: list[np.ndarray]) -> "BatchTerm":
        """Estimate the effects.

        Parameters
        ----------
        values : Series of shape (n_samples,)
            Without missing values.
        tables : list of ndarray of shape (n_samples, n_view_features)
            Transformed views.

        Returns
        -------
        BatchTerm
        """
        codes, batch_names = encode_classes(values)
        return cls(batch_names=batch_names, effects=fit_batch_effects(tables, codes))

    def assign_levels(self, values: pd.Series, load_rows: RowLoader) -> LevelAssignment:
        """Implement `CorrectionTerm.assign_levels`. A new batch needs at least 5 samples."""
        effects, codes = self.effects, np.full(len(values), -1)
        input_codes, batch_names = encode_classes(values)
        for code, name in enumerate(batch_names):
            rows = np.flatnonzero(input_codes == code)
            if name in self.batch_names:
                codes[rows] = self.batch_names.index(name)
            elif len(rows) < MIN_NEW_BATCH_SIZE:
                raise InputError(
                    f"{values.name} {name} is new, and its effect cannot be estimated from "
                    f"{format_count(len(rows), 'sample')}. Give at least {MIN_NEW_BATCH_SIZE}, "
                    f"or use a fitted one: {format_list(self.batch_names)}."
                )
            else:
                codes[rows] = len(effects.views[0].shifts)
                effects = effects.add_batch(
                    load_rows(rows[select_spaced_indices(len(rows), _MAX_NEW_BATCH_SAMPLES)])
                )
        return LevelAssignment(effects.views, fill_unknown_codes(codes, self.effects, load_rows))

    def is_new_batch(self, tables: list[np.ndarray]) -> bool:
        """Return whether the samples are far more likely as one new batch than as training batches.

        Parameters
        ----------
        tables : list of ndarray of shape (n_samples, n_view_features)
            Transformed views.

        Returns
        -------
        bool
        """
        log_likelihoods = self.effects.add_batch(tables).compute_log_likelihoods(tables)
        # A new batch's shift and scale gain about 1 per feature by chance.
        null_gain = sum(find_varying_columns(table).sum() for table in tables)
        return bool(
            np.sum(log_likelihoods[:, -1] - log_likelihoods[:, :-1].max(axis=1))
            > _NEW_BATCH_GAIN_THRESHOLD * null_gain
        )
