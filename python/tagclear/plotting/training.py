"""Figures that compare models, and show the weights of a linear model."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from tagclear.core.model import STEP_SIZE, STEPS_PER_WINDOW, WINDOW_SIZE
from tagclear.plotting.style import (
    CORRECTED_COLOR,
    add_caption,
    escape_label,
    get_series_color,
    make_panel_grid,
)


def plot_roc_curves(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Plot `curves`, which maps each model's name to its false and true positive rates."""
    figure, axes = make_panel_grid(1, 1, width=6.5, height=3.6)
    panel = axes[0, 0]
    for index, (name, (false_positive_rate, true_positive_rate)) in enumerate(curves.items()):
        panel.plot(
            false_positive_rate, true_positive_rate, color=get_series_color(index), linewidth=1.2, label=name
        )
    panel.set(xlabel="Share of false bins accepted", ylabel="Share of true bins accepted")
    panel.legend(frameon=False, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    add_caption(figure, "Nearer the top left is better.")
    return figure


def plot_weights(weights: Mapping[str, np.ndarray]) -> Figure:
    """Plot each channel's `weights`, one per step, against the offset from the bin's centre."""
    figure, axes = make_panel_grid(1, len(weights), height=2.4)
    offsets = np.arange(STEPS_PER_WINDOW) * STEP_SIZE - (WINDOW_SIZE - STEP_SIZE) / 2
    for panel, (channel, channel_weights) in zip(axes[0], weights.items(), strict=True):
        panel.axhline(0, color="black", linewidth=0.5)
        panel.plot(offsets, channel_weights, color=CORRECTED_COLOR)
        panel.set(title=channel, xlabel="bp from the bin's centre", ylabel="Weight")
    add_caption(figure, "Above 0, coverage there counts for true signal; below 0, for bias.")
    return figure


def plot_correlation_bars(correlations: Mapping[str, Mapping[str, float]]) -> Figure:
    """Plot `correlations`, with a panel per outer key and a horizontal bar per inner key."""
    figure, axes = make_panel_grid(1, len(correlations), width=4, height=2.4, sharey=True)
    for panel, (title, correlation_by_signal) in zip(axes[0], correlations.items(), strict=True):
        labels = [escape_label(signal_name) for signal_name in correlation_by_signal]
        values = list(correlation_by_signal.values())
        panel.barh(labels[::-1], values[::-1], color=CORRECTED_COLOR)  # barh draws from the bottom up
        panel.axvline(0, color="black", linewidth=0.5)
        panel.set(title=title, xlabel="Pearson's r")
    add_caption(
        figure,
        "Lower is better with the opposing mark. With expression, lower is better for a repressive mark, "
        "and higher for an active one.",
    )
    return figure
