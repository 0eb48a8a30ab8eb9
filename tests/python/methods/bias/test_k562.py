"""Tests of the correction on real K562 libraries, with real IgG as the bias and ChIP-seq as the truth."""

import pytest

from k562 import BOTH_IGG, Library, measure_chip, measure_k562
from support import needs_shared

pytestmark = needs_shared


@pytest.mark.parametrize("source", ["ATAC", "ATAC as proxy", "ATAC peaks"])
@pytest.mark.parametrize("mark", ["H3K4me1", "H3K4me3"])
def test_active_marks_keep_their_peaks(mark, source):
    row = measure_k562(Library(mark, "chr22"), source)
    assert row["peaks kept"] >= 0.9
    assert row["verdict"] != "biased"


@pytest.mark.parametrize(
    ("mark", "minimum"), [("H3K27ac", 0.75), ("CTCF", 0.9), ("H3K4me3", 0.9), ("STAT1", 0.9)]
)
def test_libraries_made_without_tn5_are_not_biased(mark, minimum):
    row = measure_chip(mark)
    assert row["peaks kept"] >= minimum
    assert row["verdict"] != "biased"


def test_atac_removes_the_false_promoters_of_h3k27me3_and_keeps_its_domains():
    uncorrected, corrected = (
        measure_k562(Library("H3K27me3", "chr22", BOTH_IGG), source) for source in ("none", "ATAC")
    )
    assert uncorrected["false promoters"] > 50
    assert corrected["false promoters"] <= 0.08 * uncorrected["false promoters"]
    assert corrected["signal kept"] >= 0.98
    assert corrected["base recall"] >= uncorrected["base recall"] - 0.03
    assert corrected["verdict"] == "biased"


def test_atac_correction_preserves_peak_coverage_of_unbiased_h3k27me3():
    uncorrected, corrected = (
        measure_k562(Library("H3K27me3", "chr22"), source) for source in ("none", "ATAC")
    )
    assert corrected["Mb"] == pytest.approx(uncorrected["Mb"], rel=0.25)
    assert corrected["verdict"] == "no clear bias"


def test_added_igg_yields_few_false_h3k4me3_peaks_and_preserves_h3k4me1_peaks():
    assert measure_k562(Library("H3K4me3", "chr22", BOTH_IGG), "ATAC")["false peaks"] <= 60
    assert measure_k562(Library("H3K4me1", "chr22", BOTH_IGG), "ATAC")["peaks kept"] >= 0.9


def test_an_annotation_alone_removes_most_false_promoters():
    clean = measure_k562(Library("H3K27me3", "chr1"), "annotation")
    assert clean["signal kept"] >= 0.99
    uncorrected, corrected = (
        measure_k562(Library("H3K27me3", "chr1", BOTH_IGG), source)["false promoters"]
        - clean["false promoters"]
        for source in ("none", "annotation")
    )
    assert corrected <= 0.2 * uncorrected
