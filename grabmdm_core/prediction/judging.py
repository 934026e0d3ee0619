"""The answer to whether a target can be predicted, for classes and numbers alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from grabmdm_core.errors import format_list
from grabmdm_core.insight.answer import Answer, Verdict, decide_verdict, describe_subsample
from grabmdm_core.prediction.cross_validation import (
    cross_validate,
)
from grabmdm_core.prediction.scoring import summarise_classes, summarise_numbers
from grabmdm_core.prediction.significance import PredictionTest, run_prediction_test
from grabmdm_core.prediction.task import PredictionTask, Target, build_task

_MAX_DETECTABLE_EFFECT = 0.6  # if only a larger one would be found, a null result is inconclusive
_MIN_NOTED_ADJUSTED_FRACTION = 0.2
_MIN_NOTED_SCORE_GAP = 0.05


def judge_target(data: Any, target: Target, **options: Any) -> Answer:
    """Evaluate the prediction of classes or a number by five-fold cross-validation.

    The folds and the test follow the study design. The preparation, the batch adjustment and the
    map are refitted in each fold, so no step sees the test samples.

    Parameters
    ----------
    data, target, **options
        As in `predict_target`.

    Returns
    -------
    Answer
        The table scores the predictor, each view alone and the baselines: by accuracy and balanced
        accuracy, or by R² and RMSE. The details are ``"predictions"`` and, for classes,
        ``"confusion"`` (with the true classes in rows) and ``"calibration"``.
    """
    return judge_task(build_task(data, target, **options))


def judge_classifier(
    data: Any,
    label: str,
    settings: Mapping[str, Any] | None = None,
    batch: str | Sequence[str] | None = None,
) -> Answer:
    """Evaluate the prediction of classes, as `judge_target` does.

    Parameters
    ----------
    data : Dataset or views accepted by `GRABMDM.fit`
    label : str
        The annotation to predict.
    settings : mapping, optional
        Parameters of `GRABMDM`.
    batch : str or sequence of str, optional
        The annotations to adjust for.

    Returns
    -------
    Answer
    """
    return judge_target(data, label, kind="classes", settings=settings, batch=batch)


def judge_task(task: PredictionTask) -> Answer:
    """Implement `judge_target`.

    Parameters
    ----------
    task : PredictionTask

    Returns
    -------
    Answer
    """
    held_out = cross_validate(task, with_rivals=True)
    summarise = summarise_numbers if task.is_numeric else summarise_classes
    summary = summarise(task.target.iloc[held_out.rows], held_out)
    design = task.design.take(held_out.rows)
    adjustments = design.select_adjustments()
    test = run_prediction_test(summary.known, summary.predicted, design)
    verdict = decide_verdict(test.p_value, test.min_detectable_effect <= _MAX_DETECTABLE_EFFECT)
    scores = summary.table.set_index("model")[summary.metric]
    if verdict == "yes" and scores.iloc[0] <= summary.chance_score:
        verdict = "inconclusive"
    adjustment_names, is_confounded = format_list(adjustments), False
    if verdict != "yes" and adjustments.shape[1]:
        plain_design = replace(design, batches=(), covariates=())
        unadjusted = run_prediction_test(summary.known, summary.predicted, plain_design)
        is_confounded = test.adjusted_fraction >= _MIN_NOTED_ADJUSTED_FRACTION and (
            decide_verdict(unadjusted.p_value) == "yes"
        )
    min_score = summary.convert_effect(test.min_detectable_effect)
    if is_confounded:
        verdict = "inconclusive"
        conclusion = f"Cannot tell whether {task.name} is predicted, or only {adjustment_names}"
    else:
        conclusion = _describe_verdict(task.name, verdict, test)
    sentence = f"{conclusion}: {summary.description}"
    if verdict != "yes" and test.min_detectable_effect < 1 and not is_confounded:
        sentence += f" The least {summary.metric} that would be found is about {min_score:.2f}."
    notes = [
        *describe_subsample(len(held_out.rows), len(task.distinct_rows)),
        *task.design.list_notes(),
        *summary.notes,
    ]
    if test.adjusted_fraction >= _MIN_NOTED_ADJUSTED_FRACTION:
        notes.append(
            f"{test.adjusted_fraction:.0%} of the variation in {task.name} goes with "
            f"{adjustment_names}. The verdict allows for that, but the scores do not."
        )
    complete_scores = scores[summary.table["samples"].to_numpy() == len(held_out.rows)]
    if verdict == "yes" and complete_scores.max() > scores.iloc[0] + _MIN_NOTED_SCORE_GAP:
        notes.append(
            f"On these folds, {complete_scores.idxmax()} has a higher {summary.metric}: "
            f"{complete_scores.max():.2f}."
        )
    if flagged_count := int(held_out.table["is_unlike"].sum()):
        notes.append(
            f"Flagged as unlike the training data: {flagged_count:,} of the "
            f"{len(held_out.rows):,} held-out samples."
        )
    return Answer(
        sentence=sentence,
        table=summary.table,
        verdict=verdict,
        details=summary.details,
        notes=notes,
        numbers={
            summary.metric: float(scores.iloc[0]),
            "p-value": test.p_value,
            f"least detectable {summary.metric}": min_score,
            **summary.numbers,
        },
        next_steps=("adjust for batch",) if is_confounded and design.batches else (),
    )


def _describe_verdict(name: str, verdict: Verdict, test: PredictionTest) -> str:
    if verdict == "yes":
        return f"Yes, {name} can be predicted"
    if verdict == "no":
        return f"No, {name} is not predicted clearly better than by guessing"
    if test.min_detectable_effect >= 1:
        return f"Too few independent samples to tell whether {name} can be predicted"
    return f"Cannot tell whether {name} can be predicted"
