"""The settings file (JSON), and the project file (a zip of it and the original data files)."""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import msgspec

from grabmdm.persistence import version_1_migration
from grabmdm.state.analysis_state import FILE_LISTS, AnalysisState
from grabmdm.state.upload import MAX_UPLOAD_BYTES, Upload
from grabmdm_core import InputError, __version__
from grabmdm_core.io.formats.source import InputFile

VERSION = 3
SUFFIX = ".grabmdm"
_MANIFEST_NAME = "project.json"
_MAX_DECOMPRESSED_BYTES = MAX_UPLOAD_BYTES + 10**8  # the files plus the manifest
_MAX_BYTES_TO_COMPRESS = 10**8  # larger files are stored uncompressed, for speed


class ManifestEntry(msgspec.Struct):
    """A file in a manifest.

    Attributes
    ----------
    name : str
        The name under which it was uploaded.
    path : str
        Its path in the project archive, or in the directory of a saved analysis.
    is_sheet : bool
    """

    name: str
    path: str
    is_sheet: bool


@dataclass(frozen=True)
class RestoredState:
    """A state that was read from a settings file or a project.

    Attributes
    ----------
    state : AnalysisState
    notes : tuple of str
        The changes in grabmdm since it was saved that affect its results.
    """

    state: AnalysisState
    notes: tuple[str, ...] = ()


class UnknownVersionError(InputError):
    """The record is intact, but its format version is not one that this release reads."""


def _build_record(state: AnalysisState) -> dict[str, Any]:
    return {
        "format": "grabmdm",
        "version": VERSION,
        "product_version": __version__,
    } | state.to_record()


def encode_record(record: dict[str, Any]) -> str:
    """Serialise a record as indented JSON.

    Parameters
    ----------
    record : dict[str, Any]

    Returns
    -------
    str
    """
    return json.dumps(record, indent=1, ensure_ascii=False)


def encode_settings(state: AnalysisState) -> str:
    """Return the JSON text of the settings file for `state`.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    str
    """
    return encode_record(_build_record(state))


def build_manifest(state: AnalysisState, get_path: Callable[[Upload], str]) -> dict[str, Any]:
    """Return the record of `state`, with a manifest entry for each upload.

    Parameters
    ----------
    state : AnalysisState
    get_path : Callable[[Upload], str]
        Returns the `ManifestEntry.path` of an upload.

    Returns
    -------
    dict[str, Any]
    """
    file_lists = {
        name: [
            ManifestEntry(file.name, get_path(file), file.is_sheet) for file in getattr(state, name)
        ]
        for name in FILE_LISTS
    }
    return _build_record(state) | msgspec.to_builtins(file_lists)


def decode_record(name: str, content: bytes) -> dict[str, Any]:
    """Parse the JSON of a settings file or a manifest.

    Parameters
    ----------
    name : str
        The file name, for error messages.
    content : bytes

    Returns
    -------
    dict[str, Any]

    Raises
    ------
    InputError
        If `content` is not a JSON object in grabmdm's format.
    """
    try:
        record = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from None
    if not isinstance(record, dict) or record.pop("format", "grabmdm") != "grabmdm":
        raise InputError(f"{name} is not a grabmdm settings file.")
    return record


def restore_state(
    name: str, record: dict[str, Any], load_upload: Callable[[ManifestEntry], Upload] | None = None
) -> RestoredState:
    """Build the state of a record of any released format version.

    Version 2 lacks the fields that track uploads, and keys its reading options by table name.
    `read_state_files` supplies the former and re-keys the latter when the files are first read.

    Parameters
    ----------
    name : str
        The file name, for messages.
    record : dict[str, Any]
    load_upload : Callable[[ManifestEntry], Upload], optional
        Loads one file. Pass it if `record` is a manifest.

    Returns
    -------
    RestoredState

    Raises
    ------
    InputError
        If the record is invalid. `UnknownVersionError` if its version is unsupported.
    """
    record = dict(record)
    version = record.pop("version", VERSION)
    record.pop("product_version", None)
    if version not in range(1, VERSION + 1):
        raise UnknownVersionError(
            f"{name} has format version {version!s:.20}, and this grabmdm reads up to {VERSION}. "
            "Upgrade grabmdm."
        )
    file_lists: dict[str, Any] = {
        field: tuple(map(load_upload, msgspec.convert(record.pop(field, []), list[ManifestEntry])))
        for field in FILE_LISTS
        if load_upload
    }
    if version > 1:
        return RestoredState(replace(AnalysisState.from_record(record), **file_lists))
    record = version_1_migration.migrate_subject(version_1_migration.drop_ignored_settings(record))
    state = replace(AnalysisState.from_record(record), **file_lists)
    state = version_1_migration.preserve_samples(state)
    return RestoredState(state, version_1_migration.describe_changes(name, state))


def open_settings(name: str, content: bytes) -> RestoredState:
    """Read a settings file.

    Parameters
    ----------
    name : str
        The file name, for messages.
    content : bytes

    Returns
    -------
    RestoredState

    Raises
    ------
    InputError
        If the file is invalid.
    """
    return restore_state(name, decode_record(name, content))


def encode_project(state: AnalysisState) -> bytes:
    """Return the project file for `state`: a zip archive of its manifest and uploads.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    bytes
    """
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def write_upload(upload: Upload) -> str:
            file_number, name = len(archive.infolist()) + 1, upload.name.replace("\\", "/")
            path = f"files/{file_number}/{PurePosixPath(name).name}"
            compression = zipfile.ZIP_STORED if upload.size > _MAX_BYTES_TO_COMPRESS else None
            archive.writestr(path, upload.read_file().content, compression)
            return path

        archive.writestr(_MANIFEST_NAME, encode_record(build_manifest(state, write_upload)))
    return buffer.getvalue()


def open_project(name: str, content: bytes) -> RestoredState:
    """Read a project file.

    Parameters
    ----------
    name : str
        The file name, for messages.
    content : bytes

    Returns
    -------
    RestoredState

    Raises
    ------
    InputError
        If the archive is damaged, too large or not a project.
    """
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > _MAX_DECOMPRESSED_BYTES:
            raise InputError(
                f"{name} holds more than the {MAX_UPLOAD_BYTES / 1e9:g} GB that an analysis can."
            )
        unread_paths = set(archive.namelist())

        def load_upload(entry: ManifestEntry) -> Upload:
            unread_paths.remove(entry.path)  # a repeated member would bypass the size limit
            return Upload.from_file(InputFile(entry.name, archive.read(entry.path), entry.is_sheet))

        record = decode_record(f"{_MANIFEST_NAME} in {name}", archive.read(_MANIFEST_NAME))
        return restore_state(name, record, load_upload)
    except InputError:
        raise
    except Exception:  # zipfile and its decompressors raise many exception types
        raise InputError(
            f"{name} is not a grabmdm project, or is damaged. Choose a file saved on the Export "
            "page."
        ) from None
