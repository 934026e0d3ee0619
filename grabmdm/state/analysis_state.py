"""The immutable analysis state: the data source, the settings and the display options.

Each action returns a new `AnalysisState`. The URL, the settings file, the project file and the
autosaved steps are all serialisations of this record.
"""

import json
import reprlib
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any

import msgspec

from grabmdm.state.upload import Upload
from grabmdm_core import InputError
from grabmdm_core.datasets import simulators
from grabmdm_core.datasets.samples import SAMPLES
from grabmdm_core.datasets.simulators import SIMULATIONS
from grabmdm_core.errors import format_count, format_list
from grabmdm_core.io.options import parse_table_options
from grabmdm_core.multiview.method_selection import selects_published_mode
from grabmdm_core.settings import (
    ClusteringSettings,
    EmbeddingSettings,
    Setting,
    get_declared_settings,
)

FILES = "files"
FILE_LISTS = ("files", "new_files", "pending_files", "pending_new_files")
SETTINGS = get_declared_settings(EmbeddingSettings) | get_declared_settings(ClusteringSettings)
ADDED_NOISE = Setting(
    "Added noise",
    "Gaussian noise, in multiples of each column's own spread.",
    (),
    limits=(0, 5),
    allows_list=True,
)
DATA_SETTINGS = {
    "n": simulators.SAMPLE_COUNT,
    "dimension": simulators.DIMENSION,
    "seed": simulators.SEED,
    "noise": simulators.NOISE,
    "added_noise": ADDED_NOISE,
    "units": Setting(
        "Change of units",
        "Each view's values are multiplied by this.",
        (),
        limits=(1e-6, 1e6),
        allows_list=True,
    ),
    "match_near": Setting(
        "Ids that nearly match", "Whether A-1 and a.01 are one sample.", None, (None, True, False)
    ),
    "complete_only": Setting(
        "Keep only the samples that have every view",
        "Otherwise a sample that lacks a view is embedded from the views that it has.",
        False,
        (False, True),
    ),
}

# Annotation roles and their labels. A field of None accepts the reader's inference; "" disables it.
ROLES = {
    "label": "Label",
    "subject": "Subject",
    "time_column": "Time",
    "covariates": "Allow for",
    "batch": "Adjust for batch",
}

MULTIPLE_ROLES = ("covariates", "batch")  # these take several annotations
SampleIds = tuple[str, ...]
ID_FIELDS = ("subset", "excluded", "selected")  # the fields of type `SampleIds`
KEY_PATTERN = "[0-9a-f]{12}"  # of `AnalysisState.key`
MAX_NAME_LENGTH = 100


def unpack_role(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
    """Return the annotation names in a role's field.

    Parameters
    ----------
    value : str, tuple of str or None

    Returns
    -------
    tuple of str
    """
    if not value:
        return ()
    return (value,) if isinstance(value, str) else value


def pack_role(names: Iterable[str]) -> str | tuple[str, ...] | None:
    """Return the canonical field value for annotation names, so that equal choices are equal.

    Parameters
    ----------
    names : iterable of str
        Empty and repeated names are dropped.

    Returns
    -------
    str, tuple of str or None
        A tuple only for several names.
    """
    unique_names = tuple(dict.fromkeys(filter(None, names)))
    return unique_names if len(unique_names) > 1 else next(iter(unique_names), None)


@dataclass(frozen=True)
class RemovedFile:
    """A removed upload, whose reading options are restored if it is uploaded again.

    Attributes
    ----------
    name : str
    is_sheet : bool
        Whether the file was declared a sample sheet.
    file_list : {"files", "new_files"}
        The field of `AnalysisState` that held the file.
    index : int
        Its index in that list, counting the removed files.
    has_suspended_edits : bool
        Whether the suspended exclusions and groups refer to its samples.
    """

    name: str
    is_sheet: bool
    file_list: str
    index: int
    has_suspended_edits: bool = False


@dataclass(frozen=True)
class PinnedRun:
    """A setting that the user has kept, with its results at that time.

    Attributes
    ----------
    choices : dict
        The record of the state's fields that determine the map.
    results : dict
        As `summarise_analysis` returns them.
    source_digest : str
        The digest of the files, their reading options, the label and the subset.
    """

    choices: dict[str, Any]
    results: dict[str, float | int | str | list[float] | None]
    source_digest: str


@dataclass(frozen=True)
class ParentAnalysis:
    """The analysis from which a subset was opened.

    Attributes
    ----------
    key : str
    choices : dict
        The record of its name, samples, roles, settings and groups at that time.
    """

    key: Annotated[str, msgspec.Meta(pattern=f"^{KEY_PATTERN}$")]
    choices: dict[str, Any]


# The fields that track the uploads through changes, with their types in a record.
TRACKING_FIELDS: dict[str, Any] = {
    "removed_files": tuple[RemovedFile, ...],
    "views": tuple[tuple[str, str], ...],
    "suspended_view_settings": dict[str, dict[str, float | str | SampleIds]],
    "suspended": dict[str, Any],
}
_TYPED_FIELDS = TRACKING_FIELDS | {  # converted by msgspec
    "pins": dict[str, PinnedRun],
    "parents": tuple[ParentAnalysis, ...],
    "name": str,
}
_OPTIONAL_FIELDS = (*_TYPED_FIELDS, "subset")  # a record omits these if they are empty


@dataclass(frozen=True)
class AnalysisState:
    """All of a user's choices for one analysis.

    Attributes
    ----------
    data : str
        The name of a simulation or sample data set, or `FILES`.
    n, dimension, seed : int
        The sample count, dimension and random seed of a simulation.
    noise : tuple of float
        The noise level of each simulated view.
    added_noise, units : tuple of float
        The added Gaussian noise and the scale factor of each view. Empty for none.
    options, new_options : mapping
        Reader options by table key or name, for `files` and `new_files`.
    match_near : bool or None
        Whether nearly equal ids denote one sample. None if the user has not decided.
    complete_only : bool
        Whether to drop the samples that lack a view.
    label, subject, time_column : str or None
        The annotation for each role; see `ROLES`. The time may also be `ROW_ORDER`.
    covariates : str, tuple of str or None
        The annotations that tests condition on. It is a tuple only if there are several.
    batch : str, tuple of str or None
        The annotation to adjust for. It is a tuple only if there are several.
    excluded, selected : tuple of str
        Sample ids.
    masked : mapping of str to tuple of str
        By view name, the ids of the samples whose values in that view are treated as missing.
    settings : mapping
        The non-default embedding and clustering settings.
    groups : mapping of str to tuple of str
        The sample ids of each user-defined group.
    pins : mapping of str to PinnedRun
        By name.
    display : mapping
        Display options, such as the colouring.
    files, new_files : tuple of Upload
        The files to fit, and those for the out-of-sample extension.
    pending_files, pending_new_files : tuple of Upload
        Uploads whose name is in use, until the user decides whether they replace that file.
    removed_files : tuple of RemovedFile
    views : tuple of (key, name)
        The views that the per-view settings refer to, in order.
    suspended_view_settings : mapping
        The settings and masked ids of absent views, by view key.
    suspended : mapping
        Roles, exclusions and groups that refer to an absent file, by field name.
    name : str
        The user's title for the analysis. Empty for the automatic one.
    subset : tuple of str
        The ids of the only samples to analyse. Empty for all.
    parents : tuple of ParentAnalysis
        The analyses from which `subset` was opened, outermost first.
    key : str
        The analysis id. Opening a data set or a project creates one, which later states share.
    """

    data: str = "clusters-gaussian"
    n: int = simulators.SAMPLE_COUNT.default
    dimension: int = simulators.DIMENSION.default
    seed: int = simulators.SEED.default
    noise: tuple[float, ...] = ()
    added_noise: tuple[float, ...] = ()
    units: tuple[float, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    new_options: Mapping[str, Any] = field(default_factory=dict)
    match_near: bool | None = None
    complete_only: bool = False
    label: str | None = None
    subject: str | None = None
    time_column: str | None = None
    covariates: str | tuple[str, ...] | None = None
    batch: str | tuple[str, ...] | None = None
    excluded: SampleIds = ()
    masked: Mapping[str, SampleIds] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    groups: Mapping[str, SampleIds] = field(default_factory=dict)
    pins: Mapping[str, PinnedRun] = field(default_factory=dict)
    selected: SampleIds = ()
    display: Mapping[str, Any] = field(default_factory=dict)
    files: tuple[Upload, ...] = ()
    new_files: tuple[Upload, ...] = ()
    pending_files: tuple[Upload, ...] = ()
    pending_new_files: tuple[Upload, ...] = ()
    removed_files: tuple[RemovedFile, ...] = ()
    views: tuple[tuple[str, str], ...] = ()
    suspended_view_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    suspended: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    subset: SampleIds = ()
    parents: tuple[ParentAnalysis, ...] = ()
    key: str = field(default_factory=lambda: secrets.token_hex(6), compare=False)

    @classmethod
    def create_initial(cls, data: str = data, **changes: Any) -> "AnalysisState":
        """Return the initial state of a data set, with its preset noise and settings.

        Parameters
        ----------
        data : str, default="clusters-gaussian"
            The name of a simulation or sample data set, or `FILES`.
        **changes : Any
            Field values that override the preset.

        Returns
        -------
        AnalysisState

        Raises
        ------
        InputError
            If `data` is unknown.
        """
        if data in SIMULATIONS:
            preset = {
                "noise": tuple(map(float, SIMULATIONS[data].noise)),
                "settings": dict(SIMULATIONS[data].settings),
            }
        elif data in SAMPLES:
            preset = {"settings": {"n_clusters": SAMPLES[data].n_classes}}
        elif data == FILES:
            preset = {}
        else:
            raise InputError(
                f"There is no data set {data!r}. Use {format_list([*SIMULATIONS, *SAMPLES], 20)}."
            )
        return cls(data, **{**preset, **changes}).with_settings()

    @property
    def source_kind(self) -> str:
        """The kind of data source: "simulation", "sample" or "files"."""
        if self.data in SIMULATIONS:
            return "simulation"
        return "sample" if self.data in SAMPLES else FILES

    @property
    def is_full_simulation(self) -> bool:
        """Whether the samples can be drawn again. The ids of a `subset` refer to one draw."""
        return self.source_kind == "simulation" and not self.subset

    @property
    def parent_key(self) -> str | None:
        """The key of the analysis from which `subset` was opened, or None."""
        return self.parents[-1].key if self.parents else None

    @property
    def title(self) -> str:
        """`name`, or else `source_title` with the size of any subset."""
        if self.name:
            return self.name
        if self.subset:
            return f"{format_count(len(self.subset), 'sample')} of {self.source_title}"
        return self.source_title

    @property
    def source_title(self) -> str:
        """The title of the data set, or the names of the uploaded files."""
        if self.source_kind == FILES:
            return format_list((file.name for file in self.files), 3) or "No files"
        return (SIMULATIONS if self.source_kind == "simulation" else SAMPLES)[self.data].title

    @property
    def uploads(self) -> tuple[Upload, ...]:
        """The uploads of all file lists, including the pending ones."""
        return tuple(upload for name in FILE_LISTS for upload in getattr(self, name))

    @property
    def has_user_content(self) -> bool:
        """Whether the state has uploads, a subset, groups, exclusions, masks or pinned runs."""
        return any((self.uploads, self.subset, self.groups, self.excluded, self.masked, self.pins))

    @property
    def masked_entries(self) -> list[tuple[str, str]]:
        """The (view name, sample id) pairs of `masked`."""
        return [(view, sample_id) for view, ids in self.masked.items() for sample_id in ids]

    @property
    def batch_columns(self) -> tuple[str, ...]:
        """The annotations to adjust for."""
        return unpack_role(self.batch)

    def with_batch_columns(self, names: Iterable[str]) -> "AnalysisState":
        """Return a copy that adjusts for the annotations `names`, and for no suspended ones.

        Parameters
        ----------
        names : iterable of str

        Returns
        -------
        AnalysisState
        """
        suspended = {name: value for name, value in self.suspended.items() if name != "batch"}
        return replace(self, batch=pack_role(names), suspended=suspended)

    def get_setting(self, name: str) -> Any:
        """Return the value of a setting, or its default if it is not set.

        Parameters
        ----------
        name : str
            A key of `SETTINGS`.

        Returns
        -------
        Any
        """
        return self.settings.get(name, SETTINGS[name].default)

    def with_settings(self, **changes: Any) -> "AnalysisState":
        """Return a copy with `changes` applied to `settings`.

        Default values are omitted, so that equal control values give equal states.

        Parameters
        ----------
        **changes : Any
            Values by setting name.

        Returns
        -------
        AnalysisState
        """
        settings = {**self.settings, **changes}
        non_default = {
            name: value for name, value in settings.items() if value != SETTINGS[name].default
        }
        return replace(self, settings=non_default)

    def with_display(self, **changes: Any) -> "AnalysisState":
        """Return a copy with `changes` applied to `display`.

        Parameters
        ----------
        **changes : Any
            Values by display option name.

        Returns
        -------
        AnalysisState
        """
        return replace(self, display={**self.display, **changes})

    @property
    def embedding_settings(self) -> dict[str, Any]:
        """The non-default keyword arguments of `GRABMDM`."""
        settings = sorted(self.with_settings().settings.items())
        return {name: value for name, value in settings if name != "n_clusters"}

    @property
    def is_published(self) -> bool:
        """Whether the settings select the published algorithm."""
        return selects_published_mode(self.embedding_settings)

    def to_record(self) -> dict[str, Any]:
        """Return the JSON-serialisable fields, without uploads, `key` and empty optional ones."""
        names = (item.name for item in fields(self))
        record = {name: getattr(self, name) for name in names if name not in (*FILE_LISTS, "key")}
        for name in ("removed_files", "pins", "parents"):
            record[name] = msgspec.to_builtins(record[name])
        return {
            name: value for name, value in record.items() if value or name not in _OPTIONAL_FIELDS
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "AnalysisState":
        """Validate a record and build its state.

        Parameters
        ----------
        record : Mapping[str, Any]
            Field values by name. Settings may also be top-level keys, so that a short settings file
            is easy to write.

        Returns
        -------
        AnalysisState

        Raises
        ------
        InputError
            If a name is unknown or a value is invalid.
        """
        _check_encodable(record)
        values = dict(record)
        state = cls.create_initial(str(values.pop("data", FILES)))
        settings = {**_validate_mapping("settings", values.pop("settings", state.settings))}
        settings |= {name: values.pop(name) for name in SETTINGS if name in values}
        known_fields = {*state.to_record(), *_OPTIONAL_FIELDS}
        if unknown_names := [
            *sorted(values.keys() - known_fields),
            *sorted(settings.keys() - SETTINGS),
        ]:
            raise InputError(
                f"There is no setting {format_list(unknown_names)}. "
                f"Use {format_list(SETTINGS, 30)}."
            )
        state = replace(
            state,
            settings={},
            **{name: _validate_field(name, value) for name, value in values.items()},
        )
        state = state.with_settings(
            **{name: SETTINGS[name].validate_value(name, value) for name, value in settings.items()}
        )
        for table, options in (*state.options.items(), *state.new_options.items()):
            parse_table_options(table, options)
        if state.source_kind == "simulation":
            view_count = len(SIMULATIONS[state.data].noise)
            if len(state.noise) != view_count:
                raise InputError(
                    f"noise needs {view_count} values, one per view; got {len(state.noise)}."
                )
        return state


def _format_value(value: Any) -> str:
    """Return a short representation of `value` for an error message."""
    return f"{reprlib.repr(value):.60}"


def _check_encodable(record: Mapping[str, Any]) -> None:
    """Reject lone surrogates, which JSON can represent but UTF-8 cannot encode."""
    try:
        json.dumps(record, ensure_ascii=False).encode()
    except (UnicodeError, RecursionError):
        raise InputError(
            "The settings are damaged: they hold invalid Unicode or are nested too deeply."
        ) from None


def _validate_field(name: str, value: Any) -> Any:
    if name in DATA_SETTINGS:
        value = DATA_SETTINGS[name].validate_value(name, value)
        if DATA_SETTINGS[name].allows_list and not isinstance(value, tuple):
            raise InputError(
                f"{name} must be a list with one value per view; got {_format_value(value)}."
            )
        return value
    if name in MULTIPLE_ROLES and isinstance(value, list | tuple):
        if not all(isinstance(item, str) for item in value):
            raise InputError(
                f"{name} must list annotation names in quotes; got {_format_value(value)}."
            )
        return pack_role(value) or ("" if name == "covariates" else None)
    if name in ROLES:
        if not isinstance(value, str | None):
            raise InputError(
                f"{name} must be an annotation name in quotes; got {_format_value(value)}."
            )
        return value
    if name in _TYPED_FIELDS:
        return _convert_typed_field(name, value)
    if name in ID_FIELDS:
        return _validate_sample_ids(name, value)
    if name == "masked":
        return {
            view: _validate_sample_ids(f"masked[{view!r}]", ids)
            for view, ids in _validate_mapping(name, value).items()
            if ids != []
        }
    if name == "groups":
        return {
            group: _validate_sample_ids(group, ids)
            for group, ids in _validate_mapping(name, value).items()
        }
    return _validate_mapping(name, value)


def _convert_typed_field(name: str, value: Any) -> Any:
    try:
        value = msgspec.convert(value, _TYPED_FIELDS[name])
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is not valid: {error}.") from None
    if name != "suspended":
        return value
    if unknown_names := sorted(value.keys() - {"excluded", "groups", *ROLES}):
        raise InputError(f"suspended cannot hold {format_list(unknown_names)}.")
    return {field_name: _validate_field(field_name, item) for field_name, item in value.items()}


def _validate_mapping(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name} must map names to values; got {_format_value(value)}.")
    return value


def _validate_sample_ids(name: str, value: Any) -> SampleIds:
    if isinstance(value, tuple):  # decoded by the store, and shared between steps
        return value
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise InputError(
            f"{name} must be a list of sample ids in quotes; got {_format_value(value)}."
        )
    return tuple(dict.fromkeys(value))
