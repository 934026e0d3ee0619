"""Prediction under each study design: false verdicts, interval coverage, and unusual samples."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter

from benchmarks.measurement import ResultRow
from grabmdm_core import Dataset
from grabmdm_core.prediction import judge_target, predict_target

SEEDS = range(100)
NOISES = ("Gaussian", "skewed", "counts")
DESIGNS = ("independent", "paired", "nested", "longitudinal", "serial", "batched", "copies")
SHIFTS = ("none", "a new batch", "an unseen class", "lost features", "another scale")
_WIDTHS = (30, 20)
_MAX_FALSE_YES_PERCENT = 7


def _build_dataset(latent_views, noise, rng, prefix="s", rows=slice(None), **annotations):
    """Convert standard normal views to the kind of `noise`. `rows` may repeat samples."""
    tables = {}
    for name, latent in zip("ab", latent_views):
        values = latent / 2 + np.linspace(2, 5, latent.shape[1])
        if noise != "Gaussian":
            values = np.exp(values)
        if noise == "counts":
            values = rng.poisson(values * rng.lognormal(0, 0.3, (len(values), 1))).astype(float)
        tables[name] = pd.DataFrame(values[rows]).add_prefix(name).add_prefix(prefix, axis=0)
    metadata = pd.DataFrame({name: values[rows] for name, values in annotations.items()})
    metadata = metadata.set_axis(tables["a"].index) if annotations else tables["a"][[]]
    return Dataset(tables, metadata)


def _draw_series(rng, length, width, correlation):
    innovations = rng.normal(size=(length + 100, width)) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], innovations, axis=0)[100:]


def simulate_design(design, noise, is_numeric, seed, effect=0.0):
    """Return a study whose target "y" has no effect by default. Column names give no hint."""
    rng = np.random.default_rng([seed, DESIGNS.index(design), NOISES.index(noise), is_numeric])
    group_size, width = (5, 10, 20)[seed % 3], sum(_WIDTHS)
    repeat_count = {"paired": 2, "nested": 4, "longitudinal": 4}.get(design, 1)
    unit_count = {"serial": 6, "batched": 4}.get(design, 2) * group_size + 30 * (design == "serial")
    units = np.repeat(np.arange(unit_count), repeat_count)
    values, annotations, rows = rng.normal(size=(len(units), width)), {}, slice(None)
    target = rng.normal(size=unit_count)[units]
    if repeat_count > 1:
        values = 0.6 * values + 0.8 * rng.normal(size=(unit_count, width))[units]
        annotations["u"] = np.char.add("u", units.astype(str))
    if design == "paired":
        target = np.tile([-1.0, 1.0], unit_count) + is_numeric * rng.normal(size=len(units))
    elif design == "longitudinal":
        times = np.tile(np.arange(repeat_count), unit_count)
        values += (times[:, None] - 1.5) * 0.4 * rng.normal(size=(unit_count, width))[units]
        annotations["day"] = times
    elif design == "serial":
        values = 0.5 * values + _draw_series(rng, len(units), width, 0.9)
        target = _draw_series(rng, len(units), 1, 0.9)[:, 0]
    elif design == "batched":  # three quarters of each class lie in one batch
        batches = ((target > np.median(target)) ^ (rng.random(len(units)) < 0.25)).astype(int)
        values += 0.7 * rng.normal(size=(2, width))[batches]
        annotations["g"] = np.array(["p", "q"])[batches]
    elif design == "copies":
        rows = rng.permutation(np.tile(units, 2))
    if not is_numeric:
        target = np.where(target > np.median(target), 1.0, -1.0)
    values += effect * np.outer(target, rng.normal(size=width))
    annotations["y"] = target if is_numeric else np.where(target > 0, "high", "low")
    views = np.split(values, [_WIDTHS[0]], axis=1)
    return _build_dataset(views, noise, rng, rows=rows, **annotations)


def _judge_design(design, noise, is_numeric, seed, effect=0.0):
    answer = judge_target(simulate_design(design, noise, is_numeric, seed, effect), "y")
    return answer.verdict == "yes", answer.numbers.get("coverage", np.nan)


def predict_shifted_samples(noise, is_numeric, seed):
    """Return the predictions and the truth for 40 new samples under each of `SHIFTS`.

    Only 13 of the 50 features go with the target.
    """
    rng = np.random.default_rng([seed, NOISES.index(noise), is_numeric])
    training_count, width = (30, 60, 120)[seed % 3], sum(_WIDTHS)
    is_informative = np.arange(width) % 4 == 0
    loadings = rng.uniform(0.7, 1.5) * rng.normal(size=(4, width)) * is_informative
    nuisance = 0.4 * rng.normal(size=(2, width))

    def draw_samples(count, shift="none"):
        codes = np.full(count, 3) if shift == "an unseen class" else np.arange(count) % 3
        target, signal = np.array(list("ABCD"))[codes], loadings[codes]
        if is_numeric:
            latent = rng.normal(size=count)
            signal = np.outer(latent, loadings[0]) + signal * (shift == "an unseen class")
            target = latent + 0.3 * rng.normal(size=count)
        values = signal + rng.normal(size=(count, 2)) @ nuisance + rng.normal(size=(count, width))
        if shift == "a new batch":
            values += rng.uniform(0.5, 1.5) * rng.normal(size=width)
        return np.split(values, [_WIDTHS[0]], axis=1), target

    views, target = draw_samples(training_count)
    data = _build_dataset(views, noise, rng, y=target)
    new_views, new_targets = zip(*(draw_samples(40, shift) for shift in SHIFTS))
    new_data = _build_dataset(list(map(np.vstack, zip(*new_views))), noise, rng, "n")
    shifts = np.repeat(SHIFTS, 40)
    for table, column_mask in zip(new_data.views.values(), np.split(is_informative, [_WIDTHS[0]])):
        table.loc[shifts == "lost features", column_mask] = np.nan
        rescaled = table[shifts == "another scale"]
        table[shifts == "another scale"] = (
            2**rescaled if noise == "Gaussian" else np.log1p(rescaled)
        )
    table = predict_target(data, "y", new_data)
    return table.assign(shift=shifts, truth=np.concatenate(new_targets), size=training_count)


def predict_unseen_class(noise, seed):
    """Return the predictions for a fourth class, where classes differ in all of 130 features."""
    rng = np.random.default_rng([seed, NOISES.index(noise)])
    codes, centres = np.arange((30, 60, 120)[seed % 3]) % 3, 0.5 * rng.normal(size=(4, 130))
    views, new_views = (
        np.split(centres[rows] + rng.normal(size=(len(rows), 130)), [80], axis=1)
        for rows in (codes, np.full(40, 3))
    )
    data = _build_dataset(views, noise, rng, y=codes)
    return predict_target(data, "y", _build_dataset(new_views, noise, rng, "n"))


def _run_quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def _map_seeds(function, argument_lists, job_count):
    return Parallel(job_count)(
        delayed(_run_quietly)(function, *arguments) for arguments in argument_lists
    )


def _list_cases(seeds):
    """Pair each seed with a kind of noise, so that every size meets every kind."""
    return [(NOISES[seed // 3 % 3], seed) for seed in seeds]


def score_designs(seeds=SEEDS, job_count=-1, designs=DESIGNS):
    """Yield the false yes rate of each design, and its power and coverage under an effect."""
    for design, is_numeric in product(designs, (False, True)):
        name = f"{design}, {'a number' if is_numeric else 'classes'}"
        cases = [(design, noise, is_numeric, seed) for noise, seed in _list_cases(seeds)]
        false_rate = np.mean(_map_seeds(_judge_design, cases, job_count), axis=0)[0]
        yield ResultRow(f"False yes: {name}", 100 * false_rate, "%", maximum=_MAX_FALSE_YES_PERCENT)
        cases = [(*case, 0.7) for case in cases[: max(len(cases) // 4, 9)]]
        power, coverage = np.mean(_map_seeds(_judge_design, cases, job_count), axis=0)
        yield ResultRow(f"Yes under an effect: {name}", 100 * power, "%")
        if is_numeric:
            yield ResultRow(f"Held-out coverage: {design}", 100 * coverage, "%", 86, 95)


def score_shifts(seeds=SEEDS, job_count=-1):
    """Yield the flag rates, the coverage and the rate of confident errors for new samples."""
    table = pd.concat(_map_seeds(predict_unseen_class, _list_cases(seeds), job_count))
    name, is_flagged = "an unseen class, where all 130 features differ", table["flag"] != ""
    yield ResultRow(f"Flagged: {name}", 100 * is_flagged.mean(), "%")
    rate = 100 * np.mean((table["confidence"] > 0.9) & ~is_flagged)
    yield ResultRow(f"Wrong, unflagged and above 0.9: {name}", rate, "%", maximum=5)
    for is_numeric in (False, True):
        cases = [(noise, is_numeric, seed) for noise, seed in _list_cases(seeds)]
        table = pd.concat(_map_seeds(predict_shifted_samples, cases, job_count))
        for shift, part in table.groupby("shift", sort=False):
            is_flagged, is_ordinary = part["flag"] != "", shift == "none"
            name = "ordinary samples" if is_ordinary else shift
            yield ResultRow(
                f"Flagged, {'a number' if is_numeric else 'classes'}: {name}",
                100 * is_flagged.mean(),
                "%",
                maximum=5 if is_ordinary else None,
            )
            if not is_numeric:
                is_confident_error = (part["prediction"] != part["truth"]) & (
                    part["confidence"] > 0.9
                )
                rate = 100 * np.mean(is_confident_error & ~is_flagged)
                yield ResultRow(f"Wrong, unflagged and above 0.9: {name}", rate, "%", maximum=5)
                continue
            is_covered = part["truth"].between(part["low"], part["high"])
            if not is_ordinary:
                yield ResultRow(f"Coverage: {name}", 100 * is_covered.mean(), "%")
                continue
            for size, coverage in is_covered.groupby(part["size"].to_numpy()).mean().items():
                yield ResultRow(f"Coverage: {size} training samples", 100 * coverage, "%", 86, 95)


def run_benchmark(data_directory):
    yield from score_shifts()
    yield from score_designs()
