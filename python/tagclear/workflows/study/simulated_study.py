"""Simulates the input files of a study with two conditions, and their ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.genome import Genome, Intervals
from tagclear.core.marks import MARKS_WITH_MODELS
from tagclear.core.regions import Regions
from tagclear.methods.simulation.cells import resample_landscape
from tagclear.methods.simulation.confounders import (
    Epigenome,
    draw_fragments_with_near_duplicates,
    make_epigenome,
)
from tagclear.methods.simulation.libraries import FragmentSources, make_uniform_background
from tagclear.workflows.simulate.api import (
    Simulation,
    make_fragment_frame,
    make_truth_tables,
    resolve_fragment_count,
)

DEFAULT_GENOME = Genome({"chr1": 20_000_000, "chr2": 12_000_000, "chr3": 8_000_000})
SPIKE_IN_GENOME = Genome({"Ecoli": 4_600_000})
SPIKE_IN_LEVEL = 0.001  # the spike-in yields as many reads as this signal level over the entire host genome
DEPLETED_MARK = "H3K27me3"

# The differences between the conditions.
CHANGED_DOMAIN_FRACTION = 0.2
ACCESSIBILITY_FOLD_CHANGES = (1, 4, 1 / 4)
ACCESSIBILITY_CHANGE_PROBABILITIES = (0.8, 0.1, 0.1)

# Fragment counts on a human genome. They are scaled to the size of the simulated genome.
ATAC_DEPTH = 40e6
IGG_DEPTH = 5e6
CUTTAG_DEPTH_RANGE = (6e6, 14e6)

# The technical variation between libraries.
IGG_BIAS_STRENGTH = 8
CUTTAG_BIAS_STRENGTH_RANGE = (1, 8)
ANTIBODY_EFFICIENCY_LOG_SD = 0.4


class _SimulatedSheetRow(NamedTuple):
    """A row of the simulated sample sheet. The field names are the column names."""

    sample: str
    mark: str
    condition: str
    replicate: int
    reads: str
    atac: str
    scale_factor: float | None


def simulate_study(
    replicates: int = 2,
    loss: float = 1.0,
    seed: int = 0,
    genome: Genome = DEFAULT_GENOME,
    depleted_fraction: float = 1.0,
    marks: Sequence[str] = MARKS_WITH_MODELS,
) -> Simulation:
    """Return the reads, sample sheet and ground truth of a study of the conditions control and treated.

    Each condition has an IgG library, and ATAC for its first replicate. The conditions differ in their marks
    and in the accessibility of some sites. Libraries differ in depth, bias and antibody efficiency.

    If `loss` is not 1, the treated cells retain 1 / `loss` of their H3K27me3 in the fraction
    `depleted_fraction` of its domains. The H3K27me3 libraries then contain a spike-in, and the sheet has
    their scale factors.
    """
    rng = np.random.default_rng(seed)
    control = make_epigenome(genome, rng)
    files = make_truth_tables(control.landscape)
    treated = _simulate_treatment(control, rng)
    # A separate generator keeps the main random stream independent of the loss.
    is_depleted = (
        np.random.default_rng([seed, 1]).random(len(control.landscape.segment_state)) < depleted_fraction
    )
    depleted_domains = control.landscape.segments[is_depleted]
    if loss != 1:
        files["truth/lost.bed"] = Regions(genome.names, depleted_domains).to_frame()

    simulator = _LibrarySimulator(genome, rng, files)
    rows = []
    for condition, epigenome in (("control", control), ("treated", treated)):
        simulator.add_controls(condition, epigenome)
        for mark in marks:
            files[f"truth/{condition}_{mark}.bed"] = Regions(
                genome.names, epigenome.find_marked_regions(mark)
            ).to_frame()
            has_spike_in = loss != 1 and mark == DEPLETED_MARK
            signal = epigenome.make_signal_sources(mark)
            if has_spike_in and condition == "treated":
                signal = _deplete_signal(signal, depleted_domains, loss)
            for replicate in range(1, replicates + 1):
                sample = f"{condition}_{replicate}"
                reads_file = f"{sample}.{mark}.bed.gz"
                atac_file = f"{condition}.ATAC.bed.gz" if replicate == 1 else ""
                factor = simulator.add_cuttag_library(reads_file, epigenome, mark, signal, has_spike_in)
                row = _SimulatedSheetRow(sample, mark, condition, replicate, reads_file, atac_file, factor)
                rows.append(row)
    files["sheet.tsv"] = pd.DataFrame(rows, columns=list(_SimulatedSheetRow._fields))
    return Simulation(files, {"command": "demo", "simulated": True})


def _simulate_treatment(control: Epigenome, rng: np.random.Generator) -> Epigenome:
    """Return a copy of `control` with changes to some of its domains and to some sites' accessibility."""
    landscape = control.landscape
    changed_landscape = resample_landscape(landscape, rng, resampled_fraction=CHANGED_DOMAIN_FRACTION)
    site_count = len(landscape.site_type)
    fold_changes = rng.choice(ACCESSIBILITY_FOLD_CHANGES, site_count, p=ACCESSIBILITY_CHANGE_PROBABILITIES)
    return replace(
        control, landscape=replace(changed_landscape, accessibility=landscape.accessibility * fold_changes)
    )


def _deplete_signal(signal: FragmentSources, domains: Intervals, fold_loss: float) -> FragmentSources:
    """Return `signal`, divided by `fold_loss` within `domains`."""
    return signal.scale_area(np.where(domains.flag_overlaps(signal.get_centres()), 1 / fold_loss, 1))


@dataclass(frozen=True)
class _LibrarySimulator:
    """Draws the fragments of libraries on `genome`, and adds their tables to `files`."""

    genome: Genome
    rng: np.random.Generator
    files: dict[str, Any]

    def add_controls(self, condition: str, epigenome: Epigenome) -> None:
        """Add the ATAC and IgG libraries of `condition`."""
        self._add_library(f"{condition}.ATAC.bed.gz", epigenome.make_atac_sources(), ATAC_DEPTH, is_atac=True)
        igg_sources = epigenome.make_background_sources("IgG") + epigenome.draw_bias_sources(
            "IgG", IGG_BIAS_STRENGTH, self.rng
        )
        self._add_library(f"{condition}.IgG.bed.gz", igg_sources, IGG_DEPTH)

    def add_cuttag_library(
        self, file_name: str, epigenome: Epigenome, mark: str, signal: FragmentSources, has_spike_in: bool
    ) -> float | None:
        """Add a library of `signal` with background and bias. Return its spike-in factor, if it has one."""
        efficiency = 1 if has_spike_in else self.rng.lognormal(0, ANTIBODY_EFFICIENCY_LOG_SD)
        unbiased_sources = epigenome.make_background_sources(mark) + signal.scale_area(efficiency)
        bias_strength = self.rng.uniform(*CUTTAG_BIAS_STRENGTH_RANGE)
        sources = unbiased_sources + epigenome.draw_bias_sources(mark, bias_strength, self.rng)
        fragment_count = self._add_library(file_name, sources, self.rng.uniform(*CUTTAG_DEPTH_RANGE))
        if not has_spike_in:
            return None
        # The amount of spike-in is fixed, so its fraction of the reads falls as the sample's material grows.
        scale_factor = sources.area.sum() / fragment_count
        self._append_spike_in(file_name, scale_factor)
        return scale_factor

    def _add_library(
        self, file_name: str, sources: FragmentSources, human_depth: float, is_atac: bool = False
    ) -> int:
        """Add a library with the density of `human_depth` fragments per human genome. Return its depth."""
        fragment_count = resolve_fragment_count(None, int(human_depth), self.genome, "")
        fragments = draw_fragments_with_near_duplicates(
            sources, self.genome, fragment_count, self.rng, is_atac
        )
        self.files[file_name] = make_fragment_frame(self.genome, fragments)
        return fragment_count

    def _append_spike_in(self, file_name: str, scale_factor: float) -> None:
        """Append spike-in fragments to `file_name`, in inverse proportion to `scale_factor`."""
        fragment_count = self.rng.poisson(SPIKE_IN_LEVEL * self.genome.sizes.sum() / scale_factor)
        sources = make_uniform_background(SPIKE_IN_GENOME, "IgG")
        fragments = draw_fragments_with_near_duplicates(sources, SPIKE_IN_GENOME, fragment_count, self.rng)
        spike_in_table = make_fragment_frame(SPIKE_IN_GENOME, fragments)
        self.files[file_name] = pd.concat([self.files[file_name], spike_in_table], ignore_index=True)
