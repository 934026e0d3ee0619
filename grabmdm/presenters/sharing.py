"""Presenter for the permutation test of shared structure between the views."""

import numpy as np

from grabmdm.plotting.chart import GREY, PALETTE, Chart, escape_labels
from grabmdm.presenters.base import (
    InsightPresenter,
    LayoutRow,
    NextStep,
    ResultTable,
    build_navigation_step,
)
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.stats.association import SIGNIFICANCE_LEVEL


class SharingPresenter(InsightPresenter):
    """Show whether the views agree more than they do after permuting the samples."""

    key, title = "shared", "Do the views share anything?"
    part, position = "sharing", 10

    def compute_answer(self) -> Answer:
        """Run `shared_structure`."""
        return shared_structure(self.analysis.views)

    def build_rows(self) -> list[LayoutRow]:
        """Build the plot of the null distribution and the view pairs, and the table."""
        return [
            [_plot_permutation_test(self.answer)],
            [ResultTable(self.answer.table, "shared_structure")],
        ]

    def list_next_steps(self) -> list[NextStep]:
        """Offer the cluster stability question if the views share structure, or else the swaps."""
        if not self.answer.checked:
            return []
        if not self.answer.found:
            return [build_navigation_step("Check that the samples are matched", "samples")]
        return [build_navigation_step("See whether the clusters are real", "clusters")]


def _plot_permutation_test(answer: Answer) -> Chart:
    caption = (
        "0 is no agreement. If the line lies far right of the permutations, the views agree by "
        "more than chance; grey pairs do not."
    )
    chart = Chart(
        "Agreement between the views",
        caption,
        ["All views", "Each pair"],
        height=360,
        boxes=[(0, 0.42, 0, 1), (0.64, 1, 0, 1)],
    )
    chart.set_axes(0, "distance correlation", "permutations")
    chart.add_trace(
        0,
        "histogram",
        x=answer.details["shuffled"]["distance correlation"],
        nbinsx=30,
        marker={"color": GREY, "line": {"color": GREY, "width": 1}},
    )
    chart.add_reference_line(0, "observed ", x=answer.table["distance correlation"][0])
    view_pairs = answer.table[1:].nlargest(15, "distance correlation")[::-1]
    chart.set_axes(1, "distance correlation", "")
    colours = np.where(view_pairs["p-value"] <= SIGNIFICANCE_LEVEL, PALETTE[0], GREY).tolist()
    chart.add_trace(
        1,
        "bar",
        x=view_pairs["distance correlation"],
        y=escape_labels(view_pairs["views"]),
        orientation="h",
        width=0.7,
        marker={"color": colours},
    )
    return chart
