"""A large sparse view stays sparse, and gives the same results as its most variable features."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from grabmdm.analysis.new_samples import project_new_samples
from grabmdm.analysis.results import Analysis
from grabmdm.export import report
from grabmdm.plotting import embedding
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import GRABMDM, GRABMDMClustering, InputError, constants, read_views
from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.insight.features import associated_features
from grabmdm_core.numerics.sparse_rows import select_variable_features
from grabmdm_core.studies.comparison import evaluate_method
from tests.conftest import assert_same_map

CELL_TYPES, IDS = np.arange(240) % 4, [f"cell{index}" for index in range(240)]


@pytest.fixture(autouse=True)
def low_sparse_thresholds(monkeypatch):
    monkeypatch.setattr(constants, "MAX_DENSE_VALUES", 10_000)
    monkeypatch.setattr(constants, "VARIABLE_FEATURE_COUNT", 150)


@pytest.fixture
def views(rng):
    """Sparse counts, in which genes 0 to 79 are cell-type markers, and dense protein values."""
    rates = np.tile(rng.lognormal(-1.5, 0.5, 900), (4, 1))
    rates[np.arange(80) % 4, np.arange(80)] *= 15
    protein = 3 * rng.normal(size=(4, 6))[CELL_TYPES] + rng.normal(size=(240, 6))
    return sparse.csr_array(rng.poisson(rates[CELL_TYPES])), protein


def test_sparse_fit_equals_dense_fit_on_selected_features(views):
    counts, protein = views
    selected_features = select_variable_features("rna", counts)
    assert set(range(80)) < set(selected_features)
    model = GRABMDM(landmarks=200).fit([sparse.coo_matrix(counts), protein])
    dense_model = GRABMDM(landmarks=200).fit([counts.toarray()[:, selected_features], protein])
    assert_same_map(model.embedding_, dense_model.embedding_)
    assert "150 most variable of its 900 features" in model.notes_[1]
    for rows in (slice(2), slice(100)):  # below and above the sparse threshold
        for new_counts in (counts[rows], counts[rows].toarray()):
            assert_same_map(
                model.embedding_[rows], model.transform([new_counts, protein[rows]]), 1e-3
            )


def test_sparse_file_supports_clustering_report_and_projection(views, tmp_path):
    counts, protein = views
    with h5py.File(tmp_path / "rna.h5ad", "w") as store:
        matrix = counts[10:]
        store.update({f"X/{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")})
        store["X"].attrs.update({"encoding-type": "csr_matrix", "shape": matrix.shape})
        store["obs/_index"], store["var/_index"] = (
            IDS[10:],
            [f"gene{index}" for index in range(900)],
        )
    pd.DataFrame(protein, IDS).add_prefix("CD").to_csv(tmp_path / "protein.csv")
    data = read_views(tmp_path).without(["cell239"])
    assert isinstance(data.views["rna"], SparseTable) and list(data.ids) == IDS[:239]
    np.testing.assert_array_equal(
        data.views["rna"]["gene899"], [np.nan] * 10 + [*counts.toarray()[10:239, 899]]
    )
    assert adjusted_rand_score(CELL_TYPES[:239], GRABMDMClustering().fit_predict(data)) > 0.95

    table = associated_features(data, CELL_TYPES[:239] == 1, "one type").table.query(
        "view == 'rna'"
    )
    gene_index = int(table["feature"].iloc[0].removeprefix("gene"))
    expected_correlation = np.corrcoef(
        np.log1p(counts.toarray()[10:239, gene_index]), CELL_TYPES[10:239] == 1
    )[0, 1]
    assert gene_index % 4 == 1 and table["correlation"].iloc[0] == pytest.approx(
        expected_correlation,
        abs=0.1,  # the reference is not normalised for depth
    )

    analysis = Analysis(data, {}, "auto")
    assert "Not answered" not in report.render_report(analysis, AnalysisState())
    assert embedding.plot_raw_views(data).data and evaluate_method("PCA", data, {}).error is None
    projected = project_new_samples(analysis.model, read_views(tmp_path, like=data))
    assert_same_map(analysis.model.layout_, projected.iloc[:239, :2].to_numpy(), 1e-3)
    with pytest.raises(InputError, match="sparse"):
        data.with_noise([1, 1])
