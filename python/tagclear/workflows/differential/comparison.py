"""Tests each contrast of each mark, and warns where the results are unreliable."""

from collections.abc import Iterable

from tagclear.io.tables.genes import Genes
from tagclear.methods.differential.design import Contrast, make_design_matrix
from tagclear.runtime.errors import format_examples
from tagclear.runtime.messages import OptionName
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run
from tagclear.workflows.differential.changes import find_changes
from tagclear.workflows.differential.counts import MarkCounts
from tagclear.workflows.differential.tables import ContrastTables, summarize_contrasts

MAX_NEGLIGIBLE_BIAS_FRACTION = 0.01  # of a mark's counts; up to this, shared ATAC causes no warning


def compare_conditions(
    mark_counts: Iterable[MarkCounts],
    contrasts: list[Contrast],
    covariate_columns: list[str],
    genes: Genes | None,
    run: Run,
) -> ContrastTables:
    """Return the table of changes for each of `contrasts`, and report totals and warnings to `run`."""
    tables: ContrastTables = {}
    shared_atac_labels = []
    for counts in mark_counts:
        mark_contrasts = [contrast for contrast in contrasts if contrast.label == counts.label]
        for contrast in mark_contrasts:
            design = make_design_matrix(counts.samples, covariate_columns, counts.label)
            if _has_substantial_bias(counts) and not counts.has_atac(contrast.condition, contrast.against):
                shared_atac_labels.append(counts.label)
            with run.reporter.track_step(f"Testing {contrast}"):
                tables[contrast] = find_changes(counts, contrast, design, genes, run.threads)
    _log_change_counts(tables, run.reporter)
    _warn_of_missing_replicates(tables, bool(covariate_columns), run.reporter)
    _warn_of_residual_bias(tables, shared_atac_labels, run.reporter)
    return tables


def _has_substantial_bias(counts: MarkCounts) -> bool:
    """Return True if the correction removed more than `MAX_NEGLIGIBLE_BIAS_FRACTION` of `counts`."""
    removed_count = (counts.raw - counts.corrected).sum()
    return bool(removed_count > counts.raw.sum() * MAX_NEGLIGIBLE_BIAS_FRACTION)


def _log_change_counts(tables: ContrastTables, reporter: Reporter) -> None:
    """Log the numbers of significant gains and losses for each contrast that has p-values."""
    for contrast, totals in zip(tables, summarize_contrasts(tables), strict=True):
        if totals["up"] is not None:
            reporter.log_info(
                f"{contrast}: {totals['up']:,} up and {totals['down']:,} down, "
                f"of {totals['regions']:,} regions"
            )


def _warn_of_missing_replicates(tables: ContrastTables, has_covariates: bool, reporter: Reporter) -> None:
    """Warn about the marks whose `tables` have no p-values."""
    labels = [contrast.label for contrast, table in tables.items() if table.p_value.isna().all()]
    if not labels:
        return
    if has_covariates:
        cause = t"no replicates remain after fitting {OptionName('design')}"
    else:
        cause = t"there are no replicates"
    reporter.warn(t"for {_format_labels(labels)}, {cause}, so there are fold changes but no p-values.")


def _warn_of_residual_bias(tables: ContrastTables, shared_atac_labels: list[str], reporter: Reporter) -> None:
    """Warn about the marks for which a gain in accessibility can be reported as a gain of the mark."""
    if shared_atac_labels:
        reporter.warn(
            f"the conditions of {_format_labels(shared_atac_labels)} have no condition-specific ATAC, so a "
            "site that became accessible in one condition can retain some bias and be reported as a gain."
        )
    uncorrected_labels = [contrast.label for contrast in tables if contrast.label.endswith("_uncorrected")]
    if uncorrected_labels:
        reporter.warn(
            f"in {_format_labels(uncorrected_labels)}, a site that only became accessible can be reported "
            "as a gain of the mark."
        )


def _format_labels(labels: list[str]) -> str:
    """Return the first few distinct `labels`, comma-separated."""
    return format_examples(dict.fromkeys(labels))
