"""Loading of input files into named tables, each with a `TableReadResult`."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import MemoryBudget, check_table_count
from grabmdm_core.io.formats.registry import open_files, translate_parse_errors
from grabmdm_core.io.formats.source import InputFile, TableSource, make_failing_decoder
from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.inference.header import find_header
from grabmdm_core.io.inference.lines import find_data_lines
from grabmdm_core.io.inference.raw_table import RawTable
from grabmdm_core.io.known_features import KnownFeatures
from grabmdm_core.io.options import parse_table_options
from grabmdm_core.io.preview import TablePreview
from grabmdm_core.io.schemas.plate_blocks import find_plate_blocks
from grabmdm_core.io.table_results import TableReadResult, make_unique_name
from grabmdm_core.io.table_schema import TableSchema
from grabmdm_core.progress import map_sequential


def _assign_keys(file: InputFile, sources: list[TableSource]) -> list[TableSource]:
    """Key a file's only enabled table by the file, and any other by the file and its own name."""
    path = file.input_path or file.name
    has_main_table = sum(not source.disabled_reason for source in sources) == 1
    return [
        replace(
            source,
            is_sheet=file.is_sheet,
            key=path if has_main_table and not source.disabled_reason else f"{path}/{source.name}",
        )
        for source in sources
    ]


class TableLoader:
    """Opens files, decodes their tables, and finds the header and data lines of each.

    Parameters
    ----------
    options : mapping
        The user's options, by table name or key.
    features : KnownFeatures
    budget : MemoryBudget

    Attributes
    ----------
    table_results : list of TableReadResult
        One for each table, including disabled and unreadable ones.
    tables : dict of TableReadResult to RawTable
        The tables that are enabled and were loaded without error.
    """

    def __init__(
        self, options: Mapping[str, Any], features: KnownFeatures, budget: MemoryBudget
    ) -> None:
        self.options, self.features, self.budget = options, features, budget
        self.table_results: list[TableReadResult] = []
        self.tables: dict[TableReadResult, RawTable] = {}

    def load_inputs(self, inputs: Sequence[InputFile | TableSource]) -> None:
        """Load every table in `inputs`. An error in a table is recorded in its result.

        Parameters
        ----------
        inputs : sequence of InputFile or TableSource

        Raises
        ------
        InputError
            If there are too many tables, or the options of one are invalid.
        """
        files = [file for file in inputs if isinstance(file, InputFile)]
        sources_with_origin = [
            ([source], source.origin) for source in inputs if isinstance(source, TableSource)
        ]
        for file, sources in open_files(files, self.budget):
            if isinstance(sources, InputError):
                sources = [TableSource(file.name, file.name, make_failing_decoder(str(sources)))]
            sources_with_origin.append((_assign_keys(file, sources), file.name))
        check_table_count("The selection", sum(len(sources) for sources, _ in sources_with_origin))
        map_sequential(
            lambda pair: self._load_file(*pair), sources_with_origin, "Reading the files"
        )

    def _add_table_result(self, source: TableSource) -> TableReadResult:
        """Append and return a result for `source`, with a unique name and key, and its options."""
        used_names, used_keys = set[str](), set[str]()
        for existing in self.table_results:
            used_names |= {existing.name, existing.file_table}
            used_keys |= {existing.key, existing.file_key}
        name = make_unique_name(source.name, used_names)
        key = make_unique_name(source.key or name, used_keys)
        overrides = [self.options[table] for table in (key, name) if table in self.options]
        for values in overrides:
            parse_table_options(name, values)
        options = parse_table_options(name, dict(ChainMap(*reversed(overrides))))
        use = "sheet" if source.is_sheet and options.use == "auto" else options.use
        table_result = TableReadResult(
            name=name,
            origin=source.origin,
            options=options,
            use=use,
            file_table=name,
            key=key,
            file_key=key,
            text=source.text,
            bundle=source.bundle,
        )
        if source.disabled_reason and options.use == "auto":
            table_result.disable_table(source.disabled_reason)
        self.table_results.append(table_result)
        return table_result

    def _load_file(self, sources: list[TableSource], origin: str) -> None:
        enabled_sources = []
        for source in sources:
            table_result = self._add_table_result(source)
            if table_result.use != "off":
                enabled_sources.append((table_result, source))
        try:
            self.budget.reserve_bytes(origin, sum(source.size for _, source in enabled_sources))
        except InputError as error:
            for table_result, _ in enabled_sources:
                table_result.error = error.with_traceback(None)
            return
        for table_result, source in enabled_sources:
            with table_result.record_errors():
                self._load_source(table_result, source)

    def _load_source(self, table_result: TableReadResult, source: TableSource) -> None:
        with translate_parse_errors(source.origin):
            decoded = source.decode(table_result.options, self.budget)
        table_result.encoding = decoded.encoding
        if decoded.grid.decimal == ",":
            table_result.notes.append("decimal commas")
        is_plain = decoded.schema is not None or table_result.options.layout == "plain"
        blocks = [] if is_plain else find_plate_blocks(decoded.grid)
        if len(blocks) < 2:
            self._add_table(
                table_result, decoded.grid, blocks[0].schema if blocks else decoded.schema
            )
            self.tables[table_result].sparse_source = None if decoded.matrix is None else decoded
            return
        for block in blocks:
            title = block.title or source.name
            block_result = self._add_table_result(
                replace(source, name=title, key=f"{table_result.key}/{title}")
            )
            block_result.origin = f"{block.title} of {source.origin}"
            block_result.file_table = table_result.name
            block_result.file_key = table_result.key
            block_result.encoding = table_result.encoding
            if block_result.use != "off":
                with block_result.record_errors():
                    self._add_table(block_result, block.grid, block.schema)
        self.table_results.remove(table_result)

    def _add_table(
        self, table_result: TableReadResult, grid: CellGrid, format_schema: TableSchema | None
    ) -> None:
        try:
            schema = find_data_lines(
                table_result.name, grid, format_schema, table_result.options, self.features
            )
        except InputError:  # the user needs the preview to correct the line roles
            table_result.preview = TablePreview.from_grid(
                grid, format_schema or find_header(grid, "auto")
            )
            raise
        self.tables[table_result] = RawTable(
            table_result.name,
            grid,
            schema,
            table_result.options,
            is_binary=format_schema is not None,
            bundle=table_result.bundle,
        )
