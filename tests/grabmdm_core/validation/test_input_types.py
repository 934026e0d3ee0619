"""AnnData and MuData objects as input, and the rejection of unsupported types."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from grabmdm_core import (
    GRABMDM,
    DiffusionKernelRidge,
    GRABMDMClassifier,
    GRABMDMClustering,
    InputError,
    constants,
    empirical_heat_kernel,
    read_views,
)
from grabmdm_core.insight.confounders import axis_confounders
from grabmdm_core.insight.contributions import view_contributions
from grabmdm_core.insight.disagreement import view_disagreement
from grabmdm_core.insight.features import associated_features
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.insight.time_course import time_course
from grabmdm_core.numerics.sparse_rows import SparseRows
from grabmdm_core.single_cell import to_anndata
from grabmdm_core.validation.views import convert_to_dataset, validate_views
from tests.conftest import assert_same_map, build_dataset, simulate_grouped_views

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

ARRAYS, LABELS = simulate_grouped_views(np.random.default_rng(0), 40, 2, (6, 5))
IDS = pd.Index([f"cell{index}" for index in range(40)])
RNA = pd.DataFrame(ARRAYS[0], IDS).add_prefix("gene")
PROTEIN = pd.DataFrame(ARRAYS[1], IDS).add_prefix("protein")[:3:-1]  # reversed, without 4 cells


def build_modalities():
    obs = pd.DataFrame(
        {"cell_type": pd.Categorical.from_codes(LABELS, ["B", "T"]), "depth": 1}, IDS
    )
    rna = anndata.AnnData(sparse.csr_matrix(RNA), obs, pd.DataFrame(index=RNA.columns))
    protein = anndata.AnnData(PROTEIN)
    protein.obs["depth"] = pd.array([2] * 35 + [None], "Int64")
    return {"rna": rna, "protein": protein}


def build_mudata():
    data = mudata.MuData(build_modalities())
    data.obs["day"] = np.arange(40) // 20
    return data


def test_modalities_are_joined_by_obs_names():
    expected = GRABMDM(2).fit_transform({"rna": RNA, "protein": PROTEIN})
    for views in (build_mudata(), build_modalities(), build_modalities() | {"protein": PROTEIN}):
        model = GRABMDM(2).fit(views)
        assert model.view_names_ == ["rna", "protein"] and model.sample_ids_.equals(IDS)
        assert_same_map(model.embedding_, expected)
        assert_same_map(model.transform(views), expected, 1e-4)
    assert_same_map(GRABMDM(2).fit_transform(list(build_modalities().values())), expected)


def test_obs_columns_are_annotations():
    data = build_mudata()
    clustering = GRABMDMClustering(2).fit(data, batch="day")
    np.testing.assert_array_equal(clustering.predict(data), clustering.labels_)
    annotations = clustering.embedding_.annotations_
    assert annotations["depth"].eq(1).all() and annotations["protein:depth"].count() == 35
    assert (
        GRABMDMClassifier().fit(data, "cell_type").score(data, data["rna"].obs["cell_type"]) > 0.9
    )
    assert markers(data, "cell_type").found and shared_structure(data).found
    assert time_course(data, clustering.embedding_, root="cell0").sentence
    assert view_contributions(data, clustering).sentence
    assert view_disagreement(data, clustering.embedding_).sentence
    assert "cell_type" in axis_confounders(data, clustering.embedding_).table.to_csv()


def test_large_sparse_modality_stays_sparse(monkeypatch):
    monkeypatch.setattr(constants, "MAX_DENSE_VALUES", 10)
    modalities = build_modalities()
    views = validate_views({"protein": modalities["protein"], "rna": modalities["rna"][:30]})
    assert isinstance(views.arrays["rna"], SparseRows)
    np.testing.assert_array_equal(views.arrays["rna"][:], RNA[:30].reindex(views.ids))
    model = GRABMDM(2).fit(modalities)
    assert_same_map(model.transform(convert_to_dataset(modalities)), model.embedding_, 1e-4)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_exported_anndata_gives_the_original_views(is_sparse):
    second_view = np.where(np.arange(40)[:, None] < 4, np.nan, ARRAYS[1])
    data = build_dataset([ARRAYS[0], second_view])  # both views have the features f0, f1, ...
    clustering = GRABMDMClustering(2).fit(data)
    exported = to_anndata(data, clustering)
    if is_sparse:
        exported.X = sparse.csr_matrix(np.nan_to_num(exported.X))
    assert_same_map(GRABMDM().fit_transform(exported), clustering.embedding_.embedding_)
    np.testing.assert_array_equal(clustering.predict(exported), clustering.labels_)


def test_anndata_is_split_by_feature_types(tmp_path):
    data = anndata.AnnData(np.hstack(ARRAYS))
    with pytest.raises(InputError, match="feature_types"):
        GRABMDM().fit(data)
    data.var["feature_types"] = ["Gene Expression"] * 6 + ["Antibody Capture"] * 5
    data.write(tmp_path / "cells.h5ad")
    for views in (data, anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")):
        np.testing.assert_array_equal(validate_views(views).arrays["Antibody Capture"], ARRAYS[1])


@pytest.mark.filterwarnings("ignore:Observation names")
def test_unjoinable_modalities_raise():
    rna, protein = build_modalities().values()
    protein.obs_names = "other " + protein.obs_names
    with pytest.raises(InputError, match=r"rna|protein"):
        GRABMDM().fit({"rna": rna, "protein": protein})
    protein.obs_names = ["cell0"] * 36
    with pytest.raises(InputError, match="protein repeats the sample ids cell0"):
        GRABMDM().fit({"rna": rna, "protein": protein})


class Container:
    """Has a length and items, as MuData does, and fails the test if NumPy indexes it."""

    def __len__(self):
        return 40

    def __getitem__(self, index):
        pytest.fail("The container was indexed before its type was checked.")


@pytest.mark.parametrize(
    "call",
    [
        lambda value: GRABMDM().fit(value),
        lambda value: GRABMDM().fit([ARRAYS[0], value]),
        lambda value: GRABMDM().fit([ARRAYS[0], [value]]),
        lambda value: GRABMDM().fit(ARRAYS, value),
        lambda value: GRABMDM().fit(ARRAYS, batch=value),
        lambda value: GRABMDM().fit(ARRAYS).transform(ARRAYS, batch=value),
        lambda value: GRABMDMClustering().fit(ARRAYS, value),
        lambda value: GRABMDMClassifier().fit(ARRAYS, value),
        lambda value: DiffusionKernelRidge().fit(value, LABELS),
        lambda value: DiffusionKernelRidge().fit(ARRAYS[0], value),
        lambda value: empirical_heat_kernel(value, value, value, epsilon=1, time=1),
        lambda value: associated_features(ARRAYS, value, "pattern"),
        lambda value: markers(ARRAYS, value),
        read_views,
    ],
)
def test_unsupported_type_is_named(call):
    with pytest.raises(InputError, match="type Container"):
        call(Container())


def test_mudata_is_rejected_as_one_view():
    with pytest.raises(InputError, match="view 2 has the type MuData"):
        GRABMDM().fit([ARRAYS[0], build_mudata()])


def test_masked_values_are_missing_values(rng):
    values = rng.normal(size=(20, 3))
    masked = np.ma.masked_greater(values, 1)
    converted = validate_views([values, masked]).arrays["view 2"]
    np.testing.assert_array_equal(converted, masked.filled(np.nan))


def test_view_names_that_are_equal_as_text_are_rejected(rng):
    values = rng.normal(size=(20, 3))
    with pytest.raises(InputError, match="view names"):
        validate_views({1: values, "1": values})
