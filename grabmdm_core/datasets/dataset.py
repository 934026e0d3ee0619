"""The `Dataset` container: several views of the same samples, with their annotations."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from grabmdm_core.datasets.annotations import Annotations, is_categorical
from grabmdm_core.datasets.log_transforms import LogTransform, apply_log_transforms
from grabmdm_core.datasets.sparse_table import SparseTable
from grabmdm_core.errors import InputError, format_count, format_list
from grabmdm_core.numerics.sparse_rows import ViewMatrix
from grabmdm_core.preprocessing.preparation import TableTransform
from grabmdm_core.preprocessing.scaling import count_missing_values, find_present_rows
from grabmdm_core.stats.study_design import ROW_ORDER, DesignChoices


@dataclass(frozen=True, eq=False)
class Dataset:
    """Several views of the same samples, with their annotations.

    It can be indexed by row, so that scikit-learn can split it into folds.

    Attributes
    ----------
    views : dict of str to DataFrame or SparseTable
        Each of shape (n_samples, n_features), indexed by `ids`. A missing value is NaN, and a row
        of NaN is a missing view.
    metadata : DataFrame of shape (n_samples, n_annotations)
        The sample annotations, indexed by `ids`.
    notes : list of str
        How the data was read and modified.
    name : str
        The title for display.
    label : str or None
        The annotation that holds the known classes.
    transformed : dict of str to LogTransform
        The log transforms that the user requested, by view name.
    untransformed_views : dict of str to DataFrame
        The views in `transformed`, before their transform.
    clean : dict of str to ndarray of shape (n_samples, n_features)
        Simulated views without their noise.
    snr : dict of str to float
        The signal energy of each simulated view, divided by its noise energy.
    images : tuple of (str, int) or None
        The name of a view whose rows are flattened images, and their width in pixels.
    truth : DataFrame of shape (n_samples, n_latent_dimensions) or None
        The latent coordinates of simulated samples.
    subject : str or None
        The annotation that identifies repeated samples of one subject.
    literal_zeros : frozenset of str
        The views that were read with `zeros="value"`, in which a 0 is never taken as missing.
    kind_transforms : dict of str to TableTransform
        The transforms that `add_noise` has applied to `views`, by view name.
    design_choices : DesignChoices
        The other parts of the study design that are set, instead of inferred.
    excluded_metadata : DataFrame
        The annotations of the samples that `without`, `complete` and `select_samples` removed.
    read_errors : dict of str to str
        The error message of each table that could not be read and is omitted, by its name.
    """

    views: dict[str, pd.DataFrame | SparseTable]
    metadata: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    name: str = "Your data"
    label: str | None = None
    transformed: dict[str, LogTransform] = field(default_factory=dict)
    untransformed_views: dict[str, pd.DataFrame] = field(default_factory=dict)
    clean: dict[str, np.ndarray] = field(default_factory=dict)
    snr: dict[str, float] = field(default_factory=dict)
    images: tuple[str, int] | None = None
    truth: pd.DataFrame | None = None
    subject: str | None = None
    literal_zeros: frozenset[str] = frozenset()
    kind_transforms: dict[str, TableTransform] = field(default_factory=dict)
    design_choices: DesignChoices = field(default_factory=DesignChoices)
    excluded_metadata: pd.DataFrame = field(default_factory=pd.DataFrame)
    read_errors: dict[str, str] = field(default_factory=dict)

    @property
    def ids(self) -> pd.Index:
        """The sample ids, which index every view and `metadata`."""
        return self.metadata.index

    @property
    def labels(self) -> pd.Series | None:
        """The known class of each sample, or None if `label` is None."""
        return None if self.label is None else self.metadata[self.label]

    @property
    def annotations(self) -> Annotations:
        """`metadata`, with the names of its label and subject columns."""
        return Annotations(self.metadata, self.label, self.subject, self.design_choices)

    def with_label(self, name: str | None) -> "Dataset":
        """Return a copy with the annotation `name` as the known classes, for scores and markers.

        Parameters
        ----------
        name : str or None
            None unsets the label.

        Returns
        -------
        Dataset

        Raises
        ------
        InputError
            If the annotation does not exist or is not categorical.
        """
        if name is not None and not is_categorical(self.annotations[name]):
            raise InputError(f"{name} holds continuous values, but a label must be categorical.")
        return replace(self, label=name)

    def with_subject(self, name: str | None) -> "Dataset":
        """Return a copy with the annotation `name` as the subject.

        Samples of one subject stay together in permutations and cross-validation folds.

        Parameters
        ----------
        name : str or None
            None declares that the samples have no subjects, so that none is inferred either.

        Returns
        -------
        Dataset

        Raises
        ------
        InputError
            If the annotation does not exist or is constant.
        """
        if name is not None and self.annotations[name].nunique() < 2:
            raise InputError(f"{name} is the same for all samples, so it cannot name subjects.")
        choices = replace(self.design_choices, infers_subject=False)
        return replace(self, subject=name, design_choices=choices)

    def with_covariates(self, names: Sequence[str]) -> "Dataset":
        """Return a copy whose tests condition on the annotations `names`, and on no detected batch.

        Parameters
        ----------
        names : sequence of str

        Returns
        -------
        Dataset

        Raises
        ------
        InputError
            If an annotation does not exist.
        """
        names = [names] if isinstance(names, str) else names
        covariates = tuple(str(self.annotations[name].name) for name in names)
        return replace(self, design_choices=replace(self.design_choices, covariates=covariates))

    def with_time(self, name: str | None) -> "Dataset":
        """Return a copy with the annotation `name` as the time of a series or of repeated samples.

        Parameters
        ----------
        name : str or None
            "(row order)" takes the rows as they are ordered. None declares that there is no time.

        Returns
        -------
        Dataset

        Raises
        ------
        InputError
            If the annotation does not exist or is constant.
        """
        if name not in (None, ROW_ORDER) and self.annotations[str(name)].nunique() < 2:
            raise InputError(f"{name} is the same for all samples, so it cannot be the time.")
        return replace(self, design_choices=replace(self.design_choices, time=name or ""))

    def get_values(self, view: str) -> ViewMatrix:
        """Return the values of a view that analyses use: for a sparse view, its selected features.

        Parameters
        ----------
        view : str

        Returns
        -------
        ndarray or SparseRows of shape (n_samples, n_selected_features)
            Indexing either by rows gives an ndarray.
        """
        table = self.views[view]
        return table.selected_values if isinstance(table, SparseTable) else table.to_numpy()

    def get_feature_names(self, view: str) -> pd.Index:
        """Return the names of the columns of `get_values`.

        Parameters
        ----------
        view : str

        Returns
        -------
        Index of shape (n_selected_features,)
        """
        table = self.views[view]
        return (
            table.columns[table.selected_features]
            if isinstance(table, SparseTable)
            else table.columns
        )

    def get_dense_view(self, view: str, purpose: str) -> pd.DataFrame:
        """Return a view, for an operation that does not support sparse views.

        Parameters
        ----------
        view : str
        purpose : str
            The operation's name in the error message.

        Returns
        -------
        DataFrame of shape (n_samples, n_features)

        Raises
        ------
        InputError
            If the view is a `SparseTable`.
        """
        if isinstance(table := self.views[view], SparseTable):
            raise InputError(f"{view} is too large for {purpose}, and is held as a sparse matrix.")
        return table

    @property
    def presence(self) -> pd.DataFrame:
        """A boolean table of shape (n_samples, n_views): whether each sample has each view."""
        return pd.DataFrame(
            {name: find_present_rows(self.get_values(name)) for name in self.views}, self.ids
        )

    @property
    def shape(self) -> tuple[int]:
        """`(n_samples,)`, as scikit-learn's indexing requires."""
        return (len(self.ids),)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Dataset":
        return self.take(np.atleast_1d(np.arange(len(self))[rows]))

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return the samples at the indices `rows`.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)

        Returns
        -------
        Dataset
        """
        return replace(
            self,
            views={name: table.take(rows) for name, table in self.views.items()},
            metadata=self.metadata.iloc[rows],
            untransformed_views={
                name: table.iloc[rows] for name, table in self.untransformed_views.items()
            },
            clean={name: values[rows] for name, values in self.clean.items()},
            truth=None if self.truth is None else self.truth.iloc[rows],
        )

    def with_transforms(self, transforms: dict[str, LogTransform]) -> "Dataset":
        """Return a copy with `transforms` in place of the current log transforms.

        Parameters
        ----------
        transforms : dict of str to LogTransform
            By view name. They are applied to the untransformed values.

        Returns
        -------
        Dataset
        """
        views = self.views | self.untransformed_views
        return replace(
            self,
            views=views | apply_log_transforms(views, transforms),
            transformed=transforms,
            untransformed_views={name: views[name] for name in transforms},
        )

    def without_feature(self, view: str, feature: str) -> "Dataset":
        """Return a copy without one feature, and with its log transforms recomputed.

        Parameters
        ----------
        view : str
            A dense view. It is removed if it has no other feature.
        feature : str

        Returns
        -------
        Dataset
        """

        def drop_feature(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
            remaining = {
                name: table.drop(columns=feature) if name == view else table
                for name, table in tables.items()
            }
            return {name: table for name, table in remaining.items() if table.shape[1]}

        self.get_dense_view(view, "use as a target")
        data = replace(
            self,
            views=drop_feature(self.views),
            untransformed_views=drop_feature(self.untransformed_views),
        )
        return data.with_transforms(
            {name: self.transformed[name] for name in data.untransformed_views}
        )

    def describe_read_errors(self) -> list[str]:
        """Return one sentence for each table in `read_errors`, with its error message."""
        return [
            f"{name} is not part of this analysis: {message}"
            for name, message in self.read_errors.items()
        ]

    def flags(self) -> pd.Series:
        """Return a text for each sample that names its missing views and counts imputed values."""
        presence = self.presence
        missing_counts = sum(count_missing_values(self.get_values(name)) for name in self.views)
        patterns = presence.assign(**{"": missing_counts}).to_numpy(int)
        unique_patterns, pattern_indices = np.unique(patterns, axis=0, return_inverse=True)

        def format_flag(has_view: np.ndarray, missing_count: int) -> str:
            if not has_view.any():
                return "no values"
            phrases = []
            if not has_view.all():
                phrases.append(f"lacks {format_list(presence.columns[has_view == 0])}")
            if missing_count:
                phrases.append(f"{format_count(missing_count, 'missing value')} imputed")
            return "; ".join(phrases)

        texts = [format_flag(pattern[:-1], pattern[-1]) for pattern in unique_patterns]
        return pd.Series(np.array(texts, object)[pattern_indices], self.ids, name="flag")

    def without(self, ids: Collection[str]) -> "Dataset":
        """Return the data set without the samples `ids`, and with a note that lists them.

        Parameters
        ----------
        ids : collection of str
            Unknown ids are ignored.

        Returns
        -------
        Dataset
        """
        is_excluded = self.ids.isin(list(ids))
        if not is_excluded.any():
            return self
        note = (
            f"{format_count(is_excluded.sum(), 'sample')} excluded: "
            f"{format_list(self.ids[is_excluded])}."
        )
        return self._exclude_rows(is_excluded, note)

    def _exclude_rows(self, is_excluded: np.ndarray, *notes: str) -> "Dataset":
        excluded_metadata = self.metadata[is_excluded]
        if len(self.excluded_metadata):
            excluded_metadata = pd.concat([self.excluded_metadata, excluded_metadata])
        return replace(
            self.take(np.flatnonzero(~is_excluded)),
            notes=[*self.notes, *notes],
            excluded_metadata=excluded_metadata,
        )

    def select_samples(self, ids: Collection[str]) -> "Dataset":
        """Return only the samples `ids`, in their present order, and with a note of their number.

        If they all have one class, the result has no label, since scores against it are undefined.

        Parameters
        ----------
        ids : collection of str
            Unknown ids are ignored.

        Returns
        -------
        Dataset
        """
        data = self._exclude_rows(~self.ids.isin(list(ids)))
        note = f"A subset of {format_count(len(data), 'sample')} is analysed alone."
        if data.labels is not None and data.labels.nunique() < 2:
            note += f" {data.label} does not vary within it, so it is not used as the label."
            data = data.with_label(None)
        return replace(data, notes=[*self.notes, note])

    def mask_views(self, ids_by_view: Mapping[str, Collection[str]]) -> "Dataset":
        """Return a copy in which some samples lack a view, and keep their other views.

        Parameters
        ----------
        ids_by_view : mapping of str to collection of str
            Sample ids by view name. Unknown ids are ignored, as in `without`.

        Returns
        -------
        Dataset
            With a note for each view that changes.

        Raises
        ------
        InputError
            If a view does not exist, or no sample would have it.
        """
        views, untransformed_views = dict(self.views), dict(self.untransformed_views)
        notes = list(self.notes)
        for name, ids in ids_by_view.items():
            if name not in views:
                raise InputError(
                    f"There is no view {name!r} to mask. Use {format_list(views, 20)}."
                )
            present_mask = find_present_rows(self.get_values(name))
            is_masked = present_mask & self.ids.isin([ids] if isinstance(ids, str) else list(ids))
            if not is_masked.any():
                continue
            if np.array_equal(is_masked, present_mask):
                raise InputError(
                    f"All samples of {name} are treated as missing. Restore some, or drop the view."
                )
            table = views[name]
            if isinstance(table, SparseTable):
                rows = np.where(is_masked, -1, np.arange(len(self)))
                views[name] = replace(table.take(rows), index=table.index)
            else:
                views[name] = _mask_rows(table, is_masked)
            if name in untransformed_views:
                untransformed_views[name] = _mask_rows(untransformed_views[name], is_masked)
            notes.append(
                f"{name} is treated as missing for {format_count(is_masked.sum(), 'sample')}: "
                f"{format_list(self.ids[is_masked])}."
            )
        return replace(self, views=views, untransformed_views=untransformed_views, notes=notes)

    def complete(self) -> "Dataset":
        """Return only the samples that have every view. Raise `InputError` if there are none."""
        is_complete = self.presence.all(axis=1).to_numpy()
        if is_complete.all():
            return self
        if not is_complete.any():
            raise InputError("No sample has every view. Keep the incomplete ones, or drop a view.")
        note = (
            f"{format_count(np.sum(~is_complete), 'sample')} left out for lacking a view: "
            f"{format_list(self.ids[~is_complete])}."
        )
        return self._exclude_rows(~is_complete, note)

    def with_units(self, factors: Sequence[float]) -> "Dataset":
        """Return a copy with each view multiplied by a factor.

        Parameters
        ----------
        factors : sequence of float of length n_views

        Returns
        -------
        Dataset
        """
        factor_by_view = {name: factor for name, factor in zip(self.views, factors) if factor != 1}
        views = {
            name: self.get_dense_view(name, "other units") * factor
            for name, factor in factor_by_view.items()
        }
        notes = [f"{name} was multiplied by {factor:g}." for name, factor in factor_by_view.items()]
        return replace(self, views=self.views | views, notes=self.notes + notes)

    def with_noise(self, levels: Sequence[float], seed: int = 0) -> "Dataset":
        """Return a copy with Gaussian noise added to each view, and with `snr` updated.

        Parameters
        ----------
        levels : sequence of float of length n_views
            The standard deviation of the noise, as a multiple of each column's.
        seed : int, default=0

        Returns
        -------
        Dataset
        """
        views, notes, snr = dict(self.views), list(self.notes), dict(self.snr)
        for view_index, (name, level) in enumerate(zip(self.views, levels)):
            if not level:
                continue
            table = self.get_dense_view(name, "added noise")
            values = table.to_numpy()
            noise_std = level * table.std(ddof=0).to_numpy()
            noise = np.random.default_rng([seed, view_index, 1]).standard_normal(values.shape)
            views[name] = pd.DataFrame(values + noise_std * noise, table.index, table.columns)
            notes.append(f"{name}: noise of {level:g} times each column's spread was added.")
            if name in snr:
                signal_energy = self.clean[name].var(axis=0).sum()
                snr[name] = float(
                    signal_energy / (signal_energy / snr[name] + np.sum(noise_std**2))
                )
        return replace(self, views=views, notes=notes, snr=snr)


def _mask_rows(table: pd.DataFrame, row_mask: np.ndarray) -> pd.DataFrame:
    values = np.where(row_mask[:, None], np.nan, table.to_numpy())
    return pd.DataFrame(values, table.index, table.columns, copy=False)
