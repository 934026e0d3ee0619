import numpy as np
import pytest
from scipy.stats import spearmanr

from grabmdm_core import GRABMDM, InputError
from grabmdm_core.insight.time_course import _find_default_root, time_course
from tests.conftest import build_dataset, simulate_grouped_views


@pytest.fixture
def time_course_data(rng):
    """Each view has increasing, peaked, decreasing and constant features."""
    time = rng.random(200)
    shapes = np.column_stack([time, np.exp(-(((time - 0.5) / 0.2) ** 2)), -time, 0 * time])
    views = [4 * np.repeat(shapes, 4, axis=1) + 0.5 * rng.normal(size=(200, 16)) for _ in "ab"]
    return build_dataset(views, day=time)


@pytest.mark.parametrize("bandwidth", ["auto", "published"])
def test_pseudotime_increases_from_root(time_course_data, bandwidth):
    model, time = (
        GRABMDM(bandwidth=bandwidth).fit(time_course_data),
        time_course_data.metadata["day"],
    )
    pseudotime = model.pseudotime(time.idxmin())
    assert pseudotime[time.argmin()] == 0 and pseudotime.max() == 1
    assert np.array_equal(pseudotime, model.pseudotime(time.argmin()))
    assert (
        spearmanr(pseudotime, time)[0] > 0.9
        and spearmanr(model.pseudotime(time.idxmax()), time)[0] < -0.9
    )
    for root in ("nobody", 200, 1.5):
        with pytest.raises(InputError, match="There is no sample"):
            model.pseudotime(root)


def test_feature_shapes_are_oriented_by_time_annotation(time_course_data):
    answer = time_course(time_course_data, GRABMDM().fit(time_course_data))
    table = answer.table.assign(kind=lambda rows: rows["feature"].str[1:].astype(int) // 4)
    assert table["confirmed"].tolist() == (table["kind"] < 3).tolist()
    shapes = table[table["confirmed"]].groupby("kind")["shape"].unique().map(list).tolist()
    assert shapes == [["rises"], ["rises and falls"], ["falls"]] and "with day" in answer.sentence


def simulate_curve(rng, times, width):
    bumps = 3 * np.exp(-((times[:, None] - rng.random(width)) ** 2) / 0.05)
    return bumps + 0.3 * rng.normal(size=bumps.shape)


def test_course_lies_within_one_piece(rng):
    times = rng.random(150)
    foreign = 3 * rng.normal(size=(2, 1, 30)) + 0.3 * rng.normal(size=(2, 15, 30))
    views = [np.vstack([simulate_curve(rng, times, 30), values]) for values in foreign]
    answer = time_course(views, GRABMDM().fit(views))
    pseudotime = answer.details["pseudotime"]["pseudotime"]
    assert answer.found and pseudotime[150:].isna().all() and pseudotime.max() == 1
    assert abs(spearmanr(pseudotime[:150], times)[0]) > 0.98


def test_chain_of_pieces_is_followed_in_order(rng):
    day = np.arange(120) % 6
    views = [simulate_curve(rng, day / 5, 40) for _ in "ab"]
    pseudotime = GRABMDM().fit(views).pseudotime(0)
    np.testing.assert_allclose(pseudotime, day / 5, atol=0.12)


@pytest.mark.parametrize("separation", [7, 20])
def test_no_feature_changes_across_separate_groups(rng, separation):
    views = simulate_grouped_views(rng, 150, 3, separation=separation)[0]
    assert not time_course(views, GRABMDM().fit(views)).table["confirmed"].any()


@pytest.mark.parametrize("stages", [[0, 1, 2, 4, 8], ["after", "before"]])
def test_known_time_is_tested_within_subjects(rng, stages):
    subject, step = np.divmod(np.arange(12 * len(stages)), len(stages))
    views = 4 * rng.normal(size=(2, 12, 20))[:, subject] + rng.normal(size=(2, len(step), 20))
    views[0][:, :2] += np.outer(step / step.max(), [4, -4])
    name = "day" if len(stages) > 2 else "label"
    data = build_dataset(list(views), **{name: np.array(stages)[step]}, x=subject)
    answer = time_course(data, GRABMDM().fit(data))
    found = answer.table[answer.table["adjusted p-value"] < 0.005].sort_values("feature")
    assert found["shape"].tolist() == ["rises", "falls"][:: 1 if name == "day" else -1]


def test_groups_joined_by_a_few_samples_are_not_one_course(rng):
    positions = np.r_[np.zeros(90), 0.45, 0.5, 0.55, np.ones(60)]
    views = [4 * positions[:, None] + rng.normal(size=(153, 20)) for _ in "ab"]
    answer = time_course(views, GRABMDM().fit(views))
    assert answer.details["pseudotime"]["pseudotime"].notna().all()
    assert len(answer.details["values"]) < 94 and "continuous stretch" in answer.sentence


def test_default_root_is_not_a_failed_measurement(time_course_data):
    model, annotations = GRABMDM().fit(time_course_data), time_course_data.metadata
    root = _find_default_root(annotations, model, is_failed=np.zeros(200, bool))
    next_root = _find_default_root(annotations, model, is_failed=np.arange(200) == root)
    assert next_root != root and annotations["day"].iloc[next_root] < 0.1
