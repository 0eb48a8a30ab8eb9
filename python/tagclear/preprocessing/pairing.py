"""Checks, from their content, that a CUT&Tag library and its accessibility data are a valid pair."""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Grid, Intervals
from tagclear.core.marks import Mark
from tagclear.core.runs import find_runs, sum_runs
from tagclear.methods.bias import pair_diagnostics
from tagclear.preprocessing.accessibility import AccessibilitySource
from tagclear.preprocessing.pileup import Pileup
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName
from tagclear.runtime.progress import Reporter

MAX_NOISE_CORRELATION = 0.6  # two inputs whose bin-to-bin noise is more correlated hold the same reads

# Fractions of the CUT&Tag reads that are in gaps of the accessibility data.
MAX_UNCOVERED_FRACTION = 0.6  # an error above this; over 0.5, so that one of two equal chromosomes passes
MIN_UNCOVERED_FRACTION_TO_WARN = 0.001
# A gap is labelled as uncorrected if it holds this many reads, or over this percentage of all reads.
MIN_GAP_READS = 20
MIN_GAP_PERCENT = 1
MAX_LISTED_GAPS = 5  # bounds the length of the message

# The inputs appear swapped if ATAC's breadth reaches both a minimum and a multiple of CUT&Tag's breadth.
SWAP_WARNING_BREADTH = 0.15
SWAP_WARNING_RATIO = 2
SWAP_ERROR_BREADTH = 0.28  # real ATAC libraries have a breadth of 0.1 to 0.25
SWAP_ERROR_RATIO = 2.5

# The assemblies appear to differ if the summits that overlap after a shift reach all of these bounds.
MIN_SHIFTED_SUMMITS = 12
MIN_SHIFTED_TO_CHANCE_RATIO = 4
MIN_SHIFTED_TO_UNSHIFTED_RATIO = 2


class _Gaps(NamedTuple):
    """Half-open ranges of bins without accessibility data."""

    first_bins: np.ndarray
    stop_bins: np.ndarray


def check_accessibility_pair(
    grid: Grid, cuttag_counts: np.ndarray, accessibility: AccessibilitySource, mark: Mark, reporter: Reporter
) -> Intervals:
    """Check `accessibility` against `cuttag_counts`, the reads per bin.

    Return the intervals that hold CUT&Tag reads but that no source covers.
    """
    gaps = _find_shared_gaps(grid, accessibility, mark)
    uncovered = _check_coverage(grid, cuttag_counts, gaps, accessibility.is_atac, reporter)
    for source in accessibility.sources:
        if source.pileup is not None:
            _check_reads(grid, cuttag_counts, source.pileup, source.is_atac, mark, reporter)
    return uncovered


def _find_shared_gaps(grid: Grid, accessibility: AccessibilitySource, mark: Mark) -> _Gaps:
    """Return the ranges of bins that no source of `accessibility` covers."""
    gaps_by_source = [_find_gaps(grid, source, mark) for source in accessibility.sources]
    if len(gaps_by_source) == 1:
        return gaps_by_source[0]
    is_gap = np.logical_and.reduce(
        [grid.make_overlap_mask(grid.make_run_intervals(*gaps)) for gaps in gaps_by_source]
    )
    return _Gaps(*find_runs(is_gap, grid.offsets))


def _find_gaps(grid: Grid, source: AccessibilitySource, mark: Mark) -> _Gaps:
    """Return the ranges of bins that `source` does not cover: for a list, the chromosomes with no site."""
    if source.pileup is not None:
        return _Gaps(*pair_diagnostics.find_gaps(source.pileup.counts, grid.offsets, source.pileup.is_reads))
    core_bins = source.get_track(grid, mark.is_broad).core_bins
    core_bins_per_chrom = np.diff(np.searchsorted(core_bins, grid.offsets))
    empty_chroms = np.flatnonzero(core_bins_per_chrom == 0)
    return _Gaps(grid.offsets[empty_chroms], grid.offsets[empty_chroms + 1])


def _get_control_label(is_atac: bool) -> str:
    return "ATAC" if is_atac else "the accessibility proxy"


def _check_coverage(
    grid: Grid, cuttag_counts: np.ndarray, gaps: _Gaps, is_atac: bool, reporter: Reporter
) -> Intervals:
    """Report and return the `gaps` with enough reads to label. Reject ATAC whose gaps hold most reads."""
    gap_reads = sum_runs(cuttag_counts, gaps.first_bins, gaps.stop_bins)
    total_reads = cuttag_counts.sum(dtype=float)
    is_labelled = (gap_reads >= MIN_GAP_READS) | (gap_reads > MIN_GAP_PERCENT * total_reads / 100)
    uncovered = grid.make_run_intervals(gaps.first_bins[is_labelled], gaps.stop_bins[is_labelled])
    fraction = gap_reads.sum() / total_reads
    largest_gaps = _format_largest_gaps(grid, uncovered, gap_reads[is_labelled])
    if is_atac and fraction > MAX_UNCOVERED_FRACTION:
        raise TagclearError(
            t"ATAC has nothing where {fraction:.0%} of the CUT&Tag reads lie ({largest_gaps}), so they "
            t"cannot be corrected. Is the ATAC file complete, and on the same assembly? To correct only the "
            t"regions that it covers, give it as {OptionName('openness')}, or the other regions as "
            t"{OptionName('blacklist')}"
        )
    if not is_labelled.any():
        return uncovered
    is_negligible = fraction < MIN_UNCOVERED_FRACTION_TO_WARN
    percentage = f"under {MIN_UNCOVERED_FRACTION_TO_WARN:.1%}" if is_negligible else f"{fraction:.1%}"
    message = (
        f"{_get_control_label(is_atac)} has nothing where {percentage} of the CUT&Tag reads lie, which stay "
        f"uncorrected: {largest_gaps}."
    )
    if is_negligible:
        reporter.record_decision(message[0].upper() + message[1:])
    else:
        reporter.warn(message)
    return uncovered


def _format_largest_gaps(grid: Grid, gaps: Intervals, read_counts: np.ndarray) -> str:
    """Return the coordinates of the `gaps` with the highest `read_counts`, separated by commas."""
    order = np.argsort(-read_counts, kind="stable")
    regions = (f"{grid.genome.names[gaps.chrom[row]]}:{gaps.start[row]}-{gaps.end[row]}" for row in order)
    return format_examples(regions, MAX_LISTED_GAPS)


def _check_reads(
    grid: Grid, cuttag_counts: np.ndarray, control: Pileup, is_atac: bool, mark: Mark, reporter: Reporter
) -> None:
    """Check that `control` holds other reads and, for ATAC, is neither swapped nor on another assembly."""
    cuttag_sample, control_sample = pair_diagnostics.sample_shared_chromosomes(
        grid, cuttag_counts, control.counts
    )
    noise_correlation = pair_diagnostics.compute_noise_correlation(cuttag_sample, control_sample)
    if np.array_equal(cuttag_counts, control.counts) or noise_correlation > MAX_NOISE_CORRELATION:
        raise TagclearError(
            f"CUT&Tag and {_get_control_label(is_atac)} hold the same reads, so all signal would be removed "
            "as bias. Check the two files"
        )
    if not is_atac:
        return
    # Breadth is uninformative for a track, whose bins may have any width, and for a factor, which is as
    # sharp as ATAC.
    is_factor = mark.role == "unknown" and bool(mark.name)
    if control.is_reads and not is_factor:
        _check_not_swapped(cuttag_sample, control_sample, reporter)
    _check_same_assembly(cuttag_sample, control_sample, reporter)


def _check_not_swapped(cuttag_counts: np.ndarray, atac_counts: np.ndarray, reporter: Reporter) -> None:
    """Warn or raise TagclearError if `atac_counts` has much broader signal than `cuttag_counts`.

    ATAC's sites are sharp, and a histone mark is broader than the bias within it.
    """
    cuttag_breadth = pair_diagnostics.compute_breadth(cuttag_counts)
    atac_breadth = pair_diagnostics.compute_breadth(atac_counts)
    if cuttag_breadth is None or atac_breadth is None:
        return
    if atac_breadth < max(SWAP_WARNING_RATIO * cuttag_breadth, SWAP_WARNING_BREADTH):
        return
    observation = (
        "the CUT&Tag input has the sharp sites of ATAC, and the ATAC input has wider signal (at a lag of "
        f"1 kb, {max(cuttag_breadth, 0):.0%} and {atac_breadth:.0%} of their covariance remains)"
    )
    if atac_breadth > max(SWAP_ERROR_RATIO * cuttag_breadth, SWAP_ERROR_BREADTH):
        raise TagclearError(f"{observation}. They seem to be swapped")
    reporter.warn(f"{observation}. Are they swapped?")


def _check_same_assembly(cuttag_counts: np.ndarray, atac_counts: np.ndarray, reporter: Reporter) -> None:
    """Raise TagclearError if the summits align much better after a shift. Report if they never align."""
    overlap = pair_diagnostics.compute_summit_overlap(cuttag_counts, atac_counts)
    if overlap is None:
        return
    threshold = max(
        MIN_SHIFTED_SUMMITS,
        MIN_SHIFTED_TO_CHANCE_RATIO * overlap.by_chance,
        MIN_SHIFTED_TO_UNSHIFTED_RATIO * overlap.unshifted,
    )
    if overlap.shifted >= threshold:
        raise TagclearError(
            f"CUT&Tag peaks at {overlap.unshifted:.0f} of {overlap.summit_count:,} open sites, but at "
            f"{overlap.shifted:.0f} when it is moved by {overlap.shift / 1000:+,.0f} kb. The two seem to "
            "be on different assemblies"
        )
    if overlap.unshifted <= overlap.by_chance:
        reporter.record_decision(
            f"CUT&Tag peaks at ATAC's open sites no more often than elsewhere ({overlap.unshifted:.0f} of "
            f"{overlap.summit_count:,}). Either it has no bias, or the ATAC is of another assembly or "
            "species."
        )
