"""Segments each domain into runs of adjacent windows with a common log fold change."""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Intervals
from tagclear.runtime.jit import compile_kernel

MAX_BLOCK_WINDOWS = 400  # longer domains are split into blocks, since the search is quadratic in the length
SEGMENT_PENALTY = 5.0  # the χ² that a breakpoint must gain, in addition to 2 log(window count)
CHI_SQUARE_MEDIAN = 0.455  # with one degree of freedom


class DomainSegments(NamedTuple):
    """A partition of sorted windows into segments.

    `first_rows` is the index of each segment's first window. `multiplicity_factors` is the number of
    similar segments that the search could have selected, by which the segment's p-value is multiplied.
    """

    first_rows: np.ndarray
    multiplicity_factors: np.ndarray

    def sum_windows(self, values: np.ndarray) -> np.ndarray:
        """Return `values` (..., window) summed within segments, with the shape (..., segment)."""
        return np.add.reduceat(values, self.first_rows, axis=-1)

    def merge_windows(self, windows: Intervals) -> Intervals:
        """Return one interval per segment, from the start of its first window to the end of its last."""
        last_rows = np.append(self.first_rows[1:], len(windows)) - 1
        return Intervals(
            windows.chrom[self.first_rows], windows.start[self.first_rows], windows.end[last_rows]
        )


def find_segments(windows: Intervals, log_fold_change: np.ndarray, variance: np.ndarray) -> DomainSegments:
    """Return the penalized least-squares segmentation of `log_fold_change`, which has one value per window.

    `windows` must be sorted, and adjacent ones form a domain. `variance` is scaled up if adjacent windows
    differ more than it predicts.
    """
    is_adjacent = (windows.chrom[1:] == windows.chrom[:-1]) & (windows.start[1:] == windows.end[:-1])
    inflation = _estimate_variance_inflation(log_fold_change, variance, is_adjacent)
    block_edges = _find_block_edges(is_adjacent)
    is_segment_start = _find_segment_starts(log_fold_change, 1 / (inflation * variance), block_edges)
    first_rows = np.flatnonzero(is_segment_start)
    return DomainSegments(first_rows, _compute_multiplicity_factors(first_rows, block_edges))


def _estimate_variance_inflation(
    log_fold_change: np.ndarray, variance: np.ndarray, is_adjacent: np.ndarray
) -> float:
    """Return the ratio of the observed to the expected squared difference of adjacent windows, at least 1."""
    chi_squares = np.diff(log_fold_change) ** 2 / (variance[1:] + variance[:-1])
    if not is_adjacent.any():
        return 1
    return max(np.median(chi_squares[is_adjacent]) / CHI_SQUARE_MEDIAN, 1)


def _find_block_edges(is_adjacent: np.ndarray) -> np.ndarray:
    """Return the first row of each block, followed by the window count.

    A block is a domain, or a part of it with at most `MAX_BLOCK_WINDOWS` windows. `is_adjacent` has one
    element per pair of consecutive windows.
    """
    is_domain_start = np.append(True, ~is_adjacent)
    rows = np.arange(len(is_domain_start))
    offsets_in_domain = rows - np.maximum.accumulate(rows * is_domain_start)
    return np.append(np.flatnonzero(offsets_in_domain % MAX_BLOCK_WINDOWS == 0), len(rows))


def _compute_multiplicity_factors(first_rows: np.ndarray, block_edges: np.ndarray) -> np.ndarray:
    """Return the approximate number of candidates from which each segment was selected.

    An entire block is selected independently of its fold change, so its factor is 1. A shorter segment is
    the best of about as many segments as fit in the block, at each doubling of the length.
    """
    block_indices = np.searchsorted(block_edges, first_rows, "right") - 1
    block_lengths = np.diff(block_edges)[block_indices]
    segment_lengths = np.diff(first_rows, append=block_edges[-1])
    candidate_counts = block_lengths / segment_lengths * (1 + np.log2(block_lengths))
    return np.where(segment_lengths < block_lengths, candidate_counts, 1)


@compile_kernel
def _find_segment_starts(values: np.ndarray, weights: np.ndarray, block_edges: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that start a segment, by dynamic programming within each block.

    The partition minimizes the weighted squared error of `values`, plus a penalty per segment.
    """
    is_start = np.zeros(len(values), np.bool_)
    # For each prefix of a block: the score of its best partition, and the start of the last segment in it.
    best_scores = np.zeros(MAX_BLOCK_WINDOWS + 1)
    last_starts = np.zeros(MAX_BLOCK_WINDOWS + 1)
    for block in range(len(block_edges) - 1):
        offset = block_edges[block]
        length = block_edges[block + 1] - offset
        for stop in range(1, length + 1):
            best_scores[stop] = -np.inf
            weighted_sum = 0.0
            weight_sum = 0.0
            for start in range(stop - 1, -1, -1):
                weighted_sum += weights[offset + start] * values[offset + start]
                weight_sum += weights[offset + start]
                score = best_scores[start] + weighted_sum**2 / weight_sum
                if score > best_scores[stop]:
                    best_scores[stop] = score
                    last_starts[stop] = start
            best_scores[stop] -= SEGMENT_PENALTY + 2 * np.log(length)
        position = length
        while position:
            position = int(last_starts[position])
            is_start[offset + position] = True
    return is_start
