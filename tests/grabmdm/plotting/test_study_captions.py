"""Test that the captions of the heat kernel and regression studies follow their data."""

import pandas as pd
import pytest

from grabmdm.plotting import heat, regression
from grabmdm_core.studies.heat import compare_heat_eigenvalues, run_heat_convergence_study


@pytest.mark.parametrize(("epsilon", "has_too_few"), [(0.01, True), (0.16, False)])
def test_snapshot_and_eigenvalues_report_too_few_samples(epsilon, has_too_few):
    snapshot, _ = heat.plot_heat_from_source("torus", 64, epsilon, epsilon, [0.5, 0.5], "sobol")
    eigenvalues = heat.plot_heat_eigenvalues(
        compare_heat_eigenvalues("torus", 64, epsilon, "sobol")
    )
    for chart in (snapshot, eigenvalues):
        assert ("Too few samples" in chart.caption) == has_too_few
    assert ("error exceeds the exact peak" in snapshot.caption) == has_too_few


def test_convergence_omits_the_settings_with_too_few_samples():
    table = run_heat_convergence_study("torus", (8, 64), (1, 2), 1, time=0.16, n_targets=64)
    chart = heat.plot_heat_convergence(table, "sobol")
    assert "Too few samples for 3 of the 4" in chart.caption
    assert {n for trace in chart.data if trace["xaxis"] == "x" for n in trace["x"]} == {64}
    blank_chart = heat.plot_heat_convergence(table[table["N"] == 8], "sobol")
    assert blank_chart.title.startswith("Too few samples") and not blank_chart.data


def test_convergence_blames_uneven_sampling_and_not_the_sample_count():
    table = run_heat_convergence_study("circle", (128,), (1, 4), 1, sampling="uneven")
    caption = heat.plot_heat_convergence(table, "uneven").caption
    assert "Uneven sampling" in caption and "More samples help" not in caption


def test_semicircle_caption_names_the_better_kernel_or_a_tie():
    table = pd.DataFrame(
        {"s": [0, 0, 1, 1], "kernel": ["diffusion", "Gaussian"] * 2, "error": [1, 170, 1, 1.05]}
    )
    caption = regression.plot_semicircle_study(table).caption
    assert "(Neumann), and the diffusion kernel is 170 times as accurate" in caption
    assert "modes, and the kernels are about equally accurate" in caption
