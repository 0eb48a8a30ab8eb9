"""Classifies tiles as unmappable, background or enriched, and sums them by block."""

from typing import NamedTuple

import numpy as np

from tagclear.core.background import sum_counts_by_tile
from tagclear.methods.peaks.parameters import BackgroundParameters
from tagclear.methods.peaks.segments import decode_viterbi_path
from tagclear.runtime.jit import compile_kernel

BLOCK = 25  # tiles per block


class BlockSums(NamedTuple):
    """Sums over the mappable tiles of each block.

    The read and tile counts are split by state. `squared_residuals` is the sum of (reads − background rate)²
    over the tiles in the background state.
    """

    background_reads: np.ndarray
    background_tiles: np.ndarray
    enriched_reads: np.ndarray
    enriched_tiles: np.ndarray
    squared_residuals: np.ndarray

    @property
    def reads(self) -> np.ndarray:
        return self.background_reads + self.enriched_reads

    @property
    def tiles(self) -> np.ndarray:
        return self.background_tiles + self.enriched_tiles


class Tiles(NamedTuple):
    """A library's reads, summed by tile.

    `gap_lengths` holds the length in tiles of the empty run that contains each tile, or 0 for a tile with
    reads. `mean_reads` is the mean reads per tile outside assembly gaps.
    """

    reads: np.ndarray
    gap_lengths: np.ndarray
    mean_reads: float

    @classmethod
    def from_counts(cls, counts: np.ndarray, parameters: BackgroundParameters) -> Tiles:
        """Return the tiles of `counts` (reads per bin)."""
        reads = sum_counts_by_tile(counts)
        gap_lengths = _compute_gap_lengths(reads)
        return cls(
            reads,
            gap_lengths,
            float(reads.sum(dtype=float) / np.count_nonzero(gap_lengths < parameters.assembly_gap_tiles)),
        )

    def classify(self, rates: np.ndarray, parameters: BackgroundParameters) -> BlockSums:
        """Return the block sums by state, given each block's background `rates` in reads per tile."""
        folds = np.maximum(
            parameters.min_rate_to_mean * self.mean_reads / rates, parameters.min_enriched_fold
        )
        return BlockSums(
            *_sum_states(self, rates, folds, parameters.switch_penalty, parameters.max_gap_reads)
        )


@compile_kernel
def _compute_gap_lengths(reads: np.ndarray) -> np.ndarray:
    """Return the length of the empty run that contains each tile, in tiles, or 0 for a tile with reads."""
    lengths = np.empty(len(reads), np.float32)
    length = np.float32(0)
    for tile in range(len(reads)):
        length = (length + np.float32(1)) * (reads[tile] == 0)
        lengths[tile] = length
    for tile in range(len(reads) - 2, -1, -1):
        lengths[tile] = max(lengths[tile], lengths[tile + 1]) * (reads[tile] == 0)
    return lengths


@compile_kernel
def _sum_states(
    tiles: Tiles, rates: np.ndarray, folds: np.ndarray, penalty: float, max_gap_reads: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Segment `tiles` with a two-state Poisson hidden Markov model, and return the fields of `BlockSums`.

    In each block, the background state has `rates` reads per tile, and the enriched state `folds` times as
    many. An empty run whose expected reads exceed `max_gap_reads` is unmappable, and is excluded from the
    sums.
    """
    reads, gap_lengths, _ = tiles
    log_likelihood_ratios = np.empty(len(reads), np.float32)
    for block in range(len(rates)):
        read_weight = np.log(folds[block])
        for tile in range(block * BLOCK, min((block + 1) * BLOCK, len(reads))):
            log_likelihood_ratios[tile] = read_weight * reads[tile] - (folds[block] - 1) * rates[block]
    is_enriched = decode_viterbi_path(log_likelihood_ratios, np.array([0, len(reads)]), penalty)
    read_sums = np.zeros((2, len(rates)))
    tile_counts = np.zeros((2, len(rates)))
    squared_residuals = np.zeros(len(rates))
    for block in range(len(rates)):
        for tile in range(block * BLOCK, min((block + 1) * BLOCK, len(reads))):
            if gap_lengths[tile] * rates[block] <= max_gap_reads:
                state = int(is_enriched[tile])
                read_sums[state, block] += reads[tile]
                tile_counts[state, block] += 1
                squared_residuals[block] += (1 - state) * (reads[tile] - rates[block]) ** 2
    return read_sums[0], tile_counts[0], read_sums[1], tile_counts[1], squared_residuals
