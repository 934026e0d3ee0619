"""Export to AnnData and MuData files."""

import subprocess
import sys
from dataclasses import replace

import anndata
import mudata
import numpy as np
import pytest

from grabmdm_core import GRABMDMClustering, read_views
from grabmdm_core.single_cell import to_anndata, to_mudata, write_single_cell
from tests.conftest import build_dataset, simulate_grouped_views

pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore:.*var_names", "ignore:Suffix used"
)


def test_written_files_hold_data_and_results(tmp_path, rng):
    views, labels = simulate_grouped_views(rng, 60, 3, (8, 6), separation=9)
    views[0][:5] = np.nan
    annotations = {"label": np.array(["a", "é", None])[labels], "mg/kg": rng.random(60)}
    clustering = GRABMDMClustering(3).fit(data := build_dataset(views, **annotations))
    to_anndata(data, clustering).write(tmp_path / "a.h5ad")
    to_mudata(data, clustering).write(tmp_path / "m.h5mu")
    stored_anndata, stored_mudata = (
        anndata.read_h5ad(tmp_path / "a.h5ad"),
        mudata.read_h5mu(tmp_path / "m.h5mu"),
    )
    for stored in (stored_anndata, stored_mudata):
        rows = data.ids.get_indexer(stored.obs_names)
        assert sorted(rows) == list(range(60))
        np.testing.assert_array_equal(
            stored.obsm["X_grabmdm"], clustering.embedding_.embedding_[rows]
        )
        np.testing.assert_array_equal(
            stored.obsm["X_grabmdm_layout"], clustering.embedding_.layout_[rows]
        )
        assert stored.obs["grabmdm_cluster"].astype(int).tolist() == list(clustering.labels_[rows])
        assert (
            stored.obs["label"].isna().sum() == 20
            and stored.obs["mg_kg"]["s7"] == annotations["mg/kg"][7]
        )
    np.testing.assert_array_equal(stored_anndata.X, np.hstack(views))
    assert stored_anndata.var_names[[0, 7]].tolist() == ["view 1:f0", "f7"]
    reloaded = read_views(tmp_path / "m.h5mu")
    np.testing.assert_array_equal(reloaded.views["view 1"].loc[data.ids], views[0])


@pytest.mark.parametrize(
    ("suffix", "read_file"), [("h5ad", anndata.read_h5ad), ("h5mu", mudata.read_h5mu)]
)
def test_reserved_names_and_integer_labels_are_stored(tmp_path, rng, suffix, read_file):
    view_names = ["_index", "X_grabmdm", "X_grabmdm_layout", "sample_id", "rna"]
    annotation_names = ["_index", "_index-1", "sample_id", "rna", "rna:total", "a/b", "a_b", "."]
    views, labels = simulate_grouped_views(rng, 30, 3, [4] * len(view_names), separation=9)
    annotations = {name: rng.random(30) for name in annotation_names}
    data = build_dataset(views, label=np.array([1, 2, np.nan])[labels], **annotations)
    data.metadata.index.name = "sample_id"
    data = replace(data, views=dict(zip(view_names, data.views.values())))
    clustering = GRABMDMClustering(3).fit(data)
    write_single_cell(data, clustering, path := tmp_path / f"results.{suffix}")
    stored = read_file(path)
    assert stored.obs_names.tolist() == data.ids.tolist()
    assert stored.obs["label"].dtype == "Int64" and stored.obs["label"].isna().sum() == 10
    np.testing.assert_array_equal(stored.obs.iloc[:, 2:], data.metadata[annotation_names])
    np.testing.assert_array_equal(stored.obsm["X_grabmdm"], clustering.embedding_.embedding_)
    np.testing.assert_array_equal(stored.obsm["X_grabmdm_layout"], clustering.embedding_.layout_)


def test_writing_anndata_does_not_import_mudata(tmp_path):
    program = """
import pathlib, sys
sys.modules["mudata"] = None
from grabmdm_core import GRABMDMClustering, load_sample
from grabmdm_core.single_cell import write_single_cell
data = load_sample("blood-cells")
write_single_cell(data, GRABMDMClustering(2).fit(data), pathlib.Path(sys.argv[1]))
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "results.h5ad"], check=True)
    assert anndata.read_h5ad(tmp_path / "results.h5ad").n_obs == 200
