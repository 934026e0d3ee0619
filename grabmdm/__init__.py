"""The grabmdm app, command and notebook interface. Importing this package loads no Streamlit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grabmdm.analysis.results import Analysis
    from grabmdm.api.analysis import analyse_views
    from grabmdm.api.sweep import sweep_parameters

__all__ = ["Analysis", "analyse_views", "sweep_parameters"]
# Imported on first use, so that the command starts without loading NumPy.
_MODULE_NAMES = {
    "Analysis": "grabmdm.analysis.results",
    "analyse_views": "grabmdm.api.analysis",
    "sweep_parameters": "grabmdm.api.sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_NAMES[name]), name)
