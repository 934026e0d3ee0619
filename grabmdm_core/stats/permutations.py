"""Restricted permutations that preserve the dependence between samples, for permutation tests."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PermutationSampler:
    """The interface of a sampler.

    Attributes
    ----------
    selected_rows : int ndarray of shape (n_selected,)
        The samples that take part. A permutation indexes this array.
    """

    selected_rows: np.ndarray

    def draw_permutation(self, rng: np.random.Generator) -> np.ndarray:
        """Draw one random permutation.

        Parameters
        ----------
        rng : Generator

        Returns
        -------
        int ndarray of shape (n_selected,)
        """
        raise NotImplementedError


@dataclass(frozen=True)
class CircularShiftSampler(PermutationSampler):
    """A sampler that shifts a series circularly, forwards or reversed, keeping its autocorrelation.

    `selected_rows` is in order of time.
    """

    def draw_permutation(self, rng: np.random.Generator) -> np.ndarray:
        """Draw one shift. See `PermutationSampler.draw_permutation`."""
        indices = np.arange(len(self.selected_rows))
        return np.roll(indices[:: rng.choice([1, -1])], rng.integers(len(indices)))


@dataclass(frozen=True)
class SubjectSampler(PermutationSampler):
    """A sampler that permutes whole subjects, and the samples within each subject.

    Only subjects of equal size are exchangeable. Subjects are therefore binned by size, in
    doublings of the smallest, and each is truncated to the size of the smallest in its bin.

    Attributes
    ----------
    strata, subjects : int ndarray of shape (n_selected,)
    times : ndarray of shape (n_selected,) or None
        If given, a subject's samples only keep or reverse their order in time.
    """

    strata: np.ndarray
    subjects: np.ndarray
    times: np.ndarray | None = None

    @classmethod
    def from_strata(
        cls,
        rows: np.ndarray,
        strata: np.ndarray,
        subjects: np.ndarray | None,
        times: np.ndarray | None = None,
    ) -> "SubjectSampler":
        """Create a sampler that permutes samples only within their stratum.

        Parameters
        ----------
        rows : int ndarray of shape (n_rows,)
            The candidates for `selected_rows`.
        strata : ndarray of shape (n_rows, ...)
            Samples with equal rows form a stratum.
        subjects : int ndarray of shape (n_rows,) or None
            None means that the samples are independent.
        times : ndarray of shape (n_rows,) or None, default=None

        Returns
        -------
        SubjectSampler
        """
        strata = np.unique(strata, axis=0, return_inverse=True)[1].ravel()
        if subjects is None:
            return cls(selected_rows=rows, strata=strata, subjects=np.arange(len(rows)))
        subjects, subject_sizes = np.unique(
            np.column_stack([strata, subjects]), axis=0, return_inverse=True, return_counts=True
        )[1:]
        subjects = subjects.ravel()
        size_bins = np.log2(subject_sizes[subjects] / subject_sizes.min()).astype(int)
        stratum_size_bins = np.column_stack([strata, size_bins])
        strata = np.unique(stratum_size_bins, axis=0, return_inverse=True)[1].ravel()
        min_subject_sizes = np.full(strata.max() + 1, len(strata))
        np.minimum.at(min_subject_sizes, strata, subject_sizes[subjects])
        order = np.lexsort([np.arange(len(rows)) if times is None else times, subjects])
        within_subject_indices = (
            np.argsort(order) - (np.cumsum(subject_sizes) - subject_sizes)[subjects]
        )
        selected_mask = within_subject_indices < min_subject_sizes[strata]
        return cls(
            selected_rows=rows[selected_mask],
            strata=strata[selected_mask],
            subjects=subjects[selected_mask],
            times=None if times is None else times[selected_mask],
        )

    def draw_permutation(self, rng: np.random.Generator) -> np.ndarray:
        """Draw one permutation. See `PermutationSampler.draw_permutation`."""
        sample_keys = rng.random(len(self.selected_rows))
        subject_keys = rng.random(self.subjects.max() + 1)
        target_keys = np.arange(len(sample_keys))
        if self.times is not None:
            directions = rng.choice([1, -1], len(subject_keys))
            target_keys, sample_keys = self.times, self.times * directions[self.subjects]
        permutation = np.empty(len(self.selected_rows), int)
        permutation[np.lexsort([target_keys, self.subjects, self.strata])] = np.lexsort(
            [sample_keys, subject_keys[self.subjects], self.strata]
        )
        return permutation
