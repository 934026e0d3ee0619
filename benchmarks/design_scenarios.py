"""Simulated studies of each design, with neutral column names so that the design is inferred."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from grabmdm_core import Dataset

FEATURE_COUNTS = (40, 30)
DESIGNS = (
    "independent", "paired", "nested", "longitudinal", "serial", "drifting", "batched", "copies",
)  # fmt: skip
NOISE_TYPES = ("Gaussian", "skewed", "count")
_SERIES_SAMPLES_PER_UNIT = 10


class Study(NamedTuple):
    """A simulated study, and the same data with its true design declared."""

    data: Dataset
    declared_data: Dataset


def _draw_series(rng, shape, coefficient):
    """Return an AR(1) process of unit variance, or a scaled random walk if `coefficient` is 1."""
    if coefficient == 1:
        return rng.normal(size=shape).cumsum(axis=0) * np.sqrt(6 / shape[0])
    innovations = rng.normal(size=shape) * np.sqrt(1 - coefficient**2)
    innovations[0] = rng.normal(size=shape[1:])
    return lfilter([1], [1, -coefficient], innovations, axis=0)


def _build_annotations(rng, design, group_size):
    """Return the annotations of two classes with `group_size` units each."""
    units = np.arange(2 * group_size)
    if design == "paired":
        return {"label": units % 2, "code": units // 2}
    if design == "nested":
        return {"label": units.repeat(4) % 2, "code": units.repeat(4)}
    if design == "longitudinal":
        days = np.tile([0, 1, 2, 3], len(units))
        return {"label": units.repeat(4) % 2, "code": units.repeat(4), "day": days}
    if design in ("serial", "drifting"):
        state = _draw_series(rng, (len(units) * _SERIES_SAMPLES_PER_UNIT,), 0.9)
        label = {"label": (state > np.median(state)) * 1}
        return label if design == "serial" else label | {"time": np.arange(len(state)) / 2}
    if design == "batched":  # four fifths of each class are in one batch
        return {"label": units % 2, "code": (units % 2) ^ (units // 2 % 5 == 0)}
    return {"label": units % 2}


def _draw_dependent_noise(rng, design, annotations, feature_count):
    sample_count = len(annotations["label"])
    noise = rng.normal(size=(sample_count, feature_count))
    if design in ("serial", "drifting"):
        latent = _draw_series(rng, (sample_count, 2), 0.95 if design == "serial" else 1)
        return (noise + latent @ rng.normal(size=(2, feature_count))) / np.sqrt(3)
    if "code" not in annotations:
        return noise
    if design == "longitudinal":
        noise = _draw_series(rng, (4, sample_count // 4, feature_count), 0.6)
        noise = noise.transpose(1, 0, 2).reshape(sample_count, -1)
    levels = rng.normal(size=(annotations["code"].max() + 1, feature_count))
    return (noise + levels[annotations["code"]]) / np.sqrt(2)


def simulate_study(rng, design, noise_type, group_size, effect_size=0.0):
    """Return two views that are independent given the design, unless the label has an effect.

    The effect shifts half of the features by `effect_size` standard deviations.
    """
    annotations, tables = _build_annotations(rng, design, group_size), {}
    rows = np.arange(len(annotations["label"])).repeat(3 if design == "copies" else 1)
    ids = pd.Index([f"s{index}" for index in range(len(rows))])
    for view_number, feature_count in enumerate(FEATURE_COUNTS, 1):
        values = _draw_dependent_noise(rng, design, annotations, feature_count)
        signs = np.resize([1, -1, 0, 0], feature_count)
        values += effect_size * np.outer(annotations["label"], signs)
        if noise_type == "skewed":
            values = np.exp(values)
        elif noise_type == "count":
            means = rng.lognormal(3, 1, feature_count) * rng.lognormal(0, 0.3, (len(values), 1))
            values = rng.poisson(means * np.exp(values / 2)).astype(float)
        tables[f"view {view_number}"] = pd.DataFrame(values[rows], ids).add_prefix("f")
    metadata = pd.DataFrame(annotations).iloc[rows].set_axis(ids)
    if "code" in metadata:
        metadata["code"] = "u" + metadata["code"].astype(str)
    data = Dataset(tables, metadata, label="label")
    return Study(data, _declare_design(data, design))


def _declare_design(data, design):
    has_subjects = design in ("paired", "nested", "longitudinal")
    times = {"longitudinal": "day", "serial": "(row order)", "drifting": "time"}
    return (
        data.with_subject("code" if has_subjects else None)
        .with_time(times.get(design))
        .with_covariates(["code"] if design == "batched" else [])
    )
