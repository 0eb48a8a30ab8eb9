"""Calls a library's peaks, and converts them to tables and files."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tagclear.core.background import BINS_PER_TILE
from tagclear.core.genome import BIN_SIZE, Grid, Intervals
from tagclear.core.marks import Mark, find_mark
from tagclear.core.regions import Regions
from tagclear.io.tables.frame_writer import write_frame
from tagclear.io.tables.genes import Genes
from tagclear.io.tables.regions import write_bed
from tagclear.methods.peaks.background import BackgroundEstimate
from tagclear.methods.peaks.caller import Calls, find_peaks
from tagclear.methods.peaks.regions import PeakCallerInput
from tagclear.methods.peaks.tiles import BLOCK
from tagclear.options import defaults
from tagclear.preprocessing.nearest_genes import find_nearest_genes
from tagclear.runtime.errors import require_choice, require_rate
from tagclear.runtime.progress import Reporter

PEAK_FILES = (
    "peaks.bed",
    "peaks.broadPeak",
    "peaks.narrowPeak",
    "peaks.tsv",
    "rejected.bed",
    "rejected.broadPeak",
)
# Programs infer the format from the extension, and read columns 7 to 9 of a .bed as coordinates and a colour.
COLUMN_COUNTS = {"bed": 6, "broadPeak": 9, "narrowPeak": 10}
MAX_BED_SCORE = 1000
STATISTIC_DECIMALS = 3
TSV_DIGITS = 10  # enough to write the rounded statistics without further loss


@dataclass(frozen=True)
class PeakSettings:
    """The settings of the peak caller."""

    fdr: float
    mark: Mark  # with the requested shape
    genes: Genes | None = None  # to annotate each peak with its nearest gene

    @classmethod
    def from_arguments(cls, fdr: float, shape: str, mark: str | None) -> PeakSettings:
        """Return the validated settings. If `shape` is auto, `mark` determines it."""
        shape = require_choice("shape", shape, defaults.SHAPES)
        known_mark = find_mark(mark)
        is_broad = known_mark.is_broad if shape == defaults.SHAPE else shape == "broad"
        return cls(require_rate("fdr", fdr), replace(known_mark, is_broad=is_broad))

    def call_peaks(self, grid: Grid, peak_input: PeakCallerInput, reporter: Reporter) -> Peaks:
        """Return the peaks in `peak_input` and the regions rejected as bias, and report their counts."""
        if self.genes:
            self.genes.bodies.require_genome_intervals(grid.genome)
        accepted, rejected = find_peaks(peak_input, self.mark, self.fdr)
        estimate = peak_input.estimate
        background_rate = float(np.median(estimate.background.rates[::BLOCK]))
        self._report_counts(len(accepted.start), len(rejected.start), background_rate, reporter)
        gain_bases = int(np.count_nonzero(estimate.gain_blocks)) * BLOCK * BINS_PER_TILE * BIN_SIZE
        self._report_copy_number(estimate, gain_bases, reporter)
        read_count = len(peak_input.library.keys)
        return Peaks(grid, accepted, rejected, self, read_count, background_rate, gain_bases)

    def _report_counts(
        self, peak_count: int, rejected_count: int, background_rate: float, reporter: Reporter
    ) -> None:
        """Log the number of peaks, or warn with the probable cause if there are none."""
        if peak_count:
            rejected_text = f"; {rejected_count:,} more regions rejected as bias" if rejected_count else ""
            reporter.log_info(f"Peaks: {peak_count:,}{rejected_text}")
        elif rejected_count:
            reporter.warn(
                f"there are no peaks: all {rejected_count:,} enriched regions are open-chromatin bias."
            )
        else:
            reporter.warn(
                f"there are no peaks: no region is enriched over the background of {background_rate:.3g} "
                f"reads per bin at an FDR of {self.fdr:g}. The library may be too shallow, or the antibody "
                "may have failed."
            )

    def _report_copy_number(self, estimate: BackgroundEstimate, gain_bases: int, reporter: Reporter) -> None:
        """Report how broad enrichment was interpreted, if no control separates it from copy number."""
        if estimate.has_control or not self.mark.is_broad:
            return
        if self.mark.has_large_domains and estimate.domain_blocks.any():
            reporter.record_decision(
                "Without a control for the background, a gain in copy number cannot be distinguished from a "
                f"large domain of {self.mark.name}, and is called as one."
            )
        if gain_bases:
            reporter.record_decision(
                f"Without a control for the background, {gain_bases / 1e6:,.1f} Mb of uniformly elevated "
                "coverage are set aside as copy number."
            )


@dataclass(frozen=True)
class Peaks:
    """A library's peaks (`calls`), and the enriched regions that were `rejected` as bias."""

    grid: Grid
    calls: Calls
    rejected: Calls
    settings: PeakSettings
    read_count: int
    background_rate: float  # the median, in reads per bin
    gain_bases: int  # attributed to gains in copy number
    uncorrected: Intervals | None = None  # peaks that overlap these are named *_uncorrected

    def to_intervals(self, is_accepted: bool = True) -> Intervals:
        """Return the coordinates of the peaks, or of the rejected regions if `is_accepted` is False."""
        calls = self.calls if is_accepted else self.rejected
        first_bins, stop_bins = calls.get_bin_ranges()
        spans = self.grid.make_run_intervals(first_bins, stop_bins)
        start = np.minimum(spans.start + calls.start % BIN_SIZE, spans.end - 1)
        end = np.minimum(spans.start + calls.end - first_bins * BIN_SIZE, spans.end)
        return Intervals(spans.chrom, start, end)

    def _make_names(self, prefix: str, regions: Intervals) -> list[str]:
        """Return `prefix` with a serial number for each of `regions`, and a suffix if it is uncorrected."""
        names = [f"{prefix}{index + 1}" for index in range(len(regions))]
        if self.uncorrected:
            for index in np.flatnonzero(self.uncorrected.flag_overlaps(regions)):
                names[index] += "_uncorrected"
        return names

    def _make_columns(self, regions: Intervals, is_accepted: bool) -> dict[str, Any]:
        """Return broadPeak's columns after the coordinates, and narrowPeak's summit for narrow peaks."""
        calls = self.calls if is_accepted else self.rejected
        columns = {
            "name": self._make_names("peak" if is_accepted else "bias", regions),
            "score": (MAX_BED_SCORE * calls.score).round().astype(int),
            "strand": ["."] * len(regions),
            "fold": calls.fold.round(STATISTIC_DECIMALS),
            "log_p": calls.log_p.round(STATISTIC_DECIMALS),
            "log_q": calls.log_q.round(STATISTIC_DECIMALS),
        }
        if is_accepted and not self.settings.mark.is_broad:
            columns["summit"] = np.minimum(calls.summit - calls.start, regions.end - regions.start - 1)
        return columns

    def to_frame(self, is_accepted: bool = True) -> Any:
        """Return a DataFrame of the peaks, or of the rejected regions if `is_accepted` is False."""
        regions = self.to_intervals(is_accepted)
        columns = self._make_columns(regions, is_accepted)
        if self.settings.genes:
            columns |= find_nearest_genes(self.settings.genes, self.grid.genome, regions)
        return Regions(self.grid.genome.names, regions).to_frame(**columns)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The `peaks` entry of summary.json."""
        regions = self.to_intervals()
        return {
            "shape": "broad" if self.settings.mark.is_broad else "narrow",
            "fdr": self.settings.fdr,
            "background_reads_per_bin": self.background_rate,
            "count": len(regions),
            "bases": int((regions.end - regions.start).sum()),
            "copy_number_bases": self.gain_bases,
            "rejected": len(self.rejected.start),
            "share_of_reads": min(float(self.calls.reads.sum() / self.read_count), 1),
        }

    def write_files(self, directory: Path) -> None:
        """Write the applicable `PEAK_FILES` into `directory`."""
        peak_table = self.to_frame()
        _write_bed_formats(directory, "peaks", peak_table)
        if self.settings.genes:
            write_frame(directory / "peaks.tsv", peak_table, digits=TSV_DIGITS)
        _write_bed_formats(directory, "rejected", self.to_frame(is_accepted=False))


def _write_bed_formats(directory: Path, stem: str, table: Any) -> None:
    """Write `table` as BED and broadPeak, and as narrowPeak if it has summits."""
    for extension, column_count in COLUMN_COUNTS.items():
        if extension != "narrowPeak" or "summit" in table:
            write_bed(directory / f"{stem}.{extension}", table.iloc[:, :column_count])
