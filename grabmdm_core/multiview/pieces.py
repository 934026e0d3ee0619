"""The distant pieces of a multi-view data set, such as groups of replicates."""

from collections.abc import Sequence

import numpy as np

from grabmdm_core.cache import memoize_stage
from grabmdm_core.clustering.separation import find_pieces
from grabmdm_core.preprocessing.cross_view_denoising import compute_joint_points
from grabmdm_core.preprocessing.missing_views import MissingViewImputer
from grabmdm_core.preprocessing.preparation import PreparedView
from grabmdm_core.settings import MAX_CLUSTERS


@memoize_stage
def find_view_pieces(
    standalone_views: Sequence[PreparedView], weights: Sequence[float]
) -> np.ndarray:
    """Find the pieces before denoising, whose whitening magnifies the noise among replicates.

    Parameters
    ----------
    standalone_views : sequence of PreparedView
        Each view, preprocessed independently of the others.
    weights : sequence of float
        One per view.

    Returns
    -------
    ndarray of int of shape (n_samples,)
        The piece of each sample. All are 0 if there are none, or more than `MAX_CLUSTERS`.
    """
    view_points = MissingViewImputer(standalone_views, weights).impute_fitted_points()
    pieces = find_pieces(compute_joint_points(view_points, weights))
    return pieces if pieces.max() < MAX_CLUSTERS else np.zeros_like(pieces)
