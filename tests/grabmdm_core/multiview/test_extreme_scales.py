"""Data at an extreme scale gives the result of the ordinary scale, or an InputError."""

import numpy as np
import pytest
from scipy import sparse

from grabmdm_core import (
    GRABMDM,
    DiffusionKernelRidge,
    GRABMDMClassifier,
    GRABMDMClustering,
    InputError,
    constants,
)
from grabmdm_core.insight.features import associated_features
from grabmdm_core.insight.markers import markers
from grabmdm_core.insight.sharing import shared_structure
from tests.conftest import simulate_grouped_views

(FIRST_VIEW, SECOND_VIEW), LABELS = simulate_grouped_views(np.random.default_rng(0), 60, 3, (4, 4))
BATCH = np.arange(60) // 30
COMPUTATIONS = {
    "embedding": lambda views: GRABMDM(2).fit_transform(views),
    "published": lambda views: GRABMDM(2, "published", landmarks=50).fit_transform(views),
    "not denoised": lambda views: GRABMDM(2, denoise=False).fit_transform(views),
    "batch": lambda views: GRABMDM(2).fit_transform(views, batch=BATCH),
    "clusters": lambda views: GRABMDMClustering(3).fit_predict(views),
    "classifier": lambda views: GRABMDMClassifier().fit(views, LABELS).predict_proba(views),
    "ridge": lambda views: DiffusionKernelRidge().fit(views[0], LABELS).predict(views[0]),
    "markers": lambda views: np.sort(markers(views, LABELS).table["effect size"]),
    "features": lambda views: associated_features(views, LABELS, "label").table["correlation"],
    "sharing": lambda views: shared_structure(views).found,
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", COMPUTATIONS)
def test_result_is_independent_of_scale(name):
    compute = COMPUTATIONS[name]
    for ordinary_scale, extreme_scales in [
        (1, [1e-99, 1e25, 1e80]),
        ([1e-3, 1, 100, 1e4], [[1e-200, 1, 100, 1e4]]),
    ]:
        expected = compute([FIRST_VIEW * ordinary_scale, SECOND_VIEW])
        for scale in extreme_scales:
            actual = compute([FIRST_VIEW * scale, SECOND_VIEW])
            np.testing.assert_allclose(actual, expected, atol=1e-3, err_msg=f"scale={scale}")


@pytest.mark.parametrize("name", COMPUTATIONS)
@pytest.mark.parametrize(("scale", "message"), [(1e-200, "minimum range"), (1e200, "not exceed")])
def test_unsupported_scale_raises(name, scale, message):
    with pytest.raises(InputError, match=message):
        COMPUTATIONS[name]([FIRST_VIEW * scale, SECOND_VIEW])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_unsupported_scale_of_target_or_sparse_view_raises(scale, monkeypatch):
    with pytest.raises(InputError, match=r"^y "):
        DiffusionKernelRidge().fit(FIRST_VIEW, LABELS * scale)
    monkeypatch.setattr(constants, "MAX_DENSE_VALUES", 10)
    with pytest.raises(InputError, match=r"^view 1 "):
        GRABMDM().fit([sparse.csr_array(FIRST_VIEW * scale), SECOND_VIEW])
