"""An export without sample columns raises an InputError that names the file."""

import pytest

from grabmdm_core import InputError
from tests.grabmdm_core.io.conftest import simulate_table

EXPORTS = {
    "Perseus": "Score\tProtein IDs\n#!{Type}N\tT\n1.5\tP1\n2.5\tP2\n",
    "GCT": "#1.2\n2\t0\nName\tDescription\ng1\tActb\ng2\tMyh6\n",
    "featureCounts": "Geneid\tChr\tStrand\tLength\ng1\tchr1\t+\t90\ng2\tchr2\t-\t80\n",
    "DIA-NN": "Protein.Group\tGenes\nP1\tActb\nP2\tMyh6\n",
    "XCMS": "mz\trt\tmzmin\n100.5\t20.5\t100.4\n200.5\t30.5\t200.4\n",
}


@pytest.mark.parametrize("schema_name", EXPORTS)
def test_export_without_samples_raises(read, schema_name):
    other_view = simulate_table([f"s{index}" for index in range(12)], "abc").to_csv()
    for other_files in ({}, {"other.csv": other_view}):
        with pytest.raises(InputError, match=rf"export.txt \({schema_name}.*has no samples"):
            read({"export.txt": EXPORTS[schema_name], **other_files})
