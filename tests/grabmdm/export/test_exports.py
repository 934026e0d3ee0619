"""Escaping of user text in the exports, and the exported Python script."""

import io
import runpy
from pathlib import Path

import openpyxl
import pandas as pd

from grabmdm.export import python_script, report, tables
from grabmdm.export.workbook import encode_workbook
from grabmdm.state.analysis_state import FILES, AnalysisState
from grabmdm.state.file_actions import add_files
from grabmdm.state.file_reading import prepare_for_export, read_state_files
from grabmdm_core.io.csv_writer import encode_csv
from grabmdm_core.io.formats.registry import load_files
from grabmdm_core.io.formats.source import InputFile
from tests.conftest import assert_same_map, write_views
from tests.grabmdm.helpers import analyse_state

INJECTION_STRINGS = [
    '=HYPERLINK("x")',
    "{=1+1}",
    "</script><img src=x onerror=alert(1)>",
    "'''\"\"\"); boom(",
]


def test_user_text_is_escaped_in_every_export(tmp_path, rng):
    files = []
    for path, name in zip(write_views(tmp_path, rng)[0], ("<img src=x>", "b'")):
        table = pd.read_csv(path, index_col=0).rename(
            dict(zip(["P000", "P001", "P002", "P003"], INJECTION_STRINGS))
        )
        files.append(
            InputFile(
                f"{name}.csv",
                table.set_axis([*INJECTION_STRINGS, *table.columns[4:]], axis=1).to_csv().encode(),
            )
        )
    state = add_files(AnalysisState(FILES, excluded=(INJECTION_STRINGS[3],)), files)
    analysis = analyse_state(state)
    assert "<img src=x" not in report.render_report(analysis, state)
    compile(python_script.format_python_script(state), "script", "exec")
    assert (
        encode_csv(tables.build_embedding_table(analysis))
        .splitlines()[1]
        .startswith(b"\"'=HYPERLINK")
    )
    sheet = openpyxl.load_workbook(
        io.BytesIO(encode_workbook(tables.build_result_tables(analysis, state)))
    )["embedding"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:4]] == [
        (text, "s") for text in INJECTION_STRINGS[:3]
    ]


def test_the_script_skips_unreadable_files_and_stale_options(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("broken.xlsx").write_text("nonsense")
    files = load_files([*write_views(tmp_path, rng)[0], "broken.xlsx"])
    state = add_files(AnalysisState(FILES, options={"removed": {"transform": "log"}}), files)
    Path("script.py").write_text(
        python_script.format_python_script(prepare_for_export(*read_state_files(state)))
    )
    assert_same_map(analyse_state(state).model.embedding_, runpy.run_path("script.py")["embedding"])
