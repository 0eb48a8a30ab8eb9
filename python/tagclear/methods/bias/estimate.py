"""Estimates a library's Tn5 bias at open sites by running the stages of the model in order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tagclear.core.background import Background
from tagclear.core.genome import BIN_SIZE
from tagclear.core.marks import Mark
from tagclear.methods.bias.evidence import (
    compute_flank_ratio,
    estimate_excess,
    is_bias_proven,
    weigh_evidence,
)
from tagclear.methods.bias.fit import (
    Accessibility,
    FitResult,
    TrainingSites,
    assign_strata,
    fit_model,
    is_reliable_site,
    sample_training_sites,
)
from tagclear.methods.bias.mixture import TINY, UNMARKED, SiteLikelihood, make_rate_grid
from tagclear.methods.bias.parameters import DEFAULT_PARAMETERS, BiasParameters
from tagclear.methods.bias.profile import compute_features, compute_profile, make_kernel_basis
from tagclear.methods.bias.removal import compute_signal_fraction
from tagclear.methods.bias.sites import SiteCounts, Sites
from tagclear.methods.bias.tracks import AccessibilityTrack
from tagclear.methods.bias.undetected import remove_undetected_bias


@dataclass(frozen=True)
class BiasInput:
    """A library and its accessibility tracks, on the bin grid.

    `counts` holds the reads per bin, and `offsets` the first bin of each chromosome, followed by the bin
    count. `background_reads` is the sum of `background` over the mappable bins. `is_matched` is True if
    `tracks` is ATAC of the same cells, and False for proxies.
    """

    counts: np.ndarray
    offsets: np.ndarray
    background: Background
    background_reads: float
    tracks: Sequence[AccessibilityTrack]
    is_matched: bool
    mark: Mark

    @cached_property
    def read_count(self) -> float:
        return float(self.counts.sum(dtype=float))


@dataclass(frozen=True)
class BiasEstimate:
    """The estimated Tn5 bias of a library.

    `fraction` is the fraction of the library's fragments that are bias at open sites, and [`low`, `high`] is
    its interval. If `no_fit_reason` is set, `fraction` is None, but the interval may still be present.

    `signal_fraction` holds the fraction of each bin's reads that is not bias, or is None if nothing is
    subtracted. `log_odds` is the evidence that the reads above the background at unmarked sites are bias, or
    None if that test was not reached.
    """

    site_count: int
    unmarked_site_count: int = 0
    fraction: float | None = None
    low: float | None = None
    high: float | None = None
    signal_fraction: np.ndarray | None = None
    log_odds: float | None = None
    no_fit_reason: str | None = None

    def get_verdict(self, parameters: BiasParameters = DEFAULT_PARAMETERS) -> str:
        """Return "biased", "no clear bias", or "unknown: " followed by the reason."""
        if self.no_fit_reason or self.low is None or self.high is None:
            return f"unknown: {self.no_fit_reason}"
        if self.low >= parameters.min_biased_fraction:
            return "biased"
        if self.high < parameters.max_unbiased_fraction:
            return "no clear bias"
        return "unknown: too few reads at the open sites"

    def summarize(self) -> dict[str, Any]:
        """Return the `bias` entry of summary.json."""
        return {
            "share": self.fraction,
            "low": self.low,
            "high": self.high,
            "sites": self.site_count,
            "unmarked_sites": self.unmarked_site_count,
            "no_fit": self.no_fit_reason,
            "verdict": self.get_verdict(),
            "log_odds": self.log_odds,
            "subtracted": self.signal_fraction is not None,
        }


class SiteFit(NamedTuple):
    """The fitted model, evaluated at every site.

    `signal_fraction` has one value per bin of the grid, and the other arrays have one per site.
    `accessibility` is the profile's sum over the core, `expected_bias` the prior mean of the bias in reads
    per core, and `p_unmarked` the posterior probability that the site is unmarked.
    """

    result: FitResult
    counts: SiteCounts
    strata: np.ndarray
    accessibility: np.ndarray
    expected_bias: np.ndarray
    p_unmarked: np.ndarray
    signal_fraction: np.ndarray


def fit_sites(data: BiasInput, sites: Sites, parameters: BiasParameters) -> SiteFit:
    """Fit the model to a sample of `sites`, and return its posterior at all of them."""
    basis = make_kernel_basis(data.mark.is_broad, parameters)
    flank_bins = parameters.get_flank_bins(data.mark.is_broad)
    counts = SiteCounts.from_library(data.counts, data.background, sites)
    rates = make_rate_grid(counts.core.max(), parameters)

    # Every track is initialized to the same total. A broad mark starts with the widest Gaussian, because too
    # narrow a profile classifies every site as marked. A narrow mark starts with the narrowest, because too
    # wide a profile fits the mark's peaks as bias.
    initial_weights = np.zeros((len(data.tracks), len(basis)))
    initial_kernel = len(parameters.broad_kernel_sds) - 1 if data.mark.is_broad else 0
    initial_weights[:, initial_kernel] = [1 / (track.heights.sum() + 1) for track in data.tracks]
    initial_profile = compute_profile(data.tracks, initial_weights @ basis, sites)
    strata = assign_strata(sites.sum_zones(initial_profile)[0], parameters)

    sample = sample_training_sites(strata, parameters)
    training_sites = sites.select(sample)
    training_data = TrainingSites(
        training_sites,
        SiteLikelihood.from_counts(counts.select(sample), strata[sample], rates, flank_bins, parameters),
        data.counts[training_sites.bins],
        data.background.get_bin_rates(training_sites.bins),
        compute_features(data.tracks, basis, training_sites),
    )
    is_depleted = data.mark.is_depleted_at_open_sites
    result = fit_model(training_data, initial_weights.ravel(), is_depleted, data.is_matched, parameters)

    model = result.model
    profile = compute_profile(
        data.tracks, model.profile_weights.reshape(initial_weights.shape) @ basis, sites
    )
    accessibility = Accessibility.from_profile(profile, sites)
    likelihood = SiteLikelihood.from_counts(counts, strata, rates, flank_bins, parameters)
    posterior = model.compute_posterior(likelihood, accessibility)
    return SiteFit(
        result,
        counts,
        strata,
        accessibility.core,
        model.predict_bias(accessibility, strata).means,
        model.compute_state_probabilities(posterior, strata)[:, UNMARKED],
        compute_signal_fraction(data.counts, sites, profile, posterior),
    )


def find_site_problem(sites: Sites, parameters: BiasParameters) -> str | None:
    """Return the reason why no model can be fitted to `sites`, or None."""
    if len(sites) < parameters.min_unmarked_sites:
        return f"the openness shows only {len(sites)} open sites"
    widths = BIN_SIZE * (sites.core_stop - sites.core_start)
    median_width = np.quantile(widths, 1 / 2, weights=widths, method="inverted_cdf")
    if median_width > parameters.max_site_width:
        return f"the open sites are about {median_width:,} bp wide, so they could hold the mark's own peaks"
    return None


def has_enough_unmarked_sites(fit: SiteFit, parameters: BiasParameters) -> bool:
    """Return True if the unmarked sites reach both the minimum count and fraction of accessibility."""
    unmarked_accessibility = fit.p_unmarked @ fit.accessibility
    return bool(
        fit.p_unmarked.sum() >= parameters.min_unmarked_sites
        and unmarked_accessibility >= parameters.min_unmarked_fraction * fit.accessibility.sum()
    )


def find_excess_problem(data: BiasInput, fit: SiteFit, parameters: BiasParameters) -> str | None:
    """Return the reason why the excess at the unmarked sites cannot be attributed to bias, or None."""
    excess = np.maximum(fit.p_unmarked * fit.counts.core_excess, 0)
    effective_site_count = excess.sum() ** 2 / (excess @ excess)
    if effective_site_count < parameters.min_unmarked_sites:
        return "the fit would rest on a few of the open sites"
    library_excess = data.read_count - data.background_reads
    is_mostly_bias = excess.sum() > parameters.max_proxy_bias_fraction * library_excess
    if is_mostly_bias and data.mark.is_depleted_at_open_sites and not data.is_matched:
        return "the openness looks like the mark itself"
    return None


def compute_background_bound(data: BiasInput, parameters: BiasParameters) -> float:
    """Return the upper bound on the bias fraction that the library's diffuse background implies."""
    max_bias_reads = parameters.max_bias_to_background_ratio * data.background_reads
    return float(min(max_bias_reads / data.read_count, 1))


def compute_margin(data: BiasInput, fit: SiteFit, fraction: float, parameters: BiasParameters) -> float:
    """Return the half-width of the interval around `fraction`, as a fraction of the library's reads.

    It combines, in quadrature, the sampling error and the error of extrapolating the fit to the marked sites.
    """
    counts = fit.counts
    excess, background_error = estimate_excess(
        counts.core, counts.core_background, fit.p_unmarked, parameters
    )
    sampling_error = np.sqrt(background_error**2 + parameters.count_dispersion * max(excess, 0))
    unmarked_fraction = fit.p_unmarked @ fit.accessibility / fit.accessibility.sum()
    sampling_margin = parameters.interval_z_score * sampling_error / unmarked_fraction / data.read_count
    marked_bias = fit.result.model.marked_bias_ratio * (1 - fit.p_unmarked) @ fit.expected_bias
    marked_bias_fraction = marked_bias / (marked_bias + fit.p_unmarked @ fit.expected_bias + TINY)
    marked_margin = (
        parameters.get_allowances(data.is_matched).marked_sites * np.sqrt(marked_bias_fraction) * fraction
    )
    return float(np.hypot(sampling_margin, marked_margin))


def compute_upper_bound(data: BiasInput, fit: SiteFit, fraction: float, parameters: BiasParameters) -> float:
    """Return an upper bound on the fraction of the library's reads that are bias.

    The bound is `fraction` plus its margin, increased by the allowance for undetected sites, and capped at
    the bound from the background. If every track is shallow, only the bound from the background applies.
    """
    background_bound = compute_background_bound(data, parameters)
    if all(track.is_shallow for track in data.tracks):
        return background_bound
    at_detected_sites = fraction + compute_margin(data, fit, fraction, parameters)
    undetected = parameters.get_allowances(data.is_matched).undetected_sites
    return min(at_detected_sites * (1 + undetected), background_bound)


def compute_interval(
    data: BiasInput, fit: SiteFit, fraction: float, parameters: BiasParameters
) -> tuple[float, float]:
    """Return the lower and upper limits of the interval around the subtracted bias `fraction`.

    For an active mark, the lower limit allows for weak signal at the sites that are classified as unmarked.
    """
    margin = compute_margin(data, fit, fraction, parameters)
    weak_mark_fraction = 0.0
    if data.mark.role == "active":
        flank_ratio = compute_flank_ratio(fit.counts, fit.p_unmarked)
        weak_mark_ratio = parameters.weak_mark_relative_flank_ratio * compute_flank_ratio(
            fit.counts, 1 - fit.p_unmarked
        )
        weak_mark_fraction = max(flank_ratio, 0) / max(weak_mark_ratio, TINY)
    low = max(fraction * (1 - weak_mark_fraction) - margin, 0.0)
    high = max(compute_upper_bound(data, fit, fraction, parameters), fraction + margin)
    return low, min(high, 1.0)


def _compute_bias_fraction(data: BiasInput, signal_fraction: np.ndarray) -> float:
    """Return the fraction of the library's reads that the per-bin `signal_fraction` removes."""
    bins = np.flatnonzero(signal_fraction < 1)
    return float(data.counts[bins] @ (1 - signal_fraction[bins].astype(float)) / data.read_count)


@threadpool_limits.wrap(limits=1)  # the number of threads would change the rounding
def estimate_bias(
    data: BiasInput, subtract: bool | None = None, parameters: BiasParameters = DEFAULT_PARAMETERS
) -> BiasEstimate:
    """Return the bias estimate of the library in `data`.

    If `subtract` is None, the library's evidence decides whether a fitted bias is subtracted. True or False
    overrides that evidence with a decision made jointly for all libraries of the mark.
    """
    mark = data.mark
    sites = Sites.from_tracks(data.tracks, data.offsets, parameters.get_flank_bins(mark.is_broad))
    if reason := find_site_problem(sites, parameters):
        return BiasEstimate(len(sites), no_fit_reason=reason)

    fit = fit_sites(data, sites, parameters)
    estimate = BiasEstimate(len(sites), round(fit.p_unmarked.sum()))
    background_bound = compute_background_bound(data, parameters)
    if not has_enough_unmarked_sites(fit, parameters):
        reason = f"only {estimate.unmarked_site_count:,} of {len(sites):,} open sites clearly lack the mark"
        return replace(estimate, low=0.0, high=background_bound, no_fit_reason=reason)

    fraction = _compute_bias_fraction(data, fit.signal_fraction)
    upper_bound = compute_upper_bound(data, fit, fraction, parameters)
    estimate = replace(estimate, fraction=0.0, low=0.0, high=upper_bound)
    is_reliable = is_reliable_site(fit.strata)
    counts = fit.counts.select(is_reliable)
    p_unmarked = fit.p_unmarked[is_reliable]
    excess, error = estimate_excess(counts.core, counts.core_background, p_unmarked, parameters)
    if excess < parameters.min_z_score * error:
        return estimate
    if reason := find_excess_problem(data, fit, parameters):
        return replace(estimate, fraction=None, high=background_bound, no_fit_reason=reason)

    has_heights = any(track.library for track in data.tracks)
    posterior = fit.result.power_law_posterior
    evidence = weigh_evidence(
        counts,
        p_unmarked,
        fit.expected_bias[is_reliable],
        posterior,
        has_heights,
        mark,
        data.is_matched,
        parameters,
    )
    estimate = replace(estimate, log_odds=evidence.log_odds)
    is_proven = is_bias_proven([evidence.log_odds], mark, parameters)
    if not (is_proven if subtract is None else subtract):
        if not data.is_matched:  # a proxy barely constrains the bias at marked sites
            upper_bound = background_bound
            estimate = replace(estimate, high=upper_bound)
        if upper_bound < parameters.max_unbiased_fraction:
            return estimate
        cause = "the other libraries of this mark do not prove bias" if is_proven else evidence.weakest_test
        reason = (
            f"bias cannot be told from weak signal: {cause}. At most {upper_bound:.0%} of the fragments are "
            "bias at open sites"
        )
        return replace(estimate, fraction=None, no_fit_reason=reason)

    low, _ = compute_interval(data, fit, fraction, parameters)  # excludes the spikes that are removed below
    if mark.is_depleted_at_open_sites and not data.is_matched:
        remove_undetected_bias(
            data.counts, data.offsets, data.background, data.tracks, fit.signal_fraction, parameters
        )
        fraction = _compute_bias_fraction(data, fit.signal_fraction)
    _, high = compute_interval(data, fit, fraction, parameters)
    return replace(estimate, fraction=fraction, low=low, high=high, signal_fraction=fit.signal_fraction)
