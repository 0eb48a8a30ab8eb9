"""Locates the header and the first data row in the first lines of a table."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tagclear.io.tables.columns import (
    COORDINATE_COLUMNS,
    ID_COLUMNS,
    find_coordinate_columns,
    normalize_column_name,
)
from tagclear.io.tables.delimited import has_expected_names, split_line
from tagclear.io.tables.numbers import is_missing, is_mostly_numeric, is_numeric

_MAX_TITLE_LINES = 10  # bounds the search for the header of a table without numeric columns
_R_DEFAULT_NAMES = ("x", "v1")  # the names that R gives to a vector and to the first unnamed column


class _HeaderCandidate(NamedTuple):
    """The evidence that a line is the header. Candidates are ranked by these fields, in order."""

    has_required_names: bool
    has_known_names: bool
    is_uncommented: bool
    is_full: bool
    position_priority: int
    line_number: int


def count_filled_columns(row: list[str]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


class TablePreview:
    """The first `lines` of a table, split at `separator`, and the shape of its typical data rows.

    `content_lines` holds the ascending, 1-based numbers of the lines that are not comments. `rows` maps the
    number of each non-blank line to its cells. A typical row has `width` cells, of which the first
    `filled_width` are in use.
    """

    def __init__(self, lines: Sequence[str], content_lines: list[int], separator: str) -> None:
        self._lines = lines
        self._content_lines = content_lines
        self._content_line_set = set(content_lines)
        self._separator = separator
        self.rows = {
            line_number: split_line(line, separator)
            for line_number, line in enumerate(lines, 1)
            if line.strip(" \t\r,;")
        }
        content_rows = [self.rows[line_number] for line_number in content_lines if line_number in self.rows]
        self._typical_rows = _select_typical_rows(content_rows)
        self.width = len(self._typical_rows[0])
        self.filled_width = max(map(count_filled_columns, self._typical_rows))
        self._numeric_columns = [
            column
            for column in range(self.filled_width)
            if is_mostly_numeric(row[column] for row in self._typical_rows)
        ]

    def find_header_line(self, expected_names: Collection[str]) -> int:
        """Return the line number of the header, or 0 if there is none.

        The header is the best candidate above the data: preferably a row with `expected_names` or other known
        names, and otherwise a row with text in the numeric columns.
        """
        candidates: list[_HeaderCandidate] = []
        has_seen_data = False  # the search continues after one data-like row, which may be a title
        has_seen_known_names = False
        for line_number in self.rows:
            candidate = self._evaluate_line(line_number, expected_names, has_seen_data, has_seen_known_names)
            if candidate is not None:
                candidates.append(candidate)
                has_seen_known_names |= candidate.has_known_names
            elif self._is_data_line(line_number):
                if has_seen_data or has_seen_known_names:
                    break
                has_seen_data = True
        return max(candidates).line_number if candidates else 0

    def find_last_title_line(self) -> int:
        """Return the number of the last non-comment line above the first row with numbers, or 0."""
        previous_line = 0
        for line_number in self._content_lines:
            if any(self._flag_numeric_cells(self.rows.get(line_number, []))):
                return previous_line
            previous_line = line_number
        return 0

    def is_short_header(self, row: list[str]) -> bool:
        """Return True if `row` lacks only a name for the first column, as in R's output with row names."""
        lacks_one_name = 0 < count_filled_columns(row) == self.filled_width - 1 and len(row) < self.width
        if not lacks_one_name:
            return False
        if normalize_column_name(row[0]) not in COORDINATE_COLUMNS["chrom"]:
            return True
        # If the second column holds start coordinates, the missing name is that of the last column.
        return not any(re.fullmatch(r"0|\d{3,}", data_row[1]) for data_row in self._typical_rows)

    def _evaluate_line(
        self,
        line_number: int,
        expected_names: Collection[str],
        has_seen_data: bool,
        has_seen_known_names: bool,
    ) -> _HeaderCandidate | None:
        """Return the evidence that `line_number` is the header, or None if it cannot be the header."""
        row = self.rows[line_number]
        keys = list(map(normalize_column_name, row))
        is_comment = line_number not in self._content_line_set
        is_full = count_filled_columns(row) >= self.filled_width
        has_required_names = bool(find_coordinate_columns(keys)) or has_expected_names(row, expected_names)
        has_known_names = keys[0] in ID_COLUMNS or "barcode" in keys or self._is_generated_header(line_number)
        if any(self._flag_numeric_cells(row)):
            has_known_names &= not (is_comment or has_seen_data or has_seen_known_names)
            is_plausible = has_known_names
        else:
            has_known_names |= keys[0] in _R_DEFAULT_NAMES
            is_prose = is_comment and self._separator == " "
            precedes_numbers = bool(self._numeric_columns) and not has_seen_data and not is_prose
            is_quoted_r_header = self.is_short_header(row) and '"' in self._lines[line_number - 1]
            is_plausible = has_known_names or precedes_numbers or is_quoted_r_header

        if is_full and (has_required_names or is_plausible):
            is_candidate = True
        else:
            is_candidate = not is_comment and (
                has_required_names or (is_plausible and self.is_short_header(row))
            )
        if not is_candidate:
            return None
        # Whitespace splits a title into cells too, so the last candidate wins. Otherwise the first wins.
        position_priority = line_number if self._separator == " " else -line_number
        return _HeaderCandidate(
            has_required_names, has_known_names, not is_comment, is_full, position_priority, line_number
        )

    def _is_generated_header(self, line_number: int) -> bool:
        """Return True if the line has an empty name for row names, or the pandas default names 0, 1, ..."""
        row = self.rows[line_number]
        has_unnamed_index = not row[0] and all(row[1 : self.filled_width])
        if has_unnamed_index and (self._numeric_columns or line_number == self._content_lines[0]):
            return True
        has_default_names = row == list(map(str, range(self.filled_width)))
        return has_default_names and (self.filled_width > 2 or 0 not in self._numeric_columns)

    def _is_data_line(self, line_number: int) -> bool:
        if line_number not in self._content_line_set:
            return False
        if not self._numeric_columns:
            return line_number > self._content_lines[0] + _MAX_TITLE_LINES
        row = self.rows[line_number]
        return count_filled_columns(row) >= self.filled_width and all(self._flag_numeric_cells(row))

    def _flag_numeric_cells(self, row: list[str]) -> list[bool]:
        """Return, for each numeric column, whether `row` holds a number or an explicit missing value."""
        cells = [row[column] if column < len(row) else "" for column in self._numeric_columns]
        return [is_numeric(cell) or (cell != "" and is_missing(cell)) for cell in cells]


def _select_typical_rows(rows: list[list[str]]) -> list[list[str]]:
    """Return the rows in the second half of `rows` that have the most frequent column count.

    The second half is counted twice, because the first may contain titles. Multi-cell rows take precedence.
    """
    later_rows = rows[len(rows) // 2 :]
    row_counts = Counter(len(row) for row in rows + later_rows)
    typical_width = max(map(len, reversed(later_rows)), key=lambda width: (width > 1, row_counts[width]))
    return [row for row in later_rows if len(row) == typical_width]
