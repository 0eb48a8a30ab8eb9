"""Converts the interval tables of results to pybedtools."""

import pandas as pd
from pybedtools import BedTool

from tagclear.core.regions import parse_region_ids
from tagclear.core.strings import to_label_array
from tagclear.runtime.errors import TagclearError, format_examples

COORDINATE_COLUMNS = ["chrom", "start", "end"]
# bedtools interprets the fourth to sixth columns by position, so they are always written.
OPTIONAL_BED_COLUMNS = ["name", "score", "strand"]
MISSING_VALUE = "."


def as_bedtool(table: pd.DataFrame) -> BedTool:
    """Convert a table of intervals, such as `peaks`, `bins` or `changes`, to a BedTool.

    Parameters
    ----------
    table : DataFrame
        A table with the 0-based, half-open columns chrom, start and end, or a matrix indexed by region id.

    Returns
    -------
    BedTool
        The six BED columns, followed by the other columns of `table` in order. A missing value is ".".
        Methods such as `intersect` require the bedtools program.

    Examples
    --------
    >>> data = tagclear.simulate_bulk(genome={"chr1": 2_000_000}, quiet=True)
    >>> peaks = tagclear.call_peaks(data["cuttag"], mark="H3K27me3", quiet=True).peaks
    >>> tagclear.as_bedtool(peaks)[0].name
    'peak1'
    """
    if not isinstance(table, pd.DataFrame):
        raise TagclearError(f"table must be a DataFrame, such as result.peaks; got a {type(table).__name__}")
    if not set(COORDINATE_COLUMNS) <= set(table.columns):
        table = _add_coordinates(table)
    bed_columns = COORDINATE_COLUMNS + OPTIONAL_BED_COLUMNS
    other_columns = [name for name in table.columns if name not in bed_columns]
    bed_table = table.reindex(columns=bed_columns + other_columns)
    bed_table = bed_table.mask(bed_table == "")  # bedtools rejects a row that ends with an empty field
    return BedTool.from_dataframe(bed_table, na_rep=MISSING_VALUE)


def _add_coordinates(matrix: pd.DataFrame) -> pd.DataFrame:
    """Return `matrix` with chrom, start and end parsed from its index, and the index as name."""
    if matrix.index.name != "region":
        raise TagclearError(
            "table must have the columns chrom, start and end, or an index named region; "
            f"its columns are {format_examples(matrix.columns)}"
        )
    ids = matrix.index.astype(str)
    coordinates = parse_region_ids(to_label_array(ids), "table").to_frame()
    return pd.concat([coordinates.assign(name=ids), matrix.reset_index(drop=True)], axis=1)
