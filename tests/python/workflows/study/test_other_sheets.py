"""Sample sheets of nf-core/cutandrun and DiffBind, and sheets with separate rows for controls."""

import pytest

from tagclear import TagclearError
from tagclear.runtime.progress import Reporter
from tagclear.workflows.study.library import RowSettings
from tagclear.workflows.study.sheet.design import read_design

ALIGNMENT_DIRECTORY = "results/02_alignment/bowtie2"
NF_CORE_SHEET = """group,replicate,fastq_1,fastq_2,control
WT_h3k27me3,1,a_1.fq.gz,a_2.fq.gz,igg_ctrl
WT_h3k27me3,1,lane_1.fq.gz,lane_2.fq.gz,igg_ctrl
WT_h3k27me3,2.0,b_1.fq.gz,b_2.fq.gz,igg_ctrl
H3K27me3-EZH2_KO,3,c_1.fq.gz,c_2.fq.gz,igg_ctrl
igg_ctrl,1,d_1.fq.gz,d_2.fq.gz,
igg_ctrl,2,e_1.fq.gz,e_2.fq.gz,
"""


@pytest.fixture
def sheet_parser(tmp_path):
    def parse_sheet(text, files=(), sheet_path="sheet.csv", **options):
        """Write `text` to `sheet_path` and a placeholder to each of `files`. Return the libraries."""
        contents = dict.fromkeys(files, "x") | {sheet_path: text}
        for path, content in contents.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(content)
        # The pipeline's own copy of the sheet is specified by its results directory.
        sheet = tmp_path / sheet_path.partition("/pipeline_info")[0]
        return read_design(sheet, "builtin", RowSettings(), Reporter(quiet=True), **options)

    return parse_sheet


def join_file_stems(paths):
    return " ".join(path.name.partition(".")[0] for path in paths)


def list_pipeline_files():
    """Return the paths of the BAM files and indexes that the pipeline writes for `NF_CORE_SHEET`."""
    library_ids = ["WT_h3k27me3_R1", "WT_h3k27me3_R2", "H3K27me3-EZH2_KO_R3", "igg_ctrl_R1", "igg_ctrl_R2"]
    templates = ["target/markdup/{}.target.markdup.sorted.bam", "spikein/{}.spikein.sorted.bam"]
    return [
        f"{ALIGNMENT_DIRECTORY}/{template.format(library_id)}{suffix}"
        for library_id in library_ids
        for template in templates
        for suffix in ("", ".bai")
    ]


@pytest.mark.parametrize("sheet_path", ["sheet.csv", "results/pipeline_info/samplesheet.valid.csv"])
def test_nf_core_sheet_resolves_to_alignments(sheet_parser, sheet_path):
    libraries = sheet_parser(NF_CORE_SHEET, list_pipeline_files(), sheet_path)
    assert [(library.sample, library.mark, library.condition) for library in libraries] == [
        ("WT_R1", "H3K27me3", "WT"),
        ("WT_R2", "H3K27me3", "WT"),
        ("EZH2_KO_R3", "H3K27me3", "EZH2_KO"),
    ]
    assert [(join_file_stems(library.reads), join_file_stems(library.igg)) for library in libraries] == [
        ("WT_h3k27me3_R1", "igg_ctrl_R1"),
        ("WT_h3k27me3_R2", "igg_ctrl_R2"),
        ("H3K27me3-EZH2_KO_R3", "igg_ctrl_R1 igg_ctrl_R2"),
    ]
    assert not libraries[0].spike_in_contigs
    libraries = sheet_parser(NF_CORE_SHEET, sheet_path=sheet_path, spike_in=("*",))
    assert libraries[0].spike_in_reads[0].name.endswith("spikein.sorted.bam")


def test_nf_core_sheet_reports_missing_alignments(sheet_parser, tmp_path):
    with pytest.raises(TagclearError, match="output directory as results="):
        sheet_parser(NF_CORE_SHEET)
    libraries = sheet_parser(
        NF_CORE_SHEET, list_pipeline_files(), "other/directory/sheet.csv", results=tmp_path / "results"
    )
    assert len(libraries) == 3
    with pytest.raises(TagclearError, match=r"has no WT_h3k27me3_R5\.target"):
        sheet_parser(NF_CORE_SHEET.replace("me3,2", "me3,5"))


def test_nf_core_group_without_mark_requires_mark_column(sheet_parser):
    text = "group,replicate,fastq_1,fastq_2,control\nWT,1,a,b,\n"
    with pytest.raises(TagclearError, match="the group WT does not contain exactly one known mark"):
        sheet_parser(text, [f"{ALIGNMENT_DIRECTORY}/target/WT_R1.target.bam"])
    (library,) = sheet_parser(text.replace("control", "control,mark").replace("b,", "b,,SOX2"))
    assert (library.mark, library.condition) == ("SOX2", "WT")


@pytest.mark.parametrize(
    ("cells", "expected_conditions"),
    [
        (("A,Full", "B,Full"), ["A", "B"]),
        (("A,E2", "A,Full"), ["E2", "Full"]),
        (("A,E2", "B,Full"), ["A_E2", "B_Full"]),
    ],
)
def test_diffbind_condition_comes_from_varying_columns(sheet_parser, cells, expected_conditions):
    text = f"""SampleID,Tissue,Factor,Condition,Treatment,Replicate,bamReads,ControlID,bamControl,Peaks
x1,MCF7,ER,{cells[0]},1,x.bam,c,c.bam,missing.bed
y1,T47D,ER,{cells[1]},1,y.bam,NA,NA,missing.bed
"""
    libraries = sheet_parser(text, ["x.bam", "y.bam", "c.bam"])
    assert [library.condition for library in libraries] == expected_conditions
    assert [
        (library.sample, library.mark, join_file_stems(library.igg), library.extra_columns["tissue"])
        for library in libraries
    ] == [("x1", "ER", "c", "MCF7"), ("y1", "ER", "", "T47D")]


def test_control_rows_are_assigned_by_sample_then_condition(sheet_parser):
    text = """sample,mark,condition,replicate,reads
a1,H3K27me3,a,1,1
a2,H3K27me3,a,2,2
b1,H3K27me3,b,1,3
c1,H3K27me3,c,1,4
a1,ATAC,,,atac_a1
other,ATAC-seq,b,,atac_b
unmatched_name,IgG,a,2,igg_a2
b1,rabbit IgG,b,1,igg_b1
"""
    libraries = sheet_parser(text, ["1", "2", "3", "4", "atac_a1", "atac_b", "igg_a2", "igg_b1"])
    assert [
        (join_file_stems(library.atac), library.atac_from, join_file_stems(library.igg))
        for library in libraries
    ] == [
        ("atac_a1", "own", "igg_a2"),
        ("atac_a1", "condition", "igg_a2"),
        ("atac_b", "condition", "igg_b1"),
        ("atac_a1 atac_b", "pool", "igg_a2 igg_b1"),
    ]


def test_sheet_with_only_controls_is_rejected(sheet_parser):
    with pytest.raises(TagclearError, match="it has only control rows"):
        sheet_parser("sample,mark,reads\na,IgG,1\n", ["1"])
