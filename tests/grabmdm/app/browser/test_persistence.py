"""Browser tests of persistence: reloads, disconnections, restarts, visitors, Back and Stop."""

import time

import psutil
import pytest

from tests.browser import BrowserSession, find_free_port, needs_chromium, run_server
from tests.conftest import write_views

pytestmark = needs_chromium


def create_edited_analysis(browser_session, directory, rng):
    """Upload files, name a group, exclude a sample and change a setting; return the traces."""
    view_paths, sheet_path = write_views(directory, rng)
    browser_session.open_page("Data?data=files")
    browser_session.upload_files("Measurements", [*view_paths, sheet_path])
    browser_session.navigate_to("Embedding")
    browser_session.submit_text("Find samples by id", "P00")
    browser_session.submit_text("Name as a group", "first ten")
    browser_session.submit_text("Find samples by id", "P059")
    browser_session.click_button("Exclude")
    browser_session.step_slider("Neighbours")
    return browser_session.read_traces()


def test_a_visitors_analysis_survives_restarts_and_stays_private(browser, tmp_path, rng):
    environment = {
        "GRABMDM_DATA_DIR": str(tmp_path / "saved"),
        "GRABMDM_SHARED": "1",
        "STREAMLIT_SERVER_DISCONNECTED_SESSION_TTL": "0",  # simulates a long disconnection
    }
    with run_server(port=(port := find_free_port()), env=environment) as (url, _):
        owner = BrowserSession(browser, url)
        traces = create_edited_analysis(owner, tmp_path, rng)
        assert {trace["name"] for trace in traces} == {"first ten", "other"}
        owner.reload_page()
        assert owner.read_traces() == traces
        owner.perform_action(lambda: owner.page.evaluate("socket.close()"))
        assert owner.read_traces() == traces

        other_session = BrowserSession(browser, url)
        assert "rna" not in owner.path and "P0" not in owner.path
        other_session.open_page(owner.path)
        assert "only their owner can open" in other_session.text and not other_session.read_traces()
        other_session.navigate_to("Home")
        assert "rna.csv" not in other_session.page.get_by_test_id("stApp").inner_html()
        other_session.page.context.close()
        message_count = owner.page.evaluate("messageCount")
    with run_server(port=port, env=environment):  # the first server was killed
        owner.wait_until_idle(message_count)
        assert owner.read_traces() == traces
        owner.click_button("Undo")  # the first click is handled, and the history is restored
        owner.click_button("Undo")
        assert "60 samples" in owner.text and "1 selected" in owner.text
        owner.open_page()
        owner.click_button("Go on with rna.csv")
        owner.click_button("Redo")
        owner.click_button("Redo")
        assert owner.read_traces() == traces
        owner.navigate_to("Home")
        owner.page.get_by_test_id("stPopoverButton").click()
        owner.click_button("Delete this analysis")
        assert "rna.csv" not in owner.text
        assert [path.name for path in (tmp_path / "saved").glob("visitors/*/*")] == ["lock"]
    owner.page.context.close()


def test_a_lesson_that_needs_no_data_preserves_the_current_data(browser_session, tmp_path, rng):
    traces = create_edited_analysis(browser_session, tmp_path, rng)
    browser_session.navigate_to("Lessons")
    browser_session.click_button("Boundaries")
    browser_session.click_button("Open this on Regression")
    assert "semicircle" in browser_session.text.lower()
    browser_session.navigate_to("Embedding")
    assert browser_session.read_traces() == traces


def test_back_returns_from_a_simulation_and_from_a_lessons_case(browser_session, tmp_path, rng):
    traces = create_edited_analysis(browser_session, tmp_path, rng)
    browser_session.navigate_to("Data")
    browser_session.click_button("Simulate")
    browser_session.perform_action(browser_session.page.go_back)
    browser_session.perform_action(browser_session.page.go_back)
    assert browser_session.path.startswith("Embedding") and browser_session.read_traces() == traces
    browser_session.navigate_to("Lessons")
    browser_session.click_button("3. The walk")
    browser_session.seek_animation(10)
    before = browser_session.path
    browser_session.click_button("Open the map on")
    assert "Two rings" in browser_session.text
    browser_session.perform_action(browser_session.page.go_back)
    assert (
        browser_session.path == before
        and browser_session.page.locator(".film output").inner_text() == "4"
    )
    browser_session.navigate_to("Embedding")
    assert browser_session.read_traces() == traces


def test_a_corrected_file_replaces_the_old_one(browser_session, tmp_path, rng):
    traces = create_edited_analysis(browser_session, tmp_path, rng)
    path = tmp_path / "rna.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-5]))
    browser_session.navigate_to("Data")
    browser_session.upload_files("Measurements", [path])
    browser_session.reload_page()
    browser_session.click_button("Replace rna.csv")
    assert (
        "rna: 55 samples" in browser_session.text
        and "(1 left out), 2 views" in browser_session.text
    )
    browser_session.click_button("Undo")
    assert "Undone: replace rna.csv" in browser_session.page.get_by_test_id("stToast").inner_text()
    browser_session.navigate_to("Embedding")
    assert browser_session.read_traces() == traces


@pytest.mark.parametrize("interval_milliseconds", [0, 1500])
def test_a_double_click_removes_one_file(browser_session, tmp_path, rng, interval_milliseconds):
    view_paths, sheet_path = write_views(tmp_path, rng)
    browser_session.open_page("Data?data=files")
    browser_session.upload_files("Measurements", [*view_paths, sheet_path])
    buttons = browser_session.page.locator('[class*="st-key-remove-files"] button').locator(
        "visible=true"
    )

    def double_click():
        buttons.first.hover()
        for click_count in (1, 2):
            browser_session.page.mouse.down(click_count=click_count)
            browser_session.page.mouse.up(click_count=click_count)
            browser_session.page.wait_for_timeout(interval_milliseconds)

    browser_session.perform_action(double_click)
    assert [text.split()[-1] for text in buttons.all_inner_texts()] == ["protein.csv", "sheet.csv"]


def test_the_undo_key_edits_a_text_box_and_otherwise_reports_the_undone_action(browser_session):
    browser_session.open_page("Embedding?n=60")
    browser_session.submit_text("Find samples by id", "s59")
    browser_session.click_button("Exclude")
    text_box = browser_session.page.get_by_placeholder("Find samples by id")
    text_box.press_sequentially("typo")
    browser_session.page.keyboard.press("Control+z")
    browser_session.page.wait_for_timeout(500)
    assert "typo" not in text_box.input_value() and "(1 left out)" in browser_session.text
    text_box.fill("")
    text_box.blur()
    browser_session.perform_action(lambda: browser_session.page.keyboard.press("Control+z"))
    assert "left out" not in browser_session.text
    assert "Undone: exclude" in browser_session.page.get_by_test_id("stToast").inner_text()


def test_a_lasso_selects_only_visible_samples_and_preserves_the_zoom(browser_session):
    def read_viewport():
        return browser_session.page.evaluate("""() => {
          const plot = document.querySelector(".js-plotly-plot");
          return [plot._fullLayout.xaxis.range, plot._fullData.map((trace) => trace.visible)];
        }""")

    browser_session.open_page("Embedding?n=150")
    hidden_ids = {
        sample_id
        for trace in browser_session.read_traces()
        if trace["name"] == "A"
        for sample_id in trace["ids"]
    }
    initial_viewport = read_viewport()
    browser_session.page.locator(".legendtoggle").first.click()
    browser_session.page.wait_for_function(
        "document.querySelector('.js-plotly-plot').data[0].visible"
    )
    browser_session.page.locator('[data-title="Zoom out"]').click()
    zoomed_viewport = read_viewport()
    assert zoomed_viewport[0] != initial_viewport[0] and zoomed_viewport[1][0] == "legendonly"
    browser_session.draw_lasso(0.02, 0.02, 0.98, 0.98)
    selected_ids = {
        sample for trace in browser_session.read_traces() for sample in trace["selected"]
    }
    assert "100 selected" in browser_session.text and not selected_ids & hidden_ids
    assert read_viewport() == zoomed_viewport
    browser_session.click_button("Exclude")  # a different set of points resets the viewport
    assert read_viewport()[0] != zoomed_viewport[0] and read_viewport()[1][0] is True


@pytest.mark.parametrize(
    ("container_id", "action"), [("stStatusWidget", "Stop"), ("stMain", "Formulas")]
)
def test_any_action_cancels_a_paper_size_study(
    running_server, browser_session, container_id, action
):
    def read_worker_usage():
        children = psutil.Process(running_server.process.pid).children()
        return sum(sum(process.cpu_times()[:2]) for process in children), len(children)

    browser_session.open_page("Regression?study=semitorus&semitorus_n=512")
    browser_session.page.get_by_text("Run at the paper's size").click()
    browser_session.page.get_by_text("Fitting on the semi-torus").wait_for()
    running_count = read_worker_usage()[1]
    browser_session.perform_action(
        browser_session.page.get_by_test_id(container_id).get_by_text(action, exact=True).click
    )
    cpu_seconds, remaining_count = read_worker_usage()
    time.sleep(0.3)
    assert remaining_count == running_count - 1 and read_worker_usage()[0] == cpu_seconds
    assert (
        browser_session.read_traces()
        and not browser_session.page.get_by_role("switch").is_checked()
    )
