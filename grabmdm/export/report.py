"""The self-contained HTML report, rendered from the Jinja template report.html."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from plotly.offline import get_plotlyjs

from grabmdm.analysis.results import Analysis
from grabmdm.export.methods import format_methods_text
from grabmdm.export.python_script import format_python_script
from grabmdm.export.tables import build_bandwidth_table, choose_number_format
from grabmdm.plotting import bandwidth, clusters, embedding, presence, spectrum
from grabmdm.plotting.chart import Chart
from grabmdm.plotting.colouring import build_group_colouring, get_default_colouring
from grabmdm.plotting.scale_factor_picker import plot_scale_factor_picker
from grabmdm.presenters import PRESENTERS
from grabmdm.presenters.base import InsightPresenter
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import InputError
from grabmdm_core.errors import format_list

_MAX_TABLE_ROWS = 15
_MAX_ROWS_PER_GROUP = 3
# A paragraph, a figure, or a dict for a note, code or a table (see report.html). None is omitted.
_ReportPart = str | Chart | dict[str, Any] | None


def _build_table_part(table: pd.DataFrame, title: str = "") -> _ReportPart:
    """Format the first rows of `table`, or of each group if it lists features by group."""
    if "group" in table and "feature" in table:
        preview = table.groupby("group", sort=False).head(_MAX_ROWS_PER_GROUP)
        preview = preview[: 2 * _MAX_TABLE_ROWS]
    else:
        preview = table[:_MAX_TABLE_ROWS]
    rows = list(zip(*(_format_column(column) for _, column in preview.items())))
    return {"title": title, "columns": list(table), "rows": rows, "total": len(table)}


def _format_column(column: pd.Series) -> pd.Series:
    """Format floats as text, and replace missing values by empty strings."""
    if column.dtype.kind == "f":
        number_format = choose_number_format(column)
        column = column.map(lambda value: number_format % value, na_action="ignore")
    return column.astype(object).where(column.notna(), "")


def _build_note_parts(notes: Iterable[str]) -> list[_ReportPart]:
    return [{"note": note} for note in notes]


def _build_answer_parts(presenter: InsightPresenter) -> list[_ReportPart]:
    try:
        answer = presenter.answer
    except InputError as error:
        return [f"Not checked. {error}"]
    layout_rows = presenter.build_rows() if len(answer.table) else []
    parts = [
        element if isinstance(element, Chart) else _build_table_part(element.rows, element.title)
        for layout_row in layout_rows
        for element in layout_row
    ]
    return [answer.sentence, *_build_note_parts(answer.notes), *parts]


def _describe_scores(analysis: Analysis) -> str:
    """Return the scores of the clusters and of the layout, each with what it is measured on."""
    scores = embedding.score_points(analysis)
    trustworthiness = scores.pop("trustworthiness", None)
    sentences = []
    if scores:
        values = ", ".join(f"{name} {value:.2f}" for name, value in scores.items())
        sentences.append(f"{analysis.describe_metrics()}: {values}.")
    if trustworthiness is not None:
        sentences.append(
            f"This map, against the true coordinates: trustworthiness {trustworthiness:.2f}."
        )
    return " ".join(sentences)


def _build_group_parts(analysis: Analysis, state: AnalysisState) -> list[_ReportPart]:
    """Return the map coloured by the user's groups, and a table of them."""
    if not state.groups:
        return []
    ids = analysis.data.ids
    chart = embedding.plot_single_map(analysis, build_group_colouring(state.groups, ids))
    member_ids = [ids[ids.isin(members)] for members in state.groups.values()]
    table = pd.DataFrame(
        {
            "group": list(state.groups),
            "samples": list(map(len, member_ids)),
            "ids": list(map(format_list, member_ids)),
        }
    )
    return [chart, _build_table_part(table)]


def render_report(analysis: Analysis, state: AnalysisState) -> str:
    """Render the figures, the insight answers and the methods as one HTML document.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState

    Returns
    -------
    str
        The document, with Plotly embedded and the user's text escaped.
    """
    fit, model = analysis.fit, analysis.model
    colouring = get_default_colouring(analysis)
    presenters = [presenter_class(analysis, state) for presenter_class in PRESENTERS.values()]
    sections: dict[str, list[_ReportPart]] = {
        "The map": [
            *analysis.data.describe_read_errors(),
            embedding.plot_layout(analysis, colouring),
            model.layout_reason_,
            analysis.clustering.reason_,
            *model.cautions_,
            _describe_scores(analysis),
        ],
        "Your groups": _build_group_parts(analysis, state),
        "The diffusion axes": [embedding.plot_all_embeddings(analysis, colouring)],
        "The clusters": [clusters.plot_cluster_tree(analysis)],
        "Missing views": [presence.plot_presence_patterns(analysis.data)],
        **{
            presenter.heading: _build_answer_parts(presenter)
            for presenter in presenters
            if presenter.belongs_in_report
        },
        "How the data was read and prepared": _build_note_parts(
            [*analysis.data.notes, *model.notes_[1:]]
        ),
        "Bandwidths and spectrum": [
            model.reason_,
            _build_table_part(build_bandwidth_table(analysis)),
            bandwidth.plot_distances(fit),
            plot_scale_factor_picker(analysis, analysis.settings) if fit.search.scan else None,
            bandwidth.plot_stability(fit, analysis.settings) if fit.search.scan else None,
            spectrum.plot_scree(fit),
        ],
        "Methods": [
            *format_methods_text(analysis, state).splitlines(),
            {"code": format_python_script(state)},
        ],
    }
    template_source = Path(__file__).with_suffix(".html").read_text("utf-8")
    # StrictUndefined raises on an unknown variable or attribute, which would otherwise be blank.
    template = jinja2.Template(
        template_source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return template.render(
        title=analysis.data.name,
        plotly_js=get_plotlyjs(),
        sections={heading: list(filter(None, parts)) for heading, parts in sections.items()},
    )
