"""Reads BED-like tables: fragments, single-end BED, mates on separate rows, BEDPE and bedGraph."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tagclear.core.names import SPAN_BITS, SPAN_LENGTH_MASK
from tagclear.core.reads import FORWARD, PAIRED, REVERSE
from tagclear.io.reads import mates
from tagclear.io.reads.batch import NO_CELLS, ReadBatch, ReaderState
from tagclear.io.reads.layout import INTERLEAVED_MATES, ReadLayout
from tagclear.io.reads.text import ColumnBlock, ReadTable
from tagclear.io.reads.tokenize import COORDINATE, NUMBER, SKIP, TEXT

_NUMERIC_TYPES_BY_ROLE = {
    "start": COORDINATE,
    "end": COORDINATE,
    "start2": COORDINATE,
    "end2": COORDINATE,
    "mapq": NUMBER,
    "value": NUMBER,
}
_MAPQ_UNAVAILABLE = 255  # as in SAM


def read_bed(table: ReadTable, layout: ReadLayout, state: ReaderState) -> Iterator[ReadBatch]:
    """Return an iterator of the filtered batches of `table`, whose columns `layout` describes."""
    column_types = [SKIP] * table.column_count
    for role, index in layout.columns.items():
        column_types[index] = _NUMERIC_TYPES_BY_ROLE.get(role, TEXT)
    if layout.format in ("mates", INTERLEAVED_MATES):
        alignments = table.parse_blocks(column_types, partial(_convert_mates, layout, state), state.threads)
        if layout.format == INTERLEAVED_MATES:
            alignments = _pair_consecutive_rows(alignments)
        return mates.join_mates(alignments, state, has_flags=False)
    convert = {"bedpe": _convert_bedpe, "bedgraph": _convert_bedgraph}.get(layout.format, _convert_reads)
    return table.parse_blocks(column_types, partial(convert, layout, state), state.threads)


def _get_column(block: ColumnBlock, layout: ReadLayout, role: str) -> np.ndarray:
    return block.columns[layout.columns[role]]


def _parse_intervals(
    block: ColumnBlock, layout: ReadLayout, state: ReaderState
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the contig codes and the validated starts and ends of `block`, all as int32."""
    start = _get_column(block, layout, "start")
    end = _get_column(block, layout, "end")
    block.validate_intervals(start, end)
    contig = state.contigs.encode_spans(block.text, _get_column(block, layout, "chrom"))
    return contig, start.astype(np.int32), end.astype(np.int32)


def _parse_optional_strands(block: ColumnBlock, column: int) -> np.ndarray:
    """Return FORWARD for each + in `column`, REVERSE for each -, and 0 for any other value."""
    spans = block.columns[column]
    symbols = block.text[spans >> SPAN_BITS] * (spans & SPAN_LENGTH_MASK == 1)
    return (FORWARD * (symbols == ord("+")) + REVERSE * (symbols == ord("-"))).astype(np.int8)


def _parse_strands(block: ColumnBlock, column: int) -> np.ndarray:
    """Return FORWARD or REVERSE for each row. Raise TagclearError if `column` has any other value."""
    strands = _parse_optional_strands(block, column)
    block.validate_rows(strands == 0, f"expected the strand + or - in column {column + 1}")
    return strands


def _parse_mapq(block: ColumnBlock, layout: ReadLayout) -> np.ndarray:
    """Return each row's mapping quality, or `_MAPQ_UNAVAILABLE` if `layout` has no such column."""
    if "mapq" not in layout.columns:
        return np.full(len(block), _MAPQ_UNAVAILABLE)
    mapq = _get_column(block, layout, "mapq")
    block.validate_rows(~np.isfinite(mapq), f"column {layout.columns['mapq'] + 1} is not a mapping quality")
    return mapq


def _convert_reads(layout: ReadLayout, state: ReaderState, block: ColumnBlock) -> ReadBatch:
    """Return the filtered batch for a `block` with one fragment or one single-end read per row."""
    contig, start, end = _parse_intervals(block, layout, state)
    if "strand" in layout.columns:
        strand = _parse_strands(block, layout.columns["strand"])
    else:
        strand = np.full(len(block), PAIRED, np.int8)
    cell = NO_CELLS
    if "barcode" in layout.columns:
        cell = state.encode_barcodes(block.text, _get_column(block, layout, "barcode"))
    batch = ReadBatch(contig, (start, end, strand, cell))
    if "mapq" not in layout.columns:
        return batch
    return state.drop_rows(batch, low_mapq=_parse_mapq(block, layout) < state.options.min_mapq)


def _parse_bedpe_mate(block: ColumnBlock, layout: ReadLayout, role_suffix: str) -> mates.MateIntervals:
    """Return the first mates of a BEDPE `block` if `role_suffix` is "", or the second if it is "2"."""
    start = _get_column(block, layout, f"start{role_suffix}")
    end = _get_column(block, layout, f"end{role_suffix}")
    is_unmapped = end == -1  # an unmapped mate has the interval -1, -1
    block.validate_intervals(start + is_unmapped, end + is_unmapped)
    if "strand" in layout.columns:
        strand = _parse_optional_strands(block, layout.columns[f"strand{role_suffix}"])
    else:
        strand = np.zeros(len(block))
    return mates.MateIntervals(start, end, strand)


def _convert_bedpe(layout: ReadLayout, state: ReaderState, block: ColumnBlock) -> ReadBatch:
    """Return the filtered fragments of a BEDPE `block`."""
    first = _parse_bedpe_mate(block, layout, "")
    second = _parse_bedpe_mate(block, layout, "2")
    contig = state.contigs.encode_spans(block.text, _get_column(block, layout, "chrom"))
    mate_contig = state.contigs.encode_spans(block.text, _get_column(block, layout, "chrom2"))
    start = np.minimum(first.start, second.start).astype(np.int32)
    end = np.maximum(first.end, second.end).astype(np.int32)
    cell = NO_CELLS
    if "name" in layout.columns:
        name_spans = _get_column(block, layout, "name")
        cell = state.assign_cells(block.text, np.zeros_like(name_spans), name_spans)
    return state.drop_rows(
        ReadBatch(contig, (start, end, np.full(len(block), PAIRED, np.int8), cell)),
        unmapped=start < 0,
        mates_on_two_chromosomes=contig != mate_contig,
        improper_pairs=mates.is_misoriented(first, second),
        low_mapq=_parse_mapq(block, layout) < state.options.min_mapq,
    )


def _convert_mates(layout: ReadLayout, state: ReaderState, block: ColumnBlock) -> np.ndarray:
    """Return the alignment table for a `block` with one mate per row."""
    contig, start, end = _parse_intervals(block, layout, state)
    name_spans = _get_column(block, layout, "name")
    name_keys, mate_numbers = mates.parse_read_names(block.text, name_spans)
    alignments = np.zeros((len(block), mates.FIELD_COUNT), np.int64)
    alignments[:, mates.CONTIG] = contig
    alignments[:, mates.START] = start
    alignments[:, mates.END] = end
    alignments[:, mates.NAME_KEY] = name_keys
    alignments[:, mates.MATE_NUMBER] = mate_numbers
    alignments[:, mates.CELL] = state.assign_cells(block.text, np.zeros_like(name_spans), name_spans)
    if "strand" in layout.columns:
        alignments[:, mates.STRAND] = _parse_strands(block, layout.columns["strand"])
    else:  # only single-end reads require a strand; 0 for second mates skips the orientation check
        alignments[:, mates.STRAND] = np.where(mate_numbers == 2, 0, FORWARD)
    alignments[:, mates.MAPQ] = _parse_mapq(block, layout)
    return alignments


def _pair_consecutive_rows(tables: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the alignment `tables` with each two consecutive rows labelled as the mates of one pair."""
    first_row = 0
    for alignments in tables:
        row_numbers = np.arange(first_row, first_row + len(alignments))
        first_row += len(alignments)
        alignments[:, mates.NAME_KEY] = row_numbers // 2
        alignments[:, mates.MATE_NUMBER] = row_numbers % 2 + 1
        yield alignments


def _convert_bedgraph(layout: ReadLayout, state: ReaderState, block: ColumnBlock) -> ReadBatch:
    """Return the intervals and values of a bedGraph `block`."""
    contig, start, end = _parse_intervals(block, layout, state)
    values = _get_column(block, layout, "value")
    block.validate_rows(~np.isfinite(values), f"column {layout.columns['value'] + 1} is not a number")
    return ReadBatch(contig, (start, end, values.copy()))
