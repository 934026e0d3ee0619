"""`sweep_parameters`, against separate fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

from grabmdm import sweep_parameters
from grabmdm_core import GRABMDM, GRABMDMClustering, InputError, add_noise, cache, simulate
from grabmdm_core.progress import Cancelled, reporting
from tests.conftest import build_dataset, simulate_grouped_views


def test_each_row_matches_a_separate_fit():
    grid = {"noise": [1, 30], "c": [0.3, 1]}
    table = sweep_parameters("clusters-gaussian", grid, seeds=(4, 7), n=120)
    assert table[["noise", "c", "seed"]][:3].to_numpy().tolist() == [
        [1, 0.3, 4],
        [1, 0.3, 7],
        [1, 1, 4],
    ]
    for row in table.itertuples():
        data = simulate("clusters-gaussian", 120, noise=row.noise, seed=row.seed)
        clustering = GRABMDMClustering(3, GRABMDM(c=row.c, scaling="none")).fit(data)
        model = clustering.embedding_
        axes = model.fit_.compute_coordinates(model.fit_.mean_vectors[:, :2])
        assert row.adjusted_rand_index == adjusted_rand_score(data.labels, clustering.labels_)
        assert row.trustworthiness == pytest.approx(trustworthiness(data.truth, axes), abs=1e-6)
        assert row.chosen_n_components == model.n_components_
        assert row.chosen_percentiles == model.percentiles_.tolist()


def test_without_truth_a_run_is_compared_with_its_neighbours(rng):
    data = build_dataset(simulate_grouped_views(rng, 90, separation=4)[0])
    table = sweep_parameters(data, {"noise": [0, 0.5, 3]}, seeds=[2], n_clusters=3, n_components=2)
    fits = [
        GRABMDMClustering(3, GRABMDM(2, random_state=2)).fit(
            add_noise(data, [level] * len(data.views), seed=2)
        )
        for level in (0, 0.5, 3)
    ]
    distances = [pdist(fit.embedding_.embedding_) for fit in fits]
    first, second = (pearsonr(distances[1], distances[index])[0] for index in (0, 2))
    np.testing.assert_allclose(table["map_agreement"], [first, (first + second) / 2, second], 1e-5)
    expected = adjusted_rand_score(fits[1].labels_, fits[2].labels_)
    assert table["cluster_agreement"][2] == pytest.approx(expected) and "accuracy" not in table


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", [30, 60]),
        ("neighbours", [3, 20]),
        ("percentiles", [0.1, 0.9]),
        ("view_weights:view 1", [0, 4]),
        ("method_steps", [0, 6]),
        ("algorithm", ["GRAB-MDM", "PCA"]),
    ],
)
def test_every_kind_of_parameter_acts_on_simulations_and_on_data(name, values):
    for data in ("three-shapes", simulate("three-shapes", 60)):
        fixed = {} if name == "n" else {"n": 60}
        table = sweep_parameters(data, {name: values}, **fixed)
        assert table[name].tolist() == values and not table["error"].any()
        assert table["trustworthiness"].nunique() == 2


def test_adjacent_settings_do_not_depend_on_the_order_of_the_values():
    tables = [
        sweep_parameters("rings", {"c": values}, n=60).set_index("c")["map_agreement"]
        for values in ([0.05, 0.1, 0.5, 1], [0.05, 1, 0.1, 0.5])
    ]
    pd.testing.assert_series_equal(tables[0], tables[1].sort_index())


def test_more_neighbours_than_the_samples_allow_is_a_failed_run():
    table = sweep_parameters("rings", {"neighbours": [20, 21]}, n=40)
    assert table["error"].tolist() == ["", "40 samples allow at most 20 neighbours."]


def test_a_failed_run_is_a_row_with_its_reason():
    table = sweep_parameters("clusters-gaussian", {"c": [1e-9, 0.5]}, n=60)
    assert "too small" in table["error"][0] and pd.isna(table["accuracy"][0])
    assert table["error"][1] == "" and table["accuracy"][1] > 0.6


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"omega": [0.5]}, "no parameter omega. Use noise, .*percentiles"),
        ({"c": range(1, 10**12)}, "the limit is 5,000"),
        ({"c": [0.1, -1]}, "c is -1"),
        ({"c": 0.1}, "a list of values"),
        ({"c": []}, "at least one"),
        ({"c": [1], "neighbours": [5]}, "separately"),
        ({"noise": [(1, 2, 3)]}, "3 values for 2 views"),
        ({}, "must map"),
    ],
)
def test_a_bad_grid_is_refused_before_any_fit(grid, message):
    counts_before = cache.computation_counts.copy()
    with pytest.raises(InputError, match=message):
        sweep_parameters("rings", grid)
    assert cache.computation_counts == counts_before


def test_a_progress_callback_cancels_the_remaining_runs():
    def cancel_after_first_run(task, fraction):
        if fraction:
            raise Cancelled

    count_before = cache.computation_counts["solve_spectrum"]
    with reporting(cancel_after_first_run), pytest.raises(Cancelled):
        sweep_parameters("rings", {"c": np.linspace(0.11, 1, 200)}, n=50, n_jobs=2)
    assert 1 <= cache.computation_counts["solve_spectrum"] - count_before <= 5
