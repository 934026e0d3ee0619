"""False-positive rate and power of the batch and contribution verdicts under each study design."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.measurement import ResultRow
from grabmdm_core import GRABMDMClustering
from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.insight.confounders import axis_confounders
from grabmdm_core.insight.contributions import view_contributions

SEEDS = range(100)
DESIGNS = ("independent", "paired", "nested", "longitudinal", "serial", "copies")
NOISES = ("Gaussian", "skewed", "count")
MAX_FALSE_POSITIVE_PERCENT = 7
_SUBJECT_SIZES = {"paired": 2, "nested": 5, "longitudinal": 6, "copies": 2}


def _filter_autoregressive(innovations, correlation):
    innovations[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], innovations, axis=0)


def simulate_study(rng, design, noise, batch_shift=0.0, sample_count=60):
    """Return views that share three factors, which follow neither the label nor the plate.

    `batch_shift` is the standard deviation of each plate's shift. No column is declared a subject.
    """
    size = _SUBJECT_SIZES.get(design, 1)
    units, visits = np.divmod(np.arange(sample_count), size)
    unit_count = units.max() + 1

    def draw_columns(count):
        values = rng.normal(size=(sample_count, count))
        if design == "serial":
            return _filter_autoregressive(values, 0.95)
        if design == "longitudinal":
            series = _filter_autoregressive(rng.normal(size=(size, unit_count, count)), 0.8)
            values = series[visits, units]
        return values if size == 1 else 0.7 * (values + rng.normal(size=(unit_count, count))[units])

    metadata = {
        "label": visits if design == "paired" else (rng.permutation(unit_count) % 2)[units],
        "plate": (rng.permutation(unit_count) % 3)[units],
        "age": rng.uniform(20, 80, unit_count)[units],
    }
    if design == "serial":
        metadata["label"], metadata["plate"] = units // 10 % 2, units * 3 // sample_count
        metadata["age"], metadata["time"] = np.cumsum(rng.normal(size=sample_count)), units * 0.5
    elif design == "longitudinal":
        metadata["day"] = visits
        metadata["operator"] = (visits >= rng.integers(1, size, unit_count)[units]).astype(int)
    if design in ("paired", "nested", "longitudinal"):
        metadata["rat"] = [f"R{unit}" for unit in units]
    factors, views = draw_columns(3), {}
    ids = pd.Index([f"s{row}" for row in range(sample_count)])
    for name, width in (("a", 30), ("b", 20)):
        values = 0.5 * factors @ rng.normal(size=(3, width)) + 0.7 * draw_columns(width)
        values += 0.7 * rng.normal(size=values.shape)
        values += batch_shift * rng.normal(size=(3, width))[metadata["plate"]]
        if noise == "skewed":
            values = np.exp(0.7 * values)
        elif noise == "count":
            values = rng.poisson(np.exp(2 + 0.5 * values)).astype(float)
        views[name] = pd.DataFrame(values[units * size] if design == "copies" else values, ids)
    return Dataset(views, pd.DataFrame(metadata, ids), label="label")


def run_trial(seed, design, noise, batch_shift=0.0):
    rng = np.random.default_rng([seed, DESIGNS.index(design), NOISES.index(noise)])
    data = simulate_study(rng, design, noise, batch_shift)
    clustering = GRABMDMClustering(2).fit(data)
    verdicts = {"batch": axis_confounders(data, clustering.embedding_).verdict}
    if not batch_shift:
        verdicts["combining helped"] = view_contributions(data, clustering).verdict
    return verdicts


def run_benchmark(data_directory):
    for design in DESIGNS:
        for noise in NOISES:
            verdicts = pd.DataFrame([run_trial(seed, design, noise) for seed in SEEDS])
            for question, rate in (verdicts == "yes").mean().items():
                yield ResultRow(
                    f"False-positive rate, {design}, {noise} noise: {question}",
                    round(100 * rate, 6),
                    "%",
                    maximum=MAX_FALSE_POSITIVE_PERCENT,
                )
        detections = [run_trial(seed, design, "Gaussian", 1.0)["batch"] == "yes" for seed in SEEDS]
        yield ResultRow(f"Power, {design}: batch", 100 * np.mean(detections), "%")
