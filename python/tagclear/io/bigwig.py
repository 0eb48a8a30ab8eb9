"""Reads bigWig files with pyBigWig."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyBigWig

from tagclear.core.reads import Signal
from tagclear.runtime.errors import TagclearError

# Takes the starts and ends of intervals on one contig, and returns a mask of the intervals to read.
type IntervalFilter = Callable[[np.ndarray, np.ndarray], np.ndarray]

_TILE_BP = 100_000  # the granularity at which parts of a contig are skipped
_MAX_QUERY_BP = 1_000_000  # bounds the memory of one query
# pyBigWig returns this many bases as an array in the time that it takes to return one interval as a tuple.
_BREAK_EVEN_BASES_PER_INTERVAL = 300


@contextmanager
def open_bigwig(path: Path) -> Iterator[Any]:
    """Yield the open pyBigWig file at `path`. Threads may share it, because pyBigWig holds the GIL."""
    try:
        with pyBigWig.open(str(path.absolute())) as file:
            yield file
    except RuntimeError, SystemError:
        raise TagclearError(f"{path} is truncated or damaged. Copy or regenerate the file") from None


def read_lengths(path: Path) -> dict[str, int]:
    """Return the contig lengths in the header of the bigWig at `path`."""
    with open_bigwig(path) as file:
        return dict(file.chroms())


def read_signal(file: Any, contigs: list[str], interval_filter: IntervalFilter | None = None) -> Signal:
    """Return the concatenated intervals of `contigs`, skipping the tiles that `interval_filter` rejects.

    An interval of the file may be split in the result, and adjacent intervals of equal value may be merged.
    """
    parts = [Signal(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))]
    is_dense = False  # the density of each query selects the faster method for the next one
    for contig in contigs:
        for start, stop in _plan_queries(file.chroms(contig), interval_filter):
            run_query = _query_bases if is_dense else _query_intervals
            signal = run_query(file, contig, start, stop)
            is_dense = len(signal.start) * _BREAK_EVEN_BASES_PER_INTERVAL > stop - start
            is_missing = np.isnan(signal.value)
            parts.append(signal.select_rows(~is_missing) if is_missing.any() else signal)
    return Signal(*map(np.concatenate, zip(*parts, strict=True)))


def _plan_queries(contig_length: int, interval_filter: IntervalFilter | None) -> list[list[int]]:
    """Return the [start, stop] of each query: a run of selected tiles, at most `_MAX_QUERY_BP` long."""
    tile_starts = np.arange(0, contig_length, _TILE_BP)
    if interval_filter is not None:
        tile_starts = tile_starts[interval_filter(tile_starts, tile_starts + _TILE_BP)]
    queries: list[list[int]] = []
    for start in tile_starts.tolist():
        stop = min(start + _TILE_BP, contig_length)
        if queries and queries[-1][1] == start and start % _MAX_QUERY_BP != 0:
            queries[-1][1] = stop
        else:
            queries.append([start, stop])
    return queries


def _query_intervals(file: Any, contig: str, start: int, stop: int) -> Signal:
    """Return the stored intervals, clipped to [`start`, `stop`). This is faster for sparse signal."""
    intervals = file.intervals(contig, start, stop) or ()
    fields = np.fromiter(chain.from_iterable(intervals), np.float64, 3 * len(intervals))
    starts, ends, values = fields.reshape(-1, 3).T
    return Signal(
        np.maximum(starts, start).astype(np.int32), np.minimum(ends, stop).astype(np.int32), values.copy()
    )


def _query_bases(file: Any, contig: str, start: int, stop: int) -> Signal:
    """Return the run-length encoded per-base values in [`start`, `stop`). This is faster for dense signal."""
    values = np.asarray(file.values(contig, start, stop, numpy=True), np.float32)
    bits = values.view(np.int32)  # compared as bits, NaN equals NaN
    is_boundary = np.ones(len(values) + 1, bool)
    np.not_equal(bits[1:], bits[:-1], out=is_boundary[1:-1])
    boundaries = np.flatnonzero(is_boundary)
    positions = boundaries.astype(np.int32) + np.int32(start)
    return Signal(positions[:-1], positions[1:], values.take(boundaries[:-1]).astype(np.float64))
