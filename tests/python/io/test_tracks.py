"""Reading third-party bigWig files, and writing tagclear's own."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyBigWig
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagclear
from support import SIZES, make_fragments, run_correction
from tagclear import TagclearError
from tagclear.core.genome import Genome, Intervals
from tagclear.io import bigwig
from tagclear.io.bigwig_writer import write_bins, write_regions

TRACK_LENGTH = 3_500_000
PEAKS = pd.DataFrame([("chr1", 0, 100), ("chrY", 0, 100)])


class ReferenceTrack(NamedTuple):
    """A bigWig file, and its value at each base of chr1."""

    path: Path
    base_values: np.ndarray


class CorrectionOutput(NamedTuple):
    """The output directory of a correction, and the expected value at each base of chr1, by track name."""

    directory: Path
    base_values: dict[str, np.ndarray]


def write_track(path, lengths, value=1.0):
    """Write a bigWig with `value` on the first 1,000 bases of each contig in `lengths`, and return `path`."""
    with pyBigWig.open(str(path), "w") as file:
        file.addHeader(list(lengths.items()))
        for name in lengths:
            file.addEntries(name, [0], values=[value], span=1000)
    return path


def count_regions(inputs, regions, **options):
    return tagclear.count_regions(inputs, regions, quiet=True, **options)


@pytest.fixture(scope="module")
def track(tmp_path_factory):
    """A track with dense intervals that have gaps and repeated values, one long interval, then a few more."""
    rng = np.random.default_rng(0)
    dense_boundaries = rng.integers(0, 1_900_000, 90_000)
    sparse_boundaries = rng.integers(3_100_000, TRACK_LENGTH, 50)
    boundaries = np.unique(np.r_[dense_boundaries, sparse_boundaries, TRACK_LENGTH])
    has_value = (rng.random(len(boundaries) - 1) < 0.8) | (np.diff(boundaries) > 1e6)
    starts = boundaries[:-1][has_value]
    ends = boundaries[1:][has_value]
    values = rng.choice([0.5, 1.0, 7.25], len(starts))
    path = tmp_path_factory.mktemp("track") / "t.bw"
    with pyBigWig.open(str(path), "w") as file:
        file.addHeader([("chr1", TRACK_LENGTH)])
        file.addEntries(["chr1"] * len(starts), starts, ends=ends, values=values)
    base_values = np.zeros(TRACK_LENGTH)
    for start, end, value in zip(starts, ends, values, strict=True):
        base_values[start:end] = value
    return ReferenceTrack(path, base_values)


@pytest.mark.parametrize("region_count", [3, 2000])
@pytest.mark.parametrize("has_blacklist", [False, True])
def test_region_means_are_exact_for_dense_and_sparse_signal(track, region_count, has_blacklist):
    rng = np.random.default_rng(region_count)
    starts = np.r_[999_990, 2_499_000, rng.integers(0, TRACK_LENGTH - 5000, region_count)]
    ends = starts + rng.integers(20, 5000, len(starts))
    regions = pd.DataFrame({"chrom": "chr1", "start": starts, "end": ends})
    base_values = track.base_values.copy()
    blacklist = None
    if has_blacklist:
        blacklist = pd.DataFrame(
            [("chr1", 999_995, 1_000_003), ("chr1", 2_400_000, 2_499_010), ("1", 2_410_000, 2_420_000)]
        )
        for _, start, end in blacklist.to_numpy():
            base_values[start:end] = 0
    actual = count_regions({"t": track.path}, regions, blacklist=blacklist).table.t
    expected = [base_values[row.start : row.end].mean() for row in regions.itertuples()]
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_only_selected_tiles_are_read(track):
    with bigwig.open_bigwig(track.path) as file:
        signal = bigwig.read_signal(file, ["chr1"], lambda start, end: start == 500_000)
    assert signal.start.min() >= 500_000
    assert signal.end.max() <= 600_000
    assert signal.compute_depth() * 146 == pytest.approx(track.base_values[500_000:600_000].sum())


def test_tracks_on_different_assemblies_are_rejected(tmp_path):
    hg19_track = write_track(tmp_path / "old.bw", {"chr1": 249_250_621})
    hg38_track = write_track(tmp_path / "new.bw", {"1": 248_956_422})
    with pytest.raises(TagclearError, match=r"old.bw is on hg19 but .*new.bw is on hg38"):
        count_regions([hg19_track, hg38_track], PEAKS)
    with pytest.raises(TagclearError, match=r"genome is on hg38 but .*old.bw is on hg19"):
        count_regions([hg19_track], PEAKS, genome="hg38")
    unidentified_track = write_track(tmp_path / "inferred.bw", {"chr1": 5_000_000})
    assert count_regions([hg19_track, unidentified_track], PEAKS).table.iloc[0].tolist() == [1, 1]


def test_missing_chromosome_and_negative_values_give_warnings(tmp_path):
    male_track = write_track(tmp_path / "male.bw", {"chr1": 5000, "chrY": 5000})
    ratio_track = write_track(tmp_path / "ratio.bw", {"chr1": 5000}, -1.0)
    missing_warning, negative_warning = count_regions([male_track, ratio_track], PEAKS).summary["warnings"]
    assert "ratio.bw has nothing on chrY, where 1 regions" in missing_warning
    assert negative_warning.startswith("ratio has negative values")


@pytest.mark.parametrize("widths", [(50, 50, 50), (50, 10, 30)])
def test_region_values_round_trip(tmp_path, widths):
    start = np.array([100, 0, 20])
    regions = Intervals(np.array([0, 0, 2]), start, start + widths)
    write_regions({tmp_path / "t.bw": np.array([1.0, 2, 3])}, Genome(dict.fromkeys("abc", 500)), regions)
    with pyBigWig.open(str(tmp_path / "t.bw")) as file:
        intervals = [file.intervals(name) or () for name in "abc"]
    assert intervals == [((0, widths[1], 2), (100, 150, 1)), (), ((20, 20 + widths[2], 3),)]


@pytest.fixture(scope="module")
def low_coverage_output(tmp_path_factory, atac):
    """The tracks of a correction with few reads, a blacklist, and a chromosome without reads."""
    directory = tmp_path_factory.mktemp("low_coverage")
    result = run_correction(
        make_fragments(40, 3),
        atac,
        tracks=["score", "corrected", "cuttag", "atac"],
        blacklist=pd.DataFrame([("chr1", 4000, 6000)]),
        genome=SIZES | {"chr3": 10_000},
        out=directory,
    )
    bins = result.bins.query("chrom == 'chr1'")
    base_values = {}
    for name in ("corrected", "cuttag"):
        base_values[name] = np.zeros(30_000)
        for start, end, value in zip(bins.start, bins.end, bins[name], strict=True):
            base_values[name][start:end] = value
    return CorrectionOutput(directory, base_values)


def test_coverage_tracks_are_zero_filled_and_score_track_has_gaps(low_coverage_output):
    directory, base_values = low_coverage_output
    for name in ("corrected", "cuttag", "atac", "score"):
        is_score = name == "score"
        with pyBigWig.open(str(directory / f"{name}.bw")) as file:
            assert (file.header()["nBasesCovered"] == 60_050) == (not is_score)
            assert file.intervals("chr3") == (None if is_score else ((0, 10_000, 0),))
            assert file.stats("chr1", 4000, 6000, exact=True) == [None if is_score else 0]
            if name in base_values:
                means = base_values[name].reshape(3, -1).mean(axis=1)
                np.testing.assert_allclose(file.stats("chr1", 0, 30_000, nBins=3, exact=True), means, 1e-5)


@pytest.mark.skipif(not shutil.which("multiBigwigSummary"), reason="deepTools is not installed")
def test_deeptools_computes_expected_bin_means(low_coverage_output, tmp_path):
    directory, base_values = low_coverage_output
    paths = [directory / f"{name}.bw" for name in base_values]
    options = ["-bs", "10000", "-o", tmp_path / "x.npz", "--outRawCounts", tmp_path / "x.tab"]
    subprocess.run(["multiBigwigSummary", "bins", "-b", *paths, *options], check=True, capture_output=True)
    table = pd.read_table(tmp_path / "x.tab", skiprows=1, header=None).sort_values([0, 1])
    means = [values.reshape(3, -1).mean(axis=1) for values in base_values.values()]
    np.testing.assert_allclose(table.iloc[:3, 3:].T, means, 1e-4)


def test_cluster_track_is_zero_filled(tmp_path):
    genome = {"chr1": 3_000_000}
    simulation = tagclear.simulate_cells(cells=60, genome=genome, quiet=True)
    options = {"model": "builtin", "genome": genome, "cluster_tracks": True, "out": tmp_path, "quiet": True}
    tagclear.correct_cells(simulation["fragments"], simulation["atac"], "H3K27me3", **options)
    with pyBigWig.open(str(next(tmp_path.glob("cluster*.bw")))) as file:
        assert file.header()["nBasesCovered"] == 3_000_000
        assert file.stats("chr1", type="min") == [0]


@pytest.mark.parametrize("value_choices", [[1, 2], [np.nan, 1, 2], [0, 0, 1, np.nan]])
def test_bin_values_round_trip(tmp_path, value_choices):
    grid = Genome({"a": 35, "b": 200_005, "c": 10, "d": 200_000, "e": 1}).make_grid(10)
    values = np.random.default_rng(0).choice(np.float32(value_choices), len(grid))
    write_bins({tmp_path / "t.bw": values}, grid)
    with pyBigWig.open(str(tmp_path / "t.bw")) as file:
        for chrom, (name, size) in enumerate(grid.genome.lengths.items()):
            expected = values[grid.get_chrom_slice(chrom)].repeat(10)[:size]
            np.testing.assert_array_equal(file.values(name, 0, size), expected)


def test_contigs_are_sorted_if_they_exceed_one_header_leaf(tmp_path, monkeypatch):
    monkeypatch.setattr("tagclear.io.bigwig_writer._MAX_CONTIGS_PER_LEAF", 11)
    grid = Genome({f"c{number}": 200 for number in range(12)}).make_grid()
    write_bins({tmp_path / "t.bw": np.arange(12, dtype=np.float32)}, grid)
    with pyBigWig.open(str(tmp_path / "t.bw")) as file:
        assert list(file.chroms())[:4] == ["c0", "c1", "c10", "c11"]
        assert [file.values(name, 0, 1)[0] for name in grid.genome.names] == list(range(12))


@given(st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 70), st.integers(0, 30))))
def test_covered_bins_overlap_an_interval_by_at_least_one_base(rows):
    grid = Genome({"a": 55, "b": 40}).make_grid(10)
    expected = np.zeros(len(grid), bool)
    for chrom, start, width in rows:
        if chrom < 0:
            continue
        for position in range(start, min(start + width, grid.genome.sizes[chrom])):
            expected[grid.offsets[chrom] + position // 10] = True
    chroms, starts, widths = np.array(rows, int).reshape(-1, 3).T
    np.testing.assert_array_equal(
        grid.make_overlap_mask(Intervals(chroms, starts, starts + widths)), expected
    )
