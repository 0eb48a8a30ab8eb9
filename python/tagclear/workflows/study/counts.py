"""Counts each mark's reads in its regions, and collects the other inputs of the differential test."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.coverage import average_track_by_region
from tagclear.core.genome import BIN_SIZE, Grid, Intervals
from tagclear.core.regions import Regions
from tagclear.io.store import Store
from tagclear.runtime.jit import compile_kernel
from tagclear.workflows.differential.counts import MarkCounts
from tagclear.workflows.study.library import StudyLibrary
from tagclear.workflows.study.normalize import EffectiveSize
from tagclear.workflows.study.tasks.control_task import ControlTask
from tagclear.workflows.study.tasks.library_cache import read_cached_keys, read_signal_fractions
from tagclear.workflows.study.tasks.library_task import LibraryTask

# The relative error of the bias that is subtracted at one site, with and without condition-specific ATAC.
MATCHED_ATAC_BIAS_ERROR = 0.25
UNMATCHED_ATAC_BIAS_ERROR = 0.5
SAMPLE_TABLE_DECIMALS = 6

RAW_ROW = 0
CORRECTED_ROW = 1


class MarkCountTables(NamedTuple):
    """A mark's `counts`, and the fraction of each count that correction retains (libraries × regions)."""

    counts: MarkCounts
    signal_fractions: np.ndarray


class SparseAtacCounts(NamedTuple):
    """The ATAC `read_counts` of a condition in the bins `bin_indices`."""

    bin_indices: np.ndarray
    read_counts: np.ndarray


def make_sample_table(libraries: list[StudyLibrary]) -> pd.DataFrame:
    """Return the sample, the condition and the extra sheet columns of `libraries`, one row per library."""
    return pd.DataFrame(
        {"sample": library.sample, "condition": library.condition} | library.extra_columns
        for library in libraries
    )


def count_cached_reads(store: Store, grid: Grid, regions: Intervals) -> np.ndarray:
    """Return the number of reads centred in each of `regions`, with the shape (2, regions).

    The rows are `RAW_ROW` and `CORRECTED_ROW`.
    """
    counts = np.zeros((2, len(regions)))
    signal_fractions = read_signal_fractions(store, grid)
    for chrom, keys in enumerate(read_cached_keys(store, grid)):
        rows = regions.get_chrom_rows(chrom)
        starts = regions.start[rows].astype(np.int64)
        ends = regions.end[rows].astype(np.int64)
        counts[:, rows] = _count_read_centres(
            keys, signal_fractions[grid.get_chrom_slice(chrom)], starts, ends
        )
    return counts


@compile_kernel
def _count_read_centres(
    keys: np.ndarray, signal_fractions: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Return the raw and corrected counts of the sorted read `keys` in regions of one chromosome.

    A read in a bin whose signal fraction is NaN has the weight 1.
    """
    counts = np.zeros((2, len(starts)))
    for region in range(len(starts)):
        first_index = np.searchsorted(keys, 2 * starts[region])
        stop_index = np.searchsorted(keys, 2 * ends[region])
        for key in keys[first_index:stop_index]:
            counts[RAW_ROW, region] += 1
            fraction = signal_fractions[key // (2 * BIN_SIZE)]
            counts[CORRECTED_ROW, region] += fraction if fraction >= 0 else 1
    return counts


def count_condition_atac(tasks: list[LibraryTask], grid: Grid) -> dict[str, SparseAtacCounts]:
    """Return the ATAC counts of each condition with its own ATAC, or {} if fewer than two have one.

    The counts cover the bins that are accessible in any of these conditions, and are scaled to the smallest
    total among them.
    """
    atac_tasks = _find_condition_specific_atac(tasks)
    if len(atac_tasks) < 2:
        return {}
    stores = {
        condition: [Store(task.directory) for task in condition_tasks]
        for condition, condition_tasks in atac_tasks.items()
    }
    all_stores = [store for condition_stores in stores.values() for store in condition_stores]
    bin_indices = np.flatnonzero(sum(store.read_on_grid(grid, "open") for store in all_stores))
    counts_by_condition: dict[str, Any] = {
        condition: sum(store.read_on_grid(grid, "counts")[bin_indices] for store in condition_stores)
        for condition, condition_stores in stores.items()
    }
    minimum_total = min(np.sum(counts) for counts in counts_by_condition.values())
    return {
        condition: SparseAtacCounts(bin_indices, counts * minimum_total / max(np.sum(counts), 1))
        for condition, counts in counts_by_condition.items()
    }


def _find_condition_specific_atac(tasks: list[LibraryTask]) -> dict[str, list[ControlTask]]:
    """Return the ATAC tasks of each condition whose pools of ATAC files are each used only once."""
    atac_tasks: dict[str, list[ControlTask]] = {}
    for task in tasks:
        if task.library.atac_from in ("own", "condition"):
            condition_tasks = atac_tasks.setdefault(task.library.condition, [])
            if task.control_tasks[0] not in condition_tasks:
                condition_tasks.append(task.control_tasks[0])
    use_counts = Counter(tuple(task.input_files) for group in atac_tasks.values() for task in group)
    return {
        condition: group
        for condition, group in atac_tasks.items()
        if all(use_counts[tuple(task.input_files)] == 1 for task in group)
    }


def _sum_atac_counts(atac: SparseAtacCounts, grid: Grid, regions: Intervals) -> np.ndarray:
    """Return the rounded sum of `atac` in each of `regions`."""
    track = np.zeros(len(grid), np.float32)
    track[atac.bin_indices] = atac.read_counts
    return (average_track_by_region(track, grid, regions) * (regions.end - regions.start) / BIN_SIZE).round()


def count_mark(
    label: str,
    tasks: list[LibraryTask],
    sizes: list[EffectiveSize],
    regions: Regions,
    are_windows: bool,
    atac_by_condition: dict[str, SparseAtacCounts],
    grid: Grid,
) -> MarkCountTables:
    """Return the counts in `regions` of the libraries of one mark, whose `tasks` have the `sizes`.

    `are_windows` is True if adjacent regions are windows of one domain, which the test can merge.
    """
    intervals = regions.map_to_genome(grid.genome)
    raw_counts, corrected_counts = np.stack(
        [count_cached_reads(Store(task.directory), grid, intervals) for task in tasks], axis=1
    )
    libraries = [task.library for task in tasks]
    library_sizes = np.array([size.size for size in sizes])
    samples = make_sample_table(libraries).assign(
        size_factor=library_sizes / np.exp(np.log(library_sizes).mean()),
        level_error=[size.standard_error for size in sizes],
        bias_error=[
            MATCHED_ATAC_BIAS_ERROR if library.condition in atac_by_condition else UNMATCHED_ATAC_BIAS_ERROR
            for library in libraries
        ],
    )
    samples = samples.round(SAMPLE_TABLE_DECIMALS)
    atac_counts = {
        condition: _sum_atac_counts(atac, grid, intervals) for condition, atac in atac_by_condition.items()
    }
    fractions = np.divide(corrected_counts, raw_counts, out=np.ones_like(raw_counts), where=raw_counts > 0)
    counts = MarkCounts(
        label, regions, are_windows, samples, raw_counts, corrected_counts.round(), atac_counts
    )
    return MarkCountTables(counts, fractions)
