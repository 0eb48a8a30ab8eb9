"""Correspondence analysis of sparse counts, with an upper bound on the eigenvalues of noise."""

from typing import NamedTuple

import numpy as np

from tagclear.methods.clustering.blocks import (
    Blocks,
    compute_cell_totals,
    compute_feature_totals,
    multiply_by_gram_matrix,
    square_entries,
)
from tagclear.methods.clustering.parameters import ClusteringParameters
from tagclear.methods.clustering.spectra import compute_eigenvectors
from tagclear.runtime.parallel import map_in_threads

SPECTRAL_EDGE_EXPONENT = 2 / 3  # follows from the square-root density at the edge of a random spectrum
MIN_EIGENVECTOR_COUNT = 2  # one dimension, and one to estimate the noise
# These two prevent division by zero.
MIN_PSEUDOCOUNT = 1e-9
MIN_VARIANCE = 1e-30


class Spectrum(NamedTuple):
    """Leading `eigenvalues` in descending order, and `eigenvectors` of shape (cell, eigenvalue).

    The last eigenvalue estimates the noise level, and `noise_edge` bounds the eigenvalues of noise.
    """

    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    noise_edge: float


class CorrespondenceAnalysis:
    """The eigendecomposition of the cells' similarity matrix S = D^(-1/2) XᵀWX D^(-1/2).

    X holds the counts with the shape (bin, cell), D is diagonal with the cells' totals, and W is diagonal
    with the bins' weights. The diagonal of S is set to zero, since in sparse data a cell's similarity to
    itself outweighs all other terms. The intercept is projected out of S. If a `covariate` is given, it and
    the log depth are projected out too.
    """

    def __init__(
        self,
        blocks: Blocks,
        threads: int,
        parameters: ClusteringParameters,
        covariate: np.ndarray | None = None,
    ) -> None:
        self.blocks = blocks
        self.threads = threads
        self.parameters = parameters
        self.cell_totals = np.maximum(compute_cell_totals(blocks), 1)
        self.bin_totals = np.concatenate([compute_feature_totals(block) for block in blocks])
        self.cell_scales = self.cell_totals[:, None] ** (-1 / 2)
        covariates = [np.ones(len(self.cell_totals))]
        if covariate is not None:
            covariates += [values for values in (covariate, np.log(self.cell_totals)) if np.ptp(values)]
        self.covariate_basis = np.linalg.qr(np.column_stack(covariates) / self.cell_scales).Q

    def compute_initial_spectrum(self, dimension_count: int, seed: int) -> Spectrum:
        """Return `dimension_count` + 1 eigenpairs, the last of which estimates the noise.

        A bin's weight is 1 / (its total + the mean non-zero total), so that sparse bins do not dominate.
        """
        cell_count = len(self.cell_totals)
        degrees_of_freedom = cell_count - self.covariate_basis.shape[1]
        vector_count = max(min(dimension_count + 1, degrees_of_freedom), MIN_EIGENVECTOR_COUNT)
        initial_vectors = np.random.default_rng(seed).standard_normal((cell_count, vector_count))
        pseudocount = self.bin_totals.sum() / max(np.count_nonzero(self.bin_totals), 1) + MIN_PSEUDOCOUNT
        bin_weights = 1 / (self.bin_totals + pseudocount)
        return self._compute_spectrum(bin_weights, initial_vectors, self.parameters.random_start_iterations)

    def refine_spectrum(self, spectrum: Spectrum) -> Spectrum:
        """Return the spectrum with each bin weighted by its association with the signal in `spectrum`.

        `spectrum` itself is returned if none of its eigenvalues exceeds the noise.
        """
        parameters = self.parameters
        min_eigenvalue = parameters.min_signal_eigenvalue_ratio * spectrum.eigenvalues[-1]
        is_signal = spectrum.eigenvalues > max(spectrum.noise_edge, min_eigenvalue)
        if not is_signal.any():
            return spectrum
        relevance = self._compute_bin_relevance(self.cell_scales * spectrum.eigenvectors[:, is_signal])
        bin_weights = relevance / np.maximum(self.bin_totals, parameters.min_bin_total)
        return self._compute_spectrum(bin_weights, spectrum.eigenvectors, parameters.warm_start_iterations)

    def compute_coordinates(self, spectrum: Spectrum) -> np.ndarray:
        """Return the coordinates (cell, dimension), scaled by the root of each eigenvalue minus the last."""
        eigenvalues = spectrum.eigenvalues
        coordinates = spectrum.eigenvectors * np.sqrt(eigenvalues - eigenvalues[-1]) * self.cell_scales
        return coordinates[:, : max(len(eigenvalues) - 1, 1)]

    def _compute_spectrum(
        self, bin_weights: np.ndarray, initial_vectors: np.ndarray, iteration_count: int
    ) -> Spectrum:
        """Return as many eigenpairs of S as `initial_vectors` has columns, with `bin_weights` as W."""
        block_ends = np.cumsum([block.shape[0] for block in self.blocks])
        block_weights = np.split(bin_weights.astype(np.float32), block_ends[:-1])
        diagonal = self._compute_diagonal(block_weights)
        scales = self.cell_scales
        basis = self.covariate_basis

        def multiply_by_similarity(vectors: np.ndarray) -> np.ndarray:
            coefficients = basis.T @ vectors
            residuals = vectors - basis @ coefficients
            product = multiply_by_gram_matrix(self.blocks, scales * residuals, self.threads, block_weights)
            product = scales * product - diagonal * residuals
            # The covariates get the eigenvalue -diagonal.max(), which sorts them below all others.
            return product - basis @ (basis.T @ product + diagonal.max() * coefficients)

        eigenvalues, eigenvectors = compute_eigenvectors(
            multiply_by_similarity, initial_vectors, iteration_count
        )
        vector_count = eigenvectors.shape[1]
        noise_edge = self._estimate_noise_edge(eigenvalues, vector_count)
        return Spectrum(eigenvalues[:vector_count], eigenvectors, noise_edge)

    def _compute_diagonal(self, block_weights: list[np.ndarray]) -> np.ndarray:
        """Return the diagonal that is removed from S, with the shape (cell, 1)."""

        def sum_weighted_squares(block_index: int) -> np.ndarray:
            return square_entries(self.blocks[block_index]).T @ block_weights[block_index]

        sums_of_squares = sum(map_in_threads(sum_weighted_squares, range(len(self.blocks)), self.threads))
        return (sums_of_squares / self.cell_totals)[:, None]

    def _estimate_noise_edge(self, eigenvalues: np.ndarray, rank: int) -> float:
        """Return an upper bound on the noise eigenvalues, assuming that the one at `rank` (from 1) is noise.

        The bound is the larger of an extrapolation from that eigenvalue to the edge of a random matrix's
        spectrum, and the mirror image of the most negative eigenvalue that is not a covariate's.
        """
        noise_level = eigenvalues[rank - 1]
        if not noise_level > 0:
            return np.inf
        relative_distance = (rank / len(self.cell_totals)) ** SPECTRAL_EDGE_EXPONENT
        extrapolated_edge = noise_level * (1 + self.parameters.noise_edge_slope * relative_distance)
        min_eigenvalue = eigenvalues[max(len(eigenvalues) - self.covariate_basis.shape[1] - 1, 0)]
        return max(extrapolated_edge, -self.parameters.noise_mirror_factor * min_eigenvalue)

    def _compute_bin_relevance(self, directions: np.ndarray) -> np.ndarray:
        """Return each bin's association with `directions`, which has the shape (cell, direction).

        It is the bin's χ² in excess of the degrees of freedom, plus the mean excess of the bins with similar
        totals, passed through a saturating function.
        """
        parameters = self.parameters
        degrees_of_freedom = directions.shape[1]
        excess = self._compute_chi_squared(directions) - degrees_of_freedom
        quantiles = np.linspace(0, 1, parameters.count_stratum_count + 1)[1:-1]
        strata = np.searchsorted(np.quantile(self.bin_totals, quantiles), self.bin_totals)
        stratum_means = np.bincount(strata, excess) / np.maximum(np.bincount(strata), 1)
        relevance = np.maximum(stratum_means, parameters.min_stratum_excess)[strata] + np.maximum(excess, 0)
        return relevance / (1 + relevance / (parameters.weight_saturation * degrees_of_freedom))

    def _compute_chi_squared(self, directions: np.ndarray) -> np.ndarray:
        """Return each bin's squared loadings on `directions`, summed and divided by their null variance."""
        float32_directions = directions.astype(np.float32)
        inverse_totals = (1 / self.cell_totals).astype(np.float32)

        def compute_block_statistics(block_index: int) -> np.ndarray:
            block = self.blocks[block_index]
            squared_loadings = ((block @ float32_directions) ** 2).sum(axis=1)
            variances = np.maximum(square_entries(block) @ inverse_totals, MIN_VARIANCE)
            return squared_loadings / variances * len(self.cell_totals)

        statistics = map_in_threads(compute_block_statistics, range(len(self.blocks)), self.threads)
        return np.concatenate(list(statistics))
