"""Figures that compare samples and marks before and after normalization."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tagclear.plotting.style import (
    CORRECTED_COLOR,
    add_caption,
    add_legend,
    escape_label,
    get_series_color,
    make_wrapped_panels,
    set_wrapped_title,
)

MAX_ANNOTATED_MARKS = 7  # with more marks, the numbers do not fit in the heatmap's cells
DARK_CELL_CORRELATION = 0.6  # above this magnitude, a cell's colour requires white text
MAX_LABEL_CHARACTERS = 250  # of all sample names together; more would obscure the points


def plot_correlations(matrices: Mapping[str, np.ndarray], marks: list[str]) -> Figure:
    """Return one heatmap for each of `matrices`, which maps a title to (mark, mark) correlations."""
    figure, axes = make_wrapped_panels(len(matrices), width=3.0, height=2.8)
    for panel, (title, correlations) in zip(axes, matrices.items(), strict=True):
        image = panel.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1)
        set_wrapped_title(panel, title)
        panel.set_xticks(range(len(marks)), map(escape_label, marks), rotation=45, ha="right")
        panel.set_yticks(range(len(marks)), map(escape_label, marks))
        if len(marks) <= MAX_ANNOTATED_MARKS:
            _annotate_cells(panel, correlations)
    figure.colorbar(image, ax=axes, shrink=0.7, label="Pearson's r")
    add_caption(figure, "Samples of one kind should have like panels.")
    return figure


def _annotate_cells(panel: Axes, correlations: np.ndarray) -> None:
    """Write each of `correlations` in its cell of the heatmap in `panel`."""
    for (row, column), value in np.ndenumerate(correlations):
        text_colour = "white" if abs(value) > DARK_CELL_CORRELATION else "black"
        panel.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=7, color=text_colour)


def plot_samples(
    components: Mapping[str, tuple[np.ndarray, np.ndarray]], names: list[str], groups: list[str]
) -> Figure:
    """Return scatter plots of the samples' first two principal components, coloured by `groups`.

    `components` maps each panel's title to the coordinates (sample, 2) and the fraction of the variance that
    each component explains.
    """
    figure, axes = make_wrapped_panels(len(components), width=4.2, height=3.2)
    has_labels = sum(map(len, names)) <= MAX_LABEL_CHARACTERS
    for panel, (title, (points, variance_fractions)) in zip(axes, components.items(), strict=True):
        for index, group in enumerate(dict.fromkeys(groups)):
            group_points = points[np.array(groups) == group]
            panel.scatter(*group_points.T, color=get_series_color(index), label=escape_label(group))
        if has_labels:
            for name, point in zip(names, points, strict=False):
                panel.annotate(
                    escape_label(name), point, fontsize=7, xytext=(3, 3), textcoords="offset points"
                )
        panel.set(
            title=title,
            xlabel=f"PC 1 ({variance_fractions[0]:.0%})",
            ylabel=f"PC 2 ({variance_fractions[1]:.0%})",
        )
        panel.margins(0.2)
    if any(groups):
        add_legend(figure, panel)
    add_caption(figure, "A point is a sample. Replicates that lie closer together are better.")
    return figure


def plot_measure_distributions(values: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """Return box plots of `values[measure][method]`, with one panel per measure and one box per method."""
    figure, axes = make_wrapped_panels(len(values), width=3.3, height=3.0)
    for panel, (title, values_by_method) in zip(axes, values.items(), strict=True):
        panel.boxplot(
            list(values_by_method.values()),
            showfliers=False,
            medianprops={"color": CORRECTED_COLOR, "linewidth": 2},
        )
        positions = range(1, len(values_by_method) + 1)
        panel.set_xticks(positions, map(escape_label, values_by_method), rotation=45, ha="right")
        panel.set_title(title, fontsize=9)
    add_caption(figure, "A box spans the middle half of the samples or pairs, and its line is their median.")
    return figure
