"""Formatting of the result of `reproduce` as Markdown tables."""

import pandas as pd

from grabmdm_core import __version__
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.studies.reproduction import UNRECORDED_VERSION


def _format_significant(value: float, digit_count: int) -> str:
    return f"{float(f'{value:.{digit_count}g}'):g}"  # 360, not 3.6e+02


def _format_cell(row: pd.Series, replication_count: int) -> str:
    if not row["count"]:
        return "failed"
    if "error" in row["measure"] or "angle" in row["measure"]:
        cell = f"{_format_significant(row['mean'], 2)} ± {_format_significant(row['std'], 1)}"
    else:
        cell = f"{row['mean']:.2f} ± {row['std']:.2f}"
    cell = cell.removesuffix(" ± nan")
    if row["count"] < replication_count:
        cell += f", n = {row['count']}"
    return cell if pd.isna(row["paper"]) else f"{cell} ({row['paper']:.2f})"


def _describe_version(version: str) -> str:
    if version == UNRECORDED_VERSION:
        return "a grabmdm that did not record its version"
    return f"grabmdm {version}"


def describe_provenance(results: pd.DataFrame) -> str:
    """State the number of replications and the version behind some results.

    Parameters
    ----------
    results : DataFrame
        Rows of the result of `reproduce` that have one version.

    Returns
    -------
    str
    """
    replications = format_count(int(results["count"].max()), "replication")
    return f"{replications}, computed by {_describe_version(results['version'].iloc[0])}."


def describe_other_versions(summary: pd.DataFrame) -> str:
    """Return a warning if other versions of grabmdm computed some results, or else "".

    Parameters
    ----------
    summary : DataFrame
        The result of `reproduce`.

    Returns
    -------
    str
    """
    versions = [version for version in summary["version"].unique() if version != __version__]
    if not versions:
        return ""
    return (
        f"This is grabmdm {__version__}, but some saved replications are from "
        f"{format_list(map(_describe_version, versions))}. Each version is summarised "
        "separately; --rerun-other-versions replaces those replications."
    )


def format_summary_markdown(summary: pd.DataFrame) -> str:
    """Format one Markdown table per study, measure and version.

    Parameters
    ----------
    summary : DataFrame
        The result of `reproduce`.

    Returns
    -------
    str
        Each cell has the mean ± standard deviation, and the published value in parentheses.
    """
    sections = [
        "# Reproduction\n\nA cell is the mean ± standard deviation over the replications, with "
        "their number n if it has fewer than its table. The paper's value is in parentheses.\n"
    ]
    if warning := describe_other_versions(summary):
        sections.append(f"**Warning.** {warning}\n")
    groups = summary.groupby(["study", "measure", "version"], sort=False)
    for (study, measure, _), results in groups:
        texts = results.apply(_format_cell, axis=1, replication_count=results["count"].max())
        cells = results.assign(cell=texts).pivot(index="case", columns="method", values="cell")
        cells = cells.loc[results["case"].unique(), results["method"].unique()].fillna("")
        rows = [["case", *cells], ["---"] * (1 + cells.shape[1]), *cells.itertuples(name=None)]
        sections.append(
            f"## {str(study).capitalize()}: {measure}\n\n{describe_provenance(results)}\n\n"
            + "".join(f"| {' | '.join(row)} |\n" for row in rows)
        )
    return "\n".join(sections)
