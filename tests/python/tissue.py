"""A simulated tissue that is difficult to cluster, with two marks in the same cells. Benchmarks use it too.

Nine cell types derive from three lineages. Two pairs of types are closely related, two types are rare, and
one type lies along a trajectory. Some cells are doublets, which have no type. Two batches differ in bias.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tagclear.core.genome import Genome
from tagclear.core.regions import Regions
from tagclear.methods.simulation import confounders
from tagclear.methods.simulation.cells import make_barcodes, resample_landscape
from tagclear.methods.simulation.landscape import ACTIVE_PROMOTER, BIVALENT_PROMOTER, ENHANCER, INSULATOR
from tagclear.methods.simulation.libraries import draw_fragments, make_uniform_background
from tagclear.preprocessing.genomes import load_genome
from tagclear.workflows.simulate.api import make_fragment_frame


class CellTypeDefinition(NamedTuple):
    """A type that differs from its parent, or from the root, in `changed_fraction` of the genome."""

    parent_index: int | None
    changed_fraction: float
    cell_fraction: float


CELL_TYPES = [
    CellTypeDefinition(None, 0.15, 0.2),
    CellTypeDefinition(0, 0.05, 0.14),
    CellTypeDefinition(0, 0.1, 0.02),
    CellTypeDefinition(None, 0.15, 0.16),
    CellTypeDefinition(3, 0.05, 0.1),
    CellTypeDefinition(3, 0.1, 0.1),
    CellTypeDefinition(None, 0.15, 0.1),
    CellTypeDefinition(6, 0.1, 0.03),
    CellTypeDefinition(6, 0.1, 0.15),
    CellTypeDefinition(8, 0.04, 0),  # the end point of the preceding type's trajectory
]
TRAJECTORY_TYPE = len(CELL_TYPES) - 2
DOUBLET_RATE = 0.05
DOUBLET_LABEL = -1
MEAN_BIAS_BY_BATCH = {"low": 0.15, "high": 0.45}
BIAS_CONCENTRATION = 8  # of the beta distribution of the cells' bias fractions within a batch
# The old kind, the new kind, and the probability of that transition at a site that is selected for change.
SITE_TRANSITIONS = [
    (ENHANCER, INSULATOR, 1),
    (INSULATOR, ENHANCER, 1),
    (BIVALENT_PROMOTER, ACTIVE_PROMOTER, 1),
    (ACTIVE_PROMOTER, BIVALENT_PROMOTER, 0.3),
]
ACCESSIBILITY_FOLD_CHANGES = [4, 1 / 4]
# The ATAC has the coverage of 40 million fragments on the human genome.
ATAC_MILLION_FRAGMENTS = 40
HUMAN_GENOME_MEGABASES = 3100

PAIRED_TAG_FRAGMENT_LENGTH = 200
FLAT_ATAC_FRAGMENT_COUNT = 5_000_000


@dataclass
class Tissue:
    """The simulation. `cells` has the columns type and batch by barcode, and `fragments` is keyed by mark."""

    genome: Genome
    types: list[confounders.Epigenome]
    cells: pd.DataFrame
    fragments: dict[str, pd.DataFrame]
    atac: pd.DataFrame

    def get_marked_regions(self, type_index, mark):
        """Return the regions in which one cell type has `mark`."""
        return Regions(self.genome.names, self.types[type_index].find_marked_regions(mark)).to_frame()

    def get_open_sites(self, type_index, mark, is_marked):
        """Return one cell type's accessible sites that have `mark` if `is_marked`, or else that lack it."""
        return Regions(
            self.genome.names, self.types[type_index].find_accessible_sites(mark, is_marked)
        ).to_frame()


def make_tissue(
    seed, marks=("H3K27me3", "H3K27ac"), cell_count=3000, genome_size=300_000_000, depth_range=(100, 1000)
):
    """Return a tissue on three chromosomes, whose cells' depths are log-uniform in `depth_range`."""
    rng = np.random.default_rng(seed)
    genome = Genome({f"chr{number}": genome_size // 3 for number in (1, 2, 3)})
    epigenomes = _simulate_epigenomes(genome, rng)

    type_fractions = np.array([cell_type.cell_fraction for cell_type in CELL_TYPES])
    types, second_types = rng.choice(len(CELL_TYPES), (2, cell_count), p=type_fractions)
    is_doublet = rng.random(cell_count) < DOUBLET_RATE
    batches = rng.choice(list(MEAN_BIAS_BY_BATCH), cell_count)
    type_weights = _draw_type_weights(types, second_types, is_doublet, rng)
    barcodes = np.array(make_barcodes(cell_count, rng))
    cells = pd.DataFrame({"type": np.where(is_doublet, DOUBLET_LABEL, types), "batch": batches}, barcodes)

    fragments = {}
    for mark in marks:
        depths = np.exp(rng.uniform(*np.log(depth_range), cell_count)).astype(int) + 2
        counts_by_type = rng.multinomial(depths, type_weights)
        table = _simulate_cuttag(genome, epigenomes, mark, counts_by_type, batches, rng)
        fragments[mark] = table.assign(barcode=pd.Categorical.from_codes(table.barcode, barcodes), count=1)

    atac_tables = []
    for epigenome, fraction in zip(epigenomes, type_weights.mean(axis=0), strict=True):
        fragment_count = int(fraction * ATAC_MILLION_FRAGMENTS * genome_size / HUMAN_GENOME_MEGABASES)
        atac_tables.append(
            make_fragment_frame(
                genome, draw_fragments(epigenome.make_atac_sources(), genome, fragment_count, rng, True)
            )
        )
    return Tissue(genome, epigenomes, cells, fragments, pd.concat(atac_tables, ignore_index=True))


def _simulate_epigenomes(genome, rng):
    """Return one epigenome per member of `CELL_TYPES`."""
    root = confounders.make_epigenome(genome, rng)
    epigenomes = []
    for cell_type in CELL_TYPES:
        parent = root if cell_type.parent_index is None else epigenomes[cell_type.parent_index]
        epigenomes.append(_derive_epigenome(parent, rng, cell_type.changed_fraction))
    return epigenomes


def _derive_epigenome(parent, rng, changed_fraction):
    """Return `parent` with some domains, site kinds and accessibilities changed independently."""
    landscape = resample_landscape(parent.landscape, rng, changed_fraction)
    kinds = landscape.site_type.copy()
    site_count = len(kinds)
    is_outside_domains = landscape.segment_state[landscape.site_segment] == 0
    is_selected = is_outside_domains & (rng.random(site_count) < changed_fraction)
    for old_kind, new_kind, probability in SITE_TRANSITIONS:
        kinds[is_selected & (landscape.site_type == old_kind) & (rng.random(site_count) < probability)] = (
            new_kind
        )
    is_rescaled = rng.random(site_count) < changed_fraction
    fold_changes = np.where(is_rescaled, rng.choice(ACCESSIBILITY_FOLD_CHANGES, site_count), 1)
    return replace(
        parent,
        landscape=replace(landscape, site_type=kinds, accessibility=landscape.accessibility * fold_changes),
    )


def _draw_type_weights(types, second_types, is_doublet, rng):
    """Return each cell's mixture weights over `CELL_TYPES`, with the shape (cell, type)."""
    identity = np.eye(len(CELL_TYPES))
    weights = identity[types]
    pseudotimes = rng.random(len(types)) * (types == TRAJECTORY_TYPE)
    weights[:, TRAJECTORY_TYPE:] += pseudotimes[:, None] * [-1, 1]
    weights[is_doublet] = (weights[is_doublet] + identity[second_types[is_doublet]]) / 2
    return weights


def _simulate_cuttag(genome, epigenomes, mark, counts_by_type, batches, rng):
    """Return sorted fragments for `counts_by_type` (cell, type), with the cell's index as the barcode."""
    mean_bias = pd.Series(batches).map(MEAN_BIAS_BY_BATCH).to_numpy()
    bias_fractions = rng.beta(BIAS_CONCENTRATION * mean_bias, BIAS_CONCENTRATION * (1 - mean_bias))
    tables = []
    for epigenome, counts in zip(epigenomes, counts_by_type.T, strict=True):
        bias_counts = rng.binomial(counts, bias_fractions)
        signal_sources = epigenome.make_background_sources(mark) + epigenome.make_signal_sources(mark)
        bias_sources = epigenome.draw_bias_sources(mark, 1, rng)
        for sources, cell_counts in ((signal_sources, counts - bias_counts), (bias_sources, bias_counts)):
            table = make_fragment_frame(genome, draw_fragments(sources, genome, int(cell_counts.sum()), rng))
            cell_indices = np.repeat(np.arange(len(cell_counts)), cell_counts)
            tables.append(table.assign(barcode=rng.permutation(cell_indices)))
    return pd.concat(tables).sort_values(["chrom", "start"], ignore_index=True)


def score_clusters(tissue, clusters):
    """Return the adjusted Rand index without doublets, and each type's highest F1 score with one cluster."""
    from sklearn.metrics import adjusted_rand_score

    types = tissue.cells.type[tissue.cells.type != DOUBLET_LABEL]
    predicted = clusters.astype(str).reindex(types.index).fillna("none")
    contingency = pd.crosstab(types, predicted)
    size_sums = np.add.outer(contingency.sum(axis=1).to_numpy(), contingency.sum().to_numpy())
    f1_scores = 2 * contingency / size_sums
    return adjusted_rand_score(types, predicted), f1_scores.max(axis=1)


def load_paired_tag(directory):
    """Return real Paired-Tag counts as fragments at uniform positions in their bins, and the cells' types."""
    from scipy.io import mmread

    stem = directory / "pairedtag_H3K27ac"
    counts = mmread(f"{stem}.mtx.gz", spmatrix=False)
    cells = pd.read_table(f"{stem}.cells.tsv", dtype=str)
    bins = pd.read_table(f"{stem}.bins.bed.gz", header=None)
    repeats = counts.data.astype(int)
    fragment_bins = bins.iloc[np.repeat(counts.row, repeats)]
    rng = np.random.default_rng(0)
    starts = rng.integers(fragment_bins[1], fragment_bins[2] - PAIRED_TAG_FRAGMENT_LENGTH)
    barcodes = pd.Categorical.from_codes(np.repeat(counts.col, repeats), "cell" + cells.cell)
    fragments = pd.DataFrame(
        {
            "chrom": pd.Categorical(fragment_bins[0]),
            "start": starts,
            "end": starts + PAIRED_TAG_FRAGMENT_LENGTH,
            "barcode": barcodes,
        }
    )
    return fragments, cells.type.set_axis(barcodes.categories)


def make_flat_atac(assembly):
    """Return ATAC fragments that are only background, with no accessible sites."""
    genome = load_genome(assembly)
    rng = np.random.default_rng(0)
    reads = draw_fragments(
        make_uniform_background(genome, "ATAC"), genome, FLAT_ATAC_FRAGMENT_COUNT, rng, True
    )
    return make_fragment_frame(genome, reads)
