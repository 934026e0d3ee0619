"""Quality control names the failures that were put into simulated data, and no others."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks.quality_control import (
    SENSOR_FAILURES,
    add_sensor_failure,
    build_dataset,
    find_flagged_entries,
    simulate_study,
)
from grabmdm_core import GRABMDM, InputError, cache, constants
from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.insight.disagreement import view_disagreement
from grabmdm_core.insight.failure_scores import find_intervals
from grabmdm_core.insight.quality_control import (
    check_quality,
    compute_qc_metrics,
    list_flagged_samples,
)
from grabmdm_core.validation.views import convert_to_dataset
from tests.conftest import simulate_grouped_views


def get_flags(metrics):
    flagged = metrics[metrics["flag"] != ""]
    return dict(zip(zip(flagged["sample"], flagged["view"]), flagged["flag"]))


def thin_library(rng, counts, row):
    counts[row] = rng.multinomial(107, counts[row] / counts[row].sum())


@pytest.mark.parametrize(
    ("design", "noise_kind"),
    [("nested", "skewed"), ("serial", "count"), ("copies", "Gaussian"), ("batched", "count")],
)
def test_sound_data_has_no_flags_and_no_disagreement(rng, design, noise_kind):
    data = build_dataset(*simulate_study(rng, design, noise_kind, 120))
    model = GRABMDM().fit(data)
    answer = check_quality(data, model)
    assert answer.verdict == "no" and not answer.next_steps
    assert answer.table["reliability"].between(0.5, 1).all()
    assert not view_disagreement(data, model).found


def test_each_failure_is_named_with_its_statistics(rng):
    views, _ = simulate_study(rng, "independent", "Gaussian", 150)
    views[0][3] *= 5
    views[1][4] = 0
    views[2][5, 3:] = np.nan
    views[0][6, 0] = 9999
    views[1][50:70] = np.nan
    metrics = compute_qc_metrics(build_dataset(views, {}))
    assert get_flags(metrics) == {
        ("s3", "view 1"): "noisy",
        ("s4", "view 2"): "constant or saturated",
        ("s5", "view 3"): "mostly missing",
        ("s6", "view 1"): "extreme value",
    }
    metrics = metrics.set_index(["sample", "view"])
    assert len(metrics) == 450 and metrics.loc[("s5", "view 3"), "missing_fraction"] == 0.75
    assert metrics["present"].sum() == 430 and metrics.loc[("s50", "view 2"), "reliability"] == 0
    assert (metrics["reliability"] < 0.5).equals((metrics["flag"] != "") | ~metrics["present"])
    assert metrics["cross_view_r2"].median() > 0.3


@pytest.mark.parametrize("form", ["counts", "proportions", "single view", "sparse", "adjusted"])
def test_a_dead_library_is_the_only_flag(rng, monkeypatch, form):
    views, annotations = simulate_study(rng, "batched", "count", 90, (200, 60))
    views[0][:, :40] *= rng.random((90, 40)) < 0.03  # rare taxa, which are no outliers
    views[0][:, 40:60] = rng.poisson(0.5, (90, 20))
    thin_library(rng, views[0], 20)
    if form == "proportions":
        views[0] /= views[0].sum(axis=1, keepdims=True)
    data, model = build_dataset(views[:1] if form == "single view" else views, annotations), None
    if form == "sparse":
        monkeypatch.setattr(constants, "MAX_DENSE_VALUES", 1000)
        data = convert_to_dataset([sparse.csr_array(views[0]), views[1]])
    elif form == "adjusted":
        model = GRABMDM().fit(data, batch="batch")
    metrics = compute_qc_metrics(data, model)
    assert get_flags(metrics) == {(data.ids[20], "view 1"): "low depth"}
    assert metrics["depth"][metrics["flag"] != ""].item() == 107


@pytest.mark.parametrize("failure", SENSOR_FAILURES)
def test_a_failed_interval_is_flagged_in_shuffled_rows(rng, failure):
    views, annotations = simulate_study(rng, "serial", "Gaussian", 300, (12, 12))
    add_sensor_failure(rng, views[1], failure, slice(100, 140))
    order = rng.permutation(300)
    data = build_dataset(views, annotations).take(order).with_time("time")
    flagged_mask = find_flagged_entries(data)[np.argsort(order)]
    assert flagged_mask[100:140, 1].sum() >= 36 and flagged_mask.sum() <= 43
    assert check_quality(data).details["failures"]["samples"][0].startswith(("s9", "s10"))


def test_events_and_recurring_states_are_not_failures(rng):
    views, annotations = simulate_study(rng, "serial", "Gaussian", 400, (20, 20, 20))
    for view in views:
        view[230:260] += 6 * rng.normal(size=20)
    views[0][np.arange(400) % 100 < 15] += 6 * rng.normal(size=20)
    assert not find_flagged_entries(build_dataset(views, annotations)).any()


def test_all_samples_are_assessed_above_the_landmark_count_without_a_new_decomposition(rng):
    views, _ = simulate_study(rng, "independent", "Gaussian", 900, (30, 20))
    for view in views:
        view[100:600:100] += 5 * rng.normal(size=view.shape[1])  # a rare type
    views[1][[7, 850]] += 8 * rng.normal(size=(2, 20))
    data = build_dataset(views, {})
    model = GRABMDM(landmarks=150).fit(data)
    resolve_study_design(model.adjusted(data))
    decomposition_count = cache.computation_counts["prepare_view"]
    answer = check_quality(data, model)
    assert cache.computation_counts["prepare_view"] == decomposition_count
    assert len(answer.table) == 1800
    assert list_flagged_samples(answer.table) == {"view 2": ["s7", "s850"]}
    disagreement = view_disagreement(data, model)
    assert disagreement.found and disagreement.table["flagged"].sum() == 2


@pytest.mark.parametrize("view_count", [2, 3])
def test_a_swap_flags_no_correct_view(rng, view_count):
    views, _ = simulate_grouped_views(rng, 150, 3, (10,) * view_count, separation=9)
    views[1][[10, 140]] = views[1][[140, 10]]
    answer = check_quality(build_dataset(views, {}))
    if view_count == 2:
        assert answer.verdict == "inconclusive" and not get_flags(answer.table)
    else:
        assert list_flagged_samples(answer.table) == {"view 2": ["s10", "s140"]}


def test_a_rare_type_and_a_sparse_tail_are_no_outliers_but_a_mistyped_value_is(rng):
    views = [rng.normal(size=(600, 30)), rng.lognormal(0, 2, (600, 60))]
    views[1] *= rng.random((600, 60)) < np.linspace(0.01, 0.9, 60)
    views[0][:2] += np.append(25, 3 * rng.normal(size=29))
    views[0][9, 5] = 50
    outliers = GRABMDM(landmarks=600).fit(views).outliers_
    assert outliers[["sample", "view", "feature"]].to_numpy().tolist() == [[9, "view 1", 5]]


def test_intervals_maximise_the_penalised_evidence(rng):
    def compute_total(states, evidence):
        return states @ evidence - 1.5 * np.sum(np.diff(states, prepend=0) > 0)

    for evidence in rng.normal(0, 1.5, (10, 8)):
        states = np.zeros(8)
        for interval in find_intervals(evidence, 1.5):
            states[interval] = 1
        best = max(compute_total(np.array(path), evidence) for path in product((0, 1), repeat=8))
        assert compute_total(states, evidence) == pytest.approx(best)


def test_unusable_input_raises(rng):
    views = [rng.normal(size=(30, 4)) for _ in range(2)]
    with pytest.raises(InputError, match="at least 10 samples"):
        compute_qc_metrics([views[0][:9]])
    with pytest.raises(InputError, match="No view varies"):
        compute_qc_metrics([np.ones((30, 4))])
    with pytest.raises(InputError, match="other samples"):
        compute_qc_metrics([view[:20] for view in views], GRABMDM().fit(views))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_masking_removes_one_view_of_a_sample(rng, is_sparse):
    data = build_dataset([rng.poisson(3, (20, 5)).astype(float) for _ in range(2)], {})
    values = data.get_values("view 1")
    if is_sparse:
        table = SparseTable.from_matrix("view 1", sparse.csr_array(values))
        data = replace(data, views=data.views | {"view 1": replace(table, index=data.ids)})
    masked = data.mask_views({"view 1": ["s3", "s19", "unknown"]})
    expected = np.where(np.isin(np.arange(20), [3, 19])[:, None], np.nan, values)
    np.testing.assert_array_equal(masked.get_values("view 1")[:], expected)
    pd.testing.assert_index_equal(masked.views["view 1"].index, data.ids)
    assert masked.presence["view 2"].all() and data.presence.all(axis=None)
    assert masked.notes == ["view 1 is treated as missing for 2 samples: s3 and s19."]
    for ids_by_view in ({"other": ["s1"]}, {"view 1": data.ids}):
        with pytest.raises(InputError):
            data.mask_views(ids_by_view)
