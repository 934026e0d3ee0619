import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from grabmdm_core import GRABMDMClassifier, InputError, simulate
from grabmdm_core.prediction.judging import judge_classifier
from grabmdm_core.prediction.ridge import RidgeSolver
from tests.conftest import build_dataset, simulate_grouped_views


@pytest.mark.parametrize("missing_view_index", [None, 0])
def test_confidence_is_calibrated_with_and_without_missing_view(missing_view_index):
    calibration_errors, accuracies = [], []
    for seed in range(6):
        views, labels = simulate_grouped_views(
            np.random.default_rng(seed), 750, 3, (20, 20), separation=2.2
        )
        model = GRABMDMClassifier().fit([view[:150] for view in views], labels[:150])
        probabilities = model.predict_proba(
            [
                None if view_index == missing_view_index else view[150:]
                for view_index, view in enumerate(views)
            ]
        )
        accuracies.append(np.mean(probabilities.argmax(axis=1) == labels[150:]))
        calibration_errors.append(probabilities.max(axis=1).mean() - accuracies[-1])
    # The Bayes accuracies are 0.89 and 0.77.
    assert abs(np.mean(calibration_errors)) < 0.04 and np.mean(accuracies) > (
        0.81 if missing_view_index is None else 0.68
    )


def test_random_labels_give_low_confidence_and_negative_answer(rng):
    views, _ = simulate_grouped_views(rng, 160, 4, (40, 40))
    data = build_dataset(views, label=rng.permutation(160) % 2)
    answer = judge_classifier(data, "label")
    assert not answer.found and answer.details["predictions"]["confidence"].mean() < 0.65
    assert answer.details["confusion"].sum(axis=1).tolist() == [80, 80]


def test_classifier_beats_logistic_regression_on_nonlinear_classes():
    answer = judge_classifier(data := simulate("rings", n=200), data.label)
    accuracy = answer.table.set_index("model")["accuracy"]
    assert answer.found and accuracy.iloc[0] > 0.95 and accuracy["logistic regression"] < 0.75


def test_classifier_follows_scikit_learn_api_and_skips_unlabelled_samples(rng):
    views, labels = simulate_grouped_views(rng, 90, 3, separation=9)
    class_names = np.array(["a", "b", "c"], object)[labels]
    data = build_dataset(views, label=np.where(np.arange(90) < 60, class_names, None))
    assert (
        cross_val_score(
            clone(GRABMDMClassifier()), pd.concat(data.views, axis=1), class_names, cv=2
        ).min()
        > 0.95
    )
    model = GRABMDMClassifier().fit(data, "label")
    assert (
        model.classes_.tolist() == ["a", "b", "c"] and model.score(data[60:], class_names[60:]) == 1
    )


def test_constant_or_continuous_label_raises_input_error(rng):
    views, _ = simulate_grouped_views(rng, 40)
    for labels, message in ((np.zeros(40), "two classes"), (rng.random(40), "use regression")):
        with pytest.raises(InputError, match=message):
            GRABMDMClassifier().fit(views, labels)


def test_many_patterns_of_missing_views_take_one_fit(rng, monkeypatch):
    views, labels = simulate_grouped_views(rng, 160, 3, (6,) * 6, separation=4)
    for view in views[1:]:
        view[rng.random(160) < 0.3] = np.nan
    model = GRABMDMClassifier().fit([view[:100] for view in views], labels[:100])
    monkeypatch.setattr(RidgeSolver, "_search_penalty", None)
    assert model.score([view[100:] for view in views], labels[100:]) > 0.95


def test_samples_on_another_scale_give_a_warning_and_a_low_confidence(rng):
    labels = np.arange(90) % 3
    log_means = rng.normal(4, 1, (2, 1, 40)) + rng.normal(0, 0.4, (2, 3, 40))[:, labels]
    views = rng.poisson(np.exp(log_means + rng.normal(0, 0.3, log_means.shape)))
    model = GRABMDMClassifier().fit(views[:, :60], labels[:60])
    with pytest.warns(UserWarning, match="30 of 30 samples.*on another scale"):
        assert model.predict_proba(np.log2(1 + views[:, 60:])).max() < 0.7
