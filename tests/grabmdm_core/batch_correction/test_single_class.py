"""Batches that hold only one class."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDMClustering


@pytest.mark.parametrize("single_class", range(3))
def test_batch_of_one_class_joins_that_class(rng, single_class):
    labels = np.r_[np.arange(60) % 3, np.full(24, single_class)]
    batch = (np.arange(84) >= 60).astype(int)
    views = [
        rng.normal(size=(3, 50))[labels] + rng.normal(size=(2, 50))[batch] + noise
        for noise in rng.normal(size=(2, 84, 50))
    ]
    clustering = GRABMDMClustering(3).fit(views, batch=batch)
    assert adjusted_rand_score(labels, clustering.labels_) == 1
    assert "batch 1 seems to hold one kind of sample" in " ".join(clustering.embedding_.cautions_)
