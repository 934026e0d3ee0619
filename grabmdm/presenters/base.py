"""The presenter interface, through which the page, the report and the exports show an answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd

from grabmdm.analysis.results import Analysis
from grabmdm.plotting.chart import Chart
from grabmdm.plotting.colouring import Colouring, get_default_colouring
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.cache import compute_digest
from grabmdm_core.errors import truncate_name
from grabmdm_core.insight.answer import Answer

# Prefixes of the display value "markers_of".
ANNOTATION_PREFIX = "annotation:"
VIEW_PREFIX = "view:"
# The titles of the parts of the Insight page, by key.
PARTS = {
    "samples": "Samples",
    "sharing": "Shared and private",
    "clusters": "Clusters",
    "features": "Features",
    "time": "Time course",
}


@dataclass(frozen=True)
class MenuSpec:
    """A drop-down menu above the answer.

    Attributes
    ----------
    label : str
    name : str
        The key of its value in `AnalysisState.display`.
    options : mapping of str to str
        Display text by value. The first is the default.
    help : str or None
        Tooltip.
    legacy_values : mapping of str to str
        The current value for each one that an earlier release stored. Links have no format version,
        so a stored value never changes its meaning.
    """

    label: str
    name: str
    options: Mapping[str, str]
    help: str | None = None
    legacy_values: Mapping[str, str] = field(default_factory=dict)

    def get_value(self, state: AnalysisState) -> str:
        """Return the stored value if it is one of `options`, or else the default.

        Parameters
        ----------
        state : AnalysisState

        Returns
        -------
        str
        """
        stored_value = state.display.get(self.name)
        if isinstance(stored_value, str):
            value = self.legacy_values.get(stored_value, stored_value)
            if value in self.options:
                return value
        return next(iter(self.options))


def encode_cluster_option(cluster: int) -> str:
    """Return the stored menu value of a cluster, which differs from version 0.2's 1-based ones.

    Parameters
    ----------
    cluster : int
        As in `labels_`.

    Returns
    -------
    str
    """
    return f"cluster:{cluster}"


@dataclass(frozen=True)
class ResultTable:
    """A table that is shown with an answer.

    Attributes
    ----------
    rows : DataFrame
    name : str
        File name of its download, without the suffix.
    title : str
    height : int or "auto"
        In pixels.
    lists_features : bool
        Whether the rows are features, so that a click on one colours the map by it.
    """

    rows: pd.DataFrame
    name: str
    title: str = ""
    height: int | str = "auto"
    lists_features: bool = False


@dataclass(frozen=True)
class NextStep:
    """A button under the answer's sentence that offers a follow-up action.

    Attributes
    ----------
    label : str
    update_state : callable or None
        Maps the current state to the new one.
    navigation : mapping of str to str
        Display values to set. They add no entry to the undo history.
    """

    label: str
    update_state: Callable[[AnalysisState], AnalysisState] | None = None
    navigation: Mapping[str, str] = field(default_factory=dict)


def build_navigation_step(label: str, presenter_key: str, **display: str) -> NextStep:
    """Build a button that opens another Insight question.

    Parameters
    ----------
    label : str
    presenter_key : str
        The `key` of the presenter to open.
    **display : str
        Further display values to set, such as those of its menus.

    Returns
    -------
    NextStep
    """
    return NextStep(label, navigation={"question": presenter_key, **display})


def suggest_leading_feature(answer: Answer, found_column: str = "confirmed") -> list[NextStep]:
    """Offer the features that go with the first significant feature of a finding.

    Parameters
    ----------
    answer : Answer
        Its table has the columns `view` and `feature`, with the strongest feature first.
    found_column : str, default="confirmed"
        The boolean column that marks the significant features.

    Returns
    -------
    list of NextStep
        Empty unless the verdict is "yes".
    """
    if not answer.found:
        return []
    row_index = answer.table[found_column].argmax()
    view, feature = map(str, answer.table[["view", "feature"]].iloc[row_index])
    step = build_navigation_step(
        f"Find what goes with {truncate_name(feature)}",
        "markers",
        markers_of=VIEW_PREFIX + view,
        marker_feature=feature,
    )
    return [step]


LayoutRow = list[Chart | ResultTable]  # its items are shown side by side


class InsightPresenter:
    """Base class that turns one question's `Answer` into menus, charts, tables and buttons.

    Subclasses set `key`, `title`, `part` and `position`, and implement `compute_answer` and
    `build_rows`.

    Parameters
    ----------
    analysis : Analysis
    state : AnalysisState

    Attributes
    ----------
    key : str
        Identifier in links and project files.
    title : str
    part : str or None
        The key in `PARTS` of its part of the Insight page. None if another page shows the answer.
    position : int
        Sort key within the part.
    has_colour_menu : bool
        Whether the page offers a colour control.
    refits_map : bool
        Whether the answer takes several fits, so that the overview computes it last.
    chosen_colouring : Colouring or None
        The value of that control, set by the page.
    """

    key: ClassVar[str]
    title: ClassVar[str]
    part: ClassVar[str | None]
    position: ClassVar[int]
    has_colour_menu: ClassVar[bool] = False
    refits_map: ClassVar[bool] = False

    def __init__(self, analysis: Analysis, state: AnalysisState) -> None:
        self.analysis, self.state = analysis, state
        self.chosen_colouring: Colouring | None = None

    def list_menus(self) -> list[MenuSpec]:
        """List the menus above the answer."""
        return []

    def compute_answer(self) -> Answer:
        """Compute the answer without caching. Callers use `answer`."""
        raise NotImplementedError

    def build_rows(self) -> list[LayoutRow]:
        """Build the rows of charts and tables. Requires a non-empty `answer.table`."""
        raise NotImplementedError

    def list_next_steps(self) -> list[NextStep]:
        """List the follow-up buttons."""
        return []

    def build_tables(self) -> dict[str, pd.DataFrame | None]:
        """Build the exported tables by file name, with None for those that do not apply."""
        return {}

    @property
    def belongs_in_report(self) -> bool:
        """Whether the report includes this answer."""
        return True

    @property
    def heading(self) -> str:
        """The report's heading: `title`, after the title of its part."""
        return f"{PARTS[self.part]}: {self.title}" if self.part else self.title

    @property
    def menu_values(self) -> dict[str, str]:
        """The current value of each menu, by its name."""
        return {menu.name: menu.get_value(self.state) for menu in self.list_menus()}

    @property
    def colouring(self) -> Colouring:
        """The chosen colouring, or else the default one."""
        return self.chosen_colouring or get_default_colouring(self.analysis)

    def get_cache_inputs(self) -> Any:
        """Return everything that the answer depends on, besides the analysis."""
        return self.menu_values

    @property
    def answer(self) -> Answer:
        """The answer, cached on the analysis until `get_cache_inputs` changes."""
        answers, input_digest = self.analysis.answers, compute_digest(self.get_cache_inputs())
        if (cache_entry := answers.get(self.key)) is None or cache_entry[0] != input_digest:
            cache_entry = answers[self.key] = input_digest, self.compute_answer()
        return cache_entry[1]


def drop_if_empty(table: pd.DataFrame | None) -> pd.DataFrame | None:
    """Return `table`, or None if it has no rows.

    Parameters
    ----------
    table : DataFrame or None

    Returns
    -------
    DataFrame or None
    """
    return table if table is not None and len(table) else None
