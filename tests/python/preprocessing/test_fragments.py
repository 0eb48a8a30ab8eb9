"""Tests of how rows and read pairs are converted to fragments, and of which are dropped."""

from itertools import chain

import numpy as np
import pandas as pd
import pytest

import tagclear
from support import SIZES, assert_same_bins, format_tsv, run_command, run_correction
from tagclear import TagclearError
from tagclear.runtime.sources import CellSubset

CHROMOSOME_REGION = pd.DataFrame({"chrom": ["chr1"], "start": [0], "end": [30_000]})


def make_sam_pair(name, start, end, flags=(99, 147)):
    """Return the SAM lines of two 40 bp mates that span the fragment from `start` to `end`."""
    positions = (start + 1, end - 39)
    return [
        f"{name}\t{flag}\tchr1\t{position}\t40\t40M\t=\t{mate_position}\t0\t*\t*"
        for flag, position, mate_position in zip(flags, positions, positions[::-1], strict=True)
    ]


@pytest.fixture
def sam_writer(write):
    """A function that writes lists of SAM lines under a header, and returns the path."""

    def write_sam(*line_groups):
        return write("a.sam", "\n".join(["@SQ\tSN:chr1\tLN:30000", *chain(*line_groups), ""]))

    return write_sam


def count_fragments(source, **options):
    return tagclear.count_regions({"a": source}, CHROMOSOME_REGION, measure="count", quiet=True, **options)


def count_kept_and_dropped(source, **options):
    """Return the number of fragments kept from `source`, and the numbers dropped by reason."""
    summary = count_fragments(source, **options).summary["inputs"]["a"]
    return summary["kept"], summary["dropped"]


def test_improper_and_overlong_pairs_are_dropped_and_counted(sam_writer):
    proper = make_sam_pair("a", 100, 300)
    overlong = make_sam_pair("b", 100, 2500)
    unflagged = make_sam_pair("c0", 900, 1200, (97, 145))
    same_strand = make_sam_pair("c1", 900, 1200, (65, 129))
    outward_facing = make_sam_pair("c2", 900, 1200, (81, 161))

    path = sam_writer(unflagged, same_strand, outward_facing, proper, overlong)
    assert count_kept_and_dropped(path) == (1, {"improper_pairs": 3, "too_long": 1})
    path = sam_writer(unflagged, same_strand, outward_facing)  # no pair is flagged as proper
    assert count_kept_and_dropped(path) == (1, {"improper_pairs": 2})
    path = sam_writer(proper, overlong)
    assert count_kept_and_dropped(path, min_length=201, max_length=2400) == (1, {"too_short": 1})


def test_improper_and_overlong_pairs_are_dropped_from_text_formats(write):
    pairs = [(100, 260, "+", "-"), (100, 9000, "+", "-"), (500, 700, "+", "+"), (800, 990, "-", "+")]
    bedpe = ""
    mates = ""
    for start1, start2, strand1, strand2 in pairs:
        mate1 = f"chr1\t{start1}\t{start1 + 40}"
        mate2 = f"chr1\t{start2}\t{start2 + 40}"
        bedpe += f"{mate1}\t{mate2}\tr{start1}\t40\t{strand1}\t{strand2}\n"
        mates += f"{mate1}\tr{start2}/1\t40\t{strand1}\n{mate2}\tr{start2}/2\t40\t{strand2}\n"
    for text in (bedpe, mates):
        assert count_kept_and_dropped(write("a.txt", text)) == (1, {"improper_pairs": 2, "too_long": 1})


def test_long_fragment_does_not_reduce_domain_score():
    rng = np.random.default_rng(0)
    start = np.concatenate(
        [rng.integers(0, 400_000, 40), rng.integers(200_000, 205_000, 60), rng.integers(207_500, 212_000, 60)]
    )
    reads = pd.DataFrame({"chrom": "chr1", "start": [*start, 205_250], "end": [*(start + 150), 207_250]})
    atac = pd.DataFrame({"chrom": "chr1", "start": np.arange(0, 400_000, 30)}).eval("end = start + 100")
    result = run_correction(reads, atac, genome={"chr1": 400_200}, cuttag_depth=2e6, atac_depth=5e9)
    assert result.rejected.empty
    assert result.peaks.score.between(500, 1000).all()
    assert (result.peaks.end - result.peaks.start).sum() > 9000


def test_unpaired_mates_with_different_names_are_not_joined(sam_writer):
    unpaired_mates = [make_sam_pair("x", 5000, 5300)[0], make_sam_pair("y", 5000, 5300)[1]]
    path = sam_writer(make_sam_pair("a", 100, 300), unpaired_mates)
    assert count_kept_and_dropped(path) == (1, {"mate_missing": 2})


def test_duplicate_flags_override_coordinate_deduplication(sam_writer):
    single_reads = [f"r{flag}\t{flag}\tchr1\t100\t40\t50M\t*\t0\t0\t*\t*" for flag in (0, 1024, 1040)]
    assert count_kept_and_dropped(sam_writer(single_reads)) == (1, {"duplicates": 2})

    identical_pairs = [*make_sam_pair("a", 100, 300), *make_sam_pair("b", 100, 300)]
    assert count_kept_and_dropped(sam_writer(identical_pairs)) == (1, {"duplicates": 1})

    flagged_path = sam_writer(identical_pairs, make_sam_pair("c", 100, 300, (1123, 1171)))
    assert count_kept_and_dropped(flagged_path) == (2, {"duplicates": 1})
    assert count_kept_and_dropped(flagged_path, keep_duplicates=True) == (3, {})

    umi_path = sam_writer(["@PG\tID:x\tCL:umi_tools dedup -I a.bam"], identical_pairs)
    assert count_kept_and_dropped(umi_path) == (2, {})


@pytest.mark.parametrize("name_template", ["{}:read1", "A00:7:HXY:1:11:22:33_{}_ACGTAC", "SRR1.5|{}"])
@pytest.mark.parametrize("suffix", ["", "-1"])
def test_barcodes_are_parsed_from_read_names(sam_writer, name_template, suffix):
    groups = {f"ACGTTGCAACGT{suffix}": "A", f"TTTTGGGGCCCC{suffix}": "B"}
    path = sam_writer(*(make_sam_pair(name_template.format(barcode), 100, 300) for barcode in groups))
    kept_count, _ = count_kept_and_dropped(path)
    assert kept_count == 2
    assert count_fragments(path, groups=groups).table.iloc[0].to_dict() == {"A": 1, "B": 1}


def test_sample_index_is_not_parsed_as_barcode(sam_writer):
    path = sam_writer(make_sam_pair("r1#ACGTACGT", 100, 300), make_sam_pair("r2#ACGTACGA", 100, 300))
    kept_count, _ = count_kept_and_dropped(path)
    assert kept_count == 1


def test_stranded_fragments_and_interleaved_mates_are_read_as_fragments(cuttag, atac, write):
    expected = run_correction(cuttag, atac)
    strands = np.where(cuttag.index % 2, "+", "-")
    chromap_fragments = cuttag.assign(name="N", mapq=60, strand=strands, count=1)
    named_fragments = cuttag.assign(name="r" + cuttag.index.astype(str), score=42, strand=strands)
    interleaved_mates = "".join(
        f"{row.chrom}\t{row.start}\t{row.start + 50}\tN\t60\t+\n"
        f"{row.chrom}\t{row.end - 50}\t{row.end}\tN\t60\t-\t2\n"
        for row in cuttag.itertuples()
    )
    for text in (format_tsv(chromap_fragments), format_tsv(named_fragments), interleaved_mates):
        assert_same_bins(run_correction(write("a.bed", text), atac), expected)
    trimmed_lengths = np.minimum(named_fragments.end - named_fragments.start, 250)
    trimmed_reads = named_fragments.assign(end=named_fragments.start + trimmed_lengths)
    assert run_correction(trimmed_reads, atac).summary["cuttag"]["files"][0]["format"] == "bed"


def test_patty_input_layout_is_read_as_single_reads_and_reported(cuttag, atac):
    summary = run_correction(cuttag.assign(name=".", score=".", strand="+"), atac).summary
    assert summary["cuttag"]["files"][0]["format"] == "bed"
    assert any("give --format fragments" in line for line in summary["decisions"])


@pytest.mark.parametrize("is_file", [False, True])
def test_columns_are_identified_by_name(cuttag, write, is_file):
    def count_with_reversed_columns(frame):
        frame = frame[frame.columns[::-1]]
        source = write("a.csv", frame.to_csv(index=False)) if is_file else frame
        result = tagclear.count_regions(
            {"a": source}, bin_size=9000, genome=SIZES, measure="count", quiet=True
        )
        return result.table.a.sum()

    with_mapq = cuttag.assign(mapq=np.where(cuttag.index < 9, 3, 40))
    assert count_with_reversed_columns(with_mapq) == len(cuttag) - 9

    copy_counts = np.where(cuttag.index % 100, 1, 12)
    with_counts = cuttag.assign(name="r" + cuttag.index.astype(str), count=copy_counts, strand="+")
    assert count_with_reversed_columns(with_counts) == len(cuttag)

    duplicated = pd.concat([cuttag, cuttag], ignore_index=True)
    with_string_barcodes = duplicated.assign(barcode="c" + duplicated.index.astype(str))
    assert count_with_reversed_columns(with_string_barcodes) == len(duplicated)
    with_integer_barcodes = duplicated.assign(barcode=duplicated.index, note="x")
    assert count_with_reversed_columns(with_integer_barcodes) == len(duplicated)


def test_cell_subset_reads_only_selected_barcodes(cuttag, write):
    cells = cuttag.assign(barcode=np.array(["ACGTACGT-1", "TTTTGGGG-1", "CCCCAAAA-1"])[cuttag.index % 3])
    subset = CellSubset(write("cells.tsv", format_tsv(cells)), ["TTTTGGGG-1", "absent"])
    assert count_fragments(subset).table.equals(count_fragments(cells[1::3]).table)


def test_repeated_option_is_rejected_or_merged(write, tmp_path):
    write("a.bed", "chr1\t100\t200\nchr1\t1100\t1200\nchr1\t2100\t2200\n")
    write("r.bed", "chr1\t0\t5000\n")
    write("b1.bed", "chr1\t150\t160\n")
    write("b2.bed", "chr1\t1150\t1160\n")
    arguments = ["count", "a.bed", "--regions", "r.bed", "--measure", "count", "-o", "out"]

    process = run_command(*arguments, "--regions=b1.bed", cwd=tmp_path)
    assert process.returncode == 1
    assert "--regions is given twice" in process.stderr

    run_command(*arguments, "--blacklist", "b1.bed", "--blacklist", "b2.bed", cwd=tmp_path)
    assert (tmp_path / "out/matrix.tsv").read_text().endswith("\t1\n")


def test_empty_chromosome_group_in_arrow_file_is_skipped(tmp_path):
    import h5py

    with h5py.File(tmp_path / "a.arrow", "w") as file:
        file.create_group("Fragments/chr2")
        file["Fragments/chr1/Ranges"] = [[101, 501], [90, 80]]
        file["Fragments/chr1/RGValues"] = [b"A"]
        file["Fragments/chr1/RGLengths"] = [2]
    assert count_kept_and_dropped(tmp_path / "a.arrow") == (2, {})


def test_too_few_cells_are_rejected(cuttag, atac):
    cells = cuttag.assign(barcode=cuttag.index % 11)
    with pytest.raises(TagclearError, match="only 11 cells"):
        tagclear.correct_cells(cells, atac, "H3K27me3", model="builtin", min_fragments=1, quiet=True)


def test_qc_without_accessibility_is_rejected(cuttag):
    with pytest.raises(TagclearError, match="Give atac=; or give as openness="):
        tagclear.bias_qc(cuttag, None, "H3K27me3")
