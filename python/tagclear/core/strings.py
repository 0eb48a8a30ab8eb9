"""Conversions to and from Arrow string arrays."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagclear.core.names import SPAN_BITS, hash_spans

_SCIENTIFIC_NOTATION = re.compile(r"(?<![\w.])\d(\.\d+)?e\+\d\d(?!\d)|(?<=_)\d(\.\d+)?e\+\d\d(?!\d)")


def to_string_array(values: Any) -> pa.Array:
    """Return `values` as one contiguous Arrow array of the type large_string."""
    array = values if isinstance(values, pa.ChunkedArray) else pa.array(values)
    array = array.cast(pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def get_string_buffers(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the uint8 data buffer and the int64 offsets of the large_string `array`."""
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[array.offset : array.offset + len(array) + 1]
    return np.frombuffer(data_buffer or b"", np.uint8), offsets


def hash_strings(array: pa.Array) -> np.ndarray:
    """Return a 64-bit hash of each string in the large_string `array`."""
    data, offsets = get_string_buffers(array)
    return hash_spans(data, offsets[:-1] << SPAN_BITS | np.diff(offsets))


def to_label_array(values: Any) -> pa.Array:
    """Return `values` as a large_string array, with R's scientific notation (1e+05) expanded to digits."""
    array = to_string_array(values)
    data, _ = get_string_buffers(array)
    if not (data == ord("+")).any():
        return array
    has_exponent = pc.match_substring(array, "e+")
    expanded = [_expand_exponents(text) for text in array.filter(has_exponent).to_pylist()]
    return pc.replace_with_mask(array, has_exponent, pa.array(expanded, pa.large_string()))


def _expand_exponents(text: str) -> str:
    return _SCIENTIFIC_NOTATION.sub(lambda match: f"{float(match[0]):.0f}", text)
