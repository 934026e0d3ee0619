"""Fuzz test: mixed view kinds, missing values and duplicates give a valid result or InputError."""

import json
import os

import numpy as np
import plotly.graph_objects as go
import pytest
from scipy.spatial.distance import cdist

from grabmdm.analysis.results import Analysis
from grabmdm.export import report, tables
from grabmdm.plotting import embedding
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import InputError
from tests.conftest import assert_same_map, build_dataset, simulate_grouped_views

# Each converts a view of Gaussian measurements to another kind of data.
VIEW_TRANSFORMS = {
    "measurements": lambda view, rng: view,
    "mixed units": lambda view, rng: view * np.exp(3 * rng.normal(size=view.shape[1])),
    "amounts": lambda view, rng: np.exp(view),
    "counts": lambda view, rng: rng.poisson(np.exp(view / 2 + rng.uniform(-3, 3))).astype(float),
    "composition": lambda view, rng: np.exp(view) / np.exp(view).sum(axis=1, keepdims=True),
    "binary calls": lambda view, rng: (view > rng.uniform(0, 2)).astype(float),
    "distances": lambda view, rng: cdist(view, view),
    "noise": lambda view, rng: rng.normal(size=view.shape),
}


def simulate_untidy_views(rng):
    sample_count = rng.choice([12, 30, 90])
    feature_counts = rng.choice([1, 2, 5, 30, 150], rng.integers(2, 5))
    views, labels = simulate_grouped_views(rng, sample_count, 2, np.maximum(feature_counts, 2))
    transforms = list(VIEW_TRANSFORMS.values())
    views = [
        transforms[rng.integers(len(transforms))](view[:, :feature_count], rng)
        for view, feature_count in zip(views, feature_counts)
    ]
    for view in views:
        view[rng.random(view.shape) < rng.choice([0, 0, 0.05, 0.6])] = np.nan
        view[rng.random(sample_count) < rng.choice([0, 0, 0.2, 0.7])] = np.nan
    duplicate_indices = rng.integers(0, 3, rng.choice([0, 0, 2, sample_count]))
    row_indices = np.append(np.arange(sample_count), duplicate_indices)
    return [view[row_indices] for view in views], labels[row_indices]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(8 * int(os.environ.get("GRABMDM_FUZZ_SEEDS", 3))))
def test_untidy_data_is_embedded_and_reported(seed):
    rng = np.random.default_rng(seed)
    views, labels = simulate_untidy_views(rng)
    data = build_dataset(views, label=labels)
    settings = {"bandwidth": "published"} if seed % 4 == 3 else {}
    try:
        analysis = Analysis(data, settings, "auto" if seed % 2 else 3)
    except InputError as error:
        assert any(cause in str(error) for cause in ("no variation", "No sample has", "too few"))
        return
    assert np.isfinite(analysis.axes).all()
    coordinates = analysis.model.place(data).drop(columns="far")
    observed_mask = data.presence.any(axis=1)
    assert_same_map(
        analysis.model.embedding_[observed_mask], coordinates[observed_mask].to_numpy(), 1e-4
    )
    assert go.Figure(json.loads(embedding.plot_raw_views(data).to_json())).data
    assert len(tables.build_sample_table(analysis, {})) == len(data)
    assert "Methods" in report.render_report(analysis, AnalysisState())
