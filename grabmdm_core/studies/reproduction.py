"""Parallel, resumable reproduction of both papers' experiments.

Each replication of each case is one job, whose result is saved as soon as it finishes. A later run
skips the jobs that have a saved result.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from grabmdm_core import __version__
from grabmdm_core.errors import InputError
from grabmdm_core.io.csv_writer import write_csv
from grabmdm_core.progress import report_progress
from grabmdm_core.studies.cases import STUDIES, Case, load_published_tables, select_cases

PROGRESS_TASK = "Replicating"
UNRECORDED_VERSION = "unrecorded"  # of a saved replication without the column "version"
_KEY_COLUMNS = ["study", "case", "method", "measure"]


@dataclass(frozen=True)
class Job:
    """One replication of one case.

    Attributes
    ----------
    case : Case
    seed : int
    """

    case: Case
    seed: int

    @property
    def file_name(self) -> str:
        """The name of the CSV file for the result."""
        return self.case.get_file_name(self.seed)

    def run_job(self) -> tuple[str, pd.DataFrame]:
        """Run the replication, and return `file_name` and the table of results."""
        table = pd.DataFrame(
            list(self.case.generate_rows(self.seed)), columns=["case", "method", "measure", "value"]
        )
        return self.file_name, table.assign(
            study=self.case.study, replication=self.seed, version=__version__
        )


def _read_replication(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, dtype={"version": str, "value": float})
        return table[[*_KEY_COLUMNS, "value"]].assign(
            version=table.get("version", UNRECORDED_VERSION)
        )
    except (ValueError, KeyError):
        raise InputError(
            f"{path} is not a saved replication. Delete it, and it will be computed again."
        ) from None


def _run_jobs(
    jobs: Sequence[Job], n_jobs: int, executor: Executor | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Return the results of `Job.run_job` in order of completion."""
    if executor is None:
        parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        return parallel(delayed(job.run_job)() for job in jobs)
    futures = [executor.submit(job.run_job) for job in jobs]
    return (future.result() for future in as_completed(futures))


def reproduce(
    output_directory: Path,
    replications: int = 20,
    studies: Sequence[str] = STUDIES,
    rivals: bool = True,
    full: bool = False,
    n_jobs: int = -1,
    executor: Executor | None = None,
    cases: Sequence[str] = (),
    rerun_other_versions: bool = False,
) -> pd.DataFrame:
    """Run the replications that are not saved yet, and summarise all of them.

    Parameters
    ----------
    output_directory : Path
        Each job's result is saved in its subdirectory ``replications``.
    replications : int
        The number of random seeds for each case.
    studies : sequence of str
        A subset of `STUDIES`.
    rivals : bool
        Whether the first paper's tables and its Figure 2 include the baselines.
    full : bool
        Whether to use the second paper's full sizes and searches.
    n_jobs : int
        The number of joblib workers; -1 uses all cores. Ignored if `executor` is given.
    executor : concurrent.futures.Executor, optional
        Runs every job. joblib instead runs jobs in the calling process when its backend has one
        worker, even a remote one.
    cases : sequence of str
        Keys or names of the cases to run, such as "clusters:2". By default, all of `studies`.
    rerun_other_versions : bool
        Whether to replace the saved replications of other versions of grabmdm.

    Returns
    -------
    DataFrame
        The mean, standard deviation, median and count by study, case, method and measure, the
        published value in ``paper``, and the ``version`` of grabmdm that computed the row.
        Replications of different versions are never pooled.
    """
    if replications < 1:
        raise InputError(f"replications must be at least 1; got {replications}.")
    selected_cases = select_cases(studies, cases, include_baselines=rivals, full_size=full)
    results_directory = output_directory / "replications"
    results_directory.mkdir(parents=True, exist_ok=True)

    def is_pending(job: Job) -> bool:
        path = results_directory / job.file_name
        if not path.exists():
            return True
        return rerun_other_versions and set(_read_replication(path)["version"]) != {__version__}

    jobs = [Job(case, seed) for seed in range(replications) for case in selected_cases]
    pending_jobs = list(filter(is_pending, jobs))
    results = _run_jobs(pending_jobs, n_jobs, executor)
    saved_count = len(jobs) - len(pending_jobs)
    for finished_count, (file_name, table) in enumerate(results, saved_count + 1):
        # The rename is atomic, so an interruption leaves no partial result.
        temporary_path = results_directory / f"{file_name}.part"
        write_csv(table, temporary_path)
        temporary_path.replace(results_directory / file_name)
        report_progress(PROGRESS_TASK, finished_count / len(jobs))
    values = pd.concat(_read_replication(results_directory / job.file_name) for job in jobs)
    summary = (
        values.groupby([*_KEY_COLUMNS, "version"], sort=False)["value"]
        .agg(["mean", "std", "median", "count"])
        .reset_index()
        .merge(load_published_tables()[[*_KEY_COLUMNS, "paper"]], how="left")
    )
    return summary[[*summary.columns.drop("version"), "version"]]
