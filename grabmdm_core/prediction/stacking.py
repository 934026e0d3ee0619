"""Stacking: members' scores are weighted and calibrated on their held-out scores.

`ClassStack` gives probabilities, and `NumberStack` a prediction with an interval. Both offer the
same methods, so that the rest of the package treats classes and numbers alike.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax, softmax
from scipy.stats import norm
from scipy.stats import t as student_t

from grabmdm_core.prediction.novelty import FLAGGED_DISCOUNT
from grabmdm_core.prediction.ridge import RidgeSolver, RidgeTargets

INTERVAL_LEVEL = 0.9
# The prior standard deviation of the sum of a classifier's weights. It keeps a small training set
# from giving probabilities near 1.
_WEIGHT_PRIOR_SCALE = 10.0
_NEWTON_STEP_COUNT = 6


def _select_predictable_rows(targets: RidgeTargets) -> np.ndarray:
    """Return a mask of the samples whose class also occurs in another unit."""
    return np.sum(targets.compute_held_out_means() * targets.values, axis=1) > 1e-9


def _compute_log_priors(class_indicators: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(class_indicators.sum(axis=0), 0.1) / len(class_indicators))


def _clip_class_scores(scores: np.ndarray, class_frequencies: np.ndarray) -> np.ndarray:
    """Clip each regression's estimate of a class indicator to [0, 1].

    Otherwise one member that extrapolates, such as that of a drifted view, overrides all others.
    """
    return np.clip(scores, -class_frequencies, 1 - class_frequencies)


def _compute_calibrated_log_losses(scores: np.ndarray, targets: RidgeTargets) -> np.ndarray:
    """Return each penalty's log loss at its best non-negative temperature, by Newton's method."""
    rows = _select_predictable_rows(targets)
    log_priors = _compute_log_priors(targets.values).astype(np.float32)[:, None]
    # Sums over the classes are several times faster if the samples are the last axis.
    scores = np.ascontiguousarray(scores[:, rows].transpose(0, 2, 1))
    true_sums = np.einsum("pcn,nc->p", scores, targets.values[rows])
    precision, weights = _WEIGHT_PRIOR_SCALE**-2, np.zeros(len(scores))
    single_scores = scores.astype(np.float32)
    for _ in range(_NEWTON_STEP_COUNT):
        logits = weights.astype(np.float32)[:, None, None] * single_scores + log_priors
        weighted_scores = single_scores * softmax(logits, axis=1)
        means = weighted_scores.sum(axis=1)
        second_moments = np.einsum("pcn,pcn->p", weighted_scores, single_scores)
        curvatures = np.maximum(second_moments - np.sum(means**2, axis=1), 0)
        gradients = means.sum(axis=1) - true_sums + precision * weights
        steps = np.clip(gradients / (curvatures + precision), -weights - 5, weights / 2 + 1)
        weights = np.maximum(weights - steps, 0)
    log_probabilities = log_softmax(weights[:, None, None] * scores + log_priors, axis=1)
    log_likelihoods = np.einsum("pcn,nc->p", log_probabilities, targets.values[rows])
    return precision * weights**2 / 2 - log_likelihoods


def _compute_squared_losses(scores: np.ndarray, targets: RidgeTargets) -> np.ndarray:
    residuals = targets.values - targets.compute_held_out_means() - scores
    return np.sum(residuals**2, axis=(1, 2))


@dataclass(frozen=True)
class ClassStack:
    """Class probabilities: softmax(Σ weight × member's scores + prior weight × log priors).

    Attributes
    ----------
    weights : ndarray of shape (n_members,)
    intercepts : ndarray of shape (n_classes,)
    class_frequencies : ndarray of shape (n_classes,)
    """

    weights: np.ndarray
    intercepts: np.ndarray
    class_frequencies: np.ndarray

    # The largest penalty is first, so that it wins a tie.
    solver: ClassVar = RidgeSolver(
        tuple(np.geomspace(1, 1e-6, 13)), _compute_calibrated_log_losses, search_sample_count=700
    )

    @classmethod
    def fit(cls, scores: np.ndarray, targets: RidgeTargets, rows: np.ndarray) -> "ClassStack":
        """Find the non-negative weights that minimise the penalised log loss.

        Parameters
        ----------
        scores : ndarray of shape (n_members, n_samples, n_classes)
            Held-out scores.
        targets : RidgeTargets
        rows : boolean ndarray of shape (n_samples,)
            The samples to calibrate on.

        Returns
        -------
        ClassStack
        """
        member_count, log_priors = len(scores), _compute_log_priors(targets.values)
        rows = rows & _select_predictable_rows(targets)
        frequencies = targets.values.mean(axis=0)
        scores, indicators = _clip_class_scores(scores[:, rows], frequencies), targets.values[rows]
        flat_scores = scores.reshape(member_count, indicators.size)
        # A Gaussian prior, centred on weights that predict the class frequencies.
        prior_means = np.eye(member_count + 1)[-1]
        precisions = np.append(np.full(member_count, member_count / _WEIGHT_PRIOR_SCALE**2), 1)

        def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logits = (weights[:-1] @ flat_scores).reshape(indicators.shape)
            log_probabilities = log_softmax(logits + weights[-1] * log_priors, axis=1)
            errors = np.exp(log_probabilities) - indicators
            gradient = np.append(flat_scores @ errors.ravel(), errors.sum(axis=0) @ log_priors)
            deviations = weights - prior_means
            loss = precisions @ deviations**2 / 2 - np.sum(indicators * log_probabilities)
            return loss, gradient + precisions * deviations

        initial_weights = np.append(np.full(member_count, 5 / max(member_count, 1)), 1)
        bounds = [(0, None)] * len(initial_weights)
        weights = minimize(
            compute_loss_and_gradient, initial_weights, jac=True, bounds=bounds, tol=1e-7
        ).x
        return cls(weights[:-1], weights[-1] * log_priors, frequencies)

    def combine_scores(self, member_scores: np.ndarray) -> np.ndarray:
        """Sum the members' scores with `weights`, after clipping them.

        Parameters
        ----------
        member_scores : ndarray of shape (n_members, n_samples, n_classes)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.tensordot(
            self.weights, _clip_class_scores(member_scores, self.class_frequencies), 1
        )

    def compute_outputs(self, combined_scores: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        """Compute probabilities, mixed with the uniform distribution.

        Parameters
        ----------
        combined_scores : ndarray of shape (n_samples, n_classes)
            The members' scores, summed with `weights`.
        discounts : ndarray of shape (n_samples,)
            From 0 to 1: the weight of the uniform distribution.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        probabilities = softmax(combined_scores + self.intercepts, axis=1)
        return probabilities + discounts[:, None] * (1 / len(self.intercepts) - probabilities)


def limit_confidences(probabilities: np.ndarray, limits: np.ndarray | float) -> np.ndarray:
    """Mix probabilities with the uniform distribution until none exceeds its row's limit.

    Parameters
    ----------
    probabilities : ndarray of shape (n_samples, n_classes)
    limits : ndarray of shape (n_samples,) or float
        Above 1 / n_classes.

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
    """
    uniform = 1 / probabilities.shape[1]
    confidences = np.maximum(probabilities.max(axis=1), limits)
    discounts = (confidences - limits) / np.maximum(confidences - uniform, 1e-12)
    return probabilities + discounts[:, None] * (uniform - probabilities)


@dataclass(frozen=True)
class NumberStack:
    """A prediction, mean + Σ weight × member's score, and a conformal interval around it.

    Attributes
    ----------
    weights : ndarray of shape (n_members,)
    mean : float
    half_width : float
        The `INTERVAL_LEVEL` quantile of the absolute held-out errors.
    marginal_half_width : float
        The same for the deviations from `mean`.
    """

    weights: np.ndarray
    mean: float
    half_width: float
    marginal_half_width: float

    solver: ClassVar = RidgeSolver(tuple(np.geomspace(10, 1e-9, 16)), _compute_squared_losses)

    @classmethod
    def fit(cls, scores: np.ndarray, targets: RidgeTargets, rows: np.ndarray) -> "NumberStack":
        """Find the weights by non-negative ridge regression.

        Parameters
        ----------
        scores : ndarray of shape (n_members, n_samples, 1)
            Held-out scores.
        targets : RidgeTargets
        rows : boolean ndarray of shape (n_samples,)
            The samples to calibrate on.

        Returns
        -------
        NumberStack
        """
        deviations = (targets.values - targets.compute_held_out_means())[rows, 0]
        design, weights, errors = scores[:, rows, 0].T, np.zeros(len(scores)), deviations
        unit_codes = targets.take(rows).unit_codes
        if len(scores):
            # The penalty is that of a Gaussian prior whose variances sum to 1.
            penalty = len(scores) * np.mean((deviations[:, None] - design) ** 2, axis=0).min()
            penalty = max(penalty, 1e-13 * deviations @ deviations, 1e-300)
            weights = nnls(
                np.vstack([design, np.sqrt(penalty) * np.eye(len(scores))]),
                np.append(deviations, weights),
                maxiter=100 * len(scores),
            )[0]
            # Dividing by 1 − leverage makes each error held out from the weights too.
            active = design[:, weights > 0]
            gram = active.T @ active + penalty * np.eye(active.shape[1])
            leverages = np.sum(active * np.linalg.solve(gram, active.T).T, axis=1)
            errors = (deviations - design @ weights) / (1 - np.minimum(leverages, 0.5))
        return cls(
            weights=weights,
            mean=float(targets.values.mean()),
            half_width=_compute_half_width(errors, unit_codes),
            marginal_half_width=_compute_half_width(deviations, unit_codes),
        )

    def combine_scores(self, member_scores: np.ndarray) -> np.ndarray:
        """Sum the members' scores with `weights`.

        Parameters
        ----------
        member_scores : ndarray of shape (n_members, n_samples, 1)

        Returns
        -------
        ndarray of shape (n_samples, 1)
        """
        return np.tensordot(self.weights, member_scores, 1)

    def compute_outputs(self, combined_scores: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        """Compute predictions and their intervals.

        Parameters
        ----------
        combined_scores : ndarray of shape (n_samples, 1)
            The members' scores, summed with `weights`.
        discounts : ndarray of shape (n_samples,)
            From 0 to 1. Up to `FLAGGED_DISCOUNT` an interval grows by at most half. At 1 it
            includes that of a prediction without any input.

        Returns
        -------
        ndarray of shape (n_samples, 3)
            The prediction, and the lower and upper limits.
        """
        scores = combined_scores[:, 0]
        marginal_weights = np.maximum(discounts - FLAGGED_DISCOUNT, 0) / (1 - FLAGGED_DISCOUNT)
        half_widths = self.half_width * (1 + 2 * discounts)
        half_widths += marginal_weights * (self.marginal_half_width + np.abs(scores))
        return (self.mean + scores)[:, None] + np.outer(half_widths, [0, -1, 1])


def _compute_half_width(errors: np.ndarray, unit_codes: np.ndarray) -> float:
    """Return the quantile of |errors|, widened by Student's t if few units estimate it."""
    tail = (1 + INTERVAL_LEVEL) / 2
    inflation = student_t.ppf(tail, max(unit_codes.max(), 2)) / norm.ppf(tail)
    return float(inflation * np.quantile(np.abs(errors), INTERVAL_LEVEL, method="weibull"))


Stack = ClassStack | NumberStack
