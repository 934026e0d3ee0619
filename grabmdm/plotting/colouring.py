"""The values that determine the colours of the samples on a map."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import get_palette_colour
from grabmdm.state.analysis_state import SampleIds
from grabmdm.state.sample_actions import build_group_annotation
from grabmdm_core import Dataset
from grabmdm_core.datasets.annotations import MAX_CLASSES, format_class_name, is_categorical


@dataclass(frozen=True)
class Colouring:
    """The values that determine the colours of the samples.

    Attributes
    ----------
    values : Series of shape (n_samples,)
        Indexed by sample id. Its name is the title of the legend or colour bar.
    is_continuous : bool
        Use a colour scale instead of one colour per class.
    reference : Series or None
        Further values of the same variable, such as those of excluded samples. Their classes keep
        their colours, so that the others do not shift.
    """

    values: pd.Series
    is_continuous: bool
    reference: pd.Series | None = None

    @classmethod
    def from_values(cls, values: pd.Series, reference: pd.Series | None = None) -> "Colouring":
        """Create a colouring that is continuous unless the values are categorical.

        Parameters
        ----------
        values : Series of shape (n_samples,)
        reference : Series, optional

        Returns
        -------
        Colouring
        """
        return cls(values, not is_categorical(_concatenate_values(values, reference)), reference)

    @classmethod
    def from_annotation(cls, data: Dataset, name: str) -> "Colouring":
        """Create a colouring by an annotation, whose colours do not depend on exclusions.

        Parameters
        ----------
        data : Dataset
        name : str
            A column of `data.metadata`.

        Returns
        -------
        Colouring
        """
        return cls.from_values(data.metadata[name], data.excluded_metadata.get(name))

    def encode_classes(self) -> tuple[np.ndarray, list[str]]:
        """Encode the classes in sorted order, so that a class has the same colour in every figure.

        Returns
        -------
        codes : ndarray of shape (n_samples,)
            −1 for missing values and for all but the `MAX_CLASSES` most frequent classes.
        class_names : list of str
            In full, including the classes that only `reference` has.
        """
        counts = _concatenate_values(self.values, self.reference).value_counts().sort_index()
        classes = (
            counts.sort_values(ascending=False, kind="stable").index[:MAX_CLASSES].sort_values()
        )
        return classes.get_indexer(self.values), list(map(format_class_name, classes))

    def get_class_colours(self) -> dict[str, str]:
        """Return the colour of each class by its name, for figures other than maps."""
        return {
            name: get_palette_colour(code) for code, name in enumerate(self.encode_classes()[1])
        }


def _concatenate_values(values: pd.Series, reference: pd.Series | None) -> pd.Series:
    if reference is None or reference.empty:
        return values
    return pd.concat([values, reference], ignore_index=True)


def build_cluster_colouring(labels: np.ndarray, ids: pd.Index) -> Colouring:
    """Build a colouring in which each cluster's number is the index of its colour.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        Zero-based cluster labels.
    ids : Index of shape (n_samples,)

    Returns
    -------
    Colouring
    """
    values = pd.Series(labels, ids, name="cluster")
    return Colouring(values, is_continuous=False, reference=pd.Series(np.arange(labels.max() + 1)))


def get_ground_truth_colouring(data: Dataset) -> Colouring | None:
    """Return a colouring by the label, or else by a simulation's first latent variable.

    Parameters
    ----------
    data : Dataset

    Returns
    -------
    Colouring or None
        None if `data` has neither.
    """
    if data.label is not None:
        return Colouring.from_annotation(data, data.label)
    if data.truth is not None and data.metadata.shape[1]:
        return Colouring.from_annotation(data, data.metadata.columns[0])
    return None


def get_default_colouring(analysis: Analysis) -> Colouring:
    """Return the ground-truth colouring if there is one, or else the colouring by cluster.

    Parameters
    ----------
    analysis : Analysis

    Returns
    -------
    Colouring
    """
    return get_ground_truth_colouring(analysis.data) or build_cluster_colouring(
        analysis.clustering.labels_, analysis.data.ids
    )


def build_group_colouring(groups: Mapping[str, SampleIds], ids: pd.Index) -> Colouring:
    """Build a colouring by the user's groups, whose colours do not depend on exclusions.

    Parameters
    ----------
    groups : mapping of str to tuple of str
        The sample ids of each group.
    ids : Index of shape (n_samples,)

    Returns
    -------
    Colouring
    """
    member_ids = pd.Index([sample_id for members in groups.values() for sample_id in members])
    reference = build_group_annotation(groups, member_ids.difference(ids))
    return Colouring(build_group_annotation(groups, ids), is_continuous=False, reference=reference)
