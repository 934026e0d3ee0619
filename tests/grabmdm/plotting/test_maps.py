"""The panels, colours, keys and scores of the maps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.manifold import trustworthiness

from grabmdm.analysis.results import Analysis
from grabmdm.plotting import embedding
from grabmdm.plotting.chart import GREY, PALETTE
from grabmdm.plotting.colouring import (
    Colouring,
    build_cluster_colouring,
    build_group_colouring,
    get_default_colouring,
)
from grabmdm.plotting.maps import MapChart, Panel
from grabmdm.plotting.paper_figure import plot_paper_figure
from grabmdm_core import Dataset, simulate

IDS = pd.Index([f"s{index}" for index in range(600)])


@pytest.fixture(scope="module")
def analysis():
    data = simulate("clusters-gaussian", n=120, dimension=20, noise=(0.5, 0.5, 0.5))
    return Analysis(data, {"view_weights": (1, 1, 0)}, 3)


def build_random_panel(title="", ids=IDS):
    return Panel(title, np.random.default_rng(1).normal(size=(len(ids), 2)), ids)


def read_legend(colouring):
    chart = MapChart("", "", [build_random_panel(ids=colouring.values.index)], colouring)
    return {trace["name"]: trace["marker"]["color"] for trace in chart.data}


@pytest.mark.parametrize("max_points", [30_000, 900])
def test_side_panels_draw_the_samples_of_the_main_panel(max_points):
    panels = [build_random_panel(), *(build_random_panel("view", IDS[50:]) for _ in range(8))]
    chart = MapChart("", "", panels, has_main_panel=True, max_points=max_points)
    main_ids, *side_ids = (set(trace["text"]) for trace in chart.data)
    assert len(main_ids) == min(600, max_points // 9)
    assert side_ids == [main_ids - set(IDS[:50])] * 8
    assert not chart.layout["xaxis2"]["title"]["text"]


def test_a_subsample_is_independent_of_a_simulation_with_the_default_seed():
    data = simulate("swiss-roll", dimension=3)
    chart = MapChart("", "", [build_random_panel(ids=data.ids)], max_points=150)
    ranks = data.metadata["position along the roll"].rank(pct=True)[chart.data[0]["text"]]
    assert 0.42 < ranks.mean() < 0.58


def test_a_class_keeps_its_colour_when_others_are_excluded():
    metadata = pd.DataFrame({"dose": np.arange(600) // 200}, IDS)
    data = Dataset({"view": metadata.astype(float)}, metadata)
    remaining_data = data.select_samples(IDS[200:]).without(IDS[200:599])
    assert read_legend(Colouring.from_annotation(remaining_data, "dose")) == {"2": PALETTE[2]}
    groups = {"a": tuple(IDS[:5]), "b": tuple(IDS[5:10])}
    assert read_legend(build_group_colouring(groups, IDS[5:10])) == {"b": PALETTE[1]}
    clusters = build_cluster_colouring(np.array([0, 3, 3]), IDS[:3])
    assert read_legend(clusters) == {"0": PALETTE[0], "3": PALETTE[3]}


def test_unlabelled_samples_and_rare_classes_differ_from_every_class():
    names = ["other", "no label", *(f"type {index}" for index in range(28))]
    values = pd.Series([*names * 2, "rare", None], IDS[:62], name="type")
    legend = read_legend(Colouring.from_values(values))
    grey_names = {name for name, colour in legend.items() if colour == GREY}
    assert len(legend) == 32 and grey_names == {"(no label)", "rarer classes"}


def test_hollow_points_have_a_legend_entry():
    panel = replace(build_random_panel(), hollow_mask=np.arange(600) < 5)
    key = MapChart("", "", [panel]).data[-1]
    assert key["name"] == "lacks a view" and key["showlegend"]
    assert key["marker"]["symbol"] == "circle-open"


def test_the_paper_figure_wraps_long_names_and_fits_its_legend(analysis):
    names = [f"effector memory T cell of the peripheral blood, type {index}" for index in range(6)]
    colouring = Colouring.from_values(pd.Series(names * 20, analysis.data.ids, name="type"))
    chart = plot_paper_figure(analysis, colouring, "Figure 1", (336, 227), 5, True)
    assert [trace["name"].replace("<br>", " ") for trace in chart.data] == names
    assert chart.layout["margin"]["r"] < 336 / 2
    assert chart.layout["height"] > 6 * 5 * 16 and "taller than requested" in chart.caption


def test_the_layout_has_no_axis_titles_and_is_what_the_score_describes(analysis):
    chart = embedding.plot_layout(analysis, get_default_colouring(analysis))
    assert not chart.layout["xaxis"]["title"]["text"]
    expected = trustworthiness(analysis.data.truth.to_numpy(), chart.panels[0].points)
    assert embedding.score_points(analysis)["trustworthiness"] == pytest.approx(expected)


@pytest.mark.parametrize("axes", [(0,), (0, 1), (0, 1, 2)])
def test_an_unused_view_does_not_show_the_structure_of_the_others(analysis, axes):
    *_, used, unused = embedding.build_joint_walk_panels(analysis, analysis.fit.view_names, axes)
    assert unused.title == "view 3 (unused)" and unused.points.shape == used.points.shape
    assert abs(np.corrcoef(unused.points[:, 0], analysis.axes[:, 0])[0, 1]) < 0.3
