"""What the report and the map page say about groups and unreadable files."""

from dataclasses import replace

from grabmdm.export.report import render_report
from tests.conftest import write_views
from tests.grabmdm.app.helpers import (
    assert_no_exception,
    get_analysis,
    get_state,
    open_app_with_files,
)


def test_the_map_page_and_the_report_name_an_unreadable_file(tmp_path, rng):
    (broken_path := tmp_path / "lipids.xlsx").write_bytes(b"not a workbook")
    app = open_app_with_files([*write_views(tmp_path, rng, n=30)[0], broken_path])
    assert_no_exception(app.switch_page("pages/Embedding.py").run())
    sentence = "lipids.xlsx is not part of this analysis"
    assert any(sentence in warning.value for warning in app.warning)
    state = replace(get_state(app), groups={"responders": ("P001", "P002")})
    document = render_report(get_analysis(app), state)
    assert sentence in document
    assert "<td>responders</td><td>2</td><td>P001 and P002</td>" in document
