"""Opens a file or a DataFrame as a table: detects its layout and resolves a FILE:COLUMN selection."""

import codecs
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from tagclear.io.lines import read_line_blocks
from tagclear.io.stream import Stream, open_source
from tagclear.io.tables.columns import normalize_column_name
from tagclear.io.tables.delimited import COMMENT_LINE, split_line
from tagclear.io.tables.layout import TableLayout, find_layout
from tagclear.io.tables.reader import (
    INVALID_UTF8_MESSAGE,
    MAX_LISTED_COLUMNS,
    REPLACEMENT_CHARACTER,
    TableReader,
    WarningCallback,
    format_series,
)
from tagclear.runtime.errors import TagclearError, format_examples, split_commas
from tagclear.runtime.progress import Reporter
from tagclear.runtime.sources import Source, describe_source, split_column

_SAMPLE_ROW_COUNT = 200  # the number of rows from which the layout is inferred
_MAX_LEADING_LINES = 1_000_000  # bounds the memory spent on comments before the sample is complete
_MAX_UNREPORTED_FULL_LINES = 2  # the header and one title may fill every column without a warning
_DEEPTOOLS_FIRST_COLUMN = "#'chr'"
_DEEPTOOLS_NAMED_VALUES = {"nan": 0.0}  # deepTools writes nan for a region without coverage


@contextmanager
def open_table(
    source: Source,
    on_warning: WarningCallback | None = None,
    label: str = "",
    allow_column_suffix: bool = False,
) -> Iterator[TableReader]:
    """Yield a reader for `source`, which is a path, a DataFrame or a BedTool.

    `label` names a DataFrame in messages. If `allow_column_suffix` is True, a path may have the form
    FILE:COLUMN. `on_warning` receives the warnings, which by default are issued immediately.
    """
    if hasattr(source, "columns"):
        yield make_frame_reader(source, label or describe_source(source), on_warning)
        return
    selection = ""
    if allow_column_suffix:
        source, selection = split_column(source)
    with open_source(source) as stream:
        expected_names = [name for name in split_commas(selection) if not name.isdigit()]
        table = make_text_reader(stream, on_warning, expected_names)
        table.selected_columns = _resolve_selection(table, selection)
        yield table


def _resolve_selection(table: TableReader, selection: str) -> list[int]:
    """Return the indices of the columns in `selection`: comma-separated names or 1-based numbers."""
    layout = table.layout
    indices = {str(column + 1): column for column in layout.columns}
    for names in (layout.keys, layout.names):
        indices |= {name: column for column, name in enumerate(names) if names.count(name) == 1}
    if selection and selection in indices:  # a column name may itself contain commas
        return [indices[selection]]
    selected_columns = []
    for name in split_commas(selection):
        index = indices.get(name, indices.get(normalize_column_name(name)))
        if index is None:
            available_names = [layout.names[column] or column + 1 for column in layout.columns]
            raise TagclearError(
                t"{table.label} has no unique column {name}; "
                t"it has {format_examples(available_names, MAX_LISTED_COLUMNS)}"
            )
        selected_columns.append(index)
    return selected_columns


def make_frame_reader(frame: Any, label: str, on_warning: WarningCallback | None = None) -> TableReader:
    """Return a reader for the DataFrame `frame`. Its index becomes the first column, unless it is a range."""
    import pandas as pd

    if frame.empty:
        raise TagclearError(t"{label} is empty")
    names = list(map(str, frame.columns))
    columns = [column for _, column in frame.items()]
    if not isinstance(frame.index, pd.RangeIndex):
        names.insert(0, str(frame.index.name or ""))
        columns.insert(0, pd.Series(frame.index.to_flat_index()))
    sample_columns = [format_series(column.iloc[:_SAMPLE_ROW_COUNT]).to_pylist() for column in columns]
    sample_rows = [list(row) for row in zip(*sample_columns, strict=True)]
    layout = TableLayout(names, sample_rows, header_line=1)
    table = TableReader(label, layout, columns, on_warning or Reporter().warn, row_unit="row")
    if _DEEPTOOLS_FIRST_COLUMN in names:
        table.named_values = _DEEPTOOLS_NAMED_VALUES
    return table


def make_text_reader(
    stream: Stream, on_warning: WarningCallback | None = None, expected_names: Collection[str] = ()
) -> TableReader:
    """Return a reader for the delimited text in `stream`. `expected_names` helps to locate the header."""
    if b"\0" in stream.head:
        raise stream.make_binary_file_error()
    blocks = _truncate_at_fasta(read_line_blocks(stream))
    lines, head = _read_leading_lines(blocks)
    layout = find_layout(lines, expected_names)
    if not layout.names:
        raise TagclearError(t"{stream.label} is empty: it has no rows")
    if not layout.sample_rows:
        raise TagclearError(t"{stream.label} is empty: it has a header but no rows")
    if REPLACEMENT_CHARACTER in "".join(layout.names):
        raise stream.make_parse_error(layout.header_line, INVALID_UTF8_MESSAGE)

    skipped_count = layout.first_line - 1
    first_block = head.removeprefix(codecs.BOM_UTF8).split(b"\n", skipped_count)[-1]
    body = chain([(layout.first_line, first_block)], blocks)
    table = TableReader(stream.label, layout, body, on_warning or Reporter().warn, stream.unit)
    if lines[layout.header_line - 1].startswith(_DEEPTOOLS_FIRST_COLUMN):
        table.named_values = _DEEPTOOLS_NAMED_VALUES
    if _has_ambiguous_titles(lines[:skipped_count], layout):
        first_used_line = layout.header_line or layout.first_line
        table.emit_warning(t"{stream.label}: the lines above line {first_used_line} are taken as titles.")
    return table


def _read_leading_lines(blocks: Iterator[tuple[int, bytes]]) -> tuple[list[str], bytes]:
    """Return the lines up to the end of the layout sample, and the bytes that were consumed from `blocks`."""
    consumed_blocks = []
    lines = []
    row_count = 0
    for _, block in blocks:
        consumed_blocks.append(block)
        for match in re.finditer(rb".*\n", block):
            line = match[0].decode("utf-8-sig", "replace").rstrip("\r\n")
            lines.append(line)
            if not COMMENT_LINE.match(line):
                row_count += 1
            if row_count == _SAMPLE_ROW_COUNT:
                break
        if row_count == _SAMPLE_ROW_COUNT or len(lines) > _MAX_LEADING_LINES:
            break
    return lines, b"".join(consumed_blocks)


def _has_ambiguous_titles(skipped_lines: list[str], layout: TableLayout) -> bool:
    """Return True if the `skipped_lines` above the data, including any header, may contain data rows."""
    content_lines = [line for line in skipped_lines if not COMMENT_LINE.match(line)]
    if content_lines and not layout.header_line:
        return True
    if layout.separator == " ":
        return False
    cell_counts = [sum(map(bool, split_line(line, layout.separator))) for line in content_lines]
    return cell_counts.count(len(layout.columns)) > _MAX_UNREPORTED_FULL_LINES


def _truncate_at_fasta(blocks: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Yield `blocks` up to the ##FASTA directive, after which a GFF3 file holds sequences."""
    for first_line, block in blocks:
        may_have_directive = b"#" in block and b"##FASTA" in block  # the one-byte search is the fastest
        directive = re.search(rb"(?m)^##FASTA", block) if may_have_directive else None
        if directive:
            yield first_line, block[: directive.start()]
            return
        yield first_line, block
