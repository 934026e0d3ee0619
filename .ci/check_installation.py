"""Exercise the installed library, command and app. check-wheel runs it in an empty directory."""

import io
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
import warnings
from importlib import metadata
from pathlib import Path

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from streamlit.testing.v1 import AppTest

import grabmdm_core
from grabmdm.analysis.results import Analysis
from grabmdm.export.tables import build_result_tables
from grabmdm.export.workbook import encode_workbook
from grabmdm.paths import APP_DIRECTORY
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import GRABMDM, GRABMDMClassifier, GRABMDMClustering, load_sample, read_views

COMMAND = str(Path(sys.executable).with_name("grabmdm"))
TIMEOUT_SECONDS = 300
SAMPLE_COUNT = 60
SAMPLE_IDS = pd.Index([f"é{index:03d}" for index in range(SAMPLE_COUNT)], name="sample_id")
CLASS_INDICES = np.arange(SAMPLE_COUNT) % 3
LABELS = np.array(["+/+", "+/-", "-/-"])[CLASS_INDICES]
INPUT_ARGUMENTS = ["rna.csv", "protein.csv", "--labels", "sheet.csv"]


def write_inputs() -> None:
    """Write two views with three separated classes, and their sample sheet."""
    rng = np.random.default_rng(0)
    for name in ("rna", "protein"):
        values = 4 * rng.normal(size=(3, 12))[CLASS_INDICES] + rng.normal(size=(SAMPLE_COUNT, 12))
        pd.DataFrame(values.round(3), SAMPLE_IDS).add_prefix(name).to_csv(f"{name}.csv")
    pd.DataFrame({"label": LABELS}, SAMPLE_IDS).to_csv("sheet.csv")


def run_command(*arguments: str) -> str:
    """Run `grabmdm` and return its standard output."""
    result = subprocess.run(
        [COMMAND, *arguments], capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    return result.stdout


def check_import_paths() -> None:
    """Check that the code and the pages come from the wheel."""
    for path in (Path(grabmdm_core.__file__), APP_DIRECTORY):
        assert path.resolve().is_relative_to(Path(sys.prefix).resolve()), path


def check_library() -> None:
    """Check the embedding, automatic clustering, the classifier and the packaged sample data."""
    data = read_views(["rna.csv", "protein.csv"], labels="sheet.csv")
    model = GRABMDM().fit(data)
    assert np.isfinite(model.embedding_).all() and model.layout_.shape == (SAMPLE_COUNT, 2)
    assert adjusted_rand_score(LABELS, GRABMDMClustering().fit_predict(data)) == 1
    assert GRABMDMClassifier().fit(data, LABELS).predict(data).tolist() == LABELS.tolist()
    incomplete_data = load_sample("blood-cells")
    assert len(set(GRABMDMClustering().fit_predict(incomplete_data))) > 1


def check_embed_command() -> None:
    """Run `embed` with every export, and read the AnnData and MuData files back."""
    run_command("embed", *INPUT_ARGUMENTS, "--out", "results", "--anndata")
    embedding = pd.read_csv("results/embedding.csv", index_col="sample_id")
    assert embedding.index.tolist() == SAMPLE_IDS.tolist()
    assert "Methods" in Path("results/report.html").read_text("utf-8")
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        containers = [
            anndata.read_h5ad("results/grabmdm_results.h5ad"),
            mudata.read_h5mu("results/grabmdm_results.h5mu"),
        ]
    for container in containers:
        assert container.obs["label"].tolist() == LABELS.tolist()
        np.testing.assert_allclose(
            container.obsm["X_grabmdm_layout"], embedding[["layout 1", "layout 2"]]
        )


def check_python_script() -> None:
    """Check that the exported reproduce.py gives the exported coordinates."""
    runpy.run_path("results/reproduce.py")
    pd.testing.assert_frame_equal(
        pd.read_csv("reproduced.csv").drop(columns="cluster"), pd.read_csv("results/embedding.csv")
    )


def check_r_script() -> None:
    """Run the exported load_results.R. R is optional unless CI is set."""
    if shutil.which("Rscript") is None and not os.environ.get("CI"):
        print("Rscript is not on PATH; load_results.R was not run.")
        return
    program = (
        f'source("load_results.R"); stopifnot(nrow(embedding) == {SAMPLE_COUNT}, '
        'clusters$label[1] == "+/+", clusters$sample_id[1] == "\\u00e9000")'
    )
    subprocess.run(["Rscript", "-e", program], cwd="results", check=True, timeout=TIMEOUT_SECONDS)


def check_predict_command() -> None:
    """Check that `predict` recovers the labels of copies of the training samples."""
    Path("new").mkdir()
    pd.read_csv("rna.csv", index_col=0)[:6].add_prefix("new", axis=0).to_csv("new/rna.csv")
    output = run_command("predict", *INPUT_ARGUMENTS, "--new", "new")
    predictions = pd.read_csv(io.StringIO(output))["predicted label"]
    assert predictions.str.removeprefix("'").tolist() == LABELS[:6].tolist()


def check_excel_export() -> None:
    """Write the workbook of the Export page, and read it back."""
    data = read_views(["rna.csv", "protein.csv"], labels="sheet.csv")
    workbook = encode_workbook(build_result_tables(Analysis(data, {}, "auto"), AnalysisState()))
    clusters = pd.read_excel(io.BytesIO(workbook), "clusters", engine="calamine")
    assert clusters["label"].tolist() == LABELS.tolist()


def check_input_formats() -> None:
    """Read one view from each format that has its own library, and embed them with the command."""
    table = pd.read_csv("rna.csv", index_col=0)
    values = table.to_numpy()
    table.to_csv("windows.tsv", sep="\t", encoding="cp1252")
    table.to_excel("excel.xlsx", engine="xlsxwriter")
    table.to_parquet("arrow.parquet")
    np.savez("numpy.npz", numpy=values)
    scipy.io.savemat("matlab5.mat", {"matlab5": values})
    with h5py.File("matlab73.mat", "w", userblock_size=512) as store:
        store.create_dataset("matlab73", data=values.T).attrs["MATLAB_class"] = np.bytes_("double")
    with Path("matlab73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    scipy.io.mmwrite("market.mtx", sparse.coo_matrix(values))
    anndata.AnnData(table.rename_axis(None)).write("cells.h5ad")
    paths = ["windows.tsv", "excel.xlsx", "arrow.parquet", "cells.h5ad"]
    paths_without_ids = ["numpy.npz", "matlab5.mat", "matlab73.mat", "market.mtx"]
    for path_group in (paths, paths_without_ids, ["results/grabmdm_results.h5mu"]):
        data = read_views(path_group)
        assert len(data.views) == max(2, len(path_group)), list(data.views)
        for name in data.views.keys() - {"protein"}:
            np.testing.assert_allclose(data.get_values(name), values, err_msg=name)
        embedding = pd.read_csv(io.StringIO(run_command("embed", *path_group)))
        assert len(embedding) == SAMPLE_COUNT


def check_pages() -> None:
    """Run every page on a small simulation, and the analysis pages on sample data too."""
    page_names = sorted(path.stem for path in (APP_DIRECTORY / "pages").glob("*.py"))
    assert "Export" in page_names, page_names
    small_sizes = {"n": "90", "N": "256", "semitorus_n": "512"}
    page_queries = [(name, small_sizes) for name in (None, *page_names)]
    page_queries.append(("Compare", small_sizes | {"compare_part": "sketch"}))  # uses PyWavelets
    for name in ("Data", "Embedding", "Insight", "Predict", "Export"):
        page_queries.append((name, {"data": "blood-cells"}))
    for page_name, query in page_queries:
        app = AppTest.from_file(APP_DIRECTORY / "app.py", default_timeout=TIMEOUT_SECONDS)
        app.query_params.update(query)
        if page_name is not None:
            app.switch_page(f"pages/{page_name}.py")
        app.run()
        assert not app.exception and not app.error, (page_name, query, *app.exception, *app.error)


def check_server() -> None:
    """Start `grabmdm` on a free port, and check that it reports loopback and becomes healthy."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    arguments = [COMMAND, "--server.port", str(port), "--server.headless", "true"]
    log_path = Path("server.log")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with (
        log_path.open("wb") as log,
        subprocess.Popen(arguments, stdout=log, stderr=subprocess.STDOUT) as server,
    ):
        try:
            # Streamlit prints this URL only if the wheel's config.toml binds it to loopback.
            while url not in (output := log_path.read_text("utf-8")):
                assert server.poll() is None and time.monotonic() < deadline, output
                time.sleep(0.1)
            with opener.open(f"{url}/_stcore/health", timeout=TIMEOUT_SECONDS) as response:
                assert response.read() == b"ok"
        finally:
            server.kill()


def print_versions() -> None:
    """Print the versions of Python and of the direct dependencies."""
    requirements = [line for line in metadata.requires("grabmdm") or [] if "extra ==" not in line]
    names = [re.split(r"[<>=!~; ]", requirement)[0] for requirement in requirements]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    print(f"Python {sys.version.split()[0]}: {versions}")


def run_checks() -> None:
    """Run the checks in order; later ones read the files that `check_embed_command` writes."""
    os.environ["GRABMDM_DATA_DIR"] = str(Path("saved").resolve())
    os.environ["PYTHONUNBUFFERED"] = "1"
    print_versions()
    write_inputs()
    for check in (
        check_import_paths,
        check_library,
        check_embed_command,
        check_python_script,
        check_r_script,
        check_predict_command,
        check_excel_export,
        check_input_formats,
        check_pages,
        check_server,
    ):
        check()
        print(f"{check.__name__}: passed")


if __name__ == "__main__":
    run_checks()
