"""Estimates the scale ratio between two conditions from the regions whose signal is invariant.

For enriched region i, let rᵢ be the log2 ratio of the condition's signal to the baseline condition's. The rᵢ
follow a mixture with one component for each set of regions that share a fold change. The component of the
invariant regions is located at the unknown log2 scale ratio θ, and need not be the largest.

1. The candidates for θ are the modes of a Gaussian kernel density estimate f of the rᵢ.
2. The prior is θ ~ Normal(b, s²), where b is the log2 ratio of the mean backgrounds. Its variance
   s² = σ²(1/n₁ + 1/n₂) + τ² describes antibody efficiency: σ² is the variance of log2(background / signal)
   between replicates, n₁ and n₂ are the replicate counts, and τ² is a fixed variance between conditions.
   Without background regions, the prior is flat.
3. The mode that maximizes f × prior is selected, and refined by Tukey's biweight M-estimator.
4. If every mode is an outlier under the prior, no enriched region is taken as invariant, and θ = b.

The tuning constants are judgements, not fitted values, unless their comment derives them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

# Classification of regions as enriched or background.
WINSORIZED_ONE_IN = 1000  # the highest 0.1% are capped, so that a few artefacts cannot set the threshold
# The minimum ratio of the two classes' means. Below it, the lower class is weak peaks rather than background.
MIN_ENRICHMENT_RATIO = 3
# Background is at most this fraction of the threshold, which excludes regions of intermediate signal.
MAX_BACKGROUND_FRACTION = 0.5

# Pooling of sparse regions.
POOL_SIZES = (4, 16)  # regions per pool, tried in order; the last bounds the loss of resolution
MIN_POOL_COUNT = 500  # pooling must leave enough ratios for a density estimate
MAX_ZERO_FRACTION = 0.01  # of the enriched pools; a zero in either condition gives no finite log ratio

# The prior. Standard deviations are in log2 units.
MIN_BACKGROUND_REGIONS = 50  # bounds the sampling error of a mean background, which s² omits
# σ² is shrunk towards this standard deviation, so that it is defined without replicates.
PRIOR_REPLICATE_SD = 0.4
PRIOR_DEGREES_OF_FREEDOM = 2  # the weight of `PRIOR_REPLICATE_SD`, equivalent to two more replicates
# τ. Conditions are often prepared in separate batches, an effect that replicates cannot measure.
BATCH_SD = 0.3
# A mode is an outlier if its distance from b exceeds both limits. The second, about threefold, is the
# smallest global change that is not attributed to antibody efficiency.
MAX_Z_SCORE = 3
MIN_GLOBAL_LOG2_CHANGE = 1.5

# The density estimate. Lengths are in log2 units.
MAX_LOG2_RATIO = 12  # makes the ratio finite for a region with a zero, and bounds the histogram
HISTOGRAM_BIN_WIDTH = 0.02  # a fifth of the minimum bandwidth
NORMAL_IQR = 1.35  # the interquartile range of the standard normal distribution
# Silverman's rule of thumb, factor × standard deviation × n^(−1/5), with a larger factor than his 0.9 and
# with two lower limits. Ratios of low counts are discrete, and would otherwise produce spurious modes.
BANDWIDTH_FACTOR = 1.5
BANDWIDTH_EXPONENT = -0.2
MIN_RELATIVE_BANDWIDTH = 0.3  # in standard deviations
MIN_BANDWIDTH = 0.1
MIN_RELATIVE_MODE_DENSITY = 0.1  # of the highest mode; excludes fluctuations in the tails

# Selection and refinement of a mode.
# Log2 ratios within this distance count as equal, both for the invariant fraction and for competing modes.
LOG2_RATIO_TOLERANCE = 0.5
MIN_POSTERIOR_ODDS = 2  # of the selected mode against each distinct mode; lower odds are ambiguous
BIWEIGHT_ITERATIONS = 10  # bounds the reweighting, which starts at the mode and has no convergence test
BIWEIGHT_TUNING_CONSTANT = 4  # in median absolute residuals; larger residuals have zero weight
MIN_RESIDUAL_SCALE = 0.02  # keeps the weights defined when most residuals are zero


@dataclass(frozen=True)
class ScaleEstimate:
    """The estimated scale of a condition relative to the baseline condition.

    `ratio` is 2^θ, and `invariant_fraction` is the fraction of enriched regions whose log2 ratio is within
    `LOG2_RATIO_TOLERANCE` of θ. `basis` is "regions" if θ is a mode, "contested" if that choice is ambiguous,
    and "background" if θ is the background's ratio.
    """

    ratio: float
    invariant_fraction: float
    basis: Literal["regions", "contested", "background"]


class RegionMasks(NamedTuple):
    """Boolean masks of the enriched regions and of the background. A region may be in neither."""

    is_enriched: np.ndarray
    is_background: np.ndarray


class ReplicateMeans(NamedTuple):
    """Each replicate's mean signal in the two classes of regions, or 0 where it cannot be measured."""

    background: np.ndarray
    enriched: np.ndarray


class BackgroundPrior(NamedTuple):
    """The normal prior of θ: its mean b and its standard deviation s, in log2 units."""

    log2_ratio: float
    standard_error: float


def classify_regions(signal: np.ndarray) -> RegionMasks:
    """Classify regions as enriched or background by Otsu's threshold on the square root of `signal`.

    The square root stabilizes the variance of counts. If the classes are not well separated, as in a list of
    peaks, every region with signal is enriched and there is no background.
    """
    sorted_signal = np.sort(signal[signal > 0])
    cap = sorted_signal[-1 - len(sorted_signal) // WINSORIZED_ONE_IN]
    split_index = _find_otsu_split(np.sqrt(np.minimum(sorted_signal, cap)))
    lower_class = sorted_signal[:split_index]
    upper_class = sorted_signal[split_index:]
    if not split_index or upper_class.mean() < MIN_ENRICHMENT_RATIO * lower_class.mean():
        return RegionMasks(signal > 0, np.zeros(len(signal), bool))
    threshold = sorted_signal[split_index]
    return RegionMasks(signal >= threshold, signal <= threshold * MAX_BACKGROUND_FRACTION)


def _find_otsu_split(sorted_values: np.ndarray) -> int:
    """Return the size of the lower class that maximizes the between-class variance, or 0 for one value."""
    if len(sorted_values) < 2:
        return 0
    lower_sizes = np.arange(1, len(sorted_values))
    between_class_variances = np.cumsum(sorted_values - sorted_values.mean())[:-1] ** 2
    between_class_variances /= lower_sizes * (len(sorted_values) - lower_sizes)
    return int(between_class_variances.argmax()) + 1


def assign_pools(
    baseline_signal: np.ndarray, condition_signal: np.ndarray, get_ranks: Callable[[], np.ndarray]
) -> np.ndarray:
    """Return each region's pool index.

    Each region is a pool of its own unless counts are too low to give ratios. In that case, regions that are
    consecutive in `get_ranks()` are pooled. It is a callback because ranking is slow and often unnecessary.
    """
    pool_indices = np.arange(len(baseline_signal))
    for pool_size in POOL_SIZES:
        baseline_sums = np.bincount(pool_indices, baseline_signal)
        condition_sums = np.bincount(pool_indices, condition_signal)
        is_enriched = classify_regions(baseline_sums + condition_sums).is_enriched
        if len(baseline_signal) < pool_size * MIN_POOL_COUNT:
            break
        zero_fraction = np.mean(np.minimum(baseline_sums, condition_sums)[is_enriched] == 0)
        if zero_fraction <= MAX_ZERO_FRACTION:
            break
        pool_indices = get_ranks() // pool_size
    return pool_indices


def compute_replicate_means(replicates: list[np.ndarray], masks: RegionMasks) -> ReplicateMeans:
    """Return the mean of each of `replicates` (region,) in the background and in the enriched regions."""
    means = ReplicateMeans(np.zeros(len(replicates)), np.zeros(len(replicates)))
    if masks.is_background.sum() >= MIN_BACKGROUND_REGIONS:
        means.background[:] = [values[masks.is_background].mean() for values in replicates]
    if masks.is_enriched.any():
        means.enriched[:] = [values[masks.is_enriched].mean() for values in replicates]
    return means


def estimate_background_prior(baseline: ReplicateMeans, condition: ReplicateMeans) -> BackgroundPrior | None:
    """Return the prior of θ, or None if a mean of `baseline` or `condition` could not be measured."""
    if np.concatenate([*baseline, *condition]).min() <= 0:
        return None
    baseline_count = len(baseline.background)
    condition_count = len(condition.background)
    sum_of_squares = sum(
        np.log2(means.background / means.enriched).var() * len(means.background)
        for means in (baseline, condition)
    )
    residual_degrees_of_freedom = baseline_count + condition_count - 2
    replicate_variance = (sum_of_squares + PRIOR_DEGREES_OF_FREEDOM * PRIOR_REPLICATE_SD**2) / (
        residual_degrees_of_freedom + PRIOR_DEGREES_OF_FREEDOM
    )
    standard_error = np.sqrt(replicate_variance * (1 / baseline_count + 1 / condition_count) + BATCH_SD**2)
    log2_ratio = np.log2(condition.background.mean() / baseline.background.mean())
    return BackgroundPrior(float(log2_ratio), float(standard_error))


def estimate_scale(
    baseline_signal: np.ndarray, condition_signal: np.ndarray, prior: BackgroundPrior | None
) -> ScaleEstimate:
    """Return the scale of `condition_signal` relative to `baseline_signal`: one mark's enriched regions."""
    with np.errstate(divide="ignore"):
        log2_ratios = np.clip(np.log2(condition_signal / baseline_signal), -MAX_LOG2_RATIO, MAX_LOG2_RATIO)
    has_finite_ratio = (baseline_signal > 0) & (condition_signal > 0)
    if not has_finite_ratio.any():
        if prior is None:
            return ScaleEstimate(1, 0, "contested")
        return ScaleEstimate(2**prior.log2_ratio, 0, "background")

    modes, relative_densities = _find_modes(log2_ratios[has_finite_ratio])
    log_posteriors = np.log(relative_densities)
    if prior is not None:
        distances = np.abs(modes - prior.log2_ratio)
        if distances.min() > max(MAX_Z_SCORE * prior.standard_error, MIN_GLOBAL_LOG2_CHANGE):
            invariant_fraction = _compute_invariant_fraction(log2_ratios, prior.log2_ratio)
            return ScaleEstimate(2**prior.log2_ratio, invariant_fraction, "background")
        log_posteriors -= 0.5 * (distances / prior.standard_error) ** 2

    best_index = int(log_posteriors.argmax())
    mode_boundaries = (modes[1:] + modes[:-1]) / 2
    is_in_mode = np.searchsorted(mode_boundaries, log2_ratios) == best_index
    log2_scale = _refine_mode(baseline_signal[is_in_mode], condition_signal[is_in_mode], modes[best_index])
    is_distinct = np.abs(modes - modes[best_index]) > LOG2_RATIO_TOLERANCE
    is_competitive = log_posteriors > log_posteriors[best_index] - np.log(MIN_POSTERIOR_ODDS)
    is_ambiguous = (is_distinct & is_competitive).any()
    invariant_fraction = _compute_invariant_fraction(log2_ratios, log2_scale)
    return ScaleEstimate(2**log2_scale, invariant_fraction, "contested" if is_ambiguous else "regions")


def _compute_invariant_fraction(log2_ratios: np.ndarray, log2_scale: float) -> float:
    """Return the fraction of `log2_ratios` within `LOG2_RATIO_TOLERANCE` of `log2_scale`."""
    return float(np.mean(np.abs(log2_ratios - log2_scale) <= LOG2_RATIO_TOLERANCE))


def _choose_bandwidth(log2_ratios: np.ndarray) -> float:
    """Return the kernel's standard deviation for the density of `log2_ratios`.

    The scale is robust, so that regions that switch on or off cannot inflate it and merge the modes.
    """
    interquartile_range = np.ptp(np.quantile(log2_ratios, [0.25, 0.75]))
    robust_sd = min(log2_ratios.std(), interquartile_range / NORMAL_IQR)
    relative_bandwidth = BANDWIDTH_FACTOR * len(log2_ratios) ** BANDWIDTH_EXPONENT
    return max(MIN_BANDWIDTH, robust_sd * max(MIN_RELATIVE_BANDWIDTH, relative_bandwidth))


def _find_modes(log2_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the modes of `log2_ratios` in ascending order, and their densities divided by the highest."""
    from scipy.ndimage import gaussian_filter1d

    half_width = HISTOGRAM_BIN_WIDTH / 2
    edges = np.arange(-MAX_LOG2_RATIO - half_width, MAX_LOG2_RATIO + HISTOGRAM_BIN_WIDTH, HISTOGRAM_BIN_WIDTH)
    counts, _ = np.histogram(log2_ratios, edges)
    bandwidth_in_bins = _choose_bandwidth(log2_ratios) / HISTOGRAM_BIN_WIDTH
    density = gaussian_filter1d(counts.astype(float), bandwidth_in_bins, mode="constant")
    density /= density.max()
    is_local_maximum = (np.diff(density, prepend=0) > 0) & (np.diff(density, append=0) <= 0)
    is_mode = is_local_maximum & (density >= MIN_RELATIVE_MODE_DENSITY)
    return edges[:-1][is_mode] + half_width, density[is_mode]


def _refine_mode(baseline_signal: np.ndarray, condition_signal: np.ndarray, log2_scale: float) -> float:
    """Return Tukey's biweight estimate of θ for the regions of one mode, starting from `log2_scale`.

    The residual is the relative difference tanh((rᵢ − θ) ln 2 / 2), which stays finite when a signal is zero.
    Near zero, rᵢ − θ is 2 / ln 2 times the residual.
    """
    for _ in range(BIWEIGHT_ITERATIONS):
        expected_signal = 2**log2_scale * baseline_signal
        residuals = (condition_signal - expected_signal) / (condition_signal + expected_signal)
        residual_scale = max(float(np.median(np.abs(residuals))), MIN_RESIDUAL_SCALE)
        cutoff = BIWEIGHT_TUNING_CONSTANT * residual_scale
        weights = np.maximum(1 - (residuals / cutoff) ** 2, 0) ** 2
        log2_scale += 2 / np.log(2) * float(np.average(residuals, weights=weights))
    return log2_scale
