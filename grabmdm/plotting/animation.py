"""Animations: figures whose frames vary one parameter, controlled by a slider and a Play button."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from grabmdm.plotting.chart import Chart
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core.cache import compute_digest


@dataclass(frozen=True)
class Animation:
    """A sequence of lazily built frames, one per value of a parameter.

    Attributes
    ----------
    label : str
        The slider's label.
    stops : mapping of str to object
        The slider's values in order, keyed by their display text.
    value : object
        The current value; one of `stops`.
    build_frame : callable
        Returns the chart for a value.
    update_state : callable
        Takes a state and a value, and returns the state in which that value is current.
    inputs : object
        Everything else that the frames depend on; part of `key`.
    milliseconds : int
        Duration of each frame during playback.
    """

    label: str
    stops: Mapping[str, Any]
    value: Any
    build_frame: Callable[[Any], Chart]
    update_state: Callable[[AnalysisState, Any], AnalysisState]
    inputs: Any
    milliseconds: int = 650

    @property
    def key(self) -> str:
        """The digest that identifies this sequence of frames."""
        return compute_digest(self.label, self.inputs)

    def build_header(self) -> dict[str, Any]:
        """Build the slider description for the browser; "at" is the index of the current stop."""
        return {
            "key": self.key,
            "label": self.label,
            "stops": list(self.stops),
            "at": list(self.stops.values()).index(self.value),
            "milliseconds": self.milliseconds,
        }


def align_axis_signs(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Negate each axis whose covariance with the reference is negative.

    The sign of an eigenvector is arbitrary, so two fits can otherwise be mirror images.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_axes)
    reference : ndarray of shape (n_samples, n_reference_axes)

    Returns
    -------
    ndarray of shape (n_samples, n_axes)
        Axes beyond those of `reference` are unchanged.
    """
    signs, axis_count = np.ones(points.shape[1]), min(points.shape[1], reference.shape[1])
    centred = points - points.mean(axis=0)
    inner_products = np.sum(centred[:, :axis_count] * reference[:, :axis_count], axis=0)
    signs[:axis_count][inner_products < 0] = -1
    return points * signs
