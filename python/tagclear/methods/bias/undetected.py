"""Removes bias at the open sites that a shallow proxy misses, for marks that are depleted at open sites."""

from collections.abc import Sequence

import numpy as np

from tagclear.core.background import Background
from tagclear.core.genome import expand_ranges
from tagclear.core.runs import sum_runs
from tagclear.methods.bias.evidence import estimate_excess
from tagclear.methods.bias.parameters import BiasParameters
from tagclear.methods.bias.sites import SiteCounts, Sites
from tagclear.methods.bias.tracks import AccessibilityTrack, detect_sites


def find_isolated_spikes(
    counts: np.ndarray, offsets: np.ndarray, background: Background, parameters: BiasParameters
) -> tuple[Sites, SiteCounts]:
    """Return the isolated peaks of `counts` that have the shape of Tn5 bias, and their read counts.

    A spike has a short core with enough reads above `background`, and two full-width flanks with little
    excess.
    """
    track = detect_sites(counts, offsets, background, False, parameters)
    spikes = Sites.from_tracks([track], offsets, parameters.broad_flank_bins)
    spike_counts = SiteCounts.from_library(counts, background, spikes)
    # A truncated flank indicates an adjacent spike, as occurs within a domain.
    has_full_flanks = spike_counts.flank_width == 2 * parameters.broad_flank_bins
    is_narrow = spike_counts.flank_excess <= parameters.max_broad_flank_ratio * spike_counts.core_excess
    is_short = spike_counts.core_width <= parameters.max_spike_bins
    has_enough_reads = spike_counts.core_excess >= parameters.min_spike_reads
    indices = np.flatnonzero(has_full_flanks & is_narrow & is_short & has_enough_reads)
    return spikes.select(indices), spike_counts.select(indices)


def is_accessible(spikes: Sites, track: AccessibilityTrack, parameters: BiasParameters) -> bool:
    """Return True if `track` is significantly enriched in the pooled `spikes` outside its own cores."""
    if track.library is None:
        return False
    counts, background = track.library
    is_undetected = np.searchsorted(track.core_bins, spikes.core_start) == np.searchsorted(
        track.core_bins, spikes.core_stop
    )
    observed = sum_runs(counts, spikes.core_start, spikes.core_stop)
    expected = background.sum_expected_counts(spikes.core_start, spikes.core_stop)
    excess, error = estimate_excess(observed, expected, is_undetected.astype(float), parameters)
    min_excess = (parameters.min_spike_fold - 1) * expected[is_undetected].sum()
    return excess >= max(parameters.min_z_score * error, min_excess)


def remove_undetected_bias(
    counts: np.ndarray,
    offsets: np.ndarray,
    background: Background,
    tracks: Sequence[AccessibilityTrack],
    signal_fraction: np.ndarray,
    parameters: BiasParameters,
) -> None:
    """Lower `signal_fraction` in place, so that only the background remains in the cores of isolated spikes.

    Nothing changes unless at least one of `tracks` shows that the spikes are accessible.
    """
    spikes, spike_counts = find_isolated_spikes(counts, offsets, background, parameters)
    if any(is_accessible(spikes, track, parameters) for track in tracks):
        bins, spike = expand_ranges(spikes.core_start, spikes.core_stop)
        background_fraction = spike_counts.core_background / spike_counts.core
        signal_fraction[bins] = np.minimum(signal_fraction[bins], background_fraction[spike])
