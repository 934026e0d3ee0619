"""The study design is inferred from structure, and the answers follow it."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.design_scenarios import simulate_study
from grabmdm_core import GRABMDM, Dataset, GRABMDMClustering, InputError
from grabmdm_core.insight.design_evidence import SampleScores, compute_grouping_p_value
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.insight.labels import clusters_against_labels
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.insight.stability import cluster_stability
from grabmdm_core.validation.views import validate_views


def build_dataset(views, label=None, **annotations):
    ids = pd.Index([f"s{index}" for index in range(len(views[0]))])
    tables = {f"view {index}": pd.DataFrame(view, ids) for index, view in enumerate(views)}
    return Dataset(tables, pd.DataFrame(annotations, ids), label=label)


def simulate_group_effects(rng, codes, scale=1.0):
    return [
        scale * rng.normal(size=(codes.max() + 1, 20))[codes] + rng.normal(size=(len(codes), 20))
        for _ in range(2)
    ]


@pytest.mark.parametrize(
    ("design", "sentence"),
    [
        ("independent", "16 independent samples."),
        ("paired", "8 codes, 2 samples each; label varies within each code."),
        ("nested", "16 codes, 4 samples each; label is constant within each code."),
        (
            "longitudinal",
            "16 codes, 4 samples each in order of day; label is constant within each code.",
        ),
        ("serial", "160 samples in row order; neighbours in time are alike."),
        ("drifting", "160 samples in order of time; neighbours in time are alike."),
        ("batched", "16 independent samples; tests allow for code."),
        ("copies", "16 independent samples; 32 exact copies count with the original."),
    ],
)
@pytest.mark.parametrize("noise_type", ["Gaussian", "count"])
def test_design_is_inferred_from_neutral_names(rng, design, sentence, noise_type):
    study = simulate_study(rng, design, noise_type, 8)
    assert resolve_study_design(study.data).describe() == sentence
    assert resolve_study_design(study.declared_data).describe() == sentence


def test_visits_are_ordered_within_subjects_whatever_the_enrolment_date(rng):
    subjects, visits = np.divmod(rng.permutation(48), 3)
    dates = (np.datetime64("2025-01-01") + 5 * subjects + 14 * visits).astype(str)
    views = simulate_group_effects(rng, subjects)
    names = np.array(["screening", "week 2", "end"])[visits]
    for annotations, time in (({"visit": names}, "visit"), ({}, "collected")):
        data = build_dataset(views, code=subjects, collected=dates, **annotations)
        design = resolve_study_design(data)
        assert (design.subject, design.time, design.batches) == ("code", time, ())
        np.testing.assert_array_equal(design.time_values, visits + 1)


def test_a_shared_change_is_found_behind_large_subject_levels(rng):
    subjects, is_after = np.divmod(np.arange(36), 2)
    views = [
        view + np.outer(is_after, np.arange(20) < 8) * 2
        for view in simulate_group_effects(rng, subjects, 2)
    ]
    assert shared_structure(build_dataset(views, code=subjects)).verdict == "yes"


def test_choices_override_inference(rng):
    data = simulate_study(rng, "nested", "Gaussian", 8).data
    design = resolve_study_design(data.with_subject(None).with_covariates([]).with_time(None))
    assert design.describe() == "64 independent samples." and design.unit_codes is None
    with pytest.raises(InputError, match="no annotation 'age'"):
        data.with_covariates(["age"])


def test_sorted_classes_measurements_and_coarse_values_are_no_design(rng):
    classes, ages = np.arange(150) // 50, rng.integers(20, 60, 150)
    assert not resolve_study_design(simulate_group_effects(rng, classes, 2)).is_serial
    arc = np.column_stack([np.cos(np.linspace(0, 4, 150)), np.sin(np.linspace(0, 4, 150))])
    views = [arc @ rng.normal(size=(2, 20)) + 0.1 * rng.normal(size=(150, 20)) for _ in range(2)]
    assert not resolve_study_design(views).is_serial
    views = [
        np.outer(ages, rng.normal(size=20)) / 10 + rng.normal(size=(150, 20)) for _ in range(2)
    ]
    assert resolve_study_design(build_dataset(views, score=ages)).subject is None
    binary_views = [rng.integers(2, size=(150, 3)) * 1.0 for _ in range(2)]
    assert resolve_study_design(binary_views).distinct_mask.all()


def test_grouping_p_values_are_conservative_under_the_null(rng):
    views = validate_views(build_dataset([rng.normal(size=(24, 30)) for _ in range(2)], group=0))
    design = resolve_study_design(views)
    scores, p_values = SampleScores.from_views(views, design.distinct_mask), []
    for _ in range(60):
        design.annotations["group"] = rng.permutation(24) // 2
        p_values.append(compute_grouping_p_value(design, "group", scores))
    assert np.mean(np.array(p_values) <= 0.05) <= 0.1 and min(p_values) < 0.5


def test_adjusted_batch_stays_in_the_design(rng):
    batch = rng.permutation(60) % 2
    data = build_dataset(simulate_group_effects(rng, batch), weekday=batch)
    adjusted = GRABMDM().fit(data, batch="weekday").adjusted(data)
    assert resolve_study_design(adjusted).batches == ("weekday",)


@pytest.mark.parametrize("design", ["paired", "nested", "serial", "drifting", "copies"])
def test_dependent_samples_do_not_make_views_agree(design):
    studies = [
        simulate_study(np.random.default_rng(seed), design, "Gaussian", 5) for seed in range(5)
    ]
    assert sum(shared_structure(study.data, 39).verdict == "yes" for study in studies) <= 1
    study = simulate_study(np.random.default_rng(0), design, "Gaussian", 8, effect_size=2)
    assert shared_structure(study.data).verdict == "yes"


def test_agreement_through_a_batch_is_inconclusive(rng):
    labels = np.arange(60) % 2
    batch = labels ^ (np.arange(60) < 10)
    data = build_dataset(simulate_group_effects(rng, batch, 2), "arm", arm=labels, code=batch)
    clustering = GRABMDMClustering(2).fit(data)
    for answer in (shared_structure(data), clusters_against_labels(data, clustering)):
        assert answer.verdict == "inconclusive" and "code" in answer.sentence
        assert answer.found is None and answer.checked


def test_negative_answer_states_the_least_effect(rng):
    small, large = (
        shared_structure([rng.normal(size=(sample_count, 5)) for _ in range(2)])
        for sample_count in (10, 100)
    )
    assert (small.verdict, large.verdict) == ("inconclusive", "no")
    assert f"{large.numbers['least effect']:.2g} above theirs" in large.sentence


def test_clusters_of_single_subjects_are_inconclusive(rng):
    subjects = np.arange(60) // 10
    data = build_dataset(simulate_group_effects(rng, subjects, 3), donor=subjects)
    answer = cluster_stability(GRABMDMClustering(6).fit(data), 2)
    assert answer.verdict == "inconclusive" and "donor" in answer.sentence
