"""Reading BAM, CRAM, SAM and the paired-end text formats."""

import numpy as np
import pandas as pd
import pysam
import pytest

import tagclear
from support import SHARED, SIZES, assert_same_bins, format_tsv, needs_shared, run_correction
from tagclear import TagclearError
from tagclear.io import stream

FIRST_MATE_FLAGS = 99  # a proper pair's first mate, on the forward strand
SECOND_MATE_FLAGS = 147  # its second mate, on the reverse strand
CIGAR = "3S20M2D10M1I18M"  # 52 bases of the read, on 50 of the reference


def make_sam_records(fragments, name="r{}", mapq=(40, 40), flag=0, tags="", mate_shift=0):
    """Yield the SAM lines of both mates of each of `fragments`.

    `name` is formatted with the row index and the mate number. `mate_shift` is added to the mate's position.
    """
    for row in fragments.itertuples():
        starts = (row.start, row.end - 50)
        for mate_index, mate_flags in enumerate((FIRST_MATE_FLAGS, SECOND_MATE_FLAGS)):
            read_name = name.format(row.Index, mate_index + 1)
            position = starts[mate_index] + 1
            mate_position = starts[1 - mate_index] + 1 + mate_shift
            alignment_fields = (read_name, mate_flags | flag, row.chrom, position, mapq[mate_index], CIGAR)
            yield "\t".join(map(str, (*alignment_fields, "=", mate_position, 0, "A" * 52, "*"))) + tags


@pytest.fixture
def alignment_writer(write):
    """A function that writes SAM `lines` in shuffled order, in the format `suffix`, and returns the path."""

    def write_alignments(lines, suffix="bam", sizes=SIZES):
        lines = np.random.default_rng(0).permutation(list(lines)).tolist()
        header = [f"@SQ\tSN:{chrom}\tLN:{size}" for chrom, size in sizes.items()]
        sam_path = write("reads.sam", "\n".join([*header, *lines, ""]))
        if suffix == "sam":
            return sam_path
        format_arguments = ["-b"]
        if suffix == "cram":
            fasta = write("genome.fa", "".join(f">{chrom}\n{'A' * size}\n" for chrom, size in sizes.items()))
            format_arguments = ["-C", "-T", str(fasta)]
        path = sam_path.with_suffix(f".{suffix}")
        pysam.view(*format_arguments, "-o", str(path), str(sam_path), catch_stdout=False)
        for reference_file in sam_path.parent.glob("genome.fa*"):  # reading must not require the reference
            reference_file.unlink()
        return path

    return write_alignments


@pytest.mark.parametrize("suffix", ["bam", "cram", "sam"])
def test_mates_are_joined_into_fragments_and_filtered(cuttag, atac, alignment_writer, suffix, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_BYTES", 1000)
    lines = [
        *make_sam_records(cuttag),
        *make_sam_records(cuttag[:7], "again{}"),
        *make_sam_records(atac[10:13], "low{}", mapq=(40, 29)),
        *make_sam_records(atac[20:22], "second{}", flag=0x100),
        *make_sam_records(atac[30:32], "part{}", flag=0x800),
        *make_sam_records(atac[40:45], "qc{}", flag=0x200),
        next(make_sam_records(atac[50:], "orphan{}")),
        "chimera\t65\tchr1\t500\t40\t50M\tchr2\t500\t0\t*\t*",
        "chimera\t129\tchr2\t500\t40\t50M\tchr1\t500\t0\t*\t*",
        "nowhere\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*",
    ]
    path = alignment_writer(lines, suffix)
    result = run_correction(path, atac, genome=None)
    assert_same_bins(result, run_correction(cuttag, atac))
    assert result.summary["cuttag"]["dropped"] == {
        "duplicates": 7,
        "failed_qc": 5,
        "low_mapq": 3,
        "mate_missing": 1,
        "mates_on_two_chromosomes": 1,
        "secondary_or_supplementary": 8,
        "unmapped": 1,
    }
    assert run_correction(path, atac, min_mapq=29).summary["cuttag"]["kept"] == len(cuttag) + 3


@pytest.mark.parametrize(
    "options", [{"name": "same"}, {"name": "r{}/{}"}, {"name": "SRR1.{}.{}"}, {"mate_shift": 4}]
)
def test_mates_are_joined_despite_nonstandard_names_or_stale_positions(
    cuttag, atac, alignment_writer, options
):
    fragments = cuttag.drop_duplicates(["chrom", "start"])
    path = alignment_writer(make_sam_records(fragments, **options))
    assert_same_bins(run_correction(path, atac), run_correction(fragments, atac))


def test_single_end_alignments_match_stranded_bed(cuttag, atac, alignment_writer):
    reads = cuttag.assign(strand=np.where(cuttag.index % 2, "+", "-"))
    flags_by_strand = {"+": 0, "-": 0x10}
    lines = [
        f"r\t{flags_by_strand[row.strand]}\t{row.chrom}\t{row.start + 1}\t30\t"
        f"{row.end - row.start}M\t*\t0\t0\t*\t*"
        for row in reads.itertuples()
    ]
    assert_same_bins(run_correction(alignment_writer(lines), atac), run_correction(reads, atac))


def test_barcodes_are_read_from_barcode_tag(cuttag, atac, alignment_writer):
    tags = "\tXB:B:s,1,2\tXI:i:70000\tXA:Z:CBZ\tXC:Z:"
    path = alignment_writer(
        [
            *make_sam_records(cuttag, "a{}", tags=tags + "one"),
            *make_sam_records(cuttag, "b{}", tags=tags + "two"),
        ]
    )
    assert run_correction(path, atac).summary["cuttag"]["kept"] == len(cuttag)
    assert run_correction(path, atac, barcode_tag="XC").summary["cuttag"]["kept"] == 2 * len(cuttag)


@pytest.mark.parametrize(
    ("suffix", "removed_bytes"), [("bam", 28), ("bam", 999), ("cram", 38), ("cram", 999)]
)
def test_truncated_file_is_rejected(cuttag, atac, alignment_writer, write, suffix, removed_bytes):
    content = alignment_writer(make_sam_records(cuttag), suffix).read_bytes()
    with pytest.raises(TagclearError, match="cut is truncated"):
        run_correction(write("cut", content[:-removed_bytes]), atac)


def test_header_from_another_assembly_is_rejected(cuttag, atac, alignment_writer):
    with pytest.raises(TagclearError, match=r"gives chr2 25,000 bp.*another assembly"):
        run_correction(alignment_writer(make_sam_records(cuttag), sizes=SIZES | {"chr2": 25_000}), atac)


def test_error_suggests_min_mapq_if_all_reads_are_filtered(cuttag, atac, alignment_writer):
    with pytest.raises(TagclearError, match="Lower min_mapq="):
        run_correction(alignment_writer(make_sam_records(cuttag, mapq=(3, 3))), atac)


def test_bedpe_and_mate_rows_match_fragments(cuttag, atac, write):
    first = cuttag.assign(
        end=cuttag.start + 50, name=[f"r{row}/1" for row in cuttag.index], mapq=42, strand="+"
    )
    second = cuttag.assign(
        start=cuttag.end - 50, name=[f"r{row}/2" for row in cuttag.index], mapq=42, strand="-"
    )
    second.loc[5, "mapq"] = 3
    mates = format_tsv(pd.concat([first, second]).sample(frac=1, random_state=0))
    bedpe = format_tsv(
        pd.concat([second.iloc[:, :3], first.iloc[:, :4], second.iloc[:, 4:], first.strand], axis=1)
    )
    bedpe += ".\t-1\t-1\tchr1\t5\t55\tu\t0\t.\t+\nchr1\t5\t55\tchr2\t5\t55\tc\t42\t+\t-\n"
    for name, text in (("mates", mates), ("bedpe", bedpe)):
        result = run_correction(write(name, text), atac)
        assert result.summary["cuttag"]["files"][0]["format"] == name
        assert_same_bins(result, run_correction(cuttag.drop(5), atac))


@needs_shared
@pytest.mark.parametrize("suffix", ["cram", "bedpe.gz", "bed6.bed.gz"])
def test_real_library_gives_same_bins_in_each_format(suffix):
    def correct_file(file_suffix):
        path = SHARED / "formats" / f"K562_scATAC_GSM1596840.hg19.{file_suffix}"
        return run_correction(
            path, SHARED / "k562/atac_pooled_sc.hg19.bed.gz", genome="hg19", model="published"
        )

    assert_same_bins(correct_file(suffix), correct_file("bam"))


@needs_shared
@pytest.mark.parametrize(
    ("name", "format", "paired", "barcodes"),
    [
        ("formats/CTCF_PE_chr22_50k.macs_bedpe.gz", "fragments", True, False),
        ("formats/CTCF_SE_chr22_50k.bed.gz", "bed", False, False),
        ("formats/K562_scATAC_GSM1596840.hg19.tagAlign.gz", "bed", False, False),
        ("formats/fragments_header.tsv.gz", "fragments", True, True),
        ("formats/macs_test.fragments.tsv.gz", "fragments", True, True),
        ("cells/archr/PBSmall.tsv.gz", "fragments", True, True),
        ("formats/chromvar_RG.bam", "bam", True, True),
        ("k562/chip_H3K27me3.hg19.bam", "bam", True, False),
    ],
)
def test_format_of_real_file_is_detected(name, format, paired, barcodes):
    tag = "RG" if "RG" in name else "CB"
    result = tagclear.count_regions({"a": SHARED / name}, bin_size=10**7, barcode_tag=tag, quiet=True)
    details = result.summary["inputs"]["a"]["files"][0]
    assert details["format"] == format
    assert details["paired"] == paired
    assert details["barcodes"] == barcodes
