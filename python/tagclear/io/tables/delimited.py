"""The syntax of delimited text: comment lines, field splitting and detection of the separator.

A separator of " " denotes any run of spaces and tabs.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from tagclear.io.tables.columns import normalize_column_name

# Matches blank lines, # comments, UCSC track and browser lines, and Excel's sep= line.
COMMENT_LINE = re.compile(r'\s*("?#|(track|browser)( |\r?$|\t\w+=)|"?sep=.\W*$)|[\s,;"]*$')
# Matches a name such as #12 or "#a", which may start a data row although it looks like a comment.
HASH_PREFIXED_NAME = re.compile(r'"#\S|#\d')


def make_csv_reader(lines: Iterable[str], separator: str) -> Any:
    """Return a `csv.reader` that splits `lines` at `separator`."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_line(line: str, separator: str) -> list[str]:
    """Return the stripped cells of `line`, or `line` as a single cell if it is malformed."""
    try:
        return [cell.strip() for cell in next(make_csv_reader([line], separator), [])]
    except csv.Error:
        return [line]


def has_expected_names(row: list[str], expected_names: Collection[str]) -> bool:
    """Return True if `row` contains two of `expected_names`, or the name if only one is expected."""
    common_keys = set(map(normalize_column_name, row)) & set(map(normalize_column_name, expected_names))
    min_count = 2 if len(expected_names) > 1 else 1
    return len(common_keys) >= min_count


def detect_separator(lines: list[str], expected_names: Collection[str]) -> str:
    """Return the field separator of `lines`, or a tab if no candidate splits them.

    A tab has the highest priority and whitespace the lowest. Between a semicolon and a comma, the one that
    gives the more consistent column count is chosen.
    """
    unquoted_lines = [_replace_quoted_cells(line) for line in lines]
    consistency_scores: dict[str, int] = {}
    for separator in "\t;, ":
        if separator == " " and consistency_scores:
            break
        rows = [split_line(line, separator) for line in unquoted_lines]
        if not _is_plausible_split(rows, expected_names):
            continue
        if separator in "\t ":
            return separator
        consistency_scores[separator] = _count_consistent_rows(rows)
    return max(consistency_scores, key=consistency_scores.__getitem__, default="\t")


def _replace_quoted_cells(line: str) -> str:
    """Return `line` with each quoted cell replaced by a token that contains no separator."""
    return re.sub(r'"[^"]*"', lambda match: normalize_column_name(match[0]) or "_", line)


def _is_plausible_split(rows: list[list[str]], expected_names: Collection[str]) -> bool:
    """Return True if half of the later `rows` have several cells, or one row has two `expected_names`."""
    later_rows = rows[len(rows) // 2 :]
    split_count = sum(len(row) > 1 for row in later_rows)
    if 2 * split_count >= len(later_rows):
        return True
    return len(expected_names) > 1 and any(has_expected_names(row, expected_names) for row in rows)


def _count_consistent_rows(rows: list[list[str]]) -> int:
    """Return the largest number of multi-cell `rows` whose column counts differ by at most 1."""
    row_counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(row_counts[width] + row_counts[width - 1] for width in row_counts)
