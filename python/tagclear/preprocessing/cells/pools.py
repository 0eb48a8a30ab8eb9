"""Stores the filtered reads of single cells, and presents any subset of the cells as a bulk library."""

import threading
from dataclasses import dataclass, replace

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.core.reads import Reads
from tagclear.preprocessing.reads.filtering import FilteredReads, Observer, ScanStatistics
from tagclear.preprocessing.reads.spool import Spool
from tagclear.runtime.parallel import map_in_threads
from tagclear.runtime.run import Run


@dataclass(frozen=True)
class CellPool:
    """The pseudo-bulk of the barcodes in the mask `members`. It and `depths` are indexed by barcode code.

    A subset keeps the `span` of its parent, so that a small pool is not rescaled for covering fewer bases.
    """

    label: str
    genome: Genome
    blacklist: Intervals | None
    spool: Spool
    chroms: list[int]
    depths: np.ndarray
    members: np.ndarray
    span: int

    @property
    def depth(self) -> int:
        """The fragment count of the pool."""
        return int(self.depths[self.members].sum())

    def select_barcodes(self, codes: np.ndarray) -> CellPool:
        """Return the pool of the barcodes `codes`."""
        return replace(self, members=np.bincount(codes, minlength=len(self.depths)) > 0)

    def load_reads(self, chrom: int) -> Reads:
        """Return the pool's reads on the chromosome with the index `chrom`."""
        reads = Reads(*self.spool.get([chrom]))
        return reads if self.members.all() else reads.select_rows(self.members.take(reads.cell))

    def compute_span(self, threads: int) -> int:
        """Return the span in bp of the pool's own reads, summed over the chromosomes."""
        return sum(map_in_threads(lambda chrom: self.load_reads(chrom).compute_span(), self.chroms, threads))

    def scan_chromosomes(self, observe: Observer, threads: int) -> ScanStatistics:
        """Call `observe` with each chromosome's index and reads, and return the pool's totals."""
        list(map_in_threads(lambda chrom: observe(chrom, self.load_reads(chrom)), self.chroms, threads))
        return ScanStatistics(self.depth, self.span, self.depth)


def store_cells(reads: FilteredReads, run: Run, role: str = "CUT&Tag") -> tuple[CellPool, ScanStatistics]:
    """Spool the filtered `reads`, and return the pool of all barcodes and the statistics of the filtering."""
    spool = Spool()
    barcode_count = sum(len(table) for table in reads.library.barcodes)
    depths = np.zeros(barcode_count, np.int64)
    depths_lock = threading.Lock()

    def store_chromosome(chrom: int, chrom_reads: Reads) -> None:
        spool.put(chrom, chrom_reads)
        if reads.genome.names[chrom] not in reads.genome.non_host_contigs:
            with depths_lock:
                np.add.at(depths, chrom_reads.cell, 1)

    with run.reporter.track_step("Finding cells"):
        tally = reads.scan_chromosomes(store_chromosome, run.threads)
    tally.report_counts(role, run.reporter)
    pool = CellPool(
        label=reads.label,
        genome=reads.genome,
        blacklist=reads.blacklist,
        spool=spool,
        chroms=reads.chroms,
        depths=depths,
        members=np.ones(barcode_count, bool),
        span=tally.span,
    )
    return pool, tally
