"""The table of a sweep: a row for each run, with its agreement with neighbouring settings."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from grabmdm.analysis.summary import SCORE_LABELS, SELECTION_LABELS
from grabmdm.sweeps.execution import RunResult
from grabmdm.sweeps.plan import Run, SweepPlan
from grabmdm_core.clustering.agreement import compute_map_agreement
from grabmdm_core.clustering.metrics import compute_adjusted_rand_index

AGREEMENT_LABELS = {"map_agreement": "map agreement", "cluster_agreement": "cluster agreement"}
MEASURE_LABELS = SCORE_LABELS | AGREEMENT_LABELS
_MIN_COMMON_SAMPLES = 5
Comparisons = dict[tuple[Run, Run], tuple[float, float]]


def list_measures(plan: SweepPlan) -> dict[str, str]:
    """Return the entries of `MEASURE_LABELS` that a sweep has: its scores, then its agreements.

    Parameters
    ----------
    plan : SweepPlan

    Returns
    -------
    dict of str to str
    """
    label = plan.source.label if plan.state.label is None else plan.state.label
    if plan.state.subset and label in plan.source.metadata:
        label = plan.source.with_label(label).select_samples(plan.state.subset).label
    names = ["adjusted_rand_index", "accuracy"] if label else []
    if plan.source.truth is not None:
        names.append("trustworthiness")
    return {name: MEASURE_LABELS[name] for name in (*names, *AGREEMENT_LABELS)}


def build_sweep_table(
    plan: SweepPlan, results: Iterable[RunResult], comparisons: Comparisons | None = None
) -> pd.DataFrame:
    """Tabulate the finished runs, in the order of the grid.

    Parameters
    ----------
    plan : SweepPlan
    results : iterable of RunResult
    comparisons : dict, optional
        Receives the agreements between pairs of runs, for reuse in a later call.

    Returns
    -------
    DataFrame
        With the columns that `grabmdm.sweep_parameters` describes.
    """
    result_by_run = {result.run: result for result in results}

    known = {} if comparisons is None else comparisons

    def compare_runs(first: Run, second: Run) -> tuple[float, float]:
        if (first, second) not in known:
            samples = result_by_run[first].samples, result_by_run[second].samples
            known[first, second] = _compare_samples(*samples)
        return known[first, second]

    rows = []
    for run in sorted(
        result_by_run, key=lambda run: (run.value_indices, plan.seeds.index(run.seed))
    ):
        agreements = [
            compare_runs(*sorted([run, neighbour]))
            for neighbour in plan.list_adjacent_runs(run)
            if neighbour in result_by_run
        ]
        known_agreements = [pair for pair in agreements if np.isfinite(pair).all()]
        means = np.mean(known_agreements or [(np.nan, np.nan)], axis=0)
        rows.append(
            {**plan.get_values(run), "seed": run.seed, **result_by_run[run].summary}
            | dict(zip(AGREEMENT_LABELS, means))
        )
    table = pd.DataFrame(rows)
    score_names = [name for name in SCORE_LABELS if name in list_measures(plan)]
    selection_names = [name for name in SELECTION_LABELS if name in table]
    names = [
        *plan.grid,
        "seed",
        *score_names,
        *selection_names,
        *AGREEMENT_LABELS,
        "warnings",
        "seconds",
        "error",
    ]
    table = table.reindex(columns=names)
    return table.astype({"warnings": object, "error": object})


def _compare_samples(
    first: pd.DataFrame | None, second: pd.DataFrame | None
) -> tuple[float, float]:
    if first is None or second is None:
        return np.nan, np.nan
    ids = first.index.intersection(second.index)
    if len(ids) < _MIN_COMMON_SAMPLES:
        return np.nan, np.nan
    first_values, second_values = first.loc[ids].to_numpy(), second.loc[ids].to_numpy()
    return (
        compute_map_agreement(first_values[:, :-1], second_values[:, :-1]),
        compute_adjusted_rand_index(
            first_values[:, -1].astype(int), second_values[:, -1].astype(int)
        ),
    )
