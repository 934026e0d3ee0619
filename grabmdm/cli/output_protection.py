"""Overwrite protection: `embed --out` replaces only the results of an earlier run."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from grabmdm.cli.errors import BadInputError

MANIFEST_NAME = ".grabmdm-results.json"
_SCRIPT_PREFIX = b'"""An analysis from grabmdm '


def check_input_directories(input_arguments: list[str]) -> None:
    """Reject input directories that contain results, which would be read as views.

    Parameters
    ----------
    input_arguments : list of str
        The input files and directories.

    Raises
    ------
    BadInputError
        If a directory contains the manifest of an earlier run.
    """
    for argument in input_arguments:
        if (Path(argument) / MANIFEST_NAME).exists():
            raise BadInputError(
                f"The input directory {argument} holds the results of an earlier run. Name the "
                "input files instead."
            )


def plan_output_files(
    results: Mapping[str, bytes | None],
    output_directory: Path,
    input_arguments: list[str],
    settings_path: Path | None,
) -> dict[str, bytes | None]:
    """Return the files to write, with None for those to delete, and a manifest of the former.

    Parameters
    ----------
    results : mapping
        The content of every possible result by file name, or None if this run lacks it.
    output_directory : Path
    input_arguments : list of str
        The input files and directories.
    settings_path : Path or None
        The input settings file, which is left as it is.

    Returns
    -------
    dict of str to bytes or None
        The content by file name, for `write_files_atomically`.

    Raises
    ------
    BadInputError
        If a result would overwrite an input, or any file that no earlier run wrote.
    """
    input_paths = [
        path for argument in map(Path, input_arguments) for path in (argument, *argument.glob("*"))
    ]
    earlier_names = _list_earlier_results(output_directory, results)
    files = {}
    for name, content in results.items():
        path = output_directory / name
        if settings_path is not None and _find_same_file(path, [settings_path]):
            continue
        input_path = _find_same_file(path, input_paths)
        if input_path is None and (name in earlier_names or not path.exists()):
            files[name] = content
        elif content is not None:
            conflict = "a file that no earlier run wrote"
            if input_path:
                conflict = f"the input {input_path}"
            raise BadInputError(
                f"The result {path} would overwrite {conflict}. Choose another --out."
            )
    manifest_names = {name for name, content in files.items() if content is not None}
    manifest_names |= earlier_names - files.keys()
    return files | {MANIFEST_NAME: json.dumps(sorted(manifest_names)).encode()}


def _list_earlier_results(output_directory: Path, possible_names: Iterable[str]) -> set[str]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return set(json.loads((output_directory / MANIFEST_NAME).read_bytes()))
    # Releases up to 0.2 wrote no manifest, but always these two files.
    script_path = output_directory / "reproduce.py"
    if (
        (output_directory / "view_embeddings.csv").exists()
        and script_path.is_file()
        and script_path.read_bytes().startswith(_SCRIPT_PREFIX)
    ):
        return set(possible_names)
    return set()


def _find_same_file(path: Path, candidates: Iterable[Path]) -> Path | None:
    """Compare by file identity, which covers links and case-insensitive file systems."""
    if not path.exists():
        return None
    for candidate in candidates:
        if candidate.exists() and path.samefile(candidate):
            return candidate
    return None
