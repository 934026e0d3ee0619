"""Quality of the default settings on the real data sets and the GRAB-MDM paper's simulations."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from benchmarks.measurement import ResultRow
from benchmarks.real_datasets import (
    ADDITIONAL_DATASET_NAMES,
    CORE_DATASET_NAMES,
    draw_subsamples,
    select_rows,
)
from grabmdm_core import GRABMDMClustering, simulate
from grabmdm_core.studies.cases import list_table_rows
from grabmdm_core.studies.comparison import evaluate_method

SEEDS = range(5)


def _drop_random_views(views, rng):
    """Set one observed view to NaN in half of the samples, unless it is their only view."""
    columns, views = [view.columns for view in views], [view.to_numpy(copy=True) for view in views]
    for row_index in rng.permutation(len(views[0]))[: len(views[0]) // 2]:
        if (
            len(observed_views := [view for view in views if np.isfinite(view[row_index]).any()])
            > 1
        ):
            observed_views[rng.integers(len(observed_views))][row_index] = np.nan
    return [pd.DataFrame(view, columns=names) for view, names in zip(views, columns)]


def _score_clustering(name, seed, views, labels):
    sample_count, rng, scores = len(labels), np.random.default_rng(seed), {"data": name}
    perturbations = {
        "2% dropped": np.sort(rng.permutation(sample_count)[: round(0.98 * sample_count)]),
        "10% duplicated": np.append(
            np.arange(sample_count), rng.permutation(sample_count)[: sample_count // 10]
        ),
    }
    incomplete_views = _drop_random_views(views, rng)
    for task, n_clusters in (("true k", labels.max() + 1), ("k not given", "auto")):
        predicted_labels = GRABMDMClustering(n_clusters).fit_predict(views)
        scores[task] = adjusted_rand_score(labels, predicted_labels)
        scores[f"{task}, lacking views"] = adjusted_rand_score(
            labels, GRABMDMClustering(n_clusters).fit_predict(incomplete_views)
        )
        for perturbation, rows in perturbations.items():
            perturbed_labels = GRABMDMClustering(n_clusters).fit_predict(select_rows(views, rows))
            scores[f"{task}, {perturbation}"] = adjusted_rand_score(
                predicted_labels[rows], perturbed_labels
            )
    return scores | {"clusters found": predicted_labels.max() + 1}


def _build_score_table(cases):
    rows = Parallel(-1)(delayed(_score_clustering)(*case) for case in cases)
    return pd.DataFrame(rows).groupby("data").mean()


def _list_dataset_rows(table):
    columns = ["true k", "k not given", "clusters found", "true k, lacking views"]
    for name, values in table[columns].iterrows():
        yield ResultRow(
            name, ", ".join(f"{measure} {value:.2f}" for measure, value in values.items())
        )


def _score_real_datasets(directory):
    table = _build_score_table(draw_subsamples(directory))
    yield from _list_dataset_rows(table)
    for task, min_ari, min_additional_ari in (("true k", 0.56, 0.54), ("k not given", 0.49, 0.46)):
        mean = table[task].mean()
        yield ResultRow(f"{task}: mean adjusted Rand index", mean, minimum=min_ari)
        yield ResultRow("  on the 18 core sets", table[task][CORE_DATASET_NAMES].mean())
        additional_mean = table[task][ADDITIONAL_DATASET_NAMES].mean()
        yield ResultRow("  on the 11 additional sets", additional_mean, minimum=min_additional_ari)
        retained_fraction = table[f"{task}, lacking views"].mean() / mean
        yield ResultRow(
            "  fraction retained when half of the samples lack a view",
            retained_fraction,
            minimum=0.8,
        )
        for perturbation in ("2% dropped", "10% duplicated"):
            median = table[f"{task}, {perturbation}"].median()
            yield ResultRow(f"  median agreement with {perturbation}", median, minimum=0.9)
    yield ResultRow("mfeat", table.loc["mfeat", "true k"], minimum=0.9)


def _load_split_tables():
    """Yield scikit-learn's data sets, with their columns split into views."""
    for name, view_count in (("digits", 2), ("wine", 2), ("iris", 2), ("breast_cancer", 3)):
        values, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, 0, list(map(pd.DataFrame, np.array_split(values, view_count, axis=1))), labels


def _score_paper_row(simulation, noise, seed, measure):
    data = simulate(simulation, noise=noise, seed=seed)
    return [
        evaluate_method(f"GRAB-MDM ({mode})", data, {}).scores[measure]
        for mode in ("auto", "published")
    ]


def _score_paper_table(study, measure):
    """Return mean scores of shape (n_rows, 2), auto then published, on held-out seeds."""
    jobs = (
        delayed(_score_paper_row)(*row, 200 + seed, measure)
        for row in list_table_rows(study)
        for seed in SEEDS
    )
    return np.reshape(Parallel(-1)(jobs), (-1, len(SEEDS), 2)).mean(axis=1)


def run_benchmark(data_directory):
    if data_directory:
        yield from _score_real_datasets(data_directory)
    yield from _list_dataset_rows(_build_score_table(_load_split_tables()))
    automatic, published = _score_paper_table("clusters", "accuracy").mean(axis=0)
    yield ResultRow("Table 1, mean accuracy, default", automatic, minimum=0.83)
    yield ResultRow("Table 1, mean accuracy, published", published, minimum=0.8)
    differences = -np.diff(_score_paper_table("manifolds", "trustworthiness"))
    yield ResultRow(
        "Table 2, trustworthiness less the published mode's: mean",
        differences.mean(),
        minimum=-0.005,
    )
    yield ResultRow("Table 2, the same in the worst row", differences.min(), minimum=-0.005)
