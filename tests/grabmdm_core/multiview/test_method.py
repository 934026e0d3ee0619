"""Reusing and overriding a `Method`, and the estimators in scikit-learn's model selection."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

from grabmdm_core import GRABMDM, DiffusionKernelRidge, GRABMDMClustering, InputError, cache
from grabmdm_core.numerics import eigensolvers
from tests.conftest import assert_same_map, build_dataset, simulate_grouped_views


@pytest.fixture
def views(rng):
    views = simulate_grouped_views(rng, 90, 3, (8, 30), separation=5)[0]
    return [np.exp(views[0]), views[1]]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bandwidth": "published"},
        {"percentiles": 0.5, "n_components": 4, "scaling": "zscore", "lazy": True},
        {"neighbours": 9, "sketch": True, "mirror": 2, "diffusion_time": 3, "kernel": "polynomial"},
    ],
)
def test_fitted_method_reproduces_fit(views, settings):
    original = GRABMDMClustering(3, GRABMDM(**settings)).fit(views)
    cache.clear_cache()
    refitted = GRABMDMClustering(3, GRABMDM(method=original.embedding_.method_)).fit(views)
    assert refitted.embedding_.method_ == original.embedding_.method_
    assert_same_map(original.embedding_.embedding_, refitted.embedding_.embedding_, 1e-7)
    np.testing.assert_array_equal(original.labels_, refitted.labels_)


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_fitted_c_and_percentiles_reproduce_embedding(views, bandwidth):
    model = GRABMDM(bandwidth=bandwidth).fit(views)
    refitted = GRABMDM(c=model.c_, percentiles=model.percentiles_).fit(views)
    assert_same_map(model.embedding_, refitted.embedding_, 1e-7)


def test_setting_overrides_only_its_method_field(views):
    method = GRABMDM().fit(views).method_
    wider_method = replace(method, kernel=replace(method.kernel, neighbours=20))
    assert GRABMDM(method=method, neighbours=20).fit(views).method_ == wider_method
    assert GRABMDM(method=wider_method).fit(views).method_ == wider_method
    fixed_c_method = GRABMDM(method=method, c=0.5).fit(views).method_
    assert (
        fixed_c_method.kernel.c == 0.5 and replace(fixed_c_method, kernel=method.kernel) == method
    )
    published_model = GRABMDM(bandwidth="published").fit(views)
    narrower_model = GRABMDM(method=published_model.method_, c=published_model.c_ / 2).fit(views)
    np.testing.assert_allclose(narrower_model.bandwidths_, published_model.bandwidths_ / 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bandwidth": "local", "c": 0.3}, "bandwidth='local' gives .* but c sets"),
        ({"neighbours": 9, "percentiles": 0.3}, "neighbours=9.* but percentiles sets"),
        ({"neighbours": 9, "bandwidth": "published"}, "but the published algorithm sets"),
        ({"method": "local"}, "Pass a fitted model's method_"),
    ],
)
def test_conflicting_settings_raise(views, settings, message):
    with pytest.raises(InputError, match=message):
        GRABMDM(**settings).fit(views)


def test_method_with_wrong_view_count_raises(views):
    with pytest.raises(InputError, match="method is for 2 views, but there are 3"):
        GRABMDM(method=GRABMDM().fit(views).method_).fit([*views, views[0]])


@pytest.mark.parametrize("as_frame", [False, True])
def test_estimators_work_in_pipeline_and_grid_search(rng, as_frame):
    views, labels = simulate_grouped_views(rng, 90, 3)
    data = build_dataset(views)
    data = pd.concat(data.views, axis=1) if as_frame else data
    pipeline = make_pipeline(GRABMDM(random_state=np.random.RandomState(1)), LogisticRegression())
    assert cross_val_score(pipeline, data, labels, cv=3, error_score="raise").min() > 0.95
    search = GridSearchCV(
        GRABMDMClustering(), {"n_clusters": [2, 3, 5]}, scoring="adjusted_rand_score", cv=2
    )
    assert search.fit(data, labels).best_params_ == {"n_clusters": 3}
    table = GRABMDM(2).set_output(transform="pandas").fit_transform(data)
    assert list(table) == ["axis 1", "axis 2"] and len(table) == 90


def test_regressor_accepts_random_state_instance(rng):
    inputs = rng.random((60, 1))
    model = DiffusionKernelRidge(search="random", n_pairs=20, random_state=np.random.RandomState(1))
    assert cross_val_score(model, inputs, np.sin(3 * inputs[:, 0]), cv=2).min() > 0.9


def test_fit_preserves_warning_filters_and_thread_counts():
    def fit_cluster_count(seed):
        views = simulate_grouped_views(np.random.default_rng(seed), 1300 if seed == 0 else 80, 3)[0]
        model = GRABMDM(c=0.5, percentiles=0.5) if seed % 2 else None
        return GRABMDMClustering(embedding=model).fit(views).n_clusters_

    def get_global_state():
        return list(warnings.filters), [pool["num_threads"] for pool in threadpool_info()]

    expected_state = get_global_state()
    assert fit_cluster_count(7) == 3 and get_global_state() == expected_state
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit_cluster_count, range(12))) == {3}
    assert get_global_state() == expected_state


def test_unconverged_eigensolver_warns(views, monkeypatch):
    monkeypatch.setattr(eigensolvers, "_MAX_ITERATIONS", 2)
    with cache.bypass_cache(), pytest.warns(ConvergenceWarning, match="iteration limit"):
        assert eigensolvers.NOT_CONVERGED_MESSAGE in GRABMDM().fit(views).cautions_
