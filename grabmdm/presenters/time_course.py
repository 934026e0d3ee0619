"""Presenter for pseudotime from a root sample, features along it, and subjects' trajectories."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import GREY, Chart, escape_label
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.embedding import build_layout_panel
from grabmdm.plotting.heatmaps import plot_heatmap
from grabmdm.plotting.maps import MapChart, Panel
from grabmdm.presenters.base import (
    InsightPresenter,
    LayoutRow,
    MenuSpec,
    NextStep,
    ResultTable,
    drop_if_empty,
    suggest_leading_feature,
)
from grabmdm.state import sample_actions
from grabmdm_core.insight.answer import Answer
from grabmdm_core.insight.targets import order_time_values
from grabmdm_core.insight.time_course import find_known_time, time_course
from grabmdm_core.io.name_patterns import AGE_OR_TIME

_MAX_ROOT_OPTIONS = 2000
_MAX_DISCRETE_TIMES = 12  # with more, the heatmap has a continuous axis
_MAX_TRAJECTORY_SAMPLES = 3000  # with more samples, no trajectories are drawn


class TimeCoursePresenter(InsightPresenter):
    """Show the pseudotime and the features that vary along it."""

    key, title = "time", "What changes over time?"
    part, position = "time", 10

    def list_menus(self) -> list[MenuSpec]:
        """List the menus for the root sample and, given candidates, the known time and the axis."""
        ids, stored_root = self.analysis.data.ids, self.state.display.get("root")
        root_ids = [*ids[:_MAX_ROOT_OPTIONS], *ids.intersection([str(stored_root)])]
        root_menu = MenuSpec(
            "Start from",
            "root",
            {"": "one end (automatic)", **{name: name for name in root_ids}},
            help="The sample at pseudotime 0. You can also click one on the map.",
        )
        numeric_annotations = self.analysis.data.metadata.select_dtypes("number")
        time_names = [
            str(name) for name, values in numeric_annotations.items() if values.nunique() > 2
        ]
        time_names.sort(key=lambda name: not AGE_OR_TIME.fullmatch(name))
        time_menu = MenuSpec(
            "Known time", "clock", {name: name for name in time_names} | {"": "none"}
        )
        axis_options = {"": "pseudotime"} | {name: name for name in time_names}
        if (known_time := find_known_time(self.analysis.design)) is not None:
            known_option = {known_time: known_time}
            has_root = root_menu.get_value(self.state)
            axis_options = axis_options | known_option if has_root else known_option | axis_options
        menus = [root_menu, time_menu] if time_names else [root_menu]
        if len(axis_options) > 1:
            menus.append(MenuSpec("Features along", "time_axis", axis_options))
        return menus

    def get_cache_inputs(self) -> Any:
        """Return the root sample's id and the known time that features are tested against."""
        menu_values = self.menu_values
        return menu_values["root"] or None, menu_values.get("time_axis") or None

    def compute_answer(self) -> Answer:
        """Run `time_course` from the chosen root."""
        root, time = self.get_cache_inputs()
        return time_course(self.analysis.data, self.analysis.model, root, time=time)

    @property
    def _table_name(self) -> str:
        return "features_along_time" if self.get_cache_inputs()[1] else "features_along_pseudotime"

    def build_rows(self) -> list[LayoutRow]:
        """Build the pseudotime plots, the heatmap of feature curves and the feature table."""
        answer, analysis = self.answer, self.analysis
        pseudotime = answer.details["pseudotime"].set_index("sample")["pseudotime"]
        known_times = analysis.data.metadata.get(self.menu_values.get("clock"))
        times = pseudotime if known_times is None else known_times
        if known_times is None and (known_time := find_known_time(analysis.design)):
            times = pd.Series(order_time_values(analysis.design.annotations[known_time]))
        trajectories = _list_trajectories(analysis, times)
        first_row: LayoutRow = [
            _plot_pseudotime_map(analysis, pseudotime, trajectories, self.state.selected)
        ]
        if known_times is not None:
            first_row.append(
                _plot_against_known_time(
                    analysis, pseudotime, known_times, trajectories, self.state.selected
                )
            )
        feature_rows: list[LayoutRow] = [
            [_plot_feature_curves(answer)],
            [ResultTable(answer.table, self._table_name, height=300)],
        ]
        has_known_axis = self.get_cache_inputs()[1] is not None
        return [*feature_rows, first_row] if has_known_axis else [first_row, *feature_rows]

    def list_next_steps(self) -> list[NextStep]:
        """Offer to follow up the leading feature, and a single selected sample as the root."""
        steps = suggest_leading_feature(self.answer)
        if len(self.state.selected) != 1 or self.state.selected[0] not in self.analysis.data.ids:
            return steps
        (root,) = self.state.selected
        return [
            *steps,
            NextStep(
                f"Start from {root}",
                lambda state: sample_actions.select_samples(state, ()).with_display(root=root),
            ),
        ]

    def build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Export the pseudotime and its features, if `belongs_in_report`."""
        tables = dict.fromkeys(["pseudotime", "features_along_pseudotime", "features_along_time"])
        if self.belongs_in_report:
            tables["pseudotime"] = self.answer.details["pseudotime"]
            tables[self._table_name] = drop_if_empty(self.answer.table)
        return tables

    @property
    def belongs_in_report(self) -> bool:
        """Whether there is a root or a known time, or no separated groups, which have no order."""
        return any(self.get_cache_inputs()) or not self.analysis.clustering.groups_.any()


def _list_trajectories(analysis: Analysis, times: pd.Series) -> list[np.ndarray]:
    """Return the row indices of each subject with repeated samples, sorted by `times`."""
    subject_codes = None if analysis.design.subject is None else analysis.design.subject_codes
    if subject_codes is None or len(subject_codes) > _MAX_TRAJECTORY_SAMPLES:
        return []
    order = np.argsort(times.to_numpy(float), kind="stable")[: times.count()]
    trajectories = (order[subject_codes[order] == subject] for subject in np.unique(subject_codes))
    return [rows for rows in trajectories if len(rows) > 1]


def _add_trajectories(
    chart: MapChart, trajectories: list[np.ndarray], subject_name: str | None
) -> None:
    if trajectories:
        points = chart.panels[0].points
        x, y = np.vstack([np.vstack([points[rows], [np.nan, np.nan]]) for rows in trajectories]).T
        line_style = {"color": GREY, "width": 1}
        chart.add_trace(
            0,
            chart.data[0]["type"],
            x=x,
            y=y,
            mode="lines",
            line=line_style,
            opacity=0.5,
            hoverinfo="skip",
        )
        chart.caption += f" A line joins the samples of each {subject_name} in order of time."


def _plot_pseudotime_map(
    analysis: Analysis,
    pseudotime: pd.Series,
    trajectories: list[np.ndarray],
    selected_ids: Collection[str],
) -> MapChart:
    caption = "Pseudotime is the distance along the data from the ringed sample, and no clock time."
    panel = build_layout_panel("", analysis)
    chart = MapChart(
        "Pseudotime on the map",
        caption,
        [panel],
        Colouring(pseudotime, is_continuous=True),
        selected_ids,
        height=400,
    )
    _add_trajectories(chart, trajectories, analysis.design.subject)
    chart.add_ring(0, panel.points[pseudotime.argmin()])
    return chart


def _plot_against_known_time(
    analysis: Analysis,
    pseudotime: pd.Series,
    known_times: pd.Series,
    trajectories: list[np.ndarray],
    selected_ids: Collection[str],
) -> MapChart:
    points = np.column_stack([known_times.to_numpy(float), pseudotime])
    panel = Panel("", points, analysis.data.ids, (str(known_times.name), "pseudotime"))
    caption = f"If the data moves with {known_times.name}, the points rise from left to right."
    chart = MapChart(
        f"Pseudotime against {known_times.name}",
        caption,
        [panel],
        selected_ids=selected_ids,
        height=400,
    )
    _add_trajectories(chart, trajectories, analysis.design.subject)
    return chart


def _plot_feature_curves(answer: Answer) -> Chart:
    curves, confirmed_count = answer.details["curves"], answer.table["confirmed"].sum()
    curves = curves.iloc[:, : confirmed_count or None]
    caption = "Each feature's smooth curve, in standard deviations, sorted by where it peaks."
    if not confirmed_count:
        caption += " None of these is confirmed."
    table = curves.T.iloc[np.argsort(curves.to_numpy().argmax(axis=0), kind="stable")]
    if pd.api.types.is_numeric_dtype(curves.index):
        table = table.rename(columns="{:g}".format)
    chart = plot_heatmap(
        f"Features along {curves.index.name}",
        caption,
        table,
        colour_bar_title="value (z)",
        limits=(-2, 2),
    )
    if pd.api.types.is_numeric_dtype(curves.index) and len(curves) > _MAX_DISCRETE_TIMES:
        chart.data[0] |= {"x": curves.index.to_numpy(), "xgap": 0}
        chart.layout["xaxis"] = {"automargin": True}
    chart.layout["xaxis"]["title"] = {"text": escape_label(curves.index.name)}
    return chart
