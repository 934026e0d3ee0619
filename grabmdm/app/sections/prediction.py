"""Predict classes or a number: the choice of target, cross-validation, then predictions."""

import streamlit as st

from grabmdm.analysis import predictions
from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import show_notes, show_table
from grabmdm.app.runtime.page import show_input_errors
from grabmdm.app.sections.answers import show_answer
from grabmdm.app.sections.design import show_design
from grabmdm.app.sections.new_samples import request_batches, request_new_samples
from grabmdm.app.widgets import bindings
from grabmdm.presenters.prediction import PredictionPresenter
from grabmdm_core import Dataset
from grabmdm_core.prediction.task import without_target


def show_target_controls(data: Dataset) -> None:
    """Show the controls that `TargetSelection.from_state` reads.

    Parameters
    ----------
    data : Dataset
    """
    targets = predictions.list_targets(data, session.get_state())
    prefix, _, name = bindings.show_choice(st.selectbox, "Predict", "target", targets).partition(
        ":"
    )
    if prefix == "view":
        feature = bindings.show_choice(
            st.selectbox, "Feature", "target_feature", *predictions.list_target_features(data, name)
        )
        if predictions.has_class_values(data, (name, feature)):
            bindings.show_toggle("Its values are classes", "target_classes")
    view_names = list(data.views)
    if len(view_names) < 2:
        return
    inputs = bindings.show_multiselect(
        "Inputs", "inputs", view_names, view_names, placeholder="all views"
    )
    if len(inputs) != 1:
        bindings.show_toggle(
            "Only from their GRAB-MDM embedding",
            "from_embedding",
            help="Use the diffusion axes alone, to see how much of the target the map holds. It "
            "is refitted inside each fold.",
        )


def show_prediction(data: Dataset) -> None:
    """Show the evaluation, and the predictions for new samples and for those without the target.

    Parameters
    ----------
    data : Dataset
    """
    state = session.get_state()
    analysis = predictions.UnfittedAnalysis(data, state.embedding_settings, state.batch_columns)
    presenter = PredictionPresenter(analysis, state)
    task = presenter.task
    show_design(task.design)
    with show_input_errors():
        show_answer(presenter, task.design)
    st.subheader("New samples", anchor=False)
    new_samples = request_new_samples(
        "New samples to predict, in all views or only some",
        without_target(data, presenter.selection.target),
    )
    if new_samples:
        assignment = predictions.inspect_new_batches(task, data, new_samples)
        new_samples = request_batches(assignment, new_samples)
    for table_name, description, samples, is_shown in (
        ("predictions", "The new samples", new_samples, bool(new_samples)),
        ("unlabelled_samples", f"Your samples without a {task.name}", None, task.target.hasnans),
    ):
        if not is_shown:
            continue
        table = predictions.predict_cancellably(task, samples)
        note = f"{description}, predicted from those with a known {task.name}."
        if flagged_count := table["flag"].astype(bool).sum():
            note += f" Flagged: {flagged_count:,} of {len(table):,}."
        show_notes([note])
        show_table(table, table_name)
