"""The problem sizes of the second paper's studies, and their estimated running times."""

import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from grabmdm_core.progress import limit_blas_threads


@dataclass(frozen=True)
class PaperSize:
    """A study at the paper's problem size.

    Attributes
    ----------
    arguments : dict
        Keyword arguments of the study's function.
    description : str
    relative_cost : float
        In eigendecompositions of a 500 × 500 matrix, as measured by benchmarks/studies.py.
    """

    arguments: dict[str, Any]
    description: str
    relative_cost: float

    @property
    def estimated_seconds(self) -> float:
        """The estimated running time on this machine."""
        return self.relative_cost * measure_decomposition_seconds()


@cache
@limit_blas_threads()
def measure_decomposition_seconds() -> float:
    """Time the eigendecomposition of a 500 × 500 matrix, as the best of three runs."""
    matrix = np.cov(np.random.default_rng(0).standard_normal((500, 600)))
    durations = []
    for _ in range(3):
        start_time = time.perf_counter()
        np.linalg.eigh(matrix)
        durations.append(time.perf_counter() - start_time)
    return min(durations)


_SEMITORUS_SIZES = (1024, 2048, 4096, 8192, 16384)
PAPER_SIZES = {
    "heat": PaperSize(
        arguments={
            "sizes": (1024, 4096, 16384, 65536),
            "steps": (1, 2, 4, 8, 16),
            "trials": 8,
            "n_targets": 4096,
        },
        description="N up to 65,536, five bandwidths, 8 trials",
        relative_cost=24_000,
    ),
    "semicircle": PaperSize(
        arguments={"n": 1024, "families": 12, "mixtures": 28, "refine": True},
        description="N = 1,024 and 336 labels, each tuned by Nelder–Mead",
        relative_cost=22_000,
    ),
    "semitorus": PaperSize(
        arguments={"sizes": _SEMITORUS_SIZES, "trials": 5, "thorough": True},
        description="N up to 16,384, 4,096 pairs, 5 trials",
        relative_cost=52_000,
    ),
    "dimension": PaperSize(
        arguments={"sizes": _SEMITORUS_SIZES, "trials": 5, "thorough": True},
        description="N up to 16,384, 4,096 pairs, 5 trials",
        relative_cost=400_000,  # not measured: four semi-tori, whose kernels have higher rank
    ),
    "surface": PaperSize(arguments={"n": 2048}, description="N = 2,048", relative_cost=600),
}
