"""Maps a library's contigs to a genome, and yields each chromosome's filtered reads or signal."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse
from typing import Any, Protocol

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.core.reads import Reads, Signal
from tagclear.io import bigwig
from tagclear.preprocessing.reads.duplicates import compute_sort_order, remove_duplicates
from tagclear.preprocessing.reads.library import Library, format_dropped_counts
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName
from tagclear.runtime.parallel import map_in_threads
from tagclear.runtime.progress import Reporter

# Called from any thread with a chromosome's index and its reads or signal, sorted by start.
Observer = Callable[[int, Any], object]

# The rows that may start past a chromosome's end, as a shifted read can. Reads from another human assembly
# exceed this fraction several times over.
MAX_PAST_END_FRACTION = 0.0005
MAX_PAST_END_ROWS = 10
MIN_ROWS_PER_THREAD = 5_000  # with fewer rows on a chromosome, threads only contend for the GIL
MAX_LISTED_CONTIGS = 100  # bounds the size of summary.json
MAX_OTHER_CONTIG_RATIO = 4  # rows outside the genome per kept row; a higher ratio suggests the wrong genome


@dataclass(frozen=True)
class ScanStatistics:
    """The statistics of one pass over a library's reads on the host's chromosomes."""

    depth: float  # the reads kept; for signal, the number of 146 bp reads with the same total coverage
    span: int  # the bases from each chromosome's first read to its last
    kept_count: int  # rows
    files: list[dict[str, object]] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)  # rows, by reason
    excluded_rows: Counter[str] = field(default_factory=Counter)  # rows outside the host, by contig
    duplicate_count: int = 0  # duplicates that pass all other filters

    def make_summary(self) -> dict[str, Any]:
        """Return the library's entry of summary.json."""
        return {
            "files": self.files,
            "kept": self.kept_count,
            "raw": self.kept_count + self.duplicate_count,
            "dropped": self._get_nonzero_dropped(),
            "contigs_dropped": sorted(self.excluded_rows)[:MAX_LISTED_CONTIGS],
            "span": self.span,
        }

    def report_counts(self, role: str, reporter: Reporter) -> None:
        """Log the rows kept and dropped, and warn if most are outside the genome. `role` names the input."""
        formats = ", ".join(sorted({str(file["format"]) for file in self.files}))
        if formats:
            reasons = format_dropped_counts(self._get_nonzero_dropped())
            dropped_text = f"; dropped {reasons}" if reasons else ""
            reporter.log_info(f"{role} ({formats}): kept {self.kept_count:,}{dropped_text}")
        excluded_count = self.excluded_rows.total()
        if excluded_count:
            fraction = excluded_count / (self.kept_count + self.dropped.total())
            names = format_examples(name for name, _ in self.excluded_rows.most_common())
            reporter.record_decision(
                f"Excluded {fraction:.1%} of the {role} rows, on contigs that are not the host's: {names}."
            )
        if self.dropped["other_contigs"] > MAX_OTHER_CONTIG_RATIO * self.kept_count:
            reporter.warn(t"most {role} reads are outside the genome. Is {OptionName('genome')} the host's?")

    def _get_nonzero_dropped(self) -> dict[str, int]:
        return {reason: count for reason, count in sorted(self.dropped.items()) if count > 0}


class ReadSet(Protocol):
    """Filtered reads on a genome: those of a library, or of a subset of its cells."""

    @property
    def label(self) -> str: ...
    @property
    def genome(self) -> Genome: ...
    @property
    def blacklist(self) -> Intervals | None: ...
    def scan_chromosomes(self, observe: Observer, threads: int) -> ScanStatistics:
        """Call `observe` on each chromosome's rows, on up to `threads` threads. Return their statistics."""


def compute_allowed_mask(reads: ReadSet) -> np.ndarray:
    """Return a mask of the bins that are outside the blacklist of `reads`."""
    grid = reads.genome.make_grid()
    if reads.blacklist is None:
        return np.ones(len(grid), bool)
    return ~grid.make_overlap_mask(reads.blacklist)


class FilteredReads:
    """The reads or signal of `library` on `genome`, without duplicates and without rows in `blacklist`.

    If `requested_intervals` is set, the parts of a bigWig that are far from those intervals are not read.
    """

    def __init__(
        self,
        library: Library,
        genome: Genome,
        blacklist: Intervals | None,
        requested_intervals: Intervals | None = None,
    ) -> None:
        self.library = library
        self.label = library.label
        self.genome = genome
        self.blacklist = blacklist
        self._requested_intervals = requested_intervals
        self._excluded_rows = Counter[str]()
        self._contig_codes: dict[int, list[int]] = defaultdict(list)
        self._map_contigs()
        self.chroms = sorted(self._contig_codes)
        self._check_header_lengths()

    def _map_contigs(self) -> None:
        """Group the library's contig codes by chromosome, and count the rows outside the host."""
        library = self.library
        for code in np.flatnonzero(library.counts):
            contig = library.contigs[code]
            chrom = self._find_chromosome(contig)
            if chrom >= 0:
                self._contig_codes[chrom].append(int(code))
            if chrom < 0 or not self._is_host(chrom):
                self._excluded_rows[contig] = 0 if library.bigwig else int(library.counts[code])

    def _check_header_lengths(self) -> None:
        for contig, length in self.library.lengths.items():
            chrom = self._find_chromosome(contig)
            if chrom >= 0 and length != self.genome.sizes[chrom]:
                raise TagclearError(
                    f"{self.label} gives {contig} {length:,} bp, but the genome ({self.genome.source}) gives "
                    f"it {self.genome.sizes[chrom]:,}. Was it aligned to another assembly?"
                )

    def _is_host(self, chrom: int) -> bool:
        return self.genome.names[chrom] not in self.genome.non_host_contigs

    def _find_chromosome(self, contig: str) -> int:
        """Return the genome's index of `contig`, or -1. A spike-in's 4 or X does not match chr4 or chrX."""
        chrom = self.genome.get_chrom_index(contig)
        kinds = self.library.kinds
        is_alias = chrom >= 0 and self.genome.names[chrom] != contig
        if is_alias and kinds[contig] == "other genome":
            host_chroms = (
                self.genome.get_chrom_index(name) for name, kind in kinds.items() if kind == "host"
            )
            if chrom in host_chroms:
                return -1
        return chrom

    def scan_chromosomes(self, observe: Observer, threads: int) -> ScanStatistics:
        """Call `observe` on each chromosome's rows, on up to `threads` threads. Return their statistics."""
        bigwig_path = self.library.bigwig
        with bigwig.open_bigwig(bigwig_path) if bigwig_path else nullcontext() as track:
            scan_chromosome = partial(self._scan_chromosome, observe=observe, track=track)
            statistics = list(map_in_threads(scan_chromosome, filter(self._is_large, self.chroms), threads))
            statistics += map(scan_chromosome, filterfalse(self._is_large, self.chroms))
        total = self._sum_statistics(statistics)
        self._check_row_counts(total.kept_count, total.dropped["past_chromosome_end"])
        return total

    def _is_large(self, chrom: int) -> bool:
        """Return True if `chrom` has enough rows to benefit from a thread."""
        if self.library.bigwig is not None:
            return True
        return self.library.counts[self._contig_codes[chrom]].sum() > MIN_ROWS_PER_THREAD

    def _scan_chromosome(self, chrom: int, observe: Observer, track: Any) -> ScanStatistics:
        """Pass the rows of `chrom` to `observe`. Return their statistics, which are zero outside the host."""
        dropped = Counter[str]()
        rows: Reads | Signal
        if self.library.is_signal:
            rows = self._load_signal(chrom, track, dropped)
        else:
            rows = self._load_reads(chrom, dropped)
        observe(chrom, rows)
        if not self._is_host(chrom):
            return ScanStatistics(0, 0, 0)
        return ScanStatistics(rows.compute_depth(), rows.compute_span(), len(rows.start), dropped=dropped)

    def _sum_statistics(self, chromosomes: list[ScanStatistics]) -> ScanStatistics:
        """Return the sum over `chromosomes`, including the rows that were dropped while reading."""
        library = self.library
        dropped = Counter(library.dropped)
        for chromosome in chromosomes:
            dropped.update(chromosome.dropped)
        for contig, count in self._excluded_rows.items():
            reason = "mitochondrial" if library.kinds[contig] == "organelle" else "other_contigs"
            dropped[reason] += count
        host_chroms = filter(self._is_host, self.chroms)
        flagged_count = sum(
            library.flagged_duplicates[code] for chrom in host_chroms for code in self._contig_codes[chrom]
        )
        detected_count = sum(chromosome.dropped["duplicates"] for chromosome in chromosomes)
        return ScanStatistics(
            depth=math.fsum(chromosome.depth for chromosome in chromosomes),
            span=sum(chromosome.span for chromosome in chromosomes),
            kept_count=sum(chromosome.kept_count for chromosome in chromosomes),
            files=library.files,
            dropped=dropped,
            excluded_rows=self._excluded_rows,
            duplicate_count=flagged_count + detected_count,
        )

    def _sort_and_clip_rows(self, chrom: int, rows: Any, dropped: Counter[str]) -> Any:
        """Return `rows` sorted by start and clipped to `chrom`. Count those past its end in `dropped`."""
        order = compute_sort_order(rows.start)
        if order is not None:
            rows = rows.select_rows(order)
        size = np.int32(self.genome.sizes[chrom])
        inside_count = int(np.searchsorted(rows.start, size))
        dropped["past_chromosome_end"] += len(rows.start) - inside_count
        rows = type(rows)(*(column[:inside_count] for column in rows))
        np.minimum(rows.end, size, out=rows.end)
        return rows

    def _apply_blacklist(self, chrom: int, rows: Any, dropped: Counter[str]) -> Any:
        """Return the reads that do not overlap the blacklist, or the signal clipped to its complement."""
        if self.blacklist is None:
            return rows
        is_blacklisted = self.blacklist.flag_chrom_overlaps(chrom, rows.start, rows.end)
        dropped["blacklisted"] += int(is_blacklisted.sum())
        if isinstance(rows, Signal):
            return rows.clip_to_regions(*self.blacklist.find_gaps(chrom))
        return rows.select_rows(~is_blacklisted)

    def _load_reads(self, chrom: int, dropped: Counter[str]) -> Reads:
        """Return the filtered reads of `chrom`, and add the rows removed to `dropped`."""
        codes = self._contig_codes[chrom]
        # No name holds the unsorted reads, so that their memory is released once they are sorted.
        reads = self._sort_and_clip_rows(chrom, Reads(*self.library.spool.get(codes)), dropped)
        reads = self._apply_blacklist(chrom, reads, dropped)
        unique_reads = remove_duplicates(reads) if self.library.needs_deduplication else reads
        dropped["duplicates"] += len(reads.start) - len(unique_reads.start)
        return unique_reads

    def _load_signal(self, chrom: int, track: Any, dropped: Counter[str]) -> Signal:
        """Return the filtered signal of `chrom`, from the open bigWig `track` or, if None, from the spool."""
        codes = self._contig_codes[chrom]
        if track is not None:
            requested = self._requested_intervals
            is_requested = None if requested is None else partial(requested.flag_chrom_overlaps, chrom)
            signal = bigwig.read_signal(track, [self.library.contigs[code] for code in codes], is_requested)
        else:
            signal = Signal(*self.library.spool.get(codes))
            signal = signal.select_rows(signal.end > signal.start)
        signal = self._sort_and_clip_rows(chrom, signal, dropped)
        if (signal.start[1:] < signal.end[:-1]).any():
            is_repeated = np.logical_and.reduce([column[1:] == column[:-1] for column in signal])
            dropped["duplicates"] += int(is_repeated.sum())
            signal = signal.select_rows(np.concatenate([[True], ~is_repeated]))
        self._check_signal(chrom, signal, signal.start[1:] < signal.end[:-1], "intervals that overlap")
        self._check_signal(chrom, signal, np.isinf(signal.value), "an infinite value")
        return self._apply_blacklist(chrom, signal, dropped)

    def _check_signal(self, chrom: int, signal: Signal, is_invalid: np.ndarray, problem: str) -> None:
        """Raise TagclearError with `problem` and the position of the first row that `is_invalid`, if any."""
        if is_invalid.any():
            position = f"{self.genome.names[chrom]}:{signal.start[is_invalid.argmax()]}"
            raise TagclearError(f"{self.label} has {problem}, at {position}")

    def _check_row_counts(self, kept_count: int, past_end_count: int) -> None:
        """Raise TagclearError if too many rows are past the chromosome ends, or if no row was kept."""
        tolerated_count = max(MAX_PAST_END_ROWS, MAX_PAST_END_FRACTION * kept_count)
        if past_end_count > min(kept_count, tolerated_count):
            raise TagclearError(
                f"{self.label}: {past_end_count:,} rows lie past the chromosome ends of the genome "
                f"({self.genome.source}). Was it aligned to another assembly?"
            )
        if self._requested_intervals is None and not kept_count:
            library_contigs = format_examples(self.library.get_last_positions())
            raise TagclearError(
                f"{self.label} has no rows on the genome ({self.genome.source}) after filtering. It has the "
                f"contigs {library_contigs}; the genome has {format_examples(self.genome.names)}"
            )
