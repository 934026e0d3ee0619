"""Clusters count from 0 everywhere, and 1-based values from version 0.2 keep their meaning."""

import numpy as np
import pytest

from grabmdm.analysis.results import Analysis, load_source_data
from grabmdm.export.tables import build_sample_table
from grabmdm.persistence.link import Link
from grabmdm.plotting.clusters import plot_cluster_tree
from grabmdm.plotting.colouring import build_cluster_colouring
from grabmdm.presenters.features import FeaturesPresenter
from grabmdm.presenters.labels import LabelsPresenter
from grabmdm.presenters.markers import MarkersPresenter
from grabmdm.presenters.stability import StabilityPresenter
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.multiview.cluster_count import describe_separation
from grabmdm_core.single_cell import to_anndata

STATE = AnalysisState("clusters-gaussian", n=90, noise=(1.0, 1.0, 1.0), settings={"n_clusters": 3})


@pytest.fixture(scope="module")
def analysis():
    return Analysis.from_state(STATE, load_source_data(STATE, None))


def test_tables_figures_and_sentences_agree_with_labels(analysis):
    labels = analysis.clustering.labels_
    np.testing.assert_array_equal(build_sample_table(analysis, {})["cluster"], labels)
    np.testing.assert_array_equal(build_cluster_colouring(labels, analysis.data.ids).values, labels)
    assert [trace["text"] for trace in plot_cluster_tree(analysis).data[:3]] == ["0", "1", "2"]
    stability = StabilityPresenter(analysis, STATE).answer
    assert list(stability.table["cluster"]) == [0, 1, 2]
    assert set(stability.details["samples"]["cluster"]) == {0, 1, 2}
    assert LabelsPresenter(analysis, STATE).answer.table.columns[1] == "cluster 0"
    assert "clusters 0 and 2 touch" in describe_separation(np.array([0, 1, 0]), np.full(3, 50))


def test_anndata_agrees_with_labels(analysis):
    pytest.importorskip("anndata")
    exported = to_anndata(analysis.data, analysis.clustering).obs["grabmdm_cluster"]
    np.testing.assert_array_equal(exported.astype(int), analysis.clustering.labels_)


@pytest.mark.parametrize(
    "query",
    [
        {"pattern": "cluster 1", "marker_group": '"1"', "marker_against": '"3"'},  # version 0.2
        {"pattern": "cluster:0", "marker_group": "cluster:0", "marker_against": "cluster:2"},
    ],
)
def test_stored_menu_values_select_the_same_cluster(analysis, query):
    state = Link.from_query({"markers_of": "clusters", **query}).state
    pattern, name = FeaturesPresenter(analysis, state).get_cache_inputs()
    np.testing.assert_array_equal(pattern, analysis.clustering.labels_ == 0)
    assert name == "cluster 0"
    answer = MarkersPresenter(analysis, state).answer
    assert set(answer.table["group"]) == {"0"}
    assert set(answer.details["values"]["group"]) == {"0", "2"}
