"""The local background rate of a library, which is constant within each tile of consecutive bins."""

from typing import NamedTuple

import numpy as np

from tagclear.runtime.jit import compile_kernel

BINS_PER_TILE = 10  # the resolution of the background, in bins


class Background(NamedTuple):
    """The background of a library. `rates` holds the expected reads per bin for each tile of the grid."""

    rates: np.ndarray

    def get_bin_rates(self, bins: np.ndarray) -> np.ndarray:
        """Return the expected read count of each of the bin indices `bins`."""
        return self.rates[bins // BINS_PER_TILE]

    def sum_expected_counts(self, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the expected read count of each half-open bin range [`first`, `stop`)."""
        return _integrate_rates(self.rates, first, stop)


@compile_kernel
def _integrate_rates(rates: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    expected_counts = np.zeros(len(first))
    for run in range(len(first)):
        for tile in range(first[run] // BINS_PER_TILE, (stop[run] - 1) // BINS_PER_TILE + 1):
            tile_start = tile * BINS_PER_TILE
            overlap_bins = min(stop[run], tile_start + BINS_PER_TILE) - max(first[run], tile_start)
            expected_counts[run] += rates[tile] * overlap_bins
    return expected_counts


@compile_kernel
def sum_counts_by_tile(counts: np.ndarray) -> np.ndarray:
    """Return the float32 sum of the per-bin `counts` in each tile. The last tile may be partial."""
    tile_counts = np.zeros(-(-len(counts) // BINS_PER_TILE), np.float32)
    for tile in range(len(tile_counts)):
        for bin_index in range(tile * BINS_PER_TILE, min(tile * BINS_PER_TILE + BINS_PER_TILE, len(counts))):
            tile_counts[tile] += counts[bin_index]
    return tile_counts
