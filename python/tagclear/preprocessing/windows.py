"""Computes features from stored rows, for training and for models that are not linear in the reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Grid
from tagclear.core.model import NETWORK_FAMILIES, Model
from tagclear.core.reads import Reads, Signal
from tagclear.io.sequence import GenomeSequence
from tagclear.methods.patty.features import WindowFeatureExtractor
from tagclear.methods.patty.pileup import select_reads_near_bins
from tagclear.methods.patty.predict import make_predictor
from tagclear.preprocessing.reads.spool import Spool
from tagclear.runtime.parallel import map_in_threads
from tagclear.runtime.run import Run

CHUNK_BINS = 10_000  # bounds the memory of each thread's features


@dataclass(frozen=True)
class StoredRows:
    """A channel's rows, keyed by chromosome. `scale` converts their coverage to features."""

    spool: Spool
    scale: float

    def load_windows(self, chrom: int, size: int, bins: np.ndarray) -> WindowFeatureExtractor:
        """Return the feature windows of `chrom`, whose length is `size` bp, for any subset of `bins`."""
        columns = self.spool.get([chrom])
        if not columns:
            columns = [np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)]
        if len(columns) == len(Signal._fields):
            return WindowFeatureExtractor(Signal(*columns), size, self.scale)
        return WindowFeatureExtractor(select_reads_near_bins(Reads(*columns), size, bins), size, self.scale)


class _BinChunk(NamedTuple):
    """Up to `CHUNK_BINS` bins of `chrom`, each channel's windows, and any features of the sequence."""

    chrom: int
    bins: np.ndarray
    windows_by_channel: dict[str, WindowFeatureExtractor]
    sequence_features: dict[str, np.ndarray]


def score_windows(
    model: Model,
    rows_by_channel: dict[str, StoredRows],
    sequence: GenomeSequence | None,
    grid: Grid,
    is_selected: np.ndarray,
    run: Run,
) -> np.ndarray:
    """Return the score of `model` in each bin of `grid`, or 0 where `is_selected` is False.

    Only one chromosome's reads and a few chunks' features are in memory at a time.
    """
    is_model_threaded = model.family in NETWORK_FAMILIES
    model_threads = run.threads if is_model_threaded else 1
    chunk_threads = 1 if is_model_threaded else run.threads
    score = np.zeros(len(grid), np.float32)
    predict = make_predictor(model, model_threads)

    def score_chunk(chunk: _BinChunk) -> float:
        """Write the scores of `chunk`, and return the fraction of the genome that precedes its last bin."""
        read_features = {
            name: windows.compute_features(chunk.bins) for name, windows in chunk.windows_by_channel.items()
        }
        grid_bins = grid.offsets[chunk.chrom] + chunk.bins
        score[grid_bins] = predict(chunk.sequence_features | read_features)
        return grid_bins[-1] / len(grid)

    chunks = _generate_chunks(rows_by_channel, sequence, grid, is_selected)
    with run.reporter.track_step(f"Applying the {model.family} model") as update_progress:
        for completed_fraction in map_in_threads(score_chunk, chunks, chunk_threads):
            update_progress(completed_fraction)
    return score


def _generate_chunks(
    rows_by_channel: dict[str, StoredRows],
    sequence: GenomeSequence | None,
    grid: Grid,
    is_selected: np.ndarray,
) -> Iterator[_BinChunk]:
    """Yield the selected bins in chunks, loading one chromosome's rows at a time."""
    for chrom, (name, size) in enumerate(grid.genome.lengths.items()):
        bins = np.flatnonzero(is_selected[grid.get_chrom_slice(chrom)])
        if not len(bins):
            continue
        windows = {channel: rows.load_windows(chrom, size, bins) for channel, rows in rows_by_channel.items()}
        for start in range(0, len(bins), CHUNK_BINS):
            chunk_bins = bins[start : start + CHUNK_BINS]
            sequence_features = (
                {} if sequence is None else {"sequence": sequence.encode_one_hot(name, chunk_bins)}
            )
            yield _BinChunk(chrom, chunk_bins, windows, sequence_features)
