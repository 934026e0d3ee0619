"""Presenter for quality control: the reliability of each sample in each view."""

import pandas as pd

from grabmdm.plotting.reliability import plot_reliability
from grabmdm.presenters.base import (
    InsightPresenter,
    LayoutRow,
    NextStep,
    ResultTable,
    build_navigation_step,
)
from grabmdm.state import sample_actions
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.quality_control import MASK_STEP, check_quality, list_flagged_samples

_MAX_DISPLAYED_ROWS = 20_000  # the least reliable; the export has all


class QualityPresenter(InsightPresenter):
    """Show which measurements failed, and offer to treat them as missing."""

    key, title = "quality", "Did any measurement fail?"
    part, position = "samples", 10

    def compute_answer(self) -> Answer:
        """Run `check_quality`."""
        return check_quality(self.analysis.data, self.analysis.model)

    def build_rows(self) -> list[LayoutRow]:
        """Build the heatmap, the failures, the table of all entries and the extreme values."""
        answer = self.answer
        table = answer.table.sort_values(["present", "reliability"], ascending=[False, True])
        title = "Every sample in every view, the least reliable first"
        if len(table) > _MAX_DISPLAYED_ROWS:
            title = f"The {_MAX_DISPLAYED_ROWS:,} least reliable measurements. Export has them all"
        table = table.head(_MAX_DISPLAYED_ROWS).dropna(axis=1, how="all")
        result_tables = [
            ResultTable(answer.details["failures"], "failures", "Failures"),
            ResultTable(table.reset_index(drop=True), "quality_control", title, height=380),
            ResultTable(answer.details["outliers"], "outliers", "Values far out of range"),
        ]
        rows: list[LayoutRow] = [[plot_reliability(answer.table, self.analysis.design)]]
        return rows + [[element] for element in result_tables if len(element.rows)]

    def list_next_steps(self) -> list[NextStep]:
        """Offer to mask the flagged entries, to select their samples, and to look for swaps."""
        answer, steps = self.answer, []
        if MASK_STEP in answer.next_steps:
            ids_by_view = list_flagged_samples(answer.table)
            flagged_ids = [sample_id for ids in ids_by_view.values() for sample_id in ids]
            steps += [
                NextStep(
                    "Treat them as missing",
                    lambda state: sample_actions.mask_entries(state, ids_by_view),
                ),
                NextStep(
                    "Select their samples",
                    lambda state: sample_actions.select_samples(state, flagged_ids),
                ),
            ]
        if answer.numbers["unattributed mismatches"]:
            steps.append(build_navigation_step("Look for swaps", "samples"))
        return steps

    def build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Export the table of all samples and views."""
        return {"quality_control": self.answer.table}
