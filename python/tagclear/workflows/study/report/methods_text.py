"""The methods paragraph of a study's report."""

from dataclasses import fields
from typing import Any

from tagclear.options.reads import ReadOptions
from tagclear.workflows.differential.formula import parse_covariates
from tagclear.workflows.study.analysis_result import AnalysisResult
from tagclear.workflows.study.library import StudyLibrary
from tagclear.workflows.study.matrices import MAX_REGION_BP


def describe_methods(result: AnalysisResult, summary: dict[str, Any]) -> str:
    """Return a paragraph that describes how the study with this `result` and `summary` was processed."""
    settings = summary["settings"]
    libraries = result.libraries
    uses_score = settings["correction"].casefold() == "score"
    sentences = [
        f"Libraries were processed with tagclear {summary['version']}.",
        _describe_read_filters(settings),
        _describe_score_correction(libraries) if uses_score else _describe_fitted_correction(libraries),
        _describe_uncorrected_marks(libraries),
        _describe_peak_calling(settings["fdr"], uses_score),
        _describe_normalization(libraries, summary),
        _describe_differential_test(libraries, settings) if result.changes else "",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _describe_read_filters(settings: dict[str, Any]) -> str:
    """Return the main read filters in prose, and any other read option that differs from its default."""
    read_settings = {field.name: settings[field.name] for field in fields(ReadOptions)}
    text = (
        f"Reads with a mapping quality under {read_settings.pop('min_mapq')} (where the input gave one) and "
        "mitochondrial reads were dropped"
    )
    text += "." if read_settings.pop("keep_duplicates") else ", and duplicate fragments were counted once."
    default_options = ReadOptions()
    changed_settings = [
        f"{name} = {value}"
        for name, value in read_settings.items()
        if value != getattr(default_options, name)
    ]
    if changed_settings:
        text += f" Other non-default read options were: {', '.join(changed_settings)}."
    return text


def _describe_score_correction(libraries: list[StudyLibrary]) -> str:
    models = {
        f"{library.mark}: {library.model.source}, trained on {library.model.provenance.get('trained_on')}"
        for library in libraries
        if library.model
    }
    if not models:
        return ""
    return (
        "Open-chromatin bias was scored in 200 bp bins by the PATTY method, using ATAC-seq "
        f"({'; '.join(sorted(models))}), and coverage in RPM was multiplied by the score."
    )


def _describe_fitted_correction(libraries: list[StudyLibrary]) -> str:
    sources = sorted({library.openness_from for library in libraries if library.is_corrected})
    if not sources:
        return ""
    return (
        "Each library's open-chromatin bias was fitted at the accessible sites without the mark, and was "
        "subtracted from its coverage where it could be distinguished from weak signal. "
        f"The accessible sites came from {' or '.join(sources)}."
    )


def _describe_uncorrected_marks(libraries: list[StudyLibrary]) -> str:
    marks = sorted({library.mark for library in libraries if not library.is_corrected})
    return f"{', '.join(marks)} was not corrected." if marks else ""


def _describe_peak_calling(fdr: float, uses_score: bool) -> str:
    bias_clause = "and required a mean score of 0.5" if uses_score else "with the fitted bias added to it"
    return (
        f"Peaks were called against a local background at a false discovery rate of {fdr:g}, {bias_clause}."
    )


def _describe_normalization(libraries: list[StudyLibrary], summary: dict[str, Any]) -> str:
    settings = summary["settings"]
    if settings["regions"]:
        regions = "the specified regions"
    else:
        regions = f"consensus peaks, in windows of at most {MAX_REGION_BP // 1000} kb,"
    method = "JMnorm" if settings["method"] == "jmnorm" else settings["method"]
    opening = f"Signal over {regions} was normalized by {method}"
    if not summary.get("scalings"):
        return f"{opening}, against the mean of the samples."
    scaling = "by the regions that did not change"
    spike_in_marks = sorted({library.mark for library in libraries if library.spike_in_factor})
    if spike_in_marks:
        scaling = f"by spike-in factors for {', '.join(spike_in_marks)}, and otherwise {scaling}"
    return f"{opening}, within each condition. Conditions were then put on one scale, {scaling}."


def _describe_differential_test(libraries: list[StudyLibrary], settings: dict[str, Any]) -> str:
    counts = "corrected counts" if any(library.is_corrected for library in libraries) else "counts"
    covariate_names = parse_covariates(settings["design"])
    adjustment = f", adjusting for {', '.join(covariate_names)}" if covariate_names else ""
    return (
        f"Changes were tested on each mark's {counts} by edgeR's quasi-likelihood F-test (edgePython)"
        f"{adjustment}, with the uncertainty of the bias and of each condition's scale factor added to the "
        "variance, and p-values were adjusted by the Benjamini–Hochberg method."
    )
