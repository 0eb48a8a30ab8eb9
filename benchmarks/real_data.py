"""The cases that measure correction and peaks on real K562 libraries, with ChIP-seq peaks as the truth."""

import sys
from itertools import product

import pandas as pd

from cases import define_case, print_table
from commands import find_program
from paths import TEST_HELPER_DIRECTORY
from peak_callers import run_macs3

sys.path.append(str(TEST_HELPER_DIRECTORY))
import k562
from k562 import BOTH_IGG, MARKS, Library

MACS3_SETTINGS = ((), ("--nolambda",), ("--broad",), ("--broad", "--nolambda"))
MAPPABLE_BASES = "2.7e8"  # of chr1 and chr22


def _list_k562_corrections():
    """Return the distinct pairs of a library and an accessibility source to correct it with."""
    pairs = []
    atac_sources = ("none", "ATAC", "ATAC as proxy", "ATAC peaks")
    for mark, added_igg, source in product(MARKS, ((), BOTH_IGG), atac_sources):
        pairs.append((Library(mark, "chr22", added_igg), source))

    proxy_sources = ("none", "ENCODE promoters", "annotation", "H3K4me3")
    for added_igg, source in product(((), BOTH_IGG), proxy_sources):
        pairs.append((Library("H3K27me3", "chr1", added_igg), source))

    for mark, added_igg in product(MARKS, ((), ("IgG.rep1",))):
        sources = ["none", "IgG 2"]
        if added_igg and mark == "H3K27me3":
            sources += ["H3K4me3", "H3K4me3 + IgG 2", "H3K4me3 + IgG 2 + annotation"]
        pairs += [(Library(mark, "chr1", added_igg), source) for source in sources]
    return list(dict.fromkeys(pairs))


@define_case(
    "Real K562 CUT&Tag, clean and with real IgG added, and ChIP-seq libraries made without Tn5",
    requires_public_data=True,
)
def measure_real_tn5_bias():
    """Print the estimated bias and the accuracy of the peaks, for each library and accessibility source."""
    rows = [k562.measure_k562(library, source) for library, source in _list_k562_corrections()]
    rows += [k562.measure_chip(mark) for mark in ("H3K27ac", "CTCF", "H3K4me3", "STAT1", "input")]
    results = pd.DataFrame(rows).astype({"false peaks": "Int64", "false promoters": "Int64"})
    print_table(results.astype(object).fillna(""))


def _call_replicates_with_macs3(mark, chrom, options):
    """Return MACS3's peaks on `chrom` for each replicate of `mark`, excluding blacklisted ones."""
    blacklist = k562.read_bed(k562.K562 / "blacklist.bed", chrom)
    replicates = []
    for number in (1, 2):
        reads_path = k562.K562 / f"{mark}.rep{number}.bed.gz"
        peaks = run_macs3(reads_path, "-f", "BEDPE", "-g", MAPPABLE_BASES, *options)
        peaks = peaks[peaks.chrom == chrom]
        replicates.append(peaks[~k562.has_overlap(peaks, blacklist)])
    return replicates


@define_case(
    "Each K562 replicate's F1 against ChIP-seq, and their Jaccard, beside MACS3's best of four settings",
    requires_public_data=True,
)
def measure_real_peaks():
    """Print each caller's F1 and Jaccard index. MACS3 uses the setting with the best F1 in replicate 1."""
    rows = []
    for chrom, mark in product(k562.HG38_SIZES, MARKS):
        truth = k562.read_chip_peaks(mark, chrom)
        calls = {"tagclear": k562.call_replicates(mark, chrom)}
        if find_program("macs3"):
            candidates = [_call_replicates_with_macs3(mark, chrom, options) for options in MACS3_SETTINGS]
            calls["MACS3"] = max(candidates, key=lambda replicates: k562.compute_f1(replicates[0], truth))
        row = {"chromosome": chrom, "mark": mark}
        for caller, replicates in calls.items():
            row[f"{caller} F1"] = ", ".join(f"{k562.compute_f1(peaks, truth):.3f}" for peaks in replicates)
            row[f"{caller} Jaccard"] = k562.compute_jaccard(*replicates)
        rows.append(row)
    print_table(pd.DataFrame(rows))


CASES = [measure_real_tn5_bias, measure_real_peaks]
