"""`grabmdm embed` and `grabmdm predict`: output, error messages and overwrite protection."""

import io
import json
import os
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from grabmdm.cli import command_group
from grabmdm_core import GRABMDM, read_views
from tests.conftest import assert_same_map, write_batched_views, write_views


def run_embed(*arguments):
    return CliRunner().invoke(command_group, ["embed", *map(str, arguments)])


def test_embed_prints_the_same_embedding_as_the_library(tmp_path, rng):
    view_paths, _ = write_views(tmp_path, rng)
    table = pd.read_csv(io.StringIO(run_embed(*view_paths).stdout), index_col="sample_id")
    assert_same_map(GRABMDM().fit_transform(read_views(view_paths)), table.to_numpy(), 1e-12)
    pd.concat([pd.read_csv(view, index_col=0) for view in view_paths], axis=1).to_csv(
        tmp_path / "wide.csv"
    )
    assert run_embed(tmp_path / "wide.csv").stdout == run_embed(*view_paths).stdout


def test_the_script_and_the_settings_reproduce_the_results(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    view_paths, sheet = write_views(tmp_path, rng)
    settings = {
        "c": 0.4,
        "n_clusters": 3,
        "mirror": [1],
        "excluded": ["P004"],
        "masked": {"rna": ["P005"]},
        "added_noise": [0.2, 0],
        "options": {"rna": {"roles": {"rna0": "ignored"}}},
    }
    Path("custom.json").write_text(json.dumps(settings))
    assert (
        run_embed(
            *view_paths, "--labels", sheet, "--settings", "custom.json", "--out", "out"
        ).exit_code
        == 0
    )
    runpy.run_path("out/reproduce.py")
    reproduced = pd.read_csv("reproduced.csv")
    exported = pd.read_csv("out/embedding.csv")
    pd.testing.assert_frame_equal(reproduced.drop(columns="cluster"), exported)
    assert len(exported) == 59 and reproduced["cluster"].equals(
        pd.read_csv("out/clusters.csv")["cluster"]
    )
    assert list(reproduced)[-3:] == ["cluster", "layout 1", "layout 2"]
    printed = pd.read_csv(
        io.StringIO(run_embed(*view_paths, "--settings", "out/settings.json").stdout)
    )
    pd.testing.assert_frame_equal(printed, exported.iloc[:, :-2], check_exact=True)
    layout_columns = ["layout 1", "layout 2"]
    assert exported[layout_columns].equals(pd.read_csv("out/clusters.csv")[layout_columns])
    text = Path("out/methods.txt").read_text()
    assert "c = 0.4 " in text and "excluded 1 sample" in text and "spectral stability" not in text


@pytest.mark.parametrize(
    "settings",
    [
        "{",
        "[1]",
        '{"colour": 1}',
        '{"c": -1}',
        '{"version": 99}',
        '{"options": {"unknown": {}}}',
        '{"excluded": 3}',
        '{"c": 1%s}' % ("0" * 400),
    ],
)
def test_invalid_settings_exit_with_status_2_and_one_message(tmp_path, rng, settings):
    (tmp_path / "settings.json").write_text(settings)
    result = run_embed(*write_views(tmp_path, rng)[0], "--settings", tmp_path / "settings.json")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_invalid_input_and_overwriting_an_input_are_rejected(tmp_path, rng):
    view_paths, _ = write_views(tmp_path, rng, names=("rna", "embedding"))
    original_content = view_paths[1].read_bytes()
    for arguments, message in (
        ([view_paths[0]], "only one view"),
        ([view_paths[0], "absent.csv"], "absent.csv"),
        ([*view_paths, "--out", tmp_path], "overwrite"),
    ):
        result = run_embed(*arguments)
        assert result.exit_code == 2 and message in result.stderr
    assert view_paths[1].read_bytes() == original_content


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_inputs_are_protected_under_any_name(tmp_path, rng, create_link):
    """A hard link has two names for one file, as a case-insensitive file system does."""
    view_paths, _ = write_views(tmp_path, rng)
    output_directory = tmp_path / "output"
    output_directory.mkdir()
    create_link(view_paths[0], output_directory / "markers.csv")
    result = run_embed(*view_paths, "--out", output_directory)
    assert result.exit_code == 2 and f"overwrite the input {view_paths[0]}" in result.stderr
    # This analysis has no such table, so a file of that name would be deleted.
    alias = (output_directory / "markers.csv").rename(output_directory / "bandwidth_stability.csv")
    assert run_embed(*view_paths, "--out", output_directory).exit_code == 0
    assert alias.samefile(view_paths[0])


def test_the_script_and_the_command_escape_ids_identically(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    view_paths, _ = write_views(tmp_path, rng)
    for path in view_paths:
        table = pd.read_csv(path, index_col=0).rename({"P000": "=1+1", "P001": "cr\r=2+2"})
        table.to_csv(path, lineterminator="\r\n")
    assert run_embed(*view_paths, "--out", "output").exit_code == 0
    runpy.run_path("output/reproduce.py")
    for path in ("output/embedding.csv", "reproduced.csv"):
        sample_ids = pd.read_csv(path)["sample_id"].tolist()
        assert len(sample_ids) == 60 and sample_ids[:2] == ["'=1+1", "cr\r=2+2"]


def test_a_run_in_another_mode_deletes_stale_results(tmp_path, rng):
    view_paths, output_directory = write_views(tmp_path, rng)[0], tmp_path / "out"
    (tmp_path / "settings.json").write_text('{"bandwidth": "published"}')
    run_embed(*view_paths, "--out", output_directory, "--settings", tmp_path / "settings.json")
    (output_directory / "notes.txt").write_text("unrelated")
    initial_names = {path.name for path in output_directory.iterdir()}
    assert run_embed(*view_paths, "--out", output_directory).exit_code == 0
    assert initial_names - {path.name for path in output_directory.iterdir()} == {
        "bandwidth_stability.csv"
    }


def test_only_an_earlier_runs_results_are_replaced(tmp_path, rng):
    view_paths, output_directory = write_views(tmp_path, rng)[0], tmp_path / "out"
    output_directory.mkdir()
    paths = [output_directory / name for name in ("methods.txt", "grabmdm_results.h5ad")]
    for path in paths:
        path.write_text("unrelated")
    result = run_embed(*view_paths, "--out", output_directory)
    assert result.exit_code == 2 and "methods.txt would overwrite a file" in result.stderr
    assert paths[0].read_text() == "unrelated"
    paths[0].unlink()
    for _ in range(2):
        assert run_embed(*view_paths, "--out", output_directory).exit_code == 0
        assert paths[1].read_text() == "unrelated"
    assert "results of an earlier run" in run_embed(output_directory).stderr
    (output_directory / ".grabmdm-results.json").unlink()  # as version 0.2 left it
    assert run_embed(*view_paths, "--out", output_directory).exit_code == 0


def test_the_script_distinguishes_inputs_with_the_same_base_name(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in write_views(tmp_path, rng)[0]:
        Path(path.stem).mkdir()
        path.rename(f"{path.stem}/counts.csv")
    assert run_embed("rna/counts.csv", "protein/counts.csv", "--out", "out").exit_code == 0
    embedding = runpy.run_path("out/reproduce.py")["embedding"]
    assert pd.read_csv("out/embedding.csv")["axis 1"].to_numpy() == pytest.approx(embedding[:, 0])


def test_the_command_keeps_incomplete_samples_unless_complete_only_is_set(
    tmp_path, rng, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    view_paths, _ = write_views(tmp_path, rng)
    pd.read_csv(view_paths[1])[7:].to_csv(view_paths[1], index=False)
    assert run_embed(*view_paths, "--out", "all").exit_code == 0
    assert pd.read_csv("all/clusters.csv")["lacks"].tolist() == ["protein"] * 7 + ["nothing"] * 53
    assert "lacked a view (n = 7)" in Path("all/methods.txt").read_text()
    Path("settings.json").write_text('{"complete_only": true, "kinds": {"rna": "mixed units"}}')
    assert run_embed(*view_paths, "--settings", "settings.json", "--out", "complete").exit_code == 0
    assert "rna were standardised" in Path("complete/methods.txt").read_text()
    expected = pd.read_csv("complete/embedding.csv", index_col=0).filter(like="axis").to_numpy()
    assert len(expected) == 53
    assert_same_map(expected, runpy.run_path("complete/reproduce.py")["embedding"])


def test_the_command_corrects_batches_exports_results_and_predicts(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths, sheet, labels = write_batched_views(tmp_path, rng)
    input_arguments = [*map(str, paths), "--labels", str(sheet)]
    assert "Is it only batch? Perhaps: day" in run_embed(*input_arguments).stderr
    result = run_embed(
        *input_arguments, "--batch", "day", "--root", "P003", "--anndata", "--out", "out"
    )
    assert result.exit_code == 0 and "Perhaps" not in result.stderr
    assert pd.read_csv("out/clusters_and_labels.csv", index_col=0).max(axis=1).tolist() == [20] * 3
    assert pd.read_csv("out/pseudotime.csv", index_col=0)["pseudotime"]["P003"] == 0
    assert pd.read_csv("out/markers.csv")["adjusted p-value"][0] < 1e-4
    assert '"markers.csv"' in Path("out/load_results.R").read_text()
    assert Path("out/grabmdm_results.h5mu").read_bytes().startswith(b"MuData")
    paragraph, _, *references = Path("out/methods.txt").read_text().splitlines()
    assert "2 batches (day)" in paragraph and "in rows" not in paragraph
    assert all(f"[{number}]" in line for number, line in enumerate(references, 1))
    assert max(map(int, re.findall(r"(\d+)\]", paragraph))) == len(references)
    runpy.run_path("out/reproduce.py")
    assert pd.read_csv("reproduced.csv")["cluster"].equals(
        pd.read_csv("out/clusters.csv")["cluster"]
    )

    Path("new").mkdir()
    pd.read_csv(paths[0], index_col=0)[27:33].add_prefix("N", axis=0).to_csv("new/rna.csv")
    result = CliRunner().invoke(
        command_group, ["predict", *input_arguments, "--batch", "day", "--new", "new"]
    )
    predicted = pd.read_csv(io.StringIO(result.stdout))["predicted label"]
    assert (
        predicted.tolist() == labels["label"][27:33].tolist()
        and "100% of held-out" in result.stderr
    )
    assert "no annotation 'week'" in run_embed(*input_arguments, "--batch", "week").stderr


def test_batch_is_repeatable(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths, sheet, metadata = write_batched_views(tmp_path, rng)
    metadata.assign(plate=rng.permutation(60) % 2, order=rng.permutation(60)).to_csv(sheet)
    arguments = [*map(str, paths), "--labels", str(sheet)]
    arguments += ["--batch", "day", "--batch", "plate", "--batch", "order"]
    assert run_embed(*arguments, "--out", "out").exit_code == 0
    paragraph = Path("out/methods.txt").read_text()
    assert all(text in paragraph for text in ("(day)", "(plate)", "drift along order"))
    expected = pd.read_csv("out/embedding.csv", index_col=0).filter(like="axis").to_numpy()
    assert_same_map(expected, runpy.run_path("out/reproduce.py")["embedding"])

    Path("new").mkdir()
    pd.read_csv(paths[0], index_col=0)[30:36].add_prefix("N", axis=0).to_csv("new/rna.csv")
    result = CliRunner().invoke(
        command_group, ["predict", *arguments, "--new", "new", "--new-batch", "1"]
    )
    assert all(text in result.stderr for text in ("day: 1.", "plate: each", "have no order"))
    predicted = pd.read_csv(io.StringIO(result.stdout))["predicted label"]
    assert predicted.tolist() == metadata["label"][30:36].tolist()


def test_a_number_is_predicted_from_a_single_table(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"]).add_prefix("s", axis=0)
    table["yield"] = 2 * table["a"] - table["b"]
    table.assign(**{"yield": table["yield"][:35]}).to_csv("table.csv")
    result = CliRunner().invoke(command_group, ["predict", "table.csv", "--target", "yield"])
    predictions = pd.read_csv(io.StringIO(result.stdout), index_col="sample")
    assert "Yes, yield can be predicted" in result.stderr and predictions["known"].count() == 35
    assert (predictions["GRAB-MDM regressor"] - table["yield"]).abs().median() < 0.01
    assert (predictions["low"] < predictions["high"]).sum() == 40
