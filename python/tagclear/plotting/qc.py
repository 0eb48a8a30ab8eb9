"""Quality-control figures: signal around sites, and fragment sizes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tagclear.plotting.style import (
    ACCESSIBILITY_COLOR,
    CORRECTED_COLOR,
    RAW_COLOR,
    add_caption,
    add_legend,
    escape_label,
    get_series_color,
    make_panel_grid,
)

BP_PER_KB = 1000
SATURATION_QUANTILE = 0.99  # of a heatmap's values, so that a few sites do not set its color scale
MIN_SATURATION = 1e-9  # keeps the color scale of an all-zero heatmap valid
SIZE_BIN_WIDTH = 10  # bp


class ProfileStyle(NamedTuple):
    """The title and colors of one track's column of panels."""

    title: str
    line_color: str
    colormap: str


PROFILE_STYLES = {
    "before": ProfileStyle("CUT&Tag", RAW_COLOR, "Greys"),
    "after": ProfileStyle("Corrected", CORRECTED_COLOR, "Blues"),
    "atac": ProfileStyle("Openness", ACCESSIBILITY_COLOR, "Oranges"),
}


def plot_profiles(
    libraries: Sequence[Mapping[str, np.ndarray]], title: str, positions: np.ndarray, radius: int
) -> Figure:
    """Return a figure with each library's mean profile above the libraries' mean heatmap, for each track.

    A library maps "profile_<track>" to an array (position,) and "heatmap_<track>" to an array (row,
    position), for tracks in `PROFILE_STYLES`. `positions` are in bp from the site, within ±`radius`.
    """
    tracks = [track for track in PROFILE_STYLES if any(f"profile_{track}" in curves for curves in libraries)]
    figure, axes = make_panel_grid(2, len(tracks), width=3.3, height=2.1, sharex=True, height_ratios=(1, 1.3))
    y_limits: dict[str, float] = {}
    saturations: dict[str, float] = {}
    for (line_panel, heatmap_panel), track in zip(axes.T, tracks, strict=True):
        style = PROFILE_STYLES[track]
        track_libraries = [curves for curves in libraries if f"profile_{track}" in curves]
        for curves in track_libraries:
            profile = curves[f"profile_{track}"]
            line_panel.plot(positions / BP_PER_KB, profile, color=style.line_color, linewidth=1.2)
        heatmap = _average_heatmaps([curves[f"heatmap_{track}"] for curves in track_libraries])
        y_limits[track] = line_panel.get_ylim()[1]
        saturations[track] = max(np.quantile(heatmap, SATURATION_QUANTILE), MIN_SATURATION)

        # The corrected track uses the scales of the raw track, so that the two are comparable.
        scale_track = "before" if track == "after" else track
        _draw_heatmap(heatmap_panel, heatmap, style.colormap, saturations[scale_track], radius)
        line_panel.set(title=style.title, ylim=(0, y_limits[scale_track]))
    axes[0, 0].set_ylabel("Mean RPM")
    axes[1, 0].set_ylabel("Sites, most open first" if "atac" in tracks else "Sites")
    figure.suptitle(escape_label(title))
    add_caption(
        figure,
        "A line is a library, and shades are RPM. A sharp rise at the sites is bias, so lower is better, "
        "unless the mark lies on open sites.",
    )
    return figure


def _average_heatmaps(heatmaps: list[np.ndarray]) -> np.ndarray:
    """Return the mean of the `heatmaps` with the first one's shape. The others are of different sites."""
    return np.mean([heatmap for heatmap in heatmaps if heatmap.shape == heatmaps[0].shape], axis=0)


def _draw_heatmap(panel: Any, heatmap: np.ndarray, colormap: str, saturation: float, radius: int) -> None:
    """Draw `heatmap` across ±`radius` bp, with a color bar from 0 to `saturation`."""
    image = panel.imshow(
        heatmap,
        cmap=colormap,
        vmin=0,
        vmax=saturation,
        aspect="auto",
        interpolation="nearest",
        extent=(-radius / BP_PER_KB, radius / BP_PER_KB, 0, 1),
    )
    colorbar = panel.figure.colorbar(image, ax=panel, aspect=25, pad=0.02)
    colorbar.ax.tick_params(labelsize=7)
    panel.set(xlabel="kb from site", yticks=[])


def plot_fragment_sizes(histograms_by_mark: Mapping[str, list[np.ndarray]]) -> Figure:
    """Return a figure of each library's fragment size distribution, colored by mark.

    A histogram has one count per length in bp. Its last element counts all longer fragments.
    """
    figure, axes = make_panel_grid(1, 1, width=6, height=2.6)
    panel = axes[0, 0]
    for mark_index, (mark, histograms) in enumerate(histograms_by_mark.items()):
        for library_index, histogram in enumerate(histograms):
            binned_counts = histogram[:-1].reshape(-1, SIZE_BIN_WIDTH).sum(axis=1)
            fractions = binned_counts / max(histogram.sum(), 1)
            bin_centers = SIZE_BIN_WIDTH * np.arange(len(fractions)) + SIZE_BIN_WIDTH // 2
            label = escape_label(mark) if library_index == 0 else None
            panel.plot(
                bin_centers, 100 * fractions, color=get_series_color(mark_index), linewidth=1, label=label
            )
    panel.set(xlabel="Fragment size, bp", ylabel="% of fragments")
    add_legend(figure, panel)
    add_caption(
        figure, "A line is a library. Clear humps at whole nucleosomes, about 180 bp apart, are better."
    )
    return figure
