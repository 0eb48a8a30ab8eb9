"""P-values of counts over an overdispersed background, and their false discovery rates."""

import math

import numpy as np

from tagclear.runtime.jit import compile_kernel

MIN_OVERDISPERSION = 1e-4  # approximates the Poisson limit, where the size is infinite
MAX_TERM_RATIO = 1 - 1e-12  # keeps the geometric series finite
LOG_10 = math.log(10)


@compile_kernel
def compute_nb_log_p(counts: np.ndarray, expected: np.ndarray, overdispersion: np.ndarray) -> np.ndarray:
    """Return −log10 P(X ≥ count) for each of `counts`, or 0 where it does not exceed `expected`.

    X is negative binomial with mean `expected` and variance `expected` × (1 + `overdispersion`). The tail is
    bounded by a geometric series, so the result never underflows or overstates significance.
    """
    log_p = np.zeros(len(counts))
    for row in range(len(counts)):
        count = counts[row]
        if count > expected[row] > 0:
            size = expected[row] / max(overdispersion[row], MIN_OVERDISPERSION)
            probability = expected[row] / (expected[row] + size)
            term_ratio = min(probability * max((count + size) / (count + 1), 1.0), MAX_TERM_RATIO)
            log_coefficient = math.lgamma(count + size) - math.lgamma(size) - math.lgamma(count + 1)
            log_mass = log_coefficient + count * math.log(probability) + size * math.log1p(-probability)
            log_p[row] = max((math.log1p(-term_ratio) - log_mass) / LOG_10, 0.0)
    return log_p


def adjust_p_values(log_p: np.ndarray, test_counts: np.ndarray) -> np.ndarray:
    """Return the Benjamini–Hochberg −log10 q for each −log10 p in `log_p`.

    `test_counts` holds the number of tests to correct for, which may differ between p-values.
    """
    log_expected_count = log_p - np.log10(np.maximum(test_counts, len(log_p)))
    order = np.argsort(log_expected_count)
    ranks = np.arange(len(order), 0, -1)
    log_q = np.empty(len(log_p))
    log_q[order] = np.maximum.accumulate(log_expected_count[order] + np.log10(ranks))
    return np.clip(log_q, 0, log_p)
