"""Landmark selection for rare groups, and duplicate thinning."""

import numpy as np
import pytest

from grabmdm_core.preprocessing.landmarks import (
    compute_canonical_order,
    select_landmarks,
    thin_duplicate_rows,
)
from grabmdm_core.preprocessing.preparation import prepare_by_kind
from grabmdm_core.preprocessing.rare_groups import find_rare_groups


def select_rows(views, landmark_count):
    order = compute_canonical_order(views)
    preprocessors = [prepare_by_kind(view[order[::5]]).preprocessor for view in views]
    return select_landmarks(views, preprocessors, order, landmark_count)


@pytest.mark.parametrize("seed", range(4))
def test_rare_group_near_a_large_one_gets_extra_landmarks(seed):
    rng, labels = np.random.default_rng(seed), np.r_[np.full(100, 3), np.arange(9900) % 3]
    views = []
    for _ in range(2):
        centres = 2 * rng.normal(size=(4, 25))
        centres[3] = centres[0] + rng.choice([-0.85, 0.85], 25)
        views.append(centres[labels] + rng.normal(size=(len(labels), 25)))
    rows = select_rows(views, 2000)
    assert len(set(rows)) == 2000 and np.sum(labels[rows] == 3) >= 45
    permutation = rng.permutation(len(labels))
    permuted_rows = select_rows([view[permutation] for view in views], 2000)
    np.testing.assert_array_equal(permutation[permuted_rows], rows)


@pytest.mark.parametrize("feature_count", [2, 10, 60])
@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_unimodal_data_has_no_rare_group(rng, distribution, feature_count):
    assert not find_rare_groups(getattr(rng, distribution)(size=(6000, feature_count)), 0.03)


@pytest.mark.parametrize("landmark_count", [10, 100, 999])
def test_landmark_count_is_exact_if_every_group_is_rare(rng, landmark_count):
    labels = np.arange(1000) % 10
    views = [10 * np.eye(10)[labels] + rng.normal(size=(1000, 10)) for _ in range(2)]
    assert len(set(select_rows(views, landmark_count))) == landmark_count


def test_rows_that_differ_in_any_one_column_are_not_duplicates():
    views = [np.vstack([np.eye(8), np.zeros((3, 8))]), np.full((11, 2), np.nan)]
    assert thin_duplicate_rows(views, np.arange(11)).tolist() == list(range(9))
