"""Writes AnnData files from matrices that are produced in chunks of rows."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tagclear.runtime.disk_space import preallocate_file

# Allowances for preallocating disk space.
_HDF5_OVERHEAD_BYTES = 1 << 18  # HDF5's internal records
_BYTES_PER_TABLE_ROW = 100  # the index of obs or var
_BYTES_PER_TABLE_VALUE = 60
_BYTES_PER_DENSE_VALUE = 4  # float32
_BYTES_PER_SPARSE_ENTRY = 8  # a float32 value and an int32 index; also bounds one element of indptr


def _estimate_metadata_bytes(metadata: Any) -> int:
    """Return a generous estimate of the size on disk of `metadata`, an AnnData without X."""
    table_bytes = sum(
        len(table) * (_BYTES_PER_TABLE_ROW + _BYTES_PER_TABLE_VALUE * table.shape[1])
        for table in (metadata.obs, metadata.var)
    )
    obs_bytes = int(metadata.obs.memory_usage(deep=True).sum())
    return table_bytes + obs_bytes + sum(array.nbytes for array in metadata.obsm.values())


@contextmanager
def _create_file(path: Path, metadata: Any, matrix_bytes: int) -> Iterator[h5py.File]:
    """Write `metadata` (an AnnData without X) to `path` and yield the open HDF5 file.

    Preallocates `matrix_bytes` of disk space, because HDF5 can crash when a write fails.
    """
    metadata_bytes = _estimate_metadata_bytes(metadata)
    try:
        preallocate_file(path, _HDF5_OVERHEAD_BYTES + metadata_bytes)
        metadata.write_h5ad(path)
        preallocate_file(path, _HDF5_OVERHEAD_BYTES + matrix_bytes)
        with h5py.File(path, "r+") as file:
            yield file
    except RuntimeError as error:  # h5py raises this when closing the file fails
        raise OSError(f"could not write {path.name}. Is the disk full?") from error


def write_dense_h5ad(path: Path, metadata: Any, chunks: Iterable[tuple[slice, np.ndarray]]) -> None:
    """Write the AnnData `metadata` to `path`, with a float32 X filled from `chunks` of (rows, values)."""
    matrix_bytes = _BYTES_PER_DENSE_VALUE * metadata.n_obs * metadata.n_vars
    with _create_file(path, metadata, matrix_bytes) as file:
        dataset = file.create_dataset("X", metadata.shape, np.float32)
        dataset.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        for rows, chunk in chunks:
            dataset[rows] = chunk


def write_sparse_h5ad(path: Path, metadata: Any, matrices: Mapping[str, tuple[int, Iterable[Any]]]) -> None:
    """Write the AnnData `metadata` to `path`, with sparse `matrices`.

    `matrices` maps an HDF5 path, such as X, to the matrix's number of stored entries and its CSR row chunks.
    """
    matrix_bytes = sum(
        _BYTES_PER_SPARSE_ENTRY * (entry_count + metadata.n_obs) for entry_count, _ in matrices.values()
    )
    with _create_file(path, metadata, matrix_bytes) as file:
        for name, (entry_count, chunks) in matrices.items():
            _write_csr_matrix(file.create_group(name), metadata.shape, entry_count, chunks)


def _write_csr_matrix(
    group: h5py.Group, shape: tuple[int, int], entry_count: int, chunks: Iterable[Any]
) -> None:
    """Write the vertical concatenation of the CSR matrices `chunks` into `group`."""
    group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape})
    data = group.create_dataset("data", entry_count, "f4")
    indices = group.create_dataset("indices", entry_count, "i4")
    indptr_parts = [np.zeros(1, np.int64)]
    for chunk in chunks:
        offset = indptr_parts[-1][-1]
        data[offset : offset + chunk.nnz] = chunk.data
        indices[offset : offset + chunk.nnz] = chunk.indices
        indptr_parts.append(offset + chunk.indptr[1:].astype(np.int64))
    indptr_dtype = np.int32 if entry_count <= np.iinfo(np.int32).max else np.int64
    group["indptr"] = np.concatenate(indptr_parts).astype(indptr_dtype)
