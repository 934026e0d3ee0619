"""The bundled real data sets. sample_data/README.md has their credits and licences."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.errors import InputError, format_list

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# The directory is inside the package in a wheel, and beside it in a checkout.
SAMPLE_DATA_DIRECTORY = next(
    path
    for root in (_PACKAGE_DIRECTORY, _PACKAGE_DIRECTORY.parent)
    if (path := root / "sample_data").is_dir()
)


@dataclass(frozen=True)
class SampleDatasetInfo:
    """The description of a bundled data set.

    Attributes
    ----------
    title : str
    description : str
    views : tuple of str
        The view names, which are the stems of its CSV files.
    n_classes : int or "auto"
        "auto" if there are no labels.
    images : tuple of (str, int) or None
        As in `Dataset`.
    """

    title: str
    description: str
    views: tuple[str, ...]
    n_classes: int | str
    images: tuple[str, int] | None = None


SAMPLES = {
    "digits": SampleDatasetInfo(
        title="Handwritten digits",
        description="1,000 handwritten digits, each described in four ways. From UCI Multiple "
        "Features, by Robert P. W. Duin (CC BY 4.0).",
        views=("fourier", "profiles", "pixels", "morphology"),
        n_classes=10,
        images=("pixels", 15),
    ),
    "blood-cells": SampleDatasetInfo(
        title="Blood cells (RNA and protein)",
        description="200 immune cells from one donor: raw counts of 1,000 genes and 29 surface "
        "proteins (CITE-seq). Every seventh cell's proteins are withheld, to show a missing view. "
        "Colour by the protein CD3, CD14, CD19 or CD56 to find the cell types. From 10x Genomics "
        "(CC BY 4.0).",
        views=("rna", "protein"),
        n_classes="auto",
    ),
    "breast-cancer": SampleDatasetInfo(
        title="Breast-cancer cell nuclei",
        description="569 biopsies: the mean, standard error and worst value of ten measurements, "
        "as logarithms. One view alone does as well as all three here. By Wolberg, Street and "
        "Mangasarian (CC BY 4.0).",
        views=("mean", "standard-error", "worst"),
        n_classes=2,
    ),
}


def load_sample(name: str) -> Dataset:
    """Load a real data set that is bundled with grabmdm.

    Parameters
    ----------
    name : {"digits", "blood-cells", "breast-cancer"}

    Returns
    -------
    Dataset

    Examples
    --------
    >>> load_sample("digits").views["fourier"].shape
    (1000, 76)
    """
    if name not in SAMPLES:
        raise InputError(f"There is no sample data {name!r}. Use {format_list(SAMPLES)}.")
    info, directory = SAMPLES[name], SAMPLE_DATA_DIRECTORY / name
    labels = pd.read_csv(directory / "labels.csv", index_col=0, dtype={"label": str})
    views = {}
    for view in info.views:
        table = pd.read_csv(directory / f"{view}.csv", index_col=0).reindex(labels.index)
        views[view] = pd.DataFrame(table.to_numpy(float), table.index, table.columns)
    label = "label" if "label" in labels else None
    return Dataset(views, labels, name=info.title, label=label, images=info.images)
