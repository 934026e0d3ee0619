"""Evaluation metrics of the map, and the warning about a possible batch effect."""

import streamlit as st

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime import session
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.sections.answers import show_next_steps
from grabmdm.plotting.embedding import score_points
from grabmdm.presenters.batch import BatchPresenter
from grabmdm.presenters.labels import suggest_matching_cluster_count
from grabmdm_core.clustering.metrics import METRIC_DESCRIPTIONS


def show_scores(analysis: Analysis, scores: dict[str, float] | None = None) -> None:
    """Show metrics in one row, with a button if the cluster count differs from the label's.

    Parameters
    ----------
    analysis : Analysis
    scores : dict of str to float, optional
        From `score_points`. The default is the scores of the layout.
    """
    if scores is None:
        scores = score_points(analysis)
    with st.container(horizontal=True, gap="small", vertical_alignment="center"):
        for name, value in scores.items():
            if name == "Rand index":  # the adjusted index is more informative; Compare has both
                continue
            description = METRIC_DESCRIPTIONS[name]
            if name != "trustworthiness":
                description += f" Here: {escape_markdown(analysis.describe_metrics())}."
            st.markdown(
                f"{name[0].upper()}{name[1:]} **{value:.2f}**", help=description, width="content"
            )
        if "accuracy" in scores:
            show_next_steps(suggest_matching_cluster_count(analysis))


def warn_of_read_errors(analysis: Analysis) -> None:
    """Warn of each uploaded table that could not be read.

    Parameters
    ----------
    analysis : Analysis
    """
    for sentence in analysis.data.describe_read_errors():
        st.warning(escape_markdown(f"{sentence} See the Data page."), icon=":material/warning:")


def warn_of_batches(analysis: Analysis) -> None:
    """Warn if an annotation looks like a batch effect.

    Parameters
    ----------
    analysis : Analysis
    """
    data = analysis.data
    if analysis.batch or set(data.metadata) <= set(data.design_choices.signal_names):
        return
    presenter = BatchPresenter(analysis, session.get_state())
    findings = presenter.list_findings("suspected", "confounded")
    if len(findings):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            text = f"Is it a batch? {'; '.join(findings['description'][:3])}."
            if "confounded" in set(findings["status"]):
                text += " It is confounded with what you study, so an adjustment would remove both."
            st.warning(escape_markdown(text), icon=":material/warning:")
            if "suspected" in set(findings["status"]):
                show_next_steps(presenter.list_next_steps()[:1])
