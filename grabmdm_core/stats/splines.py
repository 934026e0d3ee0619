"""Natural cubic splines, as columns of a linear model."""

import numpy as np
from scipy.interpolate import CubicSpline


def build_spline_basis(
    values: np.ndarray, max_column_count: int, points: np.ndarray | None = None
) -> np.ndarray:
    """Build a natural cubic spline basis with knots at equally spaced quantiles of `values`.

    The columns are centred and orthonormal over `values`, and ordered like polynomials: the first
    is linear, the second has one bend, and so on.

    Parameters
    ----------
    values : ndarray of shape (n_values,)
        Finite numbers.
    max_column_count : int
        Tied quantiles reduce the number of columns.
    points : ndarray of shape (n_points,) or None, default=None
        Where the basis is evaluated. None means `values`.

    Returns
    -------
    ndarray of shape (n_points, n_columns)
    """
    points = values if points is None else points
    start, width = values.min(), np.ptp(values)
    if not width:
        return np.zeros((len(points), 0))
    values, points = (values - start) / width, (points - start) / width
    levels = np.unique(values)
    if len(levels) <= max_column_count + 1:
        knots = levels
    else:
        knots = np.quantile(values, np.linspace(0, 1, max_column_count + 1))
    knots = np.unique(knots.round(6))
    spline = CubicSpline(knots, np.vander(2 * knots - 1, increasing=True), bc_type="natural")
    triangle = np.linalg.qr(spline(values)).R
    return (spline(points) @ np.linalg.pinv(triangle) * np.sign(triangle.diagonal()))[:, 1:]
