"""Finds the enriched regions of a library, and tests each against the background and the bias."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tagclear.core.background import BINS_PER_TILE
from tagclear.core.genome import BIN_SIZE
from tagclear.core.runs import find_runs, sum_runs
from tagclear.methods.peaks.background import BackgroundEstimate
from tagclear.methods.peaks.molecules import Molecules
from tagclear.methods.peaks.parameters import PeakParameters, ShapeParameters
from tagclear.methods.peaks.segments import decode_viterbi_path
from tagclear.methods.peaks.significance import adjust_p_values, compute_nb_log_p
from tagclear.runtime.jit import compile_kernel

NO_WEIGHTS = np.zeros(0, np.float32)  # sentinel for a weight of 1 in every bin


@dataclass(frozen=True)
class PeakCallerInput:
    """The data of one library for peak calling, on the bin grid.

    `signal_fraction` is the fraction of each bin's reads that is not fitted bias; PATTY's `score` may be
    supplied instead. `control` holds the reads per bin of an IgG or input, and their background. Bins in
    `blacklist_mask` are excluded from peaks.
    """

    library: Molecules
    offsets: np.ndarray
    estimate: BackgroundEstimate
    signal_fraction: np.ndarray | None = None
    score: np.ndarray | None = None
    control: tuple[np.ndarray, BackgroundEstimate] | None = None
    blacklist_mask: np.ndarray | None = None

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each bin's molecules: `signal_fraction`, or NO_WEIGHTS if that is None."""
        return NO_WEIGHTS if self.signal_fraction is None else self.signal_fraction


class TestedRegions(NamedTuple):
    """Half-open ranges of bins, with their test statistics.

    `fold` is the molecule count divided by the sum of background and bias. `log_p` and `log_q` are −log10 p
    and −log10 q.
    """

    start: np.ndarray
    stop: np.ndarray
    fold: np.ndarray
    log_p: np.ndarray
    log_q: np.ndarray

    def select(self, rows: np.ndarray) -> TestedRegions:
        return TestedRegions(*(column[rows] for column in self))


@compile_kernel
def sum_weighted(counts: np.ndarray, weights: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """Return the sum of `counts` × `weights` in each range of bins. A missing or NaN weight is 1."""
    sums = np.zeros(len(start))
    for row in range(len(start)):
        for index in range(start[row], stop[row]):
            sums[row] += counts[index] * (weights[index] if len(weights) and weights[index] >= 0 else 1)
    return sums


def compute_enriched_rates(
    rates: np.ndarray, estimate: BackgroundEstimate, shape: ShapeParameters, parameters: PeakParameters
) -> np.ndarray:
    """Return the enriched state's rate for each of the background `rates`, in molecules per bin."""
    return np.maximum(parameters.min_enriched_fold * rates, shape.min_rate_to_mean * estimate.mean_rate)


@compile_kernel
def _compute_log_likelihood_ratios(
    counts: np.ndarray, weights: np.ndarray, rates: np.ndarray, enriched_rates: np.ndarray
) -> np.ndarray:
    """Return each bin's Poisson log-likelihood ratio of the enriched state. The rates are per tile."""
    ratios = np.empty(len(counts), np.float32)
    for tile in range(len(rates)):
        read_weight = np.log(enriched_rates[tile] / rates[tile])
        rate_difference = enriched_rates[tile] - rates[tile]
        for index in range(tile * BINS_PER_TILE, min((tile + 1) * BINS_PER_TILE, len(counts))):
            weight = weights[index] if len(weights) else np.float32(1)
            ratios[index] = read_weight * counts[index] * weight - rate_difference
    return ratios


def find_enriched_bins(
    data: PeakCallerInput, shape: ShapeParameters, parameters: PeakParameters
) -> np.ndarray:
    """Return a mask of the bins in the enriched state of a two-state Poisson hidden Markov model.

    The observations are the molecule counts multiplied by `data.weights`, which removes the fitted bias.
    """
    rates = data.estimate.background.rates
    enriched_rates = compute_enriched_rates(rates, data.estimate, shape, parameters)
    ratios = _compute_log_likelihood_ratios(data.library.counts, data.weights, rates, enriched_rates)
    return decode_viterbi_path(ratios, data.offsets, parameters.switch_penalty)


@compile_kernel
def _compute_neighbourhood_rates(
    counts: np.ndarray,
    weights: np.ndarray,
    is_enriched: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    radius: int,
) -> np.ndarray:
    """Return the mean weighted count of the non-enriched bins within `radius` bins of each range.

    The divisor is at least `radius`, even if fewer bins qualify.
    """
    rates = np.zeros(len(start))
    for row in range(len(start)):
        bin_count = 0
        for index in range(max(start[row] - radius, 0), min(stop[row] + radius, len(counts))):
            if not is_enriched[index]:
                rates[row] += counts[index] * (weights[index] if len(weights) else 1)
                bin_count += 1
        rates[row] /= max(bin_count, radius)
    return rates


def compute_control_fold(
    control: tuple[np.ndarray, BackgroundEstimate],
    start: np.ndarray,
    stop: np.ndarray,
    parameters: PeakParameters,
) -> np.ndarray:
    """Return the control's fold enrichment plus one standard error, for each range [`start`, `stop`).

    The result is 0 for a range in which the control is not significantly enriched.
    """
    counts, estimate = control
    observed = sum_runs(counts, start, stop)
    expected = estimate.background.sum_expected_counts(start, stop)
    log_p = compute_nb_log_p(observed, expected, np.full(len(observed), estimate.overdispersion))
    return (log_p > parameters.control_min_log_p) * (observed + np.sqrt(observed)) / expected


def score_regions(
    data: PeakCallerInput,
    is_enriched: np.ndarray,
    weights: np.ndarray,
    shape: ShapeParameters,
    parameters: PeakParameters,
) -> TestedRegions:
    """Return each run of `is_enriched`, with a negative binomial test of its molecule count.

    The expected count includes the background and the bias, which is the fraction 1 − `weights` of each bin's
    molecules. Regions are returned whether or not they are significant.
    """
    library = data.library
    estimate = data.estimate
    start, stop = find_runs(is_enriched, data.offsets)
    bin_counts = stop - start
    molecules = sum_runs(library.counts, start, stop)
    bias = molecules - sum_weighted(library.counts, weights, start, stop)
    background = estimate.background.sum_expected_counts(start, stop)

    mean_read_rate = len(library.keys) / max(estimate.mappable_bins, 1)
    expected = np.maximum(
        shape.background_margin * background, shape.min_expected_to_mean * mean_read_rate * bin_counts
    )
    if shape.neighbourhood_bins:
        rates = _compute_neighbourhood_rates(
            library.counts, data.weights, is_enriched, start, stop, shape.neighbourhood_bins
        )
        expected = np.maximum(expected, rates * bin_counts)
    expected += bias
    if data.control is not None:
        expected = np.maximum(
            expected, background * compute_control_fold(data.control, start, stop, parameters)
        )

    bases = BIN_SIZE * bin_counts
    overdispersion = estimate.overdispersion * np.minimum(bases / parameters.overdispersion_bases, 1)
    overdispersion += shape.background_cv**2 * shape.background_margin * background
    log_p = compute_nb_log_p(molecules, expected, overdispersion)
    test_counts = BIN_SIZE * estimate.mappable_bins / np.maximum(bases, parameters.min_test_bases)
    return TestedRegions(
        start, stop, molecules / (background + bias), log_p, adjust_p_values(log_p, test_counts)
    )
