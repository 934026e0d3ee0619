"""The effect of a column with about two samples per value: each subject's own level.

Subtracting a subject's mean also subtracts the mean of its noise, so that its two samples become
mirror images in every view. Later steps assume independent samples, and would take that for
structure. The mean is therefore replaced by seeded Gaussian noise of variance σ² / n, which makes
the n samples uncorrelated again. Differences within a subject are unchanged.
"""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.effects import ViewBatchEffect
from grabmdm_core.batch_correction.term import LevelAssignment, RowLoader
from grabmdm_core.datasets.annotations import encode_classes
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.numerics.magnitudes import compute_scale_divisors
from grabmdm_core.preprocessing.scaling import compute_winsor_limits

_MIN_SCALE_RATIO = 1e-6  # of the standard deviations within subjects and in total


@dataclass(frozen=True)
class SubjectTerm:
    """The fitted levels of the subjects.

    Attributes
    ----------
    codes_by_name : dict of str to int
        Each subject's row in the effects.
    effects : list of ViewBatchEffect
        One per view. Row 0 applies to a sample whose level cannot be estimated, and shrinks its
        deviation from the centre to the spread within subjects.
    """

    codes_by_name: dict[str, int]
    effects: list[ViewBatchEffect]

    @classmethod
    def fit(cls, values: pd.Series, tables: list[np.ndarray]) -> "SubjectTerm":
        """Estimate each feature's centre and noise. `add_subjects` then estimates the levels.

        Parameters
        ----------
        values : Series of shape (n_samples,)
            Without missing values.
        tables : list of ndarray of shape (n_samples, n_view_features)
            Transformed views.

        Returns
        -------
        SubjectTerm
        """
        codes = encode_classes(values)[0]
        return cls(codes_by_name={}, effects=[_estimate_noise(table, codes) for table in tables])

    def check_variation(self, column_name: str, view_names: list[str]) -> None:
        """Reject views that the removal of subject levels would leave constant.

        Parameters
        ----------
        column_name : str
        view_names : list of str

        Raises
        ------
        InputError
            If no feature of a view varies within subjects.
        """
        constant_views = [
            name
            for name, effect in zip(view_names, self.effects)
            if (effect.scales[0] >= 1 / _MIN_SCALE_RATIO).all()
        ]
        if constant_views:
            raise InputError(
                f"Samples of the same {column_name} do not differ in {format_list(constant_views)}"
                f", so adjusting for {column_name} would leave nothing of it. Leave it out, or "
                "remove that adjustment."
            )

    def add_subjects(self, values: pd.Series, load_rows: RowLoader) -> "SubjectTerm":
        """Return a copy with the levels of the new subjects that have at least two samples.

        Parameters
        ----------
        values : Series of shape (n_samples,)
        load_rows : RowLoader

        Returns
        -------
        SubjectTerm
        """
        codes, names = encode_classes(values)
        codes_by_name = dict(self.codes_by_name)
        shifts = [[effect.shifts] for effect in self.effects]
        scales = [[effect.scales] for effect in self.effects]
        for code, name in enumerate(names):
            if name in codes_by_name or len(rows := np.flatnonzero(codes == code)) < 2:
                continue
            codes_by_name[name] = len(codes_by_name) + 1
            # The seed depends only on the subject, so the row order has no effect.
            rng = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
            for index, (table, effect) in enumerate(zip(load_rows(rows), self.effects)):
                counts = np.isfinite(table).sum(axis=0)
                divisors = np.maximum(counts, 1)
                levels = np.nansum(table - effect.centre, axis=0) / divisors
                noise = rng.normal(size=len(levels)) * effect.noise_stds / np.sqrt(divisors)
                shifts[index].append(np.where(counts > 1, levels - noise, 0))
                scales[index].append(np.where(counts > 1, 1, effect.scales[0]))
        if len(codes_by_name) == len(self.codes_by_name):
            return self
        return SubjectTerm(
            codes_by_name=codes_by_name,
            effects=[
                replace(effect, shifts=np.vstack(view_shifts), scales=np.vstack(view_scales))
                for effect, view_shifts, view_scales in zip(self.effects, shifts, scales)
            ],
        )

    def assign_levels(self, values: pd.Series, load_rows: RowLoader) -> LevelAssignment:
        """Implement `CorrectionTerm.assign_levels`."""
        term = self.add_subjects(values, load_rows)
        codes, names = encode_classes(values)
        # The last entry is that of the code −1, a missing subject.
        level_codes = np.array([*(term.codes_by_name.get(name, 0) for name in names), 0])
        return LevelAssignment(term.effects, level_codes[codes])


def _estimate_noise(table: np.ndarray, codes: np.ndarray) -> ViewBatchEffect:
    """Return an effect with the centre, the noise within subjects, and only row 0."""
    table = np.clip(table, *compute_winsor_limits(table))
    counts = np.maximum(np.isfinite(table).sum(axis=0), 1)
    centre = np.nansum(table, axis=0) / counts
    divisors = compute_scale_divisors(np.nan_to_num(table - centre))
    deviations = pd.DataFrame((table - centre) / divisors)
    by_subject = deviations.groupby(codes)
    residuals = np.nan_to_num((deviations - by_subject.transform("mean")).to_numpy())
    degrees_of_freedom = np.maximum(counts - (by_subject.count().to_numpy() > 0).sum(axis=0), 1)
    within_stds = np.sqrt(np.sum(residuals**2, axis=0) / degrees_of_freedom)
    total_stds = np.sqrt(np.nansum(deviations.to_numpy() ** 2, axis=0) / counts)
    noise_fractions = _compute_noise_fractions(residuals, int(degrees_of_freedom.max()))
    scale_ratios = np.clip(within_stds / np.maximum(total_stds, 1e-300), _MIN_SCALE_RATIO, 1)
    return ViewBatchEffect(
        shifts=np.zeros((1, len(centre))),
        scales=1 / scale_ratios[None],
        centre=centre,
        class_means=np.zeros((1, len(centre))),
        noise_stds=divisors * within_stds * np.sqrt(noise_fractions),
    )


def _compute_noise_fractions(residuals: np.ndarray, degrees_of_freedom: int) -> np.ndarray:
    """Return each feature's fraction of variance in components below the Marchenko–Pastur edge."""
    norms = np.linalg.norm(residuals, axis=0)
    _, singular_values, components = np.linalg.svd(
        residuals / np.maximum(norms, 1e-300), full_matrices=False
    )
    noise_edge = 1 + np.sqrt(np.count_nonzero(norms) / degrees_of_freedom)
    return np.where(singular_values <= noise_edge, singular_values**2, 0) @ components**2
