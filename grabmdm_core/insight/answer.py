"""The result type of every analysis in `grabmdm_core.insight`, and the notes that they share."""

from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from grabmdm_core.stats.association import HEADLINE_SIGNIFICANCE_LEVEL, SIGNIFICANCE_LEVEL

MAX_RESAMPLED_SAMPLES = 600  # subsample size for analyses that refit or permute

Verdict = Literal["yes", "no", "inconclusive", "not checked"]


@dataclass(frozen=True)
class Answer:
    """The result of an analysis.

    Attributes
    ----------
    sentence : str
        The conclusion, for users.
    table : DataFrame
        The main result.
    verdict : {"yes", "no", "inconclusive", "not checked"}
        "inconclusive" means borderline, confounded, or so few samples that only a huge effect
        would have been found.
    details : dict of str to DataFrame
        Supplementary tables.
    notes : list of str
        Caveats, such as subsampling.
    numbers : dict of str to float
        The figures that the sentence quotes, such as "p-value".
    next_steps : tuple of str
        The keys of the follow-up actions that the result suggests, such as "adjust for batch".
    """

    sentence: str
    table: pd.DataFrame
    verdict: Verdict
    details: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    numbers: dict[str, float] = field(default_factory=dict)
    next_steps: tuple[str, ...] = ()

    @property
    def found(self) -> bool | None:
        """True for the verdict "yes", False for "no", and otherwise None."""
        return {"yes": True, "no": False}.get(self.verdict)

    @property
    def checked(self) -> bool:
        """Whether the analysis could run."""
        return self.verdict != "not checked"


def build_unchecked_answer(reason: str, table: pd.DataFrame | None = None, **fields: Any) -> Answer:
    """Build the answer of an analysis that could not run, which is not a negative result.

    Parameters
    ----------
    reason : str
        A clause without a final full stop.
    table : DataFrame, optional
    **fields
        `details` and `notes` of the answer.

    Returns
    -------
    Answer
        With the verdict "not checked".
    """
    if table is None:
        table = pd.DataFrame()
    return Answer(sentence=f"Not checked: {reason}.", table=table, verdict="not checked", **fields)


def decide_verdict(p_value: float, is_powerful: bool = True) -> Verdict:
    """Convert a p-value to a verdict.

    Parameters
    ----------
    p_value : float
    is_powerful : bool, default=True
        False if only a huge effect would have been found.

    Returns
    -------
    {"yes", "no", "inconclusive"}
    """
    if p_value <= HEADLINE_SIGNIFICANCE_LEVEL:
        return "yes"
    if is_borderline(p_value) or not is_powerful:
        return "inconclusive"
    return "no"


def is_borderline(p_value: float) -> bool:
    """Test for significance at `SIGNIFICANCE_LEVEL` but not at `HEADLINE_SIGNIFICANCE_LEVEL`.

    Parameters
    ----------
    p_value : float

    Returns
    -------
    bool
    """
    return HEADLINE_SIGNIFICANCE_LEVEL < p_value <= SIGNIFICANCE_LEVEL


def describe_subsample(used_count: int, total_count: int) -> list[str]:
    """Build the note that an analysis used a subsample.

    Parameters
    ----------
    used_count, total_count : int
        The numbers of samples in the analysis and in the dataset.

    Returns
    -------
    list of str
        One note, or none if all samples were used.
    """
    if used_count < total_count:
        return [f"Computed on {used_count:,} of the {total_count:,} samples."]
    return []
