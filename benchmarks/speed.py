"""Time from tables to clusters and layout, against standard tools, by views and by samples."""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np
from sklearn.manifold import SpectralEmbedding

from benchmarks.measurement import (
    ResultRow,
    measure_time,
    run_in_subprocess,
    simulate_curved_groups,
)
from benchmarks.real_datasets import CORE_DATASET_NAMES, draw_subsamples
from grabmdm_core import GRABMDM, GRABMDMClassifier, GRABMDMClustering, read_views


def run_grabmdm(views):
    clustering = GRABMDMClustering().fit(views)
    return clustering.labels_, clustering.embedding_.layout_


def run_umap_leiden(views):
    """Run PCA, UMAP on all cores, and igraph's Leiden on UMAP's neighbour graph."""
    import igraph
    from sklearn.decomposition import PCA
    from umap import UMAP

    with warnings.catch_warnings(action="ignore"):
        umap = UMAP().fit(PCA(30).fit_transform(np.hstack(views)))
    edges = umap.graph_.tocoo()
    is_upper = edges.row < edges.col
    graph = igraph.Graph(
        edges.shape[0], np.column_stack([edges.row[is_upper], edges.col[is_upper]])
    )
    partition = graph.community_leiden("modularity", edges.data[is_upper].tolist(), n_iterations=2)
    return partition.membership, umap.embedding_


def _measure_cold_start(pipeline):
    code = f"from benchmarks.speed import *; {pipeline.__name__}(simulate_curved_groups(2000)[0])"
    return measure_time(lambda: subprocess.run([sys.executable, "-c", code], check=True), 3)[0]


def _build_speedup_row(measure, grabmdm_seconds, baseline_seconds, min_speedup=None):
    times = f"{measure}: {grabmdm_seconds:.2g} s against {baseline_seconds:.3g} s"
    return ResultRow(
        times, baseline_seconds / grabmdm_seconds, "times as fast", minimum=min_speedup
    )


def _compare_with_standard_tools():
    for sample_count in (500, 5000):  # UMAP compiles a path for small data and one for large
        run_umap_leiden(simulate_curved_groups(sample_count)[0])
    for sample_count, min_speedup in ((2000, 2), (10_000, 4), (100_000, 5)):
        views, repeats = simulate_curved_groups(sample_count)[0], 1 if sample_count > 10_000 else 3
        seconds = (
            measure_time(partial(pipeline, views), repeats)[0]
            for pipeline in (run_grabmdm, run_umap_leiden)
        )
        yield _build_speedup_row(
            f"clusters and layout, n = {sample_count:,}", *seconds, min_speedup
        )
    yield _build_speedup_row(
        "the same in a fresh process, n = 2,000",
        *map(_measure_cold_start, (run_grabmdm, run_umap_leiden)),
        3,
    )
    for sample_count, min_speedup in ((2000, 1 / 3), (10_000, 2)):
        views = simulate_curved_groups(sample_count)[0]
        fit_seconds = measure_time(partial(GRABMDM().fit_transform, views), 5)[0]
        for name, neighbours in (("its default n / 10", None), ("15", 15)):
            model = SpectralEmbedding(n_neighbors=neighbours)
            repeats = 3 if neighbours else 1
            with warnings.catch_warnings(action="ignore"):
                spectral_seconds = measure_time(partial(model.fit, np.hstack(views)), repeats)[0]
            yield _build_speedup_row(
                f"fit alone, n = {sample_count:,}; SpectralEmbedding with {name} neighbours",
                fit_seconds,
                spectral_seconds,
                min_speedup,
            )


def _run_on_curved_groups(sample_count):
    run_grabmdm(simulate_curved_groups(sample_count)[0])


def measure_peak_memory():
    peak_mb = run_in_subprocess(_run_on_curved_groups, 100_000)[1]
    yield ResultRow("clusters and layout, n = 100,000: peak memory", peak_mb, "MB", maximum=1000)


def _compare_with_mofa(directory):
    from benchmarks.peers import fit_mofa_factors, preprocess_view

    seconds = np.zeros(2)
    for views in {
        name: views for name, _, views, _ in draw_subsamples(directory, CORE_DATASET_NAMES)
    }.values():
        preprocessed_views = [preprocess_view(view, "field-standard") for view in views]
        with warnings.catch_warnings(action="ignore"):
            seconds += (
                measure_time(partial(run_grabmdm, views))[0],
                measure_time(partial(fit_mofa_factors, preprocessed_views))[0],
            )
    yield _build_speedup_row("the 18 real sets; MOFA+ gives its factors only", *seconds, 5)


def _simulate_dataset(sample_count, widths, is_labelled=False):
    import pandas as pd

    views, labels = simulate_curved_groups(sample_count, widths)
    ids = pd.Index([f"S{index}" for index in range(sample_count)], name="sample_id")
    tables = {
        f"view {index}": pd.DataFrame(view, ids).add_prefix(f"view{index}_")
        for index, view in enumerate(views)
    }
    if is_labelled:
        tables["labels"] = pd.DataFrame({"label": [f"type{code}" for code in labels]}, ids)
    return read_views(tables)


def _measure_answer_times(data, reuses_fit=False):
    """Time the fit and each Insight answer; if `reuses_fit`, with one cache, as in the app."""
    from grabmdm.analysis.results import Analysis
    from grabmdm.presenters import INSIGHT_PAGE_PRESENTERS
    from grabmdm.state.analysis_state import AnalysisState

    seconds = {}
    seconds["fit"], analysis = measure_time(lambda: Analysis(data, {}, "auto"))
    for presenter_class in INSIGHT_PAGE_PRESENTERS.values():
        duration, answer = measure_time(
            presenter_class(analysis, AnalysisState()).compute_answer, clears_cache=not reuses_fit
        )
        if answer.table.size:  # empty for questions that need annotations
            seconds[presenter_class.title] = duration
    return seconds


def measure_view_scaling():
    seconds_10_views, seconds_40_views = (
        _measure_answer_times(_simulate_dataset(600, (20,) * view_count)) for view_count in (10, 40)
    )
    for measure, seconds in seconds_40_views.items():
        yield ResultRow(
            f"{measure} with 40 views: {seconds:.2g} s",
            seconds / seconds_10_views[measure],
            "times 10 views",
            maximum=6,
        )


def _measure_wide_view_times(sample_count):
    data = _simulate_dataset(sample_count, (2000,) * 3, is_labelled=True)
    classifier_seconds = measure_time(partial(GRABMDMClassifier().fit, data, "label"))[0]
    return _measure_answer_times(data, reuses_fit=True) | {"classifier": classifier_seconds}


def measure_sample_scaling():
    _measure_wide_view_times(100)  # triggers the lazy imports
    seconds_300_samples, seconds_3000_samples = map(_measure_wide_view_times, (300, 3000))
    for measure, seconds in seconds_3000_samples.items():
        if measure in seconds_300_samples:
            yield ResultRow(
                f"{measure}, three views of 3,000 × 2,000: {seconds:.2g} s",
                seconds / seconds_300_samples[measure],
                "times 300 samples",
                maximum=12,
            )


def run_benchmark(data_directory):
    yield from _compare_with_standard_tools()
    yield from measure_peak_memory()
    yield from measure_view_scaling()
    yield from measure_sample_scaling()
    if data_directory:
        yield from _compare_with_mofa(data_directory)
