import numpy as np
import pandas as pd
import pytest

from grabmdm_core.prediction.significance import run_prediction_test
from grabmdm_core.stats.study_design import StudyDesign


@pytest.mark.parametrize("is_serial", [False, True])
@pytest.mark.parametrize(("unit_count", "is_significant"), [(8, False), (10, True)])
def test_a_perfect_prediction_needs_ten_units(is_serial, unit_count, is_significant):
    """The least two-sided p-values are 2 / 70 and 2 / 252."""
    units = np.repeat(np.arange(unit_count), 20)
    options = {"correlation_length": 10.0} if is_serial else {"subject": "cage"}
    design = StudyDesign(pd.DataFrame({"cage": units}), np.arange(len(units)), **options)
    known = np.eye(2)[units % 2]
    assert (run_prediction_test(known, known, design).p_value <= 0.025) == is_significant


def test_irregular_runs_that_follow_time_are_not_significant():
    lengths = [40, 4] * 3 + [4, 40] * 3
    known = np.eye(2)[np.repeat(np.arange(12) % 2, lengths)]
    rows = np.arange(len(known))
    design = StudyDesign(pd.DataFrame(index=rows), rows, correlation_length=30.0)
    predicted = np.eye(2)[2 * rows // len(rows)]
    assert run_prediction_test(known, predicted, design).p_value > 0.05
