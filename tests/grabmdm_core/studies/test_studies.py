"""The baselines, the numerical checks of the theorems, and the reproduction."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.integrate import quad_vec

from grabmdm.cli import command_group
from grabmdm_core import simulate
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.progress import reporting
from grabmdm_core.studies import reproduction, theory
from grabmdm_core.studies.bayes import compute_bayes_accuracy
from grabmdm_core.studies.comparison import evaluate_method
from tests.conftest import build_dataset, simulate_grouped_views


@pytest.mark.parametrize("method", BASELINES)
def test_baseline_recovers_well_separated_clusters(rng, method):
    if "UMAP" in method:
        pytest.importorskip("umap")
    views, labels = simulate_grouped_views(rng, 120, 3, separation=6)
    assert evaluate_method(method, build_dataset(views, label=labels), {}).scores["accuracy"] > 0.9


def test_baseline_reports_exceeded_limit(rng):
    assert (
        "2 views"
        in evaluate_method("nonparametric CCA", simulate("clusters-uniform", 60), {}).error
    )
    assert (
        "too large"
        in evaluate_method("Isomap", build_dataset(simulate_grouped_views(rng, 3001)[0]), {}).error
    )


def test_bayes_accuracy_matches_expected_values():
    for noise, expected in (((0.3, 0.1, 0.3), 0.97), ((3, 2, 3), 0.92), ((5, 7, 5), 0.87)):
        data = simulate("clusters-uniform", 9000, 10, noise)
        assert compute_bayes_accuracy("clusters-uniform", data, noise) == pytest.approx(
            expected, abs=0.015
        )


def test_operator_distance_decreases_with_snr():
    medians = theory.run_robustness_study(n=100, replications=2).groupby("SNR").median()
    assert (
        medians["operator distance"].loc[1:].is_monotonic_decreasing
        and medians["operator distance"].iloc[-1] < 0.01
    )
    assert medians["h over clean h"].iloc[-1] == pytest.approx(1, abs=0.01)


def test_operator_converges_to_integral():
    def compute_kernel(first, second, view_index):
        first_points, second_points = (
            theory.simulate_sensors(np.atleast_1d(angles), 2)[view_index]
            for angles in (first, second)
        )
        return np.exp(-np.sum((first_points - second_points) ** 2, axis=1) / 0.3)

    nodes = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    integrands = np.column_stack([theory.evaluate_test_function(nodes), np.ones(200)])
    numerator, denominator = quad_vec(
        lambda angle: (
            compute_kernel(1.0, angle, 0) * (compute_kernel(angle, nodes, 1) @ integrands)
        ),
        0,
        2 * np.pi,
    )[0]
    assert theory.apply_limit_operator(np.array([1.0]), 2, 0.3)[0] == pytest.approx(
        numerator / denominator
    )
    errors = theory.run_operator_limit_study(sizes=(100, 1600)).groupby("n")["error"].mean()
    assert errors[100] / errors[1600] == pytest.approx(4, rel=0.4)


def test_reproduction_resumes_after_interruption(tmp_path):
    def raise_interrupt(task, fraction):
        if task == reproduction.PROGRESS_TASK and fraction >= 0.3:
            raise KeyboardInterrupt

    options = {"replications": 1, "studies": ["clusters"], "rivals": False, "n_jobs": 1}
    with reporting(raise_interrupt), pytest.raises(KeyboardInterrupt):
        reproduction.reproduce(tmp_path, **options)
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*.csv")}
    summary = reproduction.reproduce(tmp_path, **options).query("measure == 'accuracy'")
    assert len(modification_times) == 5 and all(
        path.stat().st_mtime_ns == modification_time
        for path, modification_time in modification_times.items()
    )
    means = summary.groupby("method")["mean"].mean()
    assert 0.79 < means["GRAB-MDM (published)"] < means["GRAB-MDM (auto)"] < means["Bayes ceiling"]
    assert summary["paper"].mean() == pytest.approx(0.864, abs=0.001)


def test_replications_run_on_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        arguments = ["reproduce", "-r", "1", "--study", "circles", "--out", str(tmp_path)]
        assert (
            CliRunner()
            .invoke(command_group, [*arguments, "--scheduler", cluster.scheduler_address])
            .exit_code
            == 0
        )
        assert cluster.scheduler.task_prefixes
    assert (pd.read_csv(tmp_path / "summary.csv")["count"] == 1).all()
    assert "| full circle |" in (tmp_path / "summary.md").read_text()
