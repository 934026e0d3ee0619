"""Shared benchmark helpers: cold-cache timing, peak memory, result rows and test data."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from grabmdm_core import cache, read_views, simulate


@dataclass(frozen=True)
class ResultRow:
    measure: str
    value: float | str
    unit: str = ""
    minimum: float | None = None
    maximum: float | None = None

    @property
    def is_met(self):
        return (self.minimum is None or self.value >= self.minimum) and (
            self.maximum is None or self.value <= self.maximum
        )

    def __str__(self):
        value = self.value if isinstance(self.value, str) else f"{float(f'{self.value:.3g}'):,g}"
        bounds = [
            f"{sign} {bound:,g}"
            for sign, bound in (("≥", self.minimum), ("≤", self.maximum))
            if bound is not None
        ]
        target = ", ".join(bounds) + ("" if self.is_met else " (missed)")
        return f"| {self.measure} | {value} {self.unit}".rstrip() + f" | {target} |"


def measure_time(function, repeats=1, clears_cache=True):
    """Return the median seconds of `repeats` calls, by default cold-cache, and the last result."""
    seconds = []
    for _ in range(repeats):
        if clears_cache:
            cache.clear_cache()
        start_time = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start_time)
    return float(np.median(seconds)), result


def _call_with_peak_memory(function, arguments):
    result = function(*arguments)
    peak_kilobytes = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    return result, int(peak_kilobytes) / 1024


def run_in_subprocess(function, *arguments):
    """Return the result and the subprocess's peak memory in MB (Linux only)."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call_with_peak_memory, function, arguments).result()


def simulate_noisy_clusters(sample_count, seed=7):
    """Return three views of 100 features."""
    return [
        view.to_numpy()
        for view in simulate("clusters-uniform", sample_count, noise=10, seed=seed).views.values()
    ]


def simulate_curved_groups(sample_count, widths=(100, 100, 100), seed=7):
    """Return low-noise nonlinear views of eight groups of unequal size and spread, and labels."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(8, sample_count, p=rng.dirichlet(np.full(8, 5)))
    centres = 2 * rng.normal(size=(8, 6))
    spreads = rng.uniform(0.3, 1, 8)
    latent = centres[labels] + spreads[labels, None] * rng.normal(size=(sample_count, 6))
    return [
        np.tanh(latent @ rng.normal(size=(6, width)) / 4)
        + 0.15 * rng.normal(size=(sample_count, width))
        for width in widths
    ], labels


def load_real_dataset(directory):
    """Read one .csv.gz per view, labels.csv and an optional metadata.csv from `directory`."""
    return read_views(sorted(directory.glob("*.csv.gz")), sorted(directory.glob("*.csv")))
