"""Paths of app.py, pages/ and notebooks/: inside this package in a wheel, beside it in a clone."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
APP_DIRECTORY = (
    _PACKAGE_DIRECTORY / "served"
    if (_PACKAGE_DIRECTORY / "served").is_dir()
    else _PACKAGE_DIRECTORY.parent
)


def get_notebook_path(lesson: str) -> Path:
    """Return the path of a lesson's notebook.

    Parameters
    ----------
    lesson : str
        The notebook's file name without its extension.

    Returns
    -------
    Path
    """
    return APP_DIRECTORY / "notebooks" / f"{lesson}.ipynb"
