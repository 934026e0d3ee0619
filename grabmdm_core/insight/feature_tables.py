"""The tables of feature tests, for classes, a number and a time."""

import numpy as np
import pandas as pd

from grabmdm_core.datasets.annotations import format_class_name
from grabmdm_core.insight.feature_tests import FeatureTests
from grabmdm_core.numerics.magnitudes import compute_scale_divisors

_NEGATIVE_EFFECT_WEIGHT = 0.5
_LEADING_FEATURES_PER_GROUP, _MAX_LEADING_FEATURES = 5, 40
_MAX_CURVES = 30
_BLOCK_VALUES = 50_000  # ranking is fastest while a block stays in the processor's cache
_MIN_PROMINENCE = 0.3  # of a peak or dip, as a fraction of the curve's range


def build_feature_table(
    tests: FeatureTests, found_column: str
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Tabulate every test of every feature, with the strongest evidence first.

    Parameters
    ----------
    tests : FeatureTests
    found_column : str
        The name of the column that marks the significant features.

    Returns
    -------
    table : DataFrame
    details : dict of str to DataFrame
        "leading" has the leading rows of `table`, and "values" their values in each sample. For a
        time, "curves" has their splines in standard deviations.
    """
    target, test_count = tests.target, len(tests.target.tested_terms)
    table = pd.concat([tests.features] * test_count, ignore_index=True)
    # Few values correlate highly by chance, so the p-value comes before the effect.
    sort_keys = [-tests.explained_shares, tests.direct_p_values]
    if target.type == "classes":
        columns = _compute_class_columns(tests)
        group_names = np.array(target.class_names, object)[target.tested_terms]
        table.insert(0, "group", np.repeat(group_names, len(tests.features)))
        # With several groups, a feature that is low in one of them is usually high in another.
        negative_weight = _NEGATIVE_EFFECT_WEIGHT if test_count > 1 else 1
        effects = tests.standardised_slopes
        sort_keys = [-np.maximum(effects, -effects * negative_weight)]
    elif target.type == "number":
        correlations = np.sign(tests.slopes) * np.sqrt(tests.explained_shares)
        columns = {"correlation": correlations, "slope": tests.slopes}
    else:
        curves = _compute_curves(tests)
        shapes = np.where(np.isfinite(tests.explained_shares), _classify_shapes(curves), "")
        columns = {"share explained": tests.explained_shares, "shape": shapes}
    columns |= {
        "p-value": tests.p_values,
        "adjusted p-value": tests.adjusted_p_values,
        found_column: tests.is_found,
    }
    if tests.is_private.any():
        columns["private"] = tests.is_private
    table = table.assign(**{name: values.ravel() for name, values in columns.items()})
    test_indices, feature_indices = np.divmod(np.arange(len(table)), len(tests.features))
    sort_keys += [~tests.is_private, ~tests.is_found, test_indices]
    table = table.iloc[np.lexsort([key.ravel() for key in sort_keys])]
    leading = _select_leading_rows(table, tests)
    leading_indices = feature_indices[leading.index]
    names = [f"{row.feature} ({row.view})" for row in leading.itertuples()]
    details = {
        "leading": leading.reset_index(drop=True),
        "values": _build_value_table(tests, leading_indices, names),
    }
    if target.grid is not None:
        values = tests.values[:, leading_indices]
        divisors = compute_scale_divisors(values)
        deviations = pd.DataFrame(values / divisors).std(ddof=0).to_numpy() * divisors
        standardised = curves[:, leading_indices] / np.where(deviations > 0, deviations, np.inf)
        details["curves"] = pd.DataFrame(standardised, target.grid.index, names)
    return table.reset_index(drop=True), details


def _compute_class_columns(tests: FeatureTests) -> dict[str, np.ndarray]:
    target = tests.target
    indicators = target.terms[tests.rows]
    members = indicators[:, target.tested_terms]
    others = 1 - members
    if target.reference_term is not None:
        others = indicators[:, [target.reference_term] * len(target.tested_terms)]
    block_count = max(tests.values.size // _BLOCK_VALUES, 1)
    chances, member_means, other_means = np.hstack(
        [
            _compare_groups(block.T.copy(), members, others)
            for block in np.array_split(tests.values, block_count, axis=1)
        ]
    ).swapaxes(1, 2)
    columns = {
        "effect size": tests.standardised_slopes,
        "chance of being higher": chances,
        "mean in group": member_means,
        "mean in others": other_means,
        "difference": tests.slopes,
    }
    count_views = list(filter(tests.source.is_count_view, tests.source.views.arrays))
    if count_views:
        is_count = tests.features["view"].isin(count_views).to_numpy()
        columns["log2 fold change"] = np.where(is_count, tests.slopes / np.log(2), np.nan)
    return columns


def _compare_groups(values: np.ndarray, members: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the AUC and both means, of shape (3, n_features, n_tests), for features in rows.

    `members` and `others` are indicators of shape (n_samples, n_tests).
    """
    observed_mask, is_compared = np.isfinite(values), members + others > 0
    filled, last_if_missing = (np.where(observed_mask, values, fill) for fill in (0, np.inf))
    member_counts, other_counts = (
        np.where((counts := observed_mask * 1.0 @ weights) > 0, counts, np.nan)
        for weights in (members, others)
    )
    if is_compared.all():
        rank_sums = (_rank_rows(last_if_missing) * observed_mask) @ members
    else:
        rank_sums = np.column_stack(
            [
                (_rank_rows(last_if_missing[:, mask]) * observed_mask[:, mask]) @ weights[mask]
                for weights, mask in zip(members.T, is_compared.T)
            ]
        )
    chances = (rank_sums / member_counts - (member_counts + 1) / 2) / other_counts
    return np.array([chances, filled @ members / member_counts, filled @ others / other_counts])


def _rank_rows(values: np.ndarray) -> np.ndarray:
    """Return mean ranks within each row. SciPy's `rankdata` sorts stably, which is far slower."""
    order = np.argsort(values, axis=1)
    sorted_values = np.take_along_axis(values, order, axis=1)
    starts_run = np.ones(values.shape, bool)
    starts_run[:, 1:] = sorted_values[:, 1:] != sorted_values[:, :-1]
    sorted_ranks = np.arange(1.0, values.shape[1] + 1)[None]
    if not starts_run.all():
        starts = np.flatnonzero(starts_run)
        lengths = np.diff(starts, append=values.size)
        mean_ranks = starts % values.shape[1] + (lengths + 1) / 2
        sorted_ranks = np.repeat(mean_ranks, lengths).reshape(values.shape)
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, sorted_ranks, axis=1)
    return ranks


def _compute_curves(tests: FeatureTests) -> np.ndarray:
    """Return each feature's centred spline, of shape (n_grid_points, n_features)."""
    assert tests.target.grid is not None
    return tests.target.grid.to_numpy() @ np.nan_to_num(tests.coefficients)


def _classify_shapes(curves: np.ndarray) -> np.ndarray:
    """Name the shape of each column of `curves`, which has shape (n_grid_points, n_features)."""
    start, end, minimum, maximum = curves[0], curves[-1], curves.min(axis=0), curves.max(axis=0)
    peak_height, dip_depth = maximum - np.maximum(start, end), np.minimum(start, end) - minimum
    has_extremum = np.maximum(peak_height, dip_depth) > _MIN_PROMINENCE * (maximum - minimum)
    return np.select(
        [has_extremum & (peak_height > dip_depth), has_extremum, end > start],
        ["rises and falls", "falls and rises", "rises"],
        "falls",
    )


def _select_leading_rows(table: pd.DataFrame, tests: FeatureTests) -> pd.DataFrame:
    if tests.target.type != "classes":
        return table[
            : _MAX_CURVES if tests.target.type == "time" else 2 * _LEADING_FEATURES_PER_GROUP
        ]
    group_count = len(tests.target.tested_terms)
    max_per_group = _LEADING_FEATURES_PER_GROUP * (1 if group_count > 1 else 2)
    count_per_group = int(np.clip(_MAX_LEADING_FEATURES // group_count, 1, max_per_group))
    leading = table.groupby("group", sort=False).head(count_per_group)
    # A feature that leads in several groups is listed under the one with the highest effect size.
    is_repeat = leading.sort_values("effect size", ascending=False).duplicated(["view", "feature"])
    return leading[~is_repeat[leading.index]]


def _build_value_table(tests: FeatureTests, indices: np.ndarray, names: list[str]) -> pd.DataFrame:
    """Return the columns "sample", "group" or "target", and the features at `indices`."""
    target, is_compared = tests.target, np.ones(len(tests.rows), bool)
    if target.reference_term is not None:
        compared_terms = [*target.tested_terms, target.reference_term]
        is_compared = target.terms[tests.rows][:, compared_terms].any(axis=1)
    rows = tests.rows[is_compared]
    table = pd.DataFrame(tests.values[:, indices][is_compared], columns=names)
    target_values = target.origin.values.iloc[rows]
    if target.type == "classes":
        table.insert(0, "group", list(map(format_class_name, target_values)))
    else:
        table.insert(0, "target", target_values.to_numpy())
    table.insert(0, "sample", tests.source.views.ids[rows])
    return table
