"""Accessibility tracks: the open sites from one library or list of sites, and their heights."""

from typing import NamedTuple

import numpy as np

from tagclear.core.background import BINS_PER_TILE, Background
from tagclear.methods.bias.parameters import BiasParameters
from tagclear.runtime.jit import compile_kernel

WINDOW_BINS = 3  # a bin and its two neighbours: about the width of an open site


# The classes of a bin. A shoulder is significantly enriched, but low relative to a nearby summit.
BACKGROUND, SHOULDER, CORE = range(3)


class AccessibilityTrack(NamedTuple):
    """One source of accessibility, stored sparsely on the bin grid.

    `bins` holds the ascending indices of the enriched bins, and `heights` their reads above the background.
    `core_bins` is the subset of `bins` in the cores of sites. `library` holds the reads per bin and their
    background; for a list of sites it is None, and every height is 1. `is_shallow` is True if the median site
    has too few reads for most open sites to be detected.
    """

    core_bins: np.ndarray
    bins: np.ndarray
    heights: np.ndarray
    library: tuple[np.ndarray, Background] | None = None
    is_shallow: bool = False


def detect_sites(
    counts: np.ndarray,
    offsets: np.ndarray,
    background: Background,
    is_broad: bool,
    parameters: BiasParameters,
) -> AccessibilityTrack:
    """Return the track of the sites where `counts` (reads per bin) is significantly above `background`."""
    expected = WINDOW_BINS * background.rates
    # The square root of a Poisson count, plus 1, has the standard deviation 1/2.
    significant_sums = (np.sqrt(expected) + parameters.site_min_z_score / 2) ** 2 - 1
    min_sums = np.maximum(significant_sums, parameters.site_min_fold * expected)
    min_sums = np.maximum(min_sums, parameters.site_min_reads)
    summit_radius = parameters.get_flank_bins(is_broad) + 1
    classes = _classify_bins(
        counts, offsets, expected, min_sums, summit_radius, parameters.core_min_summit_fraction
    )
    bins = np.flatnonzero(classes != BACKGROUND)
    heights = np.maximum(counts[bins] - background.get_bin_rates(bins), 0)
    is_core = classes[bins] == CORE
    core_bins = bins[is_core]
    site_starts = np.flatnonzero(np.diff(core_bins, prepend=-len(counts)) > 1)
    site_reads = np.add.reduceat(heights[is_core], site_starts) if len(core_bins) else np.zeros(1)
    is_shallow = bool(np.median(site_reads) < parameters.shallow_site_reads)
    return AccessibilityTrack(core_bins, bins, heights, (counts, background), is_shallow)


def make_listed_track(is_core: np.ndarray) -> AccessibilityTrack:
    """Return the track of a list of sites, with height 1 in each bin of the mask `is_core`."""
    bins = np.flatnonzero(is_core)
    return AccessibilityTrack(bins, bins, np.ones(len(bins), np.float32))


@compile_kernel
def _sum_window(counts: np.ndarray, index: int) -> float:
    return counts[index - 1] + counts[index] + counts[index + 1]


@compile_kernel
def _classify_bins(
    counts: np.ndarray,
    offsets: np.ndarray,
    expected: np.ndarray,
    min_sums: np.ndarray,
    summit_radius: int,
    min_summit_fraction: float,
) -> np.ndarray:
    """Return the class of each bin: BACKGROUND, SHOULDER or CORE.

    `expected` and `min_sums` are in reads per three-bin window, with one value per tile. The bins of a window
    whose sum reaches `min_sums` are enriched. An enriched bin is CORE if the excess of its window reaches
    `min_summit_fraction` of the highest excess within `summit_radius` bins, and SHOULDER otherwise.
    """
    classes = np.zeros(len(counts), np.uint8)
    for chrom in range(len(offsets) - 1):
        begin = offsets[chrom] + 1
        end = offsets[chrom + 1] - 1
        for index in range(begin, end):
            if _sum_window(counts, index) < min_sums[index // BINS_PER_TILE]:
                continue
            background = expected[index // BINS_PER_TILE]
            summit = 0.0
            for other in range(max(index - summit_radius, begin), min(index + summit_radius + 1, end)):
                summit = max(summit, _sum_window(counts, other) - background)
            for neighbour in range(max(index - 1, begin), min(index + 2, end)):
                is_core = _sum_window(counts, neighbour) - background >= min_summit_fraction * summit
                classes[neighbour] = max(classes[neighbour], CORE if is_core else SHOULDER)
    return classes
