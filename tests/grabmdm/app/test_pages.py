"""Tests of the pages through Streamlit's AppTest."""

import gc
import os
import weakref

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest

from benchmarks.design_scenarios import simulate_study
from grabmdm.app.runtime.display import escape_markdown
from grabmdm.app.runtime.navigation import PAGES
from grabmdm.presenters import INSIGHT_PAGE_PRESENTERS
from grabmdm_core import cache
from tests.conftest import write_batched_views, write_views
from tests.grabmdm.app.helpers import (
    assert_no_exception,
    click_button,
    get_analysis,
    get_state,
    open_app,
    open_app_with_files,
    read_figures,
)
from tests.grabmdm.helpers import open_session

TABS = {
    "Bandwidth": ("bandwidth_part", ["percentiles", "stability"]),
    "Spectrum": ("spectrum_part", ["vectors", "clusters"]),
    "Embedding": ("shown", ["1", "3"]),
    "Insight": ("question", INSIGHT_PAGE_PRESENTERS),
    "Compare": ("compare_part", ["steps", "sketch", "robustness", "limit"]),
    "Heat_kernel": ("heat_part", ["spreading", "convergence", "eigenvalues", "own"]),
    "Regression": ("study", ["circle", "subspaces", "semitorus", "dimension", "surface"]),
}


@pytest.mark.parametrize(
    ("page", "query"),
    [
        *((page, {}) for page in (None, *PAGES) if page != "Insight"),
        *((page, {name: tab}) for page, (name, tabs) in TABS.items() for tab in tabs),
        *(
            (page, {"bandwidth": kind})
            for page in ("Bandwidth", "Spectrum")
            for kind in ("auto", "local")
        ),
        *(
            ("Heat_kernel", {"manifold": name, "heat_part": "spreading"})
            for name in ("torus", "disk")
        ),
        ("Spectrum", {"bandwidth": "auto", "spectrum_part": "clusters"}),
        ("Embedding", {"both": "true", "colour": "view:view 2"}),
    ],
    ids=str,
)
def test_each_page_opens_directly_and_draws_valid_figures(page, query):
    app = open_app(page, **query)
    assert not app.error and read_figures(app)
    for figure in read_figures(app):
        assert go.Figure(figure).layout.title.text  # this also validates every property


def test_display_controls_compute_nothing_and_settings_persist_across_pages():
    app = open_app("Embedding")
    before = cache.computation_counts.copy()
    assert_no_exception(app.selectbox(key="colour").select("cluster").run())
    assert_no_exception(app.segmented_control(key="picture").set_value("axes").run())
    assert_no_exception(app.selectbox(key="x_axis").select(2).run())
    # Each picture is scored once.
    assert set(cache.computation_counts - before) <= {"_compute_trustworthiness"}
    assert_no_exception(app.select_slider(key="setting:c").set_value("0.22").run())
    assert get_state(app).settings["c"] == 0.22
    assert_no_exception(app.switch_page("pages/Bandwidth.py").run())
    assert "c = 0.22, as you set it" in app.markdown[0].value


def test_equal_settings_give_equal_figures_and_reset_restores_the_defaults():
    app = open_app("Embedding", n="150")
    initial_figures = read_figures(app)
    for value in ("0.046", "0.1", "auto"):
        assert_no_exception(app.select_slider(key="setting:c").set_value(value).run())
    assert read_figures(app) == initial_figures
    assert_no_exception(app.select_slider(key="setting:percentiles").set_value("0.2").run())
    assert (
        read_figures(app)
        != initial_figures
        == read_figures(click_button(app, "Reset the settings"))
    )


def test_replaced_data_is_garbage_collected():
    app, references = open_app("Embedding"), []
    for value in ("4", "5", "6"):
        references.append(weakref.ref(get_analysis(app).data))
        assert_no_exception(app.select_slider(key="noise:0").set_value(value).run())
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_the_grids_handles_part_and_return_to_the_initial_grid():
    app = open_app("Explore")
    assert_no_exception(app.select_slider(key="grid:ends").set_range(0.001, 1.0).run())
    assert_no_exception(app.select_slider(key="grid:ends").set_range(1.0, 1.0).run())
    assert app.select_slider(key="grid:ends").value == (0.83, 1.0)
    assert_no_exception(app.select_slider(key="grid:ends").set_range(0.001, 0.5).run())
    assert "c_grid" not in get_analysis(app).settings


def test_recovery_controls_remain_when_the_fit_fails():
    app = open_app("Bandwidth", c="1e-9")
    assert "too small" in app.error[0].value
    assert "Stability over c" in read_figures(app)[0]["layout"]["title"]["text"]
    app = open_app("Embedding")
    assert_no_exception(app.text_input(key="find").set_value("s").run())
    assert "Every sample is excluded" in click_button(app, "Exclude").error[0].value
    assert len(get_analysis(click_button(app, "Undo")).data) == 90 and not app.error


def test_a_constant_view_shows_an_error_on_every_page(tmp_path, rng):
    view_paths, _ = write_views(tmp_path, rng)
    view_paths[0].write_text(
        "id,a,b\n" + "".join(f"P{row_index:03},7,0.5\n" for row_index in range(60))
    )
    app = open_app_with_files(view_paths)
    app.session_state["workspace"].amend_state(lambda state: state.with_display(heat_part="own"))
    for page in PAGES:
        assert_no_exception(app.switch_page(f"pages/{page}.py").run())
        assert page in ("Lessons", "Regression", "Predict") or "no variation" in app.error[0].value


def test_settings_for_another_view_count_are_ignored_with_a_notice():
    app = open_app("Embedding", percentiles="[0.2,0.3]")
    assert "Percentile" in app.info[0].value and not app.error
    assert app.select_slider(key="setting:percentiles").value == "auto"


def test_an_unreadable_upload_shows_an_error_and_preserves_other_files(tmp_path, rng):
    view_paths, _ = write_views(tmp_path, rng)
    app = open_app_with_files(view_paths[:1])
    app.file_uploader[0].upload("broken.xlsx", b"nonsense").upload(
        view_paths[1].name, view_paths[1].read_bytes()
    )
    assert_no_exception(app.run())
    assert [error.value[:26] for error in app.error] == ["broken.xlsx cannot be read"]
    for kind in ("simulation", "files"):
        assert_no_exception(app.segmented_control(key="kind").set_value(kind).run())
    assert_no_exception(app.switch_page("pages/Embedding.py").run())
    assert not app.error and get_analysis(app).fit.view_names == ["rna", "protein"]


def test_a_single_table_can_be_split_or_used_for_prediction(tmp_path, rng):
    app = open_app_with_files(write_views(tmp_path, rng)[0][:1])
    assert not app.error and "Go to Predict" in [button.label for button in app.button]
    click_button(app, "Split into two views")
    assert get_analysis(app).fit.view_names == ["rna", "rna 2"]


def test_the_class_column_of_a_single_table_is_predicted(tmp_path, rng):
    (path, _), sheet_path = write_views(tmp_path, rng)
    table = pd.read_csv(path, index_col=0).join(pd.read_csv(sheet_path, index_col=0).iloc[:, 0])
    table.to_csv(path)
    app = assert_no_exception(open_app_with_files([path]).switch_page("pages/Predict.py").run())
    assert not app.error and any("of held" in element.value for element in app.markdown)
    assert app.selectbox(key="target").value == f"classes:{table.columns[-1]}"


def test_two_uploads_of_one_name_are_both_kept(tmp_path, rng):
    view_paths = write_views(tmp_path, rng)[0]
    app = open_app("Data", data="files")
    for path in (*view_paths, view_paths[0]):
        app.file_uploader[0].upload("data.csv", path.read_bytes())
        assert_no_exception(app.run())
        if app.warning:
            click_button(app, "Keep both")
    assert get_analysis(app).fit.view_names == ["data", "data (2)"]


def test_a_reader_question_is_answered_with_a_button_and_reverted(tmp_path, rng):
    view_paths = write_views(tmp_path, rng)[0]
    view_paths[0].write_text(view_paths[0].read_text().replace("P007,", "P008,"))
    app = open_app_with_files(view_paths)
    assert "P008 more than once" in app.warning[0].value and not read_figures(app)
    click_button(app, "Keep the first")
    assert len(get_analysis(app).data) == 60
    app.session_state["options:rna.csv:open"] = True
    assert_no_exception(app.run())
    assert any('<td class="ids">P000</td>' in element.proto.body for element in app.get("html"))
    app.session_state["options:rna.csv:open"] = True
    assert "P008 more than once" in click_button(app, "Forget my changes").warning[0].value


def test_an_outlier_is_excluded_with_one_click_and_restored_by_undo(tmp_path, rng):
    view_paths, _ = write_views(tmp_path, rng)
    view_paths[0].write_text(
        view_paths[0].read_text().replace("P007,", "P007,9999").replace("9999-", "9999")
    )
    app = open_app_with_files(view_paths)
    assert "P007" in app.warning[0].value and "rna0" in app.warning[0].value
    assert_no_exception(app.button(key="exclude outliers").click().run())
    assert not app.warning and get_state(app).excluded == ("P007",)
    assert_no_exception(
        next(button for button in app.button if button.label.startswith("Undo")).click().run()
    )
    assert get_state(app).excluded == ()


def test_a_failed_measurement_is_masked_with_one_click_and_restored_on_the_data_page(tmp_path, rng):
    view_paths, _ = write_views(tmp_path, rng)
    view_paths[0].write_text(
        view_paths[0].read_text().replace("P007,", "P007,9999").replace("9999-", "9999")
    )
    app = open_app_with_files(view_paths)
    assert_no_exception(app.switch_page("pages/Insight.py").run())
    assert_no_exception(app.segmented_control(key="insight_part").set_value("samples").run())
    click_button(app, "Treat them as missing")
    assert get_analysis(app).data.presence.loc["P007"].tolist() == [False, True]
    assert_no_exception(app.switch_page("pages/Data.py").run())
    assert app.multiselect(key="masked:rna").value == ["P007"]
    assert not get_state(click_button(app, "Restore all")).masked


def test_a_card_shows_and_changes_the_preprocessing_of_its_view(tmp_path, rng):
    app = open_app_with_files(write_views(tmp_path, rng)[0])
    assert_no_exception(app.selectbox(key="kind:rna").select("amounts").run())
    assert "rna cannot be prepared as amounts" in app.error[0].value
    assert_no_exception(app.selectbox(key="kind:rna").select("mixed units").run())
    captions = [caption.value.split(";")[0].rstrip(".") for caption in app.caption[1:3]]
    assert not app.error and captions == ["Taken as mixed units", "Taken as measurements"]
    click_button(app, "rna.csv")
    assert get_state(app).get_setting("kinds") == "auto"


def test_samples_with_a_missing_view_are_marked_or_excluded(tmp_path, rng):
    view_paths, _ = write_views(tmp_path, rng)
    view_paths[1].write_text("".join(view_paths[1].read_text().splitlines(keepends=True)[:-9]))
    app = open_app_with_files(view_paths)
    assert read_figures(app)[1]["layout"]["yaxis"]["ticktext"] == ["51 samples", "9 samples"]
    assert_no_exception(app.switch_page("pages/Embedding.py").run())
    open_marker_ids = [
        sample
        for trace in read_figures(app)[0]["data"]
        if trace["xaxis"] == "x"
        for sample, symbol in zip(trace["text"], trace["marker"]["symbol"])
        if symbol.endswith("open")
    ]
    assert sorted(open_marker_ids) == [f"P0{row_index}" for row_index in range(51, 60)]
    assert_no_exception(
        app.switch_page("pages/Data.py").run().toggle(key="complete_only").set_value(True).run()
    )
    assert len(get_analysis(app).axes) == 51


def test_samples_are_found_by_id_and_named():
    app = open_app("Embedding")
    assert_no_exception(app.text_input(key="find").set_value("s7, s12").run())
    assert_no_exception(app.text_input(key="group_name").set_value("odd ones").run())
    assert get_state(app).groups == {"odd ones": ("s7", "s12")}
    assert "odd ones" in [trace["name"] for trace in read_figures(app)[0]["data"]]
    for key, member_count, excluded_count in (
        ("group:odd ones", 2, 0),
        ("group:two:Select", 2, 0),
        ("group:two:Exclude", 2, 2),
        ("group:two:Include", 2, 0),
        ("group:two:Delete", 0, 0),
    ):
        app.session_state["group list"] = True
        assert_no_exception(app.run())
        app.session_state["group list"] = True
        control = (
            app.button(key=key).click() if "two" in key else app.text_input(key=key).input("two")
        )
        state = get_state(assert_no_exception(control.run()))
        assert (len(state.groups.get("two", ())), len(state.excluded)) == (
            member_count,
            excluded_count,
        )


@pytest.mark.parametrize(
    "query", [{"c": "-3"}, {"data": "nope"}, {"n": "1e12"}, {"noise": "[1]"}, {"c": "1e-9"}]
)
def test_an_invalid_link_shows_an_error(query):
    assert open_app("Embedding", **query).error


def test_markdown_in_names_is_escaped():
    assert escape_markdown("![x](y) *a* a_b _c $1 <b>") == r"!\[x\](y) \*a\* a_b \_c \$1 \<b\>"


def _apply_random_action(app, rng):
    """Change a random control or page, favouring extreme values and skipping slow controls."""
    slow_keys = (
        "n",
        "dimension",
        "N",
        "trials",
        "replications",
        "sweep_n",
        "semicircle_n",
        "compare_part",
        "study",
    )
    controls = [*app.select_slider, *app.selectbox, *app.segmented_control, *app.toggle, *app.radio]
    controls = [
        control
        for control in controls
        if control.key not in slow_keys and not control.key.startswith("paper:")
    ]
    if not controls or rng.random() < 0.15:
        return app.switch_page(f"pages/{rng.choice(PAGES)}.py")
    control = controls[rng.integers(len(controls))]
    if control.type == "toggle":
        return control.set_value(not control.value)
    option_indices = [
        0,
        min(1, len(control.options) - 1),
        len(control.options) - 1,
        rng.integers(len(control.options)),
    ]
    if control.key == "grid:ends":
        return control.set_range(
            *(float(control.options[index]) for index in sorted(rng.choice(option_indices, 2)))
        )
    return control.set_value(control.options[rng.choice(option_indices)])


@pytest.mark.parametrize("seed", range(int(os.environ.get("GRABMDM_FUZZ_SEEDS", 3))))
def test_random_actions_raise_no_exception(seed, tmp_path, rng):
    rng = np.random.default_rng(seed)
    view_paths, sheet_path = write_views(tmp_path, rng, n=rng.choice([12, 60]))
    app = (
        open_app_with_files([*view_paths, sheet_path])
        if seed % 3 == 2
        else open_app("Embedding", n="60")
    )
    for _ in range(30):
        app.session_state["advanced"] = True
        assert_no_exception(_apply_random_action(app, rng).run())
        if "analysis" in app.session_state["results"]:
            assert np.isfinite(get_analysis(app).axes).all()
        assert open_session(app.session_state["workspace"].build_query()).state == get_state(app)


def read_page_text(app):
    return " ".join(element.value for element in (*app.markdown, *app.caption, *app.warning))


def test_batch_adjustment_markers_and_undo(tmp_path, rng):
    paths, sheet_path, _ = write_batched_views(tmp_path, rng)
    app = open_app_with_files([*paths, sheet_path])
    assert_no_exception(app.switch_page("pages/Embedding.py").run())
    assert "Is it a batch? day explains" in read_page_text(
        app
    ) and "against label" in read_page_text(app)
    click_button(app, "Use 3 clusters, as label has")
    accuracy = get_analysis(app).compute_metrics()["accuracy"]
    assert_no_exception(app.switch_page("pages/Compare.py").run())
    assert app.dataframe[0].value["accuracy"][0] == accuracy < 0.9
    click_button(assert_no_exception(app.switch_page("pages/Embedding.py").run()), "Adjust for day")
    assert get_analysis(app).compute_metrics()["accuracy"] == 1 and not app.warning
    assert_no_exception(app.switch_page("pages/Insight.py").run())
    assert [annotation["text"] for annotation in read_figures(app)[0]["layout"]["annotations"]] == [
        "Before",
        "After",
    ]
    assert_no_exception(app.segmented_control(key="insight_part").set_value("clusters").run())
    assert "markers for the clusters" in read_page_text(click_button(app, "Find their markers"))
    assert {trace["type"] for figure in read_figures(app)[:2] for trace in figure["data"]} == {
        "scatter",
        "violin",
    }
    assert_no_exception(app.selectbox(key="role:label").select("day").run())
    click_button(click_button(app, "Undo"), "Undo")
    assert (get_state(app).label, get_state(app).batch) == (None, None)


def test_insight_opens_on_all_verdicts_under_a_design_that_can_be_changed(tmp_path, rng):
    data = simulate_study(rng, "nested", "Gaussian", 5).data
    paths = [tmp_path / name for name in ("first.csv", "second.csv", "labels.csv")]
    for path, table in zip(paths, [*data.views.values(), data.metadata]):
        table.rename_axis("sample").to_csv(path)
    app = open_app_with_files(paths)
    assert "10 codes, 4 samples each" in read_page_text(app)
    assert_no_exception(app.switch_page("pages/Insight.py").run())
    assert read_page_text(app).count("-badge[") == len(INSIGHT_PAGE_PRESENTERS)
    assert_no_exception(app.button(key="open:shared").click().run())
    assert_no_exception(app.selectbox(key="role:subject").select("").run())
    assert_no_exception(app.multiselect(key="role:covariates").set_value([]).run())
    assert_no_exception(app.selectbox(key="role:time_column").select("(row order)").run())
    assert "40 samples in row order" in read_page_text(app) and read_figures(app)
    assert "10 codes" in read_page_text(click_button(app, "Infer it again"))


def test_a_failing_baseline_shows_a_warning():
    app = open_app(
        "Compare", compare_part="sweep", sweep_rivals='["nonparametric CCA"]', sweep_n="150"
    )
    assert "10 runs of nonparametric CCA gave no map" in app.warning[0].value


def test_batch_control_takes_several_columns(tmp_path, rng):
    paths, sheet_path, metadata = write_batched_views(tmp_path, rng)
    metadata.assign(order=rng.permutation(60), animal=np.arange(60) // 2).to_csv(sheet_path)
    app = open_app_with_files([*paths, sheet_path])
    assert_no_exception(app.switch_page("pages/Embedding.py").run())
    columns = ["day", "order", "animal"]
    assert_no_exception(app.multiselect(key="role:batch").set_value(columns).run())
    assert list(get_analysis(app).model.batch_kinds_.values()) == ["batches", "drift", "subjects"]
    assert_no_exception(app.switch_page("pages/Predict.py").run())
    assert_no_exception(app.switch_page("pages/Insight.py").run())
    for part, question in (("features", "markers"), ("samples", "batch")):
        assert_no_exception(app.segmented_control(key="insight_part").set_value(part).run())
        assert_no_exception(app.radio(key="question").set_value(question).run())
    assert "after the adjustment for day, order and animal" in read_page_text(app)
    assert get_state(click_button(app, "Remove the adjustment")).batch is None
