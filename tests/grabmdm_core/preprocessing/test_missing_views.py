"""Tests of the imputation of missing views."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDM, GRABMDMClustering, InputError, read_views
from grabmdm_core.insight.sharing import shared_structure
from tests.conftest import assert_same_map, build_dataset, simulate_grouped_views, write_views


def drop_random_views(views, rng, incomplete_fraction=0.5):
    views = [view.copy() for view in views]
    for row_index in np.flatnonzero(rng.random(len(views[0])) < incomplete_fraction):
        views[rng.integers(len(views))][row_index] = np.nan
    return views


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bandwidth", ["auto", "published"])
@pytest.mark.parametrize("feature_counts", [(10, 10), (60, 30, 8)])
def test_clusters_are_recovered_with_missing_views(seed, bandwidth, feature_counts):
    rng = np.random.default_rng(seed)
    views, labels = simulate_grouped_views(rng, 300, 3, feature_counts, separation=8)
    views = drop_random_views(views, rng)
    clustering = GRABMDMClustering("auto", GRABMDM(2, bandwidth)).fit(views)
    model = clustering.embedding_
    assert adjusted_rand_score(labels, clustering.labels_) > 0.97
    np.testing.assert_array_equal(model.presence_.T, [np.isfinite(view[:, 0]) for view in views])
    assert_same_map(model.embedding_, model.transform(views))
    assert "Some views are missing" in " ".join(model.notes_)


def test_files_dataframes_and_nan_rows_give_same_embedding(tmp_path, rng):
    paths, sample_sheet = write_views(tmp_path, rng)
    rna, protein = (pd.read_csv(path, index_col=0) for path in paths)
    nan_padded_views = [rna.to_numpy().copy(), protein.to_numpy().copy()]
    nan_padded_views[0][57:] = nan_padded_views[1][:5] = np.nan
    frames = [rna[:57], protein[5:][::-1]]
    for frame, path in zip(frames, paths):
        frame.to_csv(path)
    data = read_views(paths, sample_sheet)
    assert data.presence.sum().tolist() == [57, 55] and data.labels.notna().sum() == 60
    assert "protein lacks 5 samples (P000" in " ".join(data.notes)
    expected = pd.DataFrame(GRABMDM().fit_transform(nan_padded_views), rna.index)
    for input_views in (frames, data):
        model = GRABMDM().fit(input_views)
        assert_same_map(expected.loc[model.sample_ids_].to_numpy(), model.embedding_)
    assert list(data.complete().ids) == list(rna.index[5:57])


def test_filtered_dataframe_is_joined_on_its_index(rng):
    first_view, second_view = map(pd.DataFrame, simulate_grouped_views(rng, 40)[0])
    model = GRABMDM().fit([first_view[first_view.index % 4 > 0], second_view])
    assert sorted(model.presence_.index[~model.presence_["view 1"]]) == list(range(0, 40, 4))
    with pytest.raises(InputError, match="different numbers of rows"):
        GRABMDM().fit([first_view[:37], second_view])


def test_views_without_shared_samples_raise(rng):
    views, _ = simulate_grouped_views(rng, 60)
    views[0][:30] = views[1][30:] = np.nan
    with pytest.raises(InputError, match="No sample has both view 1 and view 2"):
        GRABMDM().fit(views)


def test_sample_without_any_view_is_reported_and_does_not_change_embedding(rng):
    views, _ = simulate_grouped_views(rng, 60)
    model = GRABMDM().fit([np.vstack([view, np.full(10, np.nan)]) for view in views])
    assert_same_map(GRABMDM().fit_transform(views), model.embedding_[:60])
    assert not model.embedding_[60].any() and "1 sample (60)" in model.cautions_[0]
    assert model.place([np.full((1, 10), np.nan), None])["far"].all()


def test_noise_view_does_not_affect_out_of_sample_coordinates(rng):
    views, _ = simulate_grouped_views(rng, 200, 3, (10, 10))
    model = GRABMDM().fit([*views, noise := rng.normal(size=(200, 10))])
    single_view_coordinates = model.transform([views[0], None, None])
    assert model.noise_views_ == ["view 3"]
    assert_same_map(single_view_coordinates, model.transform([views[0], None, noise]))
    assert single_view_coordinates[:, :2].std() / model.embedding_[:, :2].std() == pytest.approx(
        1, abs=0.05
    )


def test_shared_missingness_is_not_reported_as_shared_structure():
    detection_count = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        views = [rng.normal(size=(60, 6)) for _ in range(3)]
        views[0][:25] = views[1][:25] = np.nan
        detection_count += shared_structure(build_dataset(views), 39).found
    assert detection_count <= 4
