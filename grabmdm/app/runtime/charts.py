"""Render a chart on a page, and stream the frames of its animation to the browser."""

import secrets
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.components import mount_component
from grabmdm.app.runtime.progress_bar import hide_progress_bar
from grabmdm.plotting.animation import Animation
from grabmdm.plotting.chart import Chart
from grabmdm_core import InputError
from grabmdm_core.progress import limit_blas_threads

_BATCH_SECONDS = 0.3  # time budget for computing one batch of frames

# Receives the chart and a click or lasso event, as figure.js emits it.
PickHandler = Callable[[Chart, dict[str, Any]], None]


class _MountedChart(NamedTuple):
    chart: Chart
    on_pick: PickHandler | None
    animation: Animation | None


def _serialize_frame(chart: Chart) -> dict[str, Any]:
    return {
        "figure": chart.to_json(),
        "title": chart.title,
        "caption": chart.caption,
        "metrics": chart.metrics,
    }


# Streamlit retains the callback of every figure that it has rendered, so callbacks capture only
# `key` and look the chart up in the result cache.
def _handle_pick(key: str) -> None:
    event = st.session_state[key].get("pick")
    mounted = session.get_cached_results().get(key)
    if event and mounted and mounted.on_pick:
        mounted.on_pick(mounted.chart, event)


def _handle_seek(key: str) -> None:
    """Apply the slider stop at which the user left the animation."""
    stop = (st.session_state[key].get("seek") or {}).get("stop")
    if (
        (mounted := session.get_cached_results().get(key))
        and (animation := mounted.animation)
        and stop in animation.stops
    ):
        session.apply_action(
            f"change “{animation.label}”", animation.update_state, animation.stops[stop]
        )


def show_chart(
    chart: Chart, key: str, on_pick: PickHandler | None = None, animation: Animation | None = None
) -> None:
    """Render a chart, with playback controls if it is animated.

    Parameters
    ----------
    chart : Chart
        With `animation`, the frame at its current value.
    key : str
        Identifies the figure across script runs.
    on_pick : PickHandler, optional
        Called as ``on_pick(chart, event)`` after a click or a lasso selection.
    animation : Animation, optional
    """
    key = f"figure:{key}".replace("__", "_")
    if on_pick or animation:
        session.get_cached_results()[key] = _MountedChart(chart, on_pick, animation)
    data = {
        "key": key,
        "frame": _serialize_frame(chart),
        "height": chart.layout["height"],
        "windowFill": chart.window_fill,
        "animation": animation and animation.build_header(),
    }
    mount_component(
        "figure",
        "animation.js",
        "transition.js",
        "lasso.js",
        "figure.js",
        key=key,
        data=data,
        on_pick_change=partial(_handle_pick, key),
        on_seek_change=partial(_handle_seek, key),
    )
    if animation:
        with st.container(key="feed"):
            _load_frames(key)


@st.fragment
def _load_frames(key: str) -> None:
    """Send one batch of the frames that the browser requested. A user action interrupts it."""
    if not (
        (mounted := session.get_cached_results().get(key)) and (animation := mounted.animation)
    ):
        return
    request = st.session_state.get(f"feed:{key}", {}).get("request") or {}
    stops = [stop for stop in request.get("stops", ()) if stop in animation.stops]
    if request.get("key") != animation.key:  # the request is for a previous animation
        stops = []
    frames = {}
    deadline = time.monotonic() + _BATCH_SECONDS
    with hide_progress_bar(), limit_blas_threads():
        for stop in stops:
            try:
                frames[stop] = _serialize_frame(animation.build_frame(animation.stops[stop]))
            except InputError as error:
                blank_chart = Chart.create_blank(
                    "No map here", str(error), mounted.chart.layout["height"]
                )
                frames[stop] = _serialize_frame(blank_chart) | {"isBlank": True}
            if time.monotonic() > deadline:
                break
    # The random token makes the browser repeat its request after an interrupted run.
    data = {"key": animation.key, "frames": frames, "token": secrets.token_hex(4)}
    mount_component(
        "frame_loader",
        "frame_loader.js",
        key=f"feed:{key}",
        data=data,
        on_request_change=lambda: None,
    )
