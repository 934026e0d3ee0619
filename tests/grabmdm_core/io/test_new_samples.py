"""New samples are parsed like any file, with the fitted features as extra evidence."""

import numpy as np
import pandas as pd
import pytest

from grabmdm_core import GRABMDM, GRABMDMClustering, InputError, Question
from grabmdm_core.studies.held_out import predict_rows, regression_task, without_target
from tests.conftest import assert_same_map
from tests.grabmdm_core.io.conftest import assert_view_equals, build_workbook, simulate_table

IDS = [f"s{index}" for index in range(40)]
RNA = simulate_table(IDS, ["gene  a", "gene b", "gene c"])
PROTEIN = simulate_table(IDS, ["p1", "p2", "p3"], seed=1)
EXPECTED_RNA = RNA[:9].rename(columns={"gene  a": "gene a"})


@pytest.fixture
def dataset(read):
    workbook = build_workbook(rna=RNA, protein=PROTEIN.T)
    return read({"book.xlsx": workbook}, options={"rna": {"transform": "log"}})


FILE_VARIANTS = {
    "other order": {"x.csv": RNA[:9].iloc[:, ::-1].to_csv()},
    "features in rows": {"x.csv": RNA[:9].T.to_csv()},
    "two batches": {"x.csv": RNA[:8].to_csv(), "y.csv": RNA[8:9].T.to_csv()},
    "a read-me": {"x.xlsx": build_workbook(README=pd.DataFrame({"count": [9.5, 2]}), new=RNA[:9])},
    "more columns": {"x.csv": RNA[:9].assign(group="a", extra=1.5).to_csv()},
    "six of them in another view": {"x.csv": RNA[:9].to_csv(), "y.csv": PROTEIN[:6].to_csv()},
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_new_samples_are_read_and_transformed_like_the_training_data(read, dataset, variant):
    new_dataset = read(FILE_VARIANTS[variant], like=dataset)
    assert list(new_dataset.ids) == IDS[:9]
    assert_view_equals(new_dataset.views["rna"], np.log(EXPECTED_RNA))
    assert np.isfinite(GRABMDM(bandwidth="published").fit(dataset).transform(new_dataset)).all()


def test_training_samples_transform_to_their_fitted_coordinates(read, dataset):
    model = GRABMDM().fit(dataset)
    new_dataset = read({"x.csv": pd.concat([PROTEIN, RNA], axis=1)[:3].to_csv()}, like=dataset)
    assert_same_map(model.embedding_[:3], model.transform(new_dataset))


def test_missing_values_are_flagged_and_a_blank_row_gets_no_prediction(read, dataset):
    clustering = GRABMDMClustering(2).fit(dataset)
    single_sample = read("gene a,gene b,gene c,p1,p2,p3\n5,,7,1,2,3\n", like=dataset)
    assert single_sample.flags().tolist() == ["1 missing value imputed"]
    assert clustering.embedding_.place(single_sample).notna().all(axis=None)
    new_dataset = read("id,p1,p2,p3\na,1,2,3\nb,,,\n", like=dataset)
    assert (
        new_dataset.flags().tolist() == ["lacks rna", "no values"]
        and clustering.predict(new_dataset)[1] == -1
    )
    assert clustering.embedding_.place(new_dataset)["axis 1"].isna().tolist() == [False, True]


def test_tables_are_matched_to_views_by_their_columns_or_else_their_names(read):
    dataset = read({"left.csv": PROTEIN.to_csv(), "right.csv": (2 * PROTEIN).to_csv()})
    assert (
        read({"week 2 right.csv": PROTEIN[:2].to_csv()}, like=dataset).flags().iloc[0]
        == "lacks left"
    )
    with pytest.raises(Question, match="columns of several views") as question_info:
        read(PROTEIN[:2].to_csv(), like=dataset)
    new_dataset = read(PROTEIN[:2].to_csv(), like=dataset, **question_info.value.arguments["left"])
    assert_view_equals(new_dataset.views["left"], PROTEIN[:2])
    with pytest.raises(InputError, match=r"columns of no view. For left, it lacks p1"):
        read(RNA.to_csv(), like=dataset)


def test_one_view_of_a_split_table(read):
    wide = pd.concat([RNA, PROTEIN.add_prefix("prot ")], axis=1)
    dataset = read(wide.to_csv(), options={"a": {"split": "prefix"}})
    assert_view_equals(
        read(wide.iloc[:2, 3:].to_csv(), like=dataset).views["prot"], wide.iloc[:2, 3:]
    )


@pytest.mark.parametrize("transform", ["none", "log"])
def test_prediction_from_one_feature_is_in_the_original_target_units(read, transform):
    dose = np.arange(1, 41)
    table = pd.DataFrame({"dose": dose, "response": 2.5 * dose**1.5}).to_csv(index=False)
    dataset, target = read(table, options={"a": {"transform": transform}}), ("a", "response")
    new_dataset = read({"new.csv": "dose\n4\n\n25\n"}, like=without_target(dataset, target))
    predicted, _ = predict_rows(regression_task(dataset, target, ["a"]), new_dataset)
    np.testing.assert_allclose(predicted["predicted response"], [20, np.nan, 312.5], rtol=0.03)
    assert predicted["flag"].tolist() == ["", "no values", ""]
