"""The `Chart` builder: a multi-panel Plotly figure with a title and a caption, and its colours.

Traces are plain dicts, because Plotly's validation would take longer than most computations.
"""

import base64
import html
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from grabmdm_core.errors import truncate_name

# The first six colours are Okabe and Ito's. Each later one is the farthest in CIELAB from all
# before it, among the colours that are visible on both light and dark backgrounds.
PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#5A5A0F", "#87E15A",
    "#872DB4", "#A51E3C", "#FFB4A5", "#00E1E1", "#9687FF", "#B4C3A5", "#3C5A5A", "#5A9600",
    "#694B69", "#D2C3E1", "#FF5A69", "#96695A", "#00692D", "#0096A5", "#FF96FF", "#C30F87",
    "#A5965A", "#D2D21E", "#874B00", "#4BE1A5", "#69785A", "#005AD2",
)  # fmt: skip
GREY = "#8A8F98"
ACCENT = PALETTE[5]
SEQUENTIAL = [[0, "#4B4C9B"], [0.3, "#2C7FA0"], [0.6, "#27AD81"], [0.85, "#9BD93C"], [1, "#F2D21B"]]
DIVERGING = [[0, "#0072B2"], [0.5, "#E4E4E4"], [1, "#D55E00"]]

_MARKUP_PATTERN = re.compile("[<>&\n]")
_FIGURE_WIDTH_IN_CHARACTERS = 160  # on a small screen
Box = tuple[float, float, float, float]  # left, right, bottom, top, as fractions of the figure


def get_palette_colour(index: int) -> str:
    """Return a colour of `PALETTE`, cycling after the last.

    Parameters
    ----------
    index : int

    Returns
    -------
    str
        Hexadecimal colour code.
    """
    return PALETTE[index % len(PALETTE)]


def escape_label(value: object) -> str:
    """Escape user text, because Plotly interprets HTML tags in labels. Line breaks are kept.

    Parameters
    ----------
    value : object

    Returns
    -------
    str
    """
    return html.escape(str(value), quote=False).replace("\n", "<br>")


def escape_labels(values: Iterable[object]) -> list[str]:
    """Apply `escape_label` to many values, with a fast path for text without markup.

    Parameters
    ----------
    values : iterable of object

    Returns
    -------
    list of str
    """
    labels = list(map(str, values))
    return list(map(escape_label, labels)) if _MARKUP_PATTERN.search("".join(labels)) else labels


def split_into_boxes(
    box_count: int,
    column_count: int,
    area: Box = (0, 1, 0, 1),
    spacing: tuple[float, float] = (0.08, 0.2),
) -> list[Box]:
    """Divide an area of the figure into a grid of equal boxes.

    Parameters
    ----------
    box_count : int
    column_count : int
    area : Box
        Left, right, bottom and top, as fractions of the figure.
    spacing : tuple of float
        Horizontal and vertical distance between boxes, as fractions of the figure.

    Returns
    -------
    list of Box
        In row-major order from the top left.
    """
    row_count = -(-box_count // column_count)
    width = (area[1] - area[0] + spacing[0]) / column_count
    height = (area[3] - area[2] + spacing[1]) / row_count
    top_left_corners = [
        (area[0] + index % column_count * width, area[3] - index // column_count * height)
        for index in range(box_count)
    ]
    return [
        (x, min(1, x + width - spacing[0]), max(0, y - height + spacing[1]), y)
        for x, y in top_left_corners
    ]


class WindowFill(NamedTuple):
    """The height of a figure that grows with the browser's window.

    Attributes
    ----------
    min_height : int
        In pixels.
    fraction : float
        Of the space between the top of the figure's row and the bottom of the window. It includes
        the caption.
    bottom_margin : int
        The pixels to leave free at the bottom of the window.
    """

    min_height: int
    fraction: float = 1.0
    bottom_margin: int = 6


class Chart:
    """Build a Plotly figure with one or more panels.

    Parameters
    ----------
    title : str
    caption : str
        Explains how to read the figure.
    panel_titles : sequence of str
        One per panel; an empty string shows no title.
    max_columns : int
    height : int
        In pixels. Without `boxes`, it is raised to at least 200 per row of panels.
    boxes : sequence of Box, optional
        The area of each panel. The default is a regular grid.

    Attributes
    ----------
    data : list of dict
        Plotly traces.
    layout : dict
        Plotly layout.
    metrics : dict of str to str
        Formatted measurements by name, shown under the figure.
    window_fill : WindowFill or None
        Replaces the height on a page. Exports use the height in pixels.
    """

    def __init__(
        self,
        title: str,
        caption: str,
        panel_titles: Sequence[str] = ("",),
        max_columns: int = 4,
        height: int = 400,
        boxes: Sequence[Box] | None = None,
    ) -> None:
        self.title, self.caption = title, caption
        column_count = min(max_columns, len(panel_titles))
        row_count = -(-len(panel_titles) // column_count)
        height = height if boxes else max(height, 200 * row_count)
        self.boxes = boxes or split_into_boxes(
            len(panel_titles), column_count, spacing=(0.08, 100 / height)
        )
        self.data: list[dict[str, Any]] = []
        self.metrics: dict[str, str] = {}
        self.window_fill: WindowFill | None = None
        self.layout: dict[str, Any] = {
            "title": {
                "text": escape_label(title),
                "font": {"weight": 700},
                "x": 0,
                "y": 1,
                "yanchor": "top",
                "pad": {"t": 8},
            },
            "height": height,
            "margin": {"l": 10, "r": 10, "t": 58 if any(panel_titles) else 40, "b": 10, "pad": 0},
            "legend": {"itemsizing": "constant", "tracegroupgap": 0},
            "shapes": [],
            "annotations": [],
        }
        for panel_index, panel_title in enumerate(panel_titles):
            self.set_panel_title(panel_index, panel_title)

    def set_panel_title(self, panel_index: int, title: str) -> None:
        """Add a title above a panel, truncated to the panel's width.

        Parameters
        ----------
        panel_index : int
        title : str
            An empty string adds nothing.
        """
        left, right, _, top = self.boxes[panel_index]
        if not title:
            return
        position = {"x": (left + right) / 2, "y": top, "xref": "paper", "yref": "paper"}
        style = {"xanchor": "center", "yanchor": "bottom", "showarrow": False}
        max_length = max(int(_FIGURE_WIDTH_IN_CHARACTERS * (right - left)), 12)
        text = escape_label(truncate_name(title, max_length))
        self.layout["annotations"].append(
            {"name": "panel title", "text": text, **position, **style}
        )

    @classmethod
    def create_blank(cls, title: str, caption: str, height: int) -> "Chart":
        """Create a placeholder chart with no traces and hidden axes.

        Parameters
        ----------
        title, caption : str
        height : int
            In pixels.

        Returns
        -------
        Chart
        """
        chart = cls(title, caption, height=height)
        chart.set_axes(0, "", "", xaxis={"visible": False}, yaxis={"visible": False})
        return chart

    @staticmethod
    def get_axis_suffix(panel_index: int) -> str:
        """Return the suffix of a panel's Plotly axis names, such as "2" in "xaxis2".

        Parameters
        ----------
        panel_index : int

        Returns
        -------
        str
            Empty for the first panel.
        """
        return str(panel_index + 1) if panel_index else ""

    def set_axes(
        self,
        panel_index: int,
        x_title: str,
        y_title: str,
        log_axes: str = "",
        **overrides: dict[str, Any],
    ) -> None:
        """Define the x and y axes of a panel.

        Parameters
        ----------
        panel_index : int
        x_title, y_title : str
        log_axes : {"", "x", "y", "xy"}
            The axes with a logarithmic scale.
        **overrides : dict
            Plotly axis properties, as `xaxis` and `yaxis`.
        """
        suffix, box = self.get_axis_suffix(panel_index), self.boxes[panel_index]
        for letter, anchor_letter, title, domain in (
            ("x", "y", x_title, box[:2]),
            ("y", "x", y_title, box[2:]),
        ):
            self.layout[f"{letter}axis{suffix}"] = {
                "title": {"text": escape_label(title), "standoff": 6},
                "domain": domain,
                "anchor": anchor_letter + suffix,
                "zeroline": False,
                "automargin": True,
                "exponentformat": "power",
                **({"type": "log"} if letter in log_axes else {}),
                **overrides.get(f"{letter}axis", {}),
            }

    def add_trace(
        self, panel_index: int, trace_type: str, name: str = "", **properties: Any
    ) -> None:
        """Add a Plotly trace to a panel.

        Parameters
        ----------
        panel_index : int
        trace_type : str
            Plotly trace type, such as "scatter".
        name : str
            Legend entry, shared by all traces of this name. An empty string adds none.
        **properties
            Plotly trace properties. A Series or an Index is converted to an array.
        """
        is_in_legend = any(
            trace["showlegend"] and trace["name"] == escape_label(name) for trace in self.data
        )
        suffix = self.get_axis_suffix(panel_index)
        subplot_references = (
            {"scene": "scene" + suffix}
            if trace_type in ("scatter3d", "surface")
            else {"xaxis": "x" + suffix, "yaxis": "y" + suffix}
        )
        properties = {
            key: value.to_numpy() if isinstance(value, pd.Series | pd.Index) else value
            for key, value in properties.items()
        }
        self.data.append(
            {
                "type": trace_type,
                "name": escape_label(name),
                "legendgroup": escape_label(name),
                "showlegend": bool(name) and not is_in_legend,
                **subplot_references,
                **properties,
            }
        )

    def add_line(
        self,
        panel_index: int,
        x: Any,
        y: Any,
        name: str = "",
        colour: str = PALETTE[0],
        mode: str = "lines+markers",
        dash: str = "solid",
    ) -> None:
        """Add a line plot to a panel.

        Parameters
        ----------
        panel_index : int
        x, y : array-like of shape (n_points,)
        name : str
            Legend entry.
        colour : str
        mode, dash : str
            Plotly's scatter mode and dash style.
        """
        self.add_trace(
            panel_index,
            "scatter",
            name,
            x=x,
            y=y,
            mode=mode,
            line={"color": colour, "dash": dash},
            marker={"color": colour, "size": 6},
        )

    def add_ring(self, panel_index: int, point: np.ndarray) -> None:
        """Highlight one sample with an open circle. The chart must already have a trace.

        Parameters
        ----------
        panel_index : int
        point : ndarray of shape (2,)
        """
        marker = {"symbol": "circle-open", "size": 18, "color": ACCENT, "line": {"width": 3}}
        trace_type = "scattergl" if self.data[0]["type"] == "scattergl" else "scatter"
        self.add_trace(
            panel_index,
            trace_type,
            x=point[:1],
            y=point[1:2],
            mode="markers",
            marker=marker,
            hoverinfo="skip",
        )

    def add_kernel_radius(self, point: np.ndarray, bandwidth: float) -> None:
        """Draw a circle of radius 2√ε in the first panel, where the Gaussian kernel is e⁻⁴.

        Parameters
        ----------
        point : ndarray of shape (2,)
            The centre.
        bandwidth : float
            The kernel's ε, a squared distance.
        """
        (x, y), radius = point.tolist(), 2 * float(np.sqrt(bandwidth))
        corners = {"x0": x - radius, "x1": x + radius, "y0": y - radius, "y1": y + radius}
        self.layout["shapes"].append({"type": "circle", **corners, "line": {"color": ACCENT}})

    def fix_ranges(
        self, panel_index: int, x_range: Sequence[float], y_range: Sequence[float]
    ) -> None:
        """Set the axis ranges of a panel, which disables automatic scaling.

        Parameters
        ----------
        panel_index : int
        x_range, y_range : sequence of float
            Lower and upper limit.
        """
        suffix = self.get_axis_suffix(panel_index)
        for letter, limits in (("x", x_range), ("y", y_range)):
            self.layout[f"{letter}axis{suffix}"]["range"] = list(map(float, limits))

    def add_band(
        self,
        panel_index: int,
        table: pd.DataFrame,
        x_column: str,
        y_column: str,
        name: str,
        colour: str,
        dash: str = "solid",
    ) -> None:
        """Plot the median of y at each x, in a band from the 10th to the 90th percentile.

        Parameters
        ----------
        panel_index : int
        table : DataFrame
            Rows with a missing y are ignored.
        x_column, y_column : str
        name : str
            Legend entry.
        colour : str
        dash : str
            Plotly's dash style, for the median.
        """
        y_by_x = table.dropna(subset=y_column).groupby(x_column)[y_column]
        lower, median, upper = (y_by_x.quantile(level) for level in (0.1, 0.5, 0.9))
        self.add_trace(
            panel_index,
            "scatter",
            x=np.r_[lower.index, upper.index[::-1]],
            y=np.r_[lower, upper.iloc[::-1]],
            mode="none",
            fill="toself",
            fillcolor=colour,
            opacity=0.2,
            hoverinfo="skip",
            legendgroup=escape_label(name),
        )
        self.add_line(panel_index, median.index, median, name, colour, dash=dash)

    def _add_shape(
        self,
        panel_index: int,
        label: str,
        x_range: Sequence[float] | None,
        y_range: Sequence[float] | None,
        **properties: Any,
    ) -> None:
        """Add a Plotly shape. A range of None spans the whole panel."""
        suffix = self.get_axis_suffix(panel_index)
        (x0, x1), (y0, y1) = x_range or (0, 1), y_range or (0, 1)
        self.layout["shapes"].append(
            {
                "xref": f"x{suffix}{'' if x_range else ' domain'}",
                "yref": f"y{suffix}{'' if y_range else ' domain'}",
                "x0": x0,
                "x1": x1,
                "y0": y0,
                "y1": y1,
                **properties,
                "label": {
                    "text": escape_label(label),
                    "textangle": 0,
                    **properties.get("label", {}),
                },
            }
        )

    def add_reference_line(
        self,
        panel_index: int,
        label: str,
        x: float | None = None,
        y: float | None = None,
        colour: str = ACCENT,
        is_label_at_bottom: bool = False,
    ) -> None:
        """Add a labelled vertical or horizontal dashed line.

        Parameters
        ----------
        panel_index : int
        label : str
        x, y : float, optional
            Pass `x` for a vertical line, or `y` for a horizontal one.
        colour : str
        is_label_at_bottom : bool
            Anchor the label at the middle of the line instead of its end, to avoid another label.
        """
        is_near_left_edge = x is not None and self._is_near_left_edge(panel_index, x)
        label_position = {
            "textposition": "middle" if is_label_at_bottom else "end",
            "xanchor": "left" if is_near_left_edge else "right",
            "padding": 4,
            "yanchor": "bottom" if x is None else "top",
        }
        ranges = [None if value is None else (float(value), float(value)) for value in (x, y)]
        line_style = {"color": colour, "dash": "dash", "width": 1.5}
        self._add_shape(panel_index, label, *ranges, type="line", line=line_style)
        self.layout["shapes"][-1]["label"] |= label_position

    def _is_near_left_edge(self, panel_index: int, x: float) -> bool:
        """Return whether a label to the left of `x` could be clipped by the panel's edge."""
        suffix = self.get_axis_suffix(panel_index)
        trace_x_values = [
            trace["x"] for trace in self.data if trace.get("xaxis") == "x" + suffix and "x" in trace
        ]
        x_values = np.concatenate([[x], *trace_x_values])
        if self.layout.get(f"xaxis{suffix}", {}).get("type") == "log":
            x_values = np.log(x_values)
        return bool(x_values[0] - x_values.min() < 0.3 * np.ptp(x_values))

    def _set_log_axis_ticks(self) -> None:
        """Replace Plotly's minor log ticks, which are crowded and labelled only "2" and "5"."""
        for key, axis in self.layout.items():
            if key[1:5] == "axis" and axis.get("type") == "log":
                letter, axis_id = key[0], key.replace("axis", "")
                trace_values = [
                    trace[letter] for trace in self.data if trace.get(f"{letter}axis") == axis_id
                ]
                values = np.concatenate([[], *trace_values])
                exponents = np.log10(values[values > 0])
                if not len(exponents):
                    continue
                decade_count = np.ptp(exponents)
                if decade_count < 2 and exponents.min() > -4:
                    mantissas = [1, 2, 5] if decade_count > 0.7 else [1, 1.5, 2, 3, 5, 7]
                    ticks = np.outer(10.0 ** np.arange(-4, 7), np.array(mantissas)).ravel()
                    axis |= {
                        "tickvals": ticks.tolist(),
                        "ticktext": [f"{tick:,g}" for tick in ticks],
                    }
                else:
                    axis["dtick"] = 1 + int(decade_count / 8) if decade_count > 1 else "D2"

    def to_json(self) -> str:
        """Serialise the figure as JSON for plotly.js."""
        self._set_log_axis_ticks()
        return msgspec.json.encode(
            {"data": self.data, "layout": self.layout}, enc_hook=_encode_array
        ).decode()


def _encode_array(value: Any) -> Any:
    """Encode float arrays as base64, which is several times faster than lists at both ends."""
    if isinstance(value, np.ndarray) and value.dtype in (np.float32, np.float64) and value.size:
        encoded = base64.b64encode(value.astype(f"<f{value.itemsize}").tobytes()).decode()
        return {
            "dtype": f"f{value.itemsize}",
            "bdata": encoded,
            "shape": ",".join(map(str, value.shape)),
        }
    return list(value) if isinstance(value, range) else value.tolist()
