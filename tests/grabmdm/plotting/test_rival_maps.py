"""The maps and scores of the Compare page."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.method_steps import plot_method_steps
from grabmdm.plotting.rival_maps import AGREEMENT, plot_method_map
from grabmdm_core import simulate
from grabmdm_core.multiview.steps import STEP_COUNT_LABELS
from grabmdm_core.studies.comparison import evaluate_method


@pytest.fixture(scope="module")
def analysis():
    return Analysis(simulate("swiss-roll", n=60, seed=2), {}, 4)


def test_a_rival_shows_its_own_clusters_in_matched_colours(analysis):
    expected_clusters = analysis.clustering.labels_.copy()
    expected_clusters[:5] = (expected_clusters[:5] + 1) % 4
    result = evaluate_method("PCA", analysis.data, {}, n_clusters=4)
    chart, scores = plot_method_map(analysis, replace(result, clusters=3 - expected_clusters), None)
    assert {trace["name"]: list(trace["text"]) for trace in chart.data} == {
        str(cluster): list(analysis.data.ids[expected_clusters == cluster]) for cluster in range(4)
    }
    assert scores[AGREEMENT] == adjusted_rand_score(expected_clusters, analysis.clustering.labels_)
    assert f"{AGREEMENT} {scores[AGREEMENT]:.2f}" in chart.caption
    assert chart.layout["meta"]["exportLayout"]["showlegend"] and not chart.layout["showlegend"]


@pytest.mark.parametrize("method", ["GRAB-MDM", "PCA"])
def test_trustworthiness_is_that_of_the_plotted_points(analysis, method):
    result = evaluate_method(method, analysis.data, {}, n_clusters=4)
    chart, _ = plot_method_map(analysis, result, None)
    expected_points = result.embedding[:, :2] if method == "PCA" else analysis.model.layout_
    np.testing.assert_array_equal(chart.panels[0].points, expected_points)
    expected_score = trustworthiness(analysis.data.truth, expected_points)
    assert f"trustworthiness {expected_score:.2f}" in chart.caption


def test_each_step_has_its_whole_title_and_the_score_of_its_points(analysis):
    chart, _ = plot_method_steps(analysis)
    assert [annotation["text"] for annotation in chart.layout["annotations"]] == [
        f"{label}<br>({trustworthiness(analysis.data.truth, panel.points):.2f})"
        for label, panel in zip(STEP_COUNT_LABELS, chart.panels, strict=True)
    ]
