"""A sparse count matrix of shape (feature, cell), stored as blocks of rows for parallel processing."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_matrix, vstack

from tagclear.runtime.parallel import map_in_threads

type Blocks = list[csr_matrix]

MIN_BLOCK_ENTRIES = 2_000_000  # every block costs one dense product over all cells, so blocks must be large


def stack_into_blocks(matrices: Iterable[csr_matrix]) -> Blocks:
    """Return the rows of `matrices` in order, with small matrices, such as those of scaffolds, stacked."""
    blocks = []
    pending = []
    entry_count = 0
    for matrix in matrices:
        pending.append(matrix)
        entry_count += matrix.nnz
        if entry_count >= MIN_BLOCK_ENTRIES:
            blocks.append(vstack(pending, format="csr") if len(pending) > 1 else matrix)
            pending = []
            entry_count = 0
    if pending:
        blocks.append(vstack(pending, format="csr"))
    return blocks


def select_cells(blocks: Blocks, cell_indices: np.ndarray, threads: int) -> Blocks:
    """Return the columns `cell_indices` of `blocks`, without the rows that are empty in those columns."""

    def select_columns(block: csr_matrix) -> csr_matrix:
        selected = block[:, cell_indices]
        return selected[np.diff(selected.indptr) > 0]

    return stack_into_blocks(map_in_threads(select_columns, blocks, threads))


def compute_cell_totals(blocks: Blocks) -> np.ndarray:
    """Return the column sums of `blocks`, as float64."""
    block_totals = [block.T @ np.ones(block.shape[0], np.float32) for block in blocks]
    return np.array(block_totals).sum(axis=0, dtype=float)


def compute_feature_totals(block: csr_matrix) -> np.ndarray:
    """Return the row sums of `block`."""
    return block @ np.ones(block.shape[1], np.float32)


def square_entries(block: csr_matrix) -> csr_matrix:
    """Return the element-wise square of `block`, sharing its index arrays."""
    return csr_matrix((block.data**2, block.indices, block.indptr), block.shape)


def multiply_by_gram_matrix(
    blocks: Blocks, vectors: np.ndarray, threads: int, block_weights: list[np.ndarray] | None = None
) -> np.ndarray:
    """Return XᵀWX @ `vectors`, of shape (cell, vector), without forming XᵀWX.

    X is the matrix of `blocks`. W is diagonal, with one array of `block_weights` per block, or the identity.
    """
    float32_vectors = vectors.astype(np.float32, order="C")

    def multiply_block(block_index: int) -> np.ndarray:
        loadings = blocks[block_index] @ float32_vectors
        if block_weights:
            loadings *= block_weights[block_index][:, None]
        return blocks[block_index].T @ loadings

    product = np.zeros(vectors.shape)
    for block_product in map_in_threads(multiply_block, range(len(blocks)), threads):
        product += block_product
    return product
