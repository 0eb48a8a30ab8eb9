"""Presents a DataFrame of reads as the same column blocks that a text file produces."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tagclear.core.limits import MAX_COORDINATE
from tagclear.core.names import SPAN_BITS
from tagclear.core.strings import get_string_buffers
from tagclear.io.reads.text import (
    COORDINATE_COLUMN_COUNT,
    LAYOUT_SAMPLE_ROWS,
    SAMPLE_ROWS,
    ColumnBlock,
    ReadTable,
    format_coordinate_error,
)
from tagclear.io.reads.tokenize import COORDINATE, NUMBER, TEXT
from tagclear.io.stream import Stream
from tagclear.io.tables.layout import TableLayout
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.parallel import map_in_threads

_ROWS_PER_BLOCK = 500_000  # bounds the memory that each thread uses


def _encode_text_column(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of the distinct values of `column`, and each row's span. A missing value is empty."""
    codes, values = pd.factorize(column)
    # A missing value has the code -1, which selects the appended empty string.
    text, offsets = get_string_buffers(pa.array([*map(str, values), ""], pa.large_string()))
    spans = offsets[:-1] << SPAN_BITS | np.diff(offsets)
    return text, spans[codes]


def _to_floats(column: pd.Series) -> np.ndarray:
    """Return `column` as float64, with NaN for each value that is not a number."""
    if column.dtype == "category":
        column = column.astype(object)
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


class FrameReadTable(ReadTable):
    """A table of reads in a DataFrame. `label` is its name in messages."""

    def __init__(self, frame: pd.DataFrame, label: str) -> None:
        self._frame = frame
        self.stream = Stream(label, b"", iter(()), unit="row")
        self.column_count = frame.shape[1]
        self.comment_lines = []
        if frame.empty:
            raise TagclearError(f"{label} is empty")
        if self.column_count < COORDINATE_COLUMN_COUNT:
            raise TagclearError(
                f"{label} has {self.column_count} columns; expected at least {COORDINATE_COLUMN_COUNT}"
            )
        sample_columns = [list(map(str, column.tolist())) for _, column in frame.iloc[:SAMPLE_ROWS].items()]
        self.sample_rows = list(map(list, zip(*sample_columns, strict=True)))
        header = list(map(str, frame.columns))
        self.apply_header(TableLayout(header, self.sample_rows[:LAYOUT_SAMPLE_ROWS], header_line=1))

    def parse_blocks[Value](
        self, column_types: Sequence[int], convert: Callable[[ColumnBlock], Value], threads: int = 1
    ) -> Iterator[Value]:
        def process_block(first_row: int) -> Value:
            return convert(self._parse_block(first_row, column_types))

        return map_in_threads(process_block, range(0, len(self._frame), _ROWS_PER_BLOCK), threads)

    def _parse_block(self, first_row: int, column_types: Sequence[int]) -> ColumnBlock:
        """Return the block of rows that starts at `first_row`, with its columns parsed as `column_types`."""
        frame = self._frame.iloc[first_row : first_row + _ROWS_PER_BLOCK]

        def make_row_error(row: int, problem: str) -> TagclearError:
            row_text = " ".join(map(str, frame.iloc[row]))
            return self.stream.make_parse_error(first_row + row + 1, f"{problem}: {row_text!r}")

        texts = []
        text_length = 0
        columns = []
        for index, column_type in enumerate(column_types):
            column: Any = frame.iloc[:, index]
            if column_type == TEXT:
                text, spans = _encode_text_column(column)
                column = spans + (text_length << SPAN_BITS)
                texts.append(text)
                text_length += len(text)
            elif column_type == NUMBER:
                column = _to_floats(column)
            elif column_type == COORDINATE:
                column = _to_floats(column)
                is_invalid = ~(np.abs(column) <= MAX_COORDINATE) | (column != np.floor(column))
                if is_invalid.any():
                    raise make_row_error(int(is_invalid.argmax()), format_coordinate_error(index))
                column = column.astype(np.int64)
                if self.is_one_based and index == self.coordinate_columns[1]:
                    column -= 1
            columns.append(column)
        texts.append(np.zeros(1, np.uint8))  # keeps the offset of a final empty span in bounds
        return ColumnBlock(np.concatenate(texts), columns, make_row_error)
