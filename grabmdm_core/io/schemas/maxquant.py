"""MaxQuant schema (proteinGroups, peptides, sites): one quantification type provides the data."""

from dataclasses import replace

import numpy as np

from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import TableSchema

_QUANTIFICATION_PREFIXES = (  # in order of preference
    "LFQ intensity",
    "Reporter intensity corrected",
    "Ratio H/L normalized",
    "iBAQ",
    "Intensity",
)
# Heading suffixes that are not sample ids: totals per isotope label, and sites by multiplicity.
_NON_SAMPLE_SUFFIX = r"|[LMH]|peptides|.*___\d"
_ID_HEADINGS = ("Sequence", "Protein IDs", "Majority protein IDs", "Proteins")
_FLAG_HEADING = "Reverse|Decoy|(Potential )?contaminant|Only identified by site"


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a MaxQuant table. Zeros are missing values, and flagged rows are skipped.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.
    """
    header_row = builders.find_header_with(grid, "Protein IDs|Majority protein IDs|Proteins")
    if header_row is None:
        return None
    headings = grid.get_row(header_row)
    for prefix in _QUANTIFICATION_PREFIXES:
        sample_ids = builders.extract_regex_group(headings, f"{prefix} (.+)")
        is_sample = ~match_names(sample_ids, _NON_SAMPLE_SUFFIX)
        if is_sample.any():
            break
    else:
        return None
    # With several TMT sets, the channel numbers without a set name are sums over the sets.
    has_set_name = is_sample & match_names(sample_ids, r"\d+ .+")
    if has_set_name.any() and prefix.startswith("Reporter"):
        is_sample = has_set_name
    schema = builders.build_transposed_schema(
        "MaxQuant table",
        grid,
        header_row,
        is_sample,
        id_column=builders.find_column(headings, *_ID_HEADINGS),
        description_column=builders.find_column(headings, "Gene names"),
    )
    flag_columns = np.flatnonzero(match_names(headings, _FLAG_HEADING))
    is_flagged = (grid.get_cells(slice(None), flag_columns) == "+").any(axis=1)
    is_flagged |= match_names(grid.get_column(schema.names_column or 0), "(REV|CON)__.*")
    schema = replace(schema, ids=np.where(is_sample, sample_ids, headings), zeros_are_missing=True)
    schema = schema.add_note(f"the {prefix} columns are the samples")
    return builders.skip_rows(schema, is_flagged, "decoys, contaminants or proteins known by site")
