"""The notes and cautions of a fit: sentences on its preprocessing and on problems in the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.batch_correction.columns import EffectKind
from grabmdm_core.batch_correction.confounding import is_confounded_with_label
from grabmdm_core.datasets.annotations import (
    compute_explained_variance,
)
from grabmdm_core.embedding.bandwidth_scan import is_collapsed
from grabmdm_core.embedding.stray_samples import find_leading_stray_samples
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.eigensolvers import NOT_CONVERGED_MESSAGE
from grabmdm_core.preprocessing.kinds import VIEW_KINDS
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.preprocessing.scaling import (
    count_missing_values,
    find_present_rows,
    find_varying_columns,
)
from grabmdm_core.preprocessing.view_weights import compute_view_agreement, score_view_structure
from grabmdm_core.validation.views import ValidatedViews

# An annotation is named if it explains more of a view's first principal component than this.
_MIN_EXPLAINED_VARIANCE = 0.5


def list_preparation_steps(views: ValidatedViews, name: str, view: PreparedView) -> list[str]:
    """List the preprocessing steps of one view, in order.

    Parameters
    ----------
    views : ValidatedViews
    name : str
        The name of the view.
    view : PreparedView
        That view after preprocessing.

    Returns
    -------
    list of str
        One phrase per step.
    """
    preparation, values, imputer = view.preparation, views.arrays[name], view.preprocessor.imputer
    kind = VIEW_KINDS[preparation.kind]
    steps = [", ".join(filter(None, [f"taken as {preparation.kind}", kind.description]))]
    if (feature_count := views.full_feature_counts.get(name, 0)) > values.shape[1]:
        steps.append(
            f"the {values.shape[1]:,} most variable of its {feature_count:,} features were used"
        )
    if kind.has_features:
        constant_columns = views.get_column_names(name)[~view.preprocessor.column_mask]
        if len(constant_columns):
            steps.append(
                f"{format_count(len(constant_columns), 'constant column')} ignored "
                f"({format_list(constant_columns)})"
            )
    if isinstance(values, np.ndarray) and name not in views.applied_preparations:
        if preparation.missing_zeros and (zero_count := np.count_nonzero(values == 0)):
            steps.append(
                f"{format_count(zero_count, 'zero')} taken as missing, because the other values "
                "lie far above 0"
            )
        if preparation.kind in ("counts", "amounts", "composition") and (
            negative_count := np.count_nonzero(values[:, find_varying_columns(values)] < 0)
        ):
            steps.append(f"{format_count(negative_count, 'negative value')} set to 0")
    if preparation.unit_rows:
        steps.append("rows scaled to unit length, because many values are 0")
    if preparation.standardise:
        steps.append("columns standardised")
    missing_count = count_missing_values(values).sum()
    if missing_count and kind.has_features:
        source = "from the rest of the row" if imputer.loadings.shape[1] else "by the column mean"
        steps.append(f"{format_count(missing_count, 'missing value')} imputed {source}")
    if imputer.missingness_patterns.shape[1]:
        steps.append("missing values are not random, so their pattern was kept as a feature")
    if preparation.sketch:
        steps.append(f"sketched with at most {preparation.sketch} Haar coefficients")
    if preparation.denoise and view.points.shape[1] < len(view.preprocessor.centre):
        steps.append(f"denoised to {format_count(view.points.shape[1], 'principal component')}")
    return steps


def describe_preparation(views: ValidatedViews, fit: FittedMap) -> list[str]:
    """Describe each view's preprocessing, the missing views and the use of landmarks.

    Parameters
    ----------
    views : ValidatedViews
    fit : FittedMap

    Returns
    -------
    list of str
    """
    notes = [
        f"{name}: {'; '.join(list_preparation_steps(views, name, view))}."
        for name, view in zip(fit.view_names, fit.prepared_views)
    ]
    if fit.withheld_views:
        notes.append(f"Left out of the map, with the weight 0: {format_list(fit.withheld_views)}.")
    missing_view_phrases = [
        f"{name} for {format_count(missing_count, 'sample')}"
        for name, values in views.arrays.items()
        if (missing_count := np.sum(~find_present_rows(values)))
    ]
    if missing_view_phrases:
        notes.append(
            f"Some views are missing: {format_list(missing_view_phrases)}. Such samples were "
            "embedded from the views that they have."
        )
    if fit.uses_landmarks:
        notes.append(
            f"The map was solved on {len(fit.rows):,} landmarks, and extended to all "
            f"{len(fit.order):,} samples."
        )
    return notes


def describe_batch_correction(
    views: ValidatedViews, batch: pd.DataFrame, kinds: Mapping[str, EffectKind], y: Any
) -> tuple[list[str], list[str]]:
    """Describe the batch correction, and check whether the batch is confounded with the label.

    Parameters
    ----------
    views : ValidatedViews
    batch : DataFrame of shape (n_samples, n_batch_columns)
    kinds : mapping of str to {"batches", "drift", "subjects"}
        The kind of each column that varies.
    y : array-like of shape (n_samples,) or None
        The labels. For any other shape, the label annotation of `views` is used.

    Returns
    -------
    notes : list of str
    cautions : list of str
        One sentence for each column that is confounded with the label, or else one if the columns
        are so jointly.
    """
    notes = [note for name in batch for note in _describe_column(batch[name], kinds.get(name))]
    labels = views.annotations.table.get(views.annotations.label)
    if np.shape(y) == (len(batch),):
        labels = views.align_to_samples("y", y).rename("the label")
    if labels is None:
        return notes, []
    kinds = {name: kind for name, kind in kinds.items() if name != labels.name}
    confounders = [
        name for name in kinds if is_confounded_with_label(labels, batch, {name: kinds[name]})
    ]
    if not confounders and len(kinds) > 1 and is_confounded_with_label(labels, batch, kinds):
        confounders = [" with ".join(kinds)]
    return notes, [
        f"{name} and {labels.name} cannot be told apart: a sample's {name} all but "
        f"fixes its {labels.name.removeprefix('the ')}, for one class at least. Removing one "
        "removes the other, and no method can say which of them the differences came from."
        for name in confounders
    ]


def _describe_column(values: pd.Series, kind: EffectKind | None) -> list[str]:
    """Describe the removal of one batch column's effect. `kind` is None for a constant column."""
    name = values.name
    if kind is None:
        return [f"All samples have one value of {name}, so there is nothing to adjust."]
    if kind == "subjects":
        notes = [
            f"Adjusted for {name}: each feature's level in its {values.nunique():,} subjects was "
            "removed, so only differences within a subject remain. Seeded noise replaced each "
            "level, so that a subject's samples are not mirror images."
        ]
        if unpaired_count := np.sum(values.isna() | ~values.duplicated(keep=False)):
            notes.append(
                f"{format_count(unpaired_count, 'sample')} without another of the same {name} "
                "could only be shrunk towards the centre."
            )
        return notes
    if kind == "drift":
        notes = [f"Adjusted for {name}: each feature's smooth drift along it was removed."]
    else:
        notes = [
            f"Adjusted for {name}: each feature's shift and change of scale in its "
            f"{values.nunique()} batches were removed."
        ]
    if missing_count := values.isna().sum():
        notes.append(
            f"{format_count(missing_count, 'sample')} without a {name} took the likeliest one."
        )
    return notes


def _describe_excluded_views(views: ValidatedViews, fit: FittedMap) -> dict[str, str]:
    """Return, for each view of weight 0, the phrase that follows its name in a caution."""
    annotations = views.annotations.take(fit.rows).select_comparable()
    reasons = {}
    for view_index in np.flatnonzero(fit.is_noise).tolist():
        view, reason = fit.standalone_views[view_index], "looks like noise"
        if score_view_structure([view])[0] == 1:
            reason = "has a pattern of its own"
            first_component = pd.Series(np.where(view.present_mask, view.points[:, 0], np.nan))
            explained_variances = {
                name: compute_explained_variance(first_component, annotation)
                for name, annotation in annotations.items()
            }
            best_name = max(explained_variances, key=explained_variances.__getitem__, default="")
            if explained_variances.get(best_name, 0) > _MIN_EXPLAINED_VARIANCE:
                reason += f", which follows {best_name}"
        reasons[fit.view_names[view_index]] = reason
    return reasons


def _describe_stray_samples(ids: pd.Index, fit: FittedMap) -> list[str]:
    """Return a caution if a few isolated samples dominate axis 1 or 2."""
    rows_by_axis = find_leading_stray_samples(fit.joint_vectors, fit.spectrum.eigenvalues)
    # A collapsed walk isolates every sample, and has its own caution.
    if not rows_by_axis or (
        fit.kernel.c is not None
        and is_collapsed(np.append(1, fit.spectrum.eigenvalues), len(fit.rows))
    ):
        return []
    stray_ids = ids[np.concatenate(list(rows_by_axis.values()))].unique()
    axes = "axes 1 and 2" if len(rows_by_axis) == 2 else f"axis {min(rows_by_axis) + 1}"
    remedy = "Raise the neighbours" if fit.kernel.c is None else "Raise c"
    verb, pronoun = ("takes", "it") if len(stray_ids) == 1 else ("take", "them")
    return [
        f"{format_count(len(stray_ids), 'stray sample')} ({format_list(stray_ids)}) {verb} up most "
        f"of {axes}, which squeezes the others together. {remedy}, or exclude {pronoun}."
    ]


def list_cautions(views: ValidatedViews, fit: FittedMap, outliers: pd.DataFrame) -> list[str]:
    """List the problems that limit the interpretation of a fit.

    Parameters
    ----------
    views : ValidatedViews
    fit : FittedMap
    outliers : DataFrame
        The result of `find_outlying_values`.

    Returns
    -------
    list of str
    """
    cautions = [
        f"{name} {reason}: it agrees with no other view, so it does not shape the map."
        for name, reason in _describe_excluded_views(views, fit).items()
    ]
    if compute_view_agreement(fit.standalone_views).max() < 1:
        cautions.append(
            "The views seem to share nothing: no two agree more than expected by chance. "
            "Whatever the map shows comes from single views. If they should agree, check that "
            "their samples are matched."
        )
    present_masks = [
        find_present_rows(values)
        for values, is_excluded in zip(views.arrays.values(), fit.is_excluded)
        if not is_excluded
    ]
    if len(empty_ids := views.ids[~np.any(present_masks, axis=0)]):
        cautions.append(
            f"No informative view has data for {format_count(len(empty_ids), 'sample')} "
            f"({format_list(empty_ids)}). They are drawn at the centre of the map, and their "
            "clusters mean nothing."
        )
    cautions += _describe_stray_samples(views.ids, fit)
    if not fit.spectrum.has_converged:
        cautions.append(NOT_CONVERGED_MESSAGE)
    if sizes := fit.spectrum.component_sizes:
        unit = "landmarks" if fit.uses_landmarks else "samples"
        cautions.append(
            f"The data falls into {len(sizes)} separate pieces, of {format_list(sizes)} {unit}. "
            "Distances between pieces on the map mean nothing."
        )
    cautions += fit.kernel.list_cautions(fit.spectrum.eigenvalues, len(fit.rows), fit.search)
    sample_outliers = outliers.drop_duplicates("sample")
    if len(sample_outliers):
        worst = sample_outliers.iloc[0]
        caution = (
            f"Sample {worst['sample']} is an outlier: in {worst['view']}, {worst['feature']} is "
            f"{worst['value']:.4g}, against a usual {worst['usual value']:.3g}."
        )
        if len(sample_outliers) > 1:
            caution += f" {len(sample_outliers):,} samples in all have such values."
        if fit.method.preparations[0].robust:
            caution += " Extreme values were winsorised (capped) before the fit."
        cautions.append(caution)
    return cautions
