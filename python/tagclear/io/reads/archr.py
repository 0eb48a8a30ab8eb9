"""Reads fragments from an ArchR Arrow file, which is an HDF5 file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tagclear.core.limits import MAX_COORDINATE
from tagclear.core.names import pack_names
from tagclear.core.reads import PAIRED
from tagclear.io.reads.batch import ReadBatch, ReaderState
from tagclear.io.stream import Stream
from tagclear.runtime.errors import TagclearError

MAGIC = b"\x89HDF"


def read_arrow(stream: Stream, state: ReaderState) -> Iterator[ReadBatch]:
    """Yield one batch of fragments per contig of the Arrow file at `stream.path`."""
    import h5py

    state.details.update(paired=True, barcodes=True)
    try:
        with h5py.File(stream.path, "r", locking=False) as file:
            for contig, group in file["Fragments"].items():
                if "Ranges" in group and group["Ranges"].size != 0:
                    yield _read_contig(contig, group, state)
    except (OSError, KeyError, ValueError, AttributeError) as error:
        raise TagclearError(
            f"{stream.label} is not a complete ArchR Arrow file with fragments ({error})"
        ) from None


def _read_contig(contig: str, group: Any, state: ReaderState) -> ReadBatch:
    """Return the fragments in the HDF5 `group`, whose barcodes are run-length encoded."""
    one_based_start, width = group["Ranges"][:].astype(np.int64).reshape(2, -1)
    start = one_based_start - 1
    end = start + width
    barcodes = group["RGValues"][:].ravel().tolist()
    run_lengths = group["RGLengths"][:].ravel().astype(np.int64)
    if start.min() < 0 or width.min() < 0 or end.max() > MAX_COORDINATE:
        raise ValueError(f"Ranges of {contig} has a negative width or a coordinate that is out of range")
    if run_lengths.sum() != len(start):
        raise ValueError(f"RGLengths of {contig} sums to {run_lengths.sum():,}; expected {len(start):,}")
    contig_codes = state.contigs.encode_names([contig.encode()]).repeat(len(start))
    cell = state.encode_barcodes(*pack_names(barcodes)).repeat(run_lengths)
    strand = np.full(len(start), PAIRED, np.int8)
    return ReadBatch(contig_codes, (start.astype(np.int32), end.astype(np.int32), strand, cell))
