"""Opens an input once, decompresses it if it starts with the gzip magic number, and yields it in blocks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import Any

from isal import igzip, isal_zlib

from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import INTERVAL_OBJECTS, CommandName, OptionName, Text
from tagclear.runtime.sources import describe_source, expand_path, get_source_path

BLOCK_BYTES = 2 << 20
BIGWIG_MAGIC = bytes.fromhex("26fc8f88")

_BEDTOOL_ROWS_PER_BLOCK = 100_000  # bounds the memory of one block
_GZIP_MAGIC = b"\x1f\x8b"
_BGZF_HEADER_BYTES = 16
_BGZF_SUBFIELD = slice(12, 14)  # the gzip header of a BGZF file has the subfield ID "BC" here
_BGZF_END_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")

_COUNT_HINT = t"If a matrix is required, create it with {CommandName('count')}"
# What to report about a binary file that was passed in place of text, by the magic numbers of its format.
_BINARY_FORMAT_MESSAGES: dict[tuple[bytes, ...], Text] = {
    (b"BAI\1", b"CSI\1", b"TBI\1"): "is an index; omit it from the inputs",
    (b"BAM\1", b"CRAM"): t"contains alignments, not text. {_COUNT_HINT}",
    (BIGWIG_MAGIC,): t"is a bigWig, not text. {_COUNT_HINT}",
    (bytes.fromhex("ebf28987"),): "is a bigBed. Convert it with bigBedToBed",
    (b"PK\3\4",): (
        t"is a zip file. Save a workbook as CSV, or pass a saved reference as {OptionName('reference')}"
    ),
    (b"BZh9", b"\xfd7zX", b"\x28\xb5\x2f\xfd"): "is compressed, but not by gzip. Decompress it first",
}


@dataclass
class Stream:
    """The decompressed bytes of one input.

    Attributes
    ----------
    label : str
        The name of the input in messages.
    head : bytes
        The first block, for format detection.
    blocks : iterator of bytes
        All blocks, starting with `head`.
    get_fraction_read : callable
        Returns the fraction of the input that has been read, or 0 if its size is unknown.
    path : Path or None
        The path, if the input is a file or a pipe.
    unit : str
        The word for a record in messages: "line" or "row".
    """

    label: str
    head: bytes
    blocks: Iterator[bytes]
    get_fraction_read: Callable[[], float] = lambda: 0.0
    path: Path | None = None
    unit: str = "line"

    @classmethod
    def from_blocks(cls, label: str, blocks: Iterator[bytes], **attributes: Any) -> Stream:
        """Return a stream of `blocks` with the optional `attributes`. Raise TagclearError if it is empty."""
        head = next(blocks, b"")
        if not head:
            raise TagclearError(f"{label} is empty")
        return cls(label, head, chain([head], blocks), **attributes)

    def make_binary_file_error(self) -> TagclearError:
        """Return the error for an input that is not text. It names the format, if that is recognized."""
        for magic_numbers, message in _BINARY_FORMAT_MESSAGES.items():
            if self.head.startswith(magic_numbers):
                return TagclearError(t"{self.label} {message}")
        return TagclearError(f"{self.label} is not UTF-8 text. Save it as UTF-8, plain or gzipped")

    def make_parse_error(self, line_number: int, problem: Text) -> TagclearError:
        """Return an error that reports `problem` at the 1-based `line_number` of this input."""
        return TagclearError(t"{self.label}, {self.unit} {line_number}: {problem}")


@contextmanager
def open_file(source: str | os.PathLike[str]) -> Iterator[Stream]:
    """Yield a stream of the plain or gzipped file, or pipe, at `source`."""
    path = expand_path(source)
    try:
        file = path.open("rb")
    except OSError as error:
        raise TagclearError(f"cannot read {source}: {error.strerror}") from None
    with file:
        size = os.fstat(file.fileno()).st_size

        def get_fraction_read() -> float:
            return os.lseek(file.fileno(), 0, os.SEEK_CUR) / size if size else 0.0

        stream = Stream.from_blocks(str(source), read_decompressed_blocks(file, str(source)), path=path)
        stream.get_fraction_read = get_fraction_read
        yield stream


@contextmanager
def open_source(source: Any) -> Iterator[Stream]:
    """Yield a stream of `source`, which is a path or a BedTool."""
    path = get_source_path(source)
    if path is not None:
        with open_file(path) as stream:
            yield stream
    elif hasattr(source, "fn"):  # a BedTool that is not backed by a file
        lines = map(str, source)
        blocks = iter(lambda: "".join(islice(lines, _BEDTOOL_ROWS_PER_BLOCK)).encode(), b"")
        yield Stream.from_blocks(describe_source(source), blocks, unit="row")
    else:
        raise TagclearError(
            t"expected a path, {INTERVAL_OBJECTS}, or a list of them; got a {type(source).__name__}"
        )


def is_bigwig(path: Path) -> bool:
    """Return True if `path` is a bigWig file. An unreadable file, or a pipe, gives False."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(BIGWIG_MAGIC)) == BIGWIG_MAGIC
    return False


def read_decompressed_blocks(file: BufferedReader, label: str) -> Iterator[bytes]:
    """Yield the content of the plain or gzipped `file` in blocks of `BLOCK_BYTES`."""
    header = file.peek(_BGZF_HEADER_BYTES)[:_BGZF_HEADER_BYTES]
    is_gzip = header.startswith(_GZIP_MAGIC)
    if is_gzip and header[_BGZF_SUBFIELD] == b"BC" and file.seekable():
        _require_bgzf_end_block(file, label)
    source = igzip.IGzipFile(fileobj=file, mode="rb") if is_gzip else file
    try:
        while block := source.read(BLOCK_BYTES):
            yield block
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise TagclearError(
            f"{label} is truncated or damaged ({error}). Copy or regenerate the file"
        ) from None


def _require_bgzf_end_block(file: BufferedReader, label: str) -> None:
    """Raise TagclearError if `file` has no BGZF end block. Truncation between blocks leaves valid gzip."""
    size = os.fstat(file.fileno()).st_size
    offset = max(size - len(_BGZF_END_BLOCK), 0)
    if os.pread(file.fileno(), len(_BGZF_END_BLOCK), offset) != _BGZF_END_BLOCK:
        raise TagclearError(f"{label} is truncated: it lacks the BGZF end block. Copy or regenerate the file")
