"""Animation of the map over the noise level, the bandwidth or the diffusion time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes

from grabmdm.analysis.results import Analysis, apply_data_edits, load_source_data
from grabmdm.plotting.animation import Animation, align_axis_signs
from grabmdm.plotting.bandwidth import get_bandwidth_scan
from grabmdm.plotting.colouring import Colouring, build_cluster_colouring
from grabmdm.plotting.embedding import build_layout_panel, build_marked_panel
from grabmdm.plotting.maps import MapChart
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.state.setting_actions import set_setting
from grabmdm_core import Dataset, InputError
from grabmdm_core.clustering.metrics import compute_metrics
from grabmdm_core.datasets.simulators import SIMULATIONS
from grabmdm_core.embedding.bandwidths import Local

_MAX_POINTS = 1500  # so that a frame renders in under 0.1 s
_HEIGHT = 380
_CAPTIONS = {
    "noise": "Press Play, or drag. What the views share outlasts much noise, and then dissolves.",
    "bandwidth": "Press Play, or drag. Structure that holds over a wide range can be trusted.",
    "time": (
        "Press Play, or drag. Each step shrinks an axis by its eigenvalue, so the weaker "
        "fade first."
    ),
}


@dataclass(frozen=True)
class AnimatedParameter:
    """The parameter that an animation varies.

    Attributes
    ----------
    label : str
    stops : sequence of float
        The slider's values, ascending.
    value : float
        The current value, which need not be in `stops`.
    update_state : callable
        Takes a state and a value, and returns the state with that value.
    automatic_value : float or None
        What the setting "auto" resolves to, if the parameter has one. It is always a stop.
    """

    label: str
    stops: Sequence[float]
    value: float
    update_state: Callable[[AnalysisState, float], AnalysisState]
    automatic_value: float | None = None

    def label_stops(self) -> dict[str, float]:
        """Return `stops`, `value` and `automatic_value` in ascending order, by display text."""
        stops = {f"{stop:.3g}": stop for stop in [*self.stops, self.value]}
        if self.automatic_value is not None:
            stops = {text: stop for text, stop in stops.items() if stop != self.automatic_value}
            stops[f"{self.automatic_value:.3g} (auto)"] = self.automatic_value
        return dict(sorted(stops.items(), key=lambda stop: stop[1]))


def list_animated_parameters(state: AnalysisState) -> dict[str, str]:
    """List the parameters that `animate_map` can vary.

    Parameters
    ----------
    state : AnalysisState

    Returns
    -------
    dict of str to str
        Display text by parameter name.
    """
    bandwidth_label = "scale factor (c)" if state.is_published else "neighbours"
    return {"noise": "noise", "bandwidth": bandwidth_label, "time": "diffusion time (t)"}


def _build_noise_parameter(state: AnalysisState, view_count: int) -> AnimatedParameter:
    """Vary the noise of the noisiest view; the other views keep their ratios to it."""
    field_name = "noise" if state.source_kind == "simulation" else "added_noise"
    levels = np.array([*getattr(state, field_name), *[0.0] * view_count][:view_count])
    ratios = np.round(levels / levels.max(), 2) if levels.any() else np.ones(view_count)

    def set_noise_level(current_state: AnalysisState, level: float) -> AnalysisState:
        scaled_levels = tuple(np.round(level * ratios, 8).tolist())
        new_levels = getattr(state, field_name) if level == levels.max() else scaled_levels
        changes: dict[str, Any] = {field_name: new_levels}
        return replace(current_state, **changes)

    stops: Sequence[float]
    if state.source_kind == "simulation":
        max_noise = SIMULATIONS[state.data].max_noise
        label = "Noise variance"
        stops = [float(f"{level:.2g}") for level in np.geomspace(max_noise / 200, max_noise, 12)]
        stops = sorted({*stops, float(max(SIMULATIONS[state.data].noise))})  # the initial level
    else:
        label = "Added noise"
        stops = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3)
    return AnimatedParameter(label, stops, float(levels.max()), set_noise_level)


def _find_automatic_bandwidth(analysis: Analysis) -> float | None:
    """Return the neighbours or the c that "auto" selects, even if the analysis fixes them."""
    fit = analysis.fit
    if isinstance(fit.kernel, Local):
        kernel, _ = Local().fit(fit.geometry, fit.method.walk, fit.method.seed)
        return kernel.neighbours
    try:
        _, selection, _ = get_bandwidth_scan(fit, analysis.settings)
    except InputError:
        return None
    return selection.c if selection else None


def _build_parameter(name: str, state: AnalysisState, analysis: Analysis) -> AnimatedParameter:
    if name == "noise":
        return _build_noise_parameter(state, len(analysis.fit.view_names))
    if name == "time":
        setting_name, label = "diffusion_time", "Diffusion time (t)"
        stops = [0, 0.5, 1, 2, 3, 5, 8, 12, 20]
    elif state.is_published:
        setting_name, label = "c", "Scale factor (c)"
        stops = [0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 5]
    else:
        setting_name, label = "neighbours", "Neighbours"
        neighbour_counts = (3, 5, 7, 10, 15, 20, 30, 50, 100)
        stops = [count for count in neighbour_counts if count <= len(analysis.data) / 2]
    automatic_value = None if name == "time" else _find_automatic_bandwidth(analysis)
    setting = state.get_setting(setting_name)
    value = getattr(analysis.fit.kernel, setting_name) if setting == "auto" else setting

    def update_state(current_state: AnalysisState, stop: float) -> AnalysisState:
        return set_setting(current_state, setting_name, "auto" if stop == automatic_value else stop)

    return AnimatedParameter(label, stops, value, update_state, automatic_value)


def animate_map(
    parameter_name: str,
    state: AnalysisState,
    source_data: Dataset,
    analysis: Analysis,
    colouring: Colouring,
    as_layout: bool,
) -> tuple[MapChart, Animation]:
    """Animate the map over one parameter.

    Parameters
    ----------
    parameter_name : {"noise", "bandwidth", "time"}
    state : AnalysisState
    source_data : Dataset
        The data before exclusions and added noise.
    analysis : Analysis
        The analysis of `state`.
    colouring : Colouring
        A colouring by cluster is recomputed for each frame.
    as_layout : bool
        Plot the layout instead of the first two axes. Ignored for "time".

    Returns
    -------
    chart : MapChart
        The frame at the parameter's current value.
    animation : Animation
    """
    parameter = _build_parameter(parameter_name, state, analysis)
    as_layout = as_layout and parameter_name != "time"

    def compute_frame_analysis(value: float) -> Analysis:
        if value == parameter.value:
            return analysis
        frame_state = parameter.update_state(state, value)
        has_new_noise = frame_state.noise != state.noise
        data = load_source_data(frame_state, None) if has_new_noise else source_data
        return Analysis.from_state(frame_state, apply_data_edits(frame_state, data))

    # Every frame is aligned to this reference, so that points move little between frames.
    @cache
    def compute_reference_analysis() -> Analysis:
        stop_index = 0 if parameter_name == "time" else len(parameter.stops) // 2
        return compute_frame_analysis(parameter.stops[stop_index])

    def build_frame(value: float) -> MapChart:
        frame_analysis = compute_frame_analysis(value)
        if as_layout:
            panel = build_layout_panel("", frame_analysis)
        else:
            panel = build_marked_panel("", frame_analysis.axes, frame_analysis)
        try:
            reference = compute_reference_analysis()
            reference_points = reference.model.layout_ if as_layout else reference.axes[:, :2]
        except InputError:
            reference_points = panel.points
        points = align_axis_signs(panel.points, reference_points)
        if as_layout and not frame_analysis.model.layout_is_axes_:
            centred_reference = reference_points - reference_points.mean(axis=0)
            points = points @ orthogonal_procrustes(points, centred_reference)[0]
        frame_colouring = colouring
        if colouring.values.name == "cluster":
            frame_colouring = build_cluster_colouring(
                frame_analysis.clustering.labels_, frame_analysis.data.ids
            )
        chart = MapChart(
            "The map" if as_layout else "The first two diffusion axes",
            _CAPTIONS[parameter_name],
            [replace(panel, points=points, has_group_labels=False)],
            colouring=frame_colouring,
            selected_ids=state.selected,
            height=_HEIGHT,
            max_points=_MAX_POINTS,
        )
        if parameter_name == "time":
            limits = [1.05 * reference_points.min(axis=0), 1.05 * reference_points.max(axis=0)]
            chart.fix_ranges(0, *np.transpose(limits))
        clusters = frame_analysis.clustering.labels_ if frame_analysis.data.label else None
        metrics = compute_metrics(frame_analysis.data, points, clusters)
        chart.metrics = {
            metric_name.capitalize(): f"{score:.2f}"
            for metric_name, score in list(metrics.items())[:1]
        }
        return chart

    # A fixed sentinel value makes the record independent of the parameter's current value.
    state_record = parameter.update_state(state, parameter.stops[-1] + 1).to_record()
    animation = Animation(
        label=parameter.label,
        stops=parameter.label_stops(),
        value=parameter.value,
        build_frame=build_frame,
        update_state=parameter.update_state,
        inputs=(state_record, state.files, colouring.values.name),
    )
    return build_frame(parameter.value), animation
