"""Batch correction of whole views, for training samples and new samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.batches import MIN_NEW_BATCH_SIZE, BatchTerm
from grabmdm_core.batch_correction.columns import EffectKind, infer_effect_kind
from grabmdm_core.batch_correction.drift import DriftTerm
from grabmdm_core.batch_correction.effects import ViewBatchEffect
from grabmdm_core.batch_correction.linear_model import build_design_matrix, subtract_other_effects
from grabmdm_core.batch_correction.subjects import SubjectTerm
from grabmdm_core.batch_correction.term import CorrectionTerm, LevelAssignment, RowLoader
from grabmdm_core.datasets.annotations import encode_classes
from grabmdm_core.errors import format_list
from grabmdm_core.numerics.distances import select_spaced_indices, split_row_blocks
from grabmdm_core.numerics.sparse_rows import SparseRows, ViewMatrix
from grabmdm_core.preprocessing.kinds import (
    VIEW_KINDS,
    DepthLogTransform,
    IdentityTransform,
    KindTransform,
)
from grabmdm_core.preprocessing.landmarks import compute_canonical_order
from grabmdm_core.preprocessing.preparation import Preparation
from grabmdm_core.preprocessing.scaling import find_present_rows, find_varying_columns
from grabmdm_core.validation.views import ValidatedViews

# The effects are removed in this order. Subjects come last, as they absorb whatever nests them.
_TERM_CLASSES: dict[EffectKind, type[DriftTerm | BatchTerm | SubjectTerm]] = {
    "drift": DriftTerm,
    "batches": BatchTerm,
    "subjects": SubjectTerm,
}
_MAX_INSPECTED_SAMPLES = 60
# The effects are estimated on a subsample of this size, unless that leaves a batch too few rows.
_SUBSAMPLE_SIZE = 2000
_MIN_SUBSAMPLE_PER_BATCH = 50


@dataclass(frozen=True)
class ViewTransform:
    """A view's transform (such as log) to the scale on which batch effects are affine.

    Attributes
    ----------
    column_mask : bool ndarray of shape (n_columns,)
        True for the columns that vary.
    transform : KindTransform
    keeps_columns : bool
        Whether the output has the input's columns, with the constant ones set to 0.
    """

    column_mask: np.ndarray
    transform: KindTransform
    keeps_columns: bool

    @classmethod
    def fit(cls, table: np.ndarray, preparation: Preparation) -> "ViewTransform":
        """Fit the transform of `preparation` on the present rows and varying columns.

        Parameters
        ----------
        table : ndarray of shape (n_samples, n_columns)
        preparation : Preparation

        Returns
        -------
        ViewTransform
        """
        column_mask = find_varying_columns(table)
        transform = preparation.fit_kind_transform(
            table[np.ix_(find_present_rows(table), column_mask)]
        )
        return cls(
            column_mask=column_mask,
            transform=transform,
            keeps_columns=VIEW_KINDS[preparation.kind].has_features,
        )

    def __call__(self, table: np.ndarray) -> np.ndarray:
        values = self.transform(table[:, self.column_mask])
        if self.keeps_columns:
            values, varying_values = np.zeros(table.shape), values
            values[:, self.column_mask] = varying_values
        values[~find_present_rows(table)] = np.nan
        return values

    def correct_values(
        self, table: np.ndarray, effects: Sequence[ViewBatchEffect], batch_codes: np.ndarray
    ) -> np.ndarray:
        """Transform rows and remove their batch effects.

        Parameters
        ----------
        table : ndarray of shape (n_samples, n_columns)
        effects : sequence of ViewBatchEffect
            One per batch column, in the order of removal.
        batch_codes : int ndarray of shape (n_samples, n_batch_columns)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            On the transformed scale.
        """
        values = self(table)
        for effect, codes in zip(effects, batch_codes.T):
            values = effect.remove_effect(values, codes)
        # Depths were computed from uncorrected counts, so each row is re-centred.
        if (
            isinstance(self.transform, DepthLogTransform)
            and self.transform.column_means is not None
        ):
            deviations = (values - effects[-1].centre)[:, self.column_mask]
            observed_counts = np.isfinite(deviations).sum(axis=1)
            row_means = np.nansum(deviations, axis=1) / np.maximum(observed_counts, 1)
            values -= np.outer(row_means, self.column_mask)
        return values


@dataclass(frozen=True)
class _CorrectedSparseRows(SparseRows):
    """A large sparse view that is corrected lazily on indexing, as corrected values are dense."""

    scale: ViewTransform
    effects: Sequence[ViewBatchEffect]
    batch_codes: np.ndarray

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.scale.correct_values(
            super().__getitem__(rows), self.effects, self.batch_codes[rows]
        )


@dataclass(frozen=True)
class BatchCorrector:
    """The fitted batch correction of all views.

    Attributes
    ----------
    kinds : dict of str to {"drift", "batches", "subjects"}
        The kind of effect of each batch column that varies.
    terms : dict of str to CorrectionTerm
        The fitted effect of each of those columns, in the order of removal.
    preparations : sequence of Preparation
        One per view.
    scales : sequence of ViewTransform
        One per view.
    """

    kinds: dict[str, EffectKind]
    terms: dict[str, CorrectionTerm]
    preparations: Sequence[Preparation]
    scales: Sequence[ViewTransform]

    @classmethod
    def fit(
        cls, views: ValidatedViews, preparations: Sequence[Preparation], batch: pd.DataFrame
    ) -> "BatchCorrector":
        """Estimate the effects of all batch columns, on a stratified subsample of large data.

        Each column is fitted after the preceding ones are removed, and with the following ones
        subtracted by joint least squares. Correlated columns therefore do not bias each other.

        Parameters
        ----------
        views : ValidatedViews
        preparations : sequence of Preparation
            One per view.
        batch : DataFrame of shape (n_samples, n_batch_columns)
            Constant columns are ignored, and at least one must vary. A sample with a missing value
            does not contribute to that column's effect.

        Returns
        -------
        BatchCorrector

        Raises
        ------
        InputError
            If `infer_effect_kind` refuses a column, no view varies within batches, or a view
            does not vary within subjects.
        """
        kinds = {
            name: infer_effect_kind(batch[name], is_subject=name == views.annotations.subject)
            for name in batch.columns[batch.nunique() > 1]
        }
        names = [name for kind in _TERM_CLASSES for name in kinds if kinds[name] == kind]
        tables = list(views.arrays.values())
        order = compute_canonical_order(tables)
        rows = pd.unique(
            np.concatenate([_select_subsample(batch[name], kinds[name], order) for name in names])
        )
        scales = list(map(ViewTransform.fit, (table[rows] for table in tables), preparations))
        terms: dict[str, CorrectionTerm] = {}
        assignments: list[LevelAssignment] = []
        for index, name in enumerate(names):
            load_rows = _make_row_loader(tables, scales, assignments)
            known_rows = rows[batch[name].notna().to_numpy()[rows]]
            subsamples = load_rows(known_rows)
            if names[index + 1 :]:
                design, *other_designs = (
                    build_design_matrix(batch[other].iloc[rows], kinds[other])[
                        np.isin(rows, known_rows)
                    ]
                    for other in names[index:]
                )
                subsamples = [
                    subtract_other_effects(subsample, design, np.hstack(other_designs))
                    for subsample in subsamples
                ]
            term = _TERM_CLASSES[kinds[name]].fit(batch[name].iloc[known_rows], subsamples)
            if isinstance(term, SubjectTerm):
                term.check_variation(name, list(views.arrays))
                term = term.add_subjects(batch[name], load_rows)
            terms[name] = term
            if names[index + 1 :]:
                assignments.append(term.assign_levels(batch[name], load_rows))
        return cls(kinds=kinds, terms=terms, preparations=preparations, scales=scales)

    def correct_views(self, views: ValidatedViews, batch: pd.DataFrame) -> ValidatedViews:
        """Transform the views and remove their batch effects.

        Parameters
        ----------
        views : ValidatedViews
            The training views and columns, in the same order.
        batch : DataFrame of shape (n_samples, n_batch_columns)
            Any of the fitted columns. The effect of a new batch or subject is estimated from its
            samples. A missing batch or drift value is replaced by the most likely one.

        Returns
        -------
        ValidatedViews
            If they had no subject, an annotation whose subject levels were removed becomes it.
            The other columns of `batch` become batches of the study design.

        Raises
        ------
        InputError
            If a new batch has fewer than 5 samples, or a drift value is not a number.
        """
        tables = list(views.arrays.values())
        assignments = list(self._assign_levels(tables, batch).values())
        batch_codes = np.column_stack([assignment.codes for assignment in assignments])

        def correct_table(view_index: int) -> ViewMatrix:
            table, scale = tables[view_index], self.scales[view_index]
            effects = [assignment.effects[view_index] for assignment in assignments]
            if isinstance(table, SparseRows):
                return _CorrectedSparseRows(
                    matrix=table.matrix,
                    present_mask=table.present_mask,
                    scale=scale,
                    effects=effects,
                    batch_codes=batch_codes,
                )
            blocks = split_row_blocks(*table.shape)
            return np.vstack(
                [
                    scale.correct_values(table[block], effects, batch_codes[block])
                    for block in blocks
                ]
            )

        annotations = views.annotations
        for name, kind in self.kinds.items():
            if name not in batch or name == annotations.label:
                continue
            table = annotations.table if annotations.table.shape[1] else batch[[]]
            annotations = replace(annotations, table=table.assign(**{name: batch[name].to_numpy()}))
            if kind == "subjects" and annotations.subject is None:
                annotations = replace(annotations, subject=name)
            else:
                batches = tuple(dict.fromkeys((*annotations.choices.batches, name)))
                choices = replace(annotations.choices, batches=batches)
                annotations = replace(annotations, choices=choices)
        scales_by_name = dict(zip(views.arrays, self.scales))
        return replace(
            views,
            arrays={name: correct_table(index) for index, name in enumerate(views.arrays)},
            annotations=annotations,
            columns={
                name: column_names
                for name, column_names in views.columns.items()
                if scales_by_name[name].keeps_columns
            },
            transformed=frozenset(views.arrays),
            # Untransformed views are omitted: mixed units are easier to detect after correction.
            applied_preparations={
                name: preparation
                for name, preparation, scale in zip(views.arrays, self.preparations, self.scales)
                if preparation.kind == "binary calls"
                or not isinstance(scale.transform, IdentityTransform)
            },
        )

    def list_cautions(self) -> list[str]:
        """List a caution for each column with a batch that holds only one kind of sample."""
        return [
            f"{name} {format_list([term.batch_names[code] for code in codes], 3)} seems to hold "
            "one kind of sample, which was matched to the most similar kind in the other batches. "
            "If they lack that kind, the adjustment has merged two kinds."
            for name, term in self.terms.items()
            if isinstance(term, BatchTerm) and (codes := term.effects.single_class_codes)
        ]

    def list_new_batch_columns(self, views: ValidatedViews, batch: pd.DataFrame) -> list[str]:
        """List the columns absent from `batch` in which the samples look like one new batch.

        Parameters
        ----------
        views : ValidatedViews
        batch : DataFrame of shape (n_samples, n_batch_columns)
            The columns that are known.

        Returns
        -------
        list of str
            Always empty for fewer than 5 samples, and if subject levels are removed, since those
            cannot be distinguished from a new batch's shift.
        """
        rows = select_spaced_indices(len(views.ids), _MAX_INSPECTED_SAMPLES)
        unknown_terms = {
            name: term
            for name, term in self.terms.items()
            if isinstance(term, BatchTerm) and name not in batch
        }
        if len(rows) < MIN_NEW_BATCH_SIZE or not unknown_terms or "subjects" in self.kinds.values():
            return []
        tables = list(views.arrays.values())
        assignments = self._assign_levels(tables, batch) if len(self.terms) > 1 else {}
        return [
            name
            for name, term in unknown_terms.items()
            if term.is_new_batch(self._make_partial_loader(tables, assignments, name)(rows))
        ]

    def _make_partial_loader(
        self, tables: list[ViewMatrix], assignments: dict[str, LevelAssignment], retained_name: str
    ) -> RowLoader:
        """Return a loader that removes every assigned effect but that of `retained_name`."""
        others = [assignment for name, assignment in assignments.items() if name != retained_name]
        return _make_row_loader(tables, self.scales, others)

    def _assign_levels(
        self, tables: list[ViewMatrix], batch: pd.DataFrame
    ) -> dict[str, LevelAssignment]:
        """Assign each column's levels by backfitting: a second pass knows the other columns."""
        batch = batch.reindex(columns=list(self.terms))
        assignments: dict[str, LevelAssignment] = {}
        for _ in range(min(len(self.terms), 2)):
            for name, term in self.terms.items():
                load_rows = self._make_partial_loader(tables, assignments, name)
                assignments[name] = term.assign_levels(batch[name], load_rows)
        return assignments


def _make_row_loader(
    tables: Sequence[ViewMatrix],
    scales: Sequence[ViewTransform],
    assignments: Iterable[LevelAssignment],
) -> RowLoader:
    """Return a loader of transformed rows, without the effects of `assignments`."""
    assignments = list(assignments)

    def load_rows(rows: np.ndarray) -> list[np.ndarray]:
        values = [scale(table[rows]) for scale, table in zip(scales, tables)]
        for assignment in assignments:
            values = [
                effect.remove_effect(view_values, assignment.codes[rows])
                for effect, view_values in zip(assignment.effects, values)
            ]
        return values

    return load_rows


def _select_subsample(values: pd.Series, kind: EffectKind, order: np.ndarray) -> np.ndarray:
    """Select rows with a known value: from every batch, whole subjects, or the drift's range."""
    codes, level_names = encode_classes(values)
    rows = order[codes[order] >= 0]
    if len(rows) <= _SUBSAMPLE_SIZE:
        return rows
    if kind == "drift":
        rows = rows[np.argsort(codes[rows], kind="stable")]
        return rows[np.linspace(0, len(rows) - 1, _SUBSAMPLE_SIZE).round().astype(int)]
    if kind == "subjects":
        subject_count = max(len(level_names) * _SUBSAMPLE_SIZE // len(rows), 2)
        return rows[np.isin(codes[rows], select_spaced_indices(len(level_names), subject_count))]
    max_rows_per_batch = max(_SUBSAMPLE_SIZE // len(level_names), _MIN_SUBSAMPLE_PER_BATCH)
    rows_by_batch = (rows[codes[rows] == code] for code in range(len(level_names)))
    return np.concatenate(
        [
            batch_rows[select_spaced_indices(len(batch_rows), max_rows_per_batch)]
            for batch_rows in rows_by_batch
        ]
    )
