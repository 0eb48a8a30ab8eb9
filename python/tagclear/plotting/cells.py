"""Scatter plots of the first two dimensions of a cell embedding."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tagclear.plotting.style import add_caption, escape_label, get_series_color, make_panel_grid

MAX_LEGEND_ENTRIES = 20  # a longer legend would not fit beside its panel
# Marker areas, in points². The cells' markers divide a fixed total area, within these bounds.
TOTAL_MARKER_AREA = 8000
MIN_MARKER_AREA = 1
MAX_MARKER_AREA = 20
LEGEND_MARKER_AREA = 30


def plot_cells(points: np.ndarray, obs: Any, axis_label: str) -> Figure:
    """Return a figure of `points` (cell, dimension), with one panel per annotation in the table `obs`.

    The panels show the clusters; the labels, groups and samples, if they vary; and the fraction of each
    cell's fragments that was removed.
    """
    columns = [name for name in ("label", "group", "sample") if name in obs and obs[name].nunique() > 1]
    if "cluster" in obs:
        columns.insert(0, "cluster")
    has_filtered_fraction = "filtered_share" in obs
    panel_count = len(columns) + 1 if has_filtered_fraction else len(columns)
    figure, axes = make_panel_grid(1, panel_count, width=4.6, height=3.8)
    x = points[:, 0]
    y = points[:, min(1, points.shape[1] - 1)]
    marker_area = float(np.clip(TOTAL_MARKER_AREA / len(x), MIN_MARKER_AREA, MAX_MARKER_AREA))
    for panel, column in zip(axes[0], columns, strict=False):
        _draw_categories(panel, x, y, obs.groupby(column, observed=True).indices, marker_area)
        panel.set_title(column.capitalize())
    if has_filtered_fraction:
        panel = axes[0, -1]
        figure.colorbar(panel.scatter(x, y, c=obs["filtered_share"], s=marker_area, linewidths=0))
        panel.set_title("Share of fragments filtered out")
    for panel in axes.flat:
        panel.set(xlabel=f"{axis_label} 1", ylabel=f"{axis_label} 2", xticks=[], yticks=[])
    add_caption(figure, "A point is a cell. Clusters that do not follow the share filtered out are better.")
    return figure


def _draw_categories(
    panel: Any, x: np.ndarray, y: np.ndarray, rows_by_category: dict[Any, np.ndarray], marker_area: float
) -> None:
    """Draw the cells of each category in one colour, with a legend unless there are too many categories."""
    for index, (category, rows) in enumerate(rows_by_category.items()):
        panel.scatter(
            x[rows],
            y[rows],
            color=get_series_color(index),
            label=escape_label(category),
            s=marker_area,
            linewidths=0,
        )
    if len(rows_by_category) <= MAX_LEGEND_ENTRIES:
        panel.legend(
            fontsize=7,
            frameon=False,
            markerscale=(LEGEND_MARKER_AREA / marker_area) ** 0.5,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
