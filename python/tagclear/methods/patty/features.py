"""Computes the feature matrix of each bin's window, for training and for nonlinear models."""

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.core.model import STEP_SIZE, STEPS_PER_WINDOW, WINDOW_SIZE
from tagclear.core.reads import Reads, Signal
from tagclear.methods.patty.pileup import FLANK
from tagclear.runtime.jit import compile_kernel


@compile_kernel
def _add_step_coverage(
    start: np.ndarray, end: np.ndarray, value: np.ndarray, window_starts: np.ndarray, features: np.ndarray
) -> None:
    """Add the intervals' mean coverage of each step to `features`, which has the shape (window, step).

    `start`, `end` and `window_starts` must each be ascending.
    """
    first_row = np.searchsorted(end, np.int32(window_starts[0])) if len(window_starts) else 0
    for window in range(len(window_starts)):
        window_start = window_starts[window]
        while first_row < len(start) and end[first_row] <= window_start:
            first_row += 1
        row = first_row
        while row < len(start) and start[row] < window_start + WINDOW_SIZE:
            relative_start = max(start[row] - window_start, 0)
            relative_end = min(end[row] - window_start, WINDOW_SIZE)
            for step in range(relative_start // STEP_SIZE, (relative_end + STEP_SIZE - 1) // STEP_SIZE):
                overlap = min(relative_end, step * STEP_SIZE + STEP_SIZE) - max(
                    relative_start, step * STEP_SIZE
                )
                features[window, step] += value[row] * overlap / STEP_SIZE
            row += 1


class WindowFeatureExtractor:
    """Computes window features from the reads or the signal of one chromosome, multiplied by `scale`."""

    def __init__(self, intervals: Reads | Signal, chromosome_size: int, scale: float = 1.0) -> None:
        self._scale = np.float32(scale)
        self._layers = list(intervals.iter_coverage_layers(chromosome_size))

    def compute_features(self, bins: np.ndarray) -> np.ndarray:
        """Return the mean coverage in the windows of the ascending `bins`, with the shape (bin, step)."""
        features = np.zeros((len(bins), STEPS_PER_WINDOW), np.float32)
        window_starts = bins.astype(np.int64) * BIN_SIZE - FLANK
        for start, end, value in self._layers:
            _add_step_coverage(start, end, value, window_starts, features)
        features *= self._scale
        return features
