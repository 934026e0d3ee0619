"""Scores of held-out predictions: accuracy and calibration for classes, and R² for numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, root_mean_squared_error

from grabmdm_core.datasets.annotations import encode_classes, format_class_name
from grabmdm_core.errors import format_list
from grabmdm_core.prediction.cross_validation import (
    LINEAR_RIDGE,
    LOGISTIC_REGRESSION,
    HeldOutPredictions,
)
from grabmdm_core.prediction.stacking import INTERVAL_LEVEL

CLASSIFIER_NAME, REGRESSOR_NAME = "GRAB-MDM classifier", "GRAB-MDM regressor"
_CONFIDENCE_BIN_EDGES = (0, 0.5, 0.7, 0.9, 0.97, 1)


@dataclass(frozen=True)
class ScoreSummary:
    """The scores of one cross-validation.

    Attributes
    ----------
    table : DataFrame
        One row for each model, the predictor first, with its scores and its number of samples.
    metric : str
        The column of `table` that decides the verdict.
    chance_score : float
        Its value for a guess.
    effect_exponent : int
        The metric's gain over chance is proportional to this power of a correlation.
    known, predicted : ndarray of shape (n_samples, n_outputs)
        One-hot classes, or one column of numbers.
    description : str
        The scores in words: a clause, then whole sentences.
    details, notes, numbers
        As in `Answer`.
    """

    table: pd.DataFrame
    metric: str
    chance_score: float
    effect_exponent: int
    known: np.ndarray
    predicted: np.ndarray
    description: str
    details: dict[str, pd.DataFrame]
    notes: list[str]
    numbers: dict[str, float]

    def convert_effect(self, effect: float) -> float:
        """Convert an effect to `metric`.

        Parameters
        ----------
        effect : float
            From 0 for chance to 1 for a perfect prediction. A larger value counts as 1.

        Returns
        -------
        float
        """
        return self.chance_score + (1 - self.chance_score) * min(effect, 1) ** self.effect_exponent


def summarise_classes(known: pd.Series, held_out: HeldOutPredictions) -> ScoreSummary:
    """Score predicted classes.

    Parameters
    ----------
    known : Series of shape (n_samples,)
    held_out : HeldOutPredictions

    Returns
    -------
    ScoreSummary
    """
    codes, classes = encode_classes(known)
    labels = pd.concat(
        [
            known.astype(object).rename("known"),
            held_out.table["prediction"].rename(CLASSIFIER_NAME),
            held_out.rivals,
        ],
        axis=1,
    ).map(format_class_name, na_action="ignore")
    is_correct = labels.eq(labels["known"], axis=0).astype(float).where(labels.notna())
    is_correct = is_correct.drop(columns="known")
    scores = pd.DataFrame(
        {
            "accuracy": is_correct.mean(),
            "balanced accuracy": is_correct.groupby(codes).mean().mean(),
            "samples": is_correct.count(),
        }
    )
    confidences = held_out.table["confidence"]
    bins = pd.DataFrame({"confidence": confidences, "right": is_correct[CLASSIFIER_NAME]}).groupby(
        pd.cut(confidences.to_numpy(), _CONFIDENCE_BIN_EDGES), observed=True
    )
    confusion = pd.crosstab(labels["known"].array, labels[CLASSIFIER_NAME].array)
    confusion = confusion.rename_axis(index="known", columns=CLASSIFIER_NAME)
    predicted = labels[[CLASSIFIER_NAME]].to_numpy() == np.array(classes, object)
    labels.insert(2, "confidence", confidences)
    labels.insert(3, "flag", held_out.table["flag"])
    notes = []
    if singletons := [name for name, size in zip(classes, np.bincount(codes)) if size == 1]:
        notes.append(
            f"With one sample, {format_list(singletons)} cannot be predicted when it is held out."
        )
    accuracy, balanced_accuracies = scores["accuracy"].iloc[0], scores["balanced accuracy"]
    return ScoreSummary(
        table=scores.reset_index(names="model"),
        metric="balanced accuracy",
        chance_score=1 / len(classes),
        effect_exponent=1,
        known=np.eye(len(classes))[codes],
        predicted=predicted.astype(float),
        description=(
            f"{accuracy:.0%} of held-out samples are right. The balanced accuracy is "
            f"{balanced_accuracies.iloc[0]:.2f}, against "
            f"{balanced_accuracies[LOGISTIC_REGRESSION]:.2f} for logistic regression and "
            f"{1 / len(classes):.2f} for guessing."
        ),
        details={
            "predictions": labels.reset_index(names="sample"),
            "confusion": confusion.reindex(index=classes, columns=classes, fill_value=0),
            "calibration": bins.mean().assign(samples=bins.size()).reset_index(drop=True),
        },
        notes=notes,
        numbers={"accuracy": float(accuracy)},
    )


def summarise_numbers(known: pd.Series, held_out: HeldOutPredictions) -> ScoreSummary:
    """Score predicted numbers and their intervals.

    Parameters
    ----------
    known : Series of shape (n_samples,)
    held_out : HeldOutPredictions

    Returns
    -------
    ScoreSummary
    """
    table = held_out.table.drop(columns="is_unlike").rename(columns={"prediction": REGRESSOR_NAME})
    models, rows = pd.concat([table[REGRESSOR_NAME], held_out.rivals], axis=1), {}
    for name, values in models.items():
        if (has_value := values.notna().to_numpy()).sum() > 1:
            pairs = known[has_value], values[has_value]
            rows[name] = r2_score(*pairs), root_mean_squared_error(*pairs), has_value.sum()
    scores = pd.DataFrame(list(rows.values()), list(rows), ["R²", "RMSE", "samples"])
    coverage = float(known.between(table["low"], table["high"]).mean())
    r_squared, error = scores.iloc[0, :2]
    predictions = pd.concat([known.rename("known"), table, held_out.rivals], axis=1)
    return ScoreSummary(
        table=scores.reset_index(names="model"),
        metric="R²",
        chance_score=0.0,
        effect_exponent=2,
        known=known.to_numpy()[:, None],
        predicted=table[[REGRESSOR_NAME]].to_numpy(),
        description=(
            f"R² is {r_squared:.2f} on held-out samples, against "
            f"{scores['R²'][LINEAR_RIDGE]:.2f} for linear ridge. The typical error (RMSE) is "
            f"{error:.3g}, and the {INTERVAL_LEVEL:.0%} intervals hold {coverage:.0%} of the known "
            "values."
        ),
        details={"predictions": predictions.reset_index(names="sample")},
        notes=[],
        numbers={"RMSE": float(error), "coverage": coverage},
    )
