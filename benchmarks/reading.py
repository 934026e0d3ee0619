"""Time to read a clean 100 MB CSV file, compared with pandas."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measurement import ResultRow, measure_time
from grabmdm_core import read_views


def run_benchmark(data_directory):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "view.csv"
        for row_count, column_count in ((1_000_000, 10), (105_000, 100), (200, 53_000)):
            with path.open("w") as file:
                print(
                    "sample_id",
                    *(f"f{column_index}" for column_index in range(column_count)),
                    sep=",",
                    file=file,
                )
                for row_index, values in enumerate(
                    rng.normal(size=(row_count, column_count)).round(6).tolist()
                ):
                    file.write(f"s{row_index}," + ",".join(map(str, values)) + "\n")
            pandas_seconds, reader_seconds = (
                measure_time(lambda read=read: read(path), 3)[0]
                for read in (pd.read_csv, read_views)
            )
            size = f"{row_count:,} × {column_count:,}, {path.stat().st_size / 1e6:.0f} MB"
            yield ResultRow(
                f"{size}: {reader_seconds:.2g} s against {pandas_seconds:.2g} s",
                reader_seconds / pandas_seconds,
                "times as long",
                maximum=2,
            )
