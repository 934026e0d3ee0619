"""Folds, subsamples and permutations preserve the dependence that a design declares."""

from dataclasses import replace

import numpy as np
import pandas as pd

from grabmdm_core.stats.permutations import SubjectSampler
from grabmdm_core.stats.study_design import ROW_ORDER, StudyDesign


def build_design(sample_count, **annotations):
    return StudyDesign(pd.DataFrame(annotations, range(sample_count)), np.arange(sample_count))


def test_subjects_and_copies_stay_together(rng):
    subjects = rng.permutation(60) // 3
    design = replace(build_design(60, rat=subjects), subject="rat")
    copies = replace(build_design(60), copy_codes=subjects)
    for candidate in (design, copies):
        folds = candidate.split_folds(subjects % 2)
        assert sorted(np.concatenate([test for _, test in folds])) == list(range(60))
        assert all(set(subjects[train]).isdisjoint(subjects[test]) for train, test in folds)
        assert set(np.bincount(subjects[candidate.draw_subsample(rng, 0.8)])) == {0, 3}
    assert len(copies.create_sampler().selected_rows) == 20


def test_serial_folds_leave_a_gap_and_keep_every_class(rng):
    times = rng.permutation(200) * 1.0
    design = replace(build_design(200), time=ROW_ORDER, time_values=times, correlation_length=6)
    for train, test in design.split_folds():
        assert np.ptp(times[test]) == 39
        assert np.abs(times[train, None] - times[test]).min() == 7
    sorted_classes = (times // 50).astype(int)
    for train, _ in design.split_folds(sorted_classes):
        assert np.bincount(sorted_classes[train]).min() >= 25


def test_serial_permutations_keep_neighbours(rng):
    times = rng.permutation(50) * 1.0
    design = replace(build_design(50), time=ROW_ORDER, time_values=times, correlation_length=3)
    sampler = design.create_sampler()
    for _ in range(10):
        permuted_times = times[sampler.selected_rows[sampler.draw_permutation(rng)]]
        assert np.sum(np.abs(np.diff(permuted_times)) != 1) <= 1


def test_longitudinal_permutations_keep_or_reverse_the_visits(rng):
    subjects, days = np.divmod(rng.permutation(40), 4)
    design = replace(
        build_design(40, rat=subjects, day=days), subject="rat", time="day", time_values=days * 1.0
    )
    permutation = design.create_sampler().draw_permutation(rng)
    order = np.lexsort([days, subjects])
    assert not np.ptp(subjects[permutation][order].reshape(10, 4), axis=1).any()
    sequences = set(map(tuple, days[permutation][order].reshape(10, 4)))
    assert sequences == {(0, 1, 2, 3), (3, 2, 1, 0)}


def test_subjects_of_similar_sizes_are_exchanged(rng):
    subjects = np.repeat(np.arange(4), [3, 3, 4, 5])
    sampler = SubjectSampler.from_strata(np.arange(15), np.zeros(15, int), subjects)
    partners = {sampler.subjects[sampler.draw_permutation(rng)[0]] for _ in range(50)}
    assert partners == {0, 1, 2, 3} and len(sampler.selected_rows) == 12
