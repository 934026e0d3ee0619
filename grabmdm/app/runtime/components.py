"""Mount the custom Streamlit components, whose scripts are in `browser/`."""

from functools import cache
from pathlib import Path
from typing import Any

import plotly
import streamlit as st
from streamlit.components import v1

_ASSET_DIRECTORY = Path(__file__).with_name("browser")


@cache
def read_asset(*names: str) -> str:
    """Return the concatenated text of asset files.

    Parameters
    ----------
    *names : str
        File names in `browser/`.

    Returns
    -------
    str
    """
    return "\n".join((_ASSET_DIRECTORY / name).read_text("utf-8") for name in names)


def mount_component(name: str, *scripts: str, **arguments: Any) -> Any:
    """Declare a component and mount it on the page.

    It is declared on each call, so that it is registered with every server and test runtime.

    Parameters
    ----------
    name : str
    *scripts : str
        File names in `browser/`, concatenated into one JavaScript module.
    **arguments
        Passed to the component: `key`, `data` and callbacks.

    Returns
    -------
    Any
        The component's state and trigger values.
    """
    component = st.components.v2.component(
        f"grabmdm_{name}", js=read_asset(*scripts), isolate_styles=False
    )
    return component(**arguments)


def get_plotly_url() -> str:
    """Return the URL of the Plotly package's script, served as a file so that browsers cache it."""
    component = v1.declare_component("plotly", path=Path(plotly.__file__).with_name("package_data"))
    return f"component/{component.name}/plotly.min.js?v={plotly.__version__}"
