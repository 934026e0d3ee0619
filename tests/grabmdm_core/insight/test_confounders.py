"""The batch question under each study design."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.batch_verdicts import simulate_study
from grabmdm_core import GRABMDM, simulate
from grabmdm_core.datasets.annotations import build_contrasts
from grabmdm_core.errors import ConfoundingWarning
from grabmdm_core.insight.confounders import axis_confounders
from grabmdm_core.stats.stratified_anova import compute_stratified_anova
from grabmdm_core.stats.study_design import StudyDesign
from tests.conftest import build_dataset, simulate_grouped_views


def compute_answer(data, batch=None):
    return axis_confounders(data, GRABMDM().fit(data, batch=batch))


def run_anova(values, groups, subjects):
    design = StudyDesign(pd.DataFrame({"rat": subjects}), np.arange(len(values)), subject="rat")
    basis, conditions = build_contrasts(pd.Series(groups)), np.zeros((len(values), 0))
    return compute_stratified_anova(values[:, None], basis, conditions, design, 0.05)


def test_strata_reproduce_textbook_tests(rng):
    subjects = np.arange(40) // 2
    values = rng.normal(size=40) + 3 * rng.normal(size=20)[subjects]
    paired_result = run_anova(values, np.arange(40) % 2, subjects)
    assert paired_result.p_values[0] == pytest.approx(
        stats.ttest_rel(values[::2], values[1::2]).pvalue
    )
    means = values.reshape(20, 2).mean(axis=1)
    assert run_anova(values, subjects % 2, subjects).p_values[0] == pytest.approx(
        stats.ttest_ind(means[::2], means[1::2]).pvalue
    )
    # Cohen's table: 64 samples per group detect d = 0.5 with 80% power.
    independent_result = run_anova(rng.normal(size=128), np.arange(128) % 2, np.arange(128))
    assert independent_result.detectable_r_squared[0] == pytest.approx(0.25 / 4.25, rel=0.03)


@pytest.mark.parametrize("design", ["nested", "serial", "copies"])
def test_batch_is_reported_only_if_present(rng, design):
    assert not compute_answer(simulate_study(rng, design, "Gaussian")).found
    answer = compute_answer(simulate_study(rng, design, "Gaussian", batch_shift=2))
    assert answer.found and answer.details["adjustable"]["annotation"].tolist() == ["plate"]
    assert "adjust for batch" in answer.next_steps


def test_class_in_its_own_batch_is_inconclusive(rng):
    views, labels = simulate_grouped_views(rng, 60, 3, separation=12)
    data = build_dataset(views, label=labels, plate=np.where(labels == 0, "A", "B"))
    answer = compute_answer(data)
    assert answer.verdict == "inconclusive" and not answer.next_steps
    assert "Adjusting for plate would also remove" in answer.sentence
    with pytest.warns(ConfoundingWarning):
        assert compute_answer(data, "plate").verdict == "inconclusive"


def test_sole_annotation_is_offered_as_batch(rng):
    views, labels = simulate_grouped_views(rng, 60, separation=12)
    answer = compute_answer(build_dataset(views, hospital=labels).with_label("hospital"))
    assert answer.verdict == "not checked" and answer.next_steps == ("use label as batch",)


def test_indirect_association_is_stated(rng):
    views, labels = simulate_grouped_views(rng, 120, separation=12)
    survival = labels + 0.5 * rng.normal(size=120)
    answer = compute_answer(build_dataset(views, label=labels, survival=survival))
    assert answer.verdict == "no" and "Also, survival explains" in answer.sentence
    assert answer.numbers["detectable share"] < 0.67


def test_subject_levels_are_stated_and_removable(rng):
    subjects, visits = np.divmod(np.arange(40), 2)
    views = [
        rng.normal(size=(40, 30))
        + 4 * rng.normal(size=(20, 30))[subjects]
        + np.outer(visits, 2 * rng.normal(size=30))
        for _ in range(2)
    ]
    data = build_dataset(views, label=visits, rat=[f"R{code}" for code in subjects])
    answer = compute_answer(data)
    assert "rat explains" in answer.sentence and answer.next_steps == ("remove subject levels",)
    assert compute_answer(data, "rat").table.set_index("explained by")["axis 1"]["label"] > 0.8
    nested_data = replace(data, metadata=data.metadata.assign(label=subjects % 2))
    assert not compute_answer(nested_data).next_steps


def test_a_simulations_true_coordinates_are_no_batch():
    data = simulate("swiss-roll", n=150)
    answer = axis_confounders(data, GRABMDM().fit(data))
    assert answer.verdict != "yes" and "position along the roll" in answer.sentence
