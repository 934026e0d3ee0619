"""Each analysis detects a planted effect, and reports none on null data."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from benchmarks import calibration, scenarios
from grabmdm_core import GRABMDM, GRABMDMClustering, simulate
from grabmdm_core.insight.confounders import axis_confounders
from grabmdm_core.insight.contributions import view_contributions
from grabmdm_core.insight.disagreement import view_disagreement
from grabmdm_core.insight.features import associated_features
from grabmdm_core.insight.labels import clusters_against_labels
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.insight.stability import cluster_stability
from grabmdm_core.stats.permutations import SubjectSampler
from tests.conftest import build_dataset, simulate_continuum, simulate_grouped_views


def test_permutation_test_is_calibrated():
    p_values = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        views = [
            rng.permutation(view) for view in simulate_grouped_views(rng, 30, 3, (5, 12, 8))[0]
        ]
        p_values.append(shared_structure(views, 39).table["p-value"][0])
    assert 0.02 <= np.mean(np.array(p_values) <= 0.05) <= 0.09
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.06)


def test_shared_structure_is_tested_for_each_pair(rng):
    assert shared_structure(simulate("clusters-uniform", noise=10), 99).found
    views, _ = simulate_grouped_views(rng, widths=(10, 10, 10))
    answer = shared_structure([*views[:2], rng.permutation(views[2])])
    assert (answer.table["p-value"] <= 0.05).tolist() == [True, True, False, False]
    assert shared_structure([views[0], rng.permutation(views[1])]).sentence.startswith("Not found")


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_real_clusters_are_confirmed(rng, bandwidth):
    answer = cluster_stability(
        GRABMDMClustering(3, GRABMDM(bandwidth=bandwidth)).fit(
            simulate_grouped_views(rng, 240, 3)[0]
        )
    )
    assert answer.found and set(answer.table["verdict"]) == {"a separate group"}
    assert answer.details["samples"]["stability under resampling"].mean() > 0.98


@pytest.mark.parametrize("shape", ["blob", "gradient", "arc"])
def test_continuum_is_not_reported_as_clusters(shape):
    for seed, feature_count in product(range(3), (8, 80)):
        views = simulate_continuum(np.random.default_rng(seed), shape, 300, feature_count)
        assert not cluster_stability(GRABMDMClustering(2 + seed).fit(views), resamples=4).found


def test_view_contributions_identify_informative_views(rng):
    labels = np.arange(300) % 3
    views = [rng.normal(size=(300, 8)) + 2.2 * (labels == group)[:, None] for group in (0, 1, 9)]
    data = build_dataset(views, label=labels)
    answer = view_contributions(data, GRABMDMClustering(3).fit(data))
    assert answer.found and answer.table["looks like noise"].tolist() == [False, False, True]
    assert answer.table["axis 1"][2] < 0.05
    accuracy = answer.details["comparison"].set_index("map")["accuracy"]
    assert accuracy["without view 3"] > 0.97 and accuracy["without view 1"] < 0.8
    redundant_data = build_dataset(
        simulate_grouped_views(rng, 300, 3, separation=12)[0], label=labels
    )
    answer = view_contributions(redundant_data, GRABMDMClustering(3).fit(redundant_data))
    assert not answer.found and not answer.table["looks like noise"].any()


def test_planted_features_rank_first(rng):
    member_mask, views = np.arange(200) < 50, [rng.normal(size=(200, 40)) for _ in range(2)]
    assert not associated_features(build_dataset(views), member_mask, "them").found
    views[0][:, 7] += 3 * member_mask
    views[1][:, 2] -= 2 * member_mask
    answer = associated_features(build_dataset(views), member_mask, "them")
    assert answer.found and answer.table[["view", "feature"]][:2].to_numpy().tolist() == [
        ["view 1", "f7"],
        ["view 2", "f2"],
    ]
    assert answer.table["correlation"][1] == pytest.approx(
        np.corrcoef(views[1][:, 2], member_mask)[0, 1]
    )


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
@pytest.mark.parametrize("widths", [(10, 10), (10, 50, 10), (80, 80, 80)])
def test_sample_swap_is_detected(rng, widths, bandwidth):
    views, _ = simulate_grouped_views(rng, 300, 3, widths, separation=9)
    assert not view_disagreement(
        build_dataset(views), GRABMDM(bandwidth=bandwidth).fit(build_dataset(views))
    ).found
    views[1][[10, 200]] = views[1][[200, 10]]
    answer = view_disagreement(data := build_dataset(views), GRABMDM(bandwidth=bandwidth).fit(data))
    assert set(answer.table["sample"][:2]) == {"s10", "s200"}
    pair = answer.details["likely swaps"].iloc[0]
    assert {pair["sample"], pair["swapped with"]} == {"s10", "s200"}
    assert pair["in view"] == ("view 2" if len(widths) > 2 else "view 1 or view 2")


def test_batch_effect_is_reported_with_its_confounder(rng):
    views, labels = simulate_grouped_views(rng)
    unrelated_annotations = {"batch": rng.integers(0, 4, 200), "age": rng.random(200)}
    answer = axis_confounders(
        data := build_dataset(views, **unrelated_annotations), GRABMDM().fit(data)
    )
    assert (
        answer.table[:2].iloc[:, 1:].to_numpy().max() < 0.1
        and answer.verdict == "no"
        and not answer.notes
    )
    answer = axis_confounders(
        data := build_dataset(views, batch=labels, site=np.array(["x", "y"])[labels]),
        GRABMDM().fit(data),
    )
    assert answer.table["axis 1"][0] > 0.7 and answer.sentence.startswith("Perhaps: batch")
    assert "batch and site cannot be told apart" in answer.notes[0]


@pytest.mark.parametrize("null", ["lognormal noise", "independent structure", "sigmoid course"])
def test_false_positive_rate_is_low_on_null_data(null):
    """A few seeds of benchmarks/calibration.py, without its slowest analysis."""
    answers = [
        calibration.run_null_trial(null, np.random.default_rng(seed), 60, ["combining helped"])
        for seed in range(6)
    ]
    assert pd.DataFrame(answers).sum().max() <= 1


@pytest.mark.parametrize("effect", calibration.EFFECTS[1:])
def test_strong_effects_are_detected(effect):
    results = [
        calibration.run_effect_trial(effect, np.random.default_rng(seed), 60) for seed in range(12)
    ]
    assert pd.DataFrame(results).sum().min() >= 10


def test_sigmoid_time_course_is_one_continuum():
    for seed in range(8):
        views = scenarios.TIME_COURSES["sigmoid course"](np.random.default_rng(seed), 150)
        assert not GRABMDMClustering(2).fit(views).groups_.any()


def test_one_dependent_pair_determines_global_p_value(rng):
    views = [*simulate_grouped_views(rng, 100, separation=3.2)[0], *rng.normal(size=(6, 100, 10))]
    answer = shared_structure(views)
    assert answer.found and answer.sentence.startswith("Partly: view 1 and view 2 agree")
    assert answer.table["p-value"][0] == answer.table["p-value"][1:].min()


def test_inapplicable_analyses_return_unchecked_answers(rng):
    views, _ = simulate_grouped_views(rng, 90, 3, (30, 30), separation=12)
    single_signal_data = build_dataset([views[0], rng.normal(size=(90, 30))])
    clustering = GRABMDMClustering(3).fit(single_signal_data)
    for answer in [
        cluster_stability(GRABMDMClustering(1).fit(views)),
        view_contributions(single_signal_data, clustering),
        view_disagreement(single_signal_data, clustering.embedding_),
        associated_features(single_signal_data, rng.normal(size=90), "them"),
        axis_confounders(single_signal_data, clustering.embedding_),
        clusters_against_labels(single_signal_data, clustering),
        shared_structure([views[0], np.ones((90, 3))]),
    ]:
        assert answer.found is None and answer.sentence.startswith("Not checked: ")
    small_clustering = GRABMDMClustering(2).fit(simulate_continuum(rng, "blob", 20, 8))
    assert cluster_stability(small_clustering).verdict == "inconclusive"


def test_extreme_value_does_not_lower_feature_rank(rng):
    latent = rng.normal(size=150)
    views = [rng.normal(size=(150, 20)) + np.outer(latent, np.arange(20) < 6) for _ in range(2)]
    views[0][:, 0] += 3 * latent
    views[0][7, 0] = 9999
    top_row = associated_features(build_dataset(views), latent, "it").table.iloc[0]
    assert (top_row["view"], top_row["feature"], top_row["confirmed"]) == ("view 1", "f0", True)


def test_clusters_associated_with_batch_are_qualified(rng):
    views, day = simulate_grouped_views(rng, 120, separation=12)
    data = build_dataset(views, label=np.arange(120) // 60, prep_day=np.array(["Mon", "Tue"])[day])
    clustering = GRABMDMClustering(2).fit(data)
    for answer in (cluster_stability(clustering, 3), axis_confounders(data, clustering.embedding_)):
        assert "prep_day" in answer.sentence and not answer.sentence.startswith("Yes")
    relabelled_data = data.with_label("prep_day")
    assert cluster_stability(GRABMDMClustering(2).fit(relabelled_data), 3).sentence.startswith(
        "Yes"
    )
    assert not axis_confounders(relabelled_data, clustering.embedding_).found


def test_view_with_only_batch_signal_is_not_reported_as_noise(rng):
    views, labels = simulate_grouped_views(rng, 120, widths=(20, 20), separation=9)
    batch_codes = rng.integers(2, size=120)
    views.append(rng.normal(size=(120, 20)) + np.outer(batch_codes, 2 * rng.normal(size=20)))
    model = GRABMDM().fit(data := build_dataset(views, label=labels, freezer=batch_codes))
    assert "view 3 has a pattern of its own, which follows freezer" in model.cautions_[0]
    assert "of the pattern in view 3" in axis_confounders(data, model).sentence


def test_contingency_table_uses_selected_label(rng):
    views, labels = simulate_grouped_views(rng, 90, 3, separation=12)
    data = build_dataset(
        views, sex=rng.choice(["F", "M"], 90), tissue=np.array(list("abc"))[labels]
    )
    clustering = GRABMDMClustering(3).fit(data)
    answer = clusters_against_labels(data.with_label("tissue"), clustering)
    counts = pd.crosstab(data.metadata["tissue"], clustering.labels_)
    assert answer.found and np.array_equal(answer.table.set_index("tissue"), counts)
    unrelated_answer = clusters_against_labels(data.with_label("sex"), clustering)
    assert (
        not unrelated_answer.found
        and "match sex no better than chance" in unrelated_answer.sentence
    )


def test_repeated_measurements_do_not_inflate_false_positives():
    """Each view has its own subject effects, and the label is drawn for each subject."""
    naive_results, blocked_results = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        subject = np.repeat(np.arange(14), rng.integers(3, 9, 14))
        views = [
            2 * rng.normal(size=(14, 12))[subject] + rng.normal(size=(len(subject), 12))
            for _ in "ab"
        ]
        dataset = build_dataset(
            views,
            label=(np.arange(14) % 2)[subject],
            subject_id=subject,
            site=rng.integers(2, size=14)[subject],
        )
        for results, data in (
            (
                naive_results,
                replace(dataset, metadata=dataset.metadata.drop(columns="subject_id")).with_time(
                    None
                ),
            ),
            (blocked_results, dataset.with_subject("subject_id")),
        ):
            model = GRABMDM().fit(data)
            answers = [
                shared_structure(data, 99),
                markers(data, "label"),
                associated_features(data, model.embedding_[:, 0], "axis 1"),
                axis_confounders(data, model),
            ]
            results.append([bool(answer.found) for answer in answers])
    assert np.sum(blocked_results, axis=0).max() <= 2 and np.sum(naive_results, axis=0).min() >= 10


def test_permutation_moves_whole_subjects(rng):
    subjects = rng.permutation(np.repeat(np.arange(12), rng.integers(1, 9, 12)))
    sampler = SubjectSampler.from_strata(
        np.arange(len(subjects)), np.zeros(len(subjects)), subjects
    )
    selected_subjects, permutation = subjects[sampler.selected_rows], sampler.draw_permutation(rng)
    assert (
        sorted(permutation) == list(range(len(selected_subjects)))
        and len(selected_subjects) > len(subjects) / 2
    )
    assert len(set(zip(selected_subjects, selected_subjects[permutation]))) == 12 and np.any(
        selected_subjects != selected_subjects[permutation]
    )


def test_groups_are_real_although_each_has_an_unstable_cluster():
    rng, parts = np.random.default_rng(0), np.repeat(np.arange(6), [70, 70, 20] * 2)
    shifts = np.array([-1.6, 1.6, 0] * 2)[parts, None] * np.eye(8)[0]
    views = [
        8 * rng.normal(size=(2, 8))[parts // 3] + shifts + rng.normal(size=(320, 8)) for _ in "abc"
    ]
    clustering = GRABMDMClustering(6).fit(views)
    answer = cluster_stability(clustering, resamples=4)
    assert set(clustering.groups_[answer.table["verdict"] == "unstable"]) == {0, 1}
    assert answer.verdict == "yes"
