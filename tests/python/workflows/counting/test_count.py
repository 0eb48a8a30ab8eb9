"""Tests of `count_regions` against brute-force and pyBigWig references."""

import numpy as np
import pandas as pd
import pyBigWig
import pytest

import tagclear
from support import (
    SHARED,
    SIZES,
    compute_base_coverage,
    make_fragments,
    needs_shared,
    run_command,
    run_correction,
)
from tagclear import TagclearError
from tagclear.core.genome import Genome
from tagclear.io.bigwig_writer import write_bins


def compute_count_table(inputs, regions=None, **options):
    return tagclear.count_regions(inputs, regions, quiet=True, **options).table


def format_region_ids(regions):
    """Return "chrom:start-end" for each row of the DataFrame `regions`."""
    return [f"{row.chrom}:{row.start}-{row.end}" for row in regions.itertuples()]


def parse_region_slice(region_id):
    """Return the slice of bases for a `region_id` of the form "chrom:start-end"."""
    start, end = region_id.split(":")[1].split("-")
    return slice(int(start), int(end))


def test_mean_rpm_and_read_counts_are_exact(cuttag):
    regions = make_fragments(60, seed=5).sample(frac=1, random_state=0)
    coverage = {
        chrom: compute_base_coverage(cuttag[cuttag.chrom == chrom], size) for chrom, size in SIZES.items()
    }
    table = compute_count_table({"a": cuttag}, regions, genome=SIZES)
    assert table.index.tolist() == format_region_ids(regions)
    expected_means = [
        coverage[row.chrom][row.start : row.end].mean() * 1e6 / len(cuttag) for row in regions.itertuples()
    ]
    np.testing.assert_allclose(table.a, expected_means, rtol=1e-12)

    centres = (cuttag.start + cuttag.end) // 2
    expected_counts = [
        (centres.between(row.start, row.end - 1) & (cuttag.chrom == row.chrom)).sum()
        for row in regions.itertuples()
    ]
    assert compute_count_table({"a": cuttag}, regions, measure="count").a.tolist() == expected_counts


def test_fixed_bins_match_correct_bulk_coverage(cuttag, atac):
    table = compute_count_table({"a": cuttag}, bin_size=200, genome=SIZES)
    bins = run_correction(cuttag, atac).bins
    np.testing.assert_allclose(table.a[format_region_ids(bins)], bins.cuttag, rtol=1e-5)


def test_bin_counts_sum_to_fragment_count(cuttag):
    table = compute_count_table({"a": cuttag}, bin_size=777, genome=SIZES, measure="count")
    assert table.a.sum() == len(cuttag)


def test_uncovered_bases_are_zero_and_duplicate_regions_are_removed(write):
    track = write("a.bedgraph", "track type=bedGraph\n1\t10\t20\t4\n1\t30\t40\t-1\nMT\t0\t5\t2\n")
    regions = write("r.bed", "chr1\t0\t40\nchr1\t100\t200\nchr1\t0\t40\nchr9\t0\t10\nchrMT\t0\t10\n")
    assert compute_count_table([track], regions).a.to_dict() == {
        "chr1:0-40": 0.75,
        "chr1:100-200": 0,
        "chr9:0-10": 0,
        "chrMT:0-10": 1,
    }


@needs_shared
@pytest.mark.parametrize(
    "file_name", ["formats/K562_H3K27me3.chr9_4-6Mb.bigwig", "k562/cuttag_2M.read1_coverage_50bp.hg19.bw"]
)
def test_real_bigwig_means_match_pybigwig(file_name):
    peaks = pd.read_csv(SHARED / "k562/chip_ENCFF044JNJ.hg19.narrowPeak.gz", sep="\t", header=None)
    regions = peaks[peaks[0] == "chr9"].drop_duplicates([1, 2])
    with pyBigWig.open(str(SHARED / file_name)) as bigwig:
        expected = [
            np.nan_to_num(bigwig.values(*row, numpy=True)).astype(float).mean()
            for row in regions[[0, 1, 2]].values
        ]
    assert np.count_nonzero(expected) > 10
    np.testing.assert_allclose(compute_count_table({"a": SHARED / file_name}, regions).a, expected, rtol=1e-9)


@needs_shared
def test_real_bedgraph_means_match_brute_force():
    path = SHARED / "formats/seacr_IgG_chr1.bedgraph.gz"
    coverage = np.zeros(3_000_000)
    for _, start, end, value in pd.read_csv(path, sep="\t", header=None).values:
        coverage[start:end] = value
    table = compute_count_table({"a": path}, bin_size=1000)
    np.testing.assert_allclose(table.a[:3000], coverage.reshape(-1, 1000).mean(axis=1), rtol=1e-9)


@needs_shared
@pytest.mark.parametrize("peak_file", ["macs.narrowPeak", "macs.broadPeak"])
def test_real_read_means_match_brute_force(peak_file):
    path = SHARED / "formats/CTCF_SE_chr22_50k.bed.gz"
    reads = pd.read_csv(path, sep="\t", names=["chrom", "start", "end", "name", "score", "strand"])
    rpm = compute_base_coverage(reads, 52_000_000) * 1e6 / len(reads)
    table = compute_count_table({"a": path}, SHARED / "formats" / peak_file)
    expected = [rpm[parse_region_slice(region_id)].mean() for region_id in table.index]
    np.testing.assert_allclose(table.a, expected, rtol=1e-9)


def test_missing_regions_and_bin_size_is_rejected(cuttag):
    with pytest.raises(TagclearError, match="either regions= or bin_size="):
        compute_count_table({"a": cuttag})


def test_regions_without_shared_chromosome_are_rejected(cuttag, write):
    with pytest.raises(TagclearError, match=r"no chromosome is shared.*contig9"):
        compute_count_table({"a": cuttag}, write("r.bed", "contig9\t1\t9\n"))


def test_overlapping_bedgraph_intervals_are_rejected(write):
    track = write("o.bedgraph", "chr1\t0\t9\t1.5\nchr1\t5\t20\t1\n")
    with pytest.raises(TagclearError, match="overlap, at chr1:0"):
        compute_count_table([track], bin_size=10)


def test_truncated_bigwig_is_rejected(cuttag, atac, write, tmp_path):
    run_correction(cuttag, atac, out=tmp_path / "out")
    truncated_track = write("cut.bw", (tmp_path / "out/score.bw").read_bytes()[:700])
    with pytest.raises(TagclearError, match=r"cut\.bw is truncated"):
        compute_count_table([truncated_track], bin_size=100)


def test_normalized_counts_round_trip_through_bigwig(tmp_path, write):
    sizes_path = write("sizes", "chr1\t30050\nchr2\t20000\n")
    for sample in (0, 1):
        paths = [
            write(f"{mark}.bed", make_fragments(900, sample * 9 + mark).to_csv(sep="\t", index=False))
            for mark in (1, 2)
        ]
        inputs = (f"A={paths[0]}", f"B=1={paths[1]}")
        process = run_command(
            "count", *inputs, "--bin-size", 500, "--genome", sizes_path, "-o", tmp_path / f"s{sample}"
        )
        assert process.returncode == 0, process.stderr
    matrices = [f"s{sample}={tmp_path}/s{sample}/matrix.tsv" for sample in (0, 1)]
    assert run_command("normalize", *matrices, "--k", 2, "--bigwig", "-o", tmp_path / "n").returncode == 0
    normalized = pd.read_csv(tmp_path / "n/s1.tsv", sep="\t", index_col=0)
    recounted = compute_count_table({"B=1": tmp_path / "n/s1.B=1.bw"}, bin_size=500)
    pd.testing.assert_frame_equal(recounted, normalized[["B=1"]], rtol=1e-5)


def test_cell_group_columns_match_pseudo_bulk_libraries(cuttag):
    reads = cuttag.assign(barcode=[f"c{row % 5}" for row in cuttag.index])
    table = compute_count_table(reads, bin_size=1000, genome=SIZES, groups={"c3": "y", "c0": "x", "c1": "x"})
    pseudo_bulks = {"x": cuttag[cuttag.index % 5 < 2], "y": cuttag[3::5]}
    pd.testing.assert_frame_equal(table, compute_count_table(pseudo_bulks, bin_size=1000, genome=SIZES))


@pytest.fixture
def sheet_regions(cuttag, atac, write):
    """Regions to count in. The sheets' read files, in/one.bed and in/two.bed, are written too."""
    for name, reads in (("one", cuttag), ("two", atac)):
        write(f"in/{name}.bed", reads.to_csv(sep="\t", header=False, index=False))
    return cuttag[::20]


def test_sheet_produces_one_matrix_per_sample(cuttag, atac, sheet_regions, write, tmp_path):
    sheet = write("in/sheet.csv", "sample,mark,reads\na/b,x,one.bed\na/b,y,two.bed\nc,x,two.bed\n")
    result = tagclear.count_regions(sheet=sheet, regions=sheet_regions, out=tmp_path / "out", quiet=True)
    inputs_by_sample = {"a/b": {"x": cuttag, "y": atac}, "c": {"x": atac}}
    for sample, inputs in inputs_by_sample.items():
        pd.testing.assert_frame_equal(result.tables[sample], compute_count_table(inputs, sheet_regions))
    assert sorted(path.name for path in (tmp_path / "out").glob("*.tsv")) == ["a%2Fb.tsv", "c.tsv"]


def test_sheet_rows_with_same_sample_and_mark_are_pooled(sheet_regions, write):
    sheet = write("in/lanes.csv", "sample,mark,reads\na,x,one.bed; two.bed\nb,x,one.bed\nb,x,two.bed\n")
    tables = tagclear.count_regions(sheet=sheet, regions=sheet_regions, quiet=True).tables
    pd.testing.assert_frame_equal(tables["a"], tables["b"])


@pytest.mark.parametrize(
    ("sheet_text", "expected_message"),
    [
        ("sample,mark,reads\na,,one.bed", "row 2 of the sheet: mark is empty"),
        ("sample,mark,reads,reads\na,x,one.bed,two.bed", "the column reads is given twice"),
        ("sample,mark,reads\na,x,one.bed\na,x,./one.bed", "twice"),
    ],
)
def test_invalid_sheet_is_rejected(sheet_regions, write, sheet_text, expected_message):
    with pytest.raises(TagclearError, match=expected_message):
        tagclear.count_regions(sheet=write("in/bad.csv", sheet_text), regions=sheet_regions)


def test_parallel_bigwig_counting_matches_serial(tmp_path, monkeypatch):
    grid = Genome({"chr1": 40_000, "chr2": 30_000, "chr3": 10_000}).make_grid()
    values = np.random.default_rng(0).random(len(grid), np.float32)
    path = tmp_path / "t.bw"
    write_bins({path: values}, grid)
    monkeypatch.setattr("tagclear.workflows.counting.columns._MAX_SERIAL_BIGWIG_BYTES", 0)
    serial = tagclear.count_regions(path, bin_size=200, threads=1, quiet=True)
    parallel = tagclear.count_regions(path, bin_size=200, threads=2, quiet=True)
    np.testing.assert_allclose(parallel.table.iloc[:, 0], values)
    assert serial.summary["inputs"] == parallel.summary["inputs"]
