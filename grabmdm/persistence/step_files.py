"""One step of a history as files: its manifest, and a blob for each large value.

A blob is compressed JSON, named by its digest, so steps that share a list of ids share its file.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from grabmdm.persistence import project
from grabmdm.state.analysis_state import ID_FIELDS
from grabmdm.state.undo_history import HistoryStep
from grabmdm.state.upload import Upload
from grabmdm_core.cache import compute_digest

_BLOB_SUFFIX = ".json.zlib"
_MAX_INLINE_BYTES = 2000


def encode_step(step: HistoryStep) -> dict[str, bytes]:
    """Serialise a step as its manifest and blobs.

    Parameters
    ----------
    step : HistoryStep

    Returns
    -------
    dict[str, bytes]
        File contents by name, with the manifest last.
    """
    record = project.build_manifest(step.state, lambda upload: upload.fingerprint)
    files: dict[str, bytes] = {}
    references: list[tuple[list[str], str]] = []  # a path into the record, and the blob's name

    def extract_blob(path: list[str], value: Any) -> Any:
        content = json.dumps(value, separators=(",", ":")).encode()
        if len(content) <= _MAX_INLINE_BYTES:
            return value
        name = compute_digest(content) + _BLOB_SUFFIX
        files[name] = zlib.compress(content, 1)
        references.append((path, name))
        return None

    for field, value in record.items():
        if isinstance(value, Mapping):
            record[field] = {key: extract_blob([field, key], item) for key, item in value.items()}
        elif field in (*ID_FIELDS, "parents"):
            record[field] = extract_blob([field], value)
    return files | {step.name: project.encode_record(record | {"blobs": references}).encode()}


class StepReader:
    """A reader of the steps of one saved analysis, which decodes each blob once.

    Parameters
    ----------
    directory : Path
        The directory of the analysis. Its name is the analysis key.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._blobs: dict[str, Any] = {}

    def read_step(self, action: str, name: str) -> HistoryStep | None:
        """Read one step.

        Parameters
        ----------
        action : str
            The step's action, from the index.
        name : str
            The file name of the step's manifest.

        Returns
        -------
        HistoryStep or None
            None if one of the step's files is missing or damaged.

        Raises
        ------
        OSError
            If a file exists but cannot be read, which may be temporary.
        project.UnknownVersionError
            If a later release saved the step.
        """
        try:
            record = project.decode_record(name, (self.directory / name).read_bytes())
            for (*parents, key), blob_name in record.pop("blobs", ()):
                container = record[parents[0]] if parents else record
                container[key] = self._read_blob(blob_name)
            state = project.restore_state("This analysis", record, self._locate_upload).state
        except project.UnknownVersionError:
            raise
        except (FileNotFoundError, LookupError, TypeError, ValueError, zlib.error):
            return None
        return HistoryStep(action, replace(state, key=self.directory.name), name)

    def _read_blob(self, name: str) -> Any:
        if name not in self._blobs:
            value = json.loads(zlib.decompress((self.directory / name).read_bytes()))
            self._blobs[name] = tuple(value) if isinstance(value, list) else value
        return self._blobs[name]

    def _locate_upload(self, entry: project.ManifestEntry) -> Upload:
        path = self.directory / entry.path
        size = path.stat().st_size if path.exists() else 0
        return Upload(
            name=entry.name, is_sheet=entry.is_sheet, size=size, fingerprint=entry.path, source=path
        )
