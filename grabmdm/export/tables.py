"""Result tables for export: embedding, clusters, eigenvalues, bandwidths and bandwidth scan."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from grabmdm.analysis.results import LAYOUT_AXES, Analysis, describe_missing_views
from grabmdm.presenters import PRESENTERS
from grabmdm.state.analysis_state import AnalysisState, SampleIds
from grabmdm_core.multiview.estimators import build_axis_names


def choose_number_format(values: pd.Series) -> str:
    """Choose a printf-style format that distinguishes the values of a column.

    Parameters
    ----------
    values : Series of float

    Returns
    -------
    str
        ``"%d"`` for integer values. Otherwise the ``%g`` format with the fewest significant digits,
        from 4 to 15, that keeps over 80% of the 500 smallest distinct values distinct.

    Examples
    --------
    >>> columns = [[0.5, 0.25], [1.00013, 1.00034], [20240115.0]]
    >>> [choose_number_format(pd.Series(column)) for column in columns]
    ['%.4g', '%.5g', '%d']
    """
    distinct_values = np.unique(values[np.isfinite(values)])[:500]
    if (
        not np.any(distinct_values % 1)
        and np.all(np.abs(distinct_values) < 1e15)
        and not np.isinf(values).any()
    ):
        return "%d"
    for digit_count in range(4, 15):
        number_format = f"%.{digit_count}g"
        if len({number_format % value for value in distinct_values}) > 0.8 * len(distinct_values):
            return number_format
    return "%.15g"


def build_axis_table(analysis: Analysis) -> pd.DataFrame:
    """Tabulate the diffusion coordinates.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    DataFrame of shape (n_samples, 1 + max(2, n_components))
        `sample_id` and the axes. If `n_components` is 1, axis 2 is included for plotting.
    """
    embedding = analysis.axes[:, : max(2, analysis.model.n_components_)]
    return pd.DataFrame(
        embedding, analysis.data.ids, build_axis_names(embedding.shape[1])
    ).reset_index(names="sample_id")


def build_embedding_table(analysis: Analysis) -> pd.DataFrame:
    """Tabulate the diffusion coordinates and the layout.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    DataFrame of shape (n_samples, 3 + max(2, n_components))
        The columns of `build_axis_table`, followed by the two layout coordinates.
    """
    table = build_axis_table(analysis)
    table[list(LAYOUT_AXES)] = analysis.model.layout_
    return table


def build_sample_table(analysis: Analysis, groups: Mapping[str, SampleIds]) -> pd.DataFrame:
    """Tabulate each sample's cluster, diffusion coordinates, layout coordinates and annotations.

    Parameters
    ----------
    analysis : Analysis
    groups : mapping of str to tuple of str
        The sample ids of each named group. The groups become one more annotation.

    Returns
    -------
    DataFrame with n_samples rows
        Clusters are numbered from 0. If any sample has a missing view, the column `lacks` names it.
        An annotation with the name of a result column gets the suffix " (yours)".
    """
    data = analysis.annotate_groups(groups)
    axis_count = max(3, analysis.model.n_components_)
    table = pd.DataFrame(analysis.axes[:, :axis_count], data.ids, build_axis_names(axis_count))
    table.insert(0, "cluster", analysis.clustering.labels_)
    table[list(LAYOUT_AXES)] = analysis.model.layout_
    if analysis.incomplete_mask.any():
        table["lacks"] = describe_missing_views(data)
    annotations = data.metadata.rename(
        columns=lambda name: f"{name} (yours)" if name in (*table, "sample_id") else name
    )
    return pd.concat([table, annotations], axis=1).reset_index(names="sample_id")


def _build_view_embedding_table(analysis: Analysis) -> pd.DataFrame:
    """Tabulate the diffusion coordinates of each view.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    DataFrame of shape (n_samples, 1 + n_views * n_components)
        `sample_id` and each view's axes, with NaN where the view is missing for a sample.
    """
    model = analysis.model
    columns = [
        f"{view}, {axis}"
        for view in model.view_names_
        for axis in build_axis_names(model.n_components_)
    ]
    table = pd.DataFrame(model.joint_embedding_, analysis.data.ids, columns)
    presence_mask = np.repeat(model.presence_.to_numpy(), model.n_components_, axis=1)
    return table.where(presence_mask).reset_index(names="sample_id")


def build_eigenvalue_table(analysis: Analysis) -> pd.DataFrame:
    """Tabulate the eigenvalue of each axis.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    DataFrame of shape (n_eigenvalues, 2)
        `axis` and `eigenvalue`. Axis 0 is the trivial eigenvector.
    """
    eigenvalues = analysis.model.eigenvalues_
    return pd.DataFrame({"axis": np.arange(len(eigenvalues)), "eigenvalue": eigenvalues})


def build_bandwidth_table(analysis: Analysis) -> pd.DataFrame:
    """Tabulate the kernel bandwidth of each view.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    DataFrame with n_views rows
        For local bandwidths, their median and the view's weight. For a global bandwidth, ε with
        its scale h, percentile ω and scale factor c.
    """
    model, fit = analysis.model, analysis.fit
    columns: dict[str, object] = {
        "median bandwidth (ε)": model.bandwidths_,
        "weight in the joint distances": fit.geometry.joint_weights,
    }
    if model.c_:
        columns = {
            "bandwidth (ε)": model.bandwidths_,
            "scale (h)": fit.spectrum.kernels.distance_scales,
            "percentile (ω)": model.percentiles_,
            "scale factor (c)": model.c_,
        }
    return pd.DataFrame({"view": model.view_names_, **columns})


def _build_bandwidth_scan_table(analysis: Analysis) -> pd.DataFrame | None:
    """Tabulate the spectral stability of each scale factor c in the bandwidth scan.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    DataFrame of shape (n_grid_points, 4) or None
        None if c was not selected by a scan.
    """
    scan, selection = analysis.fit.search.scan, analysis.fit.search.selection
    if scan is None or selection is None:
        return None
    return pd.DataFrame(
        {
            "c": scan.grid,
            "grid points within delta": selection.stable_set_sizes,
            "collapsed": scan.collapsed_mask,
            "distance to the next": np.append(np.diagonal(scan.distances, 1), np.nan),
        }
    )


def build_all_tables(analysis: Analysis, state: AnalysisState) -> dict[str, pd.DataFrame | None]:
    """Build every exported table, including those of the insight presenters.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState

    Returns
    -------
    dict of str to DataFrame or None
        The tables by name. None for a table that does not apply to `analysis`.
    """
    tables = {
        "embedding": build_embedding_table(analysis),
        "clusters": build_sample_table(analysis, state.groups),
        "view_embeddings": _build_view_embedding_table(analysis),
        "eigenvalues": build_eigenvalue_table(analysis),
        "bandwidths": build_bandwidth_table(analysis),
        "bandwidth_stability": _build_bandwidth_scan_table(analysis),
    }
    for presenter_class in PRESENTERS.values():
        tables |= presenter_class(analysis, state).build_tables()
    return tables


def build_result_tables(analysis: Analysis, state: AnalysisState) -> dict[str, pd.DataFrame]:
    """Build the exported tables that apply to `analysis`.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState

    Returns
    -------
    dict of str to DataFrame
        The tables by name.
    """
    tables = build_all_tables(analysis, state)
    return {name: table for name, table in tables.items() if table is not None}
