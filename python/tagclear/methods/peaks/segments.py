"""Segments a track into enriched and background states with a two-state hidden Markov model."""

import numpy as np

from tagclear.runtime.jit import compile_kernel


@compile_kernel
def decode_viterbi_path(log_likelihood_ratios: np.ndarray, offsets: np.ndarray, penalty: float) -> np.ndarray:
    """Return a mask of the enriched state on the most likely path, with `penalty` for each state transition.

    `log_likelihood_ratios` holds each position's log ratio of enriched to background, and is overwritten.
    Each range between consecutive `offsets` starts and ends in the background state.
    """
    is_enriched = np.empty(len(log_likelihood_ratios), np.bool_)
    limit = np.float32(penalty)
    for chrom in range(len(offsets) - 1):
        advantage = -limit  # best path score ending in the enriched state minus that in background
        for index in range(offsets[chrom], offsets[chrom + 1]):
            advantage = min(max(advantage, -limit), limit) + log_likelihood_ratios[index]
            log_likelihood_ratios[index] = advantage
        state = False
        for index in range(offsets[chrom + 1] - 1, offsets[chrom] - 1, -1):
            state = (log_likelihood_ratios[index] > limit) | (state & (log_likelihood_ratios[index] > -limit))
            is_enriched[index] = state
    return is_enriched
