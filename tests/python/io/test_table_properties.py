"""Every table reader returns all rows and exact values, for any combination of export settings."""

import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tagclear.io.tables.cells import read_cell_labels, read_cell_list, read_embedding
from tagclear.io.tables.expression import read_expression
from tagclear.io.tables.genes import read_gene_list, read_genes
from tagclear.io.tables.matrices import read_matrix
from tagclear.io.tables.regions import read_regions
from tagclear.io.tables.sheet import read_sheet

NAMES = st.from_regex(r"[A-Zé][A-Za-z0-9#'\",; _.-]{0,6}[a-z0-9]", fullmatch=True)
VALUES = st.integers(0, 5000) | st.floats(0, 1e7, allow_subnormal=False)
ROWS = st.lists(
    st.fixed_dictionaries({"name": NAMES, "a": VALUES, "b": VALUES, "start": st.integers(0, 10**9)}),
    min_size=2,
    max_size=8,
    unique_by=lambda row: row["name"],
)
STYLES = st.fixed_dictionaries(
    {
        "separator": st.sampled_from("\t,; "),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "titles": st.lists(st.sampled_from(["", "Results", "Our study, 2024", "# run 7; a, b"]), unique=True),
        "filler_line": st.sampled_from([None, "", '# a "remark']),
        "row_names": st.sampled_from([None, "pandas", "R"]),
        "notes": st.none() | st.sampled_from(["ok", "see a, b; c", 'the 5" gel']),
        "has_trailing_separator": st.booleans(),
        "block_bytes": st.sampled_from([64, 1 << 20]),
    }
)


def format_table(columns, style):
    """Return the text of a table with `columns`, a mapping from names to values, exported with `style`."""
    separator = style["separator"]
    quoting = style["quoting"]
    if separator == " " and quoting == csv.QUOTE_MINIMAL:  # an unquoted comma would also be a separator
        quoting = csv.QUOTE_NONNUMERIC
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\0")
    text.writelines(line + "\n" for line in style["titles"])
    has_index_header = style["row_names"] == "pandas" and separator != " "
    writer.writerow(["", *columns] if has_index_header else list(columns))
    for row_number, row in enumerate(zip(*columns.values(), strict=True)):
        if separator == ";":
            row = [str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row]
        writer.writerow([row_number, *row] if style["row_names"] else row)
        if style["filler_line"] is not None:
            text.write(style["filler_line"] + "\n")
    row_terminator = separator + "\n" if style["has_trailing_separator"] else "\n"
    return text.getvalue().replace("\0", row_terminator).replace("\n", style["newline"])


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ROWS, STYLES)
@pytest.mark.filterwarnings("error::tagclear.TagclearWarning")
def test_all_readers_round_trip_rows_and_values(write, monkeypatch, rows, style):
    block_bytes = style["block_bytes"] if style["newline"] != "\r" else 9999
    monkeypatch.setattr("tagclear.io.stream.BLOCK_BYTES", block_bytes)
    names = [row["name"] for row in rows]
    a_values = [row["a"] for row in rows]
    b_values = [row["b"] for row in rows]
    starts = [row["start"] for row in rows]
    ends = [start + 50 for start in starts]
    chroms = [str(start % 3 + 1) for start in starts]

    def write_table(include_notes=True, **columns):
        if include_notes and style["notes"]:
            columns["notes"] = [style["notes"]] * len(rows)
        return write("table", format_table(columns, style))

    matrix = read_matrix(write_table(region=names, A=a_values, B=b_values), "m")
    assert matrix.ids.to_pylist() == names
    assert matrix.marks == ["A", "B"]
    assert matrix.values.tolist() == [a_values, b_values]

    expression = read_expression(write_table(gene=names, K562=a_values, HeLa=b_values))
    assert expression.index.tolist() == names
    assert expression.to_dict("list") == {"K562": a_values, "HeLa": b_values}

    negated_values = [-value for value in b_values]
    embedding = read_embedding(
        write_table(include_notes=False, cell=names, u=a_values, v=negated_values), None
    )
    assert embedding.index.tolist() == names
    assert embedding[0].tolist() == a_values
    assert embedding[1].tolist() == negated_values

    assert read_cell_list(write_table(barcode=names, depth=a_values)).index.tolist() == names
    assert read_gene_list(write_table(gene=names, rank=a_values)) == names

    path = write_table(barcode=names, kind=chroms)
    assert read_cell_labels(f"{path}:kind", None, "labels").to_dict() == dict(zip(names, chroms, strict=True))

    path = write_table(chrom=chroms, start=starts, end=ends, name=names)
    expected_ids = [f"{chrom}:{start}-{end}" for chrom, start, end in zip(chroms, starts, ends, strict=True)]
    assert read_regions(path).format_ids().to_pylist() == expected_ids
    genes = read_genes(path)
    assert genes.bodies.format_ids().to_pylist() == expected_ids
    assert genes.names == names

    path = write_table(sample=names, mark=chroms, reads=names, scale_factor=a_values)
    _, sheet_rows = read_sheet(path, ["scale_factor"])
    assert [row["sample"] for _, row in sheet_rows] == names
    assert [float(row["scale_factor"]) for _, row in sheet_rows] == a_values
