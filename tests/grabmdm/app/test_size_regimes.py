"""Every page opens with each source of data in each size regime.

The size thresholds are lowered, so that small data takes the code paths of large data.
"""

import io
import zipfile
from dataclasses import dataclass, field, replace
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from grabmdm.analysis import predictions
from grabmdm.app.runtime.navigation import PAGES
from grabmdm.presenters import INSIGHT_PAGE_PRESENTERS
from grabmdm.presenters import stability as stability_presenter
from grabmdm_core import cache, constants, load_sample
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.insight.stability import cluster_stability
from grabmdm_core.prediction import cross_validation
from tests.conftest import write_views
from tests.grabmdm.app.helpers import (
    assert_no_exception,
    get_analysis,
    get_state,
    open_app,
    open_app_with_files,
    read_figures,
    record_downloads,
)

SAMPLE_COUNT = 60
LANDMARK_COUNT = 50  # the minimum of the `landmarks` setting
EXPORT_FILE_NAMES = {
    "analysis.grabmdm",
    "settings.json",
    "reproduce.py",
    "report.html",
    "results.xlsx",
    "results.zip",
    "embedding.csv",
    "grabmdm_results.h5ad",
    "grabmdm_results.h5mu",
}


@dataclass(frozen=True)
class PageState:
    """A page and the display values that select one of its tabs. None is the home page."""

    page: str | None
    display: dict = field(default_factory=dict)
    has_figures: bool = True


def list_page_states(data, is_published, has_new_samples=False):
    """Return the states of all pages and tabs whose content depends on `data`."""
    first_view = next(iter(data.views))
    last_view = list(data.views)[-1]
    bandwidth_tabs = ["stability", "percentiles"] if is_published else ["scales"]
    return [
        PageState(None),
        PageState("Data"),
        PageState("Embedding"),
        PageState("Embedding", {"picture": "axes", "colour": f"view:{first_view}"}),
        PageState("Embedding", {"both": True}),
        *(PageState("Insight", {"question": question}) for question in INSIGHT_PAGE_PRESENTERS),
        PageState("Predict", {"target": f"classes:{data.label}"}),
        PageState("Predict", {"target": f"view:{last_view}"}),
        PageState("Export", {"export_part": "figures"}),
        PageState("Export", {"export_part": "paper"}),
        PageState("Export", {"export_part": "methods"}, has_figures=False),
        PageState("Export", {"export_part": "new"}, has_figures=has_new_samples),
        *(PageState("Bandwidth", {"bandwidth_part": tab}) for tab in bandwidth_tabs),
        PageState("Bandwidth", {"bandwidth_part": "distances"}),
        *(
            PageState("Spectrum", {"spectrum_part": tab})
            for tab in ("values", "vectors", "clusters")
        ),
        PageState("Explore"),
        PageState("Compare"),
        PageState("Heat_kernel", {"heat_part": "own", "heat_view": first_view}),
        PageState("Lessons"),
        PageState("Regression", {"semicircle_n": 32}),
    ]


def edit_state(app, edit):
    app.session_state["workspace"].amend_state(edit)


def open_page_state(app, state):
    edit_state(app, lambda analysis_state: replace(analysis_state, display=state.display))
    app.switch_page("app.py" if state.page is None else f"pages/{state.page}.py")
    return assert_no_exception(app.run())


def open_simulation(directory, rng):
    return open_app("Data", data="rings", n=str(SAMPLE_COUNT), dimension="2", noise="[0.02,0.02]")


def open_sample_data(directory, rng):
    app = open_app("Lessons", data="breast-cancer")
    sample_ids = load_sample("breast-cancer").ids
    excluded_ids = sample_ids.difference(sample_ids[::9][:SAMPLE_COUNT])
    edit_state(app, lambda analysis_state: replace(analysis_state, excluded=tuple(excluded_ids)))
    return assert_no_exception(app.switch_page("pages/Data.py").run())


def upload_with_new_samples(view_paths, sheet_path):
    """Upload the views as the data, and again as new samples for Export and Predict."""
    app = open_app_with_files([*view_paths, sheet_path])
    open_page_state(app, PageState("Export", {"export_part": "new"}))
    for path in view_paths:
        app.main.file_uploader[0].upload(path.name, path.read_bytes())
    assert len(get_state(assert_no_exception(app.run())).new_files) == len(view_paths)
    return app


def open_uploaded_files(directory, rng):
    return upload_with_new_samples(*write_views(directory, rng, SAMPLE_COUNT))


def open_sparse_files(directory, rng):
    """Upload sparse counts that the first five samples lack, and a dense view."""
    (_, protein_path), sheet_path = write_views(directory, rng, SAMPLE_COUNT)
    sample_ids = pd.read_csv(sheet_path, index_col=0).index.astype(object)
    rates = np.tile(rng.lognormal(-1, 0.5, 300), (3, 1))
    rates[np.arange(45) % 3, np.arange(45)] *= 15
    counts = sparse.csr_matrix(rng.poisson(rates[np.arange(SAMPLE_COUNT) % 3]))
    counts_path = directory / "counts.h5ad"
    anndata.AnnData(
        counts[5:],
        obs=pd.DataFrame(index=sample_ids[5:]),
        var=pd.DataFrame(index=pd.Index([f"gene{index}" for index in range(300)], dtype=object)),
    ).write(counts_path)
    return upload_with_new_samples([counts_path, protein_path], sheet_path)


SOURCES = {
    "simulation": open_simulation,
    "sample data": open_sample_data,
    "files": open_uploaded_files,
    "sparse files": open_sparse_files,
}


@pytest.fixture(autouse=True)
def reduce_refit_counts(monkeypatch):
    """Refits take most of the time, and their number selects no other code path."""
    monkeypatch.setattr(cross_validation, "_FOLD_COUNT", 2)
    monkeypatch.setattr(
        stability_presenter, "cluster_stability", partial(cluster_stability, resamples=2)
    )


def lower_thresholds(regime, monkeypatch):
    if regime == "worker":
        for name, baseline in BASELINES.items():
            monkeypatch.setitem(BASELINES, name, replace(baseline, max_inline_samples=0))
        monkeypatch.setattr(predictions, "MAX_INLINE_SAMPLES", 0)
    elif regime == "sparse":
        monkeypatch.setattr(constants, "MAX_DENSE_VALUES", 5000)
        monkeypatch.setattr(constants, "VARIABLE_FEATURE_COUNT", 100)


def assert_downloads_are_valid(downloads):
    assert downloads.keys() >= EXPORT_FILE_NAMES
    contents = {file_name: generate() for file_name, generate in downloads.items()}
    assert [file_name for file_name, content in contents.items() if not content] == []
    assert len(pd.read_csv(io.BytesIO(contents["embedding.csv"]))) == SAMPLE_COUNT
    for file_name in ("analysis.grabmdm", "results.xlsx", "results.zip"):
        assert zipfile.ZipFile(io.BytesIO(contents[file_name])).testzip() is None
    assert "Not answered" not in contents["report.html"]


def assert_page_output(app, state):
    """The page shows its figures and no error."""
    errors = [element.value for element in app.error]
    assert errors == [], state
    assert [element.value for element in app.warning if "gave no map" in element.value] == []
    if state.page == "Compare":
        assert len(read_figures(app)) == len(app.dataframe[0].value) > 1
    elif state.has_figures:
        assert read_figures(app), (state, [element.value for element in app.markdown])


def assert_size_regime(analysis, regime):
    solved_row_count = len(analysis.fit.rows)
    assert len(analysis.data) == SAMPLE_COUNT
    assert solved_row_count == (LANDMARK_COUNT if regime == "landmarks" else SAMPLE_COUNT)
    has_sparse_view = any(isinstance(view, SparseTable) for view in analysis.data.views.values())
    assert has_sparse_view == (regime == "sparse")


def visit_pages(app, regime, bandwidth, pages):
    """Open and check every state of `pages` with the given `bandwidth` setting."""
    settings = {"n_clusters": 3, "bandwidth": bandwidth}
    if regime == "landmarks":
        settings["landmarks"] = LANDMARK_COUNT
    edit_state(
        app, lambda analysis_state: replace(analysis_state, settings={}).with_settings(**settings)
    )
    analysis = get_analysis(assert_no_exception(app.switch_page("pages/Data.py").run()))
    assert_size_regime(analysis, regime)
    assert analysis.model.mode_ == ("published" if bandwidth == "published" else "local")
    states = list_page_states(
        analysis.data, bandwidth == "published", bool(get_state(app).new_files)
    )
    assert {state.page for state in states} == {None, *PAGES}
    for state in states:
        if state.page not in pages:
            continue
        job_count = cache.computation_counts["_run_in_worker"]
        assert_page_output(open_page_state(app, state), state)
        is_regression = state.display.get("target", "").startswith("view:")
        fits_all_samples = is_regression and bool(get_state(app).new_files)
        expects_worker = regime == "worker" and (state.page == "Compare" or fits_all_samples)
        assert (cache.computation_counts["_run_in_worker"] > job_count) == expects_worker, state


# Each regime meets both bandwidths. The worker cases follow the exact ones with the same data and
# bandwidth, so that they reuse the cached stages.
@pytest.mark.parametrize(
    ("source", "regime", "bandwidth"),
    [
        ("simulation", "exact", "published"),
        ("simulation", "worker", "published"),
        ("simulation", "landmarks", "auto"),
        ("sample data", "exact", "auto"),
        ("sample data", "worker", "auto"),
        ("sample data", "landmarks", "published"),
        ("files", "exact", "auto"),
        ("files", "worker", "auto"),
        ("files", "landmarks", "auto"),
        ("sparse files", "sparse", "auto"),  # only a file can hold a sparse matrix
    ],
)
def test_every_page_opens(source, regime, bandwidth, tmp_path, rng, monkeypatch):
    downloads = record_downloads(monkeypatch)
    lower_thresholds(regime, monkeypatch)
    app = SOURCES[source](tmp_path, rng)
    visit_pages(app, regime, bandwidth, pages={None, *PAGES})
    assert_downloads_are_valid(downloads)
    if regime != "worker":  # these pages submit no job to the worker
        other_bandwidth = "auto" if bandwidth == "published" else "published"
        visit_pages(app, regime, other_bandwidth, pages={"Embedding", "Bandwidth", "Spectrum"})
