"""The stability of the automatic method's map over the number of neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from grabmdm_core.clustering.agreement import MAX_COMPARED_SAMPLES, compute_map_agreement
from grabmdm_core.embedding.bandwidths import Local
from grabmdm_core.embedding.dimension import MIN_EIGENVECTORS, compute_multiscale_weights
from grabmdm_core.embedding.spectrum import solve_spectrum
from grabmdm_core.errors import InputError
from grabmdm_core.multiview.pipeline import FittedMap
from grabmdm_core.numerics.distances import select_spaced_indices
from grabmdm_core.progress import map_parallel

MAX_SCANNED_SAMPLES = 300


def scan_neighbours(fit: FittedMap, neighbour_counts: Sequence[float]) -> np.ndarray:
    """Compute how well the map at each number of neighbours agrees with the adjacent ones.

    The maps are solved on at most `MAX_SCANNED_SAMPLES` landmarks, with the neighbours scaled as in
    any refit, and their axes are weighted as for the tree of clusters.

    Parameters
    ----------
    fit : FittedMap
        With local bandwidths.
    neighbour_counts : sequence of float
        At least two, in increasing order.

    Returns
    -------
    ndarray of shape (n_counts,)
        The mean correlation of the distances between samples. NaN where there is no map.
    """
    kernel = fit.kernel
    assert isinstance(kernel, Local)
    rows = select_spaced_indices(len(fit.rows), MAX_SCANNED_SAMPLES)
    geometry = replace(fit.geometry, points=[points[rows] for points in fit.geometry.points])
    compared_rows = select_spaced_indices(len(rows), MAX_COMPARED_SAMPLES)

    def compute_points(neighbour_count: float) -> np.ndarray | None:
        scaled = replace(kernel, neighbours=neighbour_count).scale_bandwidth(
            1, len(rows) / len(fit.rows)
        )
        try:
            spectrum = solve_spectrum(
                geometry, scaled, fit.method.walk, MIN_EIGENVECTORS, 0, fit.method.seed, 1
            )
        except InputError:
            return None
        vectors = np.average(spectrum.vectors[: len(geometry.points)], 0, geometry.weights)
        return vectors[compared_rows] * compute_multiscale_weights(spectrum.eigenvalues)

    maps = map_parallel(compute_points, neighbour_counts, "Trying numbers of neighbours")
    agreements = [
        np.nan if first is None or second is None else compute_map_agreement(first, second)
        for first, second in pairwise(maps)
    ]
    return np.add([agreements[0], *agreements], [*agreements, agreements[-1]]) / 2
