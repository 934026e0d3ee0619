"""The test of whether batch columns nearly determine the label."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.columns import EffectKind
from grabmdm_core.batch_correction.linear_model import build_design_matrix
from grabmdm_core.datasets.annotations import (
    CONFOUNDING_THRESHOLD,
    adjust_r_squared,
    is_categorical,
)
from grabmdm_core.stats.association import build_centred_basis, compute_normal_scores

# A spline cannot follow a step exactly, so classes that ran one after another explain less.
_DRIFT_THRESHOLD = 0.7


def is_confounded_with_label(
    labels: pd.Series, batch: pd.DataFrame, kinds: Mapping[str, EffectKind]
) -> bool:
    """Test whether an additive model of batch columns explains nearly all of a label contrast.

    One contrast suffices, such as that of a class that has a batch to itself.

    Parameters
    ----------
    labels : Series of shape (n_samples,)
    batch : DataFrame of shape (n_samples, n_batch_columns)
    kinds : mapping of str to {"batches", "drift", "subjects"}
        The columns to use. Samples that lack the label or any of them are excluded.

    Returns
    -------
    bool
    """
    observed_mask = labels.notna().to_numpy() & batch[list(kinds)].notna().all(axis=1).to_numpy()
    labels, batch = labels[observed_mask], batch[observed_mask]
    designs = [
        build_design_matrix(batch[name], kind)
        for name, kind in kinds.items()
        if batch[name].nunique() > 1
    ]
    if labels.nunique() < 2 or not designs:
        return False
    if is_categorical(labels):
        response = pd.get_dummies(labels, dtype=float).to_numpy()
    else:
        response = compute_normal_scores(labels.to_numpy(float)[:, None])
    response, basis = response - response.mean(axis=0), build_centred_basis(np.hstack(designs))
    r_squared = np.sum((basis.T @ response) ** 2) / np.sum(response**2)
    threshold = _DRIFT_THRESHOLD if "drift" in kinds.values() else CONFOUNDING_THRESHOLD
    return bool(
        adjust_r_squared(r_squared, basis.shape[1], len(labels)) >= threshold
        or _compute_canonical_r_squared(build_centred_basis(response), basis) >= threshold
    )


def _compute_canonical_r_squared(label_basis: np.ndarray, batch_basis: np.ndarray) -> float:
    """Return the largest squared canonical correlation, adjusted for its value under independence.

    That value is the upper edge of Wachter's distribution.
    """
    degrees_of_freedom = len(label_basis) - 1
    batch_ratio = batch_basis.shape[1] / degrees_of_freedom
    label_ratio = (label_basis.shape[1] - 1) / degrees_of_freedom
    if not batch_ratio or batch_ratio + label_ratio >= 1:
        return 0.0
    chance = np.sin(np.arcsin(np.sqrt([batch_ratio, label_ratio])).sum()) ** 2
    r_squared = np.linalg.norm(batch_basis.T @ label_basis, 2) ** 2
    return float((r_squared - chance) / (1 - chance))
