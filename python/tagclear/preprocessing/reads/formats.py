"""Detects the format of a source of reads, and dispatches it to the reader for that format."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from tagclear.core.names import pack_names
from tagclear.io.reads import archr, bam
from tagclear.io.reads.batch import ReadBatch, ReaderState
from tagclear.io.reads.bed import read_bed
from tagclear.io.reads.cram import open_as_bam
from tagclear.io.reads.layout import INTERLEAVED_MATES, infer_read_layout
from tagclear.io.reads.site_lists import is_site_list
from tagclear.io.reads.text import ReadTable, TextReadTable
from tagclear.io.stream import BIGWIG_MAGIC, Stream, open_source
from tagclear.options import defaults
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.sources import CellSubset, Source, describe_source, expand_path, get_source_path

MAGIC_BYTE_COUNT = 4
FORMATS_BY_MAGIC = {
    archr.MAGIC: "arrow",
    bam.MAGIC: "bam",
    b"CRAM": "cram",
    b"@HD\t": "sam",
    b"@SQ\t": "sam",
    BIGWIG_MAGIC: "bigwig",
}
CELL_COLUMN = 3  # the index of the cell codes among a batch's columns


def open_input(source: Source, stack: ExitStack) -> Stream | ReadTable:
    """Return the rows of a DataFrame, or else the opened stream of `source`, which `stack` closes."""
    if not hasattr(source, "columns"):
        return stack.enter_context(open_source(source))
    from tagclear.io.reads.frames import FrameReadTable

    return FrameReadTable(source, describe_source(source))


def get_stream(file: Stream | ReadTable) -> Stream:
    return file.stream if isinstance(file, ReadTable) else file


def _detect_format(stream: Stream) -> str | None:
    """Return the format that the first bytes of `stream` identify, or None for tabular text."""
    return FORMATS_BY_MAGIC.get(stream.head[:MAGIC_BYTE_COUNT])


def _to_rows(file: Stream | ReadTable) -> ReadTable:
    return file if isinstance(file, ReadTable) else TextReadTable(file)


def has_site_list_format(source: Source) -> bool:
    """Return True if the first rows of `source` are those of a list of sites, rather than reads.

    A pipe cannot be read twice, so it is assumed to hold reads.
    """
    path = get_source_path(source)
    if isinstance(source, CellSubset) or (path is not None and not expand_path(path).is_file()):
        return False
    with ExitStack() as stack:
        file = open_input(source, stack)
        if isinstance(file, Stream) and _detect_format(file):
            return False
        return is_site_list(_to_rows(file))


def read_batches(
    file: Stream | ReadTable, reading: ReaderState, stack: ExitStack, requires_barcodes: bool
) -> Iterator[ReadBatch]:
    """Return the batches of rows in `file`, and store its format in the details of `reading`.

    A bigWig has no batches, because it is read later, one chromosome at a time.
    """
    stream = get_stream(file)
    detected_format = _detect_format(stream)
    _check_format(stream.label, detected_format, reading.options.format)
    reading.details["format"] = detected_format
    match detected_format:
        case None:
            return _read_text_batches(_to_rows(file), reading, requires_barcodes)
        case "bigwig":
            return iter(())
        case "arrow":
            return archr.read_arrow(stream, reading)
        case "bam":
            return bam.read_bam(stream, reading)
        case _:
            return bam.read_bam(stack.enter_context(open_as_bam(stream)), reading)


def _check_format(label: str, detected_format: str | None, requested_format: str) -> None:
    """Raise TagclearError if `requested_format` contradicts `detected_format`, which is None for text."""
    if requested_format in (defaults.FORMAT, detected_format):
        return
    if detected_format or requested_format not in defaults.TEXT_FORMATS:
        raise TagclearError(f"{label} is {detected_format or 'text'}, not {requested_format}")


def _read_text_batches(rows: ReadTable, reading: ReaderState, requires_barcodes: bool) -> Iterator[ReadBatch]:
    """Return the batches of the tabular `rows`, and store their layout in the details of `reading`."""
    layout = infer_read_layout(rows, reading.options.format, requires_barcodes)
    reading.details.update(
        format="mates" if layout.format == INTERLEAVED_MATES else layout.format,
        columns=rows.column_count,
        paired=layout.format in ("fragments", "bedpe"),
        barcodes="barcode" in layout.columns,
        mapq_filter="mapq" in layout.columns,
    )
    if layout.note:
        reading.details["remark"] = layout.note
    return read_bed(rows, layout, reading)


def select_cells(
    batches: Iterator[ReadBatch], barcodes: Sequence[str], reading: ReaderState
) -> Iterator[ReadBatch]:
    """Yield `batches` with only the rows of the cells in `barcodes`. `reading` counts the rows dropped."""
    import pandas as pd

    if isinstance(barcodes, str):
        barcodes = [barcodes]
    encoded_barcodes = [barcode.encode() for barcode in barcodes]
    selected_cells = pd.Index(reading.encode_barcodes(*pack_names(encoded_barcodes))).unique()
    for batch in batches:
        if reading.details.get("barcodes"):
            cells = batch.columns[CELL_COLUMN]
        else:
            cells = np.zeros(len(batch.contig), np.int32)
        is_other_cell = selected_cells.get_indexer(pd.Index(cells)) < 0
        yield reading.drop_rows(batch, other_cells=is_other_cell)
