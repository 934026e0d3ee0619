"""Presenter for cluster stability under resampling and across bandwidths, and for separation."""

from collections.abc import Collection

import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import GREY, Chart, get_palette_colour
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.embedding import build_layout_panel
from grabmdm.plotting.maps import MapChart, Panel
from grabmdm.presenters.base import (
    InsightPresenter,
    LayoutRow,
    NextStep,
    ResultTable,
    build_navigation_step,
    drop_if_empty,
)
from grabmdm.presenters.batch import BatchPresenter
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.stability import STABLE_JACCARD_INDEX, cluster_stability


class StabilityPresenter(InsightPresenter):
    """Show whether the clusters are stable and separated."""

    key, title = "clusters", "Are the clusters real?"
    part, position = "clusters", 10
    refits_map = True

    def compute_answer(self) -> Answer:
        """Run `cluster_stability`."""
        return cluster_stability(self.analysis.clustering, design=self.analysis.design)

    def build_rows(self) -> list[LayoutRow]:
        """Build the stability plots and tables, per cluster and per sample."""
        answer = self.answer
        return [
            [
                _plot_jaccard_indices(answer),
                _plot_sample_stability(answer, self.analysis, self.state.selected),
            ],
            [ResultTable(answer.table.iloc[:, [0, -1, 1, 2, 3, 4]], "cluster_stability")],
            [ResultTable(answer.details["samples"], "sample_stability", height=220)],
        ]

    def list_next_steps(self) -> list[NextStep]:
        """Offer automatic clustering, batch adjustment, markers or a time course, as applicable."""
        if self.analysis.n_clusters == 1:
            return [
                NextStep(
                    "Find the number of clusters",
                    lambda state: state.with_settings(n_clusters="auto"),
                )
            ]
        if "adjust for batch" in self.answer.next_steps:
            return BatchPresenter(self.analysis, self.state).list_next_steps()
        if "find markers" in self.answer.next_steps:
            return [build_navigation_step("Find their markers", "markers", markers_of="clusters")]
        if "follow a time course" in self.answer.next_steps:
            return [build_navigation_step("Follow it as a time course", "time")]
        return []

    def build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Export the stability of each cluster and of each sample."""
        samples = self.answer.details.get("samples")
        return {"cluster_stability": drop_if_empty(self.answer.table), "sample_stability": samples}


def _plot_jaccard_indices(answer: Answer) -> Chart:
    chart = Chart(
        "How well each cluster comes back",
        "Above the line a cluster is stable. It is a group only if it also has a gap to the "
        "others.",
        height=400,
    )
    chart.set_axes(
        0,
        "cluster",
        "overlap with itself (Jaccard)",
        xaxis={"type": "category"},
        yaxis={"range": [0, 1.02]},
    )
    colours = [get_palette_colour(cluster_index) for cluster_index in range(len(answer.table))]
    for name, pattern in (("under resampling", ""), ("across bandwidths", "/")):
        chart.add_trace(
            0,
            "bar",
            name,
            x=answer.table["cluster"],
            y=answer.table[f"stability {name}"],
            marker={"color": colours, "pattern": {"shape": pattern}},
        )
    chart.add_reference_line(0, "", y=STABLE_JACCARD_INDEX, colour=GREY)
    chart.layout["legend"] |= {"orientation": "h", "y": -0.18}
    return chart


def _plot_sample_stability(
    answer: Answer, analysis: Analysis, selected_ids: Collection[str]
) -> MapChart:
    stabilities = (
        answer.details["samples"]
        .set_index("sample")["stability under resampling"]
        .rename("stability")
    )
    rows, layout_panel = (
        analysis.data.ids.get_indexer(stabilities.index),
        build_layout_panel("", analysis),
    )
    panel = Panel(
        "",
        layout_panel.points[rows],
        stabilities.index,
        layout_panel.axes,
        is_to_scale=layout_panel.is_to_scale,
    )
    caption = "The fraction of refits in which a sample stayed with its cluster."
    chart = MapChart(
        "Stability of each sample",
        caption,
        [panel],
        Colouring(stabilities, is_continuous=True),
        selected_ids,
        height=400,
    )
    chart.layout["coloraxis"] |= {"cmin": 0, "cmax": 1}
    return chart
