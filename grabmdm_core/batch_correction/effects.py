"""Empirical Bayes estimates of each batch's shift and scale, fitted with latent classes.

Both are shrunk towards a prior estimated from all features of the view, as in ComBat: Johnson, Li
and Rabinovic, "Adjusting Batch Effects in Microarray Expression Data Using Empirical Bayes
Methods". Small batches, and batches without an effect, therefore change little.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from grabmdm_core.batch_correction.mixture import (
    MIN_CLASS_SIZE,
    LatentClassMixture,
    compute_new_batch_responsibilities,
    estimate_class_means,
    fit_mixture,
    select_mixture,
)
from grabmdm_core.batch_correction.subspace import JointSubspace
from grabmdm_core.cache import memoize_stage
from grabmdm_core.numerics.magnitudes import compute_scale_divisors
from grabmdm_core.preprocessing.scaling import compute_winsor_limits, find_present_rows

_ITERATION_COUNT = 2  # class and scale estimates improve each other, so they alternate
# Pseudo-samples with the pooled variance, so that a feature that is constant in a batch has a
# positive scale.
_PRIOR_SAMPLE_COUNT = 2
_MIN_SINGLE_CLASS_FRACTION = 0.95  # of a batch's samples, for it to count as one class


@dataclass(frozen=True)
class ViewBatchEffect:
    """The batch effects in one view.

    Attributes
    ----------
    shifts : ndarray of shape (n_batches, n_features)
    scales : ndarray of shape (n_batches, n_features)
    centre : ndarray of shape (n_features,)
    class_means : ndarray of shape (n_classes, n_features)
        Relative to `centre`.
    noise_stds : ndarray of shape (n_features,)
        The within-class standard deviations; infinite for a feature without noise.
    """

    shifts: np.ndarray
    scales: np.ndarray
    centre: np.ndarray
    class_means: np.ndarray
    noise_stds: np.ndarray

    def remove_effect(self, values: np.ndarray, batch_codes: np.ndarray | int) -> np.ndarray:
        """Remove the shift and scale of each sample's batch.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)
        batch_codes : int or int ndarray of shape (n_samples,)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        return (
            self.centre
            + (values - self.centre - self.shifts[batch_codes]) / self.scales[batch_codes]
        )

    def compute_class_log_likelihoods(self, values: np.ndarray) -> np.ndarray:
        """Compute each sample's log-likelihood in each batch and class, up to a constant.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)
            NaN is ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_batches, n_classes)
        """
        observed_mask, scaled_means = np.isfinite(values), self.class_means / self.noise_stds

        def compute_for_batch(batch_code: int) -> np.ndarray:
            z_scores = (
                np.nan_to_num(self.remove_effect(values, batch_code) - self.centre)
                / self.noise_stds
            )
            log_jacobians = observed_mask @ np.log(self.scales[batch_code])
            sample_terms = np.sum(z_scores**2, axis=1) / 2 + log_jacobians
            return (
                z_scores @ scaled_means.T
                - observed_mask @ scaled_means.T**2 / 2
                - sample_terms[:, None]
            )

        return np.stack(
            [compute_for_batch(batch_code) for batch_code in range(len(self.shifts))], axis=1
        )


@dataclass(frozen=True)
class BatchEffects:
    """The batch effects in all views, and the latent class model that they share.

    Attributes
    ----------
    views : sequence of ViewBatchEffect
    subspace : JointSubspace
        The subspace in which `mixture` is fitted.
    mixture : LatentClassMixture
    single_class_codes : tuple of int
        The batches that hold one latent class, although they are large enough to show several.
    """

    views: Sequence[ViewBatchEffect]
    subspace: JointSubspace
    mixture: LatentClassMixture
    single_class_codes: tuple[int, ...] = ()

    def compute_log_likelihoods(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """Compute each sample's log-likelihood in each batch, maximised over the classes.

        Parameters
        ----------
        tables : sequence of ndarray of shape (n_samples, n_view_features)
            Transformed views.

        Returns
        -------
        ndarray of shape (n_samples, n_batches)
        """
        log_likelihoods = sum(
            effect.compute_class_log_likelihoods(table) for effect, table in zip(self.views, tables)
        )
        return np.max(log_likelihoods, axis=2)

    def add_batch(self, tables: Sequence[np.ndarray]) -> "BatchEffects":
        """Return a copy with one more batch. The existing batches are unchanged.

        Parameters
        ----------
        tables : sequence of ndarray of shape (n_samples, n_view_features)
            The transformed views of the new batch's samples.

        Returns
        -------
        BatchEffects
        """
        batch_indicators = np.ones((len(tables[0]), 1))
        views = [_BatchCentredView.from_values(table, batch_indicators) for table in tables]
        scales = [np.ones((1, table.shape[1])) for table in tables]
        for _ in range(_ITERATION_COUNT + 1):
            points = self.subspace(
                [view.centred / view_scales for view, view_scales in zip(views, scales)]
            )
            responsibilities = compute_new_batch_responsibilities(
                self.mixture, points - points.mean(axis=0)
            )
            if responsibilities.mean(axis=0).max() >= _MIN_SINGLE_CLASS_FRACTION:
                costs = _compute_shift_costs(
                    views, 0, self.views, np.arange(len(self.views[0].shifts))
                )
                responsibilities[:] = np.eye(len(costs))[costs.argmin()]
            new_effects = [
                view.estimate_effect(responsibilities, view_scales, reference_effect)
                for view, view_scales, reference_effect in zip(views, scales, self.views)
            ]
            scales = [effect.scales for effect in new_effects]
        return replace(
            self,
            views=[
                replace(
                    old_effect,
                    shifts=np.vstack([old_effect.shifts, new_effect.shifts]),
                    scales=np.vstack([old_effect.scales, new_effect.scales]),
                )
                for old_effect, new_effect in zip(self.views, new_effects)
            ],
        )


@dataclass(frozen=True)
class _BatchCentredView:
    """One view's values, winsorised and centred within each batch."""

    centred: np.ndarray
    batch_means: np.ndarray  # (n_batches, n_features)
    observed_counts: np.ndarray  # (n_batches, n_features)
    batch_indicators: np.ndarray  # (n_samples, n_batches)

    @classmethod
    def from_values(cls, values: np.ndarray, batch_indicators: np.ndarray) -> "_BatchCentredView":
        values = values.copy()
        for batch_mask in batch_indicators.T.astype(bool):
            values[batch_mask] = np.clip(
                values[batch_mask], *compute_winsor_limits(values[batch_mask])
            )
        observed_counts = batch_indicators.T @ np.isfinite(values)
        batch_means = batch_indicators.T @ np.nan_to_num(values) / np.maximum(observed_counts, 1)
        return cls(
            centred=values - batch_indicators @ batch_means,
            batch_means=batch_means,
            observed_counts=observed_counts,
            batch_indicators=batch_indicators,
        )

    def estimate_effect(
        self,
        responsibilities: np.ndarray,
        scales: np.ndarray,
        reference_effect: ViewBatchEffect | None = None,
    ) -> ViewBatchEffect:
        """Estimate the effect from the class `responsibilities` and the current `scales`.

        For a new batch, `reference_effect` supplies the centre, class means and noise.
        """
        present_mask, observed_mask = find_present_rows(self.centred), np.isfinite(self.centred)
        responsibilities = responsibilities[present_mask]
        batch_indicators = self.batch_indicators[present_mask]
        observed_mask = observed_mask[present_mask]
        scaled = np.nan_to_num(self.centred[present_mask] / (batch_indicators @ scales))
        if reference_effect:
            class_means = reference_effect.class_means
        else:
            class_means = estimate_class_means(scaled, responsibilities, batch_indicators)[0]
        batch_sizes = np.maximum(batch_indicators.sum(axis=0), 1)
        offsets = batch_indicators.T @ responsibilities @ class_means / batch_sizes[:, None]
        residuals = (
            observed_mask
            * (scaled + batch_indicators @ offsets - responsibilities @ class_means)
            * (batch_indicators @ scales)
        )
        divisors = compute_scale_divisors(residuals)
        squared_sums = batch_indicators.T @ (residuals / divisors) ** 2
        degrees_of_freedom = np.maximum(self.observed_counts - 1, 0)
        noise_stds = divisors * np.sqrt(
            squared_sums.sum(axis=0) / np.maximum(degrees_of_freedom.sum(axis=0), 1)
        )
        if reference_effect:
            noise_stds = reference_effect.noise_stds
        else:
            noise_stds = np.where(
                noise_stds > 1e-9 * np.abs(self.batch_means).max(axis=0), noise_stds, np.inf
            )
        scales = _shrink_scales(
            squared_sums / (noise_stds / divisors) ** 2, degrees_of_freedom, np.isfinite(noise_stds)
        )
        batch_locations = self.batch_means - scales * offsets
        if reference_effect:
            centre = reference_effect.centre
        else:
            total_counts = np.maximum(self.observed_counts.sum(axis=0), 1)
            centre = np.sum(self.observed_counts * batch_locations, axis=0) / total_counts
        shifts = _shrink_shifts(batch_locations - centre, scales * noise_stds, self.observed_counts)
        return ViewBatchEffect(
            shifts=shifts,
            scales=scales,
            centre=centre,
            class_means=class_means,
            noise_stds=noise_stds,
        )


def _shrink_scales(
    squared_sums: np.ndarray, degrees_of_freedom: np.ndarray, varying_mask: np.ndarray
) -> np.ndarray:
    """Shrink log scales to their batch's mean. `squared_sums` is in units of noise variance."""
    degrees_of_freedom = degrees_of_freedom + _PRIOR_SAMPLE_COUNT
    log_scales = np.log((squared_sums + _PRIOR_SAMPLE_COUNT) / degrees_of_freedom) / 2
    sampling_variances = 1 / (2 * degrees_of_freedom)
    weights = varying_mask / max(varying_mask.sum(), 1)
    prior_means = (log_scales @ weights)[:, None]
    deviations = log_scales - prior_means
    prior_variances = np.maximum((deviations**2 - sampling_variances) @ weights, 0)[:, None]
    shrunk_deviations = deviations * prior_variances / (prior_variances + sampling_variances)
    return np.where(varying_mask, np.exp(prior_means + shrunk_deviations), 1)


def _shrink_shifts(
    shifts: np.ndarray, noise_stds: np.ndarray, observed_counts: np.ndarray
) -> np.ndarray:
    """Shrink shifts to 0. A noiseless feature differs only by batch, so its shift is not shrunk."""
    varying_mask = np.isfinite(noise_stds) & (observed_counts > 0)
    sampling_variances = 1 / np.maximum(observed_counts, 1)
    excess_squares = np.sum(
        ((shifts / noise_stds) ** 2 - sampling_variances) * varying_mask, axis=1, keepdims=True
    )
    prior_variances = np.maximum(
        excess_squares / np.maximum(varying_mask.sum(axis=1, keepdims=True), 1), 0
    )
    return shifts * np.where(
        varying_mask, prior_variances / (prior_variances + sampling_variances), observed_counts > 0
    )


@memoize_stage
def fit_batch_effects(tables: Sequence[np.ndarray], batch_codes: np.ndarray) -> BatchEffects:
    """Fit the batch effects and the latent classes by alternating between them.

    Parameters
    ----------
    tables : sequence of ndarray of shape (n_samples, n_view_features)
        Transformed views.
    batch_codes : int ndarray of shape (n_samples,)
        Consecutive from 0.

    Returns
    -------
    BatchEffects
    """
    batch_indicators = np.eye(batch_codes.max() + 1)[batch_codes]
    views = [_BatchCentredView.from_values(table, batch_indicators) for table in tables]
    single_class = np.ones((len(batch_codes), 1))
    effects = [
        view.estimate_effect(single_class, np.ones(view.batch_means.shape)) for view in views
    ]
    for _ in range(_ITERATION_COUNT):
        scales = [effect.scales for effect in effects]
        centred = [
            view.centred / view_scales[batch_codes] for view, view_scales in zip(views, scales)
        ]
        subspace = JointSubspace.fit(centred)
        points = subspace(centred)
        points -= batch_indicators @ (
            batch_indicators.T @ points / batch_indicators.sum(axis=0)[:, None]
        )
        batch_offsets = [
            (view.batch_means - effect.centre)[batch_codes] for view, effect in zip(views, effects)
        ]
        mixture = select_mixture(
            points, subspace(list(map(np.add, centred, batch_offsets))), batch_indicators
        )
        effects = [
            view.estimate_effect(mixture.responsibilities, view_scales)
            for view, view_scales in zip(views, scales)
        ]
        if (matched := _match_single_class_batches(views, effects, mixture)) is not None:
            mixture = fit_mixture(points, batch_indicators, matched)
            effects = [
                view.estimate_effect(mixture.responsibilities, view_scales)
                for view, view_scales in zip(views, scales)
            ]
    is_single_class = _find_single_class_batches(mixture, batch_indicators)
    is_single_class &= batch_indicators.sum(axis=0) >= MIN_CLASS_SIZE
    return BatchEffects(
        views=effects,
        subspace=subspace,
        mixture=mixture,
        single_class_codes=tuple(np.flatnonzero(is_single_class).tolist()),
    )


def _find_single_class_batches(
    mixture: LatentClassMixture, batch_indicators: np.ndarray
) -> np.ndarray:
    """Return a mask of the batches with one class, if any other batch has several."""
    counts = batch_indicators.T @ mixture.responsibilities
    is_single_class = counts.max(axis=1) >= _MIN_SINGLE_CLASS_FRACTION * counts.sum(axis=1)
    return is_single_class & ~is_single_class.all()


def _match_single_class_batches(
    views: Sequence[_BatchCentredView],
    effects: Sequence[ViewBatchEffect],
    mixture: LatentClassMixture,
) -> np.ndarray | None:
    """Assign each batch of one class to the class that implies the smallest shift.

    The mixture sees centred batches, in which every class explains such a batch equally well.
    Return the new responsibilities, or None if no batch changes its class.
    """
    batch_indicators, responsibilities = views[0].batch_indicators, mixture.responsibilities.copy()
    is_single_class = _find_single_class_batches(mixture, batch_indicators)
    counts, is_changed = batch_indicators.T @ responsibilities, False
    is_anchored = counts[~is_single_class].sum(axis=0) >= 1
    for code in np.flatnonzero(is_single_class).tolist():
        costs = _compute_shift_costs(views, code, effects, np.flatnonzero(~is_single_class))
        nearest_class = np.where(is_anchored, costs, np.inf).argmin()
        if nearest_class != counts[code].argmax():
            responsibilities[batch_indicators[:, code] > 0] = np.eye(len(costs))[nearest_class]
            is_changed = True
    return responsibilities[:, responsibilities.sum(axis=0) > 0.5] if is_changed else None


def _compute_shift_costs(
    views: Sequence[_BatchCentredView],
    batch_code: int,
    effects: Sequence[ViewBatchEffect],
    reference_codes: np.ndarray,
) -> np.ndarray:
    """Return the negative log prior of a batch's shift from the reference batches, by its class.

    A view's shifts are Gaussian in units of the noise, with a variance that is profiled out.
    """
    costs = np.zeros(len(effects[0].class_means))
    for view, effect in zip(views, effects):
        feature_mask = (view.observed_counts[batch_code] > 0) & np.isfinite(effect.noise_stds)
        class_locations = (
            effect.centre + effect.shifts[reference_codes].mean(axis=0) + effect.class_means
        )
        shifts = ((view.batch_means[batch_code] - class_locations) / effect.noise_stds)[
            :, feature_mask
        ]
        costs += feature_mask.sum() / 2 * np.log(np.sum(shifts**2, axis=1) + 1e-300)
    return costs
