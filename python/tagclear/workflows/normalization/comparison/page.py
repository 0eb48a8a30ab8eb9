"""The HTML report of `evaluate` and `compare`."""

from typing import Any

import numpy as np
import pandas as pd

from tagclear.plotting.page import Page
from tagclear.workflows.normalization.comparison.measures import MEASURE_DIRECTIONS

MEASURE_DESCRIPTIONS = (
    "Correlation error is the mean squared difference between a sample's mark correlations and the "
    "reference's. JMnorm nearly optimizes it directly, so do not rely on it alone. Mixing width is 0 if "
    "samples are indistinguishable within clusters of regions. Robust clusters is the fraction of mark "
    "patterns that occur in every sample.",
    "Replicate R² and Jaccard should be high. Between R² is the same R² for samples of different groups, "
    "and separation is replicate R² minus between R²: a method that reduces it has removed real differences.",
)


def make_comparison_page(
    metrics: pd.DataFrame,
    details: pd.DataFrame,
    mark_correlations: dict[str, np.ndarray],
    marks: list[str],
    summary: dict[str, Any],
) -> Page:
    """Return the report page. `mark_correlations` has a matrix for the reference and for each method."""
    from tagclear.plotting.normalization import plot_correlations, plot_measure_distributions

    title = "Normalizations compared" if len(metrics) > 1 else "How comparable the samples are"
    page = Page(title, summary["warnings"], _list_findings(metrics))
    page.add_section("Measures", *MEASURE_DESCRIPTIONS, *summary["decisions"])
    page.add_table(metrics)
    distributions = {
        _format_panel_title(measure): _group_values_by_method(details, measure)
        for measure in MEASURE_DIRECTIONS
        if measure in metrics
    }
    page.add_figure(plot_measure_distributions(distributions), "Each measure by method")
    page.add_section(
        "Mark correlations",
        "The correlations in the reference, and their mean over the samples. JMnorm benefits most from marks "
        "that are positively or negatively correlated: normalize those together.",
    )
    page.add_figure(plot_correlations(mark_correlations, marks), "Correlations between marks")
    return page


def _list_findings(metrics: pd.DataFrame) -> list[str]:
    """Return sentences that name the best method for each measure, if `metrics` has several methods."""
    if len(metrics) == 1:
        return []
    measures_by_best_method: dict[str, list[str]] = {}
    for measure, values in metrics.set_index("method").dropna(axis=1).items():
        direction = MEASURE_DIRECTIONS[str(measure)]
        if direction == "neither":
            continue
        best_value = values.max() if direction == "higher" else values.min()
        best_methods = " and ".join(values.index[values == best_value])
        label = str(measure).replace("_", " ").replace("r2", "R²")
        measures_by_best_method.setdefault(best_methods, []).append(label)
    findings = [
        f"Best by {', '.join(labels)}: {methods}." for methods, labels in measures_by_best_method.items()
    ]
    if "between_r2" in metrics and "separation" not in metrics:
        findings.append(
            "Without replicates, an increase in between R² can mean that either noise or real differences "
            "were removed. Check a few regions that are known to differ."
        )
    return findings


def _format_panel_title(measure: str) -> str:
    label = measure.replace("_", " ")
    direction = MEASURE_DIRECTIONS[measure]
    return label if direction == "neither" else f"{label} ({direction} is better)"


def _group_values_by_method(details: pd.DataFrame, measure: str) -> dict[str, np.ndarray]:
    """Return the non-missing values of `measure` in `details`, by method."""
    rows_by_method = details[details["measure"] == measure].groupby("method", sort=False)
    return {str(method): rows["value"].dropna().to_numpy() for method, rows in rows_by_method}
