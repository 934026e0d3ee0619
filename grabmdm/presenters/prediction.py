"""Presenter for the cross-validated prediction of classes or a number."""

from typing import Any, cast

import numpy as np
import pandas as pd

from grabmdm.analysis.lazy_attribute import LazyAttribute
from grabmdm.analysis.predictions import (
    TargetSelection,
    UnfittedAnalysis,
    choose_default_target,
    judge_cached_task,
    list_targets,
)
from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import GREY, PALETTE, Chart, escape_label
from grabmdm.plotting.heatmaps import plot_contingency_table
from grabmdm.presenters.base import InsightPresenter, LayoutRow, NextStep, ResultTable
from grabmdm.state import sample_actions
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.insight.answer import Answer
from grabmdm_core.prediction.scoring import CLASSIFIER_NAME, REGRESSOR_NAME
from grabmdm_core.prediction.task import PredictionTask


class PredictionPresenter(InsightPresenter):
    """Show how well classes or a number are predicted on held-out samples.

    Parameters
    ----------
    analysis : Analysis or UnfittedAnalysis
        Only its data and settings are used.
    state : AnalysisState
    """

    key, title = "predict", "Can the label be predicted?"
    part, position = None, 10
    refits_map = True

    def __init__(self, analysis: Analysis | UnfittedAnalysis, state: AnalysisState) -> None:
        super().__init__(cast(Analysis, analysis), state)
        self.selection = TargetSelection.from_state(analysis.data, state)

    @LazyAttribute
    def task(self) -> PredictionTask:
        """The task that `selection` describes."""
        return self.selection.build_task(self.analysis)

    def get_cache_inputs(self) -> Any:
        """Return the target and the inputs."""
        return self.selection

    def compute_answer(self) -> Answer:
        """Cross-validate the task."""
        return judge_cached_task(self.task)

    def build_rows(self) -> list[LayoutRow]:
        """Build the plots of known against predicted values and of the scores, and the tables."""
        answer, name = self.answer, self.task.name
        predictions = answer.details["predictions"]
        if self.task.is_numeric:
            chart = _plot_predicted_numbers(predictions, name)
            return [
                [chart, _plot_scores(answer.table, "R²", chart.layout["height"])],
                [
                    ResultTable(answer.table, "regression_scores"),
                    ResultTable(predictions, "held_out_predictions", height=300),
                ],
            ]
        chart = plot_contingency_table(
            "Known against predicted",
            "Each sample was predicted by a model that had not seen it. The diagonal is right.",
            answer.details["confusion"],
        )
        chart.layout["xaxis"]["title"]["text"] = escape_label(f"predicted {name}")
        chart.layout["yaxis"]["title"]["text"] = escape_label(f"known {name}")
        return [
            [chart, _plot_scores(answer.table, "balanced accuracy", chart.layout["height"])],
            [
                _plot_calibration(answer.details["calibration"]),
                ResultTable(predictions, "held_out_labels", height=300),
            ],
            [ResultTable(answer.table, "classifier_scores")],
        ]

    def list_next_steps(self) -> list[NextStep]:
        """Offer to adjust for a confounding batch, and to select the mispredicted samples."""
        steps, table = [], self.answer.details["predictions"]
        names = [name for name in self.task.design.batches if name not in self.analysis.batch]
        if "adjust for batch" in self.answer.next_steps and names:
            steps.append(
                NextStep(
                    f"Adjust for {format_list(names)}",
                    lambda state: state.with_batch_columns([*state.batch_columns, *names]),
                )
            )
        if self.task.is_numeric:
            is_wrong = ~table["known"].between(table["low"], table["high"])
            description = "outside their intervals"
        else:
            is_wrong, description = table["known"] != table[CLASSIFIER_NAME], "that it got wrong"
        if sample_ids := table["sample"][is_wrong].tolist():
            steps.append(
                NextStep(
                    f"Select the {format_count(len(sample_ids), 'sample')} {description}",
                    lambda state: sample_actions.select_samples(state, sample_ids),
                )
            )
        return steps

    @property
    def belongs_in_report(self) -> bool:
        """Whether the user has chosen a target, or the data has a label."""
        data = self.analysis.data
        is_chosen = self.state.display.get("target") in list(list_targets(data, self.state))
        return is_chosen or choose_default_target(data, self.state) is not None


def _plot_predicted_numbers(predictions: pd.DataFrame, target_name: str) -> Chart:
    caption = (
        "Each sample was predicted by a model that had not seen it. The diagonal is right, and "
        "should cross nine in ten intervals."
    )
    chart = Chart("Known against predicted", caption, height=360)
    chart.set_axes(0, f"known {target_name}", f"predicted {target_name}")
    limits = [predictions["known"].min(), predictions["known"].max()]
    chart.add_line(0, limits, limits, colour=GREY, mode="lines", dash="dot")
    predicted = predictions[REGRESSOR_NAME]
    chart.add_trace(
        0,
        "scatter",
        x=predictions["known"],
        y=predicted,
        mode="markers",
        text=list(map(escape_label, predictions["sample"])),
        marker={"color": PALETTE[0], "size": 5},
        error_y={
            "array": (predictions["high"] - predicted).tolist(),
            "arrayminus": (predicted - predictions["low"]).tolist(),
            "color": "rgba(128, 128, 128, 0.3)",
            "thickness": 1,
            "width": 0,
        },
    )
    return chart


def _plot_scores(scores: pd.DataFrame, metric: str, min_height: int) -> Chart:
    explanation = "It weighs each class alike." if metric != "R²" else "Guessing the mean gives 0."
    chart = Chart(
        "Beside each view alone and simple baselines",
        f"All get the same folds and prepared views, and are scored by {metric}. {explanation}",
        height=max(min_height, 90 + 22 * len(scores)),
    )
    chart.set_axes(
        0,
        metric,
        "",
        xaxis={"range": [0, 1.15], "tickvals": [0, 0.5, 1]},
        yaxis={"autorange": "reversed", "type": "category", "automargin": True},
    )
    chart.add_trace(
        0,
        "bar",
        x=scores[metric].clip(lower=0),
        y=list(map(escape_label, scores["model"])),
        orientation="h",
        text=[f"{score:.2f}" for score in scores[metric]],
        textposition="outside",
        hoverinfo="y+text",
        marker={"color": [PALETTE[0]] + [GREY] * (len(scores) - 1)},
    )
    return chart


def _plot_calibration(bins: pd.DataFrame) -> Chart:
    caption = "On the dashed line, predictions made with 80% confidence are right 80% of the time."
    chart = Chart("Can its confidence be trusted?", caption, height=320)
    axis_style = {"range": [0, 1.08], "tickformat": ".0%"}
    chart.set_axes(0, "confidence", "fraction correct", xaxis=axis_style, yaxis=axis_style)
    chart.add_line(0, [0, 1], [0, 1], colour=GREY, mode="lines", dash="dash")
    chart.add_trace(
        0,
        "scatter",
        x=bins["confidence"],
        y=bins["right"],
        mode="markers",
        hovertext=[format_count(count, "sample") for count in bins["samples"]],
        marker={
            "color": PALETTE[0],
            "size": 6 + 20 * np.sqrt(bins["samples"].to_numpy() / bins["samples"].sum()),
        },
    )
    return chart
