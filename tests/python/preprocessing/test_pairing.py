"""Tests of the checks that detect a mismatched pair of CUT&Tag and ATAC libraries."""

from itertools import groupby, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagclear
from support import SHARED, format_tsv, needs_shared
from tagclear import TagclearError, TagclearWarning
from tagclear.methods.bias.pair_diagnostics import find_gaps
from tagclear.runtime.sources import CellSubset

GENOME = {"chr1": 12_000_000, "chr2": 6_000_000}


def correct_pair(cuttag, atac, mark="H3K27me3", **options):
    return tagclear.correct_bulk(cuttag, atac, mark, model="builtin", quiet=True, **options)


@pytest.fixture(scope="module", params=["H3K27me3", "H3K27ac"])
def simulation(request):
    return tagclear.simulate_bulk(request.param, genome=GENOME, bias=4, seed=5, quiet=True)


def test_matched_pair_has_no_warnings(simulation):
    mark = simulation.summary["settings"]["mark"]
    assert correct_pair(simulation["cuttag"], simulation["atac"], mark).summary["warnings"] == []


@pytest.mark.parametrize(
    ("make_mismatched_pair", "message"),
    [
        (lambda cuttag, atac: (atac, cuttag), "seem to be swapped"),
        (lambda cuttag, atac: (cuttag, cuttag.sample(frac=1, random_state=0)), "hold the same reads"),
        (lambda cuttag, atac: (atac.sample(frac=0.5, random_state=0), atac), "hold the same reads"),
        (lambda cuttag, atac: (cuttag, atac[:1]), "ATAC has nothing where 100%"),
        (
            lambda cuttag, atac: (cuttag, atac.query("chrom == 'chr1' and 3e6 < start < 3.1e6")),
            "nothing where (99|100)%",
        ),
        (
            lambda cuttag, atac: (cuttag, atac.eval("start = start + 1400000\nend = end + 1400000")),
            r"moved by \+1,400 kb",
        ),
    ],
)
def test_mismatched_pair_is_rejected(simulation, make_mismatched_pair, message):
    cuttag, atac = make_mismatched_pair(simulation["cuttag"], simulation["atac"])
    with pytest.raises(TagclearError, match=message):
        correct_pair(cuttag, atac)


def test_regions_without_atac_are_labelled_uncorrected(simulation, tmp_path):
    chr1_atac = simulation["atac"].query("chrom == 'chr1'")
    with pytest.warns(TagclearWarning, match="stay uncorrected: chr2:0-6000000"):
        result = correct_pair(simulation["cuttag"], chr1_atac, genome=GENOME, out=tmp_path)
    assert (tmp_path / "uncorrected.bed").read_text() == "chr2\t0\t6000000\n"
    assert result.peaks.name.str.endswith("uncorrected").equals(result.peaks.chrom == "chr2")
    bins = result.bins.query("chrom == 'chr2'")
    assert (bins.corrected == bins.cuttag).all()


def test_absence_of_overlap_is_reported_without_error():
    cuttag = tagclear.simulate_bulk(genome=GENOME, bias=0, seed=1, quiet=True)["cuttag"]
    unrelated_atac = tagclear.simulate_bulk(genome=GENOME, bias=0, seed=2, quiet=True)["atac"]
    assert "Either it has no bias, or" in str(correct_pair(cuttag, unrelated_atac).summary["decisions"])


def test_identical_inputs_are_rejected_for_cells_groups_and_studies(write, tmp_path):
    simulation = tagclear.simulate_cells(cells=60, genome=GENOME, quiet=True)
    reads = simulation["fragments"]
    options = {"model": "builtin", "quiet": True}
    with pytest.raises(TagclearError, match="hold the same reads"):
        tagclear.correct_cells(reads, reads, "H3K27me3", **options)

    groups = simulation["labels"].iloc[:, :2]
    with pytest.raises(TagclearError, match="hold the same reads"):
        tagclear.count_regions([reads], bin_size=5000, groups=groups, atac=reads, mark="H3K27me3", **options)

    files = {"reads": [write("one.bed", format_tsv(reads))], "atac": [write("other.bed", format_tsv(reads))]}
    sheet = pd.DataFrame({"sample": "s", "mark": "H3K27me3"} | files)
    with pytest.raises(TagclearError, match="hold the same reads"):
        tagclear.run_study(sheet, tmp_path / "out", **options)


@needs_shared
@pytest.mark.parametrize("mark", ["H3K27me3", "H3K27ac", "H3K4me3"])
def test_real_replicates_are_not_flagged_as_identical_or_swapped(mark):
    replicates = [SHARED / f"mouse-cuttag/{sample}.{mark}.bam" for sample in ("C1", "C2")]
    warnings = correct_pair(*replicates, tracks=()).summary["warnings"]
    assert not any("swapped" in line for line in warnings)


def test_disjoint_cells_of_one_file_are_not_flagged_as_identical(tmp_path):
    simulation = tagclear.simulate_cells(cells=80, genome=GENOME, out=tmp_path, quiet=True)
    path = tmp_path / "fragments.tsv.gz"
    barcodes = simulation["labels"].barcode.tolist()

    def collect_warnings(atac):
        result = tagclear.correct_cells(
            path, atac, "H3K27me3", cells=barcodes[:40], model="builtin", quiet=True
        )
        return str(result.summary["warnings"])

    assert "given as both" in collect_warnings(path)
    assert "given as both" in collect_warnings(CellSubset(path, barcodes[30:]))
    assert "given as both" not in collect_warnings(CellSubset(path, barcodes[40:]))


@given(st.integers(0, 10_000))
def test_gaps_are_empty_chromosomes_and_long_runs_of_zeros(seed):
    rng = np.random.default_rng(seed)
    offsets = np.array([0, 3_000, 3_020, 3_030, 9_000])
    counts = rng.poisson(1, offsets[-1]).astype(np.float32)
    for gap_start in rng.integers(0, len(counts), 3):
        counts[gap_start : gap_start + rng.integers(400, 700)] = 0
    counts[3_000:3_020] = 0

    expected = []
    for start, stop in pairwise(offsets):
        for is_empty, run in groupby(range(start, stop), lambda index: counts[index] == 0):
            bins = list(run)
            if is_empty and (len(bins) > 500 or len(bins) == stop - start):
                expected.append((bins[0], bins[-1] + 1))
    assert list(zip(*find_gaps(counts, offsets, True), strict=True)) == expected
