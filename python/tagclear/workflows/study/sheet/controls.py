"""Assigns ATAC and IgG files to the libraries whose rows do not specify them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tagclear.core.marks import parse_control_type
from tagclear.options import defaults
from tagclear.workflows.study.library import StudyLibrary


class _AtacScope(NamedTuple):
    """A set of libraries that can share ATAC. `atac_from` is its type, and `name` its sample or condition."""

    atac_from: str
    name: str


def assign_controls(
    libraries: list[StudyLibrary], controls: list[StudyLibrary], original_sample_names: dict[int, str]
) -> None:
    """Set the `atac` and `igg` of those `libraries` that have none.

    `controls` are the sheet's rows whose mark is ATAC or IgG. Such a row applies to the libraries of its
    sample. Other libraries get the pooled controls of their condition, or else of the entire study.
    `original_sample_names` has the sample column of each row, by row number.
    """
    atac_rows = [row for row in controls if parse_control_type(row.mark) == "atac"]
    igg_rows = [row for row in controls if parse_control_type(row.mark) == "igg"]
    for library in libraries:
        original_name = original_sample_names[library.row_number]
        sample_atac = [row for row in atac_rows if _is_same_sample(row, library, original_name)]
        sample_igg = [row for row in igg_rows if _is_same_sample(row, library, original_name)]
        condition_igg = [row for row in igg_rows if row.condition and row.condition == library.condition]
        library.atac = library.atac or _list_read_files(sample_atac)
        library.igg = library.igg or _list_read_files(sample_igg or condition_igg or igg_rows)
    for row in atac_rows:
        row.atac = row.reads
        row.settings = replace(row.settings, atac_format=row.settings.read_options.format)
    _assign_pooled_atac([*libraries, *atac_rows])


def _is_same_sample(control: StudyLibrary, library: StudyLibrary, original_name: str) -> bool:
    """Return True if `control` matches `library` by sample name, or else by condition and replicate.

    `original_name` is the library's sample as the sheet spells it.
    """
    control_replicate = control.extra_columns["replicate"]
    library_replicate = library.extra_columns["replicate"]
    if control.sample in (library.sample, original_name):
        return control_replicate == library_replicate or not control_replicate or not library_replicate
    if not control_replicate or not control.condition:
        return False
    return control.condition == library.condition and control_replicate == library_replicate


def _list_read_files(rows: Iterable[StudyLibrary]) -> list[Path]:
    """Return the distinct read files of `rows`, in order."""
    return list(dict.fromkeys(path for row in rows for path in row.reads))


def _assign_pooled_atac(libraries: list[StudyLibrary]) -> None:
    """Assign to each library without ATAC the files of its sample, else its condition, else the study."""
    files_by_scope: dict[_AtacScope, set[Path]] = defaultdict(set)
    for library in libraries:
        for scope in _list_atac_scopes(library):
            files_by_scope[scope].update(library.atac)
    for library in libraries:
        if not library.atac:
            scopes_with_atac = (scope for scope in _list_atac_scopes(library) if files_by_scope[scope])
            scope = next(scopes_with_atac, _AtacScope("none", ""))
            library.atac_from = scope.atac_from
            library.atac = sorted(files_by_scope[scope])
        if library.settings.atac_format == defaults.FORMAT and not library.openness:
            library.settings = replace(library.settings, atac_format=_find_atac_format(library, libraries))


def _list_atac_scopes(library: StudyLibrary) -> list[_AtacScope]:
    """Return the scopes that contain `library`, from the narrowest to the widest."""
    scopes = [_AtacScope("own", library.sample)]
    if library.condition:
        scopes.append(_AtacScope("condition", library.condition))
    scopes.append(_AtacScope("pool", ""))
    return scopes


def _find_atac_format(library: StudyLibrary, libraries: list[StudyLibrary]) -> str:
    """Return the first explicit `atac_format` of the `libraries` that share an ATAC file with `library`."""
    for other in libraries:
        if other.settings.atac_format != defaults.FORMAT and set(other.atac) & set(library.atac):
            return other.settings.atac_format
    return defaults.FORMAT
