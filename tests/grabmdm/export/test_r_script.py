"""load_results.R, run in R."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from grabmdm.export.r_script import format_r_script
from grabmdm_core import write_csv

pytestmark = pytest.mark.skipif(
    shutil.which("Rscript") is None and not os.environ.get("CI"), reason="Rscript is not on PATH"
)

TEXT_COLUMNS = {
    "é,id": ["é1", "Zoë", "样本"],
    "genotype": ["+/+", "-/-", None],
    "code": ["007", "1e3", "-5"],
    "sex": ["F", "F", "F"],
    "answer": ["True", "False", "True"],
    "region": ["NA", "EU", " NA "],
    "=name": ["'=1", "'tis", "\u00a0=1"],
    "syntax": ['a "b", #c', "line\nbreak", 'C:\\"'],
}
OTHER_COLUMNS = {
    "cluster": ([1, 2, 3], "1:3"),
    "layout 1": ([0.5, -1e-9, 2.0], "c(0.5, -1e-9, 2)"),
    "layout 2": ([1.0, 2.0, np.nan], "c(1, 2, NA)"),
    "ratio": ([np.inf, -np.inf, 0.25], "c(Inf, -Inf, 0.25)"),
    "flag": ([True, False, None], "c(TRUE, FALSE, NA)"),
}


def format_r_vector(texts):
    literals = [
        "NA" if text is None else '"' + "".join(f"\\U{ord(letter):08x}" for letter in text) + '"'
        for text in texts
    ]
    return f"c({', '.join(literals)})"


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_r_loads_the_exported_values_and_types(tmp_path, locale):
    columns = TEXT_COLUMNS | {name: values for name, (values, _) in OTHER_COLUMNS.items()}
    clusters = pd.DataFrame(columns)
    wide = pd.DataFrame(np.full((1, 4_200), 0.5)).add_prefix("x")
    tables = {"clusters": clusters, "empty": clusters[:0], "wide": wide}
    for name, table in tables.items():
        write_csv(table, tmp_path / f"{name}.csv")
    expected_vectors = [
        *map(format_r_vector, TEXT_COLUMNS.values()),
        *(vector for _, vector in OTHER_COLUMNS.values()),
    ]
    conditions = [
        f"identical(names(clusters), {format_r_vector(columns)})",
        *(
            f"identical(clusters[[{number}]], {vector})"
            for number, vector in enumerate(expected_vectors, 1)
        ),
        f"identical(dim(empty), c(0L, {len(columns)}L))",
        "sum(wide) == 2100",
    ]
    assertions = "".join(f"stopifnot({condition})\n" for condition in conditions)
    (tmp_path / "check.R").write_text(format_r_script(tables) + assertions, "ascii")
    result = subprocess.run(
        ["Rscript", "check.R"],
        cwd=tmp_path,
        env=os.environ | {"LC_ALL": locale},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
