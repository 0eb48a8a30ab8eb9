"""Sorts one chromosome's reads and removes duplicate fragments."""

import numpy as np

from tagclear.core.reads import PAIRED, Reads
from tagclear.runtime.jit import compile_kernel, int64

# Input with fewer descents is a concatenation of sorted files, whose runs a stable sort only has to merge.
MAX_DESCENTS_FOR_MERGE = 100
LOW_32_BITS = 0xFFFFFFFF
HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # the odd multiplier of xorshift64*
EMPTY_SLOT = -1


@compile_kernel
def _count_descents(values: np.ndarray) -> int:
    """Return the number of `values` that are smaller than their predecessor."""
    count = 0
    for row in range(1, len(values)):
        count += values[row - 1] > values[row]
    return count


def compute_sort_order(start: np.ndarray) -> np.ndarray | None:
    """Return the row indices that sort `start` stably, or None if it is already sorted.

    Sorting keys that pack the start with the row index is several times faster than argsort.
    """
    descent_count = _count_descents(start)
    if not descent_count:
        return None
    keys = start.astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(start), dtype=np.uint32)
    keys.sort(kind="stable" if descent_count < MAX_DESCENTS_FOR_MERGE else None)
    keys &= LOW_32_BITS
    return keys


@compile_kernel
def _compact_unique_rows(start: np.ndarray, end: np.ndarray, strand: np.ndarray, cell: np.ndarray) -> int:
    """Move the first of each set of equal fragments to the front, in place, and return the rows kept.

    The rows with one `start` share a small open-addressing hash set of their `end` and `cell`. Unpaired
    reads are always kept. `cell` is empty for bulk reads.
    """
    slots = np.empty(64, np.int64)
    kept_count = 0
    run_start = 0
    while run_start < len(start):
        run_stop = run_start + 1
        while run_stop < len(start) and start[run_stop] == start[run_start]:
            run_stop += 1
        slot_count = 0
        if run_stop - run_start > 1:
            slot_count = 4
            while slot_count < 2 * (run_stop - run_start):
                slot_count *= 2
            if slot_count > len(slots):
                slots = np.empty(slot_count, np.int64)
            for slot in range(slot_count):
                slots[slot] = EMPTY_SLOT
        for row in range(run_start, run_stop):
            if slot_count and strand[row] == PAIRED:
                cell_bits = int64(cell[row]) & LOW_32_BITS if len(cell) else 0
                key = int64(end[row]) << 32 | cell_bits
                slot = ((key ^ key >> 29) * HASH_MULTIPLIER >> 32) & (slot_count - 1)
                while slots[slot] != EMPTY_SLOT and slots[slot] != key:
                    slot = (slot + 1) & (slot_count - 1)
                if slots[slot] == key:
                    continue
                slots[slot] = key
            start[kept_count] = start[row]
            end[kept_count] = end[row]
            strand[kept_count] = strand[row]
            if len(cell):
                cell[kept_count] = cell[row]
            kept_count += 1
        run_start = run_stop
    return kept_count


def remove_duplicates(reads: Reads) -> Reads:
    """Return `reads` without duplicate fragments. `reads` must be sorted by start, and is overwritten."""
    kept_count = _compact_unique_rows(*reads)
    return Reads(*(column[:kept_count] for column in reads))
