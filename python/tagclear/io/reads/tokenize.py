"""Splits a block of BED-like lines into columns.

In these kernels, `text` is a uint8 array that ends with a newline, so a scan for a delimiter requires no
bounds check. The output array `tokens` is int64, with the shape (column + 1, row). It holds coordinates, the
spans of text fields and the bits of float64 numbers. Its last row holds each line's offset in `text`.
"""

import numpy as np

from tagclear.core.limits import MAX_COORDINATE, MAX_LINE_BYTES
from tagclear.core.names import SPAN_BITS
from tagclear.runtime.jit import compile_kernel, int64

SKIP, TEXT, COORDINATE, NUMBER = range(4)  # the column types

_NEWLINE = ord("\n")
_RETURN = ord("\r")
_SPACE = ord(" ")  # all other whitespace has a lower code
_TAB = ord("\t")
_QUOTE = ord('"')
_HASH = ord("#")
_ZERO = ord("0")
_PLUS = ord("+")
_MINUS = ord("-")
_POINT = ord(".")
_LOWERCASE_E = ord("e")
_LOWERCASE_BIT = 0x20
_TRACK = np.frombuffer(b"track", np.uint8)
_BROWSER = np.frombuffer(b"browser", np.uint8)
_BOM = np.frombuffer(b"\xef\xbb\xbf", np.uint8)

_MAX_EXPONENT_DIGITS = 3  # sufficient for any float64
_MAX_COORDINATE_DIGITS = 10  # sufficient for any int32; a longer integer may have overflowed


@compile_kernel
def _parse_number(text: np.ndarray, offset: int, stop: int) -> float:
    """Return the decimal number, with an optional exponent, in `text[offset:stop]`, or NaN if invalid."""
    sign = -1.0 if text[offset] == _MINUS else 1.0
    offset += text[offset] == _MINUS or text[offset] == _PLUS
    mantissa = 0.0
    digit_count = 0
    power = 0
    is_after_point = False
    while offset < stop and text[offset] | _LOWERCASE_BIT != _LOWERCASE_E:
        if _ZERO <= text[offset] <= _ZERO + 9:
            mantissa = mantissa * 10 + (text[offset] - _ZERO)
            digit_count += 1
            power -= is_after_point
        elif text[offset] == _POINT and not is_after_point:
            is_after_point = True
        else:
            return np.nan
        offset += 1
    if offset < stop:
        exponent_sign = -1 if text[offset + 1] == _MINUS else 1
        offset += 1 + (text[offset + 1] == _MINUS or text[offset + 1] == _PLUS)
        exponent = 0
        if offset >= stop or stop - offset > _MAX_EXPONENT_DIGITS:
            return np.nan
        for index in range(offset, stop):
            if not _ZERO <= text[index] <= _ZERO + 9:
                return np.nan
            exponent = exponent * 10 + (text[index] - _ZERO)
        power += exponent_sign * exponent
    if digit_count == 0:
        return np.nan
    return sign * (mantissa * 10.0**power if power >= 0 else mantissa / 10.0**-power)


@compile_kernel
def _has_prefix(text: np.ndarray, offset: int, prefix: np.ndarray) -> bool:
    """Return True if `text[offset:]` starts with `prefix`."""
    index = 0
    while index < len(prefix) and text[offset + index] == prefix[index]:
        index += 1
    return index == len(prefix)


@compile_kernel
def _is_comment_line(text: np.ndarray, offset: int) -> bool:
    """Return True if a comment, a track line or a browser line starts at `offset`."""
    return (
        text[offset] == _HASH
        or (_has_prefix(text, offset, _TRACK) and text[offset + len(_TRACK)] <= _SPACE)
        or (_has_prefix(text, offset, _BROWSER) and text[offset + len(_BROWSER)] <= _SPACE)
    )


@compile_kernel
def _tokenize_regular_lines(
    text: np.ndarray, offset: int, row: int, separator: int, column_types: np.ndarray, tokens: np.ndarray
) -> tuple[int, int]:
    """Tokenize lines from `offset` on, while they have unquoted fields and single separators.

    This is the fast path. Returns the offset of the first line that it did not tokenize, and the next `row`.
    """
    float_tokens = tokens.view(np.float64)
    one = np.uint64(1)
    last_column = len(column_types) - 1
    while offset < len(text):
        initial = text[offset]
        # The outer test avoids the call for nearly all lines.
        if initial <= _HASH or initial == _TRACK[0] or initial == _BROWSER[0] or initial == _BOM[0]:  # noqa: SIM102
            if initial <= _HASH or initial == _BOM[0] or _is_comment_line(text, offset):
                break
        cursor = np.uint64(offset)  # unsigned, so that indexing requires no check for negative values
        for column in range(last_column + 1):
            field_start = cursor
            column_type = column_types[column]
            if column_type == COORDINATE:
                value = 0
                while np.uint8(text[cursor] - _ZERO) < 10:
                    value = value * 10 + (text[cursor] - _ZERO)
                    cursor += one
                if cursor - field_start > _MAX_COORDINATE_DIGITS or value > MAX_COORDINATE:
                    return offset, row
                tokens[column, row] = value
            else:
                while text[cursor] > _QUOTE and text[cursor] != separator:
                    cursor += one
                if column_type == TEXT:
                    tokens[column, row] = int64(field_start) << SPAN_BITS | int64(cursor - field_start)
                elif column_type == NUMBER:
                    float_tokens[column, row] = _parse_number(text, int64(field_start), int64(cursor))
            if cursor == field_start or cursor - np.uint64(offset) > MAX_LINE_BYTES:
                return offset, row
            if column == last_column and text[cursor] == _RETURN:
                cursor += one
            if text[cursor] != (_NEWLINE if column == last_column else separator):
                return offset, row
            cursor += one
        tokens[last_column + 1, row] = offset
        offset = int64(cursor)
        row += 1
    return offset, row


@compile_kernel
def _find_fields(text: np.ndarray, offset: int, stop: int, separator: int, bounds: np.ndarray) -> int:
    """Return the number of fields in `text[offset:stop]`, and store their starts and ends in `bounds`.

    Spaces and quotes around a field are excluded. A space as `separator` matches any run of spaces and tabs.
    """
    field_count = 0
    while offset <= stop:
        start = offset
        while (
            offset < stop and text[offset] != separator and not (separator == _SPACE and text[offset] == _TAB)
        ):
            offset += 1
        end = offset
        offset += 1
        while start < end and (text[start] == _SPACE or text[start] == _QUOTE):
            start += 1
        while start < end and (text[end - 1] == _SPACE or text[end - 1] == _QUOTE):
            end -= 1
        if start < end or separator != _SPACE:
            if field_count < len(bounds):
                bounds[field_count, 0] = start
                bounds[field_count, 1] = end
            field_count += 1
    return field_count


@compile_kernel
def tokenize_block(
    text: np.ndarray, separator: int, column_types: np.ndarray, allow_extra_column: bool, tokens: np.ndarray
) -> tuple[int, int, int]:
    """Parse the lines of `text` into `tokens`, skipping blank lines and comment lines.

    If `allow_extra_column` is True, a line may have one more field than `column_types`, which is ignored.

    Returns the number of rows parsed, the offset of the first invalid line (or -1), and the index of its
    invalid coordinate column (or -1, if the line is too long or has the wrong number of fields).
    """
    float_tokens = tokens.view(np.float64)
    column_count = len(column_types)
    bounds = np.empty((column_count, 2), np.int64)
    offset = int64(0)
    row = int64(0)
    while True:
        offset, row = _tokenize_regular_lines(text, offset, row, separator, column_types, tokens)
        if offset == len(text):
            return row, -1, -1

        # The slow path handles one line. First trim it to text[offset:stop].
        line_start = offset
        stop = offset
        while text[stop] != _NEWLINE:
            stop += 1
        next_line_start = stop + 1
        if stop - line_start > MAX_LINE_BYTES:
            return row, line_start, -1
        if _has_prefix(text, offset, _BOM):
            offset += len(_BOM)
        while offset < stop and text[offset] <= _SPACE:
            offset += 1
        while offset < stop and (text[stop - 1] <= _SPACE or text[stop - 1] == separator):
            stop -= 1

        if offset < stop and not _is_comment_line(text, offset):
            field_count = _find_fields(text, offset, stop, separator, bounds)
            if allow_extra_column and field_count == column_count + 1:
                field_count = column_count
            if field_count != column_count:  # trimming may have removed an empty last field
                untrimmed_stop = next_line_start - 1 - (text[next_line_start - 2] == _RETURN)
                field_count = _find_fields(text, offset, untrimmed_stop, separator, bounds)
            if field_count != column_count:  # this line may be separated by spaces
                field_count = _find_fields(text, offset, stop, int64(_SPACE), bounds)
            if field_count != column_count:
                return row, line_start, -1

            for column in range(column_count):
                start = bounds[column, 0]
                end = bounds[column, 1]
                if column_types[column] == TEXT:
                    tokens[column, row] = start << SPAN_BITS | (end - start)
                elif column_types[column] != SKIP:
                    value = _parse_number(text, start, end) if start < end else np.nan
                    if column_types[column] == NUMBER:
                        float_tokens[column, row] = value
                    elif abs(value) <= MAX_COORDINATE and value == np.floor(value):
                        tokens[column, row] = int(value)
                    else:
                        return row, line_start, column
            tokens[column_count, row] = line_start
            row += 1
        offset = next_line_start
