"""Cumulative distributions of each mark's signal across samples."""

from collections.abc import Mapping

import numpy as np

from tagclear.core.matrix import Matrix
from tagclear.plotting.style import (
    NotebookFigure,
    add_caption,
    add_legend,
    escape_label,
    get_series_color,
    make_wrapped_panels,
)

# The maximum is excluded, since one outlier would set the range of the x axis.
QUANTILE_LEVELS = np.linspace(0, 0.999, 200)


def plot_quantiles(matrices: Mapping[str, Matrix]) -> NotebookFigure:
    """Return a figure with one panel per mark of the first matrix, and one line per matrix with that mark."""
    marks = next(iter(matrices.values())).marks
    figure, axes = make_wrapped_panels(len(marks), width=3.3, height=2.7)
    for panel, mark in zip(axes, marks, strict=True):
        for index, (name, matrix) in enumerate(matrices.items()):
            mark_keys = [matrix_mark.casefold() for matrix_mark in matrix.marks]
            if mark.casefold() not in mark_keys:
                continue
            values = matrix.values[mark_keys.index(mark.casefold())]
            quantiles = np.quantile(values, QUANTILE_LEVELS)
            panel.plot(
                quantiles, 100 * QUANTILE_LEVELS, color=get_series_color(index), label=escape_label(name)
            )
        panel.set(title=escape_label(mark), xlabel="Signal", ylabel="% of regions at or below")
    add_legend(figure, axes[0])
    if len(matrices) > 1:
        add_caption(figure, "Closer lines of replicates are better.")
    return figure
