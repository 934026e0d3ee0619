"""Presenter for the contingency table of clusters against the classes of the label."""

import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import escape_label
from grabmdm.plotting.heatmaps import plot_contingency_table
from grabmdm.presenters.base import (
    ANNOTATION_PREFIX,
    InsightPresenter,
    LayoutRow,
    NextStep,
    ResultTable,
    build_navigation_step,
    drop_if_empty,
)
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.labels import clusters_against_labels

_MAX_CLUSTERS = 100


class LabelsPresenter(InsightPresenter):
    """Show how well the clusters match the label."""

    key, title = "labels", "Do they match a label?"
    part, position = "clusters", 20

    def compute_answer(self) -> Answer:
        """Run `clusters_against_labels`."""
        return clusters_against_labels(self.analysis.data, self.analysis.clustering)

    def build_rows(self) -> list[LayoutRow]:
        """Build the contingency table as a heatmap and as a table."""
        table, label = self.answer.table, str(self.analysis.data.label)
        counts = table.iloc[:, 1:].set_axis(table.iloc[:, 0])
        chart = plot_contingency_table(
            f"Clusters against {label}",
            "Samples of each class in each cluster. If they match, each row has one dark square.",
            counts,
        )
        chart.layout["yaxis"]["title"]["text"] = escape_label(label)
        return [[chart], [ResultTable(table, "clusters_and_labels")]]

    def list_next_steps(self) -> list[NextStep]:
        """Offer to use as many clusters as there are classes, and a matching label's markers."""
        steps, label = suggest_matching_cluster_count(self.analysis), self.analysis.data.label
        if self.answer.found:
            source = f"{ANNOTATION_PREFIX}{label}"
            steps.append(
                build_navigation_step(f"Find the markers of {label}", "markers", markers_of=source)
            )
        return steps

    def build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Export the contingency table."""
        return {"clusters_and_labels": drop_if_empty(self.answer.table)}

    @property
    def belongs_in_report(self) -> bool:
        """Whether the data has a label."""
        return self.analysis.data.label is not None


def suggest_matching_cluster_count(analysis: Analysis) -> list[NextStep]:
    """Offer to set the number of clusters to the label's number of classes.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    list of NextStep
        Empty if there is no label, the counts already match, or the class count is out of range.
    """
    labels = analysis.data.labels
    if labels is None or (class_count := labels.nunique()) == analysis.clustering.n_clusters_:
        return []
    if not 1 < class_count <= min(_MAX_CLUSTERS, len(labels) / 2):
        return []
    button_label = f"Use {class_count} clusters, as {labels.name} has"
    return [NextStep(button_label, lambda state: state.with_settings(n_clusters=class_count))]
