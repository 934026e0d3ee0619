"""Gaussian noise that is added to a data set after each view's kind is settled."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from grabmdm_core.datasets.dataset import Dataset
from grabmdm_core.errors import InputError
from grabmdm_core.multiview.method_selection import (
    broadcast_kinds,
    resolve_preparations,
    selects_published_mode,
)
from grabmdm_core.preprocessing.kinds import VIEW_KINDS, PrincipalCoordinates
from grabmdm_core.preprocessing.preparation import TableTransform
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.validation.views import validate_views


def add_noise(
    data: Dataset, levels: Sequence[float], settings: Mapping[str, Any] | None = None, seed: int = 0
) -> Dataset:
    """Add Gaussian noise to the views, after the transform of their kind.

    `Dataset.with_noise` adds it to the raw values, where any amount can change the detected kind.

    Parameters
    ----------
    data : Dataset
    levels : sequence of float of length n_views
        The standard deviation of the noise, as a multiple of each transformed column's.
    settings : mapping or None, default=None
        The parameters of the `GRABMDM` that will be fitted. `kinds` is used, and the published
        mode transforms only the views whose kind is set.
    seed : int, default=0

    Returns
    -------
    Dataset
        A noisy view holds transformed values, and has an entry in `kind_transforms`. A fit keeps
        its kind, and applies that transform to new samples. A distance matrix holds the distances
        between noisy principal coordinates.

    Examples
    --------
    >>> from grabmdm_core import GRABMDM, load_sample
    >>> noisy_data = add_noise(load_sample("blood-cells")[::5], [0.1, 0.1])
    >>> GRABMDM().fit(noisy_data).method_.preparations[0].kind
    'counts'
    """
    if not any(levels):
        return data
    settings = settings or {}
    kinds = broadcast_kinds(settings.get("kinds", "auto"), list(data.views))
    views = resolve_preparations(validate_views(data), kinds)
    tables, transforms = dict(data.views), dict(data.kind_transforms)
    distance_tables = {}
    step_count = settings.get("method_steps", "auto")
    is_preprocessed = (
        not selects_published_mode(settings) if step_count == "auto" else step_count > 0
    )
    for view_index, (name, level) in enumerate(zip(data.views, levels)):
        if not level or name in transforms:
            continue
        table = data.get_dense_view(name, "added noise")
        # A view that cannot be prepared stays raw, and the fit reports the cause.
        with suppress(InputError):
            preparation = views.get_preparation(name)
            if not VIEW_KINDS[preparation.kind].has_features:
                rng = np.random.default_rng([seed, view_index, 1])
                distance_tables[name] = _perturb_distances(table, level, rng)
            elif kinds[name] != "auto" or is_preprocessed:
                transforms[name] = TableTransform.fit(table, preparation)
                tables[name] = transforms[name].transform_table(table)
    noisy_data = replace(data, views=tables, kind_transforms=transforms).with_noise(levels, seed)
    return replace(noisy_data, views=noisy_data.views | distance_tables)


def _perturb_distances(table: pd.DataFrame, level: float, rng: np.random.Generator) -> pd.DataFrame:
    """Return the distance matrix of the principal coordinates plus noise."""
    values = table.to_numpy(float, copy=True)
    present_mask = find_present_rows(values)
    transform = PrincipalCoordinates.fit(values[present_mask])
    points = transform(values[present_mask])
    points += level * points.std(axis=0) * rng.standard_normal(points.shape)
    values[np.ix_(present_mask, transform.column_indices)] = cdist(points, points)
    return pd.DataFrame(values, table.index, table.columns)
