"""Poisson regression with an identity link and non-negative coefficients."""

import numpy as np

TOLERANCE = 1e-4  # the change in the fitted counts, relative to their total, at which iteration stops
MAX_ITERATIONS = 500  # collinear features converge slowly, while their fitted sum has long been stable


def fit_nonnegative_poisson(
    counts: np.ndarray, offset: np.ndarray, features: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the β ≥ 0 that maximizes the weighted likelihood of counts ~ Poisson(offset + β @ features).

    `features` is non-negative, of shape (feature, observation). `offset` is positive. The algorithm is
    expectation-maximization, in which only the observations with a non-zero count enter an iteration.
    """
    exposures = features @ weights
    is_used = exposures > 0
    observed = np.flatnonzero(counts * weights)
    weighted_counts = counts[observed] * weights[observed]
    offset = offset[observed]
    # Each feature is scaled to a weighted sum of 1, so that its coefficient is the count that it explains.
    densities = features[:, observed][is_used] / exposures[is_used, None]
    explained = np.full(len(densities), weighted_counts.sum() / (len(densities) + 1))
    for _ in range(MAX_ITERATIONS):
        previous = explained
        means = offset + previous @ densities
        explained = previous * (densities @ (weighted_counts / means))
        if np.abs(explained - previous).sum() <= TOLERANCE * weighted_counts.sum():
            break
    coefficients = np.zeros(len(features))
    coefficients[is_used] = explained / exposures[is_used]
    return coefficients
