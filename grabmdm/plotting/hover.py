"""Tooltip contents for the samples on a map: annotations and thumbnail images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from grabmdm.plotting.chart import escape_label
from grabmdm_core import Dataset

_MAX_ANNOTATIONS = 6
_MAX_VALUE_LENGTH = 40


@dataclass(frozen=True)
class HoverInfo:
    """The source of a panel's tooltips.

    Attributes
    ----------
    data : Dataset
        Its rows are in the order of the panel's points.
    """

    data: Dataset

    def build_trace_fields(self, rows: np.ndarray) -> dict[str, Any]:
        """Build the Plotly trace properties for the tooltips of some samples.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            Row indices into `data`.

        Returns
        -------
        dict
            "hovertext", and for image data also "customdata" and "meta". An image is a string with
            one digit (the darkness, 0 to 9) per pixel, which figure.js renders.
        """
        tooltips = np.full(len(rows), "", object)
        for name, column in self.data.metadata.iloc[rows, :_MAX_ANNOTATIONS].items():
            codes, unique_values = pd.factorize(column)
            lines = [
                f"<br>{escape_label(name)}: {escape_label(_format_value(value))}"
                for value in unique_values
            ]
            tooltips += np.array([*lines, ""], object)[codes]  # a missing value has code -1
        if self.data.images is None:
            return {"hovertext": tooltips.astype(str)}
        view_name, image_width = self.data.images
        pixels = self.data.get_values(view_name)[:]
        darkness = np.nan_to_num(9 * pixels[rows] / np.nanquantile(pixels, 0.9)).clip(0, 9)
        digits = np.ascontiguousarray(darkness.round() + ord("0"), np.uint8)
        images = digits.view(f"S{pixels.shape[1]}")[:, 0].astype(str)
        return {
            "hovertext": tooltips.astype(str),
            "customdata": images,
            "meta": {"imageWidth": image_width},
        }


def _format_value(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)[:_MAX_VALUE_LENGTH]
