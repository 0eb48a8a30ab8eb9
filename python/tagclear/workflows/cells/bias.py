"""Estimates each fragment's probability of being signal, from the pooled fit and its cell's bias fraction.

The fit to the pooled cells gives each bin a signal fraction s. A fragment in that bin is signal with the
probability s / (s + r × (1 − s)), where r is the ratio of its cell's odds of bias to its ATAC group's.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.core.model import BIAS_SCORE_THRESHOLD
from tagclear.core.reads import Reads
from tagclear.preprocessing.accessibility import AccessibilitySource
from tagclear.preprocessing.cells.controls import mix_accessibility
from tagclear.preprocessing.correction import Correction, correct_library
from tagclear.preprocessing.settings import CorrectionSettings
from tagclear.runtime.jit import compile_kernel
from tagclear.runtime.run import Run
from tagclear.workflows.cells.reads import CellReads

TILE_WIDTH = 5_000  # bp; the resolution of the pooled signal, and the narrowest bin of the embedding

# A bin's signal fraction is stored in one byte, as an index into this grid. The grid is densest near 0, since
# a small fraction still matters where the mark is rare.
GRID_SIZE = 64
SIGNAL_FRACTION_GRID = np.linspace(0, 1, GRID_SIZE) ** 2
MIN_MARKED_FRACTION = 0.5  # a bin is marked if most of its fragments are signal

PRIOR_FRAGMENTS = 4  # the weight of the group's mean in a cell's bias fraction: small against a cell's depth
EM_ITERATIONS = 15  # fixed, since an iteration costs one pass over a table of only (cell, GRID_SIZE)
MIN_BIAS_FRACTION = 1e-9  # keeps the odds finite and positive


@compile_kernel
def _look_up_grid_indices(
    bin_grid_indices: np.ndarray, atac_groups: np.ndarray, read_bins: np.ndarray, read_cells: np.ndarray
) -> np.ndarray:
    grid_indices = np.empty(len(read_bins), np.uint8)
    for read in range(len(read_bins)):
        grid_indices[read] = bin_grid_indices[atac_groups[read_cells[read]], read_bins[read]]
    return grid_indices


@compile_kernel
def _compute_signal_probabilities(
    grid_indices: np.ndarray, read_cells: np.ndarray, odds_ratios: np.ndarray
) -> np.ndarray:
    probabilities = np.empty(len(read_cells), np.float32)
    for read in range(len(read_cells)):
        fraction = SIGNAL_FRACTION_GRID[grid_indices[read]]
        probabilities[read] = fraction / (fraction + odds_ratios[read_cells[read]] * (1 - fraction))
    return probabilities


class BinSignalFractions(NamedTuple):
    """The signal fractions of the pooled fits, as `grid_indices` of shape (ATAC group, bin).

    `atac_groups` holds each cell's group, and `chrom_offsets` each chromosome's first bin.
    """

    grid_indices: np.ndarray
    atac_groups: np.ndarray
    chrom_offsets: np.ndarray

    def get_grid_indices(self, chrom: int, centres: np.ndarray, read_cells: np.ndarray) -> np.ndarray:
        """Return the index into `SIGNAL_FRACTION_GRID` of each read, by its centre and its cell."""
        read_bins = centres // BIN_SIZE + self.chrom_offsets[chrom]
        return _look_up_grid_indices(self.grid_indices, self.atac_groups, read_bins, read_cells)


@dataclass(frozen=True)
class CellBias:
    """The bias model of one mark's cells.

    `bias_fractions` and `odds_ratios` have one value per cell. `tile_signal` has one array per chromosome:
    the expected signal fragments of all cells in tiles of `TILE_WIDTH` bp.
    """

    reads: CellReads
    bin_fractions: BinSignalFractions
    bias_fractions: np.ndarray
    odds_ratios: np.ndarray
    tile_signal: list[np.ndarray]
    is_broad: bool

    @classmethod
    def from_bin_fractions(
        cls, reads: CellReads, bin_fractions: BinSignalFractions, is_broad: bool
    ) -> CellBias:
        """Return the model with each cell's bias fraction fitted to its `reads`."""
        histograms, tile_signal = _compute_histograms(reads, bin_fractions)
        bias_fractions, odds_ratios = _fit_bias_fractions(histograms, reads)
        return cls(reads, bin_fractions, bias_fractions, odds_ratios, tile_signal, is_broad)

    def compute_signal_probabilities(self, chrom: int, reads: Reads, chrom_size: int) -> np.ndarray:
        """Return the probability that each of one chromosome's `reads` is signal."""
        grid_indices = self.bin_fractions.get_grid_indices(
            chrom, reads.compute_centres(chrom_size), reads.cell
        )
        return _compute_signal_probabilities(grid_indices, reads.cell, self.odds_ratios)

    def compute_overlap_fractions(self, other: CellReads) -> np.ndarray:
        """Return the fraction of each cell's reads of an `other` mark in bins where this mark is bias."""

        def count_overlaps(chrom: int, reads: Reads, chrom_size: int) -> np.ndarray:
            grid_indices = self.bin_fractions.get_grid_indices(
                chrom, reads.compute_centres(chrom_size), reads.cell
            )
            is_biased = SIGNAL_FRACTION_GRID.take(grid_indices) < MIN_MARKED_FRACTION
            return np.bincount(reads.cell, is_biased, other.cell_count)

        return sum(other.map_chromosomes(count_overlaps)) / np.maximum(other.depths, 1)


def _compute_histograms(
    cell_reads: CellReads, bin_fractions: BinSignalFractions
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the fragment counts by (cell, grid index), and each chromosome's expected signal per tile."""
    histograms = np.zeros((cell_reads.cell_count, GRID_SIZE))

    def count_chromosome(chrom: int, reads: Reads, chrom_size: int) -> tuple[np.ndarray, np.ndarray]:
        centres = reads.compute_centres(chrom_size)
        grid_indices = bin_fractions.get_grid_indices(chrom, centres, reads.cell)
        counts = np.bincount(reads.cell * np.int64(GRID_SIZE) + grid_indices, minlength=histograms.size)
        return counts, np.bincount(centres // TILE_WIDTH, SIGNAL_FRACTION_GRID[grid_indices])

    tile_signal = []
    for counts, chrom_signal in cell_reads.map_chromosomes(count_chromosome):
        histograms += counts.reshape(histograms.shape)
        tile_signal.append(chrom_signal)
    return histograms, tile_signal


def _fit_bias_fractions(histograms: np.ndarray, reads: CellReads) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's bias fraction, and the ratio of its odds of bias to its ATAC group's.

    The fraction is the mixing weight of a two-component mixture of signal and bias. It is estimated by EM,
    and shrunk towards the group's mean by a beta prior of `PRIOR_FRAGMENTS` fragments.
    """
    groups = reads.atac_groups
    group_depths = np.maximum(np.bincount(groups, reads.depths), 1)
    group_means = np.bincount(groups, histograms @ (1 - SIGNAL_FRACTION_GRID)) / group_depths
    prior_means = group_means.clip(MIN_BIAS_FRACTION, 1 - MIN_BIAS_FRACTION)[groups]
    fractions = prior_means
    for _ in range(EM_ITERATIONS):
        odds_ratios = fractions / (1 - fractions) * (1 - prior_means) / prior_means
        bias_weights = odds_ratios[:, None] * (1 - SIGNAL_FRACTION_GRID)
        bias_counts = (histograms * bias_weights / (bias_weights + SIGNAL_FRACTION_GRID)).sum(axis=1)
        fractions = (bias_counts + PRIOR_FRAGMENTS * prior_means) / (reads.depths + PRIOR_FRAGMENTS)
    return np.where(prior_means > MIN_BIAS_FRACTION, fractions, 0.0), odds_ratios


class CellBiasFit(NamedTuple):
    """The fitted `bias`, the `controls` with their uncovered regions set, and the `summary` entries."""

    bias: CellBias
    controls: list[AccessibilitySource]
    summary: dict[str, Any]


def fit_cell_bias(
    reads: CellReads, controls: list[AccessibilitySource], settings: CorrectionSettings, run: Run
) -> CellBiasFit:
    """Fit the bias of the pooled cells, then of each ATAC group, and then of each cell.

    `controls` has one member per ATAC group. If it is empty, every fragment is signal.
    """
    grid_indices = np.full((max(len(controls), 1), len(reads.grid)), GRID_SIZE - 1, np.uint8)
    summary: dict[str, Any] = {"bias": None, "corrected": False}
    if settings.correction != "score":
        settings = replace(settings, model=None)
    group_depths = np.bincount(reads.atac_groups, reads.depths, len(controls))
    if controls:
        correction = correct_library(reads.pool, mix_accessibility(controls, group_depths), settings, run)
        grid_indices[:] = _quantize_signal_fractions(correction, settings)
        summary = {key: correction.summary[key] for key in summary}
        controls = [
            replace(control, uncovered_intervals=correction.uncovered_intervals) for control in controls
        ]
        del correction  # its arrays cover the genome
    if len(controls) > 1:
        _fit_atac_groups(grid_indices, reads, controls, group_depths, settings, run)
    bin_fractions = BinSignalFractions(grid_indices, reads.atac_groups, reads.grid.offsets)
    bias = CellBias.from_bin_fractions(reads, bin_fractions, settings.mark.is_broad)
    return CellBiasFit(bias, controls, summary)


def _fit_atac_groups(
    grid_indices: np.ndarray,
    reads: CellReads,
    controls: list[AccessibilitySource],
    group_depths: np.ndarray,
    settings: CorrectionSettings,
    run: Run,
) -> None:
    """Overwrite each ATAC group's row of `grid_indices` with the fit to that group's cells.

    A group whose fit detects no bias may only be too small, so it keeps the fit to all cells.
    """
    for group in np.flatnonzero(group_depths):
        group_settings = settings
        if settings.depth:
            depth = settings.depth * group_depths[group] / group_depths.sum()
            group_settings = replace(settings, depth=depth)
        pool = reads.pool.select_barcodes(reads.barcode_codes[reads.atac_groups == group])
        correction = correct_library(
            pool, controls[group], group_settings, Run.for_subtask(run.command, run.threads)
        )
        if settings.correction == "score" or correction.summary["bias"]["share"]:
            grid_indices[group] = _quantize_signal_fractions(correction, settings)


def _quantize_signal_fractions(correction: Correction, settings: CorrectionSettings) -> np.ndarray:
    """Return each bin's index into `SIGNAL_FRACTION_GRID`. Correction by score gives fractions of 0 or 1."""
    fractions = np.nan_to_num(correction.signal_fraction, nan=1)
    if settings.correction == "score":
        fractions = fractions >= BIAS_SCORE_THRESHOLD
    return np.rint(np.sqrt(fractions) * (GRID_SIZE - 1)).astype(np.uint8)
