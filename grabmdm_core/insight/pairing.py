"""A mixture model for the likelihood that values in different views come from the same sample.

Each mixture component (anchor) is a typical sample with a location in every view. Conditional on
the anchor, the views are independent and Student-t distributed. This gives the likelihood of any
sample's values in one view together with any sample's values in the other views. A mere outlier is
equally unlikely with every partner.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax
from scipy.stats import chi2

from grabmdm_core.insight.neighbourhoods import (
    average_distances,
    compute_neighbour_medians,
    compute_view_distances,
    select_neighbours,
)
from grabmdm_core.multiview.pipeline import MIN_SAMPLES
from grabmdm_core.numerics.distances import compute_squared_distances, select_spaced_indices

_DEGREES_OF_FREEDOM = 20  # of the Student-t distribution around an anchor
_MIN_VARIANCE_RATIO = 1.5  # total over residual variance, for a component to be predictable
_UNITS_PER_COMPONENT = 10
_SAMPLES_PER_NEIGHBOUR, _MAX_NEIGHBOURS = 7, 24
_MAX_ANCHORS, _MAX_MEMBER_ROWS = 400, 2000
_MIN_SUBPOPULATION_SIZE = 7
_MAX_SUBPOPULATION_VARIANCE = 3.0  # in units of the inliers' residual variance
_OUTLIER_TAIL_PROBABILITY = 0.005  # fraction of inliers whose residual exceeds the outlier cutoff
_VARIANCE_INFLATION = 1.5  # neighbours are selected for proximity, so their variance is too small


def choose_neighbour_count(sample_count: int) -> int:
    """Choose how many neighbours predict a sample, and form an anchor.

    Parameters
    ----------
    sample_count : int

    Returns
    -------
    int
    """
    return int(np.clip(sample_count // _SAMPLES_PER_NEIGHBOUR, 3, _MAX_NEIGHBOURS))


@dataclass(frozen=True)
class _Anchors:
    """The locations (n_anchors, n_components) and variances (n_anchors,) in one view."""

    locations: np.ndarray
    variances: np.ndarray

    @classmethod
    def from_neighbourhoods(cls, points: np.ndarray, neighbourhoods: np.ndarray) -> "_Anchors":
        """Take each neighbourhood's median, which is robust to a few mismatched samples."""
        locations = np.nan_to_num(compute_neighbour_medians(points, neighbourhoods))
        squares = np.mean((points[neighbourhoods] - locations[:, None]) ** 2, axis=2)
        is_valid = (neighbourhoods >= 0) & ~np.isnan(squares)
        # Each anchor has a separate variance, because groups differ in spread.
        variances = np.sum(squares, axis=1, where=is_valid) / np.maximum(is_valid.sum(axis=1), 1)
        return cls(locations, np.maximum(_VARIANCE_INFLATION * variances, 1))

    def compute_log_likelihoods(self, points: np.ndarray) -> np.ndarray:
        """Return the log-densities (n_rows, n_anchors), which are 0 for a row of NaN."""
        dimension = points.shape[1]
        squared_distances = compute_squared_distances(np.nan_to_num(points), self.locations)
        log_terms = np.log1p(squared_distances / (self.variances * _DEGREES_OF_FREEDOM))
        log_terms *= -(_DEGREES_OF_FREEDOM + dimension) / 2
        log_terms -= dimension / 2 * np.log(self.variances)
        log_terms[np.isnan(points[:, 0])] = 0
        return log_terms


@dataclass(frozen=True)
class PairingModel:
    """The anchors, and the samples' predictable components, in each modelled view.

    Attributes
    ----------
    view_indices : list of int
        The input views that the other views can predict. Only these are modelled.
    view_points : list of ndarray of shape (n_samples, n_components)
        Scaled to unit residual variance; NaN where a sample lacks the view.
    anchors : list of _Anchors
    """

    view_indices: list[int]
    view_points: list[np.ndarray]
    anchors: list[_Anchors]

    @classmethod
    def fit(
        cls,
        view_points: Sequence[np.ndarray],
        predicted_points: Sequence[np.ndarray],
        reference_rows: np.ndarray,
        distinct_mask: np.ndarray,
        unit_count: int,
    ) -> "PairingModel | None":
        """Fit the model.

        Parameters
        ----------
        view_points : sequence of ndarray of shape (n_samples, n_components)
            Denoised principal components in descending order; NaN where a sample lacks the view.
        predicted_points : sequence of ndarray of shape (n_samples, n_components)
            Their prediction from the other views, or NaN.
        reference_rows : int ndarray of shape (n_reference_rows,)
            The samples that the ordinary anchors are made from.
        distinct_mask : bool ndarray of shape (n_samples,)
            False for copies, which are not fitted on.
        unit_count : int
            The number of independent units, which limits the number of components.

        Returns
        -------
        PairingModel or None
            None if fewer than two views are predictable from the others.
        """
        component_count = max(2, unit_count // _UNITS_PER_COMPONENT)
        inlier_mask, whitened_views = np.ones(len(distinct_mask), bool), {}
        for view_index, (points, predictions) in enumerate(zip(view_points, predicted_points)):
            points, predictions = points[:, :component_count], predictions[:, :component_count]
            rows = np.flatnonzero(distinct_mask & ~np.isnan(points[:, 0] + predictions[:, 0]))
            if len(rows) < MIN_SAMPLES:
                continue
            components, is_inlier = _find_predictable_components(points[rows], predictions[rows])
            inlier_mask[rows[~is_inlier]] = False
            if components.shape[1]:
                whitened_views[view_index] = points @ components
        if len(whitened_views) < 2:
            return None
        whitened_points = list(whitened_views.values())
        neighbourhoods = _select_neighbourhoods(whitened_points, reference_rows, inlier_mask)
        anchors = [
            _Anchors.from_neighbourhoods(points, neighbourhoods) for points in whitened_points
        ]
        return cls(list(whitened_views), whitened_points, anchors)

    @property
    def present_mask(self) -> np.ndarray:
        """Whether each sample has each modelled view, of shape (n_views, n_samples)."""
        return np.array([~np.isnan(points[:, 0]) for points in self.view_points])

    def compute_factors(self, rows: np.ndarray | slice) -> list[tuple[np.ndarray, np.ndarray]]:
        """Factorise the odds of every pairing of one view with the other views.

        Parameters
        ----------
        rows : int ndarray of shape (n_rows,) or slice

        Returns
        -------
        list of (ndarray, ndarray), each of shape (n_rows, n_anchors)
            One pair per modelled view. The dot product of row i of the first with row j of the
            second is the odds that sample i's values in that view belong with sample j's others.
        """
        log_likelihoods = [
            anchors.compute_log_likelihoods(points[rows])
            for points, anchors in zip(self.view_points, self.anchors)
        ]
        total = np.sum(log_likelihoods, axis=0)
        return [
            (total.shape[1] * softmax(view_terms, axis=1), softmax(total - view_terms, axis=1))
            for view_terms in log_likelihoods
        ]


def _find_predictable_components(
    points: np.ndarray, predicted_points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictable components, scaled to unit residual variance, and the inlier mask.

    Outliers are excluded from the residual covariance, or they would mask each other.
    """
    total_covariance = np.atleast_2d(np.cov(points.T))
    residuals = points - predicted_points
    squared_norms = np.sum(residuals**2, axis=1)
    is_inlier = squared_norms <= np.quantile(squared_norms, 0.8)
    ridge = 1e-3 * np.diag(total_covariance.diagonal() + 1e-12)
    for _ in range(4):
        residual_covariance = residuals[is_inlier].T @ residuals[is_inlier] / is_inlier.sum()
        variance_ratios, components = eigh(total_covariance, residual_covariance + ridge)
        components = components[:, variance_ratios > _MIN_VARIANCE_RATIO]
        squared_norms = np.sum((residuals @ components) ** 2, axis=1)
        dimension = max(components.shape[1], 1)
        scale = max(np.median(squared_norms) / chi2.median(dimension), 1e-3)
        is_inlier = squared_norms <= chi2.isf(_OUTLIER_TAIL_PROBABILITY, dimension) * scale
    return components, is_inlier


def _select_neighbourhoods(
    view_points: Sequence[np.ndarray], reference_rows: np.ndarray, inlier_mask: np.ndarray
) -> np.ndarray:
    """Return the rows of each anchor, of shape (n_anchors, n_neighbours), padded with −1."""
    neighbour_count = choose_neighbour_count(len(reference_rows))
    inlier_rows = reference_rows[inlier_mask[reference_rows]]
    if len(inlier_rows) <= max(len(reference_rows) / 2, neighbour_count):
        return _find_neighbourhoods(view_points, reference_rows, 1, neighbour_count)
    inlier_fraction = len(inlier_rows) / len(reference_rows)
    neighbourhoods = _find_neighbourhoods(
        view_points, inlier_rows, inlier_fraction, neighbour_count
    )
    # Many similar outliers are a subpopulation rather than errors, and get separate anchors.
    min_size = max(_MIN_SUBPOPULATION_SIZE, neighbour_count // 2)
    outlier_rows = np.flatnonzero(~inlier_mask)
    if len(outlier_rows) <= min_size:
        return neighbourhoods
    candidates = _find_neighbourhoods(view_points, outlier_rows, 1 - inlier_fraction, min_size)
    variances = [
        _Anchors.from_neighbourhoods(points, candidates).variances for points in view_points
    ]
    candidates = candidates[np.max(variances, axis=0) < _MAX_SUBPOPULATION_VARIANCE]
    padding = ((0, 0), (0, abs(neighbour_count - min_size)))
    if min_size < neighbour_count:
        candidates = np.pad(candidates, padding, constant_values=-1)
    else:
        neighbourhoods = np.pad(neighbourhoods, padding, constant_values=-1)
    return np.vstack([neighbourhoods, candidates])


def _find_neighbourhoods(
    view_points: Sequence[np.ndarray], rows: np.ndarray, fraction: float, neighbour_count: int
) -> np.ndarray:
    """Return the neighbours in `rows` of up to `fraction` × `_MAX_ANCHORS` evenly spaced `rows`."""
    rows = rows[select_spaced_indices(len(rows), _MAX_MEMBER_ROWS)]
    centres = rows[select_spaced_indices(len(rows), int(fraction * _MAX_ANCHORS) + 1)]
    sums, counts = np.zeros((2, len(centres), len(rows)), np.float32)
    for points in view_points:
        distances, pair_mask = compute_view_distances(
            np.nan_to_num(points), ~np.isnan(points[:, 0]), centres, rows
        )
        sums += distances
        counts += pair_mask
    counts[centres[:, None] == rows] = 0
    return select_neighbours(average_distances(sums, counts), rows, neighbour_count)
