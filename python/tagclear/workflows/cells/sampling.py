"""Keeps each fragment with its probability of being signal, so that corrected counts remain integers."""

from dataclasses import dataclass

import numpy as np

from tagclear.core.reads import Reads
from tagclear.runtime.jit import compile_kernel, int64
from tagclear.workflows.cells.bias import MIN_MARKED_FRACTION, SIGNAL_FRACTION_GRID, TILE_WIDTH, CellBias

# The odd multipliers of a 64-bit xorshift-multiply hash. Changing them changes every corrected count.
FIRST_MULTIPLIER = 0x2545F4914F6CDD1D
SECOND_MULTIPLIER = 0x3C79AC492BA7B653
THIRD_MULTIPLIER = 0x1C69B3F74AC4AE35
UNIFORM_BITS = 24  # a uniform variate takes this many of the hash's high bits, which are the best mixed

ENRICHMENT_PSEUDOCOUNT = 1  # shrinks the enrichment of a tile with few fragments towards 1
MIN_GROUP_TOTAL = 1e-9  # prevents division by zero


@compile_kernel
def _hash_to_uniform(start: int, end: int, cell: int, seed: int) -> float:
    """Return a pseudo-random number in [0, 1) that depends only on the arguments, not on the reads' order."""
    key = (int64(start) << 31) ^ end
    key = key * FIRST_MULTIPLIER + cell + (seed << 32)
    key = (key ^ (key >> 29)) * SECOND_MULTIPLIER
    key = (key ^ (key >> 32)) * THIRD_MULTIPLIER
    high_bits = (key >> (64 - UNIFORM_BITS)) & ((1 << UNIFORM_BITS) - 1)
    return high_bits / (1 << UNIFORM_BITS)


@compile_kernel
def _draw_signal_mask(
    reads: Reads,
    grid_indices: np.ndarray,
    read_tiles: np.ndarray,
    odds_ratios: np.ndarray,
    cell_strata: np.ndarray,
    enrichment: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Return one Bernoulli draw per read, with its odds of signal multiplied by `enrichment`."""
    is_signal = np.empty(len(read_tiles), np.bool_)
    for read in range(len(read_tiles)):
        cell = reads.cell[read]
        fraction = SIGNAL_FRACTION_GRID[grid_indices[read]]
        signal_weight = fraction * enrichment[cell_strata[cell], read_tiles[read]]
        bias_weight = odds_ratios[cell] * (1 - fraction)
        uniform = _hash_to_uniform(reads.start[read], reads.end[read], cell, seed)
        is_signal[read] = uniform * (signal_weight + bias_weight) < signal_weight
    return is_signal


@dataclass(frozen=True)
class FragmentSampler:
    """Draws the fragments that correction keeps.

    A site may be marked in only some cell types, so a fragment's odds of signal are multiplied by its
    stratum's local enrichment for the mark. A stratum is one cluster within one ATAC group.

    `same_group` has the shape (stratum, stratum), and is 1 for two strata of one ATAC group.
    `signal_proportions` and `bias_proportions` have the shape (stratum, 1), and hold each stratum's
    proportion of its group's signal and bias.
    """

    bias: CellBias
    cell_strata: np.ndarray
    same_group: np.ndarray
    signal_proportions: np.ndarray
    bias_proportions: np.ndarray
    seed: int

    @classmethod
    def from_clusters(cls, bias: CellBias, clusters: np.ndarray, seed: int) -> FragmentSampler:
        """Return the sampler for cells with the labels `clusters`, which are numbered from 0."""
        cluster_count = clusters.max() + 1
        cell_keys = bias.reads.atac_groups * cluster_count + clusters
        stratum_keys, cell_strata = np.unique(cell_keys, return_inverse=True)
        stratum_groups = stratum_keys // cluster_count
        same_group = (stratum_groups[:, None] == stratum_groups).astype(np.float32)

        def compute_proportions(cell_fractions: np.ndarray) -> np.ndarray:
            totals = np.bincount(cell_strata, bias.reads.depths * cell_fractions)
            return (totals / np.maximum(same_group @ totals, MIN_GROUP_TOTAL))[:, None]

        signal_proportions = compute_proportions(1 - bias.bias_fractions)
        bias_proportions = compute_proportions(bias.bias_fractions)
        return cls(bias, cell_strata, same_group, signal_proportions, bias_proportions, seed)

    def draw_signal_mask(self, chrom: int, reads: Reads, chrom_size: int) -> np.ndarray:
        """Return True for each of one chromosome's `reads` that is kept."""
        centres = reads.compute_centres(chrom_size)
        grid_indices = self.bias.bin_fractions.get_grid_indices(chrom, centres, reads.cell)
        read_tiles = centres // TILE_WIDTH
        tile_count = chrom_size // TILE_WIDTH + 1
        enrichment = self._compute_enrichment(reads.cell, read_tiles, grid_indices, tile_count)
        return _draw_signal_mask(
            reads, grid_indices, read_tiles, self.bias.odds_ratios, self.cell_strata, enrichment, self.seed
        )

    def _compute_enrichment(
        self, read_cells: np.ndarray, read_tiles: np.ndarray, grid_indices: np.ndarray, tile_count: int
    ) -> np.ndarray:
        """Return the ratio of observed to expected signal in marked bins, with the shape (stratum, tile).

        The observed signal is the stratum's count minus its proportion of the group's bias, and the expected
        signal is its proportion of the group's signal. For a broad mark, adjacent tiles have the weight 1/2.
        """
        stratum_count = len(self.same_group)
        flat_indices = self.cell_strata.take(read_cells) * tile_count + read_tiles

        def sum_marked_reads(grid_weights: np.ndarray) -> np.ndarray:
            marked_weights = grid_weights * (SIGNAL_FRACTION_GRID >= MIN_MARKED_FRACTION)
            sums = np.bincount(flat_indices, marked_weights.take(grid_indices), stratum_count * tile_count)
            sums = sums.reshape(stratum_count, tile_count)
            if not self.bias.is_broad:
                return sums
            padded = np.pad(sums, ((0, 0), (1, 1)))
            return sums + (padded[:, :-2] + padded[:, 2:]) / 2

        counts = sum_marked_reads(np.ones_like(SIGNAL_FRACTION_GRID))
        group_signal = self.same_group @ sum_marked_reads(SIGNAL_FRACTION_GRID)
        group_bias = self.same_group @ counts - group_signal
        observed = np.maximum(counts - self.bias_proportions * group_bias, 0)
        expected = self.signal_proportions * group_signal
        return (observed + ENRICHMENT_PSEUDOCOUNT) / (expected + ENRICHMENT_PSEUDOCOUNT)
