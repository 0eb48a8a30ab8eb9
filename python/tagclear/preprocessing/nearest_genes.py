"""Finds the gene nearest to each region."""

from typing import Any

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.io.tables.genes import Genes

POSITION_BITS = 32  # a sort key has the chromosome's index in its high bits, and the position in these


def find_nearest_genes(genes: Genes, genome: Genome, regions: Intervals) -> dict[str, Any]:
    """Return the table columns `gene` and `gene_distance` for `regions`.

    `gene` is the gene whose TSS is nearest to the region's midpoint; of two equidistant TSSs, the lower
    coordinate is chosen. `gene_distance` is the distance in bp from that TSS to the region, or 0 inside it.
    Both are empty on a chromosome without genes.
    """
    import pandas as pd

    gene_indices, has_gene = _find_nearest_tss(genes, genome, regions)
    tss = genes.tss[gene_indices]
    distance = np.maximum(regions.start - tss, tss + 1 - regions.end)
    distance = np.maximum(distance, 0)
    names = np.array(genes.names, object)[gene_indices]
    return {
        "gene": np.where(has_gene, names, ""),
        "gene_distance": pd.arrays.IntegerArray(distance.astype(np.int64), ~has_gene),
    }


def _find_nearest_tss(genes: Genes, genome: Genome, regions: Intervals) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each region's nearest gene, and a mask of the regions for which it is valid.

    A binary search is used because importing bioframe takes longer than annotating a small result.
    """
    gene_chroms = genes.bodies.require_genome_intervals(genome).chrom.astype(np.int64)
    tss_keys = gene_chroms << POSITION_BITS | genes.tss
    region_chroms = regions.chrom.astype(np.int64)
    midpoints = (regions.start.astype(np.int64) + regions.end) // 2
    midpoint_keys = region_chroms << POSITION_BITS | midpoints

    order = np.argsort(tss_keys, kind="stable")
    next_ranks = np.searchsorted(tss_keys[order], midpoint_keys)
    neighbors = order.take([next_ranks - 1, next_ranks], mode="clip")  # shape (2, region)
    neighbor_keys = tss_keys[neighbors]
    is_same_chrom = (neighbor_keys >> POSITION_BITS == region_chroms) & (region_chroms >= 0)
    distances = np.where(is_same_chrom, np.abs(neighbor_keys - midpoint_keys), np.inf)
    gene_indices = neighbors[distances.argmin(axis=0), np.arange(len(regions))]
    return gene_indices, is_same_chrom.any(axis=0)
