"""Preprocessing of one view, by fitted steps that can be reapplied to new samples."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from grabmdm_core import constants
from grabmdm_core.cache import memoize_stage
from grabmdm_core.errors import InputError
from grabmdm_core.numerics.distances import split_row_blocks
from grabmdm_core.numerics.magnitudes import (
    compute_column_std,
    compute_row_norms,
    compute_scale_divisors,
)
from grabmdm_core.numerics.sparse_rows import ViewMatrix, select_columns
from grabmdm_core.preprocessing.denoising import NoiseSpectrum, estimate_noise_spectrum
from grabmdm_core.preprocessing.imputation import PPCAImputer
from grabmdm_core.preprocessing.kinds import (
    VIEW_KINDS,
    IdentityTransform,
    KindTransform,
    MissingZerosTransform,
    UnitNormTransform,
    detect_kind,
    is_detection_dominated,
    mask_zeros,
)
from grabmdm_core.preprocessing.scaling import (
    compute_winsor_limits,
    find_present_rows,
    find_varying_columns,
)
from grabmdm_core.preprocessing.sketching import build_haar_sketch
from grabmdm_core.preprocessing.value_patterns import has_spectral_headings, is_log_intensity
from grabmdm_core.progress import report_progress

_PROGRESS_LABEL = "Preparing a view"


@dataclass(frozen=True)
class Preparation:
    """The preprocessing options of one view, applied before distances are computed.

    Attributes
    ----------
    kind : str, default="measurements"
        A key of `VIEW_KINDS`, which selects the transform.
    unit_rows : bool, default=False
        Whether each row is then scaled to a root mean square of 1.
    standardise : bool, default=False
        Whether each column is divided by its standard deviation.
    robust : bool, default=True
        Whether extreme values are winsorised, and missing values are imputed by probabilistic PCA
        instead of the column mean.
    denoise : bool, default=True
        Whether only the principal components above the noise are retained.
    sketch : int or None, default=None
        The number of Haar coefficients to retain, or None for no sketch.
    missing_zeros : bool, default=False
        Whether a 0 is a missing value, as among log intensities.
    """

    kind: str = "measurements"
    unit_rows: bool = False
    standardise: bool = False
    robust: bool = True
    denoise: bool = True
    sketch: int | None = None
    missing_zeros: bool = False

    @classmethod
    def from_values(
        cls,
        values: np.ndarray,
        transformed: bool = False,
        columns: pd.Index | None = None,
        literal_zeros: bool = False,
    ) -> "Preparation":
        """Infer the default preparation of a view.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)
            The rows of the samples that have the view.
        transformed : bool, default=False
            Whether `values` is already transformed, which excludes the kinds with a transform.
        columns : Index of shape (n_features,) or None, default=None
            The feature names, by which spectra are recognised.
        literal_zeros : bool, default=False
            Whether the user has declared that a 0 is a measured value.

        Returns
        -------
        Preparation
        """
        values = select_columns(values, find_varying_columns(values))
        spectral_headings = has_spectral_headings(columns)
        kind = detect_kind(values, transformed, spectral_headings)
        missing_zeros = kind != "distances" and not literal_zeros and is_log_intensity(values)
        if missing_zeros and (values == 0).any():
            masked_values = mask_zeros(values)
            if missing_zeros := bool(find_varying_columns(masked_values).any()):
                values = masked_values
                kind = detect_kind(values, transformed, spectral_headings)
        return cls(
            kind=kind,
            unit_rows=VIEW_KINDS[kind].may_be_sparse and is_detection_dominated(values),
            standardise=VIEW_KINDS[kind].standardised,
            missing_zeros=missing_zeros,
        )

    def with_kind(self, kind: str) -> "Preparation":
        """Return a copy for the kind that the user set.

        Parameters
        ----------
        kind : str
            A key of `VIEW_KINDS`. "auto" and the current kind change nothing.

        Returns
        -------
        Preparation
        """
        if kind in ("auto", self.kind):
            return self
        return replace(
            self,
            kind=kind,
            unit_rows=False,
            standardise=VIEW_KINDS[kind].standardised,
            missing_zeros=self.missing_zeros and kind in ("measurements", "mixed units", "spectra"),
        )

    @property
    def has_transform(self) -> bool:
        """Whether `fit_kind_transform` can change any value."""
        is_identity = VIEW_KINDS[self.kind].transform == IdentityTransform.fit
        return self.unit_rows or self.missing_zeros or not is_identity

    def fit_kind_transform(self, values: np.ndarray) -> KindTransform:
        """Fit the transform that `kind`, `unit_rows` and `missing_zeros` specify.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_features)

        Returns
        -------
        KindTransform
        """
        transform = VIEW_KINDS[self.kind].transform(values)
        if self.unit_rows:
            transform = UnitNormTransform(transform)
        return MissingZerosTransform(transform) if self.missing_zeros else transform

    def without_transform(self) -> "Preparation":
        """Return a copy without the transform, for values that are already transformed."""
        return replace(self, kind="measurements", unit_rows=False, missing_zeros=False)


@dataclass(frozen=True)
class TableTransform:
    """The fitted transform of a view's kind, for tables whose columns are matched by name.

    Attributes
    ----------
    preparation : Preparation
        Of a kind whose columns are features.
    columns : Index of shape (n_columns,)
        The columns of the training table.
    column_mask : bool ndarray of shape (n_columns,)
        True for the columns that vary, which are the ones that are transformed.
    transform : KindTransform
    """

    preparation: Preparation
    columns: pd.Index
    column_mask: np.ndarray
    transform: KindTransform

    @classmethod
    def fit(cls, table: pd.DataFrame, preparation: Preparation) -> "TableTransform":
        """Fit the transform on the present rows and varying columns of `table`.

        Parameters
        ----------
        table : DataFrame of shape (n_samples, n_columns)
        preparation : Preparation

        Returns
        -------
        TableTransform
        """
        values = table.to_numpy(float)
        column_mask = find_varying_columns(values)
        transform = preparation.fit_kind_transform(
            values[np.ix_(find_present_rows(values), column_mask)]
        )
        return cls(preparation, table.columns, column_mask, transform)

    def transform_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """Transform a table.

        Parameters
        ----------
        table : DataFrame of shape (n_samples, n_table_columns)
            With any subset of `columns`. The others count as missing values.

        Returns
        -------
        DataFrame of shape (n_samples, n_table_columns)
        """
        values = table.reindex(columns=self.columns).to_numpy(float, copy=True)
        values[:, self.column_mask] = self.transform(values[:, self.column_mask])
        return pd.DataFrame(values, table.index, self.columns).reindex(columns=table.columns)


@dataclass(frozen=True)
class Preprocessor:
    """The fitted steps of one view: transform, winsorise, centre, scale, impute and project.

    Attributes
    ----------
    column_mask : bool ndarray of shape (n_columns,)
        True for the input columns in use.
    transform : KindTransform
    lower_limits : ndarray of shape (n_transformed,)
        The lower winsor limits.
    upper_limits : ndarray of shape (n_transformed,)
        The upper winsor limits.
    centre : ndarray of shape (n_transformed,)
    scale : ndarray of shape (n_transformed,)
    imputer : PPCAImputer
    max_radius : float, default=np.inf
        Scaled rows with a larger norm are shrunk to this norm.
    projection : ndarray of shape (n_features, n_components) or None, default=None
        `n_features` is `n_transformed` plus the imputer's missingness patterns.
    """

    column_mask: np.ndarray
    transform: KindTransform
    lower_limits: np.ndarray
    upper_limits: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    imputer: PPCAImputer
    max_radius: float = np.inf
    projection: np.ndarray | None = None

    def scale_values(self, table: np.ndarray, clip: bool = True) -> np.ndarray:
        """Transform, winsorise, centre and scale rows. Missing values are not imputed.

        Parameters
        ----------
        table : ndarray of shape (n_samples, n_columns)
        clip : bool, default=True
            Whether to apply the winsor limits and `max_radius`.

        Returns
        -------
        ndarray of shape (n_samples, n_transformed)
        """
        values = self.transform(select_columns(table, self.column_mask))
        if clip:
            np.clip(values, self.lower_limits, self.upper_limits, out=values)
        values -= self.centre
        values /= self.scale
        if clip and self.max_radius < np.inf:
            values /= np.maximum(compute_row_norms(values) / self.max_radius, 1)[:, None]
        return values

    def compute_features(self, values: np.ndarray, clip: bool = True) -> np.ndarray:
        """Apply every step except the projection.

        Parameters
        ----------
        values : ndarray of shape (n_samples, n_columns)
        clip : bool, default=True
            Whether to apply the winsor limits and `max_radius`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            A row of NaN in `values` maps to 0, the centre.
        """
        features = self.imputer.impute_rows(self.scale_values(values, clip))
        features[~find_present_rows(values)] = 0
        return features

    def compute_points(self, values: ViewMatrix, clip: bool = True) -> np.ndarray:
        """Apply every step, in blocks of rows.

        Parameters
        ----------
        values : ViewMatrix of shape (n_samples, n_columns)
        clip : bool, default=True
            Whether to apply the winsor limits and `max_radius`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        blocks = split_row_blocks(*values.shape)
        return np.vstack(
            [self.project_features(self.compute_features(values[block], clip)) for block in blocks]
        )

    def project_features(self, features: np.ndarray) -> np.ndarray:
        """Apply `projection`, if there is one.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return features if self.projection is None else features @ self.projection

    def append_projection(self, matrix: np.ndarray) -> "Preprocessor":
        """Return a copy whose projection is followed by `matrix`.

        Parameters
        ----------
        matrix : ndarray of shape (n_components, n_new_components)

        Returns
        -------
        Preprocessor
        """
        previous_projection = self.projection
        return replace(
            self, projection=matrix if previous_projection is None else previous_projection @ matrix
        )


@dataclass(frozen=True)
class PreparedView:
    """A view's preprocessed training points, and the preprocessor that produced them.

    Attributes
    ----------
    preparation : Preparation
    preprocessor : Preprocessor
    points : ndarray of shape (n_samples, n_components)
        If the view is denoised, its scores on the leading principal components.
    present_mask : bool ndarray of shape (n_samples,)
        True for the samples that have this view.
    squared_radius : float
        The largest squared row norm, before any projection.
    noise_spectrum : NoiseSpectrum or None, default=None
        Stored without its components. None if the preparation is neither robust nor denoised.
    noise_variance_ratio : float, default=0.0
        The residual noise variance along one component, as a fraction of the total variance.
    """

    preparation: Preparation
    preprocessor: Preprocessor
    points: np.ndarray
    present_mask: np.ndarray
    squared_radius: float
    noise_spectrum: NoiseSpectrum | None = None
    noise_variance_ratio: float = 0.0

    @property
    def variance(self) -> float:
        """The total variance of the points of the samples that have this view."""
        return float(self.points[self.present_mask].var(axis=0).sum())

    def apply_projection(self, matrix: np.ndarray) -> "PreparedView":
        """Return a copy with `matrix` applied to the points and appended to the preprocessor.

        Parameters
        ----------
        matrix : ndarray of shape (n_components, n_new_components)

        Returns
        -------
        PreparedView
        """
        return replace(
            self,
            preprocessor=self.preprocessor.append_projection(matrix),
            points=self.points @ matrix,
        )

    def shrink_to_signal(self, signal_variances: np.ndarray) -> "PreparedView":
        """Rescale each component according to its signal, to a total variance of 1.

        The target variance is the geometric mean of the signal variance and the observed variance,
        raised to the power 1 − `WHITENING_STRENGTH`, so a weak component is attenuated but not
        removed. A view without any signal is pure noise or already whitened, and its observed
        variances replace the geometric means.

        Parameters
        ----------
        signal_variances : ndarray of shape (n_components,)

        Returns
        -------
        PreparedView
            Without the components whose target variance is 0.
        """
        variances = self.points[self.present_mask].var(axis=0)
        geometric_means = (
            np.sqrt(variances * signal_variances) if signal_variances.any() else variances
        )
        target_variances = geometric_means ** (1 - constants.WHITENING_STRENGTH)
        target_variances /= target_variances.sum()
        view = self.apply_projection(
            np.diag(np.sqrt(target_variances / variances))[:, target_variances > 0]
        )
        return replace(
            view,
            noise_variance_ratio=max(
                float(target_variances**2 @ (1 - signal_variances / variances)), 0.0
            ),
        )

    @property
    def standalone_view(self) -> "PreparedView":
        """The view denoised by its own noise spectrum, without using any other view."""
        if self.noise_spectrum is None or not self.preparation.denoise:
            return self
        return self.shrink_to_signal(self.noise_spectrum.signal_variances)


@memoize_stage
def prepare_view(table: np.ndarray, preparation: Preparation) -> PreparedView:
    """Fit a view's preprocessor on the samples that have it. Constant columns are dropped.

    Parameters
    ----------
    table : ndarray of shape (n_samples, n_columns)
        NaN marks a missing value, and a row of NaN a sample that lacks the view.
    preparation : Preparation

    Returns
    -------
    PreparedView

    Raises
    ------
    InputError
        If the kind's transform does not apply to the values, or leaves no variation.
    """
    present_mask, kind = find_present_rows(table), VIEW_KINDS[preparation.kind]
    column_mask = find_varying_columns(table)
    values = select_columns(table[present_mask], column_mask)
    transform = preparation.fit_kind_transform(values)
    values = transform(values)
    if not (varying_mask := find_varying_columns(values)).any():
        raise InputError("its samples are all identical after the transform")
    report_progress(_PROGRESS_LABEL, 0.1)
    is_winsorised = preparation.robust and kind.has_features
    if is_winsorised:
        lower_limits, upper_limits = compute_winsor_limits(values)
    else:
        lower_limits, upper_limits = np.full((2, values.shape[1]), [[-np.inf], [np.inf]])
    np.clip(values, lower_limits, upper_limits, out=values)
    report_progress(_PROGRESS_LABEL, 0.2)
    centre = np.nanmean(values, axis=0)
    values -= centre
    if preparation.standardise:
        scale = compute_column_std(np.nan_to_num(values))
    else:
        scale = np.full(len(centre), compute_scale_divisors(values, axis=None))
    scale[~varying_mask] = np.inf
    row_norms = compute_row_norms(values / scale)
    # In a wide view, a row whose values are all within the limits can still mimic signal.
    max_radius = (1.5 + constants.NARROW_VIEW_COLUMNS / len(centre)) * np.quantile(row_norms, 0.95)
    preprocessor = Preprocessor(
        column_mask=column_mask,
        transform=transform,
        lower_limits=lower_limits,
        upper_limits=upper_limits,
        centre=centre,
        scale=scale,
        imputer=PPCAImputer.from_column_means(len(centre)),
        max_radius=float(max_radius) if is_winsorised and max_radius > 0 else np.inf,
    )
    report_progress(_PROGRESS_LABEL, 0.3)
    scaled, noise_spectrum = preprocessor.scale_values(table[present_mask]), None
    report_progress(_PROGRESS_LABEL, 0.4)
    if preparation.robust:
        imputer, noise_spectrum = PPCAImputer.fit(scaled)
        preprocessor = replace(preprocessor, imputer=imputer)
        if imputer.missing_rates.any():
            noise_spectrum = None  # imputation changes the spectrum
    report_progress(_PROGRESS_LABEL, 0.9)
    features = preprocessor.imputer.impute_rows(scaled)
    points = np.zeros((len(table), features.shape[1]))
    points[present_mask] = features
    view = PreparedView(
        preparation=preparation,
        preprocessor=preprocessor,
        points=points,
        present_mask=present_mask,
        squared_radius=float(max(row_norms.max(), compute_row_norms(features).max()) ** 2),
    )
    if preparation.sketch:
        view = view.apply_projection(build_haar_sketch(features, preparation.sketch))
        noise_spectrum = None
    if not (preparation.robust or preparation.denoise):
        return view
    if noise_spectrum is None:
        noise_spectrum = estimate_noise_spectrum(
            view.points[present_mask] - view.points[present_mask].mean(axis=0)
        )
    if preparation.denoise:
        view = view.apply_projection(noise_spectrum.components)
    return replace(view, noise_spectrum=replace(noise_spectrum, components=np.empty((0, 0))))


def infer_preparation(
    table: np.ndarray,
    transformed: bool = False,
    columns: pd.Index | None = None,
    literal_zeros: bool = False,
) -> Preparation:
    """Infer a view's default preparation from the samples that have it.

    Parameters
    ----------
    table : ndarray of shape (n_samples, n_columns)
    transformed, columns, literal_zeros
        As in `Preparation.from_values`.

    Returns
    -------
    Preparation

    Raises
    ------
    InputError
        If the view has no variation.
    """
    return Preparation.from_values(_select_present_rows(table), transformed, columns, literal_zeros)


def prepare_for_inspection(table: np.ndarray, preparation: Preparation) -> PreparedView:
    """Prepare one view for a test or a plot, which need its principal components and its noise.

    Parameters
    ----------
    table : ndarray of shape (n_samples, n_columns)
    preparation : Preparation
        Its transform and scaling are used. The view is always winsorised and denoised.

    Returns
    -------
    PreparedView

    Raises
    ------
    InputError
        If the view has no variation.
    """
    _select_present_rows(table)
    return prepare_view(table, replace(preparation, robust=True, denoise=True, sketch=None))


def _select_present_rows(table: np.ndarray) -> np.ndarray:
    """Return the rows that are not all NaN. Raise `InputError` if they do not vary."""
    present_values = table[find_present_rows(table)]
    if len(present_values) < 2 or not find_varying_columns(present_values).any():
        raise InputError("This view has no variation: its samples all have the same values.")
    return present_values


def prepare_by_kind(table: np.ndarray, transformed: bool = False) -> PreparedView:
    """Prepare an intermediate table, which has no resolved preparation, by its detected kind.

    Parameters
    ----------
    table : ndarray of shape (n_samples, n_columns)
    transformed : bool, default=False
        Whether `table` is already transformed, which excludes the kinds with a transform.

    Returns
    -------
    PreparedView

    Raises
    ------
    InputError
        If the view has no variation.
    """
    return prepare_view(table, infer_preparation(table, transformed))
