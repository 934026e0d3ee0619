"""Browser tests of rendering, selections, URLs, uploads and downloads."""

import io
import zipfile

import numpy as np
import pandas as pd
import psutil

from grabmdm.app.runtime.navigation import PAGES
from tests.browser import BrowserSession, needs_chromium
from tests.conftest import write_views

pytestmark = needs_chromium


def read_selected_ids(browser_session):
    """Return the set of highlighted sample ids in each panel."""
    panels = {}
    for trace in browser_session.read_traces():
        panels.setdefault(trace["panel"], set()).update(trace["selected"])
    return list(panels.values())


def test_every_page_draws_a_figure_on_the_first_screen(running_server, browser_session):
    requests = []
    browser_session.page.on("request", lambda request: requests.append(request.url))
    browser_session.open_page("Spectrum")  # the server's first visit does not pass through app.py
    for title in ["Home", *(name.replace("_", " ") for name in PAGES)]:
        browser_session.navigate_to(title)
        if title == "Insight":  # it opens on the verdicts
            browser_session.click_button("Do the views share anything?")
        box = browser_session.page.locator(".figure .plot").first.bounding_box()
        assert box["y"] + box["height"] <= 720, title
        assert not browser_session.page.get_by_test_id("stAlertContentError").count(), title
    assert all(url.startswith((browser_session.url, "data:", "blob:")) for url in requests)
    listening_addresses = [
        connection.laddr.ip
        for connection in psutil.Process(running_server.process.pid).net_connections()
        if connection.status == "LISTEN"
    ]
    assert listening_addresses == ["127.0.0.1"]


def test_a_selection_persists_across_pages(browser_session):
    browser_session.open_page("Embedding")
    browser_session.draw_lasso(0.02, 0.02, 0.3, 0.98)
    selected_ids = read_selected_ids(browser_session)[0]
    assert 50 < len(selected_ids) < 300 and all(
        panel_ids and panel_ids <= selected_ids for panel_ids in read_selected_ids(browser_session)
    )
    browser_session.select_option("Colour by", "cluster (found)")
    assert read_selected_ids(browser_session)[0] == selected_ids
    assert (
        set(pd.read_csv(browser_session.download_file("Download").path())["sample_id"])
        == selected_ids
    )
    browser_session.navigate_to("Data")
    assert read_selected_ids(browser_session) == [selected_ids] * 3
    browser_session.navigate_to("Insight")
    browser_session.click_button("Which features?")
    browser_session.click_button("Features of the selection")
    assert "features for the selection" in browser_session.text
    grid = browser_session.page.get_by_test_id("stDataFrame").first.bounding_box()
    browser_session.perform_action(
        lambda: browser_session.page.mouse.click(grid["x"] + 60, grid["y"] + 50)
    )
    assert browser_session.page.locator(".cbtitle").first.text_content().startswith("x")
    browser_session.click_button("Exclude")
    assert f"{600 - len(selected_ids)} samples" in browser_session.text
    browser_session.click_button("Undo")
    assert "600 samples" in browser_session.text
    map_layer = browser_session.page.locator(".scatterlayer").first
    map_layer.evaluate("layer => layer.scrollIntoView({block: 'center'})")
    point = map_layer.locator(".point").last.bounding_box()
    browser_session.page.mouse.move(point["x"] + 2, point["y"] + 2, steps=3)
    browser_session.page.locator(".hovertext").wait_for()
    browser_session.perform_action(
        lambda: browser_session.page.mouse.click(point["x"] + 2, point["y"] + 2)
    )
    assert "1 selected" in browser_session.text


def test_a_large_map_can_be_recoloured_after_its_progress_bar(browser_session):
    browser_session.open_page("Embedding?n=7000&dimension=10&bandwidth=auto")
    browser_session.select_option("Colour by", "cluster (found)")
    assert {trace["name"] for trace in browser_session.read_traces()} == {"0", "1", "2"}
    browser_session.click_button("Undo")
    assert {trace["name"] for trace in browser_session.read_traces()} == {"A", "B", "C"}


def test_an_animation_plays_in_the_browser_and_pausing_updates_the_page(browser_session):
    def read_frame_label():
        return browser_session.page.locator(".film output").inner_text()

    browser_session.open_page("Embedding?n=90&c=0.5&played=noise")
    browser_session.wait_for_frames()
    initial_traces, message_count = (
        browser_session.read_traces(),
        browser_session.page.evaluate("messageCount"),
    )
    browser_session.page.get_by_role("button", name="Play", exact=True).click()
    browser_session.page.locator(".gliding").wait_for()
    assert (
        browser_session.read_traces() != initial_traces
        and browser_session.page.evaluate("messageCount") == message_count
    )
    browser_session.click_button("Pause")
    paused_label, traces = read_frame_label(), browser_session.read_traces()
    assert f"noise=%5B{paused_label}" in browser_session.path
    browser_session.reload_page()
    assert (read_frame_label(), browser_session.read_traces()) == (paused_label, traces)
    browser_session.seek_animation(0)
    browser_session.click_button("Undo")
    assert (read_frame_label(), browser_session.read_traces()) == (paused_label, traces)


def test_rapid_key_presses_reach_the_server_while_frames_are_computed(browser_session):
    browser_session.open_page("Lessons?lesson=bandwidth")
    browser_session.page.locator(".film input").focus()
    for _ in range(4):
        browser_session.page.keyboard.press("ArrowRight")
        browser_session.page.wait_for_timeout(40)
    browser_session.page.wait_for_function("location.search.includes('bandwidth_c=0.5')")
    browser_session.wait_for_frames()
    assert browser_session.page.locator(".gtitle").text_content() == "Two rings at c = 0.5"


def test_a_lesson_fits_in_large_type_and_hands_over_the_frame_during_playback(browser_session):
    page = browser_session.page
    browser_session.open_page("Lessons?lesson=heat&heat_n=64&heat_steps=1&large_type=true")
    browser_session.wait_for_frames()
    button = page.locator(".st-key-frame_action button:visible")
    assert button.evaluate("button => button.getBoundingClientRect().bottom <= innerHeight")
    page.locator(".film button").click()
    steps = button.evaluate("""button => {
      const stop = document.querySelector(".film output").textContent;
      button.click();
      return stop;
    }""")
    page.wait_for_url("**/Heat_kernel?*epsilon=*")
    assert int(steps) > 1 and f"epsilon={0.16 / int(steps)}" in browser_session.path


def test_a_click_chooses_a_sample_to_follow_or_a_scale_factor(browser_session):
    def click_centre(selector):
        box = browser_session.page.locator(selector).first.bounding_box()
        centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        browser_session.page.mouse.move(*centre, steps=3)
        browser_session.page.wait_for_timeout(200)  # Plotly throttles hover detection
        browser_session.perform_action(lambda: browser_session.page.mouse.click(*centre))

    browser_session.open_page("Lessons?lesson=walk&walk_steps=5")
    click_centre(".scatterlayer .point")
    assert "walk_sample=s" in browser_session.path and "walk_steps=0" in browser_session.path
    assert browser_session.page.locator("[data-title*='loud'], [data-title*='Share']").count() == 0
    browser_session.open_page("Bandwidth?n=90")
    click_centre(".subplot.x4y4 .nsewdrag, .draglayer .x4y4 .nsewdrag")
    path_after_map_click = browser_session.path
    click_centre(".subplot.xy .scatterlayer .point:last-child")
    assert (
        "c=0." in path_after_map_click
        and "c=0.5" in browser_session.path
        and browser_session.path != path_after_map_click
    )


def test_hovering_shows_a_digit_and_an_exported_figure_has_the_requested_size(browser_session):
    browser_session.open_page("Embedding?data=digits")
    assert "pixels alone" in browser_session.text
    point = browser_session.page.locator(".scatterlayer .point").first.bounding_box()
    browser_session.page.mouse.move(point["x"] + 2, point["y"] + 2, steps=3)
    browser_session.page.locator(".sample-image").wait_for()
    assert "label: " in browser_session.page.locator(".hovertext").text_content()
    browser_session.open_page(
        "Export?data=digits&export_part=paper&paper_width=89&paper_title=Figure%202"
    )
    figure = browser_session.download_file("SVG").path().read_text()
    assert (
        'width="336"' in figure and "Figure 2" in figure and figure.count('class="point"') == 1000
    )


def test_the_url_restores_the_view_and_the_back_button_works(running_server, browser_session):
    browser_session.open_page("Embedding?data=swiss-roll&n=150")
    initial_x = browser_session.read_traces()[0]["x"]
    browser_session.step_slider("Noise variance, view 1")
    # The slider keeps the focus.
    browser_session.perform_action(lambda: browser_session.page.keyboard.press("ArrowRight"))
    updated_x = browser_session.read_traces()[0]["x"]
    assert updated_x != initial_x and np.corrcoef(initial_x, updated_x)[0, 1] > 0.9
    other_session = BrowserSession(running_server.browser, running_server.url)
    other_session.open_page(browser_session.path)
    assert other_session.read_traces()[0]["x"] == updated_x
    other_session.page.context.close()
    browser_session.navigate_to("Spectrum")
    assert "Swiss roll" in browser_session.text and "n=150" in browser_session.page.url
    browser_session.perform_action(browser_session.page.go_back)
    assert (
        "/Embedding" in browser_session.page.url
        and browser_session.read_traces()[0]["x"] == updated_x
    )


def test_upload_export_and_project_round_trip(running_server, browser_session, tmp_path, rng):
    view_paths, sheet_path = write_views(tmp_path, rng)
    browser_session.open_page()
    browser_session.click_button("Use your own files")
    browser_session.upload_files("Measurements", view_paths)
    browser_session.upload_files("Sample sheet", [sheet_path])
    assert "60 samples in rows; 8 features" in browser_session.text
    browser_session.navigate_to("Embedding")
    browser_session.select_option("Bandwidth", "Published")
    browser_session.step_slider("Scale factor")
    for _ in range(2):
        browser_session.step_slider("Scale factor", "PageUp")
    browser_session.step_slider("Scale factor", "End")
    traces = browser_session.read_traces()
    for file_format, signature in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
        assert browser_session.download_file(file_format).path().read_bytes().startswith(signature)
    browser_session.navigate_to("Export")
    tables = zipfile.ZipFile(
        io.BytesIO(browser_session.download_file("Tables (CSV").path().read_bytes())
    )
    assert len(pd.read_csv(tables.open("embedding.csv"))) == 60
    browser_session.download_file("Report").save_as(tmp_path / "report.html")
    browser_session.download_file("Project").save_as(tmp_path / "saved.grabmdm")

    other_session = BrowserSession(running_server.browser, running_server.url)
    other_session.open_page("Export")
    other_session.upload_files("Open a project", [tmp_path / "saved.grabmdm"])
    other_session.navigate_to("Embedding")
    assert other_session.read_traces() == traces
    other_session.page.goto((tmp_path / "report.html").as_uri())
    other_session.page.locator(".gtitle").nth(8).wait_for()
    assert not other_session.errors
    other_session.page.context.close()
