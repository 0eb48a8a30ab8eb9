"""Simulated inputs with their ground truth, for demos, tests and benchmarks."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tagclear.core.genome import Genome, Intervals
from tagclear.core.marks import MARKS_WITH_MODELS
from tagclear.core.model import HUMAN_GENOME_SIZE
from tagclear.core.reads import Reads
from tagclear.core.regions import Regions
from tagclear.io.tables.matrices import read_matrix
from tagclear.io.tables.matrix_writer import write_matrix
from tagclear.io.tables.regions import write_bed
from tagclear.methods.simulation.cells import (
    CellPopulation,
    draw_cell_fragments,
    make_barcodes,
    make_population,
)
from tagclear.methods.simulation.confounders import MARKS, make_epigenome
from tagclear.methods.simulation.landscape import (
    ACTIVE_PROMOTER,
    PROMOTER_TYPES,
    SITE_TYPE_NAMES,
    SMALL_GENOME,
    Landscape,
    make_landscape,
)
from tagclear.methods.simulation.libraries import FragmentSources, draw_fragments, make_library_sources
from tagclear.methods.simulation.marks import draw_observed_matrix, draw_true_matrices, make_mark_names
from tagclear.methods.simulation.scenarios import (
    SCENARIOS,
    FragmentCounts,
    SimulatedLibraries,
    simulate_scenario,
    simulate_standard_scenario,
)
from tagclear.options import defaults
from tagclear.options.declaration import expand_options
from tagclear.options.simulate import SimulateBulkOptions, SimulateCellsOptions, SimulateMarksOptions
from tagclear.preprocessing.genomes import load_genome
from tagclear.runtime.errors import TagclearError, require_choice, require_count
from tagclear.runtime.messages import ParameterName
from tagclear.runtime.result import Result

# Default library sizes on a human genome. Other genomes get the same density.
HUMAN_CUTTAG_FRAGMENTS = 10_000_000
HUMAN_ATAC_FRAGMENTS = 50_000_000

GENE_LENGTH = 1_500  # bp
MEAN_ACTIVE_TPM = 20  # an active promoter's expression is this value times its relative accessibility

# The rows of a simulated matrix are consecutive regions on numbered chromosomes.
MATRIX_REGION_SIZE = 200  # bp
MATRIX_REGIONS_PER_CHROMOSOME = 1_000_000

_SCENARIO_STREAM = 1  # separates the libraries' random stream from the epigenome's


@dataclass(repr=False)
class Simulation(Result):
    """Simulated DataFrames, indexed by name: `simulation["cuttag"]` is saved as cuttag.bed.gz.

    Attributes
    ----------
    tables : dict
        Each DataFrame, keyed by its file name without extensions.
    summary : dict
        The settings.
    """

    tables_by_file: dict[str, Any]
    summary: dict[str, Any]

    @property
    def tables(self) -> dict[str, Any]:
        return {file_name.split(".")[0]: table for file_name, table in self.tables_by_file.items()}

    def __getitem__(self, name: str) -> Any:
        return self.tables[name]

    def __repr__(self) -> str:
        return f"<Simulation: {', '.join(self.tables)}>"

    def list_files(self) -> list[str]:
        return list(self.tables_by_file)

    def write_files(self, directory: Path) -> None:
        for file_name, table in self.tables_by_file.items():
            path = directory / file_name
            path.parent.mkdir(exist_ok=True)
            if not file_name.endswith(".tsv"):
                write_bed(path, table)
            elif table.index.name == "region":
                write_matrix(path, read_matrix(table, file_name))
            else:
                table.to_csv(path, sep="\t", index=False)


def make_fragment_frame(
    genome: Genome, chromosomes: Iterable[Reads], barcodes: list[str] | None = None
) -> Any:
    """Return a DataFrame of the fragments in `chromosomes`, which has one item per chromosome of `genome`.

    The columns are chrom, start and end. With `barcodes`, the barcode and count of a fragments file follow.
    """
    reads_by_chrom = list(chromosomes)
    fragment_counts = [len(reads.start) for reads in reads_by_chrom]
    chrom = np.repeat(np.arange(len(reads_by_chrom), dtype=np.int32), fragment_counts)
    start = np.concatenate([reads.start for reads in reads_by_chrom])
    end = np.concatenate([reads.end for reads in reads_by_chrom])
    frame = Regions(genome.names, Intervals(chrom, start, end)).to_frame()
    if barcodes is not None:
        cell_indices = np.concatenate([reads.cell for reads in reads_by_chrom])
        frame["barcode"] = pd.Categorical.from_codes(cell_indices, pd.Index(barcodes))
        frame["count"] = np.int8(1)
    return frame


def make_truth_tables(landscape: Landscape) -> dict[str, Any]:
    """Return the genes, expression, chromosome sizes and sites of `landscape`, as DataFrames by file name."""
    chrom_names = landscape.genome.names
    is_promoter = np.isin(landscape.site_type, PROMOTER_TYPES)
    promoters = landscape.sites[is_promoter]
    gene_bodies = Intervals(promoters.chrom, promoters.start, promoters.start + GENE_LENGTH)
    gene_names = [f"gene{index + 1}" for index in range(len(promoters))]
    site_tpm = MEAN_ACTIVE_TPM * landscape.accessibility * (landscape.site_type == ACTIVE_PROMOTER)
    return {
        "genes.bed": Regions(chrom_names, gene_bodies).to_frame(name=gene_names, score=0, strand="+"),
        "expression.tsv": pd.DataFrame({"gene": gene_names, "tpm": site_tpm[is_promoter].round(2)}),
        "genome.sizes": pd.DataFrame({"chrom": chrom_names, "size": landscape.genome.sizes}),
        "sites.bed": Regions(chrom_names, landscape.sites).to_frame(
            name=np.array(SITE_TYPE_NAMES)[landscape.site_type]
        ),
    }


def resolve_fragment_count(
    fragment_count: int | None, human_fragment_count: int, genome: Genome, option_name: str
) -> int:
    """Return `fragment_count`, validated as the option `option_name`.

    If it is None, return the count that has the same density on `genome` as `human_fragment_count` on a human
    genome.
    """
    if fragment_count is None:
        return max(round(human_fragment_count * int(genome.sizes.sum()) / HUMAN_GENOME_SIZE), 1)
    return require_count(option_name, fragment_count)


@expand_options(SimulateBulkOptions)
def simulate_bulk(options: SimulateBulkOptions) -> Simulation:
    """Simulate a CUT&Tag library with open-chromatin bias, its controls, and the ground truth.

    The epigenome depends on `seed` but not on `mark`. It has bivalent promoters, locally variable signal,
    copy-number changes, unmappable gaps and near-duplicate fragments.

    Returns
    -------
    Simulation
        The tables `cuttag`, `atac`, `igg`, `bias` (the fragments of `cuttag` that are due to bias), `marked`
        (the true domains or peaks), `open_marked` and `bias_only` (accessible sites with and without the
        mark), `sites`, `genes`, `expression` and `genome`.

    Examples
    --------
    >>> len(tagclear.simulate_bulk(cuttag_fragments=500, atac_fragments=900, quiet=True)["cuttag"])
    500
    """
    run = options.start_run("simulate")
    scenario = require_choice("scenario", options.scenario, defaults.SCENARIOS)
    if not 0 <= options.bias < np.inf:
        raise TagclearError(t"{ParameterName('bias')} must be at least 0; got {options.bias!r}")
    mark = require_choice("mark", options.mark, MARKS)
    seed = require_count("seed", options.seed, 0)
    genome = load_genome(options.genome) or SMALL_GENOME
    epigenome = make_epigenome(genome, np.random.default_rng(seed))
    counts = _resolve_bulk_fragment_counts(options, genome)
    with run.reporter.track_step("Simulating"):
        if scenario == defaults.SCENARIO:
            libraries = simulate_standard_scenario(epigenome, mark, options.bias, counts, seed)
        else:
            rng = np.random.default_rng([seed, _SCENARIO_STREAM])
            libraries = simulate_scenario(SCENARIOS[scenario], epigenome, mark, options.bias, counts, rng)
        tables = _make_library_tables(libraries, genome) | make_truth_tables(epigenome.landscape)
        return run.save_result(Simulation(tables, run.make_summary(simulated=True)))


def _resolve_bulk_fragment_counts(options: SimulateBulkOptions, genome: Genome) -> FragmentCounts:
    """Return the library sizes for `options`. IgG has half as many fragments as CUT&Tag, rounded up."""
    cuttag_count = resolve_fragment_count(
        options.cuttag_fragments, HUMAN_CUTTAG_FRAGMENTS, genome, "cuttag_fragments"
    )
    atac_count = resolve_fragment_count(
        options.atac_fragments, HUMAN_ATAC_FRAGMENTS, genome, "atac_fragments"
    )
    return FragmentCounts(cuttag=cuttag_count, atac=atac_count, igg=(cuttag_count + 1) // 2)


def _make_library_tables(libraries: SimulatedLibraries, genome: Genome) -> dict[str, Any]:
    """Return the fragments and ground-truth regions of `libraries`, as DataFrames by file name."""
    return {
        "cuttag.bed.gz": make_fragment_frame(genome, libraries.cuttag),
        "atac.bed.gz": make_fragment_frame(genome, libraries.atac),
        "igg.bed.gz": make_fragment_frame(genome, libraries.igg),
        "bias.bed.gz": make_fragment_frame(genome, libraries.bias),
        "marked.bed": Regions(genome.names, libraries.marked_regions).to_frame(),
        "bias_only.bed": Regions(genome.names, libraries.unmarked_sites).to_frame(),
        "open_marked.bed": Regions(genome.names, libraries.marked_sites).to_frame(),
    }


@expand_options(SimulateCellsOptions)
def simulate_cells(options: SimulateCellsOptions) -> Simulation:
    """Simulate single-cell CUT&Tag of related cell types, and their pooled ATAC. The last type is rare.

    Returns
    -------
    Simulation
        The tables `fragments`, `atac`, `labels` (barcode, cell_type, bias_share), `sites` and `genome`.

    Examples
    --------
    >>> len(tagclear.simulate_cells(cells=20, atac_fragments=900, quiet=True)["labels"])
    20
    """
    run = options.start_run("simulate")
    mark = require_choice("mark", options.mark, MARKS_WITH_MODELS)
    rng = np.random.default_rng(require_count("seed", options.seed, 0))
    if not 0 <= options.bias < 1:
        raise TagclearError(
            t"{ParameterName('bias')} is a fraction of the fragments, so it must be at least 0 and less than "
            t"1; got {options.bias!r}"
        )
    genome = load_genome(options.genome) or SMALL_GENOME
    landscape = make_landscape(genome, rng)
    cell_count = require_count("cells", options.cells)
    type_count = require_count("cell_types", options.cell_types)
    mean_depth = require_count("fragments_per_cell", options.fragments_per_cell)
    population = make_population(landscape, cell_count, type_count, mean_depth, options.bias, rng)
    barcodes = make_barcodes(cell_count, rng)
    atac_sources = _pool_atac_sources(population)
    atac_count = resolve_fragment_count(
        options.atac_fragments, HUMAN_ATAC_FRAGMENTS, genome, "atac_fragments"
    )
    with run.reporter.track_step("Simulating"):
        tables = {
            "fragments.tsv.gz": make_fragment_frame(
                genome, draw_cell_fragments(population, mark, rng), barcodes
            ),
            "atac.bed.gz": make_fragment_frame(
                genome, draw_fragments(atac_sources, genome, atac_count, rng, is_atac=True)
            ),
            "labels.tsv": _make_label_table(population, barcodes),
        }
        return run.save_result(
            Simulation(tables | make_truth_tables(landscape), run.make_summary(simulated=True))
        )


def _pool_atac_sources(population: CellPopulation) -> FragmentSources:
    """Return the ATAC sources of all cell types in `population`, weighted by their cell counts."""
    cell_counts = np.bincount(population.cell_type, minlength=len(population.landscapes))
    weighted_sources = (
        make_library_sources(landscape, "ATAC").scale_area(int(cell_count))
        for landscape, cell_count in zip(population.landscapes, cell_counts, strict=True)
    )
    return reduce(operator.add, weighted_sources)


def _make_label_table(population: CellPopulation, barcodes: list[str]) -> pd.DataFrame:
    """Return the barcode, type and expected bias fraction of each cell in `population`."""
    type_names = [f"type{index + 1}" for index in population.cell_type]
    bias_fraction = population.bias_fraction.round(3)
    return pd.DataFrame({"barcode": barcodes, "cell_type": type_names, "bias_share": bias_fraction})


@expand_options(SimulateMarksOptions)
def simulate_marks(options: SimulateMarksOptions) -> Simulation:
    """Simulate region × mark matrices whose samples differ in depth, signal-to-noise ratio and nonlinearity.

    Returns
    -------
    Simulation
        The tables `type1_rep1`, `type1_rep2`, ..., and the undistorted `truth/type1`, ...

    Examples
    --------
    >>> tagclear.simulate_marks(100, marks=3, quiet=True)["type1_rep1"].shape
    (100, 3)
    """
    run = options.start_run("simulate")
    region_count = require_count("regions", options.regions)
    rng = np.random.default_rng(require_count("seed", options.seed, 0))
    mark_names = make_mark_names(require_count("marks", options.marks))
    type_count = require_count("cell_types", options.cell_types)
    replicate_count = require_count("replicates", options.replicates)
    index = _make_region_index(region_count)
    tables = {}
    with run.reporter.track_step("Simulating"):
        true_matrices = draw_true_matrices(region_count, len(mark_names), type_count, rng)
        for type_number, true_matrix in enumerate(true_matrices, 1):
            tables[f"truth/type{type_number}.tsv"] = pd.DataFrame(true_matrix.T, index, mark_names)
            for replicate in range(1, replicate_count + 1):
                observed = draw_observed_matrix(true_matrix, rng)
                tables[f"type{type_number}_rep{replicate}.tsv"] = pd.DataFrame(observed.T, index, mark_names)
        return run.save_result(Simulation(tables, run.make_summary(simulated=True)))


def _make_region_index(region_count: int) -> pd.Index:
    """Return the identifiers, such as "chr1:0-200", of `region_count` consecutive regions."""
    chrom, bin_index = np.divmod(np.arange(region_count), MATRIX_REGIONS_PER_CHROMOSOME)
    chrom_names = [f"chr{index + 1}" for index in range(chrom[-1] + 1)]
    start = bin_index * MATRIX_REGION_SIZE
    regions = Regions(chrom_names, Intervals(chrom, start, start + MATRIX_REGION_SIZE))
    return pd.Index(regions.format_ids().to_pandas(), name="region")
