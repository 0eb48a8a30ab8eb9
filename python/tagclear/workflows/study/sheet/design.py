"""Reads a sample sheet, and groups its rows into libraries and samples."""

from pathlib import Path
from typing import Any

from tagclear.core.marks import parse_control_type
from tagclear.io.tables.sheet import REQUIRED_COLUMNS, read_sheet
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import Message, Text, join_messages
from tagclear.runtime.progress import Reporter
from tagclear.runtime.sources import PathLike, expand_path, is_path
from tagclear.workflows.study.library import RowSettings, StudyLibrary
from tagclear.workflows.study.sheet.columns import NUMERIC_COLUMNS, normalize_cells, validate_columns
from tagclear.workflows.study.sheet.controls import assign_controls
from tagclear.workflows.study.sheet.external_formats import convert_to_native_format
from tagclear.workflows.study.sheet.nf_core import SheetLocation, find_pipeline_sheet
from tagclear.workflows.study.sheet.rows import SheetRowParser


def read_design(
    sheet: Any,
    model: Any,
    settings: RowSettings,
    reporter: Reporter,
    results: PathLike | None = None,
    spike_in: tuple[str, ...] = (),
) -> list[StudyLibrary]:
    """Return the libraries of `sheet`, with their ATAC and IgG controls assigned.

    `sheet` is a file, a DataFrame or an output directory of nf-core/cutandrun. `model` and `settings` are the
    defaults of each row. `results` and `spike_in` are the options of `run_study`. If the sheet is invalid,
    one TagclearError lists all of its errors.
    """
    if is_path(sheet) and expand_path(sheet).is_dir():
        sheet = find_pipeline_sheet(expand_path(sheet))
    base_directory = expand_path(sheet).absolute().parent if is_path(sheet) else Path.cwd()
    results_directory = None if results is None else expand_path(results).absolute()
    location = SheetLocation(base_directory, results_directory, uses_spike_in=bool(spike_in))
    columns, raw_rows = read_sheet(sheet, NUMERIC_COLUMNS, reporter.warn)
    columns, raw_rows = convert_to_native_format(columns, raw_rows, location, reporter)

    errors = validate_columns(columns, reporter)
    errors += [f"row {number}: it has more cells than the header" for number, row in raw_rows if row.get("")]
    if not set(REQUIRED_COLUMNS) <= set(columns):
        raise TagclearError(_format_errors(sheet, errors))

    rows = {number: normalize_cells(row) for number, row in raw_rows}
    has_atac = any(row["atac"] or parse_control_type(row["mark"]) == "atac" for row in rows.values())
    parser = SheetRowParser(base_directory, model, settings, errors, has_atac)
    lanes, controls = _parse_rows(rows, parser, reporter)
    libraries = _merge_lanes(lanes, errors, reporter)
    if libraries:
        errors += _find_conflicts(libraries)
    else:
        errors.append("it has only control rows" if rows else "it has no rows")
    if errors:
        raise TagclearError(_format_errors(sheet, errors))

    original_sample_names = {number: row["sample"] for number, row in rows.items()}
    assign_controls(libraries, controls, original_sample_names)
    for library in libraries:
        # By default, every contig of a separate spike-in alignment is counted.
        default_contigs = ("*",) if library.spike_in_reads else ()
        library.spike_in_contigs = spike_in or default_contigs
    return libraries


def _format_errors(sheet: Any, errors: list[Text]) -> Message:
    """Return a message that names `sheet` and lists its `errors`, one per line."""
    name = sheet if is_path(sheet) else "the sheet"
    noun = "problems" if len(errors) > 1 else "problem"
    return join_messages("\n  ", [f"{name} has {len(errors)} {noun}:", *errors])


def _parse_rows(
    rows: dict[int, dict[str, str]], parser: SheetRowParser, reporter: Reporter
) -> tuple[list[StudyLibrary], list[StudyLibrary]]:
    """Return the parsed rows of marks, and the parsed rows of ATAC and IgG. `rows` is keyed by row number."""
    mark_rows = {number: row for number, row in rows.items() if not parse_control_type(row["mark"])}
    control_rows = {number: row for number, row in rows.items() if parse_control_type(row["mark"])}
    samples = _choose_sample_names(list(mark_rows.values()), reporter)
    lanes = [
        parser.parse_row(number, row, sample)
        for (number, row), sample in zip(mark_rows.items(), samples, strict=True)
    ]
    controls = [parser.parse_row(number, row, row["sample"]) for number, row in control_rows.items()]
    return lanes, controls


def _choose_sample_names(rows: list[dict[str, str]], reporter: Reporter) -> list[str]:
    """Return the sample of each of `rows`. A sample is a set of libraries with different marks.

    The name is normally the sample column. If that column names individual libraries, the name is made of the
    condition and the replicate. If it names groups of replicates, the replicate is appended.
    """

    def count_distinct(*columns: str) -> int:
        return len({tuple(row[column].casefold() for column in columns) for row in rows})

    library_count = count_distinct("sample", "mark")
    names_libraries = (
        count_distinct("sample") == library_count == count_distinct("condition", "replicate", "mark")
    )
    is_fully_labelled = all(row["condition"] and row["replicate"] for row in rows)
    if count_distinct("mark") > 1 and names_libraries and is_fully_labelled:
        reporter.record_decision(
            "Each sample name has one mark, so marks are joined into samples by condition and replicate."
        )
        return [f"{row['condition']}_{row['replicate']}" for row in rows]
    names_replicate_groups = count_distinct("sample", "replicate", "mark") > library_count
    return [
        f"{row['sample']}_{row['replicate']}"
        if names_replicate_groups and row["replicate"]
        else row["sample"]
        for row in rows
    ]


def _merge_lanes(lanes: list[StudyLibrary], errors: list[Text], reporter: Reporter) -> list[StudyLibrary]:
    """Return one library for each sample and mark of `lanes`, and append any conflicts to `errors`."""
    libraries: dict[tuple[str, str], StudyLibrary] = {}
    first_row_by_path: dict[Path, int] = {}
    for lane in lanes:
        for path in lane.reads:
            first_row = first_row_by_path.setdefault(path, lane.row_number)
            if first_row != lane.row_number:
                errors.append(f"row {lane.row_number}: its reads are also those of row {first_row}")
        library = libraries.setdefault((lane.sample, lane.mark), lane)
        if library is lane:
            continue
        _add_lane(library, lane)
        differences = _list_differences(library, lane)
        if differences:
            errors.append(
                f"row {lane.row_number}: row {library.row_number} has the same sample and mark, but a "
                f"different {' and '.join(differences)}"
            )
        reporter.warn(
            f"rows {library.row_number} and {lane.row_number} are both {lane.name}, so they are pooled."
        )
    return list(libraries.values())


def _add_lane(library: StudyLibrary, lane: StudyLibrary) -> None:
    """Add the reads of `lane` to `library`, and those of its controls that `library` does not specify."""
    library.reads += lane.reads
    library.spike_in_reads += [path for path in lane.spike_in_reads if path not in library.spike_in_reads]
    library.atac = library.atac or lane.atac
    library.igg = library.igg or lane.igg
    library.openness = library.openness or lane.openness


def _list_differences(library: StudyLibrary, lane: StudyLibrary) -> list[str]:
    """Return the names of the values in which `lane` contradicts `library`. An empty control never does."""
    differs_by_name = {
        "openness": lane.openness not in ([], library.openness),
        "condition": lane.condition != library.condition,
        "atac": lane.atac not in ([], library.atac),
        "igg": lane.igg not in ([], library.igg),
        "scale_factor": lane.scale_factor != library.scale_factor,
        "model": lane.model is not library.model,
        "setting": lane.settings != library.settings,
    }
    return [name for name, differs in differs_by_name.items() if differs]


def _find_conflicts(libraries: list[StudyLibrary]) -> list[str]:
    """Return an error for each library whose sample, condition or scale factor conflicts with another's."""
    errors = []
    first_libraries: dict[str, StudyLibrary] = {}
    condition_spellings: dict[str, str] = {}
    has_conditions = any(library.condition for library in libraries)
    scaled_marks = {library.mark for library in libraries if library.scale_factor}
    for library in libraries:
        row = f"row {library.row_number}"
        first = first_libraries.setdefault(library.sample.casefold(), library)
        condition = condition_spellings.setdefault(library.condition.casefold(), library.condition)
        if first.sample != library.sample:
            errors.append(
                f"{row}: the sample {library.sample} differs from {first.sample} only in letter case"
            )
        elif condition != library.condition:
            errors.append(
                f"{row}: the condition {library.condition} differs from {condition} only in letter case"
            )
        elif first.condition != library.condition:
            errors.append(
                f"{row}: the sample {library.sample} has a different condition in row {first.row_number}"
            )
        if has_conditions and not library.condition:
            errors.append(f"{row}: condition is empty, though other rows have one")
        if library.scale_factor is None and library.mark in scaled_marks:
            errors.append(f"{row}: scale_factor is empty, though other {library.mark} rows have one")
    return errors
