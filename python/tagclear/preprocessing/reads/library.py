"""Reads and pools files of reads or signal, in any format and row order, and groups their rows by contig."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tagclear.core.genome import Genome
from tagclear.core.hosts import Contig, ContigKind, classify_contigs
from tagclear.core.limits import MAX_CONTIGS
from tagclear.core.names import NameTable
from tagclear.io import bigwig
from tagclear.io.assemblies import identify_known_chromosomes
from tagclear.io.reads.batch import ReadBatch, ReaderState
from tagclear.options import defaults
from tagclear.options.reads import ReadOptions
from tagclear.preprocessing.reads.formats import (
    CELL_COLUMN,
    get_stream,
    open_input,
    read_batches,
    select_cells,
)
from tagclear.preprocessing.reads.spool import Spool
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import Message, OptionName
from tagclear.runtime.progress import Reporter
from tagclear.runtime.sources import CellSubset, Source, describe_source, expand_path, is_path, to_list

# The remedy for a file whose reads were all dropped, by the reason for dropping them.
FILTER_HINTS = {
    "low_mapq": Message(t"Lower {OptionName('min_mapq')}"),
    "too_long": Message(t"Raise {OptionName('max_length')}"),
    "too_short": Message(t"Lower {OptionName('min_length')}"),
}
MAX_BUFFERED_ROWS = 2_000_000  # bounds the memory for grouping unsorted rows
MIN_SORTED_RUN_ROWS = 500  # a batch with at least this many rows per change of contig is treated as sorted


@dataclass
class Library:
    """One or more pooled files, with their original contig names.

    A contig's code is its index in `contigs`, `counts` and `ends`, and its key in `spool`.
    """

    options: ReadOptions
    files: list[dict[str, object]] = field(default_factory=list)  # each file's entry of summary.json
    dropped: Counter[str] = field(default_factory=Counter)  # rows, by reason
    flagged_duplicates: Counter[int] = field(default_factory=Counter)  # dropped duplicates, by contig code
    spike_in_count: int | None = None  # the spike-in's fragment count, once its contigs are removed
    lengths: dict[str, int] = field(default_factory=dict)  # from BAM headers
    contigs: list[str] = field(default_factory=list)
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # rows
    ends: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # the largest end coordinate
    barcodes: list[NameTable] = field(default_factory=list)  # one per file; codes continue across files
    spool: Spool = field(default_factory=Spool)
    bigwig: Path | None = None

    @classmethod
    def from_genome(cls, genome: Genome) -> Library:
        """Return a placeholder, for genome inference, for a library that was read earlier on `genome`."""
        files: list[dict[str, object]] = [{"source": "read earlier", "format": "outline"}]
        return cls(
            ReadOptions(), files, contigs=genome.names, counts=np.ones_like(genome.sizes), ends=genome.sizes
        )

    @property
    def has_exact_ends(self) -> bool:
        """Whether `ends` holds the contigs' lengths, rather than the positions of their last reads."""
        return self.files[0]["format"] in ("bigwig", "outline")

    @property
    def label(self) -> str:
        return ", ".join(str(file["source"]) for file in self.files)

    @property
    def is_signal(self) -> bool:
        return self.files[0]["format"] in defaults.TRACK_FORMATS

    @property
    def needs_deduplication(self) -> bool:
        """Whether fragments with the same ends are duplicates to remove.

        If flags or UMIs have already identified the duplicates, such fragments are distinct molecules.
        """
        are_duplicates_known = all(file.get("duplicates_known") for file in self.files)
        return not self.options.keep_duplicates and not are_duplicates_known

    @cached_property
    def kinds(self) -> dict[str, ContigKind]:
        """The classification, such as host or organelle, of each contig that is in a header or has rows."""
        lengths = self.get_last_positions() | self.lengths
        if self.files[0]["format"] == "outline":
            return dict.fromkeys(lengths, "host")
        read_counts = {}
        if not self.has_exact_ends and not self.is_signal:
            read_counts = dict(zip(self.contigs, self.counts.tolist(), strict=False))
        contigs = {}
        exact_lengths = {}
        for name, length in lengths.items():
            is_exact = name in self.lengths or self.bigwig is not None
            contigs[name] = Contig(length, is_exact, read_counts.get(name, 0))
            exact_lengths[name] = length if is_exact else 0
        return classify_contigs(contigs, identify_known_chromosomes(exact_lengths))

    def get_last_positions(self) -> dict[str, int]:
        """Return the largest end coordinate of each contig that has rows."""
        return {self.contigs[code]: int(self.ends[code]) for code in np.flatnonzero(self.counts)}

    def require_reads(self, role: str) -> None:
        """Raise TagclearError if this library is a coverage track. `role` names the input."""
        if self.is_signal:
            raise TagclearError(f"{self.label} is a coverage track, but {role} needs the reads themselves")


def format_dropped_counts(counts_by_reason: Mapping[str, int]) -> str:
    """Return `counts_by_reason` as text, such as "1,200 low mapq, 3 too long"."""
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts_by_reason.items())


def read_library(
    sources: Source | list[Source],
    options: ReadOptions,
    threads: int,
    reporter: Reporter,
    keep_barcodes: bool = False,
) -> Library:
    """Return the pooled `sources`. With `keep_barcodes`, each read's `cell` is an index into `barcodes`."""
    sources = to_list(sources)
    _require_distinct_paths(sources)
    library = Library(options)
    contig_names = NameTable()
    for entry in sources:
        source = entry.source if isinstance(entry, CellSubset) else entry
        selected_barcodes = entry.barcodes if isinstance(entry, CellSubset) else None
        reading = ReaderState(options, contig_names, NameTable() if keep_barcodes else None, threads)
        row_count = _read_rows(library, source, selected_barcodes, reading, reporter)
        label = describe_source(source)
        if not row_count and library.bigwig is None:
            raise _make_empty_file_error(label, reading.dropped)
        _add_file_metadata(library, reading, label)
        if len(sources) > 1 and reading.details["format"] in defaults.TRACK_FORMATS:
            raise TagclearError(f"{label} is a coverage track, which cannot be pooled with other files")
    if library.bigwig is None:
        library.contigs = contig_names.decode_names()
    return library


def _require_distinct_paths(sources: list[Any]) -> None:
    path_counts = Counter(expand_path(source).resolve() for source in sources if is_path(source))
    for path, count in path_counts.items():
        if count > 1:
            raise TagclearError(f"{path} is given twice, so its reads would be counted twice")


def _read_rows(
    library: Library,
    source: Source,
    selected_barcodes: Sequence[str] | None,
    reading: ReaderState,
    reporter: Reporter,
) -> int:
    """Add the rows of `source` to `library`, and return their number.

    If `selected_barcodes` is not None, only the rows of those cells are added.
    """
    requires_barcodes = reading.barcodes is not None or selected_barcodes is not None
    with ExitStack() as stack:
        file = open_input(source, stack)
        stream = get_stream(file)
        update_progress = stack.enter_context(reporter.track_step(f"Reading {stream.label}"))
        grouper = _ContigGrouper(library, cell_offset=sum(map(len, library.barcodes)))
        batches = read_batches(file, reading, stack, requires_barcodes)
        if reading.details["format"] == "bigwig":
            assert stream.path is not None
            _attach_bigwig(library, stream.path)
        if selected_barcodes is not None:
            batches = select_cells(batches, selected_barcodes, reading)
        for batch in batches:
            if len(reading.contigs) > MAX_CONTIGS:
                raise TagclearError(f"{stream.label} has more contigs than the limit of {MAX_CONTIGS:,}")
            is_bedgraph = reading.details["format"] == "bedgraph"
            grouper.add_batch(batch if is_bedgraph else reading.filter_by_length(batch))
            update_progress(stream.get_fraction_read())
        grouper.flush_buffer()
    layout_note = reading.details.get("remark")
    if layout_note:
        reporter.record_decision(t"{stream.label} {layout_note}.")
    return grouper.row_count


def _attach_bigwig(library: Library, path: Path) -> None:
    """Set the contigs of `library` from the header of the bigWig at `path`, with a nominal row each."""
    lengths = bigwig.read_lengths(path)
    library.bigwig = path
    library.contigs = list(lengths)
    library.counts = np.ones(len(lengths), np.int64)
    library.ends = np.array(list(lengths.values()))


def _make_empty_file_error(label: str, dropped: Mapping[str, int]) -> TagclearError:
    """Return the error for a file without usable rows. `dropped` counts its filtered rows by reason."""
    if not dropped:
        return TagclearError(f"{label} is empty")
    message = f"{label} has no usable reads (dropped: {format_dropped_counts(dropped)})"
    for reason, hint in FILTER_HINTS.items():
        if reason in dropped:
            return TagclearError(t"{message}. {hint} to keep more")
    return TagclearError(message)


def _add_file_metadata(library: Library, reading: ReaderState, label: str) -> None:
    """Add the barcodes, header lengths, details and drop counts of the finished `reading` to `library`."""
    has_barcodes = bool(reading.details.get("barcodes"))
    if reading.barcodes is not None:
        if not has_barcodes:
            raise TagclearError(
                t"{label} has no cell barcodes: expected them in column 4 of a fragments file, in a BAM's "
                t"{reading.options.barcode_tag} tag ({OptionName('barcode_tag')} names another), or in the "
                t"read names"
            )
        library.barcodes.append(reading.barcodes)
    for contig, length in reading.lengths.items():
        previous_length = library.lengths.setdefault(contig, length)
        if previous_length != length:
            raise TagclearError(
                f"{label} and {library.label} give {contig} different lengths ({length:,} and "
                f"{previous_length:,} bp). Were they aligned to two assemblies?"
            )
    library.files.append({"source": label, **reading.details, "barcodes": has_barcodes})
    library.dropped += reading.dropped
    library.flagged_duplicates += reading.flagged_duplicates


class _ContigGrouper:
    """Stores batches in the spool of `library` by contig, with `cell_offset` added to their cell codes.

    Unsorted batches are buffered and grouped together, so that the spool receives few, large chunks.
    """

    def __init__(self, library: Library, cell_offset: int) -> None:
        self.row_count = 0
        self._library = library
        self._cell_offset = cell_offset
        self._buffer: list[ReadBatch] = []
        self._buffered_row_count = 0

    def add_batch(self, batch: ReadBatch) -> None:
        """Store `batch` at once and in its original order if it is sorted by contig, or else buffer it."""
        batch_size = len(batch.contig)
        if not batch_size:
            return
        self.row_count += batch_size
        if self._cell_offset:
            batch.columns[CELL_COLUMN][:] += self._cell_offset
        boundaries = np.flatnonzero(batch.contig[1:] != batch.contig[:-1]) + 1
        if len(boundaries) <= batch_size // MIN_SORTED_RUN_ROWS:
            for start, stop in pairwise([0, *boundaries.tolist(), batch_size]):
                columns = tuple(column[start:stop] for column in batch.columns)
                self._store_rows(int(batch.contig[start]), columns)
            return
        self._buffer.append(batch)
        self._buffered_row_count += batch_size
        if self._buffered_row_count >= MAX_BUFFERED_ROWS:
            self.flush_buffer()

    def flush_buffer(self) -> None:
        """Group the buffered rows by contig, and store them."""
        if not self._buffer:
            return
        codes = np.concatenate([batch.contig for batch in self._buffer])
        counts = np.bincount(codes)
        # NumPy's stable sort of small integers is a radix sort.
        order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
        chunks_by_column = zip(*(batch.columns for batch in self._buffer), strict=True)
        columns = [np.concatenate(chunks) for chunks in chunks_by_column]
        stops = np.cumsum(counts)
        for code in np.flatnonzero(counts):
            rows = order[stops[code] - counts[code] : stops[code]]
            self._store_rows(
                int(code), tuple(column.take(rows) if len(column) else column for column in columns)
            )
        self._buffer = []
        self._buffered_row_count = 0

    def _store_rows(self, code: int, columns: tuple[np.ndarray, ...]) -> None:
        """Append `columns` to the contig `code`, and update its row count and largest end coordinate."""
        library = self._library
        if code >= len(library.counts):
            library.counts = np.pad(library.counts, (0, code + 1))
            library.ends = np.pad(library.ends, (0, code + 1))
        starts, ends, *_ = columns
        library.counts[code] += len(starts)
        library.ends[code] = max(library.ends[code], ends.max())
        library.spool.put(code, columns)
