"""Stores columns by key: in memory up to a budget, and in an unnamed temporary file beyond it."""

import os
import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterable
from typing import IO, NamedTuple

import numpy as np

from tagclear.runtime.errors import TagclearError

MEMORY_BYTES = 256 << 20  # the budget of all spools together

_live_spools: weakref.WeakSet[Spool] = weakref.WeakSet()


class _SpilledColumn(NamedTuple):
    """A column of `size` elements in the temporary file, starting at the byte `offset`."""

    offset: int
    size: int
    dtype: np.dtype


type _StoredColumn = np.ndarray | _SpilledColumn


class Spool:
    """A thread-safe, append-only store of chunks of columns, by integer key."""

    def __init__(self) -> None:
        self._chunks: dict[int, list[list[_StoredColumn]]] = defaultdict(list)
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self.bytes_in_memory = 0
        _live_spools.add(self)

    def put(self, key: int, columns: Iterable[np.ndarray]) -> None:
        """Append one chunk of `columns` under `key`."""
        with self._lock:
            self._chunks[key].append([self._store_column(column) for column in columns])

    def _store_column(self, column: np.ndarray) -> _StoredColumn:
        """Return `column` if it fits the memory budget, or else its location in the temporary file."""
        if len(column) and column.nbytes + _count_bytes_in_memory() > MEMORY_BYTES:
            return self._spill_column(column)
        self.bytes_in_memory += column.nbytes
        # A view is copied, since it would keep its entire base array in memory.
        return column if column.base is None else column.copy()

    def _spill_column(self, column: np.ndarray) -> _SpilledColumn:
        """Append `column` to the temporary file, and return its location."""
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.tell()
            self._file.write(np.ascontiguousarray(column).data)
            self._file.flush()
        except OSError as error:
            raise TagclearError(
                f"cannot write to {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a directory with "
                "enough free space"
            ) from None
        return _SpilledColumn(offset, len(column), column.dtype)

    def _load_column(self, column: _StoredColumn) -> np.ndarray:
        """Return the values of `column`, reading them from the temporary file if it was spilled."""
        if isinstance(column, np.ndarray):
            return column
        assert self._file is not None
        values = np.empty(column.size, column.dtype)
        unread_buffer = values.view(np.uint8).data
        offset = column.offset
        while len(unread_buffer):
            byte_count = os.preadv(self._file.fileno(), [unread_buffer], offset)
            unread_buffer = unread_buffer[byte_count:]
            offset += byte_count
        return values

    def get(self, keys: Iterable[int]) -> list[np.ndarray]:
        """Return each column, concatenated over all chunks under `keys`.

        A column that is empty in only some chunks is filled with zeros for those chunks.
        """
        with self._lock:
            chunks = [chunk for key in keys for chunk in self._chunks.get(key, [])]
        columns = []
        for stored_columns in zip(*chunks, strict=True):
            arrays = [self._load_column(column) for column in stored_columns]
            if any(map(len, arrays)):
                arrays = [
                    array if len(array) else np.zeros(chunk[0].size, array.dtype)
                    for array, chunk in zip(arrays, chunks, strict=True)
                ]
            columns.append(np.concatenate(arrays))
        return columns


def _count_bytes_in_memory() -> int:
    """Return the bytes that all live spools hold in memory."""
    return sum(spool.bytes_in_memory for spool in list(_live_spools))
