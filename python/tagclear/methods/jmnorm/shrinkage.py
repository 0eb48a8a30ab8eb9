"""Chooses the fraction of JMnorm's adjustment that is applied to each mark.

The rotation propagates one mark's noise into the others, which degrades a mark whose replicates already
agree.
"""

import numpy as np

from tagclear.methods.jmnorm.core import ReferenceMapper

CANDIDATE_FRACTIONS = (1.0, 0.75, 0.5, 0.25, 0.0)  # the search grid, from full adjustment to none
MIN_VARIANCE = 1e-30  # prevents division by zero for a constant mark


def choose_adjustment_fractions(mapper: ReferenceMapper, groups: list[list[np.ndarray]]) -> np.ndarray:
    """Return the adjustment fraction of each mark.

    It is 1 if full adjustment does not increase the disagreement between replicates, and otherwise the
    candidate that minimizes it. Each of `groups` has two or more replicates, with the shape (mark, region)
    and divided by each mark's winsorized mean.
    """
    disagreements = np.zeros((len(mapper.rotation), len(CANDIDATE_FRACTIONS)))
    for replicates in groups:
        log_inputs = np.log2(np.array(replicates) + 1)
        log_outputs = np.array(
            [mapper.match_quantiles(log_values.astype(float)) for log_values in log_inputs], log_inputs.dtype
        )
        has_signal = log_inputs.any(axis=0)
        adjustments = (np.maximum(log_outputs, 0) - log_inputs) * has_signal
        for mark, index in np.ndindex(disagreements.shape):
            adjusted = log_inputs[:, mark] + CANDIDATE_FRACTIONS[index] * adjustments[:, mark]
            disagreements[mark, index] += _compute_disagreement(adjusted)
    is_full_adjustment_harmless = disagreements[:, 0] <= disagreements[:, -1]
    best_fractions = np.take(CANDIDATE_FRACTIONS, disagreements.argmin(axis=1))
    return np.where(is_full_adjustment_harmless, 1, best_fractions)


def _compute_disagreement(replicates: np.ndarray) -> float:
    """Return the fraction of the variance of `replicates` (replicate, region) that is between replicates."""
    return float(replicates.var(axis=0).mean() / max(replicates.var(), MIN_VARIANCE))
