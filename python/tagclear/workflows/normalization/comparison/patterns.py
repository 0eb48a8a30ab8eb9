"""Measures whether samples share their combinatorial patterns of marks.

Each sample is an array of log signal with the shape (region, mark).
"""

import numpy as np

from tagclear.core.kmeans import fit_kmeans, fit_kmeans_batch

PATTERN_COUNT = 30  # k-means clusters; part of the definition of both measures
CENTRE_CLUSTERING_STARTS = 5  # the centres are few, so restarts of k-means are cheap


def compute_mixing_widths(samples: list[np.ndarray], seed: int) -> np.ndarray:
    """Return each sample's mean absolute silhouette width within clusters of the pooled regions.

    The silhouette's labels are the samples, so 0 means fully mixed.
    """
    from sklearn.metrics import silhouette_samples

    points = np.vstack(samples)
    sample_indices = _make_sample_indices(samples)
    labels = fit_kmeans(points, PATTERN_COUNT, seed).labels_
    widths = np.ones(len(points))  # applies to clusters that contain only one sample
    for cluster in np.unique(labels):
        rows = np.flatnonzero(labels == cluster)
        sample_count = len(set(sample_indices[rows]))
        if sample_count == 1:
            continue
        if sample_count < len(rows):
            widths[rows] = np.abs(silhouette_samples(points[rows], sample_indices[rows]))
        else:  # the silhouette is undefined with one point per sample
            widths[rows] = 0
    return np.bincount(sample_indices, widths) / np.bincount(sample_indices)


def compute_robust_fraction(samples: list[np.ndarray], seed: int, threads: int = 1) -> float:
    """Return the fraction of patterns that occur in every sample.

    Each sample is clustered separately, and the patterns are the clusters of the pooled centres.
    """
    models = fit_kmeans_batch([(points, PATTERN_COUNT) for points in samples], seed, threads)
    centres = [model.cluster_centers_ for model in models]
    sample_indices = _make_sample_indices(centres)
    labels = fit_kmeans(np.vstack(centres), PATTERN_COUNT, seed, start_count=CENTRE_CLUSTERING_STARTS).labels_
    is_robust = [len(set(sample_indices[labels == cluster])) == len(samples) for cluster in np.unique(labels)]
    return float(np.mean(is_robust))


def _make_sample_indices(arrays: list[np.ndarray]) -> np.ndarray:
    """Return, for each row of the stacked `arrays`, the index of the array that it came from."""
    return np.repeat(np.arange(len(arrays)), [len(array) for array in arrays])
