"""JMnorm: fits the reference's principal components and clusters, and maps target samples onto them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from tagclear.core.quantiles import RankedVector
from tagclear.methods.jmnorm.linkage import compute_complete_linkage
from tagclear.methods.jmnorm.prepare import Preparation, compute_units, to_linear, to_log
from tagclear.runtime.jit import compile_kernel
from tagclear.runtime.parallel import map_in_threads

MAX_LINKAGE_REGIONS = 20_000  # the published sample size for choosing K
MAX_KMEANS_REGIONS = 200_000  # bounds the time of k-means
MAX_CLUSTER_COUNT = 10_000  # cluster labels are int16
PUBLISHED_CLUSTER_COUNT = 40
MIN_MEAN_CLUSTER_SIZE = 100  # regions; quantiles are estimated within each cluster
BLOCK_SIZE = 1024  # regions per pass of a kernel, so that its buffers stay in the CPU cache

# Takes hclust's merge and height, the points and the minimum cluster size. Returns the number of clusters.
TreeCutter = Callable[[np.ndarray, np.ndarray, np.ndarray, int], int]


@compile_kernel
def apply_rotation(rotation: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Overwrite `values` (mark, region) with `rotation @ values`, and return it.

    BLAS is avoided because it may round identical columns differently, which would break their tie in rank.
    """
    rotated = np.empty((len(rotation), BLOCK_SIZE))
    for start in range(0, values.shape[1], BLOCK_SIZE):
        rotated.fill(0.0)
        for component in range(len(rotation)):
            target = rotated[component]
            for mark in range(len(values)):
                source = values[mark, start : start + BLOCK_SIZE]
                weight = rotation[component, mark]
                for region in range(len(source)):
                    target[region] += weight * source[region]
        for component in range(len(rotation)):
            source = rotated[component]
            target = values[component, start : start + BLOCK_SIZE]
            for region in range(len(target)):
                target[region] = source[region]
    return values


@compile_kernel
def assign_clusters(components: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of `centres` for each column of `components` (component, region)."""
    labels = np.zeros(components.shape[1], np.int16)
    min_distances = np.empty(BLOCK_SIZE)
    distances = np.empty(BLOCK_SIZE)
    for start in range(0, len(labels), BLOCK_SIZE):
        block_labels = labels[start : start + BLOCK_SIZE]
        for cluster in range(len(centres)):
            distances.fill(0.0)
            for component in range(len(components)):
                source = components[component, start : start + BLOCK_SIZE]
                coordinate = centres[cluster, component]
                for region in range(len(source)):
                    distances[region] += (source[region] - coordinate) ** 2
            for region in range(len(block_labels)):
                is_closer = cluster == 0 or distances[region] < min_distances[region]
                min_distances[region] = distances[region] if is_closer else min_distances[region]
                block_labels[region] = cluster if is_closer else block_labels[region]
    return labels


def compute_components(values: np.ndarray, preparation: Preparation) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotation (component, mark) and the rotated values (component, region) of the reference.

    The rows of the rotation are the right singular vectors of the prepared region × mark matrix. Each is
    signed so that its largest loading is positive.
    """
    log_values = to_log(values, preparation)
    with threadpool_limits(1):
        eigenvectors = np.linalg.eigh(log_values @ log_values.T).eigenvectors
    rotation = eigenvectors.T[::-1]
    largest_loadings = rotation[np.arange(len(rotation)), np.abs(rotation).argmax(axis=1)]
    rotation = np.ascontiguousarray(rotation * np.sign(largest_loadings)[:, None])
    return rotation, apply_rotation(rotation, log_values)


def sample_regions(components: np.ndarray, sort_keys: np.ndarray, seed: int) -> np.ndarray:
    """Return a random sample of the columns of `components`, with the shape (region, component).

    The sample and its order depend on `seed` and the regions' `sort_keys`, not on the order of the regions.
    """
    order = np.argsort(sort_keys)
    sample_size = min(len(order), MAX_KMEANS_REGIONS)
    sampled_ranks = np.random.default_rng(seed).choice(len(order), sample_size, replace=False)
    return np.ascontiguousarray(components[:, order[sampled_ranks]].T)


def choose_cluster_count(points: np.ndarray, cut_tree: TreeCutter) -> int:
    """Return the number of clusters that `cut_tree` finds in the complete linkage of the first `points`."""
    points = points[:MAX_LINKAGE_REGIONS]
    min_cluster_size = max(round(len(points) / 100), 1)  # 1% of the points, as published
    merge, height = compute_complete_linkage(points)
    return max(int(cut_tree(merge, height, points, min_cluster_size)), 1)


def compute_default_cluster_count(region_count: int) -> int:
    """Return the paper's K, reduced if the mean cluster would be smaller than `MIN_MEAN_CLUSTER_SIZE`."""
    return max(min(PUBLISHED_CLUSTER_COUNT, region_count // MIN_MEAN_CLUSTER_SIZE), 1)


@dataclass(frozen=True)
class ReferenceMapper:
    """The reference's distributions, onto which a target sample is quantile-normalized.

    `sorted_components` and `clustered_components` have the shape (component, region). Each row of the first
    is sorted. In the second, cluster c occupies the columns `cluster_offsets[c]:cluster_offsets[c + 1]`, and
    each row is sorted within each cluster. `centres` omits empty clusters.
    """

    preparation: Preparation
    units: np.ndarray
    rotation: np.ndarray
    centres: np.ndarray
    sorted_components: np.ndarray
    clustered_components: np.ndarray
    cluster_offsets: np.ndarray

    @classmethod
    def from_values(
        cls, values: np.ndarray, preparation: Preparation, rotation: np.ndarray, centres: np.ndarray
    ) -> ReferenceMapper:
        """Return the mapper for the reference's linear `values` (mark, region)."""
        components = apply_rotation(rotation, to_log(values, preparation))
        labels = assign_clusters(components, centres)
        cluster_sizes = np.bincount(labels, minlength=len(centres))
        is_occupied = cluster_sizes > 0
        cluster_offsets = np.concatenate([[0], np.cumsum(cluster_sizes[is_occupied])])
        clustered_components = components.take(np.argsort(labels, kind="stable"), axis=1)
        for start, stop in pairwise(cluster_offsets):
            clustered_components[:, start:stop].sort(axis=1)
        components.sort(axis=1)
        return cls(
            preparation=preparation,
            units=compute_units(values, preparation),
            rotation=rotation,
            centres=centres[is_occupied],
            sorted_components=components,
            clustered_components=clustered_components,
            cluster_offsets=cluster_offsets,
        )

    def normalize_values(
        self, values: np.ndarray, threads: int, adjustment_fractions: np.ndarray
    ) -> np.ndarray:
        """Overwrite the linear `values` (mark, region) with their normalized values, and return them.

        On the log scale, each mark is interpolated between its input (at an adjustment fraction of 0) and
        JMnorm's output (at 1).
        """
        log_values = to_log(values, self.preparation, out=values)
        weighted_inputs = {
            mark: log_values[mark] * (1 - adjustment_fractions[mark])
            for mark in np.flatnonzero(adjustment_fractions < 1)
        }
        log_values = self.match_quantiles(log_values, threads)
        for mark, weighted_input in weighted_inputs.items():
            log_values[mark] = adjustment_fractions[mark] * np.maximum(log_values[mark], 0) + weighted_input
        return to_linear(log_values, self.units)

    def match_quantiles(self, log_values: np.ndarray, threads: int = 1) -> np.ndarray:
        """Apply the published steps in place to the prepared `log_values` (mark, region), and return them.

        The steps are: rotate, quantile-normalize each component, assign the regions to clusters,
        quantile-normalize each component within each cluster, and rotate back.
        """
        components = apply_rotation(self.rotation, log_values)

        def match_component(index: int) -> RankedVector:
            ranking = RankedVector(components[index])
            components[index] = ranking.map_quantiles(self.sorted_components[index])
            return ranking

        def match_component_within_clusters(index: int) -> None:
            components[index] = rankings[index].map_group_quantiles(
                labels, self.clustered_components[index], self.cluster_offsets
            )

        rankings = list(map_in_threads(match_component, range(len(components)), threads))
        labels = assign_clusters(components, self.centres)
        list(map_in_threads(match_component_within_clusters, range(len(components)), threads))
        rankings.clear()
        return apply_rotation(self.rotation.T.copy(), components)
