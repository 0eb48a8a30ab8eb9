"""Computes the weighted sum of the coverage in each bin's window, directly from the reads.

The sum is linear in the reads: each read contributes to six bins, by amounts that depend only on its offset
within a bin. No coverage track or feature matrix is built.
"""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.core.model import STEP_SIZE, STEPS_PER_WINDOW, WINDOW_SIZE
from tagclear.core.reads import FORWARD, PAIRED, READ_LENGTH, REVERSE, Reads, Signal
from tagclear.runtime.jit import compile_kernel, int64

FLANK = (WINDOW_SIZE - BIN_SIZE) // 2  # the bases of a window on each side of its bin
_FLANK_BINS = FLANK // BIN_SIZE
_BINS_PER_READ = 6  # a read overlaps up to two bins, and the windows of `_FLANK_BINS` more on each side


class WindowWeights(NamedTuple):
    """A window's weights, precomputed for summing over intervals.

    Attributes
    ----------
    cumulative : ndarray
        The total weight of the window's first 0, 1, ..., `WINDOW_SIZE` bases.
    read_contributions : ndarray
        What one read adds to each bin, with the shape (offset of its start within a bin, `_BINS_PER_READ`).
    """

    cumulative: np.ndarray
    read_contributions: np.ndarray

    @classmethod
    def from_step_weights(cls, step_weights: np.ndarray) -> WindowWeights:
        """Return the tables for `step_weights`, which has one weight for each step's mean coverage."""
        cumulative = np.concatenate([[0.0], np.cumsum(np.repeat(step_weights / STEP_SIZE, STEP_SIZE))])
        # The start of the read relative to each window that it can overlap.
        read_starts = (
            np.arange(BIN_SIZE)[:, None] + FLANK + BIN_SIZE * (_FLANK_BINS - np.arange(_BINS_PER_READ))
        )
        weight_before_end = cumulative.take(read_starts + READ_LENGTH, mode="clip")
        weight_before_start = cumulative.take(read_starts, mode="clip")
        return cls(cumulative, weight_before_end - weight_before_start)


# With these weights, a window sum is the mean coverage of the central bin.
COVERAGE_WEIGHTS = WindowWeights.from_step_weights(
    np.pad(
        np.full(BIN_SIZE // STEP_SIZE, STEP_SIZE / BIN_SIZE), (STEPS_PER_WINDOW - BIN_SIZE // STEP_SIZE) // 2
    )
)


@compile_kernel
def compute_contribution(cumulative_weights: np.ndarray, start: int, end: int, bin_index: int) -> float:
    """Return what a coverage of 1 from `start` to `end` adds to the window sum of the bin `bin_index`."""
    window_start = bin_index * BIN_SIZE - FLANK
    relative_start = min(max(start - window_start, 0), WINDOW_SIZE)
    relative_end = min(max(end - window_start, 0), WINDOW_SIZE)
    return cumulative_weights[relative_end] - cumulative_weights[relative_start]


@compile_kernel
def _add_reads(
    start: np.ndarray,
    end: np.ndarray,
    strand: np.ndarray,
    chromosome_size: int,
    weights: WindowWeights,
    padded_sums: np.ndarray,
) -> None:
    """Add the reads to `padded_sums`, whose element `i` is the bin `i - _FLANK_BINS`.

    A read covers `READ_LENGTH` bases from its 5′ end. A fragment counts as half a read from each end.
    """
    cumulative_weights, read_contributions = weights
    for row in range(len(start)):
        read_weight = 0.5 if strand[row] == PAIRED else 1.0
        for direction in (FORWARD, REVERSE):
            if strand[row] == -direction:
                continue
            left = int64(start[row] if direction == FORWARD else end[row] - READ_LENGTH)
            if 0 <= left <= chromosome_size - READ_LENGTH:
                first_index = np.uint64(left) // np.uint64(BIN_SIZE)
                offset = np.uint64(left) % np.uint64(BIN_SIZE)
                for shift in range(_BINS_PER_READ):
                    padded_sums[first_index + np.uint64(shift)] += (
                        read_weight * read_contributions[offset, shift]
                    )
            else:  # the coverage outside the chromosome is zero
                right = min(left + READ_LENGTH, chromosome_size)
                left = max(left, 0)
                for index in range(left // BIN_SIZE, left // BIN_SIZE + _BINS_PER_READ):
                    contribution = compute_contribution(cumulative_weights, left, right, index - _FLANK_BINS)
                    padded_sums[index] += read_weight * contribution


@compile_kernel
def _add_signal(
    start: np.ndarray,
    end: np.ndarray,
    value: np.ndarray,
    cumulative_weights: np.ndarray,
    padded_sums: np.ndarray,
) -> None:
    """Add intervals with the coverage `value` to `padded_sums`, which is indexed as in `_add_reads`."""
    for row in range(len(start)):
        for index in range(start[row] // BIN_SIZE, end[row] // BIN_SIZE + 2 * _FLANK_BINS + 1):
            padded_sums[index] += value[row] * compute_contribution(
                cumulative_weights, int64(start[row]), int64(end[row]), index - _FLANK_BINS
            )


def compute_window_sums(
    intervals: Reads | Signal, chromosome_size: int, weights: WindowWeights
) -> np.ndarray:
    """Return, for each bin of a chromosome, the dot product of `weights` with its window's step coverage."""
    bin_count = -(-chromosome_size // BIN_SIZE)
    padded_sums = np.zeros(bin_count + _BINS_PER_READ)
    if isinstance(intervals, Signal):
        _add_signal(intervals.start, intervals.end, intervals.value, weights.cumulative, padded_sums)
    else:
        _add_reads(intervals.start, intervals.end, intervals.strand, chromosome_size, weights, padded_sums)
    return padded_sums[_FLANK_BINS : _FLANK_BINS + bin_count]


def compute_bin_coverage(intervals: Reads | Signal, chromosome_size: int) -> np.ndarray:
    """Return the mean coverage of each bin of a chromosome. A partial last bin uses its actual width."""
    means = compute_window_sums(intervals, chromosome_size, COVERAGE_WEIGHTS)
    last_bin_width = (chromosome_size - 1) % BIN_SIZE + 1
    means[-1] *= BIN_SIZE / last_bin_width
    return means


def find_covered_windows(bin_coverage: np.ndarray) -> np.ndarray:
    """Return a mask of the bins of one chromosome whose window contains any positive `bin_coverage`."""
    is_bin_covered = bin_coverage > 0
    is_window_covered = is_bin_covered.copy()
    for shift in range(1, _FLANK_BINS + 1):
        is_window_covered[shift:] |= is_bin_covered[:-shift]
        is_window_covered[:-shift] |= is_bin_covered[shift:]
    return is_window_covered


def select_reads_near_bins(reads: Reads, chromosome_size: int, bins: np.ndarray) -> Reads:
    """Return a small superset of the `reads` that overlap the windows of `bins` after extension."""
    is_near = np.zeros(chromosome_size // BIN_SIZE + 1, bool)
    is_near[bins] = True
    is_near = find_covered_windows(
        find_covered_windows(is_near)
    )  # dilated once for the window, and once for the read extension
    return reads.select_rows(is_near[reads.start // BIN_SIZE] | is_near[reads.end // BIN_SIZE])
