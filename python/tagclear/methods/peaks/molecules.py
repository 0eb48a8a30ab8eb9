"""Counts reads and distinct molecules per bin. Reads that share a 5′ end are copies of one molecule."""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.core.reads import FORWARD, PAIRED, REVERSE, Reads
from tagclear.runtime.jit import compile_kernel, int64

SLOT_COUNT = 1 << 13  # size of the hash table of recent 5′ ends; a power of two above fragment lengths
POSITION_BITS = 31
STRAND_COUNT = len((REVERSE, PAIRED, FORWARD))
CELL_MASK = 0xFFFFFFFF


class Molecules(NamedTuple):
    """The reads and distinct molecules of a library, on the bin grid.

    `reads` and `counts` hold the number of reads and of molecules in each bin. `keys` holds one key per read
    (see `compute_read_keys`), grouped by bin, with positions relative to the start of the bin.
    """

    reads: np.ndarray
    counts: np.ndarray
    keys: np.ndarray

    @classmethod
    def from_keys(cls, keys: np.ndarray, size: int) -> Molecules:
        """Return the binned reads of one chromosome of `size` bases, from their `keys`."""
        return cls(*_bin_keys(keys, -(-size // BIN_SIZE)))

    @classmethod
    def concatenate(cls, chromosomes: list[Molecules]) -> Molecules:
        return cls(*map(np.concatenate, zip(*chromosomes, strict=True)))


def compute_read_keys(reads: Reads, size: int) -> np.ndarray:
    """Return one uint32 key per read: twice its centre position, plus 1 unless it is a duplicate.

    `reads` must be sorted by start, and `size` is the length of their chromosome in bases.
    """
    return reads.compute_centres(size).astype(np.uint32) << 1 | _mark_molecules(*reads)


@compile_kernel
def _order_ties(start: np.ndarray, end: np.ndarray, strand: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """Return the row indices sorted by start, cell, end and strand. `start` must already be ascending.

    Breaking ties in this way makes duplicate marking independent of the input's row order.
    """
    keys = end.astype(np.int64)
    if len(cell):
        keys += cell.astype(np.int64) << POSITION_BITS
    keys = keys * STRAND_COUNT + strand
    order = np.arange(len(start), dtype=np.int32)
    begin = 0
    is_ordered = True
    for stop in range(1, len(start) + 1):
        if stop < len(start) and start[stop] == start[begin]:
            is_ordered &= keys[stop - 1] <= keys[stop]
            continue
        if not is_ordered:
            order[begin:stop] = begin + np.argsort(keys[begin:stop])
        begin = stop
        is_ordered = True
    return order


@compile_kernel
def _mark_molecules(start: np.ndarray, end: np.ndarray, strand: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """Return True for each read that shares no 5′ end with an earlier one of the same cell."""
    recent_starts = np.full(SLOT_COUNT, -1, np.int64)
    recent_ends = np.full(SLOT_COUNT, -1, np.int64)
    is_molecule = np.empty(len(start), np.bool_)
    for row in _order_ties(start, end, strand, cell):
        cell_key = (int64(cell[row]) & CELL_MASK) << POSITION_BITS if len(cell) else 0
        is_new = True
        if strand[row] != REVERSE:
            slot = start[row] % SLOT_COUNT
            is_new = recent_starts[slot] != cell_key + start[row]
            recent_starts[slot] = cell_key + start[row]
        if strand[row] != FORWARD:
            slot = end[row] % SLOT_COUNT
            is_new &= recent_ends[slot] != cell_key + end[row]
            recent_ends[slot] = cell_key + end[row]
        is_molecule[row] = is_new
    return is_molecule


@compile_kernel
def _bin_keys(keys: np.ndarray, bin_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of `Molecules` for `bin_count` bins, by a counting sort of `keys`."""
    reads = np.zeros(bin_count, np.float32)
    counts = np.zeros(bin_count, np.float32)
    for key in keys:
        reads[key // (2 * BIN_SIZE)] += 1
        counts[key // (2 * BIN_SIZE)] += key & 1
    next_index = np.empty(bin_count, np.uint32)
    total = 0
    for index in range(bin_count):
        next_index[index] = total
        total += int(reads[index])
    relative_keys = np.empty(len(keys), np.uint16)
    for key in keys:
        relative_keys[next_index[key // (2 * BIN_SIZE)]] = key % (2 * BIN_SIZE)
        next_index[key // (2 * BIN_SIZE)] += 1
    return reads, counts, relative_keys
