"""Training data: the feature windows at labelled bins, and their cross-validation folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tagclear.io.sequence import GenomeSequence
from tagclear.options.training import TrainModelOptions
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.pileup import CHANNEL_LABELS
from tagclear.preprocessing.reads.filtering import FilteredReads, compute_allowed_mask
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.parallel import map_in_threads
from tagclear.runtime.run import Run
from tagclear.runtime.sources import Sources, to_list
from tagclear.workflows.training.families import assign_chromosome_folds
from tagclear.workflows.training.label_sources import (
    LabelCounts,
    LabelledBins,
    RegionLabels,
    RuleLabels,
    select_labelled_bins,
)
from tagclear.workflows.training.measurements import (
    FIRST_REPLICATE,
    LibraryMeasurements,
    get_library_role,
    measure_libraries,
)

MAX_WINDOWS_PER_LABEL = 50_000  # over all replicates; it bounds the memory and time of training


@dataclass(frozen=True)
class TrainingData:
    """The observations. Each CUT&Tag replicate contributes one per sampled bin.

    Attributes
    ----------
    windows : dict
        Each channel's features, of shape (observations, features).
    labels, folds : ndarray, shape (observations,)
        Whether each observation is true signal, and its fold index.
    label_counts : dict
        For each label, the bin count after each filter.
    input_summaries : dict
        The statistics of each library.
    """

    windows: dict[str, np.ndarray]
    labels: np.ndarray
    folds: np.ndarray
    label_counts: LabelCounts
    input_summaries: dict[str, Any]


def read_training_data(
    options: TrainModelOptions,
    label_source: RegionLabels | RuleLabels,
    sequence: GenomeSequence | None,
    loader: Loader,
    seed: int,
    run: Run,
) -> TrainingData:
    """Read the libraries in `options`, and return their windows at the bins that `label_source` labels."""
    libraries = _read_libraries(options, label_source, loader, run)
    has_blacklist = libraries[FIRST_REPLICATE].blacklist is not None
    is_allowed = compute_allowed_mask(libraries[FIRST_REPLICATE]) if has_blacklist else None
    should_call_peaks = isinstance(label_source, RuleLabels) and label_source.candidate_peaks is None
    measurements = measure_libraries(libraries, should_call_peaks, run)
    grid = measurements.grid
    labelled_bins = select_labelled_bins(label_source.make_filters(measurements), grid, is_allowed)

    replicate_names = [name for name in measurements.stored_reads if get_library_role(name) == "cuttag"]
    replicate_count = len(replicate_names)
    bins = _sample_bins(labelled_bins, max(MAX_WINDOWS_PER_LABEL // replicate_count, 1), seed)
    windows = _extract_windows(measurements, replicate_names, bins, sequence, run.threads)
    labels = np.tile(np.isin(bins, labelled_bins.true_bins), replicate_count)
    chroms = np.tile(grid.make_bin_intervals(bins).chrom, replicate_count)
    folds = assign_chromosome_folds(chroms)
    if any(len(set(labels[folds != fold])) < 2 for fold in range(folds.max() + 1)):
        raise TagclearError(
            "cross-validation holds out entire chromosomes, so the true bins and the false bins must each "
            f"occur on several chromosomes; got {len(set(chroms[labels]))} with true bins and "
            f"{len(set(chroms[~labels]))} with false bins"
        )
    return TrainingData(windows, labels, folds, labelled_bins.counts, measurements.summaries)


def _read_libraries(
    options: TrainModelOptions, label_source: RegionLabels | RuleLabels, loader: Loader, run: Run
) -> dict[str, FilteredReads]:
    """Return the libraries on one genome, named "cuttag 1", ..., "atac", "igg", "opposing 1", ..."""
    sources = _number_replicates("cuttag", options.cuttag) | {"atac": options.atac, "igg": options.igg}
    if isinstance(label_source, RuleLabels):
        sources |= _number_replicates("opposing", label_source.opposing)
    libraries = {
        name: loader.read_library(CHANNEL_LABELS.get(get_library_role(name), "other"), source, run)
        for name, source in sources.items()
        if source is not None
    }
    return loader.assign_genome(libraries)


def _number_replicates(role: str, sources: Sources) -> dict[str, Any]:
    """Return each of `sources` under the name "`role` N", with N counted from 1."""
    return {f"{role} {number}": source for number, source in enumerate(to_list(sources), 1)}


def _sample_bins(labelled_bins: LabelledBins, max_count: int, seed: int) -> np.ndarray:
    """Return the sorted indices of up to `max_count` random bins of each label."""
    rng = np.random.default_rng(seed)
    true_sample = rng.permutation(labelled_bins.true_bins)[:max_count]
    false_sample = rng.permutation(labelled_bins.false_bins)[:max_count]
    return np.sort(np.concatenate([true_sample, false_sample]))


def _extract_windows(
    measurements: LibraryMeasurements,
    replicate_names: list[str],
    bins: np.ndarray,
    sequence: GenomeSequence | None,
    threads: int,
) -> dict[str, np.ndarray]:
    """Return each channel's features at the sorted `bins`, of shape (replicates × bins, features).

    The CUT&Tag replicates are stacked in order, and every other channel is repeated once per replicate.
    """
    grid = measurements.grid
    bin_chroms = grid.make_bin_intervals(bins).chrom
    bins_by_chrom = {
        chrom: bins[bin_chroms == chrom] - grid.offsets[chrom] for chrom in np.unique(bin_chroms).tolist()
    }

    def extract_chromosome_windows(chrom: int) -> dict[str, np.ndarray]:
        chrom_bins = bins_by_chrom[chrom]
        chrom_size = int(grid.genome.sizes[chrom])
        return {
            name: reads.load_windows(chrom, chrom_size, chrom_bins).compute_features(chrom_bins)
            for name, reads in measurements.stored_reads.items()
        }

    chromosome_windows = list(map_in_threads(extract_chromosome_windows, bins_by_chrom, threads))
    blocks = {name: [windows[name] for windows in chromosome_windows] for name in measurements.stored_reads}
    if sequence is not None:
        blocks["sequence"] = [
            sequence.encode_one_hot(grid.genome.names[chrom], chrom_bins)
            for chrom, chrom_bins in bins_by_chrom.items()
        ]
    features = {"cuttag": np.vstack([block for name in replicate_names for block in blocks[name]])}
    for name, channel_blocks in blocks.items():
        if name not in replicate_names:
            features[name] = np.vstack(channel_blocks * len(replicate_names))
    return features
