"""The control that selects the variable by which maps are coloured."""

import pandas as pd
import streamlit as st

from grabmdm.analysis.results import Analysis, describe_missing_views
from grabmdm.app.runtime import session
from grabmdm.app.widgets import bindings
from grabmdm.plotting.colouring import Colouring, build_cluster_colouring, build_group_colouring
from grabmdm.state.sample_actions import GROUPS_ANNOTATION

_MAX_LISTED_FEATURES = 2000


def colour_by_feature(view: str, feature: str) -> None:
    """Colour the maps by one feature, as an undoable action.

    Parameters
    ----------
    view : str
        The view's name.
    feature : str
        A column name of that view.
    """
    session.apply_action(
        f"colour by {feature}",
        lambda state: state.with_display(colour=f"view:{view}", feature=feature),
    )


def show_colour_control(analysis: Analysis) -> Colouring:
    """Show the "Colour by" menu, and return the chosen colouring.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    Colouring
    """
    groups = session.get_state().groups
    data = analysis.annotate_groups(groups)
    options = {f"annotation:{name}": str(name) for name in data.metadata} | {
        "cluster": "cluster (found)",
        "distortion": "distortion on the map",
    }
    if analysis.incomplete_mask.any():
        options["lacks"] = "missing views"
    if data.truth is not None:
        options |= {
            f"truth:{index}": f"true coordinate {index + 1}" for index in range(data.truth.shape[1])
        }
    options |= {f"view:{name}": f"a feature of {name}" for name in data.views}
    default = (
        f"annotation:{data.label or data.metadata.columns[0]}"
        if data.label or (data.truth is not None and data.metadata.shape[1])
        else "cluster"
    )
    kind, _, name = bindings.show_choice(
        st.selectbox, "Colour by", "colour", options, default, width=210
    ).partition(":")
    if kind == "cluster":
        return build_cluster_colouring(analysis.clustering.labels_, data.ids)
    if kind == "distortion":
        distortion = pd.Series(
            analysis.model.layout_distortion_, data.ids, name="neighbours drawn far away"
        )
        return Colouring(distortion, is_continuous=True)
    if kind == "lacks":
        reference = describe_missing_views(session.get_source_data())
        return Colouring(describe_missing_views(data), is_continuous=False, reference=reference)
    if kind == "annotation" and name == GROUPS_ANNOTATION and groups:
        return build_group_colouring(groups, data.ids)
    if kind == "annotation":
        return Colouring.from_annotation(data, name)
    if data.truth is not None and kind == "truth":
        return Colouring.from_values(data.truth[int(name)].rename(options[f"truth:{name}"]))
    columns = data.views[name].columns
    stored_feature = session.get_state().display.get("feature")
    listed_features = columns[:_MAX_LISTED_FEATURES].tolist()
    if isinstance(stored_feature, str) and stored_feature in columns[_MAX_LISTED_FEATURES:]:
        listed_features.append(stored_feature)
    is_truncated = len(columns) > _MAX_LISTED_FEATURES  # unlisted features can be typed
    feature = bindings.show_choice(
        st.selectbox,
        "Feature",
        "feature",
        listed_features,
        accept_new_options=is_truncated,
        width=170,
    )
    return Colouring(data.views[name][feature], is_continuous=True)
