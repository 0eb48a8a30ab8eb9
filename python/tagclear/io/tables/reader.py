"""Parses selected columns of an open table, as text or as validated numbers."""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tagclear.core.strings import to_string_array
from tagclear.io.lines import count_lines
from tagclear.io.tables.delimited import COMMENT_LINE, HASH_PREFIXED_NAME, make_csv_reader, split_line
from tagclear.io.tables.layout import TableLayout
from tagclear.io.tables.numbers import infer_decimal_format, is_numeric, parse_number
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import Message, Text
from tagclear.runtime.parallel import map_in_threads

WarningCallback = Callable[[str], None]  # receives each warning, such as a report of skipped rows

INVALID_UTF8_MESSAGE = "this is not UTF-8 text. Save the table as UTF-8"
REPLACEMENT_CHARACTER = "\ufffd"  # the result of decoding invalid UTF-8
MAX_LISTED_COLUMNS = 30  # bounds the length of an error message

_MAX_QUOTED_CHARACTERS = 100  # bounds the input text that an error message quotes
_POOL_RELEASE_BYTES = 200 << 20  # for a larger result, Arrow's memory pool is trimmed after each column
_SUMMARY_ROW_NAMES = ("total", "totals", "sum", "grand total", "mean", "average")


class TableRows(NamedTuple):
    """Parsed rows. `text` and `numbers` hold one array per column, and `line_numbers` one entry per row."""

    text: list[pa.Array]
    numbers: Any
    line_numbers: Any


@dataclass
class TableReader:
    """A single-pass reader. Select columns with `layout`, set the validation flags, then read once."""

    label: str  # names the table in messages
    layout: TableLayout
    body: Any  # an iterator of (first line number, block of lines), or a list of a DataFrame's columns
    on_warning: WarningCallback
    row_unit: str = "line"  # what a row is called in messages
    selected_columns: Sequence[int] = ()  # from the suffix of FILE:COLUMN
    allows_short_rows: bool = False
    allows_negative: bool = False
    requires_integers: bool = False
    named_values: dict[str, float] = field(default_factory=dict)  # lower-case words that denote numbers

    def emit_warning(self, text: Text) -> None:
        self.on_warning(Message(text))

    def make_parse_error(self, line_number: int, problem: str) -> TagclearError:
        """Return an error that reports `problem` at `line_number` of this table."""
        return TagclearError(t"{self.label}, {self.row_unit} {line_number}: {problem}")

    def validate_rows(self, rows: TableRows, is_invalid: np.ndarray, problem: str) -> None:
        """Raise TagclearError with `problem` for the first of `rows` at which `is_invalid` is True."""
        if is_invalid.any():
            raise self.make_parse_error(rows.line_numbers[is_invalid.argmax()], problem)

    def get_column_name(self, column: int) -> str:
        """Return the header of `column`, or its 1-based number, as in "column 3", if it is unnamed."""
        return self.layout.names[column] or f"column {column + 1}"

    def make_ambiguous_column_error(self, columns: Sequence[int], role: str) -> TagclearError:
        """Return an error that asks the user which of `columns` holds `role`."""
        names = [self.layout.names[column] or str(column + 1) for column in columns]
        if self.row_unit == "row":
            advice = t"Pass only that column"
        else:
            advice = t"Name one, as in {self.label}:{names[-1]}"
        return TagclearError(
            t"{self.label} has several columns that could be {role}: "
            t"{format_examples(names, MAX_LISTED_COLUMNS)}. {advice}"
        )

    def read_columns(
        self, text_columns: Sequence[int], numeric_columns: Sequence[int] = (), threads: int = 1
    ) -> TableRows:
        """Return all rows: `text_columns` as strings, and `numeric_columns` as a (column, row) array.

        The parsed blocks are released one column at a time, so that the values are never stored twice.
        """
        blocks = list(self.iter_blocks(text_columns, numeric_columns, threads))
        if not blocks:
            raise TagclearError(t"{self.label} is empty: it has a header but no rows")
        strings = [
            to_string_array(pa.chunked_array([block.text.pop(0) for block in blocks])) for _ in text_columns
        ]
        if numeric_columns:
            self._reject_summary_row(strings)
        row_count = sum(len(block.line_numbers) for block in blocks)
        values = np.empty((len(numeric_columns), row_count))
        for column_values in values:
            np.concatenate([block.numbers.pop(0) for block in blocks], out=column_values)
            if values.nbytes > _POOL_RELEASE_BYTES:
                pa.default_memory_pool().release_unused()
        return TableRows(strings, values, np.concatenate([block.line_numbers for block in blocks]))

    def _reject_summary_row(self, strings: list[pa.Array]) -> None:
        """Raise TagclearError if one of the first two columns in `strings` ends in a name such as Total."""
        last_cells = [str(cells[-1]) for cells in strings[:2]]
        summary_names = [cell for cell in last_cells if cell.casefold() in _SUMMARY_ROW_NAMES]
        if summary_names:
            raise TagclearError(t"{self.label} ends with a row named {summary_names[0]}; remove it")

    def iter_blocks(
        self, text_columns: Sequence[int], numeric_columns: Sequence[int], threads: int = 1
    ) -> Iterator[TableRows]:
        """Yield `text_columns` and `numeric_columns` for each non-empty block of rows, in order."""
        if isinstance(self.body, list):
            yield self._convert_frame(text_columns, numeric_columns)
            return
        commented_rows: list[int] = []
        sample_cells = self._iter_sample_cells(numeric_columns)
        decimal = infer_decimal_format(sample_cells, self.layout.separator, self.requires_integers).separator

        def parse_block(numbered_block: tuple[int, bytes]) -> TableRows:
            first_line, block = numbered_block
            if numeric_columns and not _has_hash_comment(block):
                line_count = count_lines(np.frombuffer(block, np.uint8))
                line_numbers = np.arange(first_line, first_line + line_count, dtype=np.int32)
                rows = self._parse_with_arrow(block, line_numbers, text_columns, numeric_columns, decimal)
                if rows is not None:
                    return rows
            lines = self._select_data_lines(block, first_line, commented_rows)
            return self._parse_lines(lines, text_columns, numeric_columns, decimal)

        for rows in map_in_threads(parse_block, self.body, threads, extra_buffer_size=2):
            if len(rows.line_numbers):
                yield rows
        if commented_rows:
            self.emit_warning(
                t"{self.label}: rows that start with # are skipped, "
                t"on line {format_examples(sorted(commented_rows))}."
            )

    def _iter_sample_cells(self, columns: Sequence[int]) -> Iterator[str]:
        return chain.from_iterable(map(self.layout.get_cells, columns))

    def _select_data_lines(self, block: bytes, first_line: int, commented_rows: list[int]) -> dict[int, str]:
        """Return the data lines of `block` by line number. Appends commented-out rows to `commented_rows`."""
        data_lines = {}
        for line_number, line in enumerate(block.decode("utf-8", "replace").split("\n"), first_line):
            if not COMMENT_LINE.match(line):
                data_lines[line_number] = line + "\n"
                continue
            cells = split_line(line, self.layout.separator) if "#" in line else []
            if len(cells) < len(self.layout.columns):
                continue
            if self._has_hash_prefixed_name(line, cells):
                data_lines[line_number] = line + "\n"
            elif self._is_commented_row(cells):
                commented_rows.append(line_number)
        return data_lines

    def _has_hash_prefixed_name(self, line: str, cells: list[str]) -> bool:
        """Return True if `line` starts with a name such as #12 or "#a" that is not a chromosome."""
        if not HASH_PREFIXED_NAME.match(line):
            return False
        return all(cells[1:2]) and self.layout.coordinate_columns[:1] != [0]

    def _is_commented_row(self, cells: list[str]) -> bool:
        """Return True if the `cells` of a comment line have no text where the first data row has numbers."""
        cell_pairs = zip(cells[1:], self.layout.sample_rows[0][1:], strict=False)
        return any(cells[1:]) and all(
            not cell or is_numeric(cell) or not is_numeric(sample_cell) for cell, sample_cell in cell_pairs
        )

    def _parse_lines(
        self, lines: dict[int, str], text_columns: Sequence[int], numeric_columns: Sequence[int], decimal: str
    ) -> TableRows:
        """Return the parsed data `lines`, using Arrow if possible and the slower csv module otherwise."""
        content = "".join(lines.values())
        if REPLACEMENT_CHARACTER not in content:
            line_numbers = np.fromiter(lines, np.int32)
            rows = self._parse_with_arrow(
                content.encode(), line_numbers, text_columns, numeric_columns, decimal
            )
            if rows is not None:
                return rows
        return self._parse_with_csv(lines, text_columns, numeric_columns)

    def _parse_with_arrow(
        self,
        block: bytes,
        line_numbers: np.ndarray,
        text_columns: Sequence[int],
        numeric_columns: Sequence[int],
        decimal: str,
    ) -> TableRows | None:
        """Return the rows of `block`, or None unless each line is a complete row with valid numbers."""
        separator = self.layout.separator
        if b'"' in block and f'{separator} "'.encode() in block:  # Arrow does not unquote after a space
            return None
        column_types = {str(column): pa.large_string() for column in text_columns}
        column_types |= {str(column): pa.float64() for column in numeric_columns}
        column_names = list(map(str, range(len(self.layout.names))))
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(
                    column_names=column_names, use_threads=False, block_size=len(block) + 1
                ),
                arrow_csv.ParseOptions(delimiter=separator),
                arrow_csv.ConvertOptions(
                    column_types=column_types,
                    include_columns=list(column_types),
                    null_values=[],
                    decimal_point=decimal,
                ),
            ).combine_chunks()
            if len(table) == 0 or len(table) != len(line_numbers):
                return None
            # from_dlpack is used because to_numpy would import pandas.
            values = [
                self._fill_nan(np.from_dlpack(table[str(column)].chunk(0))) for column in numeric_columns
            ]
            if not all(self._is_valid_value(column_values).all() for column_values in values):
                return None
            strings = [pc.utf8_trim_whitespace(table[str(column)].chunk(0)) for column in text_columns]
        except pa.ArrowInvalid:
            return None
        return TableRows(strings, values, line_numbers)

    def _parse_with_csv(
        self, lines: dict[int, str], text_columns: Sequence[int], numeric_columns: Sequence[int]
    ) -> TableRows:
        """Return the parsed `lines`. Accepts irregular rows, and reports the line number of an error."""
        records = self._read_records(lines, text_columns)

        def extract_column(column: int) -> list[str]:
            return [record[column] for record in records.values()]

        numeric_cells = {column: extract_column(column) for column in numeric_columns}
        values = self.parse_numbers(numeric_cells, list(records), row_ids=extract_column(0))
        strings = [to_string_array(extract_column(column)) for column in text_columns]
        return TableRows(strings, values, np.fromiter(records, np.int32))

    def _read_records(self, lines: dict[int, str], text_columns: Sequence[int]) -> dict[int, list[str]]:
        """Return the stripped and padded cells of each record in `lines`, by the number of its first line."""
        width = len(self.layout.names)
        min_width = self.layout.columns[-1] + 1
        csv_reader = make_csv_reader(lines.values(), self.layout.separator)
        line_numbers = list(lines)
        consumed_count = 0
        records: dict[int, list[str]] = {}
        try:
            for record in csv_reader:
                line_number = line_numbers[consumed_count]
                is_multiline = csv_reader.line_num > consumed_count + 1
                consumed_count = csv_reader.line_num
                if is_multiline and self._has_unclosed_quote(record, min_width):
                    raise self.make_parse_error(
                        line_number,
                        "a quote is not closed, so its cell would include the next rows. Remove it",
                    )
                has_extra_cells = any(map(str.strip, record[width:]))
                if has_extra_cells or (len(record) < min_width and not self.allows_short_rows):
                    excerpt = lines[line_number][:_MAX_QUOTED_CHARACTERS].rstrip()
                    raise self.make_parse_error(
                        line_number, f"{len(record)} columns, where other rows have {min_width}: {excerpt!r}"
                    )
                cells = [cell.strip() for cell in record] + [""] * (width - len(record))
                if any(REPLACEMENT_CHARACTER in cells[column] for column in text_columns):
                    raise self.make_parse_error(line_number, INVALID_UTF8_MESSAGE)
                records[line_number] = cells
        except csv.Error as error:
            raise self.make_parse_error(
                line_numbers[consumed_count], f"cannot parse the row ({error}). Check for an unclosed quote"
            ) from None
        return records

    def _has_unclosed_quote(self, record: list[str], column_count: int) -> bool:
        """Return True if a multiline cell of `record` starts at a lone quote or contains a complete row."""
        separator = self.layout.separator
        return any(
            cell[0] in "\r\n" + separator or cell.count(separator) >= column_count - 1
            for cell in record
            if "\n" in cell
        )

    def _convert_frame(self, text_columns: Sequence[int], numeric_columns: Sequence[int]) -> TableRows:
        """Return `text_columns` and `numeric_columns` of a DataFrame, with 1-based row numbers."""
        row_ids = self.body[0].array
        row_numbers = np.arange(len(row_ids)) + 1
        values = []
        for column in numeric_columns:
            series = self.body[column]
            if series.dtype.kind in "iufb":
                raw_values = series.to_numpy(float, na_value=np.nan)
                column_values = self._fill_nan(raw_values)
                self._validate_values(column, column_values, raw_values, row_numbers, row_ids)
                values.append(column_values)
            else:
                values += self.parse_numbers(
                    {column: format_series(series).to_pylist()}, row_numbers, row_ids
                )
        strings = [format_series(self.body[column]) for column in text_columns]
        return TableRows(strings, values, row_numbers)

    def infer_decimal_separator(self, cells: Collection[str]) -> str:
        """Return the decimal separator of `cells`. Raise TagclearError if it is ambiguous."""
        decimal, ambiguous_cell = infer_decimal_format(cells, self.layout.separator, self.requires_integers)
        if ambiguous_cell:
            raise TagclearError(
                t"{self.label}: {ambiguous_cell} could have decimals or thousands. Save the table with no "
                t"thousands separators, and with decimal points and commas or tabs between its columns"
            )
        return decimal

    def parse_numbers(
        self, columns: dict[int, list[str]], line_numbers: Any, row_ids: Any
    ) -> list[np.ndarray]:
        """Return a validated float array for each entry of `columns`, which maps column indices to cells.

        `line_numbers` and `row_ids` identify the rows in error messages.
        """
        unique_cells = dict.fromkeys(chain(self._iter_sample_cells(list(columns)), *columns.values()))
        decimal = self.infer_decimal_separator(unique_cells)
        values_by_cell = {
            cell: self.named_values.get(cell.casefold(), parse_number(cell, decimal)) for cell in unique_cells
        }
        arrays = []
        for column, cells in columns.items():
            values = np.array([values_by_cell[cell] for cell in cells], float)
            self._validate_values(column, values, cells, line_numbers, row_ids)
            arrays.append(values)
        return arrays

    def _fill_nan(self, values: np.ndarray) -> np.ndarray:
        """Return `values` with NaN replaced by its entry in `named_values`, if there is one."""
        if "nan" not in self.named_values:
            return values
        return np.where(np.isnan(values), self.named_values["nan"], values)

    def _is_valid_value(self, values: np.ndarray) -> np.ndarray:
        is_valid = np.isfinite(values)
        if not self.allows_negative:
            is_valid &= values >= 0
        if self.requires_integers:
            is_valid &= values == np.floor(values)
        return is_valid

    def _validate_values(
        self, column: int, values: np.ndarray, cells: Any, line_numbers: Any, row_ids: Any
    ) -> None:
        """Raise TagclearError for the first invalid entry of `values`, quoting the original from `cells`."""
        is_valid = self._is_valid_value(values)
        if is_valid.all():
            return
        row = int(is_valid.argmin())
        requirement = "integers" if self.requires_integers else "numbers"
        if not self.allows_negative:
            requirement += " of at least 0"
        problem = (
            f"{self.get_column_name(column)} is {_format_invalid_cell(cells[row])}; "
            f"values must be {requirement}; see {str(row_ids[row])[:_MAX_QUOTED_CHARACTERS]}"
        )
        if values[row] < 0 and not self.requires_integers:
            problem += ". For a log ratio, use the fold change"
        raise self.make_parse_error(line_numbers[row], problem)


def _has_hash_comment(block: bytes) -> bool:
    return b"#" in block and re.search(rb'(?m)^[ "]*#', block) is not None


def _format_invalid_cell(cell: str | float) -> str:
    if not isinstance(cell, str):
        return str(cell)
    return repr(cell[:_MAX_QUOTED_CHARACTERS]) if cell else "empty"


def format_series(series: Any) -> pa.Array:
    """Return the pandas `series` as stripped strings, with an empty string for each missing value."""
    if series.dtype == object or series.dtype.kind == "b":
        series = series.astype(str).where(series.notna(), "")
    try:
        return pc.utf8_trim_whitespace(to_string_array(series).fill_null(""))
    except pa.ArrowException:  # intervals, or categories of mixed types
        return format_series(series.astype(object))
