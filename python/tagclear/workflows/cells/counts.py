"""Builds sparse matrices of fragment counts per region and cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, hstack, vstack

from tagclear.runtime.jit import compile_kernel

UNWEIGHTED = np.zeros(0, np.float32)  # an empty array rather than None, so that the kernel is compiled once
ENTRIES_PER_CHUNK = 8_000_000  # bounds a chunk's values and indices at about 64 MB


class TileCounts(NamedTuple):
    """The `counts` (tile, column) of one chromosome, and the index of each row's tile along it."""

    tile_indices: np.ndarray
    counts: csr_matrix


def count_tiles(
    starts: np.ndarray,
    read_columns: np.ndarray,
    tile_width: int,
    column_count: int,
    weights: np.ndarray = UNWEIGHTED,
) -> TileCounts:
    """Return the counts of the tiles that contain any of `starts`, the sorted starts on one chromosome.

    `read_columns` holds each fragment's column: its cell or its cluster.
    """
    tile_indices, data, indices, indptr = _accumulate_tiles(
        starts // np.int32(tile_width), read_columns, weights, column_count
    )
    return TileCounts(tile_indices, csr_matrix((data, indices, indptr), (len(tile_indices), column_count)))


@compile_kernel
def _accumulate_tiles(
    read_tiles: np.ndarray, read_columns: np.ndarray, weights: np.ndarray, column_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct values of the sorted `read_tiles`, and the CSR data, indices and indptr."""
    read_count = len(read_tiles)
    tile_indices = np.empty(read_count, np.int32)
    indptr = np.empty(read_count + 1, np.int32)
    indices = np.empty(read_count, np.int32)
    data = np.empty(read_count, np.float32)
    last_entries = np.full(column_count, -1, np.int32)  # each column's most recent index into `data`
    row_count = 0
    entry_count = 0
    for read in range(read_count):
        if read == 0 or read_tiles[read] != read_tiles[read - 1]:
            tile_indices[row_count] = read_tiles[read]
            indptr[row_count] = entry_count
            row_count += 1
        column = read_columns[read]
        weight = weights[read] if len(weights) else np.float32(1)
        if last_entries[column] >= indptr[row_count - 1]:
            data[last_entries[column]] += weight
        elif weight > 0:
            last_entries[column] = entry_count
            indices[entry_count] = column
            data[entry_count] = weight
            entry_count += 1
    indptr[row_count] = entry_count
    return (
        tile_indices[:row_count].copy(),
        data[:entry_count].copy(),
        indices[:entry_count].copy(),
        indptr[: row_count + 1].copy(),
    )


def count_by_cell(
    read_columns: np.ndarray, read_cells: np.ndarray, cell_count: int, column_count: int
) -> csr_matrix:
    """Return the counts (cell, column) of the reads, in the smallest integer dtype that holds them."""
    indices, indptr = _sort_by_cell(read_columns, read_cells, cell_count)
    counts = csr_matrix((np.ones(len(read_cells), np.int32), indices, indptr), (cell_count, column_count))
    counts.has_sorted_indices = True
    counts.sum_duplicates()
    dtype = np.min_scalar_type(counts.data.max(initial=0))
    return csr_matrix((counts.data.astype(dtype), counts.indices.copy(), counts.indptr), counts.shape)


@compile_kernel
def _sort_by_cell(
    read_columns: np.ndarray, read_cells: np.ndarray, cell_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the CSR indices and indptr with one row per cell and one entry per read.

    Cells are ordered by counting sort. Columns are ordered by insertion sort, as they arrive nearly sorted.
    """
    indptr = np.zeros(cell_count + 1, np.int32)
    indices = np.empty(len(read_cells), np.int32)
    for cell in read_cells:
        indptr[cell + 1] += 1
    indptr = np.cumsum(indptr).astype(np.int32)
    row_ends = indptr[:-1].copy()
    for read in range(len(read_cells)):
        cell = read_cells[read]
        entry = row_ends[cell]
        row_ends[cell] += 1
        while entry > indptr[cell] and indices[entry - 1] > read_columns[read]:
            indices[entry] = indices[entry - 1]
            entry -= 1
        indices[entry] = read_columns[read]
    return indices, indptr


@dataclass(frozen=True)
class CellCounts:
    """A count matrix (cell, column), stored as `column_blocks` since concatenation doubles its memory."""

    column_blocks: list[csr_matrix]

    @property
    def entry_count(self) -> int:
        return sum(block.nnz for block in self.column_blocks)

    def compute_cell_totals(self) -> np.ndarray:
        block_totals = [np.asarray(block.sum(axis=1, dtype=np.int64)).ravel() for block in self.column_blocks]
        return np.sum(block_totals, axis=0)

    def get_column_entries(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the cell, column and count of each entry in the columns from `start` up to `stop`.

        The range must lie within one block.
        """
        block_ends = np.cumsum([block.shape[1] for block in self.column_blocks])
        block_index = int(np.searchsorted(block_ends, start, "right"))
        block = self.column_blocks[block_index]
        offset = block_ends[block_index] - block.shape[1]
        entries = block[:, start - offset : stop - offset].tocoo()
        return entries.row, entries.col + start, entries.data

    def iterate_chunks(self) -> Iterator[csr_matrix]:
        """Yield consecutive rows as float32 matrices of about `ENTRIES_PER_CHUNK` entries."""
        cell_count = self.column_blocks[0].shape[0]
        step = max(cell_count * ENTRIES_PER_CHUNK // max(self.entry_count, 1), 1)
        for start in range(0, cell_count, step):
            rows = slice(start, start + step)
            yield hstack([block[rows] for block in self.column_blocks], "csr").astype(np.float32)

    def to_csr(self) -> csr_matrix:
        """Return the counts as one float32 matrix."""
        return vstack(list(self.iterate_chunks()), "csr")
