"""Converts a sample sheet of nf-core/cutandrun, and finds the pipeline's alignments for its rows."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tagclear.core.marks import find_mark, parse_control_type
from tagclear.io.tables.sheet import NumberedSheetRow
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName
from tagclear.runtime.progress import Reporter

ALIGNMENT_DIRECTORY = "02_alignment"
# The subdirectories that can hold a library's alignment, in order of preference. The first keeps duplicates.
TARGET_SUBDIRECTORIES = ("target/markdup", "target/linear_dedup", "target/dedup", "target")
PIPELINE_COLUMNS = (
    "id",
    "group",
    "control",
    "control_group",
    "fastq_1",
    "fastq_2",
    "single_end",
    "is_control",
)
MAX_LISTED_GROUPS = 12  # in one message


@dataclass(frozen=True)
class SheetLocation:
    """The directories in which the files of a sample sheet are looked up.

    Relative paths start at `base_directory`. `results_directory` is the output directory of the pipeline, if
    the user specified it. `uses_spike_in` is True if the pipeline's spike-in alignments are to be read.
    """

    base_directory: Path
    results_directory: Path | None
    uses_spike_in: bool


class _PipelineLibrary(NamedTuple):
    """The identifier of a library in the pipeline."""

    group: str
    replicate: str

    @property
    def file_prefix(self) -> str:
        return f"{self.group}_R{self.replicate}"


def find_pipeline_sheet(results_directory: Path) -> Path:
    """Return the copy of the sample sheet that the pipeline saves in `results_directory`."""
    path = results_directory / "pipeline_info" / "samplesheet.valid.csv"
    if not path.is_file():
        raise TagclearError(
            f"{results_directory} is a directory, but not an output directory of nf-core/cutandrun; "
            "expected a sample sheet"
        )
    return path


def convert_nf_core_rows(
    rows: list[NumberedSheetRow], location: SheetLocation, reporter: Reporter
) -> list[NumberedSheetRow]:
    """Return one row in tagclear's columns for each library of `rows` that is not a control."""
    alignment_directory = _find_alignment_directory(location)
    # The pipeline merges the lanes of a replicate, so only the first row of each library is used.
    first_rows: dict[_PipelineLibrary, NumberedSheetRow] = {}
    for row_number, cells in rows:
        first_rows.setdefault(_PipelineLibrary(cells["group"], cells["replicate"]), (row_number, cells))
    control_groups = {cells.get("control", "") for _, cells in rows}

    converted_rows = []
    groups_without_mark = []
    for library, (row_number, cells) in first_rows.items():
        if library.group in control_groups:
            continue
        converted_cells = {column: cell for column, cell in cells.items() if column not in PIPELINE_COLUMNS}
        converted_cells |= _make_label_cells(library, cells)
        controls = [other for other in first_rows if other.group == cells.get("control")]
        converted_cells |= _make_file_cells(library, controls, alignment_directory, location.uses_spike_in)
        if not converted_cells["mark"]:
            groups_without_mark.append(library.group)
        converted_rows.append((row_number, converted_cells))
    if groups_without_mark:
        raise TagclearError(
            f"the group {format_examples(dict.fromkeys(groups_without_mark))} does not contain exactly one "
            "known mark. Add the columns mark and condition to a copy of the sheet"
        )

    if not any(cells["condition"] for _, cells in converted_rows):
        for _, cells in converted_rows:
            cells["condition"] = "all"
    group_labels = dict.fromkeys(
        f"{cells['mark']} in {cells['condition']}" for _, cells in converted_rows if cells["condition"]
    )
    reporter.record_decision(
        "The sheet is in nf-core/cutandrun's format, and its groups are parsed as "
        f"{format_examples(group_labels, MAX_LISTED_GROUPS)}."
    )
    return converted_rows


def _make_label_cells(library: _PipelineLibrary, cells: dict[str, str]) -> dict[str, str]:
    """Return the sample, mark and condition of `library`. Explicit `cells` override its group's name."""
    parsed_mark, parsed_condition = _parse_group_name(library.group)
    mark = cells.get("mark") or parsed_mark
    condition = cells.get("condition") or parsed_condition
    if not condition and not parsed_mark:
        condition = library.group
    return {
        "sample": f"{condition}_R{library.replicate}".lstrip("_"),
        "mark": mark,
        "condition": "" if parse_control_type(mark) else condition,
    }


def _parse_group_name(group: str) -> tuple[str, str]:
    """Return the mark in `group`, and its other words as the condition; both "" unless it has one mark."""
    words = re.split(r"[_.\s-]+", group)
    marks = [word for word in words if find_mark(word).name_pattern or parse_control_type(word) == "igg"]
    if len(marks) != 1:
        return "", ""
    return marks[0], "_".join(word for word in words if word != marks[0])


def _make_file_cells(
    library: _PipelineLibrary,
    controls: list[_PipelineLibrary],
    alignment_directory: Path,
    uses_spike_in: bool,
) -> dict[str, str]:
    """Return the file columns of `library`. Its IgG is the control with its replicate, or all `controls`."""
    reads = _find_target_alignment(alignment_directory, library)
    matched_controls = [control for control in controls if control.replicate == library.replicate]
    igg = [_find_target_alignment(alignment_directory, control) for control in matched_controls or controls]
    spike_in_reads = ""
    if uses_spike_in:
        spike_in_reads = _find_bam_file(alignment_directory, "spikein", f"{library.file_prefix}.spikein")
    return {"reads": reads, "igg": ";".join(igg), "spike_in_reads": spike_in_reads}


def _find_alignment_directory(location: SheetLocation) -> Path:
    """Return the pipeline's alignment directory, in the specified results directory or near the sheet."""
    if location.results_directory:
        candidates = [location.results_directory]
    else:
        base_directory = location.base_directory
        candidates = [base_directory / "results", base_directory, base_directory.parent]
    for candidate in candidates:
        if (candidate / ALIGNMENT_DIRECTORY).is_dir():
            return candidate / ALIGNMENT_DIRECTORY
    raise TagclearError(
        t"the sheet is in nf-core/cutandrun's format, but {candidates[0]} has no {ALIGNMENT_DIRECTORY}. "
        t"Specify the pipeline's output directory as {OptionName('results')}"
    )


def _find_target_alignment(alignment_directory: Path, library: _PipelineLibrary) -> str:
    """Return the path of the alignment of `library` to the host genome."""
    file_prefix = f"{library.file_prefix}.target"
    for subdirectory in TARGET_SUBDIRECTORIES:
        path = _find_bam_file(alignment_directory, subdirectory, file_prefix)
        if path:
            return path
    raise TagclearError(
        f"{alignment_directory} has no {file_prefix}.*bam. Check that the pipeline finished with this sheet"
    )


def _find_bam_file(alignment_directory: Path, subdirectory: str, file_prefix: str) -> str:
    """Return the last, by name, of any aligner's BAM files with `file_prefix` in `subdirectory`, or ""."""
    paths = sorted(alignment_directory.glob(f"*/{subdirectory}/{glob.escape(file_prefix)}.*bam"))
    return str(paths[-1]) if paths else ""
