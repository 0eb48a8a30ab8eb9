"""The layout of a table: its separator, header, id column and coordinate columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from tagclear.io.tables.columns import (
    ROW_NAME_COLUMNS,
    find_column,
    find_coordinate_columns,
    normalize_column_name,
)
from tagclear.io.tables.delimited import COMMENT_LINE, HASH_PREFIXED_NAME, detect_separator
from tagclear.io.tables.header import TablePreview, count_filled_columns
from tagclear.io.tables.numbers import is_mostly_numeric, is_numeric, parse_number

# 0-based column indices in GFF and GTF.
GFF_CHROM = 0
GFF_FEATURE_TYPE = 2
GFF_START = 3
GFF_END = 4
GFF_STRAND = 6
GFF_ATTRIBUTES = 8

_ONE_BASED_ID_COLUMNS = ("geneid", "peakid", "interval_id")  # the first column of SAF, featureCounts, HOMER
_BIOMART_START_COLUMNS = ("start_position", "gene_start_bp")
_CHROMOSOME_NUMBER_LIMIT = 100  # a number with three digits is taken as a coordinate


@dataclass(frozen=True)
class TableLayout:
    """The structure of a table, inferred from its first rows. Lines are 1-based and columns 0-based."""

    names: list[str]  # one per column; empty for an unnamed column
    sample_rows: list[list[str]]  # the first data rows
    separator: str = "\t"  # a space denotes any run of spaces and tabs
    header_line: int = 0  # 0 if there is no header
    first_line: int = 1  # no data row precedes this line
    has_short_header: bool = False  # the header has no name for the row names, as R writes it

    @cached_property
    def keys(self) -> list[str]:
        """The normalized name of each column."""
        return list(map(normalize_column_name, self.names))

    @cached_property
    def columns(self) -> list[int]:
        """The column indices, without the empty columns that trailing separators produce."""
        return [column for column, name in enumerate(self.names) if name or any(self.get_cells(column))]

    def get_cells(self, column: int) -> list[str]:
        """Return the cells of `column` in the sample rows."""
        return [row[column] for row in self.sample_rows]

    def is_numeric_column(self, column: int) -> bool:
        """Return True if at least half of the non-missing sample cells of `column` are numbers."""
        return is_mostly_numeric(self.get_cells(column))

    @property
    def is_gff(self) -> bool:
        """True if the table is GFF or GTF."""
        return (
            len(self.names) > GFF_ATTRIBUTES
            and set(self.get_cells(GFF_STRAND)) <= set("+-.?")
            and not find_coordinate_columns(self.keys)
            and not self.is_numeric_column(GFF_FEATURE_TYPE)
            and self.is_numeric_column(GFF_START)
            and self.is_numeric_column(GFF_END)
        )

    @property
    def _has_row_names(self) -> bool:
        return bool(self.header_line) and self.keys[self.columns[0]] in ROW_NAME_COLUMNS

    @cached_property
    def coordinate_columns(self) -> list[int]:
        """The indices of chromosome, start and end, or an empty list if they cannot be determined.

        They are located by name, or else by their position in GFF, SAF or BED.
        """
        if named_columns := find_coordinate_columns(self.keys):
            return named_columns
        if self.is_gff:
            return [GFF_CHROM, GFF_START, GFF_END]
        if self._has_row_names or self._is_saf or self._has_numbers_before_text:
            candidates = self.columns[1:4]
        elif self._may_have_row_numbers:
            return []
        else:
            candidates = self.columns[:3]
        if len(candidates) == 3 and all(map(self.is_numeric_column, candidates[1:])):
            return candidates
        return []

    @property
    def _has_numbers_before_text(self) -> bool:
        """True if the first column is numeric and the second is not, as with row numbers and chromosomes."""
        return self.is_numeric_column(0) and not all(map(self.is_numeric_column, self.columns[1:2]))

    @property
    def _may_have_row_numbers(self) -> bool:
        """True if the first columns could be row number and chromosome, as well as chromosome and start."""
        if len(self.sample_rows) < 2 or len(self.names) < 4:
            return False
        first_number = 0 if self.sample_rows[0][0] == "0" else 1
        return all(
            row[0] == str(row_number)
            and 0 < parse_number(row[1]) < _CHROMOSOME_NUMBER_LIMIT
            and parse_number(row[2]) < parse_number(row[3])
            for row_number, row in enumerate(self.sample_rows, first_number)
        )

    @property
    def _is_saf(self) -> bool:
        """True if the values, regardless of any header, are an id, a chromosome, start, end and strand."""
        return len(self.names) > 4 and not self._has_row_names and all(map(_is_saf_row, self.sample_rows))

    @cached_property
    def is_one_based(self) -> bool:
        """True if the start coordinates are 1-based, according to a width column or else to the format."""
        if not find_coordinate_columns(self.keys):
            is_bed_with_numeric_chroms = all(
                row[0].isdigit() and len(row) > 4 and row[4].isdigit() for row in self.sample_rows
            )
            return self.is_gff or (self._is_saf and not is_bed_with_numeric_chroms)
        _, start, end = self.coordinate_columns
        width = find_column(self.keys, ("width", "length"))
        if width is not None:
            width_offsets = {
                parse_number(row[width]) - parse_number(row[end]) + parse_number(row[start])
                for row in self.sample_rows
            }
            if width_offsets in ({0}, {1}):
                return width_offsets == {1}
        return (
            self.keys[0] in _ONE_BASED_ID_COLUMNS
            or "(cmd" in self.names[0]  # HOMER
            or {"seqnames", "width"} <= set(self.keys)  # GRanges
            or self.keys[start] in _BIOMART_START_COLUMNS
        )

    def get_value_columns(self, id_column: int) -> list[int]:
        """Return the indices of all columns except the column `id_column` and any row names."""
        columns = self.columns[1:] if self._has_row_names else self.columns
        return [column for column in columns if column != id_column]

    def find_id_column(self, id_names: tuple[str, ...]) -> int:
        """Return the index of the id column, which is the first column by default.

        A column named by `id_names` takes precedence if the first is numeric or has duplicates. The second
        column takes precedence if the first holds row numbers and the second holds unique text.
        """
        first_column = self.columns[0]
        named_column = find_column(self.keys, id_names)
        is_first_usable = self.keys[first_column] in id_names or self._has_unique_text(first_column)
        if named_column is not None and not is_first_usable:
            return named_column
        has_row_numbers = self._has_row_names and all(map(str.isdigit, self.get_cells(first_column)))
        if has_row_numbers and len(self.columns) > 1 and self._has_unique_text(self.columns[1]):
            return self.columns[1]
        return first_column

    def _has_unique_text(self, column: int) -> bool:
        cells = self.get_cells(column)
        return not is_mostly_numeric(cells) and len(set(cells)) == len(cells)


def _is_saf_row(row: list[str]) -> bool:
    """Return True if `row` is consistent with SAF, and does not begin like a BED row."""
    region_id, chrom, start, end, strand = row[:5]
    if strand not in ("+", "-", ".", "0", "1") or not parse_number(start) <= parse_number(end):
        return False
    is_id_like_chrom = re.fullmatch(r"(?i)chr[^-]+|..?", region_id) is not None
    is_chrom_like_start = is_numeric(chrom) and (len(chrom) > 2 or is_id_like_chrom)
    return not is_chrom_like_start


def find_layout(lines: Sequence[str], expected_names: Collection[str] = ()) -> TableLayout:
    """Return the layout of a table that starts with `lines`.

    A row that contains two of the names in `expected_names`, or the only one, is taken as the header.
    """
    content_lines = [
        line_number
        for line_number, line in enumerate(lines, 1)
        if not COMMENT_LINE.match(line) or HASH_PREFIXED_NAME.match(line)
    ]
    if not content_lines:
        return TableLayout([], [])
    separator = detect_separator([lines[line_number - 1] for line_number in content_lines], expected_names)
    preview = TablePreview(lines, content_lines, separator)
    header_line = preview.find_header_line(expected_names)
    first_line = (header_line or preview.find_last_title_line()) + 1

    names = _clean_header(preview.rows.get(header_line, []))
    has_short_header = bool(header_line) and preview.is_short_header(names)
    names = names[: count_filled_columns(names)]
    if has_short_header:
        names.insert(0, "")
    names = _resize_row(names, max(preview.width, len(names)))
    sample_rows = [
        _resize_row(preview.rows.get(line_number, []), len(names))
        for line_number in content_lines
        if line_number >= first_line
    ]
    return TableLayout(names, sample_rows, separator, header_line, first_line, has_short_header)


def _clean_header(row: list[str]) -> list[str]:
    """Return the names in `row` without single quotes, and the first without a leading #."""
    names = [name.strip("' ") for name in row]
    if names:
        names[0] = names[0].lstrip("#' ")
    return names


def _resize_row(row: list[str], width: int) -> list[str]:
    """Return `row` truncated or padded with empty cells to `width` cells."""
    return row[:width] + [""] * (width - len(row))
