import warnings

import numpy as np
import pandas as pd
import pytest

from grabmdm_core import InputError
from grabmdm_core.prediction import predict_target
from tests.conftest import build_dataset

WIDTHS = (60, 40)


def draw_views(rng, centres, codes):
    values = centres[codes] + rng.normal(size=(len(codes), sum(WIDTHS)))
    return np.split(values, [WIDTHS[0]], axis=1)


def test_unusual_samples_are_flagged_and_lose_confidence(rng):
    centres, labels = 0.8 * rng.normal(size=(4, sum(WIDTHS))), np.arange(120) % 3
    centres[:, 30:60] = 0
    data = build_dataset(draw_views(rng, centres, labels), label=labels)
    codes = np.r_[np.arange(150) % 3, np.full(30, 3), np.zeros(4, int)]
    views = draw_views(rng, centres, codes)
    views[0][180, :30] = views[1][180:183] = views[0][182] = np.nan
    views[0][183] *= 1000
    table = predict_target(data, "label", build_dataset(views))
    assert list(table) == ["prediction", "confidence", "flag"]
    ordinary, unseen = table[:150], table[150:180]
    assert (ordinary["prediction"] == codes[:150]).all() and ordinary["confidence"].median() > 0.95
    assert (ordinary["flag"] != "").mean() < 0.07
    assert (unseen["flag"] != "").mean() > 0.9 and unseen["confidence"].max() < 0.9
    assert "lacks informative features" in table["flag"]["s180"]
    assert table["flag"][["s181", "s182"]].tolist() == ["lacks view 2", "no values"]
    assert table["flag"]["s183"].startswith("on another scale in view 1")
    assert table["confidence"]["s180"] < 0.5 and pd.isna(table["prediction"]["s182"])
    assert table["prediction"]["s181"] == 0


def test_an_unseen_class_of_known_parts_is_flagged(rng):
    """It equals class 0 in one view and class 1 in the other, so each view alone is ordinary."""
    centres, labels = rng.normal(size=(4, sum(WIDTHS))), np.arange(90) % 3
    centres[3] = np.r_[centres[0, : WIDTHS[0]], centres[1, WIDTHS[0] :]]
    data = build_dataset(draw_views(rng, centres, labels), label=labels)
    table = predict_target(data, "label", draw_views(rng, centres, np.full(40, 3)))
    assert table["flag"].str.contains("unlike every class").mean() > 0.9
    assert table["confidence"].max() < 0.9


def test_intervals_cover_and_widen_with_less_information(rng):
    views = [rng.normal(size=(1350, 3)) for _ in range(2)]
    dose = views[0][:, 0] + views[1][:, 0] + 0.2 * rng.normal(size=1350)
    data = build_dataset([view[:150] for view in views], dose=dose[:150])
    views[1][550:950], views[0][950:] = np.nan, views[0][950:] + 8
    table = predict_target(data, "dose", [view[150:] for view in views])
    assert list(table) == ["prediction", "low", "high", "flag"]
    is_covered = ((table["low"] <= dose[150:]) & (dose[150:] <= table["high"])).to_numpy()
    assert np.abs(is_covered.reshape(3, -1).mean(axis=1)[:2] - 0.9).max() < 0.06
    widths = np.median((table["high"] - table["low"]).to_numpy().reshape(3, -1), axis=1)
    # The ideal widths are 3.29 times the standard deviations, 0.2 and 1.02.
    np.testing.assert_allclose(widths[:2], [0.66, 3.35], rtol=0.25)
    assert widths[2] > 3 and (table["flag"][800:] != "").all()


@pytest.mark.parametrize("view_count", [1, 2])
def test_only_a_named_new_batch_links_its_samples(rng, view_count):
    centres, labels = rng.normal(size=(3, sum(WIDTHS))), np.arange(90) % 3
    shifts, runs = 0.7 * rng.normal(size=(3, sum(WIDTHS))), np.arange(90) // 45

    def draw_batch(codes, run_codes, **annotations):
        views = draw_views(rng, centres[codes] + shifts[run_codes], np.arange(len(codes)))
        return build_dataset(views[:view_count], **annotations)

    data = draw_batch(labels, runs, label=labels, run=runs)
    new_data = draw_batch(labels[:12], 0)
    new_data.views["view 1"].iloc[0] = 50.0
    with warnings.catch_warnings(action="ignore"):  # a new batch may be suggested
        together = predict_target(data, "label", new_data, batch="run")
    pd.testing.assert_frame_equal(
        together[1:2], predict_target(data, "label", new_data[1:2], batch="run")
    )
    for codes, is_uniform in ((labels[:30], False), (np.full(30, 1), True)):
        table = predict_target(data, "label", draw_batch(codes, 2, run=[2] * 30), batch="run")
        assert (table["prediction"] == codes).all()
        assert (table["flag"].str.contains("too uniform") == is_uniform).all()


def test_own_samples_are_held_out_or_predicted(rng):
    view = rng.normal(size=(70, 3))
    view[:, 2] = view[:, 0] ** 2
    noise = np.where(np.arange(70) % 7, rng.normal(size=70), np.nan)
    data = build_dataset([view], noise=noise)
    table = predict_target(data, "noise")
    assert table.index.equals(data.ids) and table.notna().all(axis=None)
    assert table["prediction"].corr(data.metadata["noise"]) < 0.25
    assert np.median(np.abs(predict_target(data, "f2")["prediction"] - view[:, 2])) < 0.02


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("absent", {}, "no annotation 'absent'"),
        ("f0", {}, "a feature of view 1 and view 2"),
        ("label", {"kind": "number"}, "label is not a number"),
        ("label", {"kind": "ordinal"}, "kind must be"),
        ("label", {"views": ["rna"]}, "views names rna"),
        ("label", {"new_data": {"rna": np.ones((2, 3))}}, "new_data has the view rna"),
        ("label", {"views": ["view 1"], "from_embedding": True}, "two input views"),
    ],
)
def test_invalid_arguments_raise_input_error(rng, target, options, message):
    data = build_dataset(rng.normal(size=(2, 20, 3)), label=list("ab") * 10)
    with pytest.raises(InputError, match=message):
        predict_target(data, target, **options)
