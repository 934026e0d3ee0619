"""The samples and transformed values that tests of single features use."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grabmdm_core.insight.design_evidence import SampleScores
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.multiview.method_selection import resolve_preparations
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.preprocessing.count_normalisation import normalise_counts
from grabmdm_core.preprocessing.kinds import VIEW_KINDS
from grabmdm_core.preprocessing.landmarks import compute_canonical_order
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.progress import map_parallel
from grabmdm_core.stats.study_design import StudyDesign
from grabmdm_core.validation.views import ValidatedViews, validate_views

_MAX_TESTED_VALUES = 20_000_000  # in all views together
_MAX_TESTED_SAMPLES = 20_000
_MIN_SAMPLES_PER_THINNED_SUBJECT = 10  # with fewer, whole subjects are drawn instead
COUNT_KINDS = ("counts", "composition")
_UNMODERATED_KINDS = ("mixed units", "distances")


@dataclass(frozen=True)
class FeatureSource:
    """The views, their design, and their preparation on a subsample.

    Attributes
    ----------
    views : ValidatedViews
    design : StudyDesign
    prepared_rows : ndarray of shape (n_prepared,)
        The row indices of an evenly spaced subsample without copies.
    tested_rows : ndarray of shape (n_tested,)
        Ascending row indices without copies: all of them, unless the data is very large.
    prepared_views : dict of str to PreparedView
        Each view, prepared on `prepared_rows`.
    """

    views: ValidatedViews
    design: StudyDesign
    prepared_rows: np.ndarray
    tested_rows: np.ndarray
    prepared_views: dict[str, PreparedView]

    @classmethod
    def from_views(cls, data: Any, kinds: Any = "auto") -> "FeatureSource":
        """Resolve the design, and subsample and prepare the views.

        Parameters
        ----------
        data : Dataset or views accepted by `GRABMDM.fit`
        kinds : str, sequence of str or dict of str to str, default="auto"
            As in `GRABMDM`.

        Returns
        -------
        FeatureSource
        """
        given_views = validate_views(data)
        views = resolve_preparations(given_views, kinds)
        # The given views are the key under which the other answers have cached the design.
        design = resolve_study_design(
            given_views if isinstance(kinds, str) and kinds == "auto" else views
        )
        order = compute_canonical_order(list(views.arrays.values()))
        order = order[design.distinct_mask[order]]
        rows = SampleScores.from_views(views, design.distinct_mask).rows
        view_names = list(views.arrays)
        prepared_views = map_parallel(
            lambda name: views.prepare_view(name, rows), view_names, "Preparing the views"
        )
        feature_count = sum(table.shape[1] for table in views.arrays.values())
        tested_count = min(_MAX_TESTED_VALUES // feature_count, _MAX_TESTED_SAMPLES)
        return cls(
            views=views,
            design=design,
            prepared_rows=rows,
            tested_rows=_select_rows(design, order, max(tested_count, len(rows))),
            prepared_views=dict(zip(view_names, prepared_views)),
        )

    def is_count_view(self, view_name: str) -> bool:
        """Test whether `compute_values` returns the view's counts as normalised logarithms.

        Parameters
        ----------
        view_name : str

        Returns
        -------
        bool
        """
        preparation = self.views.get_preparation(view_name)
        if view_name in self.views.applied_preparations and preparation.unit_rows:
            return False  # the logarithms were rescaled, so the counts cannot be recovered
        return preparation.kind in COUNT_KINDS

    def has_common_unit(self, view_name: str) -> bool:
        """Test whether the variances of a view's features are comparable.

        Parameters
        ----------
        view_name : str

        Returns
        -------
        bool
        """
        return self.prepared_views[view_name].preparation.kind not in _UNMODERATED_KINDS

    def compute_values(self, view_name: str, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Return every feature of a view, after the transform of the view's kind.

        Parameters
        ----------
        view_name : str
        rows : ndarray of shape (n_rows,)
            Row indices into `views`.
        terms : ndarray of shape (n_rows, n_terms)
            The target, which must not influence the size factors of counts.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
        """
        view, values = self.prepared_views[view_name], self.views.arrays[view_name][rows]
        column_mask = view.preprocessor.column_mask
        if self.is_count_view(view_name):
            varying_values = values[:, column_mask]
            if view_name in self.views.applied_preparations:
                varying_values = np.expm1(varying_values)
            transformed = normalise_counts(varying_values, terms)
        elif VIEW_KINDS[view.preparation.kind].has_features and view.preparation.has_transform:
            transformed = view.preprocessor.transform(values[:, column_mask])
        else:
            return values
        if column_mask.all():
            return transformed
        values[:, column_mask] = transformed
        return values


def _select_rows(design: StudyDesign, order: np.ndarray, max_count: int) -> np.ndarray:
    """Select about `max_count` of the rows in `order`, without parting the samples of a pair."""
    subjects = design.take(order).subject_codes if len(order) > max_count else None
    if subjects is not None and (subjects.max() + 1) * _MIN_SAMPLES_PER_THINNED_SUBJECT > max_count:
        indices = design.take(order).draw_subsample(
            np.random.default_rng(0), max_count / len(order)
        )
    else:
        indices = select_spaced_indices(len(order), max_count)
    return np.sort(order[indices])
