"""k-means clustering whose result is independent of the thread count."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from tagclear.runtime.parallel import map_in_threads


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Return a cached controller, because discovering the thread pools is slower than a small k-means fit."""
    return ThreadpoolController()


def fit_kmeans_batch(
    jobs: Sequence[tuple[np.ndarray, int]], seed: int, threads: int, start_count: int = 1
) -> list[Any]:
    """Return a fitted scikit-learn KMeans for each (points, cluster count) pair in `jobs`.

    The cluster count is capped at the number of points. Each fit is the best of `start_count`
    initializations, and runs on one thread, because multithreading would change the floating-point rounding.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    controller = _get_threadpool_controller()

    def fit_job(job: tuple[np.ndarray, int]) -> Any:
        points, cluster_count = job
        with controller.limit(limits=1, user_api="openmp"):  # the OpenMP limit is thread-local
            return KMeans(min(cluster_count, len(points)), n_init=start_count, random_state=seed).fit(points)

    with controller.limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than clusters
        return list(map_in_threads(fit_job, jobs, threads))


def fit_kmeans(points: np.ndarray, cluster_count: int, seed: int, start_count: int = 1) -> Any:
    """Return a KMeans with at most `cluster_count` clusters, fitted to `points` (point, dimension)."""
    return fit_kmeans_batch([(points, cluster_count)], seed, threads=1, start_count=start_count)[0]
