"""Tables are joined correctly by sample id, or the reader raises a Question."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from grabmdm.cli import command_group
from grabmdm_core import GRABMDM, InputError, Question, read_views
from tests.conftest import assert_same_map
from tests.grabmdm_core.io.conftest import assert_view_equals, simulate_table

NUMBERS = list(range(1, 41))
SAMPLE_IDS = [f"lung{number}" for number in NUMBERS]
GENE_SYMBOLS = [
    f"{first}{second}X{number}" for first in "ABCDE" for second in "KLMN" for number in (1, 2, 3)
]


def shuffle_rows(table):
    return table.sample(frac=1, random_state=0)


def build_files(table_a, table_b):
    return {"a.csv": table_a.to_csv(), "b.csv": table_b.to_csv()}


@pytest.mark.parametrize("heading", ["sample_id", "id", "Rat"])
def test_numbered_ids_stay_ids_when_one_is_mistyped(read, heading):
    table_a = simulate_table(NUMBERS, "abc", name=heading)
    table_b = shuffle_rows(simulate_table(NUMBERS, "def", 1, heading)).rename({17: 71})
    dataset = read(build_files(table_a, table_b))
    assert_view_equals(dataset.views["b"], table_b)
    assert {"a lacks 1 sample (71).", "b lacks 1 sample (17)."} < set(dataset.notes)


def test_a_column_that_every_file_shares_is_the_id(read, rng):
    tags = rng.choice(np.arange(1000, 9999), 40, replace=False)
    table_a, table_b = (
        simulate_table(tags, "abc", name="Ohrmarke"),
        shuffle_rows(simulate_table(tags, "def", 1, "Ohrmarke")),
    )
    files = {
        "a.csv": table_a.to_csv(),
        "b.csv": table_b.reset_index().iloc[:, [1, 2, 3, 0]].to_csv(index=False),
    }
    assert_view_equals(read(files).views["b"], table_b)


@pytest.mark.parametrize("heading", ["Mouse", "time"])
def test_ids_with_a_decimal_point(read, heading):
    ids = [cage + mouse / 10 for cage in range(1, 9) for mouse in range(1, 4)]
    table_a, table_b = (
        simulate_table(ids, "abc", name=heading),
        shuffle_rows(simulate_table(ids, "def", 1, heading)),
    )
    assert_view_equals(read(build_files(table_a, table_b)).views["b"], table_b)


def test_row_numbers_never_outrank_ids_that_match_nothing(read):
    table_a, table_b = (
        simulate_table(SAMPLE_IDS, "abc"),
        simulate_table(
            [f"{name}x{index * 7}" for index, name in enumerate(GENE_SYMBOLS[:40])], "def"
        ),
    )
    with pytest.raises(InputError, match="shares no sample ids"):
        read(build_files(table_a.reset_index(), table_b.reset_index()))


def test_row_numbers_are_ids_only_if_other_ids_are_a_subset(read):
    table_a, table_b = (
        simulate_table(range(40), names, seed, None) for seed, names in enumerate(["abc", "def"])
    )
    assert_view_equals(
        read(build_files(table_a, shuffle_rows(table_b)[:30])).views["b"],
        shuffle_rows(table_b)[:30],
    )
    one_based = table_b.set_axis(pd.Index(NUMBERS, name="sample_id"))
    assert_view_equals(read(build_files(table_a, one_based)).views["a"], table_a.set_axis(NUMBERS))
    for other in (shuffle_rows(one_based), one_based[:39], table_b[:37]):
        with pytest.raises(Question, match="merely numbered"):
            read(build_files(table_a, other))


@pytest.mark.parametrize("index_label", ["gene", "", "ID"])
def test_two_tables_of_the_same_genes_map_the_samples(read, index_label):
    table_a, table_b = (simulate_table(SAMPLE_IDS[:12], GENE_SYMBOLS, seed) for seed in (0, 1))
    dataset = read(
        {
            "a.csv": table_a.T.to_csv(index_label=index_label),
            "b.csv": table_b.T.to_csv(index_label=index_label),
        }
    )
    assert_view_equals(dataset.views["b"], table_b)


def test_ordinary_tables_get_no_question(read):
    padded = [f"M{number:03}" for number in NUMBERS]
    for ids, columns in (
        (padded, [f"m{number}" for number in range(1, 9)]),
        (SAMPLE_IDS, ["a0", "a1", "a2"]),
        (SAMPLE_IDS, SAMPLE_IDS),
    ):
        tables = [simulate_table(ids, columns, seed, None) for seed in (0, 1)]
        assert_view_equals(read(build_files(*tables)).views["b"], tables[1])
    sheet = tables[0][[]].assign(
        patient=[*"abcdefghij"] * 4, tissue=np.repeat([*"wxyz"], 10), age=50.5
    )
    dataset = read(build_files(*tables) | {"people.csv": sheet.to_csv(index_label="sample_id")})
    assert list(dataset.metadata) == ["patient", "tissue", "age"]


def test_an_ambiguous_orientation_raises_one_question_for_all_tables(read, tmp_path):
    rows, columns = ["oak", "ash", "elm", "fir"], ["north", "south", "east", "west", "centre"]
    files = build_files(*(simulate_table(rows, columns, seed, None) for seed in (0, 1)))
    with pytest.raises(
        Question, match=r"options=\{'a': \{'orientation': 'columns'\}\}"
    ) as question_info:
        read(files)
    assert list(read(files, **question_info.value.arguments["The columns"]).ids) == columns
    sheet = pd.DataFrame({"group": list("aabbb")}, columns).to_csv()
    assert list(read(files | {"sheet.csv": sheet}).ids) == columns
    result = CliRunner().invoke(command_group, ["embed", *(str(tmp_path / name) for name in files)])
    assert result.exit_code == 2 and '{"options": {"a": {"orientation": "rows"}}}' in result.output


@pytest.mark.parametrize(
    "id_template",
    [
        "bam/{}.sorted.bam",
        "star/{}/Aligned.bam",
        "LFQ intensity {}",
        "{}_RNA",
        "{}_S7_L001_R1_001.fastq.gz",
    ],
)
def test_ids_with_affixes_are_joined_with_a_note(read, id_template):
    table_a, table_b = simulate_table(SAMPLE_IDS, "abc"), simulate_table(SAMPLE_IDS, "def", 1)
    dataset = read(build_files(shuffle_rows(table_a).rename(id_template.format), table_b))
    assert_view_equals(dataset.views["a"], table_a)
    assert "40 ids joined ignoring a prefix or suffix" in dataset.notes[-1]


@pytest.mark.parametrize(
    ("template_a", "template_b"), [("A-{}", "a.{:02}"), ("rna_{}", "prot_{}"), ("S{}", "{}")]
)
def test_near_matches_are_a_question(read, template_a, template_b):
    table_a, table_b = simulate_table(NUMBERS, "abc"), simulate_table(NUMBERS, "def", 1)
    files = build_files(
        table_a.rename(template_a.format), shuffle_rows(table_b).rename(template_b.format)
    )
    with pytest.raises(Question, match=r"nearly match.*match_near=True"):
        read(files)
    np.testing.assert_allclose(
        np.hstack(list(read(files, match_near=True).views.values())), np.hstack([table_a, table_b])
    )
    with pytest.raises(InputError, match="shares no sample ids"):
        read(files, match_near=False)


def test_a_sequencer_index_suffix_is_not_matched_as_a_sample_id(read):
    table_b = simulate_table(
        [f"{name}_S{41 - index}" for index, name in enumerate(SAMPLE_IDS, 1)], "def"
    )
    with pytest.raises(Question):
        read(build_files(simulate_table([f"S{number}" for number in NUMBERS], "abc"), table_b))


def test_a_patient_sheet_annotates_several_samples_per_patient(read):
    patients = [f"TCGA-AB-10{number:02}" for number in range(10)]
    samples = [f"{patient}-{part}" for patient in patients for part in ("01", "11")]
    table_a = simulate_table(
        [f"{name}A-11R-A{index:03}-07" for index, name in enumerate(samples)], "abc"
    )
    sheet = pd.DataFrame({"sex": ["f", "m"] * 5}, pd.Index(patients, name="patient")).to_csv()
    files = build_files(table_a, simulate_table(samples, "def")) | {"patients.csv": sheet}
    assert read(files).metadata.loc[samples, "sex"].tolist() == ["f", "f", "m", "m"] * 5
    annotated = simulate_table(SAMPLE_IDS[:20], "abc").assign(patient=np.repeat(patients, 2))
    dataset = read({"a.csv": annotated.to_csv(), "patients.csv": sheet})
    assert dataset.metadata["sex"].tolist() == ["f", "f", "m", "m"] * 5
    with pytest.raises(Question, match="TCGA-AB-1000 more than once"):
        read(build_files(table_a, simulate_table(patients, "def")))


def test_technical_replicates_are_averaged_and_other_duplicates_raise_a_question(read):
    table_a, table_b = simulate_table(SAMPLE_IDS, "abc"), simulate_table(SAMPLE_IDS, "def", 1)
    duplicated = pd.concat([table_a - 1, table_a + 1]).assign(
        injection=np.repeat([1, 2], 40), group=["x", "y"] * 40
    )
    suffixed = pd.concat(
        [(table_a - 1).add_suffix("_rep1", 0), (table_a + 1).add_suffix("_rep2", 0)]
    )
    for table in (duplicated, suffixed):
        dataset = read(build_files(table, table_b))
        assert_view_equals(dataset.views["a"], table_a)
        assert "40 repeated ids averaged" in dataset.notes[0]
    for table, message in (
        (pd.concat([table_a, table_a[:1]]), r"lung1 more than once \(row 2 and row 42\)"),
        (duplicated.rename(columns={"injection": "day"}), "differ in day"),
        (duplicated.assign(group=np.repeat(["x", "y"], 40)), "differ in group"),
    ):
        with pytest.raises(Question, match=message):
            read(build_files(table, table_b))
    assert_view_equals(
        read(
            build_files(pd.concat([table_a, 2 * table_a[:1]]), table_b),
            options={"a": {"repeats": "first"}},
        ).views["a"],
        table_a,
    )


def test_batches_of_a_view_are_stacked(read):
    table_a, table_b = simulate_table(SAMPLE_IDS, "abc"), simulate_table(SAMPLE_IDS, "def", 1)
    dataset = read(
        build_files(table_a[:25], table_b) | {"later.csv": table_a[25:][list("cba")].to_csv()}
    )
    assert list(dataset.views) == ["a", "b"]
    assert_view_equals(dataset.views["a"], table_a)
    with pytest.raises(InputError, match="shares no sample ids"):
        read(build_files(table_a[:25], table_a[25:]))


def test_dataframes_are_parsed_like_files(read, rng):
    table_a, table_b = simulate_table(SAMPLE_IDS, "abcde"), simulate_table(SAMPLE_IDS, "fghij", 1)
    row_labels = np.sort(rng.choice(100, 40, replace=False))
    untidy_frames = [
        table_a.assign(label=[0, 1] * 20, note="fine")
        .reset_index()
        .assign(**{"Unnamed: 0": row_labels}),
        shuffle_rows(table_b).reset_index().set_axis(row_labels),
    ]
    model = GRABMDM().fit(untidy_frames)
    assert list(model.sample_ids_) == SAMPLE_IDS and "label" in " ".join(model.notes_)
    assert_same_map(model.embedding_, GRABMDM().fit_transform([table_a, table_b]))
    assert_same_map(model.embedding_[:1], model.transform([untidy_frames[0][:1], table_b[:1]]))
    for dataset in (read(build_files(*untidy_frames)), read_views(dict(zip("ab", untidy_frames)))):
        assert_view_equals(dataset.views["a"], table_a)
        assert_view_equals(dataset.views["b"], table_b)


def test_dataframes_keep_their_index_labels(rng):
    table_a, table_b = (pd.DataFrame(rng.poisson(5, (40, 6))) for _ in range(2))
    model = GRABMDM().fit([table_a, table_b[3:][::-1]])
    assert list(model.sample_ids_) == list(range(40)) and model.presence_["view 2"].sum() == 37
    rows = rng.integers(40, size=40)
    assert list(GRABMDM().fit([table_a.iloc[rows], table_b.iloc[rows]]).sample_ids_) == list(rows)
