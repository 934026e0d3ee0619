"""Simulated data: the GRAB-MDM paper's setups (Section 6), rings, and pure noise.

Each view is a clean signal in its first columns plus Gaussian noise in all of them. The noise is
drawn once for each seed and then scaled, so the data depends continuously on the noise variance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.settings import Setting
from grabmdm_core.stats.study_design import DesignChoices

SAMPLE_COUNT = Setting(
    "Samples (n)", "How many samples to draw.", 600, limits=(30, 200_000), is_integer=True
)
DIMENSION = Setting(
    "Columns in each view (p)",
    "The signal fills the first few; the rest hold only noise.",
    100,
    limits=(2, 50_000),
    is_integer=True,
)
SEED = Setting(
    "Seed", "Another seed draws other samples.", 0, limits=(0, 2**32 - 1), is_integer=True
)
NOISE = Setting(
    "Noise variance", "The variance added to every column.", (), limits=(0, 1e6), allows_list=True
)
_MAX_VALUES = 60_000_000

# Rows are clusters and columns are views.
BOX_LOW = np.array([[2.5, 1, 1], [2.5, 2, 1], [1.5, 3, -1]])
BOX_HIGH = np.array([[3.5, 5, 3], [3.5, 6, 3], [2.5, 7, 3]])
GAUSSIAN_MEANS = np.array([[3, 3, 2], [3, 5, 2], [2, 5.5, 2]])
SENSORS: list[Callable[[np.ndarray], np.ndarray]] = [
    lambda x: x**2 + x,
    lambda x: 10 * np.log(x + 2),
    lambda x: 0.8 * x,
]
SIGNAL_COLUMNS = 10


@dataclass(frozen=True)
class Signal:
    """The noise-free part of a simulation.

    Attributes
    ----------
    views : list of ndarray of shape (n_samples, n_signal_features)
    annotations : dict of str to ndarray of shape (n_samples,)
    truth : ndarray of shape (n_samples, n_latent_dimensions) or None
        The latent coordinates.
    """

    views: list[np.ndarray]
    annotations: dict[str, Any]
    truth: np.ndarray | None


def compute_uniform_quantile(
    fraction: np.ndarray, cluster: np.ndarray, view_index: int
) -> np.ndarray:
    """Return quantiles of the uniform latent distribution of a cluster in a view (Setup 1).

    Parameters
    ----------
    fraction : ndarray
        Cumulative probabilities, from 0 to 1.
    cluster : ndarray of int
        Cluster indices, broadcast against `fraction`.
    view_index : int

    Returns
    -------
    ndarray
        In the broadcast shape.
    """
    return BOX_LOW[cluster, view_index] + fraction * (BOX_HIGH - BOX_LOW)[cluster, view_index]


def compute_gaussian_quantile(
    fraction: np.ndarray, cluster: np.ndarray, view_index: int
) -> np.ndarray:
    """Return quantiles of the Gaussian latent distribution of a cluster in a view (Setup 2).

    The Gaussian has variance 0.8, and is truncated at three standard deviations.

    Parameters
    ----------
    fraction : ndarray
        Cumulative probabilities, from 0 to 1.
    cluster : ndarray of int
        Cluster indices, broadcast against `fraction`.
    view_index : int

    Returns
    -------
    ndarray
        In the broadcast shape.
    """
    truncated_fraction = ndtr(-3) + fraction * (ndtr(3) - ndtr(-3))
    return GAUSSIAN_MEANS[cluster, view_index] + np.sqrt(0.8) * ndtri(truncated_fraction)


def _assign_equal_groups(sample_count: int, group_count: int) -> np.ndarray:
    return np.arange(sample_count) * group_count // sample_count


def _make_cluster_sampler(
    quantile: Callable[..., np.ndarray],
) -> Callable[[int, np.random.Generator], Signal]:
    def sample_clusters(sample_count: int, rng: np.random.Generator) -> Signal:
        cluster = _assign_equal_groups(sample_count, 3)
        latent_values = [
            quantile(rng.random((sample_count, SIGNAL_COLUMNS)), cluster[:, None], view_index)
            for view_index in range(3)
        ]
        views = [sensor(values) for sensor, values in zip(SENSORS, latent_values)]
        return Signal(
            views, {"label": np.array(["A", "B", "C"])[cluster]}, np.hstack(latent_values)
        )

    return sample_clusters


def _sample_roll_points(
    sample_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return standardised points, sampled uniformly by area on a Swiss roll, and their angles."""
    angle = np.pi * np.sqrt(rng.uniform(1.5**2, 4.5**2, sample_count))
    points = np.column_stack(
        [angle * np.cos(angle), rng.random(sample_count), angle * np.sin(angle)]
    )
    return (points - points.mean(axis=0)) / points.std(axis=0), angle


def _sample_swiss_roll(sample_count: int, rng: np.random.Generator) -> Signal:
    points, angle = _sample_roll_points(sample_count, rng)
    return Signal(
        [points, points], {"position along the roll": angle, "height": points[:, 1]}, points
    )


def _sample_three_shapes(sample_count: int, rng: np.random.Generator) -> Signal:
    shape_indices = _assign_equal_groups(sample_count, 3)
    sphere_count, curve_count, roll_count = np.bincount(shape_indices)
    sphere = rng.standard_normal((sphere_count, 3))
    angle = rng.uniform(-1.5 * np.pi, 1.5 * np.pi, curve_count)
    curve = [np.sin(angle), rng.uniform(-1, 1, curve_count), np.sign(angle) * (np.cos(angle) - 1)]
    points = np.vstack(
        [
            sphere / np.linalg.norm(sphere, axis=1, keepdims=True),
            np.column_stack(curve) + np.array([0, 1.5, 0]),
            _sample_roll_points(roll_count, rng)[0] + np.array([1, 2.5, 0]),
        ]
    )
    labels = np.array(["sphere", "S-curve", "Swiss roll"])[shape_indices]
    return Signal([points, points], {"label": labels, **dict(zip("xyz", points.T))}, points)


def _sample_rings(sample_count: int, rng: np.random.Generator) -> Signal:
    ring_indices, angle = (
        _assign_equal_groups(sample_count, 2),
        rng.uniform(0, 2 * np.pi, sample_count),
    )
    radius = np.array([1.0, 3.0])[ring_indices, None]
    first_view, second_view = (
        radius * np.column_stack([np.cos(angle + shift), np.sin(angle + shift)]) for shift in (0, 1)
    )
    labels = np.array(["inner", "outer"])[ring_indices]
    return Signal([first_view, second_view], {"label": labels, "angle": angle}, first_view)


def _create_zero_signal(sample_count: int, rng: np.random.Generator) -> Signal:
    return Signal([np.zeros((sample_count, 1))] * 2, {}, None)


@dataclass(frozen=True)
class Simulation:
    """The definition of one simulation.

    Attributes
    ----------
    title : str
    sample_signal : callable
        Takes the sample count and a random generator, and returns a `Signal`.
    noise : tuple of float
        The default noise variance of each view.
    max_noise : float
        The noise variance at which the signal is no longer recoverable.
    min_dimension : int
        The minimum number of columns in each view.
    settings : dict
        The estimator settings that the paper uses for it.
    """

    title: str
    sample_signal: Callable[[int, np.random.Generator], Signal]
    noise: tuple[float, ...]
    max_noise: float
    min_dimension: int
    settings: dict[str, Any] = field(default_factory=dict)


PAPER_SETTINGS = {"bandwidth": "published", "scaling": "none"}
SIMULATIONS = {
    "clusters-uniform": Simulation(
        title="Uniform clusters (Setup 1)",
        sample_signal=_make_cluster_sampler(compute_uniform_quantile),
        noise=(3, 2, 3),
        max_noise=80,
        min_dimension=10,
        settings={**PAPER_SETTINGS, "n_clusters": 3},
    ),
    "clusters-gaussian": Simulation(
        title="Gaussian clusters (Setup 2)",
        sample_signal=_make_cluster_sampler(compute_gaussian_quantile),
        noise=(3, 1, 2),
        max_noise=80,
        min_dimension=10,
        settings={**PAPER_SETTINGS, "n_clusters": 3},
    ),
    "swiss-roll": Simulation(
        title="Swiss roll (Setup a)",
        sample_signal=_sample_swiss_roll,
        noise=(0.05, 0.2),
        max_noise=2,
        min_dimension=3,
        settings=PAPER_SETTINGS,
    ),
    "three-shapes": Simulation(
        title="Three shapes (Setup b)",
        sample_signal=_sample_three_shapes,
        noise=(0.05, 0.1),
        max_noise=2,
        min_dimension=3,
        settings={**PAPER_SETTINGS, "n_clusters": 3},
    ),
    "rings": Simulation(
        title="Two rings",
        sample_signal=_sample_rings,
        noise=(0.002, 0.004),
        max_noise=0.2,
        min_dimension=2,
        settings={
            **PAPER_SETTINGS,
            "n_clusters": 2,
            "percentiles": 0.5,
            "c_grid": tuple(np.geomspace(0.01, 0.05, 20).tolist()),
        },
    ),
    "pure-noise": Simulation(
        title="Pure noise",
        sample_signal=_create_zero_signal,
        noise=(1, 1),
        max_noise=2,
        min_dimension=2,
    ),
}


def simulate(
    name: str,
    n: int = SAMPLE_COUNT.default,
    dimension: int = DIMENSION.default,
    noise: Sequence[float] | float | None = None,
    seed: int = SEED.default,
) -> Dataset:
    """Generate a data set from one of `SIMULATIONS`.

    Parameters
    ----------
    name : str
        "clusters-uniform", "clusters-gaussian", "swiss-roll", "three-shapes", "rings" or
        "pure-noise".
    n : int, default=600
        The number of samples.
    dimension : int, default=100
        The number of columns in each view. The signal is in the first few.
    noise : float, sequence of float of length n_views, or None, default=None
        The noise variance of every column. None selects the simulation's default.
    seed : int, default=0

    Returns
    -------
    Dataset
        Views of shape (n, dimension), with `clean`, `snr` and, except for pure noise, `truth`.

    Examples
    --------
    >>> data = simulate("swiss-roll", n=100, noise=(0.05, 0.2))
    >>> round(data.snr["view 1"], 1), data.clean["view 1"].shape
    (0.6, (100, 100))
    """
    if name not in SIMULATIONS:
        raise InputError(f"There is no simulation {name!r}. Use {format_list(SIMULATIONS)}.")
    simulation = SIMULATIONS[name]
    n = SAMPLE_COUNT.validate_value("n", n)
    dimension = DIMENSION.validate_value("dimension", dimension)
    variances = NOISE.validate_value("noise", simulation.noise if noise is None else noise)
    if not isinstance(variances, tuple):
        variances = (variances,) * len(simulation.noise)
    if len(variances) != len(simulation.noise):
        raise InputError(
            f"noise must have {len(simulation.noise)} variances, one per view; "
            f"got {len(variances)}."
        )
    if dimension < simulation.min_dimension:
        raise InputError(
            f"dimension must be at least {simulation.min_dimension} for {name}; got {dimension}."
        )
    if n * dimension * len(variances) > _MAX_VALUES:
        raise InputError(
            f"A simulation holds at most {_MAX_VALUES:,} values; got n={n:,} and "
            f"dimension={dimension:,} in {len(variances)} views. Use fewer samples or columns."
        )
    rng = np.random.default_rng(SEED.validate_value("seed", seed))
    signal = simulation.sample_signal(n, rng)
    ids = ("s" + pd.RangeIndex(1, n + 1).astype(str)).rename("sample_id")
    columns = "x" + pd.RangeIndex(1, dimension + 1).astype(str)
    views, clean, snr = {}, {}, {}
    for view_number, (values, variance) in enumerate(zip(signal.views, variances), 1):
        view = f"view {view_number}"
        clean[view] = np.pad(values, ((0, 0), (0, dimension - values.shape[1])))
        noisy = rng.standard_normal((n, dimension))
        noisy *= np.sqrt(variance)
        noisy += clean[view]
        views[view] = pd.DataFrame(noisy, ids, columns, copy=False)
        snr[view] = float(values.var(axis=0).sum() / (dimension * variance)) if variance else np.inf
    return Dataset(
        views,
        pd.DataFrame(signal.annotations, ids),
        name=simulation.title,
        label="label" if "label" in signal.annotations else None,
        design_choices=DesignChoices(signal_names=tuple(signal.annotations)),
        clean=clean,
        snr=snr,
        truth=None if signal.truth is None else pd.DataFrame(signal.truth, ids),
    )
