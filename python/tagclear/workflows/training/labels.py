"""The PATTY paper's rules for labelling bins as true signal or as bias only."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Grid, Intervals

PROMOTER_RADIUS = 1_000  # bp on each side of a TSS

# The paper's thresholds.
_MIN_REPRODUCIBLE_FRACTION = 14 / 17  # of the replicates
_MIN_READ_COUNT = 5  # per bin
_GENE_FLANK = 10_000  # bp
_OPPOSING_RADIUS_BINS = 3  # 500 bp, rounded up


class BinFilter(NamedTuple):
    """A `mask` of the bins that meet one condition. Its `description` is a key in summary.json."""

    description: str
    mask: np.ndarray


class LabelFilters(NamedTuple):
    """The filters that a bin must all pass to be labelled `true` (signal) or `false` (bias only)."""

    true: list[BinFilter]
    false: list[BinFilter]


class FilteredBins(NamedTuple):
    """A `mask` of the bins that pass every filter, and the count that remained after each, by description."""

    mask: np.ndarray
    remaining_counts: dict[str, int]


@dataclass(frozen=True)
class LabelEvidence:
    """The input of the labelling rules, aggregated over the replicates of the mark and the opposing mark.

    Attributes
    ----------
    peak_fraction, min_read_count : ndarray, shape (bins,)
        The fraction of the mark's replicates with a peak in each bin of `grid`, and their minimum read count.
    max_opposing_count, is_opposing_peak : ndarray, shape (bins,)
        The maximum read count among the opposing mark's replicates, and whether any of them has a peak.
    tss, expression : ndarray, shape (genes,)
        The TSS position and mean expression of each of `genes`.
    """

    grid: Grid
    peak_fraction: np.ndarray
    min_read_count: np.ndarray
    max_opposing_count: np.ndarray
    is_opposing_peak: np.ndarray
    genes: Intervals
    tss: np.ndarray
    expression: np.ndarray

    def compute_silent_mask(self) -> np.ndarray:
        """Return a mask of the bins on genes with zero expression."""
        return self._compute_gene_mask(self.expression == 0, flank=0)

    def compute_expressed_mask(self, flank: int = 0) -> np.ndarray:
        """Return a mask of the bins within `flank` bp of the most highly expressed genes.

        Their number equals that of the silent genes, or half of all genes if none is silent.
        """
        gene_count = np.count_nonzero(self.expression == 0) or len(self.expression) // 2
        top_indices = np.argsort(-self.expression, kind="stable")[:gene_count]
        return self._compute_gene_mask(top_indices[self.expression[top_indices] > 0], flank)

    def _compute_gene_mask(self, gene_rows: np.ndarray, flank: int) -> np.ndarray:
        """Return a mask of the bins in the promoters of `gene_rows`, or within `flank` bp of their bodies."""
        start = np.minimum(self.genes.start - flank, self.tss - PROMOTER_RADIUS)
        end = np.maximum(self.genes.end + flank, self.tss + PROMOTER_RADIUS)
        return self.grid.make_overlap_mask(Intervals(self.genes.chrom, np.maximum(start, 0), end)[gene_rows])


def make_repressive_filters(evidence: LabelEvidence) -> LabelFilters:
    """Return the paper's rule for H3K27me3, whose true signal is on silent genes."""
    return LabelFilters(
        true=[
            BinFilter("in a peak of most replicates", evidence.peak_fraction >= _MIN_REPRODUCIBLE_FRACTION),
            BinFilter("on a silent gene", evidence.compute_silent_mask()),
            BinFilter("with no opposing read", evidence.max_opposing_count == 0),
        ],
        false=[
            BinFilter("in a peak", evidence.peak_fraction > 0),
            BinFilter("on a highly expressed gene", evidence.compute_expressed_mask()),
            BinFilter("in an opposing peak", evidence.is_opposing_peak),
        ],
    )


def make_active_filters(evidence: LabelEvidence) -> LabelFilters:
    """Return the paper's rule for H3K27ac, whose true signal is on highly expressed genes."""
    radius = _OPPOSING_RADIUS_BINS
    dilated_mask = np.convolve(evidence.max_opposing_count > 0, np.ones(2 * radius + 1, bool))
    is_near_opposing_read = dilated_mask[radius:-radius]
    return LabelFilters(
        true=[
            BinFilter("in a peak", evidence.peak_fraction > 0),
            BinFilter("on a highly expressed gene", evidence.compute_expressed_mask()),
            BinFilter("with no opposing read within 500 bp", ~is_near_opposing_read),
        ],
        false=[
            BinFilter("in a peak", evidence.peak_fraction > 0),
            BinFilter("on a silent gene", evidence.compute_silent_mask()),
            BinFilter("in an opposing peak", evidence.is_opposing_peak),
        ],
    )


def make_heterochromatin_filters(evidence: LabelEvidence) -> LabelFilters:
    """Return the paper's rule for H3K9me3, whose true signal is far from highly expressed genes."""
    is_near_expressed_gene = evidence.compute_expressed_mask(_GENE_FLANK)
    return LabelFilters(
        true=[
            BinFilter("in a peak", evidence.peak_fraction > 0),
            BinFilter("with 5 reads in every replicate", evidence.min_read_count >= _MIN_READ_COUNT),
            BinFilter("over 10 kb from highly expressed genes", ~is_near_expressed_gene),
            BinFilter("with no opposing read", evidence.max_opposing_count == 0),
        ],
        false=[
            BinFilter("in a peak", evidence.peak_fraction > 0),
            BinFilter("within 10 kb of a highly expressed gene", is_near_expressed_gene),
            BinFilter("with 5 opposing reads", evidence.max_opposing_count >= _MIN_READ_COUNT),
        ],
    )


LABEL_RULES: dict[str, Callable[[LabelEvidence], LabelFilters]] = {
    "repressive": make_repressive_filters,
    "active": make_active_filters,
    "heterochromatin": make_heterochromatin_filters,
}


def apply_filters(filters: list[BinFilter]) -> FilteredBins:
    """Return the bins that pass all `filters`, and the count that remained after each filter."""
    is_remaining = np.ones(len(filters[0].mask), bool)
    remaining_counts = {}
    for description, mask in filters:
        is_remaining &= mask
        remaining_counts[description] = int(np.count_nonzero(is_remaining))
    return FilteredBins(is_remaining, remaining_counts)
