"""The distance of a sample from the nearest known class, calibrated by two cross-validations.

Holding out units gives the distances of ordinary samples. Holding out whole classes gives those of
an unseen class, and so the distance below which one is unlikely.
"""

from dataclasses import dataclass

import numpy as np

from grabmdm_core.numerics.distances import compute_squared_distances
from grabmdm_core.prediction.features import SampleFeatures
from grabmdm_core.prediction.ridge import RidgeTargets

_FOLD_COUNT = 5
_PRIOR_DEGREES_OF_FREEDOM = 4  # of a feature's within-class variance
_VARIANCE_FLOOR = 0.05  # times the median within-class variance
_MAX_FACTOR_COUNT = 10
_POWER_ITERATION_COUNT = 3
# The support of the prior on a feature's between-class variance over its within-class variance.
_VARIANCE_RATIOS = np.append(0, np.geomspace(0.03, 100, 12))
_EM_ITERATION_COUNT = 20
# The distance from a class is divided by this power of the distance from the overall mean, because
# an exaggerated member of a class is far from both.
_OVERALL_DISTANCE_EXPONENT = 0.5
_UNSEEN_CLASS_QUANTILE = 0.025


@dataclass(frozen=True)
class _ViewMetric:
    """One view's Mahalanobis metric within classes, weighted towards features that separate them.

    `factors` has the shape (n_features, n_factors), and `contractions` gives the fraction that is
    removed along each. `centres` holds the transformed class means, relative to `mean`.
    """

    mean: np.ndarray
    scales: np.ndarray
    factors: np.ndarray
    contractions: np.ndarray
    weights: np.ndarray
    centres: np.ndarray
    class_sizes: np.ndarray
    expected_distance: float

    @classmethod
    def fit(cls, features: np.ndarray, indicators: np.ndarray) -> "_ViewMetric":
        class_sizes, mean = indicators.sum(axis=0), features.mean(axis=0)
        class_count, residuals = int(np.count_nonzero(class_sizes)), features - mean
        degrees_of_freedom = max(len(features) - class_count, 1)

        def moderate_variances(prior_variances: np.ndarray | float) -> np.ndarray:
            squares = np.einsum("ij,ij->j", residuals, residuals)
            return (squares + _PRIOR_DEGREES_OF_FREEDOM * prior_variances) / (
                degrees_of_freedom + _PRIOR_DEGREES_OF_FREEDOM
            )

        total_variances = np.einsum("ij,ij->j", residuals, residuals) / len(features)
        centres = indicators.T @ residuals / np.maximum(class_sizes, 1)[:, None]
        residuals -= indicators @ centres
        variances, is_varying = moderate_variances(total_variances), total_variances > 1e-20
        floor = _VARIANCE_FLOOR * np.median(variances[is_varying]) if is_varying.any() else 1
        scales = np.where(is_varying, np.sqrt(variances + floor), np.inf)
        residuals /= scales
        centres /= scales
        factors, contractions = _fit_factors(residuals, degrees_of_freedom)
        for values in (residuals, centres):
            values -= values @ factors * contractions @ factors.T
        variances = moderate_variances(1)
        between_fractions, reliabilities = _estimate_class_effects(
            class_sizes @ centres**2 / variances, class_count, len(features)
        )
        weights = np.sqrt(between_fractions / variances)
        return cls(
            mean=mean,
            scales=scales,
            factors=factors,
            contractions=contractions,
            weights=weights,
            centres=centres * reliabilities * weights,
            class_sizes=class_sizes,
            expected_distance=float(between_fractions.sum()),
        )

    def compute_distances(self, features: np.ndarray) -> np.ndarray:
        """Return the squared distances from each class and from the mean, and their unit."""
        points = (features - self.mean) / self.scales
        points -= points @ self.factors * self.contractions @ self.factors.T
        points *= self.weights
        distances = compute_squared_distances(points, self.centres)
        return np.column_stack(
            [
                distances / (1 + 1 / np.maximum(self.class_sizes, 1)),
                np.einsum("ij,ij->i", points, points),
                np.full(len(points), self.expected_distance),
            ]
        )


def _fit_factors(residuals: np.ndarray, degrees_of_freedom: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the principal axes above the noise edge, and the contractions that whiten them."""
    feature_count = residuals.shape[1]
    basis = np.random.default_rng(0).normal(size=(feature_count, _MAX_FACTOR_COUNT))
    for _ in range(_POWER_ITERATION_COUNT):
        basis = np.linalg.qr(residuals.T @ (residuals @ basis))[0]
    scores = residuals @ basis
    variances, rotation = np.linalg.eigh(scores.T @ scores / degrees_of_freedom)
    retained_mask = variances > (1 + np.sqrt(feature_count / degrees_of_freedom)) ** 2
    return basis @ rotation[:, retained_mask], 1 - variances[retained_mask] ** -0.5


def _estimate_class_effects(
    between_squares: np.ndarray, class_count: int, sample_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's between-class share of variance, and its class means' reliability.

    Both are posterior means under a prior on `_VARIANCE_RATIOS` that is fitted to all features.
    """
    inflations = 1 + _VARIANCE_RATIOS * sample_count / class_count
    deviances = between_squares[:, None] / inflations + (class_count - 1) * np.log(inflations)
    likelihoods = np.exp((deviances.min(axis=1, keepdims=True) - deviances) / 2)
    prior = np.ones(len(inflations))
    for _ in range(_EM_ITERATION_COUNT):
        prior = prior * (1 / (likelihoods @ prior) @ likelihoods) / len(likelihoods) + 1e-9
    posteriors = likelihoods * prior / (likelihoods @ prior)[:, None]
    return posteriors @ (1 - 1 / (1 + _VARIANCE_RATIOS)), posteriors @ (1 - 1 / inflations)


@dataclass(frozen=True)
class _ClassMetric:
    """The metrics by view index, and a mask of the classes that they were fitted on."""

    view_metrics: dict[int, _ViewMetric]
    class_mask: np.ndarray

    @classmethod
    def fit(
        cls, samples: SampleFeatures, indicators: np.ndarray, row_mask: np.ndarray
    ) -> "_ClassMetric":
        view_metrics = {
            index: _ViewMetric.fit(features[rows], indicators[rows])
            for index, features in enumerate(samples.features)
            if (rows := row_mask & samples.present_mask[:, index]).sum() > 1
        }
        return cls(view_metrics, indicators[row_mask].any(axis=0))

    def compute_distances(self, samples: SampleFeatures) -> np.ndarray:
        """Return an array of shape (n_samples, n_views, n_classes + 2); 0 for an absent view."""
        distances = np.zeros((*samples.present_mask.shape, len(self.class_mask) + 2))
        for index, metric in self.view_metrics.items():
            if (rows := samples.present_mask[:, index]).any():
                distances[rows, index] = metric.compute_distances(samples.features[index][rows])
        distances[:, :, np.flatnonzero(~self.class_mask)] = np.inf
        return distances


def _compute_statistics(distances: np.ndarray, view_mask: np.ndarray) -> np.ndarray:
    """Return the log distance from the nearest class in these views; NaN without any of them."""
    sums = distances[:, view_mask].sum(axis=1)
    units = np.where(sums[:, -1] > 0, sums[:, -1], np.nan)
    return np.log(sums[:, :-2].min(axis=1) / units + 1e-3) - _OVERALL_DISTANCE_EXPONENT * np.log1p(
        sums[:, -2] / units
    )


@dataclass(frozen=True)
class ClassDistanceTest:
    """A metric, and the training samples' distances under metrics that were fitted without them.

    Attributes
    ----------
    metric : _ClassMetric
    ordinary_distances : ndarray of shape (n_ordinary, n_views, n_classes + 2)
        Without each sample's unit. Samples whose class that removes are omitted.
    unseen_distances : ndarray of shape (n_samples, n_views, n_classes + 2)
        Without each sample's class.
    """

    metric: _ClassMetric
    ordinary_distances: np.ndarray
    unseen_distances: np.ndarray

    @classmethod
    def fit(cls, samples: SampleFeatures, targets: RidgeTargets) -> "ClassDistanceTest":
        """Fit the metric on all samples, and in folds of units and of classes.

        Parameters
        ----------
        samples : SampleFeatures
        targets : RidgeTargets
            One-hot classes.

        Returns
        -------
        ClassDistanceTest
        """
        indicators, class_codes = targets.values, targets.values.argmax(axis=1)

        def compute_held_out_distances(group_codes: np.ndarray) -> np.ndarray:
            distances = np.empty((*samples.present_mask.shape, indicators.shape[1] + 2))
            for fold_index in np.unique(group_codes % _FOLD_COUNT):
                is_test = group_codes % _FOLD_COUNT == fold_index
                metric = _ClassMetric.fit(samples, indicators, ~is_test)
                distances[is_test] = metric.compute_distances(samples.take(is_test))
            return distances

        # Units are numbered class by class, which stratifies the folds.
        first_rows = np.unique(targets.unit_codes, return_index=True)[1]
        unit_ranks = np.argsort(np.argsort(class_codes[first_rows], kind="stable"))
        distances = compute_held_out_distances(unit_ranks[targets.unit_codes])
        return cls(
            metric=_ClassMetric.fit(samples, indicators, np.ones(len(samples), bool)),
            ordinary_distances=distances[
                np.isfinite(distances[np.arange(len(samples)), 0, class_codes])
            ],
            unseen_distances=compute_held_out_distances(class_codes),
        )

    def compute_z_scores(
        self, samples: SampleFeatures, threshold_quantile: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Standardise each sample's distance by those of ordinary samples in the same views.

        Parameters
        ----------
        samples : SampleFeatures
        threshold_quantile : float

        Returns
        -------
        z_scores : ndarray of shape (n_samples,)
            −inf if the training samples give no calibration for a sample's views.
        ordinary_limits : ndarray of shape (n_samples,)
            The `threshold_quantile` of the z-scores of ordinary samples.
        unseen_limits : ndarray of shape (n_samples,)
            The z-score that nearly all samples of an unseen class are expected to exceed.
        """
        distances, class_count = (
            self.metric.compute_distances(samples),
            self.metric.class_mask.sum(),
        )
        z_scores = np.full(len(samples), -np.inf)
        ordinary_limits, unseen_limits = np.zeros((2, len(samples)))
        view_masks, mask_indices = np.unique(samples.present_mask, axis=0, return_inverse=True)
        for mask_index, view_mask in enumerate(view_masks):
            rows = mask_indices.ravel() == mask_index
            ordinary = _compute_statistics(self.ordinary_distances, view_mask)
            unseen = _compute_statistics(self.unseen_distances, view_mask)
            ordinary, unseen = ordinary[np.isfinite(ordinary)], unseen[np.isfinite(unseen)]
            if len(ordinary) < _FOLD_COUNT or not len(unseen):
                continue
            median, upper, limit = np.quantile(ordinary, [0.5, 0.84, threshold_quantile])
            spread = max(upper - median, ordinary.std() / 2, 0.02)
            z_scores[rows] = (_compute_statistics(distances[rows], view_mask) - median) / spread
            ordinary_limits[rows] = (limit - median) / spread
            unseen_limits[rows] = (np.quantile(unseen, _UNSEEN_CLASS_QUANTILE) - median) / spread
        # The fewer classes were held out, the likelier an unseen one is nearer than any of them.
        return z_scores, ordinary_limits, unseen_limits * (1 - 1 / class_count)
