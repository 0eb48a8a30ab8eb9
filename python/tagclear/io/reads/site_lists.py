"""Distinguishes a list of sites from reads, which are both stored as BED intervals."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tagclear.io.lines import is_number
from tagclear.io.reads.text import ReadTable

_PEAK_COLUMN_COUNTS = (9, 10)  # broadPeak and narrowPeak
_BED6_COLUMN_COUNT = 6
_BEDGRAPH_COLUMN_COUNT = 4
# Every library has some short fragments, so this quantile of its lengths is at most this length.
_SHORT_FRAGMENT_QUANTILE = 0.05
_MAX_SHORT_FRAGMENT_BP = 200


class _SampledInterval(NamedTuple):
    chrom: str
    start: int
    end: int


def is_site_list(table: ReadTable) -> bool:
    """Return True if the first rows of `table` are sites, such as peaks, and not reads or a bedGraph.

    Reads overlap each other, and some are short. Sites have the columns of narrowPeak or broadPeak, or are
    long, or do not overlap. Four columns that end with a number are a bedGraph.
    """
    first_row = table.sample_rows[0]
    if not all(first_row[column].isdecimal() for column in table.coordinate_columns[1:]):
        return True
    if table.column_count in _PEAK_COLUMN_COUNTS and all(map(is_number, first_row[_BED6_COLUMN_COUNT:])):
        return True
    if table.column_count == _BEDGRAPH_COLUMN_COUNT and is_number(first_row[-1]):
        return False
    intervals = _parse_distinct_intervals(table)
    has_overlap = any(
        previous.chrom == current.chrom and current.start < previous.end
        for previous, current in pairwise(intervals)
    )
    if not has_overlap:
        return True
    lengths = [interval.end - interval.start for interval in intervals]
    return bool(np.quantile(lengths, _SHORT_FRAGMENT_QUANTILE) > _MAX_SHORT_FRAGMENT_BP)


def _parse_distinct_intervals(table: ReadTable) -> list[_SampledInterval]:
    """Return the sorted, distinct intervals of the sample rows that have integer coordinates."""
    chrom_column, start_column, end_column = table.coordinate_columns
    fields = {(row[chrom_column], row[start_column], row[end_column]) for row in table.sample_rows}
    return sorted(
        _SampledInterval(chrom, int(start), int(end))
        for chrom, start, end in fields
        if (start + end).isdecimal()
    )
