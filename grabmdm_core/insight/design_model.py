"""The linear model that a study design prescribes for a target."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from grabmdm_core.datasets.annotations import build_design_basis, is_categorical
from grabmdm_core.preprocessing.scaling import compute_winsor_limits
from grabmdm_core.stats.association import build_centred_basis
from grabmdm_core.stats.linear_model import LinearModel
from grabmdm_core.stats.splines import build_spline_basis
from grabmdm_core.stats.study_design import StudyDesign

_MAX_DETERMINED_SHARE = 1e-6  # of a term's variance, that remains if covariates determine it
# A target of which time leaves less is itself a measure of time, as "after" is at irregular visits.
_MAX_DRIFT_LIKE_SHARE, _MAX_VISIT_LIKE_SHARE = 0.01, 0.1
_MIN_BATCH_DEGREES = 2  # for batches to serve as the units of replication
_MAX_COVARIATE_COLUMNS, _SAMPLES_PER_COVARIATE_COLUMN = 3, 30
_MAX_TIME_COLUMNS = 5


@dataclass(frozen=True)
class DesignModel:
    """A linear model, with the names of its parts.

    Attributes
    ----------
    model : LinearModel
    unadjusted_model : LinearModel
        The model without `adjustments`.
    adjustments : list of str
        The batches and covariates that `model` allows for, and the subject if it is a confounder.
    confounders : list of str
        The adjustments that determine a term, or else all of them if they do so together.
    is_confounded : bool ndarray of shape (n_tests,)
        The tests that `model` cannot make, because of `confounders`.
    replicated_batch : str or None
        The batch whose levels are the units of replication, because the target is constant in each.
    """

    model: LinearModel
    unadjusted_model: LinearModel
    adjustments: list[str]
    confounders: list[str]
    is_confounded: np.ndarray
    replicated_batch: str | None


def build_design_model(
    design: StudyDesign,
    terms: np.ndarray,
    name: str | None = None,
    is_joint: bool = False,
    from_data: bool = False,
) -> DesignModel:
    """Build the model that tests columns, such as features or factors, against a target.

    Parameters
    ----------
    design : StudyDesign
        Of the tested samples. Omit exact copies, by `StudyDesign.distinct_mask`.
    terms : ndarray of shape (n_samples, n_terms)
        The target, as finite numbers.
    name : str or None, default=None
        The annotation that `terms` encodes, which is not adjusted for.
    is_joint : bool, default=False
        As in `LinearModel`.
    from_data : bool, default=False
        Whether the target is a pattern in the data. It may follow time, so time is no covariate.

    Returns
    -------
    DesignModel
    """
    is_subject = name is not None and name == design.subject
    unadjusted = LinearModel(
        target=terms,
        covariates=np.zeros((len(design), 0)),
        is_joint=is_joint,
        unit_codes=None if is_subject else design.subject_codes,
        time_ranks=design.time_ranks if design.is_serial else None,
        pools_unit_variation=from_data,
    )
    if not from_data and name != design.time:
        with_time = replace(unadjusted, covariates=_encode_time(design))
        max_share = _MAX_DRIFT_LIKE_SHARE if design.is_serial else _MAX_VISIT_LIKE_SHARE
        if with_time.compute_free_shares().max() > max_share:
            unadjusted = with_time
    model, confounders, replicated_batch = unadjusted, [], None
    adjustments, rank = design.select_adjustments(name), build_centred_basis(terms).shape[1]
    for column_name, values in adjustments.items():
        covariates = _encode_covariate(values)
        is_determined = _find_determined_tests(replace(unadjusted, covariates=covariates))
        is_replicated = column_name in design.batches and is_categorical(values)
        is_replicated &= covariates.shape[1] - rank >= _MIN_BATCH_DEGREES
        if is_determined.all() and is_replicated:
            codes = pd.factorize(values, use_na_sentinel=False)[0]
            if (
                model.unit_codes is None
                or replicated_batch is None
                or (codes.max() < model.unit_codes.max())
            ):
                model = replace(model, unit_codes=codes, time_ranks=None)
                replicated_batch = str(column_name)
            continue
        model = replace(model, covariates=np.hstack([model.covariates, covariates]))
        if is_determined.any():
            confounders.append(str(column_name))
    names = list(map(str, adjustments))
    is_confounded = _find_determined_tests(model) & ~_find_determined_tests(unadjusted)
    if design.subject is not None and _lacks_replication(unadjusted, rank):
        unadjusted = replace(unadjusted, unit_codes=None)
        names.append(design.subject)
        confounders, is_confounded = [design.subject], np.ones(len(is_confounded), bool)
    return DesignModel(
        model=model,
        unadjusted_model=unadjusted,
        adjustments=names,
        confounders=(confounders or names) if is_confounded.any() else [],
        is_confounded=is_confounded,
        replicated_batch=replicated_batch,
    )


def _find_determined_tests(model: LinearModel) -> np.ndarray:
    is_determined = model.compute_free_shares() <= _MAX_DETERMINED_SHARE
    return np.array([is_determined.all()]) if model.is_joint else is_determined


def _lacks_replication(model: LinearModel, target_rank: int) -> bool:
    """Test whether each value of the target has a single unit of its own."""
    if model.unit_codes is None or len(np.unique(model.unit_codes)) > target_rank + 1:
        return False
    return bool(model.compute_within_shares().max() <= _MAX_DETERMINED_SHARE)


def winsorise_numbers(numbers: np.ndarray) -> np.ndarray:
    """Clip a predictor's extreme values, which would otherwise decide every slope.

    Parameters
    ----------
    numbers : ndarray of shape (n_samples,)
        NaN where missing.

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    return np.clip(numbers, *compute_winsor_limits(numbers[:, None]))


def _encode_numbers(numbers: np.ndarray, max_column_count: int) -> np.ndarray:
    """Return a spline basis of the known numbers, and an indicator of the missing ones."""
    is_known = np.isfinite(numbers)
    if not is_known.any():
        return np.zeros((len(numbers), 0))
    spline = build_spline_basis(numbers[is_known], max_column_count)
    columns = np.zeros((len(numbers), spline.shape[1] + 1))
    columns[is_known, 1:], columns[:, 0] = spline, ~is_known
    return build_centred_basis(columns)


def _encode_covariate(values: pd.Series) -> np.ndarray:
    if is_categorical(values):
        return build_design_basis(values.to_frame())
    column_count = np.clip(len(values) // _SAMPLES_PER_COVARIATE_COLUMN, 1, _MAX_COVARIATE_COLUMNS)
    numbers = winsorise_numbers(values.to_numpy(float, na_value=np.nan))
    return _encode_numbers(numbers, int(column_count))


def _encode_time(design: StudyDesign) -> np.ndarray:
    """Return a linear drift for a series, and a spline for any other known time."""
    if design.time_values is None:
        return np.zeros((len(design), 0))
    ranks = rankdata(design.time_values, "dense", nan_policy="omit").astype(float)
    return _encode_numbers(ranks, 1 if design.is_serial else _MAX_TIME_COLUMNS)
