"""Test that the lessons' metrics support their claims and answers, and that the notebooks run."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from grabmdm.lessons import LESSONS
from grabmdm.lessons.lesson import analyse_state
from grabmdm.paths import APP_DIRECTORY, get_notebook_path
from grabmdm.plotting.bandwidth import get_bandwidth_scan
from grabmdm_core import GRABMDM, simulate
from grabmdm_core.multiview.mechanism import Mechanism

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def build_scene(name, **overrides):
    return LESSONS[name].build_scene(**LESSONS[name].default_values | overrides)


def restrict_stops(name, key, stops):
    """Return the lesson with only `stops` for control `key`, since every frame takes time."""
    lesson = LESSONS[name]
    assert set(stops) <= set(lesson.controls[key].stops)
    controls = lesson.controls | {key: replace(lesson.controls[key], stops=stops)}
    return replace(lesson, controls=controls)


def read_displayed_metrics(name, **overrides):
    return list(LESSONS[name].build_frame(build_scene(name, **overrides)).metrics.values())


@pytest.mark.parametrize("name", LESSONS)
def test_notebook_runs(name):
    cells, namespace = json.loads(get_notebook_path(name).read_text("utf-8"))["cells"], {}
    code_cells = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert "grabmdm_core" in code_cells[0] and "assert" in code_cells[-1]
    for source in code_cells:
        exec(source, namespace)


def test_every_notebook_belongs_to_a_lesson():
    assert set((APP_DIRECTORY / "notebooks").rglob("*.ipynb")) == {
        get_notebook_path(name) for name in LESSONS
    }


def test_diffusion_map_unrolls_the_spiral_until_steps_reach_the_next_turn():
    answer = LESSONS["diffusion"].build_answer()
    (unrolled,), (curled,) = (read_displayed_metrics("diffusion", epsilon=e) for e in (0.6, 0.8))
    assert float(unrolled) > 0.99 and float(curled) < 0.8
    assert f"ε = 0.8, where the agreement falls from {unrolled} to {curled}" in answer
    spreads = LESSONS["diffusion"].measure_frames("time").filter(like="spread")
    assert (spreads.iloc[:, 1] / spreads.iloc[:, 0]).is_monotonic_decreasing
    assert read_displayed_metrics("diffusion", epsilon=5, time=4000) != ["nan"]


@pytest.mark.parametrize("sample", ["s1", "s200"])
def test_kernels_remove_the_other_ring_and_the_map_separates_it(sample):
    lesson = LESSONS["mechanism"]
    fractions = lesson.measure_frames("stage", sample=sample)["other ring"]
    assert fractions[2] > 0.1 and fractions[3] < 0.001 and fractions[5] < 0.01
    assert f"holds {fractions[2]:.0%} of" in lesson.build_answer(sample)
    first_axis = build_scene("mechanism", stage=7).chart.panels[-1].points[:, 0]
    assert first_axis[:100].max() < first_axis[100:].min()


@pytest.mark.parametrize("sample", ["s1", "s400"])
def test_walkers_cross_the_gap_only_at_a_large_scale_factor(sample):
    answer = restrict_stops("walk", "c", (0.05, 0.1)).build_answer(sample)
    (small,), (large,) = (read_displayed_metrics("walk", c=c, sample=sample) for c in (0.05, 0.1))
    assert answer.startswith("From c = 0.1,")
    assert f"probability of {large}" in answer and f"at most {small}" in answer


def test_walk_moves_with_the_scale_factor_at_the_first_fixed_step():
    control = LESSONS["walk"].controls["steps"]
    steps = control.stops[control.start_stop_count]
    first, second = (build_scene("walk", steps=steps, c=c) for c in (0.05, 0.1))
    assert first.metrics != second.metrics and control.default >= steps
    assert not np.array_equal(first.chart.data[-1]["x"], second.chart.data[-1]["x"])


def test_combined_views_beat_each_view_by_less_as_noise_grows():
    answer = restrict_stops("views", "variance", (2, 64)).build_answer()
    low_noise, high_noise = (read_displayed_metrics("views", variance=value) for value in (2, 64))
    assert float(low_noise[0]) > float(low_noise[1]) + 0.15
    assert 0 <= float(high_noise[0]) - float(high_noise[1]) < 0.1
    assert f"signal: {' against '.join(low_noise)} at a variance of 2." in answer
    assert f"down to {' against '.join(high_noise)} at a variance of 64." in answer


def test_bandwidth_verdicts_agree_with_the_model_and_the_scan():
    verdicts = {0.002: "Too small", 0.005: "Axis 1 tells", 0.1: "Axis 1 tells", 0.2: "Too large"}
    for c, verdict in verdicts.items():
        scene = build_scene("bandwidth", c=c)
        analysis = analyse_state(scene.handover.state)
        assert verdict in scene.chart.caption
        assert ("too small" in " ".join(analysis.model.cautions_)) == (verdict == "Too small")
    scan, selection, _ = get_bandwidth_scan(analysis.fit, analysis.settings)
    assert scan.grid[scan.collapsed_mask].max() < 0.005 <= selection.c <= 0.1
    answer = restrict_stops("bandwidth", "c", tuple(verdicts)).build_answer()
    assert answer.startswith("From 0.005 to 0.1.") and f"that is {selection.c:.2g}." in answer


def test_a_change_of_units_spoils_only_the_common_bandwidth():
    answer = restrict_stops("units", "factor", (1, 10)).build_answer()
    before, after = (read_displayed_metrics("units", factor=factor) for factor in (1, 10))
    assert before[0] == after[0] and float(after[0]) > 0.9 > 0.7 > float(after[1])
    assert f"falls from {before[1]} to {after[1]}" in answer
    maps = [build_scene("units", factor=factor).chart.panels[0].points for factor in (1, 10)]
    np.testing.assert_allclose(*maps, atol=1e-6)


def test_eigen_ratio_jump_counts_three_dimensions_until_noise_hides_it():
    answer = restrict_stops("ratios", "variance", (0.1, 0.5, 1)).build_answer()
    dimension, ratio = read_displayed_metrics("ratios")
    assert dimension == "3" and float(ratio) > 5
    assert answer.startswith(f"At a variance of 1. The jump is {ratio} at 0.1")


def test_noise_is_cut_into_distinct_clusters_and_is_sometimes_significant():
    scene = build_scene("noise")
    clusters = analyse_state(scene.handover.state).clustering.labels_
    assert silhouette_score(scene.chart.panels[0].points, clusters) > 0.3
    assert "1 of the 2 seeds (21)" in restrict_stops("noise", "seed", (0, 21)).build_answer()


def test_more_heat_steps_help_until_the_neighbours_run_out():
    error, single_step_error = map(float, read_displayed_metrics("heat"))
    assert error < single_step_error / 3
    lesson = restrict_stops("heat", "steps", (1, 8, 32))
    errors = [read_displayed_metrics("heat", n=64, steps=steps)[0] for steps in (1, 8, 32)]
    assert f"Up to 8 steps, where the error has fallen from {errors[0]} to {errors[1]}" in (
        lesson.build_answer()
    )
    assert "Too few samples" in build_scene("heat", n=64, steps=32).chart.caption


def test_gaussian_kernel_errs_more_and_both_err_most_at_the_ends():
    lesson = restrict_stops("boundary", "n", (32, 128))
    frames = lesson.measure_frames("n")
    ratios = frames["largest error, Gaussian"] / frames["largest error, diffusion"]
    assert ratios.min() > 2 and frames.filter(like="degrees").to_numpy().max() < 5
    assert f"{ratios[128]:.2g} times at N = 128" in lesson.build_answer()


def test_chosen_sample_is_highlighted_at_every_stage():
    for stage in LESSONS["mechanism"].controls["stage"].stops:
        chart = LESSONS["mechanism"].build_scene(stage, "s7").chart
        ring_traces = [
            trace for trace in chart.data if trace.get("marker", {}).get("symbol") == "circle-open"
        ]
        assert len(ring_traces) + len(chart.layout["shapes"]) == len(chart.boxes)
        assert np.allclose(
            [ring_traces[0]["x"][0], ring_traces[0]["y"][0]], chart.panels[0].points[6]
        )


def test_walker_frequencies_match_transition_probabilities():
    data = simulate("clusters-gaussian", n=30, noise=1)
    mechanism = Mechanism.of(GRABMDM(c=0.5, percentiles=0.5).fit(data).fit_)
    paths = mechanism.walkers(4, 20_000, 2)
    state_frequencies = np.bincount(paths[-1], minlength=90) / 20_000
    np.testing.assert_allclose(state_frequencies, mechanism.chances(4, 2).ravel(), atol=0.005)
    assert np.all(paths[1] % 30 == paths[2] % 30) and np.all(paths[1] // 30 != paths[2] // 30)
