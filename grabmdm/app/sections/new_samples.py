"""Upload new samples for out-of-sample extension or prediction."""

from dataclasses import replace

import streamlit as st

from grabmdm.analysis.new_samples import BatchAssignment, assign_batches
from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.sections.cards import show_cards
from grabmdm.app.sections.file_list import show_file_list
from grabmdm.app.sections.uploads import add_files, show_uploader
from grabmdm.app.widgets import bindings
from grabmdm.state.file_reading import bind_options, read_uploads
from grabmdm_core import Dataset


def request_new_samples(label: str, reference_data: Dataset) -> Dataset | None:
    """Show an uploader for new samples, and read its files.

    Parameters
    ----------
    label : str
        The uploader's label.
    reference_data : Dataset
        The dataset whose features and transforms the new files must match.

    Returns
    -------
    Dataset | None
        None until there are files that can be read.
    """
    show_uploader(
        label,
        "new",
        lambda files: add_files(files, field="new_files"),
        "Files with the same features as the views. They are read and transformed in the same way.",
    )
    state = session.get_state()
    show_file_list("new_files")
    if not state.new_files:
        return None
    features = {name: table.columns for name, table in reference_data.views.items()}
    read_result = session.memoize_result(
        "new samples",
        lambda: (
            state.new_files,
            state.new_options,
            state.match_near,
            features,
            reference_data.transformed,
        ),
        lambda: read_uploads(state, "new_files", reference_data),
    )
    session.amend_displayed(
        state, replace(state, new_options=bind_options(state.new_options, read_result))
    )
    show_cards(read_result, "new_options")
    return read_result.dataset


def request_batches(assignment: BatchAssignment, new_samples: Dataset) -> Dataset:
    """Show a menu for each column of batches that new samples lack.

    Parameters
    ----------
    assignment : BatchAssignment
    new_samples : Dataset

    Returns
    -------
    Dataset
        `new_samples` with the chosen batches.
    """
    batches = {}
    for column, options in assignment.options.items():
        # The first column has the key that saved analyses with one batch column use.
        is_first = column == session.get_state().batch_columns[0]
        batches[column] = bindings.show_choice(
            st.selectbox,
            f"Their {column}",
            "new_batch" if is_first else f"new_batch:{column}",
            options,
            width=260,
        )
    for caution in assignment.list_cautions(batches, "choose “one new batch”"):
        st.warning(escape_markdown(caution), icon=":material/warning:")
    return assign_batches(new_samples, batches)


def request_new_samples_with_batch(analysis: Analysis, label: str) -> Dataset | None:
    """Request new samples, and their batch if the analysis is batch-adjusted.

    Parameters
    ----------
    analysis : Analysis
    label : str
        The uploader's label.

    Returns
    -------
    Dataset | None
        None until there are files that can be read.
    """
    if not (new_samples := request_new_samples(label, analysis.data)):
        return None
    assignment = BatchAssignment.from_model(analysis.model, analysis.data, new_samples)
    return request_batches(assignment, new_samples)
