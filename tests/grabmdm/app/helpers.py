"""Helpers that open pages and read their state through Streamlit's AppTest."""

import json

import streamlit as st
from streamlit.testing.v1 import AppTest

from grabmdm.paths import APP_DIRECTORY


def open_app(page=None, **query):
    app = AppTest.from_file(APP_DIRECTORY / "app.py", default_timeout=120)
    app.query_params.update({"n": "90", "N": "256", "semitorus_n": "512", **query})
    if page:
        app.switch_page(f"pages/{page}.py")
    return assert_no_exception(app.run())


def assert_no_exception(app):
    assert not app.exception, "".join([app.exception[0].message, *app.exception[0].stack_trace])
    return app


def get_state(app):
    return app.session_state["workspace"].state


def get_analysis(app):
    return app.session_state["results"]["analysis"][1]


def read_figures(app):
    return [
        json.loads(data["frame"]["figure"]) for data in _read_component_data(app) if "frame" in data
    ]


def _read_component_data(app):
    return [json.loads(component.proto.json) for component in app.get("bidi_component")]


def open_app_with_files(paths):
    app = open_app("Data", data="files")
    for path in paths:
        app.file_uploader[0].upload(path.name, path.read_bytes())
    return assert_no_exception(app.run())


def click_button(app, label):
    return assert_no_exception(
        next(button for button in app.button if button.label == label).click().run()
    )


def record_downloads(monkeypatch):
    """Return a dict that receives each download button's content generator, by file name."""
    generators = {}
    download_button = st.download_button

    def record_download(label, data, file_name, *args, **kwargs):
        generators[file_name] = data
        return download_button(label, data, file_name, *args, **kwargs)

    monkeypatch.setattr(st, "download_button", record_download)
    return generators
