"""The `--scheduler` option on Dask clusters with one worker or none."""

import io

import pandas as pd
import pytest
from click.testing import CliRunner

from grabmdm.cli import batch_jobs, command_group
from grabmdm_core.studies import cases

distributed = pytest.importorskip("distributed")


def start_cluster(worker_count):
    return distributed.LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


def run_reproduce(cluster, output_directory):
    arguments = ["reproduce", "-r", "1", "--study", "circles", "--out", str(output_directory)]
    return CliRunner().invoke(command_group, [*arguments, "--scheduler", cluster.scheduler_address])


def generate_rows(full, seed):
    """Replace a study. `get_worker` raises outside a Dask worker."""
    yield "stub", "worker", "thread count", distributed.get_worker().state.nthreads


def test_a_single_threaded_worker_runs_the_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "_replicate_circles", generate_rows)
    with start_cluster(1) as cluster:
        result = run_reproduce(cluster, tmp_path)
        assert result.exit_code == 0, result.output
    assert "| stub | 1.00 |" in (tmp_path / "summary.md").read_text("utf-8")


def test_a_sweep_on_a_cluster_matches_the_local_one():
    arguments = ["sweep", "rings", "--grid", "c=0.05,0.2", "--grid", "n=40"]
    with start_cluster(1) as cluster:
        options = [[], ["--scheduler", cluster.scheduler_address]]
        results = [CliRunner().invoke(command_group, arguments + option) for option in options]
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) >= 2
    local, remote = (pd.read_csv(io.StringIO(result.stdout)) for result in results)
    pd.testing.assert_frame_equal(local.drop(columns="seconds"), remote.drop(columns="seconds"))


def test_without_workers_the_message_gives_the_command_that_starts_one(tmp_path, monkeypatch):
    monkeypatch.setattr(batch_jobs, "WORKER_TIMEOUT_SECONDS", 0.1)
    with start_cluster(0) as cluster:
        result = run_reproduce(cluster, tmp_path)
        assert result.exit_code == 2
        assert f"dask worker {cluster.scheduler_address}" in result.stderr
