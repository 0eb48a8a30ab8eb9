"""The joint analysis of a study's corrected libraries: regions, normalized matrices and changes."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from tagclear.core.genome import Genome, Grid, Intervals
from tagclear.core.regions import Regions
from tagclear.core.runs import find_runs
from tagclear.io.store import Store
from tagclear.io.tables.genes import Genes
from tagclear.methods.differential.design import Contrast, find_contrasts, make_design_matrix
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName
from tagclear.runtime.run import Run
from tagclear.workflows.differential.comparison import compare_conditions
from tagclear.workflows.study.analysis_result import AnalysisResult
from tagclear.workflows.study.consensus import find_consensus
from tagclear.workflows.study.counts import count_condition_atac, count_mark, make_sample_table
from tagclear.workflows.study.library import StudyLibrary, get_mark_label, group_by_mark, group_indices
from tagclear.workflows.study.matrices import measure_regions, split_into_windows
from tagclear.workflows.study.normalize import EffectiveSize, NormalizationSettings, normalize_study
from tagclear.workflows.study.tasks.library_task import LibraryTask

MIN_REGION_COUNT = 2  # normalization requires signal that varies between regions


@dataclass(frozen=True)
class AnalysisSettings:
    """The settings of the joint analysis.

    `regions` is None to use the consensus peaks. `covariate_names` are the sheet columns that the
    differential test adjusts for.
    """

    regions: Regions | None
    normalization: NormalizationSettings
    contrasts: list[Contrast]
    covariate_names: list[str]
    genes: Genes | None


def plan_contrasts(libraries: list[StudyLibrary], covariate_names: list[str]) -> list[Contrast]:
    """Return the contrast of each condition against the first, for each mark.

    Raises TagclearError, before any library is processed, if the design cannot be fitted.
    """
    reference_condition, *other_conditions = dict.fromkeys(library.condition for library in libraries)
    sample_tables = {
        get_mark_label(mark, libraries): make_sample_table(mark_libraries)
        for mark, mark_libraries in group_by_mark(libraries).items()
    }
    condition_pairs = [(condition, reference_condition) for condition in other_conditions]
    contrasts = find_contrasts(sample_tables, condition_pairs)
    for label in dict.fromkeys(contrast.label for contrast in contrasts):
        make_design_matrix(sample_tables[label], covariate_names, label)
    return contrasts


def analyse_libraries(
    tasks: list[LibraryTask], genome: Genome, settings: AnalysisSettings, run: Run
) -> AnalysisResult:
    """Return the consensus peaks, normalized signal and differential regions of the finished `tasks`."""
    libraries = [task.library for task in tasks]
    stores = [Store(task.directory) for task in tasks]
    grid = genome.make_grid()
    with run.reporter.track_step("Measuring the regions"):
        consensus_masks = find_consensus(tasks, grid)
        regions = _choose_regions(reduce(np.logical_or, consensus_masks.values()), grid, settings)
        _require_enough_regions(regions)
        intervals = regions.require_genome_intervals(genome)
        peak_masks = [consensus_masks[library.mark] for library in libraries]
        signal = measure_regions(stores, peak_masks, grid, intervals)
    peak_region_masks = {
        mark: _find_peak_regions(mask, grid, intervals) for mark, mask in consensus_masks.items()
    }

    depths = [task.summary["cuttag"]["depth"] for task in tasks]
    normalized = normalize_study(libraries, depths, regions.format_ids(), signal, settings.normalization, run)

    atac_by_condition = count_condition_atac(tasks, grid)
    count_tables = []
    for mark, indices in group_indices(library.mark for library in libraries).items():
        mask = consensus_masks[mark]
        # A mark without peaks is counted in the study's regions.
        mark_regions = _choose_regions(mask, grid, settings) if mask.any() else regions
        mark_tables = count_mark(
            label=get_mark_label(mark, libraries),
            tasks=[tasks[index] for index in indices],
            sizes=[normalized.sizes[index] for index in indices],
            regions=mark_regions,
            are_windows=not settings.regions,
            atac_by_condition=atac_by_condition,
            grid=grid,
        )
        count_tables.append(mark_tables)
    mark_counts = (tables.counts for tables in count_tables)
    changes = compare_conditions(
        mark_counts, settings.contrasts, settings.covariate_names, settings.genes, run
    )

    return AnalysisResult(
        libraries=libraries,
        summaries=[task.summary for task in tasks],
        stores=stores,
        grid=grid,
        consensus_masks=consensus_masks,
        regions=regions,
        peak_region_masks=peak_region_masks,
        signal=signal,
        normalized_rpm=normalized.rpm,
        rpm_scale_factors=_compute_rpm_scale_factors(libraries, depths, normalized.sizes),
        normalization_summary=normalized.summary,
        count_tables=count_tables,
        changes=changes,
    )


def _choose_regions(peak_mask: np.ndarray, grid: Grid, settings: AnalysisSettings) -> Regions:
    """Return the user's regions if there are any, or else the bins of `peak_mask` as windows."""
    return settings.regions or Regions(grid.genome.names, split_into_windows(peak_mask, grid))


def _require_enough_regions(regions: Regions) -> None:
    region_count = len(regions.intervals)
    if region_count < MIN_REGION_COUNT:
        raise TagclearError(
            t"the libraries are corrected, but share too few peaks to normalize on: expected at least "
            t"{MIN_REGION_COUNT} regions, got {region_count}. Specify {OptionName('regions')}"
        )


def _find_peak_regions(peak_mask: np.ndarray, grid: Grid, regions: Intervals) -> np.ndarray:
    """Return the mask of the `regions` that overlap the bins of `peak_mask`, or all True if none does."""
    overlaps_peak = grid.make_run_intervals(*find_runs(peak_mask, grid.offsets)).flag_overlaps(regions)
    return overlaps_peak if overlaps_peak.any() else ~overlaps_peak


def _compute_rpm_scale_factors(
    libraries: list[StudyLibrary], depths: list[float], sizes: list[EffectiveSize]
) -> np.ndarray:
    """Return the factor that puts each library's RPM on the common scale of its mark.

    Within each mark, the factors of the first condition have a mean of 1.
    """
    factors = np.array(depths) / [size.size for size in sizes]
    for indices in group_indices(library.mark for library in libraries).values():
        reference_condition = libraries[indices[0]].condition
        reference_indices = [index for index in indices if libraries[index].condition == reference_condition]
        factors[indices] /= factors[reference_indices].mean()
    return factors
