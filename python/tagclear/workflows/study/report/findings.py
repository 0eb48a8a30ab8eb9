"""The sentences that summarize a study's results at the top of its report."""

from typing import Any

import pandas as pd

from tagclear.methods.differential.statistics import SIGNIFICANCE_FDR
from tagclear.plotting.page import format_number
from tagclear.runtime.errors import format_examples

# Heuristic thresholds for flagging a library or a mark. docs/studies.md lists them.
MIN_RELATIVE_FRAGMENTS = 0.25  # of the mark's median
MIN_RELATIVE_FRACTION_IN_PEAKS = 0.5  # of the maximum among the replicates
MAX_DUPLICATE_FRACTION = 0.7
MAX_BIAS_FRACTION = 0.4
MIN_REPLICATE_R_SQUARED = 0.7

MAX_LISTED_LIBRARIES = 4  # for each failed quality check
MAX_LISTED_CONDITION_PAIRS = 3  # more are summarized in one sentence

# The assumption behind each basis of scaling between conditions.
SCALING_ASSUMPTIONS = {
    "spike-in": "that the spike-in was the same for each cell",
    "regions": "that many regions did not change, which would hide a global change",
    "contested": "that one of two sets of regions did not change, though the other is equally plausible",
    "background": "that the background did not change",
}


def list_findings(libraries: pd.DataFrame, agreement: pd.DataFrame, summary: dict[str, Any]) -> list[str]:
    """Return the findings, from the tables `libraries` and `agreement` and from the study's `summary`."""
    findings = [
        _describe_bias(libraries),
        _describe_library_quality(libraries),
        _describe_replicate_agreement(agreement),
        *_describe_changes(summary["contrasts"]),
        _describe_scaling_assumptions(summary.get("scalings", [])),
    ]
    return [finding for finding in findings if finding]


def _describe_bias(libraries: pd.DataFrame) -> str:
    """Return the range of each mark's bias fractions, and the libraries in which the bias is unknown."""
    ranges = [
        f"{_format_percentage_range(mark_rows.bias_share)} for {mark}"
        for mark, mark_rows in libraries.dropna(subset="bias_share").groupby("mark", sort=False)
    ]
    sentences = []
    if ranges:
        sentences.append(
            "The fraction of each library's fragments that were bias at accessible sites: "
            f"{'; '.join(ranges)}."
        )
    unmeasured_names = _list_unmeasured_libraries(libraries)
    if unmeasured_names:
        sentences.append(
            f"The bias could not be measured, and was not removed, in {format_examples(unmeasured_names)}."
        )
    return " ".join(sentences)


def _format_percentage_range(fractions: pd.Series) -> str:
    minimum = format_number(fractions.min(), as_percentage=True)
    maximum = format_number(fractions.max(), as_percentage=True)
    return minimum if minimum == maximum else f"{minimum} to {maximum}"


def _list_unmeasured_libraries(libraries: pd.DataFrame) -> list[str]:
    """Return the marks that have no bias estimate at all, then the other libraries without one."""
    marks = [
        str(mark)
        for mark, mark_rows in libraries.groupby("mark", sort=False)
        if mark_rows.bias_share.isna().all()
    ]
    other_rows = libraries[libraries.bias_share.isna() & ~libraries.mark.isin(marks)]
    return [*marks, *_get_library_names(other_rows)]


def _get_library_names(libraries: pd.DataFrame) -> pd.Series:
    return libraries["sample"] + " " + libraries.mark


def _describe_library_quality(libraries: pd.DataFrame) -> str:
    """Return a sentence that lists the libraries that fail each quality check."""
    median_fragments = libraries.groupby("mark").fragments.transform("median")
    best_fraction_in_peaks = libraries.groupby(["mark", "condition"]).share_in_peaks.transform("max")
    is_shallow = libraries.fragments < median_fragments * MIN_RELATIVE_FRAGMENTS
    has_low_enrichment = (
        (libraries.share_in_peaks < best_fraction_in_peaks * MIN_RELATIVE_FRACTION_IN_PEAKS)
        & (libraries.peaks > 0)
        & (libraries.condition != "")
    )
    failure_masks = {
        f"under {MIN_RELATIVE_FRAGMENTS:.0%} of the mark's median fragment count": is_shallow,
        "no peaks": libraries.peaks == 0,
        f"under {MIN_RELATIVE_FRACTION_IN_PEAKS:.0%} of a replicate's fraction of reads in peaks": (
            has_low_enrichment
        ),
        f"over {MAX_DUPLICATE_FRACTION:.0%} duplicates": libraries.duplicate_share > MAX_DUPLICATE_FRACTION,
        f"over {MAX_BIAS_FRACTION:.0%} bias": libraries.bias_share.astype(float) > MAX_BIAS_FRACTION,
    }
    names = _get_library_names(libraries)
    failures = [
        f"{format_examples(names[mask], MAX_LISTED_LIBRARIES)}, with {reason}"
        for reason, mask in failure_masks.items()
        if mask.any()
    ]
    if not failures:
        return "No library has low quality relative to the others, by depth, peaks, duplicates or bias."
    return f"These libraries have low quality: {'; '.join(failures)}."


def _describe_replicate_agreement(agreement: pd.DataFrame) -> str:
    """Return a sentence that gives each mark's R² between normalized replicates."""
    if agreement.empty:
        return "There are no replicates, so their agreement is unknown."
    is_concordant = agreement.normalized >= MIN_REPLICATE_R_SQUARED
    clauses = []
    for verb, mask in (("agree", is_concordant), ("agree poorly", ~is_concordant)):
        marks = [f"{row.mark} (R² {format_number(row.normalized)})" for row in agreement[mask].itertuples()]
        if marks:
            clauses.append(f"{verb} for {', '.join(marks)}")
    return f"After normalization, replicates {', and '.join(clauses)}."


def _describe_changes(contrasts: list[dict[str, Any]]) -> list[str]:
    """Return one sentence per pair of conditions in `contrasts`, or a single total if there are many."""
    clauses_by_pair: dict[tuple[str, str], list[str]] = {}
    for contrast in contrasts:
        pair = (contrast["condition"], contrast["against"])
        clauses_by_pair.setdefault(pair, []).append(_describe_contrast(contrast))
    if len(clauses_by_pair) > MAX_LISTED_CONDITION_PAIRS:
        changed_count = sum(bool(contrast["up"] or contrast["down"]) for contrast in contrasts)
        return [
            f"Regions changed in {changed_count} of the {len(contrasts)} comparisons, at an FDR of "
            f"{SIGNIFICANCE_FDR}; "
            "see Changes."
        ]
    return [
        f"In {condition} against {reference_condition}, at an FDR of {SIGNIFICANCE_FDR}: "
        f"{'; '.join(clauses)}."
        for (condition, reference_condition), clauses in clauses_by_pair.items()
    ]


def _describe_contrast(contrast: dict[str, Any]) -> str:
    label = contrast["label"]
    if contrast["up"] is None:
        return f"{label} has no replicates, and was not tested"
    if not contrast["up"] and not contrast["down"]:
        return f"{label} shows no significant change"
    return (
        f"{label} increased in {contrast['up']:,} and decreased in {contrast['down']:,} of "
        f"{contrast['regions']:,} regions"
    )


def _describe_scaling_assumptions(scalings: list[dict[str, Any]]) -> str:
    """Return a sentence with the assumptions behind `scalings`, or "" if there are none."""
    clauses = []
    for basis, assumption in SCALING_ASSUMPTIONS.items():
        marks = dict.fromkeys(scaling["mark"] for scaling in scalings if scaling["basis"] == basis)
        if marks:
            clauses.append(f"{assumption} ({', '.join(marks)})")
    if not clauses:
        return ""
    return f"To put the conditions on one scale, it was assumed {'; and '.join(clauses)}."
