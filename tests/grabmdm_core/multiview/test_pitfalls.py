"""Inputs that break similar tools, under default settings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDM, GRABMDMClustering, InputError, simulate
from grabmdm_core.preprocessing.landmarks import choose_landmark_count
from tests.conftest import assert_same_map, compute_recovery_ari, simulate_grouped_views


@pytest.fixture(params=["narrow", "wide", "duplicates", "published"])
def mode_case(request, rng):
    """Views and settings: few features, many features, duplicate rows, or the published mode."""
    views, _ = simulate_grouped_views(
        rng, groups=3, widths=(60, 40) if request.param == "wide" else (8, 6)
    )
    if request.param == "duplicates":
        views = [np.vstack([view[:60], np.tile(view[60:70], (14, 1))]) for view in views]
    settings = {"bandwidth": "published"} if request.param == "published" else {}
    return views, {"n_components": 2, **settings}


@pytest.mark.parametrize("bandwidth", ["auto", "local", "published"])
def test_identical_rows_have_identical_coordinates(rng, bandwidth):
    views = [np.vstack([np.ones((150, 5)), rng.normal(size=(50, 5))]) for _ in range(2)]
    model = GRABMDM(bandwidth=bandwidth).fit(views)
    assert len(model.embedding_) == 200 and (model.bandwidths_ > 0).all()
    assert np.ptp(model.embedding_[:150], axis=0).max() < 1e-5 * np.ptp(model.embedding_)


@pytest.mark.parametrize("settings", [{}, {"percentiles": 0.1, "c": 0.5}])
def test_connected_components_are_reported_and_separated(rng, settings):
    labels = np.repeat([0, 1, 2], [90, 60, 50])
    views = [100 * np.eye(3)[labels] + rng.normal(size=(200, 3)) for _ in range(2)]
    model = GRABMDM(**settings).fit(views)
    assert model.pieces_ == [90, 60, 50]
    assert "90, 60 and 50" in " ".join(model.notes_)
    assert compute_recovery_ari(views, labels, **settings) == 1
    assert GRABMDMClustering().fit(views).n_clusters_ == 3


@pytest.mark.parametrize("widths", [(10, 10), (60, 60)])
@pytest.mark.parametrize("value", [50, 1e9])
def test_extreme_value_is_reported_and_does_not_affect_clusters(rng, widths, value):
    views, labels = simulate_grouped_views(rng, widths=widths)
    views[0][17, 3] = value
    assert compute_recovery_ari(views, labels) > 0.95
    worst = GRABMDM().fit(views).outliers_.iloc[0]
    assert (worst["sample"], worst["view"], worst["feature"]) == (17, "view 1", 3)


@pytest.mark.parametrize("widths", [(10, 10), (60, 60)])
@pytest.mark.parametrize("outlier_count", [1, 4])
def test_outlying_samples_do_not_dominate_embedding(rng, widths, outlier_count):
    views, labels = simulate_grouped_views(rng, widths=widths)
    for view in views:
        view[:outlier_count] = 30 * rng.normal(size=(outlier_count, view.shape[1]))
    assert compute_recovery_ari(views, labels) > 0.9


@pytest.mark.parametrize("settings", [{"c": 1e-6}, {"c_grid": [1e-6, 1e-5]}])
def test_near_identity_kernel_raises(rng, settings):
    with pytest.raises(InputError, match="bandwidth is too small"):
        GRABMDM(**settings).fit(simulate_grouped_views(rng)[0])


def test_embedding_is_invariant_to_row_order_units_offsets_and_constant_columns(mode_case, rng):
    views, settings = mode_case
    expected = GRABMDM(**settings).fit_transform(views)
    order, constants = rng.permutation(200), np.tile([0, 7, 0.1], (200, 1))
    constants[::2, 2] = 0.3 - 0.2
    assert_same_map(
        expected[order], GRABMDM(**settings).fit_transform([view[order] for view in views])
    )
    assert_same_map(expected, GRABMDM(**settings).fit_transform([views[0] * 1000, views[1] / 1e6]))
    assert_same_map(
        expected, GRABMDM(**settings).fit_transform([view + 1e9 for view in views]), 1e-4
    )
    padded_model = GRABMDM(**settings).fit([np.hstack([constants, view]) for view in views])
    assert_same_map(expected, padded_model.embedding_)
    assert "3 constant columns ignored (0, 1 and 2)" in " ".join(padded_model.notes_)


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_small_noise_change_preserves_axes_and_labels(bandwidth):
    clusterings = [
        GRABMDMClustering(3, GRABMDM(2, bandwidth)).fit(
            simulate("clusters-gaussian", 300, noise=noise)
        )
        for noise in (2, 2.02)
    ]
    before, after = (clustering.embedding_.embedding_ for clustering in clusterings)
    assert all(
        np.corrcoef(axis_before, axis_after)[0, 1] > 0.98
        for axis_before, axis_after in zip(before.T, after.T)
    )
    assert np.mean(clusterings[0].labels_ == clusterings[1].labels_) > 0.97


@pytest.mark.parametrize(
    ("inner_radius", "noise", "width"), [(0.5, 0.04, 2), (0.3, 0.08, 2), (0.3, 0.06, 200)]
)
def test_concentric_rings_are_separated(rng, inner_radius, noise, width):
    labels, angle = np.arange(500) % 2, rng.uniform(0, 2 * np.pi, 500)
    rings = np.where(labels, 1, inner_radius)[:, None] * np.column_stack(
        [np.cos(angle), np.sin(angle)]
    )
    rings = np.pad(rings, ((0, 0), (0, width - 2)))
    views = [1000 * (rings + noise * rng.normal(size=rings.shape)) for _ in range(2)]
    assert compute_recovery_ari(views, labels) > 0.98


@pytest.mark.parametrize("has_unequal_variances", [False, True])
def test_wide_noise_view_is_flagged_and_groups_are_recovered(rng, has_unequal_variances):
    (signal,), labels = simulate_grouped_views(rng, widths=(20,))
    noise = rng.normal(size=(200, 20_000)) * (
        rng.uniform(1, 3, 20_000) if has_unequal_variances else 1
    )
    clustering = GRABMDMClustering(2).fit({"signal": signal, "wide": noise})
    assert clustering.embedding_.noise_views_ == ["wide"]
    assert adjusted_rand_score(labels, clustering.labels_) > 0.95


def test_column_with_large_scale_does_not_dominate(rng):
    views, labels = simulate_grouped_views(rng)
    views = [np.column_stack([view, 1e4 * rng.normal(size=200)]) for view in views]
    assert compute_recovery_ari(views, labels) > 0.95


def test_missing_values_are_counted_and_mean_imputed_in_published_mode(rng):
    views, _ = simulate_grouped_views(rng)
    incomplete_views = [views[0] + 100, views[1]]
    incomplete_views[0][[3, 4], 2] = np.nan, np.inf
    imputed_view = incomplete_views[0].copy()
    imputed_view[[3, 4], 2] = np.delete(imputed_view[:, 2], [3, 4]).mean()
    assert "2 missing values imputed from the rest" in " ".join(
        GRABMDM().fit(incomplete_views).notes_
    )
    model = GRABMDM(c=0.5).fit(incomplete_views)
    assert_same_map(model.embedding_, GRABMDM(c=0.5).fit_transform([imputed_view, views[1]]))
    assert "2 missing values imputed by the column mean" in " ".join(model.notes_)


def test_transform_matches_fit_transform(mode_case, rng):
    views, settings = mode_case
    frames = [pd.DataFrame(view).add_prefix("f") for view in views]
    model = GRABMDM(**settings)
    expected = model.fit_transform(frames)
    assert_same_map(expected, model.transform(views))
    assert_same_map(
        expected,
        model.transform([view + 1e-6 * rng.normal(size=view.shape) for view in views]),
        1e-4,
    )
    assert_same_map(expected, model.transform([frame.iloc[:, ::-1] for frame in frames]))
    assert_same_map(
        model.transform(views)[[5]], model.transform([view[[5]] for view in views]), 1e-9
    )
    with pytest.warns(UserWarning, match="far from the fitted data"):
        assert np.isfinite(model.transform([view[:1] + 1e6 for view in views])).all()
    single_view_embedding = model.transform([views[0], None])
    assert np.corrcoef(single_view_embedding[:, 0], expected[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_large_data_uses_landmarks(rng, bandwidth):
    views, labels = simulate_grouped_views(rng, 40_000, 3, (5, 5, 5))
    clustering = GRABMDMClustering(3, GRABMDM(bandwidth=bandwidth, landmarks=600)).fit(views)
    model = clustering.embedding_
    assert adjusted_rand_score(labels, clustering.labels_) > 0.98
    assert "600 landmarks" in " ".join(model.notes_)
    assert_same_map(model.embedding_[:50], model.transform([view[:50] for view in views]), 1e-4)


def test_landmark_count_respects_memory_limit():
    assert choose_landmark_count(40_000, 3, "auto") == 2000
    assert 50 * choose_landmark_count(3000, 50, "auto") ** 2 * 8 < 350e6
    with pytest.raises(InputError, match="GB"):
        choose_landmark_count(40_000, 3, 20_000)
