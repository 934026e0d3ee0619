"""Every answer that a reader Question offers leads to all results, or to an InputError."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from grabmdm.analysis.results import Analysis
from grabmdm.export import bundle
from grabmdm.presenters import PRESENTERS
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import GRABMDM, InputError, Question, io
from tests.grabmdm_core.io.conftest import simulate_table

IDS = [f"M{number:02}" for number in range(1, 15)]
RNA = simulate_table(IDS, ["g1", "g2", "g3"])
PROTEIN = simulate_table(IDS, ["p1", "p2", "p3"], seed=1)
SHEET = pd.DataFrame({"genotype": ["wt", "ko"] * 7, "site": "Bern"}, RNA.index)
ROW_NAMES = ["oak", "ash", "elm", "fir", "yew", "bay", "box", "fig", "gum", "may"]
COLUMN_NAMES = ["tea", "ivy", "rye", "oat", "pea", "yam", "nut", "hop", "soy", "rue"]


def build_files(**tables):
    tables = {"rna": RNA, "protein": PROTEIN} | tables
    return {f"{name}.csv": table.to_csv() for name, table in tables.items()}


def repeat_rows(table, row_count):
    """Append the first `row_count` rows again, with a different site."""
    return pd.concat([table.assign(site="Bern"), table[:row_count].assign(site="Oslo")])


# Case name: a pattern of the question, and the files that raise it.
CASES = {
    "one repeat in a sheet": ("more than once", build_files(sheet=repeat_rows(SHEET, 1))),
    "all repeated in a sheet": ("more than once", build_files(sheet=repeat_rows(SHEET, 14))),
    "one repeat in a view": ("more than once", build_files(rna=repeat_rows(RNA, 1))),
    "orientation": (
        "Which are the samples",
        build_files(
            rna=simulate_table(ROW_NAMES, COLUMN_NAMES, name=None),
            protein=simulate_table(ROW_NAMES, COLUMN_NAMES, seed=1, name=None),
        ),
    ),
    "row numbers": (
        "merely numbered",
        build_files(rna=RNA.reset_index(drop=True), protein=PROTEIN.reset_index(drop=True)[:12]),
    ),
    "long table": (
        "Which names the samples",
        build_files(rna=RNA.rename_axis(index="Tier", columns="Stoff").stack().rename("Wert")),
    ),
    "decimal mark": (
        "decimal mark",
        build_files(rna=RNA.map(lambda value: f"{value + 0.001:.3f}".replace(".", ","))),
    ),
    "near match": ("nearly match", build_files(protein=PROTEIN.rename(str.lower))),
}


def follow_answers(read, files, arguments, max_depth=4):
    """Yield the Dataset or InputError at the end of each chain of answers."""
    assert max_depth, "The questions do not terminate."
    try:
        yield read(files, **arguments)
    except Question as question:
        for answer in question.arguments.values():
            options = dict(arguments.get("options", {}))
            for table, table_options in answer.get("options", {}).items():
                options[table] = options.get(table, {}) | table_options
            merged = arguments | answer | {"options": options}
            yield from follow_answers(read, files, merged, max_depth - 1)
    except InputError as error:
        yield error


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:var_names are not unique")
@pytest.mark.parametrize("case", CASES)
def test_every_answer_gives_results_or_an_input_error(read, case):
    pattern, files = CASES[case]
    with pytest.raises(Question, match=pattern):
        read(files)
    outcomes = list(follow_answers(read, files, {}))
    datasets = [outcome for outcome in outcomes if not isinstance(outcome, InputError)]
    assert datasets
    for dataset in datasets:
        analysis, state = Analysis(dataset, {}, 2), AnalysisState()
        assert np.isfinite(analysis.axes).all() and len(analysis.clustering.labels_) == len(dataset)
        for presenter in PRESENTERS.values():
            with suppress(InputError):  # the page shows it as a message, as for a missing label
                assert presenter(analysis, state).answer.sentence
        assert bundle.build_result_files(analysis, state)["report.html"]
        assert all(
            bundle.encode_single_cell(analysis, state, suffix) for suffix in ("h5ad", "h5mu")
        )


def test_every_answer_for_new_samples_gives_coordinates(read):
    dataset = read(build_files(protein=PROTEIN.set_axis(RNA.columns, axis=1)))
    model, outcomes = (
        GRABMDM(2).fit(dataset),
        follow_answers(read, RNA[:3].to_csv(), {"like": dataset}),
    )
    assert [model.transform(new_dataset).shape for new_dataset in outcomes] == [(3, 2), (3, 2)]


def test_every_kind_of_question_has_a_case():
    sources = [path.read_text("utf-8") for path in Path(io.__file__).parent.rglob("*.py")]
    count = sum(text.count("raise Question(") + text.count("return Question(") for text in sources)
    assert count == len({pattern for pattern, _ in CASES.values()}) + 1  # and new samples


def test_separating_one_repeat_keeps_the_other_annotations(read):
    files = build_files(sheet=repeat_rows(SHEET, 1))
    dataset = read(files, options={"sheet": {"repeats": "separate"}})
    assert list(dataset.ids) == IDS and dataset.metadata.loc["M01"].isna().all()
    assert dataset.metadata["genotype"][1:].tolist() == SHEET["genotype"][1:].tolist()


def test_separated_ids_do_not_collide_with_existing_ids(read):
    table = simulate_table(["a", "a", "a (2)", *IDS], "xyz")
    dataset = read(table.to_csv(), options={"a": {"repeats": "separate"}})
    assert list(dataset.ids[:3]) == ["a", "a (3)", "a (2)"]
