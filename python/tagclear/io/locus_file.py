"""Stores the tracks that a locus plot requires in addition to `corrected.bw`: bias and accessibility."""

from pathlib import Path

import numpy as np

from tagclear.core.genome import Genome
from tagclear.io.store import Store, write_store

LOCUS_FILE = "locus.npz"

_MIN_ACCESSIBILITY_ENRICHMENT = 3  # times the mean; bins below this are omitted to keep the file small


def write_locus_file(
    directory: Path, genome: Genome, bias: np.ndarray, accessibility: np.ndarray | None
) -> None:
    """Write the bins with positive `bias`, and those with enriched `accessibility`, into `directory`."""
    arrays = _make_sparse_arrays("bias", bias, 0)
    if accessibility is not None:
        threshold = _MIN_ACCESSIBILITY_ENRICHMENT * accessibility.mean()
        arrays |= _make_sparse_arrays("openness", accessibility, threshold)
    write_store(directory, genome, arrays, LOCUS_FILE)


def _make_sparse_arrays(name: str, values: np.ndarray, threshold: float) -> dict[str, np.ndarray]:
    """Return the indices and `values` of the bins above `threshold` or above half of the maximum."""
    bins = np.flatnonzero(values > min(threshold, values.max() / 2))
    return {f"{name}_bins": bins.astype(np.uint32), f"{name}_values": values[bins].astype(np.float32)}


class LocusFile:
    """The locus file in `directory`. Its tracks are named "bias" and "openness"."""

    def __init__(self, directory: Path) -> None:
        self.store = Store(directory, LOCUS_FILE)
        self.grid = self.store.genome.make_grid()

    def read_sparse_track(self, name: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the ascending bin indices and the values of the track `name`, or None if it is absent."""
        arrays = self.store.read_prefixed_arrays(f"{name}_")
        return (arrays["bins"], arrays["values"]) if arrays else None

    def read_bins(self, name: str, contig: str, first_bin: int, stop_bin: int) -> np.ndarray | None:
        """Return the track `name` for the bins [`first_bin`, `stop_bin`) of `contig`, or None if absent."""
        track = self.read_sparse_track(name)
        if track is None:
            return None
        stored_bins, stored_values = track
        values = np.zeros(stop_bin - first_bin, np.float32)
        chrom = self.grid.genome.get_chrom_index(contig)
        if chrom >= 0:
            contig_bins = self.grid.get_chrom_slice(chrom)
            bounds = [min(contig_bins.start + index, contig_bins.stop) for index in (first_bin, stop_bin)]
            rows = slice(*np.searchsorted(stored_bins, bounds))
            values[stored_bins[rows].astype(np.int64) - contig_bins.start - first_bin] = stored_values[rows]
        return values
