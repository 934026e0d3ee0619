"""Scatter plots of the samples in one or more panels, with colouring, subsampling and selection."""

import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from grabmdm.plotting.chart import (
    ACCENT,
    GREY,
    PALETTE,
    SEQUENTIAL,
    Box,
    Chart,
    escape_label,
    escape_labels,
    get_palette_colour,
    split_into_boxes,
)
from grabmdm.plotting.colouring import Colouring
from grabmdm.plotting.hover import HoverInfo
from grabmdm_core.cache import compute_digest
from grabmdm_core.errors import truncate_name

JITTER_AXIS = "(jitter)"  # the title of the axis that a one-axis panel gains
_MAX_POINTS = 30_000  # per figure
_MAX_SVG_POINTS = 6000  # larger figures use WebGL
_SIDE_POINT_COST = 0.25  # relative to an SVG point, since the app paints side panels on a canvas
_SYMBOLS = ("circle", "diamond", "square")  # the symbol changes after every ten classes
_MAX_GROUP_LABEL_LENGTH = 18
_MAX_LEGEND_LABEL_LENGTH = 22
# The spawn key separates subsampling and jitter from the stream of every integer seed. With a
# simulation's own stream, they would correlate with its latent variables.
_DISPLAY_SEED = np.random.SeedSequence(0, spawn_key=(2**31,))
_MISSING_CLASS_NAME = "no label"
_HOLLOW_KEY_NAME = "lacks a view"
_MAX_EQUAL_SCALE_RATIO = 1.6  # of the two axes' ranges


@dataclass(frozen=True)
class Panel:
    """One scatter plot of a `MapChart`.

    Attributes
    ----------
    title : str
    points : ndarray of shape (n_samples, n_axes)
        One, two or three coordinates per sample.
    ids : Index of shape (n_samples,)
    axes : sequence of str
        Axis titles.
    colouring : Colouring or None
        Overrides the chart's colouring.
    hollow_mask : ndarray of shape (n_samples,) or None
        True for the samples with a missing view, which get open markers.
    is_to_scale : bool
        Use the same scale on both axes, so that circles are not distorted.
    has_group_labels : bool
        Write the name of each class beside its points.
    hover : HoverInfo or None
        Adds annotations and images to the tooltips.
    """

    title: str
    points: np.ndarray
    ids: pd.Index
    axes: Sequence[str] = ("axis 1", "axis 2")
    colouring: Colouring | None = None
    hollow_mask: np.ndarray | None = None
    is_to_scale: bool = False
    has_group_labels: bool = False
    hover: HoverInfo | None = None

    @property
    def has_common_unit(self) -> bool:
        """Whether all axes are diffusion axes, principal components or those of a layout."""
        return all(title.startswith(("axis", "PC", "layout")) for title in self.axes)

    @property
    def is_layout(self) -> bool:
        """Whether the axes are those of a layout, which get neither titles nor ticks."""
        return all(title.startswith("layout") for title in self.axes)

    @property
    def has_equal_scales(self) -> bool:
        """Whether both axes get one scale: also if their ranges are similar, to keep circles."""
        if self.is_to_scale or not len(self.points):
            return self.is_to_scale
        ranges = np.ptp(self.points, axis=0)
        return self.has_common_unit and ranges.max() < _MAX_EQUAL_SCALE_RATIO * ranges.min()

    def add_jitter_axis(self) -> "Panel":
        """Return a one-axis panel with random jitter as its second axis; others are unchanged."""
        if self.points.shape[1] > 1:
            return self
        jitter = np.random.default_rng(_DISPLAY_SEED).uniform(-1, 1, len(self.points))
        points = np.column_stack([self.points, jitter])
        return replace(self, points=points, axes=[self.axes[0], JITTER_AXIS])

    def select_rows(self, row_mask: np.ndarray) -> "Panel":
        """Return the panel with `points` and `ids` restricted to some samples.

        Parameters
        ----------
        row_mask : ndarray of shape (n_samples,), dtype bool

        Returns
        -------
        Panel
        """
        if row_mask.all():
            return self
        return replace(self, points=self.points[row_mask], ids=self.ids[row_mask])


def arrange_side_panels(side_count: int, main_width: float | None = None) -> list[Box]:
    """Arrange one large panel, with one or two columns of small ones on its right.

    Parameters
    ----------
    side_count : int
        The number of small panels.
    main_width : float, optional
        As a fraction of the figure. By default the large panel takes about four fifths.

    Returns
    -------
    list of Box
        The large panel's box comes first.
    """
    if not side_count:
        return [(0, 1, 0, 1)]
    max_single_column_count = 2 if main_width else 4
    column_count = 1 if side_count <= max_single_column_count else 2
    main_width = main_width or (0.82 if column_count == 1 else 0.77)
    bottom = 0.5 if side_count == 1 else 0
    area = (main_width + 0.015, 1, bottom, 1)
    return [
        (0, main_width, 0, 1),
        *split_into_boxes(side_count, column_count, area, (0.012, 0.065)),
    ]


def _arrange_panels(panel_count: int, has_main_panel: bool) -> list[Box]:
    if has_main_panel:
        return arrange_side_panels(panel_count - 1)
    column_count = panel_count if panel_count <= 4 else -(-panel_count // 2)
    return split_into_boxes(panel_count, column_count, spacing=(0.06, 0.17))


def _format_legend_labels(class_names: list[str], wrap_width: int | None) -> list[str]:
    """Wrap the names at `wrap_width`, or else truncate them unless that creates duplicates."""
    if wrap_width:
        return ["\n".join(textwrap.wrap(name, wrap_width)) or name for name in class_names]
    labels = [truncate_name(name, _MAX_LEGEND_LABEL_LENGTH) for name in class_names]
    return labels if len(labels) == len(set(labels)) else class_names


def _make_name_unique(name: str, class_names: list[str]) -> str:
    """Parenthesise the name of a legend entry until it differs from every class name."""
    while name in class_names:
        name = f"({name})"
    return name


def _subsample_rows(panel: Panel, selected_mask: np.ndarray, max_points: int) -> np.ndarray:
    """Return the indices of a fixed random subsample, which includes a small selection in full."""
    sort_keys = np.random.default_rng(_DISPLAY_SEED).random(len(selected_mask))
    if selected_mask.sum() < max_points / 4:
        sort_keys = sort_keys - selected_mask
    rows = np.sort(np.argsort(sort_keys)[:max_points])
    if panel.hollow_mask is not None:
        # Hollow markers come last, because the legend shows the first symbol of each trace.
        rows = rows[np.argsort(panel.hollow_mask[rows], kind="stable")]
    return rows


def _choose_marker_size(point_count: int, is_main: bool, is_small: bool, is_3d: bool) -> int:
    if point_count > 2500:
        size = 3
    elif point_count > 300:
        size = 5
    else:
        size = 7
    if is_main:
        size += 1
    if is_3d:
        size -= 2
    if is_small and size > 3:
        size -= 1
    return size


def _choose_side_marker_size(point_count: int) -> float:
    return float(np.clip(np.round(2 * 75 / np.sqrt(max(point_count, 1))) / 2, 1.5, 5))


class MapChart(Chart):
    """Plot the samples in one or more scatter panels.

    Parameters
    ----------
    title : str
    caption : str
        Notes on subsampling and hollow markers are appended to it.
    panels : sequence of Panel
    colouring : Colouring, optional
        Applies to the panels that have none.
    selected_ids : collection of str
        The samples to highlight.
    height : int
        In pixels.
    has_main_panel : bool
        Enlarge the first panel. The others draw the same samples, without axis labels.
    max_points : int
        Maximum number of points in the figure. Panels that exceed their part are subsampled.
    point_size : float, optional
        Marker size in pixels, which also forces SVG rendering. The default depends on the
        number of points.
    boxes : sequence of Box, optional
        The area of each panel.
    wrap_width : int, optional
        Wrap class names after this many characters, instead of truncating them.

    Attributes
    ----------
    panels : list of Panel
        With a jitter axis added to one-axis panels.
    is_selectable : bool
        Whether lasso selection is possible, which it is not in 3-D.
    """

    def __init__(
        self,
        title: str,
        caption: str,
        panels: Sequence[Panel],
        colouring: Colouring | None = None,
        selected_ids: Collection[str] = (),
        height: int = 430,
        has_main_panel: bool = False,
        max_points: int = _MAX_POINTS,
        point_size: float | None = None,
        boxes: Sequence[Box] | None = None,
        wrap_width: int | None = None,
    ) -> None:
        super().__init__(
            title,
            caption,
            [panel.title for panel in panels],
            height=height,
            boxes=boxes or _arrange_panels(len(panels), has_main_panel),
        )
        self.panels = [panel.add_jitter_axis() for panel in panels]
        self.is_selectable = panels[0].points.shape[1] < 3
        self._sample_ids_by_trace: dict[int, pd.Index] = {}  # only the plotted samples
        # The panel index of each class's trace, and the class's mask before subsampling.
        self._class_members_by_trace: dict[int, tuple[int, np.ndarray]] = {}

        self._wrap_width = wrap_width
        self._side_indices = range(1, len(panels)) if has_main_panel else range(0)

        panel_limit = max_points // len(panels)
        max_sample_count = max(len(panel.ids) for panel in panels)
        has_hollow_points = any(panel.hollow_mask is not None for panel in panels)
        if max_sample_count > panel_limit:
            self.caption += f" {panel_limit:,} of the {max_sample_count:,} samples are drawn."
        if has_hollow_points:
            self.caption += " Hollow points lack a view."
        if self.panels[0].is_layout and not self.panels[0].has_equal_scales:
            self.caption += " The map's two axes differ in scale."

        point_cost = sum(
            min(len(panel.ids), panel_limit)
            * (_SIDE_POINT_COST if index in self._side_indices else 1)
            for index, panel in enumerate(panels)
        )
        if not self.is_selectable:
            self._trace_type = "scatter3d"
        elif point_size or point_cost <= _MAX_SVG_POINTS:
            self._trace_type = "scatter"
        else:
            self._trace_type = "scattergl"
        self.layout |= {
            "dragmode": "lasso" if self.is_selectable else "turntable",
            "hovermode": "closest",
            "clickmode": "event",
            "meta": {
                "selects": self.is_selectable,
                "hasSideColumn": has_main_panel and boxes is None,
            },
            # The zoom persists until the coordinates change.
            "uirevision": compute_digest([panel.points for panel in panels]),
        }
        # A side panel may lack some samples, so the subsample is drawn once, by id.
        main_ids = panels[0].ids
        main_rows = _subsample_rows(panels[0], main_ids.isin(selected_ids), panel_limit)
        for panel_index, panel in enumerate(self.panels):
            is_main, is_side = (
                has_main_panel and panel_index == 0,
                panel_index in self._side_indices,
            )
            is_small = is_side or (len(panels) > 4 and not is_main)
            self._set_panel_axes(panel_index, panel, is_small)
            selected_mask = panel.ids.isin(selected_ids)
            if is_side:
                rows = np.flatnonzero(panel.ids.isin(main_ids[main_rows]))
                marker_size = _choose_side_marker_size(len(rows))
            else:
                rows = _subsample_rows(panel, selected_mask, panel_limit)
                marker_size = _choose_marker_size(
                    len(rows), is_main, is_small, is_3d=not self.is_selectable
                )
            self._add_panel_traces(
                panel_index,
                panel,
                rows,
                panel.colouring or colouring,
                selected_mask,
                point_size or marker_size,
            )
        if has_hollow_points:
            self._add_hollow_key()

        # Classes hidden through the legend stay hidden until the trace names change.
        self.layout["legend"]["uirevision"] = compute_digest([trace["name"] for trace in self.data])
        self._set_margins()

    def _add_hollow_key(self) -> None:
        """Add a legend entry without points, so that a saved figure explains hollow markers."""
        self.add_trace(
            0,
            self._trace_type,
            _make_name_unique(_HOLLOW_KEY_NAME, [trace["name"] for trace in self.data]),
            mode="markers",
            text=[],
            legendrank=2000,
            marker={"symbol": "circle-open", "color": GREY},
            **{letter: [None] for letter in ("xy" if self.is_selectable else "xyz")},
        )

    def _set_margins(self) -> None:
        """Fix the margins, since automatic ones make Plotly draw every point two or three times."""
        legend_texts = [trace["name"] for trace in self.data]
        legend_texts.append(self.layout["legend"].get("title", {}).get("text", ""))
        max_length = max(len(line) for text in legend_texts for line in text.split("<br>"))
        right_margin = 62 + 7 * max_length
        if "coloraxis" in self.layout:
            right_margin = max(90, right_margin if max_length else 0)
            if max_length:  # the colour bar ends above the legend
                self.layout["coloraxis"]["colorbar"] |= {"y": 1, "yanchor": "top", "len": 0.85}
                self.layout["legend"] |= {"y": 0, "yanchor": "bottom"}
        elif not self._wrap_width:
            right_margin = min(right_margin, 210)
        has_axis_labels = self.is_selectable and not all(
            self._is_unlabelled(index) for index in range(len(self.panels))
        )
        left_margin, bottom_margin = (62, 42) if has_axis_labels else (4, 4)
        self.layout["margin"] |= {
            "l": left_margin,
            "r": right_margin,
            "b": bottom_margin,
            "autoexpand": False,
        }

    def _is_unlabelled(self, panel_index: int) -> bool:
        return self.panels[panel_index].is_layout or panel_index in self._side_indices

    def _set_panel_axes(self, panel_index: int, panel: Panel, is_small: bool) -> None:
        suffix = self.get_axis_suffix(panel_index)
        if self.is_selectable:
            is_unlabelled = self._is_unlabelled(panel_index)
            style: dict[str, Any] = {
                "showticklabels": not (is_small or is_unlabelled or panel.is_to_scale),
                "showgrid": False,
                "showline": True,
                "mirror": True,
                "linecolor": "rgba(138,143,152,0.4)",
                "nticks": 5,
                "automargin": False,
            }
            scale = {"scaleanchor": "x" + suffix} if panel.has_equal_scales else {}
            x_title, y_title = ("", "") if is_unlabelled else panel.axes[:2]
            self.set_axes(panel_index, x_title, y_title, xaxis=style, yaxis=style | scale)
            if panel_index in self._side_indices and len(panel.points):
                # Plotly pads only the range of markers that it draws itself.
                padding = 0.06 * np.ptp(panel.points, axis=0)
                limits = [panel.points.min(axis=0) - padding, panel.points.max(axis=0) + padding]
                for letter, axis_limits in zip("xy", np.transpose(limits).tolist()):
                    self.layout[f"{letter}axis{suffix}"]["autorangeoptions"] = {
                        "include": axis_limits
                    }
            return
        box = self.boxes[panel_index]
        self.layout["scene" + suffix] = {
            "domain": {"x": box[:2], "y": box[2:]},
            "aspectmode": "cube",
            "camera": {"eye": {"x": 1.55, "y": 1.55, "z": 1.2}},
            **{
                f"{letter}axis": {
                    "title": {"text": "" if is_small else escape_label(axis_title)},
                    "showticklabels": False,
                }
                for letter, axis_title in zip("xyz", panel.axes)
            },
        }

    def _add_panel_traces(
        self,
        panel_index: int,
        panel: Panel,
        rows: np.ndarray,
        colouring: Colouring | None,
        selected_mask: np.ndarray,
        marker_size: float,
    ) -> None:
        """Plot the `rows` of a panel: one trace per class, or one in all if there are none."""

        def add_scatter(
            name: str, trace_rows: np.ndarray, legend_rank: int = 1000, **marker: Any
        ) -> None:
            self._sample_ids_by_trace[len(self.data)] = ids = panel.ids[trace_rows]
            if panel.hollow_mask is not None and name != "selected":
                is_hollow = panel.hollow_mask[trace_rows]
                symbol = marker.get("symbol", _SYMBOLS[0])
                marker["symbol"] = np.where(is_hollow, f"{symbol}-open", symbol).tolist()
                if self.is_selectable:
                    # The legend outlines its symbol if any point has a line, so the colours match.
                    line_colour = {} if "coloraxis" in marker else {"color": marker["color"]}
                    marker["line"] = {"width": np.where(is_hollow, 1.5, 0), **line_colour}
            highlight = (
                {"selectedpoints": np.flatnonzero(selected_mask[trace_rows]).tolist()}
                if selected_mask.any() and self.is_selectable
                else {}
            )
            hover_template = "%{text}%{hovertext}" if panel.hover else "%{text}"
            hover_template += "<extra>%{fullData.name}</extra>" if name else "<extra></extra>"
            coordinates = np.ascontiguousarray(panel.points[trace_rows].T, np.float32)
            self.add_trace(
                panel_index,
                self._trace_type,
                name,
                mode="markers",
                text=escape_labels(ids.tolist()),
                legendrank=legend_rank,
                hovertemplate=hover_template,
                **(panel.hover.build_trace_fields(trace_rows) if panel.hover else {}),
                marker={"size": marker_size, **marker},
                **highlight,
                **dict(zip("xyz", coordinates)),
            )
            if panel_index in self._side_indices and panel.hollow_mask is None:
                self.data[-1].setdefault("meta", {})["isSidePanel"] = True
            if highlight:
                self.data[-1] |= {
                    "selected": {
                        "marker": {"size": marker_size + min(3, marker_size / 2), "opacity": 1}
                    },
                    "unselected": {"marker": {"opacity": 0.15}},
                }

        if colouring is None:
            add_scatter("", rows, color=PALETTE[0])
            return
        values = colouring.values
        value_indices = values.index.get_indexer(panel.ids)
        if colouring.is_continuous:
            # All panels use one colour axis, whose range covers the values of each.
            previous_axis = self.layout.get("coloraxis", {})
            self.layout["coloraxis"] = {
                "cmin": float(np.fmin(values.min(), previous_axis.get("cmin", np.inf))),
                "cmax": float(np.fmax(values.max(), previous_axis.get("cmax", -np.inf))),
                "colorscale": SEQUENTIAL,
                "colorbar": {
                    "title": {"text": escape_label(values.name), "side": "right"},
                    "thickness": 12,
                    "exponentformat": "power",
                },
            }
            colour_values = values.to_numpy(np.float32)[value_indices[rows]]
            add_scatter("", rows, color=colour_values, coloraxis="coloraxis")
        else:
            legend_title = _format_legend_labels([str(values.name)], self._wrap_width)[0]
            self.layout["legend"]["title"] = {"text": escape_label(legend_title)}
            codes, class_names = colouring.encode_classes()
            labels = _format_legend_labels(class_names, self._wrap_width)
            # Codes −2 and −1 index the two entries that are appended.
            codes = np.where((codes < 0) & values.notna().to_numpy(), -2, codes)
            labels += [
                _make_name_unique(name, labels) for name in ("rarer classes", _MISSING_CLASS_NAME)
            ]
            panel_codes = codes[value_indices]
            plotted_codes = panel_codes[rows]
            for code in np.unique(plotted_codes).tolist():
                self._class_members_by_trace[len(self.data)] = panel_index, panel_codes == code
                class_rows = rows[plotted_codes == code]
                add_scatter(
                    labels[code],
                    class_rows,
                    legend_rank=code % 100,
                    color=get_palette_colour(code) if code >= 0 else GREY,
                    symbol="cross" if code == -2 else _SYMBOLS[max(code, 0) // 10],
                )
                if panel.has_group_labels and code >= 0 and self.is_selectable:
                    label = labels[code] if self._wrap_width else class_names[code]
                    self._add_group_label(panel_index, label, panel.points[class_rows])
        if selected_mask.any() and not self.is_selectable:
            add_scatter(
                "selected",
                rows[selected_mask[rows]],
                color=ACCENT,
                size=marker_size + 4,
                symbol="circle-open",
            )

    def _add_group_label(self, panel_index: int, label: str, points: np.ndarray) -> None:
        """Label a group above its densest region, because its centroid may lie between modes."""
        subsample = points[:: 1 + len(points) // 200]
        distances = cdist(subsample, subsample)
        radii = np.quantile(distances, 0.4, axis=1)
        dense_points = subsample[distances[radii.argmin()] <= 2.5 * radii.min()]
        x, y = dense_points[dense_points[:, 1].argmax()].tolist()
        x = (x + float(np.median(dense_points[:, 0]))) / 2
        if len(label) > _MAX_GROUP_LABEL_LENGTH and not self._wrap_width:
            label = label[: _MAX_GROUP_LABEL_LENGTH - 1] + "…"
        self.layout["annotations"].append(
            {
                "text": escape_label(label),
                "x": x,
                "y": y,
                "xref": "x" + self.get_axis_suffix(panel_index),
                "yref": "y" + self.get_axis_suffix(panel_index),
                "showarrow": False,
                "yanchor": "bottom",
                "yshift": 2,
                "font": {
                    "size": 13,
                    "weight": 600,
                    "shadow": "auto",
                },  # a halo that contrasts with the theme's text
                "borderpad": 0,
            }
        )

    def select_visible_samples(self, panel_index: int, visible_traces: Collection[int]) -> Panel:
        """Return a panel without the classes that are hidden through the legend.

        Parameters
        ----------
        panel_index : int
        visible_traces : collection of int
            Indices into `data`.

        Returns
        -------
        Panel
            Includes the samples of visible classes that subsampling omitted from the plot.
        """
        visible_mask = np.ones(len(self.panels[panel_index].ids), bool)
        for trace_index, (trace_panel_index, class_mask) in self._class_members_by_trace.items():
            if trace_panel_index == panel_index and trace_index not in visible_traces:
                visible_mask &= ~class_mask
        return self.panels[panel_index].select_rows(visible_mask)

    def get_sample_id(self, trace_index: int, point_index: int) -> str | None:
        """Return the id of the sample that a plotted point represents.

        Parameters
        ----------
        trace_index, point_index : int
            As in a Plotly click event.

        Returns
        -------
        str or None
            None if the trace does not plot samples.
        """
        if trace_index not in self._sample_ids_by_trace:
            return None
        return self._sample_ids_by_trace[trace_index][point_index]
