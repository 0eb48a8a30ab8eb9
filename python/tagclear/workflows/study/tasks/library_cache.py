"""The arrays in a library's cache.npz, which the later steps of a study use in place of its reads.

A read key is twice the position of a read's centre, plus 1 if the read is not a duplicate.
"""

import numpy as np

from tagclear.core.genome import Grid
from tagclear.core.reads import Reads
from tagclear.io.store import Store
from tagclear.methods.peaks.molecules import compute_read_keys
from tagclear.preprocessing.correction import Correction


class ReadKeyCollector:
    """A callback that stores the sorted read keys of each chromosome of `grid` in `keys`."""

    def __init__(self, grid: Grid) -> None:
        self._sizes = grid.genome.sizes
        self.keys = _make_empty_keys(grid)

    def __call__(self, chrom: int, reads: Reads) -> None:
        self.keys[chrom] = np.sort(compute_read_keys(reads, int(self._sizes[chrom])), kind="stable")


def make_cache_arrays(correction: Correction, read_keys: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays to cache for `correction`, by name. `read_keys` has one array per chromosome."""
    assert correction.peaks is not None
    assert correction.peak_input is not None
    arrays = {
        "rpm": correction.rpm,
        "kept": correction.signal_fraction,
        "peaks": correction.grid.make_overlap_mask(correction.peaks.to_intervals()),
        "keys": np.concatenate(read_keys),
        "key_counts": np.array([len(keys) for keys in read_keys]),
        "background": correction.peak_input.estimate.background.rates,
    }
    if correction.peak_input.control:
        arrays["igg"] = correction.peak_input.control[0]
    if correction.score is not None and correction.score is not correction.signal_fraction:
        arrays["score"] = correction.score
    return arrays


def read_signal_fractions(store: Store, grid: Grid) -> np.ndarray:
    """Return the fraction of each bin's reads that correction retains, or NaN where it is undefined."""
    return store.read_on_grid(grid, "kept", np.nan)


def read_cached_correction(store: Store, grid: Grid) -> Correction:
    """Return a correction on `grid` that has only the library's RPM and signal fractions."""
    no_intervals = grid.make_bin_intervals(np.zeros(0, int))
    rpm = store.read_on_grid(grid, "rpm")
    return Correction(grid, rpm, read_signal_fractions(store, grid), None, no_intervals, None, {})


def read_cached_keys(store: Store, grid: Grid) -> list[np.ndarray]:
    """Return the library's sorted read keys for each chromosome of `grid`."""
    keys = _make_empty_keys(grid)
    cached_keys = np.split(store["keys"], store["key_counts"].cumsum()[:-1])
    for contig, contig_keys in zip(store.genome.names, cached_keys, strict=True):
        chrom = grid.genome.get_chrom_index(contig)
        if chrom >= 0:
            keys[chrom] = contig_keys
    return keys


def _make_empty_keys(grid: Grid) -> list[np.ndarray]:
    return [np.empty(0, np.uint32)] * len(grid.genome.names)
