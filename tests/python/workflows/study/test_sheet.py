"""Parsing of sample sheets into libraries, and the choice of their accessibility data."""

from dataclasses import fields

import pandas as pd
import pytest

from tagclear import TagclearError
from tagclear.io.stream import BIGWIG_MAGIC
from tagclear.options.reads import ReadOptions
from tagclear.runtime.progress import Reporter
from tagclear.workflows.study.library import RowSettings
from tagclear.workflows.study.sheet.accessibility import assign_accessibility
from tagclear.workflows.study.sheet.design import read_design


@pytest.fixture
def sheet_parser(write):
    for name in "abcdxy":
        write(name, "reads")

    def parse_sheet(source, openness=(), correction="fitted"):
        """Return the libraries and the reporter for `source`, which is a sheet's text or its path."""
        reporter = Reporter(quiet=True)
        path = write("sheet", source) if isinstance(source, str) else source
        libraries = read_design(path, "builtin", RowSettings(), reporter)
        assign_accessibility(libraries, list(openness), None, correction, reporter)
        return libraries, reporter

    return parse_sheet


def join_file_names(paths):
    return "".join(path.name for path in paths)


def test_all_errors_are_reported_together(sheet_parser):
    with pytest.raises(TagclearError) as error:
        sheet_parser(
            "sample,mark,reads,atac,scale_factor,condtion\n"
            "s,H3K27ac,missing,x,1,\n"
            "t,,a,x,,\n"
            "u,H3K27ac,a,x,-2,\n"
            "v,H3K27ac,b,x,,\n"
        )
    for expected in (
        "is it condition?",
        "row 2: the reads file missing",
        "row 3: mark is empty",
        "row 4: scale_factor must",
        "row 4: its reads are also those of row 3",
        "row 5: scale_factor is empty",
    ):
        assert expected in str(error.value)


def test_atac_is_shared_and_confounded_design_is_flagged(sheet_parser):
    libraries, reporter = sheet_parser(
        "sample,mark,reads,condition,atac\n"
        "s,H3K27ac,a,wt,x\n"
        "t,H3K27ac,b,wt,\n"
        "u,H3K27ac,c,ko,\n"
        "v,H3K27ac,d,other,y\n"
    )
    assert [(library.atac_from, join_file_names(library.atac)) for library in libraries] == [
        ("own", "x"),
        ("condition", "x"),
        ("pool", "xy"),
        ("own", "y"),
    ]
    assert "is confounded with the condition" in reporter.warnings[0]


def test_library_uses_atac_or_else_all_proxies(sheet_parser, tmp_path):
    def list_sources(rows, **options):
        libraries, _ = sheet_parser("sample,mark,reads,atac,openness,igg\n" + rows, **options)
        return [
            (library.openness_from, join_file_names(library.atac + library.openness)) for library in libraries
        ]

    assert list_sources("s,H3K27me3,a,x,y,\nt,H3K27me3,b,,y,\nu,CTCF,c,,,y\n") == [
        ("ATAC", "x"),
        ("the sheet", "y"),
        ("ATAC", "x"),
    ]
    rows = "s,H3K27me3,a,,,x\ns,H3K4me3,b,,,x\ns,H3K27ac,c,,,\nt,H3K27me3,d,,,x\n"
    assert list_sources(rows) == [
        ("H3K27ac + H3K4me3 + IgG", "cbx"),
        ("IgG", "x"),
        ("none", ""),
        ("IgG", "x"),
    ]
    assert list_sources(rows, openness=[tmp_path / "y"]) == [
        ("the study + H3K27ac + H3K4me3 + IgG", "ycbx"),
        ("the study + IgG", "yx"),
        ("the study", "y"),
        ("the study + IgG", "yx"),
    ]
    assert set(list_sources(rows, correction="score")) == {("none", "")}


def test_spreadsheet_exports_are_parsed(sheet_parser, tmp_path):
    rows = [
        ["My study", None, None, None, None],
        [None] * 5,
        ["Sample", "Mark", "Reads", "ATAC", "Scale factor"],
        [1, "h3k27AC ", "a", "x", 0.5],
        [2, "H3K27ac", "b", None, 2],
    ]
    pd.DataFrame(rows).to_excel(tmp_path / "sheet.xlsx", header=False, index=False)
    csv_text = (
        "\ufeffMy study;;;;\r\n"
        "Sample;Mark;Reads;ATAC;Scale factor\r\n"
        "1;h3k27AC ;a;x;0,5\r\n"
        "2;H3K27ac;b;NA;2\r\n"
        ";;;;\r\n"
    )
    for source in (tmp_path / "sheet.xlsx", csv_text):
        libraries, _ = sheet_parser(source)
        assert [(library.sample, library.mark, library.scale_factor) for library in libraries] == [
            ("1", "H3K27ac", 0.5),
            ("2", "H3K27ac", 2),
        ]


def test_per_library_names_are_grouped_by_condition_and_replicate(sheet_parser):
    libraries, _ = sheet_parser(
        "sample,mark,reads,atac,condition,replicate\nL1,H3K27ac,a,x,wt,1\nL2,H3K9me3,b,x,wt,1\n"
    )
    assert [library.sample for library in libraries] == ["wt_1", "wt_1"]


def test_controls_of_one_lane_apply_to_merged_library(sheet_parser):
    (library,), _ = sheet_parser("sample,mark,reads,atac,igg\ns,H3K27ac,a,,\ns,H3K27ac,b,x,y\n")
    assert [path.name for path in (*library.reads, *library.atac, *library.igg)] == list("abxy")


def test_every_read_option_is_a_sheet_column(sheet_parser):
    options = ReadOptions()
    cells = {field.name: str(getattr(options, field.name)) for field in fields(ReadOptions)}
    (library,), reporter = sheet_parser(
        f"sample,mark,reads,atac,{','.join(cells)}\ns,H3K27ac,a,x,{','.join(cells.values())}\n"
    )
    assert library.settings.read_options == options
    assert list(library.extra_columns) == ["replicate"]
    assert not reporter.decisions


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("s,H3K27ac,a,x,wt\ns,H3K27ac,b,y,wt", "same sample and mark, but a different atac"),
        ("s,H3K27ac,a,x,wt\nt,H3K27ac,b,x,WT", "condition WT differs from wt only in letter case"),
        ("s,H3K27ac,track,x,wt", r"a study requires reads.* For tracks, use count_regions\(\) with sheet="),
    ],
)
def test_invalid_rows_are_rejected(sheet_parser, rows, message, tmp_path):
    (tmp_path / "track").write_bytes(BIGWIG_MAGIC)
    with pytest.raises(TagclearError, match=message):
        sheet_parser(f"sample,mark,reads,atac,condition\n{rows}\n")


def test_column_synonym_and_misspelt_mark_cause_warnings(sheet_parser):
    _, reporter = sheet_parser("sample,mark,reads,Spike-in\ns,H3K27m3,a,2\n")
    assert "If it is the scale_factor" in reporter.warnings[0]
    assert "is it H3K27me3?" in reporter.warnings[1]
