"""Splits significant regions into narrow peaks, with edges and summits from the read positions.

The bins of all regions are concatenated and divided into steps of STEP bases. A peak is a run of steps whose
reads exceed an edge rate by more than the penalty for its two edges.
"""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import BIN_SIZE, expand_ranges
from tagclear.core.marks import Mark
from tagclear.core.runs import find_runs, sum_runs
from tagclear.methods.peaks.parameters import PeakParameters
from tagclear.methods.peaks.regions import PeakCallerInput, TestedRegions, compute_enriched_rates
from tagclear.methods.peaks.segments import decode_viterbi_path
from tagclear.runtime.jit import compile_kernel

STEP = 20  # bases
STEPS_PER_BIN = BIN_SIZE // STEP


class NarrowPeaks(NamedTuple):
    """Narrow peaks, with `start`, `end` and `summit` in bases of the grid.

    `region` is the row index of the tested region that contains each peak.
    """

    region: np.ndarray
    start: np.ndarray
    end: np.ndarray
    summit: np.ndarray


@compile_kernel
def _count_step_reads(reads: np.ndarray, keys: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Return the read count of each step of the ascending `bins`, with the shape (bin, step).

    `reads` and `keys` are the fields of the library's `Molecules`.
    """
    step_reads = np.zeros((len(bins), STEPS_PER_BIN), np.float32)
    first_key = 0
    next_bin = 0
    for row in range(len(bins)):
        for index in range(next_bin, bins[row]):
            first_key += int(reads[index])
        next_bin = bins[row]
        for key in keys[first_key : first_key + int(reads[next_bin])]:
            step_reads[row, (key >> 1) // STEP] += 1
    return step_reads


def compute_typical_height(bin_reads: np.ndarray) -> float:
    """Return the read-weighted median of `bin_reads`, in reads per bin."""
    return float(np.quantile(bin_reads, 1 / 2, weights=bin_reads, method="inverted_cdf"))


@compile_kernel
def _compute_local_heights(bin_reads: np.ndarray, offsets: np.ndarray, window: int) -> np.ndarray:
    """Return each bin's local peak height, in reads per bin.

    The height is the maximum, within `window` bins, of the moving mean of `bin_reads` over `window` bins.
    Neither the mean nor the maximum crosses the region boundaries in `offsets`.
    """
    heights = np.zeros(len(bin_reads), np.float32)
    for region in range(len(offsets) - 1):
        begin = offsets[region]
        end = offsets[region + 1]
        for centre in range(begin, end):
            mean = (
                bin_reads[max(centre - window // 2, begin) : min(centre + window // 2 + 1, end)].sum()
                / window
            )
            for index in range(max(centre - window, begin), min(centre + window + 1, end)):
                heights[index] = max(heights[index], mean)
    return heights


def compute_state_boundary(data: PeakCallerInput, bins: np.ndarray, parameters: PeakParameters) -> np.ndarray:
    """Return the reads per bin at which the HMM's two states are equally likely, for each of `bins`."""
    background = data.estimate.background.get_bin_rates(bins)
    enriched = compute_enriched_rates(background, data.estimate, parameters.narrow, parameters)
    return (enriched - background) / np.log(enriched / background)


def compute_edge_rates(
    bin_reads: np.ndarray, offsets: np.ndarray, mark: Mark, parameters: PeakParameters
) -> np.ndarray:
    """Return the threshold at which a peak ends, in reads per bin, for each bin of `bin_reads`.

    The threshold is a fraction of the library's typical peak height. Unless `mark` is spreading, it is also
    at least a fraction of the local peak height.
    """
    typical_height = compute_typical_height(bin_reads)
    rates = np.full(len(bin_reads), parameters.edge_to_typical_height * typical_height, np.float32)
    if mark.is_spreading:
        return rates
    local_heights = _compute_local_heights(bin_reads, offsets, parameters.height_window_bins)
    return np.maximum(rates, parameters.edge_to_local_height * local_heights)


@compile_kernel
def _mark_best_runs(
    step_reads: np.ndarray, bin_rates: np.ndarray, start: np.ndarray, stop: np.ndarray, is_peak: np.ndarray
) -> None:
    """Set `is_peak` on the maximum-sum run of steps within each range [`start`, `stop`).

    A step's value is its entry in the flat array `step_reads` minus `bin_rates`, converted to reads per step.
    """
    for row in range(len(start)):
        best_sum = -np.inf
        best_start = best_stop = run_start = start[row]
        run_sum = 0.0
        for index in range(start[row], stop[row]):
            if run_sum <= 0:
                run_sum = 0.0
                run_start = index
            run_sum += step_reads[index] - bin_rates[index // STEPS_PER_BIN] / STEPS_PER_BIN
            if run_sum > best_sum:
                best_sum = run_sum
                best_start = run_start
                best_stop = index + 1
        is_peak[best_start:best_stop] = True


def mark_peak_steps(
    step_reads: np.ndarray,
    edge_rates: np.ndarray,
    min_rates: np.ndarray,
    offsets: np.ndarray,
    parameters: PeakParameters,
) -> np.ndarray:
    """Return a flat mask of the steps that lie in peaks.

    `step_reads` has the shape (bin, step), `edge_rates` and `min_rates` are in reads per bin, and `offsets`
    holds the region boundaries in bins.

    A weak peak may not reach `edge_rates`, so the segmentation is repeated at decreasing rates down to
    `min_rates`. Each resulting run, and finally each region, that contains no peak yet receives its
    maximum-sum run of steps as a peak.
    """
    step_offsets = STEPS_PER_BIN * offsets

    def compute_excess(rates: np.ndarray) -> np.ndarray:
        return (step_reads - rates[:, None] / STEPS_PER_BIN).ravel()

    def add_missing_peaks(start: np.ndarray, stop: np.ndarray) -> None:
        has_no_peak = sum_runs(is_peak, start, stop) == 0
        _mark_best_runs(step_reads.ravel(), edge_rates, start[has_no_peak], stop[has_no_peak], is_peak)

    is_peak = decode_viterbi_path(compute_excess(edge_rates), step_offsets, parameters.edge_penalty_reads)
    rates = edge_rates / parameters.scale_factor
    while (rates > min_rates).any():
        penalty = parameters.weak_peak_penalty_reads
        is_above = decode_viterbi_path(compute_excess(np.maximum(rates, min_rates)), step_offsets, penalty)
        add_missing_peaks(*find_runs(is_above, step_offsets))
        rates /= parameters.scale_factor
    add_missing_peaks(step_offsets[:-1], step_offsets[1:])
    return is_peak


@compile_kernel
def _find_summits(step_reads: np.ndarray, start: np.ndarray, stop: np.ndarray, radius: int) -> np.ndarray:
    """Return the index of the summit step in each range [`start`, `stop`).

    The summit is the maximum of `step_reads` after smoothing with a triangular kernel of `radius` steps.
    """
    summits = np.empty(len(start), np.int64)
    for row in range(len(start)):
        smoothed = np.zeros(stop[row] - start[row], np.float32)
        for index in range(len(smoothed)):
            reads = step_reads[start[row] + index]
            if reads > 0:
                for other in range(max(index - radius, 0), min(index + radius, len(smoothed))):
                    smoothed[other] += reads * (radius - abs(other - index))
        summits[row] = start[row] + smoothed.argmax()
    return summits


def pad_peaks(
    peaks: NarrowPeaks, padding: np.ndarray, data: PeakCallerInput, is_excluded: np.ndarray | None
) -> NarrowPeaks:
    """Return `peaks` extended by `padding` bases on each side.

    The extension stops halfway to an adjacent peak, at a bin of `is_excluded`, and at the chromosome's ends.
    """
    first_bin = peaks.start // BIN_SIZE
    stop_bin = -(-peaks.end // BIN_SIZE)
    chrom = np.searchsorted(data.offsets, first_bin, "right") - 1
    lowest = BIN_SIZE * data.offsets[chrom]
    highest = BIN_SIZE * data.offsets[chrom + 1]
    if is_excluded is not None:  # the padding is at most one bin
        lowest = np.where(is_excluded.take(first_bin - 1, mode="clip"), BIN_SIZE * first_bin, lowest)
        highest = np.where(is_excluded.take(stop_bin, mode="clip"), BIN_SIZE * stop_bin, highest)
    midpoints = (peaks.end[:-1] + peaks.start[1:]) // 2
    lowest[1:] = np.maximum(lowest[1:], midpoints)
    highest[:-1] = np.minimum(highest[:-1], midpoints)
    return peaks._replace(
        start=np.maximum(peaks.start - padding, lowest), end=np.minimum(peaks.end + padding, highest)
    )


def cut_narrow_peaks(
    data: PeakCallerInput,
    regions: TestedRegions,
    is_excluded: np.ndarray | None,
    mark: Mark,
    parameters: PeakParameters,
) -> NarrowPeaks:
    """Return the narrow peaks within `regions`, in ascending order. Every region has at least one peak."""
    bins, bin_regions = expand_ranges(regions.start, regions.stop)
    if not len(bins):
        return NarrowPeaks(bins, bins, bins, bins)
    offsets = np.concatenate([[0], np.cumsum(regions.stop - regions.start)])
    step_reads = _count_step_reads(data.library.reads, data.library.keys, bins)
    if data.signal_fraction is not None:
        step_reads *= data.signal_fraction[bins, None]
    min_rates = compute_state_boundary(data, bins, parameters)
    edge_rates = np.maximum(compute_edge_rates(step_reads.sum(axis=1), offsets, mark, parameters), min_rates)
    is_peak = mark_peak_steps(step_reads, edge_rates, min_rates, offsets, parameters)
    start, stop = find_runs(is_peak, STEPS_PER_BIN * offsets)
    summit = _find_summits(step_reads.ravel(), start, stop, parameters.summit_radius // STEP)

    rows = start // STEPS_PER_BIN
    shift = BIN_SIZE * (bins[rows] - rows)
    peaks = NarrowPeaks(
        bin_regions[rows], shift + STEP * start, shift + STEP * stop, shift + STEP * summit + STEP // 2
    )
    read_spacing = (BIN_SIZE / edge_rates[rows]).astype(int)
    missing_width = parameters.min_peak_width - (peaks.end - peaks.start)
    padding = np.maximum(np.minimum(read_spacing, parameters.max_edge_padding), missing_width // 2)
    return pad_peaks(peaks, padding, data, is_excluded)
