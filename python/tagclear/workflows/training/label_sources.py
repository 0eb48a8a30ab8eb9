"""The selection of labelled bins, from the user's regions or from a labelling rule."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Grid, normalize_contig_name
from tagclear.core.marks import find_mark
from tagclear.core.regions import Regions
from tagclear.runtime.errors import TagclearError, require_choice
from tagclear.runtime.messages import OptionName
from tagclear.runtime.sources import Sources
from tagclear.workflows.training.expression import GeneExpression
from tagclear.workflows.training.labels import (
    LABEL_RULES,
    BinFilter,
    LabelEvidence,
    LabelFilters,
    apply_filters,
)
from tagclear.workflows.training.measurements import LibraryMeasurements

MIN_BINS_PER_LABEL = 50  # the smallest class size for which training is attempted
_SEX_CHROMOSOMES = ("x", "y", "z", "w")

LabelCounts = dict[str, dict[str, int]]  # "true" or "false" -> filter description -> remaining bin count


class LabelledBins(NamedTuple):
    """The grid indices of the true and false bins, and the `counts` that remained after each filter."""

    true_bins: np.ndarray
    false_bins: np.ndarray
    counts: LabelCounts


@dataclass(frozen=True)
class RegionLabels:
    """Labels that the user supplies as two sets of regions."""

    true_regions: Regions
    false_regions: Regions

    def make_filters(self, measurements: LibraryMeasurements) -> LabelFilters:
        """Return one filter per label, which selects the bins in its regions."""
        return LabelFilters(
            true=[BinFilter("given", _compute_region_mask(self.true_regions, measurements.grid))],
            false=[BinFilter("given", _compute_region_mask(self.false_regions, measurements.grid))],
        )


@dataclass(frozen=True)
class RuleLabels:
    """Labels that `rule` derives from the `opposing` mark's reads and from `gene_expression`.

    `candidate_peaks` holds each replicate's peaks. If it is None, the peaks are called from the reads.
    """

    rule: str
    opposing: Sources
    gene_expression: GeneExpression
    candidate_peaks: list[Regions] | None

    def make_filters(self, measurements: LibraryMeasurements) -> LabelFilters:
        """Return the filters of `rule`, evaluated on `measurements`."""
        grid = measurements.grid
        if self.candidate_peaks is None:
            peak_fraction = measurements.peak_fraction
        else:
            peak_masks = [_compute_region_mask(peaks, grid) for peaks in self.candidate_peaks]
            peak_fraction = np.mean(peak_masks, axis=0)
        genes, has_expression, mean_expression = self.gene_expression
        evidence = LabelEvidence(
            grid,
            peak_fraction=peak_fraction,
            min_read_count=measurements.min_read_count,
            max_opposing_count=measurements.max_opposing_count,
            is_opposing_peak=measurements.is_opposing_peak,
            genes=genes.bodies.require_genome_intervals(grid.genome)[has_expression],
            tss=genes.tss[has_expression],
            expression=mean_expression,
        )
        return LABEL_RULES[self.rule](evidence)


def resolve_label_rule(rule: str, mark: str) -> str:
    """Return a key of `LABEL_RULES`. `rule` is such a key, a mark's name, or "auto" to use `mark`."""
    preset_rule = find_mark(mark if rule == "auto" else rule).label_rule
    if preset_rule:
        return preset_rule
    if rule != "auto":
        return require_choice("rule", rule, LABEL_RULES)
    raise TagclearError(
        t"there is no preset labelling rule for {mark}: give {OptionName('rule', 'repressive')} or "
        t"{OptionName('rule', 'active')}, or both {OptionName('true_regions')} and "
        t"{OptionName('false_regions')}"
    )


def select_labelled_bins(filters: LabelFilters, grid: Grid, is_allowed: np.ndarray | None) -> LabelledBins:
    """Return the autosomal bins that pass the `filters` of exactly one label.

    `is_allowed` is a mask of the bins outside the blacklist, or None if there is no blacklist.
    """
    is_autosome = [normalize_contig_name(name) not in _SEX_CHROMOSOMES for name in grid.genome.names]
    common_filters = [BinFilter("on an autosome", np.repeat(is_autosome, np.diff(grid.offsets)))]
    if is_allowed is not None:
        common_filters.append(BinFilter("outside the blacklist", is_allowed))
    has_both_labels = apply_filters(filters.true).mask & apply_filters(filters.false).mask
    common_filters.append(BinFilter("not both true and false", ~has_both_labels))

    is_true, true_counts = apply_filters(filters.true + common_filters)
    is_false, false_counts = apply_filters(filters.false + common_filters)
    counts = {"true": true_counts, "false": false_counts}
    if min(is_true.sum(), is_false.sum()) < MIN_BINS_PER_LABEL:
        raise TagclearError(
            f"too few labels: training requires at least {MIN_BINS_PER_LABEL} true and {MIN_BINS_PER_LABEL} "
            f"false bins. Bins remaining after each rule:\n{_format_label_counts(counts)}"
        )
    return LabelledBins(np.flatnonzero(is_true), np.flatnonzero(is_false), counts)


def _format_label_counts(counts: LabelCounts) -> str:
    """Return one indented line per label, which lists the bin count after each filter."""
    lines = []
    for label, remaining_counts in counts.items():
        items = [f"{count:,} {description}" for description, count in remaining_counts.items()]
        lines.append(f"  {label} bins: {', '.join(items)}")
    return "\n".join(lines)


def _compute_region_mask(regions: Regions, grid: Grid) -> np.ndarray:
    return grid.make_overlap_mask(regions.require_genome_intervals(grid.genome))
