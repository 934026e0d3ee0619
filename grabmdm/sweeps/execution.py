"""The execution of a sweep's runs, on this machine's threads or on a cluster."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from grabmdm.analysis.results import Analysis, apply_data_edits, load_source_data
from grabmdm.analysis.summary import compute_scores, summarise_analysis
from grabmdm.state.analysis_state import AnalysisState
from grabmdm.sweeps.parameters import ALGORITHM
from grabmdm.sweeps.plan import Run, SweepPlan
from grabmdm_core import Dataset, InputError
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.clustering.agreement import MAX_COMPARED_SAMPLES
from grabmdm_core.embedding.dimension import MIN_EIGENVECTORS
from grabmdm_core.embedding.spectrum import limit_precise_axes
from grabmdm_core.multiview.steps import METHOD_STEPS
from grabmdm_core.preprocessing.landmarks import choose_landmark_count
from grabmdm_core.progress import iterate_completed, iterate_parallel, limit_blas_threads
from grabmdm_core.studies.comparison import evaluate_method
from grabmdm_core.worker import make_cancellable

PROGRESS_TASK = "Sweeping"
_MEMORY_BUDGET = 4 * 2**30  # bytes
_MAX_CLUSTER_TASKS = 256  # each task carries a copy of the data


@dataclass(frozen=True)
class RunResult:
    """The outcome of one run.

    Attributes
    ----------
    run : Run
    summary : dict of str to object
        As from `summarise_analysis`, with `seconds` and `error`.
    samples : DataFrame or None
        By sample id, the `cluster` and the coordinates of a fixed subsample. None after an error.
    """

    run: Run
    summary: dict[str, Any]
    samples: pd.DataFrame | None = None


def execute_run(plan: SweepPlan, run: Run) -> RunResult:
    """Fit and score one run.

    Parameters
    ----------
    plan : SweepPlan
    run : Run

    Returns
    -------
    RunResult
        A failure is reported in the summary's `error`, and is not raised.
    """
    start_time, samples = time.perf_counter(), None
    try:
        state = plan.apply_run(plan.state, run)
        data, values = _load_run_data(plan, state, run.seed), plan.get_values(run)
        _check_neighbour_count(values.get("neighbours", "auto"), len(data))
        if ALGORITHM in plan.grid:
            summary, points, clusters = _run_algorithm(values[ALGORITHM], state, data)
        else:
            with limit_precise_axes(_count_scored_axes(state)):
                analysis = Analysis.from_state(state, data)
                summary, clusters = summarise_analysis(analysis), analysis.clustering.labels_
            points = analysis.axes[:, : max(2, analysis.fit.dimension)]
        # Ordered by a hash of the id, so that different subsets of the data share these samples.
        rows = np.argsort(pd.util.hash_array(data.ids.to_numpy(object)))[:MAX_COMPARED_SAMPLES]
        samples = pd.DataFrame(points[rows], data.ids[rows]).assign(cluster=clusters[rows])
        error_text = ""
    except InputError as error:
        summary, error_text = {}, str(error)
    except (ArithmeticError, MemoryError, np.linalg.LinAlgError) as error:
        summary, error_text = {}, f"The fit failed with {type(error).__name__}: {error}"
    seconds = time.perf_counter() - start_time
    return RunResult(
        run, {"warnings": ""} | summary | {"seconds": seconds, "error": error_text}, samples
    )


def _load_run_data(plan: SweepPlan, state: AnalysisState, seed: int) -> Dataset:
    """Draw a simulation again, or edit the plan's data with `seed` for the added noise."""
    if state.source_kind == "simulation":
        return apply_data_edits(state, load_source_data(state, None))
    return apply_data_edits(state, plan.source, seed)


def _check_neighbour_count(neighbour_count: Any, sample_count: int) -> None:
    """Refuse a count that a fit would reduce, since that run would repeat an adjacent one."""
    if neighbour_count != "auto" and 2 * neighbour_count > sample_count:
        raise InputError(f"{sample_count:,} samples allow at most {sample_count / 2:g} neighbours.")


def _count_scored_axes(state: AnalysisState) -> int | None:
    """Return how many axes the scores and the clusters can depend on."""
    if not state.is_published or state.get_setting("method_steps") == len(METHOD_STEPS):
        return None  # the tree of clusters uses all axes
    cluster_count, dimension = state.get_setting("n_clusters"), state.get_setting("n_components")
    cluster_axis_count = MIN_EIGENVECTORS if cluster_count == "auto" else cluster_count - 1
    return max(2, cluster_axis_count, 0 if dimension == "auto" else dimension)


def _run_algorithm(
    name: str, state: AnalysisState, data: Dataset
) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """Return the summary, the coordinates and the clusters of GRAB-MDM or of a rival."""
    cluster_count, views = state.get_setting("n_clusters"), None
    if cluster_count == "auto" or state.batch_columns:
        analysis = Analysis.from_state(state, data)
        cluster_count, views = analysis.clustering.n_clusters_, analysis.views
    is_slow = name in BASELINES and BASELINES[name].is_slow(len(data))
    result = make_cancellable(evaluate_method, is_slow)(
        name, data, state.embedding_settings, None, cluster_count, views
    )
    if result.embedding is None or result.clusters is None:
        raise InputError(result.error)
    scores = compute_scores(data, result.embedding, result.clusters)
    return {"chosen_n_clusters": cluster_count, **scores}, result.embedding, result.clusters


def _execute_chunk(plan: SweepPlan, runs: Sequence[Run]) -> list[RunResult]:
    with limit_blas_threads():
        return [execute_run(plan, run) for run in runs]


def _choose_thread_count(plan: SweepPlan) -> int:
    """Return the number of cores, or fewer if their runs would exceed `_MEMORY_BUDGET` together."""
    sample_count, view_count = max(plan.grid.get("n", [len(plan.source)])), len(plan.source.views)
    value_count = (
        2 * (view_count + 1) * choose_landmark_count(sample_count, view_count, "auto") ** 2
    )
    if plan.state.source_kind == "simulation":  # each run holds its own data, clean and noisy
        dimension = max(plan.grid.get("dimension", [plan.state.dimension]))
        value_count += 3 * view_count * sample_count * dimension
    return int(np.clip(_MEMORY_BUDGET // (8 * value_count), 1, cpu_count()))


def iterate_results(
    plan: SweepPlan, runs: Sequence[Run], n_jobs: int = -1, executor: Executor | None = None
) -> Iterator[RunResult]:
    """Yield the results of some runs as they finish. Closing the iterator cancels the others.

    Parameters
    ----------
    plan : SweepPlan
    runs : sequence of Run
    n_jobs : int, default=-1
        The number of threads, or -1 for one per core, as far as 4 GB allow.
    executor : concurrent.futures.Executor, optional
        Replaces the threads, as a Dask client's does.

    Yields
    ------
    RunResult
    """
    if executor is None:
        thread_count = n_jobs if n_jobs > 0 else _choose_thread_count(plan)
        yield from iterate_parallel(partial(execute_run, plan), runs, PROGRESS_TASK, thread_count)
        return
    chunk_size = -(-len(runs) // _MAX_CLUSTER_TASKS)
    chunks = [runs[start : start + chunk_size] for start in range(0, len(runs), chunk_size)]
    execute_chunk = partial(_execute_chunk, plan)
    for results in iterate_completed(execute_chunk, chunks, PROGRESS_TASK, executor, len(chunks)):
        yield from results
