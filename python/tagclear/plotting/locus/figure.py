"""Draws the tracks and genes of a locus."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tagclear.plotting.locus.tracks import GeneSpan, Locus, Track
from tagclear.plotting.style import (
    ACCESSIBILITY_COLOR,
    BIAS_COLOR,
    CORRECTED_COLOR,
    FIGURE_DPI,
    RAW_COLOR,
    NotebookFigure,
    escape_label,
)

UNCORRECTED_SIGNAL_LABEL = "Signal, with nothing removed"

PEAK_COLOR = "#1c1c1c"
REJECTED_COLOR = "#cc79a7"
GENE_COLOR = "#333333"

# The layout, in inches. The title and legend offsets are measured from the top edge.
SIGNAL_PANEL_HEIGHT = 0.95
ACCESSIBILITY_PANEL_HEIGHT = 0.55
GENE_PANEL_HEIGHT = 0.6
LEFT_MARGIN = 1.9
RIGHT_MARGIN = 0.25
TOP_MARGIN = 0.65
BOTTOM_MARGIN = 0.5
TITLE_OFFSET = 0.08
LEGEND_OFFSET = 0.28

# The bars that mark peaks lie above the signal. These are fractions of the range of the plotted values.
PEAK_BAR_GAP = 0.04
PEAK_BAR_HEIGHT = 0.06
PEAK_BAR_HEADROOM = 0.12

TICKS_PER_INCH = 0.7  # leaves space for nine-digit coordinates
Y_TICK_FRACTION = 0.8  # of the maximum, so that the rounded tick is usually within the axis
MIN_Y_LIMIT = 1e-9  # keeps the axis of an all-zero track valid
MIN_LABELED_MAXIMUM = 1e-6  # a track with a lower maximum is empty, and gets no nonzero tick
TRACK_NAME_LINE_LENGTH = 22  # characters that fit in the left margin
MAX_LABELED_GENES = 40  # more labels would overlap
GENE_LABEL_MARGIN_DIVISOR = 20  # a label's center stays 1/20 of the window away from either edge


def draw_locus(locus: Locus, width: float = 10.0) -> NotebookFigure:
    """Return a figure of `locus`, `width` inches wide, with one panel per track and one for any genes.

    The raw signal is drawn behind the corrected signal, and their difference (the bias) below the axis.
    """
    figure, axes = _make_layout(locus, width)
    maxima_by_mark = _compute_maxima(locus)
    for panel, track in zip(axes, locus.tracks, strict=False):
        max_signal, max_bias = maxima_by_mark[track.mark]
        _draw_track(panel, locus, track, max_signal, max_bias)
    if locus.genes:
        _draw_genes(axes[-1], locus)
    _format_axes(axes, locus, width)

    height = figure.get_figheight()
    figure.legend(
        handles=_make_legend_handles(locus),
        ncols=6,
        frameon=False,
        fontsize=8,
        loc="upper center",
        bbox_to_anchor=(0.5, 1 - LEGEND_OFFSET / height),
    )
    figure.suptitle(escape_label(locus.title or locus.window), y=1 - TITLE_OFFSET / height, fontsize=11)
    return figure


def _make_layout(locus: Locus, width: float) -> tuple[NotebookFigure, np.ndarray]:
    """Return an empty figure and its single column of axes."""
    panel_heights = [
        ACCESSIBILITY_PANEL_HEIGHT if track.bias is None else SIGNAL_PANEL_HEIGHT for track in locus.tracks
    ]
    if locus.genes:
        panel_heights.append(GENE_PANEL_HEIGHT)
    height = sum(panel_heights) + (TOP_MARGIN + BOTTOM_MARGIN)
    figure = NotebookFigure(figsize=(width, height), dpi=FIGURE_DPI)
    margins = {
        "left": LEFT_MARGIN / width,
        "right": 1 - RIGHT_MARGIN / width,
        "top": 1 - TOP_MARGIN / height,
        "bottom": BOTTOM_MARGIN / height,
    }
    axes = figure.subplots(
        len(panel_heights), squeeze=False, height_ratios=panel_heights, gridspec_kw=margins
    )
    return figure, axes[:, 0]


def _compute_maxima(locus: Locus) -> dict[str, np.ndarray]:
    """Return, for each mark, the maximum plotted raw signal and the maximum plotted bias of its tracks."""
    maxima_by_mark: dict[str, np.ndarray] = {}
    for track in locus.tracks:
        bias = np.zeros_like(track.values) if track.bias is None else track.bias
        _, raw_means = locus.compute_steps(track.values + bias)
        _, bias_means = locus.compute_steps(bias)
        previous_maxima = maxima_by_mark.get(track.mark, MIN_Y_LIMIT)
        maxima_by_mark[track.mark] = np.maximum(previous_maxima, [raw_means.max(), bias_means.max()])
    return maxima_by_mark


def _format_axes(axes: np.ndarray, locus: Locus, width: float) -> None:
    """Limit all `axes` to the window, and show the coordinates on the last one only."""
    for panel in axes:
        panel.set(xlim=(locus.window.start, locus.window.end), xticks=[])
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(labelsize=7)
    bottom_panel = axes[-1]
    bottom_panel.spines["bottom"].set_visible(True)
    bottom_panel.xaxis.set_major_locator(MaxNLocator(int(width * TICKS_PER_INCH), prune="upper"))
    bottom_panel.xaxis.set_major_formatter("{x:,.0f}")
    bottom_panel.set_xlabel(f"{escape_label(locus.window.chrom)}; heights are {locus.unit}", fontsize=8)


def _make_legend_handles(locus: Locus) -> list[Patch]:
    """Return one legend entry for each layer that occurs in `locus`."""
    if locus.has_bias:
        colors = {"Raw": RAW_COLOR, "Corrected": CORRECTED_COLOR, "Bias removed": BIAS_COLOR}
    else:
        colors = {UNCORRECTED_SIGNAL_LABEL: CORRECTED_COLOR}
    if any(track.peaks for track in locus.tracks):
        colors["Peak"] = PEAK_COLOR
    if any(track.rejected for track in locus.tracks):
        colors["Rejected as bias"] = REJECTED_COLOR
    if any(track.bias is None for track in locus.tracks):
        colors["Openness"] = ACCESSIBILITY_COLOR
    return [Patch(color=color, label=label) for label, color in colors.items()]


def _draw_track(panel: Any, locus: Locus, track: Track, max_signal: float, max_bias: float) -> None:
    """Draw `track` on a y axis that reaches `max_signal` above zero and `max_bias` below it."""
    if track.bias is None:
        _fill_steps(panel, locus, track.values, ACCESSIBILITY_COLOR)
        panel.set(ylim=(0, 1.05 * max_signal), yticks=[])
    else:
        _fill_steps(panel, locus, track.values + track.bias, RAW_COLOR)
        _fill_steps(panel, locus, track.values, CORRECTED_COLOR)
        _fill_steps(panel, locus, -track.bias, BIAS_COLOR)
        value_range = max_signal + max_bias
        bar_extent = (max_signal + PEAK_BAR_GAP * value_range, PEAK_BAR_HEIGHT * value_range)
        for spans, color in ((track.peaks, PEAK_COLOR), (track.rejected, REJECTED_COLOR)):
            bars = [(start, end - start) for start, end in spans]
            panel.broken_barh(bars, bar_extent, color=color, linewidth=0.6)
        panel.set_ylim(-max_bias, max_signal + PEAK_BAR_HEADROOM * value_range)
        tick = _choose_y_tick(max_signal)
        panel.set_yticks([0, tick], ["0", np.format_float_positional(tick, trim="-")])
    name = fill(track.name, TRACK_NAME_LINE_LENGTH, max_lines=5, placeholder="…")
    _set_row_label(panel, escape_label(name))


def _fill_steps(panel: Any, locus: Locus, values: np.ndarray, color: str) -> None:
    """Fill the area between zero and the step function of the per-bin `values`."""
    edges, means = locus.compute_steps(values)
    panel.fill_between(edges, np.append(means, 0), step="post", color=color, linewidth=0.3)


def _choose_y_tick(max_signal: float) -> float:
    """Return a value near `max_signal` with one significant digit, or 0 for an empty track."""
    if max_signal > MIN_LABELED_MAXIMUM:
        return float(f"{max_signal * Y_TICK_FRACTION:.1g}")
    return 0


def _set_row_label(panel: Any, label: str) -> None:
    panel.set_ylabel(label, rotation=0, ha="right", va="center", fontsize=8)


def _draw_genes(panel: Any, locus: Locus) -> None:
    """Draw the genes of `locus`, clipped to the window, on two alternating rows."""
    window = locus.window
    label_margin = (window.end - window.start) / GENE_LABEL_MARGIN_DIVISOR
    for index, gene in enumerate(locus.genes):
        start = max(gene.start, window.start)
        end = min(gene.end, window.end)
        y = -(index % 2)
        panel.plot([start, end], [y, y], color=GENE_COLOR, linewidth=3, solid_capstyle="butt")
        if len(locus.genes) <= MAX_LABELED_GENES:
            label = escape_label(_format_gene_label(gene))
            x = np.clip((start + end) / 2, window.start + label_margin, window.end - label_margin)
            panel.text(x, y - 0.2, label, ha="center", va="top", fontsize=7, style="italic")
    panel.set(ylim=(-2, 0.3), yticks=[])
    panel.spines["left"].set_visible(False)
    _set_row_label(panel, "Genes")


def _format_gene_label(gene: GeneSpan) -> str:
    """Return the name of `gene`, with an arrow in the direction of transcription if it has a strand."""
    if gene.strand < 0:
        return f"← {gene.name}"
    if gene.strand > 0:
        return f"{gene.name} →"
    return gene.name
