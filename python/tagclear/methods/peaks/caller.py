"""Calls peaks: regions with more molecules than the background and the bias explain."""

from typing import NamedTuple

import numpy as np

from tagclear.core.background import BINS_PER_TILE
from tagclear.core.genome import BIN_SIZE, expand_ranges
from tagclear.core.marks import Mark
from tagclear.core.model import BIAS_SCORE_THRESHOLD
from tagclear.core.runs import find_runs, sum_runs
from tagclear.methods.peaks.edges import cut_narrow_peaks
from tagclear.methods.peaks.parameters import DEFAULT_PEAK_PARAMETERS, PeakParameters
from tagclear.methods.peaks.regions import (
    NO_WEIGHTS,
    PeakCallerInput,
    TestedRegions,
    find_enriched_bins,
    score_regions,
    sum_weighted,
)
from tagclear.methods.peaks.tiles import BLOCK


class Calls(NamedTuple):
    """Significant intervals in ascending order, with coordinates in bases of the grid.

    `reads` is the read count of the bins that each interval overlaps. `score` is the mean signal fraction of
    those reads, or their mean PATTY score if the input has one. `fold`, `log_p` (−log10 p) and `log_q`
    (−log10 q) are the statistics of the tested region that contains the interval.
    """

    start: np.ndarray
    end: np.ndarray
    summit: np.ndarray
    reads: np.ndarray
    score: np.ndarray
    fold: np.ndarray
    log_p: np.ndarray
    log_q: np.ndarray

    def select(self, rows: np.ndarray) -> Calls:
        return Calls(*(column[rows] for column in self))

    def get_bin_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and stop indices of the half-open range of bins that each interval overlaps."""
        return self.start // BIN_SIZE, -(-self.end // BIN_SIZE)


def _make_calls(
    data: PeakCallerInput, regions: TestedRegions, start: np.ndarray, end: np.ndarray, summit: np.ndarray
) -> Calls:
    """Return one call per row of `regions`, with `start`, `end` and `summit` in bases of the grid."""
    first_bin = start // BIN_SIZE
    stop_bin = -(-end // BIN_SIZE)
    first_unshared_bin = np.minimum(stop_bin[:-1], stop_bin[1:] - 1)
    first_bin[1:] = np.maximum(first_bin[1:], first_unshared_bin)  # a shared bin counts once
    reads = sum_runs(data.library.reads, first_bin, stop_bin)
    weights = data.weights if data.score is None else data.score
    score = sum_weighted(data.library.reads, weights, first_bin, stop_bin) / np.maximum(reads, 1)
    return Calls(start, end, summit, reads, score, regions.fold, regions.log_p, regions.log_q)


def _make_bin_aligned_calls(data: PeakCallerInput, regions: TestedRegions) -> Calls:
    """Return one call spanning each of `regions`, with its midpoint as the summit."""
    start = BIN_SIZE * regions.start
    end = BIN_SIZE * regions.stop
    return _make_calls(data, regions, start, end, (start + end) // 2)


def find_low_scores(
    score: np.ndarray,
    is_enriched: np.ndarray,
    offsets: np.ndarray,
    is_broad: bool,
    parameters: PeakParameters,
) -> np.ndarray:
    """Return a mask of the enriched bins whose PATTY `score` is below BIAS_SCORE_THRESHOLD.

    If `is_broad`, a run of such bins is included only if its minimum is below `parameters.max_domain_score`.
    """
    is_low = is_enriched & (score < BIAS_SCORE_THRESHOLD)
    if is_broad:
        start, stop = find_runs(is_low, offsets)
        is_deep_dip = sum_runs(score < parameters.max_domain_score, start, stop) > 0
        is_low[is_low] = np.repeat(is_deep_dip, stop - start)
    return is_low


def drop_sparse_domains(
    regions: TestedRegions, mappable_bins: int, parameters: PeakParameters
) -> TestedRegions:
    """Return `regions`, without those of low fold if the total coverage is too small for a mark with domains.

    The fold filter applies if `regions` cover less than `parameters.min_domain_fraction` of `mappable_bins`.
    """
    if (regions.stop - regions.start).sum() >= parameters.min_domain_fraction * mappable_bins:
        return regions
    return regions.select(regions.fold >= parameters.min_sparse_domain_fold)


def find_peaks(
    data: PeakCallerInput, mark: Mark, fdr: float, parameters: PeakParameters = DEFAULT_PEAK_PARAMETERS
) -> tuple[Calls, Calls]:
    """Return the peaks at the false discovery rate `fdr`, and the rejected regions.

    A rejected region lies outside the peaks and is significantly enriched, but is attributed to bias.
    """
    shape = parameters.get_shape(mark.is_broad)
    min_log_q = -np.log10(fdr)
    is_enriched = find_enriched_bins(data, shape, parameters)
    if mark.has_large_domains:
        is_enriched |= np.repeat(data.estimate.domain_blocks, BLOCK * BINS_PER_TILE)[: len(is_enriched)]
    is_excluded = data.blacklist_mask
    if is_excluded is not None:
        is_enriched &= ~is_excluded
    if data.score is not None:
        is_biased = find_low_scores(data.score, is_enriched, data.offsets, mark.is_broad, parameters)
        is_enriched &= ~is_biased
        is_excluded = is_biased if is_excluded is None else is_biased | is_excluded

    regions = score_regions(data, is_enriched, data.weights, shape, parameters)
    regions = regions.select(regions.log_q >= min_log_q)
    if mark.is_broad:
        peaks = _make_bin_aligned_calls(
            data, drop_sparse_domains(regions, data.estimate.mappable_bins, parameters)
        )
    else:
        cuts = cut_narrow_peaks(data, regions, is_excluded, mark, parameters)
        peaks = _make_calls(data, regions.select(cuts.region), cuts.start, cuts.end, cuts.summit)

    if data.score is not None:
        is_biased[expand_ranges(*peaks.select(peaks.score < BIAS_SCORE_THRESHOLD).get_bin_ranges())[0]] = True
        peaks = peaks.select(peaks.score >= BIAS_SCORE_THRESHOLD)
    elif data.signal_fraction is not None:
        is_biased = data.signal_fraction < BIAS_SCORE_THRESHOLD
    else:
        return peaks, peaks.select(np.zeros(0, int))
    is_biased[expand_ranges(*peaks.get_bin_ranges())[0]] = False
    rejected = score_regions(data, is_biased, NO_WEIGHTS, parameters.narrow, parameters)
    return peaks, _make_bin_aligned_calls(data, rejected.select(rejected.log_q >= min_log_q))
