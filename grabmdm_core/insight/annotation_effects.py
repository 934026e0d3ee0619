"""The fraction of the map's axes and of each view's signal that each annotation explains."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grabmdm_core.datasets.annotations import adjust_r_squared, build_contrasts, build_design_basis
from grabmdm_core.multiview.estimators import build_axis_names
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.preprocessing.denoising import compute_principal_components
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.preprocessing.scaling import compute_winsor_limits
from grabmdm_core.stats.association import (
    HEADLINE_SIGNIFICANCE_LEVEL,
    compute_f_test_p_values,
    compute_normal_scores,
    compute_r_squared,
)
from grabmdm_core.stats.stratified_anova import compute_stratified_anova
from grabmdm_core.stats.study_design import StudyDesign

_MAX_COMPONENTS = 6  # number of axes, and of principal components per view, that are tested
_MIN_SAMPLES = 5


def measure_annotation_effects(
    fit: FittedMap, design: StudyDesign, candidates: dict[str, pd.Series], studied_names: list[str]
) -> pd.DataFrame:
    """Regress each axis, and each view's leading principal components, on each annotation.

    Parameters
    ----------
    fit : FittedMap
    design : StudyDesign
        Of the samples `fit.rows`. Copies count once.
    candidates : dict of str to Series
        The annotations of those samples.
    studied_names : list of str
        The annotations of `design` that the conditional tests allow for.

    Returns
    -------
    DataFrame
        A row for each annotation ("explained by") and axis or view ("what"). "share" is the
        adjusted R². "p-value" is conditional on `studied_names`, and "marginal p-value" is not;
        both are multiplied by the row count. "detectable share" gives the former 80% power.
    """
    axes = fit.mean_vectors[fit.rows, : min(max(3, fit.dimension), _MAX_COMPONENTS)]
    targets = {
        name: (axes[:, [index]], np.ones(1))
        for index, name in enumerate(build_axis_names(axes.shape[1]))
    }
    for name, view in zip(fit.view_names, fit.standalone_views):
        targets[f"in {name}"] = _build_view_target(view)
    names_by_mask: dict[bytes, list[str]] = {}  # these targets are tested together
    for name, (columns, _) in targets.items():
        names_by_mask.setdefault(np.isfinite(columns).all(axis=1).tobytes(), []).append(name)
    test_count, records = len(candidates) * len(targets), {}
    for target_names in names_by_mask.values():
        columns = np.hstack([targets[name][0] for name in target_names])
        boundaries = np.cumsum([len(targets[name][1]) for name in target_names])[:-1]
        present_mask = np.isfinite(columns).all(axis=1) & design.distinct_mask
        for name, values in candidates.items():
            rows = np.flatnonzero(present_mask & values.notna().to_numpy())
            statistics = _compute_column_statistics(
                columns[rows],
                values.iloc[rows].rename(name),
                design.take(rows),
                [] if name in studied_names else studied_names,
                HEADLINE_SIGNIFICANCE_LEVEL / test_count,
            )
            for target_name, block in zip(target_names, np.split(statistics, boundaries, axis=1)):
                weights = targets[target_name][1]
                p_values = block[1:3].min(axis=1, initial=1) * max(len(weights), 1) * test_count
                share, detectable_share = block[[0, 3]] @ weights
                records[name, target_name] = (share, *np.minimum(p_values, 1), detectable_share)
    return pd.DataFrame(
        [(name, target, *records[name, target]) for name in candidates for target in targets],
        columns=[
            "explained by",
            "what",
            "share",
            "p-value",
            "marginal p-value",
            "detectable share",
        ],
    )


def _build_view_target(view: PreparedView) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading principal components, NaN if absent, and their signal fractions."""
    points = view.points - view.points[view.present_mask].mean(axis=0)
    if not view.preparation.denoise:
        loadings = compute_principal_components(points[view.present_mask], _MAX_COMPONENTS)[1]
        points = points @ loadings
    points = points[:, :_MAX_COMPONENTS]
    signal_variances = np.zeros(0)
    if view.noise_spectrum is not None:
        signal_variances = view.noise_spectrum.signal_variances[: points.shape[1]]
    weights = signal_variances if signal_variances.any() else points[view.present_mask].var(axis=0)
    columns = np.where(view.present_mask[:, None], points[:, : len(weights)], np.nan)
    return columns[:, weights > 0], weights[weights > 0] / weights.sum()


def _compute_column_statistics(
    columns: np.ndarray,
    values: pd.Series,
    design: StudyDesign,
    condition_names: list[str],
    significance_level: float,
) -> np.ndarray:
    """Return four rows: adjusted R², conditional and marginal p-value, and detectable R²."""
    if len(values) < _MIN_SAMPLES or values.nunique() < 2 or not columns.size:
        return np.tile([[0], [1], [1], [np.nan]], columns.shape[1])
    centred = np.clip(columns, *compute_winsor_limits(columns))
    centred = (centred - centred.mean(axis=0)) / np.maximum(np.abs(columns).max(axis=0), 1e-300)
    if values.name == design.subject:
        return _compute_subject_statistics(centred, pd.factorize(values)[0])
    if values.name == design.time:  # the autocorrelation of a series is the effect of its time
        design = replace(design, correlation_length=0.0)
    basis = build_contrasts(values)
    results = []
    for names in [condition_names, []] if condition_names else [[]]:
        conditions = build_design_basis(design.annotations[names])
        # If the conditions explain a column fully, rounding errors must not determine the ranks.
        residuals = np.round(centred - conditions @ (conditions.T @ centred), 9)
        results.append(
            compute_stratified_anova(
                compute_normal_scores(residuals), basis, conditions, design, significance_level
            )
        )
    shares = adjust_r_squared(compute_r_squared(centred, basis), basis.shape[1], len(basis))
    return np.array(
        [shares, results[0].p_values, results[-1].p_values, results[0].detectable_r_squared]
    )


def _compute_subject_statistics(centred: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Run a one-way ANOVA from group means, as there may be too many subjects for a basis."""

    def compute_between_fraction(columns: np.ndarray) -> np.ndarray:
        means = pd.DataFrame(columns).groupby(codes).transform("mean").to_numpy()
        return np.minimum(means.var(axis=0) / np.maximum(columns.var(axis=0), 1e-300), 1)

    shares = adjust_r_squared(compute_between_fraction(centred), codes.max(), len(codes))
    p_values = compute_f_test_p_values(
        compute_between_fraction(compute_normal_scores(centred.round(9))), codes.max(), len(codes)
    )
    return np.array([shares, p_values, p_values, np.full(len(shares), np.nan)])
