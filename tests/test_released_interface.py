"""The interface that versions 0.1 and 0.2 released, checked against the live product.

It lists what README.md, the upgrade table of CHANGELOG.md, the user pages of docs/, the notebooks
and exported scripts showed at commit b06999e. Users' code depends on every entry, so add entries
but never edit or remove one. The names are strings so that a refactoring tool cannot rename them
together with the product; exclude this file from textual replacements.
"""

import ast
import dataclasses
import importlib
import inspect
import io
import json
import pkgutil
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
import zipfile
from operator import attrgetter
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
import streamlit as st
from scipy import sparse
from scipy.spatial.distance import cdist
from streamlit.testing.v1 import AppTest

from tests.grabmdm.app.helpers import record_downloads

ROOT = Path(__file__).parents[1]

# --- The library ---------------------------------------------------------------------------------

MODULES = ["grabmdm_core", "grabmdm_core.constants", "grabmdm_core.studies"]

# By module. Parameters before "/" were shown only by position, so their names may change. Those
# after "*" were shown only by keyword, so their positions may. Optional parameters may be added.
SIGNATURES = {
    "grabmdm_core": {
        "GRABMDM": """n_components="auto", bandwidth="auto", scaling="auto", percentiles="auto",
            c="auto", c_grid=None, delta="auto", diffusion_time=1, kernel="gaussian", decay=4,
            neighbours="auto", denoise="auto", sketch=False, sketch_size=12, alpha_before=0,
            alpha_after=0, lazy=False, landmarks="auto", mirror=(), random_state=0, kinds="auto",
            method=None""",
        "GRABMDM.fit": "self, /, views, y=None, batch=None",
        "GRABMDM.fit_transform": "self, /, views, y=None, batch=None",
        "GRABMDM.transform": "self, /, views, batch=None",
        "GRABMDM.transform_layout": "self, /, views, batch=None",
        "GRABMDM.place": "self, /, views, *, batch=None",
        "GRABMDM.adjusted": "self, /, views, batch=None",
        "GRABMDM.pseudotime": "self, /, root",
        "GRABMDM.diffusion_distances": "self, /, kind='averaged', rows=None",
        "GRABMDMClustering": "n_clusters='auto', embedding=None",
        "GRABMDMClustering.fit": "self, /, views, y=None, batch=None",
        "GRABMDMClustering.fit_predict": "self, views, /",
        "GRABMDMClustering.predict": "self, /, views, batch=None",
        "GRABMDMClassifier": "embedding=None",
        "GRABMDMClassifier.fit": "self, /, views, y, batch=None, subjects=None",
        "GRABMDMClassifier.predict": "self, /, views, batch=None",
        "GRABMDMClassifier.predict_proba": "self, /, views, batch=None",
        "GRABMDMClassifier.score": "self, views, y, /",
        "DiffusionKernelRidge": """kernel="diffusion", epsilon="auto", ridge="auto",
            scaling="auto", search="auto", n_pairs=256, fit_intercept=True, clip=False,
            landmarks="auto", random_state=0""",
        "DiffusionKernelRidge.fit": "self, /, X, y, validation=None",
        "DiffusionKernelRidge.predict": "self, X, /",
        "DiffusionKernelRidge.score": "self, X, y, /",
        "Dataset.complete": "self, /",
        "Dataset.flags": "self, /",
        "Dataset.with_label": "self, /, name",
        "Dataset.with_subject": "self, /, name",
        "Dataset.with_noise": "self, levels, /",
        "Dataset.with_units": "self, factors, /",
        "Dataset.without": "self, ids, /",
        "empirical_heat_kernel": "samples, sources, targets, /, *, epsilon, time",
        "load_sample": "name, /",
        "read_views": "paths, /, labels=None, options=None, match_near=None, *, like=None",
        "simulate": "name, /, n=600, dimension=100, noise=None, seed=0",
    },
    "grabmdm_core.insight.confounders": {"axis_confounders": "data, model"},
    "grabmdm_core.insight.contributions": {"view_contributions": "data, clustering"},
    "grabmdm_core.insight.disagreement": {"view_disagreement": "data, model"},
    "grabmdm_core.insight.features": {"associated_features": "data, pattern, name, /"},
    "grabmdm_core.insight.labels": {"clusters_against_labels": "data, clustering"},
    "grabmdm_core.insight.markers": {
        "markers": "data, groups, group=None, against=None, from_data=None"
    },
    "grabmdm_core.insight.sharing": {"shared_structure": "views, shuffles=199, /"},
    "grabmdm_core.insight.stability": {"cluster_stability": "clustering"},
    "grabmdm_core.insight.time_course": {"time_course": "data, model, root=None"},
    "grabmdm_core.multiview.mechanism": {
        "Mechanism.of": "fit, /",
        "Mechanism.chances": "self, state, /, steps",
        "Mechanism.walkers": "self, state, /, count, steps",
    },
    "grabmdm_core.prediction.judging": {"judge_classifier": "data, label, /"},
    "grabmdm_core.progress": {"reporting": "callback"},
    "grabmdm_core.single_cell": {"to_anndata": "data, clustering", "to_mudata": "data, clustering"},
    "grabmdm_core.studies.held_out": {
        # The manual names these two without an example, so users took the names from help().
        "regression_task": "data, target, views, groups=None, embedding=None",
        "predict_rows": "task, new",
        "without_target": "data, target",  # help(predict_rows) refers to it
    },
    "grabmdm_core.studies.one_view": {"diffusion_map": "points, /, epsilon", "spiral": ""},
}

# Each class with one of its base classes.
BASE_CLASSES = {
    "grabmdm_core:InputError": "builtins:ValueError",
    "grabmdm_core:Question": "grabmdm_core:InputError",
    "grabmdm_core:ConfoundingWarning": "builtins:UserWarning",
    "grabmdm_core:GRABMDM": "sklearn.base:TransformerMixin",
    "grabmdm_core:GRABMDMClustering": "sklearn.base:ClusterMixin",
    "grabmdm_core:GRABMDMClassifier": "sklearn.base:ClassifierMixin",
    "grabmdm_core:DiffusionKernelRidge": "sklearn.base:RegressorMixin",
    "grabmdm_core:Dataset": "builtins:object",
    "grabmdm_core:Method": "builtins:object",
    "grabmdm_core:Preparation": "builtins:object",
}

# By the class name of the instance, separated by whitespace.
ATTRIBUTES = {
    "GRABMDM": """embedding_ view_embeddings_ joint_embedding_ layout_ layout_reason_
        layout_is_axes_ layout_distortion_ eigenvalues_ n_components_ method_ mode_ reason_ notes_
        cautions_ view_names_ sample_ids_ presence_ annotations_ batch_ bandwidths_ percentiles_ c_
        c_grid_ spectral_distances_ delta_ noise_views_ pieces_ outliers_ fit_""",
    "GRABMDMClustering": "labels_ n_clusters_ n_axes_ reason_ evidence_ groups_ tree_ embedding_",
    "GRABMDMClassifier": "classes_ embedding_",
    "DiffusionKernelRidge": "epsilon_ ridge_ notes_ intercept_ kernel_ dual_coef_ n_landmarks_",
    "Method": """preparations weights kernel profiles dimension clusterer landmarks balanced walk
        diffusion_time mirror seed""",
    "Preparation": "kind unit_rows standardise robust denoise sketch",
    "Dataset": """views metadata ids notes label labels subject presence clean snr truth
        __len__ __getitem__""",
    "SparseTable": "matrix index columns __getitem__",
    "Answer": "sentence table details found checked",
    "Question": "arguments",
    "Mechanism": "block_matrix kernels",
}
METHOD_PART_CLASS_NAMES = ["Local", "Global", "Scanned", "Nested", "KMeans", "Preparation"]

PARAMETER_VALUES = {
    "GRABMDM": {
        "n_components": ["auto", 3],
        "bandwidth": ["auto", "local", "published"],
        "scaling": ["auto", "zscore", "none"],
        "percentiles": [0.5, (0.4, 0.6)],
        "c": [0.5],
        "c_grid": [(0.1, 0.2, 0.5)],
        "delta": [0.1],
        "kernel": ["gaussian", "polynomial", ("gaussian", "polynomial")],
        "kinds": ["measurements", ("measurements", "mixed units"), {"rna": "mixed units"}],
        "neighbours": ["auto", 10],
        "denoise": ["auto", True, False],
        "sketch": [True],
        "lazy": [True],
        "landmarks": ["auto", 50],
        "mirror": [(1, 2)],
        "random_state": [1, np.random.RandomState(0)],
    },
    "GRABMDMClustering": {"n_clusters": ["auto", 3]},
    "DiffusionKernelRidge": {
        "kernel": ["diffusion", "gaussian"],
        "epsilon": ["auto", 0.5],
        "ridge": ["auto", 1e-4],
        "scaling": ["auto", "zscore", "none"],
        "search": ["auto", "grid", "random"],
        "fit_intercept": [False],
        "clip": [True, 2.0],
        "landmarks": ["auto", 20],
    },
}
VIEW_KINDS = [
    "measurements",
    "mixed units",
    "counts",
    "amounts",
    "composition",
    "binary calls",
    "distances",
]
MODE_BY_BANDWIDTH = {"auto": "local", "local": "local", "published": "published"}
DIFFUSION_DISTANCE_KINDS = ["averaged", "joint"]

SIMULATIONS = [
    "clusters-uniform",
    "clusters-gaussian",
    "swiss-roll",
    "three-shapes",
    "rings",
    "pure-noise",
]
SIMULATED_VIEW_NAMES = ["view 1", "view 2"]
SIMULATED_COLUMN_NAMES = ["x1", "x2"]
SAMPLE_DATASETS = ["digits", "blood-cells", "breast-cancer"]

# The columns of tables and the keys of dicts, by the result that holds them.
RESULT_KEYS = {
    "GRABMDM.place": ["far"],
    "GRABMDMClustering.evidence_": ["stability"],
    "shared_structure.table": ["p-value"],
    "axis_confounders.details": ["followed"],
    "view_disagreement.table": ["flagged"],
    "Question.arguments": ["Replicates to average"],
    "to_anndata.obsm": ["X_grabmdm", "X_grabmdm_layout"],
    "to_anndata.obs": ["grabmdm_cluster"],
    "to_anndata.var": ["view"],
    "to_mudata.obsm": ["X_grabmdm", "X_grabmdm_layout"],
    "to_mudata.obs": ["grabmdm_cluster"],
}

# --- The reader ----------------------------------------------------------------------------------

READER_OPTIONS = {
    "use": ["view", "sheet", "off"],
    "orientation": ["rows", "columns"],
    "layout": ["plain"],
    "encoding": ["cp1251", "shift_jis", "gb18030"],
    "delimiter": [",", ";", "\t", "|", " "],
    "decimal": [".", ","],
    "header": [True, False],
    "lines": [{"1": "header"}, {"2-4": "data"}, {"2": "annotation"}, {"2-4": "skipped"}],
    "roles": [
        {"a_x": "feature"},
        {"a_x": "sample"},
        {"a_x": "annotation"},
        {"a_x": "ignored"},
        {"sample_id": "id"},
        {"sample_id": "names"},
        {"sample_id": "id", "p": "feature name", "q": "view", "r": "value"},
    ],
    "unreadable": ["gap"],
    "zeros": ["value", "gap"],
    "repeats": ["average", "first", "separate"],
    "transform": ["log", "clr"],
    "offset": [1],
    "split": ["prefix", "suffix"],
    "parts": [{"a_x": "first", "a_y": "first", "b_x": "second", "b_y": "second"}],
    "view": ["renamed"],
}
FILE_SUFFIXES = """.csv .tsv .txt .xlsx .xlsm .xls .npy .npz .mat .parquet .h5ad .h5mu .h5 .mtx
    .biom .qza .csv.gz .zip"""
UNNAMED_COLUMN_NAME = "column 3"
MATCH_NEAR_VALUES = [True, False]

# --- The command ---------------------------------------------------------------------------------

COMMAND_NAME = "grabmdm"
DATA_OPTIONS = ["--labels", "--label-column", "--subject", "--batch", "--settings"]
COMMAND_OPTIONS = {
    "embed": [*DATA_OPTIONS, "--root", "--anndata", "--out"],
    "predict": [*DATA_OPTIONS, "--new", "--new-batch"],
    "reproduce": [
        "--replications",
        "--out",
        "--study",
        "--no-rivals",
        "--paper-size",
        "--jobs",
        "--scheduler",
    ],
}
STREAMLIT_OPTIONS = {
    "--server.port": "8600",
    "--server.address": "127.0.0.1",
    "--server.headless": "true",
    "--server.maxUploadSize": "50",
}
BAD_INPUT_EXIT_STATUS = 2
STUDIES = ["clusters", "manifolds", "heat", "circles", "semitorus"]
REPRODUCE_OUTPUT_FILES = ["summary.csv", "summary.md"]
EMBED_OUTPUT_FILES = [
    "embedding.csv",
    "clusters.csv",
    "view_embeddings.csv",
    "eigenvalues.csv",
    "bandwidths.csv",
    "cluster_stability.csv",
    "markers.csv",
    "clusters_and_labels.csv",
    "pseudotime.csv",
    "load_results.R",
    "report.html",
    "methods.txt",
    "reproduce.py",
    "settings.json",
    "grabmdm_results.h5ad",
    "grabmdm_results.h5mu",
]
SCRIPT_OUTPUT_FILE = "reproduced.csv"

# A settings file also takes every parameter of GRABMDM but `method`.
SETTINGS_FILE = {
    "n_clusters": 3,
    "label": "label",
    "subject": "donor",
    "batch": "day",
    "excluded": ["s0"],
    "complete_only": True,
    "match_near": False,
    "options": {"rna": {"roles": {"a_x": "ignored"}}},
}

# --- The app -------------------------------------------------------------------------------------

PAGE_ADDRESSES = [
    "",  # Home
    "Data",
    "Embedding",
    "Insight",
    "Predict",
    "Export",
    "Bandwidth",
    "Spectrum",
    "Compare",
    "Lessons",
    "Heat_kernel",
    "Regression",
]
LESSON_QUERY_KEY = "lesson"
LESSON_NAMES = [
    "diffusion",
    "mechanism",
    "walk",
    "views",
    "bandwidth",
    "units",
    "ratios",
    "noise",
    "heat",
    "boundary",
]
# Each query key of a shared link, with its key in the exported settings file and a value.
LINK_QUERY = {
    "data": ("data", "rings"),
    "n": ("n", 40),
    "dimension": ("dimension", 3),
    "seed": ("seed", 1),
    "noise": ("noise", [0.02, 0.03]),
    "excluded": ("excluded", ["s1"]),
    "selection": ("selected", ["s2"]),
    "named_groups": ("groups", {"pair": ["s3", "s4"]}),
    "c": ("c", 0.4),
    "percentiles": ("percentiles", 0.6),
    "n_clusters": ("n_clusters", 3),
}
RIVAL_NAMES = [
    "multi-view diffusion maps",
    "fixed bandwidth",
    "equal bandwidth",
    "alternating diffusion",
    "all-pairs alternating diffusion",
    "kernel CCA",
    "nonparametric CCA",
    "multi-view t-SNE",
    "multi-view LLE",
    "multi-view Isomap",
    "multi-view UMAP",
    "PCA",
    "diffusion maps",
    "LLE",
    "t-SNE",
    "Isomap",
    "UMAP",
]
PROJECT_SUFFIX = ".grabmdm"
PROJECT_MANIFEST = "project.json"
ENVIRONMENT_VARIABLES = [
    "GRABMDM_CACHE_MB",
    "GRABMDM_DATA_DIR",
    "GRABMDM_SAVED_DAYS",
    "GRABMDM_SAVED_MB",
    "GRABMDM_SHARED",
]

# --- The checkout --------------------------------------------------------------------------------

EXTRAS = ["umap", "dask"]
MAKE_TARGETS = ["run", "test", "benchmark"]
BENCHMARK_ARGUMENTS = """--data quality peers picture calibration batches prediction speed sparse
    published scale regression reading features pages display stopping classroom studies"""
CHECKOUT_PATHS = [
    "app.py",
    "requirements.txt",
    "sample_data/breast-cancer/labels.csv",
    "sample_data/breast-cancer/mean.csv",
    "sample_data/breast-cancer/worst.csv",
    "sample_data/untidy-lab",
    *(f"notebooks/{name}.ipynb" for name in LESSON_NAMES),
]

# --- Helpers and fixtures ------------------------------------------------------------------------

SAMPLE_COUNT = 36


def import_name(name, module="grabmdm_core"):
    return attrgetter(name)(importlib.import_module(module))


def call_function(name, *args, **kwargs):
    """Call a function or class of `SIGNATURES` through its released import path."""
    (module,) = [module for module, signatures in SIGNATURES.items() if name in signatures]
    return import_name(name, module)(*args, **kwargs)


def parse_signature(parameters):
    return inspect.signature(eval(f"lambda {' '.join(parameters.split())}: None"))


def list_cases(values_by_group):
    return [(group, value) for group, values in values_by_group.items() for value in values]


def create_table(seed):
    """Return positive measurements of three groups, with two-word column names."""
    rng = np.random.default_rng(seed)
    centres = rng.uniform(10, 30, (3, 4))[np.arange(SAMPLE_COUNT) % 3]
    sample_ids = pd.Index([f"s{index}" for index in range(SAMPLE_COUNT)], name="sample_id")
    values = (centres + rng.normal(size=centres.shape)).round(2)
    return pd.DataFrame(values, sample_ids, ["a_x", "a_y", "b_x", "b_y"])


def read_project_metadata():
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def get_entry_point():
    """Return "module:function" from pyproject.toml, since installed metadata can be stale."""
    return read_project_metadata()["scripts"][COMMAND_NAME]


def run_command(monkeypatch, *arguments):
    """Run the console script in this process, and return its exit status."""
    monkeypatch.setattr(sys, "argv", [COMMAND_NAME, *map(str, arguments)])
    try:
        return pkgutil.resolve_name(get_entry_point())() or 0
    except SystemExit as system_exit:
        return system_exit.code or 0


def open_address(address, query):
    app = AppTest.from_file(ROOT / "app.py", default_timeout=120)
    for key, value in query.items():
        app.query_params[key] = value if isinstance(value, str) else json.dumps(value)
    app.switch_page(f"pages/{address}.py").run()
    assert not app.exception and not app.error
    return app


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    create_table(0).to_csv(directory / "rna.csv")
    create_table(1).add_prefix("p").to_csv(directory / "protein.csv")
    row_indices = np.arange(SAMPLE_COUNT)
    annotations = {
        "label": np.array(["a", "b", "c"])[row_indices % 3],
        "day": row_indices // 18,
        "donor": [f"d{index % 18}" for index in row_indices],
    }
    pd.DataFrame(annotations, create_table(0).index).to_csv(directory / "labels.csv")
    return directory


@pytest.fixture(scope="module")
def dataset(input_directory):
    paths = [input_directory / "rna.csv", input_directory / "protein.csv"]
    return call_function("read_views", paths, labels=[input_directory / "labels.csv"])


@pytest.fixture(scope="module")
def instances(dataset, tmp_path_factory):
    """An instance of each class of `ATTRIBUTES`, obtained as a user would."""
    model = call_function("GRABMDM").fit(dataset)
    method = attrgetter("method_")(model)
    values = create_table(0).to_numpy()

    sparse_path = tmp_path_factory.mktemp("sparse") / "counts.npz"
    sparse.save_npz(sparse_path, sparse.eye_array(5_100, 10_000, format="csr") * 3)
    (sparse_table,) = attrgetter("views")(call_function("read_views", [sparse_path])).values()

    repeated_ids = pd.DataFrame({"id": ["a", "b", "c", "a"], "x": [1.5, 2.5, 3.5, 2.5]})
    with pytest.raises(import_name("Question")) as question_info:
        call_function("read_views", {"assay": repeated_ids})
    return {
        "GRABMDM": model,
        "GRABMDMClustering": call_function("GRABMDMClustering").fit(dataset),
        "GRABMDMClassifier": call_function("GRABMDMClassifier").fit(dataset, "label"),
        "DiffusionKernelRidge": call_function("DiffusionKernelRidge").fit(values, values[:, 0]),
        "Method": method,
        "Preparation": attrgetter("preparations")(method)[0],
        "Dataset": dataset,
        "SparseTable": sparse_table,
        "Answer": call_function("shared_structure", dataset),
        "Question": question_info.value,
        "Mechanism": call_function("Mechanism.of", attrgetter("fit_")(model)),
    }


# --- Tests of the library ------------------------------------------------------------------------


@pytest.mark.parametrize("module", MODULES)
def test_module_is_importable(module):
    assert importlib.import_module(module).__name__ == module


@pytest.mark.parametrize(("module", "name"), list_cases(SIGNATURES))
def test_signature_accepts_released_calls(module, name):
    actual = inspect.signature(import_name(name, module))
    actual_parameters = list(actual.parameters.values())
    expected_parameters = parse_signature(SIGNATURES[module][name]).parameters.values()
    required_args, required_kwargs = [], {}
    for index, expected in enumerate(expected_parameters):
        if expected.kind is expected.KEYWORD_ONLY:
            parameter = actual.parameters[expected.name]
        else:
            parameter = actual_parameters[index]
            assert parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if expected.kind is not expected.POSITIONAL_ONLY:
            assert parameter.name == expected.name
            assert parameter.kind is not parameter.POSITIONAL_ONLY
        if expected.default is not expected.empty:
            assert parameter.default == expected.default, expected.name
        elif expected.kind is expected.KEYWORD_ONLY:
            required_kwargs[expected.name] = None
        else:
            required_args.append(None)
    actual.bind(*required_args, **required_kwargs)  # raises if a required parameter was added


@pytest.mark.parametrize(("name", "base_name"), BASE_CLASSES.items())
def test_class_has_base_class(name, base_name):
    assert issubclass(pkgutil.resolve_name(name), pkgutil.resolve_name(base_name))


@pytest.mark.parametrize("class_name", ATTRIBUTES)
def test_instance_has_attributes(class_name, instances):
    instance = instances[class_name]
    assert type(instance).__name__ == class_name
    assert [name for name in ATTRIBUTES[class_name].split() if not hasattr(instance, name)] == []


def test_help_lists_parameters_attributes_and_method_parts():
    parameters = parse_signature(SIGNATURES["grabmdm_core"]["GRABMDM"]).parameters
    expected_words = {
        "GRABMDM": {*parameters, *ATTRIBUTES["GRABMDM"].split()},
        "Method": {*ATTRIBUTES["Method"].split(), *METHOD_PART_CLASS_NAMES},
    }
    for class_name, words in expected_words.items():
        assert words - set(re.findall(r"\w+", import_name(class_name).__doc__)) == set()


def test_method_parts_can_be_replaced(instances):
    method = instances["Method"]
    parts = {name: getattr(method, name) for name in ATTRIBUTES["Method"].split()}
    assert dataclasses.replace(method, **parts) == method
    assert type(parts["kernel"]).__name__ in METHOD_PART_CLASS_NAMES
    assert type(parts["clusterer"]).__name__ in METHOD_PART_CLASS_NAMES


@pytest.mark.parametrize(("class_name", "parameter"), list_cases(PARAMETER_VALUES))
def test_estimator_fits_with_parameter_values(class_name, parameter, dataset):
    values = create_table(0).to_numpy()
    fit_arguments = (values, values[:, 0]) if class_name == "DiffusionKernelRidge" else (dataset,)
    for value in PARAMETER_VALUES[class_name][parameter]:
        estimator = call_function(class_name, **{parameter: value})
        assert estimator.fit(*fit_arguments) is estimator


@pytest.mark.parametrize("kind", VIEW_KINDS)
def test_view_is_prepared_as_kind(kind):
    values = create_table(0).to_numpy()
    special_views = {
        "counts": values.round(),
        "binary calls": (values > values.mean(axis=0)).astype(float),
        "distances": cdist(values, values),
    }
    views = [special_views.get(kind, values), create_table(1).to_numpy()]
    model = call_function("GRABMDM", kinds=(kind, "measurements")).fit(views)
    assert attrgetter("kind")(attrgetter("method_.preparations")(model)[0]) == kind


@pytest.mark.parametrize(("bandwidth", "mode"), MODE_BY_BANDWIDTH.items())
def test_mode_follows_bandwidth(bandwidth, mode, dataset):
    model = call_function("GRABMDM", **{"bandwidth": bandwidth}).fit(dataset)
    assert attrgetter("mode_")(model) == mode


@pytest.mark.parametrize("kind", [*DIFFUSION_DISTANCE_KINDS, "rna"])
def test_diffusion_distances_accept_kind(kind, instances):
    distances = call_function("GRABMDM.diffusion_distances", instances["GRABMDM"], kind, [0])
    assert distances.shape == (1, SAMPLE_COUNT)


def test_fit_predict_accepts_batch_keyword(dataset):
    """Exported scripts pass it, and it reaches `fit` through scikit-learn's **kwargs."""
    clustering = call_function("GRABMDMClustering", 3)
    assert clustering.fit_predict(dataset, **{"batch": "day"}).shape == (SAMPLE_COUNT,)


@pytest.mark.parametrize("name", SIMULATIONS)
def test_simulation_has_views_and_columns(name):
    views = attrgetter("views")(call_function("simulate", name, 30))
    assert list(views)[:2] == SIMULATED_VIEW_NAMES
    assert list(views["view 1"].columns[:2]) == SIMULATED_COLUMN_NAMES


@pytest.mark.parametrize("name", SAMPLE_DATASETS)
def test_sample_dataset_loads(name):
    assert isinstance(call_function("load_sample", name), import_name("Dataset"))


@pytest.mark.parametrize("result_name", RESULT_KEYS)
def test_result_has_keys(result_name, dataset, instances):
    owner_name, _, attribute = result_name.partition(".")
    if result_name == "GRABMDM.place":
        result = call_function(result_name, instances[owner_name], dataset)
    elif owner_name in instances:
        result = getattr(instances[owner_name], attribute)
    else:
        arguments = {
            "shared_structure": [dataset],
            "axis_confounders": [dataset, instances["GRABMDM"]],
            "view_disagreement": [dataset, instances["GRABMDM"]],
            "to_anndata": [dataset, instances["GRABMDMClustering"]],
            "to_mudata": [dataset, instances["GRABMDMClustering"]],
        }
        result = getattr(call_function(owner_name, *arguments[owner_name]), attribute)
    assert [key for key in RESULT_KEYS[result_name] if key not in result] == []


# --- Tests of the reader -------------------------------------------------------------------------


def write_table_for_option(path, option, value):
    """Write a table that can be read with the reader's `option` set to `value`."""
    table, csv_options = create_table(0), {}
    if (option, value) in [("orientation", "columns"), ("lines", {"2": "annotation"})]:
        table = table.T.rename_axis("gene")
    elif option == "roles" and "value" in value.values():
        table = table.rename_axis(columns="p").stack().rename("r").reset_index("p").assign(q="rna")
    elif option == "delimiter":
        csv_options = {"sep": value}
    elif option == "decimal":
        csv_options = {"sep": ";", "decimal": value}
    elif option == "header":
        csv_options = {"header": value}
    table.to_csv(path, **csv_options)


@pytest.mark.parametrize(("option", "value"), list_cases(READER_OPTIONS), ids=repr)
def test_reader_accepts_option(option, value, input_directory, tmp_path):
    write_table_for_option(tmp_path / "rna.csv", option, value)
    paths = [tmp_path / "rna.csv", input_directory / "protein.csv"]
    assert len(call_function("read_views", paths, None, {"rna": {option: value}})) == SAMPLE_COUNT


@pytest.mark.parametrize("suffix", FILE_SUFFIXES.split())
def test_reader_opens_files_with_suffix(suffix, tmp_path):
    """In a directory, a file with an unknown suffix is skipped and so raises no error."""
    create_table(0).to_csv(tmp_path / "rna.csv")
    (tmp_path / f"damaged{suffix}").write_bytes(b"\0\1")
    with pytest.raises(import_name("InputError"), match="damaged\\."):
        call_function("read_views", tmp_path)


def test_reader_addresses_unnamed_column_by_position(tmp_path):
    create_table(0).to_csv(tmp_path / "rna.csv", header=False)
    options = {"rna": {"header": False, "roles": {UNNAMED_COLUMN_NAME: "ignored"}}}
    dataset = call_function("read_views", [tmp_path / "rna.csv"], None, options)
    assert attrgetter("views")(dataset)["rna"].shape == (SAMPLE_COUNT, 3)


@pytest.mark.parametrize("match_near", MATCH_NEAR_VALUES)
def test_reader_accepts_match_near(match_near, input_directory):
    assert len(call_function("read_views", input_directory, None, None, match_near)) == SAMPLE_COUNT


# --- Tests of the command ------------------------------------------------------------------------


@pytest.mark.parametrize("subcommand", COMMAND_OPTIONS)
def test_subcommand_has_options(subcommand, monkeypatch):
    groups = []
    monkeypatch.setattr(click.Group, "main", lambda group, *args, **kwargs: groups.append(group))
    run_command(monkeypatch, subcommand)
    command = groups[0].get_command(click.Context(groups[0]), subcommand)
    options = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
    assert set(COMMAND_OPTIONS[subcommand]) - options == set()


def test_command_passes_server_options_to_streamlit():
    """In a subprocess, because the command starts threads. No server is started."""
    script = (
        "import os, pkgutil, streamlit.web.cli\n"
        "def print_arguments(arguments, **options):\n"
        "    print(*arguments, flush=True)\n"
        "    os._exit(0)\n"
        "streamlit.web.cli.main = print_arguments\n"
        f"pkgutil.resolve_name({get_entry_point()!r})()\n"
    )
    arguments = [word for option in STREAMLIT_OPTIONS.items() for word in option]
    output = subprocess.check_output(
        [sys.executable, "-c", script, *arguments], cwd=ROOT, text=True, timeout=120
    )
    assert " ".join(arguments) in output


def test_embed_reads_settings_keys_and_writes_files(input_directory, tmp_path, monkeypatch):
    parameters = parse_signature(SIGNATURES["grabmdm_core"]["GRABMDM"]).parameters
    defaults = {name: parameters[name].default for name in parameters if name != "method"}
    settings_path, output_directory = tmp_path / "input.json", tmp_path / "results"
    settings_path.write_text(json.dumps(defaults | SETTINGS_FILE))
    monkeypatch.chdir(input_directory)
    arguments = ["rna.csv", "protein.csv", "--labels", "labels.csv", "--settings", settings_path]
    arguments += ["--root", "s1", "--anndata", "--out", output_directory]
    assert run_command(monkeypatch, "embed", *arguments) == 0
    assert [name for name in EMBED_OUTPUT_FILES if not (output_directory / name).exists()] == []

    shutil.copytree(input_directory, output_directory, dirs_exist_ok=True)
    monkeypatch.chdir(output_directory)
    runpy.run_path("reproduce.py")
    assert len(pd.read_csv(SCRIPT_OUTPUT_FILE)) == SAMPLE_COUNT - len(SETTINGS_FILE["excluded"])


def test_reproduce_names_its_studies_on_bad_input(tmp_path, monkeypatch, capsys):
    exit_status = run_command(monkeypatch, "reproduce", "--study", "unknown", "--out", tmp_path)
    assert exit_status == BAD_INPUT_EXIT_STATUS
    assert set(STUDIES) - set(re.findall(r"\w+", capsys.readouterr().err)) == set()


# --- Tests of the app and the checkout -----------------------------------------------------------


def test_navigation_has_page_addresses(monkeypatch):
    addresses = set()
    navigation = st.navigation

    def record_addresses(pages_by_group, **options):
        addresses.update(page.url_path for pages in pages_by_group.values() for page in pages)
        return navigation(pages_by_group, **options)

    monkeypatch.setattr(st, "navigation", record_addresses)
    open_address("Data", {"data": "files"})
    assert set(PAGE_ADDRESSES) - addresses == set()


@pytest.mark.parametrize("name", LESSON_NAMES)
def test_lesson_address_opens_lesson(name, monkeypatch):
    downloads = record_downloads(monkeypatch)
    open_address("Lessons", {LESSON_QUERY_KEY: name})
    assert f"{name}.ipynb" in downloads


def test_link_query_reaches_exported_settings_and_project(monkeypatch):
    downloads = record_downloads(monkeypatch)
    open_address("Export", {key: value for key, (_, value) in LINK_QUERY.items()})
    record = json.loads(downloads["settings.json"]())
    record |= record["settings"]
    expected = dict(LINK_QUERY.values())
    assert {key: record[key] for key in expected} == expected
    (project_name,) = [name for name in downloads if name.endswith(PROJECT_SUFFIX)]
    assert PROJECT_MANIFEST in zipfile.ZipFile(io.BytesIO(downloads[project_name]())).namelist()


def test_compare_offers_rivals():
    app = open_address("Compare", {"data": "swiss-roll", "n": 40, "rivals": ["PCA"]})
    (rival_menu,) = [menu for menu in app.multiselect if menu.value == ["PCA"]]
    assert set(RIVAL_NAMES) - set(rival_menu.options) == set()


def test_source_names_environment_variables_and_summary_files():
    """Only the spelling is checked: the effects need a server, or a study of several seconds."""
    string_literals = {
        node.value
        for path in ROOT.glob("grabmdm*/**/*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant)
    }
    assert {*ENVIRONMENT_VARIABLES, *REPRODUCE_OUTPUT_FILES} - string_literals == set()


def test_checkout_has_extras_make_targets_and_paths():
    assert set(EXTRAS) <= read_project_metadata()["optional-dependencies"].keys()
    make_targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
    assert set(MAKE_TARGETS) <= set(make_targets)
    assert [path for path in CHECKOUT_PATHS if not (ROOT / path).exists()] == []


def test_benchmark_command_has_arguments():
    namespace = runpy.run_module("benchmarks.__main__")
    (command,) = [value for value in namespace.values() if isinstance(value, click.Command)]
    accepted = set()
    for parameter in command.params:
        accepted.update(parameter.opts, getattr(parameter.type, "choices", ()))
    assert set(BENCHMARK_ARGUMENTS.split()) - accepted == set()
