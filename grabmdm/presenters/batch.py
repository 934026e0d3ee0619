"""Presenter for batch effects: confounding annotations, and the map before and after adjustment."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.colouring import Colouring, get_default_colouring
from grabmdm.plotting.embedding import build_layout_panel, plot_single_map
from grabmdm.plotting.heatmaps import plot_heatmap
from grabmdm.plotting.maps import MapChart
from grabmdm.presenters.base import (
    ANNOTATION_PREFIX,
    InsightPresenter,
    LayoutRow,
    NextStep,
    ResultTable,
    build_navigation_step,
)
from grabmdm_core.datasets.annotations import compute_explained_variance
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.confounders import (
    ADJUST_FOR_BATCH,
    REMOVE_ADJUSTMENT,
    REMOVE_SUBJECT_LEVELS,
    USE_LABEL_AS_BATCH,
    axis_confounders,
)


class BatchPresenter(InsightPresenter):
    """Show how much of the embedding each annotation explains."""

    key, title = "batch", "Is it only batch?"
    part, position = "samples", 30

    def compute_answer(self) -> Answer:
        """Run `axis_confounders`."""
        return axis_confounders(self.analysis.data, self.analysis.model)

    def build_rows(self) -> list[LayoutRow]:
        """Build the maps, the heatmap of explained variance and its table."""
        table, analysis = self.answer.table, self.analysis
        heatmap = plot_heatmap(
            "What the map and each view follow",
            "The fraction of each axis, and of the pattern within each view, that an annotation "
            "accounts for. A high fraction for a batch is a warning.",
            table.set_index("explained by"),
            colour_bar_title="explained",
            number_format=".0%",
            limits=(0, 1),
        )
        map_rows: list[LayoutRow] = []
        if analysis.batch:
            map_rows = [[chart] for chart in _plot_before_and_after(analysis, self.state.selected)]
        elif shown_names := [
            name
            for statuses in (("suspected", "confounded", "uncertain"), ("followed",))
            for name in self.list_findings(*statuses)["annotation"]
            if name in analysis.data.metadata
        ]:
            batch_colouring = Colouring.from_annotation(analysis.data, shown_names[0])
            map_rows = [[plot_single_map(analysis, batch_colouring, self.state.selected)]]
        return [*map_rows, [heatmap], [ResultTable(table, "confounders")]]

    def list_findings(self, *statuses: str) -> pd.DataFrame:
        """List the annotations with one of `statuses`, the strongest first.

        Parameters
        ----------
        *statuses : str
            As in ``answer.details["findings"]``.

        Returns
        -------
        DataFrame
            With the columns "annotation", "status" and "description".
        """
        findings = self.answer.details.get(
            "findings", pd.DataFrame(columns=["annotation", "status", "description"])
        )
        return findings[findings["status"].isin(statuses)]

    def list_next_steps(self) -> list[NextStep]:
        """Build a button for each of the answer's next steps."""
        analysis, next_steps, steps = self.analysis, self.answer.next_steps, []

        def build_adjustment_step(text: str, name: str, **changes: Any) -> NextStep:
            return NextStep(
                text,
                lambda state: replace(state, **changes).with_batch_columns(
                    [*state.batch_columns, name]
                ),
                navigation={"question": self.key},
            )

        if ADJUST_FOR_BATCH in next_steps:
            suffix = " too" if analysis.batch else ""
            steps += [
                build_adjustment_step(f"Adjust for {name}{suffix}", name)
                for name in self.answer.details["adjustable"]["annotation"]
                if name not in (analysis.data.label, *analysis.batch)
            ][:3]
        if USE_LABEL_AS_BATCH in next_steps:
            name = str(analysis.data.label)
            text = f"Take {name} as the batch, not the label"
            steps.append(build_adjustment_step(text, name, label=""))
        if REMOVE_SUBJECT_LEVELS in next_steps:
            subject = str(analysis.design.subject)
            steps.append(build_adjustment_step(f"Map without each {subject}'s own level", subject))
        if REMOVE_ADJUSTMENT in next_steps:
            steps.append(
                NextStep("Remove the adjustment", lambda state: state.with_batch_columns([]))
            )
        if self.answer.found and not steps:  # no adjustment applies
            names = self.list_findings("suspected", "confounded", "uncertain")["annotation"]
            steps += [
                build_navigation_step(
                    f"Find the markers of {name}", "markers", markers_of=ANNOTATION_PREFIX + name
                )
                for name in names[names.isin(analysis.data.metadata.columns)][:1]
            ]
        return steps


def _plot_before_and_after(analysis: Analysis, selected_ids: Collection[str]) -> list[MapChart]:
    """Plot both maps by batch, which should mix, and by label, which should stay separated."""
    data = analysis.data
    analyses = {"Before": analysis.unadjusted, "After": analysis}

    def plot_both_maps(title: str, caption: str, colouring: Colouring) -> MapChart:
        panels = [
            replace(build_layout_panel(name, variant), has_group_labels=False)
            for name, variant in analyses.items()
        ]
        return MapChart(title, caption, panels, colouring, selected_ids, height=340)

    def describe_explained_variance(name: str) -> str:
        fraction_before, fraction_after = (
            compute_explained_variance(
                data.metadata[name], pd.Series(variant.clustering.labels_).astype(str)
            )
            for variant in analyses.values()
        )
        return (
            f"The clusters account for {fraction_before:.0%} of {name} before, "
            f"and {fraction_after:.0%} after."
        )

    mixing_caption = "Batches should mix, as far as they hold the same kinds of samples."
    charts = [
        plot_both_maps(
            f"Adjusting for {batch}",
            f"{mixing_caption} {describe_explained_variance(batch)}",
            Colouring(
                data.metadata[batch],
                is_continuous=analysis.model.batch_kinds_.get(batch) == "drift",
            ),
        )
        for batch in analysis.batch
    ]
    if data.label not in (None, *analysis.batch):
        label_sentence = describe_explained_variance(str(data.label))
        caption = f"The label played no part in the adjustment. {label_sentence}"
        charts.append(
            plot_both_maps(
                f"The same maps by {data.label}", caption, get_default_colouring(analysis)
            )
        )
    return charts
