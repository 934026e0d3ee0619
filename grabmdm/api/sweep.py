"""`sweep_parameters`: a table of fits over a grid of parameters."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from grabmdm.analysis.inputs import load_dataset
from grabmdm.analysis.results import load_source_data
from grabmdm.api.analysis import assign_roles
from grabmdm.state.analysis_state import FILES, AnalysisState
from grabmdm.sweeps.execution import iterate_results
from grabmdm.sweeps.parameters import find_simulation
from grabmdm.sweeps.plan import MAX_CLUSTER_RUNS, MAX_RUNS, SweepPlan
from grabmdm.sweeps.table import build_sweep_table
from grabmdm_core import InputError
from grabmdm_core.errors import format_list
from grabmdm_core.progress import limit_blas_threads


def sweep_parameters(
    data: Any,
    grid: Mapping[str, Sequence[Any]],
    seeds: Sequence[int] = (0,),
    *,
    label: Any = None,
    batch: Any = None,
    n_jobs: int = -1,
    executor: Executor | None = None,
    **parameters: Any,
) -> pd.DataFrame:
    """Fit and score every combination of parameter values, for each seed.

    Progress goes to the callback of `grabmdm_core.progress.reporting`.

    Parameters
    ----------
    data : str, paths, DataFrames, arrays, Dataset, AnnData or MuData
        As in `analyse_views`, or the name of a simulation, which starts from the paper's settings.
    grid : mapping of str to sequence
        The values of `n_clusters`, of any parameter of `GRABMDM` except `method`, or of:

        - `noise`: a simulation's noise variance. For other data, noise is added in multiples of
          each column's spread.
        - `n`: a simulation's sample count, or else the size of a random subsample.
        - `dimension`: the columns in each view of a simulation.
        - `view_weights:<view>`: the weight of one view.
        - `algorithm`: "GRAB-MDM" or the name of a rival.
    seeds : sequence of int, default=(0,)
        Each draws a simulation. For other data, it draws the added noise and the subsample, and is
        added to `random_state`.
    label, batch : optional
        As in `analyse_views`, for data that is not a simulation's name.
    n_jobs : int, default=-1
        The number of threads, or -1 for one per core.
    executor : concurrent.futures.Executor, optional
        Runs the fits instead, such as a Dask client's `get_executor()`.
    **parameters
        Values that hold in all runs, under the names that `grid` takes.

    Returns
    -------
    DataFrame
        A row for each run: its parameters and `seed`; `accuracy` and `adjusted_rand_index` given a
        label, and `trustworthiness` of axes 1 and 2 given true coordinates; `chosen_percentiles`,
        `chosen_c` or `chosen_neighbours`, `chosen_n_components` and `chosen_n_clusters`;
        `map_agreement` and `cluster_agreement` with the adjacent settings; `warnings`; `seconds`;
        and `error`, which is "" or the reason why the run failed.

    Raises
    ------
    InputError
        Before any fit, if a parameter is unknown, a value is invalid, or there are over 5,000 runs
        (100,000 with an `executor`).

    Examples
    --------
    >>> table = sweep_parameters("clusters-gaussian", {"noise": [1, 80], "c": [0.3, 1]}, n=90)
    >>> len(table), table["accuracy"].idxmax() < 2
    (4, True)
    """
    if not isinstance(n_jobs, int):
        raise InputError(f"n_jobs is {n_jobs!r}. Use a number of threads, or -1.")
    if isinstance(data, str) and find_simulation(data):
        if label is not None or batch is not None:
            raise InputError(f"The simulation {data} has its own label and no batch; omit both.")
        state = AnalysisState.create_initial(data)
        source = load_source_data(state, None)
    else:
        source, batch_names = assign_roles(load_dataset(data), label=label, batch=batch)
        state = AnalysisState(FILES).with_batch_columns(batch_names)
    if isinstance(grid, Mapping) and (repeated_names := parameters.keys() & grid.keys()):
        raise InputError(f"{format_list(sorted(repeated_names))} is both fixed and in grid.")
    if isinstance(grid, Mapping) and grid:
        grid = {**grid, **{name: [value] for name, value in parameters.items()}}
    plan = SweepPlan.from_grid(
        state, source, grid, seeds, MAX_RUNS if executor is None else MAX_CLUSTER_RUNS
    )
    with limit_blas_threads():
        table = build_sweep_table(plan, iterate_results(plan, plan.list_runs(), n_jobs, executor))
    return table.drop(columns=list(parameters))
