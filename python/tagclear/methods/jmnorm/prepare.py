"""Puts marks on a common log scale before they are normalized jointly, and converts the result back.

Matrices have the shape (mark, region).
"""

from typing import Literal

import numpy as np

from tagclear.core.quantiles import select_top_percentile

# "relative" divides each mark by its winsorized mean, so that the log's pseudocount is dimensionless. "paper"
# applies a linear map that gives every mark a mean of 1 and the same signal-to-noise ratio. "none" leaves the
# values unchanged.
Preparation = Literal["relative", "paper", "none"]

# A quantile of the top 1% of the values. Capping there keeps a few artefacts from dominating the mean.
WINSORIZING_QUANTILE = 0.9


def select_preparation(protocol: str, prepare: bool) -> Preparation:
    """Return the preparation that the options `protocol` and `prepare` imply."""
    if not prepare:
        return "none"
    return "paper" if protocol == "paper" else "relative"


def compute_winsorized_mean(values: np.ndarray) -> float:
    """Return the mean of one mark's `values` (region,), with the highest 0.1% capped."""
    highest_values = select_top_percentile(values)
    highest_values = highest_values[highest_values > 0]
    excess = 0
    if len(highest_values):
        cap = np.quantile(highest_values, WINSORIZING_QUANTILE, method="lower")
        excess = np.maximum(highest_values - cap, 0).sum()
    return float(values.sum() - excess) / len(values)


def compute_mark_means(values: np.ndarray) -> np.ndarray:
    """Return each mark's winsorized mean, with the shape (mark, 1)."""
    return np.array([[compute_winsorized_mean(mark_values)] for mark_values in values])


def compute_units(values: np.ndarray, preparation: Preparation) -> np.ndarray:
    """Return the output value that corresponds to 1 on the prepared scale, with the shape (mark, 1)."""
    return compute_mark_means(values) if preparation == "relative" else np.ones((len(values), 1))


def _fit_paper_preparation(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each mark's mean and slope for the paper's preparation, slope × (x − mean) + 1."""
    means = values.mean(axis=1)
    top_means = np.array([select_top_percentile(mark_values).mean() for mark_values in values])
    slopes = (np.median(top_means) - np.median(means)) / (top_means - means)
    return means, slopes


def compute_clipped_fraction(values: np.ndarray) -> float:
    """Return the fraction of `values` that the paper's preparation clips to 0, except each mark's minimum."""
    means, slopes = _fit_paper_preparation(values)
    clipped_counts = [
        np.count_nonzero((mark_values <= mean - 1 / slope) & (mark_values > mark_values.min()))
        for mark_values, mean, slope in zip(values, means, slopes, strict=True)
    ]
    return sum(clipped_counts) / values.size


def to_log(values: np.ndarray, preparation: Preparation, out: np.ndarray | None = None) -> np.ndarray:
    """Return log2(x + 1), where x is `values` after `preparation`. `out` may be `values` itself."""
    if preparation != "paper":
        scaled = np.multiply(values, 1 / compute_units(values, preparation), out=out)
        scaled += 1
        return np.log2(scaled, out=scaled)
    means, slopes = _fit_paper_preparation(values)
    scaled = np.subtract(values, means[:, None], out=out)
    scaled *= slopes[:, None]
    scaled += 2  # the prepared mean of 1, plus the pseudocount
    np.maximum(scaled, 1, out=scaled)
    return np.log2(scaled, out=scaled)


def to_linear(log_values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Overwrite `log_values` with max((2^x − 1) × `units`, 0), and return them."""
    np.exp2(log_values, out=log_values)
    log_values -= 1
    log_values *= units
    return np.maximum(log_values, 0, out=log_values)
