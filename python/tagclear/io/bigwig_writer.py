"""Writes bigWig files with pyBigWig. It holds the GIL, so large tracks are written in separate processes."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyBigWig

from tagclear.core.genome import Genome, Grid, Intervals
from tagclear.io.stream import BIGWIG_MAGIC
from tagclear.runtime.disk_space import write_via_memfd
from tagclear.runtime.parallel import map_in_processes

_MIN_VALUES_FOR_PROCESSES = 500_000  # positive values in all tracks; fewer do not justify starting processes
_ZOOM_LEVELS = 3  # up to 256 times an entry's width; each level costs one pass over the data
# pyBigWig stores more contigs than this in a tree, which readers search assuming that it is sorted.
_MAX_CONTIGS_PER_LEAF = 32_767
# Contigs with fewer entries are added in one batch, because each call of addEntries searches all contigs.
_BATCH_ENTRIES = 10_000

# Upper bounds of the file size, including zoom levels and indexes.
_MAX_BYTES_PER_BIN = 24
_MAX_BYTES_PER_REGION = 320
_MAX_BYTES_PER_CONTIG = 1_000
_MAX_HEADER_BYTES = 4_000


class _Entries(NamedTuple):
    """The sorted, disjoint intervals of one contig, with their values."""

    start: np.ndarray
    end: np.ndarray
    value: np.ndarray


def write_bins(tracks: Mapping[Path, np.ndarray], grid: Grid, threads: int = 1) -> None:
    """Write each of `tracks`, which has one value per bin of `grid`, to its path.

    NaN bins are omitted. On a contig without NaN, each run of zeros is written as one entry.
    """
    write_track = partial(_write_track, grid.genome, partial(_make_bin_entries, grid), _MAX_BYTES_PER_BIN)
    _write_tracks(write_track, tracks, threads)


def write_regions(
    tracks: Mapping[Path, np.ndarray], genome: Genome, regions: Intervals, threads: int = 1
) -> None:
    """Write each of `tracks`, which has one value per region, to its path. Overlaps get the mean value."""
    write_track = partial(_write_track, genome, partial(_make_region_entries, regions), _MAX_BYTES_PER_REGION)
    _write_tracks(write_track, tracks, threads)


def _write_tracks(
    write_track: Callable[[Path, np.ndarray], None], tracks: Mapping[Path, np.ndarray], threads: int
) -> None:
    """Call `write_track` for each of `tracks`, in `threads` processes if the tracks are large."""
    positive_count = sum(np.count_nonzero(values > 0) for values in tracks.values())
    process_count = threads if positive_count > _MIN_VALUES_FOR_PROCESSES else 1
    map_in_processes(write_track, list(tracks.items()), process_count)


def _write_track(
    genome: Genome,
    make_entries: Callable[[np.ndarray, int], _Entries],
    max_bytes_per_value: int,
    path: Path,
    values: np.ndarray,
) -> None:
    """Write `values` to `path`. `make_entries(values, chrom)` returns the entries of one contig."""
    names = sorted(genome.names) if len(genome.names) > _MAX_CONTIGS_PER_LEAF else genome.names
    max_bytes = max_bytes_per_value * len(values) + _MAX_BYTES_PER_CONTIG * len(names) + _MAX_HEADER_BYTES
    write_error = OSError(f"could not write {path.name}. Is the disk full?")
    # pyBigWig overruns a buffer when a write fails, so it must not write to a disk that may fill up.
    with write_via_memfd(path, max_bytes) as target:
        try:
            with pyBigWig.open(str(target), "w") as file:
                file.addHeader([(name, int(genome.lengths[name])) for name in names], maxZooms=_ZOOM_LEVELS)
                _add_entries(
                    file, ((name, make_entries(values, genome.get_chrom_index(name))) for name in names)
                )
        except RuntimeError:
            raise write_error from None
        if not _has_trailing_magic(target):  # pyBigWig does not report errors that occur while closing
            raise write_error


def _has_trailing_magic(path: Path) -> bool:
    """Return True if the file ends with the magic number, as a complete bigWig does."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(BIGWIG_MAGIC), 0), os.SEEK_SET)
        return file.read() == BIGWIG_MAGIC


def _add_entries(file: Any, contigs: Iterator[tuple[str, _Entries]]) -> None:
    """Add the entries of `contigs` to the open pyBigWig `file`, in batches.

    Validation is disabled, because it searches the contig list for every entry.
    """
    buffered_names: list[str] = []
    buffered_entries: list[_Entries] = []

    def flush_buffer() -> None:
        if buffered_names:
            start, end, value = map(np.concatenate, zip(*buffered_entries, strict=True))
            file.addEntries(buffered_names, start, ends=end, values=value, validate=False)
        buffered_names.clear()
        buffered_entries.clear()

    for name, (start, end, value) in contigs:
        # Entries of equal width are stored more compactly. The last one may be clipped, so it is buffered.
        if len(start) > _BATCH_ENTRIES and np.ptp((end - start)[:-1]) == 0:
            flush_buffer()
            file.addEntries(name, start[:-1], values=value[:-1], span=int(end[0] - start[0]), validate=False)
            start = start[-1:]
            end = end[-1:]
            value = value[-1:]
        buffered_names.extend([name] * len(start))
        buffered_entries.append(_Entries(start, end, value))
        if len(buffered_names) > _BATCH_ENTRIES:
            flush_buffer()
    flush_buffer()


def _make_bin_entries(grid: Grid, values: np.ndarray, chrom: int) -> _Entries:
    """Return the entries of contig `chrom`, given one of `values` per bin of `grid`."""
    contig_values = values[grid.get_chrom_slice(chrom)]
    is_missing = np.isnan(contig_values)
    if is_missing.any():
        first_bins = np.flatnonzero(~is_missing)
        stop_bins = first_bins + 1
    else:
        is_nonzero = contig_values != 0
        is_boundary = np.ones(len(contig_values) + 1, bool)
        np.logical_or(is_nonzero[1:], is_nonzero[:-1], out=is_boundary[1:-1])
        boundaries = np.flatnonzero(is_boundary)
        first_bins = boundaries[:-1]
        stop_bins = boundaries[1:]
    return _Entries(
        start=first_bins * grid.bin_size,
        end=np.minimum(stop_bins * grid.bin_size, grid.genome.sizes[chrom]),
        value=contig_values[first_bins],
    )


def _make_region_entries(regions: Intervals, values: np.ndarray, chrom: int) -> _Entries:
    """Return the entries of contig `chrom`, given one of `values` per region."""
    rows = regions.get_chrom_rows(chrom)
    start = regions.start[rows]
    end = regions.end[rows]
    value = values[rows]
    if (start[1:] < end[:-1]).any() or (start == end).any():
        start, end, value = _average_overlaps(start, end, value)
    return _Entries(start.astype(np.int64), end.astype(np.int64), value.astype(np.float32))


def _average_overlaps(start: np.ndarray, end: np.ndarray, value: np.ndarray) -> _Entries:
    """Return disjoint entries, each with the mean `value` of the intervals that cover it."""
    boundaries, boundary_indices = np.unique(np.concatenate([start, end]), return_inverse=True)
    depth = np.cumsum(np.bincount(boundary_indices, np.repeat([1.0, -1.0], len(start))))[:-1]
    total = np.cumsum(np.bincount(boundary_indices, np.concatenate([value, -value])))[:-1]
    is_covered = depth > 0
    means = np.maximum(total[is_covered], 0) / depth[is_covered]
    return _Entries(boundaries[:-1][is_covered], boundaries[1:][is_covered], means)
