"""The public estimators and answers give the numbers that were saved for them."""

import numpy as np

from tests.numerical_baselines import BASELINE_PATH, compute_baselines

RELATIVE_TOLERANCE = 1e-3  # of an array's largest value; the eigensolver works in float32


def test_results_equal_the_saved_baselines():
    results = compute_baselines()
    with np.load(BASELINE_PATH) as baselines:
        assert results.keys() == set(baselines)
        for name, actual in results.items():
            if name.endswith("layout"):  # t-SNE amplifies the rounding errors of each processor
                continue
            expected = baselines[name]
            tolerance = RELATIVE_TOLERANCE * np.abs(np.nan_to_num(expected)).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=name)
