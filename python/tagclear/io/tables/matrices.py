"""Reads a region × mark table, and separates its mark columns from its ids and annotation."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagclear.core.marks import find_mark
from tagclear.core.matrix import Matrix, check_marks
from tagclear.core.strings import to_label_array
from tagclear.io.tables.columns import (
    ANNOTATION_COLUMNS,
    REGION_ID_COLUMNS,
    ROW_NAME_COLUMNS,
    find_column,
    find_coordinate_columns,
)
from tagclear.io.tables.layout import TableLayout
from tagclear.io.tables.numbers import is_missing
from tagclear.io.tables.reader import TableReader, TableRows, WarningCallback
from tagclear.io.tables.regions import ZERO_START_MESSAGE
from tagclear.io.tables.table import open_table
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import DATA_FRAME
from tagclear.runtime.sources import is_path

_EXPLICIT_ID_COLUMNS = ("id", "region")  # these names denote the ids at any column index
_MIN_INCREASING_ID_ROWS = 10  # fewer signal values could be increasing by chance


def read_matrix(
    source: Any,
    name: str,
    threads: int = 1,
    on_warning: WarningCallback | None = None,
    assume_all_marks: bool = False,
) -> Matrix:
    """Return the matrix in `source`, which is a path or a DataFrame. `name` labels a DataFrame in messages.

    If `assume_all_marks` is True, all columns after the first are marks regardless of their names, as in the
    tables that tagclear writes.
    """
    frame = None if is_path(source) else source
    if frame is not None and not hasattr(frame, "columns"):
        raise TagclearError(t"{name} must be a path or a {DATA_FRAME}; got a {type(source).__name__}")
    with open_table(source, on_warning, name) as table:
        layout = table.layout
        if not layout.header_line:
            raise table.make_parse_error(
                layout.first_line, f"no header above this row names its {len(layout.columns)} columns"
            )
        has_index_column = frame is not None and len(layout.names) > frame.shape[1]
        id_columns, mark_columns = _classify_columns(table, has_index_column, assume_all_marks)
        marks = _get_mark_names(table, mark_columns)
        text_columns = [column for column in layout.columns if column not in mark_columns]
        rows = table.read_columns(text_columns, mark_columns, threads)

    strings = dict(zip(text_columns, rows.text, strict=True))
    labels = {layout.names[column] or "region": to_label_array(strings[column]) for column in id_columns}
    is_one_based = len(id_columns) == 3 and layout.is_one_based
    if is_one_based:
        labels[layout.names[id_columns[1]]] = _convert_starts(table, rows, strings, id_columns)
    if frame is not None and not id_columns:
        labels = {str(frame.index.name or "region"): to_label_array(frame.index)}
    annotation_columns = _drop_row_numbers(layout, text_columns, id_columns)
    annotation = []
    if annotation_columns != id_columns or is_one_based:
        annotation = [(layout.names[column], strings[column]) for column in annotation_columns]
    matrix = Matrix(table.label, labels, marks, rows.numbers, frame, annotation)
    if matrix.has_duplicate_ids():
        return _drop_duplicate_rows(matrix, table, rows.line_numbers)
    return matrix


def _classify_columns(
    table: TableReader, has_index_column: bool, assume_all_marks: bool
) -> tuple[list[int], list[int]]:
    """Return the id columns and the mark columns. If `has_index_column`, column 0 is the row index."""
    layout = table.layout
    if assume_all_marks:
        return [0], [column for column in layout.columns if column != 0]
    index_columns = [0] if has_index_column else []
    id_columns = _find_id_columns(table) or index_columns
    mark_columns = [
        column
        for column in layout.columns
        if column not in id_columns + index_columns and _is_mark_column(layout, column)
    ]
    return id_columns, mark_columns


def _find_id_columns(table: TableReader) -> list[int]:
    """Return the three coordinate columns, or else one id column, or else an empty list."""
    layout = table.layout
    coordinate_columns = find_coordinate_columns(layout.keys)
    # featureCounts joins the coordinates of a gene's exons with semicolons, which makes them unusable as ids.
    if coordinate_columns and ";" not in "".join(layout.get_cells(coordinate_columns[1])):
        return coordinate_columns
    named_column = find_column(layout.keys, _EXPLICIT_ID_COLUMNS)
    if named_column is not None:
        return [named_column]
    column = layout.find_id_column(REGION_ID_COLUMNS)
    if not layout.is_numeric_column(column) or not _is_mark_column(layout, column):
        return [column]
    is_text_file = table.row_unit == "line"
    if is_text_file and _has_increasing_integers(layout, column) and not _has_known_mark_name(layout, column):
        table.emit_warning(
            t"{table.label}: {table.get_column_name(column)} increases in every row, so it is read as the "
            t"region ids. Rename the column to id."
        )
        return [column]
    return []


def _has_increasing_integers(layout: TableLayout, column: int) -> bool:
    cells = layout.get_cells(column)
    if len(cells) < _MIN_INCREASING_ID_ROWS or not all(map(str.isdecimal, cells)):
        return False
    return all(previous < current for previous, current in pairwise(map(int, cells)))


def _has_known_mark_name(layout: TableLayout, column: int) -> bool:
    return bool(find_mark(layout.names[column]).name_pattern)


def _is_mark_column(layout: TableLayout, column: int) -> bool:
    """Return True unless `column` is known annotation or mostly text.

    The test is permissive, so that a malformed numeric column causes an error instead of being ignored.
    """
    key = layout.keys[column]
    is_peak_statistic = find_coordinate_columns(layout.keys) and re.fullmatch("score|conc_.*", key)
    is_row_names = column == 0 and key in ROW_NAME_COLUMNS
    if key in ANNOTATION_COLUMNS or is_peak_statistic or is_row_names:
        return False
    cells = [cell for cell in layout.get_cells(column) if not is_missing(cell)]
    number_like_count = sum(bool(re.match(r"\W*\d[^:]*$", cell)) for cell in cells)
    return 2 * number_like_count >= len(cells) or _has_known_mark_name(layout, column)


def _get_mark_names(table: TableReader, mark_columns: list[int]) -> list[str]:
    """Return the names of `mark_columns`. Raise TagclearError if one is empty or duplicated."""
    marks = [table.layout.names[column] for column in mark_columns]
    if "" in marks:
        column = mark_columns[marks.index("")]
        raise table.make_parse_error(table.layout.header_line, f"column {column + 1} has no name")
    check_marks(marks, table.label)
    return marks


def _convert_starts(
    table: TableReader, rows: TableRows, strings: dict[int, pa.Array], coordinate_columns: list[int]
) -> pa.Array:
    """Return the 1-based start coordinates in `strings` as 0-based text."""
    chrom_column, start_column, _ = coordinate_columns
    table.requires_integers = True
    start_cells = {start_column: strings[start_column].to_pylist()}
    (starts,) = table.parse_numbers(start_cells, rows.line_numbers, row_ids=strings[chrom_column])
    table.validate_rows(rows, starts < 1, ZERO_START_MESSAGE)
    return to_label_array(starts.astype(np.int64) - 1)


def _drop_row_numbers(layout: TableLayout, columns: list[int], id_columns: list[int]) -> list[int]:
    """Return `columns` without column 0 if it is unnamed, numeric and not one of `id_columns`."""
    has_row_numbers = 0 not in id_columns and not layout.names[0] and layout.is_numeric_column(0)
    return [column for column in columns if column != 0] if has_row_numbers else columns


def _drop_duplicate_rows(matrix: Matrix, table: TableReader, line_numbers: np.ndarray) -> Matrix:
    """Return `matrix` without the rows that repeat an earlier row's id and values.

    Raises TagclearError if a duplicate id has different values, or occurs in a DataFrame.
    """
    first_rows = pc.index_in(matrix.ids, value_set=matrix.ids).to_numpy()
    is_duplicate = first_rows != np.arange(len(first_rows))
    if matrix.source_frame is not None:
        is_invalid = is_duplicate
    else:
        is_invalid = (matrix.values != matrix.values[:, first_rows]).any(axis=0)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise table.make_parse_error(line_numbers[row], f"duplicate id {matrix.ids[row].as_py()!r}")
    table.emit_warning(
        t"{table.label}: rows that duplicate an earlier row count once, "
        t"on line {format_examples(line_numbers[is_duplicate])}."
    )
    return replace(
        matrix,
        labels={name: column.filter(~is_duplicate) for name, column in matrix.labels.items()},
        annotation=[(name, column.filter(~is_duplicate)) for name, column in matrix.annotation],
        values=np.ascontiguousarray(matrix.values[:, ~is_duplicate]),
    )
