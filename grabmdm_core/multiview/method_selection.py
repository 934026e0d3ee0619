"""Selection of a `Method` from the data and the settings.

Later stages read only the `Method`, and never branch on the automatic or published mode.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.cache import memoize_stage
from grabmdm_core.clustering.clusterers import KMeans, Nested
from grabmdm_core.embedding.bandwidths import Global, Local, Scanned
from grabmdm_core.errors import InputError, format_list
from grabmdm_core.multiview.method import Method
from grabmdm_core.multiview.steps import LOCAL_BANDWIDTH_STEP_COUNT, apply_steps
from grabmdm_core.numerics.kernels import KernelProfile
from grabmdm_core.preprocessing.kinds import VIEW_KINDS, is_distance_matrix
from grabmdm_core.preprocessing.preparation import Preparation
from grabmdm_core.preprocessing.scaling import (
    find_present_rows,
    find_varying_columns,
    has_mixed_units,
)
from grabmdm_core.progress import map_sequential
from grabmdm_core.settings import (
    PUBLISHED_ONLY,
    EmbeddingSettings,
    copy_validated_settings,
    get_declared_settings,
    get_non_default_settings,
)
from grabmdm_core.validation.views import ValidatedViews

# The settings that each replace one field of `Method`.
_METHOD_FIELD_BY_SETTING = {
    "n_components": "dimension",
    "landmarks": "landmarks",
    "diffusion_time": "diffusion_time",
    "random_state": "seed",
    "mirror": "mirror",
}


@dataclass(frozen=True)
class ViewSamples:
    """The subsample of the views from which a method is inferred.

    Attributes
    ----------
    samples : dict of str to ndarray of shape (n_present_rows, n_view_features)
        For each view, the subsampled rows that have it.
    transformed : frozenset of str
        The views that the reader log-transformed.
    applied_preparations : dict of str to Preparation
        The views whose kind's transform has been applied already.
    preparations, columns, literal_zeros
        As in `ValidatedViews`.
    """

    samples: dict[str, np.ndarray]
    transformed: frozenset[str]
    applied_preparations: dict[str, Preparation]
    preparations: dict[str, Preparation]
    columns: dict[str, pd.Index]
    literal_zeros: frozenset[str]


def sample_views(views: ValidatedViews, rows: np.ndarray) -> ViewSamples:
    """Subsample the views, dropping from each the rows that lack it.

    Parameters
    ----------
    views : ValidatedViews
    rows : ndarray of int of shape (n_rows,)

    Returns
    -------
    ViewSamples

    Raises
    ------
    InputError
        If a view is constant in `rows`, or present in fewer than three of them.
    """
    samples = {name: table[rows] for name, table in views.arrays.items()}
    samples = {name: table[find_present_rows(table)] for name, table in samples.items()}
    constant_names = [
        name
        for name, table in samples.items()
        if len(table) < 3 or not find_varying_columns(table).any()
    ]
    if constant_names:
        raise InputError(
            f"There is no variation in {format_list(constant_names)}: its samples all have the "
            "same values, or fewer than three have any. Leave that view out."
        )
    return ViewSamples(
        samples=samples,
        transformed=views.transformed,
        applied_preparations=views.applied_preparations,
        preparations=views.preparations,
        columns=views.columns,
        literal_zeros=views.literal_zeros,
    )


def broadcast_kinds(kinds: Any, view_names: Sequence[str]) -> dict[str, str]:
    """Validate `kinds`, and return the kind or "auto" for each view.

    Parameters
    ----------
    kinds : str, sequence of str or dict of str to str
        As in `GRABMDM`.
    view_names : sequence of str

    Returns
    -------
    dict of str to str

    Raises
    ------
    InputError
        If a kind is unknown, or `kinds` does not match the views.
    """
    kinds = copy_validated_settings(EmbeddingSettings, EmbeddingSettings(kinds=kinds)).kinds
    return dict(zip(view_names, _broadcast_to_views("kinds", kinds, view_names, "auto")))


def resolve_preparations(views: ValidatedViews, kinds: Any = "auto") -> ValidatedViews:
    """Settle each view's preparation, so that every subset of the samples is prepared alike.

    Parameters
    ----------
    views : ValidatedViews
    kinds : str, sequence of str or dict of str to str, default="auto"
        As in `GRABMDM`. "auto" keeps the preparation that a view carries, or else infers it.

    Returns
    -------
    ValidatedViews
        With an entry in `preparations` for each view that varies.

    Raises
    ------
    InputError
        If `kinds` is invalid, or asks for a second transform of a view.
    """
    kind_by_view = broadcast_kinds(kinds, list(views.arrays))
    _check_single_transform(kind_by_view, views.transformed - set(views.applied_preparations))
    preparations = {}
    for name, kind in kind_by_view.items():
        with suppress(InputError):  # the view does not vary, which each caller handles
            preparations[name] = views.get_preparation(name).with_kind(kind)
    return replace(views, preparations=preparations)


def attach_fitted_preparations(
    views: ValidatedViews, method: Method, settings: EmbeddingSettings
) -> ValidatedViews:
    """Return `views` with the preparations that questions about a fit must use.

    The published mode takes the values as given, on which tests are unreliable. So a view that it
    does not transform keeps its default preparation, unless the user set its kind.

    Parameters
    ----------
    views : ValidatedViews
    method : Method
        The fitted method.
    settings : EmbeddingSettings

    Returns
    -------
    ValidatedViews
    """
    kinds = broadcast_kinds(settings.kinds, list(views.arrays))
    preparations = {
        name: preparation
        for (name, kind), preparation in zip(kinds.items(), method.preparations)
        if preparation.robust or preparation.has_transform or kind != "auto"
    }
    return replace(views, preparations=preparations)


def _check_single_transform(kinds: Mapping[str, str], transformed_names: frozenset[str]) -> None:
    twice_transformed_names = [
        name
        for name, kind in kinds.items()
        if name in transformed_names and kind != "auto" and Preparation(kind).has_transform
    ]
    if twice_transformed_names:
        raise InputError(
            f"{format_list(twice_transformed_names)} was transformed when it was read, and would "
            "be transformed twice. Switch its transform off, or leave its kind automatic."
        )


def selects_published_mode(overrides: Mapping[str, Any]) -> bool:
    """Test whether the settings select the published algorithm.

    Parameters
    ----------
    overrides : mapping of str to object
        The non-default settings. Without "bandwidth", any of `PUBLISHED_ONLY` selects it, and so do
        `method_steps` that end before the local bandwidths.

    Returns
    -------
    bool
    """
    if "bandwidth" in overrides:
        return bool(overrides["bandwidth"] == "published")
    if overrides.get("method_steps", "auto") in range(LOCAL_BANDWIDTH_STEP_COUNT):
        return True
    return any(name in overrides for name in PUBLISHED_ONLY)


def select_method(
    view_samples: ViewSamples, settings: EmbeddingSettings, base_method: Method | None
) -> Method:
    """Return `base_method` with the given or non-default `settings` applied, except "auto".

    Parameters
    ----------
    view_samples : ViewSamples
    settings : EmbeddingSettings
    base_method : Method or None
        If None, it is inferred from `view_samples`.

    Returns
    -------
    Method

    Raises
    ------
    InputError
        If `base_method` or `settings` does not match the views, or two settings conflict.
    """
    overrides = get_non_default_settings(settings)
    for name in settings.given_names & get_declared_settings(EmbeddingSettings).keys():
        if (value := getattr(settings, name)) not in ("auto", None):
            overrides[name] = value
    if base_method is None:
        if "method_steps" in overrides:
            base_method = apply_steps(
                _build_published_method(view_samples),
                _build_automatic_method(view_samples),
                overrides["method_steps"],
            )
        elif selects_published_mode(overrides):
            base_method = _build_published_method(view_samples)
        else:
            base_method = _build_automatic_method(view_samples)
    _check_method(base_method, len(view_samples.samples))
    preparations = tuple(
        _adopt_transform(preparation, view_samples.applied_preparations.get(name, preparation))
        for name, preparation in zip(view_samples.samples, base_method.preparations)
    )
    return _apply_overrides(
        replace(base_method, preparations=preparations), overrides, view_samples
    )


def _adopt_transform(preparation: Preparation, source: Preparation) -> Preparation:
    """Return `preparation` with the transform and the scaling of `source`."""
    return replace(
        source, robust=preparation.robust, denoise=preparation.denoise, sketch=preparation.sketch
    )


def _build_automatic_method(view_samples: ViewSamples) -> Method:
    def infer_preparation(name: str) -> Preparation:
        if name in view_samples.preparations:
            return _adopt_transform(Preparation(), view_samples.preparations[name])
        return Preparation.from_values(
            view_samples.samples[name],
            transformed=name in view_samples.transformed,
            columns=view_samples.columns.get(name),
            literal_zeros=name in view_samples.literal_zeros,
        )

    view_names = list(view_samples.samples)
    return Method(
        preparations=tuple(map_sequential(infer_preparation, view_names, "Recognising the views")),
        weights=None,
        kernel=Local(),
        profiles=(KernelProfile(),) * len(view_names),
        clusterer=Nested(),
        balanced=True,
    )


def _build_published_method(view_samples: ViewSamples) -> Method:
    view_count = len(view_samples.samples)
    preparations = tuple(
        Preparation(kind, standardise=VIEW_KINDS[kind].standardised, robust=False, denoise=False)
        for kind in map(_detect_published_kind, view_samples.samples.values())
    )
    return Method(
        preparations=preparations,
        weights=(1 / view_count,) * view_count,
        kernel=Scanned(),
        profiles=(KernelProfile(),) * view_count,
        clusterer=KMeans(),
        balanced=False,
    )


@memoize_stage
def _detect_published_kind(values: np.ndarray) -> str:
    """Detect a view's kind among those without a log transform, which the paper does not use."""
    if is_distance_matrix(values):
        return "distances"
    varying_columns = values[:, find_varying_columns(values)]
    centred = np.nan_to_num(varying_columns - np.nanmean(varying_columns, axis=0))
    return "mixed units" if has_mixed_units(centred) else "measurements"


def _check_method(method: Any, view_count: int) -> None:
    if not isinstance(method, Method):
        raise InputError(f"method is {method!r}. Pass a fitted model's method_, or None.")
    per_view_fields = (method.preparations, method.profiles, method.weights or method.profiles)
    if wrong_counts := {len(field) for field in per_view_fields} - {view_count}:
        raise InputError(f"method is for {wrong_counts.pop()} views, but there are {view_count}.")
    if unknown_kinds := {preparation.kind for preparation in method.preparations} - set(VIEW_KINDS):
        raise InputError(
            f"method.preparations has the unknown kind {format_list(unknown_kinds)}. "
            f"Use {format_list(VIEW_KINDS, 9)}."
        )
    weights = [1 if weight is None else weight for weight in method.weights or [1]]
    if not (min(weights) >= 0 and max(weights) > 0):
        raise InputError(
            "method.weights must be non-negative with at least one positive value; "
            f"got {method.weights}."
        )


def _apply_overrides(
    method: Method, overrides: Mapping[str, Any], view_samples: ViewSamples
) -> Method:
    view_names = list(view_samples.samples)
    kinds = _broadcast_to_views("kinds", overrides.get("kinds", "auto"), view_names, "auto")
    _check_single_transform(
        dict(zip(view_names, kinds)),
        view_samples.transformed - set(view_samples.applied_preparations),
    )
    changes = {
        field: overrides[setting]
        for setting, field in _METHOD_FIELD_BY_SETTING.items()
        if setting in overrides
    }
    if "mirror" in changes:
        changes["mirror"] = tuple(np.atleast_1d(changes["mirror"]).astype(int).tolist())
    if "view_weights" in overrides:
        changes["weights"] = _override_weights(method, overrides["view_weights"], view_names)
    if "dimension" in changes and isinstance(method.clusterer, KMeans):
        changes["clusterer"] = KMeans(least_axes=changes["dimension"])
    walk_changes = {name: overrides[name] for name in vars(method.walk) if name in overrides}
    return replace(
        method,
        preparations=tuple(
            _override_preparation(preparation, kind, overrides)
            for preparation, kind in zip(method.preparations, kinds)
        ),
        kernel=_override_kernel(method.kernel, overrides, view_names),
        profiles=_override_profiles(method.profiles, overrides, view_names),
        walk=replace(method.walk, **walk_changes),
        **changes,
    )


def _override_weights(
    method: Method, view_weights: Any, view_names: Sequence[str]
) -> tuple[float | None, ...]:
    """Return the weights, where an "auto" entry keeps the method's, relative to its largest."""
    previous_weights = method.weights or (None,) * len(view_names)
    largest_weight = max(weight or 0 for weight in previous_weights) or 1
    entries = _broadcast_to_views("view_weights", view_weights, view_names, "auto")
    weights = tuple(
        (previous and previous / largest_weight) if entry == "auto" else entry
        for entry, previous in zip(entries, previous_weights)
    )
    if all(weight == 0 for weight in weights):
        raise InputError(
            f"view_weights is {view_weights}. Give at least one view a weight above 0."
        )
    return weights


def _override_preparation(
    preparation: Preparation, kind: str, overrides: Mapping[str, Any]
) -> Preparation:
    preparation = preparation.with_kind(kind)
    if "scaling" in overrides and VIEW_KINDS[preparation.kind].has_features:
        preparation = replace(preparation, standardise=overrides["scaling"] == "zscore")
    sketch_size = overrides.get("sketch_size", preparation.sketch or EmbeddingSettings.sketch_size)
    return replace(
        preparation,
        denoise=overrides.get("denoise", preparation.denoise),
        sketch=sketch_size if overrides.get("sketch", preparation.sketch) else None,
    )


def _override_profiles(
    profiles: Sequence[KernelProfile], overrides: Mapping[str, Any], view_names: Sequence[str]
) -> tuple[KernelProfile, ...]:
    profile_names = overrides.get("kernel", tuple(profile.name for profile in profiles))
    return tuple(
        KernelProfile()
        if name == "gaussian"
        else KernelProfile(name, overrides.get("decay", profile.decay))
        for name, profile in zip(_broadcast_to_views("kernel", profile_names, view_names), profiles)
    )


def _override_kernel(
    kernel: Local | Global | Scanned, overrides: Mapping[str, Any], view_names: Sequence[str]
) -> Local | Global | Scanned:
    published_settings = [name for name in PUBLISHED_ONLY if name in overrides]
    local_settings = []
    if "neighbours" in overrides:
        local_settings.append(f"neighbours={overrides['neighbours']!r}")
    if overrides.get("bandwidth") == "local":
        local_settings.append("bandwidth='local'")
    if local_settings and (published_settings or selects_published_mode(overrides)):
        raise InputError(
            f"{format_list(local_settings)} gives each sample its own bandwidth, but "
            f"{format_list(published_settings or ['the published algorithm'])} sets one for each "
            "view. Leave one of them out."
        )
    if local_settings:
        kernel = kernel if isinstance(kernel, Local) else Local()
        return replace(kernel, neighbours=overrides.get("neighbours", kernel.neighbours))
    if not selects_published_mode(overrides):
        return kernel
    kernel = Scanned() if isinstance(kernel, Local) else kernel
    if "percentiles" in overrides:
        percentiles = _broadcast_to_views("percentiles", overrides["percentiles"], view_names)
        kernel = replace(kernel, percentiles=percentiles)
    if "c" in overrides:
        return Global(overrides["c"], kernel.percentiles)
    if "c_grid" in overrides or "delta" in overrides:
        return build_scanned_kernel(overrides, kernel.percentiles)
    return kernel


def build_scanned_kernel(
    overrides: Mapping[str, Any], percentiles: tuple[float, ...] | None
) -> Scanned:
    """Build the bandwidth scan that the settings specify.

    Parameters
    ----------
    overrides : mapping of str to object
        The non-default settings. Only "c_grid" and "delta" are read.
    percentiles : tuple of float or None
        ω for each view.

    Returns
    -------
    Scanned
    """
    grid = tuple(np.atleast_1d(overrides.get("c_grid", Scanned.grid)).tolist())
    return Scanned(percentiles=percentiles, grid=grid, delta=overrides.get("delta", "auto"))


def _broadcast_to_views(
    setting_name: str, value: Any, view_names: Sequence[str], default_value: Any = None
) -> tuple[Any, ...]:
    """Convert a scalar, a tuple, or a mapping by view name to one value per view."""
    if isinstance(value, Mapping):
        if unknown_names := [name for name in value if name not in view_names]:
            raise InputError(
                f"{setting_name} names {format_list(unknown_names)}, but the views are "
                f"{format_list(view_names, 50)}."
            )
        return tuple(value.get(name, default_value) for name in view_names)
    if not isinstance(value, tuple):
        return (value,) * len(view_names)
    if len(value) != len(view_names):
        raise InputError(
            f"{setting_name} has {len(value)} values for {len(view_names)} views. "
            "Give one value, or one per view."
        )
    return value
