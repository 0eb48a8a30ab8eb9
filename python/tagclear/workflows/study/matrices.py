"""Defines the common regions of a study, and measures each library's signal in them."""

from dataclasses import dataclass

import numpy as np

from tagclear.core.coverage import average_track_by_region
from tagclear.core.genome import BIN_SIZE, Grid, Intervals, expand_ranges
from tagclear.core.runs import find_runs
from tagclear.io.store import Store
from tagclear.workflows.study.tasks.library_cache import read_cached_correction

MAX_REGION_BP = 5_000  # longer regions are split, because a domain of one mark can contain peaks of others


@dataclass
class RegionSignal:
    """The mean RPM of each library in each region.

    `raw` and `corrected` have the shape (libraries, regions). `background` has one value per library: its
    corrected RPM, summed over the bins outside its mark's peaks and divided by the number of all bins.
    """

    raw: np.ndarray
    corrected: np.ndarray
    background: np.ndarray


def split_into_windows(mask: np.ndarray, grid: Grid) -> Intervals:
    """Return the runs of True bins in `mask`, each split into equal windows of at most `MAX_REGION_BP`."""
    first_bins, stop_bins = find_runs(mask, grid.offsets)
    bin_counts = stop_bins - first_bins
    window_counts = -(-bin_counts * BIN_SIZE // MAX_REGION_BP)  # ceiling division
    window_indices, run_indices = expand_ranges(np.zeros_like(window_counts), window_counts)

    def compute_boundaries(indices: np.ndarray) -> np.ndarray:
        return first_bins[run_indices] + bin_counts[run_indices] * indices // window_counts[run_indices]

    return grid.make_run_intervals(compute_boundaries(window_indices), compute_boundaries(window_indices + 1))


def measure_regions(
    stores: list[Store], peak_masks: list[np.ndarray], grid: Grid, regions: Intervals
) -> RegionSignal:
    """Return the signal of each cached library in `regions`. `peak_masks` has one mask of bins per store."""
    shape = (len(stores), len(regions))
    signal = RegionSignal(np.zeros(shape), np.zeros(shape), np.zeros(len(stores)))
    for index, store in enumerate(stores):
        correction = read_cached_correction(store, grid)
        corrected_rpm = correction.corrected
        signal.raw[index] = average_track_by_region(correction.rpm, grid, regions)
        signal.corrected[index] = average_track_by_region(corrected_rpm, grid, regions)
        signal.background[index] = corrected_rpm.sum(where=~peak_masks[index], dtype=float) / len(grid)
    return signal
