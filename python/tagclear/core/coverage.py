"""Mean coverage and read counts over arbitrary regions."""

import numpy as np

from tagclear.core.genome import BIN_SIZE, Grid, Intervals
from tagclear.core.reads import Reads, Signal
from tagclear.runtime.jit import compile_kernel


@compile_kernel
def _integrate_layer(
    start: np.ndarray, end: np.ndarray, value: np.ndarray, region_starts: np.ndarray, region_ends: np.ndarray
) -> np.ndarray:
    """Return, for each region, the sum of `value` times the overlap in bp over all intervals.

    The intervals must be sorted by both `start` and `end`, and the regions by `region_starts`.
    """
    totals = np.zeros(len(region_starts))
    first_row = 0
    for region in range(len(region_starts)):
        region_start = region_starts[region]
        region_end = region_ends[region]
        while first_row < len(start) and end[first_row] <= region_start:
            first_row += 1
        row = first_row
        while row < len(start) and start[row] < region_end:
            totals[region] += value[row] * (min(end[row], region_end) - max(start[row], region_start))
            row += 1
    return totals


def compute_mean_coverage(
    rows: Reads | Signal, chrom_size: int, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Return the mean coverage of `rows` in each region of one chromosome of `chrom_size` bp.

    The regions must be sorted by `start`. Bases without coverage count as zero.
    """
    region_starts = start.astype(np.int64)
    region_ends = end.astype(np.int64)
    layer_totals = (
        _integrate_layer(*layer, region_starts, region_ends)
        for layer in rows.iter_coverage_layers(chrom_size)
    )
    return sum(layer_totals) / (region_ends - region_starts)


def count_read_centres(reads: Reads, chrom_size: int, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the number of `reads` whose centre lies in each region of one chromosome of `chrom_size` bp."""
    centres = np.sort(reads.compute_centres(chrom_size), kind="stable")
    first, stop = np.searchsorted(centres.astype(np.int64), [start, end])
    return np.asarray(stop - first)


def average_track_by_region(values: np.ndarray, grid: Grid, regions: Intervals) -> np.ndarray:
    """Return the per-base mean of a track in each of `regions`. `values` has one entry per bin of `grid`.

    Bases outside the genome count as zero.
    """
    start = regions.start.astype(np.int64)
    end = regions.end.astype(np.int64)
    clipped_end = np.where(regions.chrom >= 0, np.minimum(end, grid.genome.sizes[regions.chrom]), 0)
    return _integrate_bins(values, grid.offsets[regions.chrom], start, clipped_end) / (end - start)


@compile_kernel
def _integrate_bins(
    values: np.ndarray, offsets: np.ndarray, start: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Return, for each region, the sum of the per-bin `values` times the overlap in bp.

    `offsets` holds the index of the first bin of each region's chromosome.
    """
    totals = np.zeros(len(start))
    for region in np.flatnonzero(start < end):
        for bin_index in range(max(start[region], 0) // BIN_SIZE, -(-end[region] // BIN_SIZE)):
            overlap = min(bin_index * BIN_SIZE + BIN_SIZE, end[region]) - max(
                bin_index * BIN_SIZE, start[region]
            )
            totals[region] += np.float64(values[offsets[region] + bin_index]) * overlap
    return totals
