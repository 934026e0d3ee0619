"""The outcome of reading each table, and the entries that are joined into a data set."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pandas as pd

from grabmdm_core.datasets.log_transforms import LogTransform
from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.io.inference.extraction import SampleBlock
from grabmdm_core.io.options import TableOptions
from grabmdm_core.io.preview import TablePreview
from grabmdm_core.io.table_schema import TableSchema


@dataclass(eq=False)
class TableReadResult:
    """The outcome of reading one table. The reader's stages fill it in.

    Attributes
    ----------
    name : str
        Unique among the tables of one read.
    origin : str
        The file, and the sheet or variable, for messages.
    options : TableOptions
    use : {"view", "sheet", "off", "auto"}
        "auto" until the use has been inferred.
    file_table : str
        The name of the table whose options control how the file is decoded. It differs from `name`
        for one of several blocks in a file.
    key : str
        "file" or "file/sheet". Unlike `name`, it does not depend on the other inputs.
    file_key : str
        The key of `file_table`.
    text : bytes or None
        The content of a text file.
    encoding : str or None
        The encoding of a text file.
    bundle : str or None
        The file, if it is a container of variables that may be unrelated.
    schema : TableSchema or None
    preview : TablePreview or None
    samples : list of SampleBlock
        One block, or one for each view of a long table.
    is_guessed_sheet : bool
        Whether its use as a sample sheet is a guess.
    error : InputError or None
        It may be a `Question`.
    views : list of str
        The views of the data set that the table contributes to.
    notes : list of str
    """

    name: str
    origin: str
    options: TableOptions
    use: str
    file_table: str = ""
    key: str = ""
    file_key: str = ""
    text: bytes | None = None
    encoding: str | None = None
    bundle: str | None = None
    schema: TableSchema | None = None
    preview: TablePreview | None = None
    samples: list[SampleBlock] = field(default_factory=list)
    is_guessed_sheet: bool = False
    error: InputError | None = None
    views: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def is_enabled(self) -> bool:
        """Whether the table is switched on and has no error."""
        return self.use != "off" and self.error is None

    @property
    def has_samples_in_columns(self) -> bool:
        """Whether the schema has samples in columns. False if there is no schema."""
        return bool(self.schema and self.schema.has_samples_in_columns)

    @property
    def summary(self) -> str:
        """One line for the user with the table's format, size and notes."""
        if not (self.is_enabled and self.samples and self.schema):
            return "; ".join(self.notes) or "switched off"
        first_block = self.samples[0]
        are_repeats_merged = self.options.repeats != "separate"
        sample_count = max(
            len(block.ids.unique() if are_repeats_merged and block.ids is not None else block)
            for block in self.samples
        )
        samples_text = format_count(sample_count, "sample")
        if self.use == "sheet":
            phrases = [
                f"sample sheet of {samples_text}, with {format_list(first_block.annotations)}"
            ]
        else:
            if not (self.schema.is_long or self.schema.is_plate_map):
                samples_text += " in columns" if self.has_samples_in_columns else " in rows"
            feature_count = sum(len(block.feature_names) for block in self.samples)
            phrases = [samples_text, format_count(feature_count, "feature")]
            if len(first_block.annotations.columns):
                phrases.append(f"{format_list(first_block.annotations)} set aside")
        notes = [self.schema.name, *phrases, *self.schema.notes, *first_block.notes, *self.notes]
        return "; ".join(dict.fromkeys(filter(None, notes)))

    def disable_table(self, reason: str) -> None:
        """Set `use` to "off", and add a note with the reason.

        Parameters
        ----------
        reason : str
            A clause that follows "because".
        """
        self.use = "off"
        self.notes.append(f"switched off, because {reason}")

    @contextmanager
    def record_errors(self) -> Iterator[None]:
        """Store an `InputError` from the block in `error`, so that other tables are still read."""
        try:
            yield
        except InputError as error:
            self.error = error.with_traceback(None)


@dataclass(frozen=True, eq=False)
class TableEntry:
    """A block of samples that is to be joined into the data set.

    Attributes
    ----------
    table_result : TableReadResult
        The table that the samples come from.
    samples : SampleBlock
    transform : LogTransform or None
        The transform to apply to the values.
    key : str or None
        For new samples, the name of the fitted view that they match.
    """

    table_result: TableReadResult
    samples: SampleBlock
    transform: LogTransform | None = None
    key: str | None = None

    @property
    def name(self) -> str:
        """The name of the view or sample sheet that the samples belong to."""
        return (
            self.key
            or self.samples.view
            or self.table_result.options.view
            or self.table_result.name
        )

    @property
    def ids(self) -> pd.Index:
        """The sample ids, which must not be None."""
        assert self.samples.ids is not None
        return self.samples.ids

    def with_ids(self, ids: pd.Index) -> "TableEntry":
        """Return a copy with other sample ids.

        Parameters
        ----------
        ids : Index of shape (n_samples,)

        Returns
        -------
        TableEntry
        """
        return replace(self, samples=replace(self.samples, ids=ids.rename("sample_id")))

    def rename_ids(self, new_id_by_id: Mapping[str, str]) -> "TableEntry":
        """Return the entry with some sample ids replaced.

        Parameters
        ----------
        new_id_by_id : mapping of str to str
            Ids that are not keys are unchanged.

        Returns
        -------
        TableEntry
        """
        if not new_id_by_id:
            return self
        return self.with_ids(
            pd.Index(
                [new_id_by_id.get(sample_id, sample_id) for sample_id in self.ids], dtype=object
            )
        )

    def shares_ids(self, other: "TableEntry") -> bool:
        """Return whether two entries have a sample id in common, or either has no ids.

        Parameters
        ----------
        other : TableEntry

        Returns
        -------
        bool
        """
        ids, other_ids = self.samples.ids, other.samples.ids
        return ids is None or other_ids is None or bool(ids.isin(other_ids).any())


def make_unique_name(name: str, used_names: Collection[str]) -> str:
    """Return `name`, with the first unused suffix of " (2)", " (3)", ... if it is in use.

    Parameters
    ----------
    name : str
    used_names : collection of str

    Returns
    -------
    str
    """
    numbered_names = (f"{name} ({number})" for number in range(2, len(used_names) + 2))
    return next(candidate for candidate in (name, *numbered_names) if candidate not in used_names)
