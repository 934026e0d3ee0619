"""The cases of both papers' experiments: a row of a table, or a noise level of a figure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from grabmdm_core.datasets.simulators import PAPER_SETTINGS, SIMULATIONS, simulate
from grabmdm_core.errors import InputError
from grabmdm_core.studies import circles, heat, semitorus
from grabmdm_core.studies.bayes import compute_bayes_accuracy
from grabmdm_core.studies.comparison import evaluate_method
from grabmdm_core.studies.semitorus_surface import FREQUENCIES

STUDIES = ("clusters", "manifolds", "noise", "sketching", "heat", "circles", "semitorus")
BAYES_CEILING = "Bayes ceiling"
# Figures 2 and 3 of the GRAB-MDM paper use Setup 1, with one noise variance for all views.
FIGURE_SIMULATION = "clusters-uniform"
FIGURE_NOISE_VARIANCES = {f"noise variance {value}": value for value in (1, 5, 15, 35, 70)}
_SKETCH_SIZES = (12, 15)  # Appendix D.2 gives both
_MEASURES_BY_TABLE = {1: "accuracy", 2: "trustworthiness", 3: "Rand index"}

Row = tuple[str, str, str, float]  # case, method, measure, value


def load_published_tables() -> pd.DataFrame:
    """Load the means printed in Tables 1 to 3 of the GRAB-MDM paper."""
    table = pd.read_csv(Path(__file__).with_name("published_tables.csv"))
    return table.assign(
        study=table["table"].map({1: "clusters", 2: "manifolds", 3: "clusters"}),
        case=table["simulation"] + " (" + table["noise"].str.replace(" ", ", ") + ")",
        measure=table["table"].map(_MEASURES_BY_TABLE),
    )


def list_table_rows(study: str) -> list[tuple[str, tuple[float, ...]]]:
    """List the cases of Table 1 or Table 2 of the GRAB-MDM paper.

    Parameters
    ----------
    study : {"clusters", "manifolds"}

    Returns
    -------
    list of (str, tuple of float)
        The simulation and the views' noise variances of each row.
    """
    published = load_published_tables().query("study == @study")
    rows = published[["simulation", "noise"]].drop_duplicates()
    return [
        (name, tuple(map(float, noise.split()))) for name, noise in rows.itertuples(index=False)
    ]


def _format_table_case(simulation: str, noise: tuple[float, ...]) -> str:
    return f"{simulation} ({', '.join(f'{variance:g}' for variance in noise)})"


def _format_semitorus_case(family: str, frequency: str, dimension: int) -> str:
    return f"{family} {frequency}, in {dimension} dimensions"


def _compare_methods(
    case: str,
    published: pd.DataFrame,
    simulation: str,
    noise: tuple[float, ...],
    include_baselines: bool,
    seed: int,
) -> Iterator[Row]:
    """Score both modes of GRAB-MDM, and the methods of `published`, on its measures."""
    data = simulate(simulation, noise=noise, seed=seed)
    methods, measures = published["method"].unique(), published["measure"].unique()
    if not include_baselines:
        methods = methods[:1]  # "GRAB-MDM (published)"
    for method in ["GRAB-MDM (auto)", *methods]:
        result = evaluate_method(method, data, {**PAPER_SETTINGS, "random_state": seed})
        for measure in measures:
            yield case, method, measure, result.scores.get(measure, float("nan"))
    if "accuracy" in measures:
        yield case, BAYES_CEILING, "accuracy", compute_bayes_accuracy(simulation, data, noise)


def _replicate_table_row(
    simulation: str, noise: tuple[float, ...], include_baselines: bool, seed: int
) -> Iterator[Row]:
    case = _format_table_case(simulation, noise)
    published = load_published_tables().query("case == @case")
    return _compare_methods(case, published, simulation, noise, include_baselines, seed)


def _replicate_noise_level(case: str, include_baselines: bool, seed: int) -> Iterator[Row]:
    noise = (FIGURE_NOISE_VARIANCES[case],) * len(SIMULATIONS[FIGURE_SIMULATION].noise)
    published = load_published_tables().query("table == 1")
    return _compare_methods(case, published, FIGURE_SIMULATION, noise, include_baselines, seed)


def _replicate_sketching(case: str, seed: int) -> Iterator[Row]:
    data = simulate(FIGURE_SIMULATION, noise=FIGURE_NOISE_VARIANCES[case], seed=seed)
    variants: dict[str, dict[str, Any]] = {"no sketch": {}}
    for size in _SKETCH_SIZES:
        variants[f"{size} Haar coefficients"] = {"sketch": True, "sketch_size": size}
    for name, settings in variants.items():
        result = evaluate_method("GRAB-MDM", data, {**PAPER_SETTINGS, **settings})
        yield case, name, "accuracy", result.scores.get("accuracy", float("nan"))


def _replicate_heat(manifold: str, full_size: bool, seed: int) -> Iterator[Row]:
    sizes = (1024, 4096, 16384, 65536) if full_size else (1024, 4096)
    table = heat.run_heat_convergence_study(
        manifold, sizes, steps=(1, 2, 4, 8, 16), trials=1, n_targets=4096, seed=seed
    )
    for n, epsilon, error in table[["N", "epsilon", "error"]].itertuples(index=False):
        yield f"{manifold}, ε = {epsilon:g}", f"N = {n}", "largest error", error


def _replicate_circles(full_size: bool, seed: int) -> Iterator[Row]:
    semicircle = circles.run_semicircle_study(
        n=1024, families=1, mixtures=28 if full_size else 4, refine=full_size, seed=seed
    )
    full_circle = circles.run_full_circle_study(labels=1, seed=seed)
    for s, kernel, error in semicircle[["s", "kernel", "error"]].itertuples(index=False):
        yield f"semicircle, s = {s:g}", kernel, "L² error", error
    for kernel, error in full_circle[["kernel", "error"]].itertuples(index=False):
        yield "full circle", kernel, "L² error", error
    models = circles.select_tuned_models(semicircle, full_circle)
    angles = circles.compute_principal_angles(models, 1024)
    for label_space, kernel, _, angle in angles.itertuples(index=False):
        yield f"{label_space} labels", kernel, "principal angle (degrees)", angle


def _replicate_semitorus(
    family: str, frequency: str, dimension: int, full_size: bool, seed: int
) -> Iterator[Row]:
    sizes = (1024, 2048, 4096, 8192, 16384) if full_size else (2048,)
    table = semitorus.run_semitorus_study(
        family, frequency, sizes, dimensions=(dimension,), trials=1, thorough=full_size, seed=seed
    )
    for n, kernel, error in table[["N", "kernel", "error"]].itertuples(index=False):
        case = f"{_format_semitorus_case(family, frequency, dimension)}, N = {n}"
        yield case, kernel, "test error", error


@dataclass(frozen=True)
class Case:
    """The smallest part of a study that can be run alone.

    Attributes
    ----------
    study : str
    index : int
        Zero-based, within the study.
    name : str
    file_prefix : str
        Names the study and the options that change its results.
    generate_rows : callable
        Takes the seed, and yields (case, method, measure, value).
    """

    study: str
    index: int
    name: str
    file_prefix: str
    generate_rows: Callable[[int], Iterator[Row]]

    @property
    def key(self) -> str:
        """The study and the one-based number of the case, such as "clusters:2"."""
        return f"{self.study}:{self.index + 1}"

    def get_file_name(self, seed: int) -> str:
        """Return the name of a replication's CSV file. Saved results are found by this name.

        Parameters
        ----------
        seed : int

        Returns
        -------
        str
        """
        return f"{self.file_prefix}-{self.index}-{seed}.csv"


def _list_study_cases(study: str, include_baselines: bool, full_size: bool) -> list[Case]:
    """List a study's cases. Their order and `file_prefix` are part of the saved file names."""
    generators: dict[str, Callable[[int], Iterator[Row]]]
    baseline_suffix = "-rivals" if include_baselines else ""
    suffix = "-full" if full_size else ""
    if study in ("clusters", "manifolds"):
        suffix = baseline_suffix
        generators = {
            _format_table_case(*row): partial(_replicate_table_row, *row, include_baselines)
            for row in list_table_rows(study)
        }
    elif study == "noise":
        suffix = baseline_suffix
        generators = {
            name: partial(_replicate_noise_level, name, include_baselines)
            for name in FIGURE_NOISE_VARIANCES
        }
    elif study == "sketching":
        suffix = ""
        generators = {name: partial(_replicate_sketching, name) for name in FIGURE_NOISE_VARIANCES}
    elif study == "heat":
        generators = {name: partial(_replicate_heat, name, full_size) for name in heat.MANIFOLDS}
    elif study == "circles":
        generators = {"semicircle and full circle": partial(_replicate_circles, full_size)}
    else:
        targets = [
            (family, frequency, 3) for family in ("Neumann", "ambient") for frequency in FREQUENCIES
        ]
        targets += [("Dirichlet", "medium", dimension) for dimension in (3, 7, 11, 15)]
        generators = {
            _format_semitorus_case(*target): partial(_replicate_semitorus, *target, full_size)
            for target in targets
        }
    return [
        Case(study, index, name, study + suffix, generate_rows)
        for index, (name, generate_rows) in enumerate(generators.items())
    ]


def select_cases(
    studies: Sequence[str] = STUDIES,
    names: Sequence[str] = (),
    include_baselines: bool = True,
    full_size: bool = False,
) -> list[Case]:
    """Return the cases of some studies, or only the named ones.

    Parameters
    ----------
    studies : sequence of str
        A subset of `STUDIES`.
    names : sequence of str
        Values of `Case.key` or `Case.name`. By default, every case of `studies`.
    include_baselines : bool
        Whether the first paper's tables and its Figure 2 include the baselines.
    full_size : bool
        Whether to use the second paper's full sizes and searches.

    Returns
    -------
    list of Case

    Raises
    ------
    InputError
        If a study is unknown, or if a name matches no case of `studies`.
    """
    if not studies or not set(studies) <= set(STUDIES):
        raise InputError(f"studies must be among {', '.join(STUDIES)}; got {list(studies)}.")
    cases_by_study = {
        study: _list_study_cases(study, include_baselines, full_size) for study in studies
    }
    cases = [case for study_cases in cases_by_study.values() for case in study_cases]
    for name in names:
        if not any(name in (case.key, case.name) for case in cases):
            key_ranges = ", ".join(
                " to ".join(dict.fromkeys([study_cases[0].key, study_cases[-1].key]))
                for study_cases in cases_by_study.values()
            )
            raise InputError(
                f"There is no case {name!r} among {key_ranges}. "
                "`grabmdm reproduce --list-cases` describes each."
            )
    return [case for case in cases if not names or case.key in names or case.name in names]
