"""Simulated data sets with known answers: null scenarios and clear effects."""

import numpy as np
import pandas as pd

from grabmdm_core import Dataset

FEATURE_COUNTS = (60, 40, 30)
GROUP_SEPARATION = 6  # standard deviations between every two groups


def _draw_feature_counts(rng):
    return FEATURE_COUNTS[: rng.integers(2, 4)]


def _simulate_gaussian_noise(rng, sample_count):
    return [
        rng.normal(size=(sample_count, feature_count))
        for feature_count in _draw_feature_counts(rng)
    ]


def _embed_with_noise(rng, latent, feature_count):
    """Rotate `latent` randomly into the feature space and add unit-variance noise."""
    basis = np.linalg.qr(rng.normal(size=(feature_count, latent.shape[1])))[0]
    return latent @ basis.T + rng.normal(size=(len(latent), feature_count))


def _simulate_count_noise(rng, sample_count):
    """Return overdispersed counts whose means differ between features."""
    view_means = [
        rng.lognormal(1.5, 1, feature_count) for feature_count in _draw_feature_counts(rng)
    ]
    return [
        rng.poisson(means * rng.gamma(4, 1 / 4, (sample_count, len(means)))).astype(float)
        for means in view_means
    ]


def _simulate_independent_structure(rng, sample_count):
    """Return views whose latent factors or groups are independent of each other."""

    def draw_latent():
        if rng.random() < 0.5:
            return 4 * rng.normal(size=(sample_count, 2))
        return GROUP_SEPARATION / np.sqrt(2) * np.eye(3)[rng.integers(3, size=sample_count)]

    return [
        _embed_with_noise(rng, draw_latent(), feature_count)
        for feature_count in _draw_feature_counts(rng)
    ]


def _build_time_course_generator(shape):
    def simulate_views(rng, sample_count):
        """Features change synchronously in half of the draws, and with offsets in the rest."""
        time, offset_std = rng.random((sample_count, 1)), rng.choice([0, 0.2])
        return [
            shape(time - 0.5 - offset_std * rng.normal(size=feature_count))
            * rng.normal(size=feature_count)
            * 2
            + rng.uniform(0.3, 1) * rng.normal(size=(sample_count, feature_count))
            for feature_count in _draw_feature_counts(rng)
        ]

    return simulate_views


NOISE_GENERATORS = {
    "Gaussian noise": _simulate_gaussian_noise,
    "lognormal noise": lambda rng, sample_count: list(
        map(np.exp, _simulate_gaussian_noise(rng, sample_count))
    ),
    "count noise": _simulate_count_noise,
    "independent structure": _simulate_independent_structure,
}
TIME_COURSES = {
    "straight course": _build_time_course_generator(lambda time: time),
    "sigmoid course": _build_time_course_generator(lambda time: 1 / (1 + np.exp(-10 * time))),
    "rise and fall": _build_time_course_generator(lambda time: np.exp(-((time / 0.2) ** 2) / 2)),
}


def simulate_groups(rng, sample_count, is_joint=False):
    """Return 2 or 3 groups at GROUP_SEPARATION in each view, or jointly if `is_joint`."""
    feature_counts, group_count = _draw_feature_counts(rng), rng.integers(2, 4)
    labels = rng.permutation(sample_count) % group_count
    centres = (
        GROUP_SEPARATION
        / np.sqrt(2 * (len(feature_counts) if is_joint else 1))
        * np.eye(group_count)
    )
    return [
        _embed_with_noise(rng, centres[labels], feature_count) for feature_count in feature_counts
    ], labels


def add_swaps(rng, views, labels):
    """Swap 1 to 3 pairs of samples from different groups in one view, and return the pairs."""
    pair_count, view = rng.integers(1, 4), views[rng.integers(len(views))]
    pairs = np.transpose([np.flatnonzero(labels == group)[:pair_count] for group in (0, 1)])
    view[pairs.ravel()] = view[pairs[:, ::-1].ravel()]
    return pairs


def add_batch_effect(rng, views, in_all_views):
    """Shift batch 1 by about the noise level in the first or all views; return the batches."""
    batch = rng.permutation(len(views[0])) % 2
    for view in views if in_all_views else views[:1]:
        view[batch == 1] += rng.normal(size=view.shape[1])
    return batch


def build_dataset(rng, views, label=None, **annotations):
    """Return a Dataset with random annotations, and a random label if `label` is None."""
    sample_count = len(views[0])
    ids = pd.Index([f"s{row_index}" for row_index in range(sample_count)])
    metadata = {
        "label": rng.permutation(sample_count) % 2 if label is None else label,
        "plate": rng.choice(list("ABCD"), sample_count),
        "sex": rng.choice(list("FM"), sample_count),
        "age": rng.uniform(20, 80, sample_count),
    }
    tables = {
        f"view {view_number}": pd.DataFrame(view, ids).add_prefix("f")
        for view_number, view in enumerate(views, 1)
    }
    return Dataset(tables, pd.DataFrame(metadata | annotations, ids), label="label")
