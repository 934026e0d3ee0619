"""The files that `grabmdm reproduce` writes: the summary, and the first paper's two figures."""

import html
import json

import pandas as pd
import plotly.io

from grabmdm.plotting.chart import Chart
from grabmdm.plotting.comparison import plot_accuracy_over_noise
from grabmdm_core.io.csv_writer import encode_csv
from grabmdm_core.studies.summary import describe_provenance, format_summary_markdown

_FIGURES_BY_STUDY = {
    "noise": ("figure-2.html", "Figure 2: accuracy as the noise grows"),
    "sketching": ("figure-3.html", "Figure 3: the published algorithm with and without a sketch"),
}
# An explicit list, because Plotly's default buttons include an upload of the figure to its cloud.
_PLOTLY_CONFIG = {
    "displaylogo": False,
    "modeBarButtons": [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
    "toImageButtonOptions": {"format": "svg"},
}


def _render_charts(charts: list[Chart]) -> str:
    """Render an HTML document that contains plotly.js, and so opens offline."""
    figures = [
        "<figure>"
        + plotly.io.to_html(
            json.loads(chart.to_json()),
            _PLOTLY_CONFIG,
            include_plotlyjs=chart_index == 0,
            full_html=False,
            default_height=f"{chart.layout['height']}px",
            validate=False,
            div_id=f"figure-{chart_index}",
        )
        + f"<figcaption>{html.escape(chart.caption)}</figcaption></figure>"
        for chart_index, chart in enumerate(charts)
    ]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f"<title>{html.escape(charts[0].title)}</title>"
        '<body style="font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2rem auto">'
        f"{''.join(figures)}</body></html>"
    )


def build_reproduction_files(summary: pd.DataFrame) -> dict[str, bytes]:
    """Encode the summary as Markdown and CSV, and render the figure of each study that has one.

    Parameters
    ----------
    summary : DataFrame
        The result of `reproduce`.

    Returns
    -------
    dict of str to bytes
        The content by file name. A figure's file has one chart for each version of grabmdm.
    """
    files = {
        "summary.md": format_summary_markdown(summary).encode(),
        "summary.csv": encode_csv(summary),
    }
    for study, (file_name, title) in _FIGURES_BY_STUDY.items():
        charts = []
        for _, results in summary[summary["study"] == study].groupby("version", sort=False):
            charts.append(plot_accuracy_over_noise(results, title))
            charts[-1].caption += f" {describe_provenance(results)}"
        if charts:
            files[file_name] = _render_charts(charts).encode()
    return files
