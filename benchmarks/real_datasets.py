"""The labelled real data sets, and the subsamples on which every method is evaluated."""

import numpy as np
import pandas as pd

# The sets that the peers' recorded scores cover.
CORE_DATASET_NAMES = [
    "breast_tcga", "cll_ighv", "gas_drift", "gut_gastrectomy", "hydraulic", "leaves100", "mfeat",
    "nci60", "nutrimouse", "olive_oil_ftir", "pbmc_citeseq_counts", "prokaryotic",
    "room_occupancy", "rosmap", "scicar_a549", "scmt", "snareseq", "three_sources",
]  # fmt: skip
ADDITIONAL_DATASET_NAMES = [
    "cbmc_citeseq", "gut_ibd", "msrc_v1", "patchseq_m1", "qepas_gc", "scgem", "sleep_eeg",
    "tcga_acc", "watch_exercise", "webkb", "wikipedia",
]  # fmt: skip
DATASET_NAMES = sorted(CORE_DATASET_NAMES + ADDITIONAL_DATASET_NAMES)
HALVES = DATASET_NAMES[::2], DATASET_NAMES[1::2]
_MAX_SAMPLES, _MIN_SAMPLES_PER_CLASS = 1000, 16
_SEEDS = (100, 101, 102)


def draw_subsamples(directory, names=DATASET_NAMES):
    """Yield (name, seed, views, class codes): a small set whole, a large one in 3 subsamples.

    The views are DataFrames, because spectra are recognised by their column headings.
    """
    for name in names:
        labels = pd.read_csv(directory / name / "labels.csv", index_col=0).iloc[:, 0]
        views = [
            pd.read_csv(path, index_col=0).reindex(labels.index).astype(float)
            for path in sorted((directory / name).glob("*.csv.gz"))
        ]
        subsample_size = max(_MAX_SAMPLES, _MIN_SAMPLES_PER_CLASS * labels.nunique())
        for seed in _SEEDS if len(labels) > subsample_size else _SEEDS[:1]:
            rows = np.sort(np.random.default_rng(seed).permutation(len(labels))[:subsample_size])
            yield name, seed, select_rows(views, rows), pd.factorize(labels.iloc[rows])[0]


def select_rows(views, rows):
    """Return the rows of each view at the indices `rows`, with a fresh integer index."""
    return [view.iloc[rows].reset_index(drop=True) for view in views]
