"""The selected cells' fragments of one mark, for repeated passes over the genome."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix

from tagclear.core.genome import Grid
from tagclear.core.reads import Reads
from tagclear.methods.clustering.blocks import Blocks, stack_into_blocks
from tagclear.preprocessing.cells.pools import CellPool
from tagclear.runtime.parallel import map_in_threads
from tagclear.workflows.cells.counts import UNWEIGHTED, count_tiles

# Takes a chromosome's index, its reads and its length in bp.
type ChromosomeFunction[Value] = Callable[[int, Reads, int], Value]
# Returns one weight per read.
type WeightFunction = ChromosomeFunction[np.ndarray]


@dataclass(frozen=True)
class CellReads:
    """The reads of `pool`, with each cell's barcode code and the index of its ATAC group."""

    pool: CellPool
    barcode_codes: np.ndarray
    atac_groups: np.ndarray
    threads: int

    @property
    def cell_count(self) -> int:
        return len(self.barcode_codes)

    @cached_property
    def grid(self) -> Grid:
        return self.pool.genome.make_grid()

    @cached_property
    def depths(self) -> np.ndarray:
        """The fragment count of each cell."""
        return self.pool.depths[self.barcode_codes]

    def map_chromosomes[Value](self, function: ChromosomeFunction[Value]) -> Iterator[Value]:
        """Yield the result of `function` for each chromosome, with cell indices in place of barcode codes."""
        cell_index_by_code = np.zeros(len(self.pool.depths), np.int32)
        cell_index_by_code[self.barcode_codes] = np.arange(self.cell_count)

        def process_chromosome(chrom: int) -> Value:
            reads = self.pool.load_reads(chrom)
            reads = reads._replace(cell=cell_index_by_code.take(reads.cell))
            return function(chrom, reads, int(self.grid.genome.sizes[chrom]))

        return map_in_threads(process_chromosome, self.pool.chroms, self.threads)

    def count_in_bins(self, bin_width: int, compute_weights: WeightFunction | None = None) -> Blocks:
        """Return the counts (bin, cell), optionally weighted, in the non-empty bins of `bin_width` bp."""

        def count_chromosome(chrom: int, reads: Reads, chrom_size: int) -> csr_matrix:
            weights = compute_weights(chrom, reads, chrom_size) if compute_weights else UNWEIGHTED
            return count_tiles(reads.start, reads.cell, bin_width, self.cell_count, weights).counts

        return stack_into_blocks(self.map_chromosomes(count_chromosome))
