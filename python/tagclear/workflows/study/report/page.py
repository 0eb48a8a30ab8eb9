"""Assembles the sections of a study's report."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tagclear.core.agreement import compute_correlation_matrix, compute_principal_components
from tagclear.io.tables.genes import Genes
from tagclear.methods.differential.statistics import SIGNIFICANCE_FDR
from tagclear.plotting.differential import plot_changes
from tagclear.plotting.locus.figure import draw_locus
from tagclear.plotting.locus.tracks import Locus, Window
from tagclear.plotting.page import Page
from tagclear.runtime.messages import CommandName, Message
from tagclear.workflows.differential.tables import ContrastTables, concatenate_contrasts
from tagclear.workflows.qc.page import BIAS_EXPLANATION, add_quality_figures
from tagclear.workflows.qc.quality import LibraryQuality
from tagclear.workflows.study.analysis_result import AnalysisResult
from tagclear.workflows.study.report.findings import list_findings
from tagclear.workflows.study.report.loci import find_example_loci
from tagclear.workflows.study.report.methods_text import describe_methods

CITATIONS = (
    "PATTY: PATTY corrects open chromatin bias for improved bulk and single-cell CUT&Tag profiling. Nature "
    "Communications (2026). doi:10.1038/s41467-026-73599-8",
    "JMnorm: Xiang G, Guo Y, Bumcrot D, Sigova A. JMnorm: a novel joint multi-feature normalization method "
    "for integrative and comparative epigenomics. Nucleic Acids Research (2023). doi:10.1093/nar/gkad1146",
)

# Limits on the size of the report of a large study.
MAX_FIGURE_PANELS = 12
MAX_LISTED_CHANGES = 20  # divided among the contrasts
MIN_LISTED_CHANGES_PER_CONTRAST = 2

MIN_PCA_SAMPLES = 3  # fewer samples span only one principal component
STAGE_TITLES = {"raw": "Before", "normalized": "After"}
ATAC_SOURCE_LABELS = {"own": "own ATAC", "condition": "the condition's ATAC", "pool": "pooled ATAC"}
CHANGE_COLUMN_TITLES = {
    "mark": "mark",
    "condition": "condition",
    "region": "region",
    "gene": "nearest gene",
    "gene_distance": "bp from its start",
    "log2_fold_change": "log2 fold change",
    "fdr": "FDR",
    "accessibility_changed": "accessibility changed too",
}
SHIFT_COLUMN_TITLES = {
    "mark": "mark",
    "condition": "condition",
    "against": "against",
    "raw": "raw RPM",
    "corrected": "corrected RPM",
    "spike_scaled": "corrected, spike-scaled",
    "normalized": "normalized",
    "normalized_by": "normalized by",
}


def make_report_page(
    result: AnalysisResult, summary: dict[str, Any], study_directory: Path, genes: Genes | None
) -> Page:
    """Return the report of the study with this `result` and `summary`."""
    library_table = result.make_library_table()
    library_table["mark"] = library_table["mark"].map(result.get_label)
    agreement_table = result.make_agreement_table()
    findings = list_findings(library_table, agreement_table, summary)
    page = Page("tagclear study report", summary["warnings"], findings)
    _add_changes_section(page, result.changes, summary)
    _add_loci_section(page, list(find_example_loci(result, library_table, study_directory, genes)))
    _add_libraries_section(page, result, library_table, summary["regions"])
    _add_bias_section(page, result, library_table)
    _add_agreement_section(page, agreement_table)
    _add_shifts_section(page, result.make_shift_table())
    _add_overview_sections(page, result)
    page.add_section("Methods", describe_methods(result, summary), *summary["decisions"])
    page.add_section("References", *CITATIONS)
    return page


def _add_changes_section(page: Page, changes: ContrastTables, summary: dict[str, Any]) -> None:
    """Add a figure and a table of the contrasts that have the most significant regions, if there are any."""
    if not changes:
        return
    page.add_section(
        "Changes", "Each condition is compared with the first. The directory differential lists every region."
    )
    ranked_contrasts = sorted(
        changes, key=lambda contrast: -(changes[contrast].fdr <= SIGNIFICANCE_FDR).sum()
    )
    if len(ranked_contrasts) > MAX_FIGURE_PANELS:
        page.add_table(
            pd.DataFrame(summary["contrasts"]).rename(columns={"label": "mark"}).drop(columns="file")
        )
        page.add_paragraphs(f"These are the {MAX_FIGURE_PANELS} comparisons with the most changes.")
    plotted_contrasts = ranked_contrasts[:MAX_FIGURE_PANELS]
    plotted_changes = {
        contrast: table for contrast, table in changes.items() if contrast in plotted_contrasts
    }
    page.add_figure(plot_changes(plotted_changes), "Each region's change, against its signal")
    _add_top_changes_table(page, plotted_changes)


def _add_top_changes_table(page: Page, changes: ContrastTables) -> None:
    """Add a table of the significant regions with the smallest p-values in each contrast of `changes`."""
    row_limit = max(MAX_LISTED_CHANGES // len(changes), MIN_LISTED_CHANGES_PER_CONTRAST)
    top_changes = {
        contrast: table[table.fdr <= SIGNIFICANCE_FDR].nsmallest(row_limit, "p_value")
        for contrast, table in changes.items()
    }
    table = concatenate_contrasts(top_changes)
    if table.empty:
        return
    page.add_paragraphs(f"The most significant changes, up to {row_limit} per comparison:")
    table["region"] = [str(Window(*row)) for row in zip(table.chrom, table.start, table.end, strict=True)]
    page.add_table(
        table, {column: title for column, title in CHANGE_COLUMN_TITLES.items() if column in table}
    )


def _add_loci_section(page: Page, loci: list[Locus]) -> None:
    if not loci:
        return
    page.add_section(
        "Effect of the correction",
        Message(t"The clearest examples in one library. To plot any other locus, use {CommandName('plot')}."),
    )
    for locus in loci:
        page.add_figure(draw_locus(locus), locus.title)


def _add_libraries_section(
    page: Page, result: AnalysisResult, library_table: pd.DataFrame, region_count: int
) -> None:
    page.add_section(
        "Libraries",
        f"{len(library_table)} libraries of {len(result.indices_by_sample)} samples, over {region_count:,} "
        "regions. More fragments, fewer duplicates and a higher fraction of reads in peaks are better.",
    )
    quality_columns = ["fragments", "duplicate_share", "median_fragment_size", "peaks", "share_in_peaks"]
    spike_in_columns = [
        column for column in ("spike_in_fragments", "scale_factor") if library_table[column].notna().any()
    ]
    page.add_table(library_table[["sample", "mark", "condition", *quality_columns, *spike_in_columns]])


def _add_bias_section(page: Page, result: AnalysisResult, library_table: pd.DataFrame) -> None:
    """Add each library's bias estimate, and each mark's signal profiles at accessible sites."""
    page.add_section("Open-chromatin bias", BIAS_EXPLANATION)
    site_sources = ", ".join(library_table.sites_from[library_table.sites > 0].unique())
    if site_sources:
        page.add_paragraphs(f"The sites are {site_sources}.")

    atac_labels = library_table.atac_from.map(ATAC_SOURCE_LABELS)
    source_labels = atac_labels.where(library_table.openness_from == "ATAC", library_table.openness_from)
    bias_columns = list(library_table.filter(regex="^bias_share"))
    columns = ["sample", "mark", "open_sites_from", *bias_columns, "rejected_as_bias", "verdict"]
    page.add_table(library_table.assign(open_sites_from=source_labels)[columns])

    qualities = [
        LibraryQuality(summary["qc"], store.read_prefixed_arrays("qc_"))
        for summary, store in zip(result.summaries, result.stores, strict=True)
    ]
    qualities_by_label = {
        result.get_label(mark): [qualities[index] for index in indices]
        for mark, indices in result.indices_by_mark.items()
    }
    add_quality_figures(page, qualities_by_label)


def _add_agreement_section(page: Page, agreement_table: pd.DataFrame) -> None:
    if agreement_table.empty:
        return
    page.add_section(
        "Replicate agreement",
        "Mean R² about the line of equality, between samples of one condition, on a log scale. Higher is "
        "better.",
    )
    page.add_table(agreement_table)


def _add_shifts_section(page: Page, shift_table: pd.DataFrame) -> None:
    if shift_table.empty:
        return
    page.add_section(
        "Shifts between conditions",
        "The log2 ratio of the mean signal in each mark's peaks to that of the first condition. Reads per "
        "million (RPM) cannot show a global change in a mark. Nor can a normalization that rests on an "
        "assumption.",
    )
    column_titles = dict(SHIFT_COLUMN_TITLES)
    if shift_table.spike_scaled.isna().all():
        del column_titles["spike_scaled"]
    page.add_table(shift_table.round(2), column_titles)


def _add_overview_sections(page: Page, result: AnalysisResult) -> None:
    """Add the principal components and the mark correlations, over the marks that every sample has."""
    samples = list(result.indices_by_sample)
    marks = [mark for mark, indices in result.indices_by_mark.items() if len(indices) == len(samples)]
    if not marks:
        return
    signal_by_title = {
        title: _stack_log_signal(result, stage, marks) for stage, title in STAGE_TITLES.items()
    }
    conditions = [result.libraries[indices[0]].condition for indices in result.indices_by_sample.values()]
    if len(samples) >= MIN_PCA_SAMPLES:
        _add_pca_section(page, signal_by_title, samples, conditions)
    if len(marks) > 1:
        _add_correlations_section(
            page, signal_by_title, [result.get_label(mark) for mark in marks], conditions
        )


def _stack_log_signal(result: AnalysisResult, stage: str, marks: list[str]) -> np.ndarray:
    """Return the log signal of `marks` at `stage`, with the shape (samples, marks, regions)."""
    signal_by_mark = []
    for mark in marks:
        mark_samples = [result.libraries[index].sample for index in result.indices_by_mark[mark]]
        sample_order = [mark_samples.index(sample) for sample in result.indices_by_sample]
        signal_by_mark.append(result.compute_log_signal(stage, mark)[sample_order])
    return np.stack(signal_by_mark, axis=1)


def _add_pca_section(
    page: Page, signal_by_title: dict[str, np.ndarray], samples: list[str], conditions: list[str]
) -> None:
    from tagclear.plotting.normalization import plot_samples

    page.add_section(
        "Samples",
        "Principal components over all marks and regions, before correction and after normalization.",
    )
    projections = {
        title: compute_principal_components(signal.reshape(len(samples), -1))
        for title, signal in signal_by_title.items()
    }
    page.add_figure(plot_samples(projections, samples, conditions), "Principal components of the samples")


def _add_correlations_section(
    page: Page, signal_by_title: dict[str, np.ndarray], mark_labels: list[str], conditions: list[str]
) -> None:
    """Add a heatmap of mark correlations for each stage and condition. `conditions` has one per sample."""
    from tagclear.plotting.normalization import plot_correlations

    condition_limit = MAX_FIGURE_PANELS // len(STAGE_TITLES)
    page.add_section(
        "Mark correlations",
        f"The mean over each condition's samples, for up to {condition_limit} conditions.",
    )
    plotted_conditions = list(dict.fromkeys(conditions))[:condition_limit]
    heatmaps = {}
    for stage_title, signal in signal_by_title.items():
        for condition in plotted_conditions:
            title = f"{stage_title}: {condition}" if condition else stage_title
            condition_signal = signal[np.array(conditions) == condition]
            heatmaps[title] = np.mean(
                [compute_correlation_matrix(values) for values in condition_signal], axis=0
            )
    page.add_figure(plot_correlations(heatmaps, mark_labels), "Correlations between marks")
