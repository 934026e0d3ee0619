"""Presenter for the features that correlate with an axis, a cluster, a group or the selection."""

from typing import Any

import numpy as np
import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import Chart, escape_labels, get_palette_colour
from grabmdm.plotting.embedding import plot_single_map
from grabmdm.plotting.volcano import plot_volcano
from grabmdm.presenters.base import (
    InsightPresenter,
    LayoutRow,
    MenuSpec,
    NextStep,
    ResultTable,
    encode_cluster_option,
    suggest_leading_feature,
)
from grabmdm_core.errors import truncate_name
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.features import associated_features
from grabmdm_core.multiview.estimators import build_axis_names

_SELECTION_PATTERN = "the selection"


class FeaturesPresenter(InsightPresenter):
    """Show the features that are associated with a chosen pattern."""

    key, title = "features", "Which features?"
    part, position = "features", 10
    has_colour_menu = True

    def _build_patterns(self) -> dict[str, np.ndarray]:
        """Return the non-constant per-sample vectors that features can be correlated with."""
        analysis, ids = self.analysis, self.analysis.data.ids
        labels = analysis.clustering.labels_
        patterns = {
            **dict(zip(build_axis_names(max(3, analysis.model.n_components_)), analysis.axes.T)),
            **{encode_cluster_option(label): labels == label for label in range(labels.max() + 1)},
            **{
                f"group {name}": ids.isin(member_ids)
                for name, member_ids in self.state.groups.items()
            },
            _SELECTION_PATTERN: ids.isin(self.state.selected),
        }
        return {name: values for name, values in patterns.items() if values.min() != values.max()}

    def list_menus(self) -> list[MenuSpec]:
        """List the menus for the pattern and the view."""
        view_options = {"": "all views"} | {name: name for name in self.analysis.fit.view_names}
        return [self._build_pattern_menu(), MenuSpec("From", "from_view", view_options)]

    def _build_pattern_menu(self) -> MenuSpec:
        clusters = range(self.analysis.clustering.n_clusters_)
        cluster_names = {encode_cluster_option(label): f"cluster {label}" for label in clusters}
        return MenuSpec(
            "Features of",
            "pattern",
            {value: cluster_names.get(value, value) for value in self._build_patterns()},
            legacy_values={
                f"cluster {label + 1}": encode_cluster_option(label) for label in clusters
            },
        )

    def get_cache_inputs(self) -> Any:
        """Return the chosen pattern's values and name."""
        menu = self._build_pattern_menu()
        value = menu.get_value(self.state)
        return self._build_patterns()[value], menu.options[value]

    def compute_answer(self) -> Answer:
        """Run `associated_features` on the chosen pattern."""
        return associated_features(self.analysis.views, *self.get_cache_inputs(), from_data=True)

    def list_next_steps(self) -> list[NextStep]:
        """Offer to follow up the leading feature, and to make the selection the pattern."""
        menu, steps = self._build_pattern_menu(), suggest_leading_feature(self.answer)
        if (
            _SELECTION_PATTERN not in menu.options
            or menu.get_value(self.state) == _SELECTION_PATTERN
        ):
            return steps
        return [
            *steps,
            NextStep("Features of the selection", navigation={"pattern": _SELECTION_PATTERN}),
        ]

    def build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Export every feature's correlation with the chosen pattern."""
        if not len(table := self.answer.table):
            return {"features": None}
        table = table.copy()
        table.insert(0, "pattern", self.get_cache_inputs()[1])
        return {"features": table}

    def build_rows(self) -> list[LayoutRow]:
        """Build the feature table, the map, the volcano plot and the bars of correlations."""
        table = self.answer.table
        if view_name := self.menu_values["from_view"]:
            table = table[table["view"] == view_name].reset_index(drop=True)
        columns = ["confirmed", "private", "correlation", "feature", "view", "p-value"]
        return [
            [
                ResultTable(
                    table.filter([*columns, "adjusted p-value"]),
                    "features",
                    height=400,
                    lists_features=True,
                ),
                plot_single_map(self.analysis, self.colouring, self.state.selected),
            ],
            [
                plot_volcano(table, "correlation", "correlation", self.analysis.fit.view_names),
                _plot_correlations(table, self.analysis),
            ],
        ]


def _plot_correlations(table: pd.DataFrame, analysis: Analysis) -> Chart:
    chart = Chart(
        "The most associated features",
        "These same features built the map, so only the solid bars count: the other views "
        "confirm them.",
        height=400,
    )
    top_features = table.dropna(subset="correlation")[:15][::-1]
    chart.set_axes(
        0,
        "correlation",
        "",
        yaxis={
            "tickvals": list(range(len(top_features))),
            "ticktext": escape_labels(map(truncate_name, top_features["feature"])),
        },
    )
    for view_index, view_name in enumerate(analysis.fit.view_names):
        if (view_mask := (top_features["view"] == view_name).to_numpy()).any():
            chart.add_trace(
                0,
                "bar",
                view_name,
                x=top_features["correlation"][view_mask],
                y=np.flatnonzero(view_mask),
                orientation="h",
                width=0.8,
                marker={
                    "color": get_palette_colour(view_index),
                    "opacity": np.where(top_features["confirmed"][view_mask], 1, 0.3),
                },
            )
    chart.layout["barmode"] = "overlay"
    return chart
