"""Detection of samples that are unlike the training data, each sample on its own.

Every threshold comes from training samples that are compared with the other units only, so that
they are exchangeable with an ordinary new sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from grabmdm_core.errors import format_list
from grabmdm_core.numerics.distances import compute_squared_distances, find_nearest_indices
from grabmdm_core.prediction.class_distances import ClassDistanceTest
from grabmdm_core.prediction.features import SampleFeatures
from grabmdm_core.prediction.ridge import RidgeTargets
from grabmdm_core.stats.association import build_centred_basis, compute_r_squared

FAR, OTHER_SCALE, NO_CLASS = "far from the known samples", "on another scale", "unlike every class"
FLAGGED_DISCOUNT = 0.25
_MAX_DISCOUNT, _MAX_DISCOUNT_RATIO = 0.9, 3.0
# The ratios of statistic to threshold at which a discount starts. For classes, the distance from
# the nearest class discounts borderline samples, so the residuals need not.
_ONSET_RATIO, _CLASS_RESIDUAL_ONSET_RATIO = 0.3, 0.8
# The greatest confidence of a sample that is as far from every class as an unseen class would be,
# and the range of z-scores over which that limit sets in.
_MAX_AMBIGUOUS_CONFIDENCE, _AMBIGUOUS_RAMP_WIDTH = 0.89, 0.25
_MIN_AMBIGUOUS_Z_SCORE = -0.5  # the samples most typical of a class have no such limit

_NEIGHBOUR_COUNT = 15
_RECONSTRUCTION_PENALTY = 0.1  # times the neighbours' mean squared distance
_MIN_RESIDUAL = 0.005  # times the view's variance, so that tiny distances do not count
_THRESHOLD_QUANTILE = 0.99
_MIN_Z_SCORE = 2.5
_MAX_MAGNITUDE_RATIO = 4.0  # beyond the training samples' range
_MAX_MEDIAN_RATIO = 100.0  # below the training samples' median
_MAX_LOST_FRACTION = 0.25  # of the features' importance, beyond what training samples lack
_MIN_USUAL_ABSENCE_RATE = 0.05  # a view that fewer training samples lack is expected


@dataclass(frozen=True)
class Flag:
    """One reason to doubt some predictions.

    Attributes
    ----------
    reasons : object ndarray of shape (n_samples,)
        "" for a sample that is not flagged.
    discounts : ndarray of shape (n_samples,)
        From 0 to 1: how much of its confidence each prediction loses.
    max_confidences : ndarray of shape (n_samples,) or float, default=1
        An upper limit on the probability of the predicted class.
    """

    reasons: np.ndarray
    discounts: np.ndarray
    max_confidences: np.ndarray | float = 1.0

    @classmethod
    def from_ratios(
        cls, ratios: np.ndarray, reasons: np.ndarray | str, onset_ratio: float = _ONSET_RATIO
    ) -> "Flag":
        """Flag the samples whose statistic exceeds its threshold.

        Parameters
        ----------
        ratios : ndarray of shape (n_samples,)
            The statistic divided by its threshold.
        reasons : object ndarray of shape (n_samples,) or str
        onset_ratio : float, optional
            Where the discount starts. It is below 1, so that a borderline sample is not predicted
            with certainty.

        Returns
        -------
        Flag
        """
        discounts = np.interp(
            ratios, [onset_ratio, 1, _MAX_DISCOUNT_RATIO], [0, FLAGGED_DISCOUNT, _MAX_DISCOUNT]
        )
        return cls(np.where(ratios > 1, np.array(reasons, object), ""), discounts)


@dataclass(frozen=True)
class _ViewReference:
    """One view's reference samples, and the distribution of their log residuals."""

    points: np.ndarray
    squared_distances: np.ndarray
    neighbour_count: int
    median: float = 0.0
    spread: float = 1.0

    def compute_z_scores(self, squared_distances: np.ndarray) -> np.ndarray:
        """Standardise log min |x − Σ w n|² + δ|w|², over weights w of neighbours n with Σw = 1.

        Unlike a distance, this residual ignores the directions in which known samples vary.
        """
        neighbours = find_nearest_indices(squared_distances, self.neighbour_count)
        variance = max(self.squared_distances.mean() / 2, 1e-300)
        distances = np.take_along_axis(squared_distances, neighbours, axis=1) / variance
        between = self.squared_distances[neighbours[:, :, None], neighbours[:, None]] / variance
        grams = (distances[:, :, None] + distances[:, None] - between) / 2
        penalties = _RECONSTRUCTION_PENALTY * distances.mean(axis=1) + 1e-9
        grams += penalties[:, None, None] * np.eye(self.neighbour_count)
        residuals = 1 / np.linalg.solve(grams, np.ones((*distances.shape, 1))).sum(axis=(1, 2))
        return (np.log(residuals + _MIN_RESIDUAL) - self.median) / self.spread


def _fit_view_reference(
    points: np.ndarray, unit_codes: np.ndarray
) -> tuple[_ViewReference, np.ndarray]:
    """Return the reference, and each point's z-score among the other units."""
    squared_distances = compute_squared_distances(points)
    is_same_unit = unit_codes[:, None] == unit_codes
    neighbour_count = int(min(_NEIGHBOUR_COUNT, np.sum(~is_same_unit, axis=1).min()))
    log_residuals = _ViewReference(points, squared_distances, neighbour_count).compute_z_scores(
        np.where(is_same_unit, np.inf, squared_distances)
    )
    median, upper = np.quantile(log_residuals, [0.5, 0.84])
    # The preparation was fitted on these samples, so new ones are farther by about 1 / n.
    spread = max(upper - median, log_residuals.std() / 2, 0.02 + 1 / len(points))
    reference = _ViewReference(points, squared_distances, neighbour_count, median, spread)
    return reference, (log_residuals - median) / spread


@dataclass(frozen=True)
class _ResidualTest:
    """A test of the residuals in each view and in all together, under one weighting of features.

    `references` is by view index. `z_scores` has the shape (n_references, n_views), and is NaN
    where a reference sample lacks a view.
    """

    feature_weights: Sequence[np.ndarray | float]
    references: dict[int, _ViewReference]
    z_scores: np.ndarray
    min_threshold: float

    @classmethod
    def fit(
        cls,
        samples: SampleFeatures,
        targets: RidgeTargets,
        feature_weights: Sequence[np.ndarray | float],
    ) -> "_ResidualTest":
        references, z_scores = {}, np.full(samples.present_mask.shape, np.nan)
        for index, (features, weights) in enumerate(zip(samples.features, feature_weights)):
            if (rows := samples.present_mask[:, index]).sum() > 1:
                references[index], z_scores[rows, index] = _fit_view_reference(
                    features[rows] * weights, targets.take(rows).unit_codes
                )
        # The spread of the residuals is uncertain if there are few units.
        min_threshold = _MIN_Z_SCORE * (1 + 4 / max(targets.unit_codes.max() + 1, 8))
        return cls(feature_weights, references, z_scores, min_threshold)

    def compute_ratios(self, samples: SampleFeatures) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's statistic over its threshold, and a mask of the views behind it."""
        z_scores = np.full(samples.present_mask.shape, np.nan)
        for index, reference in self.references.items():
            if (rows := samples.present_mask[:, index]).any():
                points = samples.features[index][rows] * self.feature_weights[index]
                z_scores[rows, index] = reference.compute_z_scores(
                    compute_squared_distances(points, reference.points)
                )
        ratios = np.zeros(len(samples))
        patterns, pattern_indices = np.unique(np.isfinite(z_scores), axis=0, return_inverse=True)
        for pattern_index, pattern in enumerate(patterns):
            if not pattern.any():
                continue
            reference_scores = self.z_scores[:, pattern]
            reference_scores = reference_scores[np.isfinite(reference_scores).any(axis=1)]
            sum_spread = max(_combine_z_scores(reference_scores).std(), 1)
            rows = pattern_indices.ravel() == pattern_index
            reference_statistics, statistics = (
                np.fmax(np.fmax.reduce(scores, axis=1), _combine_z_scores(scores) / sum_spread)
                for scores in (reference_scores, z_scores[rows][:, pattern])
            )
            threshold = np.quantile(reference_statistics, _THRESHOLD_QUANTILE)
            ratios[rows] = statistics / max(threshold, self.min_threshold)
        return ratios, z_scores >= np.fmax.reduce(z_scores, axis=1)[:, None] / 2


@dataclass(frozen=True)
class NoveltyDetector:
    """The training data's distances, magnitudes and missing values.

    Attributes
    ----------
    view_names : sequence of str
    residual_tests : sequence of _ResidualTest
        One on all features and, for a number, one on those that go with it.
    class_test : ClassDistanceTest or None
        None for a number.
    magnitude_limits : ndarray of shape (2, n_views)
    importances : sequence of ndarray of shape (n_view_features,)
        Each feature's association with the target, beyond chance.
    training_lost_fraction : float
        The 0.95-quantile of the importance that training samples lack.
    expected_view_mask : boolean ndarray of shape (n_views,)
        The views that nearly all training samples have.
    """

    view_names: Sequence[str]
    residual_tests: Sequence[_ResidualTest]
    class_test: ClassDistanceTest | None
    magnitude_limits: np.ndarray
    importances: Sequence[np.ndarray]
    training_lost_fraction: float
    expected_view_mask: np.ndarray

    @classmethod
    def fit(
        cls,
        view_names: Sequence[str],
        samples: SampleFeatures,
        targets: RidgeTargets,
        reference_rows: np.ndarray,
        is_numeric: bool,
    ) -> "NoveltyDetector":
        """Describe the training samples.

        Parameters
        ----------
        view_names : sequence of str
        samples : SampleFeatures
        targets : RidgeTargets
        reference_rows : int ndarray of shape (n_references,)
            The samples that distances are measured to.
        is_numeric : bool

        Returns
        -------
        NoveltyDetector
        """
        importances = [
            _compute_importances(features, targets.values) for features in samples.features
        ]
        references = samples.take(reference_rows), targets.take(reference_rows)
        residual_tests = [_ResidualTest.fit(*references, [1.0] * len(importances))]
        if is_numeric:
            residual_tests.append(_ResidualTest.fit(*references, list(map(np.sqrt, importances))))
        return cls(
            view_names=view_names,
            residual_tests=residual_tests,
            class_test=None if is_numeric else ClassDistanceTest.fit(*references),
            magnitude_limits=_compute_magnitude_limits(samples.magnitudes),
            importances=importances,
            training_lost_fraction=np.quantile(_compute_lost_fractions(samples, importances), 0.95),
            expected_view_mask=1 - samples.present_mask.mean(axis=0) < _MIN_USUAL_ABSENCE_RATE,
        )

    def list_flags(self, samples: SampleFeatures) -> list[Flag]:
        """Compare samples with the training data.

        Parameters
        ----------
        samples : SampleFeatures

        Returns
        -------
        list of Flag
            For another scale, a large residual, lost features, an unusual lack of a view and, for
            classes, the distance from them. The lack of a view has no discount, because each subset
            of the views is calibrated separately.
        """
        lower_limits, upper_limits = self.magnitude_limits
        scale_mask = (samples.magnitudes < lower_limits) | (samples.magnitudes > upper_limits)
        lost_fractions = _compute_lost_fractions(samples, self.importances)
        excess_fractions = (lost_fractions - self.training_lost_fraction) / max(
            1 - self.training_lost_fraction, _MAX_LOST_FRACTION
        )
        absent_mask = ~samples.present_mask & self.expected_view_mask
        flags = [
            Flag.from_ratios(
                2.0 * scale_mask.any(axis=1), self._name_views(f"{OTHER_SCALE} in", scale_mask)
            ),
            self._flag_distant_samples(samples, scale_mask.any(axis=1)),
            Flag.from_ratios(excess_fractions / _MAX_LOST_FRACTION, "lacks informative features"),
            Flag(self._name_views("lacks", absent_mask), np.zeros(len(samples))),
        ]
        if self.class_test is not None:
            min_threshold = self.residual_tests[0].min_threshold
            flags.append(_flag_unseen_classes(self.class_test, samples, min_threshold))
        return flags

    def _name_views(self, prefix: str, view_masks: np.ndarray) -> np.ndarray:
        """Return `prefix` and the names of each row's views, or "" for a row without any."""
        reasons, names = np.full(len(view_masks), "", object), np.array(self.view_names)
        for row in np.flatnonzero(view_masks.any(axis=1)):
            reasons[row] = f"{prefix} {format_list(names[view_masks[row]])}"
        return reasons

    def _flag_distant_samples(self, samples: SampleFeatures, is_explained: np.ndarray) -> Flag:
        """Flag large residuals, without a reason where `is_explained` by another flag."""
        results = [test.compute_ratios(samples) for test in self.residual_tests]
        ratios = np.max([test_ratios for test_ratios, _ in results], axis=0)
        view_mask = np.any([mask & (values > 1)[:, None] for values, mask in results], axis=0)
        view_mask[is_explained] = False
        onset_ratio = _ONSET_RATIO if self.class_test is None else _CLASS_RESIDUAL_ONSET_RATIO
        return Flag.from_ratios(ratios, self._name_views(f"{FAR} in", view_mask), onset_ratio)


def _flag_unseen_classes(
    test: ClassDistanceTest, samples: SampleFeatures, min_threshold: float
) -> Flag:
    """Flag the samples far from every class, and limit the confidence of borderline ones."""
    z_scores, ordinary_limits, unseen_limits = test.compute_z_scores(samples, _THRESHOLD_QUANTILE)
    thresholds = np.maximum(ordinary_limits, min_threshold)
    flag = Flag.from_ratios(z_scores / thresholds, NO_CLASS, _CLASS_RESIDUAL_ONSET_RATIO)
    excess = z_scores - np.clip(unseen_limits, _MIN_AMBIGUOUS_Z_SCORE, thresholds)
    limits = np.interp(excess, [-_AMBIGUOUS_RAMP_WIDTH, 0], [1, _MAX_AMBIGUOUS_CONFIDENCE])
    return replace(flag, max_confidences=limits)


def _compute_magnitude_limits(magnitudes: np.ndarray) -> np.ndarray:
    """Return each view's lower and upper limit. A failed training sample does not widen them."""
    medians = np.ma.median(np.ma.masked_invalid(magnitudes), axis=0).filled(np.nan)
    return np.array(
        [
            np.fmax(np.fmin.reduce(magnitudes) / _MAX_MAGNITUDE_RATIO, medians / _MAX_MEDIAN_RATIO),
            np.fmax.reduce(magnitudes) * _MAX_MAGNITUDE_RATIO,
        ]
    )


def _combine_z_scores(z_scores: np.ndarray) -> np.ndarray:
    """Return Stouffer's combination of each row's finite z-scores."""
    return np.nansum(z_scores, axis=1) / np.sqrt(np.maximum(np.isfinite(z_scores).sum(axis=1), 1))


def _compute_importances(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each feature's R² on the targets beyond chance, with a floor for nonlinear effects."""
    basis = build_centred_basis(targets)
    r_squared = compute_r_squared(features - features.mean(axis=0), basis)
    chance_level = (basis.shape[1] + 3 * np.sqrt(2 * basis.shape[1])) / len(features)
    return np.maximum(r_squared - chance_level, 0) + 0.01 / features.shape[1]


def _compute_lost_fractions(
    samples: SampleFeatures, importances: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the fraction of the importance of each sample's views that is imputed."""
    lost = sum(mask @ importance for mask, importance in zip(samples.missing_masks, importances))
    totals = samples.present_mask @ [importance.sum() for importance in importances]
    return lost / np.maximum(totals, 1e-300)
