"""Builds the factored matrix of PATTY's scores from the cells' reads."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, vstack

from tagclear.core.genome import Intervals
from tagclear.core.model import Model
from tagclear.core.reads import Reads
from tagclear.methods.clustering.metacells import Scorer, make_pooling_matrix
from tagclear.methods.patty.cell_sums import compute_cell_window_sums
from tagclear.methods.patty.pileup import WindowWeights
from tagclear.preprocessing.pileup import DepthScale
from tagclear.preprocessing.reads.filtering import compute_allowed_mask
from tagclear.workflows.cells.reads import CellReads


@dataclass(frozen=True)
class ScoringInputs:
    """The inputs of PATTY's scores.

    `scale` is that of all cells pooled, and `atac_terms` holds each ATAC group's term of the logit per bin.
    """

    reads: CellReads
    model: Model
    scale: DepthScale
    atac_terms: list[np.ndarray]

    def make_scorer(self, bin_indices: np.ndarray, neighbors: np.ndarray) -> Scorer:
        """Return the scorer of the bins `bin_indices`, with each cell pooled with its `neighbors`."""
        reads = self.reads
        scaled_depths = reads.depths / (self.scale.compute_feature_factor(self.model) * reads.pool.depth)
        baselines = np.array([term[bin_indices] for term in self.atac_terms])
        baselines = baselines + np.float32(self.model.intercept)
        sums = compute_weighted_coverage(
            reads, bin_indices, WindowWeights.from_step_weights(self.model.weights["cuttag"])
        )
        return Scorer(make_pooling_matrix(neighbors, scaled_depths), sums, baselines, reads.atac_groups)


def find_scored_bins(regions: Intervals, reads: CellReads) -> np.ndarray:
    """Return the indices of the bins that overlap `regions` and are not blacklisted."""
    return np.flatnonzero(reads.grid.make_overlap_mask(regions) & compute_allowed_mask(reads.pool))


def compute_weighted_coverage(
    cell_reads: CellReads, bin_indices: np.ndarray, weights: WindowWeights
) -> csr_matrix:
    """Return each cell's coverage around the sorted `bin_indices`, summed with `weights`, as (cell, bin)."""
    cell_count = cell_reads.cell_count
    chrom_offsets = cell_reads.grid.offsets
    boundaries = np.searchsorted(bin_indices, chrom_offsets)
    bins_per_chrom = np.diff(boundaries)

    def sum_chromosome(chrom: int, reads: Reads, chrom_size: int) -> csr_matrix:
        chrom_bins = bin_indices[boundaries[chrom] : boundaries[chrom + 1]] - chrom_offsets[chrom]
        return compute_cell_window_sums(reads, chrom_size, weights, chrom_bins, cell_count)

    sums_by_chrom = dict(zip(cell_reads.pool.chroms, cell_reads.map_chromosomes(sum_chromosome), strict=True))
    blocks = []
    for chrom in np.flatnonzero(bins_per_chrom).tolist():
        if chrom in sums_by_chrom:
            blocks.append(sums_by_chrom.pop(chrom))
        else:
            blocks.append(csr_matrix((bins_per_chrom[chrom], cell_count), dtype=np.float32))
    sums = vstack(blocks, format="csr")
    blocks.clear()  # releases one copy before the transpose allocates another
    return sums.T.tocsr()
