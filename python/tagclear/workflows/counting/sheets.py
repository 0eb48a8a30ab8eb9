"""The inputs of several samples, read from a sample sheet."""

from pathlib import Path
from typing import NamedTuple

from tagclear.core.matrix import check_marks
from tagclear.io.lines import normalize_label
from tagclear.io.tables.reader import WarningCallback
from tagclear.io.tables.sheet import REQUIRED_COLUMNS, find_column_errors, read_sheet, resolve_cell_paths
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.sources import Sources, Table, expand_path, is_path
from tagclear.workflows.count_result import SampleColumns


class CountInputs(NamedTuple):
    """The `sources` by input name. `samples` groups the names by sample, and is empty without a sheet."""

    sources: dict[str, Sources]
    samples: SampleColumns


def read_sheet_inputs(sheet: Table, on_warning: WarningCallback) -> CountInputs:
    """Return one input per sample and mark in `sheet`, pooling the rows that have both in common.

    Relative paths are resolved against the directory of `sheet`.
    """
    column_names, rows = read_sheet(sheet, (), on_warning)
    header_errors = find_column_errors(column_names)
    if header_errors:
        raise TagclearError(t"in the sheet, {header_errors[0]}")
    base_directory = expand_path(sheet).parent if is_path(sheet) else Path()
    paths_by_input: dict[str, list[Path]] = {}
    samples: SampleColumns = {}
    for row_number, row in rows:
        empty_columns = [name for name in REQUIRED_COLUMNS if not row[name]]
        if empty_columns:
            raise TagclearError(f"row {row_number} of the sheet: {empty_columns[0]} is empty")
        sample = normalize_label(row["sample"])
        mark = normalize_label(row["mark"])
        input_name = f"{sample}, {mark}"
        samples.setdefault(sample, {})[mark] = input_name
        paths = [path for _, path in resolve_cell_paths(row["reads"], base_directory)]
        paths_by_input.setdefault(input_name, []).extend(paths)
    check_marks(list(samples), "the sheet's samples")
    for sample, input_by_mark in samples.items():
        check_marks(list(input_by_mark), sample)
    return CountInputs(dict(paths_by_input), samples)
