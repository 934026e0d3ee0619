"""The views' contributions, and the gain from combining them."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDMClustering
from grabmdm_core.clustering.metrics import compute_adjusted_rand_index
from grabmdm_core.insight.contributions import view_contributions
from tests.conftest import build_dataset, simulate_grouped_views


@pytest.mark.parametrize("class_counts", [(1, 1), (1, 3), (4, 3)])
def test_adjusted_rand_index_matches_scikit_learn(rng, class_counts):
    first, second = (rng.integers(count, size=50) for count in class_counts)
    assert compute_adjusted_rand_index(first, second) == pytest.approx(
        adjusted_rand_score(first, second)
    )


def test_equal_contributions_are_level(rng):
    views, labels = simulate_grouped_views(rng, 60, widths=(10, 10, 10), separation=12)
    data = build_dataset(views, label=labels)
    answer = view_contributions(data, GRABMDMClustering(2).fit(data), ablate=False)
    assert "are level" in answer.sentence and answer.verdict == "no"
    assert len(answer.details["comparison"]) == 4


def test_copies_do_not_make_noise_contribute(rng):
    views, labels = simulate_grouped_views(rng, 40, separation=12)
    views = [np.repeat(view, 4, axis=0) for view in (*views, rng.normal(size=(40, 10)))]
    data = build_dataset(views, label=np.repeat(labels, 4))
    answer = view_contributions(data, GRABMDMClustering(2).fit(data), ablate=False)
    assert answer.table["axis 1"][2] < 0.05 and answer.table["looks like noise"][2]
