"""Presenter for markers: the features that go with classes, a number, a time or a feature."""

from typing import Any

import numpy as np
import pandas as pd

from grabmdm.plotting.chart import GREY, Chart, escape_label, escape_labels, get_palette_colour
from grabmdm.plotting.colouring import Colouring, build_group_colouring
from grabmdm.plotting.embedding import plot_single_map
from grabmdm.plotting.heatmaps import plot_heatmap
from grabmdm.plotting.volcano import plot_volcano
from grabmdm.presenters.base import (
    ANNOTATION_PREFIX,
    VIEW_PREFIX,
    InsightPresenter,
    LayoutRow,
    MenuSpec,
    NextStep,
    ResultTable,
    encode_cluster_option,
    suggest_leading_feature,
)
from grabmdm.state.sample_actions import GROUPS_ANNOTATION, build_group_annotation
from grabmdm_core.datasets.annotations import MAX_CLASSES, encode_classes, is_categorical
from grabmdm_core.errors import truncate_name
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.targets import TargetValues, infer_target_type
from grabmdm_core.numerics.distances import select_spaced_indices

_CLUSTER_SOURCE = "clusters"
_SELECTION_SOURCE = "the selection"
_MAX_PANELS = 4
_MAX_SCATTER_POINTS = 1000
_MAX_LISTED_FEATURES = 2000


class MarkersPresenter(InsightPresenter):
    """Show the marker features of a chosen target."""

    key, title = "markers", "Markers"
    part, position = "features", 20
    has_colour_menu = True

    def _list_sources(self) -> dict[str, str]:
        """Return the display text of each available target, with the default first."""
        data = self.analysis.data
        names = [
            name
            for name, values in data.annotations.select_comparable().items()
            if not is_categorical(values) or values.nunique() <= MAX_CLASSES
        ]
        if (time := self.analysis.design.time) in data.metadata:
            names.append(str(time))
        annotation_sources = {ANNOTATION_PREFIX + name: name for name in names}
        cluster_sources = {_CLUSTER_SOURCE: "the clusters"}
        sources = cluster_sources | annotation_sources
        if data.label in names:
            sources = annotation_sources | cluster_sources
        if data.ids.isin(self.state.selected).any():
            sources[_SELECTION_SOURCE] = _SELECTION_SOURCE
        if self.state.groups:
            sources[GROUPS_ANNOTATION] = GROUPS_ANNOTATION
        return sources | {VIEW_PREFIX + name: f"a feature of {name}" for name in data.views}

    def _get_groups(self, source: str) -> pd.Series:
        data = self.analysis.data
        if source == _CLUSTER_SOURCE:
            return pd.Series(self.analysis.clustering.labels_, data.ids, name="cluster")
        if source == _SELECTION_SOURCE:
            names = np.where(data.ids.isin(self.state.selected), _SELECTION_SOURCE, "the others")
            return pd.Series(names, data.ids, name="group")
        if source == GROUPS_ANNOTATION:
            return (
                build_group_annotation(self.state.groups, data.ids)
                .fillna("no group")
                .rename("group")
            )
        return data.metadata[source.removeprefix(ANNOTATION_PREFIX)]

    def list_menus(self) -> list[MenuSpec]:
        """List the menus for the target, and for its feature or its group and reference group."""
        source_menu = MenuSpec("Markers of", "markers_of", self._list_sources())
        source = source_menu.get_value(self.state)
        if source.startswith(VIEW_PREFIX):
            return [source_menu, self._build_feature_menu(source.removeprefix(VIEW_PREFIX))]
        groups = self._get_groups(source)
        is_annotation = source.startswith(ANNOTATION_PREFIX)
        has_few_values = is_categorical(groups) and groups.nunique() <= MAX_CLASSES
        if source == _SELECTION_SOURCE or (is_annotation and not has_few_values):
            return [source_menu]
        origin = TargetValues(groups, annotation=str(groups.name) if is_annotation else None)
        has_classes = infer_target_type(origin, self.analysis.design.time) == "classes"
        group_options = self._list_group_options(source)
        legacy_values = {}
        if source == _CLUSTER_SOURCE:
            legacy_values = {str(int(name) + 1): value for value, name in group_options.items()}
        group_menu = MenuSpec(
            "Group",
            "marker_group",
            {"": "each" if has_classes else "all, as a trend", **group_options},
            legacy_values=legacy_values,
        )
        group_options.pop(group_menu.get_value(self.state), None)
        reference_menu = MenuSpec(
            "Against",
            "marker_against",
            {"": "the rest", **group_options},
            legacy_values=legacy_values,
        )
        return [source_menu, group_menu, reference_menu]

    def _build_feature_menu(self, view_name: str) -> MenuSpec:
        names = self.analysis.views.get_column_names(view_name).astype(str)
        stored_names = names.intersection([str(self.state.display.get("marker_feature"))])
        listed_names = [*names[:_MAX_LISTED_FEATURES], *stored_names]
        return MenuSpec("Target feature", "marker_feature", {name: name for name in listed_names})

    def _list_group_options(self, source: str) -> dict[str, str]:
        """Return the name of each group by its stored menu value."""
        names = encode_classes(self._get_groups(source))[1]
        if source == _CLUSTER_SOURCE:
            return {encode_cluster_option(int(name)): name for name in names}
        return {name: name for name in names}

    def get_cache_inputs(self) -> Any:
        """Return the menu values and, unless the target is a feature, each sample's value of it."""
        menu_values = self.menu_values
        if "marker_feature" in menu_values:
            return menu_values
        return menu_values, self._get_groups(menu_values["markers_of"])

    def compute_answer(self) -> Answer:
        """Run `markers` on the chosen target."""
        menu_values = self.menu_values
        source = menu_values["markers_of"]
        if "marker_feature" in menu_values:
            feature = source.removeprefix(VIEW_PREFIX), menu_values["marker_feature"]
            return markers(self.analysis.views, feature)
        if source == _SELECTION_SOURCE:
            return self._find_markers(source, _SELECTION_SOURCE)
        if "marker_group" not in menu_values:
            return self._find_markers(source)
        names = self._list_group_options(source)
        return self._find_markers(
            source, names.get(menu_values["marker_group"]), names.get(menu_values["marker_against"])
        )

    def _find_markers(
        self, source: str, group: str | None = None, reference_group: str | None = None
    ) -> Answer:
        views = self.analysis.views
        if source.startswith(ANNOTATION_PREFIX):
            return markers(views, source.removeprefix(ANNOTATION_PREFIX), group, reference_group)
        groups = self._get_groups(source)
        return markers(views, groups, group, reference_group, True, target_type="classes")

    def _get_target_values(self) -> pd.Series:
        menu_values = self.menu_values
        source = menu_values["markers_of"]
        if "marker_feature" not in menu_values:
            return self._get_groups(source)
        view_name, name = source.removeprefix(VIEW_PREFIX), menu_values["marker_feature"]
        view = self.analysis.data.views[view_name]
        if len(columns := view.columns[view.columns.astype(str) == name]):
            return view[columns[0]]
        # A corrected distance matrix has principal coordinates in place of its columns.
        values = self.analysis.views.arrays[view_name][:][:, int(name)]
        return pd.Series(values, self.analysis.data.ids, name=name)

    def list_next_steps(self) -> list[NextStep]:
        """Offer the leading marker or the selection as the target, which neither is unasked."""
        steps = suggest_leading_feature(self.answer, "marker")
        if self.menu_values["markers_of"] == _SELECTION_SOURCE or (
            _SELECTION_SOURCE not in self._list_sources()
        ):
            return steps
        return [
            *steps,
            NextStep("Markers of the selection", navigation={"markers_of": _SELECTION_SOURCE}),
        ]

    def build_rows(self) -> list[LayoutRow]:
        """Build the volcano plot, the leading markers' values, the marker table and the map."""
        answer, target = self.answer, self._get_target_values()
        volcano, has_classes = self._plot_volcano(), "group" in answer.table
        table = ResultTable(answer.table, "markers", height=300, lists_features=True)
        if not has_classes:
            colouring = Colouring.from_values(target)
        elif self.menu_values["markers_of"] == GROUPS_ANNOTATION:
            colouring = build_group_colouring(self.state.groups, target.index)
        else:
            reference = self.analysis.data.excluded_metadata.get(target.name)
            is_annotation = target.equals(self.analysis.data.metadata.get(target.name))
            colouring = Colouring(target, False, reference if is_annotation else None)
        map_chart = plot_single_map(
            self.analysis, self.chosen_colouring or colouring, self.state.selected
        )
        if not has_classes:
            return [[volcano, _plot_against_target(answer, str(target.name))], [table], [map_chart]]
        return [
            [volcano, _plot_violins(answer, target, colouring.get_class_colours())],
            [table],
            [_plot_group_means(answer, target), map_chart],
        ]

    def _plot_volcano(self) -> Chart:
        table, view_names = self.answer.table, self.analysis.fit.view_names
        if "correlation" in table:
            return plot_volcano(table, "correlation", "correlation", view_names)
        if "shape" in table:
            return plot_volcano(table, "share explained", "share of variance explained", view_names)
        groups, title = table["group"].unique(), "effect size (Hedges' g)"
        if len(groups) == self.answer.details["values"]["group"].nunique() == 2:
            groups = groups[:1]  # the second class mirrors the first
        if len(groups) == 1:
            title += f": higher in {truncate_name(groups[0])} to the right"
        return plot_volcano(table[table["group"].isin(groups)], "effect size", title, view_names)

    def build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Export the markers of the label, of the clusters, and of any other chosen comparison."""
        label, menu_values = self.analysis.data.label, self.menu_values
        default_sources = {
            "markers": f"{ANNOTATION_PREFIX}{label}",
            "cluster_markers": _CLUSTER_SOURCE,
        }
        if label is None:
            default_sources = {"markers": _CLUSTER_SOURCE}
        chosen_source = menu_values.pop("markers_of")
        is_default_chosen = chosen_source in default_sources.values() and not any(
            menu_values.values()
        )
        answers = {
            name: self.answer
            if is_default_chosen and source == chosen_source
            else self._find_markers(source)
            for name, source in default_sources.items()
            if source in self._list_sources() and self._get_groups(source).nunique() <= MAX_CLASSES
        }
        if not is_default_chosen:
            answers["chosen_markers"] = self.answer
        tables = {name: answer.table for name, answer in answers.items() if len(answer.table)}
        return dict.fromkeys(["markers", "cluster_markers", "chosen_markers"]) | tables


def _plot_against_target(answer: Answer, target_name: str) -> Chart:
    values = answer.details["values"]
    values = values.iloc[select_spaced_indices(len(values), _MAX_SCATTER_POINTS)]
    features = values.columns[2 : 2 + _MAX_PANELS]
    chart = Chart(
        f"The strongest against {truncate_name(target_name)}",
        "Each point is a sample, after any logarithm or adjustment.",
        [truncate_name(name) for name in features],
        max_columns=2,
        height=400,
    )
    is_numeric = pd.api.types.is_numeric_dtype(values["target"])
    x = values["target"].to_numpy(float) if is_numeric else escape_labels(values["target"])
    for panel_index in range(len(features)):
        is_bottom_row = panel_index >= len(features) - 2
        chart.set_axes(panel_index, truncate_name(target_name) if is_bottom_row else "", "value")
        chart.add_trace(
            panel_index,
            "scatter",
            x=x,
            y=values.iloc[:, 2 + panel_index].to_numpy(np.float32),
            mode="markers",
            marker={"color": get_palette_colour(0), "size": 4, "opacity": 0.6},
            hoverinfo="skip",
        )
    return chart


def _list_compared_groups(answer: Answer, groups: pd.Series) -> list[str]:
    """Return the names of the compared groups, in sorted order."""
    compared_groups = set(answer.details["values"]["group"])
    return [name for name in encode_classes(groups)[1] if name in compared_groups]


def _plot_group_means(answer: Answer, groups: pd.Series) -> Chart:
    values = answer.details["values"].drop(columns="sample").set_index("group")
    means = ((values - values.mean()) / values.std()).groupby("group").mean()
    caption = "Each group's mean, in standard deviations from the mean of all."
    if not answer.table["marker"].any():
        caption += " None of these is a marker: they only differ most."
    chart = plot_heatmap(
        "The leading markers",
        caption,
        means.loc[_list_compared_groups(answer, groups)].T,
        colour_bar_title="mean (z)",
        limits=(-2, 2),
    )
    chart.layout["xaxis"]["title"]["text"] = escape_label(groups.name)
    chart.layout["height"] = max(chart.layout["height"], 400)
    return chart


def _plot_violins(answer: Answer, groups: pd.Series, colours: dict[str, str]) -> Chart:
    values, top_markers = answer.details["values"], answer.details["leading"]
    ranks = top_markers.groupby("group", sort=False).cumcount().to_numpy()
    features = values.columns[2:][np.argsort(ranks, kind="stable")[:_MAX_PANELS]]
    caption = (
        "The values of the strongest, after any logarithm or adjustment. A violin is widest where "
        "most samples lie."
    )
    chart = Chart(
        "Their spread in each group",
        caption,
        [truncate_name(name) for name in features],
        max_columns=2,
        height=400,
    )
    for panel_index, feature in enumerate(features):
        chart.set_axes(panel_index, "", "value", xaxis={"type": "category"})
        for name in _list_compared_groups(answer, groups):
            group_values = values[feature][values["group"] == name].dropna()
            chart.add_trace(
                panel_index,
                "violin",
                x0=escape_label(truncate_name(name, 14)),
                y=group_values.to_numpy(np.float32),
                line={"color": colours.get(name, GREY), "width": 1},
                box={"visible": True},
                points="all" if len(group_values) <= 30 else False,
                pointpos=0,
                spanmode="hard",
                hoverinfo="skip",
            )
    return chart
