"""The jobs that pages pass to `make_cancellable` give the same results in the worker process."""

import importlib.util
import inspect

import numpy as np
import pandas as pd
import pytest

from grabmdm_core import GRABMDM, cache, read_views
from grabmdm_core.baselines.registry import BASELINES
from grabmdm_core.studies import circles, heat, semitorus
from grabmdm_core.studies.comparison import evaluate_method
from grabmdm_core.studies.held_out import predict_rows, regression_task
from grabmdm_core.studies.paper_sizes import PAPER_SIZES
from grabmdm_core.worker import make_cancellable
from tests.conftest import write_views

SAMPLE_COUNT = 30


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two views, one log-transformed, with text, date and incomplete annotations."""
    directory = tmp_path_factory.mktemp("views")
    view_paths, sheet_path = write_views(directory, np.random.default_rng(0), SAMPLE_COUNT)
    (pd.read_csv(view_paths[0], index_col=0) + 20).to_csv(view_paths[0])
    sheet = pd.read_csv(sheet_path, index_col=0)
    sheet["day"] = np.arange(SAMPLE_COUNT) % 2
    sheet["date"] = pd.date_range("2024-01-01", periods=SAMPLE_COUNT)
    sheet["site"] = ["north", None, "south"] * (SAMPLE_COUNT // 3)
    sheet.to_csv(sheet_path)
    return read_views(view_paths, labels=[sheet_path], options={"rna": {"transform": "log"}})


def run_in_worker(function, *args, **kwargs):
    job_count = cache.computation_counts["_run_in_worker"]
    result = make_cancellable(function, is_slow=True)(*args, **kwargs)
    assert cache.computation_counts["_run_in_worker"] == job_count + 1
    return result


@pytest.mark.parametrize("method", BASELINES)
def test_baseline_returns_map_and_scores_from_worker(method, dataset):
    if "UMAP" in method and importlib.util.find_spec("umap") is None:
        pytest.skip("The umap extra is not installed.")
    views = GRABMDM().fit(dataset).adjusted(dataset)
    assert views.transformed == {"rna"}
    outcome = run_in_worker(evaluate_method, method, dataset, {}, None, 3, views)
    assert outcome.error is None
    assert outcome.embedding.shape == (SAMPLE_COUNT, 2)
    assert np.isfinite(outcome.embedding).all()
    assert {"accuracy", "adjusted Rand index"} <= outcome.scores.keys()
    assert np.isfinite(list(outcome.scores.values())).all()


def test_batch_adjusted_views_and_fitted_method_reach_worker(dataset):
    model = GRABMDM().fit(dataset, batch="day")
    arguments = "PCA", dataset, {"method": model.method_}, None, 3, model.adjusted(dataset, "day")
    outcome = run_in_worker(evaluate_method, *arguments)
    np.testing.assert_allclose(outcome.embedding, evaluate_method(*arguments).embedding, atol=1e-9)


def test_regression_jobs_match_in_process_results(dataset):
    task = regression_task(dataset, "dose", list(dataset.views), groups="day")
    table, notes = run_in_worker(predict_rows, task, dataset[:5])
    expected_table, expected_notes = predict_rows(task, dataset[:5])
    pd.testing.assert_frame_equal(table, expected_table)
    assert notes == expected_notes


PAPER_STUDIES = {
    "heat": heat.run_heat_convergence_study,
    "semicircle": circles.run_semicircle_study,
    "semitorus": semitorus.run_semitorus_study,
    "dimension": semitorus.run_semitorus_study,
    "surface": semitorus.compute_validation_surface,
}


@pytest.mark.parametrize("study", PAPER_SIZES)
def test_paper_size_job_can_be_submitted_to_worker(study):
    """These jobs take up to hours, so only the import by name and the cache key are checked."""
    function, arguments = PAPER_STUDIES[study], PAPER_SIZES[study].arguments
    assert getattr(importlib.import_module(function.__module__), function.__name__) is function
    assert arguments.keys() <= inspect.signature(function).parameters.keys()
    assert cache.compute_digest(arguments) != cache.compute_digest({})
