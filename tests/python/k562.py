"""Accuracy metrics of correction and peak calling on real libraries, with ChIP-seq peaks as the truth.

An IgG CUT&Tag library contains only untargeted Tn5 insertions, so adding it to an unbiased library gives a
library with known bias. The benchmarks print these metrics, and the tests assert bounds on them.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pandas as pd

import tagclear
from support import SHARED

K562 = SHARED / "k562-cuttag"
CHIP_CONTROLS = SHARED / "chip-controls"
HG38_SIZES = {"chr1": 248_956_422, "chr22": 50_818_468}
HG19_SIZES = {"chr22": 51_304_566}
BIN_SIZE = 200
MARKS = ("H3K27me3", "H3K4me3", "H3K4me1")


@cache
def read_bed(path, chrom):
    """Return the rows of a BED file that lie on `chrom`."""
    rows = pd.read_table(path, header=None)
    rows = rows.rename(columns=dict(enumerate(("chrom", "start", "end", "name", "score", "strand"))))
    return rows[rows.chrom == chrom].reset_index(drop=True)


def read_k562(names, chrom):
    """Return the fragments of the K562 libraries `names`, each deduplicated, as one table."""
    libraries = [read_bed(K562 / f"{name}.bed.gz", chrom).drop_duplicates() for name in names]
    return pd.concat(libraries, ignore_index=True)


def read_chip_peaks(mark, chrom):
    return read_bed(K562 / f"chip.{mark}.peaks.bed.gz", chrom)


def has_overlap(intervals, others):
    """Return True for each of `intervals` that shares a base with any of `others`, on one chromosome."""
    others = others.sort_values("start")
    furthest_end = np.concatenate([[-1], np.maximum.accumulate(others.end.to_numpy())])
    return furthest_end[np.searchsorted(others.start, intervals.end)] > intervals.start.to_numpy()


def sum_track(track, intervals):
    """Return the sum of the per-bin `track` over the bins that `intervals` overlap, on one chromosome."""
    is_covered = np.zeros(len(track), bool)
    for start, end in zip(intervals.start // BIN_SIZE, -(-intervals.end // BIN_SIZE), strict=True):
        is_covered[start:end] = True
    return track[is_covered].sum(dtype=float)


def compute_base_recall(peaks, truth):
    """Return the fraction of the bases of `truth` that lie in `peaks`, which are sorted and disjoint."""
    if peaks.empty:
        return 0.0
    edges = peaks[["start", "end"]].to_numpy().ravel()
    bases_before_edge = np.repeat(np.cumsum([0, *(peaks.end - peaks.start)]), 2)[1:-1]
    covered = np.interp(truth.end, edges, bases_before_edge) - np.interp(
        truth.start, edges, bases_before_edge
    )
    return covered.sum() / (truth.end - truth.start).sum()


def compute_jaccard(peaks, others):
    """Return the Jaccard index by base of two sorted, disjoint sets of intervals on one chromosome."""
    bases, other_bases = ((intervals.end - intervals.start).sum() for intervals in (peaks, others))
    shared_bases = compute_base_recall(peaks, others) * other_bases
    return shared_bases / (bases + other_bases - shared_bases)


def compute_f1(peaks, truth):
    """Return the peak-level F1 score of `peaks` against `truth`, or 0 if there are no peaks.

    Precision is the fraction of `peaks` that overlap `truth`, and recall the fraction of `truth` that
    overlaps `peaks`.
    """
    if peaks.empty:
        return 0.0
    precision = has_overlap(peaks, truth).mean()
    recall = has_overlap(truth, peaks).mean()
    return 2 * precision * recall / (precision + recall)


@dataclass(frozen=True)
class Library:
    """A K562 library on one chromosome: both replicates of H3K27me3, or replicate 1 of an active mark.

    `added_igg` names the IgG libraries whose fragments are added as bias.
    """

    mark: str
    chrom: str
    added_igg: tuple[str, ...] = ()

    @property
    def label(self):
        suffix = {0: "", 1: " + IgG 1", 2: " + IgG"}[len(self.added_igg)]
        return f"{self.mark}{suffix}, {self.chrom}"

    def read_fragments(self):
        """Return the fragments of the mark and of `added_igg`, as one table."""
        replicates = (1, 2) if self.mark == "H3K27me3" else (1,)
        names = [f"{self.mark}.rep{replicate}" for replicate in replicates]
        return read_k562([*names, *self.added_igg], self.chrom)


BOTH_IGG = ("IgG.rep1", "IgG.rep2")


@cache
def get_accessibility_options(source, chrom):
    """Return the keyword arguments of `call_peaks` for `source`: accessibility names joined by " + "."""
    options = {}
    for part in source.split(" + "):
        match part:
            case "ATAC":
                options["atac"] = K562 / "ATAC.chr22.bed.gz"
            case "ATAC as proxy":
                options["openness"] = K562 / "ATAC.chr22.bed.gz"
            case "ATAC peaks":
                atac = read_bed(K562 / "ATAC.chr22.bed.gz", chrom)
                options["openness"] = call_k562_peaks(atac, "ATAC", chrom).peaks
            case "ENCODE promoters":
                options["openness"] = read_bed(SHARED / "sites/promoters.hg38.bed.gz", chrom).iloc[:, :3]
                options["atac_format"] = "sites"
            case "H3K4me3":
                options["openness"] = read_k562(["H3K4me3.rep2"], chrom)
            case "IgG 2":
                options["igg"] = read_k562(["IgG.rep2"], chrom)
            case "annotation":
                options["annotation"] = read_bed(K562 / "gene_starts.bed.gz", chrom)
            case _:
                assert part == "none", part
    return options


def call_k562_peaks(fragments, mark, chrom, **options):
    """Return the result of `call_peaks` for `fragments` on `chrom`, with the hg38 size and blacklist."""
    return tagclear.call_peaks(
        fragments,
        mark=mark,
        genome={chrom: HG38_SIZES[chrom]},
        blacklist=K562 / "blacklist.bed",
        quiet=True,
        **options,
    )


@lru_cache(maxsize=4)
def correct_k562(library, source):
    """Return the result of `call_peaks` for `library`, corrected with the accessibility `source`."""
    options = get_accessibility_options(source, library.chrom)
    return call_k562_peaks(library.read_fragments(), library.mark, library.chrom, **options)


def call_replicates(mark, chrom):
    """Return the peak tables of replicates 1 and 2 of `mark` on `chrom`, called without a control."""
    return [
        call_k562_peaks(read_k562([f"{mark}.rep{number}"], chrom), mark, chrom).peaks for number in (1, 2)
    ]


def describe_fit(result):
    """Return the "verdict" and "bias %" table cells of `result`. The latter includes the interval."""
    bias = result.summary["bias"]
    if bias is None:
        return {"verdict": "", "bias %": ""}
    verdict = bias["verdict"].split(":")[0]
    if bias["share"] is None:
        return {
            "verdict": verdict,
            "bias %": "" if bias["high"] is None else f"at most {100 * bias['high']:.0f}",
        }
    estimate, low, high = (100 * bias[key] for key in ("share", "low", "high"))
    return {"verdict": verdict, "bias %": f"{estimate:.1f} ({low:.1f}–{high:.1f})"}


def measure_k562(library, source):
    """Return the metrics of `library` corrected with the accessibility `source`, keyed by column name.

    "peaks kept" is the fraction of the uncorrected peaks confirmed by ChIP-seq that overlap a corrected peak.
    "signal kept" is the corrected signal divided by the uncorrected signal, within the ChIP-seq peaks.
    """
    result = correct_k562(library, source)
    peaks = result.peaks
    truth = read_chip_peaks(library.mark, library.chrom)
    uncorrected = correct_k562(library, "none").peaks
    confirmed = uncorrected[has_overlap(uncorrected, truth)]
    is_true = has_overlap(peaks, truth)
    row = {
        "library": library.label,
        "accessibility": source,
        **describe_fit(result),
        "peaks": len(peaks),
        "false peaks": int(np.count_nonzero(~is_true)),
        "Mb": (peaks.end - peaks.start).sum() / 1e6,
        "peaks kept": has_overlap(confirmed, peaks).mean(),
        "signal kept": sum_track(result.get_track("corrected"), truth)
        / sum_track(result.get_track("cuttag"), truth),
        "base recall": compute_base_recall(peaks, truth),
        "F1": compute_f1(peaks, truth),
    }
    if library.mark == "H3K27me3":
        promoters = read_bed(K562 / "promoters.active.bed", library.chrom)
        row["false promoters"] = int(has_overlap(promoters, peaks).sum())
    return row


def measure_chip(mark):
    """Return the metrics of the ChIP-seq library of `mark` after correction, keyed by column name.

    The accessibility is ATAC or DNase. ChIP-seq uses no Tn5, so any peak or signal that is removed is an
    error.
    """
    if mark == "H3K27ac":
        reads = K562 / "chip.H3K27ac.chr22.reads.bed.gz"
        source = "ATAC"
        atac = K562 / "ATAC.chr22.bed.gz"
        options = {"genome": {"chr22": HG38_SIZES["chr22"]}, "blacklist": K562 / "blacklist.bed"}
    else:
        reads = CHIP_CONTROLS / f"{mark}.chr22.bed.gz"
        source = "DNase"
        atac = CHIP_CONTROLS / "DNase.chr22.bed.gz"
        options = {"genome": HG19_SIZES}
    uncorrected = tagclear.call_peaks(reads, mark=mark, quiet=True, **options).peaks
    result = tagclear.call_peaks(reads, atac, mark, quiet=True, **options)
    peaks = result.peaks
    return {
        "library": f"{mark} ChIP-seq, chr22",
        "accessibility": source,
        **describe_fit(result),
        "peaks": len(peaks),
        "Mb": (peaks.end - peaks.start).sum() / 1e6,
        "peaks kept": has_overlap(uncorrected, peaks).mean() if len(uncorrected) else None,
        "signal kept": result.get_track("corrected").sum(dtype=float)
        / result.get_track("cuttag").sum(dtype=float),
    }
