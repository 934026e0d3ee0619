"""The `Lesson` record: a claim, its controls, and a figure that is computed on demand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import pandas as pd

from grabmdm.analysis.results import Analysis, apply_data_edits, load_source_data
from grabmdm.plotting.animation import Animation
from grabmdm.plotting.chart import Chart
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.progress import map_sequential

# Takes a control's key and, by keyword, values of other controls. See `Lesson.measure_frames`.
MeasureFrames = Callable[..., pd.DataFrame]


@dataclass(frozen=True)
class LessonControl:
    """A slider of a lesson.

    Attributes
    ----------
    label : str
    stops : sequence of float
        The values that it can take.
    default : float
    format_value : callable
        Returns the display text of a value.
    milliseconds : int
        Duration of each frame during playback.
    start_stop_count : int
        The number of leading stops whose figure does not depend on the other controls. They are
        offered only while this control is animated, and a click on a sample returns to the first.
    """

    label: str
    stops: Sequence[float]
    default: float
    format_value: Callable[[Any], str] = "{:,g}".format
    milliseconds: int = 650
    start_stop_count: int = 0


@dataclass(frozen=True)
class Handover:
    """The page and state that show a scene outside its lesson.

    Attributes
    ----------
    page : str
    display : mapping
        Every display value on which the page's figure depends, including its tab.
    state : AnalysisState or None
        The data and settings. None for a page that generates its data itself.
    subject : str
        What the button opens: "this", or "the map" if no page draws the scene's own figure.
    """

    page: str
    display: Mapping[str, Any]
    state: AnalysisState | None = None
    subject: str = "this"

    @property
    def label(self) -> str:
        """The text of the button."""
        return f"Open {self.subject} on {self.page.replace('_', ' ')}"

    def build_state(self, current_state: AnalysisState, lesson_name: str) -> AnalysisState:
        """Return the state to open `page` with. The data changes only if `state` is set.

        Parameters
        ----------
        current_state : AnalysisState
        lesson_name : str
            The key in `LESSONS`. That lesson's controls are retained, for the return to it.

        Returns
        -------
        AnalysisState
        """
        if self.state is None:
            return current_state.with_display(**self.display)
        controls = {
            key: value
            for key, value in current_state.display.items()
            if key.startswith((f"{lesson_name}_", "large_type"))
        }
        return self.state.with_display(lesson=lesson_name, **controls).with_display(**self.display)


@dataclass(frozen=True)
class Scene:
    """A lesson's figure at one setting of its controls.

    Attributes
    ----------
    chart : Chart
    metrics : mapping of str to float
        Measurements of the figure by name, shown under the chart.
    handover : Handover or None
    details : mapping of str to float
        Further measurements, which only the answer quotes.
    """

    chart: Chart
    metrics: Mapping[str, float]
    handover: Handover | None = None
    details: Mapping[str, float] = field(default_factory=dict)


@lru_cache(1024)
def _measure_scene(build_scene: Callable[..., Scene], **values: Any) -> dict[str, float]:
    scene = build_scene(**values)
    return {**scene.metrics, **scene.details}


@dataclass(frozen=True)
class Lesson:
    """The text, controls and figure of one lesson.

    Attributes
    ----------
    title : str
        Shown in the list of lessons.
    claim : str
        The heading, which the figure demonstrates.
    text, question : str
        Markdown.
    write_answer : callable
        Takes a `MeasureFrames`, and returns Markdown. Every result that it quotes comes from that
        argument, so it cannot differ from the figure's.
    controls : dict of str to LessonControl
        Keyed by parameter of `build_scene`. The first is animated by default.
    build_scene : callable
        Takes the value of each control by keyword, and returns a `Scene`.
    samples : tuple of (str, sequence of str) or None
        The default sample id and all valid ids, if a click chooses a sample. `build_scene` then
        also takes `sample`.
    metric_format : str
        The format specification of `Scene.metrics`.
    """

    title: str
    claim: str
    text: str
    question: str
    write_answer: Callable[[MeasureFrames], str]
    controls: dict[str, LessonControl]
    build_scene: Callable[..., Scene]
    samples: tuple[str, Sequence[str]] | None = None
    metric_format: str = ".2f"

    @property
    def default_values(self) -> dict[str, Any]:
        """The arguments of `build_scene` with which the lesson opens."""
        values: dict[str, Any] = {key: control.default for key, control in self.controls.items()}
        return values | ({"sample": self.samples[0]} if self.samples else {})

    def measure_frames(self, key: str, **values: Any) -> pd.DataFrame:
        """Measure the scene at every stop of one control.

        Parameters
        ----------
        key : str
            The key in `controls`.
        **values
            Other arguments of `build_scene`, where they differ from `default_values`.

        Returns
        -------
        DataFrame
            One row per stop, indexed by its value, with `Scene.metrics` and `Scene.details`.
        """
        stops = list(self.controls[key].stops)
        rows = map_sequential(
            lambda stop: _measure_scene(
                self.build_scene, **self.default_values | values | {key: stop}
            ),
            stops,
            "Measuring the frames",
        )
        return pd.DataFrame(rows, stops)

    def build_answer(self, sample: str | None = None) -> str:
        """Write the answer from the measurements of the frames.

        Parameters
        ----------
        sample : str, optional
            The id of the chosen sample, in a lesson with `samples`.

        Returns
        -------
        str
        """
        values = {} if sample is None else {"sample": sample}
        return self.write_answer(partial(self.measure_frames, **values))

    def build_frame(self, scene: Scene) -> Chart:
        """Add a scene's metrics to its chart, and disable dragging.

        Parameters
        ----------
        scene : Scene

        Returns
        -------
        Chart
            `scene.chart`, modified in place.
        """
        chart = scene.chart
        chart.metrics = {
            name[0].upper() + name[1:]: format(value, self.metric_format)
            for name, value in scene.metrics.items()
        }
        chart.layout |= {"dragmode": False, "meta": {"selects": bool(self.samples)}}
        return chart

    def build_animation(
        self, lesson_name: str, animated_key: str, values: Mapping[str, Any]
    ) -> Animation:
        """Build the animation over one control, with the others fixed.

        Parameters
        ----------
        lesson_name : str
            The key in `LESSONS`.
        animated_key : str
            The key in `controls`.
        values : mapping
            The current arguments of `build_scene`.

        Returns
        -------
        Animation
        """
        control = self.controls[animated_key]
        fixed_values = {key: value for key, value in values.items() if key != animated_key}

        def build_animation_frame(value: Any) -> Chart:
            return self.build_frame(self.build_scene(**fixed_values, **{animated_key: value}))

        def update_state(state: AnalysisState, value: Any) -> AnalysisState:
            return state.with_display(**{f"{lesson_name}_{animated_key}": value})

        return Animation(
            label=control.label,
            stops={control.format_value(stop): stop for stop in control.stops},
            value=values[animated_key],
            build_frame=build_animation_frame,
            update_state=update_state,
            inputs=(lesson_name, fixed_values),
            milliseconds=control.milliseconds,
        )


def analyse_state(state: AnalysisState) -> Analysis:
    """Load the data of a state, apply its edits and fit the model.

    Parameters
    ----------
    state : AnalysisState
        Its source must be a simulation or a sample data set.

    Returns
    -------
    Analysis
    """
    return Analysis.from_state(state, apply_data_edits(state, load_source_data(state, None)))


def build_explore_handover(
    state: AnalysisState, shows_layout: bool = False, subject: str = "this"
) -> Handover:
    """Build the hand-over to the figures of the Explore page.

    Parameters
    ----------
    state : AnalysisState
    shows_layout : bool
        Whether the page shows the layout, instead of diffusion axes 1 and 2.
    subject : str
        As in `Handover`.

    Returns
    -------
    Handover
    """
    display = {"explore_part": "figures", "explore_axis": 0 if shows_layout else 1}
    return Handover("Explore", display, state, subject)
