"""Presenter for each view's contribution to the embedding, and the gain from combining views."""

from collections.abc import Collection

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import Chart, get_palette_colour
from grabmdm.plotting.colouring import get_default_colouring
from grabmdm.plotting.embedding import build_table_panel
from grabmdm.plotting.maps import MapChart
from grabmdm.presenters.base import (
    InsightPresenter,
    LayoutRow,
    NextStep,
    ResultTable,
    build_navigation_step,
)
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.contributions import INSPECT_PRIVATE_PATTERN, view_contributions


class ContributionsPresenter(InsightPresenter):
    """Show which views determine the embedding."""

    key, title = "views", "Does combining views help?"
    part, position = "sharing", 20
    refits_map = True

    def compute_answer(self) -> Answer:
        """Run `view_contributions` without the leave-one-out maps, which only the rows show."""
        return view_contributions(self.analysis.data, self.analysis.clustering, ablate=False)

    def _get_ablation_answer(self) -> Answer:
        answers, key = self.analysis.answers, f"{self.key}: ablation"
        if key not in answers:
            answers[key] = "", view_contributions(self.analysis.data, self.analysis.clustering)
        return answers[key][1]

    def list_next_steps(self) -> list[NextStep]:
        """Offer the batch question for a view with a private pattern, and else the features."""
        if INSPECT_PRIVATE_PATTERN in self.answer.next_steps and self.analysis.data.metadata.size:
            return [build_navigation_step("See what its own pattern follows", "batch")]
        if self.answer.found:
            return [build_navigation_step("Find the features behind the map", "features")]
        return []

    def build_rows(self) -> list[LayoutRow]:
        """Build the contribution bars, the single-view and leave-one-out maps, and the tables."""
        answer, analysis = self._get_ablation_answer(), self.analysis
        rows: list[LayoutRow] = [[_plot_contributions(answer)]]
        if answer.details:
            kinds = ("alone", "without")[: len(analysis.fit.view_names) - 1]
            rows += [
                [plot_partial_maps(answer, analysis, kind, self.state.selected)] for kind in kinds
            ]
            rows.append([ResultTable(answer.details["comparison"], "views_compared")])
        return [*rows, [ResultTable(answer.table, "view_shares")]]


def _plot_contributions(answer: Answer) -> Chart:
    chart = Chart(
        "Each view's contribution to each axis",
        "A view's contribution is how well it alone predicts the axis, against the others.",
        height=230,
    )
    axis_names = [name for name in answer.table if name.startswith("axis")]
    chart.set_axes(0, "contribution", "", yaxis={"autorange": "reversed"})
    for view_index, row in answer.table.iterrows():
        chart.add_trace(
            0,
            "bar",
            row["view"],
            y=axis_names,
            x=row[axis_names].tolist(),
            orientation="h",
            marker={"color": get_palette_colour(view_index)},
        )
    chart.layout["barmode"], chart.layout["legend"]["traceorder"] = "stack", "normal"
    return chart


def plot_partial_maps(
    answer: Answer,
    analysis: Analysis,
    kind: str,
    selected_ids: Collection[str],
    max_points: int = 6000,
) -> MapChart:
    """Plot the embedding of all views beside the embeddings of subsets of the views.

    Parameters
    ----------
    answer : Answer
        From `view_contributions`.
    analysis : Analysis
    kind : {"alone", "without"}
        Plot each view alone, or leave each view out.
    selected_ids : collection of str
    max_points : int
        Maximum number of points in the figure.

    Returns
    -------
    MapChart
    """
    coordinates_by_map = answer.details["maps"].groupby("map", sort=False)
    panels = [
        build_table_panel(name, table)
        for name, table in coordinates_by_map
        if name == "all views" or (name.endswith(" alone") == (kind == "alone"))
    ]
    title = "Each view alone" if kind == "alone" else "Each view left out"
    caption = (
        "Structure that a view shows alone, and that goes when it is left out, comes from that "
        "view."
    )
    return MapChart(
        title,
        caption,
        panels[:10],
        get_default_colouring(analysis),
        selected_ids,
        height=280 if len(panels) <= 4 else 430,
        max_points=max_points,
    )
