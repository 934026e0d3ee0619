import numpy as np

from grabmdm_core.prediction.stacking import ClassStack, limit_confidences


def test_an_extrapolating_member_does_not_override_the_others():
    stack = ClassStack(np.ones(3), np.zeros(2), class_frequencies=np.full(2, 0.5))
    member_scores = np.array([[[0.4, -0.4]], [[0.4, -0.4]], [[-5.0, 5.0]]])
    np.testing.assert_allclose(stack.combine_scores(member_scores), [[0.3, -0.3]])


def test_only_confidences_above_the_limit_are_lowered():
    probabilities = np.array([[1, 0, 0], [0.7, 0.2, 0.1], [1 / 3] * 3])
    expected = [[0.8, 0.1, 0.1], *probabilities[1:]]
    np.testing.assert_allclose(limit_confidences(probabilities, 0.8), expected)
