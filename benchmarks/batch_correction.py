"""Batch correction of simulated and real batch effects, compared with Harmony."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.measurement import ResultRow, load_real_dataset, measure_time
from grabmdm_core import GRABMDM, GRABMDMClustering
from grabmdm_core.preprocessing.cross_view_denoising import compute_joint_points

SEEDS = range(5)
MAJORITY_FRACTION = 0.8  # of each class that is in one of two unbalanced batches


def draw_batches(rng, labels, is_unbalanced):
    probability = (
        np.where(labels % 2, MAJORITY_FRACTION, 1 - MAJORITY_FRACTION) if is_unbalanced else 0.5
    )
    return (rng.random(len(labels)) < probability).astype(int)


def add_batch_effect(rng, view, batch):
    """Shift each feature in batch 1 by about 1.5 standard deviations and rescale it by about 40%.

    Counts are transformed on the log1p scale and rounded back to counts.
    """
    is_count_data = view.min() >= 0 and not np.any(view % 1)
    values = np.log1p(view) if is_count_data else view
    mean, std = values.mean(axis=0), values.std(axis=0)
    shift, scale = rng.normal(size=(2, view.shape[1]))
    shifted = mean + 1.5 * std * shift + np.exp(0.35 * scale) * (values - mean)
    shifted = np.maximum(np.expm1(shifted), 0).round() if is_count_data else shifted
    return np.where(batch[:, None] == 1, shifted, view)


def compute_clustering_ari(views, labels, batch=None):
    predicted_labels = GRABMDMClustering(labels.max() + 1).fit_predict(views, batch=batch)
    return adjusted_rand_score(labels, predicted_labels)


def compute_harmony_aris(views, labels, batch):
    """Return the ARI of each Harmony configuration; the caller reports the best.

    Harmony runs on the concatenated principal components of the preprocessed views, with four
    (theta, sigma) pairs, and is followed by k-means or by `GRABMDMClustering`.
    """
    import pandas as pd
    from harmonypy import run_harmony

    view_points = [
        view.standalone_view.points for view in GRABMDM().fit(views).fit_.standalone_views
    ]
    rows, cluster_count = GRABMDM().fit(views).fit_.rows, labels.max() + 1
    joint_points = compute_joint_points(view_points, np.ones(len(views)))
    metadata = pd.DataFrame({"batch": batch[rows].astype(str)})
    scores = []
    for theta, sigma in ((2, 0.1), (2, 0.3), (4, 0.3), (2, 1)):
        corrected = run_harmony(
            joint_points, metadata, "batch", theta=theta, sigma=sigma, verbose=False
        ).Z_corr
        corrected_views = np.split(
            corrected, np.cumsum([points.shape[1] for points in view_points])[:-1], axis=1
        )
        predicted_labels = KMeans(cluster_count, n_init=10, random_state=0).fit_predict(corrected)
        scores.append(
            [
                adjusted_rand_score(labels[rows], predicted_labels),
                compute_clustering_ari(corrected_views, labels[rows]),
            ]
        )
    return np.ravel(scores)


def _load_arrays(directory):
    data = load_real_dataset(directory)
    return data, [data.get_values(name) for name in data.views], data.labels.factorize(sort=True)[0]


def run_benchmark(data_directory):
    if data_directory is None:
        return
    for name in ("breast_tcga", "snareseq"):
        _, views, labels = _load_arrays(data_directory / name)
        clean_ari = compute_clustering_ari(views, labels)
        yield ResultRow(f"{name}: ARI without a batch effect", clean_ari)
        for is_unbalanced in (False, True):
            scores, harmony_scores = [], []
            for seed in SEEDS:
                rng = np.random.default_rng([seed, 15])
                batch = draw_batches(rng, labels, is_unbalanced)
                batched_views = [add_batch_effect(rng, view, batch) for view in views]
                scores.append(
                    [
                        compute_clustering_ari(batched_views, labels),
                        compute_clustering_ari(batched_views, labels, batch),
                    ]
                )
                harmony_scores.append(compute_harmony_aris(batched_views, labels, batch))
            (unadjusted_ari, adjusted_ari), worst_ari = (
                np.mean(scores, axis=0),
                np.min(scores, axis=0)[1],
            )
            balance = "unbalanced" if is_unbalanced else "balanced"
            yield ResultRow(
                f"{name}, {balance} batches: adjusted (worst {worst_ari:.2f}, "
                f"unadjusted {unadjusted_ari:.2f}, "
                f"Harmony {np.mean(harmony_scores, axis=0).max():.2f})",
                adjusted_ari,
                minimum=round(clean_ari - 0.05, 3),
            )
    gas_drift, views, labels = _load_arrays(data_directory / "gas_drift")
    batch = gas_drift.metadata["batch"].to_numpy()
    seconds, adjusted_ari = measure_time(lambda: compute_clustering_ari(views, labels, batch))
    yield ResultRow(
        f"gas_drift, real batches: adjusted in {seconds:.1f} s (unadjusted "
        f"{compute_clustering_ari(views, labels):.2f}, "
        f"Harmony {compute_harmony_aris(views, labels, batch).max():.2f})",
        adjusted_ari,
    )
