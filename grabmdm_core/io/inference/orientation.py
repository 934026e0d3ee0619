"""Infer the orientation (samples in rows or in columns) and the sample ids of all tables jointly.

Each orientation is scored from the table's row and column names, and from ids that other tables
share. The table with the largest margin is resolved first, and its ids then count double for the
others.
"""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from grabmdm_core.errors import format_list
from grabmdm_core.io.grid import NUMBER, match_names
from grabmdm_core.io.inference import id_candidates
from grabmdm_core.io.inference.id_candidates import IdCandidate
from grabmdm_core.io.inference.orientation_hints import score_orientation
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.known_features import KnownFeatures
from grabmdm_core.io.merging.id_matching import count_shared_ids
from grabmdm_core.io.name_patterns import NEVER_MEASURED
from grabmdm_core.io.questions import Question
from grabmdm_core.io.table_schema import DATA, NAMES, UNDECIDED

_ROWS_PRIOR_SCORE = 1  # samples are in rows by default
_SHARED_IDS_SCORE = 4
_FITTED_FEATURES_SCORE = 20
_MIN_MARGIN = 2  # a smaller margin may raise a Question
_MAX_PEERS = 8


@dataclass(eq=False)
class OrientationCandidates:
    """The id candidates of one table, which are narrowed down as it is resolved.

    Attributes
    ----------
    table : RawTable
    id_columns : list of IdCandidate
        The candidates if the samples are in rows.
    id_rows : list of IdCandidate
        The candidates if the samples are in columns. The header comes first.
    has_samples_in_columns : bool or None
        None until the orientation is resolved.
    name_score : float
        The evidence from the row and column names. Positive values favour samples in columns.
    selected : IdCandidate or None
        The candidate that holds the sample ids, once resolved.
    peers : list of OrientationCandidates
        The other tables with which ids are compared.
    """

    table: RawTable
    id_columns: list[IdCandidate]
    id_rows: list[IdCandidate]
    has_samples_in_columns: bool | None
    name_score: float = 0
    selected: IdCandidate | None = None
    peers: list["OrientationCandidates"] = field(default_factory=list)

    @property
    def best_id_column(self) -> IdCandidate | None:
        """The column with the highest non-zero score, regardless of other tables."""
        scored_columns = (candidate for candidate in self.id_columns if candidate.score)
        return max(scored_columns, key=lambda candidate: candidate.score, default=None)

    @property
    def has_row_names(self) -> bool:
        """Whether some column names the rows with more than row numbers."""
        id_column = self.best_id_column
        return id_column is not None and id_column.score > id_candidates.ROW_NUMBERS

    @property
    def is_likely_view(self) -> bool:
        """Whether the table has more numeric data than a sample sheet would."""
        kinds = self.table.grid.kinds[self.table.schema.body_rows[:200]]
        is_long_or_transposed = self.has_samples_in_columns or self.table.schema.is_long
        numeric_count = np.sum((kinds == NUMBER).any(axis=0))
        return not self.table.is_sheet and bool(is_long_or_transposed or numeric_count > 2)

    @property
    def remaining(self) -> list[IdCandidate]:
        """The candidates that are consistent with what has been resolved so far."""
        if self.selected:
            return [self.selected]
        return [
            candidate
            for candidate in (*self.id_columns, *self.id_rows)
            if self.has_samples_in_columns in (None, candidate.has_samples_in_columns)
        ]


class OrientationResolver:
    """Resolve the orientation and the ids of each table by comparing it with the others.

    Parameters
    ----------
    tables : list of RawTable
    features : KnownFeatures
        The fitted features, if the tables hold new samples.

    Attributes
    ----------
    orientations : list of OrientationCandidates
        One per table, in the order of `tables`.
    questions : dict of str to Question
        The question about each table with an ambiguous orientation, by table name.
    """

    def __init__(self, tables: list[RawTable], features: KnownFeatures) -> None:
        self.orientations = [_find_candidates(table, features) for table in tables]
        self.questions: dict[str, Question] = {}
        self._have_shared_ids = cache(_have_shared_ids)
        for orientation in self.orientations:
            peers = [
                peer for peer in self.orientations if peer is not orientation and peer.remaining
            ]
            orientation.peers = sorted(peers, key=lambda peer: peer.table.is_sheet)[:_MAX_PEERS]

    def resolve_orientations(self) -> None:
        """Set the orientation and the id row or column in the schema of each table."""
        while pending := [
            orientation
            for orientation in self.orientations
            if orientation.has_samples_in_columns is None
        ]:
            clearest = max(
                pending[:_MAX_PEERS], key=lambda orientation: abs(self._compute_margin(orientation))
            )
            self._resolve_orientation(clearest)
        views_first = sorted(self.orientations, key=lambda orientation: orientation.table.is_sheet)
        for orientation in views_first:
            self._select_ids(orientation)

    def _find_matching_peers(
        self, orientation: OrientationCandidates, candidate: IdCandidate
    ) -> list[OrientationCandidates]:
        """Return the peers that share the ids of `candidate`."""
        return [
            peer
            for peer in orientation.peers
            if any(
                self._have_shared_ids(candidate, peer_candidate)
                and self._can_match_samples(orientation, candidate, peer, peer_candidate)
                for peer_candidate in peer.remaining
            )
        ]

    def _can_match_samples(
        self,
        orientation: OrientationCandidates,
        candidate: IdCandidate,
        peer: OrientationCandidates,
        peer_candidate: IdCandidate,
    ) -> bool:
        """Return whether names that two candidates share can be sample ids.

        Tables with equal row counts, the same header and no row names share features instead.
        """
        if (
            orientation.has_row_names
            or not (candidate.has_samples_in_columns and peer_candidate.has_samples_in_columns)
            or peer.has_samples_in_columns
        ):
            return True
        row_count = len(orientation.table.schema.body_rows)
        return row_count != len(peer.table.schema.body_rows) and orientation.name_score > 0

    def _score_shared_ids(
        self, orientation: OrientationCandidates, candidates: list[IdCandidate]
    ) -> int:
        """Score the best match of `candidates` with a peer. A resolved peer counts double."""
        scores = [
            _SHARED_IDS_SCORE if peer.has_samples_in_columns is None else 2 * _SHARED_IDS_SCORE
            for candidate in candidates
            for peer in self._find_matching_peers(orientation, candidate)
        ]
        return max(scores, default=0)

    def _compute_margin(self, orientation: OrientationCandidates) -> float:
        """Return the score for samples in columns minus the score for samples in rows."""
        rows_score = self._score_shared_ids(orientation, orientation.id_columns)
        columns_score = self._score_shared_ids(orientation, orientation.id_rows)
        name_score = orientation.name_score
        if not orientation.has_row_names and abs(name_score) < _FITTED_FEATURES_SCORE:
            name_score = min(name_score, 0)
        return columns_score + name_score - rows_score - _ROWS_PRIOR_SCORE

    def _resolve_orientation(self, orientation: OrientationCandidates) -> None:
        """Set `has_samples_in_columns`, and record the reason and any question."""
        table, margin = orientation.table, self._compute_margin(orientation)
        rows_score = self._score_shared_ids(orientation, orientation.id_columns)
        columns_score = self._score_shared_ids(orientation, orientation.id_rows)
        if orientation.id_rows:
            in_columns = margin > 0
        else:
            in_columns = _fits_only_transposed(orientation, self.orientations)
        orientation.has_samples_in_columns = in_columns
        if margin > 0:
            is_contested = rows_score or orientation.name_score < 0
        else:
            is_contested = columns_score or not rows_score
        if (
            abs(margin) < _MIN_MARGIN
            and is_contested
            and (margin > -_ROWS_PRIOR_SCORE or columns_score)
            and orientation.best_id_column
        ):
            self.questions[table.name] = _build_orientation_question(
                table.name, orientation.best_id_column, orientation.id_rows[0]
            )
        shared_ids_score = columns_score if in_columns else rows_score
        if abs(orientation.name_score) >= _FITTED_FEATURES_SCORE:
            reason = "the other side has the fitted features"
        elif shared_ids_score:
            reason = "other tables have the ids on that side"
        elif orientation.id_rows and orientation.name_score:
            reason = "the names suggest it"
        elif not orientation.id_rows and in_columns:
            reason = "only then does its shape fit the other tables"
        else:
            reason = "that is the default, and nothing contradicts it"
        axis_name = "columns" if in_columns else "rows"
        table.schema = table.schema.add_reason(f"Samples are in {axis_name}: {reason}.")

    def _select_ids(self, orientation: OrientationCandidates) -> None:
        """Select the best remaining candidate, and write it to the table's schema."""

        def rank_candidate(candidate: IdCandidate) -> tuple[int, ...]:
            peers = self._find_matching_peers(orientation, candidate)
            matches_view = any(peer.is_likely_view for peer in peers)
            is_reliable = candidate.is_distinct and bool(
                candidate.score >= id_candidates.NUMBERED or peers
            )
            return matches_view, is_reliable, bool(peers), candidate.score

        selected = max(orientation.remaining, key=rank_candidate, default=None)
        if selected and not any(rank_candidate(selected)):
            selected = None
        orientation.selected = selected
        table, in_columns = orientation.table, orientation.has_samples_in_columns
        schema = replace(table.schema, has_samples_in_columns=in_columns)
        if in_columns and schema.names_column is None and orientation.best_id_column:
            schema = schema.with_columns(orientation.best_id_column.index, NAMES)
        if selected and in_columns and selected.index != schema.header:
            schema = replace(schema, ids=table.grid.get_row(selected.index))
            line_number = selected.index + table.grid.first_line
            schema = schema.add_reason(
                f"The ids are in line {line_number}: other tables have them."
            )
        elif selected and not in_columns and schema.names_column is None:
            is_shared = rank_candidate(selected)[2]
            reason = "other tables have them" if is_shared else "its name or its values show it"
            column_name = schema.get_column_names(table.grid)[selected.index]
            schema = schema.with_columns(selected.index, NAMES).add_reason(
                f"The ids are in {column_name}: {reason}."
            )
        table.schema = schema


def _find_candidates(table: RawTable, features: KnownFeatures) -> OrientationCandidates:
    """Collect the id candidates of one table, and the evidence from its names."""
    grid, schema = table.grid, table.schema
    orientation = OrientationCandidates(
        table, id_columns=[], id_rows=[], has_samples_in_columns=schema.has_samples_in_columns
    )
    if schema.is_plate_map or schema.is_one_sample:
        return orientation
    fitted_mask = features.match_features(schema.get_column_names(grid))
    fitted_mask = fitted_mask & (schema.columns == UNDECIDED)
    orientation.id_columns = id_candidates.find_id_columns(table, fitted_mask)
    id_column = orientation.best_id_column
    if orientation.has_samples_in_columns is not False:
        names_column = id_column.index if id_column else None
        orientation.id_rows = id_candidates.find_id_rows(table, names_column)
    header = orientation.id_rows[0] if orientation.id_rows else None
    is_all_text = not (grid.kinds[schema.body_rows[:200]] == NUMBER).any()
    is_square = id_column and header and id_column.ids.equals(header.ids)  # a distance matrix
    if orientation.has_samples_in_columns is None and (table.is_sheet or is_all_text or is_square):
        orientation.has_samples_in_columns = False
    elif orientation.has_samples_in_columns is None and header:
        orientation.name_score = score_orientation(table, id_column or header, header)
        if fitted_mask.any():
            orientation.name_score = -_FITTED_FEATURES_SCORE
        elif id_column and features and features.match_features(id_column.ids.to_numpy()).any():
            orientation.name_score = _FITTED_FEATURES_SCORE
    return orientation


def _have_shared_ids(first: IdCandidate, second: IdCandidate) -> bool:
    """Return whether the ids of two candidates largely overlap."""
    weaker, stronger = sorted((first, second), key=lambda candidate: candidate.score)
    have_same_heading = first.heading == second.heading != ""
    evidence_count = first.is_distinct + second.is_distinct + have_same_heading
    if not stronger.score and evidence_count < 2:
        return False
    # Identical time columns stay annotations, since the row order gives the same join.
    is_time = not stronger.score and NEVER_MEASURED.fullmatch(first.heading)
    if is_time and first.ids.equals(second.ids):
        return False
    min_count, max_count = sorted((len(first.ids), len(second.ids)))
    shared_count = count_shared_ids(first.ids, second.ids, allow_near_matches=bool(weaker.score))
    # Small integers overlap by chance, as in a positional header or a column of counts.
    if any(
        (candidate.has_samples_in_columns or not candidate.score)
        and match_names(candidate.ids[:20].to_numpy(), r"\d+").all()
        for candidate in (first, second)
    ):
        return shared_count >= max(3, 0.7 * max_count)
    return shared_count >= max(min(2, min_count), 0.3 * min_count, 1)


def _fits_only_transposed(
    orientation: OrientationCandidates, orientations: list[OrientationCandidates]
) -> bool:
    """Return whether only the column count of an unlabelled matrix fits the other tables.

    Equal column counts may merely be equal feature counts, except among the variables of one file,
    where MATLAB users put samples in columns.
    """
    (row_count, column_count), bundle = _get_data_shape(orientation), orientation.table.bundle
    others = [other for other in orientations if other is not orientation]
    if orientation.best_id_column or any(
        _get_data_shape(other)[0] == row_count for other in others
    ):
        return False
    bundle_shapes = [
        _get_data_shape(other) for other in others if bundle and other.table.bundle == bundle
    ]
    if bundle_shapes and all(column_count in shape for shape in bundle_shapes):
        return True
    return bool(others) and all(
        sample_count == column_count != feature_count
        for sample_count, feature_count in map(_get_data_shape, others)
    )


def _get_data_shape(orientation: OrientationCandidates) -> tuple[int, int]:
    """Return (n_samples, n_features), assuming samples in rows while unresolved."""
    schema = orientation.table.schema
    row_count, column_count = len(schema.body_rows), int(np.sum(schema.columns <= DATA))
    if orientation.best_id_column:
        column_count -= 1
    if orientation.has_samples_in_columns:
        return column_count, row_count
    return row_count, column_count


def _build_orientation_question(
    table_name: str, id_column: IdCandidate, id_row: IdCandidate
) -> Question:
    return Question(
        f"Which are the samples of {table_name}: its rows ({format_list(id_column.ids, 2)}) or its "
        f"columns ({format_list(id_row.ids, 2)})?",
        table_name,
        {"The rows": {"orientation": "rows"}, "The columns": {"orientation": "columns"}},
    )
