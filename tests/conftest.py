"""Fixtures, data generators and assertions shared by all tests."""

from subprocess import Popen
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import Browser
from sklearn.metrics import adjusted_rand_score

from grabmdm_core import GRABMDM, Dataset, GRABMDMClustering
from tests.browser import BrowserSession, launch_chromium, run_server


class RunningServer(NamedTuple):
    """An app server, and the browser that connects to it."""

    browser: Browser
    url: str
    process: Popen


@pytest.fixture(autouse=True)
def data_directory(tmp_path_factory, monkeypatch):
    """Point GRABMDM_DATA_DIR at a temporary directory, to protect the user's saved analyses."""
    directory = tmp_path_factory.mktemp("saved")
    monkeypatch.setenv("GRABMDM_DATA_DIR", str(directory))
    return directory


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="module")
def running_server(browser):
    with run_server() as (url, process):
        yield RunningServer(browser=browser, url=url, process=process)


@pytest.fixture
def browser_session(running_server):
    session = BrowserSession(running_server.browser, running_server.url)
    yield session
    session.page.context.close()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def simulate_grouped_views(rng, n=200, groups=2, widths=(10, 10), separation=6.0):
    """Return views and labels of unit-variance Gaussian groups, `separation` apart per view."""
    labels = np.arange(n) % groups
    views = []
    for width in widths:
        centres = np.linalg.qr(rng.normal(size=(width, groups)))[0].T * separation / np.sqrt(2)
        views.append(centres[labels] + rng.normal(size=(n, width)))
    return views, labels


def simulate_continuum(rng, shape, n, width):
    """Return two noisy views of a "blob", a "gradient" or an "arc"."""
    position = rng.uniform(0, 3, (n, 1))
    latent = {
        "blob": rng.normal(size=(n, 4)),
        "gradient": 2 * position,
        "arc": 2 * np.hstack([np.cos(position), np.sin(position)]),
    }[shape]
    return [
        latent @ rng.normal(size=(latent.shape[1], width))
        + np.sqrt(width) / 6 * rng.normal(size=(n, width))
        for _ in range(2)
    ]


def compute_recovery_ari(views, labels, **settings):
    """Return the adjusted Rand index of a clustering with the true number of clusters."""
    clustering = GRABMDMClustering(len(set(labels)), GRABMDM(**settings))
    return adjusted_rand_score(labels, clustering.fit_predict(views))


def build_dataset(views, **annotations):
    ids = pd.Index([f"s{row_index}" for row_index in range(len(views[0]))])
    tables = {
        f"view {view_number}": pd.DataFrame(
            view, ids, [f"f{feature_index}" for feature_index in range(view.shape[1])]
        )
        for view_number, view in enumerate(views, 1)
    }
    label = "label" if "label" in annotations else None
    return Dataset(tables, pd.DataFrame(annotations, ids), label=label)


def assert_same_map(first, second, tolerance=1e-5):
    assert first.shape == second.shape
    np.testing.assert_allclose(first, second, atol=tolerance * np.abs(first).max(), rtol=0)


def write_views(directory, rng, n=60, names=("rna", "protein")):
    """Write two CSV views of three groups and a sample sheet, and return their paths."""
    views, labels = simulate_grouped_views(rng, n, 3, (8, 6), separation=9)
    ids = pd.Index([f"P{row_index:03d}" for row_index in range(n)], name="sample_id")
    for name, view in zip(names, views):
        columns = [f"{name}{feature_index}" for feature_index in range(view.shape[1])]
        pd.DataFrame(view.round(4), ids, columns).to_csv(directory / f"{name}.csv")
    sheet = pd.DataFrame(
        {"label": np.array(["a", "b", "c"])[labels], "dose": labels + rng.random(n)}, ids
    )
    sheet.to_csv(directory / "sheet.csv")
    return [directory / f"{name}.csv" for name in names], directory / "sheet.csv"


def write_batched_views(directory, rng):
    """Write the files of `write_views` with a strong batch effect of the annotation "day"."""
    paths, sheet_path = write_views(directory, rng)
    metadata = pd.read_csv(sheet_path, index_col=0).assign(day=np.arange(60) // 30)
    metadata.to_csv(sheet_path)
    for path in paths:
        table = pd.read_csv(path, index_col=0)
        (table + np.outer(metadata["day"], 9 * rng.normal(size=table.shape[1]))).to_csv(path)
    return paths, sheet_path, metadata
