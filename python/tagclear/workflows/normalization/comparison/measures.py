"""Computes the JMnorm paper's evaluation measures for a set of labelled samples."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.agreement import (
    compute_correlation_matrix,
    compute_jaccard_index,
    compute_r_squared_matrix,
)
from tagclear.core.matrix import Matrix
from tagclear.methods.peaks.zscores import call_zscore_peaks
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.parallel import map_in_threads
from tagclear.workflows.normalization.comparison.annotation import ValidationData
from tagclear.workflows.normalization.comparison.expression import EXPRESSION_MODELS
from tagclear.workflows.normalization.comparison.patterns import (
    compute_mixing_widths,
    compute_robust_fraction,
)

# The direction in which each measure improves, in the column order of the metrics table.
MEASURE_DIRECTIONS = {
    "correlation_error": "lower",
    "mixing_width": "lower",
    "robust_clusters": "higher",
    "replicate_r2": "higher",
    "replicate_jaccard": "higher",
    "between_r2": "neither",
    "separation": "higher",
    **{f"expression_r2_{model}": "higher" for model in EXPRESSION_MODELS},
    "peak_enrichment": "higher",
}

MAX_REGIONS_PER_SAMPLE = 10_000  # bounds the time of clustering each sample
POOLED_REGION_COUNT = 12_000  # of all samples; bounds the silhouette's time, which is quadratic
MIN_POOLED_REGIONS_PER_SAMPLE = 100  # keeps each sample represented when there are many


class Measurement(NamedTuple):
    """A row of the details table. `samples` and `mark` are empty if the measure is not specific to them."""

    measure: str
    samples: str
    mark: str
    value: float


class SampleStatistics(NamedTuple):
    """The data of one sample that the measures use, in the first sample's order of marks and regions.

    `packed_peaks` is a bit-packed mask (mark, region), or None if the regions differ from the first sample's.
    """

    log_values: np.ndarray
    mark_correlations: np.ndarray
    packed_peaks: np.ndarray | None
    enrichments: list[Measurement]


def compute_log_signal(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return log2(`values` / `units` + 1) as float32."""
    log_values = np.divide(values, units, out=np.empty(values.shape, np.float32), casting="same_kind")
    log_values += 1
    return np.log2(log_values, out=log_values)


@dataclass
class NormalizationEvaluator:
    """Computes the measures, with the same settings for every normalization of the samples.

    `units` has the shape (mark, 1), and holds the pseudocount of the log scale for the marks of
    `first_sample`.
    """

    first_sample: Matrix
    units: np.ndarray
    groups: dict[str, str]
    validation_data: ValidationData | None
    seed: int
    threads: int
    _peak_counts: dict[str, list[int]] = field(default_factory=dict)

    def summarize_sample(self, name: str, sample: Matrix) -> SampleStatistics:
        """Return the statistics of `sample`, which is one normalization of the sample `name`."""
        first_sample = self.first_sample
        has_shared_regions = sample.find_region_indices(first_sample.ids) is not None
        if has_shared_regions:
            values = sample.align_values(first_sample, "")
        elif self.validation_data is None:
            values = sample.values[sample.find_mark_indices(first_sample.marks, first_sample.label)]
        else:
            raise TagclearError(
                "enrichment and expression prediction require samples with the same regions, but "
                f"{sample.label} and {first_sample.label} have different regions"
            )
        log_values = compute_log_signal(values, self.units)
        if not has_shared_regions:
            return SampleStatistics(log_values, compute_correlation_matrix(log_values), None, [])
        peaks = np.array([call_zscore_peaks(mark_values) for mark_values in values])
        # Every normalization is scored with the peak counts of the first, so fewer peaks are no advantage.
        peak_counts = self._peak_counts.setdefault(name, list(map(np.count_nonzero, peaks)))
        enrichments = list(self._measure_enrichment(name, values, peak_counts))
        return SampleStatistics(
            log_values, compute_correlation_matrix(log_values), np.packbits(peaks, axis=1), enrichments
        )

    def compute_measures(
        self, statistics: Mapping[str, SampleStatistics], reference_correlations: np.ndarray
    ) -> pd.DataFrame:
        """Return a table with one `Measurement` per row, from the `statistics` of each sample by name."""
        log_values = {name: sample.log_values for name, sample in statistics.items()}
        rows: list[Measurement] = []
        for name, sample in statistics.items():
            squared_errors = (sample.mark_correlations - reference_correlations) ** 2
            rows.append(Measurement("correlation_error", name, "", float(squared_errors.mean())))
            rows += sample.enrichments
        if len(statistics) > 1:
            rows += self._measure_patterns(log_values)
        peaks = [sample.packed_peaks for sample in statistics.values() if sample.packed_peaks is not None]
        if len(peaks) == len(statistics):
            for mark_rows in map_in_threads(
                lambda mark_index: self._measure_agreement(mark_index, log_values, peaks),
                range(len(self.first_sample.marks)),
                self.threads,
            ):
                rows += mark_rows
        if self.validation_data is not None:
            for score in self.validation_data.score_expression_models(log_values, self.groups, self.seed):
                transfer = f"{score.source_group} to {score.target_group}"
                rows.append(Measurement(f"expression_r2_{score.model}", transfer, "", score.r_squared))
        return pd.DataFrame(rows, columns=list(Measurement._fields))

    def _measure_enrichment(
        self, name: str, values: np.ndarray, peak_counts: list[int]
    ) -> Iterator[Measurement]:
        """Yield the peak enrichment of each mark in `values` that has peaks, if there is a region set."""
        if self.validation_data is None or self.validation_data.is_in_region_set is None:
            return
        for mark, mark_values, peak_count in zip(self.first_sample.marks, values, peak_counts, strict=True):
            if peak_count:
                enrichment = self.validation_data.compute_peak_enrichment(mark_values, peak_count)
                yield Measurement("peak_enrichment", name, mark, enrichment)

    def _measure_patterns(self, log_values: dict[str, np.ndarray]) -> Iterator[Measurement]:
        """Yield each sample's mixing width and the fraction of robust clusters, on random regions."""
        rng = np.random.default_rng(self.seed)
        subsamples = []
        for values in log_values.values():
            region_count = values.shape[1]
            indices = rng.choice(region_count, min(region_count, MAX_REGIONS_PER_SAMPLE), replace=False)
            subsamples.append(values[:, indices].T)
        pooled_per_sample = max(POOLED_REGION_COUNT // len(subsamples), MIN_POOLED_REGIONS_PER_SAMPLE)
        widths = compute_mixing_widths([points[:pooled_per_sample] for points in subsamples], self.seed)
        for name, width in zip(log_values, widths, strict=True):
            yield Measurement("mixing_width", name, "", float(width))
        robust_fraction = compute_robust_fraction(subsamples, self.seed, self.threads)
        yield Measurement("robust_clusters", "", "", robust_fraction)

    def _measure_agreement(
        self, mark_index: int, log_values: dict[str, np.ndarray], packed_peaks: list[np.ndarray]
    ) -> list[Measurement]:
        """Return one mark's agreement for each pair of samples, and the separation of the groups."""
        names = list(log_values)
        mark = self.first_sample.marks[mark_index]
        pairwise_r2 = compute_r_squared_matrix([values[mark_index] for values in log_values.values()])
        rows = []
        within_group_r2 = []
        between_group_r2 = []
        for first, second in combinations(range(len(names)), 2):
            pair = f"{names[first]} & {names[second]}"
            r2 = pairwise_r2[first, second]
            if self.groups[names[first]] == self.groups[names[second]]:
                within_group_r2.append(r2)
                peak_overlap = compute_jaccard_index(
                    packed_peaks[first][mark_index], packed_peaks[second][mark_index]
                )
                rows.append(Measurement("replicate_r2", pair, mark, r2))
                rows.append(Measurement("replicate_jaccard", pair, mark, peak_overlap))
            else:
                between_group_r2.append(r2)
                rows.append(Measurement("between_r2", pair, mark, r2))
        if within_group_r2 and between_group_r2:
            separation = float(np.mean(within_group_r2) - np.mean(between_group_r2))
            rows.append(Measurement("separation", "", mark, separation))
        return rows
