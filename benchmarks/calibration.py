"""False-positive rate and power of each Insight question, on simulated nulls and effects."""

import numpy as np
from joblib import Parallel, delayed

from benchmarks import scenarios
from benchmarks.measurement import ResultRow
from benchmarks.scenarios import NOISE_GENERATORS, TIME_COURSES, build_dataset
from grabmdm_core import GRABMDMClustering
from grabmdm_core.insight.confounders import axis_confounders
from grabmdm_core.insight.contributions import view_contributions
from grabmdm_core.insight.disagreement import view_disagreement
from grabmdm_core.insight.features import associated_features
from grabmdm_core.insight.labels import clusters_against_labels
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.sharing import shared_structure
from grabmdm_core.insight.stability import cluster_stability
from grabmdm_core.insight.time_course import time_course

SEEDS = range(100)
NULL_SIZES, EFFECT_SIZES = (30, 100, 400), (30, 60, 100, 400)
MAX_FALSE_POSITIVE_PERCENT = 7
MIN_POWER_PERCENT = 90
MIN_POWER_SAMPLE_COUNT = 60  # the power target applies from this sample count


def _build_questions(data):
    """Return a callable per question. Clusters are automatic, or two if only one is found."""
    automatic_clustering = GRABMDMClustering().fit(data)
    model = automatic_clustering.embedding_
    clustering = (
        automatic_clustering
        if automatic_clustering.n_clusters_ > 1
        else GRABMDMClustering(2).fit(data)
    )
    return {
        "shared": lambda: shared_structure(data),
        # The refits are slow, and change no verdict unless the clusters are separated.
        "real clusters": lambda: cluster_stability(
            clustering, resamples=12 if clustering.groups_.any() else 1
        ),
        "combining helped": lambda: view_contributions(data, clustering),
        "features of axis 1": lambda: associated_features(data, model.embedding_[:, 0], "axis 1"),
        "markers of clusters": lambda: markers(data, clustering.labels_),
        "features along pseudotime": lambda: time_course(data, model),
        "disagreeing samples": lambda: view_disagreement(data, model),
        "batch": lambda: axis_confounders(data, model),
        "markers of a label": lambda: markers(data, "label"),
        "clusters match a label": lambda: clusters_against_labels(data, clustering),
    }


# A time course has shared structure and features, and groups are real clusters.
_TIME_COURSE_POSITIVES = (
    "shared",
    "features of axis 1",
    "markers of clusters",
    "features along pseudotime",
)
_GROUP_POSITIVES = (
    *_TIME_COURSE_POSITIVES[:-1],  # no course runs across the gaps between groups
    "real clusters",
    "markers of a label",
    "clusters match a label",
)


def _compute_verdicts(data, names=None, excluded=()):
    questions = _build_questions(data)
    return {
        name: bool(questions[name]().found) for name in names or questions if name not in excluded
    }


def run_null_trial(name, rng, sample_count, excluded=()):
    if name in NOISE_GENERATORS:
        return _compute_verdicts(
            build_dataset(rng, NOISE_GENERATORS[name](rng, sample_count)), excluded=excluded
        )
    if name in TIME_COURSES:
        return _compute_verdicts(
            build_dataset(rng, TIME_COURSES[name](rng, sample_count)),
            excluded=(*excluded, *_TIME_COURSE_POSITIVES),
        )
    return _compute_verdicts(
        build_dataset(rng, *scenarios.simulate_groups(rng, sample_count)),
        ["disagreeing samples", "batch"],
    )


def run_effect_trial(name, rng, sample_count):
    views, labels = scenarios.simulate_groups(rng, sample_count)
    if name == "groups":
        return _compute_verdicts(build_dataset(rng, views, labels), _GROUP_POSITIVES)
    if name == "1 to 3 swaps":
        pairs = scenarios.add_swaps(rng, views, labels)
        data = build_dataset(rng, views, labels)
        swaps = _build_questions(data)["disagreeing samples"]().details.get("likely swaps", {})
        reported_ids = {*swaps.get("sample", ()), *swaps.get("swapped with", ())}
        return {
            "all their samples are named in pairs": reported_ids >= set(data.ids[pairs.ravel()])
        }
    batch = scenarios.add_batch_effect(rng, views, name == "a batch in all views")
    answer = _build_questions(build_dataset(rng, views, labels, weekday=batch))["batch"]()
    return {"it is named": answer.found and "weekday" in answer.sentence}


NULLS = (*NOISE_GENERATORS, *TIME_COURSES, "groups")
EFFECTS = ("groups", "1 to 3 swaps", "a batch in one view", "a batch in all views")


def compute_positive_rates(run_trial, name, sample_count, seeds=SEEDS):
    """Return, for each question, the percentage of `seeds` with a positive verdict."""
    scenario_seed = sum(name.encode())
    jobs = (
        delayed(run_trial)(
            name, np.random.default_rng([scenario_seed, sample_count, seed]), sample_count
        )
        for seed in seeds
    )
    results = Parallel(-1)(jobs)
    return {
        question: 100 * np.mean([verdicts[question] for verdicts in results])
        for question in results[0]
    }


def _tabulate_rates(run_trial, names, sizes):
    for name in names:
        rates_by_size = [
            compute_positive_rates(run_trial, name, sample_count) for sample_count in sizes
        ]
        for question in rates_by_size[0]:
            question_rates = dict(
                zip(sizes, (size_rates[question] for size_rates in rates_by_size))
            )
            summary = ", ".join(
                f"{rate:.0f}% at n = {sample_count}"
                for sample_count, rate in question_rates.items()
            )
            yield f"{name}: {question} ({summary})", question_rates


def run_benchmark(data_directory):
    for measure, question_rates in _tabulate_rates(run_null_trial, NULLS, NULL_SIZES):
        yield ResultRow(
            f"False-positive rate, {measure}",
            max(question_rates.values()),
            "%",
            maximum=MAX_FALSE_POSITIVE_PERCENT,
        )
    for measure, question_rates in _tabulate_rates(run_effect_trial, EFFECTS, EFFECT_SIZES):
        min_rate = min(
            rate
            for sample_count, rate in question_rates.items()
            if sample_count >= MIN_POWER_SAMPLE_COUNT
        )
        yield ResultRow(f"Power, {measure}", min_rate, "%", minimum=MIN_POWER_PERCENT)
