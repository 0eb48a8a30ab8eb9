"""Selects and names the tracks of a study's libraries."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tagclear.plotting.locus.source import LocusSource
from tagclear.runtime.studies import get_mark_labels, open_study
from tagclear.workflows.locus.sources import SavedLibrary, get_accessibility_label, open_saved_libraries

MAX_SEPARATE_LIBRARIES = 12  # with by="auto", more libraries are averaged by condition, to bound the height

type LibrarySummary = dict[str, Any]  # an element of "libraries" in a study's summary


def open_study_directory(directory: Path, marks: Sequence[str] | None, by: str) -> LocusSource:
    """Return the source for the libraries of `marks`, or of all marks, in the study in `directory`.

    `by` is "sample", "condition" or "auto", and selects what one track represents.
    """
    _, summary = open_study(directory)
    labels_by_mark = {
        mark: label
        for selected_label in get_mark_labels(summary, marks)
        for mark, label in summary["labels"].items()
        if label == selected_label
    }
    all_libraries = summary["libraries"]
    libraries = [library for mark in labels_by_mark for library in all_libraries if library["mark"] == mark]
    if by == "auto":
        by = "condition" if len(libraries) > MAX_SEPARATE_LIBRARIES else "sample"
    saved_libraries = [
        SavedLibrary(
            track_name=f"{_get_group_name(library, by)}: {labels_by_mark[library['mark']]}",
            mark=library["mark"],
            directory=directory / library["folder"],
            accessibility_name=_format_accessibility_name(library, all_libraries, by, len(libraries)),
            scale_factor=library.get("level", 1),
        )
        for library in libraries
    ]
    return open_saved_libraries(saved_libraries)


def _get_group_name(library: LibrarySummary, column: str) -> str:
    """Return the value of `column` for `library`, or its sample name if that value is empty."""
    return str(library[column] or library["sample"])


def _get_accessibility_files(library: LibrarySummary) -> Any:
    """Return the ATAC files of `library`, or else the files of its accessibility proxy."""
    return library["atac"] or library["openness"]


def _format_accessibility_name(
    library: LibrarySummary, all_libraries: list[LibrarySummary], by: str, plotted_count: int
) -> str:
    """Return the name of the accessibility track of `library`, one of `plotted_count` plotted libraries.

    The name is prefixed with a sample or condition if no other one uses the same accessibility files.
    """
    label = get_accessibility_label(library["openness_from"])
    files = _get_accessibility_files(library)
    sharing_libraries = [other for other in all_libraries if _get_accessibility_files(other) == files]
    for column in (by, "condition"):
        group_names = {_get_group_name(other, column) for other in sharing_libraries}
        if len(group_names) == 1:
            return f"{group_names.pop()}: {label}"
    if by == "condition" and len(sharing_libraries) < plotted_count:
        return f"{library['condition']}: {label}"
    return label
