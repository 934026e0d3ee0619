"""`analyse_views`: from files, tables or annotated data to an `Analysis`, in one call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from grabmdm.analysis.inputs import load_dataset
from grabmdm.analysis.results import Analysis
from grabmdm_core import GRABMDM, Dataset, InputError
from grabmdm_core.errors import format_list
from grabmdm_core.settings import ClusteringSettings, copy_validated_settings
from grabmdm_core.validation.views import validate_views


def analyse_views(
    data: Any,
    label: Any = None,
    subject: Any = None,
    batch: Any = None,
    time: Any = None,
    n_clusters: int | str = "auto",
    *,
    covariates: Any = None,
    **parameters: Any,
) -> Analysis:
    """Fit a multi-view diffusion map, and return the analysis that the app would show.

    Each role is the name of an annotation, or one value per sample; a Series is matched by id.
    None leaves the role to be inferred, and "" declares that there is none.

    Parameters
    ----------
    data : paths, DataFrames, arrays, Dataset, AnnData or MuData
    label : str or array-like, optional
        The known classes. They play no part in the map.
    subject : str or array-like, optional
        The unit that was sampled repeatedly.
    batch : str, array-like, list of str or DataFrame, optional
        Batches, drifts or subjects whose effects are removed before the fit.
    time : str or array-like, optional
        The time of each visit, or the order of a series.
    n_clusters : int or "auto", default="auto"
    covariates : str, array-like, list of str or DataFrame, optional
        What tests allow for, instead of the detected batches. The map does not change.
    **parameters
        Parameters of `GRABMDM`, such as `view_weights`.

    Returns
    -------
    Analysis

    Raises
    ------
    InputError
        If the data, a role or a parameter is invalid.

    Examples
    --------
    >>> from grabmdm_core import simulate
    >>> analysis = analyse_views(simulate("clusters-gaussian", n=90), n_clusters=3)
    >>> analysis.design.describe()
    '90 independent samples.'
    >>> analysis.cluster_labels.nunique()
    3
    """
    valid_names = GRABMDM().get_params()
    if unknown_names := [name for name in parameters if name not in valid_names]:
        raise InputError(
            f"There is no parameter {format_list(unknown_names)}. "
            f"Use {format_list(valid_names, len(valid_names))}."
        )
    copy_validated_settings(ClusteringSettings, ClusteringSettings(n_clusters))
    dataset, batch_names = assign_roles(load_dataset(data), label, subject, batch, time, covariates)
    return Analysis(dataset, parameters, n_clusters, batch_names, requires_map=False)


def assign_roles(
    dataset: Dataset,
    label: Any = None,
    subject: Any = None,
    batch: Any = None,
    time: Any = None,
    covariates: Any = None,
) -> tuple[Dataset, list[str]]:
    """Assign annotations or per-sample values to their roles.

    Parameters
    ----------
    dataset : Dataset
    label, subject, batch, time, covariates : optional
        As in `analyse_views`.

    Returns
    -------
    dataset : Dataset
    batch_names : list of str
    """
    for role, values, assign_role in (
        ("label", label, Dataset.with_label),
        ("subject", subject, Dataset.with_subject),
        ("time", time, Dataset.with_time),
    ):
        if values is not None:
            dataset, names = _add_annotations(dataset, role, values)
            if len(names) > 1:
                raise InputError(f"{role} takes one annotation; got {format_list(names)}.")
            dataset = assign_role(dataset, names[0] if names else None)
    if covariates is not None:
        dataset, names = _add_annotations(dataset, "covariate", covariates)
        dataset = dataset.with_covariates(names)
    return _add_annotations(dataset, "batch", "" if batch is None else batch)


def _add_annotations(data: Dataset, role: str, values: Any) -> tuple[Dataset, list[str]]:
    """Return `data` with per-sample `values` as annotations, and the names that they denote."""
    if isinstance(values, str):
        values = [values] if values else []
    is_name_list = isinstance(values, Sequence) and len(values) < len(data)
    if is_name_list and all(isinstance(name, str) for name in values):
        return data, [str(data.annotations[name].name) for name in values]
    views = validate_views(data)
    columns = (
        [column for _, column in values.items()] if isinstance(values, pd.DataFrame) else [values]
    )
    aligned_columns = [views.align_to_samples(role, column) for column in columns]
    annotations = {str(column.name): column for column in aligned_columns}
    return replace(data, metadata=data.metadata.assign(**annotations)), list(annotations)
