"""Splits text into blocks of complete lines, and interprets single fields."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from tagclear.core.limits import MAX_LINE_BYTES
from tagclear.io.stream import Stream
from tagclear.runtime.jit import compile_kernel

LINE_TOO_LONG_MESSAGE = f"the line is over the limit of {MAX_LINE_BYTES:,} bytes"

_NUMBER_PATTERN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NEWLINE = ord("\n")


def is_number(field: str) -> bool:
    """Return True if `field` is a decimal number with an optional exponent. NaN and inf do not count."""
    return _NUMBER_PATTERN.fullmatch(field) is not None


def normalize_label(text: str) -> str:
    """Return `text` in Unicode NFC with whitespace collapsed, so that labels that look alike are equal."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def read_line_blocks(stream: Stream) -> Iterator[tuple[int, bytes]]:
    """Yield `stream` in blocks that end with a newline, each with the 1-based number of its first line."""
    has_cr_line_endings = b"\n" not in stream.head and b"\r" in stream.head[:-1]
    line_number = 1
    partial_line = b""
    for block in stream.blocks:
        if has_cr_line_endings:
            block = block.replace(b"\r", b"\n")
        last_line_end = block.rfind(b"\n") + 1
        if last_line_end:
            complete_lines = partial_line + memoryview(block)[:last_line_end]
            partial_line = b""
            yield line_number, complete_lines
            line_number += count_lines(np.frombuffer(complete_lines, np.uint8))
        partial_line += block[last_line_end:]
        if len(partial_line) > MAX_LINE_BYTES:
            raise stream.make_parse_error(line_number, LINE_TOO_LONG_MESSAGE)
    if partial_line:
        yield line_number, partial_line + b"\n"


@compile_kernel
def count_lines(text: np.ndarray) -> int:
    """Return the number of newlines in the uint8 array `text`."""
    line_count = 0
    for offset in range(len(text)):
        line_count += text[offset] == _NEWLINE
    return line_count
