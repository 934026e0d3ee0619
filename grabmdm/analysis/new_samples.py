"""New samples for a fitted model: their batches, and their coordinates on the map."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from grabmdm.analysis.results import LAYOUT_AXES
from grabmdm_core import GRABMDM, Dataset
from grabmdm_core.datasets.annotations import encode_classes
from grabmdm_core.prediction.features import UnmappedCorrector

NEW_BATCH = "(new)"
_ABSENT_COLUMN_TREATMENTS = {
    "drift": "each took its likeliest value",
    "subjects": "their own levels could not be removed, and their results are unreliable",
}


@dataclass(frozen=True)
class BatchAssignment:
    """The batch columns that a model was adjusted for, and that new samples lack.

    Attributes
    ----------
    options : dict[str, dict[str, str]]
        Labels by option value, for each column of batches. The first is the default, under which
        no sample affects another. A drift or a subject has no options, since one value cannot
        serve all samples.
    suspected_columns : list of str
        The columns in which the samples look like one new batch.
    notes : list of str
        The treatment of each drift or subject column.
    """

    options: dict[str, dict[str, str]]
    suspected_columns: list[str]
    notes: list[str]

    @classmethod
    def from_model(
        cls, model: GRABMDM | UnmappedCorrector, data: Dataset, new_data: Dataset
    ) -> "BatchAssignment":
        """Compare the annotations of new samples with those of the fit.

        Parameters
        ----------
        model : GRABMDM or UnmappedCorrector
        data : Dataset
            The data that `model` was fitted on.
        new_data : Dataset
            With the views of `model`.

        Returns
        -------
        BatchAssignment
        """
        options, notes = {}, []
        for column, kind in model.batch_kinds_.items():
            if column in new_data.metadata:
                continue
            if kind == "batches":
                options[column] = {"": "each its likeliest known one", NEW_BATCH: "one new batch"}
                options[column] |= {name: name for name in encode_classes(data.metadata[column])[1]}
            else:
                notes.append(
                    f"The new samples have no {column}, so {_ABSENT_COLUMN_TREATMENTS[kind]}. "
                    "Add it in a sample sheet."
                )
        return cls(options, model.list_new_batch_columns(new_data) if options else [], notes)

    def list_cautions(self, batches: Mapping[str, str], instruction: str) -> list[str]:
        """Return `notes`, and suggest a new batch where one is suspected and none was chosen.

        Parameters
        ----------
        batches : Mapping[str, str]
            The chosen option value of each column.
        instruction : str
            How to name a new batch, as an imperative clause.

        Returns
        -------
        list of str
        """
        return self.notes + [
            f"The new samples look like a new {column}. If they were measured together, "
            f"{instruction}."
            for column in self.suspected_columns
            if not batches.get(column)
        ]


def assign_batches(new_data: Dataset, batches: Mapping[str, str]) -> Dataset:
    """Return `new_data` with every sample assigned to one batch of each given column.

    Parameters
    ----------
    new_data : Dataset
    batches : Mapping[str, str]
        For each column, a value of `BatchAssignment.options`, or the name of a new batch.

    Returns
    -------
    Dataset
    """
    columns = {column: batch or None for column, batch in batches.items()}
    return replace(new_data, metadata=new_data.metadata.assign(**columns))


def project_new_samples(model: GRABMDM, new_data: Dataset) -> pd.DataFrame:
    """Compute the layout and diffusion coordinates of new samples by out-of-sample extension.

    Parameters
    ----------
    model : GRABMDM
    new_data : Dataset

    Returns
    -------
    DataFrame
        One row per new sample: `LAYOUT_AXES`, the axes, `far` and the sample's flags.
    """
    layout = pd.DataFrame(model.transform_layout(new_data), new_data.ids, LAYOUT_AXES)
    axes = model.place(new_data, max(3, model.n_components_))
    return pd.concat([layout, axes, new_data.flags()], axis=1)
