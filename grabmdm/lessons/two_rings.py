"""The two-rings simulation that the mechanism, walk and bandwidth lessons use."""

from functools import lru_cache

import numpy as np
import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.lessons.lesson import LessonControl, analyse_state
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.maps import Panel
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.datasets.simulators import PAPER_SETTINGS
from grabmdm_core.multiview.mechanism import Mechanism

SAMPLE_COUNT = 400
SCALE_FACTORS = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
SCALE_FACTOR_CONTROL = LessonControl("Scale factor (c)", SCALE_FACTORS[3:], 0.05)
# For the stability curve after a hand-over. It ends where moves begin to span the gap.
_C_GRID = tuple(np.geomspace(0.001, 0.1, 20).tolist())


def build_rings_state(c: float, sample_count: int = SAMPLE_COUNT) -> AnalysisState:
    """Build the state that analyses two noisy rings with the published method.

    Parameters
    ----------
    c : float
        Scale factor.
    sample_count : int

    Returns
    -------
    AnalysisState
    """
    return AnalysisState.create_initial(
        "rings",
        n=sample_count,
        dimension=2,
        noise=(0.02, 0.02),
        settings={
            **PAPER_SETTINGS,
            "percentiles": 0.5,
            "c": c,
            "c_grid": _C_GRID,
            "n_clusters": 2,
        },
    )


def list_sample_ids(sample_count: int) -> list[str]:
    """List the ids that a simulation assigns: "s1", "s2" and so on.

    Parameters
    ----------
    sample_count : int

    Returns
    -------
    list of str
    """
    return [f"s{number}" for number in range(1, sample_count + 1)]


@lru_cache(4)
def compute_mechanism(c: float, sample_count: int = SAMPLE_COUNT) -> tuple[Analysis, Mechanism]:
    """Fit the two rings and form the walk's dense matrices.

    Parameters
    ----------
    c : float
        Scale factor.
    sample_count : int

    Returns
    -------
    analysis : Analysis
    mechanism : Mechanism
    """
    analysis = analyse_state(build_rings_state(c, sample_count))
    return analysis, Mechanism.of(analysis.fit)


def build_data_panel(
    analysis: Analysis, title: str, values: np.ndarray, value_name: str, view_name: str = "view 1"
) -> Panel:
    """Build a panel of one view's two features, coloured by a continuous value.

    Parameters
    ----------
    analysis : Analysis
    title : str
    values : ndarray of shape (n_samples,)
    value_name : str
        Title of the colour bar.
    view_name : str

    Returns
    -------
    Panel
    """
    ids = analysis.data.ids
    colouring = Colouring(pd.Series(values, ids, name=value_name), is_continuous=True)
    return Panel(
        title,
        analysis.data.get_values(view_name)[:],
        ids,
        ("x1", "x2"),
        colouring,
        is_to_scale=True,
    )
