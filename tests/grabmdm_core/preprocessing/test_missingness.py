"""Which missingness patterns are retained as features."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDMClustering
from grabmdm_core.preprocessing.imputation import PPCAImputer

LABELS, RUNS = np.arange(120) % 3, np.arange(120) // 30


def simulate_view(rng, feature_count):
    centres = 0.6 * rng.normal(size=(3, feature_count))
    return centres[LABELS] + rng.normal(size=(120, feature_count))


def compute_pattern_features(values):
    centred = values - np.nanmean(values, axis=0)
    return PPCAImputer.fit(centred)[0].impute_rows(centred)[:, values.shape[1] :]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("batch", [None, RUNS], ids=["no batch", "batch"])
@pytest.mark.parametrize("affected_runs", ["one", "all"])
def test_features_absent_from_a_run_add_no_clusters(seed, batch, affected_runs):
    rng = np.random.default_rng(seed)
    views = [simulate_view(rng, 80), simulate_view(rng, 100)]
    if affected_runs == "one":
        views[1][RUNS == 0, :4] = np.nan
    else:
        views[1][(rng.random((4, 100)) < 0.2)[RUNS]] = np.nan
    labels = GRABMDMClustering().fit(views, batch=batch).labels_
    assert labels.max() == 2 and adjusted_rand_score(LABELS, labels) > 0.95


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("shift", [2, 3, 4, 8])
def test_left_censored_group_is_retained_beside_unrelated_signal(seed, shift):
    rng, group_mask = np.random.default_rng(seed), np.arange(120) % 2 == 0
    values = np.hstack([rng.normal(size=(120, 20)), simulate_view(rng, 100)])
    values[group_mask, :20] -= shift
    values[:, :20][values[:, :20] < -1] = np.nan
    features = compute_pattern_features(values)
    assert features.shape[1] == 1 and abs(np.corrcoef(features[:, 0], group_mask)[0, 1]) > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_class_pattern_is_retained_and_run_pattern_is_dropped(seed):
    values = simulate_view(np.random.default_rng(seed), 200)
    values[LABELS == 0, :10] = np.nan
    values[RUNS == 0, 10:22] = np.nan
    features = compute_pattern_features(values)
    assert features.shape[1] == 1 and abs(np.corrcoef(features[:, 0], LABELS == 0)[0, 1]) > 0.95
