"""Fragments at accessible sites, generated from pairs of Tn5 insertions on arrays of phased nucleosomes.

The bias model assumes smoothed copies of ATAC's profile. This simulator assumes no profile: each site has a
nucleosome-free region, Tn5 inserts there or in a linker, and a fragment spans two insertions.
"""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.core.reads import Reads
from tagclear.methods.simulation.libraries import make_paired_reads

REPEAT_LENGTH = 185  # bp between consecutive linkers
LINKER_SD = 18.0  # bp, at the first linker; it grows with the square root of the index, as phasing decays
MIN_FRAGMENT_LENGTH = 30  # bp; the minimum distance between two insertions
DINUCLEOSOME_FRACTION = 0.25  # of the fragments that span a nucleosome


class InsertionProfile(NamedTuple):
    """The distribution of Tn5 insertions among and within sites.

    `weights` is proportional to each site's fragment count. The fraction `nucleosome_free_fraction` of the
    fragments lies within the nucleosome-free region. The others start at a linker whose index, counted from
    that region, is the floor of a uniform variate between 0 and the site's `nucleosome_range`.
    """

    weights: np.ndarray
    nucleosome_free_fraction: float
    nucleosome_range: np.ndarray


def draw_site_fragments(
    sites: Intervals,
    free_radius: np.ndarray,
    profile: InsertionProfile,
    genome: Genome,
    fragment_count: int,
    rng: np.random.Generator,
) -> list[Reads]:
    """Return each chromosome's unsorted fragments at `sites`, `fragment_count` in total.

    `free_radius` is the half-width in bp of each site's nucleosome-free region.
    """
    probabilities = profile.weights / (profile.weights.sum() or 1)
    site_index = np.repeat(np.arange(len(sites)), rng.multinomial(fragment_count, probabilities))
    is_nucleosome_free = rng.random(fragment_count) < profile.nucleosome_free_fraction
    inner_linker = np.floor(rng.random(fragment_count) * profile.nucleosome_range[site_index])
    inner_linker[is_nucleosome_free] = 0
    is_dinucleosome = rng.random(fragment_count) < DINUCLEOSOME_FRACTION
    nucleosome_count = np.where(is_nucleosome_free, 0, 1 + is_dinucleosome)
    direction = rng.choice([-1, 1], fragment_count)
    insertions = [
        sites.start[site_index] + direction * _draw_insertion_offsets(linker, free_radius[site_index], rng)
        for linker in (inner_linker, inner_linker + nucleosome_count)
    ]
    chrom = sites.chrom[site_index]
    chrom_sizes = genome.sizes[chrom]
    start = np.clip(np.minimum(*insertions), 0, chrom_sizes - MIN_FRAGMENT_LENGTH).astype(np.int32)
    end = np.clip(np.maximum(*insertions), start + MIN_FRAGMENT_LENGTH, chrom_sizes).astype(np.int32)
    fragments = make_paired_reads(start, end)
    intervals = Intervals(chrom, start, end)
    return [fragments.select_rows(intervals.get_chrom_rows(index)) for index in range(len(genome.names))]


def _draw_insertion_offsets(
    linker_index: np.ndarray, free_radius: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return offsets in bp from the site's centre. A `linker_index` of 0 is the nucleosome-free region."""
    free_region_offsets = rng.uniform(-free_radius, free_radius)
    linker_offsets = rng.normal(free_radius + linker_index * REPEAT_LENGTH, LINKER_SD * np.sqrt(linker_index))
    return np.where(linker_index == 0, free_region_offsets, linker_offsets)
