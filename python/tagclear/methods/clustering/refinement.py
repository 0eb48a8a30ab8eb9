"""Refines clusters from the counts: splits bimodal clusters, and reassigns cells by likelihood."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from tagclear.methods.clustering.blocks import Blocks, compute_cell_totals, select_cells
from tagclear.methods.clustering.clusters import relabel_by_size
from tagclear.methods.clustering.embedding import find_significant_axis
from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS, ClusteringParameters
from tagclear.runtime.parallel import map_in_threads

# These two keep the expected counts positive.
MIN_BIN_TOTAL = 1e-6
MIN_DEPTH_FRACTION = 1e-9


class MarkMatrix(NamedTuple):
    """One mark's counts (bin, cell), and a per-cell `covariate` that must not separate clusters."""

    blocks: Blocks
    covariate: np.ndarray


def find_significant_axes(
    marks: list[MarkMatrix],
    cell_indices: np.ndarray,
    seed: int,
    threads: int,
    parameters: ClusteringParameters = DEFAULT_PARAMETERS,
) -> list[np.ndarray]:
    """Embed only the cells `cell_indices`, and return each mark's first axis that exceeds the noise."""
    axes = []
    for mark in marks:
        blocks = select_cells(mark.blocks, cell_indices, threads)
        axis = find_significant_axis(blocks, mark.covariate[cell_indices], seed, threads, parameters)
        if axis is not None:
            axes.append(axis)
    return axes


def split_clusters(
    labels: np.ndarray,
    marks: list[MarkMatrix],
    seed: int,
    threads: int,
    parameters: ClusteringParameters = DEFAULT_PARAMETERS,
) -> np.ndarray:
    """Return new labels, after recursively bisecting every cluster whose first dimension is bimodal.

    Each cluster is embedded alone, so that the noise of other cells does not mask a rare or similar type.
    """
    new_labels = labels.copy()
    stack = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    while stack:
        cell_indices = stack.pop()
        if len(cell_indices) < parameters.min_cells_to_split:
            continue
        axes = find_significant_axes(marks, cell_indices, seed, threads, parameters)
        if not axes:
            continue
        joint_axis = np.linalg.svd(np.column_stack(axes), full_matrices=False).U[:, 0]
        is_upper = _find_upper_mode(joint_axis, parameters)
        if is_upper is not None:
            new_labels[cell_indices[is_upper]] = new_labels.max() + 1
            stack += [cell_indices[is_upper], cell_indices[~is_upper]]
    return relabel_by_size(new_labels)


def _find_upper_mode(values: np.ndarray, parameters: ClusteringParameters) -> np.ndarray | None:
    """Return the mask of the `values` above Otsu's threshold, or None if they are not bimodal.

    The threshold maximizes the between-class variance. Both classes must be large enough, and their means
    far enough apart in pooled standard deviations.
    """
    centred = values - values.mean()
    ordered = np.sort(centred)
    lower_sizes = np.arange(1, len(values))
    between_class_variances = np.cumsum(ordered)[:-1] ** 2 / (lower_sizes * (len(values) - lower_sizes))
    lower, upper = np.split(ordered, [int(between_class_variances.argmax()) + 1])
    if min(len(lower), len(upper)) < parameters.min_subcluster_cells:
        return None
    pooled_sd = np.sqrt((lower.var() * len(lower) + upper.var() * len(upper)) / len(values))
    if upper.mean() - lower.mean() < parameters.min_split_separation * pooled_sd:
        return None
    return centred >= upper[0]


def reassign_cells(
    labels: np.ndarray,
    marks: list[MarkMatrix],
    threads: int,
    parameters: ClusteringParameters = DEFAULT_PARAMETERS,
) -> np.ndarray:
    """Return each cell's maximum a posteriori cluster, since an embedding misplaces cells of low depth.

    This is classification EM for a mixture of multinomials, with independent marks and a prior that is
    proportional to cluster size.
    """
    if not labels.any():
        return labels
    mark_depths = [compute_cell_totals(mark.blocks) for mark in marks]
    for _ in range(parameters.reassignment_iterations):
        log_posteriors = np.tile(np.log(np.bincount(labels)), (len(labels), 1))
        for mark, depths in zip(marks, mark_depths, strict=True):
            _add_log_likelihoods(log_posteriors, mark.blocks, depths, labels, threads, parameters)
        previous_labels = labels
        labels = relabel_by_size(log_posteriors.argmax(axis=1))
        if (labels == previous_labels).all():
            break
    return labels


def _add_log_likelihoods(
    log_posteriors: np.ndarray,
    blocks: Blocks,
    depths: np.ndarray,
    labels: np.ndarray,
    threads: int,
    parameters: ClusteringParameters,
) -> None:
    """Add the multinomial log-likelihoods of `blocks` to `log_posteriors`, of shape (cell, cluster)."""
    depth_fractions = np.bincount(labels, depths) / depths.sum()
    depth_fractions = np.maximum(depth_fractions, MIN_DEPTH_FRACTION).astype(np.float32)
    score_block = partial(_score_block, labels=labels, depth_fractions=depth_fractions, parameters=parameters)
    expected_totals = np.zeros(len(depth_fractions))
    for block_log_likelihoods, block_totals in map_in_threads(score_block, blocks, threads):
        log_posteriors += block_log_likelihoods
        expected_totals += block_totals
    log_posteriors -= np.outer(depths, np.log(expected_totals / depths.sum()))


def _score_block(
    block: csr_matrix, labels: np.ndarray, depth_fractions: np.ndarray, parameters: ClusteringParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unnormalized log-likelihoods (cell, cluster) of `block`, and each cluster's normalizer.

    A cluster's rate in a bin, relative to that of all cells, is the posterior mean of a gamma-Poisson model.
    The gamma prior has mean 1, and its variance is a moment estimate from the bin's Pearson χ². The rates of
    a cell's own cluster are leave-one-out estimates.
    """
    cluster_count = len(depth_fractions)
    counts = block @ np.eye(cluster_count, dtype=np.float32)[labels]
    bin_totals = np.maximum(counts.sum(axis=1, keepdims=True), MIN_BIN_TOTAL)
    expected_counts = bin_totals * depth_fractions
    chi_squared = ((counts - expected_counts) ** 2 / expected_counts).sum(axis=1, keepdims=True)
    rate_variances = (chi_squared - parameters.null_dispersion * (cluster_count - 1)) / bin_totals
    pseudocounts = 1 / rate_variances.clip(parameters.min_rate_variance, parameters.max_rate_variance)
    rates = (counts + pseudocounts) / (expected_counts + pseudocounts)
    log_likelihoods = block.T @ np.log(rates)
    adjustments = _compute_leave_one_out_adjustments(block, labels, counts + pseudocounts, parameters)
    log_likelihoods[np.arange(len(labels)), labels] += adjustments
    return log_likelihoods, (rates * bin_totals).sum(axis=0)


def _compute_leave_one_out_adjustments(
    block: csr_matrix, labels: np.ndarray, cluster_counts: np.ndarray, parameters: ClusteringParameters
) -> np.ndarray:
    """Return each cell's change in log-likelihood when excluded from `cluster_counts` (bin, cluster)."""
    bin_count, cluster_count = cluster_counts.shape
    flat_indices = np.repeat(np.arange(bin_count) * cluster_count, np.diff(block.indptr))
    flat_indices += labels.take(block.indices)
    fractions = block.data / cluster_counts.ravel().take(flat_indices)
    np.minimum(fractions, parameters.max_left_out_fraction, out=fractions)
    return np.bincount(block.indices, block.data * np.log1p(-fractions), len(labels))
