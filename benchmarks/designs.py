"""False-positive rate and power of the questions about views and clusters, under each design."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.calibration import MAX_FALSE_POSITIVE_PERCENT, SEEDS
from benchmarks.design_scenarios import DESIGNS, NOISE_TYPES, simulate_study
from benchmarks.measurement import ResultRow
from grabmdm_core import GRABMDMClustering
from grabmdm_core.insight.design_inference import resolve_study_design
from grabmdm_core.insight.labels import clusters_against_labels
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.insight.stability import cluster_stability

GROUP_SIZES = (5, 15)
_EFFECT_SIZES = {5: 1.6, 15: 0.8}
_POWER_SEEDS = range(25)  # each is analysed with the inferred and with the declared design
_MAX_POWER_LOSS = 5


def run_trial(design, noise_type, group_size, seed, has_effect):
    """Return each question's verdict. With an effect, also those under the declared design."""
    rng = np.random.default_rng([seed, group_size, sum(f"{design}{noise_type}".encode())])
    study = simulate_study(
        rng, design, noise_type, group_size, _EFFECT_SIZES[group_size] * has_effect
    )
    verdicts = {}
    for prefix, data in zip(("", "declared ") if has_effect else ("",), study):
        clustering = GRABMDMClustering(2).fit(data)
        answers = {
            "shared": shared_structure(data, 79),
            "label": clusters_against_labels(data, clustering),
        }
        # The refits are slow, and change no verdict unless the clusters are separated.
        if not has_effect and (automatic := GRABMDMClustering().fit(data)).groups_.any():
            answers["clusters"] = cluster_stability(automatic, design=resolve_study_design(data))
        verdicts |= {prefix + name: bool(answer.found) for name, answer in answers.items()}
    return {"clusters": False} | verdicts


def compute_rates(design, noise_type, group_size, has_effect, seeds=SEEDS, job_count=-1):
    """Return the percentage of `seeds` in which each question says yes."""
    jobs = (delayed(run_trial)(design, noise_type, group_size, seed, has_effect) for seed in seeds)
    return (100 * pd.DataFrame(Parallel(job_count)(jobs)).mean()).round(6)


def run_benchmark(data_directory):
    conditions = [(noise_type, size) for noise_type in NOISE_TYPES for size in GROUP_SIZES]
    for design in DESIGNS:
        null_rates, effect_rates = (
            pd.DataFrame(
                [compute_rates(design, *condition, has_effect, seeds) for condition in conditions]
            )
            for has_effect, seeds in ((False, SEEDS), (True, _POWER_SEEDS))
        )
        for question, rates in null_rates.items():
            yield ResultRow(
                f"Highest false-positive rate, {design}: {question} (mean {rates.mean():.1f}%)",
                rates.max(),
                "%",
                maximum=MAX_FALSE_POSITIVE_PERCENT,
            )
        for question in ("shared", "label"):
            losses = effect_rates[f"declared {question}"] - effect_rates[question]
            yield ResultRow(
                f"Largest loss of power against the declared design, {design}: {question} "
                f"(mean power {effect_rates[question].mean():.0f}%)",
                losses.max(),
                "points",
                maximum=_MAX_POWER_LOSS,
            )
