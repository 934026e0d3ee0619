"""Outer join of the views by sample id, and left join of the sample sheets onto them."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.grid import match_names
from grabmdm_core.io.merging.duplicate_ids import resolve_duplicate_ids
from grabmdm_core.io.merging.id_matching import (
    find_affix_matches,
    find_near_matches,
    strip_id_affixes,
)
from grabmdm_core.io.merging.stacking import stack_batches, stack_by_view_name
from grabmdm_core.io.name_patterns import ID_NAME, LABEL_NAME
from grabmdm_core.io.questions import Question
from grabmdm_core.io.table_results import TableEntry, TableReadResult


@dataclass
class TableJoin:
    """The tables aligned by sample id. Every sample of every view is kept.

    Attributes
    ----------
    match_near : bool or None
        Whether to join ids that nearly match. None raises a `Question` if there are any.
    budget : MemoryBudget
    allow_disjoint_views : bool
        Whether a view may share no id with the others, as with new samples that are each measured
        in a different view.
    ids : Index of shape (n_samples,)
        The union of the views' ids.
    views, sheets : list of (TableEntry, ndarray of shape (n_samples,))
        Each table with its row index for each of `ids`, or −1 where it lacks the sample.
    notes : list of str
    near_matches : dict of str to str
        The near matches that were found, whether or not they were joined.
    """

    match_near: bool | None
    budget: MemoryBudget
    allow_disjoint_views: bool = False
    ids: pd.Index = field(default_factory=lambda: pd.Index([]))
    views: list[tuple[TableEntry, np.ndarray]] = field(default_factory=list)
    sheets: list[tuple[TableEntry, np.ndarray]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    near_matches: dict[str, str] = field(default_factory=dict)

    def join_tables(self, views: list[TableEntry], sheets: list[TableEntry]) -> None:
        """Join the tables, and store the result in this object's attributes.

        Parameters
        ----------
        views, sheets : list of TableEntry

        Raises
        ------
        InputError
            If there is no view, or a table cannot be matched to the others. It is a `Question` if
            duplicate ids or near matches need the user's decision.
        """
        views = stack_by_view_name(views, self.budget)
        views = self._deduplicate_ids(self._harmonize_view_ids(views, sheets), views)
        sheets = self._deduplicate_ids([(sheet, sheet.samples.ids) for sheet in sheets], views)
        if not views:
            raise InputError(
                "There is no table of measurements. Add a file with numbers for each sample."
            )
        views = stack_batches(views, sheets, self.budget)
        entries = self._assign_ids_by_row_order([*views, *sheets])
        views, sheets = entries[: len(views)], entries[len(views) :]
        self.ids = views[0].ids
        for view in views[1:]:
            if not view.ids.equals(self.ids):
                self.ids = self.ids.append(view.ids[~view.ids.isin(self.ids)])
        self.views = [(view, self._get_row_indices(view.ids, self.ids)) for view in views]
        self._check_views_overlap()
        self._add_sheets(sheets)
        for entry, rows in (*self.views, *self.sheets):
            if len(absent_ids := self.ids[rows < 0]):
                verb = "lacks" if entry.table_result.use == "view" else "has no entry for"
                self.notes.append(
                    f"{entry.name} {verb} {format_count(len(absent_ids), 'sample')} "
                    f"({format_list(absent_ids)})."
                )

    @staticmethod
    def _get_row_indices(table_ids: pd.Index, target_ids: pd.Index) -> np.ndarray:
        """Return the index in `table_ids` of each of `target_ids`, or −1."""
        if table_ids.equals(target_ids):
            return np.arange(len(table_ids))
        return table_ids.get_indexer(target_ids)

    def _harmonize_view_ids(
        self, views: list[TableEntry], sheets: list[TableEntry]
    ) -> list[tuple[TableEntry, pd.Index | None]]:
        """Return each view with its ids in the simplest spelling, paired with its original ids."""
        views_with_ids = sorted(
            (view for view in views if view.samples.ids is not None), key=_measure_id_complexity
        )
        renamed_views: dict[int, TableEntry] = {}
        reference_ids = views_with_ids[0].ids if views_with_ids else pd.Index([])
        for view in views_with_ids[1:]:
            if view.ids.equals(reference_ids):
                continue
            other_entries = [entry for entry in (*views, *sheets) if entry is not view]
            renamed = self._rename_matching_ids(view, reference_ids, other_entries)
            renamed_views[id(view)] = renamed
            reference_ids = reference_ids.append(renamed.ids[~renamed.ids.isin(reference_ids)])
        return [(renamed_views.get(id(view), view), view.samples.ids) for view in views]

    def _rename_matching_ids(
        self, entry: TableEntry, reference_ids: pd.Index, other_entries: list[TableEntry]
    ) -> TableEntry:
        """Rename the affix matches to `reference_ids`, and the near matches if `match_near`."""
        affix_matches = self._match_affixes(entry, entry.ids, reference_ids)
        entry = entry.rename_ids(affix_matches)
        are_disjoint = (
            not affix_matches
            and not self.allow_disjoint_views
            and not any(map(entry.shares_ids, other_entries))
        )
        if near_matches := find_near_matches(entry.ids, reference_ids, are_disjoint):
            self.near_matches |= near_matches
            example = " and ".join(next(iter(near_matches.items())))
            if self.match_near is None:
                raise Question(
                    f"{format_count(len(near_matches), 'id')} of {entry.name} nearly match "
                    f"({example}). Are these the same samples?",
                    None,
                    {"Yes, join them": {"match_near": True}, "No": {"match_near": False}},
                )
            verb = "were joined" if self.match_near else "are kept apart"
            self.notes.append(f"Ids that nearly match {verb} ({example}).")
        return entry.rename_ids(near_matches) if self.match_near else entry

    def _match_affixes(
        self, entry: TableEntry, ids: pd.Index, reference_ids: pd.Index
    ) -> dict[str, str]:
        """Return the result of `find_affix_matches`, and record a note if it is not empty."""
        if matches := find_affix_matches(ids, reference_ids):
            example = " is ".join(next(iter(matches.items())))
            count_text = format_count(len(matches), "id")
            self.notes.append(
                f"{entry.name}: {count_text} joined ignoring a prefix or suffix ({example})."
            )
        return matches

    def _deduplicate_ids(
        self, entries: list[tuple[TableEntry, pd.Index | None]], views: list[TableEntry]
    ) -> list[TableEntry]:
        """Resolve the duplicate ids of each (entry, original ids) pair in `entries`."""
        view_ids = [
            view.ids for view in views if view.samples.ids is not None and view.ids.is_unique
        ]
        deduplicated = []
        for entry, original_ids in entries:
            table_result = entry.table_result
            with table_result.record_errors():
                samples = resolve_duplicate_ids(table_result, entry.samples, original_ids, view_ids)
                table_result.notes += samples.notes[len(entry.samples.notes) :]
                deduplicated.append(replace(entry, samples=samples))
            if isinstance(table_result.error, Question):
                raise table_result.error
        return deduplicated

    def _assign_ids_by_row_order(self, entries: list[TableEntry]) -> list[TableEntry]:
        """Give each table without ids the ids of a table with the same row count."""
        entries_without_ids = [entry for entry in entries if entry.samples.ids is None]
        id_sources = [entry for entry in entries if entry.samples.ids is not None]
        first_row_count = len(entries[0].samples)
        if not any(source.table_result.use == "view" for source in id_sources):
            id_sources = [source for source in id_sources if len(source.samples) == first_row_count]
        if not id_sources:
            row_numbers = np.arange(1, first_row_count + 1).astype(str)
            id_sources = [entries[0].with_ids(pd.Index(row_numbers, dtype=object))]
        updated_entries = {}
        for entry in entries_without_ids:
            sources = [source for source in id_sources if len(source.samples) == len(entry.samples)]
            if not sources:
                row_counts = [
                    f"{other.table_result.origin} has {len(other.samples):,}" for other in entries
                ]
                raise InputError(
                    f"The tables have different numbers of rows ({format_list(row_counts, 12)}), "
                    f"and {entry.table_result.origin} has no sample ids to match them by. Add an "
                    "id column, or check whether samples are in columns."
                )
            if any(
                source.table_result.use == "view" and not source.ids.equals(sources[0].ids)
                for source in sources
            ):
                raise InputError(
                    f"{entry.table_result.origin} has no sample ids, and the other tables list "
                    "their samples in different orders. Add an id column to it."
                )
            updated_entries[id(entry)] = entry.with_ids(sources[0].ids)
        if entries_without_ids and len(entries) > 1:
            names = format_list(entry.name for entry in entries_without_ids)
            self.notes.append(
                f"No sample ids in {names}: the same row order is assumed in every table."
            )
        return [updated_entries.get(id(entry), entry) for entry in entries]

    def _check_views_overlap(self) -> None:
        """Raise an `InputError` if a view shares no sample with any other view."""
        view_counts = np.sum([rows >= 0 for _, rows in self.views], axis=0)
        for entry, rows in reversed(self.views):
            if (
                len(self.views) > 1
                and not self.allow_disjoint_views
                and not np.any(view_counts[rows >= 0] > 1)
            ):
                raise self._build_disjoint_ids_error(entry, self.ids[rows < 0])

    def _add_sheets(self, sheets: list[TableEntry]) -> None:
        """Join the sample sheets, deferring those that match no id.

        A sheet of patients may need another sheet that maps each sample to its patient.
        """
        deferred_sheets = []
        for sheet in sheets:
            if not sheet.ids.equals(self.ids):
                renamed = self._harmonize_sheet_ids(sheet)
                sheet = self._deduplicate_ids([(renamed, sheet.ids)], [])[0]
            rows = self._get_row_indices(sheet.ids, self.ids)
            if (rows < 0).any() and (matches := self._match_affixes(sheet, self.ids, sheet.ids)):
                rows = sheet.ids.get_indexer(
                    [matches.get(sample_id, sample_id) for sample_id in self.ids]
                )
            if (rows >= 0).any():
                self._add_sheet(sheet, rows)
            else:
                deferred_sheets.append(sheet)
        for sheet in deferred_sheets:
            if (indirect_rows := self._match_through_annotation(sheet)) is not None:
                self._add_sheet(sheet, indirect_rows)
            elif _is_comment_table(sheet.table_result):
                sheet.table_result.disable_table("it has no measurements and names no sample")
            else:
                renamed = self._rename_matching_ids(sheet, self.ids, [])
                renamed = self._deduplicate_ids([(renamed, sheet.ids)], [])[0]
                rows = self._get_row_indices(renamed.ids, self.ids)
                if rows.max() < 0:
                    raise self._build_disjoint_ids_error(sheet, self.ids)
                self._add_sheet(renamed, rows)

    def _harmonize_sheet_ids(self, sheet: TableEntry) -> TableEntry:
        """Rename the sheet's ids to those of the views, unless the views' ids have the affixes."""
        view_complexity = _measure_id_complexity(self.views[0][0].with_ids(self.ids))
        has_simpler_ids = _measure_id_complexity(sheet) < view_complexity
        if has_simpler_ids and find_affix_matches(self.ids, sheet.ids):
            return sheet
        return self._rename_matching_ids(sheet, self.ids, [sheet])

    def _add_sheet(self, sheet: TableEntry, rows: np.ndarray) -> None:
        self.sheets.append((sheet, rows))
        if len(unused_ids := sheet.ids.delete(np.unique(rows[rows >= 0]))):
            self.notes.append(
                f"{sheet.name} has {format_count(len(unused_ids), 'id')} that no view has "
                f"({format_list(unused_ids)})."
            )

    def _match_through_annotation(self, sheet: TableEntry) -> np.ndarray | None:
        """Return the sheet's row for each sample, using a joined annotation as the foreign key."""
        for entry, rows in (*self.views, *self.sheets):
            for name, cells in entry.samples.annotations.reindex(rows).items():
                keys = pd.Index([strip_id_affixes(str(cell)) for cell in cells], dtype=object)
                sheet_ids = sheet.ids.map(strip_id_affixes)
                if sheet_ids.is_unique and keys.isin(sheet_ids).mean() >= 0.5:
                    self.notes.append(f"{sheet.name} is joined through {name} of {entry.name}.")
                    return sheet_ids.get_indexer(keys)
        return None

    @staticmethod
    def _build_disjoint_ids_error(entry: TableEntry, other_ids: pd.Index) -> InputError:
        return InputError(
            f"{entry.table_result.origin} shares no sample ids with the other tables: it has "
            f"{format_list(entry.ids, 2)}, and they have {format_list(other_ids, 2)}. Check the "
            "id columns, and whether samples are in rows or columns."
        )


def _is_comment_table(table_result: TableReadResult) -> bool:
    """Return whether a table was inferred to be a sample sheet but has no id or label heading."""
    assert table_result.preview
    headings = table_result.preview.columns["column"].to_numpy(object)
    return (
        table_result.is_guessed_sheet
        and not match_names(headings, f"{ID_NAME.pattern}|{LABEL_NAME.pattern}").any()
    )


def _measure_id_complexity(entry: TableEntry) -> tuple[float, float]:
    """Return a sort key that puts shorter ids first, but prefers 007 to 7."""
    ids = entry.ids[:200]
    mean_length = np.mean([len(sample_id.lstrip("0")) for sample_id in ids])
    is_zero_padded = any(sample_id[:1] == "0" for sample_id in ids)
    return round(mean_length / 3), -1 if is_zero_padded else 0
