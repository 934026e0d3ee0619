"""`SweepPlan`: the validated runs of a sweep, each of which is an analysis state."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from grabmdm.state.analysis_state import DATA_SETTINGS, FILE_LISTS, AnalysisState
from grabmdm.sweeps import parameters
from grabmdm_core import Dataset, InputError
from grabmdm_core.errors import format_list
from grabmdm_core.multiview.pipeline import check_data_size
from grabmdm_core.settings import PUBLISHED_ONLY, Setting

MAX_RUNS = 5000
MAX_CLUSTER_RUNS = 100_000


class Run(NamedTuple):
    """One fit of a sweep: the index of its value for each parameter, and its seed."""

    value_indices: tuple[int, ...]
    seed: int


@dataclass(frozen=True)
class SweepPlan:
    """The data, the fixed choices, and the values to try.

    Attributes
    ----------
    state : AnalysisState
        Everything that does not vary.
    source : Dataset
        The data of `state`, before its edits.
    grid : dict of str to tuple
        The values of each parameter.
    seeds : tuple of int
        Each draws a simulation. For other data, it draws the added noise and the subsample, and is
        added to `random_state`.
    """

    state: AnalysisState
    source: Dataset
    grid: dict[str, tuple[Any, ...]]
    seeds: tuple[int, ...]

    @classmethod
    def from_grid(
        cls, state: AnalysisState, source: Dataset, grid: Any, seeds: Any, max_runs: int = MAX_RUNS
    ) -> "SweepPlan":
        """Validate a grid and its seeds, without fitting anything.

        Parameters
        ----------
        state : AnalysisState
        source : Dataset
        grid : mapping of str to sequence
        seeds : sequence of int
        max_runs : int

        Returns
        -------
        SweepPlan

        Raises
        ------
        InputError
            If a parameter is unknown, a value is invalid, or there are too many runs.
        """
        if not isinstance(grid, Mapping) or not grid:
            raise InputError('grid must map parameters to values, as in {"c": [0.1, 0.3, 1]}.')
        declarations = parameters.declare_parameters(state, source)
        if unknown_names := [name for name in grid if name not in declarations]:
            raise InputError(
                f"There is no parameter {format_list(unknown_names)}. "
                f"Use {format_list(declarations, len(declarations))}."
            )
        if not parameters.are_compatible(list(grid)):
            raise InputError(
                f"neighbours belongs to the automatic method, and {format_list(PUBLISHED_ONLY)} to "
                "the published algorithm. Sweep them separately."
            )
        sizes = [_count_values(name, values) for name, values in (*grid.items(), ("seeds", seeds))]
        if prod(sizes) > max_runs:
            raise InputError(
                f"The sweep has {' × '.join(f'{size:,}' for size in sizes)} = {prod(sizes):,} "
                f"runs (values × seeds), and the limit is {max_runs:,}. Use fewer values or seeds."
            )
        check_data_size(list(source.views), len(source))
        validated_grid = {
            name: _validate_values(name, grid[name], declarations[name]) for name in grid
        }
        for levels in validated_grid.get("noise", ()):
            if isinstance(levels, tuple) and len(levels) != len(source.views):
                raise InputError(
                    f"noise has {len(levels)} values for {len(source.views)} views. Give one "
                    "value, or one per view."
                )
        no_files: dict[str, Any] = dict.fromkeys(FILE_LISTS, ())
        return cls(
            state=replace(state, display={}, selected=(), groups={}, pins={}, **no_files),
            source=source,
            grid=validated_grid,
            seeds=_validate_values("seeds", seeds, DATA_SETTINGS["seed"]),
        )

    def list_runs(self) -> list[Run]:
        """List the runs seed by seed, so that consecutive runs share their cached stages."""
        all_indices = list(product(*(range(len(values)) for values in self.grid.values())))
        return [Run(indices, seed) for seed in self.seeds for indices in all_indices]

    def list_adjacent_runs(self, run: Run) -> list[Run]:
        """List the runs of the same seed and samples that are one step away in one parameter.

        Parameters
        ----------
        run : Run

        Returns
        -------
        list of Run
            Numbers are adjacent in order of size, and other values in their given order.
        """
        runs = []
        for parameter_index, (name, order) in enumerate(self._value_orders.items()):
            if name == "n" and self.state.is_full_simulation:
                continue  # each size draws other samples
            rank = order.index(run.value_indices[parameter_index])
            for value_index in (*order[max(rank - 1, 0) : rank], *order[rank + 1 : rank + 2]):
                indices = list(run.value_indices)
                indices[parameter_index] = value_index
                runs.append(Run(tuple(indices), run.seed))
        return runs

    @cached_property
    def _value_orders(self) -> dict[str, list[int]]:
        """For each parameter, the indices of its values: the numbers ascending, then the others."""
        return {
            name: np.argsort(
                [value if isinstance(value, int | float) else np.inf for value in values],
                kind="stable",
            ).tolist()
            for name, values in self.grid.items()
        }

    def get_values(self, run: Run) -> dict[str, Any]:
        """Return the value of each parameter in a run.

        Parameters
        ----------
        run : Run

        Returns
        -------
        dict of str to object
        """
        return {name: self.grid[name][index] for name, index in zip(self.grid, run.value_indices)}

    def apply_run(self, state: AnalysisState, run: Run) -> AnalysisState:
        """Return `state` with the values and the seed of a run.

        Parameters
        ----------
        state : AnalysisState
        run : Run

        Returns
        -------
        AnalysisState
        """
        if not state.subset:  # its ids refer to one draw of a simulation
            state = replace(state, seed=run.seed)
        state = parameters.select_compatible_method(state, list(self.grid))
        if not state.is_full_simulation and run.seed:
            random_state = (state.get_setting("random_state") or 0) + run.seed
            state = state.with_settings(random_state=random_state % 2**32)
        for name, value in self.get_values(run).items():
            state = parameters.set_parameter(state, self.source, name, value, run.seed)
        return state


def _count_values(name: str, values: Any) -> int:
    is_scalar = isinstance(values, np.ndarray) and not values.ndim
    if is_scalar or isinstance(values, str | Mapping) or not isinstance(values, Sized):
        raise InputError(f"{name} needs a list of values; got {values!r:.60}.")
    if not len(values):
        raise InputError(f"{name} needs at least one value.")
    return len(values)


def _validate_values(name: str, values: Any, declaration: Setting) -> tuple[Any, ...]:
    """Return the distinct values in their given order."""
    validated = (declaration.validate_value(name, value) for value in values)
    return tuple({repr(value): value for value in validated}.values())
