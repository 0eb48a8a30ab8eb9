"""Signal profiles around sites, and the center-to-flank ratio by which the PATTY paper measures bias."""

import numpy as np

from tagclear.core.genome import BIN_SIZE, Grid, Intervals

# In bp. The two radii are those of the PATTY paper.
PROFILE_RADIUS = 3_000
CENTER_RADIUS = 300
PROFILE_STEP = 100
STEP_STARTS = np.arange(-PROFILE_RADIUS, PROFILE_RADIUS, PROFILE_STEP)  # relative to the site
STEP_CENTERS = STEP_STARTS + PROFILE_STEP // 2

MIN_LOG2_RATIO = -10  # keeps the ratio finite when the center has no signal

# The summit search considers only the highest bins, whose threshold is estimated from a subsample.
CANDIDATE_BINS_PER_SUMMIT = 50
SUMMITS_PER_SUBSAMPLING_STRIDE = 100


def find_strongest_summits(grid: Grid, rpm: np.ndarray, summit_count: int) -> Intervals:
    """Return up to `summit_count` of the highest local maxima of `rpm`, as 1 bp intervals in genome order.

    `rpm` has one value per bin of `grid`. The summits are at least two profile radii apart.
    """
    bins = _select_summit_bins(rpm, summit_count)
    left = rpm.take(bins - 1, mode="clip")
    center = rpm.take(bins, mode="clip")
    right = rpm.take(bins + 1, mode="clip")
    centroids = 0.5 + (right - left) / (left + center + right)  # in bins, from the start of the summit's bin
    intervals = grid.make_bin_intervals(bins)
    positions = intervals.start + (BIN_SIZE * centroids).astype(int)
    return Intervals(intervals.chrom, positions, positions + 1)


def _select_summit_bins(rpm: np.ndarray, summit_count: int) -> np.ndarray:
    """Return the sorted indices of up to `summit_count` bins, selected greedily by decreasing `rpm`."""
    stride = 1 + summit_count // SUMMITS_PER_SUBSAMPLING_STRIDE
    quantile_level = max(1 - CANDIDATE_BINS_PER_SUMMIT * summit_count / len(rpm), 0)
    threshold = max(np.quantile(rpm[::stride], quantile_level), np.finfo(rpm.dtype).tiny)
    candidates = np.flatnonzero(rpm >= threshold)
    ranked_candidates = candidates[np.lexsort((candidates, -rpm[candidates]))]

    min_distance = 2 * PROFILE_RADIUS // BIN_SIZE
    is_excluded = np.zeros(len(rpm), bool)
    summit_bins: list[int] = []
    for bin_index in ranked_candidates.tolist():
        if len(summit_bins) == summit_count:
            break
        if not is_excluded[bin_index]:
            summit_bins.append(bin_index)
            is_excluded[max(bin_index - min_distance, 0) : bin_index + min_distance] = True
    return np.sort(np.array(summit_bins, int))


def find_profile_bins(grid: Grid, sites: Intervals) -> np.ndarray:
    """Return the index in `grid` of the bin at each step's center, with the shape (site, step)."""
    last_positions = grid.genome.sizes[sites.chrom, None] - 1
    positions = np.clip(sites.start[:, None] + STEP_CENTERS, 0, last_positions)
    return grid.offsets[sites.chrom, None] + positions // BIN_SIZE


def compute_center_to_flank_ratio(profiles: np.ndarray) -> float | None:
    """Return the log2 ratio of the mean of `profiles` (..., step) within `CENTER_RADIUS` to that outside.

    The result is at least `MIN_LOG2_RATIO`, and is None if the flanks have no signal.
    """
    is_central = (STEP_STARTS >= -CENTER_RADIUS) & (STEP_STARTS < CENTER_RADIUS)
    center_mean = profiles[..., is_central].mean()
    flank_mean = profiles[..., ~is_central].mean()
    if flank_mean > 0:
        return float(np.log2(max(center_mean / flank_mean, 2.0**MIN_LOG2_RATIO)))
    return None
