"""Schema detection for pipeline and instrument exports, with the irregularities of real files."""

import gzip

import numpy as np
import pandas as pd
import pytest

from grabmdm_core import InputError, Question
from tests.grabmdm_core.io.conftest import assert_view_equals, serialize_file, simulate_table

IDS, GENES = [f"heart{number}" for number in range(1, 7)], ["Actb", "Myh6", "Nppa", "Ttn", "Des"]
TABLE = simulate_table(IDS, GENES).round()
OTHER_VIEW_CSV = simulate_table(IDS[::-1], ["urea", "lactate"], seed=1).to_csv()
GROUPS = ["sham", "infarct"] * 3


def format_lines(*rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def build_gene_rows(make_prefix, make_suffix=lambda index: ()):
    return [
        [*make_prefix(index, gene), *TABLE[gene], *make_suffix(index)]
        for index, gene in enumerate(GENES)
    ]


def format_ids(pattern):
    return [pattern.format(name) for name in IDS]


EXPORTS = {
    "featureCounts": format_lines(
        ['# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "x.gtf"'],
        ["Geneid", "Chr", "Start", "End", "Strand", "Length", "gene_name", "gene_type",
         *format_ids("/star/{}_Aligned.sortedByCoord.out.bam")],
        *build_gene_rows(
            lambda index, gene: [
                f"E{index}", "1;1", 90 * index, 99 * index, "+", index, gene, "coding"
            ],
        ),
    ),
    "HTSeq": format_lines(
        ["", *IDS], *build_gene_rows(lambda index, gene: [gene]), ["__no_feature", *[9e5] * 6],
        ["__too_low_aQual", *[0] * 6],
    ),
    "GCT 1.2": format_lines(
        ["#1.2"], [5, 6], ["Name", "Description", *IDS],
        *build_gene_rows(lambda index, gene: [index + 100, gene])
    ),
    "GCT 1.3": format_lines(
        ["#1.3"], [5, 6, 2, 2], ["id", "pr_gene_symbol", "is_lm", *IDS],
        ["group", "na", "na", *GROUPS], ["dose", -666, -666, *range(6)],
        *build_gene_rows(lambda index, gene: [f"{index}_at", gene, 1]),
    ),
    "GEO": format_lines(
        ["!Series_title", '"Hearts, after injury"'], ["!Series_sample_id", '"GSM1 GSM2"'], [],
        ["!Sample_title", *format_ids('"{}"')],
        ["!Sample_characteristics_ch1", '"age: 8"', *(f'"group: {group}"' for group in GROUPS[1:])],
        ["!Sample_characteristics_ch1", '"group: sham"', *['"age: 9"'] * 5],
        ["!series_matrix_table_begin"], ['"ID_REF"', *(f'"GSM{index}"' for index in range(6))],
        *build_gene_rows(lambda index, gene: [f'"{gene}"']), ["!series_matrix_table_end"],
    ),
    "cBioPortal": format_lines(
        ["Hugo_Symbol", "Entrez_Gene_Id", "Cytoband", *IDS],
        *build_gene_rows(lambda index, gene: [gene, index or "", "1p36"]),
    ),
    "MaxQuant": format_lines(
        ["Protein IDs", "Gene names", "Intensity", *format_ids("Intensity {}"),
         *format_ids("LFQ intensity {}"), "Reverse", "Potential contaminant", "id", "Peptide IDs"],
        *build_gene_rows(
            lambda index, gene: [f"P{index};Q{index}", gene, *[7] * 7],
            lambda index: ["", "", index, "1;2"],
        ),
        ["P9", "Krt1", *[7] * 13, "", "+", 5, ""],
    ),
    "DIA-NN": format_lines(
        ["Protein.Group", "Protein.Ids", "Genes", "N.Sequences", *format_ids(r"C:\data\{}.d")],
        *build_gene_rows(lambda index, gene: [f"P{index}", f"P{index}", gene, 3]),
    ),
    "Perseus": format_lines(
        [*format_ids("LFQ intensity {}"), "Reverse", "Peptides", "Protein IDs", "Gene names"],
        ["#!{Type}E", *"EEEEECNTT"], ["#!{C:group}sham", *GROUPS[1:], *[""] * 4],
        *build_gene_rows(lambda index, gene: [], lambda index: ["", 3, f"P{index}", GENES[index]]),
    ),
    "Olink, long": format_lines(
        ["SampleID", "Index", "OlinkID", "Assay", "MissingFreq", "Panel", "LOD", "NPX", "group"],
        *([name, row, f"OID{index}", gene, "2%", "Cardio", 0.5, TABLE.loc[name, gene], GROUPS[row]]
          for index, gene in enumerate(GENES) for row, name in enumerate(IDS)),
        *[["CONTROL_SAMPLE_AS 1", 9, "OID0", "Actb", "2%", "Cardio", 0.5, 3, "NA"]] * 2,
        separator=";",
    ),
    "Olink, wide": format_lines(
        ["Project", "NPX Manager 2.2", *[""] * 6], ["NPX data", *[""] * 7],
        ["Panel", *["Cardio"] * 7], ["Assay", *GENES, "Inc Ctrl 1", "Plate ID"],
        ["Uniprot ID", *"PQRST", "", ""], ["OlinkID", *(f"OID{index}" for index in range(6)), ""],
        [],
        *([name, *TABLE.loc[name], 1, "plate 1"] for name in IDS), [],
        ["LOD", *[0.5] * 6, ""], ["Missing Data freq.", *["1%"] * 6, ""],
    ),
    "MZmine 2": format_lines(
        ["row ID", "row m/z", "row retention time", "row identity (main ID)",
         *format_ids("{}.mzML Peak area"), *format_ids("{}.mzML Peak RT"), ""],
        *build_gene_rows(
            lambda index, gene: [index, 100.5 + index, 2.5, gene],
            lambda index: [*[2.4] * 6, ""],
        ),
        separator=",",
    ),
    "MZmine 3": format_lines(
        ["id", "area", "rt", "mz", "compound_db_identity:compound_name",
         *format_ids("datafile:{}.mzML:area"), *format_ids("datafile:{}.mzML:height")],
        *build_gene_rows(
            lambda index, gene: [index, 9, 2.5, 100.5 + index, gene],
            lambda index: [7] * 6,
        ),
        separator=",",
    ),
    "XCMS": format_lines(
        ["mz", "mzmin", "mzmax", "rt", "rtmin", "rtmax", "npeaks", "KO", "WT", *IDS, "adduct"],
        *build_gene_rows(
            lambda index, gene: [index + 1, *[100.5 + index] * 3, *[60] * 3, 6, 3, index % 4],
            lambda index: ["[M+H]"],
        ),
    ),
    "MetaboAnalyst": format_lines(
        ["Sample", *IDS], ["Label", *[0, 1] * 3],
        *build_gene_rows(lambda index, gene: [gene]), separator=","
    ),
    "MetaPhlAn": format_lines(
        ["#mpa_vJan21_CHOCOPhlAnSGB_202103"],
        ["clade_name", "NCBI_tax_id", *format_ids("{}_profile")],
        *build_gene_rows(lambda index, gene: [f"k__Bacteria|p__P|{gene}", index]),
    ),
    "QIIME": format_lines(
        ["# Constructed from biom file"], ["#OTU ID", *IDS, "taxonomy"],
        *build_gene_rows(
            lambda index, gene: [index],
            lambda index: [f"k__Bacteria; g__{GENES[index]}; s__"],
        ),
    ),
    "long": format_lines(
        ["analyte", "unit", "subject", "group", "concentration"],
        *([gene, f"u{index}", name, GROUPS[row], TABLE.loc[name, gene]]
          for index, gene in enumerate(GENES) for row, name in enumerate(IDS)),
        separator=",",
    ),
    "DIA-NN report": format_lines(
        ["Run", "Protein.Group", "PG.MaxLFQ", "Precursor.Id", "Precursor.Quantity"],
        *([name, gene, TABLE.loc[name, gene], peptide, 5.5]
          for gene in GENES for name in IDS for peptide in ("AAK2", "GGR2")),
    ),
}  # fmt: skip
EXPECTED_FIRST_FEATURE = {"XCMS": "m/z 100.5000 at 60.00", "QIIME": "g__Actb (0)"}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_exports_are_recognised_and_joined(read, export, line_end):
    content = gzip.compress(EXPORTS[export].replace("\n", line_end).encode())
    read_result = read({"a.txt.gz": content, "b.csv": OTHER_VIEW_CSV})
    view = read_result.views["a"]
    assert sorted(read_result.ids) == IDS
    assert view.columns[0] == EXPECTED_FIRST_FEATURE.get(export, "Actb")
    np.testing.assert_allclose(view.loc[IDS], TABLE)
    if "group" in EXPORTS[export]:
        assert read_result.metadata.loc[IDS, "group"].tolist() == GROUPS


def test_options_override_the_detected_schema(read):
    text = EXPORTS["MaxQuant"].replace(f"\t{TABLE.iloc[0, 0]}\t", "\t0\t", 1)
    assert np.isnan(read(text).views["a"].iloc[0, 0])
    options = {
        "zeros": "value",
        "lines": {"7": "data"},
        "roles": {"LFQ intensity heart2": "ignored"},
    }
    view = read(text, options={"a": options}).views["a"]
    assert view.shape == (5, 6) and view.iloc[0, 0] == 0
    plain_result = read(text, options={"a": {"layout": "plain", "orientation": "rows"}})
    assert plain_result.ids[0] == "P0;Q0"


def test_blank_and_duplicate_gene_symbols_get_unique_names(read):
    text = EXPORTS["cBioPortal"].replace("Myh6", "").replace("Nppa", "Ttn")
    assert list(read(text).views["a"]) == ["Actb", "1", "Ttn (2)", "Ttn (3)", "Des"]


def test_single_sample_files_are_merged_into_one_view(read):
    counts = {
        f"{name}.counts.txt": format_lines(*TABLE.loc[name].items(), ["__no_feature", 5])
        for name in IDS
    }
    profiles = {
        f"{name}_profile.txt": format_lines(
            ["#mpa_v30"],
            ["#SampleID", "Metaphlan_Analysis"],
            ["#clade_name", "NCBI_tax_id", "relative_abundance", "additional_species"],
            ["k__Bacteria", 2, 100.0, ""],
            [f"k__Bacteria|p__P{index % 2}", "2|9", 40.5],
        )
        for index, name in enumerate(IDS)
    }
    read_result = read(counts | profiles | {"b.csv": OTHER_VIEW_CSV})
    assert_view_equals(read_result.views["HTSeq counts"], TABLE)
    assert read_result.views["MetaPhlAn profile"].loc[IDS, "p__P1"].tolist() == [0, 40.5] * 3


def test_long_table_with_view_and_time_columns(read):
    long_table = pd.concat(
        {("rna", 0): TABLE, ("rna", 7): TABLE + 1, ("protein", 0): 2 * TABLE[:5]},
        names=["view", "day"],
    ).rename_axis(columns="feature")
    long_table = long_table.stack().rename("value").reset_index()
    assert_view_equals(read(long_table.query("day == 0").to_csv()).views["protein"], 2 * TABLE[:5])
    with pytest.raises(Question, match="differ in day"):
        read(long_table.sample(frac=1, random_state=0).to_csv(index=False))
    read_result = read(
        long_table.query("view == 'rna'").to_csv(index=False),
        options={"a": {"repeats": "separate"}},
    )
    np.testing.assert_allclose(
        read_result.views["rna"].loc["heart2 day 7"], TABLE.loc["heart2"] + 1
    )


def test_long_table_with_unknown_headings_raises_question(read):
    text = TABLE.rename_axis(index="Tier", columns="Stoff").stack().rename("Wert").to_csv()
    with pytest.raises(Question) as raised:
        read(text)
    assert_view_equals(
        read(text, **raised.value.arguments["Tier names the samples"]).views["a"], TABLE
    )


def test_plate_reader_blocks_become_views(read):
    wells = ["A1", "A2", "A3", "B1", "B2", "B3"]
    blocks = [
        [[], [title], [], ["", "Time", f"T° {title}", *wells]]
        + [["", f"0:{index}0:00", 37, *(TABLE[gene] * factor)] for index, gene in enumerate(GENES)]
        for title, factor in (("600", 1), ("GFP:485,528", 2))
    ]
    rows = [["Software Version", "3.11"], ["Time", "9:15:00"], *blocks[0], *blocks[1]]
    rows = [row + [""] * (9 - len(row)) for row in rows]
    files = {
        "a.xlsx": serialize_file(
            lambda file: pd.DataFrame(rows).to_excel(file, header=False, index=False)
        )
    }
    read_result = read(files)
    assert list(read_result.ids) == wells
    np.testing.assert_allclose(
        [read_result.views["600"], read_result.views["GFP:485,528"]], [TABLE, 2 * TABLE]
    )
    assert list(read(files, options={"600": {"use": "off"}}).views) == ["GFP:485,528"]


def test_plate_maps_become_features_and_labels(read):
    values = np.arange(96).reshape(8, 12) / 4

    def build_plate_rows(title, cells):
        return [
            [title],
            ["<>", *range(1, 13)],
            *([letter, *row] for letter, row in zip("ABCDEFGH", cells)),
            [],
        ]

    names = np.where(values < 12, "blank", "cells")
    read_result = read(
        format_lines(
            *build_plate_rows("OD", values),
            *build_plate_rows("GFP", 2 * values),
            *build_plate_rows("group", names),
        )
    )
    assert (
        read_result.views["a"].loc["B3"].to_dict() == {"OD": 3.5, "GFP": 7}
        and len(read_result) == 96
    )
    assert read_result.labels[["A1", "H12"]].tolist() == ["blank", "cells"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXPORTS["GEO"].removesuffix("!series_matrix_table_end\n"), "ends before its table"),
        ("Hugo_Symbol\tStart\tTumor_Sample_Barcode\nTP53\t5\tA\n", "single mutations"),
    ],
)
def test_truncated_or_non_matrix_export_raises(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
