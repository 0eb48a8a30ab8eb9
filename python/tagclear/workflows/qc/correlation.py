"""Pearson's correlation of a signal track with accessibility."""

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.runtime.jit import compile_kernel

CORRELATION_WINDOW_BP = 1_000  # the resolution that the report states


def compute_atac_correlation(track: np.ndarray | None, atac: np.ndarray | None) -> float | None:
    """Return Pearson's r of two per-bin tracks in 1 kb windows, or None if either is absent or constant."""
    if track is None or atac is None:
        return None
    correlation = _correlate_window_sums(track, atac, CORRELATION_WINDOW_BP // BIN_SIZE)
    return correlation if np.isfinite(correlation) else None


@compile_kernel
def _correlate_window_sums(x_track: np.ndarray, y_track: np.ndarray, bins_per_window: int) -> float:
    """Return Pearson's r of the two tracks' sums over consecutive windows, in one pass with no allocation."""
    window_count = len(x_track) // bins_per_window
    sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    for window in range(window_count):
        x = y = 0.0
        for offset in range(bins_per_window):
            # Subtracting the first window makes the variance of a constant track exactly zero.
            x += x_track[window * bins_per_window + offset] - x_track[offset]
            y += y_track[window * bins_per_window + offset] - y_track[offset]
        sum_x += x
        sum_y += y
        sum_xx += x * x
        sum_yy += y * y
        sum_xy += x * y
    # Each of these is scaled by window_count², which cancels in the ratio.
    covariance = window_count * sum_xy - sum_x * sum_y
    x_variance = window_count * sum_xx - sum_x * sum_x
    y_variance = window_count * sum_yy - sum_y * sum_y
    return float(covariance / np.sqrt(x_variance * y_variance))
