"""Computes one mark's table of changes between two conditions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tagclear.core.genome import Genome
from tagclear.io.tables.genes import Genes
from tagclear.methods.differential.design import Contrast
from tagclear.methods.differential.segments import DomainSegments, find_segments
from tagclear.methods.differential.statistics import fit_changes
from tagclear.preprocessing.nearest_genes import find_nearest_genes
from tagclear.workflows.differential.counts import MarkCounts

# The excess reads that a region can have because it was selected as a peak (the winner's curse).
SELECTION_BIAS_READS = 4

# The noise of one window, which determines where a domain is segmented.
VARIANCE_TO_MEAN_RATIO = 1.3  # of its read count
WINDOW_LOG_FOLD_CHANGE_SD = 0.1  # in addition to the counting noise
WINDOW_PSEUDOCOUNT = 0.5  # keeps the log ratio of an empty window finite

MIN_ATAC_READS = 10  # in both conditions together, to report an accessibility fold change
# Accessibility is reported as changed if it reaches both thresholds.
MIN_ATAC_FOLD_CHANGE = 2
MIN_ATAC_Z_SCORE = 3


class ConditionPair:
    """The samples of a contrast's two conditions. Axis 0 of each array is (condition, reference)."""

    def __init__(self, samples: pd.DataFrame, contrast: Contrast) -> None:
        self.is_member = np.array(
            [samples.condition == contrast.condition, samples.condition == contrast.against]
        )
        self.total_size_factors = (self.is_member @ samples.size_factor.to_numpy())[:, None]
        self.bias_error = samples.bias_error[self.is_member.any(axis=0)].max()
        self.scale_factor_variance = sum(samples.level_error[mask].mean() ** 2 for mask in self.is_member)

    def sum_counts(self, counts: np.ndarray) -> np.ndarray:
        """Return `counts` (sample, region) summed within each condition, with the shape (2, region)."""
        return self.is_member @ counts

    def compute_shared_variance(
        self, raw: np.ndarray, corrected: np.ndarray, has_selection_bias: bool
    ) -> np.ndarray:
        """Return the variance of each region's log fold change that replicates cannot reveal.

        A site's bias estimate has the same relative error in both conditions, so that error grows with the
        difference in the removed counts. With `has_selection_bias`, the regions were selected as peaks of
        one condition, which a few excess reads can cause.
        """
        from scipy.special import exprel

        removed = self.sum_counts(raw - corrected) / self.total_size_factors
        signal = (self.sum_counts(corrected) + 1) / self.total_size_factors
        # The logarithmic mean: the difference of the two signals divided by their log ratio.
        mean_signal = signal[1] * exprel(np.log(signal[0] / signal[1]))
        correction_error = self.bias_error * (removed[0] - removed[1])
        selection_error = SELECTION_BIAS_READS / self.total_size_factors.mean() if has_selection_bias else 0
        return (correction_error**2 + selection_error**2) / mean_signal**2


def find_changes(
    counts: MarkCounts, contrast: Contrast, design: np.ndarray, genes: Genes | None, threads: int
) -> pd.DataFrame:
    """Return the fold change, p-value and FDR of each region of `counts` for `contrast`.

    Windows of peaks are first merged into segments. With `genes`, the table also names each region's
    nearest gene.
    """
    from scipy.stats import false_discovery_control

    pair = ConditionPair(counts.samples, contrast)
    segments = _segment_regions(counts, pair)
    raw = segments.sum_windows(counts.raw)
    corrected = segments.sum_windows(counts.corrected)

    contrast_weights = _make_contrast_weights(counts.samples, contrast, design.shape[1])
    fit = fit_changes(corrected, counts.samples.size_factor.to_numpy(), design, contrast_weights, threads)
    region_variance = pair.compute_shared_variance(raw, corrected, has_selection_bias=counts.has_peak_windows)
    p_values = fit.compute_p_values(pair.scale_factor_variance + region_variance)
    p_values = np.minimum(p_values * segments.multiplicity_factors, 1)

    corrected_sums = pair.sum_counts(corrected)
    condition_mean, reference_mean = corrected_sums / pair.total_size_factors
    raw_total = pair.sum_counts(raw).sum(axis=0)
    columns = {
        "log2_fold_change": fit.log_fold_change / np.log(2),
        "p_value": p_values,
        "fdr": false_discovery_control(p_values) if fit.residual_df else p_values,
        "condition_mean": condition_mean,
        "against_mean": reference_mean,
        "bias_share": (raw_total - corrected_sums.sum(axis=0)) / np.maximum(raw_total, 1),
        **_compare_accessibility(counts, contrast, segments),
    }
    regions = replace(counts.regions, intervals=segments.merge_windows(counts.regions.intervals))
    if genes:
        genome = Genome(dict.fromkeys(regions.contigs, 1))  # only the contig names are used
        columns |= find_nearest_genes(genes, genome, regions.intervals)
    return regions.to_frame(**columns)


def _make_contrast_weights(samples: pd.DataFrame, contrast: Contrast, coefficient_count: int) -> np.ndarray:
    """Return one weight per design column: 1 for the condition, −1 for the reference, and 0 elsewhere."""
    conditions = list(samples.condition.unique())
    weights = np.zeros(coefficient_count)
    weights[conditions.index(contrast.condition)] = 1
    weights[conditions.index(contrast.against)] = -1
    return weights


def _segment_regions(counts: MarkCounts, pair: ConditionPair) -> DomainSegments:
    """Return the segments to test. A region that the user supplied is always a segment of its own."""
    intervals = counts.regions.intervals
    if not counts.has_peak_windows:
        return DomainSegments(np.arange(len(intervals)), np.ones(len(intervals)))
    sums = pair.sum_counts(counts.corrected) + WINDOW_PSEUDOCOUNT
    variance = VARIANCE_TO_MEAN_RATIO * (1 / sums).sum(axis=0) + WINDOW_LOG_FOLD_CHANGE_SD**2
    variance += pair.compute_shared_variance(counts.raw, counts.corrected, has_selection_bias=False)
    return find_segments(intervals, np.log(sums[0] / sums[1]), variance)


def _compare_accessibility(
    counts: MarkCounts, contrast: Contrast, segments: DomainSegments
) -> dict[str, Any]:
    """Return the two accessibility columns, which are empty unless each condition has its own ATAC."""
    if counts.has_atac(contrast.condition, contrast.against):
        condition_reads = segments.sum_windows(counts.atac[contrast.condition])
        reference_reads = segments.sum_windows(counts.atac[contrast.against])
        total_reads = condition_reads + reference_reads
        log2_ratio = np.log2((condition_reads + 1) / (reference_reads + 1))
        log2_fold_change = np.where(total_reads >= MIN_ATAC_READS, log2_ratio, np.nan)
        standard_deviation = np.sqrt(VARIANCE_TO_MEAN_RATIO * total_reads)
        is_significant = np.abs(condition_reads - reference_reads) > MIN_ATAC_Z_SCORE * standard_deviation
        is_large = np.abs(log2_fold_change) >= np.log2(MIN_ATAC_FOLD_CHANGE)
        verdicts = np.where(is_significant & is_large, "yes", "no").astype(object)
    else:
        segment_count = len(segments.first_rows)
        log2_fold_change = np.full(segment_count, np.nan)
        verdicts = np.full(segment_count, "", object)
    return {"accessibility_changed": verdicts, "accessibility_log2_fold_change": log2_fold_change}
