"""The result of correcting a bulk library."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tagclear.core.regions import Regions
from tagclear.io.bigwig_writer import write_bins
from tagclear.io.locus_file import LOCUS_FILE, write_locus_file
from tagclear.io.tables.genes import GENES_FILE, Genes, write_genes
from tagclear.io.tables.regions import write_bed
from tagclear.options import defaults
from tagclear.preprocessing.correction import Correction
from tagclear.preprocessing.peaks import PEAK_FILES
from tagclear.runtime.parallel import map_in_threads
from tagclear.runtime.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame

    from tagclear.plotting.locus.source import LocusSource

UNCORRECTED_FILE = "uncorrected.bed"
EXAMPLE_FLANK_BP = 50_000  # the context that the default plot shows on each side of its bin


def list_output_files(tracks: tuple[str, ...], has_peaks: bool) -> list[str]:
    """Return the names of the files that a result with `tracks`, and with peaks if `has_peaks`, may write."""
    track_files = [f"{track}.bw" for track in tracks]
    peak_files = PEAK_FILES if has_peaks else ()
    return [*track_files, *peak_files, UNCORRECTED_FILE, LOCUS_FILE, GENES_FILE]


@dataclass(repr=False)
class BulkResult(Result):
    """A corrected library.

    Attributes
    ----------
    bins : DataFrame
        One row per bin near a read: chrom, start, end, score (if computed), and the RPM of corrected, cuttag
        and atac (if requested).
    peaks, rejected : DataFrame or None
        The peaks, and the enriched regions that bias explains, with broadPeak's columns. Narrow peaks have a
        summit, as an offset from their start. An annotation adds gene and gene_distance.
    summary : dict
        The settings, the reads kept and dropped, the fraction that is `bias`, and each decision and warning.
    """

    correction: Correction
    tracks: tuple[str, ...]
    summary: dict[str, Any]
    atac: np.ndarray | None = None
    accessibility: np.ndarray | None = None

    def __repr__(self) -> str:
        descriptions = [f"{self.summary['bins_reported']:,} bins"]
        if self.summary["peaks"] is not None:
            descriptions.append(f"{self.summary['peaks']['count']:,} peaks")
        bias_fraction = (self.summary["bias"] or {}).get("share")
        if bias_fraction is not None:
            descriptions.append(f"{bias_fraction:.1%} bias")
        return f"<BulkResult: {', '.join(descriptions)}>"

    @property
    def genes(self) -> Genes | None:
        """The annotation with which the peaks were labelled, if any."""
        return self.correction.peaks.settings.genes if self.correction.peaks else None

    def plot(self, region: str | None = None, **options: Any) -> Any:
        """Plot `region`, which may be a gene's name, with the `options` of `plot_locus`.

        The default is the region from which the most bias was removed.
        """
        from tagclear.options.study import PlotLocusOptions
        from tagclear.plotting.locus.plot import plot_locus_source

        plot_options = PlotLocusOptions(self, region or self.find_example_region(), **options)
        return plot_locus_source(self.make_locus_source(), plot_options)

    def make_locus_source(self) -> LocusSource:
        """Return the source of the signal, bias and accessibility tracks that `plot_locus` draws."""
        from tagclear.plotting.locus.source import make_bulk_source

        return make_bulk_source(
            self.correction.grid,
            self.summary["mark"],
            raw_rpm=self.correction.rpm,
            signal_fraction=self.correction.signal_fraction,
            accessibility=self.accessibility,
            peaks=self.peaks,
            rejected=self.rejected,
            genes=self.genes,
        )

    def find_example_region(self) -> str:
        """Return the region around the bin with the most bias removed, or else with the highest coverage."""
        grid = self.correction.grid
        values = self.correction.bias
        if not values.any():
            values = self.correction.rpm
        top_bin = grid.make_bin_intervals(values.argmax(keepdims=True))
        chrom = grid.genome.names[top_bin.chrom[0]]
        start = max(top_bin.start[0] - EXAMPLE_FLANK_BP, 1)
        end = top_bin.end[0] + EXAMPLE_FLANK_BP
        return f"{chrom}:{start}-{end}"

    def _get_stored_tracks(self) -> dict[str, np.ndarray]:
        """Return the available tracks that are stored, rather than computed on demand."""
        tracks = {"score": self.correction.score, "cuttag": self.correction.rpm, "atac": self.atac}
        return {name: values for name, values in tracks.items() if values is not None}

    def get_track(self, name: str) -> np.ndarray:
        """Return each bin's value in the track `name`: score, corrected, bias, cuttag or atac.

        Only the score has missing values, which are NaN.
        """
        if name == "corrected":
            return self.correction.corrected
        if name == "bias":
            return self.correction.bias
        return self._get_stored_tracks()[name]

    @cached_property
    def bins(self) -> DataFrame:
        grid = self.correction.grid
        arrays = {"signal_fraction": self.correction.signal_fraction} | self._get_stored_tracks()
        reported_bins = np.flatnonzero(~np.isnan(self.correction.signal_fraction))
        selectors: list[Any] = [grid.make_bin_intervals, *(values.take for values in arrays.values())]
        threads = self.summary["settings"]["threads"]
        intervals, *selected_values = map_in_threads(lambda select: select(reported_bins), selectors, threads)
        columns = dict(zip(arrays, selected_values, strict=True))
        columns["corrected"] = columns.pop("signal_fraction") * columns["cuttag"]
        ordered_columns = {name: columns[name] for name in defaults.ALL_TRACKS if name in columns}
        return Regions(grid.genome.names, intervals).to_frame(**ordered_columns)

    @property
    def peaks(self) -> DataFrame | None:
        peaks = self.correction.peaks
        return None if peaks is None else peaks.to_frame()

    @property
    def rejected(self) -> DataFrame | None:
        peaks = self.correction.peaks
        return None if peaks is None else peaks.to_frame(is_accepted=False)

    def list_files(self) -> list[str]:
        return list_output_files(self.tracks, self.correction.peaks is not None)

    def write_files(self, directory: Path) -> None:
        """Write the peaks, the uncorrected intervals, the tracks and the plot data into `directory`."""
        correction = self.correction
        genome = correction.grid.genome
        if correction.peaks is not None:
            correction.peaks.write_files(directory)
        if correction.uncovered_intervals:
            write_bed(
                directory / UNCORRECTED_FILE, Regions(genome.names, correction.uncovered_intervals).to_frame()
            )
        if "corrected" in self.tracks:
            write_locus_file(directory, genome, correction.bias, self.accessibility)
            if self.genes:
                write_genes(directory / GENES_FILE, self.genes)
        tracks = {directory / f"{name}.bw": self.get_track(name) for name in self.tracks}
        write_bins(tracks, correction.grid, self.summary["settings"]["threads"])
