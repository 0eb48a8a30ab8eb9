"""Normalizes the libraries of a study, by the same code as `normalize_marks`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tagclear.core.matrix import Matrix
from tagclear.runtime.run import Run
from tagclear.workflows.normalization.conditions import compute_library_scales
from tagclear.workflows.normalization.design import SampleDesign
from tagclear.workflows.normalization.job import NormalizationJob
from tagclear.workflows.normalization.reference import ReferenceParameters
from tagclear.workflows.normalization.samples import SampleStore
from tagclear.workflows.study.library import StudyLibrary
from tagclear.workflows.study.matrices import RegionSignal


@dataclass(frozen=True)
class NormalizationSettings:
    """The validated normalization options of a study."""

    method: str
    single_reference: bool
    fitting: ReferenceParameters


class EffectiveSize(NamedTuple):
    """The divisor of a library's corrected counts, and the standard error of its condition's log scale."""

    size: float
    standard_error: float


class NormalizedLibraries(NamedTuple):
    """The normalized `rpm` (libraries × regions), each library's size, and entries for summary.json."""

    rpm: np.ndarray
    sizes: list[EffectiveSize]
    summary: dict[str, Any]


class _SampleLayout:
    """Arranges per-library values by sample and mark, and imputes the marks that a sample does not have.

    `indices` maps each (sample, mark) with signal to its index in `libraries`.
    """

    def __init__(self, libraries: list[StudyLibrary], indices: dict[tuple[str, str], int]) -> None:
        self._indices = indices
        self.marks = list(dict.fromkeys(mark for _, mark in indices))
        self.conditions = {sample: libraries[index].condition for (sample, _), index in indices.items()}

    def select_values(self, values: np.ndarray, sample: str) -> dict[str, Any]:
        """Return the row of `values` for each mark of `sample`. Rows that contain NaN are omitted."""
        means = {mark: values[self._find_library_indices(sample, mark)].mean(axis=0) for mark in self.marks}
        return {mark: mean for mark, mean in means.items() if not np.isnan(mean).any()}

    def _find_library_indices(self, sample: str, mark: str) -> list[int]:
        """Return the index of the library of `sample` and `mark`, or the indices to impute it from."""
        if (sample, mark) in self._indices:
            return [self._indices[sample, mark]]
        donors = [name for name in self.conditions if (name, mark) in self._indices]
        replicates = [name for name in donors if self.conditions[name] == self.conditions[sample]]
        return [self._indices[name, mark] for name in replicates or donors]


def normalize_study(
    libraries: list[StudyLibrary],
    depths: list[float],
    region_ids: pa.Array,
    signal: RegionSignal,
    settings: NormalizationSettings,
    run: Run,
) -> NormalizedLibraries:
    """Return the jointly normalized `signal` of `libraries`, whose read counts are `depths`.

    A mark that a sample does not have is imputed as the mean of that mark's libraries in the same condition,
    or else in all conditions. A library with constant signal is returned unchanged, with a warning.
    """
    rpm = signal.corrected.copy()
    sizes = [EffectiveSize(depth, 0.0) for depth in depths]
    indices = _index_libraries_with_signal(libraries, rpm, run)
    if not indices:
        return NormalizedLibraries(rpm, sizes, {})

    layout = _SampleLayout(libraries, indices)
    samples = SampleStore(_make_sample_matrices(layout, signal.corrected, region_ids), run.threads)
    # A spike-in factor multiplies reads, whereas the matrices are in RPM.
    rpm_factors = np.array([library.spike_in_factor or np.nan for library in libraries]) * depths / 1e6
    design = _make_design(samples, layout, rpm_factors, signal.background, settings.single_reference)
    for sample_and_mark, (factor, standard_error) in compute_library_scales(samples, design).items():
        if sample_and_mark in indices:
            index = indices[sample_and_mark]
            sizes[index] = EffectiveSize(depths[index] / factor, standard_error)

    def store_sample(sample: str, matrix: Matrix, threads: int) -> None:
        for mark, values in zip(layout.marks, matrix.values, strict=True):
            if (sample, mark) in indices:
                rpm[indices[sample, mark]] = values

    job = NormalizationJob.from_samples(samples, None, design, settings.fitting, run)
    with run.reporter.track_step("Normalizing") as set_progress:
        result = job.apply_method(settings.method, store_sample, set_progress)
    return NormalizedLibraries(rpm, sizes, result.report_decisions(run.reporter))


def _index_libraries_with_signal(
    libraries: list[StudyLibrary], rpm: np.ndarray, run: Run
) -> dict[tuple[str, str], int]:
    """Return, by sample and mark, the index of each library whose row of `rpm` is not constant."""
    indices = {}
    for index, library in enumerate(libraries):
        if np.ptp(rpm[index]) > 0:
            indices[library.sample, library.mark] = index
        else:
            run.reporter.warn(f"{library.name} has no signal in the regions, and is not normalized.")
    return indices


def _make_sample_matrices(layout: _SampleLayout, rpm: np.ndarray, region_ids: pa.Array) -> dict[str, Matrix]:
    """Return the matrix of each sample, from `rpm` of the shape (libraries, regions)."""
    matrices = {}
    for sample in layout.conditions:
        values = np.array(list(layout.select_values(rpm, sample).values()))
        matrices[sample] = Matrix(sample, {"region": region_ids}, layout.marks, values)
    return matrices


def _make_design(
    samples: SampleStore,
    layout: _SampleLayout,
    rpm_factors: np.ndarray,
    backgrounds: np.ndarray,
    single_reference: bool,
) -> SampleDesign:
    """Return the normalization design. `rpm_factors` (NaN if unknown) and `backgrounds` are per library."""
    groups = layout.conditions if all(layout.conditions.values()) else None
    factors_by_sample = {}
    backgrounds_by_sample = {}
    for sample in layout.conditions:
        factors = layout.select_values(rpm_factors, sample)
        if factors:
            factors_by_sample[sample] = factors
        backgrounds_by_sample[sample] = layout.select_values(backgrounds, sample)
    return SampleDesign.from_samples(
        samples, groups, single_reference, factors_by_sample, backgrounds_by_sample
    )
