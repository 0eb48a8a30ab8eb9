"""Reads a locus's tracks from the output directory of a single-cell correction."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tagclear.plotting.locus.cell_groups import CellMarkReader, SparseEntries, make_cell_source
from tagclear.plotting.locus.source import LocusSource
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import CommandName
from tagclear.workflows.locus.sources import read_bed_coordinates

ENTRIES_PER_CHUNK = 8_000_000  # bounds the memory that scanning a count matrix requires


def open_cell_directory(directory: Path, summary: dict[str, Any]) -> LocusSource:
    """Return the source for the H5AD and peak files in `directory` that `summary` lists."""
    import h5py
    from anndata.io import read_elem

    if "count_files" not in summary:
        raise TagclearError(
            t"{directory} was written by an earlier version of tagclear and has no count files. Run "
            t"{CommandName('correct-cells')} again"
        )
    count_paths = {mark: directory / name for mark, name in summary["count_files"].items()}
    with h5py.File(next(iter(count_paths.values()))) as file:
        obs = read_elem(file["obs"])
        bins = pd.DataFrame({column: read_elem(file["var"][column]) for column in ("chrom", "start", "end")})
        accessibility = file["varm/openness"][:, 0] if "varm/openness" in file else None

    def read_peaks(mark_index: int, group_name: str) -> pd.DataFrame | None:
        peak_files = summary["peak_files"]
        if not peak_files:
            return None
        return read_bed_coordinates(directory / peak_files[mark_index][group_name])

    readers = [
        CellMarkReader(
            mark,
            read_corrected=partial(_read_entries, path, "X"),
            read_bias=partial(_read_entries, path, "layers/bias"),
            read_peaks=partial(read_peaks, mark_index),
        )
        for mark_index, (mark, path) in enumerate(count_paths.items())
    ]
    return make_cell_source(readers, obs, bins, accessibility, annotation=None)


def _read_entries(path: Path, matrix_key: str, first_bin: int, stop_bin: int) -> SparseEntries:
    """Return the entries of the CSR matrix at `matrix_key` in the columns [`first_bin`, `stop_bin`)."""
    import h5py

    entry_indices = []
    bin_indices = []
    counts = []
    with h5py.File(path) as file:
        matrix = file[matrix_key]
        # An empty matrix is read as one empty chunk, since concatenation requires at least one array.
        for chunk_start in range(0, max(len(matrix["indices"]), 1), ENTRIES_PER_CHUNK):
            chunk = slice(chunk_start, chunk_start + ENTRIES_PER_CHUNK)
            chunk_bins = matrix["indices"][chunk]
            selected = np.flatnonzero((chunk_bins >= first_bin) & (chunk_bins < stop_bin))
            entry_indices.append(chunk_start + selected)
            bin_indices.append(chunk_bins[selected])
            counts.append(matrix["data"][chunk][selected])
        row_offsets = matrix["indptr"][:]
    cell_indices = np.searchsorted(row_offsets, np.concatenate(entry_indices), "right") - 1
    return cell_indices, np.concatenate(bin_indices), np.concatenate(counts)
