"""Interval tables convert to BedTool objects."""

import numpy as np
import pandas as pd
import pytest

import tagclear
from support import make_marks_frame, run_correction


def test_columns_follow_the_six_bed_columns():
    table = pd.DataFrame(
        {"mark": "H3K27ac", "chrom": ["chr1", "2"], "start": [0, 7], "end": [5, 9], "fold": [1.5, np.nan]}
    ).assign(gene=["A B", ""])
    assert [interval.fields for interval in tagclear.as_bedtool(table)] == [
        ["chr1", "0", "5", ".", ".", ".", "H3K27ac", "1.5", "A B"],
        ["2", "7", "9", ".", ".", ".", "H3K27ac", ".", "."],
    ]


def test_a_matrix_is_converted_by_its_region_ids():
    matrix = make_marks_frame(0, 3)
    interval = tagclear.as_bedtool(matrix)[2]
    assert (interval.chrom, interval.start, interval.end, interval.name) == ("chr1", 400, 600, "chr1:400-600")
    assert list(map(float, interval.fields[6:])) == matrix.iloc[2].tolist()


def test_converted_bins_are_accepted_as_regions(cuttag, atac):
    bins = run_correction(cuttag, atac).bins
    expected = tagclear.count_regions({"a": cuttag}, bins[["chrom", "start", "end"]], quiet=True).table
    actual = tagclear.count_regions({"a": cuttag}, tagclear.as_bedtool(bins), quiet=True).table
    assert len(expected) > 100
    pd.testing.assert_frame_equal(actual, expected)


def test_an_empty_table_has_no_intervals():
    assert tagclear.as_bedtool(pd.DataFrame(columns=["chrom", "start", "end"])).count() == 0


@pytest.mark.parametrize(
    ("table", "message"), [(pd.DataFrame({"a": [1]}), "columns are a"), ([], "got a list")]
)
def test_a_table_without_coordinates_is_rejected(table, message):
    with pytest.raises(tagclear.TagclearError, match=message):
        tagclear.as_bedtool(table)
