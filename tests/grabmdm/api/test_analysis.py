"""`grabmdm.analyse_views` and the public methods of `Analysis`."""

import numpy as np
import pandas as pd
import pytest

import grabmdm
from benchmarks.design_scenarios import simulate_study
from grabmdm_core import GRABMDMClustering, InputError


@pytest.fixture(scope="module")
def study():
    return simulate_study(np.random.default_rng(0), "paired", "Gaussian", 20, effect_size=3).data


def test_files_frames_and_arrays_give_the_same_analysis(study, tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in study.views]
    for path, table in zip(paths, study.views.values()):
        table.to_csv(path)
    expected = GRABMDMClustering(2).fit_predict(study)
    tables = list(study.views.values())
    for data in (paths, study, study.views, tables, [table.to_numpy() for table in tables]):
        analysis = grabmdm.analyse_views(data, n_clusters=2)
        assert isinstance(analysis, grabmdm.Analysis)
        np.testing.assert_array_equal(analysis.cluster_labels, expected)


def test_roles_are_names_or_values_matched_by_id(study):
    sheet = study.metadata[::-1]
    analysis = grabmdm.analyse_views(study.views, label=sheet["label"], subject=sheet["code"])
    assert analysis.design.describe() == "20 codes, 2 samples each; label varies within each code."
    assert analysis.data.labels.equals(study.labels)
    plain = grabmdm.analyse_views(study, subject="", time="", covariates="")
    assert plain.design.describe() == "40 independent samples."


def test_markers_of_a_label_cluster_group_and_feature(study):
    analysis = grabmdm.analyse_views(study, n_clusters=2)
    member_ids = list(study.ids[study.labels == 1])
    for target in (None, "label", "cluster", 0, member_ids, ("view 1", "f0")):
        found = analysis.find_markers(target).table.query("marker")["feature"]
        assert len(found) > 25 and np.mean(found.str[1:].astype(int) % 4 < 2) > 0.85


@pytest.mark.parametrize("view_count", [1, 2])
def test_prediction_and_quality_control(study, view_count):
    tables = dict(list(study.views.items())[:view_count])
    analysis = grabmdm.analyse_views(
        {name: table[:30] for name, table in tables.items()}, label=study.labels
    )
    table = analysis.predict_target("label", {"view 1": tables["view 1"][30:]})
    assert list(table.index) == list(study.ids[30:])
    assert list(table["prediction"].astype(int)) == list(study.labels[30:])
    from_array = analysis.predict_target("label", {"view 1": tables["view 1"][30:].to_numpy()})
    np.testing.assert_allclose(from_array["confidence"], table["confidence"])
    metrics = analysis.compute_qc_metrics()
    assert len(metrics) == 30 * view_count and not metrics["flag"].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"neighbors": 5}, "no parameter neighbors. Use .*neighbours"),
        ({"n_clusters": "many"}, "n_clusters"),
        ({"subject": "rat"}, "no annotation 'rat'. Use label and code"),
        ({"label": pd.Series([0, 1])}, "40 samples"),
    ],
)
def test_invalid_arguments_are_named(study, arguments, message):
    with pytest.raises(InputError, match=message):
        grabmdm.analyse_views(study, **arguments)
