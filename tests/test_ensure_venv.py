"""The script with which make selects a Python and creates .venv, run with stub interpreters."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "scripts" / "ensure-venv.sh"
pytestmark = pytest.mark.skipif(shutil.which("sh") is None, reason="sh is not on PATH")


def write_interpreter(path, minor_version):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'#!/bin/sh\n[ "$1" = -c ] && exit {int(minor_version < 11)}\n'
        f'echo "Python 3.{minor_version}" "$@"\n'
    )
    path.chmod(0o755)


def run_script(directory):
    environment = {"PATH": str(directory / "bin")}
    arguments = [shutil.which("sh"), SCRIPT, ""]
    return subprocess.run(arguments, cwd=directory, env=environment, capture_output=True, text=True)


def test_an_old_python_is_rejected(tmp_path):
    write_interpreter(tmp_path / "bin/python3", 9)
    result = run_script(tmp_path)
    assert result.returncode == 1 and result.stdout == ""
    assert "needs Python 3.11 or later, but python3 is Python 3.9" in result.stderr


@pytest.mark.parametrize(
    ("venv_minor_version", "expected"), [(9, "Python 3.12 -m venv --clear .venv\n"), (11, "")]
)
def test_only_an_unusable_venv_is_replaced(tmp_path, venv_minor_version, expected):
    for name, minor_version in (("python3", 9), ("python3.10", 10), ("python3.12", 12)):
        write_interpreter(tmp_path / "bin" / name, minor_version)
    for name in ("python", "pip"):
        write_interpreter(tmp_path / ".venv/bin" / name, venv_minor_version)
    result = run_script(tmp_path)
    assert (result.returncode, result.stdout) == (0, expected)
