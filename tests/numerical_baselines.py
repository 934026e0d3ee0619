"""The numbers that the public estimators and answers give on fixed inputs.

After a deliberate change to a method, run `python -m tests.numerical_baselines` to save them again.
Only released names are used, so a refactoring needs no change here.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from grabmdm_core import (
    GRABMDM,
    DiffusionKernelRidge,
    GRABMDMClassifier,
    GRABMDMClustering,
    empirical_heat_kernel,
    read_views,
    simulate,
)
from grabmdm_core.insight.confounders import axis_confounders
from grabmdm_core.insight.contributions import view_contributions
from grabmdm_core.insight.disagreement import view_disagreement
from grabmdm_core.insight.features import associated_features
from grabmdm_core.insight.labels import clusters_against_labels
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.insight.stability import cluster_stability
from grabmdm_core.insight.time_course import time_course
from grabmdm_core.prediction.judging import judge_classifier

BASELINE_PATH = Path(__file__).with_name("saved") / "numerical-baselines.npz"
SAMPLE_COUNT = 90
PARAMETER_SETS = {
    "automatic": {},
    "published": {"bandwidth": "published"},
    "variants": {
        "c": 0.5,
        "kernel": "polynomial",
        "lazy": True,
        "alpha_after": 0.5,
        "sketch": True,
    },
    "landmarks": {"landmarks": 60},
}


def simulate_study():
    """Return three classes in counts and in measurements, with two batches and missing data."""
    rng = np.random.default_rng(0)
    classes, batches = np.arange(SAMPLE_COUNT) % 3, np.arange(SAMPLE_COUNT) // 45
    ids = pd.Index([f"s{row:02}" for row in range(SAMPLE_COUNT)], name="sample_id")
    counts = rng.poisson(np.exp(2 + 0.4 * rng.normal(size=(3, 30)))[classes])
    levels = rng.normal(size=(3, 12))[classes] + 0.5 * rng.normal(size=(2, 12))[batches]
    levels += rng.normal(size=levels.shape)
    levels[rng.random(levels.shape) < 0.03] = np.nan
    views = {
        "rna": pd.DataFrame(counts, ids).add_prefix("gene"),
        "protein": pd.DataFrame(levels, ids).add_prefix("protein")[:-6],
    }
    sheet = pd.DataFrame({"label": np.array(list("abc"))[classes], "batch": batches}, ids)
    return read_views(views, labels=sheet)


def compute_embedding_baselines(data):
    simulated = simulate("clusters-gaussian", n=SAMPLE_COUNT, dimension=20, noise=(1, 1, 1))
    for name, parameters in PARAMETER_SETS.items():
        for data_name, views in (("study", data), ("simulation", simulated)):
            clustering = GRABMDMClustering(embedding=GRABMDM(**parameters)).fit(views)
            model, prefix = clustering.embedding_, f"{name}/{data_name}"
            yield f"{prefix}/eigenvalues", model.eigenvalues_[:6]
            yield f"{prefix}/bandwidths", model.bandwidths_
            yield f"{prefix}/embedding", model.embedding_[:, :2]
            yield f"{prefix}/transform", model.transform(views[:5])[:, :2]
            yield f"{prefix}/labels", clustering.labels_
            yield f"{prefix}/layout", model.layout_
    yield "batch/embedding", GRABMDM().fit_transform(data, batch="batch")[:, :2]


def compute_answer_baselines(data):
    clustering = GRABMDMClustering(3).fit(data)
    model = clustering.embedding_
    answers = {
        "sharing": shared_structure(data),
        "stability": cluster_stability(clustering),
        "labels": clusters_against_labels(data, clustering),
        "contributions": view_contributions(data, clustering),
        "features": associated_features(data, clustering.labels_ == 0, "the first cluster"),
        "markers": markers(data, "label"),
        "disagreement": view_disagreement(data, model),
        "confounders": axis_confounders(data, model),
        "time course": time_course(data, model, root=0),
        "classifier": judge_classifier(data, "label"),
    }
    for name, answer in answers.items():
        yield f"answers/{name}/found", [np.nan if answer.found is None else answer.found]
        for index, (_, column) in enumerate(answer.table.select_dtypes("number").items()):
            yield f"answers/{name}/column {index}", column.to_numpy(float, na_value=np.nan)


def compute_prediction_baselines(data):
    yield "classifier", GRABMDMClassifier().fit(data[:75], "label").predict_proba(data[75:])
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    targets = np.sin(3 * angles) + 0.1 * np.random.default_rng(0).normal(size=80)
    for search in ("auto", "random"):
        regressor = DiffusionKernelRidge(search=search, n_pairs=20).fit(circle[::2], targets[::2])
        yield f"regression/{search}", regressor.predict(circle[1::2])
    yield "heat", empirical_heat_kernel(circle, circle[:1], circle, epsilon=0.01, time=0.04)


def compute_baselines():
    """Return arrays by name."""
    data = simulate_study()
    groups = (compute_embedding_baselines, compute_answer_baselines, compute_prediction_baselines)
    return {name: np.asarray(values, float) for group in groups for name, values in group(data)}


if __name__ == "__main__":
    np.savez_compressed(sys.argv[1] if sys.argv[1:] else BASELINE_PATH, **compute_baselines())
