"""Reads a locus's tracks from the output directories of bulk libraries."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.genome import BIN_SIZE, Genome
from tagclear.io import bigwig
from tagclear.io.locus_file import LOCUS_FILE, LocusFile
from tagclear.plotting.locus.source import ACCESSIBILITY_LABEL, RPM_UNIT, LocusSource, select_spans
from tagclear.plotting.locus.tracks import Track, Window
from tagclear.runtime.errors import TagclearError

SIGNAL_FILES = ("corrected.bw", "cuttag.bw")  # in order of preference
BED_COLUMN_TYPES = {"chrom": str, "start": int, "end": int}


class SavedLibrary(NamedTuple):
    """A library's output `directory`, and how it is plotted.

    Libraries with the same `accessibility_name` share an accessibility track. `scale_factor` multiplies
    the library's RPM.
    """

    track_name: str
    mark: str
    directory: Path
    accessibility_name: str
    scale_factor: float = 1


def get_accessibility_label(openness_from: str) -> str:
    """Return the label of a library's accessibility track, which shows the first of its sources."""
    if openness_from.startswith("the "):
        return ACCESSIBILITY_LABEL
    return openness_from.removesuffix(" + annotation").removesuffix(" + IgG")


def open_saved_libraries(libraries: list[SavedLibrary]) -> LocusSource:
    """Return the source for `libraries`. Those with the same track name are averaged into one track."""
    signal_paths = [_find_signal_file(library.directory) for library in libraries]

    def read_tracks(window: Window) -> list[Track]:
        signal_tracks: dict[str, list[Track]] = {}
        accessibility_tracks: dict[str, Track] = {}
        for library, signal_path in zip(libraries, signal_paths, strict=True):
            locus_file = LocusFile(library.directory)
            track = _read_signal_track(library, signal_path, locus_file, window)
            signal_tracks.setdefault(track.name, []).append(track)
            if library.accessibility_name not in accessibility_tracks:
                accessibility = _read_accessibility_track(library.accessibility_name, locus_file, window)
                if accessibility is not None:
                    accessibility_tracks[library.accessibility_name] = accessibility
        return [*map(_average_tracks, signal_tracks.values()), *accessibility_tracks.values()]

    unit = RPM_UNIT
    if any(library.scale_factor != 1 for library in libraries):
        unit += ", scaled to the study's levels"
    return LocusSource(Genome(bigwig.read_lengths(signal_paths[0])), read_tracks, unit=unit)


def read_bed_coordinates(path: Path) -> pd.DataFrame | None:
    """Return the chrom, start and end columns of the BED file at `path`, or None if it is absent or empty."""
    if not path.exists() or path.stat().st_size == 0:
        return None
    return pd.read_table(
        path,
        usecols=range(len(BED_COLUMN_TYPES)),
        names=list(BED_COLUMN_TYPES),
        dtype=BED_COLUMN_TYPES,
        quoting=csv.QUOTE_NONE,
    )


def _find_signal_file(directory: Path) -> Path:
    """Return the first of `SIGNAL_FILES` in `directory`, which must also contain the locus file."""
    paths = [directory / name for name in SIGNAL_FILES if (directory / name).exists()]
    if not paths or not (directory / LOCUS_FILE).exists():
        raise TagclearError(
            f"{directory} is missing {SIGNAL_FILES[0]} or {LOCUS_FILE}. Rerun the command that wrote it, "
            "with the default tracks"
        )
    return paths[0]


def _read_signal_track(
    library: SavedLibrary, signal_path: Path, locus_file: LocusFile, window: Window
) -> Track:
    """Return the scaled signal and bias of `library` in `window`, with its peaks and rejected regions."""
    bins = window.to_bin_slice(BIN_SIZE)
    signal = _read_bigwig_bins(signal_path, window)
    bias = locus_file.read_bins("bias", window.chrom, bins.start, bins.stop)
    assert bias is not None
    return Track(
        library.track_name,
        library.mark,
        values=library.scale_factor * signal,
        bias=library.scale_factor * bias,
        peaks=select_spans(read_bed_coordinates(library.directory / "peaks.bed"), window),
        rejected=select_spans(read_bed_coordinates(library.directory / "rejected.bed"), window),
    )


def _read_accessibility_track(name: str, locus_file: LocusFile, window: Window) -> Track | None:
    """Return the accessibility in `window` as a track called `name`, or None if `locus_file` has none."""
    bins = window.to_bin_slice(BIN_SIZE)
    accessibility = locus_file.read_bins("openness", window.chrom, bins.start, bins.stop)
    if accessibility is None:
        return None
    # Tracks of one assay share a y scale. The leading space separates it from a mark of the same name.
    assay = name.rpartition(": ")[2]
    return Track(name, f" {assay}", accessibility)


def _read_bigwig_bins(path: Path, window: Window) -> np.ndarray:
    """Return the value of the bigWig at `path` at the start of each bin of `window`, or 0 in gaps."""
    with bigwig.open_bigwig(path) as file:
        intervals = file.intervals(window.chrom, window.start, window.end)
    starts, ends, values = np.array(intervals or [(0, 0, 0)]).T
    bins = window.to_bin_slice(BIN_SIZE)
    bin_starts = np.arange(bins.start, bins.stop) * BIN_SIZE
    rows = np.maximum(np.searchsorted(starts, bin_starts, "right") - 1, 0)
    is_covered = (starts[rows] <= bin_starts) & (bin_starts < ends[rows])
    return np.where(is_covered, values[rows], 0)


def _average_tracks(tracks: list[Track]) -> Track:
    """Return a track with the mean signal and bias of `tracks`, and all of their regions."""
    return Track(
        tracks[0].name,
        tracks[0].mark,
        values=np.mean([track.values for track in tracks], axis=0),
        bias=np.mean([track.bias for track in tracks if track.bias is not None], axis=0),
        peaks=[span for track in tracks for span in track.peaks],
        rejected=[span for track in tracks for span in track.rejected],
    )
