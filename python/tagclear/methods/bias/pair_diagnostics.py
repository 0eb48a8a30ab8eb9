"""Statistics of per-bin read counts that detect a mismatch between a library and its accessibility data."""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import BIN_SIZE, Grid
from tagclear.runtime.jit import compile_kernel

SAMPLE_BINS = 1_000_000  # sufficient for every statistic here; bounds the run time on large genomes
MAX_SAMPLE_CHROMOSOMES = 1_000

MIN_GAP_BINS = 100_000 // BIN_SIZE  # a shorter empty run can be a repeat
MAX_GAP_BINS = 3_000_000 // BIN_SIZE  # a longer empty run is a gap at any depth
GAP_REFERENCE_QUANTILE = 0.9  # quantile of the lengths of the empty runs between reads
GAP_LENGTH_FACTOR = 20  # a gap is longer than this multiple of that quantile
MIN_EMPTY_RUNS = 10  # minimum run count for estimating that quantile

LEVEL_WINDOW_BINS = 11
NOISE_WINDOW_BINS = 3
PEAK_FREE_QUANTILE = 0.8  # bins above this quantile are excluded: independent libraries also share peaks
MIN_NOISE = 1e-4  # a smaller residual is rounding error
MIN_NOISY_BINS = 100

MIN_BREADTH_BINS = 2_000
MIN_BREADTH_OCCUPIED_BINS = 1_000
BREADTH_CLIP_QUANTILE = 0.999  # counts are clipped so that a few artefacts do not dominate the covariance
BREADTH_LAGS = (
    1,
    1_000 // BIN_SIZE,
    100_000 // BIN_SIZE,
)  # lags in bins: adjacent, wider than an open site, and wider than any peak
MIN_NEIGHBOUR_COVARIANCE_RATIO = 1.5  # a flatter library has no peaks to measure

SUMMIT_WINDOW_BINS = 5
SUMMIT_BACKGROUND_WINDOWS = 21
SUMMIT_MIN_FOLD = 2
SUMMIT_QUANTILE = 0.99  # quantile of the excess over the background, on the square-root scale
SUMMIT_MIN_EXCESS = 1.0  # two Poisson standard deviations on that scale
MIN_SUMMIT_WINDOWS = 100
MIN_SUMMITS = 20
MIN_SHIFT_WINDOWS = 5  # a smaller shift still overlaps the unshifted peak
MAX_SHIFT_WINDOWS = 10_000_000 // (BIN_SIZE * SUMMIT_WINDOW_BINS)  # assemblies of one species differ by less
CHANCE_QUANTILE = 0.99  # the quantile of the overlaps at all shifts that defines the chance level


def sample_shared_chromosomes(
    grid: Grid, first_counts: np.ndarray, second_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return aligned samples of `first_counts` and `second_counts`, both in reads per bin.

    Chromosomes are added in descending order of the smaller of their two read fractions, until the sample has
    SAMPLE_BINS bins. Each is trimmed to the range from its first to its last non-empty bin.
    """
    fractions = [
        np.add.reduceat(counts, grid.offsets[:-1]) / counts.sum() for counts in (first_counts, second_counts)
    ]
    order = np.argsort(-np.minimum(*fractions), kind="stable")
    ranges: list[slice] = []
    for chrom in order[:MAX_SAMPLE_CHROMOSOMES]:
        bins = grid.get_chrom_slice(chrom)
        occupied = np.flatnonzero(first_counts[bins] + second_counts[bins]) + grid.offsets[chrom]
        if len(occupied):
            ranges.append(slice(occupied[0], occupied[-1] + 1))
        if sum(bins.stop - bins.start for bins in ranges) >= SAMPLE_BINS:
            break
    first_sample = np.concatenate([first_counts[bins] for bins in ranges])
    second_sample = np.concatenate([second_counts[bins] for bins in ranges])
    return first_sample, second_sample


@compile_kernel
def _find_empty_runs(counts: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a histogram of the lengths of empty runs, and the stop bins and lengths of candidate gaps.

    The histogram counts the runs between two non-empty bins, and its index 0 is the length 1. A candidate gap
    is an empty run that exceeds MIN_GAP_BINS or ends a chromosome.
    """
    capacity = len(counts) // MIN_GAP_BINS + len(offsets)
    histogram = np.zeros(MAX_GAP_BINS + 1, np.int64)
    stops = np.empty(capacity, np.int64)
    lengths = np.empty(capacity, np.int64)
    run_count = 0
    for chrom in range(len(offsets) - 1):
        begin = offsets[chrom]
        length = 0
        for index in range(begin, offsets[chrom + 1]):
            is_occupied = counts[index] != 0
            histogram[min(length, MAX_GAP_BINS)] += is_occupied & (length < index - begin)
            if length > MIN_GAP_BINS and is_occupied:
                stops[run_count] = index
                lengths[run_count] = length
                run_count += 1
            length = (length + 1) * (1 - is_occupied)
        stops[run_count] = offsets[chrom + 1]
        lengths[run_count] = length
        run_count += 1
    return histogram[1:], stops[:run_count], lengths[:run_count]


def find_gaps(counts: np.ndarray, offsets: np.ndarray, is_reads: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop bins of each empty chromosome, and of each unusually long empty run.

    A coverage track (`is_reads` False) with few empty runs may hold only peaks, so its gaps must be longer.
    """
    histogram, stop, lengths = _find_empty_runs(counts, offsets)
    start = stop - lengths
    run_count = histogram.sum()
    if run_count >= MIN_EMPTY_RUNS:
        reference_length = 1 + np.searchsorted(histogram.cumsum(), GAP_REFERENCE_QUANTILE * run_count)
        min_length = np.clip(GAP_LENGTH_FACTOR * reference_length, MIN_GAP_BINS, MAX_GAP_BINS)
    else:
        min_length = MIN_GAP_BINS if is_reads or run_count == 0 else MAX_GAP_BINS
    is_whole_chromosome = (lengths > 0) & np.isin(start, offsets) & np.isin(stop, offsets)
    is_gap = (lengths > min_length) | is_whole_chromosome
    return start[is_gap], stop[is_gap]


def _compute_moving_mean(values: np.ndarray, width: int) -> np.ndarray:
    """Return the centred moving mean of `values` over `width` elements, with zero padding at both ends."""
    return np.convolve(values, np.full(width, 1 / width, np.float32), "full")[width // 2 :][: len(values)]


def compute_noise_correlation(first_counts: np.ndarray, second_counts: np.ndarray) -> float:
    """Return the correlation of the bin-to-bin noise outside peaks, or 0 if there is too little noise.

    The result is 1 for identical reads, and near 0 for independent libraries, even if their signal is
    similar.
    """
    level = first_counts / first_counts.mean() + second_counts / second_counts.mean()
    level = _compute_moving_mean(level, LEVEL_WINDOW_BINS)
    is_peak_free = (level > 0) & (level <= np.quantile(level[level > 0], PEAK_FREE_QUANTILE))
    roots = (np.sqrt(first_counts), np.sqrt(second_counts))
    noises = [(root - _compute_moving_mean(root, NOISE_WINDOW_BINS))[is_peak_free] for root in roots]
    if min(np.count_nonzero(np.abs(noise) > MIN_NOISE) for noise in noises) < MIN_NOISY_BINS:
        return 0.0
    return float(np.corrcoef(*noises)[0, 1])


def compute_breadth(counts: np.ndarray) -> float | None:
    """Return the autocovariance of `counts` at a lag of 1 kb divided by that of adjacent bins.

    Both are measured relative to a lag of 100 kb. The result is near 0 for sharp sites, near 1 for domains,
    and None for a library that is too small or has no peaks.
    """
    if len(counts) < MIN_BREADTH_BINS or np.count_nonzero(counts) < MIN_BREADTH_OCCUPIED_BINS:
        return None
    values = np.minimum(counts, np.quantile(counts[counts > 0], BREADTH_CLIP_QUANTILE))
    values = values / values.mean(dtype=float)
    near, middle, far = (float(values[lag:] @ values[:-lag]) / (len(values) - lag) for lag in BREADTH_LAGS)
    return (middle - far) / (near - far) if near > MIN_NEIGHBOUR_COVARIANCE_RATIO * far else None


class SummitOverlap(NamedTuple):
    """The number of ATAC summits, out of `summit_count`, that overlap a summit of the library.

    `unshifted` is the overlap at the original coordinates, and `by_chance` the CHANCE_QUANTILE of the
    overlaps at all tested shifts. `shifted` is the largest of those overlaps, and `shift` its offset in
    bases.
    """

    summit_count: int
    unshifted: float
    by_chance: float
    shifted: float
    shift: int


def _find_summits(counts: np.ndarray) -> np.ndarray:
    """Return a mask of the summits of `counts`, with one value per window of SUMMIT_WINDOW_BINS bins.

    A window is a summit if its sum with the previous window is a local maximum far above the local
    background.
    """
    whole_bins = len(counts) // SUMMIT_WINDOW_BINS * SUMMIT_WINDOW_BINS
    windows = counts[:whole_bins].reshape(-1, SUMMIT_WINDOW_BINS).sum(axis=1)
    pairs = windows + np.roll(windows, 1)
    background = 2 * _compute_moving_mean(windows, SUMMIT_BACKGROUND_WINDOWS)
    excess = np.sqrt(pairs) - np.sqrt(background)
    is_maximum = (pairs >= np.roll(pairs, 1)) & (pairs > np.roll(pairs, -1))
    min_excess = max(np.quantile(excess, SUMMIT_QUANTILE), SUMMIT_MIN_EXCESS)
    return is_maximum & (pairs > SUMMIT_MIN_FOLD * background) & (excess >= min_excess)


def compute_summit_overlap(counts: np.ndarray, atac: np.ndarray) -> SummitOverlap | None:
    """Return the overlap of the summits of `counts` and `atac`, or None if `atac` has too few summits.

    The overlaps at all shifts are computed by FFT cross-correlation.
    """
    if len(atac) < MIN_SUMMIT_WINDOWS * SUMMIT_WINDOW_BINS:
        return None
    atac_summits = _find_summits(atac)
    if atac_summits.sum() < MIN_SUMMITS:
        return None
    summits = _find_summits(counts)
    summits |= np.roll(summits, 1) | np.roll(summits, -1)
    fft_size = 1 << (2 * len(atac_summits)).bit_length()
    spectrum = np.fft.rfft(atac_summits, fft_size) * np.conj(np.fft.rfft(summits, fft_size))
    overlaps = np.abs(np.fft.irfft(spectrum, fft_size)).round()
    max_shift = min(MAX_SHIFT_WINDOWS, len(atac_summits) // 2)
    shifts = np.arange(-max_shift, max_shift)
    shifts = shifts[np.abs(shifts) >= MIN_SHIFT_WINDOWS]
    best_shift = int(shifts[overlaps[shifts].argmax()])
    return SummitOverlap(
        summit_count=int(atac_summits.sum()),
        unshifted=overlaps[0],
        by_chance=np.quantile(overlaps[shifts], CHANCE_QUANTILE),
        shifted=overlaps[best_shift],
        shift=best_shift * BIN_SIZE * SUMMIT_WINDOW_BINS,
    )
