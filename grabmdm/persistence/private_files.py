"""Atomic writes of files that only the current account can read."""

import os
from contextlib import suppress
from pathlib import Path


def write_private_file(path: Path, content: bytes) -> None:
    """Replace `path` with `content` atomically, with file mode 0o600.

    Parameters
    ----------
    path : Path
        The caller must hold the lock of its directory, because the temporary file name is fixed.
    content : bytes
    """
    temporary_path = path.with_name("unfinished")
    try:
        with open(
            temporary_path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError:
        with suppress(OSError):
            temporary_path.unlink()
        raise
