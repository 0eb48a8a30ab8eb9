"""Builds a locus source from single-cell counts, with one track per mark and group of cells."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.genome import Genome, sort_names_naturally
from tagclear.io.tables.genes import Genes
from tagclear.plotting.locus.source import ACCESSIBILITY_LABEL, LocusSource, select_spans
from tagclear.plotting.locus.tracks import Track, Window

CLUSTER_PREFIX = "Cluster "
FRAGMENT_COLUMNS = ("fragments", "partner_fragments")  # of `obs`, for the first and the second mark

# The cell index, bin index and count of each stored entry of a cell × bin matrix.
type SparseEntries = tuple[np.ndarray, np.ndarray, np.ndarray]
# Returns the entries from a first bin up to an exclusive stop bin.
type EntryReader = Callable[[int, int], SparseEntries]


class CellMarkReader(NamedTuple):
    """Reads one mark's corrected counts, its removed counts, and the peaks of a named group or cluster."""

    mark: str
    read_corrected: EntryReader
    read_bias: EntryReader
    read_peaks: Callable[[str], pd.DataFrame | None]


def make_cell_source(
    readers: Sequence[CellMarkReader],
    obs: pd.DataFrame,
    bins: pd.DataFrame,
    accessibility: np.ndarray | None,
    annotation: Genes | Path | None,
) -> LocusSource:
    """Return a source of each group's counts per million of its fragments.

    `obs` has one row per cell. Cells are grouped by its `group` column, or else by `cluster`. `bins` has
    the chrom, start and end of each matrix column, and `accessibility` has one value per bin.
    """
    has_groups = "group" in obs
    cell_labels = obs["group"] if has_groups else CLUSTER_PREFIX + obs["cluster"].astype(str)
    group_labels = sort_names_naturally(cell_labels.dropna().unique())
    group_indices = pd.Index(group_labels).get_indexer(pd.Index(cell_labels))
    fragment_counts = [obs[column].to_numpy() for column in FRAGMENT_COLUMNS if column in obs]
    bin_size = int((bins.end - bins.start).max())

    def read_mark_tracks(reader: CellMarkReader, fragments: np.ndarray, window: Window) -> list[Track]:
        bin_slice = _find_bin_slice(bins, bin_size, window)
        corrected_sums = _sum_by_group(reader.read_corrected, bin_slice, group_indices, len(group_labels))
        bias_sums = _sum_by_group(reader.read_bias, bin_slice, group_indices, len(group_labels))
        tracks = []
        for group_index, label in enumerate(group_labels):
            depth = max(fragments[group_indices == group_index].sum(), 1)
            corrected = corrected_sums[group_index] * 1e6 / depth
            bias = bias_sums[group_index] * 1e6 / depth
            group_name = label if has_groups else label.removeprefix(CLUSTER_PREFIX)
            peaks = select_spans(reader.read_peaks(group_name), window)
            track_name = f"{label}: {reader.mark}" if len(readers) > 1 else label
            tracks.append(Track(track_name, reader.mark, corrected, bias, peaks))
        return tracks

    def read_tracks(window: Window) -> list[Track]:
        tracks = []
        for reader, fragments in zip(readers, fragment_counts, strict=True):
            tracks += read_mark_tracks(reader, fragments, window)
        if accessibility is not None:
            bin_slice = _find_bin_slice(bins, bin_size, window)
            tracks.append(Track(ACCESSIBILITY_LABEL, "", accessibility[bin_slice]))
        return tracks

    unit = f"fragments per million, in bins of {bin_size:,} bp"
    return LocusSource(_infer_genome(bins), read_tracks, bin_size, unit, annotation)


def _infer_genome(bins: pd.DataFrame) -> Genome:
    """Return the genome whose chromosomes end at their last row of `bins`."""
    chrom_ends = bins.groupby("chrom", observed=True, sort=False).end.max()
    return Genome({str(chrom): int(end) for chrom, end in chrom_ends.items()})


def _find_bin_slice(bins: pd.DataFrame, bin_size: int, window: Window) -> slice:
    """Return the rows of `bins` that overlap `window`."""
    first_chrom_row = int((bins.chrom == window.chrom).to_numpy().argmax())
    return window.to_bin_slice(bin_size, first_chrom_row)


def _sum_by_group(
    read_entries: EntryReader, bins: slice, group_indices: np.ndarray, group_count: int
) -> np.ndarray:
    """Return the counts in `bins` summed over each group's cells, with the shape (group, bin)."""
    cell_indices, bin_indices, counts = read_entries(bins.start, bins.stop)
    # Cells without a group have the index -1, which selects the extra last row.
    sums = np.zeros((group_count + 1, bins.stop - bins.start))
    np.add.at(sums, (group_indices[cell_indices], bin_indices - bins.start), counts)
    return sums[:group_count]
