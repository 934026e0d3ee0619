"""Markers under each study design: false positives, false discovery rate, power and speed.

The design is inferred from columns with neutral names. The reference is the t test of generalised
least squares that is told the design (for a series, the true autocorrelation too), on the values
before skewing or on the log counts divided by the true depth.
"""

import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from scipy.signal import lfilter

from benchmarks.calibration import MAX_FALSE_POSITIVE_PERCENT, SEEDS
from benchmarks.measurement import ResultRow, simulate_curved_groups
from grabmdm_core import GRABMDM, Dataset, cache
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.insight.features import associated_features
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.time_course import time_course

GROUP_SIZES = (5, 20)  # independent units in each class
NOISES = ("Gaussian", "skewed", "counts")
VIEW_WIDTH, MARKER_COUNT = 100, 20  # of each of two views; of both together
FEATURE_COUNT = 2 * VIEW_WIDTH
EFFECT_IN_STANDARD_ERRORS = 4.0  # gives the reference an intermediate power
LEVEL = 0.05
MAX_POWER_LOSS_POINTS = 5
AR_COEFFICIENT = 0.8


@dataclass
class Study:
    """Noise without an effect, and what the reference is told.

    The reference multiplies the values, `is_treated` and `covariates` by `transform`.
    """

    noise: np.ndarray
    is_treated: np.ndarray
    columns: dict = field(default_factory=dict)
    covariates: np.ndarray | None = None
    transform: np.ndarray | None = None
    source_rows: np.ndarray | None = None  # for copies, the original of each sample


def _build_indicators(codes):
    return np.eye(codes.max() + 1)[codes]


def _name_levels(codes):
    return [f"k{code}" for code in codes]


def simulate_independent(draw, rng, size):
    return Study(draw(2 * size), np.arange(2 * size) % 2)


def simulate_unbalanced(draw, rng, size):
    return Study(draw(10 * size), 1 * (np.arange(10 * size) % 10 == 0))


def simulate_paired(draw, rng, size):
    subjects = np.arange(2 * size) // 2
    noise = 2 * draw(size)[subjects] + draw(2 * size)
    columns = {"x1": _name_levels(subjects)}
    return Study(noise, np.arange(2 * size) % 2, columns, _build_indicators(subjects))


def simulate_nested(draw, rng, size):
    subjects = np.arange(8 * size) // 4
    noise = draw(2 * size)[subjects] + draw(8 * size)
    means = _build_indicators(subjects).T / 4
    return Study(noise, subjects % 2, {"x1": _name_levels(subjects)}, transform=means)


def simulate_longitudinal(draw, rng, size):
    """Each subject starts the treatment at its own visit, and all features follow time."""
    subjects, visits = np.divmod(np.arange(10 * size), 5)
    is_treated = 1 * (visits > subjects % 5)
    trends = np.outer(visits - 2, rng.normal(0, 0.5, FEATURE_COUNT))
    noise = draw(2 * size)[subjects] + trends + draw(10 * size)
    covariates = np.hstack([_build_indicators(subjects), _build_indicators(visits)])
    return Study(noise, is_treated, {"x1": _name_levels(subjects), "x2": visits}, covariates)


def simulate_serial(draw, rng, size):
    """AR(1) noise, and a treatment that switches three times in 12 × `size` samples."""
    row_count = 12 * size
    noise = lfilter([1], [1, -AR_COEFFICIENT], draw(row_count + 30), axis=0)[30:]
    whitening = np.eye(row_count) - AR_COEFFICIENT * np.eye(row_count, k=-1)
    whitening[0, 0] = np.sqrt(1 - AR_COEFFICIENT**2)
    return Study(noise, np.arange(row_count) // (3 * size) % 2, transform=whitening)


def simulate_drifting(draw, rng, size):
    """A series with a linear drift and white noise on top, and a treatment of its second half."""
    study = simulate_serial(draw, rng, size)
    positions = np.linspace(-1, 1, len(study.noise))
    noise = (
        study.noise + np.outer(positions, rng.normal(0, 2, FEATURE_COUNT)) + draw(len(positions))
    )
    lags = np.abs(np.subtract.outer(*2 * [np.arange(len(positions))]))
    covariance = AR_COEFFICIENT**lags / (1 - AR_COEFFICIENT**2) + (lags == 0)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return Study(noise, 1 * (positions > 0), covariates=positions[:, None], transform=whitening)


def simulate_batched(draw, rng, size):
    """Two batches, each of which holds 80% of one class."""
    is_treated = np.arange(2 * size) % 2
    batches = is_treated ^ (np.arange(2 * size) // 2 % 5 == 0)
    noise = draw(2 * size) + 1.5 * rng.normal(size=(2, FEATURE_COUNT))[batches]
    return Study(noise, is_treated, {"x1": _name_levels(batches)}, _build_indicators(batches))


def simulate_copies(draw, rng, size):
    rows = rng.permutation(np.repeat(np.arange(2 * size), 3))
    return Study(draw(2 * size), np.arange(2 * size) % 2, source_rows=rows)


DESIGNS = {
    "independent": simulate_independent,
    "unbalanced": simulate_unbalanced,
    "paired": simulate_paired,
    "nested": simulate_nested,
    "longitudinal": simulate_longitudinal,
    "serial": simulate_serial,
    "serial with drift": simulate_drifting,
    "batched": simulate_batched,
    "copies": simulate_copies,
}


def run_reference_test(study, values):
    """Return the p-values and standard errors of the t test that is told the design."""
    row_count = len(values)
    covariates = np.zeros((row_count, 0)) if study.covariates is None else study.covariates
    predictors = np.column_stack([study.is_treated, np.ones(row_count), covariates])
    if study.transform is not None:
        predictors, values = study.transform @ predictors, study.transform @ values
    inverse = np.linalg.pinv(predictors, 1e-10)
    coefficients = inverse @ values
    degrees = len(values) - np.linalg.matrix_rank(predictors)
    variances = np.sum((values - predictors @ coefficients) ** 2, axis=0) / degrees
    errors = np.sqrt(variances * np.sum(inverse[0] ** 2)) + 1e-12
    return 2 * stats.t.sf(np.abs(coefficients[0]) / errors, degrees), errors


def run_trial(design, noise, size, seed):
    """Return a null's verdict, then the false share and power of `markers` and the reference."""
    rng = np.random.default_rng([sum(f"{design}{noise}".encode()), size, seed])

    def draw(row_count):
        if noise == "skewed":  # a skewness of 2
            return rng.exponential(size=(row_count, FEATURE_COUNT)) - 1
        return rng.normal(size=(row_count, FEATURE_COUNT))

    study = DESIGNS[design](draw, rng, size)
    deviations = np.sqrt(8 / rng.chisquare(8, FEATURE_COUNT))
    means = rng.lognormal(3, 1.5, FEATURE_COUNT)
    # One class is sequenced twice as deeply.
    depths = (rng.lognormal(0, 0.3, len(study.noise)) * (1 + (study.is_treated == seed % 2)))[
        :, None
    ]

    def measure(effects):
        latent = study.noise * deviations + np.outer(study.is_treated, effects)
        if noise != "counts":
            return latent, latent
        counts = rng.poisson(depths * means * np.exp(0.25 * latent)).astype(float)
        return counts, 4 * np.log1p(counts / depths)

    def find_markers(values):
        rows = np.arange(len(values)) if study.source_rows is None else study.source_rows
        ids = pd.Index([f"s{index}" for index in range(len(rows))])
        table = pd.DataFrame(values[rows], ids).add_prefix("f")
        metadata = pd.DataFrame({"x0": _name_levels(study.is_treated), **study.columns})
        views = {"a": table.iloc[:, ::2], "b": table.iloc[:, 1::2]}
        return markers(Dataset(views, metadata.iloc[rows].set_axis(ids), label="x0"), "x0")

    null_values, reference_values = measure(np.zeros(FEATURE_COUNT))
    is_marker = np.arange(FEATURE_COUNT) < MARKER_COUNT
    typical_error = np.median(run_reference_test(study, reference_values)[1])
    values, reference_values = measure(EFFECT_IN_STANDARD_ERRORS * typical_error * is_marker)
    found_features = find_markers(values).table.query("marker")["feature"].str[1:].astype(int)
    is_found = np.isin(np.arange(FEATURE_COUNT), found_features)
    reference_p_values = run_reference_test(study, reference_values)[0]
    scores = [find_markers(null_values).verdict == "yes"]
    for mask in (is_found, stats.false_discovery_control(reference_p_values) <= LEVEL):
        scores += [np.sum(mask & ~is_marker) / max(mask.sum(), 1), mask[is_marker].mean()]
    return scores


def measure_calibration(designs=DESIGNS, seeds=SEEDS, job_count=-1):
    for design in designs:
        for noise in NOISES:
            for size in GROUP_SIZES:
                jobs = (delayed(run_trial)(design, noise, size, seed) for seed in seeds)
                rates = (100 * np.mean(Parallel(job_count)(jobs), axis=0)).round(6)
                false_yes, false_share, power, reference_false_share, reference_power = rates
                name = f"{design}, {noise}, {size} a group"
                yield ResultRow(
                    f"False yes, {name}", false_yes, "%", maximum=MAX_FALSE_POSITIVE_PERCENT
                )
                yield ResultRow(
                    f"False discovery rate, {name} (reference {reference_false_share:.1f}%)",
                    false_share,
                    "%",
                    maximum=100 * LEVEL,
                )
                yield ResultRow(
                    f"Power, {name} ({power:.0f}%), less the reference's",
                    power - reference_power,
                    "points",
                    minimum=-MAX_POWER_LOSS_POINTS,
                )


def _measure_cpu_time(function):
    start_time = time.process_time()
    result = function()
    return time.process_time() - start_time, result


def _time_answers(sample_count, width):
    """Return the CPU seconds of the fit, and of each answer once the design is known."""
    views, labels = simulate_curved_groups(sample_count, (width,) * 3)
    ids = pd.Index([f"s{index}" for index in range(sample_count)])
    tables = {name: pd.DataFrame(view, ids) for name, view in zip("abc", views)}
    data = Dataset(tables, pd.DataFrame({"label": labels % 3}, ids), label="label")
    cache.clear_cache()
    fit_seconds, model = _measure_cpu_time(lambda: GRABMDM().fit(data))
    adjusted = model.adjusted(data)
    resolve_study_design(adjusted)
    questions = {
        "markers of a label": lambda: markers(adjusted, "label"),
        "markers of 8 clusters": lambda: markers(adjusted, labels),
        "features of an axis": lambda: associated_features(adjusted, model.embedding_[:, 0], "it"),
        "time course": lambda: time_course(data, model),
    }
    return fit_seconds, {name: _measure_cpu_time(ask)[0] for name, ask in questions.items()}


def measure_speed():
    for width in (100, 2000):
        fit_seconds, seconds = _time_answers(600, width)
        for name, value in seconds.items():
            yield ResultRow(
                f"{name}, 600 samples, 3 views of {width:,} ({value:.2f} s), relative to the fit",
                value / fit_seconds,
                maximum=1,
            )
    small, large = (_time_answers(sample_count, 2000)[1] for sample_count in (300, 3000))
    for name, value in large.items():
        yield ResultRow(
            f"{name}, 3,000 samples ({value:.1f} s) relative to 300",
            value / small[name],
            maximum=12,
        )


def run_benchmark(data_directory):
    yield from measure_calibration()
    yield from measure_speed()
