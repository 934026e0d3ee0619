"""The members of a predictor's ensemble: ridge regressions on different kernels.

Each view has a linear and a Gaussian member, which serve every sample that has the view. The joint
members need nearly all views: a linear and a Gaussian one, a Laplacian one on the diffusion axes,
and for a number the diffusion-maps kernel.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from grabmdm_core.diffusion.regression import DiffusionKernelRidge
from grabmdm_core.numerics.distances import compute_squared_distances, select_spaced_indices
from grabmdm_core.prediction.features import SampleFeatures
from grabmdm_core.prediction.ridge import RidgeFit, RidgeSolver, RidgeTargets

DIFFUSION_KERNEL = "diffusion kernel"
_MIN_VIEW_SAMPLES = 5
_MAX_VIEW_LANDMARKS = 250  # the rank of a single view's Gaussian kernel
# Times the median standard deviation, so that z-scoring does not inflate near-constant features.
_SCALE_FLOOR = 0.25
_MIN_DIFFUSION_PENALTY = 1e-10  # below it, held-out residuals are dominated by rounding error


@dataclass(frozen=True)
class InputScaler:
    """A concatenation of scaled views, or the diffusion coordinates, with a total variance of 1.

    Attributes
    ----------
    divisors : dict of int to ndarray of shape (n_view_features,)
        By view index. The index −1 stands for the coordinates.
    """

    divisors: dict[int, np.ndarray]

    @classmethod
    def fit(
        cls, samples: SampleFeatures, view_indices: Sequence[int], standardise: bool = False
    ) -> "InputScaler":
        """Give each view an equal share of the variance.

        Parameters
        ----------
        samples : SampleFeatures
        view_indices : sequence of int
        standardise : bool, default=False
            Whether the features of a view also get nearly equal variances.

        Returns
        -------
        InputScaler
        """
        divisors = {}
        for index in view_indices:
            deviations = [*samples.features, samples.coordinates][index].std(axis=0)
            scales = np.ones(len(deviations))
            if standardise:
                scales = deviations + _SCALE_FLOOR * np.median(deviations)
                scales = np.where(deviations > 0, scales, np.inf)
            variance = np.sum((deviations / scales) ** 2)
            divisors[index] = scales * np.sqrt(len(view_indices) * variance or 1)
        return cls(divisors)

    def __call__(self, samples: SampleFeatures) -> np.ndarray:
        views = [*samples.features, samples.coordinates]
        return np.hstack([views[index] / divisor for index, divisor in self.divisors.items()])


@dataclass(frozen=True)
class Member:
    """A ridge regression that is linear in the scaled inputs.

    Attributes
    ----------
    name : str
    scaler : InputScaler
    fit : RidgeFit
        Its held-out scores cover all training samples, and are 0 where the view is missing.
    view_index : int or None
        The only view that the member reads. None for a joint member.
    """

    name: str
    scaler: InputScaler
    fit: RidgeFit
    view_index: int | None

    @property
    def notes(self) -> list[str]:
        """What the fit has to tell the user."""
        return []

    def compute_scores(self, samples: SampleFeatures) -> np.ndarray:
        """Compute the deviations from the mean target.

        Parameters
        ----------
        samples : SampleFeatures

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
        """
        return self.fit.compute_scores(self.scaler(samples))


@dataclass(frozen=True)
class KernelMember(Member):
    """A ridge regression on the kernel exp(−d² / 2) if it is "Gaussian", and else exp(−d).

    Attributes
    ----------
    landmarks : ndarray of shape (n_landmarks, n_inputs)
    """

    landmarks: np.ndarray

    def compute_scores(self, samples: SampleFeatures) -> np.ndarray:
        """Implement `Member.compute_scores`."""
        kernel_rows = _compute_kernel(self.name, self.scaler(samples), self.landmarks)
        return self.fit.compute_scores(kernel_rows)


@dataclass(frozen=True)
class DiffusionMember(Member):
    """A tuned `DiffusionKernelRidge`. `fit` supplies only its held-out scores.

    Attributes
    ----------
    regressor : DiffusionKernelRidge
        Fitted on deviations from the mean target.
    """

    regressor: DiffusionKernelRidge

    @property
    def notes(self) -> list[str]:
        """The regressor's bandwidth and penalty."""
        return self.regressor.notes_

    def compute_scores(self, samples: SampleFeatures) -> np.ndarray:
        """Implement `Member.compute_scores`."""
        return self.regressor.predict(self.scaler(samples))[:, None]


def _compute_kernel(name: str, points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    if points is landmarks:  # the symmetric product takes half the time
        gram = points @ points.T
        squared_distances = np.maximum(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram, 0)
    else:
        squared_distances = compute_squared_distances(points, landmarks)
    return np.exp(-squared_distances / 2 if name == "Gaussian" else -np.sqrt(squared_distances))


def _fit_member(
    samples: SampleFeatures,
    targets: RidgeTargets,
    solver: RidgeSolver,
    name: str,
    view_indices: Sequence[int],
    view_index: int | None = None,
) -> Member:
    """Fit one member. With `view_index`, only the samples that have that view are used."""
    held_out_scores, rows = np.zeros(targets.values.shape), np.ones(len(samples), bool)
    if view_index is not None and not samples.present_mask[:, view_index].all():
        rows = samples.present_mask[:, view_index]
        samples, targets = samples.take(rows), targets.take(rows)
    scaler = InputScaler.fit(samples, view_indices, standardise=name == "linear")
    inputs = landmarks = scaler(samples)
    if name == "linear":
        fit = solver.fit_features(inputs, targets)
    elif view_index is None or len(samples.features) == 1 or len(inputs) <= _MAX_VIEW_LANDMARKS:
        fit = solver.fit_kernel(_compute_kernel(name, inputs, inputs), targets)
    else:  # the Nyström approximation, as explicit features
        landmark_rows = select_spaced_indices(len(inputs), _MAX_VIEW_LANDMARKS)
        landmarks = inputs[landmark_rows]
        kernel_rows = _compute_kernel(name, inputs, landmarks)
        eigenvalues, vectors = np.linalg.eigh(kernel_rows[landmark_rows])
        retained_mask = eigenvalues > 1e-10 * eigenvalues[-1]
        whitening = vectors[:, retained_mask] / np.sqrt(eigenvalues[retained_mask])
        fit = solver.fit_features(kernel_rows @ whitening, targets)
        fit = replace(
            fit, centre=kernel_rows.mean(axis=0), coefficients=whitening @ fit.coefficients
        )
    held_out_scores[rows] = fit.held_out_scores
    fit = replace(fit, held_out_scores=held_out_scores)
    if name == "linear":
        return Member(name, scaler, fit, view_index)
    return KernelMember(name, scaler, fit, view_index, landmarks)


def list_member_jobs(
    samples: SampleFeatures, targets: RidgeTargets, solver: RidgeSolver, from_embedding: bool
) -> list[Callable[[], Member]]:
    """List the functions that fit each member, except the diffusion-maps kernel.

    Parameters
    ----------
    samples : SampleFeatures
    targets : RidgeTargets
    solver : RidgeSolver
    from_embedding : bool
        Whether only the diffusion coordinates are used.

    Returns
    -------
    list of callable
    """
    fit_member = partial(_fit_member, samples, targets, solver)
    jobs: list[Callable[[], Member]] = []
    if samples.coordinates.shape[1]:
        jobs.append(partial(fit_member, "Laplacian", [-1]))
    if from_embedding:
        return jobs
    view_indices = range(len(samples.features))
    for name in ("linear", "Gaussian"):
        if len(view_indices) > 1:
            jobs.append(partial(fit_member, name, view_indices))
        jobs += [
            partial(fit_member, name, [index], index)
            for index in view_indices
            if samples.present_mask[:, index].sum() >= _MIN_VIEW_SAMPLES
        ]
    return jobs


def fit_diffusion_member(
    samples: SampleFeatures,
    targets: RidgeTargets,
    solver: RidgeSolver,
    from_embedding: bool,
    additional_data: tuple[SampleFeatures, np.ndarray] | None = None,
) -> DiffusionMember:
    """Tune and fit the diffusion-maps kernel ridge regression.

    Parameters
    ----------
    samples, targets, solver, from_embedding
        As in `list_member_jobs`.
    additional_data : (SampleFeatures, ndarray of shape (n_additional, 1)), optional
        Samples and targets beyond the other members' limit, which this regressor can also use.

    Returns
    -------
    DiffusionMember
    """
    scaler = InputScaler.fit(samples, [-1] if from_embedding else range(len(samples.features)))
    inputs = all_inputs = scaler(samples)
    values = targets.values
    if additional_data is not None:
        all_inputs = np.vstack([inputs, scaler(additional_data[0])])
        values = np.vstack([values, additional_data[1]])
    regressor = DiffusionKernelRidge().fit(all_inputs, values[:, 0] - targets.values.mean())
    kernel = regressor.compute_kernel(inputs)
    # The leading eigenvalue of a positive kernel is close to its mean row sum.
    penalty = max(
        len(all_inputs) * regressor.ridge_, _MIN_DIFFUSION_PENALTY * kernel.sum(axis=1).mean()
    )
    fit = replace(solver, absolute_penalty=float(penalty)).fit_kernel(kernel, targets)
    return DiffusionMember(DIFFUSION_KERNEL, scaler, fit, None, regressor)
