"""The caution about stray samples, and the agreement of the descriptions with the layout."""

import numpy as np
import pytest

from grabmdm_core import GRABMDM, GRABMDMClustering, simulate
from grabmdm_core.clustering.separation import has_visible_gaps
from grabmdm_core.embedding.stray_samples import find_stray_samples


@pytest.mark.parametrize("scale", [1e-200, 1])
def test_isolated_samples_are_stray_but_a_rare_group_is_not(rng, scale):
    points = rng.normal(size=(300, 2))
    points[[7, 9], 1] = 30, -40
    points[20:24, 0] += 40
    assert {axis: rows.tolist() for axis, rows in find_stray_samples(scale * points).items()} == {
        1: [9, 7]
    }


@pytest.mark.parametrize("sample_count", [10, 30, 600])
def test_gaussian_coordinates_have_no_stray_samples(rng, sample_count):
    alarms = [bool(find_stray_samples(rng.normal(size=(sample_count, 2)))) for _ in range(200)]
    assert sum(alarms) <= 2 and not find_stray_samples(np.zeros((sample_count, 2)))


def test_a_layout_that_one_sample_dominates_is_not_praised(rng):
    signal = rng.normal(size=(120, 3))
    views = [signal + 0.1 * rng.normal(size=signal.shape) for _ in range(2)]
    for view in views:
        view[5] = 3.5
    sound, narrow = (
        GRABMDM(bandwidth="published", percentiles=0.5, c=c, n_components=2).fit(views)
        for c in (20, 0.7)
    )
    assert not sound.cautions_ and "stray" not in sound.layout_reason_
    assert any("stray sample" in caution for caution in narrow.cautions_)
    assert "stray" in narrow.layout_reason_


def test_one_layout_has_one_rating_for_every_dimension():
    data = simulate("clusters-gaussian", n=150, seed=2)
    first, *others = (
        GRABMDM(bandwidth="published", c=0.5, n_components=dimension).fit(data)
        for dimension in (1, 3, 20)
    )
    for model in others:
        np.testing.assert_allclose(model.layout_, first.layout_, atol=1e-5)
        assert model.layout_reason_ == first.layout_reason_


def test_gaps_are_claimed_only_if_the_layout_shows_them(rng):
    groups = np.arange(800) % 2
    noise = rng.normal(size=(800, 2))
    assert has_visible_gaps(noise + np.outer(groups, [9, 0]), groups)
    assert not has_visible_gaps(noise + np.outer(groups, [3.5, 0]), groups)
    clustering = GRABMDMClustering(3, GRABMDM(bandwidth="published", c=0.36)).fit(
        simulate("clusters-gaussian")
    )
    assert "some meet on the map" in clustering.reason_ and "gaps" not in clustering.reason_
