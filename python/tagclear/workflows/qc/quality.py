"""Measures one library's bias and quality while it is being corrected."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from tagclear.core.coverage import compute_mean_coverage
from tagclear.core.genome import BIN_SIZE, Grid
from tagclear.core.reads import PAIRED, Reads
from tagclear.methods.patty.pileup import select_reads_near_bins
from tagclear.preprocessing.accessibility import AccessibilitySource
from tagclear.preprocessing.correction import Correction
from tagclear.workflows.qc.correlation import compute_atac_correlation
from tagclear.workflows.qc.profiles import (
    PROFILE_STEP,
    STEP_STARTS,
    compute_center_to_flank_ratio,
    find_profile_bins,
)
from tagclear.workflows.qc.sites import ProfileSites, select_profile_sites

MAX_HISTOGRAM_LENGTH = 800  # bp; longer fragments are counted in the histogram's last element
MAX_HEATMAP_ROWS = 200  # more sites are averaged in groups, to about one row per pixel
UNKNOWN_VERDICT = "unknown: there is no ATAC, and nothing in its place"


@dataclass
class LibraryQuality:
    """One library's scalar metrics (`measures`) and the arrays for its figures (`curves`).

    `curves` has "sizes", the fragment size histogram. If there are sites, it also has "profile_<track>" and
    "heatmap_<track>" for each available track: "before", "after" and "atac".
    """

    measures: dict[str, Any]
    curves: dict[str, np.ndarray]


class SiteProfiler:
    """An observer of the CUT&Tag reads that accumulates their coverage around sites, and their sizes."""

    def __init__(
        self, grid: Grid, accessibility: AccessibilitySource | None, user_sites: ProfileSites | None
    ) -> None:
        self.grid = grid
        self.atac_rpm = accessibility.pileup.rpm if accessibility and accessibility.pileup else None
        self.sites, self.is_reverse, self.site_origin = select_profile_sites(grid, accessibility, user_sites)
        self.coverage = np.zeros((len(self.sites), len(STEP_STARTS)))
        self.size_histogram = np.zeros(MAX_HISTOGRAM_LENGTH + 1, np.int64)
        self._histogram_lock = threading.Lock()

    def __call__(self, chrom: int, reads: Reads) -> None:
        """Record the `reads` of the chromosome at index `chrom`. Chromosomes may be recorded concurrently."""
        self._record_coverage(chrom, reads)
        self._record_fragment_sizes(reads)

    def _record_coverage(self, chrom: int, reads: Reads) -> None:
        """Store the mean coverage of `reads` in each step around the sites on `chrom`."""
        site_rows = self.sites.get_chrom_rows(chrom)
        step_starts = (self.sites.start[site_rows, None] + STEP_STARTS).ravel()
        chrom_size = int(self.grid.genome.sizes[chrom])
        nearby_reads = select_reads_near_bins(reads, chrom_size, step_starts // BIN_SIZE)
        order = np.argsort(step_starts)
        sorted_starts = step_starts[order]
        means = np.empty(len(step_starts))
        means[order] = compute_mean_coverage(
            nearby_reads, chrom_size, sorted_starts, sorted_starts + PROFILE_STEP
        )
        self.coverage[site_rows] = means.reshape(len(site_rows), len(STEP_STARTS))

    def _record_fragment_sizes(self, reads: Reads) -> None:
        """Add the lengths of the paired-end fragments in `reads` to the histogram."""
        lengths = np.minimum((reads.end - reads.start)[reads.strand == PAIRED], MAX_HISTOGRAM_LENGTH)
        with self._histogram_lock:
            self.size_histogram += np.bincount(lengths, minlength=len(self.size_histogram))

    def measure_quality(self, correction: Correction) -> LibraryQuality:
        """Return the metrics and curves of the observed library, given its `correction`."""
        profiles = self._compute_site_profiles(correction)
        metrics = self._compute_library_metrics(correction.summary)
        metrics |= self._compute_site_metrics(profiles)
        metrics |= self._compute_correlation_metrics(correction)
        curves = {"sizes": self.size_histogram}
        if len(self.sites):
            curves |= self._summarize_profiles(profiles)
        return LibraryQuality(metrics, curves)

    def _compute_site_profiles(self, correction: Correction) -> dict[str, np.ndarray]:
        """Return the RPM of each available track, with the shape (site, step)."""
        bins = find_profile_bins(self.grid, self.sites)
        profiles = {"before": self.coverage * (1e6 / correction.summary["cuttag"]["depth"])}
        if correction.summary["corrected"]:
            profiles["after"] = profiles["before"] * np.nan_to_num(correction.signal_fraction[bins])
        if self.atac_rpm is not None:
            profiles["atac"] = self.atac_rpm[bins]
        return profiles

    def _compute_library_metrics(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return the metrics of the bias, the fragments and the peaks, from a correction's `summary`."""
        read_counts = summary["cuttag"]
        peaks = summary["peaks"]
        bias = summary["bias"] or {"verdict": UNKNOWN_VERDICT}
        median_size = int(np.searchsorted(self.size_histogram.cumsum(), self.size_histogram.sum() / 2))
        return {
            "verdict": bias["verdict"],
            "bias_share": bias.get("share"),
            "bias_share_low": bias.get("low"),
            "bias_share_high": bias.get("high"),
            "fragments": read_counts["kept"],
            "duplicate_share": 1 - read_counts["kept"] / read_counts["raw"],
            "median_fragment_size": median_size or None,  # single-end reads have no size
            "peaks": peaks["count"],
            "share_in_peaks": peaks["share_of_reads"],
            "rejected_as_bias": peaks["rejected"] if summary["corrected"] else None,
        }

    def _compute_site_metrics(self, profiles: dict[str, np.ndarray]) -> dict[str, Any]:
        """Return the number and origin of the sites, and the center-to-flank ratios of `profiles`."""
        metrics: dict[str, Any] = {"sites": len(self.sites), "sites_from": self.site_origin}
        for track in ("before", "after"):
            has_profile = len(self.sites) > 0 and track in profiles
            ratio = compute_center_to_flank_ratio(profiles[track]) if has_profile else None
            metrics[f"centre_to_flank_{track}"] = ratio
        return metrics

    def _compute_correlation_metrics(self, correction: Correction) -> dict[str, Any]:
        """Return the correlation of the raw and of the corrected signal with accessibility."""
        corrected_rpm = correction.corrected if correction.summary["corrected"] else None
        return {
            "atac_correlation_before": compute_atac_correlation(correction.rpm, self.atac_rpm),
            "atac_correlation_after": compute_atac_correlation(corrected_rpm, self.atac_rpm),
        }

    def _summarize_profiles(self, profiles: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the mean profile and the heatmap of each track in `profiles`, oriented by strand.

        The heatmaps' rows are sorted by decreasing accessibility, or by raw signal if there is none.
        """
        ranking_profiles = profiles.get("atac", profiles["before"])
        order = np.argsort(-ranking_profiles.sum(axis=1), kind="stable")
        curves = {}
        for track, values in profiles.items():
            oriented = np.where(self.is_reverse[:, None], values[:, ::-1], values)[order]
            row_groups = np.array_split(oriented, min(len(oriented), MAX_HEATMAP_ROWS))
            curves[f"profile_{track}"] = oriented.mean(axis=0)
            curves[f"heatmap_{track}"] = np.array([group.mean(axis=0) for group in row_groups])
        return curves
