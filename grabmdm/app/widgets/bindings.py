"""Bind Streamlit widgets to the analysis state, so that their values survive a page switch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.state.analysis_state import DATA_SETTINGS, SETTINGS, AnalysisState
from grabmdm.state.setting_actions import set_setting
from grabmdm_core.settings import Setting

_UNSET = object()
# Maps the current state and a widget's new value to the next state.
StateUpdate = Callable[[AnalysisState, Any], AnalysisState]


def bind_widget(
    widget: Callable[..., Any],
    label: str,
    key: str,
    value: Any,
    update_state: StateUpdate,
    /,
    is_undoable: bool = True,
    **widget_options: Any,
) -> Any:
    """Show a widget with `value`, and apply any change to the state before the next run.

    Parameters
    ----------
    widget : callable
        A Streamlit widget function, such as `st.selectbox`.
    label : str
    key : str
        The widget key.
    value : Any
        The current value, taken from the state.
    update_state : StateUpdate
        ``update_state(state, new_value)`` returns the next state.
    is_undoable : bool, default=True
        If False, the new value is stored as ``state.display[key]`` without an undo step, and
        `update_state` is not called.
    **widget_options
        Passed to `widget`.

    Returns
    -------
    Any
        `value`.
    """
    if st.session_state.get(key, _UNSET) != value:
        st.session_state[key] = value

    def handle_change() -> None:
        if is_undoable:
            session.apply_action(f"change “{label}”", update_state, st.session_state[key])
        else:
            session.begin_action().select_tab(key, st.session_state[key])

    widget(
        escape_markdown(label),
        key=key,
        on_change=handle_change,
        **_add_initial_value(widget, value, widget_options),
    )
    return value


def make_field_update(name: str) -> StateUpdate:
    """Return a state update that sets one field.

    Parameters
    ----------
    name : str
        A field of `AnalysisState`.

    Returns
    -------
    StateUpdate
    """
    return lambda state, value: replace(state, **{name: value})


def _add_initial_value(
    widget: Callable[..., Any], value: Any, widget_options: dict[str, Any]
) -> dict[str, Any]:
    """Return `widget_options` with `value` as the widget's default.

    A browser that misses the run which set the value shows the default, so the two must agree.
    """
    if widget in (st.selectbox, st.radio):
        index = None if value is None else list(widget_options["options"]).index(value)
        return {**widget_options, "index": index}
    if widget in (st.segmented_control, st.multiselect):
        return {**widget_options, "default": value}
    return {**widget_options, "value": value}


def _make_display_update(name: str) -> StateUpdate:
    return lambda state, value: state.with_display(**{name: value})


def show_choice(
    widget: Callable[..., Any],
    label: str,
    name: str,
    options: Sequence[Any] | Mapping[Any, str],
    default: Any = _UNSET,
    **widget_options: Any,
) -> Any:
    """Show a single-choice widget bound to ``state.display[name]``.

    Parameters
    ----------
    widget : callable
        A Streamlit widget function that takes `options`.
    label : str
    name : str
        The key in `state.display`, and the widget key.
    options : sequence or mapping
        The values, or a mapping from values to their labels.
    default : Any, optional
        Used if the stored value is absent or not in `options`. Defaults to the first option.
    **widget_options
        Passed to `widget`.

    Returns
    -------
    Any
        The chosen value.
    """
    values = list(options)
    stored_value = session.get_state().display.get(name, _UNSET)
    if stored_value in values:
        index = values.index(stored_value)
    elif default is _UNSET:
        index = 0
    else:
        index = values.index(default)
    value = values[index]
    if isinstance(options, Mapping):
        widget_options["format_func"] = lambda option: options.get(option, option)
    if widget == st.segmented_control:
        widget_options["required"] = True
    return bind_widget(
        widget, label, name, value, _make_display_update(name), options=values, **widget_options
    )


def show_multiselect(
    label: str, name: str, options: Sequence[str], default: Sequence[str], **widget_options: Any
) -> list[str]:
    """Show a multiselect bound to ``state.display[name]``.

    Parameters
    ----------
    label : str
    name : str
        The key in `state.display`, and the widget key.
    options : Sequence[str]
    default : Sequence[str]
        Used if no list is stored.
    **widget_options
        Passed to `st.multiselect`.

    Returns
    -------
    list[str]
        The chosen values. Stored values that are not in `options` are dropped.
    """
    stored_value = session.get_state().display.get(name)
    values = (
        [value for value in stored_value if value in options]
        if isinstance(stored_value, list)
        else list(default)
    )
    return bind_widget(
        st.multiselect,
        label,
        name,
        values,
        _make_display_update(name),
        options=options,
        select_all=False,
        **widget_options,
    )


def show_slider(
    label: str, name: str, values: Sequence[float], default: float, **widget_options: Any
) -> Any:
    """Show a slider over discrete values, bound to ``state.display[name]``.

    Parameters
    ----------
    label : str
    name : str
        The key in `state.display`, and the widget key.
    values : Sequence[float]
    default : float
    **widget_options
        Passed to `st.select_slider`.

    Returns
    -------
    Any
        The chosen element of `values`.
    """
    return show_choice(
        st.select_slider,
        label,
        name,
        {value: f"{value:,g}" for value in values},
        default,
        **widget_options,
    )


def show_toggle(label: str, name: str, **widget_options: Any) -> bool:
    """Show a toggle bound to ``state.display[name]``, off by default.

    Parameters
    ----------
    label : str
    name : str
        The key in `state.display`, and the widget key.
    **widget_options
        Passed to `bind_widget`.

    Returns
    -------
    bool
    """
    return bind_widget(
        st.toggle,
        label,
        name,
        session.get_state().display.get(name) is True,
        _make_display_update(name),
        **widget_options,
    )


def show_text_input(label: str, name: str, default: str, **widget_options: Any) -> str:
    """Show a text input bound to ``state.display[name]``.

    Parameters
    ----------
    label : str
    name : str
        The key in `state.display`, and the widget key.
    default : str

    Returns
    -------
    str
    """
    stored_value = session.get_state().display.get(name, default)
    return bind_widget(
        st.text_input,
        label,
        name,
        str(stored_value),
        _make_display_update(name),
        max_chars=200,
        **widget_options,
    )


def show_tabs(name: str, titles: Mapping[str, str], default: Any = _UNSET) -> str:
    """Show a tab selector, so that the caller computes only the chosen tab.

    Like a page switch, a tab switch adds no undo step.

    Parameters
    ----------
    name : str
        The key in `state.display`, and the widget key.
    titles : Mapping[str, str]
        The title of each tab, by key.
    default : str, optional
        Defaults to the first tab.

    Returns
    -------
    str
        The chosen key of `titles`.
    """
    widget_options: dict[str, Any] = {"label_visibility": "collapsed", "is_undoable": False}
    return show_choice(st.segmented_control, "Show", name, titles, default, **widget_options)


def _format_value(value: Any) -> str:
    labels = {"auto": "auto", "zscore": "z-score", True: "on", False: "off"}
    if isinstance(value, tuple):
        return "by view"
    return labels.get(value, str(value)) if isinstance(value, str | bool) else f"{value:,.6g}"


def show_declared_control(
    declaration: Setting,
    key: str,
    value: Any,
    update_state: StateUpdate,
    slider_stops: Sequence[float] = (),
    **widget_options: Any,
) -> Any:
    """Show the toggle, slider or select box that suits a setting's declaration.

    Parameters
    ----------
    declaration : Setting
    key : str
        The widget key.
    value : Any
        The current value. It is added to the options if absent.
    update_state : StateUpdate
        ``update_state(state, new_value)`` returns the next state.
    slider_stops : Sequence[float], optional
        If non-empty, the widget is a slider over the declared choices and these numbers.
    **widget_options
        Passed to `bind_widget`. `label` and `help` override the declaration's, and `names` maps
        values to their labels.

    Returns
    -------
    Any
        `value`.
    """
    label = widget_options.pop("label", declaration.label)
    widget_options.setdefault("help", declaration.help)
    if declaration.choices == (False, True):
        return bind_widget(st.toggle, label, key, value, update_state, **widget_options)
    numeric_stops = set(slider_stops)
    if slider_stops and isinstance(value, int | float):
        numeric_stops.add(value)
    stops = [*declaration.choices, *sorted(numeric_stops)]
    if value not in stops:
        stops.append(value)
    # The widget's options are labels, because the values have mixed types.
    labels = [widget_options.get("names", {}).get(stop) or _format_value(stop) for stop in stops]
    widget_options.pop("names", None)
    widget: Any = st.select_slider if slider_stops else st.selectbox
    bind_widget(
        widget,
        label,
        key,
        labels[stops.index(value)],
        lambda state, chosen_label: update_state(state, stops[labels.index(chosen_label)]),
        options=labels,
        **widget_options,
    )
    return value


def _make_setting_update(name: str) -> StateUpdate:
    return lambda state, value: set_setting(state, name, value)


def show_setting_control(
    name: str, slider_stops: Sequence[float] = (), **widget_options: Any
) -> Any:
    """Show the widget for a method setting.

    Parameters
    ----------
    name : str
        A key of `SETTINGS`.
    slider_stops : Sequence[float], optional
        See `show_declared_control`.
    **widget_options
        Passed to `show_declared_control`.

    Returns
    -------
    Any
        The setting's current value.
    """
    value = session.get_state().get_setting(name)
    return show_declared_control(
        SETTINGS[name],
        f"setting:{name}",
        value,
        _make_setting_update(name),
        slider_stops,
        **widget_options,
    )


def show_view_setting_control(
    name: str,
    values: Sequence[Any],
    view_index: int,
    slider_stops: Sequence[float] = (),
    **widget_options: Any,
) -> None:
    """Show the widget for one view's entry in a per-view setting.

    Parameters
    ----------
    name : str
        A key of `SETTINGS` or `DATA_SETTINGS`.
    values : sequence of length n_views
        The current value for each view.
    view_index : int
    slider_stops : Sequence[float], optional
        See `show_declared_control`.
    **widget_options
        Passed to `show_declared_control`.
    """
    is_method_setting = name in SETTINGS

    def update_view_value(state: AnalysisState, value: Any) -> AnalysisState:
        # After rapid changes, `state` is newer than the `values` that this run displayed.
        stored_value = state.get_setting(name) if is_method_setting else getattr(state, name)
        current_values = (
            stored_value
            if isinstance(stored_value, tuple) and len(stored_value) == len(values)
            else values
        )
        new_value = (
            value
            if value == "auto"
            else (*current_values[:view_index], value, *current_values[view_index + 1 :])
        )
        make_update = _make_setting_update if is_method_setting else make_field_update
        return make_update(name)(state, new_value)

    declaration = (SETTINGS | DATA_SETTINGS)[name]
    show_declared_control(
        declaration,
        f"{name}:{view_index}",
        values[view_index],
        update_view_value,
        slider_stops,
        **widget_options,
    )
