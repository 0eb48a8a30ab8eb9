"""The source of a locus's tracks, and its construction from the arrays of one bulk library."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.genome import BIN_SIZE, Genome, Grid
from tagclear.io.tables.genes import Genes
from tagclear.plotting.locus.tracks import Span, Track, Window

RPM_UNIT = "reads per million"
ACCESSIBILITY_LABEL = "Openness"


class LocusSource(NamedTuple):
    """Provides the tracks of any window of `genome`, in bins of `bin_size` bp.

    `annotation` holds the result's genes, or the path of their file, which is read only if the user
    supplies no other annotation.
    """

    genome: Genome
    read_tracks: Callable[[Window], list[Track]]
    bin_size: int = BIN_SIZE
    unit: str = RPM_UNIT
    annotation: Genes | Path | None = None


def select_spans(regions: pd.DataFrame | None, window: Window) -> list[Span]:
    """Return the start and end of each row of `regions` that overlaps `window`."""
    if regions is None:
        return []
    is_overlapping = (
        (regions.chrom == window.chrom) & (regions.start < window.end) & (regions.end > window.start)
    )
    overlapping = regions[is_overlapping]
    return list(zip(overlapping.start.tolist(), overlapping.end.tolist(), strict=True))


def make_bulk_source(
    grid: Grid,
    mark: str,
    *,
    raw_rpm: np.ndarray,
    signal_fraction: np.ndarray,
    accessibility: np.ndarray | None,
    peaks: pd.DataFrame | None,
    rejected: pd.DataFrame | None,
    genes: Genes | None,
) -> LocusSource:
    """Return the source for one library of `mark`, from arrays with one element per bin of `grid`.

    A bin whose `signal_fraction` is NaN is drawn with neither signal nor bias.
    """

    def read_tracks(window: Window) -> list[Track]:
        chrom_bins = grid.get_chrom_slice(grid.genome.get_chrom_index(window.chrom))
        bins = window.to_bin_slice(BIN_SIZE, chrom_bins.start)
        corrected = raw_rpm[bins] * np.nan_to_num(signal_fraction[bins], nan=0)
        bias = raw_rpm[bins] * np.nan_to_num(1 - signal_fraction[bins], nan=0)
        tracks = [
            Track(mark, mark, corrected, bias, select_spans(peaks, window), select_spans(rejected, window))
        ]
        if accessibility is not None:
            tracks.append(Track(ACCESSIBILITY_LABEL, "", accessibility[bins]))
        return tracks

    return LocusSource(grid.genome, read_tracks, annotation=genes)
