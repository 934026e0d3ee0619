import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from benchmarks.batch_correction import add_batch_effect
from grabmdm_core import GRABMDM, ConfoundingWarning, GRABMDMClustering, InputError, constants
from grabmdm_core.insight.confounders import axis_confounders
from tests.conftest import (
    assert_same_map,
    build_dataset,
    compute_recovery_ari,
    simulate_grouped_views,
)


def simulate_batched_views(rng, batch_probabilities, sample_count=240):
    """Simulate three classes, where `batch_probabilities[k][b]` is P(batch b | class k)."""
    views, labels = simulate_grouped_views(rng, sample_count, 3, (30, 20), separation=6)
    batch = np.array(
        [rng.choice(len(batch_probabilities[0]), p=batch_probabilities[label]) for label in labels]
    )
    for code in range(1, len(batch_probabilities[0])):
        views = [add_batch_effect(rng, view, 1 * (batch == code)) for view in views]
    return views, labels, batch


BALANCED = [[0.5, 0.5]] * 3
UNBALANCED = [[0.9, 0.1], [0.1, 0.9], [0.5, 0.5]]
CLASS_ABSENT_FROM_BATCH = [[0.5, 0.5, 0], [0, 0.5, 0.5], [1 / 3] * 3]


@pytest.mark.parametrize("batch_probabilities", [BALANCED, UNBALANCED, CLASS_ABSENT_FROM_BATCH])
def test_correction_recovers_classes(batch_probabilities):
    for seed in range(3):
        views, labels, batch = simulate_batched_views(
            np.random.default_rng(seed), batch_probabilities
        )
        cluster_labels = GRABMDMClustering(3).fit_predict(views, batch=batch)
        assert compute_recovery_ari(views, labels) < 0.75
        assert adjusted_rand_score(labels, cluster_labels) > 0.95


def test_correction_handles_batch_that_lacks_a_view(rng):
    views, labels, batch = simulate_batched_views(
        rng, [[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]]
    )
    views[1][batch == 2] = np.nan
    assert adjusted_rand_score(labels, GRABMDMClustering(3).fit_predict(views, batch=batch)) > 0.9


def test_batch_without_effect_is_nearly_unchanged(rng):
    views, labels = simulate_grouped_views(rng, 240, 3, (30, 20))
    batch = rng.random(240) < np.where(labels == 0, 0.9, 0.2)
    corrected_values = GRABMDM().fit(views, batch=batch).adjusted(views).arrays["view 1"]
    assert np.sqrt(np.mean((corrected_values - views[0]) ** 2)) < 0.08


def test_predict_with_known_unspecified_and_new_batches(rng):
    views, labels, batch = simulate_batched_views(
        rng, [[0.4, 0.4, 0.2], [0.45, 0.45, 0.1], [0.25, 0.25, 0.5]], 450
    )
    training_mask = (batch < 2) & (np.arange(450) < 360)
    clustering = GRABMDMClustering(3).fit(
        [view[training_mask] for view in views], batch=batch[training_mask]
    )
    class_by_cluster = (
        pd.Series(labels[training_mask]).groupby(clustering.labels_).median().to_numpy()
    )
    known_batch_mask, new_batch_mask = ~training_mask & (batch < 2), batch == 2
    for row_mask, batch_codes, missing_view_index in (
        (known_batch_mask, batch[known_batch_mask], None),
        (known_batch_mask, None, None),
        (new_batch_mask, batch[new_batch_mask], None),
        (new_batch_mask, batch[new_batch_mask], 1),
    ):
        new_views = [
            None if view_index == missing_view_index else view[row_mask]
            for view_index, view in enumerate(views)
        ]
        assert (
            np.mean(
                class_by_cluster[clustering.predict(new_views, batch_codes)] == labels[row_mask]
            )
            > 0.95
        )
    assert not clustering.embedding_.is_new_batch([view[known_batch_mask] for view in views])
    with pytest.warns(UserWarning, match="look like a new batch"):
        clustering.predict([view[new_batch_mask][:8] for view in views])
    with pytest.raises(InputError, match=r"batch 2 is new.*from 2 samples"):
        clustering.predict([view[new_batch_mask][:2] for view in views], [2, 2])


def test_transform_refit_and_row_permutation_reproduce_embedding(rng):
    views, _, batch = simulate_batched_views(rng, BALANCED, 120)
    views[0] = rng.poisson(np.exp(2 + views[0] / 3)).astype(float)
    views[1][:9], views[1][20, 3] = np.nan, np.nan
    model = GRABMDM().fit(views, batch=batch)
    assert model.method_.preparations[0].kind == "counts"
    assert_same_map(model.embedding_, model.transform(views), 1e-3)
    assert_same_map(
        model.embedding_, GRABMDM(method=model.method_).fit_transform(views, batch=batch)
    )
    order = rng.permutation(120)
    assert_same_map(
        model.embedding_[order],
        GRABMDM().fit_transform([view[order] for view in views], batch=batch[order]),
        1e-4,
    )


def test_correction_removes_reported_confounder(rng):
    views, labels, batch = simulate_batched_views(rng, UNBALANCED)
    data = build_dataset(
        views, label=labels, day=pd.Series(batch).mask(np.arange(240) < 4).to_numpy()
    )
    assert (
        axis_confounders(data, GRABMDM().fit(data)).details["adjustable"]["annotation"][0] == "day"
    )
    model = GRABMDM().fit(data, batch="day")
    assert not axis_confounders(data, model).found
    assert "4 samples without a day took the likeliest one." in model.notes_


def test_batch_confounded_with_label_warns(rng):
    views, labels = simulate_grouped_views(rng, 60)
    with pytest.warns(ConfoundingWarning, match="plate and label cannot be told apart"):
        model = GRABMDM().fit(build_dataset(views, label=labels, plate=labels + 7), batch="plate")
    assert "cannot be told apart" in model.cautions_[0]


def test_sparse_views_and_distance_matrices_are_corrected(rng, monkeypatch):
    views, labels, batch = simulate_batched_views(rng, BALANCED, 120)
    counts = rng.poisson(np.exp(1 + views[0] / 3)).astype(float)
    dense_embedding = GRABMDM().fit_transform([counts, views[1]], batch=batch)
    monkeypatch.setattr(constants, "MAX_DENSE_VALUES", 100)
    assert_same_map(
        dense_embedding,
        GRABMDM().fit_transform([sparse.csr_array(counts), views[1]], batch=batch),
        1e-4,
    )
    distances = np.linalg.norm(views[1][:, None] - views[1], axis=2)
    cluster_labels = GRABMDMClustering(3).fit_predict([views[0], distances], batch=batch)
    assert adjusted_rand_score(labels, cluster_labels) > 0.9


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (np.arange(60).astype(str), "cannot be taken as batches"),
        ([0, 1], "60 samples"),
        ("run", "no annotation"),
    ],
)
def test_invalid_batch_raises(rng, batch, message):
    with pytest.raises(InputError, match=message):
        GRABMDM().fit(simulate_grouped_views(rng, 60)[0], batch=batch)
