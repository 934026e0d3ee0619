"""The manual's examples run, its links resolve, and it names every setting."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from grabmdm.cli import command_group
from grabmdm_core.io.options import TableOptions
from grabmdm_core.settings import EmbeddingSettings, RegressionSettings, get_declared_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    namespace = {}
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        elif language == "json":
            Path("settings.json").write_text(code)
        for line in re.findall(
            r"^grabmdm ((?:embed|sweep) .*)", code.replace("\\\n", ""), re.MULTILINE
        ):
            result = CliRunner().invoke(command_group, shlex.split(line, comments=True))
            assert result.exit_code == 0, result.output
    for target in re.findall(r"\]\(([^):#]+)", text):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize(
    ("settings_class", "page_name"),
    [
        (EmbeddingSettings, "library"),
        (RegressionSettings, "library"),
        (TableOptions, "input-files"),
    ],
)
def test_every_setting_is_documented(settings_class, page_name):
    text = (ROOT / "docs" / f"{page_name}.md").read_text(encoding="utf-8")
    assert [name for name in get_declared_settings(settings_class) if f"`{name}`" not in text] == []
