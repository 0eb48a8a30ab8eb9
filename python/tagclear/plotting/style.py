"""The colors, layout and text handling that all figures share."""

import math
from io import BytesIO
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

RAW_COLOR = "#a6a6a6"
CORRECTED_COLOR = "#0072b2"
ACCESSIBILITY_COLOR = "#e69f00"
BIAS_COLOR = "#d55e00"
CAPTION_COLOR = "#555555"
# The dark shades of tab20 precede the light ones, so that consecutive series differ in hue.
SERIES_COLORS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])

FIGURE_DPI = 110
MAX_PANELS_PER_ROW = 4  # bounds a figure's width
TITLE_LINE_LENGTH = 32  # characters that fit above one panel
CAPTION_CHARACTERS_PER_INCH = 15

# The space that a figure reserves for its legend.
LEGEND_LINE_LENGTH = 30  # characters
LEGEND_WIDTH_INCHES = 1.3
LEGEND_LINE_INCHES = 0.14
LEGEND_MARGIN_INCHES = 0.6
LEGEND_LINES_PER_ENTRY = 1.5  # an entry's first line and the gap after it
LEGEND_MARKER_AREA = 25  # points²; the plotted markers can be too small to show their color

ZERO_WIDTH_SPACE = "\u200b"


class NotebookFigure(Figure):
    """A figure that a notebook displays whether or not pyplot is in use."""

    def to_bytes(self, image_format: str = "png") -> bytes:
        """Return the figure encoded in `image_format`."""
        buffer = BytesIO()
        self.savefig(buffer, format=image_format)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.to_bytes()


def make_panel_grid(
    rows: int, columns: int, width: float = 3.4, height: float = 3.0, **options: Any
) -> tuple[NotebookFigure, Any]:
    """Return a figure and its axes, with the shape (`rows`, `columns`).

    `width` and `height` are the size of one panel in inches. `options` are passed to `Figure.subplots`.
    """
    figure = NotebookFigure(figsize=(width * columns, height * rows), dpi=FIGURE_DPI, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, axes


def make_wrapped_panels(panel_count: int, **panel_size: float) -> tuple[NotebookFigure, list[Any]]:
    """Return a figure and a flat list of `panel_count` axes, in rows of up to `MAX_PANELS_PER_ROW`."""
    row_count = math.ceil(panel_count / MAX_PANELS_PER_ROW)
    column_count = min(panel_count, MAX_PANELS_PER_ROW)
    figure, axes = make_panel_grid(row_count, column_count, **panel_size)
    for unused_panel in axes.flat[panel_count:]:
        unused_panel.set_visible(False)
    return figure, list(axes.flat[:panel_count])


def set_wrapped_title(panel: Any, text: str) -> None:
    """Set the title of `panel` to `text`, wrapped and truncated to fit."""
    title = fill(text, TITLE_LINE_LENGTH, max_lines=4, placeholder="…")
    panel.set_title(escape_label(title), fontsize=9)


def add_legend(figure: Figure, panel: Any) -> None:
    """Add the legend of `panel` to the right of all panels, and enlarge `figure` to fit it.

    The legend is omitted if it has more entries than there are distinct colors.
    """
    handles, labels = panel.get_legend_handles_labels()
    if not 0 < len(labels) <= len(SERIES_COLORS):
        return
    wrapped_labels = [fill(label, LEGEND_LINE_LENGTH, max_lines=3, placeholder="…") for label in labels]
    line_count = sum(label.count("\n") + LEGEND_LINES_PER_ENTRY for label in wrapped_labels)
    legend_height = LEGEND_LINE_INCHES * line_count + LEGEND_MARGIN_INCHES
    figure.set_size_inches(
        figure.get_figwidth() + LEGEND_WIDTH_INCHES, max(figure.get_figheight(), legend_height)
    )
    artist = figure.legend(handles, wrapped_labels, fontsize=8, frameon=False, loc="outside right center")
    for handle in artist.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes([LEGEND_MARKER_AREA])


def add_caption(figure: Figure, text: str) -> None:
    """Add the caption `text` below `figure`. It should say how to read the figure and what is better."""
    line_length = int(CAPTION_CHARACTERS_PER_INCH * figure.get_figwidth())
    figure.supxlabel(fill(text, line_length), fontsize=8, color=CAPTION_COLOR)


def get_series_color(series_index: int) -> Any:
    """Return the RGBA color for `series_index`, cycling through `SERIES_COLORS`."""
    return SERIES_COLORS[series_index % len(SERIES_COLORS)]


def escape_label(text: object) -> str:
    """Return `text` escaped so that Matplotlib displays it verbatim.

    Matplotlib parses text between dollar signs as mathtext, and omits a label that starts with an
    underscore from legends.
    """
    escaped = str(text).replace("$", r"\$")
    return ZERO_WIDTH_SPACE + escaped if escaped.startswith("_") else escaped
