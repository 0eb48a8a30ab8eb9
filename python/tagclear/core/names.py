"""Assigns integer codes to the contig names and barcodes in a byte buffer.

A string is represented as a span into the buffer (offset << 20 | length), so that no Python string is
allocated per row.
"""

import threading

import numpy as np

from tagclear.runtime.jit import compile_kernel

SPAN_BITS = 20
SPAN_LENGTH_MASK = (1 << SPAN_BITS) - 1

_FNV_OFFSET_BASIS = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_MIX_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_MIN_BARCODE_LENGTH = 8  # a shorter token of bases may be part of an instrument's or a run's name
_SUFFIX_LENGTH = 2  # a dash and one digit
_DASH, _ZERO, _NINE, _NEWLINE = b"-09\n"

# The classes of the bytes in a read name. The last two end a token.
_OTHER, _BASE, _DELIMITER, _TERMINATOR = range(4)
_BYTE_CLASSES = np.full(256, _OTHER, np.uint8)
_BYTE_CLASSES[list(b"ACGTN+")] = _BASE
_BYTE_CLASSES[list(b":_|/.,;-")] = _DELIMITER
_BYTE_CLASSES[list(b"# ")] = _TERMINATOR

# The columns of the hash table. The second stores code + 1, so that 0 denotes an empty slot.
_HASH, _STORED_CODE = range(2)


@compile_kernel
def hash_spans(text: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each of the `spans` into `text`: FNV-1a followed by a mixing step."""
    hashes = np.empty(len(spans), np.int64)
    for row in range(len(spans)):
        start = np.uint64(spans[row] >> SPAN_BITS)
        state = _FNV_OFFSET_BASIS
        for offset in range(spans[row] & SPAN_LENGTH_MASK):
            state = (state ^ np.uint64(text[start + np.uint64(offset)])) * _FNV_PRIME
        state = (state ^ (state >> np.uint64(32))) * _MIX_MULTIPLIER
        hashes[row] = state ^ (state >> np.uint64(29))
    return hashes


@compile_kernel
def find_barcode_spans(text: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Return the span of the barcode in each read name, or 0 if it has none. `names` holds spans into `text`.

    The barcode is the first token of at least eight bases, including a suffix such as -1. Text after a "#" or
    a space is the sample index, and is ignored.
    """
    barcodes = np.zeros(len(names), np.int64)
    for row in range(len(names)):
        start = names[row] >> SPAN_BITS
        stop = start + (names[row] & SPAN_LENGTH_MASK)
        token_start = start
        is_all_bases = True
        for index in range(start, stop + 1):
            byte_class = _BYTE_CLASSES[text[index]] if index < stop else _TERMINATOR
            if byte_class < _DELIMITER:
                is_all_bases &= byte_class == _BASE
                continue
            if is_all_bases and index - token_start >= _MIN_BARCODE_LENGTH:
                has_digit = index + 1 < stop and text[index] == _DASH and _ZERO <= text[index + 1] <= _NINE
                has_suffix = has_digit and (index + 2 == stop or _BYTE_CLASSES[text[index + 2]] >= _DELIMITER)
                barcode_length = index - token_start + _SUFFIX_LENGTH * has_suffix
                barcodes[row] = token_start << SPAN_BITS | barcode_length
            if barcodes[row] or byte_class == _TERMINATOR:
                break
            token_start = index + 1
            is_all_bases = True
    return barcodes


@compile_kernel
def _find_slot(table: np.ndarray, key: int) -> int:
    """Return the slot of `table` that holds the hash `key`, or the first empty slot, by linear probing."""
    slot = key & (len(table) - 1)
    while table[slot, _STORED_CODE] and table[slot, _HASH] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@compile_kernel
def _find_codes(hashes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the code of each of `hashes` in `table`, or -1 if it is absent."""
    codes = np.empty(len(hashes), np.int32)
    for row in range(len(hashes)):
        codes[row] = table[_find_slot(table, hashes[row]), _STORED_CODE] - 1
    return codes


@compile_kernel
def _insert_hashes(hashes: np.ndarray, table: np.ndarray, entry_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Insert the new `hashes` into `table`, which has `entry_count` entries.

    Returns the code of each hash, and the indices of the hashes that were inserted.
    """
    codes = np.empty(len(hashes), np.int32)
    inserted_rows = np.empty(len(hashes), np.int64)
    inserted_count = 0
    for row in range(len(hashes)):
        slot = _find_slot(table, hashes[row])
        if not table[slot, _STORED_CODE]:
            inserted_rows[inserted_count] = row
            inserted_count += 1
            table[slot, _HASH] = hashes[row]
            table[slot, _STORED_CODE] = entry_count + inserted_count
        codes[row] = table[slot, _STORED_CODE] - 1
    return codes, inserted_rows[:inserted_count]


@compile_kernel
def _join_spans(text: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return the bytes of the `spans` into `text`, each followed by a newline."""
    byte_count = len(spans)
    for span in spans:
        byte_count += span & SPAN_LENGTH_MASK
    output = np.empty(byte_count, np.uint8)
    cursor = 0
    for span in spans:
        for offset in range(span & SPAN_LENGTH_MASK):
            output[cursor] = text[(span >> SPAN_BITS) + offset]
            cursor += 1
        output[cursor] = _NEWLINE
        cursor += 1
    return output


class NameTable:
    """A hash table from names to consecutive integer codes, which stores the names as packed bytes.

    Several threads may encode names concurrently, so the order of the codes is arbitrary.
    """

    def __init__(self) -> None:
        self._table = np.zeros((1, 2), np.int64)
        self._hashes: list[np.ndarray] = []
        self._text = bytearray()
        self._count = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._count

    def encode_spans(self, text: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """Return the code of each of the `spans` into `text`, adding new names to the table."""
        hashes = hash_spans(text, spans)
        with self._lock:
            self._reserve_capacity(self._count + len(hashes))
            codes, inserted_rows = _insert_hashes(hashes, self._table, self._count)
            if len(inserted_rows):
                self._hashes.append(hashes[inserted_rows])
                self._text += _join_spans(text, spans[inserted_rows]).tobytes()
                self._count += len(inserted_rows)
        return codes

    def _reserve_capacity(self, entry_count: int) -> None:
        """Grow the table, if necessary, so that `entry_count` entries fill at most half of its slots."""
        min_slot_count = 2 * entry_count
        if min_slot_count > len(self._table):
            self._table = np.zeros((1 << min_slot_count.bit_length(), 2), np.int64)
            _insert_hashes(np.concatenate([np.empty(0, np.int64), *self._hashes]), self._table, 0)

    def encode_names(self, names: list[bytes]) -> np.ndarray:
        """Return the code of each of `names`, adding new names to the table."""
        return self.encode_spans(*pack_names(names))

    def find_codes(self, names: list[bytes]) -> np.ndarray:
        """Return the code of each of `names`, or -1 if it is not in the table."""
        return _find_codes(hash_spans(*pack_names(names)), self._table)

    def decode_names(self, codes: np.ndarray | None = None) -> list[str]:
        """Return the names with the given `codes`, or by default all names in code order."""
        text = np.frombuffer(self._text, np.uint8)
        if codes is not None:
            ends = np.flatnonzero(text == _NEWLINE)
            starts = np.concatenate([[0], ends[:-1] + 1])[codes]
            text = _join_spans(text, starts << SPAN_BITS | (ends[codes] - starts))
        return text.tobytes().decode("utf-8", "replace").split("\n")[:-1]


def pack_names(names: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Return `names` concatenated into a byte buffer, and the span of each name."""
    lengths = np.array([len(name) for name in names], np.int64)
    spans = (np.cumsum(lengths) - lengths) << SPAN_BITS | lengths
    return np.frombuffer(b"".join(names), np.uint8), spans
