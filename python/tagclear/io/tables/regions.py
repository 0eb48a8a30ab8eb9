"""Reads regions from BED-like tables, and writes BED files."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tagclear.core.genome import Intervals
from tagclear.core.limits import MAX_CONTIGS, MAX_COORDINATE
from tagclear.core.regions import Regions
from tagclear.io.tables.columns import find_column
from tagclear.io.tables.reader import TableReader, TableRows, WarningCallback
from tagclear.io.tables.table import open_table
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.sources import Source

ZERO_START_MESSAGE = "the start is 0, but this table format has 1-based coordinates"

_FOLD_COLUMN_OFFSET = 6  # from the chromosome column, in narrowPeak and broadPeak
_ROWS_PER_WRITE = 100_000  # bounds the memory of the formatted text


def prepare_coordinate_columns(table: TableReader) -> list[int]:
    """Return the indices of chromosome, start and end, and configure `table` to require integers."""
    if not table.layout.coordinate_columns:
        raise table.make_parse_error(
            table.layout.first_line,
            "expected at least 3 columns: chrom, start and end. If they are not first, name them in a header",
        )
    table.requires_integers = True
    return table.layout.coordinate_columns


def make_regions(table: TableReader, rows: TableRows) -> Regions:
    """Return validated, 0-based regions from `rows`.

    The first text column of `rows` must be the chromosome, and its numeric columns the start and the end.
    """
    exceeds_limit = np.maximum(*rows.numbers) > MAX_COORDINATE
    table.validate_rows(rows, exceeds_limit, f"a coordinate is over the limit of {MAX_COORDINATE:,}")
    start, end = (column.astype(np.int64) for column in rows.numbers)
    if table.layout.is_one_based:
        start -= 1
    table.validate_rows(rows, start < 0, ZERO_START_MESSAGE)
    table.validate_rows(rows, end < start, "the end is before the start")
    chrom = rows.text[0].dictionary_encode()
    contigs = chrom.dictionary.to_pylist()
    contig_codes = np.from_dlpack(chrom.indices).copy()
    if len(contigs) > MAX_CONTIGS:
        raise TagclearError(t"{table.label} has {len(contigs):,} contigs, over the limit of {MAX_CONTIGS:,}")
    if "" in contigs:
        table.validate_rows(rows, contig_codes == contigs.index(""), "the chromosome is empty")
    return Regions(contigs, Intervals(contig_codes, start, end), table.label)


def read_regions(
    source: Source, allow_empty_intervals: bool = True, on_warning: WarningCallback | None = None
) -> Regions:
    """Return the regions in the BED-like table `source`, with 0-based coordinates."""
    with open_table(source, on_warning) as table:
        chrom_column, start_column, end_column = prepare_coordinate_columns(table)
        rows = table.read_columns([chrom_column], [start_column, end_column])
    regions = make_regions(table, rows)
    if not allow_empty_intervals:
        is_empty = regions.intervals.start == regions.intervals.end
        table.validate_rows(rows, is_empty, "the region is empty: its start equals its end")
    return regions


def read_fold_enrichments(source: Source) -> tuple[Regions, np.ndarray]:
    """Return the regions and fold enrichments in `source`: a MACS narrowPeak, broadPeak or xls file."""
    with open_table(source) as table:
        fold_column = find_column(table.layout.keys, ("fold_enrichment", "signalvalue"))
        if fold_column is None:
            fold_column = prepare_coordinate_columns(table)[0] + _FOLD_COLUMN_OFFSET
        if fold_column not in table.layout.columns:
            raise TagclearError(
                t"{table.label} requires at least 7 columns, with a fold enrichment in column 7"
            )
        table.requires_integers = False
        table.allows_negative = True
        fold_enrichments = table.read_columns([], [fold_column]).numbers[0]
    return read_regions(source), fold_enrichments


def write_bed(path: Path, frame: Any) -> None:
    """Write the columns of `frame` to `path` without a header, gzip-compressed if `path` ends in .gz."""
    from isal import igzip
    from pyarrow import csv

    columns = [column.astype(str) if column.dtype == object else column for _, column in frame.items()]
    options = csv.WriteOptions(
        include_header=False, batch_size=_ROWS_PER_WRITE, delimiter="\t", quoting_style="none"
    )
    is_gzip = path.suffix == ".gz"
    with igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) if is_gzip else path.open("wb") as file:
        csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)
