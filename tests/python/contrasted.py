"""Simulates a comparison of two conditions, and evaluates differential calls against its ground truth.

The benchmarks also use this module.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.genome import Genome, Intervals
from tagclear.core.regions import Regions
from tagclear.methods.simulation import confounders
from tagclear.methods.simulation.confounders import Epigenome
from tagclear.methods.simulation.landscape import BIVALENT_PROMOTER, SILENT_PROMOTER, draw_lognormal_factors
from tagclear.methods.simulation.libraries import FragmentSources, make_uniform_background
from tagclear.workflows.simulate.api import make_fragment_frame

SPIKE_IN_CONTIG = "Ecoli"
SPIKE_IN_GENOME = Genome({SPIKE_IN_CONTIG: 4_600_000})
SPIKE_IN_ABUNDANCE = 0.001  # the spike-in's total weight, per bp of the host genome
SPIKE_IN_TARGET_COUNT = 10_000  # the numerator of the sheet's scale factors
SPIKE_IN_LOG_SD = 0.1  # of the amount added to a library

# Depths are in millions of fragments on a human genome, and are scaled to the simulated genome's size.
HUMAN_GENOME_MB = 3100
ATAC_DEPTH_MILLIONS = 40

# The variation between replicates.
EFFICIENCY_LOG_SD = 0.25  # of the antibody
REGION_LOG_SD = 0.15  # of each planted region's signal
BIAS_FACTOR_RANGE = (0.7, 1.3)

FOLD_CHANGES = [3.0, 4.0]  # of a planted region that changes, in either direction
CALL_FDR = 0.05
# The fractions of the planted regions that decrease and that increase.
SCENARIOS = {"balanced": (0.1, 0.1), "global loss": (0.7, 0), "no change": (0, 0)}
SHEET_COLUMNS = ["sample", "mark", "condition", "reads", "atac", "scale_factor"]


class SimulatedStudy(NamedTuple):
    """The sample sheet, the planted regions with their `fold`, and the sites of accessibility-only change."""

    sheet: pd.DataFrame
    truth: pd.DataFrame
    accessibility_changes: pd.DataFrame


class SimulatedCondition(NamedTuple):
    """One condition. `duplicate_ratio` is the number of PCR duplicates per distinct fragment."""

    name: str
    epigenome: Epigenome
    fold_changes: np.ndarray | int
    bias: float
    duplicate_ratio: float


def write_simulated_study(
    directory: Path,
    mark: str,
    scenario: str,
    seed: int,
    genome_size: int = 100_000_000,
    replicate_count: int = 3,
    depth_range_millions: tuple[float, float] = (6, 14),
) -> SimulatedStudy:
    """Write the libraries of a control and a treated condition into `directory`, and return the study.

    In the treated cells, accessibility increases fourfold at 10% of the sites and decreases fourfold at
    another 10%. Treated libraries have about three times the bias, and more PCR duplicates. The spike-in is
    subject to the same antibody efficiency as the mark.
    """
    rng = np.random.default_rng(seed)
    genome = Genome({"chr1": genome_size * 3 // 5, "chr2": genome_size * 2 // 5})
    control = confounders.make_epigenome(genome, rng)
    landscape = control.landscape
    planted_regions, _ = control.compute_region_signal(mark)
    accessibility_folds = rng.choice([1, 4, 1 / 4], len(landscape.site_type), p=[0.8, 0.1, 0.1])
    treated = replace(
        control, landscape=replace(landscape, accessibility=landscape.accessibility * accessibility_folds)
    )
    fold_changes = _draw_fold_changes(len(planted_regions), scenario, rng)
    signal = control.make_signal_sources(mark)
    region_indices = _find_containing_regions(signal, planted_regions)

    def draw_library(condition: SimulatedCondition) -> pd.DataFrame:
        efficiency = rng.lognormal(0, EFFICIENCY_LOG_SD)
        depth = rng.uniform(*depth_range_millions) * genome_size / HUMAN_GENOME_MB
        region_factors = condition.fold_changes * draw_lognormal_factors(
            rng, len(planted_regions), REGION_LOG_SD
        )
        mark_sources = signal.scale_area(efficiency * region_factors[region_indices])
        bias_sources = condition.epigenome.draw_bias_sources(
            mark, condition.bias * rng.uniform(*BIAS_FACTOR_RANGE), rng
        )
        sources = condition.epigenome.make_background_sources(mark) + mark_sources + bias_sources
        spike_in_error = rng.lognormal(0, SPIKE_IN_LOG_SD)
        spike_in_mean = (
            depth * SPIKE_IN_ABUNDANCE * genome_size * efficiency * spike_in_error / sources.area.sum()
        )
        host_fragments = _draw_fragments(sources, genome, depth, rng)
        spike_in_sources = make_uniform_background(SPIKE_IN_GENOME, "IgG")
        spike_in_fragments = _draw_fragments(
            spike_in_sources, SPIKE_IN_GENOME, rng.poisson(spike_in_mean), rng
        )
        fragments = pd.concat([host_fragments, spike_in_fragments])
        duplicates = fragments.sample(frac=condition.duplicate_ratio, replace=True, random_state=rng)
        return pd.concat([fragments, duplicates])

    conditions = (
        SimulatedCondition("control", control, fold_changes=1, bias=2.5, duplicate_ratio=0.1),
        SimulatedCondition("treated", treated, fold_changes, bias=8, duplicate_ratio=0.6),
    )
    directory.mkdir(parents=True, exist_ok=True)
    atac_depth = ATAC_DEPTH_MILLIONS * genome_size / HUMAN_GENOME_MB
    sheet_rows = []
    for condition in conditions:
        atac_fragments = _draw_fragments(
            condition.epigenome.make_atac_sources(), genome, atac_depth, rng, is_atac=True
        )
        atac_path = _write_bed(directory / f"{condition.name}.ATAC.bed", atac_fragments)
        for replicate in range(1, replicate_count + 1):
            sample = f"{condition.name}_{replicate}"
            fragments = draw_library(condition)
            reads_path = _write_bed(directory / f"{sample}.bed", fragments)
            scale_factor = SPIKE_IN_TARGET_COUNT / (fragments.chrom == SPIKE_IN_CONTIG).sum()
            sheet_rows.append((sample, mark, condition.name, reads_path, atac_path, scale_factor))

    is_bivalent = landscape.make_site_intervals(landscape.site_type == BIVALENT_PROMOTER).flag_overlaps(
        planted_regions
    )
    is_observable = control.find_marked_regions(mark).flag_overlaps(
        planted_regions
    )  # False if entirely within a gap
    truth = Regions(genome.names, planted_regions).to_frame(fold=fold_changes, bivalent=is_bivalent)
    changed_sites = landscape.make_site_intervals(
        (accessibility_folds != 1) & (landscape.site_type != SILENT_PROMOTER)
    )
    has_mark_change = planted_regions[fold_changes != 1].flag_overlaps(changed_sites)
    return SimulatedStudy(
        sheet=pd.DataFrame(sheet_rows, columns=SHEET_COLUMNS),
        truth=truth[is_observable],
        accessibility_changes=Regions(genome.names, changed_sites[~has_mark_change]).to_frame(),
    )


def _draw_fold_changes(region_count: int, scenario: str, rng: np.random.Generator) -> np.ndarray:
    """Return each region's fold change in the treated condition, which is 1 for an unchanged region."""
    down_fraction, up_fraction = SCENARIOS[scenario]
    probabilities = [down_fraction, up_fraction, 1 - down_fraction - up_fraction]
    magnitudes = rng.choice(FOLD_CHANGES, region_count)
    directions = rng.choice([-1, 1, 0], region_count, p=probabilities)
    return magnitudes**directions


def _find_containing_regions(sources: FragmentSources, regions: Intervals) -> np.ndarray:
    """Return the index of the last of `regions` that starts at or before each center of `sources`."""
    region_keys = _encode_start_keys(regions)
    order = np.argsort(region_keys)
    return order[np.searchsorted(region_keys[order], _encode_start_keys(sources.get_centres()), "right") - 1]


def _encode_start_keys(intervals: Intervals) -> np.ndarray:
    """Return integers that sort `intervals` by chromosome and then by start."""
    return intervals.chrom.astype(np.int64) << 32 | intervals.start


def _draw_fragments(
    sources: FragmentSources, genome: Genome, count: float, rng: np.random.Generator, is_atac: bool = False
) -> pd.DataFrame:
    """Return a table of about `count` fragments drawn from `sources`."""
    return make_fragment_frame(
        genome, confounders.draw_fragments_with_near_duplicates(sources, genome, round(count), rng, is_atac)
    )


def _write_bed(path: Path, fragments: pd.DataFrame) -> str:
    """Write the first three columns of `fragments` to `path`, and return the path as a string."""
    fragments.iloc[:, :3].to_csv(path, sep="\t", header=False, index=False)
    return str(path)


def write_libraries_from_counts(directory: Path, regions: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """Write one library per column of `counts` (region, sample), and return a sheet without accessibility.

    A library's distinct fragments in each of `regions` add up to that region's count.
    """
    min_half_length = 30
    ends_per_start = 20
    sheet_rows = []
    for sample, sample_counts in counts.items():
        fragments = regions.loc[regions.index.repeat(sample_counts)]
        midpoints = (fragments.start + fragments.end) // 2
        # The fragments of a region differ in their ends, so that none is removed as a duplicate.
        fragment_indices = fragments.groupby(level=0).cumcount()
        half_lengths = min_half_length + fragment_indices // ends_per_start
        fragments = fragments.assign(
            start=midpoints - half_lengths, end=midpoints + half_lengths + fragment_indices % ends_per_start
        )
        path = directory / f"{sample}.bed"
        fragments.to_csv(path, sep="\t", header=False, index=False)
        sheet_rows.append((sample, "ER", path))
    return pd.DataFrame(sheet_rows, columns=["sample", "mark", "reads"]).assign(format="fragments")


def _find_overlaps(queries: pd.DataFrame, targets: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows of `queries` that overlap any row of `targets`."""
    has_overlap = np.zeros(len(queries), bool)
    for chrom, chrom_targets in targets.groupby("chrom", observed=True):
        is_on_chrom = (queries.chrom == chrom).to_numpy()
        started_count = np.searchsorted(np.sort(chrom_targets.start), queries.end[is_on_chrom])
        ended_count = np.searchsorted(np.sort(chrom_targets.end), queries.start[is_on_chrom], "right")
        has_overlap[is_on_chrom] = started_count > ended_count
    return has_overlap


def evaluate_calls(
    changes: pd.DataFrame, truth: pd.DataFrame, accessibility_changes: pd.DataFrame
) -> dict[str, float]:
    """Return the accuracy of the significant rows of `changes`, under the benchmarks' column names.

    A call matches a planted region if they overlap and change in the same direction. "false" is the false
    discovery proportion, and "found" is the recall.
    """
    calls = changes[changes.fdr <= CALL_FDR]
    true_call_count = 0
    planted_by_direction = []
    for sign in (1, -1):
        direction_calls = calls[sign * calls.log2_fold_change > 0]
        planted = truth[sign * np.log(truth.fold) > 0]
        true_call_count += _find_overlaps(direction_calls, planted).sum()
        planted_by_direction.append(planted.assign(is_detected=_find_overlaps(planted, direction_calls)))
    planted_changes = pd.concat(planted_by_direction)
    return {
        "calls": len(calls),
        "false": 1 - true_call_count / len(calls) if len(calls) else 0.0,
        "found": planted_changes.is_detected.mean(),
        "bivalent found": planted_changes.is_detected[planted_changes.bivalent].mean(),
        "accessibility-only called": _find_overlaps(accessibility_changes, calls).mean(),
    }
