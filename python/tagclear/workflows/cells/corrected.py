"""Counts each cell's kept and removed fragments in bins, and its kept fragments in genes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack

from tagclear.core.genome import Genome, Grid, Intervals, expand_ranges
from tagclear.core.reads import Reads
from tagclear.core.regions import Regions
from tagclear.io.tables.genes import Genes
from tagclear.workflows.cells.counts import CellCounts, count_by_cell
from tagclear.workflows.cells.sampling import FragmentSampler

PROMOTER_LENGTH = 2_000  # bp upstream of a gene that are counted with it, as in Signac's gene activity
MAX_COLUMN_BLOCKS = 50  # more contigs are concatenated, since every chunk of cells slices every block
CELL_INDEX_BITS = 32  # a sort key holds a fragment's position above its int32 cell index


@dataclass(frozen=True)
class CorrectedCounts:
    """One mark's counts: `kept` and `removed` in the bins of `grid`, and the kept fragments `in_genes`."""

    grid: Grid
    kept: CellCounts
    removed: CellCounts
    genes: Regions | None
    gene_names: list[str]
    in_genes: CellCounts | None


class GeneSpans(NamedTuple):
    """The interval in which each gene is counted, and its unique name."""

    intervals: Intervals
    names: list[str]


class ChromosomeCounts(NamedTuple):
    """One chromosome's blocks of the matrices of `CorrectedCounts`."""

    kept: csr_matrix
    removed: csr_matrix
    in_genes: csr_matrix | None


def compute_gene_spans(genes: Genes, genome: Genome) -> GeneSpans:
    """Return each gene's body and promoter as one interval, in the order of `genome`.

    Rows with the same name and chromosome, such as exons, are one gene. A name that occurs on several
    chromosomes gets a numeric suffix after its first occurrence.
    """
    bodies = genes.bodies.require_genome_intervals(genome)
    starts = np.maximum(bodies.start - PROMOTER_LENGTH * (genes.strand > 0), 0)
    ends = bodies.end + PROMOTER_LENGTH * (genes.strand < 0)
    table = pd.DataFrame({"chrom": bodies.chrom, "name": genes.names, "start": starts, "end": ends})
    table = table[table.chrom >= 0]
    table = table.groupby(["chrom", "name"], as_index=False).agg({"start": "min", "end": "max"})
    table = table.sort_values(["chrom", "start", "name"])
    occurrences = table.groupby("name").cumcount()
    names = table.name.where(occurrences == 0, table.name + "." + occurrences.astype(str))
    intervals = Intervals(table.chrom.to_numpy(), table.start.to_numpy(), table.end.to_numpy())
    return GeneSpans(intervals, names.tolist())


def count_corrected_fragments(
    sampler: FragmentSampler, bin_size: int, genes: Genes | None
) -> CorrectedCounts:
    """Return the counts of the fragments that `sampler` keeps and removes, assigned by their centres."""
    cell_reads = sampler.bias.reads
    cell_count = cell_reads.cell_count
    genome = cell_reads.grid.genome
    grid = genome.make_grid(bin_size)
    bins_per_chrom = np.diff(grid.offsets)
    spans, gene_names = compute_gene_spans(genes, genome) if genes else (None, [])

    def count_chromosome(chrom: int, reads: Reads, chrom_size: int) -> ChromosomeCounts:
        centres = reads.compute_centres(chrom_size)
        is_kept = sampler.draw_signal_mask(chrom, reads, chrom_size)
        read_bins = centres // bin_size
        kept = count_by_cell(read_bins[is_kept], reads.cell[is_kept], cell_count, bins_per_chrom[chrom])
        removed = count_by_cell(read_bins[~is_kept], reads.cell[~is_kept], cell_count, bins_per_chrom[chrom])
        in_genes = None
        if spans:
            chrom_spans = spans[spans.get_chrom_rows(chrom)]
            in_genes = _count_in_spans(centres[is_kept], reads.cell[is_kept], chrom_spans, cell_count)
        return ChromosomeCounts(kept, removed, in_genes)

    results = list(zip(cell_reads.pool.chroms, cell_reads.map_chromosomes(count_chromosome), strict=True))
    kept = _join_blocks({chrom: counts.kept for chrom, counts in results}, bins_per_chrom, cell_count)
    removed = _join_blocks({chrom: counts.removed for chrom, counts in results}, bins_per_chrom, cell_count)
    if not spans:
        return CorrectedCounts(grid, kept, removed, None, gene_names, None)
    genes_per_chrom = np.bincount(spans.chrom, minlength=len(genome.names))
    gene_blocks = {chrom: counts.in_genes for chrom, counts in results}
    in_genes = _join_blocks(gene_blocks, genes_per_chrom, cell_count)
    return CorrectedCounts(grid, kept, removed, Regions(genome.names, spans), gene_names, in_genes)


def _count_in_spans(
    centres: np.ndarray, read_cells: np.ndarray, spans: Intervals, cell_count: int
) -> csr_matrix:
    """Return the counts (cell, span) of `centres` in the `spans` of one chromosome, which may overlap."""
    keys = np.sort((centres.astype(np.int64) << CELL_INDEX_BITS) | read_cells)
    first_reads, stop_reads = np.searchsorted(keys >> CELL_INDEX_BITS, [spans.start, spans.end])
    read_indices, span_indices = expand_ranges(first_reads, stop_reads)
    sorted_cells = keys.astype(np.int32)
    return count_by_cell(span_indices, sorted_cells[read_indices], cell_count, len(spans))


def _join_blocks(
    blocks_by_chrom: dict[int, csr_matrix], columns_per_chrom: np.ndarray, cell_count: int
) -> CellCounts:
    """Return the blocks in genome order, with an empty block for each chromosome that has no reads."""
    blocks = []
    for chrom, column_count in enumerate(columns_per_chrom.tolist()):
        if chrom in blocks_by_chrom:
            blocks.append(blocks_by_chrom[chrom])
        else:
            blocks.append(csr_matrix((cell_count, column_count), dtype=np.uint8))
    if len(blocks) > MAX_COLUMN_BLOCKS:
        blocks = [hstack(blocks, "csr")]
    return CellCounts(blocks)
