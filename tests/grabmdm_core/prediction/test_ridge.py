from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from grabmdm_core.prediction.ridge import RidgeTargets
from grabmdm_core.prediction.stacking import NumberStack


@pytest.mark.parametrize("feature_count", [5, 50])
@pytest.mark.parametrize("units", [np.arange(30), np.sqrt(np.arange(30)).astype(int)])
def test_scores_match_explicit_refits(rng, feature_count, units):
    features, values = rng.normal(3, 1, (30, feature_count)), rng.normal(size=(30, 2))
    solver = replace(NumberStack.solver, absolute_penalty=2.0)
    fit = solver.fit_features(features, RidgeTargets.from_units(values, units))
    expected = Ridge(2.0).fit(features, values).predict(features + 1) - values.mean(axis=0)
    np.testing.assert_allclose(fit.compute_scores(features + 1), expected, atol=1e-9)
    for unit in np.unique(units):
        rows = units != unit
        predictions = Ridge(2.0).fit(features[rows], values[rows]).predict(features[~rows])
        np.testing.assert_allclose(
            fit.held_out_scores[~rows], predictions - values[rows].mean(axis=0), atol=1e-9
        )


@pytest.mark.parametrize("units", [np.arange(60), np.sqrt(np.arange(60)).astype(int)])
def test_a_subsampled_search_fits_all_samples(rng, units):
    features, values = rng.normal(3, 1, (60, 40)), rng.normal(size=(60, 2))
    targets = RidgeTargets.from_units(values, units)
    solver = replace(NumberStack.solver, absolute_penalty=30.0)
    expected = solver.fit_features(features, targets)
    fit = replace(solver, search_sample_count=20).fit_features(features, targets)
    np.testing.assert_allclose(fit.coefficients, expected.coefficients, atol=1e-9)
    np.testing.assert_allclose(fit.held_out_scores, expected.held_out_scores, atol=1e-9)
