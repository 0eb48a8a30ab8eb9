"""Clusters an embedding, by k-means or by the Leiden algorithm followed by merging."""

import random
from collections.abc import Callable
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, triu

from tagclear.core.kmeans import fit_kmeans
from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS, ClusteringParameters

# Takes cell indices, and returns True if those cells vary by more than the noise of one cell type.
type HeterogeneityTest = Callable[[np.ndarray], bool]

MIN_VARIANCE = 1e-30  # prevents division by zero


def relabel_by_size(labels: np.ndarray) -> np.ndarray:
    """Return `labels` renumbered from 0, in descending order of cluster size."""
    labels = np.unique(labels, return_inverse=True)[1]
    size_ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return size_ranks[labels]


def find_kmeans_clusters(
    embedding: np.ndarray,
    cluster_count: int,
    seed: int,
    parameters: ClusteringParameters = DEFAULT_PARAMETERS,
) -> np.ndarray:
    """Return each cell's k-means cluster, numbered in descending order of size."""
    return relabel_by_size(fit_kmeans(embedding, cluster_count, seed, parameters.kmeans_start_count).labels_)


def find_graph_clusters(
    embedding: np.ndarray,
    neighbors: np.ndarray,
    depths: np.ndarray,
    seed: int,
    is_heterogeneous: HeterogeneityTest,
    parameters: ClusteringParameters = DEFAULT_PARAMETERS,
) -> np.ndarray:
    """Return each cell's cluster, numbered in descending order of size.

    The Leiden algorithm partitions the shared-neighbour graph of `neighbors`, which has the shape (cell,
    neighbour). Maximizing modularity fragments a large cell type, so indistinct clusters are then merged.
    """
    labels = relabel_by_size(_run_leiden(neighbors, seed, parameters))
    return relabel_by_size(_merge_clusters(embedding, labels, depths, is_heterogeneous, parameters))


def _run_leiden(neighbors: np.ndarray, seed: int, parameters: ClusteringParameters) -> np.ndarray:
    """Return each cell's community. An edge's weight is the Jaccard index of two cells' neighbourhoods."""
    import igraph

    neighborhoods = np.column_stack([np.arange(len(neighbors)), neighbors])
    cell_count, neighborhood_size = neighborhoods.shape
    row_offsets = np.arange(cell_count + 1) * neighborhood_size
    adjacency = csr_matrix(
        (np.ones(neighborhoods.size, np.float32), neighborhoods.ravel(), row_offsets),
        (cell_count, cell_count),
    )
    intersections = triu(adjacency @ adjacency.T, 1, "coo")
    jaccard_indices = intersections.data / (2 * neighborhood_size - intersections.data)
    is_edge = jaccard_indices > parameters.min_jaccard_index
    edges = np.column_stack([intersections.row[is_edge], intersections.col[is_edge]])
    graph = igraph.Graph(cell_count, edges)
    igraph.set_random_number_generator(random.Random(seed))
    try:
        communities = graph.community_leiden("modularity", jaccard_indices[is_edge].tolist())
    finally:
        igraph.set_random_number_generator(random)
    return np.array(communities.membership)


class ClusterMoments(NamedTuple):
    """A cluster as a Gaussian component.

    `selection_bias` is the squared separation that selecting so few cells in so many dimensions produces by
    chance.
    """

    mean: np.ndarray
    covariance: np.ndarray
    selection_bias: float
    median_depth: float

    @classmethod
    def from_points(
        cls, points: np.ndarray, depths: np.ndarray, parameters: ClusteringParameters
    ) -> ClusterMoments:
        cell_count, dimension_count = points.shape
        return cls(
            mean=points.mean(axis=0),
            covariance=np.atleast_2d(np.cov(points.T, bias=True)),
            selection_bias=parameters.selection_bias_factor * dimension_count / cell_count,
            median_depth=float(np.median(depths)),
        )

    def compute_squared_separation(self, other: ClusterMoments, parameters: ClusteringParameters) -> float:
        """Return the squared separation from `other`, or infinity if the clusters are certainly distinct.

        It is the squared distance between the means divided by the mean variance along the line through
        them, minus the selection bias of both clusters.
        """
        difference = other.mean - self.mean
        scaled_variance = difference @ (self.covariance + other.covariance) @ difference / 2
        squared_separation = (difference @ difference) ** 2 / max(scaled_variance, MIN_VARIANCE)
        squared_separation = squared_separation - self.selection_bias - other.selection_bias
        certain_separation = parameters.certain_separation
        min_depth, max_depth = sorted((self.median_depth, other.median_depth))
        if max_depth > parameters.max_depth_ratio * min_depth:
            certain_separation *= parameters.unequal_depth_factor
        return float(squared_separation) if squared_separation <= certain_separation**2 else np.inf


def _compute_null_separation(fraction: float) -> float:
    """Return the separation of the two truncated normals that result from splitting one at `fraction`.

    It is 2.65 for a `fraction` of 0.5, and 3.8 for 0.01.
    """
    threshold = NormalDist().inv_cdf(fraction)
    means = NormalDist().pdf(threshold) / np.array([-fraction, 1 - fraction])
    variances = 1 + threshold * means - means**2
    return float(np.ptp(means) / np.sqrt(np.mean(variances)))


def _merge_clusters(
    embedding: np.ndarray,
    labels: np.ndarray,
    depths: np.ndarray,
    is_heterogeneous: HeterogeneityTest,
    parameters: ClusteringParameters,
) -> np.ndarray:
    """Merge clusters agglomeratively, closest pair first, and return `labels`, which is modified in place.

    The null hypothesis is that a pair consists of two parts of one Gaussian. It is rejected if the
    separation is certain, or if it exceeds the null separation and the pair's cells pass `is_heterogeneous`.
    """

    def compute_moments(label: int) -> ClusterMoments:
        is_member = labels == label
        return ClusterMoments.from_points(embedding[is_member], depths[is_member], parameters)

    moments = {label: compute_moments(label) for label in np.unique(labels)}
    squared_separations = np.full((len(moments), len(moments)), np.inf)  # finite for the undecided pairs
    distinct_pairs: set[tuple[int, int]] = set()

    def update_separation(first: int, second: int) -> None:
        squared_separations[first, second] = moments[first].compute_squared_separation(
            moments[second], parameters
        )

    for first, second in combinations(moments, 2):
        update_separation(first, second)
    while np.isfinite(squared_separations.min()):
        pair = divmod(int(squared_separations.argmin()), len(squared_separations))
        target, source = pair
        cell_indices = np.flatnonzero(np.isin(labels, pair))
        target_fraction = float(np.mean(labels[cell_indices] == target))
        min_separation = _compute_null_separation(target_fraction) + parameters.separation_margin
        if squared_separations[pair] > min_separation**2 and is_heterogeneous(cell_indices):
            distinct_pairs.add(pair)
            squared_separations[pair] = np.inf
            continue
        labels[labels == source] = target
        moments[target] = compute_moments(target)
        del moments[source]
        squared_separations[source] = np.inf
        squared_separations[:, source] = np.inf
        changed_pairs = {(min(target, label), max(target, label)) for label in moments if label != target}
        for first, second in changed_pairs - distinct_pairs:
            update_separation(first, second)
    return labels
