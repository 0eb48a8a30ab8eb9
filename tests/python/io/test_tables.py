"""Matrices are read from common export formats, validated, and written without loss."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tagclear
from support import make_marks_frame
from tagclear import TagclearError
from tagclear.core.matrix import Matrix
from tagclear.io.tables.matrices import read_matrix
from tagclear.io.tables.matrix_writer import write_matrix

FRAME = make_marks_frame(0, 600)
TEXT = FRAME.to_csv(sep="\t")
SERIALIZED_FRAMES = {
    "gzip": gzip.compress(TEXT.encode()),
    "BOM and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "commas": FRAME.to_csv(),
    "commas and spaces": FRAME.to_csv().replace(",", ", "),
    "semicolons with decimal commas": FRAME.to_csv(sep=";", decimal=","),
    "tabs with decimal commas": FRAME.to_csv(sep="\t", decimal=","),
    "aligned by spaces": FRAME.reset_index().to_string(index=False),
    "all quoted": FRAME.to_csv(quoting=1),
    "title": "Signal in 3 marks, 2024\n\n" + TEXT,
    "title as a spreadsheet saves it": "My marks,,,\nExported,2024,,\n,,,\n" + FRAME.to_csv() + ",,,\n",
    "R's header": FRAME.to_csv(sep=" ", index_label=False, quoting=2),
    "R's write.csv": FRAME.to_csv(index_label="", quoting=2),
    "row numbers": FRAME.reset_index().to_csv(),
    "commented header": "# made by a tool\n#" + TEXT,
    "ids last": FRAME.assign(region=FRAME.index).to_csv(index=False),
    "blank lines": TEXT.replace("\n", "\n\n  \n"),
    "trailing separators": TEXT.replace("\n", "\t\n"),
    "exponents in ids": TEXT.replace("100000", "1e+05"),
    "coordinates": "#'chr'\t'start'\t'end'" + TEXT[6:].replace(":", "\t").replace("-", "\t"),
}


@pytest.mark.parametrize("format_name", SERIALIZED_FRAMES)
def test_all_formats_give_the_same_matrix(write, format_name):
    pd.testing.assert_frame_equal(
        read_matrix(write("é m.txt", SERIALIZED_FRAMES[format_name]), "m").to_frame(), FRAME
    )


def test_table_without_ids_keeps_its_first_mark(write):
    matrix = read_matrix(write("m.tsv", FRAME.to_csv(sep="\t", index=False)), "m")
    pd.testing.assert_frame_equal(matrix.to_frame(), FRAME.reset_index(drop=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id\tA\tB\nr1\t1\t2\n\nr2\tNA\t3\n", "line 4: A is 'NA'"),
        ("id\tA\tB\nr1\tNA\tNA\nr2\t1\t3\n", "line 2: A is 'NA'"),
        ("id\tA\tB\nr1\tlow\thigh\nr2\t1\t3\n", "line 2: A is 'low'"),
        ("id\tA\tB\nr1\t1\t2\nr2\t1\t-3\n", "line 3: B is '-3'"),
        ("id\tA\tB\nr1\t1\tlow\nr2\t1\t3\n", "line 2: B is 'low'"),
        ("id\tA\tB\nr1\t1\t2\nr2\tinf\t3\n", "line 3: A is 'inf'"),
        ("id\tA\tB\nr1\t1\t\nr2\t2\t\n", "line 2: B is empty"),
        ("id\tA\tB\nr1\t1\t0\nr2\t2\t0\n", "B has no signal"),
        ("id\tA\tB\nr1\t1\t2\nr2\t2\t3\nr1\t3\t4\n", "line 4: duplicate id 'r1'"),
        ("id\tA\tB\nr1\t1\t2\nr2\t2\t3r3\t3\t4\nr4\t1\t1\n", "line 3: 5 columns"),
        ("id\tA\ta\nr1\t1\t2\n", "two columns for the mark A"),
        ("r1\t1\t2\nr2\t2\t3\n", "line 1: no header"),
        ("id\tA\tB\n", "no rows"),
        ("id,A\nr1,1\nr2,2\nTotal,3\n", "row named Total"),
        ('id,A\nr1,"1,234"\nr2,7\n', "decimals or thousands"),
    ],
)
def test_invalid_matrix_file_is_rejected_without_output(write, tmp_path, text, message):
    with pytest.raises(TagclearError, match=f"m.tsv.*{message}"):
        tagclear.normalize_marks(write("m.tsv", text), k=1, out=tmp_path / "out", quiet=True)
    assert [path.name for path in tmp_path.iterdir()] == ["m.tsv"]


def test_invalid_dataframe_is_rejected():
    with pytest.raises(TagclearError, match="row 2: H3K4me3 is nan"):
        read_matrix(FRAME.assign(H3K4me3=FRAME.H3K4me3.mask(np.arange(600) == 1)), "m")
    with pytest.raises(TagclearError, match="duplicate id"):
        read_matrix(pd.concat([FRAME, FRAME[:1]]), "m")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.floats(1e-200, 1e200) | st.floats(-1e7, 1e7, allow_subnormal=False), min_size=1),
    st.sampled_from([6, 10]),
)
def test_written_values_have_the_requested_precision(tmp_path, values, digits):
    write_matrix(tmp_path / "m.tsv", Matrix("m", {}, ["A"], np.array([values])), digits)
    written_values = [float(line) for line in (tmp_path / "m.tsv").read_text().split()[1:]]
    np.testing.assert_allclose(written_values, values, rtol=0.51 * 10.0 ** (1 - digits), atol=1e-279)


def test_ids_with_special_characters_round_trip(tmp_path):
    frame = FRAME[:3].set_axis(pd.Index(['say "x"', "a\tb", "<b>=1+1é"], name="region"))
    write_matrix(tmp_path / "m.tsv", read_matrix(frame, "m"))
    pd.testing.assert_frame_equal(read_matrix(tmp_path / "m.tsv", "m").to_frame(), frame)


@pytest.fixture
def small_blocks(monkeypatch):
    """A block size that splits each test table into many blocks."""
    monkeypatch.setattr("tagclear.io.stream.BLOCK_BYTES", 700)


@pytest.mark.parametrize("format_name", SERIALIZED_FRAMES)
def test_result_is_independent_of_block_size_and_thread_count(write, small_blocks, format_name):
    pd.testing.assert_frame_equal(
        read_matrix(write("m.txt", SERIALIZED_FRAMES[format_name]), "m", threads=3).to_frame(), FRAME
    )


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ("r7\t1", "line 903: duplicate id 'r7'"),
        ("x\tNA", "line 903: A is 'NA'"),
        ("x\t1,234", "or thousands"),
    ],
)
def test_error_after_the_layout_sample_is_reported(write, small_blocks, last_row, message):
    rows = "".join(f"r{number}\t{number}\n" for number in range(900))
    with pytest.raises(TagclearError, match=message):
        read_matrix(write("m.tsv", f"id\tA\n{rows}\n{last_row}\n"), "m")
