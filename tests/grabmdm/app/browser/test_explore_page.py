"""Browser tests of the Explore page."""

from urllib.parse import parse_qs, urlsplit

from tests.browser import needs_chromium

pytestmark = needs_chromium


def read_query(browser_session):
    return {
        name: values[0] for name, values in parse_qs(urlsplit(browser_session.path).query).items()
    }


def test_figures_fit_the_screen_and_clicks_set_c_and_m(browser_session):
    browser_session.open_page("Explore?n=120")
    boxes = [figure.bounding_box() for figure in browser_session.page.locator(".figure").all()]
    assert len(boxes) == 3 and all(box["y"] + box["height"] <= 720 for box in boxes)
    browser_session.click_panel(0, 0.97, 0.5)
    assert read_query(browser_session)["c"] == "0.5"
    browser_session.click_panel(1, 0.25, 0.5)
    assert read_query(browser_session)["n_components"] == "3"
    browser_session.click_button("Sweep")
    browser_session.select_option("Seeds", "1")
    browser_session.click_button("Run 7")
    browser_session.click_panel(0, 0.99, 0.3)
    query = read_query(browser_session)
    assert (query["c"], query["explore_part"]) == ("2.0", "figures")
