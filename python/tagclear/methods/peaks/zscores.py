"""Peaks and differential regions among the rows of a matrix, as the JMnorm paper calls them."""

import numpy as np
from scipy.special import ndtr, ndtri

from tagclear.core.quantiles import flag_largest_values
from tagclear.options.defaults import MATRIX_FDR


def _compute_threshold(values: np.ndarray, background: np.ndarray, fdr: float) -> float:
    """Return the smallest of `values` that is significant at `fdr`, or infinity if none is.

    P-values are one-sided, from z-scores against `background`, and adjusted by Benjamini–Hochberg.
    """
    mean = background.mean()
    standard_deviation = background.std()
    if not standard_deviation:
        return float(np.nextafter(background[0], np.inf))
    nominal_threshold = mean - ndtri(fdr) * standard_deviation
    candidates = np.sort(values[values > nominal_threshold])[::-1]
    p_values = ndtr((mean - candidates) / standard_deviation)
    ranks = np.arange(1, len(candidates) + 1)
    significant = np.flatnonzero(p_values * len(values) < fdr * ranks)
    return float(candidates[significant[-1]]) if len(significant) else np.inf


def call_zscore_peaks(values: np.ndarray, fdr: float = MATRIX_FDR) -> np.ndarray:
    """Return a mask of the `values` whose z-score is significant at the false discovery rate `fdr`.

    A first pass uses all values as the background, and a second pass excludes the peaks of the first.
    """
    background = values[values < _compute_threshold(values, values, fdr)]
    return values >= _compute_threshold(values, background if len(background) else values, fdr)


def call_differential_regions(values: np.ndarray, other: np.ndarray, count: int, offset: float) -> np.ndarray:
    """Return the sign of the change for the `count` regions with the largest fold change, and 0 elsewhere.

    The fold change is (`values` + `offset`) / (`other` + `offset`).
    """
    log2_change = np.log2((values + offset) / (other + offset)).astype(np.float32)  # float32 preserves ties
    return (np.sign(log2_change) * flag_largest_values(np.abs(log2_change), count)).astype(np.int8)
