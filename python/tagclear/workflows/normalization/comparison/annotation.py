"""Evaluates matrices against external data: a set of regions, and gene expression."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.core.matrix import Matrix
from tagclear.core.quantiles import flag_largest_values
from tagclear.core.regions import parse_region_ids
from tagclear.io.tables.expression import read_expression
from tagclear.io.tables.genes import Genes, read_genes
from tagclear.io.tables.reader import WarningCallback
from tagclear.io.tables.regions import read_regions
from tagclear.options.normalization import ValidationOptions
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName
from tagclear.workflows.normalization.comparison.expression import (
    ExpressionDataset,
    GeneWindows,
    classify_genes,
    normalize_expression,
    score_model_transfer,
)

MIN_GENE_COUNT = 50  # leaves at least 10 genes in the test set


class TransferScore(NamedTuple):
    """The R² of an expression `model` that is trained on `source_group` and tested on `target_group`."""

    model: str
    source_group: str
    target_group: str
    r_squared: float


@dataclass
class ValidationData:
    """External data, aligned with the regions of a matrix.

    `is_in_region_set` marks the regions that overlap the set in which peaks should be enriched.
    `expression_by_group` holds the normalized log expression of the genes in `gene_windows`.
    """

    is_in_region_set: np.ndarray | None = None
    gene_windows: GeneWindows | None = None
    expression_by_group: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_options(
        cls,
        options: ValidationOptions,
        matrix: Matrix,
        groups: Mapping[str, str],
        on_warning: WarningCallback,
    ) -> ValidationData | None:
        """Read the data in `options` for the regions of `matrix`. Return None if `options` has none."""
        if (options.annotation is None) != (options.expression is None):
            raise TagclearError(
                t"expression prediction requires both {OptionName('annotation')} and "
                t"{OptionName('expression')}"
            )
        if options.enriched_in is None and options.annotation is None:
            return None
        regions = parse_region_ids(matrix.ids, matrix.label)
        genome = Genome(regions.compute_contig_ends(), "the matrices' regions")
        data = cls()
        if options.enriched_in is not None:
            region_set = read_regions(options.enriched_in, on_warning=on_warning).require_genome_intervals(
                genome
            )
            data.is_in_region_set = region_set.flag_overlaps(regions.intervals)
            if not data.is_in_region_set.any():
                raise TagclearError(
                    t"no region of the matrices overlaps the regions in {OptionName('enriched_in')}"
                )
        if options.annotation is not None:
            genes = read_genes(options.annotation, on_warning)
            expression_table = read_expression(options.expression, on_warning)
            group_names = list(dict.fromkeys(groups.values()))
            data._add_genes(genome, regions.intervals, group_names, genes, expression_table)
        return data

    def _add_genes(
        self, genome: Genome, regions: Intervals, group_names: list[str], genes: Genes, expression_table: Any
    ) -> None:
        """Store the windows and expression of the `genes` that are on `genome` and in `expression_table`."""
        measured_groups = [name for name in group_names if name in expression_table]
        if len(measured_groups) < 2:
            raise TagclearError(
                f"the expression table requires a column for two or more of {format_examples(group_names)}; "
                f"it has {format_examples(expression_table)}"
            )
        table_rows = genes.find_name_indices(expression_table.index, "the expression table")
        chrom = genes.bodies.require_genome_intervals(genome).chrom
        is_usable = (table_rows >= 0) & (chrom >= 0)
        if is_usable.sum() < MIN_GENE_COUNT:
            raise TagclearError(
                f"only {is_usable.sum()} genes have expression values and are on the matrices' chromosomes; "
                f"at least {MIN_GENE_COUNT} are required"
            )
        self.gene_windows = GeneWindows(regions, chrom[is_usable], genes.tss[is_usable])
        expression = expression_table[measured_groups].to_numpy()[table_rows[is_usable]].T
        self.expression_by_group = dict(zip(measured_groups, normalize_expression(expression), strict=True))

    def compute_peak_enrichment(self, values: np.ndarray, peak_count: int) -> float:
        """Return the fold enrichment of the region set among the `peak_count` highest `values`."""
        assert self.is_in_region_set is not None
        peak_fraction = self.is_in_region_set[flag_largest_values(values, peak_count)].mean()
        return float(peak_fraction / self.is_in_region_set.mean())

    def score_expression_models(
        self, log_values: Mapping[str, np.ndarray], groups: Mapping[str, str], seed: int
    ) -> Iterator[TransferScore]:
        """Yield each model's score when it is trained on one group and tested on the next, cyclically.

        `log_values` maps each sample's name to its log signal (mark, region).
        """
        if self.gene_windows is None:
            return
        datasets = {}
        for group, expression in self.expression_by_group.items():
            replicate_predictors = [
                self.gene_windows.compute_predictors(values)
                for name, values in log_values.items()
                if groups[name] == group
            ]
            datasets[group] = ExpressionDataset(np.mean(replicate_predictors, axis=0), expression)
        gene_classes = classify_genes(np.array(list(self.expression_by_group.values())))
        source_groups = list(datasets)
        target_groups = [*source_groups[1:], source_groups[0]]
        for source, target in zip(source_groups, target_groups, strict=True):
            scores = score_model_transfer(datasets[source], datasets[target], gene_classes, seed)
            for model, r_squared in scores.items():
                yield TransferScore(model, source, target, r_squared)
