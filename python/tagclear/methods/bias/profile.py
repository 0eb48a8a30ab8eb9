"""The spatial profile of the bias: the sum of the accessibility tracks, smoothed by fitted kernels."""

from collections.abc import Sequence

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.methods.bias.parameters import BiasParameters
from tagclear.methods.bias.sites import Sites
from tagclear.methods.bias.tracks import AccessibilityTrack
from tagclear.runtime.jit import compile_kernel


def make_kernel_basis(is_broad: bool, parameters: BiasParameters) -> np.ndarray:
    """Return smoothing kernels that each sum to 1, with the shape (kernel, offset in bins).

    There is one Gaussian per standard deviation in `parameters`. If `is_broad`, each Gaussian is repeated
    with a uniform tail of weight `max_tail_fraction`, so that no non-negative combination has a heavier tail.
    """
    radius = parameters.get_flank_bins(is_broad) + 1
    distances = BIN_SIZE * np.arange(-radius, radius + 1)
    deviations = parameters.broad_kernel_sds if is_broad else parameters.narrow_kernel_sds
    gaussians = np.array(
        [
            np.exp(-((distances / deviation) ** 2) / 2) if deviation else distances == 0
            for deviation in deviations
        ]
    )
    gaussians /= gaussians.sum(axis=1, keepdims=True)
    if not is_broad:
        return gaussians
    tail_fraction = parameters.max_tail_fraction
    with_tail = (1 - tail_fraction) * gaussians + tail_fraction / len(distances)
    return np.concatenate([gaussians, with_tail])


def compute_profile(tracks: Sequence[AccessibilityTrack], kernels: np.ndarray, sites: Sites) -> np.ndarray:
    """Return the sum of `tracks`, each convolved with its row of `kernels`, with one value per site bin."""
    profile = np.zeros(len(sites.bins), np.float32)
    for track, weights in zip(tracks, kernels, strict=True):
        _add_convolution(track.bins, track.heights, weights, sites.bins, profile)
    return profile


def compute_features(tracks: Sequence[AccessibilityTrack], basis: np.ndarray, sites: Sites) -> np.ndarray:
    """Return the profile of each track under each basis kernel, with the shape (track × kernel, site bin)."""
    return np.array([compute_profile([track], weights[None], sites) for track in tracks for weights in basis])


@compile_kernel
def _add_convolution(
    source_bins: np.ndarray, heights: np.ndarray, weights: np.ndarray, bins: np.ndarray, profile: np.ndarray
) -> None:
    """Add to `profile` the convolution of a sparse track with `weights`, at the ascending `bins`."""
    radius = len(weights) // 2
    first_source = 0
    stop_source = 0
    for index in range(len(bins)):
        window_start = bins[index] - radius
        while first_source < len(source_bins) and source_bins[first_source] < window_start:
            first_source += 1
        while stop_source < len(source_bins) and source_bins[stop_source] < window_start + len(weights):
            stop_source += 1
        total = 0.0
        for source in range(first_source, stop_source):
            total += heights[source] * weights[source_bins[source] - window_start]
        profile[index] += total
