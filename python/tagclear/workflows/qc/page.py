"""The HTML report of one library, and the quality figures that a study's report also includes."""

from typing import Any

import pandas as pd

from tagclear.plotting.page import Page, format_number
from tagclear.workflows.qc.profiles import MIN_LOG2_RATIO, PROFILE_RADIUS, STEP_CENTERS
from tagclear.workflows.qc.quality import LibraryQuality

BIAS_EXPLANATION = (
    "Bias share is the fraction of the fragments that are Tn5 bias at accessible sites, with the lower and "
    "upper limits of its interval. It excludes the diffuse background. A library is biased if the lower "
    "limit is at least 1%. Where bias cannot be distinguished from weak signal, nothing is removed, and the "
    "upper limit bounds the bias."
)
PROFILE_EXPLANATION = (
    "Centre to flank is the log2 ratio of the mean signal within 300 bp of the sites to the mean signal from "
    "300 bp to 3 kb. A mark that is enriched at accessible sites has a high value without any bias. ATAC "
    "correlation is Pearson's correlation, in 1 kb bins, with ATAC or the accessibility proxy."
)


def make_quality_page(library_name: str, mark: str, quality: LibraryQuality, summary: dict[str, Any]) -> Page:
    """Return the report of one library, with its verdict, its metrics and its figures."""
    verdict = _format_verdict(mark, quality.measures)
    page = Page(f"Open-chromatin bias in {library_name}", summary["warnings"], [verdict])
    page.add_section("Measures", BIAS_EXPLANATION, PROFILE_EXPLANATION, *summary["decisions"])
    metrics = {"mark": mark} | quality.measures
    rows = [(name.replace("_", " "), _format_metric(name, value)) for name, value in metrics.items()]
    page.add_table(pd.DataFrame(rows, columns=["measure", "value"]))
    page.add_section("Around the sites")
    add_quality_figures(page, {mark: [quality]})
    return page


def add_quality_figures(page: Page, qualities_by_mark: dict[str, list[LibraryQuality]]) -> None:
    """Append each mark's site profiles to `page`, and then the fragment sizes of paired-end libraries."""
    from tagclear.plotting.qc import plot_fragment_sizes, plot_profiles

    for mark, qualities in qualities_by_mark.items():
        curves = [quality.curves for quality in qualities if quality.measures["sites"]]
        if curves:
            figure = plot_profiles(curves, mark, STEP_CENTERS, PROFILE_RADIUS)
            page.add_figure(figure, f"{mark} around the sites")

    histograms_by_mark = {
        mark: [quality.curves["sizes"] for quality in qualities]
        for mark, qualities in qualities_by_mark.items()
        if qualities[0].curves["sizes"].any()
    }
    if histograms_by_mark:
        page.add_section("Fragment sizes")
        page.add_figure(plot_fragment_sizes(histograms_by_mark), "Fragment sizes")


def _format_verdict(mark: str, metrics: dict[str, Any]) -> str:
    """Return the report's finding: the verdict, and the bias fraction if it was estimated."""
    verdict = f"The verdict on this {mark} library is: {metrics['verdict']}."
    if metrics["bias_share"] is None:
        return verdict
    estimate = format_number(metrics["bias_share"], as_percentage=True)
    lower = format_number(metrics["bias_share_low"], as_percentage=True)
    upper = format_number(metrics["bias_share_high"], as_percentage=True)
    return f"{verdict} Of its fragments, {estimate} are bias at accessible sites (from {lower} to {upper})."


def _format_metric(name: str, value: object) -> str:
    """Return the text that displays `value` for the metric `name`."""
    if not isinstance(value, int | float):
        return str(value or "")
    if value == MIN_LOG2_RATIO:
        return "no signal remains at the centre"
    return format_number(value, as_percentage="share" in name)
