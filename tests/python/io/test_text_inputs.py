"""Each variant of a text file gives the same result, or an error that names the file and the line."""

import gzip

import numpy as np
import pandas as pd
import pysam
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tagclear
from support import SIZES, assert_same_bins, compute_base_coverage, format_tsv, run_correction
from tagclear import TagclearError

BARCODE = "ACGTACGTACGTACGT-1"


def compress_in_two_members(text):
    """Return `text` as two concatenated gzip members."""
    return gzip.compress(text[:999].encode()) + gzip.compress(text[999:].encode())


def format_with_extra_rows(frame, *rows):
    """Return `frame` as tab-separated text, followed by `rows`."""
    return format_tsv(frame) + "".join("\t".join(map(str, row)) + "\n" for row in rows)


# Each function serializes a DataFrame of fragments in a way that must not change the result.
SERIALIZERS = {
    "gzip": lambda frame: gzip.compress(format_tsv(frame).encode()),
    "concatenated gzip": lambda frame: compress_in_two_members(format_tsv(frame)),
    "CRLF": lambda frame: format_tsv(frame, lineterminator="\r\n"),
    "CR": lambda frame: format_tsv(frame, lineterminator="\r"),
    "BOM": lambda frame: "\ufeff" + format_tsv(frame),
    "BOM and header": lambda frame: "\ufeff" + format_tsv(frame, header=True),
    "no last newline": lambda frame: format_tsv(frame)[:-1],
    "blank lines": lambda frame: "\n" + format_tsv(frame, lineterminator="\n \n") + "\t\t\n",
    "spaces": lambda frame: format_tsv(frame).replace("\t", "  "),
    "some spaces": lambda frame: format_tsv(frame[:200]) + format_tsv(frame[200:], sep=" "),
    "trailing tabs": lambda frame: format_tsv(frame).replace("\n", "\t\n"),
    "commas": lambda frame: format_tsv(frame, sep=",", header=True),
    "quotes": lambda frame: format_tsv(frame, quoting=2),
    "track lines": lambda frame: (
        'browser position chr1:1-9\ntrack name="a b"\n'
        + format_tsv(frame[:9])
        + "track x\n"
        + format_tsv(frame[9:])
    ),
    "header": lambda frame: format_tsv(frame, header=True),
    "Cell Ranger": lambda frame: (
        "# id=x\n#\n" + format_tsv(frame.assign(cell=BARCODE, count=frame.index % 9 + 1))
    ),
    "strand in column 6": lambda frame: format_tsv(
        frame.assign(cell=BARCODE, count=2, strand=np.where(frame.index % 2, "+", "-"))
    ),
    "no strand in column 6": lambda frame: format_tsv(frame.assign(name=".", score=0, strand=".")),
    "length in column 4": lambda frame: format_tsv(frame.assign(length=frame.end - frame.start)),
    "read names and duplicates": lambda frame: format_tsv(
        pd.concat([frame, frame], ignore_index=True).pipe(
            lambda rows: rows.assign(name="r" + rows.index.astype(str))
        )
    ),
    "names with spaces": lambda frame: format_tsv(frame.assign(name="a b c")),
    "exponents": lambda frame: format_tsv(frame.astype({"start": float, "end": float}), float_format="%.6e"),
    "1 for chr1": lambda frame: format_tsv(frame).replace("chr", ""),
    "both spellings": lambda frame: format_tsv(frame) + format_tsv(frame[:50]).replace("chr", ""),
    "unsorted": lambda frame: format_tsv(frame.sample(frac=1, random_state=0)),
    "duplicates": lambda frame: format_tsv(pd.concat([frame, frame[::3]])),
    "other contigs": lambda frame: format_with_extra_rows(
        frame, ("chrM", 5, 90), ("E_coli", 5, 90), ("HLA-A*01:01", 7, 70)
    ),
    "overhang": lambda frame: format_tsv(
        frame.assign(end=frame.end + 40 * (frame.end == frame.chrom.map(SIZES)))
    ),
    "a read past the chromosome end": lambda frame: format_with_extra_rows(frame, ("chr2", 20_001, 20_100)),
}


@pytest.mark.parametrize("variant", SERIALIZERS)
def test_text_variant_matches_data_frame(cuttag, atac, write, variant):
    path = write("données 1/reads.txt", SERIALIZERS[variant](cuttag))
    assert_same_bins(run_correction(path, atac), run_correction(cuttag, atac))


def test_compression_is_detected_regardless_of_extension(cuttag, atac, write):
    plain_path = write("plain.bed.gz", format_tsv(cuttag))
    pysam.tabix_compress(str(plain_path), str(plain_path.with_name("bgzip.bed")))
    for path in (plain_path, plain_path.with_name("bgzip.bed")):
        assert_same_bins(run_correction(path, atac), run_correction(cuttag, atac))


def test_coordinates_in_scientific_notation_are_parsed(write):
    result = tagclear.count_regions(
        {"a": write("a.bg", "chr1\t0\t1e+05\t2\n")}, write("r.bed", "chr1\t5e+04\t1.5e+05\n"), quiet=True
    )
    assert result.table.a.to_dict() == {"chr1:50000-150000": 1.0}


@pytest.mark.parametrize("genome", [SIZES, None])
def test_other_contigs_are_counted_as_dropped_and_excluded_from_depth(cuttag, atac, write, genome):
    extra_rows = [("chrM", 1, 99), ("MT", 1, 99), ("spike_in", 1, 99), ("chrUn_KI270302v1", 1, 99)]
    cuttag_path = write("c.bed", format_with_extra_rows(cuttag, *extra_rows, ("odd", 1, 99)))
    atac_path = write("a.bed", format_with_extra_rows(atac, *extra_rows).replace("chr", ""))
    result = run_correction(cuttag_path, atac_path, genome=genome)
    assert_same_bins(result, run_correction(cuttag, atac, genome=genome))
    assert result.summary["cuttag"]["dropped"] == {"mitochondrial": 2, "other_contigs": 3}


def test_unusual_contig_names_are_preserved(cuttag, atac, tmp_path):
    names = {"chr1": "tracking|é:1-2", "chr2": "1e5"}
    renamed = [frame.assign(chrom=frame.chrom.map(names)) for frame in (cuttag, atac)]
    result = run_correction(
        *renamed, genome={names[chrom]: size for chrom, size in SIZES.items()}, out=tmp_path / "out"
    )
    np.testing.assert_array_equal(result.bins.score, run_correction(cuttag, atac).bins.score)
    assert set(run_correction(*renamed, genome=None).bins.chrom) == set(names.values())


def test_duplicates_are_removed_per_barcode_and_only_for_fragments(cuttag, atac):
    def count_kept_copies(frame, **options):
        """Return the mean number of copies of each fragment of `cuttag` that are kept from `frame`."""
        return run_correction(frame, atac, **options).summary["cuttag"]["kept"] / len(cuttag)

    duplicated = pd.concat([cuttag, cuttag])
    assert count_kept_copies(duplicated) == 1
    assert count_kept_copies(duplicated, keep_duplicates=True) == 2
    assert (
        count_kept_copies(pd.concat([duplicated.assign(barcode="cell1"), duplicated.assign(barcode="cell2")]))
        == 2
    )
    assert count_kept_copies(duplicated.assign(strand="+")) == 2


def test_format_option_overrides_detection_and_is_recorded(cuttag, atac):
    stranded = cuttag.assign(strand="+")
    assert run_correction(stranded, atac).summary["cuttag"]["files"][0]["format"] == "bed"
    overridden = run_correction(stranded, atac, format="fragments")
    assert overridden.summary["cuttag"]["files"][0]["format"] == "fragments"
    assert_same_bins(overridden, run_correction(cuttag, atac))
    with pytest.raises(TagclearError, match="is text, not bam"):
        run_correction(cuttag, atac, format="bam")


def test_data_frames_and_bedtools_are_accepted(cuttag, atac, write):
    from pybedtools import BedTool

    expected = run_correction(cuttag, atac)
    path = write("reads.bed", format_tsv(cuttag))
    reordered = (
        cuttag[["end", "chrom", "start"]]
        .rename(columns=str.title)
        .astype({"Chrom": "category", "End": float})
    )
    for source in (
        reordered,
        cuttag.set_axis(range(3), axis=1),
        BedTool(str(path)),
        BedTool(str(path)).filter(len),
    ):
        assert_same_bins(run_correction(source, atac), expected)
    with pytest.raises(TagclearError, match="DataFrame, row 3: column 2"):
        run_correction(cuttag.assign(start=cuttag.start.mask(cuttag.index == 2)), atac)


def test_bedgraph_is_accepted_for_atac_but_not_for_cuttag(cuttag, atac, write):
    bedgraph = pd.concat(
        pd.DataFrame({"chrom": chrom, "start": range(size), "end": range(1, size + 1)}).assign(
            value=7.5 * compute_base_coverage(atac[atac.chrom == chrom], size)
        )
        for chrom, size in SIZES.items()
    )
    zero_row = "chr3\t0\t900000\t0\n"  # bamCoverage writes this for a chromosome without reads
    result = run_correction(
        cuttag, write("atac.txt", format_tsv(bedgraph) + zero_row), genome=SIZES | {"chr3": 900_000}
    )
    assert result.summary["atac"]["files"][0]["format"] == "bedgraph"
    np.testing.assert_allclose(result.bins.score, run_correction(cuttag, atac).bins.score, atol=2e-3)
    with pytest.raises(TagclearError, match="needs the reads themselves"):
        run_correction(bedgraph, atac)


VALID_ROWS = "chr1\t10\t90\nchr1\t20\t95\n"
# The content of each invalid file, and a pattern for its error message.
INVALID_FILES = {
    "": "is empty",
    "# only a comment\n\n": "is empty",
    "chrom\tstart\tend\n": "is empty",
    VALID_ROWS + "chr1\t30\t99chr1\t40\t99\n" + VALID_ROWS: "line 3: 5 columns.*fused",
    "chr1\t30\t99chr1\t40\t99\n" + VALID_ROWS: "line 1: 5 columns.*fused",
    VALID_ROWS + "\n# note\nchr1\t99\t30\n": "line 5: the end is before the start",
    VALID_ROWS + "chr1\t-5\t30\n": "line 3: the start is negative",
    VALID_ROWS + "chr1\t1": "line 3: 2 columns.*truncated",
    VALID_ROWS + "chr1\tNA\t30\n": "line 3: column 2 must be a whole number",
    "chr1\tNA\tNA\n" + VALID_ROWS: "line 1: column 2 must be a whole number",
    VALID_ROWS + "chr1\t1.5\t30\n": "line 3: column 2 must be a whole number",
    VALID_ROWS + "chr1\t1\t99999999999999999999999\n": "line 3: column 3 .*limit",
    VALID_ROWS + "x" * 3_000_000: "line 3: the line is over the limit",
    "chr1\t1\t9\t.\t.\t+\n" * 3 + "chr1\t1\t9\t.\t.\t?\n": r"line 4: expected the strand \+ or -",
    "chr1\t1\t9\tp\t5\t.\t1.5\t2.5\t3.5\t4\n": "looks like a list of peaks",
    "chr1\t1\t9\t3\nchr1\t20\t90\t1\n": "could be a bedGraph, or fragments",
    "chr1\t40000\t40100\n" * 20 + VALID_ROWS * 20: "20 rows lie past the chromosome ends.*another assembly",
    "scaffold7\t1\t90\n": r"has scaffold7; ATAC .* has chr1, chr2; the genome .* has chr1, chr2",
    gzip.compress(VALID_ROWS.encode() * 999, mtime=0)[:-9]: "truncated",
    VALID_ROWS.encode("utf-16"): "UTF-8",
}


@pytest.mark.parametrize("case", range(len(INVALID_FILES)))
def test_invalid_file_is_reported_and_nothing_is_written(atac, write, tmp_path, case):
    content, message = list(INVALID_FILES.items())[case]
    with pytest.raises(TagclearError, match=f"reads.bed.*{message}"):
        run_correction(write("reads.bed", content), atac, out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["reads.bed"]


def test_bgzf_without_end_block_is_rejected(cuttag, atac, write):
    plain_path = write("reads.bed", format_tsv(cuttag))
    pysam.tabix_compress(str(plain_path), f"{plain_path}.gz")
    with pytest.raises(TagclearError, match="lacks the BGZF end block"):
        run_correction(write("cut.gz", plain_path.with_suffix(".bed.gz").read_bytes()[:-28]), atac)


def test_contig_and_bin_limits_are_enforced():
    fragments = pd.DataFrame(
        {"chrom": [f"c{number}" for number in range(500_001)], "start": 1_999_999_900, "end": 2_000_000_000}
    )
    with pytest.raises(TagclearError, match="more contigs than the limit"):
        run_correction(fragments, fragments, genome=None)
    with pytest.raises(TagclearError, match="bins of 200 bp, over the limit"):
        run_correction(fragments[:1000], fragments[:1000], genome=None)


# The fuzz test inserts these byte strings into these valid files.
FUZZ_INSERTIONS = [
    b"\t",
    b" ",
    b"\n",
    b"\r",
    b",",
    b";",
    b'"',
    b"#",
    b"-",
    b"+",
    b".",
    b"e",
    b"1e+05",
    b"/1",
    b"track",
    b"\xff",
    b"\0",
    b"9" * 12,
    b"nan",
    b"",
]
FUZZ_CORPUS = [
    VALID_ROWS * 3,
    "chr1\t1\t51\tr/1\t40\t+\nchr1\t90\t140\tr/2\t40\t-\n" * 2,
    "chr1\t1\t51\tchr1\t90\t140\tr\t40\t+\t-\n" * 3,
    "chr1\t0\t50\t0.5\nchr1\t50\t90\t2\n",
    f"chr1\t5\t99\t{BARCODE}\t1\t+\n" * 3,
    "id\tA\tB\nr1\t1.5\t2\nr2\t3\t4\nr3\t0\t1\n",
]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(FUZZ_CORPUS),
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 3), st.sampled_from(FUZZ_INSERTIONS)), max_size=5),
)
def test_corrupted_text_gives_finite_values_or_tagclear_error(write, valid_text, edits):
    from tagclear.io.tables.matrices import read_matrix
    from tagclear.preprocessing.genomes import load_genome

    content = bytearray(valid_text.encode())
    for offset, removed_count, insertion in edits:
        content[offset : offset + removed_count] = insertion
    path = write("fuzzed", bytes(content))
    readers = [
        lambda: (
            tagclear.count_regions(
                {"a": path}, bin_size=5000, genome=SIZES, quiet=True, threads=1
            ).matrix.values
        ),
        lambda: read_matrix(path, "fuzzed").values,
        lambda: load_genome(path).sizes,
    ]
    for reader in readers:
        try:
            assert np.isfinite(reader()).all()
        except TagclearError as error:
            assert "fuzzed" in str(error)
