"""Writes a region × mark table as tab-separated text."""

import csv
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagclear.core.matrix import Matrix
from tagclear.core.strings import get_string_buffers, to_label_array
from tagclear.runtime.jit import compile_kernel, int64
from tagclear.runtime.parallel import map_in_threads

_VALUES_PER_BLOCK = 400_000  # bounds the output buffer of each thread
_MAX_BYTES_PER_VALUE = 24
_TAB, _NEWLINE, _ZERO, _POINT, _MINUS, _LETTER_E = b"\t\n0.-e"

# _POWERS_OF_TEN[_POWER_OFFSET + n] is 10ⁿ. Magnitudes and exponents are clamped to stay within this table.
_POWER_OFFSET = 300
_POWERS_OF_TEN = 10.0 ** np.arange(-_POWER_OFFSET, _POWER_OFFSET + 1)
_MIN_MAGNITUDE = 1e-280
_MAX_MAGNITUDE = 1e280
_MIN_EXPONENT = -281
_MAX_EXPONENT = 279

# Values with a decimal exponent outside this range are written in scientific notation.
_MIN_FIXED_EXPONENT = -6
_MAX_FIXED_EXPONENT = 14

# The exponent field of an IEEE 754 double, and log10(2) as a fixed-point number.
_MANTISSA_BITS = 52
_EXPONENT_MASK = 2047
_EXPONENT_BIAS = 1023
_LOG10_OF_2 = 78913
_LOG10_OF_2_SHIFT = 18


@compile_kernel
def _write_decimal(buffer: np.ndarray, offset: int, significand: int, decimals: int) -> int:
    """Write `significand / 10**decimals` at `offset` without trailing zeros, and return the end offset."""
    value = np.uint64(significand)
    ten = np.uint64(10)
    while decimals > 0 and value % ten == 0:
        value //= ten
        decimals -= 1
    digit_count = decimals + 1
    while value >= _POWERS_OF_TEN[_POWER_OFFSET + digit_count]:
        digit_count += 1
    end_offset = offset + digit_count + (decimals > 0)
    cursor = end_offset
    for digit_index in range(digit_count):
        if digit_index == decimals and decimals:
            cursor -= 1
            buffer[cursor] = _POINT
        cursor -= 1
        buffer[cursor] = np.uint64(_ZERO) + value % ten
        value //= ten
    return end_offset


@compile_kernel
def _compute_decimal_exponent(magnitude: float, float_bits: int) -> int:
    """Return floor(log10(`magnitude`)), estimated from the binary exponent in `float_bits`, or 0 for zero."""
    if not magnitude:
        return 0
    binary_exponent = (float_bits >> _MANTISSA_BITS & _EXPONENT_MASK) - _EXPONENT_BIAS
    exponent = max(_MIN_EXPONENT, min(_MAX_EXPONENT, binary_exponent * _LOG10_OF_2 >> _LOG10_OF_2_SHIFT))
    return exponent + (magnitude >= _POWERS_OF_TEN[_POWER_OFFSET + exponent + 1])


@compile_kernel
def _format_rows(
    label_bytes: np.ndarray, label_offsets: np.ndarray, values: np.ndarray, digits: int, has_labels: bool
) -> np.ndarray:
    """Return TSV bytes for `values` (mark, region), one line per region, to `digits` significant digits.

    If `has_labels` is True, each line starts with its slice of `label_bytes`, as given by `label_offsets`.
    """
    mark_count, region_count = values.shape
    max_line_bytes = mark_count * _MAX_BYTES_PER_VALUE + 1
    buffer = np.empty(label_offsets[-1] - label_offsets[0] + max_line_bytes * region_count, np.uint8)
    float_bits = values.view(np.int64)
    cursor = int64(0)
    for region in range(region_count):
        for index in range(label_offsets[region], label_offsets[region + 1] if has_labels else 0):
            buffer[cursor] = label_bytes[index]
            cursor += 1
        for mark in range(mark_count):
            value = values[mark, region]
            # To avoid branches, optional bytes are always stored, and the cursor advances conditionally.
            buffer[cursor] = _TAB
            cursor += has_labels or mark > 0
            buffer[cursor] = _MINUS
            cursor += value < -_MIN_MAGNITUDE
            magnitude = min(abs(value), _MAX_MAGNITUDE) if abs(value) > _MIN_MAGNITUDE else 0.0
            exponent = _compute_decimal_exponent(magnitude, float_bits[mark, region])
            is_fixed = _MIN_FIXED_EXPONENT <= exponent <= _MAX_FIXED_EXPONENT
            shift = max(digits - 1 - exponent, 0) if is_fixed else digits - 1 - exponent
            significand = int64(magnitude * _POWERS_OF_TEN[_POWER_OFFSET + shift] + 0.5)
            cursor = _write_decimal(buffer, cursor, significand, shift if is_fixed else digits - 1)
            if not is_fixed:
                buffer[cursor] = _LETTER_E
                buffer[cursor + 1] = _MINUS
                cursor += 1 + (exponent < 0)
                cursor = _write_decimal(buffer, cursor, abs(exponent), int64(0))
        buffer[cursor] = _NEWLINE
        cursor += 1
    return buffer[:cursor]


def _format_header(names: list[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line, delimiter="\t", lineterminator="\n").writerow(names)
    return line.getvalue().encode()


def _quote_cells(cells: pa.Array) -> pa.Array:
    """Return `cells`, quoting those that start with # or contain a quote, a tab or a line break."""
    data, _ = get_string_buffers(cells)
    if not (data <= ord("#")).any():  # "#" has the highest code of the special characters
        return cells
    quote, empty_separator = to_label_array(['"', ""])
    escaped_cells = pc.replace_substring(cells, '"', '""')
    quoted_cells = pc.binary_join_element_wise(quote, escaped_cells, quote, empty_separator)
    return pc.if_else(pc.match_substring_regex(cells, '^#|["\t\n\r]'), quoted_cells, cells)


def _join_label_columns(columns: list[pa.Array]) -> pa.Array:
    """Return the tab-separated, quoted cells of `columns` for each row."""
    quoted_columns = list(map(_quote_cells, columns))
    if len(quoted_columns) == 1:
        return quoted_columns[0]
    return pc.binary_join_element_wise(*quoted_columns, to_label_array(["\t"])[0])


def write_matrix(path: Path, matrix: Matrix, digits: int = 6, threads: int = 1) -> None:
    """Write `matrix` to `path` as TSV: its annotation or labels, followed by its values.

    The values are rounded to `digits` significant digits.
    """
    leading_columns = matrix.annotation or list(matrix.labels.items())
    header = [*(name for name, _ in leading_columns), *matrix.marks]
    label_columns = [cells for _, cells in leading_columns] or [matrix.ids]
    label_bytes, label_offsets = get_string_buffers(_join_label_columns(label_columns))
    regions_per_block = max(_VALUES_PER_BLOCK // len(matrix.marks), 1)

    def format_block(first: int) -> np.ndarray:
        stop = first + regions_per_block
        values = np.array(matrix.values[:, first:stop], np.float64, order="C")
        return _format_rows(
            label_bytes, label_offsets[first : stop + 1], values, digits, bool(leading_columns)
        )

    with path.open("wb") as file:
        file.write(_format_header(header))
        for block in map_in_threads(
            format_block, range(0, matrix.values.shape[1], regions_per_block), threads
        ):
            file.write(block.data)
