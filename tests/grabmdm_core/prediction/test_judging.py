import numpy as np
import pytest
from scipy.signal import lfilter

from grabmdm_core.prediction import judge_target
from tests.conftest import build_dataset


@pytest.mark.parametrize("target", ["label", "trait"])
def test_inferred_subjects_stay_in_one_fold(rng, target):
    units = np.arange(64) // 4
    view = 3 * rng.normal(size=(16, 30))[units] + rng.normal(size=(64, 30))
    data = build_dataset([view], label=units % 2, trait=rng.normal(size=16)[units], u=units)
    answer = judge_target(data, target)
    assert answer.verdict == "inconclusive" and "16 " in answer.notes[0]
    assert answer.details["predictions"].filter(["confidence"]).mean().sum() < 0.75


def test_copies_count_once(rng):
    rows = np.tile(np.arange(50), 2)
    data = build_dataset([rng.normal(size=(50, 20))[rows]], label=rng.permutation(50)[rows] % 2)
    answer = judge_target(data, "label")
    assert answer.verdict == "no" and answer.table["samples"][0] == 50
    assert f"{answer.numbers['least detectable balanced accuracy']:.2f}" in answer.sentence


def test_a_slow_target_is_not_predicted_from_unrelated_drift(rng):
    series = lfilter([1], [1, -0.95], rng.normal(size=(150, 21)), axis=0)
    data = build_dataset([series[:, 1:]], level=series[:, 0])
    answer = judge_target(data, "level")
    assert not answer.found and answer.numbers["R²"] < 0.3  # random folds give over 0.7


def test_rows_sorted_by_the_target_are_no_series(rng):
    dose = np.linspace(0, 8, 60)
    view = np.outer(dose, rng.normal(size=10)) + rng.normal(size=(60, 10))
    answer = judge_target(build_dataset([view], dose=dose), "dose")
    assert answer.found and not any("Design" in note for note in answer.notes)


@pytest.mark.parametrize("effect_size", [0, 2])
def test_the_verdict_allows_for_a_confounded_batch(rng, effect_size):
    labels = np.arange(100) % 2
    runs = labels ^ (np.arange(100) % 14 < 2)
    view = rng.normal(size=(100, 20)) + 2 * np.outer(runs, rng.normal(size=20))
    view[:, :5] += effect_size * labels[:, None]
    data = build_dataset([view], label=labels, g=np.array(["p", "q"])[runs])
    answer = judge_target(data, "label")
    assert answer.numbers["accuracy"] > 0.7 and any("goes with g" in note for note in answer.notes)
    assert answer.verdict == ("yes" if effect_size else "inconclusive")


def test_a_rare_class_is_judged_by_balanced_accuracy(rng):
    is_case = np.arange(60) < 5
    view = rng.normal(size=(60, 40)) + 3 * np.outer(is_case, rng.normal(size=40))
    answer = judge_target(build_dataset([view], label=is_case), "label")
    assert answer.found and answer.numbers["balanced accuracy"] == 1


def test_each_view_is_scored_alone_on_the_samples_that_have_it(rng):
    views = [rng.normal(size=(80, 4)) for _ in range(2)]
    dose = views[0] @ np.ones(4) + 0.3 * rng.normal(size=80)
    views[1][rng.permutation(80)[:50]] = np.nan
    scores = judge_target(build_dataset(views, dose=dose), "dose").table.set_index("model")
    assert scores["samples"][["GRAB-MDM regressor", "view 2 alone"]].tolist() == [80, 30]
    assert scores["R²"][["GRAB-MDM regressor", "view 1 alone", "diffusion kernel"]].min() > 0.9
    assert scores["R²"]["view 2 alone"] < 0.1


def test_a_fold_omits_a_view_that_is_constant_in_its_training_samples(rng):
    labels = np.arange(20) % 2
    views = [rng.normal(size=(20, 5)) + 3 * labels[:, None], np.eye(20)[:, :1]]
    data = build_dataset(views, label=labels)
    assert judge_target(data, "label", settings={"view_weights": (1, 1)}).found
