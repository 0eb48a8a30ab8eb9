"""Reads the cells of a sample sheet from CSV, TSV, xlsx or a DataFrame."""

import csv
import io
import math
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from tagclear.io.stream import Stream, open_file
from tagclear.io.tables.numbers import parse_number
from tagclear.io.tables.reader import TableReader, WarningCallback
from tagclear.io.tables.table import make_frame_reader, make_text_reader
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import DATA_FRAME
from tagclear.runtime.sources import expand_path, is_path

NumberedSheetRow = tuple[int, dict[str, str]]  # the line number, and the cells by column name

REQUIRED_COLUMNS = ("sample", "mark", "reads")
MAX_SHEET_BYTES = 5_000_000  # bounds the memory that a compressed file can expand to

_EXTERNAL_FORMAT_COLUMNS = {
    "nf-core": ("group", "replicate", "fastq_1"),
    "DiffBind": ("sampleid", "bamreads"),
}
_HEADER_NAMES = (*REQUIRED_COLUMNS, *(name for names in _EXTERNAL_FORMAT_COLUMNS.values() for name in names))
_MIN_REQUIRED_MATCHES = 2  # a sheet that lacks one required column is recognized, so that this is reported
_ZIP_MAGIC = b"PK\3\4"


def detect_sheet_format(columns: Collection[str]) -> str | None:
    """Return the format of a sheet with `columns`: "own" (tagclear), "nf-core", "DiffBind", or None."""
    if "reads" not in columns:
        for format_name, format_columns in _EXTERNAL_FORMAT_COLUMNS.items():
            if set(format_columns) <= set(columns):
                return format_name
    return "own" if len(set(REQUIRED_COLUMNS) & set(columns)) >= _MIN_REQUIRED_MATCHES else None


def read_sheet(
    source: Any, numeric_columns: Collection[str] = (), on_warning: WarningCallback | None = None
) -> tuple[list[str], list[NumberedSheetRow]]:
    """Return the normalized column names and the non-empty rows of the sheet `source`.

    Numbers in the columns named in `numeric_columns` are reformatted so that `float` can parse them.
    """
    table = _open_sheet(source, on_warning)
    layout = table.layout
    names = layout.keys
    if layout.has_short_header and not layout.is_numeric_column(0):
        names = [*names[1:], ""]  # the rows have an extra last cell, rather than row numbers
    # Unnamed columns before the first named column are row numbers.
    indices = [index for index in layout.columns if any(names[: index + 1])]
    table.allows_short_rows = True
    table_rows = table.read_columns(indices)
    columns = {names[index]: cells.to_pylist() for index, cells in zip(indices, table_rows.text, strict=True)}
    for name in set(numeric_columns) & set(columns):
        decimal = table.infer_decimal_separator(columns[name])
        columns[name] = [_normalize_number(cell, decimal) for cell in columns[name]]
    if "replicate" in columns:  # pandas writes 1 as 1.0 in a column with missing values
        columns["replicate"] = [re.sub(r"^(\d+)\.0+$", r"\1", cell) for cell in columns["replicate"]]
    rows = []
    for line_number, cells in zip(table_rows.line_numbers, zip(*columns.values(), strict=True), strict=True):
        if any(cells):
            rows.append((int(line_number), dict(zip(columns, cells, strict=True))))
    return names, rows


def _normalize_number(cell: str, decimal: str) -> str:
    """Return `cell` as a Python float literal, or unchanged if it is not a number."""
    value = parse_number(cell, decimal)
    return cell if math.isnan(value) else repr(value)


def _open_sheet(source: Any, on_warning: WarningCallback | None) -> TableReader:
    """Return a reader for the first table in `source` that has the columns of a sample sheet."""
    if is_path(source):
        tables = _open_file_tables(source, on_warning)
    elif hasattr(source, "columns"):
        tables = [make_frame_reader(source, "the sheet", on_warning)]
    else:
        raise TagclearError(t"the sheet must be a path or a {DATA_FRAME}; got a {type(source).__name__}")
    sheets = [table for table in tables if detect_sheet_format(table.layout.keys)]
    if not sheets:
        layout = tables[0].layout
        first_row = layout.names if layout.header_line else layout.sample_rows[0]
        raise TagclearError(
            t"{tables[0].label} has no header with the columns sample, mark and reads; its first row has "
            t"{format_examples(first_row, 10)}"
        )
    sheet, *ignored_sheets = sheets
    if ignored_sheets:
        ignored_labels = format_examples(table.label for table in ignored_sheets)
        sheet.emit_warning(t"{sheet.label} is read; these worksheets are ignored: {ignored_labels}.")
    return sheet


def find_column_errors(
    columns: list[str], recognized_columns: Collection[str] = REQUIRED_COLUMNS
) -> list[str]:
    """Return a message for each repeated one of `recognized_columns`, and each missing required column."""
    duplicate_messages = [
        f"the column {name} is given twice" for name in recognized_columns if columns.count(name) > 1
    ]
    missing_messages = [f"there is no column {name}" for name in REQUIRED_COLUMNS if name not in columns]
    return duplicate_messages + missing_messages


def resolve_cell_paths(cell: str, sheet_directory: Path) -> list[tuple[str, Path]]:
    """Return each semicolon-separated file name in `cell`, with its path resolved against `sheet_directory`.

    `cell` is not split if it is the name of an existing file.
    """

    def resolve_path(name: str) -> Path:
        return (sheet_directory / expand_path(name.strip().replace("\\", "/"))).resolve()

    is_single_file = os.path.isfile(resolve_path(cell))  # noqa: PTH113
    names = [cell] if is_single_file else filter(str.strip, cell.split(";"))
    return [(name.strip(), resolve_path(name)) for name in names]


def _check_size(path: Any, byte_count: int) -> None:
    if byte_count > MAX_SHEET_BYTES:
        raise TagclearError(f"{path} exceeds a sheet's limit of {MAX_SHEET_BYTES:,} bytes, uncompressed")


def _open_file_tables(path: Any, on_warning: WarningCallback | None) -> list[TableReader]:
    """Return a reader for the text file `path`, or for each visible worksheet with rows if it is xlsx."""
    data = b""
    with open_file(path) as stream:
        for block in stream.blocks:
            data += block
            _check_size(path, len(data))
    try:
        texts = dict(_read_worksheets(path, data)) if data.startswith(_ZIP_MAGIC) else {str(path): data}
    except TagclearError:
        raise
    except Exception as error:  # openpyxl raises many exception types for a corrupt file
        raise TagclearError(f"cannot read {path} as xlsx: {error}") from None
    if not texts:
        raise TagclearError(f"{path} has no visible worksheet with a header and rows")
    return [
        make_text_reader(Stream.from_blocks(label, iter([text])), on_warning, _HEADER_NAMES)
        for label, text in texts.items()
    ]


def _read_worksheets(path: Any, data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the label and the TSV text of each visible worksheet in the xlsx `data` that holds a table."""
    from openpyxl import load_workbook

    members = ZipFile(io.BytesIO(data)).infolist()
    _check_size(path, sum(member.file_size for member in members if "media/" not in member.filename))
    value_book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    formula_book = load_workbook(io.BytesIO(data), read_only=True, data_only=False)
    for value_sheet, formula_sheet in zip(value_book.worksheets, formula_book.worksheets, strict=True):
        if value_sheet.sheet_state != "visible":
            continue
        text = _convert_worksheet(path, value_sheet, formula_sheet)
        if text is not None:
            yield f"{path} ({value_sheet.title})", text


def _convert_worksheet(path: Any, value_sheet: Any, formula_sheet: Any) -> bytes | None:
    """Return `value_sheet` as TSV, or None unless at least two rows have two or more non-empty cells."""
    value_sheet.reset_dimensions()
    formula_sheet.reset_dimensions()
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t")
    table_row_count = 0
    for value_row, formula_row in zip(value_sheet.rows, formula_sheet.rows, strict=True):
        for cell, formula in zip(value_row, formula_row, strict=True):
            if formula.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise TagclearError(
                    f"{path}: the formula in {value_sheet.title}!{formula.coordinate} has no saved value. "
                    "Open the workbook in a spreadsheet program, and save it"
                )
        cells = ["" if cell.value is None else str(cell.value).replace("\n", " ") for cell in value_row]
        writer.writerow([*cells, ""])
        if sum(map(bool, cells)) > 1:
            table_row_count += 1
        _check_size(path, text.tell())
    return text.getvalue().encode() if table_row_count > 1 else None
