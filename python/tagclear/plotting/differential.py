"""MA plots of differential regions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import NullFormatter

from tagclear.methods.differential.design import Contrast
from tagclear.methods.differential.statistics import SIGNIFICANCE_FDR
from tagclear.plotting.style import (
    BIAS_COLOR,
    CORRECTED_COLOR,
    RAW_COLOR,
    NotebookFigure,
    add_caption,
    add_legend,
    make_wrapped_panels,
    set_wrapped_title,
)

MAX_POINTS_PER_CATEGORY = 10_000  # in one panel; bounds the drawing time
# In points². The markers of a panel share a total area, so that dense panels get small markers.
TOTAL_MARKER_AREA = 3000
MARKER_AREA_RANGE = (1, 10)


def plot_changes(tables: Mapping[Contrast, pd.DataFrame]) -> NotebookFigure:
    """Return a figure with one MA plot for each contrast in `tables`."""
    panel_width = 3.0 if len(tables) > 2 else 4.2
    figure, axes = make_wrapped_panels(len(tables), width=panel_width, height=2.9)
    for panel, (contrast, table) in zip(axes, tables.items(), strict=True):
        _draw_ma_plot(panel, table)
        set_wrapped_title(panel, str(contrast))
    add_legend(figure, axes[0])
    add_caption(figure, f"Coloured at an FDR of {SIGNIFICANCE_FDR}. Unchanged regions should lie around 0.")
    return figure


def _draw_ma_plot(panel: Any, table: pd.DataFrame) -> None:
    """Draw the log2 fold change of each region in `table` against its mean corrected count."""
    is_significant = table.fdr <= SIGNIFICANCE_FDR
    categories = {
        "No clear change": (~is_significant, RAW_COLOR),
        "Up": (is_significant & (table.log2_fold_change > 0), BIAS_COLOR),
        "Down": (is_significant & (table.log2_fold_change < 0), CORRECTED_COLOR),
    }
    marker_area = np.clip(TOTAL_MARKER_AREA / len(table), *MARKER_AREA_RANGE)
    for label, (is_member, color) in categories.items():
        stride = 1 + is_member.sum() // MAX_POINTS_PER_CATEGORY
        regions = table[is_member].iloc[::stride]
        mean_count = (regions.condition_mean + regions.against_mean) / 2
        panel.scatter(
            mean_count + 1, regions.log2_fold_change, marker_area, color=color, linewidths=0, label=label
        )
    panel.axhline(0, color="black", linewidth=0.5)
    panel.set(xscale="log", xlim=(1, None), xlabel="Mean corrected count + 1", ylabel="log2 fold change")
    panel.xaxis.set_major_formatter("{x:,.0f}")
    panel.xaxis.set_minor_formatter(NullFormatter())
