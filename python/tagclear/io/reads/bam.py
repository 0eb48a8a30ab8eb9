"""Reads BAM files. Only the fields that tagclear uses are decoded, following section 4.2 of the SAM spec."""

import re
import struct
from collections.abc import Iterator
from itertools import chain

import numpy as np

from tagclear.core.limits import MAX_CONTIGS, MAX_COORDINATE
from tagclear.core.names import SPAN_BITS, SPAN_LENGTH_MASK
from tagclear.core.reads import FORWARD, REVERSE
from tagclear.io.reads.batch import ReadBatch, ReaderState
from tagclear.io.reads.mates import (
    CELL,
    CONTIG,
    END,
    FIELD_COUNT,
    IS_PROPER_PAIR,
    MAPQ,
    MATE_NUMBER,
    NAME_KEY,
    POSITION_KEY,
    START,
    STRAND,
    join_mates,
    parse_read_names,
)
from tagclear.io.stream import Stream
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.jit import compile_kernel, int64
from tagclear.runtime.parallel import prefetch_items

MAGIC = b"BAM\x01"

# The reasons for dropping a record, and their indices in the decoder's array of counts.
_DROP_REASONS = (
    "secondary_or_supplementary",
    "unmapped",
    "failed_qc",
    "mates_on_two_chromosomes",
    "duplicates",
)
_DROP_REASON_COUNT = len(_DROP_REASONS)
_NOT_PRIMARY, _UNMAPPED, _FAILED_QC, _INTERCHROMOSOMAL, _DUPLICATE = range(_DROP_REASON_COUNT)

_FLAG_PAIRED = 0x1
_FLAG_PROPER_PAIR = 0x2
_FLAG_UNMAPPED = 0x4
_FLAG_MATE_UNMAPPED = 0x8
_FLAG_REVERSE = 0x10
_FLAG_SECOND_MATE = 0x80
_FLAG_SECONDARY = 0x100
_FLAG_FAILED_QC = 0x200
_FLAG_DUPLICATE = 0x400
_FLAG_SUPPLEMENTARY = 0x800

# The byte offsets of a record's fixed fields. The record starts with the int32 size of its remainder.
_CONTIG_OFFSET = 4
_START_OFFSET = 8
_NAME_LENGTH_OFFSET = 12
_MAPQ_OFFSET = 13
_CIGAR_LENGTH_OFFSET = 16
_FLAG_OFFSET = 18
_SEQUENCE_LENGTH_OFFSET = 20
_MATE_CONTIG_OFFSET = 24
_MATE_START_OFFSET = 28
_FIXED_FIELD_BYTES = 36

_MAX_RECORD_BYTES = 1 << 28  # a larger record or header field is taken as corruption
_REFERENCE_CONSUMING_OPERATIONS = 0b110001101  # one bit per CIGAR operation: set for M, D, N, = and X
_CONTIG_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # spreads the contig index over all bits of the position key
_UMI_DEDUPLICATION_PATTERN = re.compile(rb"(?mi)^@PG.*(umi[_-]?tools +dedup|UmiAware|umicollapse)")

_BYTES_BY_TAG_TYPE = np.zeros(256, np.int64)
_BYTES_BY_TAG_TYPE[list(b"AcCsSiIfd")] = 1, 1, 1, 2, 2, 4, 4, 4, 8
_STRING_TAG_TYPE = ord("Z")
_HEX_TAG_TYPE = ord("H")
_ARRAY_TAG_TYPE = ord("B")
_TAG_HEADER_BYTES = 3  # the name and the type
_ARRAY_HEADER_BYTES = 5  # the element type and the int32 length


@compile_kernel
def _read_uint16(data: np.ndarray, offset: int) -> int:
    return int64(data[offset]) | int64(data[offset + 1]) << 8


@compile_kernel
def _read_int32(data: np.ndarray, offset: int) -> int:
    return int64(np.int32(_read_uint16(data, offset) | _read_uint16(data, offset + 2) << 16))


@compile_kernel
def _find_string_tag(data: np.ndarray, offset: int, stop: int, tag: int) -> int:
    """Return the span of the value of the string `tag` among the tags in `data[offset:stop]`, or 0."""
    while offset + _TAG_HEADER_BYTES < stop:
        name = _read_uint16(data, offset)
        tag_type = data[offset + 2]
        offset += _TAG_HEADER_BYTES
        if tag_type == _STRING_TAG_TYPE or tag_type == _HEX_TAG_TYPE:
            value_start = offset
            while offset < stop and data[offset]:
                offset += 1
            if name == tag:
                return value_start << SPAN_BITS | min(offset - value_start, SPAN_LENGTH_MASK)
            offset += 1
        elif tag_type == _ARRAY_TAG_TYPE and offset + _ARRAY_HEADER_BYTES <= stop:
            element_count = max(_read_int32(data, offset + 1), 0)
            offset += _ARRAY_HEADER_BYTES + _BYTES_BY_TAG_TYPE[data[offset]] * element_count
        else:
            offset += _BYTES_BY_TAG_TYPE[tag_type]
    return 0


@compile_kernel
def _decode_records(
    data: np.ndarray,
    contig_codes: np.ndarray,
    barcode_tag: int,
    duplicate_flag: int,
    min_mapq: int,
    alignments: np.ndarray,
    drop_counts: np.ndarray,
) -> tuple[int, int]:
    """Decode the complete records in `data` into the table `alignments`.

    The columns CELL and NAME_KEY receive the spans of the barcode and the read name. `drop_counts` is
    incremented: it has one element per drop reason, then one per contig for its duplicates with at least
    `min_mapq`. A `duplicate_flag` of 0 keeps duplicates.

    Returns the number of rows written and the number of bytes consumed, which is -1 if a record is corrupt.
    """
    offset = int64(0)
    row = int64(0)
    while offset + _FIXED_FIELD_BYTES <= len(data):
        record_end = offset + 4 + _read_int32(data, offset)
        contig = _read_int32(data, offset + _CONTIG_OFFSET)
        start = _read_int32(data, offset + _START_OFFSET)
        name_length = int64(data[offset + _NAME_LENGTH_OFFSET])  # includes the terminating NUL
        cigar_length = _read_uint16(data, offset + _CIGAR_LENGTH_OFFSET)
        flag = _read_uint16(data, offset + _FLAG_OFFSET)
        sequence_length = _read_int32(data, offset + _SEQUENCE_LENGTH_OFFSET)
        mate_contig = _read_int32(data, offset + _MATE_CONTIG_OFFSET)
        mate_start = _read_int32(data, offset + _MATE_START_OFFSET)
        cigar_offset = offset + _FIXED_FIELD_BYTES + name_length
        # The CIGAR has 4 bytes per operation, the sequence 2 bases per byte, the qualities 1 byte per base.
        tags_offset = cigar_offset + 4 * cigar_length + (sequence_length + 1) // 2 + sequence_length
        if (
            sequence_length < 0
            or name_length < 1
            or tags_offset > record_end
            or record_end - offset > _MAX_RECORD_BYTES
            or contig >= len(contig_codes)
        ):
            return row, -1
        if record_end > len(data):
            break

        is_paired = flag & _FLAG_PAIRED
        is_counted = not (is_paired and flag & _FLAG_SECOND_MATE)  # a dropped pair is counted once
        if flag & (_FLAG_SECONDARY | _FLAG_SUPPLEMENTARY):
            drop_counts[_NOT_PRIMARY] += 1
        elif flag & _FLAG_UNMAPPED or contig < 0 or start < 0 or (is_paired and flag & _FLAG_MATE_UNMAPPED):
            drop_counts[_UNMAPPED] += is_counted
        elif flag & _FLAG_FAILED_QC:
            drop_counts[_FAILED_QC] += is_counted
        elif is_paired and mate_contig >= 0 and mate_contig != contig:
            drop_counts[_INTERCHROMOSOMAL] += is_counted
        elif flag & duplicate_flag:
            drop_counts[_DUPLICATE] += is_counted
            drop_counts[_DROP_REASON_COUNT + contig] += is_counted and data[offset + _MAPQ_OFFSET] >= min_mapq
        else:
            end = start
            for index in range(cigar_length):
                # The low 4 bits are the operation, and the others its length.
                operation = _read_int32(data, cigar_offset + 4 * index) & 0xFFFFFFFF
                end += (operation >> 4) * (_REFERENCE_CONSUMING_OPERATIONS >> (operation & 0xF) & 1)
            mate_number = 2 if flag & _FLAG_SECOND_MATE else 1
            both_starts = min(start, mate_start) << 31 ^ max(start, mate_start)
            alignments[row, CONTIG] = contig_codes[contig]
            alignments[row, START] = start
            alignments[row, END] = end
            alignments[row, STRAND] = REVERSE if flag & _FLAG_REVERSE else FORWARD
            alignments[row, MAPQ] = data[offset + _MAPQ_OFFSET]
            alignments[row, CELL] = _find_string_tag(data, tags_offset, record_end, barcode_tag)
            alignments[row, MATE_NUMBER] = mate_number if is_paired else 0
            alignments[row, IS_PROPER_PAIR] = flag & _FLAG_PROPER_PAIR != 0
            alignments[row, NAME_KEY] = (offset + _FIXED_FIELD_BYTES) << SPAN_BITS | (name_length - 1)
            alignments[row, POSITION_KEY] = both_starts ^ contig * _CONTIG_HASH_MULTIPLIER
            row += 1
        offset = record_end
    return row, offset


class _ByteReader:
    """Reads exact numbers of bytes from the blocks of a stream."""

    def __init__(self, stream: Stream, threads: int) -> None:
        self.label = stream.label
        self._blocks = prefetch_items(stream.blocks, threads)
        self._buffer = b""
        self._offset = 0

    def read_bytes(self, count: int) -> bytes:
        """Return the next `count` bytes. Raise TagclearError if `count` is implausible or the stream ends."""
        if not 0 <= count <= _MAX_RECORD_BYTES:
            raise self.make_corruption_error()
        while self._offset + count > len(self._buffer):
            block = next(self._blocks, None)
            if block is None:
                raise self.make_corruption_error()
            self._buffer = self._buffer[self._offset :] + block
            self._offset = 0
        self._offset += count
        return self._buffer[self._offset - count : self._offset]

    def read_int32(self) -> int:
        return int(struct.unpack("<i", self.read_bytes(4))[0])

    def read_string(self) -> bytes:
        """Return the next string, which is preceded by its int32 length."""
        return self.read_bytes(self.read_int32())

    def read_remaining_blocks(self) -> Iterator[bytes]:
        return chain([self._buffer[self._offset :]], self._blocks)

    def make_corruption_error(self) -> TagclearError:
        return TagclearError(f"{self.label} is truncated or damaged. Copy or regenerate the file")


def read_bam(stream: Stream, state: ReaderState) -> Iterator[ReadBatch]:
    """Read the header of the BAM `stream` into `state`, and return an iterator of its filtered batches."""
    reader = _ByteReader(stream, state.threads)
    contig_codes = _read_header(reader, state)
    return join_mates(_read_alignments(reader, contig_codes, state), state, has_flags=True)


def _read_header(reader: _ByteReader, state: ReaderState) -> np.ndarray:
    """Record the header's contig lengths and UMI deduplication in `state`, and return the contig codes."""
    reader.read_bytes(len(MAGIC))
    if _UMI_DEDUPLICATION_PATTERN.search(reader.read_string()):
        state.details["duplicates_known"] = True
    contig_count = reader.read_int32()
    if contig_count > MAX_CONTIGS:
        raise TagclearError(f"{reader.label} has {contig_count:,} contigs, over the limit of {MAX_CONTIGS:,}")
    names = []
    for _ in range(contig_count):
        name = reader.read_string()[:-1]  # without the terminating NUL
        names.append(name)
        state.lengths[name.decode("utf-8", "replace")] = reader.read_int32()
    return state.contigs.encode_names(names)


def _read_alignments(
    reader: _ByteReader, contig_codes: np.ndarray, state: ReaderState
) -> Iterator[np.ndarray]:
    """Yield one alignment table per block of `reader`, then record the dropped reads in `state`."""
    barcode_tag = int.from_bytes(state.options.barcode_tag.encode(), "little")
    duplicate_flag = 0 if state.options.keep_duplicates else _FLAG_DUPLICATE
    drop_counts = np.zeros(_DROP_REASON_COUNT + len(contig_codes), np.int64)
    partial_record = b""
    for block in reader.read_remaining_blocks():
        block = partial_record + block
        data = np.frombuffer(block, np.uint8)
        alignments = np.empty((len(data) // _FIXED_FIELD_BYTES, FIELD_COUNT), np.int64)
        row_count, consumed_bytes = _decode_records(
            data, contig_codes, barcode_tag, duplicate_flag, state.options.min_mapq, alignments, drop_counts
        )
        if consumed_bytes < 0:
            raise reader.make_corruption_error()
        alignments = alignments[:row_count]
        partial_record = block[consumed_bytes:]
        if (alignments[:, END] > MAX_COORDINATE).any():
            raise TagclearError(f"{reader.label} has a read past the limit of {MAX_COORDINATE:,} bp")
        name_spans = alignments[:, NAME_KEY].copy()
        alignments[:, NAME_KEY], _ = parse_read_names(data, name_spans)
        alignments[:, CELL] = state.assign_cells(data, alignments[:, CELL].copy(), name_spans)
        yield alignments
    if partial_record:
        raise reader.make_corruption_error()
    _record_drop_counts(drop_counts, contig_codes, state)


def _record_drop_counts(drop_counts: np.ndarray, contig_codes: np.ndarray, state: ReaderState) -> None:
    """Add the `drop_counts` that `_decode_records` accumulated to `state`."""
    counts_by_reason, duplicates_by_contig = np.split(drop_counts, [_DROP_REASON_COUNT])
    has_duplicates = duplicates_by_contig > 0
    codes = contig_codes[has_duplicates].tolist()
    state.flagged_duplicates.update(
        dict(zip(codes, duplicates_by_contig[has_duplicates].tolist(), strict=True))
    )
    if counts_by_reason[_DUPLICATE]:
        state.details["duplicates_known"] = True
    for reason, count in zip(_DROP_REASONS, counts_by_reason, strict=True):
        state.record_dropped(reason, count)
