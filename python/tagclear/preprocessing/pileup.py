"""Accumulates a library's reads into bins in one pass over the genome, and scales the sums by its depth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tagclear.core.genome import BIN_SIZE
from tagclear.core.model import MIN_RECOMMENDED_ATAC_DEPTH, Model, compute_genome_size_ratio
from tagclear.core.reads import READ_LENGTH, Reads, Signal
from tagclear.methods.patty.pileup import WindowWeights, compute_bin_coverage, compute_window_sums
from tagclear.methods.peaks.molecules import Molecules, compute_read_keys
from tagclear.options import defaults
from tagclear.preprocessing.reads.filtering import Observer, ReadSet, ScanStatistics
from tagclear.preprocessing.reads.spool import Spool
from tagclear.preprocessing.windows import StoredRows
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import ParameterName
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run

CHANNEL_LABELS = {"cuttag": "CUT&Tag", "atac": "ATAC", "igg": "IgG", "openness": "Openness"}


@dataclass(frozen=True)
class Pileup:
    """One library's reads on the grid. Each array has one value per bin.

    `terms` holds the library's contribution to the logit of each model that is linear in it. `stored_rows`
    holds its rows if a model is not linear in it, and `molecules` is the input for peak calling.
    """

    summary: dict[str, Any]
    counts: np.ndarray
    rpm: np.ndarray  # empty unless requested
    terms: list[np.ndarray]
    stored_rows: StoredRows | None = None
    molecules: Molecules | None = None

    @property
    def is_reads(self) -> bool:
        """Whether the input was reads, rather than a coverage track."""
        return not any(file["format"] in defaults.TRACK_FORMATS for file in self.summary["files"])


@dataclass(frozen=True)
class DepthScale:
    """The `depth` that converts a library's coverage to RPM, and the `span` of its reads in bp."""

    depth: float
    span: int | None  # None if the user specified the depth, which disables rescaling

    @classmethod
    def from_depth(cls, depth: float, span: int, depth_override: float | None) -> DepthScale:
        """Return the scale for the observed `depth` and `span`, or for `depth_override` if it is set."""
        return cls(depth_override, None) if depth_override else cls(depth, span)

    def compute_genome_ratio(self, model: Model) -> float:
        """Return the factor that adjusts RPM for a span that differs from the genome size of `model`."""
        return 1.0 if self.span is None else compute_genome_size_ratio(self.span, model.genome_size)

    def compute_feature_factor(self, model: Model) -> float:
        """Return the factor that converts coverage to the scale on which `model` was trained."""
        return 1e6 / self.depth * self.compute_genome_ratio(model)


class _BinAccumulator:
    """The unscaled per-bin arrays of one library. Threads may add different chromosomes concurrently."""

    def __init__(
        self, reads: ReadSet, weights: list[WindowWeights], has_coverage: bool, has_molecules: bool
    ) -> None:
        self._label = reads.label
        self._grid = reads.genome.make_grid()
        self._weights = weights
        self._has_coverage = has_coverage
        self._has_molecules = has_molecules
        bin_count = len(self._grid)
        self.counts = np.zeros(bin_count, np.float32)
        self.terms = [np.zeros(bin_count, np.float32) for _ in weights]
        self.mean_coverage = np.zeros(bin_count if has_coverage else 0, np.float32)
        self._molecule_counts = np.zeros(bin_count if has_molecules else 0, np.float32)
        self._keys_by_chrom = [np.empty(0, np.uint16)] * len(self._grid.genome.names)

    def add_chromosome(self, chrom: int, rows: Reads | Signal) -> None:
        """Fill the bins of `chrom` from its `rows`."""
        bins = self._grid.get_chrom_slice(chrom)
        size = int(self._grid.genome.sizes[chrom])
        if isinstance(rows, Signal):
            if (rows.value < 0).any():
                raise TagclearError(f"{self._label} has negative values, so it is not a coverage track")
            # The number of reads that would give the same coverage.
            self.counts[bins] = compute_bin_coverage(rows, size) * (BIN_SIZE / READ_LENGTH)
        elif self._has_molecules:
            self.counts[bins], self._molecule_counts[bins], self._keys_by_chrom[chrom] = Molecules.from_keys(
                compute_read_keys(rows, size), size
            )
        else:
            bin_count = -(-size // BIN_SIZE)
            self.counts[bins] = np.bincount(rows.compute_centres(size) // BIN_SIZE, minlength=bin_count)
        if self._has_coverage:
            self.mean_coverage[bins] = compute_bin_coverage(rows, size)
        for term, weights in zip(self.terms, self._weights, strict=True):
            term[bins] = compute_window_sums(rows, size, weights)

    def collect_molecules(self) -> Molecules | None:
        """Return the molecules of all chromosomes, or None if they were not requested."""
        if not self._has_molecules:
            return None
        return Molecules(self.counts, self._molecule_counts, np.concatenate(self._keys_by_chrom))


def compute_pileup(
    channel: str,
    reads: ReadSet,
    run: Run,
    models: Sequence[Model] = (),
    *,
    depth: float | None = None,
    include_rpm: bool = False,
    include_molecules: bool = False,
    observers: Sequence[Observer] = (),
) -> Pileup:
    """Return the pileup of `reads`, as the input `channel` of `models`.

    For a model that is not linear in `channel`, the rows are stored instead of a term. `depth` overrides the
    read count. `include_rpm` and `include_molecules` request those optional fields. Each of `observers` is
    called with the rows of each chromosome.
    """
    role = CHANNEL_LABELS.get(channel, channel)
    linear_models = [model for model in models if channel in model.weights]
    nonlinear_model = next((model for model in models if channel in model.inputs), None)
    weights = [WindowWeights.from_step_weights(model.weights[channel]) for model in linear_models]
    accumulator = _BinAccumulator(reads, weights, has_coverage=include_rpm, has_molecules=include_molecules)
    spool = Spool()

    def process_chromosome(chrom: int, rows: Reads | Signal) -> None:
        accumulator.add_chromosome(chrom, rows)
        for observer in observers:
            observer(chrom, rows)
        if nonlinear_model:
            spool.put(chrom, rows)

    with run.reporter.track_step(f"Piling up {role}"):
        statistics = reads.scan_chromosomes(process_chromosome, run.threads)
    statistics.report_counts(role, run.reporter)
    if not statistics.depth:
        raise TagclearError(f"{reads.label} has no coverage")

    scale = DepthScale.from_depth(statistics.depth, statistics.span, depth)
    for term, model in zip(accumulator.terms, linear_models, strict=True):
        term *= np.float32(scale.compute_feature_factor(model))
    accumulator.mean_coverage *= np.float32(1e6 / scale.depth)
    primary_model = linear_models[0] if linear_models else nonlinear_model
    size_ratio = scale.compute_genome_ratio(primary_model) if primary_model else 1.0
    pileup = Pileup(
        statistics.make_summary() | {"depth": scale.depth, "genome_ratio": size_ratio},
        accumulator.counts,
        accumulator.mean_coverage,
        accumulator.terms,
        StoredRows(spool, scale.compute_feature_factor(nonlinear_model)) if nonlinear_model else None,
        accumulator.collect_molecules(),
    )
    if primary_model:
        _report_scale(role, statistics, scale, primary_model, pileup.is_reads, run.reporter)
    return pileup


def check_depth(name: str, depth: float | None) -> float | None:
    """Return `depth`, which must be None or a positive, finite number. `name` is its parameter."""
    if depth is not None and not 0 < depth < math.inf:
        raise TagclearError(t"{ParameterName(name)} must be a positive number; got {depth!r}")
    return depth


def _report_scale(
    role: str,
    statistics: ScanStatistics,
    scale: DepthScale,
    model: Model,
    has_reads: bool,
    reporter: Reporter,
) -> None:
    """Report any rescaling for `model`, and warn if an ATAC library is too shallow for it."""
    size_ratio = scale.compute_genome_ratio(model)
    if size_ratio != 1:
        reporter.record_decision(
            f"{role} reads span {statistics.span / 1e6:,.1f} Mb and the model expects "
            f"{model.genome_size / 1e6:,.0f} Mb, so their RPM is rescaled by {size_ratio:.3g} for scoring."
        )
    if not has_reads and scale.span is not None:
        reporter.record_decision(f"{role} is a coverage track: it is scaled to RPM from its total coverage.")
    if has_reads and role == "ATAC" and scale.depth / size_ratio < MIN_RECOMMENDED_ATAC_DEPTH:
        reporter.warn(
            f"the ATAC library is too shallow ({scale.depth:,.0f} fragments; about "
            f"{MIN_RECOMMENDED_ATAC_DEPTH * size_ratio:,.0f} are required): the scores will be "
            f"sensitive to single reads."
        )
