"""The registry of vendor schemas, in the order in which they are tried."""

from grabmdm_core.io.grid import CellGrid
from grabmdm_core.io.schemas import (
    cbioportal,
    diann,
    featurecounts,
    gct,
    geo,
    htseq,
    maxquant,
    metaboanalyst,
    metaphlan,
    mzmine,
    olink,
    perseus,
    plate_map,
    qiime,
    xcms,
)
from grabmdm_core.io.table_schema import TableSchema

# Order matters: Perseus keeps MaxQuant's headings, and MetaPhlAn 2 has a line like QIIME's header.
_SCHEMA_MODULES = (
    geo, gct, perseus, maxquant, diann, olink, featurecounts, htseq, cbioportal, mzmine, xcms,
    metaboanalyst, metaphlan, qiime, plate_map,
)  # fmt: skip


def detect_vendor_schema(grid: CellGrid) -> TableSchema | None:
    """Return the schema of the first instrument or pipeline whose signature `grid` matches.

    Parameters
    ----------
    grid : CellGrid

    Returns
    -------
    TableSchema or None
        None if no signature matches.
    """
    for module in _SCHEMA_MODULES:
        if (schema := module.detect_schema(grid)) is not None:
            return schema
    return None
