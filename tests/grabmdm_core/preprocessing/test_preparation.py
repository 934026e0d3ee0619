"""Tests of kind detection, the kinds' transforms, and the imputation of missing values."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDM, GRABMDMClustering, InputError, read_views
from grabmdm_core.preprocessing.imputation import PPCAImputer
from grabmdm_core.preprocessing.kinds import PrincipalCoordinates, detect_kind
from tests.conftest import (
    assert_same_map,
    build_dataset,
    compute_recovery_ari,
    simulate_grouped_views,
)

SEEDS = range(5)


def simulate_counts(rng, labels, feature_count, log_depth_std=0.25):
    """Simulate negative binomial counts. A tenth of the genes differ twofold between groups."""
    means = np.exp(rng.normal(4, 1.5, feature_count))
    fold_changes = np.where(np.arange(feature_count) % 10, 1, rng.choice([0.5, 2], feature_count))
    depths = np.exp(log_depth_std * rng.normal(size=(len(labels), 1)))
    expected = depths * means * fold_changes ** labels[:, None]
    return rng.poisson(expected * rng.gamma(10, 0.1, expected.shape)).astype(float)


TABLE_GENERATORS_BY_KIND = {
    "counts": [
        lambda rng: simulate_counts(rng, np.zeros(60), 300),
        lambda rng: rng.poisson(0.2 * rng.gamma(0.5, 2, (200, 400))),
    ],
    "amounts": [
        lambda rng: np.exp(rng.normal(size=(80, 12))),
        lambda rng: np.exp(rng.normal(15, 2, 300) + 0.2 * rng.normal(size=(40, 300))),
    ],
    "composition": [
        lambda rng: rng.dirichlet(np.ones(6), 50),
        lambda rng: (100 * rng.dirichlet(np.full(40, 0.3), 50)).round(2),
    ],
    "binary calls": [lambda rng: rng.random((50, 30)) < 0.1],
    "mixed units": [
        lambda rng: rng.normal([170, 1.2, 9000, 37], [10, 0.1, 900, 0.4], (70, 4)),
        lambda rng: rng.normal(np.geomspace(50, 9e3, 9), np.geomspace(1, 400, 9), (70, 9)).round(),
    ],
    "distances": [lambda rng: cdist(*[rng.random((40, 5))] * 2, "cityblock").round(4)],
    "measurements": [
        lambda rng: rng.normal(size=(50, 20)),
        lambda rng: 1e9 + rng.normal(size=(50, 20)),
        lambda rng: rng.integers(1, 6, (80, 20)),  # a questionnaire
        lambda rng: np.clip(rng.normal(60, 200, (80, 64)), 0, 255).round(),  # pixels
        lambda rng: np.log1p(simulate_counts(rng, np.zeros(60), 300)),
        lambda rng: np.log1p(rng.poisson(0.2 * rng.gamma(0.5, 2, (200, 400)))),
    ],
}


@pytest.mark.parametrize(
    ("kind", "generate_table"),
    [
        (kind, generator)
        for kind in TABLE_GENERATORS_BY_KIND
        for generator in TABLE_GENERATORS_BY_KIND[kind]
    ],
)
def test_detect_kind(kind, generate_table):
    for seed in SEEDS:
        values = generate_table(rng := np.random.default_rng(seed)).astype(float)
        assert detect_kind(values) == kind
        if kind not in ("composition", "distances"):
            assert detect_kind(np.where(rng.random(values.shape) < 0.03, np.nan, values)) == kind


@pytest.mark.parametrize("seed", SEEDS)
def test_count_clusters_are_recovered_despite_varying_depth(seed):
    rng, labels = np.random.default_rng(seed), np.arange(48) % 2
    clustering = GRABMDMClustering().fit(
        [simulate_counts(rng, labels, feature_count) for feature_count in (1000, 400)]
    )
    assert adjusted_rand_score(labels, clustering.labels_) == 1
    assert abs(np.corrcoef(clustering.embedding_.embedding_[:, 0], labels)[0, 1]) > 0.95
    assert (
        "view 1: taken as counts, divided by each sample's depth" in clustering.embedding_.notes_[1]
    )
    assert not clustering.embedding_.cautions_


def test_constant_columns_do_not_change_embedding(rng):
    views = [simulate_counts(rng, np.arange(48) % 2, feature_count) for feature_count in (200, 100)]
    padded = [np.hstack([view, np.tile([0, 7, -1], (48, 100))]) for view in views]
    assert_same_map(GRABMDM().fit_transform(views), GRABMDM().fit_transform(padded))


def test_kinds_setting_overrides_one_view_and_is_validated(rng):
    views = {name: simulate_counts(rng, np.arange(48) % 2, 100) for name in ("a", "b")}
    model = GRABMDM(kinds={"b": "mixed units"}).fit(views)
    assert [
        (preparation.kind, preparation.standardise) for preparation in model.method_.preparations
    ] == [
        ("counts", False),
        ("mixed units", True),
    ]
    for kinds, message in (
        ({"c": "counts"}, "kinds names c"),
        ({"a": "distances"}, "a cannot be prepared as distances"),
        ("parts", "kinds is 'parts'"),
    ):
        with pytest.raises(InputError, match=message):
            GRABMDM(kinds=kinds).fit(views)
    with pytest.raises(InputError, match=r"b cannot be prepared as amounts: it holds -"):
        GRABMDM(kinds="amounts").fit({**views, "b": -views["b"]})


def test_transformed_view_is_not_transformed_again(rng, tmp_path):
    """The amounts are so skewed that their logarithms are still detected as amounts."""
    for name in "ab":
        table = pd.DataFrame(np.exp(np.exp(rng.normal(size=(60, 9))))).add_prefix(name)
        table.add_prefix("s", axis=0).to_csv(tmp_path / f"{name}.csv")
    data = read_views(sorted(tmp_path.iterdir()), options={"a": {"transform": "log"}})
    assert detect_kind(data.views["a"].to_numpy()) == "amounts"
    kinds = [preparation.kind for preparation in GRABMDM().fit(data).method_.preparations]
    assert kinds == ["measurements", "amounts"]
    with pytest.raises(InputError, match="transformed twice"):
        GRABMDM(kinds={"a": "amounts"}).fit(data)


def test_principal_coordinates_reproduce_distances(rng):
    training_points, new_points = rng.normal(size=(30, 4)), rng.normal(size=(5, 4))
    transform = PrincipalCoordinates.fit(cdist(training_points, training_points))
    coordinates = (
        transform(cdist(new_points, training_points)),
        transform(cdist(training_points, training_points)),
    )
    np.testing.assert_allclose(cdist(*coordinates), cdist(new_points, training_points), atol=1e-9)


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_distance_matrix_gives_same_embedding_as_its_points(rng, bandwidth):
    views, _ = simulate_grouped_views(rng, 90, 3, (6, 8))
    data = build_dataset([cdist(views[0], views[0]), views[1]])
    for rows in (np.arange(90), rng.permutation(90)[:70]):  # as after a join or an exclusion
        model = GRABMDM(2, bandwidth).fit(data[rows])
        expected = GRABMDM(2, bandwidth).fit_transform([view[rows] for view in views])
        np.testing.assert_allclose(
            model.diffusion_distances(), cdist(expected, expected), atol=0.03 * np.ptp(expected)
        )
        assert "taken as distances" in model.notes_[1] and model.outliers_.empty
    assert_same_map(model.embedding_, model.transform(data)[rows])


def test_ppca_imputation_outperforms_mean_imputation(rng):
    complete_values = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 40)) + 0.2 * rng.normal(
        size=(200, 40)
    )
    complete_values -= complete_values.mean(axis=0)
    incomplete_values = np.where(
        missing_mask := rng.random(complete_values.shape) < 0.2, np.nan, complete_values
    )
    imputed_values = PPCAImputer.fit(incomplete_values)[0].impute_rows(incomplete_values.copy())
    np.testing.assert_array_equal(imputed_values[~missing_mask], complete_values[~missing_mask])
    assert np.mean((imputed_values - complete_values)[missing_mask] ** 2) < 0.1 * np.mean(
        complete_values[missing_mask] ** 2
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("random_missing_rate", [0, 0.05])
def test_group_specific_missingness_recovers_groups(seed, random_missing_rate):
    rng, labels = np.random.default_rng(seed), np.arange(80) % 2
    views = [rng.normal(20, 1, (80, feature_count)) for feature_count in (200, 50)]
    views[0][rng.random((80, 200)) < random_missing_rate] = np.nan
    views[0][labels == 1, :20] = np.nan
    assert compute_recovery_ari(views, labels) == 1
    assert "missing values are not random" in GRABMDM().fit(views).notes_[1]


@pytest.mark.parametrize("rate", [0.002, 0.05, 0.5])
def test_random_missingness_yields_no_pattern(rate):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(rng.integers(20, 200), rng.integers(5, 200)))
        values[rng.random(values.shape) < rate * rng.uniform(0.5, 1.5, values.shape[1])] = np.nan
        assert PPCAImputer.fit(values)[0].missingness_patterns.shape[1] == 0


def test_whitened_view_retains_its_clusters(rng):
    """Its variances are all equal, so only the other view can separate its signal from noise."""
    (first_view, second_view), labels = simulate_grouped_views(rng, 400, 8, (18, 30), separation=8)
    whitened = np.linalg.svd(first_view - first_view.mean(axis=0), full_matrices=False)[0]
    model = GRABMDM().fit([whitened, second_view])
    assert min(model.method_.weights) > 0.2
    coordinates = model.transform([whitened, None])
    centres = [model.embedding_[labels == group].mean(axis=0) for group in range(8)]
    assert np.mean(cdist(coordinates, centres).argmin(axis=1) == labels) > 0.95
