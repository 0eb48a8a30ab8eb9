"""The data of one chromosome of an input: either reads or a piecewise-constant signal."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import expand_ranges

READ_LENGTH = 146  # the length in bp to which each 5′ end is extended
PAIRED = 0
FORWARD = 1
REVERSE = -1

_FRAGMENT_END_WEIGHT = 0.5  # a fragment has two 5′ ends, and counts as one read
_ROW_BITS = 32  # a sort key holds a position above a row index

# The starts, ends and values of intervals that add to the coverage. They are sorted by both start and end,
# and may overlap.
CoverageLayer = tuple[np.ndarray, np.ndarray, np.ndarray]


class Reads(NamedTuple):
    """Fragments (`strand` is `PAIRED`) and single-end reads. `cell` is empty if there are no barcodes."""

    start: np.ndarray  # int32
    end: np.ndarray  # int32
    strand: np.ndarray  # int8
    cell: np.ndarray  # int32

    def select_rows(self, rows: np.ndarray | slice) -> Reads:
        """Return the reads that the indices, mask or slice `rows` selects."""
        return Reads(*(column[rows] if len(column) else column for column in self))

    def compute_depth(self) -> float:
        """Return the number of reads, counting a fragment as one."""
        return len(self.start)

    def compute_span(self) -> int:
        """Return the distance in bp from the start of the first read to the largest end."""
        return int(self.end.max() - self.start[0]) if len(self.start) else 0

    def extend_five_prime_ends(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the start, the read index and the weight of each 5′ end after extension to `READ_LENGTH`.

        The starts are sorted, and may be negative.
        """
        rows = np.arange(len(self.start))
        forward_keys = (self.start.astype(np.int64) << _ROW_BITS | rows)[self.strand != REVERSE]
        reverse_keys = ((self.end.astype(np.int64) - READ_LENGTH) << _ROW_BITS | rows)[self.strand != FORWARD]
        keys = np.concatenate([forward_keys, reverse_keys])
        keys.sort(kind="stable")  # several times faster than the default on nearly sorted input
        rows = keys.astype(np.uint32)
        starts = (keys >> _ROW_BITS).astype(np.int32)
        weights = np.where(self.strand.take(rows) == PAIRED, _FRAGMENT_END_WEIGHT, 1.0)
        return starts, rows, weights

    def iter_coverage_layers(self, chrom_size: int) -> Iterator[CoverageLayer]:
        """Yield the 5′ ends extended to `READ_LENGTH`, clipped to a chromosome of `chrom_size` bp.

        There is one layer for each combination of strand and direction of extension.
        """
        for strand in (PAIRED, FORWARD, REVERSE):
            is_on_strand = self.strand == strand
            if not is_on_strand.any():
                continue
            weight = _FRAGMENT_END_WEIGHT if strand == PAIRED else 1.0
            if strand != REVERSE:
                yield _make_layer(self.start[is_on_strand], weight, chrom_size)
            if strand != FORWARD:
                yield _make_layer(self.end[is_on_strand] - READ_LENGTH, weight, chrom_size)

    def compute_centres(self, chrom_size: int) -> np.ndarray:
        """Return the position at which each read is counted, clipped to a chromosome of `chrom_size` bp.

        This is the midpoint of a fragment, or of a single-end read after extension to `READ_LENGTH`.
        """
        midpoints = self.start + (self.end - self.start) // 2
        if self.strand.any():
            shift = READ_LENGTH // 2
            extended_midpoints = np.where(self.strand == FORWARD, self.start + shift, self.end - shift)
            midpoints = np.where(self.strand == PAIRED, midpoints, extended_midpoints)
        return np.clip(midpoints, 0, np.int32(chrom_size - 1))


def _make_layer(starts: np.ndarray, weight: float, chrom_size: int) -> CoverageLayer:
    """Return intervals of `READ_LENGTH` bp with the value `weight`. Sorts and clips `starts` in place."""
    starts.sort(kind="stable")
    ends = np.minimum(starts + READ_LENGTH, np.int32(chrom_size))
    np.maximum(starts, 0, out=starts)
    return starts, ends, np.broadcast_to(weight, len(starts))


class Signal(NamedTuple):
    """Disjoint intervals, sorted by start, each with a value."""

    start: np.ndarray  # int32
    end: np.ndarray  # int32
    value: np.ndarray  # float64

    def select_rows(self, rows: np.ndarray) -> Signal:
        """Return the intervals that the indices or mask `rows` selects."""
        return Signal(*(column[rows] for column in self))

    def compute_depth(self) -> float:
        """Return the number of reads of `READ_LENGTH` bp that would give the same total coverage."""
        return float(np.einsum("i,i", self.value, self.end - self.start)) / READ_LENGTH

    def compute_span(self) -> int:
        """Return the distance in bp from the first to the last nonzero value, ignoring zero padding."""
        is_nonzero = self.value != 0
        if not is_nonzero.any():
            return 0
        first_start = self.start[is_nonzero.argmax()]
        last_end = self.end[::-1][is_nonzero[::-1].argmax()]
        return int(last_end - first_start)

    def iter_coverage_layers(self, chrom_size: int) -> Iterator[CoverageLayer]:
        """Yield the signal as a single layer. `chrom_size` only matches the signature in `Reads`."""
        yield self.start, self.end, self.value

    def clip_to_regions(self, start: np.ndarray, end: np.ndarray) -> Signal:
        """Return the intersection of the signal with the sorted, disjoint regions [`start`, `end`)."""
        regions, rows = expand_ranges(
            np.searchsorted(end, self.start, "right"), np.searchsorted(start, self.end)
        )
        clipped_start = np.maximum(self.start[rows], start[regions])
        clipped_end = np.minimum(self.end[rows], end[regions])
        return Signal(clipped_start, clipped_end, self.value[rows])
