from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

from grabmdm_core import GRABMDMClustering, InputError
from grabmdm_core.insight.features import associated_features
from grabmdm_core.insight.markers import markers
from grabmdm_core.stats.study_design import DesignChoices
from tests.conftest import build_dataset, simulate_grouped_views


@pytest.fixture
def data(rng):
    labels, views = np.arange(90) % 3, rng.normal(size=(2, 90, 30))
    views[0][:, 4] += 3 * (labels == 0)
    views[1][:, 9] += 2 * (labels == 1)
    views[1][5, 2], views[1][:, 3] = np.nan, views[1][:, 3].round()
    return build_dataset(list(views), label=np.array(["a", "b", "c"])[labels])


@pytest.mark.parametrize("against", [None, "c"])
def test_statistics_match_reference_formulas(data, against):
    table = markers(data, "label", "a", against).table.set_index(["view", "feature"])
    values = pd.concat(data.views, axis=1)
    group_values = values[data.labels == "a"]
    reference_values = values[data.labels == against if against else data.labels != "a"]
    rank_test = stats.mannwhitneyu(
        group_values, reference_values, use_continuity=False, method="asymptotic", nan_policy="omit"
    )
    compared = values if against is None else values[data.labels != "b"]
    deviations = compared - compared.groupby(data.labels).transform("mean")
    degrees = compared.count() - (3 if against is None else 2)
    differences = group_values.mean() - reference_values.mean()
    expected = {
        "chance of being higher": rank_test.statistic
        / (group_values.count() * reference_values.count()),
        "mean in others": reference_values.mean(),
        "difference": differences,
        "effect size": differences
        / np.sqrt((deviations**2).sum() / degrees)
        * (1 - 3 / (4 * degrees - 1)),
        "adjusted p-value": stats.false_discovery_control(table.loc[values.columns, "p-value"]),
    }
    for name, expected_values in expected.items():
        np.testing.assert_allclose(table.loc[values.columns, name], expected_values, rtol=1e-6)


def test_planted_marker_ranks_first_in_its_group(data):
    answer = markers(data, "label")
    top_features = answer.table.groupby("group").head(1)[["view", "feature"]]
    assert answer.found and top_features[:2].to_numpy().tolist() == [
        ["view 1", "f4"],
        ["view 2", "f9"],
    ]
    np.testing.assert_allclose(answer.details["values"]["f4 (view 1)"], data.views["view 1"]["f4"])


def test_data_derived_groups_need_confirmation(rng):
    grouped_views, noise_views = (
        simulate_grouped_views(rng, 90)[0],
        list(rng.normal(size=(2, 90, 10))),
    )
    for views, expected in ((grouped_views, True), (noise_views, False)):
        answer = markers(views, GRABMDMClustering(2).fit_predict(views))
        assert bool(answer.found) is expected is bool(answer.table["marker"].any())


def test_counts_are_normalised_for_library_size(rng):
    is_deep = np.arange(80) % 2
    views = [
        rng.poisson(np.outer(1 + 3 * is_deep, rng.uniform(20, 90, 40))).astype(float) for _ in "ab"
    ]
    assert not markers(build_dataset(views, label=is_deep), "label").found


def test_errors_name_the_invalid_group(data):
    with pytest.raises(InputError, match=r"no group 'd'. Use a, b and c"):
        markers(data, "label", "d")
    with pytest.raises(InputError, match="no annotation 'tissue'"):
        markers(data, "tissue")
    with pytest.raises(InputError, match="view 1 and view 2 each have a feature 'f1'"):
        markers(data, "f1")
    with pytest.raises(InputError, match="view 1 has no feature 'g'"):
        markers(data, ("view 1", "g"))
    with pytest.raises(InputError, match="label does not hold numbers"):
        markers(data, "label", target_type="number")
    with pytest.raises(InputError, match="group and against need classes"):
        markers(data, "label", "a", target_type="time")
    assert not markers(data, np.arange(90) < 2).checked


def list_markers(answer):
    found = answer.table[answer.table["adjusted p-value"] < 0.005]
    return sorted(set(found["view"].str[-1] + found["feature"]))


@pytest.mark.parametrize("design", ["paired", "five a group"])
def test_small_and_paired_studies_have_power(rng, design):
    sample_count, shift = (30, 2) if design == "paired" else (10, 8)
    patient, is_after = np.divmod(np.arange(sample_count), 2)
    views, annotations = rng.normal(size=(2, sample_count, 60)), {}
    if design == "paired":
        views += 5 * rng.normal(size=(2, 15, 60))[:, patient]
        annotations = {"x": patient}
    views[0][:, :3] += shift * is_after[:, None]
    answer = markers(build_dataset(list(views), label=is_after, **annotations), "label")
    assert answer.found and list_markers(answer) == ["1f0", "1f1", "1f2"]


def test_verdict_without_markers_depends_on_the_least_effect(rng):
    for sample_count, verdict in ((8, "inconclusive"), (80, "no")):
        views = list(rng.normal(size=(2, sample_count, 30)))
        answer = markers(build_dataset(views, label=np.arange(sample_count) % 2), "label")
        assert answer.verdict == verdict
    expected = (stats.norm.isf(0.025 / 60 / 2) + stats.norm.ppf(0.8)) * np.sqrt(2 / 40)
    assert answer.numbers["least effect"] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("dependence", ["subjects", "batches", "copies"])
def test_repeats_are_not_replicates(rng, dependence):
    unit = np.arange(80) // 8
    views = rng.normal(size=(2, 10, 30))[:, unit]
    if dependence != "copies":
        views += rng.normal(size=views.shape)
    data = build_dataset(list(views), label=unit % 2, x=unit)
    if dependence == "batches":
        data = replace(data, design_choices=DesignChoices(infers_subject=False, batches=("x",)))
    elif dependence == "copies":
        data = build_dataset(list(views), label=unit % 2)
    table = markers(data, "label").table
    assert not table["marker"].any() and 0.3 < table["p-value"].median() < 0.7


def test_batch_that_determines_or_explains_the_target_is_named(rng):
    run = np.arange(100) % 2
    views = list(rng.normal(size=(2, 100, 30)) + 2 * rng.normal(size=(2, 2, 30))[:, run])
    answer = markers(build_dataset(views, label=run, run=np.array(["A", "B"])[run]), "label")
    assert answer.verdict == "inconclusive" and "determined by run" in answer.sentence
    assert answer.table["p-value"].isna().all() and answer.table["effect size"].max() > 2
    label = run ^ (np.arange(100) < 14)
    answer = markers(build_dataset(views, label=label, run=run), "label")
    assert not answer.found and answer.numbers["unadjusted count"] > 30
    assert f"ignoring it gives {answer.numbers['unadjusted count']}" in answer.sentence


def test_number_and_feature_get_ordinary_tests_however_they_are_given(rng):
    age, views = rng.uniform(20, 80, 60), rng.normal(size=(2, 60, 30))
    views[1][:, 0] = np.arange(60) % 2
    views[0][:, 0] += age / 10
    views[0][:, 1] += 3 * views[1][:, 0]
    data = build_dataset(list(views), age=age)
    for target in ("age", age, data.metadata["age"][::-1], data.metadata["age"] > 50):
        assert list_markers(markers(data, target)) == ["1f0"]
    assert list_markers(associated_features(data, age, "age")) == ["1f0"]
    assert markers(data, "age").table["slope"][0] == pytest.approx(
        np.polyfit(age, views[0][:, 0], 1)[0]
    )
    for target in (("view 2", "f0"), data.views["view 2"]["f0"]):
        answer = markers(data, target)
        assert list_markers(answer) == ["1f1"] and len(answer.table) == 2 * 59


def test_correlation_ignores_missing_values_and_every_feature_is_listed(rng):
    latent = rng.normal(size=150)
    views = rng.normal(size=(2, 150, 30)) + latent[:, None]
    views[0][:, 0], views[1][:, 0] = latent + 0.1 * rng.normal(size=150), 7
    views[0][60:, 0] = np.nan
    table = associated_features(build_dataset(list(views)), latent, "it").table
    expected = np.corrcoef(views[0][:60, 0], latent[:60])[0, 1]
    assert table["correlation"].max() == pytest.approx(expected)
    assert len(table) == 60 and table["confirmed"].sum() == 59


def test_factor_of_one_view_is_private(rng):
    shared, private = rng.normal(size=(2, 150, 1))
    views = rng.normal(size=(2, 150, 40)) + shared * (np.arange(40) >= 30)
    views[0][:, :10] += 3 * private
    answer = associated_features(list(views), views[0][:, :10].mean(axis=1), "axis 1")
    assert answer.verdict == "inconclusive" and "private to view 1" in answer.sentence
    assert set(answer.table.query("private")["feature"]) == set(range(10))


def test_unrelated_drifting_sensors_confirm_no_feature(rng):
    latent = lfilter([0.3], [1, -0.95], rng.normal(size=(2, 300, 2)), axis=1)
    views = latent @ rng.normal(size=(2, 2, 12)) + 0.5 * rng.normal(size=(2, 300, 12))
    pattern = np.linalg.svd(np.hstack(views - views.mean(axis=1, keepdims=True)), False)[0][:, 0]
    assert not associated_features(list(views), pattern, "axis 1").table["confirmed"].any()
