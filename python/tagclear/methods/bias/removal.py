"""Distributes each site's fitted bias among its bins."""

import numpy as np

from tagclear.methods.bias.mixture import TINY, Posterior
from tagclear.methods.bias.sites import Sites
from tagclear.runtime.jit import compile_kernel

MAX_BIAS_FRACTION = 0.999  # keeps the odds of bias finite
TOLERANCE = 1e-3  # absolute tolerance on the fraction of a core's reads that is removed
MAX_ITERATIONS = 20


def compute_signal_fraction(
    counts: np.ndarray, sites: Sites, profile: np.ndarray, posterior: Posterior
) -> np.ndarray:
    """Return the fraction of each bin's reads that is not bias, as float32 with the shape of `counts`.

    Within a core or a pair of flanks, a read's odds of being bias are proportional to `profile`, which has
    one value per site bin. A core's odds are scaled so that the fraction of its reads removed equals
    `posterior.core_fraction`, however the reads are distributed among its bins.
    """
    signal_fraction = np.ones(len(counts), np.float32)
    _fill_signal_fraction(
        counts,
        sites.start,
        sites.core_start,
        sites.core_stop,
        sites.stop,
        profile,
        np.minimum(posterior.core_fraction, MAX_BIAS_FRACTION),
        np.minimum(posterior.flank_fraction, MAX_BIAS_FRACTION),
        signal_fraction,
    )
    return signal_fraction


@compile_kernel
def _compute_odds(probability: float) -> float:
    return probability / (1 - probability + TINY)


@compile_kernel
def _solve_odds_scale(counts: np.ndarray, profile: np.ndarray, bias_fraction: float) -> float:
    """Return the scale s for which the per-bin odds s × `profile` remove `bias_fraction` of `counts`."""
    scale = _compute_odds(bias_fraction) / (profile.mean() + TINY)
    read_count = counts.sum()
    for _ in range(MAX_ITERATIONS):
        removed = 0.0
        for index in range(len(counts)):
            removed += counts[index] * scale * profile[index] / (scale * profile[index] + 1)
        if removed == 0 or abs(removed / read_count - bias_fraction) < TOLERANCE:
            break
        scale *= _compute_odds(bias_fraction) / _compute_odds(removed / read_count)
    return scale


@compile_kernel
def _fill_signal_fraction(
    counts: np.ndarray,
    start: np.ndarray,
    core_start: np.ndarray,
    core_stop: np.ndarray,
    stop: np.ndarray,
    profile: np.ndarray,
    core_fraction: np.ndarray,
    flank_fraction: np.ndarray,
    signal_fraction: np.ndarray,
) -> None:
    """Write 1 / (1 + odds of bias) to `signal_fraction` for every bin of every site."""
    profile_offset = 0
    for site in range(len(start)):
        site_profile = profile[profile_offset : profile_offset + stop[site] - start[site]]
        profile_offset += len(site_profile)
        core_profile = site_profile[core_start[site] - start[site] : core_stop[site] - start[site]]
        core_counts = counts[core_start[site] : core_stop[site]]
        core_scale = _solve_odds_scale(core_counts, core_profile, core_fraction[site])
        flank_sum = max(site_profile.sum() - core_profile.sum(), TINY)
        flank_scale = (
            _compute_odds(flank_fraction[site]) * (len(site_profile) - len(core_profile)) / flank_sum
        )
        for index in range(start[site], stop[site]):
            scale = core_scale if core_start[site] <= index < core_stop[site] else flank_scale
            signal_fraction[index] = 1 / (1 + scale * site_profile[index - start[site]])
