"""scikit-learn's conventions, and atomic fitting, for every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from grabmdm_core import (
    GRABMDM,
    DiffusionKernelRidge,
    GRABMDMClassifier,
    GRABMDMClustering,
    InputError,
)
from grabmdm_core.progress import reporting
from tests.conftest import build_dataset, simulate_grouped_views

ARRAYS, LABELS = simulate_grouped_views(np.random.default_rng(0), 40, 2, (5, 7))
VIEWS = build_dataset(ARRAYS).views
TABLE = pd.concat(VIEWS, axis=1)
MULTI_VIEW_ESTIMATORS = [GRABMDM, GRABMDMClustering, GRABMDMClassifier]


def raise_interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("estimator_class", [*MULTI_VIEW_ESTIMATORS, DiffusionKernelRidge])
def test_failed_or_interrupted_fit_changes_nothing(estimator_class):
    estimator = estimator_class()
    with reporting(raise_interrupt), pytest.raises(KeyboardInterrupt):
        estimator.fit(TABLE + np.random.default_rng(1).normal(size=TABLE.shape), LABELS)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)
    assert estimator.fit(TABLE, LABELS) is estimator
    expected_state = pickle.dumps(estimator)
    with pytest.raises(InputError):
        estimator.fit(TABLE.iloc[:1, 1:], LABELS[:1])
    with reporting(raise_interrupt), pytest.raises(KeyboardInterrupt):
        estimator.fit(TABLE.iloc[2:, 1:] ** 3, LABELS[2:])
    assert pickle.dumps(estimator) == expected_state


def test_set_output_keeps_sample_ids():
    model = clone(GRABMDM(2).set_output(transform="pandas"))
    output = model.fit_transform(VIEWS)
    assert output.index.equals(TABLE.index) and list(output) == ["axis 1", "axis 2"]
    assert list(model.transform({"view 2": VIEWS["view 2"][3:5]}).index) == ["s3", "s4"]
    with config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(GRABMDM(2).fit_transform(VIEWS), output)
        assert isinstance(model.set_output(transform="default").transform(VIEWS), np.ndarray)


def test_views_is_accepted_as_keyword():
    model = GRABMDM(2)
    np.testing.assert_array_equal(model.fit_transform(views=VIEWS), model.fit_transform(VIEWS))
    assert model.transform(views=VIEWS).shape == (40, 2)
    assert GRABMDMClustering(2).fit_predict(views=VIEWS).shape == (40,)
    assert GRABMDMClassifier().fit(views=VIEWS, y=LABELS).score(views=VIEWS, y=LABELS) > 0.9


@pytest.mark.parametrize("estimator_class", [GRABMDMClustering, GRABMDMClassifier])
def test_nested_parameters_work_with_default_embedding(estimator_class):
    grid = {"embedding__neighbours": [5, 9]}
    search = GridSearchCV(estimator_class(), grid, scoring="adjusted_rand_score", cv=2)
    search.fit(TABLE, LABELS)
    expected = search.best_params_["embedding__neighbours"]
    assert search.best_estimator_.embedding_.neighbours == expected
    assert search.estimator.embedding is None


@pytest.mark.parametrize("estimator_class", MULTI_VIEW_ESTIMATORS)
def test_feature_count_and_tags(estimator_class):
    estimator = estimator_class()
    assert not hasattr(estimator, "n_features_in_")
    assert estimator.fit(TABLE, LABELS).n_features_in_ == 12
    assert get_tags(estimator).input_tags.allow_nan
