"""Calls each mark's consensus peaks from the combined evidence of its replicates."""

from collections import defaultdict

import numpy as np

from tagclear.core.background import BINS_PER_TILE, Background
from tagclear.core.genome import BIN_SIZE, Grid, expand_ranges
from tagclear.io.store import Store
from tagclear.methods.peaks.background import estimate_background
from tagclear.methods.peaks.caller import find_peaks
from tagclear.methods.peaks.molecules import Molecules
from tagclear.methods.peaks.regions import PeakCallerInput
from tagclear.methods.peaks.significance import compute_nb_log_p
from tagclear.runtime.jit import compile_kernel
from tagclear.workflows.study.counts import CORRECTED_ROW, count_cached_reads
from tagclear.workflows.study.tasks.library_cache import read_cached_keys, read_signal_fractions
from tagclear.workflows.study.tasks.library_task import LibraryTask

MIN_SUPPORTING_REPLICATES = 2  # that must call a bin individually for it to be in the consensus
# A peak of the pooled reads is retested without its strongest replicate, so that no outlier can create it.
MIN_LEAVE_ONE_OUT_LOG_P = 2  # −log10 p
LEAVE_ONE_OUT_OVERDISPERSION = 0.3
BACKGROUND_EPSILON = np.float32(1e-6)  # keeps the pooled background rate positive


def find_consensus(tasks: list[LibraryTask], grid: Grid) -> dict[str, np.ndarray]:
    """Return, for each mark, the mask of the bins that are in the consensus peaks of any condition.

    A sample without a condition is treated as a condition of its own.
    """
    groups: dict[tuple[str, str], list[LibraryTask]] = defaultdict(list)
    for task in tasks:
        groups[task.library.mark, task.library.condition or task.library.sample].append(task)
    masks = {mark: np.zeros(len(grid), bool) for mark, _ in groups}
    for (mark, _), replicates in groups.items():
        masks[mark] |= _find_replicate_consensus(replicates, grid)
    return masks


def _find_replicate_consensus(tasks: list[LibraryTask], grid: Grid) -> np.ndarray:
    """Return the mask of the bins that two replicates call, or that are in a reproducible pooled peak."""
    stores = [Store(task.directory) for task in tasks]
    settings = tasks[0].settings
    mask = _count_peak_calls(stores, grid) >= min(len(stores), MIN_SUPPORTING_REPLICATES)
    if len(stores) == 1 or settings.peaks is None or settings.correction == "score":
        return mask

    molecules, signal_fractions = _pool_reads(stores, grid)
    backgrounds = [
        Background(store.read_on_grid(grid, "background", np.nan, BINS_PER_TILE)) for store in stores
    ]
    pooled_rates = np.nansum([background.rates for background in backgrounds], axis=0) + BACKGROUND_EPSILON
    control = _pool_igg([store for task, store in zip(tasks, stores, strict=True) if task.library.igg], grid)
    caller_input = PeakCallerInput(
        molecules,
        grid.offsets,
        estimate_background(molecules.counts, settings.mark, Background(pooled_rates)),
        signal_fractions,
        control=None if control is None else (control, estimate_background(control)),
    )
    first_bins, stop_bins = find_peaks(caller_input, settings.mark, settings.peaks.fdr)[0].get_bin_ranges()

    peaks = grid.make_run_intervals(first_bins, stop_bins)
    observed_counts = np.array([count_cached_reads(store, grid, peaks)[CORRECTED_ROW] for store in stores])
    expected_counts = np.array(
        [background.sum_expected_counts(first_bins, stop_bins) for background in backgrounds]
    )
    is_reproducible = _is_significant_without_strongest(observed_counts, expected_counts)
    bin_indices, _ = expand_ranges(first_bins[is_reproducible], stop_bins[is_reproducible])
    mask[bin_indices] = True
    return mask


def _count_peak_calls(stores: list[Store], grid: Grid) -> np.ndarray:
    """Return, for each bin, the number of libraries that have a peak in it."""
    call_counts = np.zeros(len(grid), np.int16)
    for store in stores:
        call_counts += store.read_on_grid(grid, "peaks")
    return call_counts


def _is_significant_without_strongest(observed_counts: np.ndarray, expected_counts: np.ndarray) -> np.ndarray:
    """Return True for each peak that remains significant without its most enriched replicate.

    `observed_counts` and `expected_counts` have the shape (replicates, peaks).
    """
    replicate_count, peak_count = observed_counts.shape
    strongest_replicates = (observed_counts / expected_counts).argmax(axis=0)
    is_included = np.arange(replicate_count)[:, None] != strongest_replicates
    log_p = compute_nb_log_p(
        observed_counts.sum(axis=0, where=is_included),
        expected_counts.sum(axis=0, where=is_included),
        np.full(peak_count, LEAVE_ONE_OUT_OVERDISPERSION),
    )
    return log_p > MIN_LEAVE_ONE_OUT_LOG_P


def _pool_igg(stores: list[Store], grid: Grid) -> np.ndarray | None:
    """Return the IgG counts per bin, summed over `stores`, or None if `stores` is empty."""
    if not stores:
        return None
    return np.sum([store.read_on_grid(grid, "igg") for store in stores], axis=0)


def _pool_reads(stores: list[Store], grid: Grid) -> tuple[Molecules, np.ndarray]:
    """Return the pooled reads of `stores`, and each bin's signal fraction, which is 1 in an empty bin."""
    keys_by_library = [read_cached_keys(store, grid) for store in stores]
    corrected_counts = np.zeros(len(grid), np.float32)
    for store, library_keys in zip(stores, keys_by_library, strict=True):
        signal_fractions = read_signal_fractions(store, grid)
        for chrom, keys in enumerate(library_keys):
            bins = grid.get_chrom_slice(chrom)
            _add_corrected_counts(keys, signal_fractions[bins], corrected_counts[bins])
    molecules = Molecules.concatenate(
        [
            Molecules.from_keys(
                np.concatenate([library_keys[chrom] for library_keys in keys_by_library]), size
            )
            for chrom, size in enumerate(grid.genome.sizes.tolist())
        ]
    )
    is_empty = molecules.reads == 0
    return molecules, (corrected_counts + is_empty) / (molecules.reads + is_empty)


@compile_kernel
def _add_corrected_counts(keys: np.ndarray, signal_fractions: np.ndarray, counts: np.ndarray) -> None:
    """Add each read of `keys` to its bin of `counts`, weighted by the bin's signal fraction (1 if NaN)."""
    for key in keys:
        bin_index = key // (2 * BIN_SIZE)
        fraction = signal_fractions[bin_index]
        counts[bin_index] += fraction if fraction >= 0 else 1
