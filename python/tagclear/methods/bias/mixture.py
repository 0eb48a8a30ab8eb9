"""The likelihood of one site's core and flank counts, and the posterior of its bias.

    flank ~ NegativeBinomial(flank background + flank ratio × bias + flank width × the mark's density)
    core  ~ NegativeBinomial(core background + bias + the mark in the core)

The bias and the mark take values on one grid of rates, in reads per core, so every prior is a vector of
weights. A site's state is UNMARKED, a rate of the mark in its flanks, or SHARP_PEAK.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tagclear.methods.bias.parameters import BiasParameters
from tagclear.methods.bias.sites import SiteCounts
from tagclear.runtime.jit import compile_kernel

UNMARKED = 0  # the state with the rate 0
FLANK_MARK = slice(1, -1)  # the states with the grid's other rates
SHARP_PEAK = -1  # the last state: a peak in the core, and no mark in the flanks
TINY = 1e-30  # added to a likelihood or rate that may be 0, before a division or logarithm

# Cores with nearly equal counts and backgrounds share a likelihood table. These quantization steps are on
# the log scale, and are smaller than the width of the likelihood.
COUNT_LOG_STEP = 0.08
BACKGROUND_LOG_STEP = 0.3
PRIOR_MEAN_LOG_STEP = 0.05
MIN_TERM = 1e-6  # likelihood terms below this value, relative to a perfect fit, are skipped
MIN_GRID_MAXIMUM = 50.0  # reads per core, so that a nearly empty library still has a grid
STATE_PSEUDOCOUNT = 0.02  # added to each state's site count, so that no weight reaches 0
STATE_TOLERANCE = 1e-3  # EM stops when the L1 change in the state weights is below this value
MAX_STATE_ITERATIONS = 200


@compile_kernel
def compute_nb_likelihood(count: Any, mean: Any, size: int) -> Any:
    """Return the negative binomial likelihood of `mean`, divided by its maximum at `mean` = `count`.

    `count` and `mean` are scalars or broadcastable arrays. With an integer `count`, the powers reduce to
    multiplications.
    """
    size_ratio = (count + size) / (mean + size)
    return (size_ratio * mean / (count + TINY)) ** count * size_ratio**size


def make_rate_grid(max_count: float, parameters: BiasParameters) -> np.ndarray:
    """Return the grid of rates in reads per core: 0, then a geometric series to at least 2 × `max_count`."""
    log_maximum = np.log(max(2 * max_count, MIN_GRID_MAXIMUM))
    step = parameters.log_rate_step
    log_rates = np.arange(np.log(parameters.min_rate), log_maximum + step, step)
    return np.concatenate([[0], np.exp(log_rates)])


def discretize_log_normal(rates: np.ndarray, means: np.ndarray, log_sd: float) -> np.ndarray:
    """Return a log-normal's probabilities on the grid `rates`, with the shape (mean, rate).

    There is one row for each of `means`, and `log_sd` is the standard deviation on the log scale.
    """
    from scipy.special import ndtr

    log_rates = np.log(rates[1:])
    half_step = (log_rates[1] - log_rates[0]) / 2
    edges = np.concatenate([[-np.inf], log_rates - half_step, [np.inf]])
    log_medians = np.log(means + TINY)[:, None] - log_sd**2 / 2
    return np.diff(ndtr((edges - log_medians) / log_sd)).astype(np.float32)


def _quantize_log(values: np.ndarray, step: float) -> np.ndarray:
    """Return log(`values`) in units of `step`, rounded to the nearest integer."""
    return np.round(np.log(values + TINY) / step).astype(np.int64)


class BiasPrior(NamedTuple):
    """The prior of each site's bias: 0 with probability `closed_fraction`, and otherwise log-normal.

    `means` holds each site's expectation in reads per core, including the point mass at 0. `log_sd` is the
    standard deviation of the log-normal on the log scale.
    """

    means: np.ndarray
    log_sd: float
    closed_fraction: float

    def discretize(self, rates: np.ndarray) -> np.ndarray:
        """Return each site's prior probabilities on the grid `rates`, with the shape (site, rate)."""
        open_fraction = 1 - self.closed_fraction
        codes, inverse = np.unique(_quantize_log(self.means, PRIOR_MEAN_LOG_STEP), return_inverse=True)
        open_means = np.exp(codes * PRIOR_MEAN_LOG_STEP) / open_fraction
        weights = discretize_log_normal(rates, open_means, self.log_sd) * np.float32(open_fraction)
        weights[:, 0] += self.closed_fraction
        return weights[inverse]


class MarkPrior(NamedTuple):
    """The prior distribution of the mark in each stratum of accessibility.

    `state_weights` has the shape (stratum, state). `core_enrichment` is ρ, the mark's density in a core
    divided by its density in the flanks. `min_sharp_peak` is the lowest rate of a SHARP_PEAK, in reads per
    core. Both have one value per stratum.
    """

    state_weights: np.ndarray
    core_enrichment: np.ndarray
    min_sharp_peak: np.ndarray

    def compute_core_weights(self, rates: np.ndarray, stratum: int, log_sd: float) -> np.ndarray:
        """Return the distribution of the mark's core rate in each state, with the shape (rate, state)."""
        flanked = discretize_log_normal(rates, self.core_enrichment[stratum] * rates, log_sd)
        is_sharp = rates >= min(self.min_sharp_peak[stratum], rates[-1])
        sharp = is_sharp / np.count_nonzero(is_sharp)
        return np.vstack([flanked, sharp], dtype=np.float32).T


class Posterior(NamedTuple):
    """The posterior of a set of sites.

    `state_likelihood` has the shape (site, state). `core_fraction` and `flank_fraction` hold the expected
    fraction of the reads that is bias, in each site's core and in its flanks.
    """

    state_likelihood: np.ndarray
    core_fraction: np.ndarray
    flank_fraction: np.ndarray


@dataclass(frozen=True)
class SiteLikelihood:
    """The likelihood of a set of sites, with the core likelihood tabulated on the grid `rates`.

    Sites of one stratum with nearly equal core counts and backgrounds share a table. `table_index` maps each
    site to its table, and `table_strata` each table to its stratum. `core_tables` (likelihoods) and
    `core_means` (expected reads) have the shape (table, bias rate, mark rate). `min_mark_rates` holds the
    lowest rate of the mark that is detectable above each site's background, in reads per core.
    """

    counts: SiteCounts
    strata: np.ndarray
    rates: np.ndarray
    table_index: np.ndarray
    table_strata: np.ndarray
    core_tables: np.ndarray
    core_means: np.ndarray
    min_mark_rates: np.ndarray
    parameters: BiasParameters

    @classmethod
    def from_counts(
        cls,
        counts: SiteCounts,
        strata: np.ndarray,
        rates: np.ndarray,
        flank_bins: int,
        parameters: BiasParameters,
    ) -> SiteLikelihood:
        """Return the likelihood of the sites in `counts`. `flank_bins` is the full width of one flank."""
        codes = np.array(
            [
                strata,
                _quantize_log(counts.core + 1, COUNT_LOG_STEP),
                _quantize_log(counts.core_background, BACKGROUND_LOG_STEP),
            ]
        )
        offset_codes = codes - codes.min(axis=1, keepdims=True)
        keys = np.ravel_multi_index(tuple(offset_codes), offset_codes.max(axis=1) + 1)
        _, representatives, table_index = np.unique(keys, return_index=True, return_inverse=True)
        site_counts = np.bincount(table_index)
        core = np.bincount(table_index, counts.core) / site_counts
        background = np.bincount(table_index, counts.core_background) / site_counts
        core_means = background[:, None, None] + rates[:, None] + rates
        core_tables = compute_nb_likelihood(core[:, None, None], core_means, parameters.nb_size)
        min_rate = np.maximum(
            parameters.min_mark_fold * counts.core_background,
            parameters.min_mark_reads * counts.core_width / (2 * flank_bins),
        )
        return cls(
            counts,
            strata,
            rates,
            table_index,
            strata[representatives],
            core_tables.astype(np.float32),
            core_means.astype(np.float32),
            min_rate,
            parameters,
        )

    def compute_unmarked_likelihood(self, flank_ratio: np.ndarray) -> np.ndarray:
        """Return the likelihood of each rate of bias in the state UNMARKED, with the shape (site, rate)."""
        flank_means = self.counts.flank_background[:, None] + flank_ratio[:, None] * self.rates
        flank = compute_nb_likelihood(self.counts.flank[:, None], flank_means, self.parameters.nb_size)
        return flank.astype(np.float32) * self.core_tables[self.table_index, :, 0]

    def compute_min_mark_rates(self, flank_bias: np.ndarray) -> np.ndarray:
        """Return the lowest rate of the mark that is detectable in each site's flanks, in reads per core.

        `flank_bias` holds the expected reads of bias in each site's flanks.
        """
        flank_bias_rate = flank_bias * self.counts.core_width / np.maximum(self.counts.flank_width, 1)
        return np.maximum(self.min_mark_rates, self.parameters.min_mark_to_flank_bias * flank_bias_rate)

    def estimate_mark_rate(self, flank_bias: np.ndarray, mark: MarkPrior) -> np.ndarray:
        """Return each site's posterior mean rate of the mark, in reads per core.

        The estimate uses only the flank counts, and is conditional on the flanks being marked. `flank_bias`
        holds the expected reads of bias in each site's flanks.
        """
        counts = self.counts
        rates = self.rates[1:]
        flank_marks = (counts.flank_width / counts.core_width)[:, None] * rates
        flank_means = (counts.flank_background + flank_bias)[:, None] + flank_marks
        weights = compute_nb_likelihood(counts.flank[:, None], flank_means, self.parameters.nb_size)
        weights *= mark.state_weights[self.strata, FLANK_MARK]
        weights *= rates >= self.compute_min_mark_rates(flank_bias)[:, None]
        return weights @ rates / (weights.sum(axis=1) + TINY)

    def compute_posterior(
        self, flank_ratio: np.ndarray, bias: BiasPrior, marked_bias_ratio: float, mark: MarkPrior
    ) -> Posterior:
        """Return the posterior of every site under the priors `bias` and `mark`.

        In the FLANK_MARK states, the mean of `bias` is multiplied by `marked_bias_ratio`.
        """
        log_sd = self.parameters.core_mark_log_sd
        strata = range(len(mark.state_weights))
        core_weights = np.array(
            [mark.compute_core_weights(self.rates, stratum, log_sd) for stratum in strata]
        )
        core_weights = core_weights[self.table_strata]
        bias_fractions = self.rates[:, None].astype(np.float32) / (self.core_means + np.float32(TINY))
        marked_bias = bias._replace(means=marked_bias_ratio * bias.means)
        return Posterior(
            *_integrate_sites(
                self.counts,
                flank_ratio,
                self.rates,
                self.table_index,
                self.core_tables @ core_weights,
                (self.core_tables * bias_fractions) @ core_weights,
                bias.discretize(self.rates),
                marked_bias.discretize(self.rates),
                mark.state_weights[self.strata],
                self.compute_min_mark_rates(flank_ratio * marked_bias.means),
                self.parameters.nb_size,
            )
        )


@compile_kernel
def _integrate_sites(
    counts: SiteCounts,
    flank_ratio: np.ndarray,
    rates: np.ndarray,
    table_index: np.ndarray,
    core_likelihood: np.ndarray,
    core_fraction_likelihood: np.ndarray,
    unmarked_bias_weights: np.ndarray,
    marked_bias_weights: np.ndarray,
    state_weights: np.ndarray,
    min_mark_rates: np.ndarray,
    nb_size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Marginalize each site over the bias rates and the states, and return the fields of a `Posterior`.

    `core_likelihood` has the shape (table, bias rate, state), and `core_fraction_likelihood` is the same
    likelihood weighted by the core's bias fraction. The bias weights have the shape (site, rate), and
    `state_weights` has the shape (site, state).
    """
    site_count, state_count = state_weights.shape
    state_likelihood = np.zeros((site_count, state_count), np.float32)
    core_fraction = np.zeros(site_count)
    flank_fraction = np.zeros(site_count)
    for site in range(site_count):
        table = table_index[site]
        relative_flank_width = counts.flank_width[site] / counts.core_width[site]
        flank_count = round(counts.flank[site])
        total = TINY
        for state in range(state_count):
            has_flank_mark = UNMARKED < state < len(rates)
            if has_flank_mark and rates[state] < min_mark_rates[site]:
                continue
            flank_signal = counts.flank_background[site] + TINY
            bias_weights = unmarked_bias_weights
            if has_flank_mark:
                flank_signal += relative_flank_width * rates[state]
                bias_weights = marked_bias_weights
            for rate in range(len(rates)):
                core_term = core_likelihood[table, rate, state]
                if bias_weights[site, rate] * core_term < MIN_TERM:
                    continue
                flank_bias = flank_ratio[site] * rates[rate]
                flank_mean = flank_signal + flank_bias
                flank_term = compute_nb_likelihood(flank_count, flank_mean, nb_size)
                weight = bias_weights[site, rate] * flank_term
                state_likelihood[site, state] += weight * core_term
                weight *= state_weights[site, state]
                total += weight * core_term
                core_fraction[site] += weight * core_fraction_likelihood[table, rate, state]
                flank_fraction[site] += weight * core_term * flank_bias / flank_mean
        core_fraction[site] /= total
        flank_fraction[site] /= total
    return state_likelihood, core_fraction, flank_fraction


def fit_state_weights(state_likelihood: np.ndarray, initial_weights: np.ndarray) -> np.ndarray:
    """Return one mixture weight per state, fitted by EM to `state_likelihood` of shape (site, state)."""
    weights = initial_weights
    for _ in range(MAX_STATE_ITERATIONS):
        previous = weights
        site_likelihood = state_likelihood @ previous + TINY
        site_counts = previous * ((1 / site_likelihood) @ state_likelihood) + STATE_PSEUDOCOUNT
        weights = site_counts / site_counts.sum()
        if np.abs(weights - previous).sum() < STATE_TOLERANCE:
            break
    return weights
