"""The cases that evaluate peak calling, and compare it with MACS3 and SEACR if those are on the PATH."""

import sys
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import tagclear
from cases import define_case, print_table
from commands import find_program
from paths import OUTPUT_DIRECTORY, PUBLIC_DATA_DIRECTORY, TEST_HELPER_DIRECTORY
from peak_callers import SEACR_SCRIPT, run_macs3, run_seacr
from tagclear.core.genome import Genome
from tagclear.core.marks import find_mark
from tagclear.methods.simulation import confounders
from tagclear.workflows.simulate.api import make_fragment_frame

sys.path.append(str(TEST_HELPER_DIRECTORY))
import scenario_measures

CHROM_SIZES = {"chr1": 120_000_000, "chr2": 80_000_000}
GENOME_SIZE = sum(CHROM_SIZES.values())
HUMAN_GENOME_MEGABASES = 3100
# The fragments on this genome that have the coverage of one million on the human genome, rounded.
FRAGMENTS_PER_HUMAN_MILLION = 64_500
MOUSE_CHROM_SIZES = {"chr1": 10_100_000}  # the extent of the mouse libraries' reads
MASK_BIN_SIZE = 10  # the resolution of overlaps, in bp
RESAMPLED_FRAGMENT_COUNT = 5_000_000
MACS3_SETTINGS = (
    (),
    ("--nolambda",),
    ("--nolambda", "--broad"),
    ("--nolambda", "--broad", "--max-gap", "1000"),
    ("--nolambda", "--broad", "--max-gap", "2000", "--min-length", "1000"),
)


def _make_masks(peaks, chrom_sizes):
    """Return a boolean array per chromosome, which is True in the bins that `peaks` cover."""
    masks = {chrom: np.zeros(size // MASK_BIN_SIZE, bool) for chrom, size in chrom_sizes.items()}
    for chrom, start, end in peaks.iloc[:, :3].itertuples(index=False):
        masks[chrom][start // MASK_BIN_SIZE : end // MASK_BIN_SIZE] = True
    return masks


def _compute_jaccard(peaks, other_peaks, chrom_sizes=CHROM_SIZES):
    """Return the Jaccard index by base of `peaks` and `other_peaks`, or 0 if both are empty."""
    masks = _make_masks(peaks, chrom_sizes)
    other_masks = _make_masks(other_peaks, chrom_sizes)
    intersection_size = sum((masks[chrom] & other_masks[chrom]).sum() for chrom in chrom_sizes)
    union_size = sum((masks[chrom] | other_masks[chrom]).sum() for chrom in chrom_sizes)
    return intersection_size / max(union_size, 1)


def _has_overlap(sites, peaks, chrom_sizes=CHROM_SIZES):
    """Return True for each row of `sites` that overlaps any of `peaks`."""
    masks = _make_masks(peaks, chrom_sizes)
    overlaps = [
        masks[site.chrom][site.start // MASK_BIN_SIZE : site.end // MASK_BIN_SIZE].any()
        for site in sites.itertuples()
    ]
    return np.array(overlaps, bool)


@define_case("Base-pair Jaccard with the truth on 200 Mb, with four times the paper's bias (simulated)")
def measure_peak_accuracy():
    """Print each caller's Jaccard index with the true regions, using each peer's best setting."""
    options = {"genome": CHROM_SIZES, "quiet": True}
    rows = []
    for seed, (mark, depth_millions) in enumerate(product(confounders.MARKS, (2, 10)), start=800):
        fragment_count = round(depth_millions * GENOME_SIZE / HUMAN_GENOME_MEGABASES)
        simulation = tagclear.simulate_bulk(
            mark,
            cuttag_fragments=fragment_count,
            bias=4,
            seed=seed,
            out=OUTPUT_DIRECTORY,
            force=True,
            **options,
        )
        truth = simulation["marked"]
        peaks = tagclear.call_peaks(simulation["cuttag"], simulation["atac"], mark, **options).peaks
        sites = simulation["open_marked"]
        site_centers = sites.assign(start=sites.start + 400, end=sites.start + 600)  # the central 200 bp
        row = {
            "mark": mark,
            "fragments": f"{depth_millions}M",
            "tagclear": _compute_jaccard(peaks, truth),
            "open, marked sites called": _has_overlap(site_centers, peaks).mean(),
            "bias-only sites touched": _has_overlap(simulation["bias_only"], peaks).mean(),
        }
        if find_program("macs3"):
            arguments = (OUTPUT_DIRECTORY / "cuttag.bed.gz", "-f", "BEDPE", "-g", "2e8")
            candidates = (run_macs3(*arguments, *setting) for setting in MACS3_SETTINGS)
            row["MACS3, best of 5"] = max(_compute_jaccard(candidate, truth) for candidate in candidates)
        if find_program(SEACR_SCRIPT):
            candidates = run_seacr(OUTPUT_DIRECTORY)
            row["SEACR, best of 4"] = max(_compute_jaccard(candidate, truth) for candidate in candidates)
        rows.append(row)
    print_table(pd.DataFrame(rows))


@define_case(
    "H3K9me3 domains of 2.5 Mb at threefold on 35% of 400 Mb: recall and precision by base (simulated)"
)
def measure_large_domains():
    """Print the mean and the minimum over five seeds of the recall and the precision."""
    genome_size = 400_000_000
    rows = []
    for has_atac, depth_millions, seed in product((True, False), (3, 10), range(820, 825)):
        recall, precision = scenario_measures.measure_large_domains(
            genome_size, depth_millions, has_atac, seed
        )
        rows.append(
            {
                "genome": "aneuploid, with ATAC" if has_atac else "diploid, with no control",
                "fragments": f"{depth_millions}M",
                "recall": recall,
                "precision": precision,
            }
        )
    summary = pd.DataFrame(rows).groupby(["genome", "fragments"], sort=False).agg(["mean", "min"])
    summary.columns = summary.columns.map(", ".join)
    print_table(summary.reset_index())


@dataclass(frozen=True)
class ControlLibrary:
    """A library that should have no peaks. MACS3 is run on it only if it has `macs3_options`."""

    label: str
    reads: Path | pd.DataFrame
    genome_size: float
    tagclear_options: dict = field(default_factory=dict)
    macs3_options: tuple[str, ...] = ()


def _draw_fragments_from_counts(path):
    """Return fragments drawn in proportion to the counts in the bedGraph `path`, uniformly within a bin."""
    bins = pd.read_table(path, header=None)
    chroms, bin_starts, bin_ends, counts = (bins[column] for column in range(4))
    rng = np.random.default_rng(0)
    fragment_counts = rng.multinomial(RESAMPLED_FRAGMENT_COUNT, counts / counts.sum())
    bin_indices = np.repeat(np.arange(len(bins)), fragment_counts)
    starts = rng.integers(bin_starts.to_numpy()[bin_indices], bin_ends.to_numpy()[bin_indices])
    lengths = rng.integers(120, 300, len(bin_indices))
    return pd.DataFrame(
        {"chrom": pd.Categorical(chroms)[bin_indices], "start": starts, "end": starts + lengths}
    )


def _load_real_controls():
    directory = PUBLIC_DATA_DIRECTORY / "controls"
    cal27_options = {"genome": "hg38", "blacklist": PUBLIC_DATA_DIRECTORY / "sites/hg38-blacklist.v2.bed.gz"}
    cal27_inputs = [
        ControlLibrary(
            f"Cal27 {cell_line} input",
            _draw_fragments_from_counts(directory / f"Cal27.{cell_line}_input.10kb.bed.gz"),
            genome_size=3.1e9,
            tagclear_options=cal27_options,
        )
        for cell_line in ("WT", "NSD1_KO")
    ]
    rat_input = ControlLibrary(
        "rat input",
        directory / "lv-input-BN-male-bio1-tech1.bam",
        genome_size=4.68e7,
        macs3_options=("-f", "BAM", "--nomodel", "--extsize", "200"),
    )
    igg = ControlLibrary(
        "IgG", directory / "IgG_DE.rebuilt_fragments.bed.gz", genome_size=1e8, macs3_options=("-f", "BEDPE")
    )
    return [*cal27_inputs, rat_input, igg]


def _simulate_controls():
    """Yield libraries with an uneven background, and with amplicons, at three depths."""
    genome = Genome(CHROM_SIZES)
    for seed, depth_millions in ((810, 3), (811, 10), (812, 30)):
        rng = np.random.default_rng(seed)
        fragment_count = depth_millions * FRAGMENTS_PER_HUMAN_MILLION
        sources = confounders.make_epigenome(genome, rng).make_background_sources("IgG")
        fragments = confounders.draw_fragments_with_near_duplicates(sources, genome, fragment_count, rng)
        uneven = make_fragment_frame(genome, fragments)
        yield ControlLibrary(f"simulated, uneven, {depth_millions}M", uneven, GENOME_SIZE)
        amplified = scenario_measures.simulate_amplified_input(genome, fragment_count, seed)
        yield ControlLibrary(f"simulated, fivefold amplicons, {depth_millions}M", amplified, GENOME_SIZE)


@define_case(
    "% of the genome in peaks, with no control given, as H3K27me3 (broad) and as H3K27ac (narrow)",
    requires_public_data=True,
)
def measure_real_backgrounds():
    """Print the percentage of the genome that is called in control libraries."""
    rows = []
    for library in [*_load_real_controls(), *_simulate_controls()]:
        row = {"library": library.label}
        for peak_type, mark in (("broad", "H3K27me3"), ("narrow", "H3K27ac")):
            result = tagclear.call_peaks(library.reads, mark=mark, quiet=True, **library.tagclear_options)
            row[peak_type] = 100 * result.summary["peaks"]["bases"] / library.genome_size
            if library.macs3_options and find_program("macs3"):
                options = ["-g", str(library.genome_size), *library.macs3_options]
                if peak_type == "broad":
                    options.append("--broad")
                peaks = run_macs3(library.reads, *options)
                row[f"MACS3 {peak_type}"] = 100 * (peaks.end - peaks.start).sum() / library.genome_size
        rows.append(row)
    print_table(pd.DataFrame(rows).fillna(""))


def _format_agreement(first_peaks, second_peaks):
    """Return the Jaccard index, both peak counts, and the count of `first_peaks` that are reproduced."""
    jaccard = _compute_jaccard(first_peaks, second_peaks, MOUSE_CHROM_SIZES)
    reproduced_count = _has_overlap(first_peaks, second_peaks, MOUSE_CHROM_SIZES).sum()
    return f"{jaccard:.2f}; {len(first_peaks)}, {len(second_peaks)}; {reproduced_count}"


@define_case(
    "Real mouse replicates: their Jaccard, the peaks of each, and how many of the first's the second has",
    requires_public_data=True,
)
def measure_real_replicates():
    """Print the agreement between the peaks of two replicates, for each mark, condition and caller."""
    rows = []
    for mark, condition in product(("H3K27me3", "H3K27ac", "H3K4me3"), "CT"):
        paths = [PUBLIC_DATA_DIRECTORY / f"mouse-cuttag/{condition}{number}.{mark}.bam" for number in (1, 2)]
        peaks = [tagclear.call_peaks(path, mark=mark, quiet=True).peaks for path in paths]
        row = {"mark": mark, "pair": condition, "tagclear": _format_agreement(*peaks)}
        if find_program("macs3"):
            options = ["-f", "BAMPE", "-g", "7e6"]
            if find_mark(mark).is_broad:
                options.append("--broad")
            macs3_peaks = [run_macs3(path, *options) for path in paths]
            row["MACS3"] = _format_agreement(*macs3_peaks)
        rows.append(row)
    print_table(pd.DataFrame(rows))


CASES = [measure_peak_accuracy, measure_large_domains, measure_real_backgrounds, measure_real_replicates]
