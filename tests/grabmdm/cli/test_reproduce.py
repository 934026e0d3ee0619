"""`grabmdm reproduce`: single cases, the figures, and saved replications of other versions."""

import re

import pandas as pd
import pytest
from click.testing import CliRunner

from grabmdm.cli import command_group
from grabmdm_core import __version__, simulate
from grabmdm_core.studies import cases

# A replication as the first release saved it, without a version.
RELEASED_REPLICATION = (
    "case,method,measure,value,study,replication\n"
    '"clusters-uniform (3, 2, 3)",GRAB-MDM (published),accuracy,0.125,clusters,0\n'
)


@pytest.fixture
def run_reproduce(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "simulate", lambda name, **options: simulate(name, 45, **options))
    arguments = ["reproduce", "--no-rivals", "--jobs", "1", "--out", str(tmp_path)]
    return lambda *options: CliRunner().invoke(command_group, [*arguments, *options])


def test_cases_are_listed_and_an_unknown_one_is_refused(run_reproduce, tmp_path):
    lines = run_reproduce("--list-cases", "--study", "clusters").stdout.splitlines()
    assert len(lines) == 14 and re.fullmatch(r"clusters:2 +clusters-uniform \(3, 2, 3\)", lines[1])
    result = run_reproduce("--case", "clusters:15")
    assert result.exit_code == 2 and "clusters:1 to clusters:14" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_noise_level_gives_both_figures_with_their_provenance(run_reproduce, tmp_path):
    assert run_reproduce("-r", "1", "--case", "noise variance 5").exit_code == 0
    provenance = f"1 replication, computed by grabmdm {__version__}."
    assert (tmp_path / "summary.md").read_text("utf-8").count(provenance) == 2
    assert (pd.read_csv(tmp_path / "summary.csv")["mean"] > 0.4).all()
    for name, method in (("figure-2.html", "GRAB-MDM (auto)"), ("figure-3.html", "12 Haar")):
        document = (tmp_path / name).read_text("utf-8")
        assert provenance in document and method in document
        assert not re.search(r"<script[^<>]* src=", document)


def test_released_replications_are_found_but_not_pooled(run_reproduce, tmp_path):
    def read_counts_and_means():
        summary = pd.read_csv(tmp_path / "summary.csv").set_index("version")
        rows = summary.query("method == 'GRAB-MDM (published)' and measure == 'accuracy'")
        return rows["count"].to_dict(), rows["mean"]

    (tmp_path / "replications").mkdir()
    saved_path = tmp_path / "replications" / "clusters-1-0.csv"
    saved_path.write_text(RELEASED_REPLICATION)
    options = ["-r", "2", "--case", "clusters:2"]
    assert "--rerun-other-versions" in run_reproduce(*options).stderr
    counts, means = read_counts_and_means()
    assert counts == {"unrecorded": 1, __version__: 1} and means["unrecorded"] == 0.125
    assert "**Warning.**" in (tmp_path / "summary.md").read_text("utf-8")
    assert "Warning" not in run_reproduce(*options, "--rerun-other-versions").stderr
    assert read_counts_and_means()[0] == {__version__: 2}
    saved_path.write_text("")
    assert "clusters-1-0.csv is not a saved replication" in run_reproduce(*options).stderr
