"""Storage configuration: the data directory, the quota, and the retention period for visitors."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

from grabmdm.persistence.store import AnalysisStore
from grabmdm_core import InputError
from grabmdm_core.environment import read_number_variable

_VISITOR_QUOTA_DIVISOR = 5  # one visitor may use a fifth of the storage limit


def get_data_directory() -> Path:
    """Return GRABMDM_DATA_DIR, or else the platform's user data directory."""
    return Path(os.environ.get("GRABMDM_DATA_DIR") or user_data_path("grabmdm", appauthor=False))


def check_data_directory() -> None:
    """Raise InputError if the data directory's path is that of a file."""
    if get_data_directory().is_file():
        raise InputError(f"GRABMDM_DATA_DIR must be a directory; {get_data_directory()} is a file.")


def read_storage_limit() -> int:
    """Return the storage quota in bytes, from GRABMDM_SAVED_MB. 0 disables saving."""
    return int(read_number_variable("GRABMDM_SAVED_MB", 10_000) * 1e6)


def read_retention_days() -> float:
    """Return the retention period of visitors' analyses in days, from GRABMDM_SAVED_DAYS."""
    return read_number_variable("GRABMDM_SAVED_DAYS", 7)


def open_owner_store() -> AnalysisStore | None:
    """Return the store of the local user, which never expires, or None if saving is disabled."""
    limit = read_storage_limit()
    if not limit:
        return None
    return AnalysisStore(get_data_directory() / "own", limit)


def open_visitor_store(token: str) -> AnalysisStore | None:
    """Return the store of one visitor, or None if saving is disabled.

    Parameters
    ----------
    token : str
        The visitor's secret. The directory is named by its hash, which does not reveal it.

    Returns
    -------
    AnalysisStore or None
    """
    directory = get_data_directory() / "visitors" / hashlib.sha256(token.encode()).hexdigest()[:32]
    limit = read_storage_limit()
    if not limit:
        return None
    return AnalysisStore(directory, limit=limit // _VISITOR_QUOTA_DIVISOR, shared_limit=limit)


def expire_visitor_analyses() -> None:
    """Delete the visitors' analyses that were not used within the retention period."""
    with suppress(OSError):
        for directory in (get_data_directory() / "visitors").iterdir():
            AnalysisStore(directory, 0).expire_analyses(read_retention_days() * 86_400)
