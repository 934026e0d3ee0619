"""The study design, which alone decides how samples are permuted, resampled and folded."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.ndimage import distance_transform_edt
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.stats.permutations import (
    CircularShiftSampler,
    PermutationSampler,
    SubjectSampler,
)

ROW_ORDER = "(row order)"  # the value of `time` if the rows are in order of time
_SERIAL_BLOCK_COUNT = 20  # contiguous blocks that stand for the independent units of a series
_MAX_COVARIATE_BINS = 8

Fold = tuple[np.ndarray, np.ndarray]  # the row indices for training and for testing


@dataclass(frozen=True)
class DesignChoices:
    """The parts of a study design that are set, instead of inferred.

    Attributes
    ----------
    infers_subject : bool
        False if the user has declared that there are no subjects.
    batches : tuple of str
        Annotations that are known to be batches, such as those that were adjusted for.
    covariates : tuple of str or None
        Annotations that every test conditions on. If None, batches are detected instead.
    time : str or None
        An annotation, `ROW_ORDER`, "" for no time, or None to infer it.
    signal_names : tuple of str
        Annotations that are known to be no batch, such as a simulation's true coordinates.
    """

    infers_subject: bool = True
    batches: tuple[str, ...] = ()
    covariates: tuple[str, ...] | None = None
    time: str | None = None
    signal_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class StudyDesign:
    """How the samples of a study depend on each other.

    `grabmdm_core.insight.design_inference.resolve_study_design` infers it.

    Attributes
    ----------
    annotations : DataFrame of shape (n_samples, n_annotations)
    copy_codes : int ndarray of shape (n_samples,)
        Equal for samples that are exact copies.
    label : str or None
        The annotation of known classes.
    subject : str or None
        The annotation that identifies repeated samples of one unit.
    batches, covariates : tuple of str
        The annotations that tests condition on: detected or adjusted for, and chosen by the user.
    time : str or None
        An annotation, or `ROW_ORDER`.
    time_values : ndarray of shape (n_samples,) or None
        Numbers that increase with `time`. NaN where it is unknown.
    correlation_length : float
        For a series, the integrated autocorrelation time in samples, at least 1. Otherwise 0.
    signal_names : tuple of str
        As in `DesignChoices`.
    """

    annotations: pd.DataFrame
    copy_codes: np.ndarray
    label: str | None = None
    subject: str | None = None
    batches: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    time: str | None = None
    time_values: np.ndarray | None = field(default=None, repr=False)
    correlation_length: float = 0.0
    signal_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.copy_codes)

    def take(self, rows: np.ndarray) -> "StudyDesign":
        """Return the design of a subset of the samples.

        The correlation length of a series shrinks if the subset thins it.

        Parameters
        ----------
        rows : int ndarray of shape (n_rows,)

        Returns
        -------
        StudyDesign
        """
        correlation_length = self.correlation_length
        if self.is_serial and len(rows) > 1:
            steps = np.diff(np.sort(self.time_ranks[rows]))
            mean_step = np.minimum(steps, correlation_length).mean()
            correlation_length = max(correlation_length / max(mean_step, 1), 1)
        return replace(
            self,
            correlation_length=correlation_length,
            annotations=self.annotations.iloc[rows],
            copy_codes=self.copy_codes[rows],
            time_values=None if self.time_values is None else self.time_values[rows],
        )

    @property
    def distinct_mask(self) -> np.ndarray:
        """A mask of shape (n_samples,) that keeps the first of each set of exact copies."""
        return ~pd.Series(self.copy_codes).duplicated().to_numpy()

    @property
    def is_serial(self) -> bool:
        """Whether the samples form one series, in which neighbours in time are correlated."""
        return self.correlation_length > 0

    @property
    def is_longitudinal(self) -> bool:
        """Whether each subject was sampled at several known times."""
        return self.subject is not None and self.time is not None

    @property
    def time_ranks(self) -> np.ndarray:
        """Each sample's index in order of time, or its row index if there is no time."""
        if self.time_values is None:
            return np.arange(len(self))
        return np.argsort(np.argsort(self.time_values, kind="stable"))

    @property
    def subject_codes(self) -> np.ndarray | None:
        """Codes from 0 that are equal within a subject and among copies; None if all differ."""
        codes = np.unique(self.copy_codes, return_inverse=True)[1]
        if self.subject is not None:
            subjects = pd.factorize(self.annotations[self.subject], sort=True)[0]
            subjects = np.where(subjects < 0, len(codes) + codes, subjects)
            codes = np.unique(
                subjects[self.distinct_mask][pd.factorize(codes)[0]], return_inverse=True
            )[1]
        return codes if codes.max(initial=-1) + 1 < len(codes) else None

    @property
    def unit_codes(self) -> np.ndarray | None:
        """Codes of the nearly independent units: subjects, or contiguous blocks of a series."""
        if not self.is_serial:
            return self.subject_codes
        block_count = int(np.clip(len(self) / self.correlation_length, 5, _SERIAL_BLOCK_COUNT))
        return self.time_ranks * block_count // len(self)

    def select_adjustments(self, target: str | None = None) -> pd.DataFrame:
        """Return the batches and covariates that a test of `target` conditions on.

        Parameters
        ----------
        target : str or None, default=None
            The name of the tested annotation, which is omitted.

        Returns
        -------
        DataFrame of shape (n_samples, n_adjustments)
        """
        names = dict.fromkeys((*self.batches, *self.covariates))
        return self.annotations[[name for name in names if name not in (target, self.subject)]]

    def encode_strata(self, target: str | None = None) -> np.ndarray:
        """Encode the batches and covariates, within which samples are exchangeable.

        Numbers with many values are cut at their quantiles.

        Parameters
        ----------
        target : str or None, default=None
            As in `select_adjustments`.

        Returns
        -------
        int ndarray of shape (n_samples, 1 + n_adjustments)
        """
        bin_count = int(np.clip(len(self) // 10, 2, _MAX_COVARIATE_BINS))
        columns = [np.zeros(len(self), int)]
        for name, values in self.select_adjustments(target).items():
            is_batch_code = name in self.batches and values.nunique() <= len(self) / 3
            is_number = pd.api.types.is_numeric_dtype(values) and not is_batch_code
            if is_number and values.nunique() > bin_count:
                values = np.ceil(values.rank(pct=True) * bin_count)
            columns.append(pd.factorize(values)[0])
        return np.column_stack(columns)

    def is_constant_within_subjects(self, values: pd.Series | np.ndarray) -> bool:
        """Test whether no subject has two different values.

        Parameters
        ----------
        values : array-like of shape (n_samples,)

        Returns
        -------
        bool
        """
        subjects = self.subject_codes
        return (
            subjects is None or pd.Series(np.asarray(values)).groupby(subjects).nunique().max() <= 1
        )

    def create_sampler(self, strata: np.ndarray | None = None) -> PermutationSampler:
        """Create a sampler of the permutations that preserve the dependence between samples.

        Copies count once. A series is shifted circularly. Subjects move whole, and the samples of
        a longitudinal one keep or reverse their order.

        Parameters
        ----------
        strata : ndarray of shape (n_samples, ...) or None, default=None
            Samples are exchanged only with samples whose rows are equal. A series ignores it.

        Returns
        -------
        PermutationSampler
        """
        rows = np.flatnonzero(self.distinct_mask)
        distinct = self.take(rows)
        if self.is_serial:
            return CircularShiftSampler(rows[np.argsort(distinct.time_ranks)])
        return SubjectSampler.from_strata(
            rows,
            np.zeros(len(rows)) if strata is None else strata[rows],
            distinct.subject_codes,
            distinct.time_ranks if self.is_longitudinal else None,
        )

    def draw_subsample(self, rng: np.random.Generator, fraction: float) -> np.ndarray:
        """Draw whole units until they hold `fraction` of the samples.

        Parameters
        ----------
        rng : Generator
        fraction : float

        Returns
        -------
        int ndarray of shape (n_rows,)
            Ascending row indices.
        """
        codes = np.arange(len(self)) if self.unit_codes is None else self.unit_codes
        sizes = np.bincount(codes)
        order = rng.permutation(len(sizes))
        preceding_counts = np.cumsum(sizes[order]) - sizes[order]
        return np.flatnonzero(np.isin(codes, order[preceding_counts < int(fraction * len(self))]))

    def split_folds(self, class_codes: np.ndarray | None = None, fold_count: int = 5) -> list[Fold]:
        """Split the samples for cross-validation, so that no unit is on both sides of a fold.

        In a series, a test fold is a contiguous part of each class, and the samples within
        `correlation_length` of it are not trained on.

        Parameters
        ----------
        class_codes : int ndarray of shape (n_samples,) or None, default=None
            Non-negative codes by which folds are stratified.
        fold_count : int, default=5
            It is reduced if there are fewer units.

        Returns
        -------
        list of (ndarray, ndarray)
            The row indices for training and for testing.

        Raises
        ------
        InputError
            If all samples belong to one subject.
        """
        if class_codes is None:
            class_codes = np.zeros(len(self), int)
        if self.is_serial:
            return self._split_serial_folds(class_codes, fold_count)
        subjects = self.subject_codes
        fold_count = min(fold_count, np.bincount(class_codes).max())
        if subjects is not None:
            fold_count = min(fold_count, subjects.max() + 1)
        if fold_count < 2:
            raise InputError(
                "The labelled samples are all of one subject, so none can be held out."
            )
        splitter_class = StratifiedKFold if subjects is None else StratifiedGroupKFold
        # scikit-learn warns about classes with fewer than `fold_count` samples.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            splitter = splitter_class(fold_count, shuffle=True, random_state=0)
            folds = splitter.split(class_codes, class_codes, subjects)
            return [fold for fold in folds if len(fold[1])]

    def _split_serial_folds(self, class_codes: np.ndarray, fold_count: int) -> list[Fold]:
        ranks = self.time_ranks
        quantiles = pd.Series(ranks).groupby(class_codes).rank(pct=True).to_numpy()
        fold_indices, folds = np.ceil(quantiles * fold_count) - 1, []
        for fold_index in np.unique(fold_indices):
            is_test = fold_indices == fold_index
            is_candidate = ~np.isin(self.copy_codes, self.copy_codes[is_test])
            distances = distance_transform_edt(~is_test[np.argsort(ranks)])[ranks]
            # The gap may take at most a third of any class's training samples.
            max_gaps = pd.Series(distances[is_candidate]).groupby(class_codes[is_candidate])
            gap = min(self.correlation_length, max_gaps.quantile(1 / 3).min() - 1)
            folds.append(
                (np.flatnonzero(is_candidate & (distances > gap)), np.flatnonzero(is_test))
            )
        return folds

    def describe(self) -> str:
        """Return the design in one sentence."""
        distinct = self.take(np.flatnonzero(self.distinct_mask))
        if self.subject is not None:
            clauses = distinct._describe_subjects(self.subject)
        elif self.is_serial:
            order = "row order" if self.time == ROW_ORDER else f"order of {self.time}"
            clauses = [f"{len(distinct):,} samples in {order}", "neighbours in time are alike"]
        else:
            clauses = [f"{len(distinct):,} independent samples"]
        if copy_count := len(self) - len(distinct):
            noun = "exact copy counts" if copy_count == 1 else "exact copies count"
            clauses.append(f"{copy_count:,} {noun} with the original")
        if names := list(self.select_adjustments()):
            clauses.append(f"tests allow for {format_list(names)}")
        return "; ".join(clauses) + "."

    def _describe_subjects(self, subject: str) -> list[str]:
        sizes = self.annotations[subject].value_counts()
        sizes = sizes[sizes > 0]
        noun = subject.lower() if subject.istitle() else subject
        if noun.isalpha() and noun.islower() and not noun.endswith(("s", "h", "x", "y", "se")):
            units = format_count(len(sizes), noun)
        else:
            units = f"{len(sizes):,} groups by {subject}"
        counts = format_count(sizes.max(), "sample")
        if sizes.min() < sizes.max():
            counts = f"{sizes.min():,} to {counts}"
        clauses = [f"{units}, {counts} each"]
        if self.time not in (None, self.label, ROW_ORDER):
            clauses[0] += f" in order of {self.time}"
        if self.label not in (None, subject):
            is_nested = self.is_constant_within_subjects(self.annotations[self.label])
            verb = "is constant" if is_nested else "varies"
            clauses.append(f"{self.label} {verb} within each {noun}")
        return clauses

    def list_notes(self) -> list[str]:
        """Return the design as a note for an answer, unless the samples are independent."""
        is_independent = self.unit_codes is None and not self.select_adjustments().shape[1]
        return [] if is_independent else [f"Design: {self.describe()}"]
