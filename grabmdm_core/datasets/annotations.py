"""Sample annotations (labels, subjects, covariates), their encoding and their association."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from grabmdm_core.errors import InputError, format_list
from grabmdm_core.stats.association import build_centred_basis, compute_normal_scores
from grabmdm_core.stats.study_design import DesignChoices

MAX_CLASSES = 30
CONFOUNDING_THRESHOLD = 0.85  # the fraction of one annotation's variance that another explains
_MAX_COMPARED_ANNOTATIONS = 30
_MAX_COMPARED_CLASSES = 200


def is_categorical(values: pd.Series) -> bool:
    """Return whether an annotation holds classes: text, booleans, or a few repeated integers.

    Parameters
    ----------
    values : Series of shape (n_samples,)

    Returns
    -------
    bool
    """
    if not pd.api.types.is_numeric_dtype(values) or pd.api.types.is_bool_dtype(values):
        return True
    unique_values = values.dropna().unique()
    return len(unique_values) <= min(MAX_CLASSES, len(values) / 2) and bool(
        np.all(unique_values % 1 == 0)
    )


def format_class_name(value: object) -> str:
    """Return a class value as text, without the ".0" of an integer that is stored as a float.

    pandas stores an integer column as floats when it has a missing value.

    Parameters
    ----------
    value : object

    Returns
    -------
    str

    Examples
    --------
    >>> format_class_name(20240115.0), format_class_name(0.5), format_class_name("liver")
    ('20240115', '0.5', 'liver')
    """
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def encode_classes(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Encode a categorical annotation as integers.

    Parameters
    ----------
    values : Series of shape (n_samples,)

    Returns
    -------
    codes : ndarray of shape (n_samples,)
        Indices into `class_names`, and −1 for a missing value.
    class_names : list of str
        In the sorted order of the values.
    """
    codes, classes = pd.factorize(values, sort=True)
    return codes, list(map(format_class_name, classes))


def build_contrasts(values: pd.Series) -> np.ndarray:
    """Return a centred orthonormal basis of an annotation's class indicators or normal scores.

    Parameters
    ----------
    values : Series of shape (n_samples,)
        Without missing values.

    Returns
    -------
    ndarray of shape (n_samples, n_contrasts)
        `n_classes - 1` columns for a categorical annotation, and one for a continuous one.
    """
    if is_categorical(values):
        return build_centred_basis(pd.get_dummies(values, dtype=float).to_numpy())
    return build_centred_basis(compute_normal_scores(values.to_numpy(float)[:, None]))


def build_design_basis(columns: pd.DataFrame) -> np.ndarray:
    """Return a centred orthonormal basis of several annotations, to condition a test on them.

    A missing value forms a class of its own, also in a numeric annotation.

    Parameters
    ----------
    columns : DataFrame of shape (n_samples, n_annotations)

    Returns
    -------
    ndarray of shape (n_samples, rank)
    """
    blocks = [np.zeros((len(columns), 0))]
    for _, values in columns.items():
        is_known = values.notna().to_numpy()
        if is_known.any():
            contrasts = build_contrasts(values[is_known])
            blocks.append(np.zeros((len(values), contrasts.shape[1])))
            blocks[-1][is_known] = contrasts
            blocks.append(is_known[:, None] * 1.0)
    return build_centred_basis(np.hstack(blocks))


def compute_explained_variance(values: pd.Series, predictor: pd.Series) -> float:
    """Return the adjusted R² of one annotation regressed on another.

    Samples with a missing value in either are excluded.

    Parameters
    ----------
    values : Series of shape (n_samples,)
        The response.
    predictor : Series of shape (n_samples,)

    Returns
    -------
    float
        From 0 to 1. It is 0 if either annotation is constant.
    """
    observed_mask = values.notna().to_numpy() & predictor.notna().to_numpy()
    values, predictor = values[observed_mask], predictor[observed_mask]
    if values.nunique() < 2 or predictor.nunique() < 2:
        return 0.0
    if is_categorical(values):
        response = pd.get_dummies(values, dtype=float).to_numpy()
    else:
        response = compute_normal_scores(values.to_numpy(float)[:, None])
    response, basis = response - response.mean(axis=0), build_contrasts(predictor)
    r_squared = np.sum((basis.T @ response) ** 2) / np.sum(response**2)
    return float(adjust_r_squared(r_squared, basis.shape[1], len(predictor)))


def adjust_r_squared(r_squared: np.ndarray, predictor_count: int, sample_count: int) -> np.ndarray:
    """Subtract from R² the part that is expected by chance.

    Parameters
    ----------
    r_squared : ndarray
    predictor_count : int
    sample_count : int

    Returns
    -------
    ndarray
        The adjusted R², clipped at 0, in the shape of `r_squared`. It is 0 if there are no residual
        degrees of freedom.
    """
    if sample_count <= predictor_count + 1:
        return np.zeros_like(r_squared)
    return np.maximum(
        1 - (1 - r_squared) * (sample_count - 1) / (sample_count - 1 - predictor_count), 0
    )


@dataclass(frozen=True)
class Annotations:
    """A table of sample annotations, indexable by column name.

    Attributes
    ----------
    table : DataFrame of shape (n_samples, n_annotations)
        It may have no rows if it has no columns.
    label : str or None
        The column of known classes.
    subject : str or None
        The column that identifies repeated samples of one subject.
    choices : DesignChoices
    """

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    label: str | None = None
    subject: str | None = None
    choices: DesignChoices = field(default_factory=DesignChoices)

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self.table:
            advice = (
                f"Use {format_list(self.table, 20)}."
                if self.table.shape[1]
                else "Add a sample sheet."
            )
            raise InputError(f"There is no annotation {name!r}. {advice}")
        return self.table[name]

    def take(self, rows: np.ndarray) -> "Annotations":
        """Return the annotations of the samples at the indices `rows`.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)

        Returns
        -------
        Annotations
        """
        return replace(self, table=self.table.iloc[rows]) if self.table.shape[1] else self

    def select_comparable(self) -> dict[str, pd.Series]:
        """Return the first columns that are neither constant nor id-like, the label first."""
        max_class_count = min(_MAX_COMPARED_CLASSES, len(self.table) / 2)
        comparable_names = [
            name
            for name, values in self.table.items()
            if values.nunique() > 1
            and not (is_categorical(values) and values.nunique() > max_class_count)
        ]
        comparable_names.sort(key=lambda name: name != self.label)
        return {
            str(name): self.table[name] for name in comparable_names[:_MAX_COMPARED_ANNOTATIONS]
        }
