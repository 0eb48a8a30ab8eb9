"""Cell types that differ in their domains and accessible sites, and single cells drawn from them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tagclear.core.reads import PAIRED, Reads
from tagclear.methods.simulation.landscape import (
    ENHANCER,
    INSULATOR,
    SILENT_PROMOTER,
    Landscape,
    draw_lognormal_factors,
    draw_segment_states,
)
from tagclear.methods.simulation.libraries import (
    draw_fragments,
    make_accessibility_sources,
    make_mark_sources,
    make_uniform_background,
)

RESAMPLED_FRACTION = 0.1  # of the segments, and of the distal sites, in each cell type
RARE_TYPE_FRACTION = 0.03  # of the cells
DEPTH_LOG_SD = 0.6  # of a cell's log-normal fragment count
BIAS_CONCENTRATION = 4  # of the beta distribution of a cell's bias fraction
BARCODE_LENGTH = 16  # bases, as in 10x Genomics libraries


@dataclass(frozen=True)
class CellPopulation:
    """One landscape per cell type, and each cell's type index, fragment count and expected bias fraction."""

    landscapes: list[Landscape]
    cell_type: np.ndarray
    depth: np.ndarray
    bias_fraction: np.ndarray


def resample_landscape(
    landscape: Landscape, rng: np.random.Generator, resampled_fraction: float = RESAMPLED_FRACTION
) -> Landscape:
    """Return a copy of `landscape` with `resampled_fraction` of its segments and distal sites resampled.

    A site whose segment becomes a domain is silenced. A silent site outside any domain becomes accessible.
    """
    segment_count = len(landscape.segment_state)
    resampled_states = draw_segment_states(segment_count, rng)
    states = np.where(
        rng.random(segment_count) < resampled_fraction, resampled_states, landscape.segment_state
    )
    site_states = states[landscape.site_segment]

    site_count = len(landscape.site_type)
    distal_types = rng.choice([ENHANCER, INSULATOR], site_count)
    is_distal = np.isin(landscape.site_type, (ENHANCER, INSULATOR))
    is_resampled = (landscape.site_type == SILENT_PROMOTER) | (
        is_distal & (rng.random(site_count) < resampled_fraction)
    )
    site_types = np.where(is_resampled, distal_types, landscape.site_type)
    site_types = np.where(site_states > 0, SILENT_PROMOTER, site_types)
    # The site types that the confounders add persist as long as their segment keeps its state.
    is_preserved = (landscape.site_type > SILENT_PROMOTER) & (site_states == landscape.site_state)
    return replace(
        landscape, segment_state=states, site_type=np.where(is_preserved, landscape.site_type, site_types)
    )


def make_population(
    landscape: Landscape,
    cell_count: int,
    type_count: int,
    mean_depth: int,
    mean_bias_fraction: float,
    rng: np.random.Generator,
) -> CellPopulation:
    """Return `cell_count` cells of `type_count` types derived from `landscape`. The last type is rare.

    `mean_depth` is in fragments per cell. `mean_bias_fraction` is the mean fraction of a cell's fragments
    that are due to accessibility.
    """
    common_type_fraction = (1 - RARE_TYPE_FRACTION) / max(type_count - 1, 1)
    type_fractions = np.append(np.full(type_count - 1, common_type_fraction), RARE_TYPE_FRACTION)
    depth = np.maximum(mean_depth * draw_lognormal_factors(rng, cell_count, DEPTH_LOG_SD), 1).astype(np.int64)
    bias_fraction = _draw_bias_fractions(mean_bias_fraction, cell_count, rng)
    landscapes = [resample_landscape(landscape, rng) for _ in range(type_count)]
    cell_type = rng.choice(type_count, cell_count, p=type_fractions / type_fractions.sum())
    return CellPopulation(landscapes, cell_type, depth, bias_fraction)


def _draw_bias_fractions(mean: float, cell_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `cell_count` beta variates with the given `mean`, or zeros if `mean` is 0."""
    if not mean:
        return np.zeros(cell_count)
    return rng.beta(mean * BIAS_CONCENTRATION, (1 - mean) * BIAS_CONCENTRATION, cell_count)


def draw_cell_fragments(population: CellPopulation, mark: str, rng: np.random.Generator) -> Iterator[Reads]:
    """Yield each chromosome's fragments of `mark`, sorted by start, with their cell indices."""
    bias_counts = rng.binomial(population.depth, population.bias_fraction)
    signal_counts = population.depth - bias_counts
    streams = []
    for type_index, landscape in enumerate(population.landscapes):
        cell_indices = np.flatnonzero(population.cell_type == type_index).astype(np.int32)
        signal_sources = make_uniform_background(landscape.genome, mark) + make_mark_sources(landscape, mark)
        bias_sources = make_accessibility_sources(landscape, "ATAC")
        for sources, counts in ((signal_sources, signal_counts), (bias_sources, bias_counts)):
            fragment_cells = rng.permutation(np.repeat(cell_indices, counts[cell_indices]))
            chromosomes = draw_fragments(sources, landscape.genome, len(fragment_cells), rng)
            streams.append(_assign_cells(chromosomes, fragment_cells))
    for chromosome_parts in zip(*streams, strict=True):
        start, end, _, cell = map(np.concatenate, zip(*chromosome_parts, strict=True))
        order = np.argsort(start, kind="stable")
        yield Reads(start[order], end[order], np.full(len(order), PAIRED, np.int8), cell[order])


def _assign_cells(chromosomes: Iterator[Reads], fragment_cells: np.ndarray) -> Iterator[Reads]:
    """Yield the reads of `chromosomes`, labelled with consecutive slices of `fragment_cells`."""
    offset = 0
    for reads in chromosomes:
        fragment_count = len(reads.start)
        yield reads._replace(cell=fragment_cells[offset : offset + fragment_count])
        offset += fragment_count


def make_barcodes(count: int, rng: np.random.Generator) -> list[str]:
    """Return `count` distinct random barcodes, with Cell Ranger's suffix "-1"."""
    codes = rng.choice(4**BARCODE_LENGTH, count, replace=False)
    bit_offsets = 2 * np.arange(BARCODE_LENGTH)
    base_indices = (codes[:, None] >> bit_offsets) & 0b11
    sequences = np.array(list("ACGT"))[base_indices]
    return ["".join(bases) + "-1" for bases in sequences]
