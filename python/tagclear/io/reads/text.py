"""Parses a text file of reads into blocks of columns.

It uses its own tokenizer, because Arrow's parser takes 1.6 times as long on tens of millions of rows.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tagclear.core.limits import MAX_COORDINATE, MAX_LINE_BYTES
from tagclear.io.lines import LINE_TOO_LONG_MESSAGE, count_lines, read_line_blocks
from tagclear.io.reads.tokenize import NUMBER, SKIP, tokenize_block
from tagclear.io.stream import Stream
from tagclear.io.tables.columns import find_coordinate_columns
from tagclear.io.tables.delimited import COMMENT_LINE
from tagclear.io.tables.layout import TableLayout, find_layout
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.parallel import map_in_threads

SAMPLE_ROWS = 20_000  # the rows from which the meaning of the columns is inferred
LAYOUT_SAMPLE_ROWS = 200  # the rows from which the separator and the header are inferred
COORDINATE_COLUMN_COUNT = 3  # chrom, start and end

_BED6_COLUMN_COUNT = 6
_MAX_COMMENT_LINES = 100  # bounds the comment lines that are kept for format detection
_MAX_QUOTED_CHARACTERS = 100  # of a line in an error message


def format_coordinate_error(column: int) -> str:
    """Return the message for an invalid coordinate in the 0-based `column`."""
    return f"column {column + 1} must be a whole number, at most the limit of {MAX_COORDINATE:,}"


def _split_fields(line: str, separator: str) -> list[str]:
    """Return the unquoted fields of `line`. A line without `separator` is split at whitespace."""
    if separator == " " or separator not in line:
        return line.replace('"', "").split()
    fields = line.rstrip(separator + " \r").split(separator)
    if " " in line or '"' in line:
        return [field.strip(' "') for field in fields]
    return fields


@dataclass
class ColumnBlock:
    """The parsed columns of one block of rows.

    Each of `columns` holds int64 coordinates, float64 numbers, or spans into the uint8 array `text`.
    `make_row_error(row, problem)` returns an error that quotes the row and gives its line number.
    """

    text: np.ndarray
    columns: list[np.ndarray]
    make_row_error: Callable[[int, str], TagclearError]

    def __len__(self) -> int:
        return len(self.columns[0])

    def validate_rows(self, is_invalid: np.ndarray, problem: str) -> None:
        """Raise TagclearError with `problem` for the first row in which `is_invalid` is True."""
        if is_invalid.any():
            raise self.make_row_error(int(is_invalid.argmax()), problem)

    def validate_intervals(self, start: np.ndarray, end: np.ndarray) -> None:
        """Raise TagclearError unless 0 <= `start` <= `end` in every row."""
        self.validate_rows(start < 0, "the start is negative")
        self.validate_rows(end < start, "the end is before the start")


class ReadTable(ABC):
    """A table of BED-like intervals, in a text file or a DataFrame.

    Attributes
    ----------
    sample_rows : list of list of str
        The fields of the first rows, from which the meaning of the columns is inferred.
    column_count : int
        The number of columns.
    column_names : list of str
        The normalized names in the header, if there is one.
    comment_lines : list of str
        The first comment, track and browser lines.
    coordinate_columns : tuple of int
        The indices of the chrom, start and end columns.
    is_one_based : bool
        Whether the start column is 1-based.
    has_interleaved_mates : bool
        Whether rows alternate between six and seven columns, which identifies consecutive rows as mates.
    """

    stream: Stream
    sample_rows: list[list[str]]
    column_count: int
    column_names: list[str]
    comment_lines: list[str]
    coordinate_columns: tuple[int, ...]
    is_one_based: bool
    has_interleaved_mates = False

    def apply_header(self, layout: TableLayout) -> None:
        """Set the column names and the coordinate columns: those that `layout` names, or the first three."""
        named_columns = find_coordinate_columns(layout.keys)
        self.column_names = layout.keys
        self.coordinate_columns = tuple(named_columns or range(COORDINATE_COLUMN_COUNT))
        self.is_one_based = bool(named_columns) and layout.is_one_based

    @abstractmethod
    def parse_blocks[Value](
        self, column_types: Sequence[int], convert: Callable[[ColumnBlock], Value], threads: int = 1
    ) -> Iterator[Value]:
        """Yield `convert(block)` for each block in order, with its leading columns parsed as `column_types`.

        Both parsing and `convert` run in `threads` threads.
        """


class TextReadTable(ReadTable):
    """A table of reads in a text stream. The constructor reads the first rows to infer the layout."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._unread_blocks = read_line_blocks(stream)
        self._sampled_blocks: list[tuple[int, bytes]] = []
        lines, comments = self._read_first_lines()
        self.comment_lines = list(comments.values())

        layout = _infer_text_layout(lines, comments)
        lines = {number: line for number, line in lines.items() if number > layout.header_line}
        if not lines:
            raise TagclearError(f"{stream.label} is empty: it has a header but no rows")
        self.separator = layout.separator
        self._first_data_line = min(lines)
        self.apply_header(layout)
        self._set_sample_rows([_split_fields(line, self.separator) for line in lines.values()])
        if self.column_count <= max(self.coordinate_columns):
            quoted_line = lines[self._first_data_line][:_MAX_QUOTED_CHARACTERS]
            raise stream.make_parse_error(
                self._first_data_line, f"expected at least {COORDINATE_COLUMN_COUNT} columns: {quoted_line!r}"
            )

    def _read_first_lines(self) -> tuple[dict[int, str], dict[int, str]]:
        """Return the first `SAMPLE_ROWS` non-comment lines and the first comment lines, by line number."""
        lines: dict[int, str] = {}
        comments: dict[int, str] = {}
        for first_line_number, block in self._unread_blocks:
            if b"\0" in block:
                raise self.stream.make_binary_file_error()
            block_lines = block.decode("utf-8-sig", "replace").split("\n")
            for number, line in enumerate(block_lines, first_line_number):
                if not COMMENT_LINE.match(line):
                    lines[number] = line
                    if len(lines) == SAMPLE_ROWS:
                        break
                elif len(comments) < _MAX_COMMENT_LINES:
                    comments[number] = line
            if lines:
                self._sampled_blocks.append((first_line_number, block))
            if len(lines) >= SAMPLE_ROWS:
                break
        if not lines:
            raise TagclearError(f"{self.stream.label} is empty: it has no rows")
        return lines, comments

    def _set_sample_rows(self, rows: list[list[str]]) -> None:
        """Infer the number of columns from `rows`, and keep the rows that have that many as the sample."""
        field_counts = list(map(len, rows))
        self.has_interleaved_mates = (
            len(rows) > 1
            and set(field_counts[::2]) == {_BED6_COLUMN_COUNT}
            and set(field_counts[1::2]) == {_BED6_COLUMN_COUNT + 1}
        )
        if self.has_interleaved_mates:
            self.column_count = _BED6_COLUMN_COUNT
        else:
            self.column_count = Counter(field_counts).most_common(1)[0][0]
        self.sample_rows = [row for row in rows if len(row) == self.column_count]
        self.column_names = self.column_names[: self.column_count]

    def parse_blocks[Value](
        self, column_types: Sequence[int], convert: Callable[[ColumnBlock], Value], threads: int = 1
    ) -> Iterator[Value]:
        def process_block(numbered_block: tuple[int, bytes]) -> Value:
            first_line_number, block = numbered_block
            return convert(self._parse_block(first_line_number, block, column_types))

        return map_in_threads(
            process_block, chain(self._sampled_blocks, self._unread_blocks), threads, extra_buffer_size=2
        )

    def _parse_block(self, first_line_number: int, block: bytes, column_types: Sequence[int]) -> ColumnBlock:
        """Return the data lines of `block`, with their leading columns parsed as `column_types`."""
        header_line_count = self._first_data_line - first_line_number
        if header_line_count > 0:
            block = b"".join(block.split(b"\n", header_line_count)[header_line_count:])
            first_line_number = self._first_data_line
        text = np.frombuffer(block, np.uint8)
        all_types = np.full(self.column_count, SKIP, np.int64)
        all_types[: len(column_types)] = column_types
        max_row_count = min(count_lines(text), len(text) // self.column_count + 1)
        tokens = np.empty((self.column_count + 1, max_row_count), np.int64)
        row_count, error_offset, error_column = tokenize_block(
            text, ord(self.separator), all_types, self.has_interleaved_mates, tokens
        )
        if error_offset >= 0:
            invalid_line = block[error_offset : block.index(b"\n", error_offset)]
            line_number = first_line_number + count_lines(text[:error_offset])
            raise self.stream.make_parse_error(
                line_number, self._describe_invalid_line(invalid_line, error_column)
            )

        columns = [
            tokens[index, :row_count].view(np.float64 if column_type == NUMBER else np.int64)
            for index, column_type in enumerate(column_types)
        ]
        if self.is_one_based and len(columns) >= COORDINATE_COLUMN_COUNT:
            columns[self.coordinate_columns[1]] -= 1

        def make_row_error(row: int, problem: str) -> TagclearError:
            offset = tokens[-1, row]
            line = block[offset : offset + _MAX_QUOTED_CHARACTERS].decode("utf-8", "replace").splitlines()[0]
            return self.stream.make_parse_error(
                first_line_number + count_lines(text[:offset]), f"{problem}: {line!r}"
            )

        return ColumnBlock(text, columns, make_row_error)

    def _describe_invalid_line(self, raw_line: bytes, column: int) -> str:
        """Return why the tokenizer rejected `raw_line`. `column` is its invalid coordinate column, or -1."""
        if len(raw_line) > MAX_LINE_BYTES:
            return LINE_TOO_LONG_MESSAGE
        line = raw_line.decode("utf-8", "replace").rstrip("\r")
        quoted_line = repr(line[:_MAX_QUOTED_CHARACTERS])
        if column >= 0:
            return f"{format_coordinate_error(column)}: {quoted_line}"
        field_count = len(_split_fields(line, self.separator))
        hint = "Are two rows fused?" if field_count > self.column_count else "Is the file truncated?"
        return f"{field_count} columns, where other rows have {self.column_count}: {quoted_line}. {hint}"


def _infer_text_layout(lines: dict[int, str], comments: dict[int, str]) -> TableLayout:
    """Return the separator and header of a file, given its first `lines` and `comments` by line number."""
    last_line_number = list(lines)[:LAYOUT_SAMPLE_ROWS][-1]
    all_lines = comments | lines
    return find_layout([all_lines.get(number, "").rstrip("\r") for number in range(1, last_line_number + 1)])
