"""Genome-wide evaluation of a model or a score track, against expression and the opposing mark."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.agreement import compute_correlation_matrix
from tagclear.core.genome import Grid, Intervals, expand_ranges
from tagclear.core.marks import find_mark
from tagclear.core.reads import Reads, Signal
from tagclear.core.regions import Regions
from tagclear.io.tables.regions import read_fold_enrichments
from tagclear.methods.patty.pileup import compute_bin_coverage
from tagclear.options.declaration import expand_options
from tagclear.options.training import EvaluateModelOptions
from tagclear.plotting.page import Page
from tagclear.preprocessing.controls import Controls
from tagclear.preprocessing.correction import Correction, correct_library
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.models import resolve_model
from tagclear.preprocessing.reads.filtering import FilteredReads
from tagclear.preprocessing.settings import CorrectionSettings, require_channels
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Sources
from tagclear.workflows.report import REPORT_FILES, Report
from tagclear.workflows.training.expression import GeneExpression, read_gene_expression
from tagclear.workflows.training.labels import PROMOTER_RADIUS


class _EvaluationTarget(NamedTuple):
    """The reference `values` with which signals are correlated, and the grid index of each in `bins`."""

    bins: np.ndarray
    values: np.ndarray


@expand_options(EvaluateModelOptions)
def evaluate_model(options: EvaluateModelOptions) -> Report:
    """Correlate a model's scores, or a `score` track, with expression and with the opposing mark.

    The raw signal and the fold enrichment of `macs_peaks` are reported for comparison. A better score has a
    more negative correlation with the opposing mark. Its correlation with expression is more negative for a
    repressive mark, and more positive for an active one.

    Returns
    -------
    Report
        Its `metrics` has one row per signal.

    Examples
    --------
    >>> simulation = tagclear.simulate_bulk(genome={"chr1": 2_000_000}, quiet=True)
    >>> opposing = tagclear.simulate_bulk("H3K27ac", genome={"chr1": 2_000_000}, quiet=True)["cuttag"]
    >>> inputs = simulation["cuttag"], simulation["atac"], "H3K27me3"
    >>> list(tagclear.evaluate_model(*inputs, model="builtin", opposing=opposing, quiet=True).metrics.signal)
    ['raw', 'score', 'corrected']
    """
    run = options.start_run("evaluate model")
    _validate_inputs(options)
    loader = Loader.from_options(options, run)
    run.check_output(REPORT_FILES)
    gene_expression = None
    if options.annotation is not None:
        gene_expression = read_gene_expression(options.annotation, options.expression, run.reporter)
    macs_peaks = None if options.macs_peaks is None else read_fold_enrichments(options.macs_peaks)
    correction = _score_library(options, loader, run)
    grid = correction.grid
    rpm = correction.rpm

    if options.score is None:
        scores = np.nan_to_num(correction.signal_fraction)
    else:
        scores = _read_bin_means(options.score, grid, loader, run)
    signals = {"raw": rpm, "score": scores, "corrected": rpm * scores}
    if macs_peaks is not None:
        signals["macs"] = _compute_max_enrichment(*macs_peaks, grid)

    targets = {}
    if gene_expression is not None:
        targets["expression"] = _make_expression_target(gene_expression, grid)
    if options.opposing is not None:
        opposing_means = _read_bin_means(options.opposing, grid, loader, run)[rpm > 0]
        targets["opposing_mark"] = _EvaluationTarget(np.flatnonzero(rpm), opposing_means)

    metrics = _correlate_signals(signals, targets)
    run.reporter.log_info(metrics.to_string(index=False, float_format="%.3f"))
    summary = run.make_summary(**correction.summary) | {"correlations": metrics.to_dict("records")}
    return run.save_result(
        Report(metrics, summary, partial(_make_evaluation_page, metrics, summary["warnings"]))
    )


def _validate_inputs(options: EvaluateModelOptions) -> None:
    """Raise TagclearError unless `options` has exactly one source of scores and at least one target."""
    if (options.atac is None) == (options.score is None):
        raise TagclearError(
            t"give either {OptionName('atac')}, to apply a model, or {OptionName('score')}, to evaluate a "
            t"score track"
        )
    has_annotation = options.annotation is not None
    has_expression = options.expression is not None
    if has_annotation != has_expression or (not has_annotation and options.opposing is None):
        raise TagclearError(
            t"give {OptionName('opposing')}, or {OptionName('annotation')} with {OptionName('expression')}, "
            t"or all three"
        )


def _score_library(options: EvaluateModelOptions, loader: Loader, run: Run) -> Correction:
    """Return the coverage of `options.cuttag`, with the model's scores if `options.atac` is given."""
    model = None if options.atac is None else resolve_model(options.model, options.mark, run.reporter)
    sequence = require_channels(model, options.igg, options.sequence)
    settings = CorrectionSettings(find_mark(options.mark), "score", model, sequence=sequence)
    controls = Controls(options.atac, igg=options.igg)
    reads, accessibility, igg = controls.load_inputs(options.cuttag, loader, settings.correction, model, run)
    return correct_library(reads, accessibility, settings, run, igg)


def _read_bin_means(source: Sources, grid: Grid, loader: Loader, run: Run) -> np.ndarray:
    """Return the mean coverage of `source` in each bin of `grid`, unscaled as a score track has no depth."""
    reads = FilteredReads(loader.read_library("other", source, run), grid.genome, None)
    means = np.zeros(len(grid))

    def store_chromosome_means(chrom: int, records: Reads | Signal) -> None:
        means[grid.get_chrom_slice(chrom)] = compute_bin_coverage(records, int(grid.genome.sizes[chrom]))

    reads.scan_chromosomes(store_chromosome_means, run.threads)
    return means


def _compute_max_enrichment(peaks: Regions, fold_enrichment: np.ndarray, grid: Grid) -> np.ndarray:
    """Return the maximum `fold_enrichment` of the `peaks` in each bin of `grid`, or 0 outside peaks."""
    enrichment = np.zeros(len(grid), np.float32)
    bins, peak_index = expand_ranges(*grid.find_bin_ranges(peaks.require_genome_intervals(grid.genome)))
    np.maximum.at(enrichment, bins, fold_enrichment[peak_index])
    return enrichment


def _make_expression_target(gene_expression: GeneExpression, grid: Grid) -> _EvaluationTarget:
    """Return each gene's log2(expression + 1) at every bin within `PROMOTER_RADIUS` bp of its TSS."""
    genes, has_expression, mean_expression = gene_expression
    chrom = genes.bodies.require_genome_intervals(grid.genome).chrom
    promoters = Intervals(chrom, genes.tss - PROMOTER_RADIUS, genes.tss + PROMOTER_RADIUS)[has_expression]
    bins, gene_index = expand_ranges(*grid.find_bin_ranges(promoters))
    if not len(bins):
        raise TagclearError(
            t"no gene of {OptionName('annotation')} that has an expression value lies within the genome"
        )
    return _EvaluationTarget(bins, np.log2(mean_expression[gene_index] + 1))


def _correlate_signals(signals: dict[str, np.ndarray], targets: dict[str, _EvaluationTarget]) -> pd.DataFrame:
    """Return Pearson correlations, with a row for each of `signals` and a column for each of `targets`."""
    metrics = pd.DataFrame({"signal": list(signals)})
    for name, (bins, values) in targets.items():
        metrics[name] = [
            compute_correlation_matrix(np.array([signal[bins], values]))[0, 1] for signal in signals.values()
        ]
    return metrics


def _make_evaluation_page(metrics: pd.DataFrame, warnings: list[str]) -> Page:
    """Return the HTML report, which shows `metrics` as a table and as bar charts."""
    from tagclear.plotting.training import plot_correlation_bars

    page = Page("Genome-wide evaluation", warnings)
    page.add_section(
        "Correlations",
        "The correlation with log2(expression + 1) uses the bins within 1 kb of a TSS. The correlation with "
        "the opposing mark uses the bins with CUT&Tag reads.",
    )
    page.add_table(metrics)
    correlations_by_target = {
        target.replace("_", " "): dict(zip(metrics["signal"], metrics[target], strict=True))
        for target in metrics.columns.drop("signal")
    }
    page.add_figure(plot_correlation_bars(correlations_by_target), "Correlations")
    return page
