"""Load input files from disk, and dispatch each to the opener of its extension."""

import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

from grabmdm_core.errors import InputError
from grabmdm_core.io.budget import MemoryBudget, check_file_size, check_table_count
from grabmdm_core.io.formats import archives, text
from grabmdm_core.io.formats.source import InputFile, TableSource

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# Openers are "module.function" strings, so that a format's libraries are imported on first use.
_OPENERS = {
    ".xlsx": "excel.open_excel",
    ".xlsm": "excel.open_excel",
    ".xls": "excel.open_excel",
    ".npy": "arrays.open_npy",
    ".npz": "arrays.open_npz",
    ".mat": "matlab.open_matlab",
    ".parquet": "dataframes.open_parquet",
    ".h5ad": "anndata.open_anndata",
    ".h5mu": "anndata.open_anndata",
    ".h5": "tenx.open_h5",
    ".mtx": "tenx.open_mtx",
    ".biom": "biom.open_biom",
    ".qza": "biom.open_qza",
}
EXTENSIONS = (*text.EXTENSIONS, *_OPENERS, *archives.EXTENSIONS)


def list_input_paths(paths: Paths | None) -> list[Path]:
    """Return the files among `paths`, and the data files directly inside each directory.

    Parameters
    ----------
    paths : path-like, sequence of path-like or None

    Returns
    -------
    list of Path

    Raises
    ------
    InputError
        If `paths` has another type, or a directory has no data file.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    if paths is not None and not isinstance(paths, Iterable):
        raise InputError(
            f"Expected paths or a dict of DataFrames; got the type {type(paths).__name__}."
        )
    file_paths = []
    for path in map(Path, paths or ()):
        members = [
            member
            for member in sorted(path.glob("*"))
            if archives.is_data_file(member.name, EXTENSIONS)
        ]
        if path.is_dir() and not members:
            raise InputError(f"The directory {path} has no data file. Subdirectories are not read.")
        file_paths += members or [path]
    return file_paths


def load_files(paths: Paths | None, is_sheet: bool = False) -> list[InputFile]:
    """Read files into memory.

    Parameters
    ----------
    paths : path-like, sequence of path-like or None
        A directory is expanded to the data files directly inside it.
    is_sheet : bool, default=False
        Whether the files are sample sheets.

    Returns
    -------
    list of InputFile

    Raises
    ------
    InputError
        If a file cannot be opened or exceeds the size limit.
    """
    files = []
    for path in list_input_paths(paths):
        try:
            check_file_size(path.name, path.stat().st_size)
            files.append(InputFile(path.name, path.read_bytes(), is_sheet))
        except OSError as error:
            raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    return files


@contextmanager
def translate_parse_errors(name: str) -> Iterator[None]:
    """Convert any exception in the `with` block to an `InputError` that names the file.

    Parameters
    ----------
    name : str
        The file's name in the error message.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library raises different exceptions for a corrupt file
        raise InputError(
            f"{name} cannot be read ({str(error)[:100] or 'it is damaged'}). Save or export it "
            "again."
        ) from None


def open_files(
    files: Sequence[InputFile], budget: MemoryBudget
) -> Iterator[tuple[InputFile, list[TableSource] | InputError]]:
    """Unpack archives, and list the tables of each file.

    Parameters
    ----------
    files : sequence of InputFile
    budget : MemoryBudget
        Shared by all files.

    Yields
    ------
    file : InputFile
        An input file or an archive member. The companion files of a 10x matrix are omitted.
    result : list of TableSource or InputError
        Its tables, or the error that prevented opening it.
    """
    members: list[InputFile] = []
    for file in files:
        try:
            with translate_parse_errors(file.name):
                members += [
                    replace(member, input_path=_build_input_path(file, member))
                    for member in archives.unpack_file(file, budget, EXTENSIONS)
                ]
        except InputError as error:
            yield file, error
    try:
        archives.check_containers(members, budget)
    except InputError as error:
        yield from ((file, error) for file in members if archives.measure_container(file))
        members = [file for file in members if not archives.measure_container(file)]
    companions = {id(file): _find_companion_files(file, members) for file in members}
    for file in members:
        if any(file is companion for group in companions.values() for companion in group):
            continue
        try:
            with translate_parse_errors(file.name):
                sources = _open_file(file, budget, companions[id(file)])
        except InputError as error:
            yield file, error
        else:
            yield file, sources


def _build_input_path(file: InputFile, member: InputFile) -> str:
    return f"{file.name}/{member.name}" if file.name.lower().endswith(".zip") else file.name


def _find_companion_files(matrix_file: InputFile, files: list[InputFile]) -> list[InputFile]:
    """Return the barcodes and features files that have the same prefix as a 10x matrix."""
    if not matrix_file.name.endswith("matrix.mtx"):
        return []
    prefix = matrix_file.name.removesuffix("matrix.mtx")
    files_by_name = {file.name: file for file in files}
    names = (f"{prefix}{stem}.tsv" for stem in ("barcodes", "features", "genes"))
    return [files_by_name[name] for name in names if name in files_by_name]


def _open_file(
    file: InputFile, budget: MemoryBudget, companions: list[InputFile]
) -> list[TableSource]:
    opener_name = _OPENERS.get(PurePosixPath(file.name).suffix.lower(), "text.open_text")
    module_name, function_name = opener_name.split(".")
    opener = getattr(importlib.import_module(f"{__package__}.{module_name}"), function_name)
    sources = opener(file, budget, *companions)
    if not sources:
        raise InputError(f"{file.name} holds no table.")
    check_table_count(file.name, len(sources))
    return sources
