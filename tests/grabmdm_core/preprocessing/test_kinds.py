"""Detection of kinds from the bulk of the values, and one preparation for every consumer."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDM, Dataset, GRABMDMClustering, InputError, add_noise, read_views
from grabmdm_core.insight.features import associated_features
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.prediction.judging import judge_classifier, judge_task
from grabmdm_core.preprocessing import preparation as preparation_module
from grabmdm_core.preprocessing.kinds import DepthLogTransform, detect_kind
from grabmdm_core.preprocessing.preparation import Preparation
from grabmdm_core.studies import held_out
from grabmdm_core.studies.comparison import evaluate_method

SEEDS = range(10)
LABELS = np.arange(90) % 3
WAVELENGTHS = pd.Index([str(wavelength) for wavelength in range(1100, 1260, 2)])


def simulate_spectra(rng):
    """Simulate one peak per class, under a varying intensity and baseline."""
    positions = np.linspace(0, 1, len(WAVELENGTHS))
    shapes = np.exp(-(((positions - np.array([0.4, 0.5, 0.6])[LABELS, None]) / 0.15) ** 2))
    intensities, baselines = np.exp(rng.normal(size=(90, 1))), rng.normal(0, 2, (90, 1))
    return intensities * (shapes + rng.normal(0, 0.03, shapes.shape)) + baselines


def simulate_sensors(rng):
    levels = np.array([300, 500, 800])[LABELS, None] * rng.uniform(0.5, 2, 20)
    return np.round(levels + rng.normal(0, 20, levels.shape))


def simulate_pixels(rng):
    levels = np.array([70, 130, 190])[LABELS, None] * rng.uniform(0.2, 1, 64)
    return np.round(levels + rng.normal(0, 12, levels.shape)).clip(0, 255)


def simulate_counts(rng, log_mean=3.0, dispersion=0.1):
    means = np.exp(rng.normal(log_mean, 1, 60) + rng.normal(0, 0.6, (3, 60))[LABELS])
    means *= np.exp(rng.normal(0, 0.5, (90, 1)))
    return rng.poisson(means * rng.gamma(1 / dispersion, dispersion, means.shape)).astype(float)


def simulate_log_intensities(rng, zero_fraction=0.1):
    values = rng.normal(25, 2, 60) + rng.normal(0, 0.6, (3, 60))[LABELS]
    values += rng.normal(0, 0.5, values.shape)
    return np.where(rng.random(values.shape) < zero_fraction, 0, values)


def build_dataset(simulate_view, seed=0, columns=None):
    rng, ids = np.random.default_rng(seed), pd.Index([f"s{index}" for index in range(90)])
    tables = {name: pd.DataFrame(simulate_view(rng), ids, columns) for name in "ab"}
    metadata = pd.DataFrame({"label": LABELS.astype(str), "dose": LABELS * 1.0}, ids)
    return Dataset(tables, metadata, label="label")


def get_kinds(model):
    return [preparation.kind for preparation in model.method_.preparations]


def assert_classes_recovered(views):
    clustering = GRABMDMClustering(3).fit(views)
    assert adjusted_rand_score(LABELS, clustering.labels_) > 0.95
    return clustering.embedding_


@pytest.mark.parametrize(
    ("columns", "is_spectra"),
    [
        (WAVELENGTHS, True),
        (WAVELENGTHS[::-1], True),
        (WAVELENGTHS + " nm", True),
        (pd.Index(np.arange(400, 480)), True),
        (None, False),
        (pd.RangeIndex(80), False),
        (pd.Index([str(index + 1) for index in range(80)]), False),
        (pd.Index([f"TS1_s{index:02d}" for index in range(80)]), False),
        (pd.Index(np.arange(80) / 10), False),
        (pd.Index(np.arange(1940, 2020)), False),
        (WAVELENGTHS[np.random.default_rng(0).permutation(80)], False),
    ],
)
def test_spectra_need_ordered_numeric_headings(columns, is_spectra, rng):
    kind = Preparation.from_values(simulate_spectra(rng), columns=columns).kind
    assert (kind == "spectra") == is_spectra


def test_spectra_need_smooth_rows(rng):
    values = rng.normal(size=(90, 80)) + rng.normal(0, 10, (90, 1))
    assert Preparation.from_values(values, columns=WAVELENGTHS).kind == "measurements"


def test_spectra_are_clustered_by_shape():
    data = build_dataset(simulate_spectra, columns=WAVELENGTHS)
    model = assert_classes_recovered(data)
    assert get_kinds(model) == ["spectra"] * 2
    rescaled_views = {name: 3 * table + 7 for name, table in data.views.items()}
    np.testing.assert_allclose(model.transform(rescaled_views), model.transform(data), atol=1e-6)
    arrays = [table.to_numpy() for table in data.views.values()]
    np.testing.assert_allclose(GRABMDM(kinds="spectra").fit_transform(arrays), model.embedding_)


@pytest.mark.parametrize("simulate_view", [simulate_sensors, simulate_pixels])
def test_whole_numbers_with_additive_noise_are_not_counts(simulate_view):
    for seed in SEEDS:
        values = simulate_view(np.random.default_rng(seed))
        assert detect_kind(values) == detect_kind(values + 0.5) == detect_kind(values / 255)
    assert_classes_recovered(build_dataset(simulate_view))


@pytest.mark.parametrize("log_mean", [0, 3, 8])
@pytest.mark.parametrize("dispersion", [1e-9, 0.3])
def test_counts_with_varying_depth_are_counts(log_mean, dispersion):
    for seed in SEEDS:
        values = simulate_counts(np.random.default_rng(seed), log_mean, dispersion)
        assert detect_kind(values) == "counts"


@pytest.mark.parametrize("strays", [[-1, -2, -0.5, -3], [2.5], [1e9], [-9999]])
@pytest.mark.parametrize(
    ("kind", "simulate_view"),
    [
        ("counts", simulate_counts),
        ("amounts", lambda rng: np.exp(rng.normal(size=(90, 12)))),
        ("composition", lambda rng: 100 * rng.dirichlet(np.ones(12), 90)),
        ("binary calls", lambda rng: (rng.random((90, 40)) < 0.2) * 1.0),
        ("measurements", lambda rng: np.clip(rng.normal(60, 200, (90, 64)), 0, 255).round()),
    ],
)
def test_stray_values_do_not_change_kind(kind, simulate_view, strays):
    for seed in SEEDS:
        values = simulate_view(rng := np.random.default_rng(seed))
        values.flat[rng.choice(values.size, len(strays), replace=False)] = strays
        preparation = Preparation.from_values(values)
        assert preparation.kind == kind
        assert np.isfinite(preparation.fit_kind_transform(values)(values)).all()


def test_extreme_count_does_not_rescale_other_rows(rng):
    values = simulate_counts(rng)
    expected = DepthLogTransform.fit_counts(values)(values)
    values[0, 0] = 1e9
    transformed = DepthLogTransform.fit_counts(values)(values)
    np.testing.assert_allclose(transformed[1:], expected[1:], atol=0.05)


def test_negative_counts_are_noted(rng):
    views = [simulate_counts(rng), simulate_counts(rng)]
    views[0][:3, 0] = -1
    assert "3 negative values set to 0" in assert_classes_recovered(views).notes_[1]


def test_zeros_among_log_intensities_are_missing(rng):
    views = [simulate_log_intensities(rng), simulate_log_intensities(rng)]
    views[0][5] = 0
    model = assert_classes_recovered(views)
    assert f"{np.sum(views[0] == 0)} zeros taken as missing" in model.notes_[1]
    published_model = GRABMDM(bandwidth="published", c=1.0).fit(views)
    assert not published_model.method_.preparations[0].missing_zeros
    batch_model = GRABMDM().fit(views, batch=np.arange(90) % 2)
    assert "zeros taken as missing" in batch_model.notes_[1]


def test_zeros_of_new_samples_are_missing(rng):
    views = [simulate_log_intensities(rng, 0), simulate_log_intensities(rng, 0)]
    model = GRABMDM().fit(views)
    missing_mask = rng.random(views[0].shape) < 0.1
    coded, missing = (
        model.place([np.where(missing_mask, code, view) for view in views]) for code in (0, np.nan)
    )
    pd.testing.assert_frame_equal(coded, missing)
    assert "zero" not in model.notes_[1]


def simulate_log_cpm(rng):
    counts = simulate_counts(rng, log_mean=1)
    return np.log2(1 + 1e6 * counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    "simulate_view",
    [
        simulate_counts,
        simulate_pixels,
        simulate_log_cpm,
        lambda rng: np.log1p(simulate_counts(rng)),
        lambda rng: np.exp(rng.normal(2, 1, (90, 40))) * (rng.random((90, 40)) < 0.6),
    ],
)
def test_real_zeros_are_kept(simulate_view):
    for seed in SEEDS:
        assert not Preparation.from_values(simulate_view(np.random.default_rng(seed))).missing_zeros


def test_reader_option_keeps_zeros():
    tables = {
        name: table.add_prefix(name)
        for name, table in build_dataset(simulate_log_intensities).views.items()
    }
    model = GRABMDM().fit(read_views(tables, options={"a": {"zeros": "value"}}))
    assert [preparation.missing_zeros for preparation in model.method_.preparations] == [
        False,
        True,
    ]


def simulate_counts_that_differ_in_depth(rng):
    """Only the depth separates the classes, so the kind "counts" removes all structure."""
    return rng.poisson(np.array([30, 60, 120])[LABELS, None] * rng.uniform(0.5, 2, 20)) * 1.0


def test_questions_use_the_users_kinds():
    data = build_dataset(simulate_counts_that_differ_in_depth)
    assert not shared_structure(data).found
    assert shared_structure(data, kinds="measurements").found
    assert markers(data, LABELS, kinds=["measurements"] * 2).found
    assert associated_features(data, LABELS, "class", kinds="measurements").found
    for settings in ({}, {"c": 1.0}):
        views = GRABMDM(kinds="measurements", **settings).fit(data).adjusted(data)
        assert shared_structure(views).found and markers(views, LABELS).found
    with pytest.raises(InputError, match="kinds is 'parts'"):
        shared_structure(data, kinds="parts")


def test_published_mode_keeps_default_preparation_for_questions():
    data = build_dataset(simulate_counts)
    model = GRABMDM(c=1.0, kinds={"b": "measurements"}).fit(data)
    views = model.adjusted(data)
    assert [views.get_preparation(name).kind for name in "ab"] == ["counts", "measurements"]


def test_rivals_use_the_same_kinds():
    data = build_dataset(simulate_spectra, columns=WAVELENGTHS)
    assert evaluate_method("PCA", data, {}).scores["accuracy"] > 0.95
    data = build_dataset(simulate_counts_that_differ_in_depth)
    result = evaluate_method("GRAB-MDM (auto)", data, {"kinds": "measurements"})
    assert result.scores["accuracy"] > 0.95


def test_folds_do_not_detect_kinds_again(monkeypatch):
    row_counts = []

    def record_detection(values, *arguments):
        row_counts.append(len(values))
        return detect_kind(values, *arguments)

    monkeypatch.setattr(preparation_module, "detect_kind", record_detection)
    assert judge_classifier(build_dataset(simulate_counts), "label").found
    assert set(row_counts) == {90}


def test_regression_inputs_are_transformed():
    data = build_dataset(simulate_counts_that_differ_in_depth)

    def compute_r_squared(kinds):
        task = held_out.regression_task(data, "dose", ["a", "b"], kinds=kinds)
        scores = judge_task(task).table
        return scores.set_index("model").loc["linear ridge", "R²"]

    assert compute_r_squared("measurements") > 0.9 > compute_r_squared("auto")


@pytest.mark.parametrize("batch", [None, np.arange(90) % 2])
def test_slight_added_noise_keeps_kind_and_map(batch):
    data = build_dataset(simulate_counts)
    noisy_data = add_noise(data, [1e-6, 0])
    model, noisy_model = (GRABMDM().fit(views, batch=batch) for views in (data, noisy_data))
    assert get_kinds(noisy_model) == ["counts"] * 2
    np.testing.assert_allclose(
        noisy_model.transform(data, batch), noisy_model.transform(noisy_data, batch), atol=1e-3
    )
    np.testing.assert_allclose(noisy_model.eigenvalues_[:3], model.eigenvalues_[:3], atol=0.01)
    assert markers(noisy_model.adjusted(noisy_data), "label").found


def test_regression_on_noisy_data_transforms_new_rows():
    data = build_dataset(simulate_counts)
    task = held_out.regression_task(add_noise(data, [0.01, 0.01]), "dose", ["a", "b"])
    predictions = held_out.predict_rows(task, data)[0]["predicted dose"]
    assert np.abs(predictions - LABELS).mean() < 0.1


def test_added_noise_follows_settings():
    data = build_dataset(simulate_counts)
    raw_noise = data.with_noise([0.5, 0]).views["a"]
    for settings in ({"bandwidth": "published"}, {"kinds": "measurements"}):
        pd.testing.assert_frame_equal(add_noise(data, [0.5, 0], settings).views["a"], raw_noise)


def test_added_noise_keeps_distance_matrix():
    data = build_dataset(simulate_sensors)
    distances = pd.DataFrame(cdist(data.views["a"], data.views["a"]), data.ids, data.ids)
    noisy_data = add_noise(replace(data, views=data.views | {"a": distances}), [0.1, 0])
    assert not noisy_data.views["a"].equals(distances)
    assert get_kinds(GRABMDM().fit(noisy_data))[0] == "distances"
