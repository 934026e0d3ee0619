"""Presenter for samples on which the views disagree, and likely sample swaps."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import ACCENT, escape_labels, get_palette_colour
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.embedding import build_table_panel
from grabmdm.plotting.maps import MapChart
from grabmdm.presenters.base import (
    InsightPresenter,
    LayoutRow,
    NextStep,
    ResultTable,
    build_navigation_step,
    drop_if_empty,
)
from grabmdm.state import sample_actions
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.disagreement import view_disagreement


class DisagreementPresenter(InsightPresenter):
    """Show the samples whose position differs most between the views."""

    key, title = "samples", "Which samples disagree?"
    part, position = "samples", 20

    def compute_answer(self) -> Answer:
        """Run `view_disagreement`."""
        return view_disagreement(self.analysis.data, self.analysis.model)

    def build_rows(self) -> list[LayoutRow]:
        """Build the map of per-view positions, and the tables of scores and swaps."""
        answer = self.answer
        chart = _plot_view_positions(answer, self.analysis, self.state.selected)
        rows: list[LayoutRow] = [[chart, ResultTable(answer.table, "disagreement", height=380)]]
        if len(swaps := answer.details["likely swaps"]):
            rows.append([ResultTable(swaps, "likely_swaps", "Likely swaps")])
        return rows

    def list_next_steps(self) -> list[NextStep]:
        """Offer to select or exclude the flagged samples, or to keep their sound views."""
        table = self.answer.table
        flagged_ids = table["sample"][table["flagged"]].tolist() if len(table) else []
        if not flagged_ids:
            return []
        steps = [
            NextStep(
                "Select them", lambda state: sample_actions.select_samples(state, flagged_ids)
            ),
            NextStep(
                "Exclude them", lambda state: sample_actions.exclude_samples(state, flagged_ids)
            ),
        ]
        if table["odd view"][table["flagged"]].isin(self.analysis.data.views).any():
            steps.append(build_navigation_step("Keep their other views", "quality"))
        return steps

    def build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Export the likely swaps."""
        return {"likely_swaps": drop_if_empty(self.answer.details.get("likely swaps"))}


def _plot_view_positions(
    answer: Answer, analysis: Analysis, selected_ids: Collection[str] = ()
) -> MapChart:
    positions = answer.details["positions"]
    centroids = positions.groupby("sample", sort=False)[["axis 1", "axis 2"]].mean().reset_index()
    caption = (
        "Lines join the positions that the single views give to the five samples that disagree "
        "most, and to selected ones."
    )
    if len(centroids) < len(answer.table):
        caption += f" {len(centroids):,} of the {len(answer.table):,} samples are drawn."
    grey_colouring = Colouring(
        pd.Series(np.nan, centroids["sample"], name="placed by"), is_continuous=False
    )
    chart = MapChart(
        "Where each view puts a sample",
        caption,
        [build_table_panel("", centroids)],
        grey_colouring,
        selected_ids,
        height=400,
    )
    chart.data[0] |= {"showlegend": False, "opacity": 0.5, "name": ""}
    highlighted_positions = positions[
        positions["sample"].isin([*answer.table["sample"][:5], *list(selected_ids)[:10]])
    ]
    for _, sample_rows in highlighted_positions.groupby("sample"):
        chart.add_line(0, sample_rows["axis 1"], sample_rows["axis 2"], colour=ACCENT, mode="lines")
    for view_index, view_name in enumerate(analysis.fit.view_names):
        view_rows = highlighted_positions[highlighted_positions["view"] == view_name]
        chart.add_trace(
            0,
            "scatter",
            view_name,
            x=view_rows["axis 1"],
            y=view_rows["axis 2"],
            mode="markers",
            text=escape_labels(view_rows["sample"]),
            hoverinfo="text+name",
            marker={"color": get_palette_colour(view_index), "size": 11},
        )
    return chart
