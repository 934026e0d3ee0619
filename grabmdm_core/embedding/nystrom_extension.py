"""The out-of-sample (Nyström) extension of the eigenvectors, by one step of the walk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from grabmdm_core.cache import memoize_stage
from grabmdm_core.embedding.block_operator import ViewExtension
from grabmdm_core.embedding.kernel_set import KernelSet
from grabmdm_core.numerics.distances import split_row_blocks
from grabmdm_core.numerics.sparse_rows import ViewMatrix
from grabmdm_core.preprocessing.missing_views import MissingViewImputer
from grabmdm_core.preprocessing.scaling import find_present_rows
from grabmdm_core.progress import map_parallel


@dataclass(frozen=True)
class ProjectedSamples:
    """Samples after the out-of-sample extension.

    Clusters and the layout need only the joint view, so the other views' eigenvectors are extended
    on first use, from `points`.

    Attributes
    ----------
    joint_vectors : ndarray of shape (n_samples, n_axes)
        The eigenvectors in the joint view, or `mean_vectors` if the walk has none.
    points : ndarray of shape (n_samples, n_total_features)
        The concatenated denoised views. It has no columns if any view is not denoised.
    present_mask : bool ndarray of shape (n_views, n_samples)
    known_rows : int ndarray of shape (n_known,)
        The samples whose eigenvectors in each view are already computed.
    known_vectors : ndarray of shape (n_views, n_known, n_axes)
    extension : NystromExtension
    rotation : ndarray of shape (n_axes, n_axes)
        Orients the axes of `extension`.
    """

    joint_vectors: np.ndarray
    points: np.ndarray
    present_mask: np.ndarray
    known_rows: np.ndarray
    known_vectors: np.ndarray
    extension: "NystromExtension"
    rotation: np.ndarray

    @cached_property
    def vectors(self) -> np.ndarray:
        """The eigenvectors in each view, of shape (n_views, n_samples, n_axes).

        In a view that a sample lacks, they are its `mean_vectors`.
        """
        vectors = np.empty(
            (len(self.present_mask), *self.joint_vectors.shape), self.joint_vectors.dtype
        )
        vectors[:, self.known_rows] = self.known_vectors
        rows = np.delete(np.arange(len(self.points)), self.known_rows)
        if len(rows):
            vectors[:, rows] = _extend_views(self.extension, self.points[rows], self.rotation)
        incomplete_rows = np.flatnonzero(~self.present_mask.all(axis=0))
        present_mask = self.present_mask[:, incomplete_rows]
        mean_vectors = self.extension.average_views(vectors[:, incomplete_rows], present_mask)
        vectors[:, incomplete_rows] = np.where(
            present_mask[..., None], vectors[:, incomplete_rows], mean_vectors
        )
        return vectors

    @cached_property
    def mean_vectors(self) -> np.ndarray:
        """The weighted mean of `vectors` (Equation 8), of shape (n_samples, n_axes)."""
        return self.extension.average_views(self.vectors, self.present_mask)

    def rotate_axes(self, rotation: np.ndarray) -> "ProjectedSamples":
        """Return a copy with the eigenvectors multiplied by `rotation`.

        Parameters
        ----------
        rotation : ndarray of shape (n_axes, n_axes)

        Returns
        -------
        ProjectedSamples
        """
        return replace(
            self,
            joint_vectors=self.joint_vectors @ rotation,
            known_vectors=self.known_vectors @ rotation,
            rotation=self.rotation @ rotation,
        )

    def select_rows(self, rows: np.ndarray) -> "ProjectedSamples":
        """Return a subset of the samples.

        Parameters
        ----------
        rows : ndarray of int of shape (n_rows,)

        Returns
        -------
        ProjectedSamples
        """
        known_indices = np.full(len(self.points), -1)
        known_indices[self.known_rows] = np.arange(len(self.known_rows))
        known_rows = np.flatnonzero(known_indices[rows] >= 0)
        return replace(
            self,
            joint_vectors=self.joint_vectors[rows],
            points=self.points[rows],
            present_mask=self.present_mask[:, rows],
            known_rows=known_rows,
            known_vectors=self.known_vectors[:, known_indices[rows[known_rows]]],
        )


@memoize_stage
def _extend_views(
    extension: "NystromExtension", points: np.ndarray, rotation: np.ndarray
) -> np.ndarray:
    """Return the eigenvectors in each view at concatenated `points`."""
    view_widths = [view.shape[1] for view in extension.kernels.points]
    vectors: np.ndarray = np.empty(
        (len(view_widths), len(points), rotation.shape[1]), extension.dtype
    )

    def extend_block(block: slice) -> None:
        view_points = np.split(points[block], np.cumsum(view_widths)[:-1], axis=1)
        for view_index, view_vectors in enumerate(vectors):
            view_vectors[block] = extension.extend_points(view_points, view_index) @ rotation

    blocks = split_row_blocks(len(points), len(extension.kernels.points[0]))
    map_parallel(extend_block, blocks, "Projecting the samples in each view")
    return vectors


@dataclass(frozen=True)
class NystromExtension:
    """The function from a sample's measurements to its eigenvector values.

    Attributes
    ----------
    imputer : MissingViewImputer
        Preprocesses the views, and imputes the missing ones.
    kernels : KernelSet
    extensions : sequence of ViewExtension
        One per view, followed by the joint view's if the walk has one.
    single_precision : bool
        Whether kernel rows are float32. That is twice as fast, and its error is far below that of
        the landmark approximation.
    """

    imputer: MissingViewImputer
    kernels: KernelSet
    extensions: Sequence[ViewExtension]
    single_precision: bool

    @property
    def dtype(self) -> type:
        """The type of kernel rows and of extended eigenvectors."""
        return np.float32 if self.single_precision else np.float64

    def extend_points(self, points: Sequence[np.ndarray], view_index: int) -> np.ndarray:
        """Extend the eigenvectors of one view, or of the joint view, to preprocessed samples.

        Parameters
        ----------
        points : sequence of ndarray of shape (n_samples, n_view_features)
        view_index : int
            An index into `extensions`.

        Returns
        -------
        ndarray of shape (n_samples, n_axes)
        """
        return self.extensions[view_index](
            self.kernels.compute_rows(points, view_index, self.dtype)
        )

    def project_samples(
        self,
        tables: Sequence[ViewMatrix],
        rows: np.ndarray,
        rotation: np.ndarray,
        landmarks: tuple[np.ndarray, ProjectedSamples] | None = None,
    ) -> ProjectedSamples:
        """Extend the eigenvectors to some rows of `tables`.

        Parameters
        ----------
        tables : sequence of ViewMatrix of shape (n_samples, n_view_features)
            The views before preprocessing. A row of NaN is a missing view.
        rows : ndarray of int of shape (n_rows,)
        rotation : ndarray of shape (n_axes, n_axes)
            Orients the axes.
        landmarks : (ndarray of int, ProjectedSamples) or None, default=None
            Indices into `rows` whose projection is known, and that projection.

        Returns
        -------
        ProjectedSamples
            With n_rows samples.
        """
        view_count, axis_count = len(tables), rotation.shape[1]
        point_width = self._concatenate_points([view[:0] for view in self.kernels.points]).shape[1]
        is_deferred = self.kernels.joint_kernel is not None and point_width > 0
        view_indices = [view_count] if is_deferred else range(len(self.extensions))
        vectors: np.ndarray = np.empty((len(view_indices), len(rows), axis_count), self.dtype)
        points = np.empty((len(rows), point_width))
        present_mask = np.empty((view_count, len(rows)), bool)
        known_rows, known_vectors = rows[:0], np.empty((view_count, 0, axis_count))
        if landmarks:
            known_rows, known = landmarks
            known_vectors = known.vectors
            points[known_rows], present_mask[:, known_rows] = known.points, known.present_mask
            vectors[:, known_rows] = np.array([*known_vectors, known.joint_vectors])[view_indices]
        remaining_indices = np.delete(np.arange(len(rows)), known_rows)

        def project_block(block: slice) -> None:
            indices = remaining_indices[block]
            block_tables = [table[rows[indices]] for table in tables]
            view_points = self.imputer.impute_points(block_tables)
            for view_vectors, view_index in zip(vectors, view_indices):
                view_vectors[indices] = self.extend_points(view_points, view_index) @ rotation
            points[indices] = self._concatenate_points(view_points)
            present_mask[:, indices] = list(map(find_present_rows, block_tables))

        blocks = split_row_blocks(len(remaining_indices), len(self.kernels.points[0]))
        map_parallel(project_block, blocks, "Projecting the samples")
        return ProjectedSamples(
            joint_vectors=self._compute_joint_vectors(vectors, present_mask),
            points=points,
            present_mask=present_mask,
            known_rows=known_rows if is_deferred else np.arange(len(rows)),
            known_vectors=known_vectors if is_deferred else vectors[:view_count],
            extension=self,
            rotation=rotation,
        )

    def average_views(self, vectors: np.ndarray, present_mask: np.ndarray) -> np.ndarray:
        """Compute each sample's weighted mean over the views that it has.

        A sample without any view of positive weight gets 0, the centre of the embedding.

        Parameters
        ----------
        vectors : ndarray of shape (n_views, n_samples, n_axes)
        present_mask : bool ndarray of shape (n_views, n_samples)

        Returns
        -------
        ndarray of shape (n_samples, n_axes)
        """
        weights = present_mask * np.array(self.kernels.view_weights)[:, None]
        weights /= np.maximum(weights.sum(axis=0), 1e-300)
        return np.einsum("vi,via->ia", weights.astype(vectors.dtype), vectors)

    def _compute_joint_vectors(self, vectors: np.ndarray, present_mask: np.ndarray) -> np.ndarray:
        """Return the last block of `vectors` if there is a joint view, and else their mean."""
        if self.kernels.joint_kernel is None:
            return self.average_views(vectors, present_mask)
        return vectors[-1] * (self.kernels.view_weights @ present_mask > 0)[:, None]

    def _concatenate_points(self, points: Sequence[np.ndarray]) -> np.ndarray:
        """Build `ProjectedSamples.points`."""
        are_denoised = all(view.preparation.denoise for view in self.imputer.views)
        return np.hstack(points) if are_denoised else np.empty((len(points[0]), 0))

    def project_from_one_view(self, view_index: int, table: np.ndarray) -> np.ndarray:
        """Extend one view's eigenvectors to samples, as if their other views were missing.

        Parameters
        ----------
        view_index : int
        table : ndarray of shape (n_samples, n_view_features)
            That view before preprocessing.

        Returns
        -------
        ndarray of shape (n_samples, n_axes)
        """
        points = self.imputer.impute_from_one_view(view_index, table)
        kernel_rows = self.kernels.compute_rows(points, view_index, np.float32)
        return self.extensions[view_index](kernel_rows)

    def build_projection(
        self, vectors: np.ndarray, points: Sequence[np.ndarray], present_masks: Sequence[np.ndarray]
    ) -> ProjectedSamples:
        """Collect the eigenvectors of the landmarks, before they are oriented.

        Parameters
        ----------
        vectors : ndarray of shape (len(extensions), n_samples, n_axes)
        points : sequence of ndarray of shape (n_samples, n_view_features)
            The preprocessed views.
        present_masks : sequence of ndarray of bool of shape (n_samples,)
            For each view, which samples have it.

        Returns
        -------
        ProjectedSamples
        """
        present_mask = np.array(present_masks)
        return ProjectedSamples(
            joint_vectors=self._compute_joint_vectors(vectors, present_mask),
            points=self._concatenate_points(points),
            present_mask=present_mask,
            known_rows=np.arange(vectors.shape[1]),
            known_vectors=vectors[: len(points)],
            extension=self,
            rotation=np.eye(vectors.shape[2]),
        )
