"""Embeds cells in a low-dimensional space, from their bias-weighted counts."""

import numpy as np
from scipy.sparse import csr_matrix

from tagclear.core.kmeans import fit_kmeans
from tagclear.methods.clustering.blocks import Blocks, compute_cell_totals, compute_feature_totals
from tagclear.methods.clustering.correspondence import CorrespondenceAnalysis
from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS, ClusteringParameters
from tagclear.methods.clustering.spectra import normalize_rows, normalize_signs
from tagclear.runtime.parallel import map_in_threads


def apply_shifted_log(blocks: Blocks, threads: int) -> None:
    """Replace each count c of `blocks` with (1 + e) × log(1 + c / (1 + e)), in place.

    e is the expected count if bins and cells are independent. Since the pseudocount 1 + e grows with it, the
    transform reduces counts by the same fraction at any depth. A plain logarithm would make depth a
    dimension of the embedding.
    """
    depths = compute_cell_totals(blocks)
    depth_fractions = (depths / depths.sum()).astype(np.float32)

    def transform_block(block: csr_matrix) -> None:
        block.sort_indices()  # so that rounding does not depend on the order of the input
        pseudocounts = depth_fractions.take(block.indices)
        pseudocounts *= np.repeat(compute_feature_totals(block), np.diff(block.indptr))
        pseudocounts += 1
        block.data /= pseudocounts
        np.log1p(block.data, out=block.data)
        block.data *= pseudocounts

    list(map_in_threads(transform_block, blocks, threads))


def embed_cells(
    blocks: Blocks,
    seed: int,
    threads: int,
    covariate: np.ndarray | None = None,
    parameters: ClusteringParameters = DEFAULT_PARAMETERS,
) -> np.ndarray:
    """Return the embedding, of shape (cell, dimension), with rows of unit norm.

    It is a correspondence analysis in two passes, of which the second weights each bin by its association
    with the significant dimensions of the first. `covariate`, one value per cell, is then regressed out.
    """
    analysis = CorrespondenceAnalysis(blocks, threads, parameters)
    spectrum = analysis.compute_initial_spectrum(parameters.dimension_count, seed)
    points = analysis.compute_coordinates(analysis.refine_spectrum(spectrum))
    if covariate is not None:
        points = _regress_out(points, covariate, seed, parameters)
    return normalize_rows(points)


def find_significant_axis(
    blocks: Blocks, covariate: np.ndarray, seed: int, threads: int, parameters: ClusteringParameters
) -> np.ndarray | None:
    """Return each cell's coordinate on the first dimension, or None if that does not exceed the noise.

    `covariate` and depth are projected out first. The coordinates' variance is the dimension's
    signal-to-noise ratio, which makes the axes of different marks comparable.
    """
    analysis = CorrespondenceAnalysis(blocks, threads, parameters, covariate)
    spectrum = analysis.compute_initial_spectrum(parameters.subcluster_dimension_count, seed)
    eigenvalues = spectrum.eigenvalues
    if eigenvalues[0] <= spectrum.noise_edge:
        return None
    axis = spectrum.eigenvectors[:, 0] * analysis.cell_scales[:, 0]
    return axis / axis.std() * np.sqrt(eigenvalues[0] / eigenvalues[-1] - 1)


def combine_embeddings(
    embeddings: list[np.ndarray], parameters: ClusteringParameters = DEFAULT_PARAMETERS
) -> np.ndarray:
    """Return the uncentred principal components of the concatenated `embeddings`, with rows of unit norm.

    A single embedding is returned unchanged.
    """
    if len(embeddings) == 1:
        return embeddings[0]
    points = np.hstack(embeddings)
    eigenvectors = np.linalg.eigh(points.T.astype(float) @ points).eigenvectors
    directions = eigenvectors[:, ::-1][:, : parameters.dimension_count]
    return normalize_rows(points @ normalize_signs(directions))


def _regress_out(
    points: np.ndarray, covariate: np.ndarray, seed: int, parameters: ClusteringParameters
) -> np.ndarray:
    """Return `points` minus their linear trend in `covariate`.

    The slope is the within-group (fixed-effects) least-squares estimate, with k-means groups of the
    residuals. Differences between cell types are therefore retained even if they correlate with `covariate`.
    """
    centred = covariate - covariate.mean()

    def compute_residuals(regressor: np.ndarray) -> np.ndarray:
        slopes = regressor @ points / (regressor @ regressor)
        return points - np.outer(centred, slopes)

    if not centred.any():
        return points
    group_count = len(points) // parameters.cells_per_regression_group
    group_count = max(min(parameters.max_regression_groups, group_count), 1)
    residuals = compute_residuals(centred)
    for _ in range(parameters.regression_refit_count):
        groups = fit_kmeans(residuals, group_count, seed).labels_
        group_means = np.bincount(groups, centred) / np.maximum(np.bincount(groups), 1)
        within_group = centred - group_means[groups]
        if not within_group.any():
            return points
        residuals = compute_residuals(within_group)
    return residuals
