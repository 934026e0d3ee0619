"""The Lessons page: short interactive lessons, each with its own URL."""

from functools import partial
from typing import Any

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import show_download_button
from grabmdm.app.runtime.navigation import switch_page
from grabmdm.app.runtime.page import get_root_font_size, open_page
from grabmdm.app.widgets import bindings
from grabmdm.lessons import LESSONS
from grabmdm.lessons.glossary import GLOSSARY
from grabmdm.lessons.lesson import Handover, Lesson
from grabmdm.paths import get_notebook_path
from grabmdm.plotting.chart import WindowFill

_MIN_FIGURE_HEIGHT = 240  # pixels
_FOOTER_REM = 6  # the height of the question and the buttons
TITLES = {
    name: f"{number}\\. {lesson.title}" for number, (name, lesson) in enumerate(LESSONS.items(), 1)
}


def _show_lesson_controls(name: str, lesson: Lesson) -> tuple[str, dict[str, Any]]:
    """Show a slider for each control but the animated one; return its key and all values."""
    labels = {key: control.label for key, control in lesson.controls.items()}
    animated_control = next(iter(labels))
    values: dict[str, Any] = {}
    display = session.get_state().display
    if len(labels) > 1:
        animated_control = bindings.show_choice(st.selectbox, "Play", f"{name}_played", labels)
    for key, control in lesson.controls.items():
        stops = {stop: control.format_value(stop) for stop in control.stops}
        if key == animated_control:
            matching_stops = (stop for stop in stops if stop == display.get(f"{name}_{key}"))
            values[key] = next(matching_stops, control.default)
        else:
            fixed_stops = dict(list(stops.items())[control.start_stop_count :])
            values[key] = bindings.show_choice(
                st.select_slider, control.label, f"{name}_{key}", fixed_stops, control.default
            )
    if lesson.samples:
        default_sample, sample_ids = lesson.samples
        values["sample"] = (
            display[f"{name}_sample"]
            if display.get(f"{name}_sample") in sample_ids
            else default_sample
        )
    return animated_control, values


def _handle_sample_pick(name: str, animated_key: str, chart: Any, event: dict[str, Any]) -> None:
    """Make the clicked sample the lesson's sample, and rewind an animation that starts there."""
    if "point" in event and (sample := chart.get_sample_id(*event["point"])):
        changes = {f"{name}_sample": sample}
        if (control := LESSONS[name].controls[animated_key]).start_stop_count:
            changes[f"{name}_{animated_key}"] = control.stops[0]
        session.apply_action(f"choose {sample}", lambda state: state.with_display(**changes))


def _select_lesson(name: str) -> None:
    session.begin_action().select_tab("lesson", name)


def _show_lesson_footer(name: str, sample: str | None, handover: Handover | None) -> None:
    """Show Previous and Next, the answer, the exercise, and the button of `handover`."""
    names = list(LESSONS)
    lesson_index = names.index(name)
    for label, icon, target_index in (
        ("Previous", "arrow_back", lesson_index - 1),
        ("Next", "arrow_forward", lesson_index + 1),
    ):
        st.button(
            label,
            icon=f":material/{icon}:",
            type="primary" if target_index > lesson_index else "secondary",
            disabled=not 0 <= target_index < len(names),
            on_click=_select_lesson,
            args=(names[target_index % len(names)],),
        )
    popover = st.popover("Show the answer", key=f"answer:{name}", on_change="rerun")
    show_download_button(
        "Exercise", get_notebook_path(name).read_bytes, f"{name}.ipynb", help="A Jupyter notebook."
    )
    # animation.js sends the frame on screen to the server before a click on this key's button.
    if handover and st.button(handover.label, key="frame_action", icon=":material/open_in_new:"):
        session.apply_action("open the lesson's case", handover.build_state, name)
        switch_page(handover.page)
    if popover.open:  # the answer measures every frame, so it is written on request
        popover.markdown(LESSONS[name].build_answer(sample))


with open_page("Lessons", heading=""):
    with st.sidebar:
        name = bindings.show_choice(st.radio, "Lessons", "lesson", TITLES, is_undoable=False)
        # Store the choice, so that the URL names even the default lesson.
        session.get_analysis_session().select_tab("lesson", name)
        lesson = LESSONS[name]
        animated_control, values = _show_lesson_controls(name, lesson)
        bindings.show_toggle(
            "Large type", "large_type", is_undoable=False, help="For a projector, on every page."
        )
        with st.popover("Glossary", icon=":material/menu_book:"):
            st.markdown(
                "\n\n".join(f"**{term}.** {definition}" for term, definition in GLOSSARY.items())
            )
    st.container(key="claim").subheader(lesson.claim, anchor=False)
    st.markdown(lesson.text)
    scene = lesson.build_scene(**values)
    chart = lesson.build_frame(scene)
    font_size = get_root_font_size()
    chart.window_fill = WindowFill(_MIN_FIGURE_HEIGHT, bottom_margin=round(_FOOTER_REM * font_size))
    on_pick = partial(_handle_sample_pick, name, animated_control) if lesson.samples else None
    show_chart(chart, "lesson", on_pick, lesson.build_animation(name, animated_control, values))
    st.markdown(f"**Try it.** {lesson.question}")
    with st.container(horizontal=True, vertical_alignment="center"):
        _show_lesson_footer(name, values.get("sample"), scene.handover)
