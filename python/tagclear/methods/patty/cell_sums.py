"""Computes weighted window sums separately for each cell, at selected bins."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from tagclear.core.genome import BIN_SIZE
from tagclear.core.model import WINDOW_SIZE
from tagclear.core.reads import READ_LENGTH, Reads
from tagclear.methods.patty.pileup import FLANK, WindowWeights, compute_contribution, select_reads_near_bins
from tagclear.runtime.jit import compile_kernel, int64


class _ExtendedReads(NamedTuple):
    """Reads extended from their 5′ ends and clipped to the chromosome, sorted by `start`."""

    start: np.ndarray
    end: np.ndarray
    weight: np.ndarray
    cell: np.ndarray


@compile_kernel
def _sum_by_cell(
    reads: _ExtendedReads,
    bins: np.ndarray,
    first_reads: np.ndarray,
    stop_reads: np.ndarray,
    cumulative_weights: np.ndarray,
    cell_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the data, indices and indptr of the CSR matrix of window sums, with the shape (bin, cell).

    The reads from `first_reads[i]` up to `stop_reads[i]` overlap the window of `bins[i]`.
    """
    start, end, weight, cell = reads
    max_entry_count = 0
    for row in range(len(bins)):
        max_entry_count += min(stop_reads[row] - first_reads[row], cell_count)
    sums = np.empty(max_entry_count)
    indices = np.empty(max_entry_count, np.int32)
    indptr = np.zeros(len(bins) + 1, np.int64)
    last_entry_by_cell = np.full(cell_count, -1)
    entry_count = 0
    for row in range(len(bins)):
        for read in range(first_reads[row], stop_reads[row]):
            if last_entry_by_cell[cell[read]] < indptr[row]:  # the cell has no entry in this row yet
                last_entry_by_cell[cell[read]] = entry_count
                indices[entry_count] = cell[read]
                sums[entry_count] = 0
                entry_count += 1
            sums[last_entry_by_cell[cell[read]]] += weight[read] * compute_contribution(
                cumulative_weights, int64(start[read]), int64(end[read]), bins[row]
            )
        indptr[row + 1] = entry_count
    return sums[:entry_count].astype(np.float32), indices[:entry_count].copy(), indptr


def compute_cell_window_sums(
    reads: Reads, chromosome_size: int, weights: WindowWeights, bins: np.ndarray, cell_count: int
) -> csr_matrix:
    """Return the window sums at the ascending `bins` of one chromosome, with the shape (bin, cell)."""
    reads = select_reads_near_bins(reads, chromosome_size, bins)
    starts, rows, read_weights = reads.extend_five_prime_ends()
    bins = bins.astype(np.int64)
    window_starts = bins * BIN_SIZE - FLANK
    first_reads = np.searchsorted(starts, window_starts - READ_LENGTH, "right")
    stop_reads = np.searchsorted(starts, window_starts + WINDOW_SIZE)
    extended_reads = _ExtendedReads(
        start=np.maximum(starts, 0),
        end=np.minimum(starts + READ_LENGTH, np.int32(chromosome_size)),
        weight=read_weights,
        cell=reads.cell[rows],
    )
    csr_arrays = _sum_by_cell(extended_reads, bins, first_reads, stop_reads, weights.cumulative, cell_count)
    return csr_matrix(csr_arrays, (len(bins), cell_count))
