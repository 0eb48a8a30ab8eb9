"""Runs of consecutive bins, represented as half-open ranges of bin indices."""

import numpy as np

from tagclear.runtime.jit import compile_kernel


def find_runs(states: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the stop index of each run of equal, nonzero `states`.

    Runs are split at `offsets`, which must include 0 and the length of `states`.
    """
    is_boundary = np.empty(len(states) + 1, bool)
    np.not_equal(states[1:], states[:-1], out=is_boundary[1:-1])
    is_boundary[offsets] = True
    boundaries = np.flatnonzero(is_boundary)
    is_nonzero = states[boundaries[:-1]] != 0
    return boundaries[:-1][is_nonzero], boundaries[1:][is_nonzero]


@compile_kernel
def sum_runs(values: np.ndarray, first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Return the float64 sum of `values` in each range [`first`, `stop`)."""
    sums = np.zeros(len(first))
    for run in range(len(first)):
        for index in range(first[run], stop[run]):
            sums[run] += values[index]
    return sums
