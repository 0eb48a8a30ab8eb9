"""Joins mates into fragments, regardless of their order in the file.

An alignment table is an int64 array with the shape (alignment, `FIELD_COUNT`).
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tagclear.core.names import SPAN_BITS, SPAN_LENGTH_MASK, hash_spans
from tagclear.core.reads import FORWARD, PAIRED
from tagclear.io.reads.batch import NO_CELLS, ReadBatch, ReaderState
from tagclear.runtime.jit import compile_kernel

# The columns of an alignment table.
CONTIG = 0
START = 1
END = 2
STRAND = 3  # FORWARD, REVERSE, or 0 if unknown
MAPQ = 4
CELL = 5
MATE_NUMBER = 6  # 1 or 2, or 0 for a single-end read
NAME_KEY = 7  # a hash of the read name
POSITION_KEY = 8  # a hash of both mates' positions, so it is equal for both; 0 if unknown
IS_PROPER_PAIR = 9
FIELD_COUNT = 10

# Mates are matched by position alone only if names matched at most one pair per this many unmatched reads.
# Otherwise the names are reliable, and the unmatched reads are orphans of different pairs.
_MIN_UNMATCHED_READS_PER_PAIR = 100


class MateIntervals(NamedTuple):
    """One mate of each pair. A `strand` of 0 is unknown."""

    start: np.ndarray
    end: np.ndarray
    strand: np.ndarray

    @classmethod
    def from_alignments(cls, alignments: np.ndarray) -> MateIntervals:
        return cls(alignments[:, START], alignments[:, END], alignments[:, STRAND])


def parse_read_names(text: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the hash of each read name without its /1 or /2 suffix, and the suffix's number (or 0)."""
    lengths = spans & SPAN_LENGTH_MASK
    last_offsets = (spans >> SPAN_BITS) + lengths - 1
    last_digits = text[last_offsets].astype(np.int64) - ord("0")
    has_suffix = (
        (lengths > 2) & (text[last_offsets - 1] == ord("/")) & ((last_digits == 1) | (last_digits == 2))
    )
    return hash_spans(text, spans - 2 * has_suffix), last_digits * has_suffix


def is_misoriented(first: MateIntervals, second: MateIntervals) -> np.ndarray:
    """Return True for the pairs whose mates do not face each other. An unknown strand gives False."""
    is_outward = np.where(first.strand == FORWARD, first.start >= second.end, second.start >= first.end)
    has_strands = first.strand * second.strand != 0
    return has_strands & ((first.strand == second.strand) | is_outward)


@compile_kernel
def _match_mates(keys: np.ndarray, require_unique: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices into the sorted `keys` of the first and the second mate of each pair.

    A key's lowest bit is 0 for a first mate and 1 for a second. Keys that are otherwise equal form a group,
    whose mates are matched in order. If `require_unique` is True, only groups of two are matched.
    """
    first_mates = np.empty(len(keys) // 2, np.int64)
    second_mates = np.empty(len(keys) // 2, np.int64)
    pair_count = 0
    group_start = 0
    while group_start < len(keys):
        group_end = group_start
        second_start = group_start
        while group_end < len(keys) and keys[group_end] >> 1 == keys[group_start] >> 1:
            second_start += 1 - (keys[group_end] & 1)
            group_end += 1
        if not require_unique or group_end - group_start == 2:
            for index in range(min(second_start - group_start, group_end - second_start)):
                first_mates[pair_count] = group_start + index
                second_mates[pair_count] = second_start + index
                pair_count += 1
        group_start = group_end
    return first_mates[:pair_count], second_mates[:pair_count]


class _MateJoiner:
    """Joins the mates of one file, and drops improper pairs.

    If any pair has the proper-pair flag, that flag decides which pairs are proper; otherwise their
    orientation does. If the format `has_flags`, fragments are held in `deferred_batches` until a flag is
    seen, because only the end of the file shows that the aligner never sets it.
    """

    def __init__(self, state: ReaderState, has_flags: bool) -> None:
        self.state = state
        self.has_flags = has_flags
        self.pair_count = 0
        self.has_proper_pairs = False
        self.deferred_batches: list[ReadBatch] = []

    def make_batch(self, alignments: np.ndarray, **masks_by_reason: np.ndarray) -> ReadBatch:
        """Return `alignments` as a batch, without the rows in `masks_by_reason` or with a low MAPQ."""
        cell = alignments[:, CELL].astype(np.int32) if self.state.details.get("barcodes") else NO_CELLS
        start = alignments[:, START].astype(np.int32)
        end = alignments[:, END].astype(np.int32)
        strand = alignments[:, STRAND].astype(np.int8)
        batch = ReadBatch(alignments[:, CONTIG].astype(np.int32), (start, end, strand, cell))
        has_low_mapq = alignments[:, MAPQ] < self.state.options.min_mapq
        return self.state.drop_rows(batch, **masks_by_reason, low_mapq=has_low_mapq)

    def join_by_key(
        self, alignments: np.ndarray, keys: np.ndarray, require_unique: bool = False
    ) -> tuple[ReadBatch, np.ndarray]:
        """Return the fragments of the mates with equal `keys`, and the unmatched `alignments`."""
        keys = keys << 1 | (alignments[:, MATE_NUMBER] - 1)
        order = np.argsort(keys)
        first_rows, second_rows = (order[indices] for indices in _match_mates(keys[order], require_unique))
        self.pair_count += len(first_rows)
        batch = self._merge_mates(alignments.take(first_rows, axis=0), alignments.take(second_rows, axis=0))
        is_unmatched = np.ones(len(alignments), bool)
        is_unmatched[first_rows] = False
        is_unmatched[second_rows] = False
        return batch, alignments[is_unmatched]

    def _merge_mates(self, first: np.ndarray, second: np.ndarray) -> ReadBatch:
        """Return the filtered fragments of the row-aligned tables `first` and `second`. Modifies `first`."""
        is_proper = (first[:, IS_PROPER_PAIR] | second[:, IS_PROPER_PAIR]) > 0
        if is_proper.any():
            self.has_proper_pairs = True
        if self.has_proper_pairs:
            is_improper = ~is_proper
        else:
            is_improper = is_misoriented(
                MateIntervals.from_alignments(first), MateIntervals.from_alignments(second)
            )
        is_interchromosomal = first[:, CONTIG] != second[:, CONTIG]

        fragments = first
        fragments[:, START] = np.minimum(first[:, START], second[:, START])
        fragments[:, END] = np.maximum(first[:, END], second[:, END])
        fragments[:, MAPQ] = np.minimum(first[:, MAPQ], second[:, MAPQ])
        fragments[:, STRAND] = PAIRED
        batch = self.make_batch(
            fragments, mates_on_two_chromosomes=is_interchromosomal, improper_pairs=is_improper
        )
        if self.has_flags and not self.has_proper_pairs:
            self.deferred_batches.append(batch)
            return self.make_batch(fragments[:0])
        return batch


def join_mates(tables: Iterable[np.ndarray], state: ReaderState, has_flags: bool) -> Iterator[ReadBatch]:
    """Yield the fragments and single-end reads in the alignment `tables` of one file.

    A fragment spans both mates and has the lower of their mapping qualities. `has_flags` says whether the
    format has SAM flags.
    """
    joiner = _MateJoiner(state, has_flags)
    # The first table holds the alignments that the last join left unmatched.
    buffer = [np.empty((0, FIELD_COUNT), np.int64)]
    new_row_count = 0
    for alignments in tables:
        is_single_end = alignments[:, MATE_NUMBER] == 0
        if is_single_end.any():
            yield joiner.make_batch(alignments[is_single_end])
            alignments = alignments[~is_single_end]
        buffer.append(alignments)
        new_row_count += len(alignments)
        # Joining only when the buffer has doubled sorts a shuffled file only a few times.
        if new_row_count > len(buffer[0]):
            alignments = np.concatenate(buffer)
            batch, alignments = joiner.join_by_key(alignments, _compute_pair_keys(alignments))
            buffer = [alignments]
            new_row_count = 0
            yield batch
    yield from _flush_alignments(joiner, np.concatenate(buffer))


def _compute_pair_keys(alignments: np.ndarray) -> np.ndarray:
    """Return keys that are equal for alignments with the same read name and the same pair of positions."""
    return alignments[:, NAME_KEY] ^ alignments[:, POSITION_KEY]


def _flush_alignments(joiner: _MateJoiner, alignments: np.ndarray) -> Iterator[ReadBatch]:
    """Yield the remaining batches at the end of a file, matching `alignments` by ever weaker keys."""
    state = joiner.state
    batch, alignments = joiner.join_by_key(alignments, _compute_pair_keys(alignments))
    yield batch
    # Some tools shift reads without updating the mate's position.
    batch, alignments = joiner.join_by_key(alignments, alignments[:, NAME_KEY], require_unique=True)
    yield batch
    # Other tools give the two mates different names.
    has_positions = alignments[:, POSITION_KEY].any()
    if has_positions and joiner.pair_count <= len(alignments) // _MIN_UNMATCHED_READS_PER_PAIR:
        batch, alignments = joiner.join_by_key(alignments, alignments[:, POSITION_KEY])
        yield batch
    for batch in joiner.deferred_batches:
        yield state.drop_rows(batch, improper_pairs=np.full(len(batch.contig), joiner.has_proper_pairs))

    state.details["paired"] = joiner.pair_count > 0
    if joiner.pair_count:
        state.record_dropped("mate_missing", len(alignments))
    else:  # the file has only one mate of each pair, so it is read as single-end
        alignments[alignments[:, STRAND] == 0, STRAND] = FORWARD
        yield joiner.make_batch(alignments)
