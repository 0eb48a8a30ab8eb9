"""The batches that all readers yield, and the state that a reader shares with its caller."""

import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tagclear.core.names import SPAN_LENGTH_MASK, NameTable, find_barcode_spans, hash_spans
from tagclear.core.reads import PAIRED
from tagclear.options.reads import ReadOptions

NO_CELLS = np.empty(0, np.int32)  # the cell column of reads without barcodes


class ReadBatch(NamedTuple):
    """Rows in file order. `contig` holds contig codes, and `columns` the fields of `Reads` or `Signal`."""

    contig: np.ndarray
    columns: tuple[np.ndarray, ...]

    def select_rows(self, rows: np.ndarray) -> ReadBatch:
        """Return the batch indexed by `rows`. An empty cell column stays empty."""
        columns = tuple(column[rows] if len(column) else column for column in self.columns)
        return ReadBatch(self.contig[rows], columns)


@dataclass
class ReaderState:
    """The options, name tables and statistics for reading one file.

    Attributes
    ----------
    contigs : NameTable
        Assigns a code to each contig name.
    barcodes : NameTable or None
        Assigns an exact code to each cell barcode. If None, a barcode's hash is its code.
    details : dict
        Properties of the file, such as its format, for summary.json.
    dropped : Counter
        The number of dropped reads, by reason.
    flagged_duplicates : Counter
        The number of reads that were dropped because of their duplicate flag, by contig code.
    lengths : dict
        The contig lengths in the file's header.
    """

    options: ReadOptions
    contigs: NameTable
    barcodes: NameTable | None
    threads: int
    details: dict[str, object] = field(default_factory=dict)
    dropped: Counter[str] = field(default_factory=Counter)
    flagged_duplicates: Counter[int] = field(default_factory=Counter)
    lengths: dict[str, int] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def encode_barcodes(self, text: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Return the int32 cell code of each barcode, given its span in `text`."""
        if self.barcodes is None:
            return hash_spans(text, spans).astype(np.int32)
        return self.barcodes.encode_spans(text, spans)

    def assign_cells(self, text: np.ndarray, tag_spans: np.ndarray, name_spans: np.ndarray) -> np.ndarray:
        """Return each read's cell code, from its barcode tag or, if the file has none so far, its name.

        Read names are used from the first block in which more than half of them contain a barcode.
        """
        if (tag_spans & SPAN_LENGTH_MASK).any():
            self.details["barcodes"] = "tag"
        if self.details.get("barcodes") == "tag":
            return self.encode_barcodes(text, tag_spans)
        barcode_spans = find_barcode_spans(text, name_spans)
        if np.count_nonzero(barcode_spans) > len(barcode_spans) / 2:
            self.details["barcodes"] = "name"
        elif not self.details.get("barcodes"):
            barcode_spans[:] = 0
        return self.encode_barcodes(text, barcode_spans)

    def filter_by_length(self, batch: ReadBatch) -> ReadBatch:
        """Return `batch` without the fragments outside the length limits. Single-end reads are all kept."""
        start, end, strand, _ = batch.columns
        lengths = end - start
        min_length = self.options.min_length
        max_length = self.options.max_length
        if not len(lengths) or (lengths.min() >= min_length and lengths.max() <= max_length):
            return batch
        is_paired = strand == PAIRED
        return self.drop_rows(
            batch, too_short=is_paired & (lengths < min_length), too_long=is_paired & (lengths > max_length)
        )

    def record_dropped(self, reason: str, count: int | np.integer) -> None:
        """Add `count` to the reads dropped for `reason`. This method is thread-safe."""
        if count:
            with self._lock:
                self.dropped[reason] += int(count)

    def drop_rows(self, batch: ReadBatch, **masks_by_reason: np.ndarray) -> ReadBatch:
        """Return `batch` without the rows that any mask selects. A row is counted under its first reason."""
        is_kept = np.ones(len(batch.contig), bool)
        for reason, is_dropped in masks_by_reason.items():
            self.record_dropped(reason, np.count_nonzero(is_kept & is_dropped))
            is_kept &= ~is_dropped
        return batch if is_kept.all() else batch.select_rows(is_kept)
