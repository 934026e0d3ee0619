"""Read MATLAB files (.mat) of every version with pymatreader."""

import io
import struct
import tempfile
import warnings
import zlib
from pathlib import Path
from typing import Any

from pymatreader import read_mat

from grabmdm_core.cache import memoize_stage
from grabmdm_core.io.budget import MemoryBudget
from grabmdm_core.io.formats.arrays import build_variable_sources
from grabmdm_core.io.formats.hdf5 import estimate_loaded_size, open_hdf5
from grabmdm_core.io.formats.source import InputFile, TableSource

# Constants of the version 5 format.
_HEADER_BYTES = 128
_COMPRESSED_TYPE = 15  # miCOMPRESSED, the data type of a compressed variable


def open_matlab(file: InputFile, budget: MemoryBudget) -> list[TableSource]:
    """Load the variables of a MATLAB file.

    Parameters
    ----------
    file : InputFile
    budget : MemoryBudget
        Charged first with the uncompressed size, because pymatreader loads all variables at once.

    Returns
    -------
    list of TableSource
    """
    if file.content[512:516] == b"\x89HDF":
        budget.reserve_bytes(file.name, estimate_loaded_size(file.name, open_hdf5(file), budget))
    else:
        budget.reserve_bytes(file.name, _measure_uncompressed_size(file, budget))
    return build_variable_sources(file, _read_variables(file.content))


def _measure_uncompressed_size(file: InputFile, budget: MemoryBudget) -> int:
    byte_order = "<" if file.content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    stream, size = io.BytesIO(file.content[_HEADER_BYTES:]), 0
    while len(tag := stream.read(8)) == 8:
        data_type, length = struct.unpack(f"{byte_order}II", tag)
        payload, decompressor = stream.read(length), zlib.decompressobj()
        if data_type != _COMPRESSED_TYPE:
            size += len(payload)
        while data_type == _COMPRESSED_TYPE and payload:
            size += len(decompressor.decompress(payload, 2**24))
            payload = decompressor.unconsumed_tail
            budget.check_size(file.name, size)
    return size


@memoize_stage
def _read_variables(content: bytes) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "upload.mat"
        path.write_bytes(content)
        # Unreadable variables are reported as disabled tables, so the warnings are redundant.
        with warnings.catch_warnings(action="ignore"):
            return read_mat(path)
