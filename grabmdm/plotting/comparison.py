"""Plots of the first paper's studies: accuracy over noise, and the theorems' rates."""

import pandas as pd

from grabmdm.plotting.chart import GREY, PALETTE, Chart, get_palette_colour
from grabmdm_core.studies.cases import BAYES_CEILING, FIGURE_NOISE_VARIANCES


def plot_accuracy_over_noise(results: pd.DataFrame, title: str) -> Chart:
    """Plot each method's mean accuracy against the noise variance, with its standard deviation.

    Parameters
    ----------
    results : DataFrame
        The rows of `reproduce` for one version of the study "noise" or "sketching".
    title : str

    Returns
    -------
    Chart
    """
    caption = (
        "Each line is the mean fraction of samples in the right cluster, on Setup 1 with the same "
        "noise in every view; chance is 1/3."
    )
    if results["std"].notna().any():
        caption += " Bars are ± one standard deviation."
    chart = Chart(title, caption, height=520)
    chart.set_axes(0, "noise variance", "accuracy")
    results = results.assign(variance=results["case"].map(FIGURE_NOISE_VARIANCES))
    for method_index, (method, rows) in enumerate(results.groupby("method", sort=False)):
        if not rows["count"].any():
            chart.caption += f" No result: {method}."
            continue
        rows = rows.sort_values("variance")
        colour, dash = get_palette_colour(method_index), "solid"
        if method == BAYES_CEILING:
            colour, dash = GREY, "dash"
            chart.caption += " The Bayes ceiling is a classifier that knows the true densities."
        chart.add_line(0, rows["variance"], rows["mean"], str(method), colour, dash=dash)
        chart.data[-1]["error_y"] = {"array": rows["std"].fillna(0).tolist(), "thickness": 1}
    return chart


def plot_robustness(table: pd.DataFrame) -> Chart:
    """Plot the effect of noise on the operator and on the distance scale h.

    Parameters
    ----------
    table : DataFrame
        With columns "SNR", "operator distance" and "h over clean h".

    Returns
    -------
    Chart
    """
    caption = (
        "As the signal-to-noise ratio grows, the noisy walk approaches the clean one (Theorem "
        "5.2) and h approaches its clean value (Proposition 5.3)."
    )
    chart = Chart(
        "Noise fades from the walk",
        caption,
        ["Noisy against clean operator", "The scale h"],
        height=430,
    )
    chart.set_axes(0, "signal-to-noise ratio", "operator norm of the difference", "xy")
    chart.add_band(0, table, "SNR", "operator distance", "measured", PALETTE[0])
    medians = table.groupby("SNR")["operator distance"].median()
    rate = 1 / medians.index + (100 * medians.index) ** -0.5
    chart.add_line(
        0,
        medians.index,
        rate * medians.iloc[-1] / rate[-1],
        "the theorem's rate",
        colour=GREY,
        mode="lines",
        dash="dash",
    )
    chart.set_axes(1, "signal-to-noise ratio", "h over its clean value", "xy")
    chart.add_band(1, table, "SNR", "h over clean h", "measured", PALETTE[0])
    chart.add_reference_line(1, "", y=1, colour=GREY)
    return chart


def plot_operator_limit(table: pd.DataFrame, sample_count: int) -> Chart:
    """Plot the convergence of one step of the walk to its limiting operator.

    Parameters
    ----------
    table : DataFrame
        With columns "n", "replication", "angle", "function", "limit", "estimate" and "error".
    sample_count : int
        The value of "n" whose curves the first panel shows.

    Returns
    -------
    Chart
    """
    caption = (
        "One step of the walk smooths a function on a circle. With more samples the result "
        "approaches the limiting operator's (Theorem 4.4)."
    )
    chart = Chart(
        "The walk approaches its limit",
        caption,
        [f"One step, with {sample_count:,} samples", "The largest error"],
        height=430,
    )
    first_replication = table[(table["n"] == sample_count) & (table["replication"] == 0)]
    chart.set_axes(0, "angle on the circle", "value")
    for name, colour, dash in (
        ("function", GREY, "dot"),
        ("limit", PALETTE[1], "solid"),
        ("estimate", PALETTE[0], "solid"),
    ):
        chart.add_line(
            0,
            first_replication["angle"],
            first_replication[name],
            name,
            colour,
            mode="lines",
            dash=dash,
        )
    errors = table.groupby(["n", "replication"])["error"].max().reset_index()
    chart.set_axes(1, "samples (n)", "largest error", "xy")
    chart.add_band(1, errors, "n", "error", "estimate", PALETTE[0])
    medians = errors.groupby("n")["error"].median()
    chart.add_line(
        1,
        medians.index,
        medians.iloc[0] * (medians.index / medians.index[0]) ** -0.5,
        "1 / √n",
        colour=GREY,
        mode="lines",
        dash="dash",
    )
    return chart
