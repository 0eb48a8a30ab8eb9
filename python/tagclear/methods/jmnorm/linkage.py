"""Exact complete linkage without the points' distance matrix.

The nearest-neighbour chain algorithm merges the points into a few thousand small clusters, whose distance
matrix is small enough for SciPy to complete the tree.

Throughout, distances are squared, `points` has the shape (point, dimension), and `coordinates` is its
contiguous transpose. A cluster is identified by the index of its first point.
"""

import numpy as np

from tagclear.runtime.jit import compile_kernel

BLOCK_SIZE = 64  # consecutive points per bounding box
DISTANCE_BUFFER_SIZE = 8 * BLOCK_SIZE  # distances per pass when no bounding box is tested
MAX_DENSE_CLUSTERS = 4_000  # bounds SciPy's condensed distance matrix, to 64 MB


@compile_kernel
def _compute_point_distances(
    coordinates: np.ndarray, points: np.ndarray, point: int, start: int, out: np.ndarray
) -> None:
    """Fill `out` with the distances from the point with index `point` to the points from `start` onwards."""
    for offset in range(len(out)):
        out[offset] = 0.0
    for axis in range(len(coordinates)):
        coordinate = points[point, axis]
        for offset in range(min(len(out), len(points) - start)):
            out[offset] += (coordinates[axis, np.uint64(start + offset)] - coordinate) ** 2


@compile_kernel
def _compute_box_distances(
    box_minima: np.ndarray, box_maxima: np.ndarray, position: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the distance from `position` to each box. Bounds have the shape (dimension, box)."""
    out.fill(0.0)
    for axis in range(len(position)):
        minima = box_minima[axis]
        maxima = box_maxima[axis]
        coordinate = position[axis]
        for box in range(len(out)):
            out[box] += (min(max(coordinate, minima[box]), maxima[box]) - coordinate) ** 2


@compile_kernel
def _compute_linkage_distance(
    points: np.ndarray, next_members: np.ndarray, cluster: int, other_cluster: int, cutoff: float
) -> float:
    """Return the maximum distance between two clusters' members, stopping early once it reaches `cutoff`."""
    max_distance = 0.0
    member = cluster
    while member >= 0 and max_distance < cutoff:
        other_member = other_cluster
        while other_member >= 0 and max_distance < cutoff:
            distance = 0.0
            for axis in range(points.shape[1]):
                distance += (points[member, axis] - points[other_member, axis]) ** 2
            max_distance = max(max_distance, distance)
            other_member = next_members[other_member]
        member = next_members[member]
    return max_distance


@compile_kernel
def _join_clusters(next_members: np.ndarray, cluster_ids: np.ndarray, cluster: int, absorbed: int) -> None:
    """Append the members of `absorbed` to the linked list of `cluster`, and update their `cluster_ids`."""
    last_member = cluster
    while next_members[last_member] >= 0:
        last_member = next_members[last_member]
    next_members[last_member] = absorbed
    member = absorbed
    while member >= 0:
        cluster_ids[member] = cluster
        member = next_members[member]


@compile_kernel
def _run_neighbour_chain(
    points: np.ndarray,
    coordinates: np.ndarray,
    box_minima: np.ndarray,
    box_maxima: np.ndarray,
    cluster_ids: np.ndarray,
    merges: np.ndarray,
) -> None:
    """Fill `merges` with rows of (cluster, absorbed cluster, distance), and update `cluster_ids` per point.

    A cluster is a linked list in `next_members`. The distance between two clusters is at least that between
    their first points, and hence at least the distance to the bounding box of a block of points. Both lower
    bounds prune the search for the nearest neighbour.
    """
    point_count = len(points)
    box_distances = np.empty(box_minima.shape[1])
    point_distances = np.empty(BLOCK_SIZE)
    next_members = np.full(point_count, -1)
    chain = np.empty(point_count, np.int64)
    chain_distances = np.empty(point_count)  # from each cluster in `chain` to its predecessor
    chain_length = 0
    merge_count = 0
    start_point = 0
    while merge_count < len(merges):
        while chain_length == 0:  # chains start in round-robin order, so that all clusters stay small
            start_point = (start_point + 1) % point_count
            if cluster_ids[start_point] == start_point:
                chain[0] = start_point
                chain_distances[0] = np.inf
                chain_length = 1
        current = chain[chain_length - 1]
        previous = chain[chain_length - 2] if chain_length > 1 else -1
        nearest = previous
        min_distance = chain_distances[chain_length - 1]
        _compute_box_distances(box_minima, box_maxima, points[current], box_distances)
        for step in range(len(box_distances)):
            box = current // BLOCK_SIZE + step  # the cluster's own box is the most likely to be near
            if box >= len(box_distances):
                box -= len(box_distances)
            if box_distances[box] < min_distance:
                box_start = box * BLOCK_SIZE
                _compute_point_distances(coordinates, points, current, box_start, point_distances)
                for candidate in range(box_start, min(box_start + BLOCK_SIZE, point_count)):
                    if (
                        point_distances[candidate - box_start] < min_distance
                        and cluster_ids[candidate] == candidate
                        and candidate != current
                        and candidate != previous
                    ):
                        distance = _compute_linkage_distance(
                            points, next_members, current, candidate, min_distance
                        )
                        if distance < min_distance:
                            min_distance = distance
                            nearest = candidate
        if nearest != previous:
            chain[chain_length] = nearest
            chain_distances[chain_length] = min_distance
            chain_length += 1
            continue
        # The last two clusters of the chain are mutual nearest neighbours.
        cluster = min(current, nearest)
        absorbed = max(current, nearest)
        merges[merge_count, 0] = cluster
        merges[merge_count, 1] = absorbed
        merges[merge_count, 2] = min_distance
        merge_count += 1
        chain_length -= 2
        _join_clusters(next_members, cluster_ids, cluster, absorbed)


@compile_kernel
def _compute_condensed_distances(
    points: np.ndarray, coordinates: np.ndarray, cluster_offsets: np.ndarray
) -> np.ndarray:
    """Return the complete-linkage distance of each pair of clusters, in SciPy's condensed form.

    Cluster c consists of `points[cluster_offsets[c]:cluster_offsets[c + 1]]`.
    """
    cluster_count = len(cluster_offsets) - 1
    pair_distances = np.zeros(cluster_count * (cluster_count - 1) // 2)
    buffer = np.empty(DISTANCE_BUFFER_SIZE)
    max_distances = np.empty(len(points))  # from each point to the members of the current cluster
    pair_index = 0
    for cluster in range(cluster_count):
        for start in range(cluster_offsets[cluster + 1], len(points), len(buffer)):
            block = max_distances[start : start + len(buffer)]
            block.fill(0.0)
            for member in range(cluster_offsets[cluster], cluster_offsets[cluster + 1]):
                _compute_point_distances(coordinates, points, member, start, buffer)
                for offset in range(len(block)):
                    block[offset] = max(block[offset], buffer[offset])
        for other_cluster in range(cluster + 1, cluster_count):
            for member in range(cluster_offsets[other_cluster], cluster_offsets[other_cluster + 1]):
                pair_distances[pair_index] = max(pair_distances[pair_index], max_distances[member])
            pair_index += 1
    return pair_distances


def _compute_dense_merges(points: np.ndarray, cluster_ids: np.ndarray) -> np.ndarray:
    """Return the rows (cluster, absorbed cluster, distance) that merge the clusters in `cluster_ids`."""
    from scipy.cluster.hierarchy import linkage

    unique_ids, cluster_sizes = np.unique(cluster_ids, return_counts=True)
    points = points[np.argsort(cluster_ids, kind="stable")]
    distances = _compute_condensed_distances(points, points.T.copy(), np.cumsum([0, *cluster_sizes]))
    merges = linkage(distances, "complete")[:, :3]
    ids_by_node = unique_ids.tolist()  # SciPy numbers the leaves first, then one node per merge
    for row in merges:
        row[:2] = [ids_by_node[int(node)] for node in row[:2]]
        ids_by_node.append(row[0])
    return merges


def _compute_merges(points: np.ndarray, max_dense_clusters: int) -> np.ndarray:
    """Return all merges of `points` as rows of (cluster, absorbed cluster, distance), not sorted."""
    coordinates = points.T.copy()
    box_starts = np.arange(0, len(points), BLOCK_SIZE)
    box_minima = np.minimum.reduceat(coordinates, box_starts, axis=1)
    box_maxima = np.maximum.reduceat(coordinates, box_starts, axis=1)
    cluster_ids = np.arange(len(points))
    chain_merges = np.empty((max(len(points) - max_dense_clusters, 0), 3))
    _run_neighbour_chain(points, coordinates, box_minima, box_maxima, cluster_ids, chain_merges)
    return np.vstack([chain_merges, _compute_dense_merges(points, cluster_ids)])


def compute_complete_linkage(
    points: np.ndarray, max_dense_clusters: int = MAX_DENSE_CLUSTERS
) -> tuple[np.ndarray, np.ndarray]:
    """Return `merge` and `height` for `points` (point, dimension), in the format of R's hclust."""
    from scipy.spatial import KDTree

    order = KDTree(points).indices  # gives each block of consecutive points a small bounding box
    merges = _compute_merges(np.ascontiguousarray(points[order], np.float64), max_dense_clusters)
    merges = merges[np.argsort(merges[:, 2], kind="stable")]
    # hclust labels point i as -i and a cluster by the step of its latest merge, both counted from 1.
    labels = [-point - 1 for point in order.tolist()]
    merge = np.empty((len(merges), 2), np.int32)
    for step, (cluster, absorbed) in enumerate(merges[:, :2].astype(int).tolist()):
        merge[step] = sorted((labels[cluster], labels[absorbed]), key=lambda label: (label > 0, abs(label)))
        labels[cluster] = step + 1
    return merge, np.sqrt(merges[:, 2])
