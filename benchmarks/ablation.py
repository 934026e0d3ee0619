"""The gain from each step of the default method, by paired runs on the real data sets."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score

from benchmarks.measurement import ResultRow
from benchmarks.real_datasets import HALVES, draw_subsamples
from grabmdm_core import GRABMDM, GRABMDMClustering, InputError
from grabmdm_core.multiview.pipeline import resolve_method
from grabmdm_core.multiview.steps import METHOD_STEPS
from grabmdm_core.settings import EmbeddingSettings
from grabmdm_core.validation.views import validate_views

TASKS = ("true k", "k not given")


def _score_methods(name, seed, views, labels, has_noise_view):
    """Score the default, the published algorithm, and the default without each step.

    With `has_noise_view`, a view of pure noise is added, and only the view weights are ablated.
    """
    steps = METHOD_STEPS
    if has_noise_view:
        views = [*views, pd.DataFrame(np.random.default_rng(seed).normal(size=(len(labels), 20)))]
        steps = [step for step in METHOD_STEPS if step.name == "View weights"]
    published, default = (
        resolve_method(validate_views(views), EmbeddingSettings(bandwidth=bandwidth), None)
        for bandwidth in ("published", "auto")
    )
    methods = {"default": default} | ({} if has_noise_view else {"published": published})
    methods |= {f"without {step.name}": step.copy_choice(default, published) for step in steps}
    rows = []
    for method_name, method in methods.items():
        for task, n_clusters in zip(TASKS, (labels.max() + 1, "auto")):
            try:
                with warnings.catch_warnings(action="ignore"):
                    clustering = GRABMDMClustering(n_clusters, GRABMDM(method=method))
                    score = adjusted_rand_score(labels, clustering.fit_predict(views))
            except InputError:  # a fit that gives no map scores as chance does
                score = 0.0
            rows.append((name, method_name, task, score))
    return rows


def run_benchmark(data_directory):
    if data_directory:
        yield from compare_methods(data_directory, has_noise_view=False)
        yield from compare_methods(data_directory, has_noise_view=True)


def compare_methods(data_directory, has_noise_view):
    results = Parallel(-1)(
        delayed(_score_methods)(*subsample, has_noise_view)
        for subsample in draw_subsamples(data_directory)
    )
    suffix = ", with a view of noise added" if has_noise_view else ""
    table = pd.DataFrame(
        [row for rows in results for row in rows], columns=["data", "method", "task", "score"]
    ).pivot_table("score", "data", ["task", "method"], sort=False)
    for (task, method_name), scores in table.items():
        differences = scores - table[task, "default"]
        half_means = ", ".join(f"{np.mean(differences[half]):+.3f}" for half in HALVES)
        yield ResultRow(
            f"{task}: {method_name}{suffix}",
            f"{scores.mean():.3f}; against the default {differences.mean():+.3f} "
            f"± {differences.sem():.3f}; on each half {half_means}",
        )
