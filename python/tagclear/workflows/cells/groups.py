"""Corrects each group of cells as a bulk library, for its track, its peaks and its bivalent regions."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tagclear.core.genome import sort_names_naturally
from tagclear.core.regions import Regions
from tagclear.core.runs import find_runs
from tagclear.io.bigwig_writer import write_bins
from tagclear.io.tables.regions import write_bed
from tagclear.options import defaults
from tagclear.preprocessing.cells.controls import mix_accessibility
from tagclear.preprocessing.correction import Correction, correct_library
from tagclear.runtime.output import escape_file_name
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run
from tagclear.workflows.cells.marks import FittedMark, find_proxy_mark_index

TRACK_SUFFIX = ".bw"
PEAKS_SUFFIX = ".peaks.bed"
BIVALENT_SUFFIX = ".bivalent.bed"
BED_COLUMN_COUNT = 6


@dataclass
class CellGroups:
    """The pseudo-bulk results of groups of cells, computed on first use.

    `cell_groups` holds each cell's group, or NaN. A group's file names start with `file_prefix` and its name.
    """

    marks: list[FittedMark]
    cell_groups: pd.Series
    file_prefix: str
    with_tracks: bool
    threads: int
    _tables: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)  # by group, then by file name

    @property
    def names(self) -> list[str]:
        return sort_names_naturally(self.cell_groups.dropna().unique())

    @property
    def has_opposing_marks(self) -> bool:
        """Whether one mark is active and the other depleted at accessible sites."""
        return find_proxy_mark_index([mark.settings.mark for mark in self.marks]) is not None

    def get_track_files(self, mark_index: int) -> dict[str, str]:
        """Return the name of one mark's bigWig file by group, if tracks are written."""
        if not self.with_tracks:
            return {}
        return {name: self._format_file_name(name, TRACK_SUFFIX, mark_index) for name in self.names}

    def get_peak_files(self, mark_index: int) -> dict[str, str]:
        """Return the name of one mark's peak file by group."""
        return {name: self._format_file_name(name, PEAKS_SUFFIX, mark_index) for name in self.names}

    def list_files(self) -> list[str]:
        """Return the names of all files that `write_files` writes."""
        mark_indices = range(len(self.marks))
        files = [file for index in mark_indices for file in self.get_peak_files(index).values()]
        if self.has_opposing_marks:
            files += [self._format_file_name(name, BIVALENT_SUFFIX) for name in self.names]
        return files + [file for index in mark_indices for file in self.get_track_files(index).values()]

    def get_peaks(self, name: str, mark_index: int) -> pd.DataFrame:
        """Return the peaks of one mark in the group `name`."""
        return self._get_table(name, self.get_peak_files(mark_index)[name])

    def collect_peaks(self) -> pd.DataFrame:
        """Return the peaks of all groups and marks, with the columns group and mark."""
        tables = [
            self.get_peaks(name, mark_index).assign(mark=mark.name)
            for name in self.names
            for mark_index, mark in enumerate(self.marks)
        ]
        return pd.concat(tables, ignore_index=True)

    def collect_bivalent_regions(self) -> pd.DataFrame:
        """Return the intersections of the two marks' peaks in all groups, with the column group."""
        tables = [self._get_table(name, self._format_file_name(name, BIVALENT_SUFFIX)) for name in self.names]
        return pd.concat(tables, ignore_index=True)

    def write_files(self, directory: Path) -> None:
        """Write every group's files, in batches of one group per thread since each track spans the genome."""
        names = self.names
        for start in range(0, len(names), self.threads):
            tracks: dict[Path, np.ndarray] = {}
            for name in names[start : start + self.threads]:
                if self.with_tracks or name not in self._tables:
                    tracks |= {directory / file: track for file, track in self._analyze_group(name).items()}
            if tracks:
                write_bins(tracks, self.marks[0].reads.grid, self.threads)
        for tables in self._tables.values():
            for file_name, table in tables.items():
                write_bed(directory / file_name, table.iloc[:, :BED_COLUMN_COUNT])

    def _format_file_name(self, name: str, suffix: str, mark_index: int = 0) -> str:
        """Return a file name for the group `name`. It includes the mark, except for the first mark."""
        mark_infix = f".{escape_file_name(self.marks[mark_index].name)}" if mark_index else ""
        return f"{self.file_prefix}{escape_file_name(name)}{mark_infix}{suffix}"

    def _get_table(self, name: str, file_name: str) -> pd.DataFrame:
        if name not in self._tables:
            self._analyze_group(name)
        return self._tables[name][file_name].assign(group=name)

    def _analyze_group(self, name: str) -> dict[str, np.ndarray]:
        """Correct the group `name`, cache its tables, and return its tracks by file name."""
        grid = self.marks[0].reads.grid
        empty_table = Regions(grid.genome.names, grid.make_bin_intervals(np.zeros(0, int))).to_frame()
        tracks = {}
        tables = {}
        is_peak_of_all_marks = np.ones(len(grid), bool)
        for mark_index, mark in enumerate(self.marks):
            correction = self._correct_group(name, mark)
            peak_file = self._format_file_name(name, PEAKS_SUFFIX, mark_index)
            if correction and correction.peaks:
                tables[peak_file] = correction.peaks.to_frame()
                is_peak_of_all_marks &= grid.make_overlap_mask(correction.peaks.to_intervals())
            else:
                tables[peak_file] = empty_table
                is_peak_of_all_marks[:] = False
            if self.with_tracks:
                track_file = self._format_file_name(name, TRACK_SUFFIX, mark_index)
                tracks[track_file] = correction.corrected if correction else np.zeros(len(grid), np.float32)
        if self.has_opposing_marks:
            spans = grid.make_run_intervals(*find_runs(is_peak_of_all_marks, grid.offsets))
            tables[self._format_file_name(name, BIVALENT_SUFFIX)] = Regions(
                grid.genome.names, spans
            ).to_frame()
        self._tables[name] = tables
        return tracks

    def _correct_group(self, name: str, mark: FittedMark) -> Correction | None:
        """Return the correction of the group `name`, or None if it has no reads of `mark`.

        The control is the mixture of the ATAC groups to which its cells belong.
        """
        reads = mark.reads
        is_member = (self.cell_groups == name).to_numpy()
        pool = reads.pool.select_barcodes(reads.barcode_codes[is_member])
        if not pool.depth:
            return None
        accessibility = None
        if mark.controls:
            depths = np.bincount(reads.atac_groups[is_member], reads.depths[is_member], len(mark.controls))
            accessibility = replace(mix_accessibility(mark.controls, depths), is_matched=False)
        settings = mark.settings.with_peaks(defaults.FDR, defaults.SHAPE)
        if settings.correction != "score":
            settings = replace(settings, model=None)
        if settings.depth:
            settings = replace(settings, depth=settings.depth * pool.depth / reads.pool.depth)
        run = Run.for_subtask("", self.threads)
        correction = correct_library(pool, accessibility, settings, run)
        for warning in run.reporter.warnings:
            Reporter(quiet=True).warn(t"in {self.file_prefix.strip('_')} {name}, {warning}")
        return correction
