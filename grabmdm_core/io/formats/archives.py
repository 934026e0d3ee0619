"""Unpack zip and gzip archives, checking their uncompressed size against the budget first."""

import gzip
import io
import re
import zipfile

from grabmdm_core.errors import InputError, format_list
from grabmdm_core.io.budget import MemoryBudget, check_file_size, check_table_count
from grabmdm_core.io.formats.source import InputFile

EXTENSIONS = (".gz", ".zip")
_NON_DATA_PATH = re.compile(r"(^|/)(\.|__MACOSX|~\$|readme|licen[cs]e)", re.IGNORECASE)


def is_data_file(path: str, extensions: tuple[str, ...]) -> bool:
    """Check whether a member of an archive or a directory is to be read.

    Parameters
    ----------
    path : str
    extensions : tuple of str
        The supported extensions, in lower case.

    Returns
    -------
    bool
        False for other extensions, and for hidden, lock, readme and licence files.
    """
    return path.lower().endswith(extensions) and not _NON_DATA_PATH.search(path)


def open_zip_archive(file: InputFile, budget: MemoryBudget) -> zipfile.ZipFile:
    """Open a zip archive whose uncompressed size fits the budget.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Checked, but not charged.

    Returns
    -------
    ZipFile
    """
    archive = zipfile.ZipFile(io.BytesIO(file.content))
    budget.check_size(file.name, sum(member.file_size for member in archive.infolist()))
    return archive


def measure_container(file: InputFile) -> int:
    """Return the uncompressed size of a file in a zip-based format, such as .npz.

    Parameters
    ----------
    file : InputFile

    Returns
    -------
    int
        The size in bytes, or 0 if `file` is not a valid zip file.
    """
    try:
        return sum(
            member.file_size for member in zipfile.ZipFile(io.BytesIO(file.content)).infolist()
        )
    except Exception:  # not a zip file, or a corrupt one, which its opener reports
        return 0


def check_containers(files: list[InputFile], budget: MemoryBudget) -> None:
    """Reject zip-based files that fit the budget individually, but not together.

    Parameters
    ----------
    files : list of InputFile
    budget : MemoryBudget
        Checked, but not charged.

    Raises
    ------
    InputError
        If only the sum of the uncompressed sizes exceeds `budget`.
    """
    sizes = [(file.name, measure_container(file)) for file in files]
    if all(size <= budget.remaining_bytes for _, size in sizes):
        names = format_list(name for name, size in sizes if size)
        budget.check_size(f"Together, {names}", sum(size for _, size in sizes))


def unpack_file(
    file: InputFile, budget: MemoryBudget, extensions: tuple[str, ...]
) -> list[InputFile]:
    """Unpack a .zip or .gz file. Any other file is returned unchanged.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Charged with the uncompressed size.
    extensions : tuple of str
        The extensions of the zip members to extract.

    Returns
    -------
    list of InputFile
        Sorted by their path in the archive.

    Raises
    ------
    InputError
        If the archive has no data file, contains another archive, or exceeds a limit.
    """
    if not file.name.lower().endswith(".zip"):
        return [_decompress_if_gzip(file, budget)]
    archive = open_zip_archive(file, budget)
    members = [member for member in archive.infolist() if is_data_file(member.filename, extensions)]
    if not members:
        raise InputError(f"{file.name} holds no table.")
    check_table_count(file.name, len(members))
    budget.reserve_bytes(file.name, sum(member.file_size for member in members))
    return [
        _decompress_if_gzip(InputFile(member.filename, archive.read(member), file.is_sheet), budget)
        for member in sorted(members, key=lambda member: member.filename)
    ]


def _decompress_if_gzip(file: InputFile, budget: MemoryBudget) -> InputFile:
    """Decompress a .gz file, and reject nested archives and oversized files."""
    if file.name.lower().endswith(".gz"):
        with gzip.open(io.BytesIO(file.content)) as stream:
            size = 0
            while chunk := stream.read(2**24):  # the size in the gzip trailer may be wrong
                size += len(chunk)
                check_file_size(file.name, size)
        budget.reserve_bytes(file.name, size)
        file = InputFile(file.name[: -len(".gz")], gzip.decompress(file.content), file.is_sheet)
    if file.name.lower().endswith(EXTENSIONS):
        raise InputError(f"{file.name} is an archive inside an archive. Unpack it first.")
    check_file_size(file.name, len(file.content))
    return file
