"""Fuzz test: a data set saved in a random format is read back unchanged, or raises a Question."""

import os
import string

import numpy as np
import pandas as pd

from grabmdm_core import Question
from grabmdm_core.io.formats.source import InputFile
from grabmdm_core.io.reader import read_files
from tests.grabmdm_core.io.conftest import serialize_file

SEEDS = range(20 * int(os.environ.get("GRABMDM_FUZZ_SEEDS", 5)))


def choose_option(rng, *options):
    return options[rng.integers(len(options))]


def generate_words(rng, count, letters=string.ascii_lowercase):
    unique_words = {"".join(rng.choice(list(letters), 5)): None for _ in range(2 * count)}
    return list(unique_words)[:count]


def generate_sample_ids(rng, sample_count):
    if rng.random() < 0.2:
        return choose_option(
            rng,
            generate_words(rng, sample_count),
            [str(tag) for tag in rng.permutation(9000)[:sample_count] + 1000],
        )
    id_template = choose_option(
        rng, "{}", "{:03}", "S{:02}", "Ré-{}", "µ{}", "liver_{}", "TCGA-AB-1{:03}-01"
    )
    return [id_template.format(number) for number in range(1, sample_count + 1)]


def generate_feature_names(rng, feature_count, view_index):
    return choose_option(
        rng,
        generate_words(rng, feature_count),
        [
            f"{word}{index % 3 + 1}"
            for index, word in enumerate(generate_words(rng, feature_count, string.ascii_uppercase))
        ],
        [f"ENSG{view_index}{index:09}" for index in range(feature_count)],
        [f"{('lipid', 'amine', 'sugar')[view_index]}_{index}" for index in range(feature_count)],
        [f"{200.5 + view_index + 3.25 * index}" for index in range(feature_count)],
    )


def serialize_random_format(rng, name, table, labels, heading):
    """Return an InputFile in a random format that holds `table`, and `labels` unless None."""
    table = table.sample(frac=1, random_state=rng) if rng.random() < 0.6 else table
    annotations = {"group": labels[table.index]} if labels is not None else {}
    if rng.random() < 0.3:
        annotations |= {"batch": rng.integers(1, 4, len(table)), "comment": "fine; checked"}
    annotations = pd.DataFrame(annotations, table.index)
    is_transposed = table.shape[1] > 0 and rng.random() < 0.35
    table = pd.concat(
        choose_option(rng, [annotations, table], [table, annotations]), axis=1
    ).rename_axis(heading)
    if is_transposed:
        table = table.T.rename_axis(index=choose_option(rng, "gene", "feature", None), columns=None)
    has_counter = bool(table.index.name) and not is_transposed and rng.random() < 0.2
    table = table.reset_index() if has_counter else table
    if rng.random() < 0.1:
        return InputFile(
            f"{name}.xlsx",
            serialize_file(lambda file: table.to_excel(file, startrow=choose_option(rng, 0, 2))),
        )
    separator, decimal = choose_option(rng, ",.", "\t.", ";,", ";.", "\t,", "|.")
    table = table.map(
        lambda cell: str(cell).replace(".", decimal) if isinstance(cell, float) else cell
    )
    text = choose_option(rng, "", "", "Exported results\n\n") + table.to_csv(sep=separator)
    text = (text + choose_option(rng, "", "", "\n\nChecked by the lab\n")).replace(
        "\n", choose_option(rng, "\n", "\r\n")
    )
    return InputFile(
        f"{name}.csv", text.encode(choose_option(rng, "utf-8", "utf-8-sig", "cp1252", "utf-16"))
    )


def check_round_trip(seed):
    """Write and read one random data set. Return "equal", or "question" if the reader asks."""
    rng = np.random.default_rng(seed)
    ids = generate_sample_ids(rng, int(rng.integers(12, 50)))
    classes = choose_option(
        rng,
        ("HFD", "SD"),
        ("none", "10", "50"),
        ("ctrl", "1", "5"),
        ("Mean", "Total"),
        ("37 °C", "0 µM"),
    )
    labels = pd.Series(np.sort(rng.choice(classes, len(ids)))[:: choose_option(rng, 1, -1)], ids)
    shared_names = (
        generate_feature_names(rng, int(rng.integers(3, 70)), 0) if rng.random() < 0.25 else None
    )
    heading, views = choose_option(rng, "sample_id", "Sample", "id", "Rat"), {}
    for view_index in range(rng.integers(2, 4)):
        names = shared_names or generate_feature_names(rng, int(rng.integers(3, 70)), view_index)
        shape = len(ids), len(names)
        values = choose_option(
            rng, rng.normal(size=shape).round(3), rng.poisson(rng.lognormal(4, 1, shape))
        )
        absent_count = rng.integers(4)
        # The first view has every sample.
        absent_ids = rng.choice(ids, absent_count if view_index else 0, replace=False)
        views[f"assay{view_index}"] = pd.DataFrame(values, ids, names).drop(absent_ids)
    has_sheet = rng.random() < 0.5
    files = [
        serialize_random_format(
            rng,
            name,
            view,
            None if view_index or has_sheet else labels,
            choose_option(rng, heading, heading, None),
        )
        for view_index, (name, view) in enumerate(views.items())
    ]
    sheet_file = serialize_random_format(rng, "design", pd.DataFrame(index=ids), labels, heading)
    if has_sheet:
        files.append(sheet_file)
    try:
        dataset = read_files(files, {}).require_dataset()
    except Question:
        return "question"
    assert sorted(dataset.ids) == sorted(ids) and list(dataset.views) == list(views), seed
    for name, view in views.items():
        assert list(dataset.views[name]) == list(view), seed
        np.testing.assert_allclose(
            dataset.views[name].loc[ids], view.reindex(ids), err_msg=str(seed)
        )
    assert dataset.metadata.loc[ids, "group"].tolist() == labels.tolist(), seed
    return "equal"


def test_random_formats_round_trip_or_raise_a_question():
    outcomes = [check_round_trip(seed) for seed in SEEDS]
    assert outcomes.count("question") < 0.1 * len(outcomes)
