"""Serialisation of all results to files, for `grabmdm embed --out` and the Export page."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from grabmdm.analysis.results import Analysis
from grabmdm.export import methods, python_script, report, tables
from grabmdm.export.r_script import format_r_script
from grabmdm.persistence import project
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.io.csv_writer import encode_csv


def build_table_files(analysis: Analysis, state: AnalysisState) -> dict[str, bytes | None]:
    """Encode the result tables as CSV files, with an R script that loads them.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState

    Returns
    -------
    dict of str to bytes or None
        The content by file name. None for a table that does not apply to `analysis`.
    """
    all_tables = tables.build_all_tables(analysis, state)
    files = {
        f"{name}.csv": None if table is None else encode_csv(table)
        for name, table in all_tables.items()
    }
    available_tables = {name: table for name, table in all_tables.items() if table is not None}
    return files | {"load_results.R": format_r_script(available_tables).encode()}


def encode_single_cell(analysis: Analysis, state: AnalysisState, suffix: str) -> bytes:
    """Encode the data and its results as an AnnData or MuData file.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState
        Its named groups become an annotation.
    suffix : {"h5ad", "h5mu"}

    Returns
    -------
    bytes
        The content of the file.
    """
    # Imported lazily: anndata and mudata take a second to import.
    from grabmdm_core.single_cell import write_single_cell

    with TemporaryDirectory() as directory:
        path = Path(directory) / f"results.{suffix}"
        write_single_cell(analysis.annotate_groups(state.groups), analysis.clustering, path)
        return path.read_bytes()


def build_result_files(analysis: Analysis, state: AnalysisState) -> dict[str, bytes | None]:
    """Encode the tables, the report, the methods text, the scripts and the settings.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState

    Returns
    -------
    dict of str to bytes or None
        The content by file name. None for a table that does not apply to `analysis`.
    """
    texts = {
        "report.html": report.render_report(analysis, state),
        "methods.txt": methods.format_methods_text(analysis, state) + "\n",
        "reproduce.py": python_script.format_python_script(state),
        "settings.json": project.encode_settings(state),
    }
    text_files = {name: text.encode() for name, text in texts.items()}
    return build_table_files(analysis, state) | text_files


def encode_zip(files: Mapping[str, bytes | None]) -> bytes:
    """Compress files into a ZIP archive.

    Parameters
    ----------
    files : mapping of str to bytes or None
        The content by file name. Entries that are None are omitted.

    Returns
    -------
    bytes
        The content of the archive.
    """
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            if content is not None:
                archive.writestr(name, content)
    return buffer.getvalue()
