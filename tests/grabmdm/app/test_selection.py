"""The selection bar: Find, and the analysis of a subset."""

from grabmdm.app.runtime import session
from grabmdm.state.sample_actions import select_samples
from tests.grabmdm.app.helpers import (
    assert_no_exception,
    click_button,
    get_analysis,
    get_state,
    open_app,
)
from tests.grabmdm.helpers import open_session


def test_found_samples_open_as_their_own_analysis_and_unmatched_terms_are_named():
    app = open_app("Embedding", picture="axes")
    terms = ["absent", *(f"s{number}" for number in range(20, 40)), "x9"]
    assert_no_exception(app.text_input(key="find").set_value(", ".join(terms)).run())
    assert "No sample id contains absent and x9." in [warning.value for warning in app.warning]
    parent = get_state(app)
    click_button(app, "Analyse these samples")
    assert len(get_analysis(app).data) == 20 and "left out" not in app.sidebar.markdown[0].value
    assert get_state(click_button(app, f"Back to {parent.title}")) == parent
    assert len(get_analysis(app).data) == 90


def test_only_a_selection_that_is_too_long_for_the_url_reruns_the_whole_page(monkeypatch, rng):
    analysis_session = open_session()
    monkeypatch.setattr(session, "get_analysis_session", lambda: analysis_session)
    digest = session.compute_page_digest()
    ids = [rng.bytes(8).hex() for _ in range(1000)]
    analysis_session.apply_action("select", select_samples, ids[:3])
    assert session.compute_page_digest() == digest
    analysis_session.apply_action("select", select_samples, ids)
    assert session.compute_page_digest() != digest
