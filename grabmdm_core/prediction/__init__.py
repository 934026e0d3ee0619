"""Prediction of classes and numbers, and its evaluation by cross-validation."""

from grabmdm_core.prediction.judging import judge_target
from grabmdm_core.prediction.predicting import predict_target

__all__ = ["judge_target", "predict_target"]
