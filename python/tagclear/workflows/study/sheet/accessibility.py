"""Selects the accessibility data, ATAC or its proxies, with which each library is corrected."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tagclear.core.marks import find_mark, format_mark_suggestion
from tagclear.io.tables.genes import Genes
from tagclear.preprocessing.accessibility import get_promoter_proxy
from tagclear.runtime.errors import format_examples
from tagclear.runtime.progress import Reporter
from tagclear.workflows.study.library import (
    FROM_ANNOTATION,
    FROM_SHEET,
    FROM_STUDY,
    StudyLibrary,
    group_by_mark,
)

PROXY_MARKS = ("h3k27ac", "h3k4me3", "h3k9ac", "h3k4me2")  # active marks, enriched at accessible sites


class _MarkWarning(NamedTuple):
    """A warning about a list of marks: the text before the list, and after one mark or several."""

    prefix: str
    singular_suffix: str
    plural_suffix: str

    def format_message(self, marks: list[str]) -> str:
        suffix = self.singular_suffix if len(marks) == 1 else self.plural_suffix
        return self.prefix + ", ".join(marks) + suffix


def assign_accessibility(
    libraries: list[StudyLibrary],
    study_openness: list[Path],
    genes: Genes | None,
    correction: str,
    reporter: Reporter,
) -> None:
    """Set the accessibility source of each of `libraries`, and warn about any that limits the correction.

    A library uses its sample's ATAC; else other samples' ATAC, unless its row has openness; else all of its
    proxies. These are its row's openness or else `study_openness`, the active marks of its sample, its IgG,
    and the TSSs of `genes`. If `correction` is "score", only ATAC can be used.
    """
    is_fitted = correction == "fitted"
    for library in libraries:
        if is_fitted and library.openness and library.atac_from != "own":
            library.atac = []
            library.atac_from = "none"
        if library.atac and (is_fitted or library.model):
            library.openness_from = "ATAC"
        elif is_fitted:
            library.proxies = _find_proxies(library, libraries, study_openness)
            if get_promoter_proxy(genes, find_mark(library.mark), correction):
                library.proxies[FROM_ANNOTATION] = []
            library.openness_from = " + ".join(library.proxies) or "none"
        library.openness = list(dict.fromkeys(path for paths in library.proxies.values() for path in paths))
        if not library.atac:
            library.model = None
    _warn_about_marks(libraries, is_fitted, reporter)


def _find_proxies(
    library: StudyLibrary, libraries: list[StudyLibrary], study_openness: list[Path]
) -> dict[str, list[Path]]:
    """Return the files of each proxy of `library`, by name. The active marks are pooled as one proxy."""
    candidates = {FROM_SHEET: library.openness} if library.openness else {FROM_STUDY: study_openness}
    if find_mark(library.mark).is_depleted_at_open_sites:
        by_mark = {other.mark.casefold(): other for other in libraries if other.sample == library.sample}
        active_libraries = [by_mark[mark] for mark in PROXY_MARKS if mark in by_mark]
        name = " + ".join(other.mark for other in active_libraries)
        candidates[name] = [path for other in active_libraries for path in other.reads]
    candidates["IgG"] = library.igg
    return {name: paths for name, paths in candidates.items() if paths}


def _warn_about_marks(libraries: list[StudyLibrary], is_fitted: bool, reporter: Reporter) -> None:
    """Issue each distinct warning once, with all the marks that it applies to."""
    marks_by_warning: dict[_MarkWarning, list[str]] = defaultdict(list)
    for mark, mark_libraries in group_by_mark(libraries).items():
        for warning in _find_mark_warnings(mark_libraries, is_fitted):
            marks_by_warning[warning].append(mark + format_mark_suggestion(mark))
    for warning, marks in marks_by_warning.items():
        reporter.warn(warning.format_message(marks))


def _find_mark_warnings(libraries: list[StudyLibrary], is_fitted: bool) -> Iterator[_MarkWarning]:
    """Yield the warnings about the correction of `libraries`, which all have the same mark."""
    uncorrected_samples = [library.sample for library in libraries if not library.is_corrected]
    is_any_corrected = len(uncorrected_samples) < len(libraries)
    if uncorrected_samples:
        missing = _describe_missing_input(libraries[0], is_fitted)
        if is_any_corrected:
            missing += f" in {format_examples(uncorrected_samples)}"
        yield _MarkWarning(
            "",
            f" has no {missing}, and is left uncorrected.",
            f" have no {missing}, and are left uncorrected.",
        )
    elif format_mark_suggestion(libraries[0].mark):
        yield _MarkWarning(
            "",
            " is not a known mark, and is corrected as a factor.",
            " are not known marks, and are corrected as factors.",
        )

    first_conditions = _find_first_condition_per_source(libraries)
    if len(first_conditions) > 1 and is_any_corrected:
        sources = "; ".join(f"{condition}: {source}" for source, condition in first_conditions.items())
        suffix = (
            f", the source of ATAC is confounded with the condition ({sources}), so a difference between "
            "conditions may be an artefact of the correction."
        )
        yield _MarkWarning("for ", suffix, suffix)


def _describe_missing_input(library: StudyLibrary, is_fitted: bool) -> str:
    """Return the name of the input without which `library` cannot be corrected."""
    if is_fitted:
        return "ATAC, openness or IgG"
    return "model" if library.atac else "ATAC"


def _find_first_condition_per_source(libraries: list[StudyLibrary]) -> dict[str, str]:
    """Return each distinct combination of accessibility sources, with the first condition that has it."""
    sources_by_condition: dict[str, set[str]] = defaultdict(set)
    for library in libraries:
        source = library.atac_from if library.openness_from == "ATAC" else library.openness_from
        sources_by_condition[library.condition].add(source)
    first_conditions: dict[str, str] = {}
    for condition in sorted(sources_by_condition):
        first_conditions.setdefault(" and ".join(sorted(sources_by_condition[condition])), condition)
    return first_conditions
