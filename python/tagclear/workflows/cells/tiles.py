"""Selects the tiles on which PATTY's scores of single cells are computed."""

import numpy as np
from scipy.sparse import csr_matrix

from tagclear.core.genome import Intervals
from tagclear.core.quantiles import flag_largest_values
from tagclear.core.reads import Reads
from tagclear.methods.clustering.blocks import Blocks, stack_into_blocks
from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS
from tagclear.workflows.cells.counts import count_tiles
from tagclear.workflows.cells.reads import CellReads, ChromosomeFunction, WeightFunction

SCORE_TILE_WIDTH = DEFAULT_PARAMETERS.score_tile_width
SCORE_TILE_COUNT = DEFAULT_PARAMETERS.score_tile_count
MIN_TILE_TOTAL = 1e-30  # keeps the logarithm finite

# The indices of one chromosome's non-empty tiles, and one statistic per tile.
type TileStatistics = tuple[np.ndarray, np.ndarray]


def select_variable_tiles(cell_reads: CellReads) -> Intervals:
    """Return the tiles whose raw counts have the highest variance across cells."""

    def compute_statistics(chrom: int, reads: Reads, chrom_size: int) -> TileStatistics:
        tile_indices, counts = count_tiles(reads.start, reads.cell, SCORE_TILE_WIDTH, cell_reads.cell_count)
        return tile_indices, _compute_variances(counts)

    return _select_top_tiles(cell_reads, compute_statistics)


def select_differential_tiles(
    cell_reads: CellReads, compute_weights: WeightFunction, clusters: np.ndarray, signal_depths: np.ndarray
) -> Intervals:
    """Return the tiles whose counts have the highest deviance between `clusters`.

    Only reads whose weight rounds to 1 are counted. Under the null model, a cluster's count is proportional
    to the sum of its cells' `signal_depths`.
    """
    proportions = np.bincount(clusters, signal_depths) / signal_depths.sum()

    def compute_statistics(chrom: int, reads: Reads, chrom_size: int) -> TileStatistics:
        weights = compute_weights(chrom, reads, chrom_size).round()
        tile_indices, counts = count_tiles(
            reads.start, clusters.take(reads.cell), SCORE_TILE_WIDTH, len(proportions), weights
        )
        return tile_indices, _compute_deviances(counts, proportions)

    return _select_top_tiles(cell_reads, compute_statistics)


def count_in_tiles(cell_reads: CellReads, tiles: Intervals) -> Blocks:
    """Return the raw counts (tile, cell) in the selected `tiles`."""

    def count_chromosome(chrom: int, reads: Reads, chrom_size: int) -> csr_matrix:
        tile_indices, counts = count_tiles(reads.start, reads.cell, SCORE_TILE_WIDTH, cell_reads.cell_count)
        selected_indices = tiles.start[tiles.get_chrom_rows(chrom)] // SCORE_TILE_WIDTH
        return counts[np.isin(tile_indices, selected_indices)]

    return stack_into_blocks(cell_reads.map_chromosomes(count_chromosome))


def _select_top_tiles(
    cell_reads: CellReads, compute_statistics: ChromosomeFunction[TileStatistics]
) -> Intervals:
    """Return the `SCORE_TILE_COUNT` tiles of the genome with the highest statistics."""

    def select_candidates(chrom: int, reads: Reads, chrom_size: int) -> tuple[np.ndarray, ...]:
        tile_indices, statistics = compute_statistics(chrom, reads, chrom_size)
        is_candidate = flag_largest_values(statistics, SCORE_TILE_COUNT)
        starts = tile_indices[is_candidate].astype(np.int64) * SCORE_TILE_WIDTH
        return np.full(len(starts), chrom), starts, statistics[is_candidate]

    candidates = cell_reads.map_chromosomes(select_candidates)
    chroms, starts, statistics = map(np.concatenate, zip(*candidates, strict=True))
    return Intervals(chroms, starts, starts + SCORE_TILE_WIDTH)[
        flag_largest_values(statistics, SCORE_TILE_COUNT)
    ]


def _sum_rows(counts: csr_matrix, values: np.ndarray) -> np.ndarray:
    """Return the row sums of `values`, which has one value per stored entry of `counts`."""
    return csr_matrix((values, counts.indices, counts.indptr), counts.shape) @ np.ones(counts.shape[1])


def _compute_variances(counts: csr_matrix) -> np.ndarray:
    """Return the variance of each row of `counts`."""
    column_count = counts.shape[1]
    means = _sum_rows(counts, counts.data) / column_count
    return _sum_rows(counts, counts.data**2) / column_count - means**2


def _compute_deviances(counts: csr_matrix, proportions: np.ndarray) -> np.ndarray:
    """Return half the deviance of each row of `counts` from a multinomial with `proportions`."""
    totals = np.maximum(_sum_rows(counts, counts.data), MIN_TILE_TOTAL)
    terms = counts.data * np.log(counts.data / proportions[counts.indices])
    return _sum_rows(counts, terms) - totals * np.log(totals)
