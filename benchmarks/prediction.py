"""Classifier accuracy against logistic regression, and pseudotime against known times."""

import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression

from benchmarks.measurement import ResultRow, load_real_dataset, measure_time
from benchmarks.real_datasets import CORE_DATASET_NAMES, draw_subsamples
from grabmdm_core import GRABMDM, Dataset, GRABMDMClassifier, read_views
from grabmdm_core.prediction import predict_target
from grabmdm_core.prediction.cross_validation import compute_baseline_features
from grabmdm_core.stats.study_design import StudyDesign


def _cross_validate(views, labels):
    """Return five-fold accuracies, with logistic regression at four C on the same features."""
    data = read_views(
        {f"view {view_index}": pd.DataFrame(view) for view_index, view in enumerate(views)}
    )
    is_correct = defaultdict(list)
    confidence = []
    design = StudyDesign(pd.DataFrame(index=data.ids), copy_codes=np.arange(len(data)))
    for training_rows, test_rows in design.split_folds(labels):
        model = GRABMDMClassifier().fit(data[training_rows], labels[training_rows])
        probabilities = model.predict_proba(data[test_rows])
        confidence += [*probabilities.max(axis=1)]
        predictor = model._predictor
        test_samples = predictor.pipeline.compute_features(
            model.embedding_.adjusted(data[test_rows]), np.arange(len(test_rows))
        )
        training_features, test_features = compute_baseline_features(predictor, test_samples)
        predicted = {"ours": model.classes_[probabilities.argmax(axis=1)]}
        for inverse_penalty in (0.01, 0.1, 1, 10):
            baseline = LogisticRegression(C=inverse_penalty, max_iter=500).fit(
                training_features, predictor.classes[predictor.targets.values.argmax(axis=1)]
            )
            predicted[f"C = {inverse_penalty}"] = baseline.predict(test_features)
        for name, classes in predicted.items():
            is_correct[name].extend(classes == labels[test_rows])
    return {name: np.mean(outcomes) for name, outcomes in is_correct.items()} | {
        "confidence": np.mean(confidence)
    }


def _hold_out_classes(views, labels):
    """Return the percentages of confident errors and of flags, for up to three unseen classes."""
    data = read_views({f"view {index}": view for index, view in enumerate(views)})
    data = Dataset(data.views, pd.DataFrame({"y": labels.astype(str)}, index=data.ids))
    rates = []
    for code in np.random.default_rng(0).permutation(labels.max() + 1)[:3]:
        training_data, unseen_data = (
            data[np.flatnonzero(mask)] for mask in (labels != code, labels == code)
        )
        with warnings.catch_warnings(action="ignore"):
            table = predict_target(training_data, "y", unseen_data, kind="classes")
        is_flagged = table["flag"] != ""
        rates.append([np.mean((table["confidence"] > 0.9) & ~is_flagged), is_flagged.mean()])
    return 100 * np.mean(rates, axis=0)


def _score_unseen_classes(subsamples):
    rates = {
        name: _hold_out_classes(views, labels)
        for name, (views, labels) in subsamples.items()
        if labels.max() > 1
    }
    rates[f"Mean of {len(rates)} sets"] = np.mean(list(rates.values()), axis=0)
    for name, (error_rate, flag_rate) in rates.items():
        measure = f"{name}, an unseen class ({flag_rate:.0f}% flagged): unflagged and above 0.9"
        yield ResultRow(measure, error_rate, "%")


def _score_holdout(directory):
    data = load_real_dataset(directory)
    holdout = read_views(sorted((directory / "holdout").glob("*.csv.gz")), like=data)
    true_labels = pd.read_csv(directory / "holdout" / "labels.csv", index_col=0).iloc[:, 0]
    seconds, predicted = measure_time(
        lambda: GRABMDMClassifier().fit(data, data.labels).predict(holdout)
    )
    accuracy = np.mean(predicted == true_labels[holdout.ids].to_numpy())
    return ResultRow(
        f"breast_tcga's holdout, without protein ({seconds:.2g} s)", accuracy, minimum=0.93
    )


def _score_pseudotimes(directory):
    for name in ("infant_gut_age", "coil_rotation"):
        data = load_real_dataset(directory / name)
        truth = data.metadata["truth"].to_numpy(float)
        # Rotation is periodic, so the truth is the angular distance from 0 degrees.
        truth = np.minimum(truth, 360 - truth) if name == "coil_rotation" else truth
        pseudotime = GRABMDM().fit(data).pseudotime(int(truth.argmin()))
        yield ResultRow(
            f"{name}: rank correlation of pseudotime and truth", spearmanr(pseudotime, truth)[0]
        )


def run_benchmark(data_directory):
    if data_directory is None:
        return
    yield _score_holdout(data_directory / "breast_tcga")
    yield from _score_pseudotimes(data_directory)
    subsamples = {
        name: (views, labels)
        for name, seed, views, labels in draw_subsamples(data_directory, CORE_DATASET_NAMES)
        if seed == 100
    }
    yield from _score_unseen_classes(subsamples)
    table = pd.DataFrame({name: _cross_validate(*pair) for name, pair in subsamples.items()}).T
    accuracies, confidence = table.pop("ours"), table.pop("confidence")
    for name, baseline_accuracies in table.iterrows():
        yield ResultRow(
            f"{name} (confidence {confidence[name]:.3f}; "
            f"logistic regression {baseline_accuracies.max():.3f})",
            accuracies[name],
        )
    yield ResultRow(
        f"Mean of {len(accuracies)} sets "
        "(logistic regression at its best C for each set is the target; "
        f"at its best C for all, {table.mean().max():.3f})",
        accuracies.mean(),
        minimum=round(table.max(axis=1).mean(), 3),
    )
    yield ResultRow(
        "Mean difference between confidence and accuracy",
        (confidence - accuracies).abs().mean(),
        maximum=0.05,
    )
