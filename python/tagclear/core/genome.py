"""Genomic coordinates: chromosomes with their aliases, intervals, and the genome-wide grid of bins."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tagclear.core.limits import MAX_BINS, MAX_COORDINATE
from tagclear.runtime.errors import TagclearError

BIN_SIZE = 200  # the default bin size, in bp

# A genome-wide sort key holds the chromosome index above a 32-bit coordinate.
COORDINATE_BITS = 32
_MIN_SORT_KEY = -(1 << 62)


def normalize_contig_name(contig: str) -> str:
    """Return `contig` case-folded and without a "chr" prefix, so that chr1, Chr1 and 1 compare equal."""
    return contig.casefold().removeprefix("chr")


def sort_names_naturally(names: Iterable[str]) -> list[str]:
    """Return `names` sorted with digit sequences compared as numbers, so that chr2 precedes chr10."""
    return sorted(names, key=_make_natural_sort_key)


def _make_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    tokens = re.split(r"([0-9]{1,18})", normalize_contig_name(name))  # digit sequences have the odd indices
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], name


def expand_ranges(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the integers of all ranges [`first`, `stop`), concatenated, and the range index of each."""
    lengths = np.maximum(stop - first, 0)
    range_indices = np.repeat(np.arange(len(lengths)), lengths)
    shifts = first - np.cumsum(lengths) + lengths
    return shifts[range_indices] + np.arange(len(range_indices)), range_indices


@dataclass(frozen=True)
class Genome:
    """An ordered set of chromosomes.

    `lengths` maps chromosome names to lengths in bp, and `aliases` maps alternative names to those names.
    Reads on the chromosomes in `non_host_contigs` can be counted, but do not contribute to the sequencing
    depth. If `has_exact_lengths` is False, each length was inferred and ends just after the chromosome's last
    read.
    """

    lengths: Mapping[str, int]
    source: str = "given"
    aliases: Mapping[str, str] = field(default_factory=dict)
    non_host_contigs: frozenset[str] = frozenset()
    has_exact_lengths: bool = True

    @cached_property
    def names(self) -> list[str]:
        return list(self.lengths)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array(list(self.lengths.values()), dtype=np.int64)

    @cached_property
    def _indices_by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _indices_by_normalized_name(self) -> dict[str, int]:
        """The index for each normalized name or alias. A name takes precedence over an alias."""
        indices = self._indices_by_name
        alias_indices = {normalize_contig_name(alias): indices[name] for alias, name in self.aliases.items()}
        return alias_indices | {normalize_contig_name(name): index for name, index in indices.items()}

    def get_chrom_index(self, contig: str) -> int:
        """Return the index of the chromosome with the name or alias `contig`, or -1 if there is none."""
        if contig in self._indices_by_name:
            return self._indices_by_name[contig]
        return self._indices_by_normalized_name.get(normalize_contig_name(contig), -1)

    def make_grid(self, bin_size: int = BIN_SIZE) -> Grid:
        """Return the grid that divides every chromosome into bins of `bin_size` bp."""
        bin_counts = -(-self.sizes // bin_size)
        offsets = np.concatenate([[0], np.cumsum(bin_counts)])
        if offsets[-1] > MAX_BINS:
            raise TagclearError(
                t"the genome ({self.source}) has {offsets[-1]:,} bins of {bin_size} bp, "
                t"over the limit of {MAX_BINS:,}"
            )
        return Grid(self, bin_size, offsets)


class _SortIndex(NamedTuple):
    """The `order` that sorts intervals by chromosome and start, and their `chroms` in that order."""

    order: np.ndarray
    chroms: np.ndarray


@dataclass(frozen=True)
class Intervals:
    """0-based, half-open intervals. `chrom` is a chromosome index, or -1 if the genome lacks the contig."""

    chrom: np.ndarray
    start: np.ndarray
    end: np.ndarray

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: np.ndarray | slice) -> Intervals:
        return Intervals(self.chrom[rows], self.start[rows], self.end[rows])

    @classmethod
    def from_parts(cls, parts: Iterable[Intervals]) -> Intervals:
        """Return the concatenation of `parts`."""
        columns = zip(*((part.chrom, part.start, part.end) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def merge_overlaps(self) -> Intervals:
        """Return the intervals sorted, with overlapping and adjacent intervals merged."""
        rows = self[self._sort_index.order]
        chrom_keys = rows.chrom.astype(np.int64) << COORDINATE_BITS
        max_end_keys = np.maximum.accumulate(chrom_keys + rows.end)
        is_first = chrom_keys + rows.start > np.concatenate([[_MIN_SORT_KEY], max_end_keys[:-1]])
        is_last = np.roll(is_first, -1)
        return Intervals(rows.chrom[is_first], rows.start[is_first], (max_end_keys - chrom_keys)[is_last])

    @cached_property
    def _sort_index(self) -> _SortIndex:
        order = np.argsort(self.chrom.astype(np.int64) << COORDINATE_BITS | self.start, kind="stable")
        return _SortIndex(order, self.chrom[order].astype(np.int64))

    def get_chrom_rows(self, chrom: int) -> np.ndarray:
        """Return the row indices of the intervals on the chromosome `chrom`, sorted by start."""
        order, chroms = self._sort_index
        return order[chroms.searchsorted(chrom) : chroms.searchsorted(chrom, "right")]

    def flag_chrom_overlaps(self, chrom: int, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return True for each query [`start`, `end`) on `chrom` that overlaps one of the intervals."""
        rows = self.get_chrom_rows(chrom)
        max_ends = np.concatenate([[-1], np.maximum.accumulate(self.end[rows])])
        return max_ends[np.searchsorted(self.start[rows], end)] > start

    def find_gaps(self, chrom: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the starts and ends of the complement of the intervals on `chrom`."""
        rows = self.get_chrom_rows(chrom)
        start = np.concatenate([[0], np.maximum.accumulate(self.end[rows])]).astype(np.int32)
        end = np.concatenate([self.start[rows], [MAX_COORDINATE]]).astype(np.int32)
        is_gap = start < end
        return start[is_gap], end[is_gap]

    def flag_overlaps(self, others: Intervals) -> np.ndarray:
        """Return True for each interval in `others` that overlaps one of these intervals."""
        has_overlap = np.zeros(len(others), bool)
        for chrom in np.unique(self.chrom[self.chrom >= 0]).tolist():
            rows = others.get_chrom_rows(chrom)
            has_overlap[rows] = self.flag_chrom_overlaps(chrom, others.start[rows], others.end[rows])
        return has_overlap


@dataclass(frozen=True)
class Grid:
    """Fixed-size bins, indexed consecutively across the genome. A chromosome's last bin may be shorter.

    `offsets` holds the index of each chromosome's first bin, followed by the total number of bins.
    """

    genome: Genome
    bin_size: int
    offsets: np.ndarray

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def get_chrom_slice(self, chrom: int) -> slice:
        """Return the slice of the bin indices of the chromosome `chrom`."""
        return slice(self.offsets[chrom], self.offsets[chrom + 1])

    def make_bin_intervals(self, bins: np.ndarray) -> Intervals:
        """Return the intervals of the ascending bin indices `bins`.

        The coordinates are int32 and are computed in place, because a genome has millions of bins.
        """
        bin_size = min(self.bin_size, MAX_COORDINATE)
        bins_per_chrom = np.diff(np.searchsorted(bins, self.offsets))
        start = (bins - np.repeat(self.offsets[:-1], bins_per_chrom)).astype(np.int32)
        start *= bin_size
        # end = min(start + bin_size, chromosome length), in an order that cannot overflow.
        end = np.repeat(self.genome.sizes.astype(np.int32), bins_per_chrom)
        end -= start
        np.minimum(end, bin_size, out=end)
        end += start
        chrom = np.repeat(np.arange(len(bins_per_chrom), dtype=np.int32), bins_per_chrom)
        return Intervals(chrom, start, end)

    def make_run_intervals(self, first: np.ndarray, stop: np.ndarray) -> Intervals:
        """Return the intervals of the bin ranges [`first`, `stop`). No range may cross chromosomes."""
        first_bins = self.make_bin_intervals(first)
        last_bins = self.make_bin_intervals(stop - 1)
        return Intervals(first_bins.chrom, first_bins.start, last_bins.end)

    def find_bin_ranges(self, intervals: Intervals) -> tuple[np.ndarray, np.ndarray]:
        """Return the half-open bin range of each of `intervals`, or (0, 0) if it is outside the genome."""
        start = np.maximum(intervals.start, 0)
        end = np.minimum(intervals.end, self.genome.sizes[intervals.chrom])
        is_on_genome = (intervals.chrom >= 0) & (start < end)
        chrom_offsets = self.offsets[intervals.chrom]
        first = is_on_genome * (chrom_offsets + start // self.bin_size)
        stop = is_on_genome * (chrom_offsets - (-end // self.bin_size))
        return first, stop

    def make_overlap_mask(self, intervals: Intervals) -> np.ndarray:
        """Return a mask of the bins that overlap any of `intervals`."""
        first, stop = self.find_bin_ranges(intervals)
        order = np.argsort(first)
        first = first[order]
        stop = np.maximum.accumulate(stop[order])
        first[1:] = np.maximum(first[1:], stop[:-1])  # makes the ranges disjoint
        boundaries = np.concatenate([[0], np.column_stack([first, stop]).ravel(), [len(self)]])
        is_covered_segment = np.arange(len(boundaries) - 1) % 2 == 1
        return np.repeat(is_covered_segment, np.diff(boundaries))
