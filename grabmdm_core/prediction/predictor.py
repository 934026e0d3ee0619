"""`TargetPredictor`: the one model behind every prediction of classes or numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.datasets.annotations import encode_classes, format_class_name
from grabmdm_core.numerics.distances import (
    oversample_rare_classes,
    select_spaced_indices,
    split_row_blocks,
)
from grabmdm_core.prediction.features import FeaturePipeline, SampleFeatures
from grabmdm_core.prediction.members import Member, fit_diffusion_member, list_member_jobs
from grabmdm_core.prediction.novelty import FLAGGED_DISCOUNT, Flag, NoveltyDetector
from grabmdm_core.prediction.ridge import RidgeTargets
from grabmdm_core.prediction.stacking import ClassStack, NumberStack, Stack, limit_confidences
from grabmdm_core.prediction.task import PredictionTask
from grabmdm_core.preprocessing.landmarks import compute_canonical_order
from grabmdm_core.progress import map_parallel, map_sequential
from grabmdm_core.validation.views import ValidatedViews, align_to_fitted_views

NO_VALUES = "no values"
_MAX_TRAINING_SAMPLES = 2500
_MAX_DIFFUSION_VALUES = 20_000_000  # the size of the diffusion-maps kernel's input matrix
_MAX_REFERENCE_SAMPLES = 400  # that a new sample's distances are measured to
_MIN_SUBSAMPLED_CLASS_SIZE = 20  # subsampling retains at least this many samples of a class
_COMPLETE_VIEW_FRACTION = 0.8  # a sample with a larger fraction of the views counts as complete
_MIN_CALIBRATION_SAMPLES_PER_MEMBER = 10
# A named new batch whose scores vary less than this fraction of the training samples' may consist
# of one class, which its correction would remove.
_MIN_BATCH_VARIANCE_RATIO = 0.5


def subsample_rows(
    rows: np.ndarray, class_codes: np.ndarray, max_count: int, min_class_size: int
) -> np.ndarray:
    """Select evenly spaced entries of `rows`, and more of any class that would be rare.

    Parameters
    ----------
    rows : int ndarray of shape (n_rows,)
    class_codes : int ndarray of shape (n_samples,)
        Non-negative at `rows`.
    max_count, min_class_size : int

    Returns
    -------
    int ndarray
        In the order of `rows`.
    """
    indices = select_spaced_indices(len(rows), max_count)
    return rows[oversample_rare_classes(indices, class_codes[rows], min_class_size)]


@dataclass(frozen=True)
class Predictions:
    """A predictor's results for some samples.

    Attributes
    ----------
    outputs : ndarray of shape (n_samples, n_classes) or (n_samples, 3)
        Class probabilities, or the prediction and the limits of its interval.
    flags : object ndarray of shape (n_samples,)
        The reasons to doubt each prediction, or "".
    is_unlike : boolean ndarray of shape (n_samples,)
        Whether a flag has lowered the confidence, or widened the interval.
    scores : ndarray of shape (n_samples, n_outputs)
        The weighted sum of the members' scores.
    score_variances : ndarray of shape (n_samples,)
        The variance of such scores among held-out training samples.
    """

    outputs: np.ndarray
    flags: np.ndarray
    is_unlike: np.ndarray
    scores: np.ndarray
    score_variances: np.ndarray


@dataclass(frozen=True)
class TargetPredictor:
    """An ensemble of ridge regressions, with one calibration for each subset of the views.

    The members are fitted once. A subset of the views needs only new weights, which are fitted on
    the members' held-out scores.

    Attributes
    ----------
    pipeline : FeaturePipeline
    members : sequence of Member
    detector : NoveltyDetector
    samples : SampleFeatures
        The training samples.
    targets : RidgeTargets
    classes : Index or None
        None for a number.
    log_offset, from_embedding
        As in `PredictionTask`.
    """

    pipeline: FeaturePipeline
    members: Sequence[Member]
    detector: NoveltyDetector
    samples: SampleFeatures
    targets: RidgeTargets
    classes: pd.Index | None
    log_offset: float | None
    from_embedding: bool
    _stacks: dict[bytes, tuple[np.ndarray, Stack, float]] = field(
        default_factory=dict, compare=False, repr=False
    )

    @classmethod
    def fit(cls, task: PredictionTask) -> "TargetPredictor":
        """Fit the preparation and the map on all samples, and the members on those with a target.

        Parameters
        ----------
        task : PredictionTask

        Returns
        -------
        TargetPredictor
        """
        pipeline = FeaturePipeline.fit(task.views, task.embedding, task.batch_table, task.target)
        views = pipeline.model.adjusted(task.views, task.batch_table)
        order = compute_canonical_order(list(task.views.arrays.values()))
        known_rows, codes = order[np.isin(order, task.distinct_rows)], task.class_codes
        rows = subsample_rows(known_rows, codes, _MAX_TRAINING_SAMPLES, _MIN_SUBSAMPLED_CLASS_SIZE)
        samples, classes = pipeline.compute_features(views, rows, are_fitted=True), None
        if task.is_numeric:
            values = task.target.to_numpy(float)[:, None]
            if task.log_offset is not None:
                values = np.log(values + task.log_offset)
            training_values = values[rows]
        else:
            training_codes, classes = pd.factorize(task.target.iloc[rows], sort=True)
            training_values = np.eye(len(classes))[training_codes]
        targets = RidgeTargets.from_units(training_values, task.assign_calibration_units(rows))
        solver = NumberStack.solver if task.is_numeric else ClassStack.solver
        from_embedding = task.from_embedding and bool(samples.coordinates.shape[1])
        jobs = list_member_jobs(samples, targets, solver, from_embedding)
        members = map_parallel(lambda job: job(), jobs, "Fitting the predictor")
        if task.is_numeric:
            other_rows, additional_data = np.setdiff1d(known_rows, rows), None
            max_count = _MAX_DIFFUSION_VALUES // task.views.count_features() - len(rows)
            if len(other_rows) and max_count > 0:
                other_rows = other_rows[select_spaced_indices(len(other_rows), max_count)]
                other_samples = pipeline.compute_features(views, other_rows, are_fitted=True)
                additional_data = other_samples, values[other_rows]
            members.append(
                fit_diffusion_member(samples, targets, solver, from_embedding, additional_data)
            )
        reference_rows = subsample_rows(
            np.arange(len(rows)), codes[rows], _MAX_REFERENCE_SAMPLES, min_class_size=5
        )
        return cls(
            pipeline=pipeline,
            members=members,
            detector=NoveltyDetector.fit(
                list(pipeline.prepared_views), samples, targets, reference_rows, task.is_numeric
            ),
            samples=samples,
            targets=targets,
            classes=classes,
            log_offset=task.log_offset,
            from_embedding=from_embedding,
        )

    def _get_stack(self, view_mask: np.ndarray) -> tuple[np.ndarray, Stack, float]:
        """Return the usable members' indices, their stack, and the variance of its scores."""
        key = view_mask.tobytes()
        if key in self._stacks:
            return self._stacks[key]
        uses_joint_members = view_mask.mean() > (
            0 if self.from_embedding else _COMPLETE_VIEW_FRACTION
        )
        is_usable = [
            uses_joint_members if member.view_index is None else view_mask[member.view_index]
            for member in self.members
        ]
        indices = np.flatnonzero(is_usable)
        scores = np.zeros((len(indices), *self.targets.values.shape))
        for position, index in enumerate(indices.tolist()):
            scores[position] = self.members[index].fit.held_out_scores
        # Calibrate on the samples that have most of these views, which is all of them if possible.
        overlaps = self.samples.present_mask[:, view_mask].sum(axis=1)
        min_count = min(len(overlaps), _MIN_CALIBRATION_SAMPLES_PER_MEMBER * max(len(indices), 1))
        rows = overlaps >= np.sort(overlaps)[-min_count]
        stack_class = NumberStack if self.classes is None else ClassStack
        stack = stack_class.fit(scores, self.targets, rows)
        variance = stack.combine_scores(scores[:, rows]).var(axis=0).sum()
        self._stacks[key] = indices, stack, float(variance)
        return self._stacks[key]

    def compute_member_scores(self, samples: SampleFeatures) -> np.ndarray:
        """Compute every member's scores.

        Parameters
        ----------
        samples : SampleFeatures

        Returns
        -------
        ndarray of shape (n_members, n_samples, n_outputs)
        """
        return np.array([member.compute_scores(samples) for member in self.members])

    def combine_scores(
        self, member_scores: np.ndarray, present_mask: np.ndarray, flags: Sequence[Flag] = ()
    ) -> Predictions:
        """Weight and calibrate the members' scores, according to each sample's views.

        Parameters
        ----------
        member_scores : ndarray of shape (n_members, n_samples, n_outputs)
        present_mask : boolean ndarray of shape (n_samples, n_views)
            The views to use.
        flags : sequence of Flag, default=()

        Returns
        -------
        Predictions
        """
        sample_count = len(present_mask)
        outputs = np.empty((sample_count, 3 if self.classes is None else len(self.classes)))
        scores, variances = np.empty(member_scores.shape[1:]), np.empty(sample_count)
        discounts = np.max([np.zeros(sample_count), *(flag.discounts for flag in flags)], axis=0)
        view_masks, mask_indices = np.unique(present_mask, axis=0, return_inverse=True)
        for mask_index, view_mask in enumerate(view_masks):
            rows = mask_indices.ravel() == mask_index
            indices, stack, variances[rows] = self._get_stack(view_mask)
            scores[rows] = stack.combine_scores(member_scores[:, rows][indices])
            outputs[rows] = stack.compute_outputs(scores[rows], discounts[rows])
        if self.classes is not None:
            for flag in flags:
                outputs = limit_confidences(outputs, flag.max_confidences)
        reasons = zip(*(flag.reasons for flag in flags), [""] * sample_count)
        texts = np.array(["; ".join(filter(None, row)) for row in reasons], object)
        is_unlike = discounts > FLAGGED_DISCOUNT
        texts[~present_mask.any(axis=1)] = NO_VALUES
        return Predictions(self.restore_units(outputs), texts, is_unlike, scores, variances)

    def restore_units(self, values: np.ndarray) -> np.ndarray:
        """Invert the target's log transform, if there is one.

        Parameters
        ----------
        values : ndarray

        Returns
        -------
        ndarray
        """
        if self.log_offset is None:
            return values
        return np.exp(np.minimum(values, 700)) - self.log_offset

    def predict_views(self, views: Any, batch: Any = None) -> Predictions:
        """Predict any samples. Only the samples of a named new batch affect each other.

        Parameters
        ----------
        views : Dataset or views accepted by `GRABMDM.transform`
        batch : str, list of str, array-like or DataFrame, optional
            As in `GRABMDM.adjusted`.

        Returns
        -------
        Predictions
        """
        views = align_to_fitted_views(views, self.pipeline.fitted_views)
        batch_table = self.pipeline.parse_batches(views, batch)
        doubts = np.full(len(views.ids), "", object)
        predictions = self._predict_adjusted(views, None if batch is None else batch_table, doubts)
        for column in batch_table:
            if self.pipeline.model.batch_kinds_.get(column) != "batches":
                continue
            codes, names = encode_classes(batch_table[column])
            known_names = encode_classes(self.pipeline.batch_table[column])[1]
            for code, name in enumerate(names):
                rows = codes == code
                if name not in known_names and (
                    predictions.scores[rows].var(axis=0, ddof=1).sum()
                    < _MIN_BATCH_VARIANCE_RATIO * predictions.score_variances[rows].mean()
                ):
                    doubts[rows] = f"its new {column} is too uniform to be adjusted for"
                    unknown_batches = batch_table[column].astype(object).mask(rows)
                    batch_table = batch_table.assign(**{column: unknown_batches})
        if doubts.astype(bool).any():
            return self._predict_adjusted(views, batch_table, doubts)
        return predictions

    def _predict_adjusted(
        self, views: ValidatedViews, batch_table: pd.DataFrame | None, doubts: np.ndarray
    ) -> Predictions:
        """Predict in blocks of rows. `doubts` holds an additional flag for each sample, or ""."""
        adjusted_views = self.pipeline.model.adjusted(views, batch_table)
        all_rows = np.arange(len(views.ids))

        def predict_block(block: slice) -> Predictions:
            samples = self.pipeline.compute_features(adjusted_views, all_rows[block])
            flags = self.detector.list_flags(samples)
            flags.append(Flag.from_ratios(1.5 * doubts[block].astype(bool), doubts[block]))
            scores = self.compute_member_scores(samples)
            return self.combine_scores(scores, samples.present_mask, flags)

        blocks = split_row_blocks(len(all_rows), max(len(self.samples) // 4, 100))
        parts = [
            vars(part).values() for part in map_sequential(predict_block, blocks, "Predicting")
        ]
        return Predictions(*map(np.concatenate, zip(*parts)))

    def build_table(self, predictions: Predictions, ids: pd.Index) -> pd.DataFrame:
        """Tabulate predictions.

        Parameters
        ----------
        predictions : Predictions
        ids : Index of shape (n_samples,)

        Returns
        -------
        DataFrame
            The columns prediction; low and high, or confidence and "chance of" each class; flag;
            and is_unlike. A sample without any value has only a flag.
        """
        outputs = predictions.outputs
        if self.classes is None:
            table = pd.DataFrame(outputs, ids, ["prediction", "low", "high"])
        else:
            names = [f"chance of {format_class_name(value)}" for value in self.classes]
            table = pd.DataFrame(outputs, ids, names)
            table.insert(0, "prediction", self.classes.to_numpy()[outputs.argmax(axis=1)])
            table.insert(1, "confidence", outputs.max(axis=1))
        has_values = np.broadcast_to((predictions.flags != NO_VALUES)[:, None], table.shape)
        return table.where(has_values).assign(
            flag=predictions.flags, is_unlike=predictions.is_unlike
        )
