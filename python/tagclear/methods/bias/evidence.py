"""Tests whether the reads at unmarked sites are Tn5 bias, or could be weak signal of the mark.

Each test returns the probability that the fit has one property of Tn5 bias.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tagclear.core.marks import Mark
from tagclear.methods.bias.mixture import TINY
from tagclear.methods.bias.parameters import BiasParameters
from tagclear.methods.bias.power_law import PowerLawPosterior
from tagclear.methods.bias.sites import SiteCounts


class Evidence(NamedTuple):
    """The combined result of the tests.

    `log_odds` is the natural log of the odds that all tests pass, and `weakest_test` is the failure message
    of the test with the lowest probability.
    """

    log_odds: float
    weakest_test: str


def estimate_excess(
    counts: np.ndarray, background: np.ndarray, weights: np.ndarray, parameters: BiasParameters
) -> tuple[float, float]:
    """Return the weighted sum of `counts` minus `background`, and its standard error."""
    background_sum = weights @ background
    count_variance = parameters.count_dispersion * (background_sum + 1)
    background_variance = (parameters.background_relative_error * background_sum) ** 2
    return float(weights @ counts - background_sum), float(np.sqrt(count_variance + background_variance))


def compute_flank_ratio(counts: SiteCounts, weights: np.ndarray) -> float:
    """Return the flank excess divided by the core excess, each summed over the sites with `weights`."""
    return float(weights @ counts.flank_excess / max(weights @ counts.core_excess, 1))


def compute_max_flank_ratio(
    counts: SiteCounts,
    p_unmarked: np.ndarray,
    is_separated: bool,
    mark: Mark,
    is_matched: bool,
    parameters: BiasParameters,
) -> float:
    """Return the highest flank-to-core ratio at which the reads at unmarked sites qualify as bias.

    For an active mark, the limit is reduced unless `is_separated`, and is capped at a fraction of the marked
    sites' ratio.
    """
    if mark.is_depleted_at_open_sites and is_matched:
        return parameters.max_depleted_atac_flank_ratio
    max_ratio = parameters.max_broad_flank_ratio if mark.is_broad else parameters.max_narrow_flank_ratio
    if mark.role != "active":
        return max_ratio
    if not is_separated:
        max_ratio *= parameters.unseparated_flank_ratio_factor
    return min(max_ratio, parameters.max_relative_flank_ratio * compute_flank_ratio(counts, 1 - p_unmarked))


def compute_shape_probability(
    counts: SiteCounts, p_unmarked: np.ndarray, max_ratio: float, parameters: BiasParameters
) -> float:
    """Return the probability that the flank-to-core ratio of the unmarked sites is below `max_ratio`."""
    from scipy.special import ndtr

    margins = p_unmarked * (max_ratio * counts.core_excess - counts.flank_excess)
    background_error = parameters.background_relative_error * (p_unmarked @ counts.flank_background)
    return float(ndtr(margins.sum() / np.sqrt(margins @ margins + background_error**2 + 1)))


def compute_proportionality_probability(
    posterior: PowerLawPosterior, has_heights: bool, parameters: BiasParameters
) -> float:
    """Return the posterior probability that the power law is consistent with Tn5 bias.

    Few sites may lack bias (π). If `has_heights`, meaning that the accessibility is quantitative, the bias
    must also increase with accessibility (γ) and have little scatter (σ).
    """
    log_sd, closed_fraction, exponent, _ = np.ix_(*posterior.axes)
    is_tn5 = closed_fraction <= parameters.tn5_max_closed_fraction
    if has_heights:
        is_tn5 = is_tn5 & (log_sd <= parameters.tn5_max_log_sd) & (exponent >= parameters.tn5_min_exponent)
    return float((posterior.probabilities * is_tn5).sum())


def is_mark_separated(
    counts: SiteCounts, p_unmarked: np.ndarray, expected_bias: np.ndarray, parameters: BiasParameters
) -> bool:
    """Return True if the marked sites' core excess is at least `min_mark_to_bias_ratio` times their bias."""
    marked_excess = (1 - p_unmarked) @ counts.core_excess
    return bool(marked_excess >= parameters.min_mark_to_bias_ratio * ((1 - p_unmarked) @ expected_bias))


def weigh_evidence(
    counts: SiteCounts,
    p_unmarked: np.ndarray,
    expected_bias: np.ndarray,
    posterior: PowerLawPosterior,
    has_heights: bool,
    mark: Mark,
    is_matched: bool,
    parameters: BiasParameters,
) -> Evidence:
    """Return the combined evidence that the excess at the unmarked sites of `counts` is Tn5 bias.

    The shape test always applies. The proportionality test applies unless `mark` is depleted at open sites,
    and the separation test applies if its role is unknown. The probabilities are multiplied, and the log odds
    are clipped to ±`parameters.max_log_odds`.
    """
    is_separated = is_mark_separated(counts, p_unmarked, expected_bias, parameters)
    max_ratio = compute_max_flank_ratio(counts, p_unmarked, is_separated, mark, is_matched, parameters)
    shape = compute_shape_probability(counts, p_unmarked, max_ratio, parameters)
    probabilities = {"the reads at open sites are wide enough to be the mark's own": shape}
    if not mark.is_depleted_at_open_sites:
        proportionality = compute_proportionality_probability(posterior, has_heights, parameters)
        probabilities["the reads at open sites do not follow accessibility closely"] = proportionality
    if mark.role == "unknown":  # a factor's peaks are as narrow as bias, so only their height differs
        probabilities["the marked sites are not far above the others"] = float(is_separated)
    probability = float(np.prod(list(probabilities.values())))
    log_odds = np.log(probability + TINY) - np.log(max(1 - probability, TINY))
    clipped = np.clip(log_odds, -parameters.max_log_odds, parameters.max_log_odds)
    return Evidence(float(clipped), min(probabilities, key=probabilities.__getitem__))


def is_bias_proven(log_odds: Sequence[float], mark: Mark, parameters: BiasParameters) -> bool:
    """Return True if the mean `log_odds` of one or more libraries of `mark` allows subtraction."""
    required = 0.0 if mark.is_depleted_at_open_sites else parameters.min_log_odds
    return bool(np.mean(log_odds) >= required)
