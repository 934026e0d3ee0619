"""Several batch columns, numeric drifts and subject levels."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import (
    GRABMDM,
    ConfoundingWarning,
    GRABMDMClassifier,
    GRABMDMClustering,
    InputError,
    constants,
)
from grabmdm_core.batch_correction.columns import infer_effect_kind
from grabmdm_core.insight.confounders import axis_confounders
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.prediction.judging import judge_classifier
from tests.conftest import assert_same_map, build_dataset


def simulate_study(rng, sample_count=120):
    """Simulate three classes with two correlated batch factors and a nonlinear drift."""
    labels = np.arange(sample_count) % 3
    plate = rng.permutation(sample_count) % 4
    day = np.where(rng.random(sample_count) < 0.6, plate % 3, rng.integers(3, size=sample_count))
    order = rng.permutation(sample_count)
    drift = np.column_stack([np.sin(5 * order / sample_count), order / sample_count])
    views = [
        rng.normal(size=(3, 30))[labels]
        + rng.normal(0, 2, (4, 30))[plate]
        + rng.normal(0, 2, (3, 30))[day]
        + drift @ rng.normal(0, 3, (2, 30))
        + rng.normal(size=(sample_count, 30))
        for _ in range(2)
    ]
    return views, labels, pd.DataFrame({"plate": plate, "day": day, "order": order})


def simulate_pairs(rng, effect_size, subject_count=30):
    """Simulate two samples per subject, with subject levels that the views share."""
    subjects, visits = np.divmod(np.arange(2 * subject_count), 2)
    factors = rng.normal(size=(subject_count, 3))
    views = [
        (factors @ rng.normal(size=(3, 40)) + rng.normal(0, 1.5, (subject_count, 40)))[subjects]
        + effect_size * np.outer(visits, rng.normal(size=40))
        + rng.normal(size=(2 * subject_count, 40))
        for _ in range(2)
    ]
    return views, visits, subjects


def test_every_form_of_batch_removes_all_columns(rng):
    views, labels, batch = simulate_study(rng)
    data = build_dataset(views, **{name: batch[name].to_numpy() for name in batch})
    clustering = GRABMDMClustering(3).fit(data, batch=list(batch))
    model = clustering.embedding_
    assert adjusted_rand_score(labels, clustering.labels_) > 0.95
    assert model.batch_kinds_ == {"plate": "batches", "day": "batches", "order": "drift"}
    assert sum(note.startswith("Adjusted for") for note in model.notes_) == 3
    assert not axis_confounders(data, model).found
    for other_form in (batch, batch.to_numpy(), model.batch_[::-1]):
        assert_same_map(model.embedding_, GRABMDM().fit_transform(data, batch=other_form))
    assert_same_map(model.embedding_, model.transform(views), 1e-3)
    partial_model = GRABMDM().fit(data, batch=["plate", "day"])
    assert "order" in set(axis_confounders(data, partial_model).details["adjustable"]["annotation"])


def test_one_column_gives_the_same_result_in_every_form(rng):
    views, _, batch = simulate_study(rng, 60)
    codes = batch["plate"].astype(str)
    expected = GRABMDM().fit_transform(views, batch=codes)
    for form in (list(codes), codes.to_frame(), codes.to_numpy()[:, None]):
        model = GRABMDM().fit(views, batch=form)
        assert isinstance(model.batch_, pd.Series)
        np.testing.assert_array_equal(model.embedding_, expected)
    with_constant = GRABMDM().fit(views, batch=codes.to_frame().assign(site="a"))
    np.testing.assert_array_equal(with_constant.embedding_, expected)
    assert GRABMDM().fit(views, batch=[]).batch_ is None


def test_new_samples_with_known_absent_and_new_values(rng):
    views, labels, batch = simulate_study(rng, 240)
    training_mask = (batch["plate"] < 3).to_numpy() & (np.arange(240) < 180)
    classifier = GRABMDMClassifier().fit(
        [view[training_mask] for view in views], labels[training_mask], batch[training_mask]
    )
    known_mask, new_mask = ~training_mask & (batch["plate"] < 3), batch["plate"] == 3
    for row_mask, new_batch in (
        (known_mask, batch[known_mask].to_numpy()),
        (known_mask, batch[known_mask][["order", "plate"]]),
        (known_mask, batch[known_mask][["day", "plate"]]),
        (known_mask, None),
        (new_mask, batch[new_mask]),
    ):
        predictions = classifier.predict([view[row_mask] for view in views], new_batch)
        assert np.mean(predictions == labels[row_mask]) > 0.9
    new_views = [view[new_mask] for view in views]
    assert not classifier.embedding_.is_new_batch([view[known_mask] for view in views])
    assert "plate" in classifier.embedding_.list_new_batch_columns(new_views)
    with pytest.raises(InputError, match="the fit had plate, day and order"):
        classifier.predict(new_views, batch[new_mask].to_numpy()[:, :2])
    with pytest.raises(InputError, match=r"order is a drift.*got late"):
        classifier.predict(new_views, batch[new_mask].assign(order="late"))


def test_missing_values_and_row_order(rng):
    views, labels, batch = simulate_study(rng)
    batch = batch.mask(rng.random(batch.shape) < 0.04)
    views[0][rng.random(views[0].shape) < 0.05], views[1][:8] = np.nan, np.nan
    clustering = GRABMDMClustering(3).fit(views, batch=batch)
    assert adjusted_rand_score(labels, clustering.labels_) > 0.9
    order = rng.permutation(len(labels))
    assert_same_map(
        clustering.embedding_.embedding_[order],
        GRABMDM().fit_transform([view[order] for view in views], batch=batch.to_numpy()[order]),
        1e-3,
    )


def test_sparse_views_match_dense_ones(rng, monkeypatch):
    views, _, batch = simulate_study(rng)
    batch = batch.assign(subject=np.arange(120) // 2)
    counts = rng.poisson(np.exp(1 + views[0] / 6)).astype(float)
    expected = GRABMDM().fit_transform([counts, views[1]], batch=batch)
    monkeypatch.setattr(constants, "MAX_DENSE_VALUES", 100)
    actual = GRABMDM().fit_transform([sparse.csr_array(counts), views[1]], batch=batch)
    assert_same_map(expected, actual, 1e-3)


@pytest.mark.parametrize(
    ("values", "expected_kind"),
    [
        (np.arange(60) % 5, "batches"),
        (np.arange(60), "drift"),
        (np.arange(60) // 2 / 7, "drift"),
        (np.random.default_rng(0).integers(20, 90, 100), "drift"),
        (np.arange(200) // 2, "subjects"),
        ((np.arange(60) // 2).astype(str), "subjects"),
    ],
)
def test_kind_is_inferred_from_repeats(values, expected_kind):
    assert infer_effect_kind(pd.Series(values)) == expected_kind


def test_confounding_with_a_drift_subjects_or_two_columns_warns(rng):
    views, index = simulate_pairs(rng, 0)[0], np.arange(60)
    first, second = index % 4, index // 4 % 4
    for labels, batch in (
        (index // 30, index),
        (index // 30, index // 2),
        (first + second + rng.normal(0, 0.01, 60), np.column_stack([first, second])),
    ):
        with pytest.warns(ConfoundingWarning):
            GRABMDM().fit(views, labels, batch)


def test_subject_levels_are_removed_and_differences_are_kept(rng):
    views, visits, subjects = simulate_pairs(rng, 1.5)
    assert adjusted_rand_score(visits, GRABMDMClustering(2).fit_predict(views)) < 0.5
    clustering = GRABMDMClustering(2).fit([view[:40] for view in views], batch=subjects[:40])
    assert adjusted_rand_score(visits, clustering.predict(views, subjects)) > 0.9
    adjusted = clustering.embedding_.adjusted(views, subjects).arrays["view 1"]
    np.testing.assert_allclose(adjusted[::2] - adjusted[1::2], views[0][::2] - views[0][1::2])
    assert np.isfinite(clustering.embedding_.place([view[-1:] for view in views])["axis 1"]).all()


def test_view_that_is_constant_within_subjects_raises(rng):
    views, _, subjects = simulate_pairs(rng, 1)
    with pytest.raises(InputError, match="same batch do not differ in view 3"):
        GRABMDM().fit([*views, rng.normal(size=(30, 5))[subjects]], batch=subjects)


def test_subject_levels_are_not_taken_for_a_new_batch(rng):
    views, _, subjects = simulate_pairs(rng, 1)
    model = GRABMDM().fit(views, batch=np.column_stack([subjects, subjects // 10]))
    assert not model.is_new_batch([view[:8] for view in views])


def test_subject_centring_invents_no_structure():
    false_positive_counts = np.zeros(3)
    for seed in range(10):
        views, _, subjects = simulate_pairs(np.random.default_rng(seed), 0)
        clustering = GRABMDMClustering().fit(views, batch=subjects)
        model = clustering.embedding_
        false_positive_counts += [
            clustering.n_clusters_ > 1,
            shared_structure(model.adjusted(views), 99).verdict == "yes",
            not any("share nothing" in caution for caution in model.cautions_),
        ]
    assert false_positive_counts.max() <= 2


@pytest.mark.parametrize("effect_size", [0, 1.5])
def test_cross_validation_with_subject_levels(rng, effect_size):
    views, visits, subjects = simulate_pairs(rng, effect_size)
    data = build_dataset(views, label=visits, animal=subjects)
    answer = judge_classifier(data, "label", batch=["animal"])
    assert (answer.verdict == "yes") == (effect_size > 0)
