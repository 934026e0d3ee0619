"""Default settings on large data, against UMAP and against the exact solver."""

import warnings

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.metrics import adjusted_rand_score

from benchmarks.measurement import (
    ResultRow,
    load_real_dataset,
    measure_time,
    run_in_subprocess,
    simulate_curved_groups,
    simulate_noisy_clusters,
)
from grabmdm_core import GRABMDM, GRABMDMClustering

GENERATORS = {
    "noisy clusters": simulate_noisy_clusters,
    "curved groups": lambda sample_count: simulate_curved_groups(sample_count)[0],
}


def _measure_fit(kind, sample_count):
    views = GENERATORS[kind](sample_count)
    return measure_time(lambda: GRABMDM().fit(views), 1 if sample_count > 10_000 else 3)[0]


def _compare_landmarks_with_exact(name, views, n_clusters, exact_count, landmark_count):
    fits = [
        GRABMDMClustering(n_clusters, GRABMDM(landmarks=count)).fit(views)
        for count in (exact_count, landmark_count)
    ]
    axis_count = fits[0].embedding_.n_components_
    axes = [fit.embedding_.fit_.mean_vectors[:, :axis_count] for fit in fits]
    min_cosine = np.cos(
        subspace_angles(*(vectors - vectors.mean(axis=0) for vectors in axes))
    ).min()
    ari = adjusted_rand_score(fits[0].labels_, fits[1].labels_)
    return ResultRow(
        f"{name}, {landmark_count:,} landmarks against all {exact_count:,}: "
        "minimum cosine between the maps; "
        "adjusted Rand index between the clusters",
        f"{min_cosine:.3f}; {ari:.3f}",
    )


def run_benchmark(data_directory):
    warnings.simplefilter("ignore", FutureWarning)  # from UMAP
    from umap import UMAP

    UMAP().fit(np.hstack(simulate_noisy_clusters(5000)))  # compiles its large-data path
    for kind, generate_views in GENERATORS.items():
        seconds = _measure_fit(kind, 600)
        yield ResultRow(f"{kind}, n = 600", seconds, "s", maximum=1)
        medium_seconds, concatenated = _measure_fit(kind, 10_000), np.hstack(generate_views(10_000))
        umap_seconds = measure_time(lambda concatenated=concatenated: UMAP().fit(concatenated), 2)[
            0
        ]
        yield ResultRow(
            f"{kind}, n = 10,000: {medium_seconds:.2g} s against UMAP's {umap_seconds:.2g} s",
            umap_seconds / medium_seconds,
            "times faster",
            minimum=2,
        )
        large_seconds, peak_mb = run_in_subprocess(_measure_fit, kind, 100_000)
        yield ResultRow(
            f"{kind}, n = 100,000: {large_seconds:.2g} s",
            large_seconds / medium_seconds,
            "times n = 10,000",
            maximum=15,
        )
        yield ResultRow(f"{kind}, n = 100,000: peak memory", peak_mb, "MB", maximum=2000)
    for name, sample_count, widths in (
        ("ten views of 2,000 × 100", 2000, (100,) * 10),
        ("three views of 100 × 50,000", 100, (50_000,) * 3),
    ):
        views = simulate_curved_groups(sample_count, widths)[0]
        yield ResultRow(name, measure_time(lambda views=views: GRABMDM().fit(views))[0], "s")
    for (kind, generate_views), n_clusters in zip(GENERATORS.items(), (3, 8)):
        yield _compare_landmarks_with_exact(kind, generate_views(5000), n_clusters, 5000, 2000)
    if data_directory:
        yield _compare_landmarks_with_exact(
            "mfeat", load_real_dataset(data_directory / "mfeat"), 10, 2000, 800
        )
