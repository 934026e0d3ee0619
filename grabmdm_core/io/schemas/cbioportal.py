"""cBioPortal schemas: data files of genes by samples, and clinical files with four # lines."""

from grabmdm_core.errors import InputError
from grabmdm_core.io.grid import CellGrid, match_names
from grabmdm_core.io.schemas import builders
from grabmdm_core.io.table_schema import TableSchema

_ENTREZ_HEADING = "Entrez_Gene_Id"
# In order of preference.
_FEATURE_NAME_HEADINGS = (
    "Hugo_Symbol",
    r"Composite\.Element\.REF",
    "ENTITY_STABLE_ID",
    _ENTREZ_HEADING,
)
_ANNOTATION_HEADING = (
    "Cytoband|Locus.ID|NAME|DESCRIPTION|URL|TRANSCRIPT_ID|GENE_SYMBOL|PHOSPHOSITES?|"
)


def detect_schema(grid: CellGrid) -> TableSchema | None:
    """Detect a cBioPortal data file or clinical file.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if `grid` does not match.

    Raises
    ------
    InputError
        If the table is a list of mutations (MAF) instead of a matrix.
    """
    clinical_header_row = builders.find_header_with(grid, "PATIENT_ID|SAMPLE_ID")
    if clinical_header_row:
        preamble = grid.get_column(0, slice(clinical_header_row))
        if match_names(preamble, "#(STRING|NUMBER)").any():
            return TableSchema.from_header(
                grid, clinical_header_row, "cBioPortal clinical file", is_sheet=True
            )
    header_row = builders.find_header_with(grid, "|".join(_FEATURE_NAME_HEADINGS))
    if header_row is None:
        return None
    headings = grid.get_row(header_row)
    if match_names(headings, "Tumor_Sample_Barcode").any():
        raise InputError(
            f"{grid.origin} lists single mutations. Make a table of genes by samples from it."
        )
    is_sample = ~match_names(headings, "|".join([*_FEATURE_NAME_HEADINGS, _ANNOTATION_HEADING]))
    symbol_column = builders.find_column(headings, *_FEATURE_NAME_HEADINGS)
    entrez_column = builders.find_column(headings, _ENTREZ_HEADING)
    if entrez_column is None:
        return builders.build_transposed_schema(
            "cBioPortal data", grid, header_row, is_sample, id_column=symbol_column
        )
    return builders.build_transposed_schema(
        "cBioPortal data",
        grid,
        header_row,
        is_sample,
        id_column=entrez_column,
        description_column=symbol_column,
    )
