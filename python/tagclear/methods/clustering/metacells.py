"""PATTY's scores of metacells, each of which pools one cell with its nearest neighbours."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix

from tagclear.core.model import apply_logistic_function
from tagclear.core.quantiles import flag_largest_values
from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS, ClusteringParameters
from tagclear.runtime.parallel import map_in_threads

MAX_CHUNK_VALUES = 4_000_000  # bounds each thread's dense float32 chunk at 16 MB
MIN_POOL_DEPTH = 1e-30  # prevents division by zero


def find_nearest_neighbors(embedding: np.ndarray, neighbor_count: int) -> np.ndarray:
    """Return the indices (cell, `neighbor_count`) of each cell's nearest others by Euclidean distance."""
    from sklearn.neighbors import NearestNeighbors

    if neighbor_count == 0:
        return np.empty((len(embedding), 0), np.int64)
    search = NearestNeighbors(n_neighbors=neighbor_count, algorithm="brute").fit(embedding)
    return np.array(search.kneighbors(return_distance=False))


def make_pooling_matrix(neighbors: np.ndarray, depths: np.ndarray) -> csr_matrix:
    """Return a (cell, cell) matrix whose rows sum a cell and its `neighbors`, divided by their `depths`."""
    members = np.column_stack([np.arange(len(neighbors)), neighbors])
    cell_count, pool_size = members.shape
    pool_depths = np.maximum(depths[members].sum(axis=1), MIN_POOL_DEPTH)
    weights = np.repeat(1 / pool_depths, pool_size).astype(np.float32)
    row_offsets = np.arange(cell_count + 1) * pool_size
    return csr_matrix((weights, members.ravel(), row_offsets), (cell_count, cell_count))


@dataclass(frozen=True)
class Scorer:
    """A factored matrix of scores (cell, bin), whose logits are `pools @ sums + baselines[group]`.

    `pools` is the pooling matrix, and `sums` is the CUT&Tag term of the logistic model for each (cell, bin).
    `baselines` is the intercept plus the ATAC term for each (ATAC group, bin), and `group` is each cell's
    ATAC group. R saves these four arrays under the same names.
    """

    pools: csr_matrix
    sums: csr_matrix
    baselines: np.ndarray
    group: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.pools.shape[0], self.sums.shape[1]

    def select_bins(self, bin_indices: np.ndarray) -> Scorer:
        return replace(self, sums=self.sums[:, bin_indices], baselines=self.baselines[:, bin_indices])

    def compute_pooled_sums(self, cell_indices: slice | np.ndarray) -> np.ndarray:
        """Return the rows `cell_indices` of `pools @ sums`, as a dense array."""
        return np.asarray((self.pools[cell_indices] @ self.sums).toarray())

    def compute_scores(self, cell_indices: slice | np.ndarray) -> np.ndarray:
        """Return the scores of the cells `cell_indices`, with the shape (cell, bin)."""
        logits = self.compute_pooled_sums(cell_indices)
        if len(self.baselines) == 1:
            logits += self.baselines[0]
        else:
            logits += self.baselines[self.group[cell_indices]]
        return apply_logistic_function(logits)

    def iterate_score_chunks(self, threads: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield consecutive slices of the cells, each with its scores."""
        return map_in_threads(
            lambda rows: (rows, self.compute_scores(rows)), _split_rows(*self.shape), threads
        )


def _split_rows(row_count: int, column_count: int) -> list[slice]:
    """Return slices of at least one row, and otherwise of at most `MAX_CHUNK_VALUES` values."""
    step = max(MAX_CHUNK_VALUES // max(column_count, 1), 1)
    return [slice(start, min(start + step, row_count)) for start in range(0, row_count, step)]


def compute_variable_bin_pca(
    scorer: Scorer,
    compute_values: Callable[[Scorer, np.ndarray], np.ndarray],
    seed: int,
    threads: int,
    parameters: ClusteringParameters = DEFAULT_PARAMETERS,
) -> np.ndarray:
    """Return the paper's embedding (cell, component): a PCA of the bins with the highest variance.

    `compute_values` is the method of `Scorer` that returns the values to embed. The variances and the PCA are
    estimated on a random sample of the cells.
    """
    from sklearn.decomposition import PCA

    def iterate_values(source: Scorer, cell_indices: np.ndarray) -> Iterator[np.ndarray]:
        slices = _split_rows(len(cell_indices), source.shape[1])
        return map_in_threads(lambda rows: compute_values(source, cell_indices[rows]), slices, threads)

    cell_count, bin_count = scorer.shape
    sample = np.sort(np.random.default_rng(seed).permutation(cell_count)[: parameters.max_pca_cells])
    sums = np.zeros(bin_count)
    sums_of_squares = np.zeros(bin_count)
    for chunk in iterate_values(scorer, sample):
        sums += chunk.sum(axis=0, dtype=float)
        sums_of_squares += np.einsum("ij,ij->j", chunk, chunk, dtype=float)
    squared_deviations = sums_of_squares - sums**2 / len(sample)
    variable_bins = np.flatnonzero(flag_largest_values(squared_deviations, parameters.paper_pca_bin_count))
    variable_scorer = scorer.select_bins(variable_bins)

    component_count = min(parameters.paper_dimension_count, len(sample), len(variable_bins))
    pca = PCA(component_count, svd_solver="randomized", random_state=seed, copy=False)
    with np.errstate(invalid="ignore"):  # the explained variance ratio is 0 / 0 for constant values
        pca.fit(np.vstack(list(iterate_values(variable_scorer, sample))))
    chunks = iterate_values(variable_scorer, np.arange(cell_count))
    return np.vstack([pca.transform(chunk) for chunk in chunks])
