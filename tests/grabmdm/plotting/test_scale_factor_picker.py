"""The strip of maps on the Bandwidth page."""

import warnings

import pytest
from sklearn.exceptions import ConvergenceWarning

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.scale_factor_picker import plot_scale_factor_picker
from grabmdm_core import cache, simulate
from grabmdm_core.numerics import eigensolvers


@pytest.mark.parametrize("max_iterations", [2, 1000])
def test_only_unconverged_maps_are_marked(monkeypatch, max_iterations):
    analysis = Analysis(simulate("rings", n=100), {"bandwidth": "published"}, 2)
    monkeypatch.setattr(eigensolvers, "_MAX_ITERATIONS", max_iterations)
    with cache.bypass_cache(), warnings.catch_warnings(action="error", category=ConvergenceWarning):
        chart = plot_scale_factor_picker(analysis, analysis.settings)
    has_star = any("*" in annotation["text"] for annotation in chart.layout["annotations"])
    assert has_star == ("approximate" in chart.caption) == (max_iterations == 2)
