"""Fits the distribution of the bias across sites: scale α, exponent γ, log-scale SD σ and zero fraction π."""

from itertools import product
from typing import NamedTuple

import numpy as np

from tagclear.methods.bias.mixture import TINY, BiasPrior
from tagclear.methods.bias.parameters import BiasParameters


class PowerLaw(NamedTuple):
    """The parameters of the bias as a function of accessibility.

    The mean bias is exp(`log_mean` + `exponent` × log accessibility), in reads per core. `log_sd` and
    `closed_fraction` are defined as in `BiasPrior`.
    """

    log_sd: float
    closed_fraction: float
    exponent: float
    log_mean: float


class PowerLawPosterior(NamedTuple):
    """The posterior distribution of a `PowerLaw` on a grid.

    `probabilities` sums to 1 and has one axis per field of `PowerLaw`. `axes` holds each axis's grid values.
    """

    probabilities: np.ndarray
    axes: tuple[np.ndarray, ...]

    def compute_mean(self) -> PowerLaw:
        """Return the posterior mean of each parameter."""
        grids = np.ix_(*self.axes)
        return PowerLaw(*(float((self.probabilities * values).sum()) for values in grids))


def fit_power_law(
    unmarked_likelihood: np.ndarray,
    marked_likelihood: np.ndarray,
    log_accessibility: np.ndarray,
    rates: np.ndarray,
    parameters: BiasParameters,
) -> PowerLawPosterior:
    """Return the posterior of the power law on the grid of `parameters`, under a uniform prior.

    A site's likelihood is `unmarked_likelihood`, of shape (site, rate), averaged over the prior of its bias,
    plus its `marked_likelihood`. The second term is held fixed, so marked sites do not affect the result.
    """
    step = parameters.log_mean_step
    log_means = np.arange(*parameters.log_mean_range, step)
    exponents = np.array(parameters.exponents)
    # Log-likelihoods are summed within groups of sites with nearly equal accessibility. An exponent then only
    # shifts each group's sums along the `log_means` axis.
    group_steps, site_groups = np.unique(np.round(log_accessibility / step), return_inverse=True)
    groups = np.arange(len(group_steps))
    membership = (site_groups == groups[:, None]).astype(np.float32)
    positions = np.arange(len(log_means))[:, None] + exponents[:, None, None] * group_steps
    lower = np.clip(np.floor(positions).astype(int), 0, len(log_means) - 2)
    upper_weight = np.clip(positions - lower, 0, 1)
    fixed_term = (marked_likelihood[:, None] + TINY).astype(np.float32)
    log_likelihoods = []
    for log_sd, closed_fraction in product(parameters.log_sds, parameters.closed_fractions):
        weights = BiasPrior(np.exp(log_means), log_sd, closed_fraction).discretize(rates)
        group_sums = membership @ np.log(unmarked_likelihood @ weights.T + fixed_term)
        interpolated = (1 - upper_weight) * group_sums[groups, lower] + upper_weight * group_sums[
            groups, lower + 1
        ]
        log_likelihoods.append(interpolated.sum(axis=2))
    axes = (np.array(parameters.log_sds), np.array(parameters.closed_fractions), exponents, log_means)
    log_likelihood = np.reshape(log_likelihoods, [len(axis) for axis in axes])
    probabilities = np.exp(log_likelihood - log_likelihood.max())
    return PowerLawPosterior(probabilities / probabilities.sum(), axes)
