"""The leading eigenvectors of an implicit symmetric matrix, and latent semantic indexing (LSI)."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_matrix

from tagclear.methods.clustering.blocks import (
    Blocks,
    compute_cell_totals,
    compute_feature_totals,
    multiply_by_gram_matrix,
)
from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS, ClusteringParameters

type MatrixProduct = Callable[[np.ndarray], np.ndarray]

# A matrix with at most this many rows per requested vector is decomposed exactly, since a Krylov basis would
# span much of it.
MAX_EXACT_ROWS_PER_VECTOR = 14
ORTHOGONALIZATION_PASSES = 2  # one pass leaves rounding errors as large as the residual
MIN_ROW_NORM = 1e-12  # prevents division by zero


def compute_eigenvectors(
    multiply: MatrixProduct, initial_vectors: np.ndarray, iteration_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues, in descending order, and the leading eigenvectors of a symmetric matrix.

    `multiply` returns the matrix times its argument. The eigenvectors have the shape of `initial_vectors`.
    The eigenvalues are all the Ritz values of a block Krylov subspace, which approximate both ends of the
    spectrum.
    """
    row_count, vector_count = initial_vectors.shape
    if row_count <= MAX_EXACT_ROWS_PER_VECTOR * vector_count:
        basis = np.eye(row_count)
        starts = range(0, row_count, vector_count)
        projection = np.hstack([multiply(basis[:, start : start + vector_count]) for start in starts])
    else:
        basis, projection = _build_krylov_basis(multiply, initial_vectors, iteration_count)
    eigenvalues, rotation = np.linalg.eigh(projection, UPLO="U")
    eigenvectors = basis @ rotation[:, ::-1][:, :vector_count]
    return eigenvalues[::-1], normalize_signs(eigenvectors)


def _build_krylov_basis(
    multiply: MatrixProduct, initial_vectors: np.ndarray, iteration_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return an orthonormal basis Q of the block Krylov subspace, and the upper triangle of QᵀAQ."""
    row_count, vector_count = initial_vectors.shape
    basis_size = vector_count * iteration_count
    basis = np.zeros((row_count, basis_size), order="F")
    projection = np.zeros((basis_size, basis_size))
    vectors = initial_vectors
    for start in range(0, basis_size, vector_count):
        previous = basis[:, :start]
        for _ in range(ORTHOGONALIZATION_PASSES):
            vectors = np.linalg.qr(vectors - previous @ (previous.T @ vectors)).Q
        basis[:, start : start + vector_count] = vectors
        vectors = multiply(vectors)
        projection[:, start : start + vector_count] = basis.T @ vectors
    return basis, projection


def normalize_signs(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` with each column's sign chosen so that its entry of largest magnitude is positive."""
    largest_entries = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.sign(largest_entries)


def normalize_rows(points: np.ndarray) -> np.ndarray:
    """Return `points` as float32, with each row scaled to unit Euclidean norm."""
    norms = np.linalg.norm(points, axis=1, keepdims=True)
    return (points / np.maximum(norms, MIN_ROW_NORM)).astype(np.float32)


def compute_lsi(
    blocks: Blocks,
    dimension_count: int,
    seed: int,
    threads: int,
    parameters: ClusteringParameters = DEFAULT_PARAMETERS,
) -> np.ndarray:
    """Return the LSI embedding, of shape (cell, `dimension_count` − 1), with rows of unit norm.

    It is the truncated SVD of log(1 + TF × IDF) without the first component, which mostly reflects depth.
    `blocks` is overwritten.
    """
    cell_factors = parameters.lsi_scale_factor / np.maximum(compute_cell_totals(blocks), 1)
    for block in blocks:
        _apply_log_tf_idf(block, cell_factors)
    initial_vectors = np.random.default_rng(seed).standard_normal((len(cell_factors), dimension_count))
    eigenvalues, eigenvectors = compute_eigenvectors(
        lambda vectors: multiply_by_gram_matrix(blocks, vectors, threads),
        initial_vectors,
        parameters.lsi_iterations,
    )
    singular_values = np.sqrt(np.maximum(eigenvalues[: eigenvectors.shape[1]], 0))
    return normalize_rows((eigenvectors * singular_values)[:, 1:])


def _apply_log_tf_idf(block: csr_matrix, cell_factors: np.ndarray) -> None:
    """Replace each count of `block` with log(1 + count × its cell's factor × its feature's IDF)."""
    inverse_frequencies = block.shape[1] / np.maximum(compute_feature_totals(block), 1)
    block.data *= cell_factors.astype(np.float32).take(block.indices)
    block.data *= np.repeat(inverse_frequencies.astype(np.float32), np.diff(block.indptr))
    np.log1p(block.data, out=block.data)
