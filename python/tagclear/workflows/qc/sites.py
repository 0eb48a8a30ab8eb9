"""Selects the sites around which a library's signal is profiled."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Grid, Intervals
from tagclear.core.model import HUMAN_GENOME_SIZE
from tagclear.core.regions import Regions
from tagclear.io.tables.genes import read_gene_list, read_genes
from tagclear.preprocessing.accessibility import AccessibilitySource
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import OptionName
from tagclear.runtime.progress import Reporter
from tagclear.runtime.sources import Names, Source
from tagclear.workflows.qc.profiles import PROFILE_RADIUS, find_strongest_summits

SUMMITS_PER_HUMAN_GENOME = 4_000  # the number of active genes in the PATTY paper
MIN_SUMMIT_COUNT = 50  # bounds the noise of a small genome's profile
MAX_LISTED_SITES = 20_000  # a longer list of accessible sites is subsampled, to bound time and memory


@dataclass(frozen=True)
class ProfileSites:
    """Sites of 1 bp, and a mask of those on the reverse strand."""

    regions: Regions
    reverse: np.ndarray


class SiteSelection(NamedTuple):
    """Sites on a library's genome. `origin` describes their source, for the sites_from metric."""

    intervals: Intervals
    is_reverse: np.ndarray
    origin: str


def read_sites(sites: Source | None, genes: Names | None, reporter: Reporter) -> ProfileSites | None:
    """Return the TSSs of the annotation `sites`, or None without one. `genes` selects a subset by name."""
    if sites is None:
        if genes is not None:
            raise TagclearError(
                t"{OptionName('genes')} requires {OptionName('sites')}, the annotation in which to look up "
                t"the genes"
            )
        return None
    annotation = read_genes(sites, reporter.warn)
    positions = Intervals(annotation.bodies.intervals.chrom, annotation.tss, annotation.tss + 1)
    is_reverse = annotation.strand < 0
    if genes is not None:
        is_listed = annotation.find_name_indices(read_gene_list(genes, reporter.warn), "the gene list") >= 0
        positions = positions[is_listed]
        is_reverse = is_reverse[is_listed]
    return ProfileSites(Regions(annotation.bodies.contigs, positions, annotation.bodies.label), is_reverse)


def select_profile_sites(
    grid: Grid, accessibility: AccessibilitySource | None, user_sites: ProfileSites | None
) -> SiteSelection:
    """Return the sites to profile, without those whose profile would extend past a chromosome's end."""
    sites, is_reverse, origin = _find_candidate_sites(grid, accessibility, user_sites)
    is_within_chromosome = (
        (sites.chrom >= 0)
        & (sites.start >= PROFILE_RADIUS)
        & (sites.start + PROFILE_RADIUS <= grid.genome.sizes[sites.chrom])
    )
    return SiteSelection(sites[is_within_chromosome], is_reverse[is_within_chromosome], origin)


def _find_candidate_sites(
    grid: Grid, accessibility: AccessibilitySource | None, user_sites: ProfileSites | None
) -> SiteSelection:
    """Return `user_sites`, or else the listed sites of `accessibility`, or else its strongest summits."""
    sites = user_sites
    if sites is None and accessibility and accessibility.listed_sites:
        sites = _sample_midpoints(accessibility.listed_sites)
    if sites is not None:
        return SiteSelection(
            sites.regions.require_genome_intervals(grid.genome), sites.reverse, sites.regions.label
        )
    if accessibility and accessibility.pileup and accessibility.pileup.rpm is not None:
        rpm = accessibility.pileup.rpm
        summits = find_strongest_summits(grid, rpm, _choose_summit_count(rpm, grid.bin_size))
        return SiteSelection(summits, np.zeros(len(summits), bool), "the strongest open sites")
    return SiteSelection(grid.make_bin_intervals(np.zeros(0, int)), np.zeros(0, bool), "none")


def _sample_midpoints(regions: Regions) -> ProfileSites:
    """Return the midpoints of at most `MAX_LISTED_SITES` evenly spaced rows of `regions`."""
    midpoints = (regions.intervals.start + regions.intervals.end) // 2
    stride = 1 + len(midpoints) // MAX_LISTED_SITES
    positions = replace(regions.intervals, start=midpoints, end=midpoints + 1)[::stride]
    return ProfileSites(replace(regions, intervals=positions), np.zeros(len(positions), bool))


def _choose_summit_count(rpm: np.ndarray, bin_size: int) -> int:
    """Return a summit count proportional to the distance from the first to the last nonzero bin of `rpm`."""
    is_covered = rpm != 0
    first_bin = int(is_covered.argmax())
    last_bin = len(is_covered) - 1 - int(is_covered[::-1].argmax())
    covered_length = (last_bin - first_bin) * bin_size
    return max(SUMMITS_PER_HUMAN_GENOME * covered_length // HUMAN_GENOME_SIZE, MIN_SUMMIT_COUNT)
