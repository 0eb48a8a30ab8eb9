"""Averages samples that share their regions."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from tagclear.core.matrix import Matrix
from tagclear.core.quantiles import RankedVector, flag_largest_values
from tagclear.methods.jmnorm.prepare import compute_winsorized_mean
from tagclear.runtime.parallel import map_in_threads
from tagclear.workflows.normalization.samples import SampleStore

SUBSAMPLE_REGION_COUNT = 30_000  # bounds the memory that is retained per sample


@dataclass(frozen=True)
class SampleAverage:
    """The average `matrix` of the samples in `groups`, with statistics of each sample by its name.

    All arrays have the marks in alphabetical order. `mark_means` holds each sample's winsorized means.
    `subsample_mask` selects a pseudorandom set of regions that is independent of their order, and
    `subsamples` holds each sample's values (mark, region) in those regions, divided by its `mark_means`.
    """

    matrix: Matrix
    groups: Mapping[str, str]
    mark_means: dict[str, np.ndarray]
    subsample_mask: np.ndarray
    subsamples: dict[str, np.ndarray]

    @cached_property
    def region_ranks(self) -> np.ndarray:
        """Each region's zero-based rank by id. Most genomic neighbours have consecutive ranks."""
        return pc.rank(self.matrix.ids).to_numpy().astype(np.int64) - 1

    def list_replicate_sets(self) -> list[list[np.ndarray]]:
        """Return the subsamples of each group that has replicates, or else all subsamples as one set."""
        subsamples_by_group: dict[str, list[np.ndarray]] = {}
        for name, group in self.groups.items():
            subsamples_by_group.setdefault(group, []).append(self.subsamples[name])
        replicate_sets = [replicates for replicates in subsamples_by_group.values() if len(replicates) > 1]
        if not replicate_sets and len(self.subsamples) > 1:
            return [list(self.subsamples.values())]
        return replicate_sets


class _AverageAccumulator:
    """The running sums of `average_samples`, to which samples are added one at a time."""

    def __init__(self, layout: Matrix, groups: Mapping[str, str], equalize_depth: bool, threads: int) -> None:
        marks = sorted(layout.marks, key=str.casefold)
        shape = (len(marks), layout.values.shape[1])
        self.total = replace(layout, marks=marks, values=np.zeros(shape), source_frame=None)
        self._groups = groups
        self._group_sizes = Counter(groups.values())
        self._equalize_depth = equalize_depth
        self._threads = threads
        self._mean_quantiles: np.ndarray | None = None
        if equalize_depth and len(self._group_sizes) > 1:
            self._mean_quantiles = np.zeros(shape, np.float32)
        if equalize_depth:
            self._subsample_mask = flag_largest_values(self.total.hash_region_ids(), SUBSAMPLE_REGION_COUNT)
        else:
            self._subsample_mask = np.zeros(0, bool)
        subsample_shape = (len(marks), self._subsample_mask.sum())
        self._subsamples = {name: np.zeros(subsample_shape, np.float32) for name in groups}
        self._mark_means = {name: np.ones(len(marks)) for name in groups}

    def add_sample(self, name: str, sample: Matrix, mismatch_remedy: str) -> None:
        """Add `sample` to the sums, weighted by the reciprocal of its group's size."""
        mark_indices, region_indices = sample.find_alignment_indices(self.total, mismatch_remedy)
        group_size = self._group_sizes[self._groups[name]]
        mark_means = self._mark_means[name]

        def add_mark(mark: int) -> None:
            values = sample.values[mark_indices[mark]][region_indices]
            if self._equalize_depth:
                mark_means[mark] = compute_winsorized_mean(values)
                values = (values / mark_means[mark]).astype(np.float32)
                self._subsamples[name][mark] = values[self._subsample_mask]
            if self._mean_quantiles is not None:
                self._mean_quantiles[mark] += np.sort(values) / (group_size * len(self._group_sizes))
            self.total.values[mark] += values / group_size

        list(map_in_threads(add_mark, range(len(mark_indices)), self._threads))

    def compute_average(self) -> SampleAverage:
        """Convert the sums to the average in place, and return it."""
        self.total.values[:] /= len(self._group_sizes)
        if self._equalize_depth:
            list(map_in_threads(self._restore_mark_scale, range(len(self.total.marks)), self._threads))
        return SampleAverage(
            self.total, self._groups, self._mark_means, self._subsample_mask, self._subsamples
        )

    def _restore_mark_scale(self, mark: int) -> None:
        """Give the average of `mark` the samples' mean quantiles, if those were summed, and their units."""
        values = self.total.values
        if self._mean_quantiles is not None:
            values[mark] = RankedVector(values[mark]).map_quantiles(self._mean_quantiles[mark].astype(float))
        sum_of_group_means = sum(
            self._mark_means[name][mark] / self._group_sizes[group] for name, group in self._groups.items()
        )
        values[mark] *= sum_of_group_means / len(self._group_sizes)


def average_samples(
    samples: SampleStore,
    groups: Mapping[str, str],
    mismatch_remedy: str,
    *,
    equalize_depth: bool,
    layout: Matrix | None = None,
) -> SampleAverage:
    """Return the mean of the samples named in `groups`, with equal weight for each group.

    The result has the regions of `layout`, or by default of the first sample. If a sample has other regions,
    the error ends with `mismatch_remedy`.

    With `equalize_depth`, a sample's weight is independent of its depth, and with several groups each mark is
    quantile-normalized to the mean of the samples' distributions. The plain mean has a narrower distribution,
    since a region that is high in one sample and low in another becomes intermediate. Normalizing to it would
    shrink such differences, which is appropriate only for replicates.
    """
    first_name, *other_names = groups
    first_sample = samples.read_matrix(first_name, samples.threads)
    accumulator = _AverageAccumulator(layout or first_sample, groups, equalize_depth, samples.threads)
    accumulator.add_sample(first_name, first_sample, mismatch_remedy)
    del first_sample
    matrices = samples.map_samples(samples.read_matrix, accumulator.total.values.size, other_names)
    for name in other_names:  # zip would keep the previous matrix alive while the next is read
        accumulator.add_sample(name, next(matrices), mismatch_remedy)
    return accumulator.compute_average()
