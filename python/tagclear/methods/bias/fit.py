"""Fits the bias model to a training sample of sites, by updating each group of parameters in turn."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tagclear.core.regression import fit_nonnegative_poisson
from tagclear.methods.bias.mixture import (
    FLANK_MARK,
    SHARP_PEAK,
    TINY,
    UNMARKED,
    BiasPrior,
    MarkPrior,
    Posterior,
    SiteLikelihood,
    fit_state_weights,
)
from tagclear.methods.bias.parameters import BiasParameters
from tagclear.methods.bias.power_law import PowerLaw, PowerLawPosterior, fit_power_law
from tagclear.methods.bias.sites import SiteCounts, Sites

# Initial values. The bias is initialized from a low quantile of the ratio of core reads to accessibility,
# because most sites may be marked.
INITIAL_RATIO_QUANTILE = 0.05
INITIAL_LOG_SD = 1.0
INITIAL_CORE_ENRICHMENT = 1.5
MIN_RELATIVE_ACCESSIBILITY = 1e-3  # floor relative to the mean, for sites only in zero-weight tracks


class Accessibility(NamedTuple):
    """The accessibility of each site.

    `core` is the profile's sum over the core, and `flank_ratio` its sum over both flanks divided by `core`.
    """

    core: np.ndarray
    flank_ratio: np.ndarray

    @classmethod
    def from_profile(cls, profile: np.ndarray, sites: Sites) -> Accessibility:
        """Return the accessibility of `sites`, from a `profile` with one value per site bin."""
        core, flank = sites.sum_zones(profile)
        core = np.maximum(core, MIN_RELATIVE_ACCESSIBILITY * core.mean() + TINY)
        return cls(core, flank / core)


@dataclass(frozen=True)
class BiasModel:
    """The fitted parameters of the bias model. Symbols are those of `docs/methods.md`.

    `profile_weights` has one weight for each feature of the profile, and scales the accessibility to a
    geometric mean of 1 over the training sites. `stratum_factors` holds exp(δ) for each stratum.
    `marked_bias_ratio` is κ, the mean bias at a marked site relative to an equally accessible unmarked site.
    """

    profile_weights: np.ndarray
    power_law: PowerLaw
    stratum_factors: np.ndarray
    marked_bias_ratio: float
    mark: MarkPrior

    def predict_bias(self, accessibility: Accessibility, strata: np.ndarray) -> BiasPrior:
        """Return the prior distribution of each site's bias, conditional on the site being unmarked."""
        power_law = self.power_law
        means = np.exp(power_law.log_mean) * accessibility.core**power_law.exponent
        return BiasPrior(means * self.stratum_factors[strata], power_law.log_sd, power_law.closed_fraction)

    def compute_posterior(self, likelihood: SiteLikelihood, accessibility: Accessibility) -> Posterior:
        """Return the state likelihoods and posterior bias fractions of the sites in `likelihood`."""
        bias = self.predict_bias(accessibility, likelihood.strata)
        return likelihood.compute_posterior(
            accessibility.flank_ratio, bias, self.marked_bias_ratio, self.mark
        )

    def compute_state_probabilities(self, posterior: Posterior, strata: np.ndarray) -> np.ndarray:
        """Return each site's posterior over the states, with the shape (site, state)."""
        joint = posterior.state_likelihood * self.mark.state_weights[strata]
        return joint / (joint.sum(axis=1, keepdims=True) + TINY)


class TrainingSites(NamedTuple):
    """The sites to which the model is fitted, with their data.

    `counts` and `background` hold the observed and expected reads of each site bin. `features` holds the
    components of the profile, with the shape (feature, site bin).
    """

    sites: Sites
    likelihood: SiteLikelihood
    counts: np.ndarray
    background: np.ndarray
    features: np.ndarray


class FitResult(NamedTuple):
    """A fitted model, with the posterior of its power law and the convergence status of the fit."""

    model: BiasModel
    power_law_posterior: PowerLawPosterior
    iteration_count: int
    has_converged: bool


def assign_strata(accessibility: np.ndarray, parameters: BiasParameters) -> np.ndarray:
    """Return each site's stratum, numbered from 0 in order of `accessibility`. Ties share a stratum."""
    thresholds = np.quantile(accessibility, parameters.stratum_quantiles)
    strata = np.searchsorted(thresholds, accessibility)
    is_large = np.bincount(strata) >= parameters.min_sites_per_stratum
    return np.maximum(np.cumsum(is_large) - 1, 0)[strata]


def is_reliable_site(strata: np.ndarray) -> np.ndarray:
    """Return False for the least accessible stratum, in which some sites are noise, if two others remain."""
    return strata >= (1 if strata.max() > 1 else 0)


def sample_training_sites(strata: np.ndarray, parameters: BiasParameters) -> np.ndarray:
    """Return the ascending indices of the training sites, sampled at a fixed stride in each stratum."""
    samples = []
    for stratum in range(strata.max() + 1):
        indices = np.flatnonzero(strata == stratum)
        stride = -(-len(indices) // parameters.max_training_sites_per_stratum)
        samples.append(indices[::stride])
    return np.sort(np.concatenate(samples))


def fit_model(
    data: TrainingSites,
    initial_weights: np.ndarray,
    is_depleted: bool,
    is_matched: bool,
    parameters: BiasParameters,
) -> FitResult:
    """Fit the model to `data`, and return it with its convergence status.

    Iteration starts from the profile weights `initial_weights`, and stops when the expected bias of the
    training sites converges or after `parameters.max_iterations`.

    `is_depleted` is True if the mark is depleted at open sites. `is_matched` is True if the accessibility is
    ATAC of the same cells; only then is the bias at marked sites known to equal that at unmarked sites.
    """
    likelihood = data.likelihood
    strata = likelihood.strata
    profile_weights, accessibility = _scale_profile(initial_weights, data)
    model = _initialize_model(profile_weights, accessibility, likelihood, parameters)
    expected_bias = model.predict_bias(accessibility, strata).means
    max_sharp_fraction = parameters.max_depleted_sharp_fraction if is_depleted else 1.0
    iteration_count = 0
    has_converged = False
    while not has_converged and iteration_count < parameters.max_iterations:
        iteration_count += 1
        posterior = model.compute_posterior(likelihood, accessibility)
        state_weights = _fit_strata_states(posterior, model.mark, strata, max_sharp_fraction)
        model = replace(model, mark=model.mark._replace(state_weights=state_weights))
        probabilities = model.compute_state_probabilities(posterior, strata)
        p_unmarked = probabilities[:, UNMARKED]

        profile_weights, accessibility = _scale_profile(_fit_profile(data, p_unmarked), data)
        power_law_posterior = _fit_unmarked_sites(
            likelihood, accessibility, posterior, state_weights, parameters
        )
        model = replace(
            model,
            profile_weights=profile_weights,
            power_law=power_law_posterior.compute_mean(),
            stratum_factors=np.ones(len(state_weights)),
        )
        uncalibrated_bias = model.predict_bias(accessibility, strata).means
        factors = calibrate_strata(likelihood.counts, uncalibrated_bias, p_unmarked, strata, parameters)
        model = replace(model, stratum_factors=factors)

        previous_bias = expected_bias
        expected_bias = model.predict_bias(accessibility, strata).means
        p_marked = probabilities[:, FLANK_MARK].sum(axis=1)
        model = _fit_marked_sites(
            model, likelihood, accessibility, p_marked, is_depleted, is_matched, parameters
        )
        change = np.abs(expected_bias - previous_bias).sum()
        has_converged = change <= parameters.tolerance * (expected_bias.sum() + parameters.prior_reads)
    return FitResult(model, power_law_posterior, iteration_count, has_converged)


def _scale_profile(weights: np.ndarray, data: TrainingSites) -> tuple[np.ndarray, Accessibility]:
    """Return `weights` and the resulting accessibility, scaled so that its geometric mean is 1."""
    accessibility = Accessibility.from_profile(weights @ data.features, data.sites)
    scale = np.exp(np.log(accessibility.core).mean())
    return weights / scale, accessibility._replace(core=accessibility.core / scale)


def _average_strata(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Return the mean of the per-site `values` in each stratum."""
    return np.bincount(strata, values) / np.bincount(strata)


def _initialize_model(
    profile_weights: np.ndarray,
    accessibility: Accessibility,
    likelihood: SiteLikelihood,
    parameters: BiasParameters,
) -> BiasModel:
    """Return the initial model: bias proportional to accessibility, and half of the sites marked."""
    ratios = (likelihood.counts.core + 1) / accessibility.core
    ratio = np.quantile(ratios, INITIAL_RATIO_QUANTILE, weights=accessibility.core, method="inverted_cdf")
    mean_bias = _average_strata(ratio * accessibility.core, likelihood.strata)
    stratum_count = len(mean_bias)
    marked_state_count = len(likelihood.rates)
    state_weights = np.full((stratum_count, marked_state_count + 1), 1 / (2 * marked_state_count))
    state_weights[:, UNMARKED] = 1 / 2
    mark = MarkPrior(
        state_weights,
        np.full(stratum_count, INITIAL_CORE_ENRICHMENT),
        parameters.sharp_peak_min_fold * mean_bias,
    )
    power_law = PowerLaw(INITIAL_LOG_SD, closed_fraction=0.0, exponent=1.0, log_mean=np.log(ratio))
    return BiasModel(profile_weights, power_law, np.ones(stratum_count), 1.0, mark)


def _fit_strata_states(
    posterior: Posterior, mark: MarkPrior, strata: np.ndarray, max_sharp_fraction: float
) -> np.ndarray:
    """Return the mixture weights of the states, fitted by EM, with the shape (stratum, state).

    The weight of SHARP_PEAK is capped at `max_sharp_fraction`, and each row is then normalized to sum to 1.
    """
    weights = np.array(
        [
            fit_state_weights(posterior.state_likelihood[strata == stratum], previous)
            for stratum, previous in enumerate(mark.state_weights)
        ]
    )
    weights[:, SHARP_PEAK] = np.minimum(weights[:, SHARP_PEAK], max_sharp_fraction)
    return weights / weights.sum(axis=1, keepdims=True)


def _fit_profile(data: TrainingSites, p_unmarked: np.ndarray) -> np.ndarray:
    """Return one weight per profile feature, by Poisson regression of bins weighted by `p_unmarked`."""
    weights = fit_nonnegative_poisson(
        data.counts, data.background, data.features, data.sites.repeat(p_unmarked)
    )
    return weights + TINY


def _fit_unmarked_sites(
    likelihood: SiteLikelihood,
    accessibility: Accessibility,
    posterior: Posterior,
    state_weights: np.ndarray,
    parameters: BiasParameters,
) -> PowerLawPosterior:
    """Return the posterior of the power law at the reliable sites, with the marked states held fixed."""
    site_weights = state_weights[likelihood.strata].astype(np.float32)
    unmarked = likelihood.compute_unmarked_likelihood(accessibility.flank_ratio) * site_weights[:, [UNMARKED]]
    marked = np.delete(posterior.state_likelihood * site_weights, UNMARKED, axis=1).sum(axis=1)
    is_reliable = is_reliable_site(likelihood.strata)
    log_accessibility = np.log(accessibility.core[is_reliable])
    return fit_power_law(
        unmarked[is_reliable], marked[is_reliable], log_accessibility, likelihood.rates, parameters
    )


def calibrate_strata(
    counts: SiteCounts,
    expected_bias: np.ndarray,
    p_unmarked: np.ndarray,
    strata: np.ndarray,
    parameters: BiasParameters,
) -> np.ndarray:
    """Return exp(δ) for each stratum: the ratio of the core reads above background to `expected_bias`.

    Sites are weighted by `p_unmarked`, and a pseudocount shrinks the ratio towards 1.
    """
    observed = np.bincount(strata, p_unmarked * counts.core_excess)
    expected = np.bincount(strata, p_unmarked * expected_bias)
    pseudocount = parameters.prior_reads * (1 + _average_strata(expected_bias, strata))
    return (np.maximum(observed, 0) + pseudocount) / (expected + pseudocount)


def _fit_marked_sites(
    model: BiasModel,
    likelihood: SiteLikelihood,
    accessibility: Accessibility,
    p_marked: np.ndarray,
    is_depleted: bool,
    is_matched: bool,
    parameters: BiasParameters,
) -> BiasModel:
    """Return `model` with κ and each stratum's ρ fitted to the core counts, weighted by `p_marked`.

    κ is fixed at 1 if `is_matched`. The minimum rate of a sharp peak is also updated from the expected bias.
    """
    counts = likelihood.counts
    strata = likelihood.strata
    expected_bias = model.predict_bias(accessibility, strata).means
    flank_bias = model.marked_bias_ratio * expected_bias * accessibility.flank_ratio
    mark_rate = likelihood.estimate_mark_rate(flank_bias, model.mark)
    bias_ratio = 1.0
    if not is_matched:
        features = np.array([expected_bias, mark_rate])
        coefficients = fit_nonnegative_poisson(counts.core, counts.core_background, features, p_marked)
        bias_ratio = coefficients[0]
        if is_depleted:
            max_core_mark = parameters.max_depleted_core_enrichment * mark_rate
            unexplained = p_marked @ (counts.core_excess - max_core_mark)
            bias_ratio = max(bias_ratio, unexplained / (p_marked @ expected_bias + TINY))
        bias_ratio = min(bias_ratio, 1.0)
    core_mark = np.bincount(strata, p_marked * (counts.core_excess - bias_ratio * expected_bias))
    flank_mark = np.bincount(strata, p_marked * mark_rate)
    enrichment = (np.maximum(core_mark, 0) + parameters.prior_reads) / (flank_mark + parameters.prior_reads)
    min_sharp_peak = parameters.sharp_peak_min_fold * _average_strata(expected_bias, strata)
    mark = model.mark._replace(core_enrichment=enrichment, min_sharp_peak=min_sharp_peak)
    return replace(model, marked_bias_ratio=bias_ratio, mark=mark)
