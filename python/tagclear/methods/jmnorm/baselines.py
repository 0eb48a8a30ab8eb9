"""Baseline methods, which normalize each mark independently.

Each `make_*_transform` function takes one mark of the reference, with the shape (region,), and returns a
function that normalizes the same mark of a target sample.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tagclear.core.quantiles import RankedVector, select_top_percentile
from tagclear.methods.peaks.zscores import call_zscore_peaks
from tagclear.runtime.errors import TagclearError

Transform = Callable[[np.ndarray], np.ndarray]

MIN_COMMON_REGIONS = 10  # prevents a fit to a handful of peaks or background regions
MAX_REGRESSION_POINTS = 100_000  # bounds the time of the robust regression
HUBER_TUNING_CONSTANT = 1.345  # the conventional value: 95% efficiency for normal residuals
HUBER_ITERATIONS = 15  # bounds the reweighting, which has no convergence test
NORMAL_MAD = 0.6745  # the median absolute deviation of the standard normal distribution
EPSILON = 1e-12  # prevents division by zero
MAX_MA_SLOPE = 2  # MAnorm's exponent is positive only if the absolute slope is below this
# Search intervals for S3norm's exponent. The narrow one is tried first.
EXPONENT_BRACKETS = ((0.5, 2), (0.02, 20))
EXPONENT_TOLERANCE = 1e-7  # below the precision of the written tables


class SignalMeans(NamedTuple):
    """The two means that S3norm matches."""

    peak: float
    background: float


def make_total_signal_transform(reference: np.ndarray) -> Transform:
    """Return a transform that scales a mark to the mean of `reference`."""
    reference_mean = reference.mean()
    return lambda values: values * (reference_mean / values.mean())


def make_common_background_transform(reference: np.ndarray) -> Transform:
    """Return a transform that scales a mark to `reference` on the regions that are a peak in neither."""
    is_reference_peak = call_zscore_peaks(reference)

    def normalize_mark(values: np.ndarray) -> np.ndarray:
        is_background = ~(is_reference_peak | call_zscore_peaks(values))
        has_signal = is_background & (values > 0) & (reference > 0)
        _require_common_regions(has_signal, "background regions with signal")
        return values * (reference.sum(where=is_background) / values.sum(where=is_background))

    return normalize_mark


def make_manorm_transform(reference: np.ndarray) -> Transform:
    """Return MAnorm's transform.

    It fits M = a + b × A by robust regression on the common peaks, where M is the log ratio to `reference`
    and A the mean log signal, and applies the power law that makes the fitted M zero.
    """
    is_reference_peak = call_zscore_peaks(reference)

    def normalize_mark(values: np.ndarray) -> np.ndarray:
        is_common_peak = is_reference_peak & call_zscore_peaks(values)
        _require_common_regions(is_common_peak, "peaks")
        log_target = np.log(_subsample_values(values[is_common_peak]))
        log_reference = np.log(_subsample_values(reference[is_common_peak]))
        intercept, slope = _fit_huber_line((log_target + log_reference) / 2, log_target - log_reference)
        if abs(slope) >= MAX_MA_SLOPE:
            raise TagclearError(
                "its common peaks are not positively correlated with the reference's "
                f"(the M–A slope is {slope:.3g}; expected a magnitude below {MAX_MA_SLOPE})"
            )
        exponent = (1 - slope / 2) / (1 + slope / 2)
        return np.exp(-intercept / (1 + slope / 2)) * values**exponent

    return normalize_mark


def make_s3norm_transform(reference: np.ndarray) -> Transform:
    """Return the power-law transform that matches the means of common peaks and of common background."""
    is_reference_peak = call_zscore_peaks(reference)

    def normalize_mark(values: np.ndarray) -> np.ndarray:
        is_target_peak = call_zscore_peaks(values)
        is_peak = is_reference_peak & is_target_peak
        _require_common_regions(is_peak, "peaks")
        is_background = ~(is_reference_peak | is_target_peak) & (values > 0) & (reference > 0)
        _require_common_regions(is_background, "background regions with signal")
        reference_means = SignalMeans(reference[is_peak].mean(), reference[is_background].mean())
        return _apply_power_law(values, values[is_peak], values[is_background], reference_means)

    return normalize_mark


def make_s3norm_cross_transform(reference: np.ndarray) -> Transform:
    """Return the power-law transform that matches the mean of the top 1% and the overall mean.

    Each vector supplies its own top 1%, so the two require no shared regions.
    """
    reference_means = SignalMeans(float(select_top_percentile(reference).mean()), float(reference.mean()))
    return lambda values: _apply_power_law(values, select_top_percentile(values), values, reference_means)


def make_quantile_transform(reference: np.ndarray) -> Transform:
    """Return a transform that quantile-normalizes a mark to `reference`, which may have any length."""
    sorted_reference = np.sort(reference)
    return lambda values: RankedVector(values).map_quantiles(sorted_reference)


def make_two_part_quantile_transform(reference: np.ndarray) -> Transform:
    """Return a transform that quantile-normalizes peaks and background separately.

    The target therefore keeps its number of peaks, which may differ from that of `reference`.
    """
    peak_count = np.count_nonzero(call_zscore_peaks(reference))
    if not peak_count:
        return make_quantile_transform(reference)
    sorted_reference = np.sort(reference)
    part_offsets = np.array([0, len(reference) - peak_count, len(reference)])
    return lambda values: RankedVector(values).map_group_quantiles(
        call_zscore_peaks(values), sorted_reference, part_offsets
    )


def equalize_mark_distributions(values: np.ndarray) -> np.ndarray:
    """Return `values` (mark, region) with one peak and one background distribution for all marks.

    The distributions are those of the pooled marks, after each is scaled to the median of their means.
    """
    scaled = values * (np.median(values.mean(axis=1)) / values.mean(axis=1, keepdims=True))
    transform = make_two_part_quantile_transform(scaled.ravel())
    return np.array([transform(mark_values) for mark_values in scaled])


def _require_common_regions(mask: np.ndarray, description: str) -> None:
    """Raise TagclearError if `mask` selects too few regions. `description` names them in the message."""
    region_count = np.count_nonzero(mask)
    if region_count < MIN_COMMON_REGIONS:
        raise TagclearError(
            f"it has {region_count} {description} in common with the reference; "
            f"at least {MIN_COMMON_REGIONS} are required"
        )


def _subsample_values(values: np.ndarray) -> np.ndarray:
    """Return at most `MAX_REGRESSION_POINTS` evenly spaced elements of `values`."""
    stride = -(-len(values) // MAX_REGRESSION_POINTS)
    return values[::stride]


def _fit_huber_line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the intercept and slope of Huber's M-estimate, by iteratively reweighted least squares."""
    weights = np.ones(len(x))
    for _ in range(HUBER_ITERATIONS):
        x_mean = np.average(x, weights=weights)
        y_mean = np.average(y, weights=weights)
        cross_products = (weights * (x - x_mean) * (y - y_mean)).sum()
        sum_of_squares = (weights * (x - x_mean) ** 2).sum()
        slope = cross_products / max(sum_of_squares, EPSILON)
        absolute_residuals = np.abs(y - y_mean - slope * (x - x_mean)) + EPSILON
        cutoff = HUBER_TUNING_CONSTANT * np.median(absolute_residuals) / NORMAL_MAD
        weights = np.minimum(1, cutoff / absolute_residuals)
    return y_mean - slope * x_mean, slope


def _apply_power_law(
    values: np.ndarray, peak_values: np.ndarray, background_values: np.ndarray, reference_means: SignalMeans
) -> np.ndarray:
    """Return α × `values`^β, where α and β map the peak and background means to `reference_means`."""
    from scipy.optimize import brentq

    unit = peak_values.mean()
    log_peaks = np.log(peak_values[peak_values > 0] / unit)
    log_background = np.log(background_values[background_values > 0] / unit)

    def compute_log_ratio_error(exponent: float) -> float:
        """Return the log of the signal-to-noise ratio at `exponent` divided by the reference's."""
        peak_mean = np.exp(exponent * log_peaks).sum() / len(peak_values)
        background_mean = np.exp(exponent * log_background).sum() / len(background_values)
        return float(np.log(peak_mean / background_mean * reference_means.background / reference_means.peak))

    for lower, upper in EXPONENT_BRACKETS:
        if compute_log_ratio_error(lower) < 0 < compute_log_ratio_error(upper):
            break
    else:
        raise TagclearError(
            f"no power law with an exponent between {lower} and {upper} matches the reference's "
            "signal-to-noise ratio"
        )
    exponent = brentq(compute_log_ratio_error, lower, upper, xtol=EXPONENT_TOLERANCE)
    scale = reference_means.peak * len(peak_values) / np.exp(exponent * log_peaks).sum()
    return scale * (values / unit) ** exponent
