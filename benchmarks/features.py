"""Run time of each library and command-line feature, on a small and a large input."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measurement import ResultRow, measure_time, simulate_curved_groups
from grabmdm.analysis.results import Analysis
from grabmdm.export import bundle, report, tables, workbook
from grabmdm.presenters import PRESENTERS
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import GRABMDM, GRABMDMClassifier, GRABMDMClustering, cache, read_views
from grabmdm_core.prediction import judge_target
from grabmdm_core.studies.comparison import evaluate_method
from grabmdm_core.studies.heat import compute_heat_on_view

SIZES = (600, 30_000)


def _measure_features(directory, sample_count):
    views, labels = simulate_curved_groups(sample_count, (40, 100, 15), seed=23)
    paths = [directory / f"{name}.csv" for name in "abc"]
    for path, view in zip(paths, views):
        pd.DataFrame(view.round(4)).add_prefix("f").add_prefix("s", axis=0).to_csv(path)
    sheet = pd.DataFrame(
        {"label": labels, "batch": [f"b{row_index % 3}" for row_index in range(sample_count)]}
    )
    sheet.add_prefix("s", axis=0).to_csv(directory / "sheet.csv")
    data = read_views(paths, directory / "sheet.csv")
    analysis = Analysis(data, {}, int(labels.max()) + 1)
    analysis.compute_metrics(), analysis.clustering
    command = [
        sys.executable,
        "-m",
        "grabmdm",
        "embed",
        *paths,
        "--labels",
        directory / "sheet.csv",
    ]
    features = {
        "read_views": lambda: read_views(paths),
        "fit, default": lambda: GRABMDM().fit(data),
        "fit, published": lambda: GRABMDM(bandwidth="published").fit(data),
        "fit, and choose the number of clusters": lambda: GRABMDMClustering().fit(data),
        "transform all samples": lambda: analysis.model.place(data),
        **{
            presenter_class.title: lambda presenter_class=presenter_class: (
                presenter_class(analysis, AnalysisState()).answer
            )
            for presenter_class in PRESENTERS.values()
        },
        "fit, adjusted for a batch": lambda: GRABMDM().fit(data, batch="batch"),
        "classifier, fit and predict all": lambda: (
            GRABMDMClassifier().fit(data, "label").predict(data)
        ),
        "AnnData file": lambda: bundle.encode_single_cell(analysis, AnalysisState(), "h5ad"),
        "report, after the answers": lambda: report.render_report(analysis, AnalysisState()),
        "Excel tables": lambda: workbook.encode_workbook(
            tables.build_result_tables(analysis, AnalysisState())
        ),
        "PCA as a baseline": lambda: evaluate_method("PCA", data, {}),
        "heat on a view": lambda: compute_heat_on_view(views[0], 0, 1, 4),
        "held-out regression, beside its baselines": lambda: judge_target(
            data, ("a", "f0"), views=["b"]
        ),
        "grabmdm embed": lambda: subprocess.run(command, check=True, capture_output=True),
        "grabmdm embed --out": lambda: subprocess.run(
            [*command, "--out", directory / "out"], check=True, capture_output=True
        ),
    }
    cache.clear_cache()
    return {name: measure_time(function)[0] for name, function in features.items()}


def run_benchmark(data_directory):
    with tempfile.TemporaryDirectory() as directory:
        small_seconds, large_seconds = (
            _measure_features(Path(directory), sample_count) for sample_count in SIZES
        )
    for name, seconds in small_seconds.items():
        yield ResultRow(
            f"{name} (n = {SIZES[1]:,}: {large_seconds[name]:.2g} s)",
            seconds,
            "s",
            maximum=3
            if name in [presenter_class.title for presenter_class in PRESENTERS.values()]
            else None,
        )
