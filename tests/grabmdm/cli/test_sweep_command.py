"""`grabmdm sweep`."""

import pandas as pd
import pytest
from click.testing import CliRunner

from grabmdm import sweep_parameters
from grabmdm.cli import command_group
from grabmdm.sweeps import execution
from grabmdm_core import read_views
from tests.conftest import write_views


def run_sweep(*arguments):
    return CliRunner().invoke(command_group, ["sweep", *map(str, arguments)])


def test_the_command_writes_the_table_of_the_library(tmp_path, rng):
    view_paths, sheet_path = write_views(tmp_path, rng)
    options = ["--grid", "noise=0.5:2:3:log", "--seeds", 2, "--out", tmp_path / "out"]
    result = run_sweep(*view_paths, "--labels", sheet_path, *options)
    assert result.exit_code == 0 and "100.0%" in result.stderr, result.output
    data = read_views(view_paths, labels=sheet_path)
    expected = sweep_parameters(data, {"noise": [0.5, 1, 2]}, seeds=(0, 1))
    columns = ["noise", "seed", "accuracy", "map_agreement"]
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out/sweep.csv")[columns], expected[columns]
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("c", "has no values"),
        ("c=1:2", "not a range"),
        ("k=1", "no parameter k"),
        ("c=a", "c is 'a'"),
    ],
)
def test_a_bad_grid_gives_a_message(option, message):
    result = run_sweep("rings", "--grid", option)
    assert result.exit_code == 2 and message in result.stderr


def test_ctrl_c_leaves_the_finished_runs_beside_an_earlier_table(tmp_path, monkeypatch):
    arguments = ["rings", "--grid", "n=30:40:4", "--out", tmp_path]
    assert run_sweep(*arguments).exit_code == 0

    def interrupt_second_run(plan, runs, *_):
        yield execution.execute_run(plan, runs[0])
        raise KeyboardInterrupt

    monkeypatch.setattr(execution, "iterate_results", interrupt_second_run)
    assert run_sweep(*arguments).exit_code == 1
    assert pd.read_csv(tmp_path / "sweep.csv")["n"].tolist() == [30, 33, 37, 40]
    assert pd.read_csv(tmp_path / "sweep-interrupted.csv")["n"].tolist() == [30]
