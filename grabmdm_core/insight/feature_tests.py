"""Tests of every feature against a target, under the study design."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
from scipy.special import fdtri, ndtri
from scipy.stats import false_discovery_control

from grabmdm_core.datasets.annotations import adjust_r_squared
from grabmdm_core.insight.design_model import DesignModel, build_design_model
from grabmdm_core.insight.feature_confirmation import (
    compute_confirmation_p_values,
    compute_reference_basis,
    compute_split_half_p_values,
    count_reference_components,
    join_other_views,
)
from grabmdm_core.insight.feature_source import FeatureSource
from grabmdm_core.insight.targets import Target
from grabmdm_core.numerics.distances import oversample_rare_classes
from grabmdm_core.progress import map_parallel
from grabmdm_core.stats.association import HEADLINE_SIGNIFICANCE_LEVEL, SIGNIFICANCE_LEVEL
from grabmdm_core.stats.linear_model import ColumnTests, LinearModel

MIN_TESTED_SAMPLES = 4
_MIN_SUBSAMPLED_GROUP_SIZE = 100  # subsampling retains at least this many samples of a group
_MAX_PRIVATE_R_SQUARED = 0.2  # of a private pattern, on the other views
_POWER = 0.8  # at the least effect that would have been found

ModelSelector = Callable[[DesignModel], LinearModel]


@dataclass(frozen=True)
class FeatureTests:
    """The result of each test for each feature, with the views' features concatenated.

    Attributes
    ----------
    source : FeatureSource
    target : Target
    rows : ndarray of shape (n_rows,)
        The row indices of the tested samples.
    features : DataFrame of shape (n_features, 2)
        The columns are "view" and "feature".
    values : ndarray of shape (n_rows, n_features)
        Transformed, with NaN for missing and stray values.
    stray_count : int
    design_models : list of DesignModel
        One for all tests, or one for each if they have a reference class.
    slopes : ndarray of shape (n_tests, n_features)
        For classes, differences of means. For a time, the slope of the linear term.
    coefficients : ndarray of shape (n_terms, n_features)
        For a time, those of its spline.
    standardised_slopes, explained_shares : ndarray of shape (n_tests, n_features)
        The slopes in residual standard deviations, with Hedges' correction, and the partial R².
    direct_p_values : ndarray of shape (n_tests, n_features)
        They only rank the features if the target is from the data or confounded.
    p_values, adjusted_p_values : ndarray of shape (n_tests, n_features)
        For a target from the data, the larger of the direct test's and the confirmation's. NaN
        for a confounded test or a constant feature.
    is_confounded : bool ndarray of shape (n_tests,)
    is_private : bool ndarray of shape (n_tests, n_features)
        Unconfirmed features that carry a pattern of their own view alone.
    unadjusted_count : int or None
        The number of features found without the batches and covariates, if there are any.
    independent_count : int or None
        The number that would be confirmed if the samples of a series were independent.
    least_effect : float
        The slope in residual standard deviations that a typical test would find with 80% power.
        For a number or a time, it is per standard deviation of the target.
    """

    source: FeatureSource
    target: Target
    rows: np.ndarray
    features: pd.DataFrame
    values: np.ndarray
    stray_count: int
    design_models: list[DesignModel]
    slopes: np.ndarray
    coefficients: np.ndarray
    standardised_slopes: np.ndarray
    explained_shares: np.ndarray
    direct_p_values: np.ndarray
    p_values: np.ndarray
    adjusted_p_values: np.ndarray
    is_confounded: np.ndarray
    is_private: np.ndarray
    unadjusted_count: int | None
    independent_count: int | None
    least_effect: float

    @property
    def is_found(self) -> np.ndarray:
        """Whether each adjusted p-value is significant, of shape (n_tests, n_features)."""
        return self.adjusted_p_values <= SIGNIFICANCE_LEVEL


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Apply Benjamini and Hochberg's adjustment to all p-values that are not NaN.

    Parameters
    ----------
    p_values : ndarray

    Returns
    -------
    ndarray
        Of the same shape.
    """
    adjusted, is_tested = p_values.copy(), np.isfinite(p_values)
    if is_tested.any():
        adjusted[is_tested] = false_discovery_control(p_values[is_tested])
    return adjusted


def run_feature_tests(source: FeatureSource, target: Target) -> FeatureTests | None:
    """Test every feature against a target, with one adjustment for all tests.

    Parameters
    ----------
    source : FeatureSource
    target : Target

    Returns
    -------
    FeatureTests or None
        None if the target has no tests, is constant, or is known for too few distinct samples.
    """
    rows = np.sort(source.prepared_rows) if target.origin.from_data else source.tested_rows
    is_usable = target.known_mask & source.design.distinct_mask
    if not target.tested_terms or is_usable.sum() < MIN_TESTED_SAMPLES:
        return None
    codes = target.terms.argmax(axis=1) if target.type == "classes" else 0
    rows = oversample_rare_classes(rows, np.where(is_usable, codes, -1), _MIN_SUBSAMPLED_GROUP_SIZE)
    if not np.ptp(target.terms[rows], axis=0).any():
        return None
    return _FeatureTester(source, target, rows).run_tests()


class _FeatureTester:
    """Holds the values and models that the tests of one target share."""

    def __init__(self, source: FeatureSource, target: Target, rows: np.ndarray) -> None:
        self.source, self.target, self.rows = source, target, rows
        self.terms, view_names = target.terms[rows], list(source.views.arrays)
        # Counts are normalised by the features that change least with what the tests rest on.
        overall_model = self._build_model(np.arange(len(rows)), self.terms)
        free_terms = self.terms
        if not overall_model.is_confounded.any():
            free_terms = overall_model.model.residualise_target()
        tables = map_parallel(
            lambda name: source.compute_values(name, rows, free_terms), view_names, "Normalising"
        )
        self.values = dict(zip(view_names, tables))
        self.names = {name: source.views.get_column_names(name) for name in view_names}
        if target.origin.feature is not None:
            name, column_index = target.origin.feature
            self.values[name] = np.delete(self.values[name], column_index, axis=1)
            self.names[name] = self.names[name].delete(column_index)
        self.view_names = [name for name in view_names if len(self.names[name])]
        # Each comparison has the indices into `rows`, the terms, and those of them that are tested.
        self.comparisons = [(np.arange(len(rows)), self.terms, target.tested_terms)]
        if target.reference_term is not None:
            is_reference = self.terms[:, target.reference_term] > 0
            self.comparisons = [
                (indices := np.flatnonzero(is_reference | (term > 0)), term[indices, None], [0])
                for term in self.terms.T[target.tested_terms]
            ]
        self.design_models = [self._build_model(*comparison[:2]) for comparison in self.comparisons]
        self.reference_bases: dict[str, np.ndarray] = {}
        if target.origin.from_data:
            self._prepare_confirmation()

    def _build_model(self, indices: np.ndarray, terms: np.ndarray) -> DesignModel:
        origin = self.target.origin
        return build_design_model(
            self.source.design.take(self.rows[indices]),
            terms,
            origin.annotation,
            is_joint=self.target.type == "time",
            from_data=origin.from_data,
        )

    def _prepare_confirmation(self) -> None:
        """Build the model and the bases, on samples that were not chosen by their class."""
        prepared_indices = pd.Index(self.source.prepared_rows).get_indexer(pd.Index(self.rows))
        indices, patterns = np.flatnonzero(prepared_indices >= 0), self.terms
        if self.target.reference_term is not None:
            patterns = patterns - patterns[:, [self.target.reference_term]]
        if self.target.type == "classes":
            patterns = patterns[:, self.target.tested_terms]
        self.confirmation_indices, self.present_masks = indices, {}
        if len(indices) < MIN_TESTED_SAMPLES:
            return
        self.confirmation_model = self._build_model(indices, patterns[indices])
        for name in self.view_names:
            present_mask = self.source.prepared_views[name].present_mask[prepared_indices[indices]]
            if present_mask.sum() >= MIN_TESTED_SAMPLES:
                model = self.confirmation_model.model.take(np.flatnonzero(present_mask))
                points = join_other_views(
                    self.source, name, prepared_indices[indices][present_mask]
                )
                self.present_masks[name] = np.flatnonzero(present_mask)
                self.reference_bases[name] = compute_reference_basis(
                    points, count_reference_components(model)
                )

    def _test_directly(self, select_model: ModelSelector) -> ColumnTests:
        """Return the tests of all views side by side, and of all comparisons one below another."""

        def test_view(name: str) -> dict[str, np.ndarray]:
            values = self.values[name]
            stray_mask, parts = np.zeros(values.shape, bool), []
            for (indices, _, tested), design_model in zip(self.comparisons, self.design_models):
                tests = select_model(design_model).test_columns(
                    values if len(indices) == len(values) else values[indices],
                    self.source.has_common_unit(name),
                )
                stray_mask[indices] |= tests.stray_mask
                arrays = {
                    key: array[tested] if array.ndim == 2 else np.tile(array, (len(tested), 1))
                    for key, array in vars(tests).items()
                    if key != "stray_mask"
                }
                parts.append(arrays | {"coefficients": tests.coefficients})
            stacked = {key: np.vstack([part[key] for part in parts]) for key in parts[0]}
            return stacked | {"stray_mask": stray_mask}

        results = map_parallel(test_view, self.view_names, "Testing the features")
        return ColumnTests(
            **{
                field.name: np.hstack([result[field.name] for result in results])
                for field in fields(ColumnTests)
            }
        )

    def _confirm_view(
        self, name: str, select_model: ModelSelector, by_split_half: bool = False
    ) -> np.ndarray:
        if name not in self.reference_bases:
            return np.ones((len(self.target.tested_terms), len(self.names[name])))
        model = select_model(self.confirmation_model).take(self.present_masks[name])
        values = self.values[name][self.confirmation_indices[self.present_masks[name]]]
        is_moderated = self.source.has_common_unit(name)
        if by_split_half:
            return compute_split_half_p_values(values, model, is_moderated)
        return compute_confirmation_p_values(
            values, model, self.reference_bases[name], is_moderated
        )

    def _compute_p_values(self, select_model: ModelSelector) -> tuple[ColumnTests, np.ndarray]:
        tests = self._test_directly(select_model)
        if not self.target.origin.from_data:
            return tests, tests.p_values
        confirmations = map_parallel(
            lambda name: self._confirm_view(name, select_model), self.view_names, "Confirming"
        )
        return tests, np.maximum(tests.p_values, np.hstack(confirmations))

    def _find_private_features(self, tests: ColumnTests, feature_views: np.ndarray) -> np.ndarray:
        """Find the features of the view that carries most of a pattern, if the others lack it."""
        shares = np.nan_to_num(tests.explained_shares).max(axis=0)
        name = max(self.view_names, key=lambda name: np.sum(shares[feature_views == name] ** 2))
        p_values = np.ones(tests.p_values.shape)
        if name in self.reference_bases:
            basis = self.reference_bases[name]
            patterns = self.confirmation_model.model.target[self.present_masks[name]]
            patterns = patterns - patterns.mean(axis=0)
            r_squared = np.sum((basis.T @ patterns) ** 2) / max(np.sum(patterns**2), 1e-300)
            if adjust_r_squared(r_squared, *basis.shape[::-1]) < _MAX_PRIVATE_R_SQUARED:
                p_values[:, feature_views == name] = self._confirm_view(name, _select_model, True)
        adjusted_p_values = adjust_p_values(np.maximum(p_values, tests.p_values))
        has_private_pattern = (adjusted_p_values <= HEADLINE_SIGNIFICANCE_LEVEL).any()
        return (adjusted_p_values <= SIGNIFICANCE_LEVEL) & has_private_pattern

    def _compute_least_effect(self, tests: ColumnTests) -> float:
        is_tested = np.isfinite(tests.p_values + tests.slopes) & (tests.residual_deviations > 0)
        if not is_tested.any():
            return np.inf
        errors = tests.standard_errors[is_tested] / tests.residual_deviations[is_tested]
        term_count = self.terms.shape[1] if self.target.type == "time" else 1
        term_count = max([term_count, *(basis.shape[1] for basis in self.reference_bases.values())])
        level = HEADLINE_SIGNIFICANCE_LEVEL / np.isfinite(tests.p_values).sum()
        if len(self.target.tested_terms) == self.terms.shape[1] == 2:
            level *= 2  # the tests of two classes are the same
        degrees = np.median(tests.degrees_of_freedom[is_tested])
        critical_value = np.sqrt(term_count * fdtri(term_count, degrees, 1 - level))
        scale = 1 if self.target.type == "classes" else self.terms[:, 0].std()
        return float((critical_value + ndtri(_POWER)) * np.median(errors) * scale)

    def run_tests(self) -> FeatureTests:
        features = pd.concat(
            [pd.DataFrame({"view": name, "feature": self.names[name]}) for name in self.view_names],
            ignore_index=True,
        )
        tests, p_values = self._compute_p_values(_select_model)
        is_confounded = np.concatenate(
            [
                model.is_confounded[tested]
                for model, (*_, tested) in zip(self.design_models, self.comparisons)
            ]
        )
        p_values = np.where(is_confounded[:, None], np.nan, p_values)
        adjusted_p_values = adjust_p_values(p_values)
        is_private = np.zeros(p_values.shape, bool)
        unadjusted_count = independent_count = None
        if self.target.origin.from_data:
            is_private = self._find_private_features(tests, features["view"].to_numpy())
            is_private &= adjusted_p_values > SIGNIFICANCE_LEVEL
            if self.source.design.is_serial and not _count_found_features(p_values):
                independent_count = _count_found_features(
                    self._compute_p_values(lambda model: replace(model.model, time_ranks=None))[1]
                )
        least_effect = self._compute_least_effect(tests)
        if any(model.adjustments for model in self.design_models):
            unadjusted, unadjusted_p_values = self._compute_p_values(
                lambda model: model.unadjusted_model
            )
            unadjusted_count = _count_found_features(unadjusted_p_values)
            tests = _replace_confounded_tests(tests, unadjusted, is_confounded)
        values = np.hstack([self.values[name] for name in self.view_names])
        values[tests.stray_mask] = np.nan
        return FeatureTests(
            source=self.source,
            target=self.target,
            rows=self.rows,
            features=features,
            values=values,
            stray_count=int(tests.stray_mask.sum()),
            design_models=self.design_models,
            slopes=tests.slopes,
            coefficients=tests.coefficients,
            standardised_slopes=_standardise_slopes(tests),
            explained_shares=tests.explained_shares,
            direct_p_values=tests.p_values,
            p_values=p_values,
            adjusted_p_values=adjusted_p_values,
            is_confounded=is_confounded,
            is_private=is_private,
            unadjusted_count=unadjusted_count,
            independent_count=independent_count,
            least_effect=least_effect,
        )


def _select_model(design_model: DesignModel) -> LinearModel:
    return design_model.model


def _count_found_features(p_values: np.ndarray) -> int:
    return int((adjust_p_values(p_values) <= SIGNIFICANCE_LEVEL).any(axis=0).sum())


def _replace_confounded_tests(
    tests: ColumnTests, unadjusted: ColumnTests, is_confounded: np.ndarray
) -> ColumnTests:
    """Take the effects that cannot be adjusted from the unadjusted model."""
    if is_confounded.all():
        return unadjusted
    names = ("slopes", "residual_deviations", "residual_degrees", "explained_shares", "p_values")
    arrays = {
        name: np.where(is_confounded[:, None], getattr(unadjusted, name), getattr(tests, name))
        for name in names
    }
    return replace(tests, **arrays)


def _standardise_slopes(tests: ColumnTests) -> np.ndarray:
    # The floor keeps the effect size finite for a feature that is constant within both groups.
    deviations = np.maximum(tests.residual_deviations, 0.005 * np.abs(tests.slopes) + 1e-300)
    return tests.slopes / deviations * (1 - 3 / (4 * np.maximum(tests.residual_degrees, 2) - 1))
