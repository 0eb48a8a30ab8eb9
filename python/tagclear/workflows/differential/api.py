"""The public function `differential_marks`, which tests the exported counts of a finished study."""

from collections.abc import Sequence

from tagclear.io.tables.genes import GENES_FILE, read_genes
from tagclear.methods.differential.design import find_contrasts, make_design_matrix
from tagclear.options.declaration import expand_options
from tagclear.options.study import DifferentialMarksOptions
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName
from tagclear.runtime.studies import get_mark_labels, open_study
from tagclear.workflows.differential.comparison import compare_conditions
from tagclear.workflows.differential.counts import MarkCounts, read_samples
from tagclear.workflows.differential.formula import parse_covariates
from tagclear.workflows.differential.result import DifferentialResult
from tagclear.workflows.differential.tables import summarize_contrasts

MAX_LISTED_CONDITIONS = 20  # in an error message


@expand_options(DifferentialMarksOptions)
def differential_marks(options: DifferentialMarksOptions) -> DifferentialResult:
    """Find the regions in which a mark, rather than only the accessibility, changed between conditions.

    Each mark is tested on its own regions, by edgeR's quasi-likelihood test of the corrected counts.

    Returns
    -------
    DifferentialResult
        Its `changes` table lists every region. Without replicates, the p-values are NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> for seed in range(4):
    ...     _ = tagclear.simulate_bulk(genome={"chr1": 4e6}, bias=1 + seed, out=f"s{seed}", quiet=True)
    >>> rows = [(seed, "ab"[seed % 2], f"s{seed}/cuttag.bed.gz", "s0/atac.bed.gz") for seed in range(4)]
    >>> sheet = pd.DataFrame(rows, columns=["sample", "condition", "reads", "atac"]).assign(mark="H3K27me3")
    >>> study = tagclear.run_study(sheet, "compared", model="builtin", k=2, quiet=True)
    >>> changes = tagclear.differential_marks(study, ["a", "b"], quiet=True).changes
    >>> int((changes.fdr < 0.05).sum())
    0
    """
    run = options.start_run("differential")
    study_directory, study_summary = open_study(options.study)
    samples_by_label = {
        label: read_samples(study_directory, label) for label in get_mark_labels(study_summary, options.marks)
    }
    conditions = list(dict.fromkeys(library["condition"] for library in study_summary["libraries"]))
    contrasts = find_contrasts(samples_by_label, _select_condition_pairs(conditions, options.contrast))
    covariate_columns = parse_covariates(options.design)
    if not contrasts:
        raise TagclearError(
            f"none of the marks {format_examples(samples_by_label)} has libraries in both conditions"
        )

    # Validate the design and the output directory before reading any counts.
    labels = list(dict.fromkeys(contrast.label for contrast in contrasts))
    for label in labels:
        make_design_matrix(samples_by_label[label], covariate_columns, label)
    run.check_output(contrast.file_name for contrast in contrasts)

    annotation = options.annotation
    if annotation is None and GENES_FILE in study_summary["outputs"]:
        annotation = study_directory / GENES_FILE
    genes = None if annotation is None else read_genes(annotation, run.reporter.warn)

    has_peak_windows = study_summary["settings"]["regions"] is None
    mark_counts = (
        MarkCounts.from_study(study_directory, label, has_peak_windows, run.threads) for label in labels
    )
    tables = compare_conditions(mark_counts, contrasts, covariate_columns, genes, run)
    summary = run.make_summary(contrasts=summarize_contrasts(tables))
    return run.save_result(DifferentialResult(tables, summary))


def _select_condition_pairs(conditions: list[str], contrast: Sequence[str] | None) -> list[tuple[str, str]]:
    """Return the (condition, reference) pairs to test: `contrast`, or each condition against the first."""
    if len(conditions) < 2:
        raise TagclearError(
            "the study has nothing to compare: the condition column of its sheet requires at least two "
            f"distinct values; got {len(conditions)}"
        )
    if contrast is None:
        return [(condition, conditions[0]) for condition in conditions[1:]]

    conditions_by_key = {condition.casefold(): condition for condition in conditions}
    requested_names = [] if isinstance(contrast, str) else contrast
    pair = [conditions_by_key.get(str(name).casefold(), "") for name in requested_names]
    if len(pair) != 2 or not all(pair) or pair[0] == pair[1]:
        raise TagclearError(
            t"{OptionName('contrast')} requires two of the conditions "
            t"{format_examples(conditions, MAX_LISTED_CONDITIONS)}; got {contrast!r}"
        )
    return [(pair[0], pair[1])]
