"""A landscape with the confounders of real libraries, which degrade bias correction and peak calling.

Marks also occur at accessible sites, vary locally, and increase with accessibility. Bias is only partly
predicted by accessibility. All coverage is subject to copy number, regional drift and unmappable gaps, and
some fragments are near-duplicates of others.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Genome, Grid, Intervals, expand_ranges
from tagclear.core.reads import Reads
from tagclear.methods.simulation.landscape import (
    ACCESSIBLE_IN_DOMAIN,
    ACTIVE_PROMOTER,
    BIVALENT_PROMOTER,
    BROAD_MARK_FRACTIONS,
    ENHANCER,
    SILENT_PROMOTER,
    Landscape,
    draw_lognormal_factors,
    get_domain_state,
    make_landscape,
)
from tagclear.methods.simulation.libraries import (
    BACKGROUND_RPM,
    DOMAIN_RPM,
    PEAK_RPM,
    FragmentSources,
    draw_fragments,
    make_accessibility_sources,
    make_gaussian_sources,
    make_paired_reads,
    make_uniform_sources,
    pack_coordinates,
    unpack_fragments,
)

MARKS = ("H3K27me3", "H3K27ac", "H3K9me3", "H3K4me3")

# Regional coverage. The lengths of copy-number segments, drift periods and gaps are means, in tiles.
_TILE_SIZE = 10_000  # bp with a constant coverage factor
_TILE_LOG_SD = 0.1
_COPY_NUMBER_PROBABILITIES = {0.5: 0.15, 1.0: 0.6, 1.5: 0.17, 2.0: 0.06, 3.0: 0.02}
_COPY_NUMBER_TILES = 800
_COPY_NUMBER_LENGTH_LOG_SD = 0.8
_EXTRA_COPY_NUMBER_SEGMENTS = 4  # so that a small genome also has several segments to draw from
_DRIFT_TILES = 15
_DRIFT_LOG_SD = 0.25
_GAP_TILES = 8
_GAP_LENGTH_LOG_SD = 1.0
_GAP_PROBABILITY = 0.02

# Site types are reassigned by comparing one uniform variate per site with these quantiles.
_ACCESSIBLE_IN_DOMAIN_MAX_QUANTILE = 0.25
_POLYCOMB_BIVALENT_MIN_QUANTILE = 0.6
_PROMOTER_BIVALENT_MAX_QUANTILE = 0.07
_ENHANCER_PROMOTER_MAX_QUANTILE = 0.01

# An island is the H3K27me3 region of a bivalent promoter outside any domain.
_MIN_ISLAND_RADIUS = 1_200  # bp
_MAX_ISLAND_RADIUS = 2_000
_ISLAND_STRENGTH = 2  # relative to the mean domain

# Local variation of a mark: each window takes its multiplier from a table, by a hash of its position.
_NOISE_WINDOW_SIZE = 600  # bp
_NOISE_LOG_SD = 0.5
_NOISE_TABLE_SIZE = 1 << 16
_NOISE_CHROMOSOME_STRIDE = 7919  # a prime, which gives each chromosome a different offset in the table
_NOISE_SEED_LIMIT = 1 << 30

# A mark has an additional Gaussian peak at each site that carries it.
_SITE_STRENGTH_LOG_SD = 0.6
_SITE_PEAK_SD = 400.0  # bp
_SITE_PEAK_EQUIVALENT_LENGTH = 700.0  # its area equals that of this many bp at the mark's coverage
_SILENT_PROMOTER_PEAK_FACTOR = 0.6  # for H3K27me3; other broad marks have no peak at silent promoters

# Bias is proportional to a power of accessibility, with log-normal noise per site and per site and library.
_BIAS_EXPONENT = 0.8
_BIAS_SITE_LOG_SD = 0.4
_BIAS_LIBRARY_LOG_SD = 0.3
_BIAS_WIDTH_FACTOR = 1.2  # relative to ATAC's Gaussian profile

# A near-duplicate is a copy of another fragment with one end extended.
_NEAR_DUPLICATE_FRACTION = 0.1
_EXTENSION_LIMIT = 120  # bp, exclusive


class _Subintervals(NamedTuple):
    """The `intervals` that result from splitting regions, and the `region_index` that each came from."""

    intervals: Intervals
    region_index: np.ndarray


class BiasedLibrary(NamedTuple):
    """Each chromosome's `fragments`, and the subset `bias_fragments` that is due to bias."""

    fragments: list[Reads]
    bias_fragments: list[Reads]


@dataclass(frozen=True)
class Epigenome:
    """A landscape with confounders.

    Attributes
    ----------
    coverage_factor : ndarray, shape (tiles,)
        The multiplier of all coverage in each tile. It includes `copy_number`, and is 0 in gaps.
    copy_number : ndarray, shape (tiles,)
        The relative copy number.
    tn5_affinity : ndarray, shape (sites,)
        The multiplier of each site's bias in every CUT&Tag library.
    island_radius : ndarray, shape (sites,)
        The radius in bp of a site's H3K27me3 region, if it is a bivalent promoter outside any domain.
    noise_seed : int
        The seed of the marks' local variation.
    """

    landscape: Landscape
    coverage_factor: np.ndarray
    copy_number: np.ndarray
    tn5_affinity: np.ndarray
    island_radius: np.ndarray
    noise_seed: int

    @cached_property
    def tile_grid(self) -> Grid:
        return self.landscape.genome.make_grid(_TILE_SIZE)

    @property
    def tile_intervals(self) -> Intervals:
        return self.tile_grid.make_bin_intervals(np.arange(len(self.tile_grid)))

    def get_coverage_factor(self, chrom: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the coverage factor of the tile that contains each `position` on `chrom`."""
        tile_index = self.tile_grid.offsets[chrom] + position.astype(np.int64) // _TILE_SIZE
        return self.coverage_factor[tile_index]

    def has_mark(self, mark: str) -> np.ndarray:
        """Return a mask of the sites that carry `mark`, including those in islands."""
        return self.landscape.has_mark(mark) | self._has_island(mark)

    def compute_region_signal(self, mark: str) -> tuple[Intervals, np.ndarray]:
        """Return the regions of `mark`, including those in gaps, and each region's coverage in RPM."""
        landscape = self.landscape
        regions = landscape.find_marked_regions(mark)
        if mark not in BROAD_MARK_FRACTIONS:
            peak_rpm = PEAK_RPM[mark][landscape.site_type] * landscape.site_strength
            return regions, peak_rpm[landscape.has_mark(mark)]
        has_island = self._has_island(mark)
        islands = landscape.make_site_intervals(has_island, self.island_radius[has_island])
        island_strengths = _ISLAND_STRENGTH * landscape.site_strength[has_island]
        region_strengths = np.concatenate([landscape.get_domain_strengths(mark), island_strengths])
        return Intervals.from_parts([regions, islands]), DOMAIN_RPM[mark] * region_strengths

    def find_marked_regions(self, mark: str) -> Intervals:
        """Return the merged regions of `mark`, excluding gaps, which have no coverage."""
        regions, _ = self.compute_region_signal(mark)
        intervals = _split_regions(regions, _TILE_SIZE).intervals
        is_mappable = self.get_coverage_factor(intervals.chrom, intervals.start) > 0
        return intervals[is_mappable].merge_overlaps()

    def find_accessible_sites(self, mark: str, is_marked: bool) -> Intervals:
        """Return the accessible sites outside gaps that carry `mark` (True) or do not carry it (False)."""
        landscape = self.landscape
        is_mappable = self.get_coverage_factor(landscape.sites.chrom, landscape.sites.start) > 0
        return landscape.make_site_intervals(
            is_mappable & (landscape.site_type != SILENT_PROMOTER) & (self.has_mark(mark) == is_marked)
        )

    def make_background_sources(self, assay: str) -> FragmentSources:
        """Return the background of `assay`, with one uniform component per tile."""
        return make_uniform_sources(self.tile_intervals, BACKGROUND_RPM[assay] * self.coverage_factor)

    def make_signal_sources(self, mark: str) -> FragmentSources:
        """Return the true signal of `mark`: its regions with local variation, plus a peak at each site."""
        return self._apply_coverage_factor(self._make_region_sources(mark) + self._make_site_peaks(mark))

    def draw_bias_sources(self, assay: str, bias_factor: float, rng: np.random.Generator) -> FragmentSources:
        """Return the bias of one library of `assay`: `bias_factor` times that in the PATTY paper."""
        landscape = self.landscape
        library_noise = draw_lognormal_factors(rng, len(landscape.site_type), _BIAS_LIBRARY_LOG_SD)
        site_bias = landscape.accessibility**_BIAS_EXPONENT * self.tn5_affinity * library_noise
        sources = make_accessibility_sources(replace(landscape, accessibility=site_bias), assay, bias_factor)
        width = sources.width * np.where(sources.is_gaussian, _BIAS_WIDTH_FACTOR, 1)
        return self._apply_coverage_factor(replace(sources, width=width))

    def make_atac_sources(self) -> FragmentSources:
        """Return the background and the accessible sites of an ATAC library."""
        site_sources = make_accessibility_sources(self.landscape, "ATAC")
        return self.make_background_sources("ATAC") + self._apply_coverage_factor(site_sources)

    def _has_island(self, mark: str) -> np.ndarray:
        """Return a mask of the sites with an island of `mark`. Only H3K27me3 has islands."""
        return (
            (self.landscape.site_type == BIVALENT_PROMOTER)
            & (self.landscape.site_state == 0)
            & (mark == "H3K27me3")
        )

    def _apply_coverage_factor(self, sources: FragmentSources) -> FragmentSources:
        """Return `sources` with each component scaled by the coverage factor at its centre."""
        return sources.scale_area(self.get_coverage_factor(sources.chrom, sources.centre))

    def _make_region_sources(self, mark: str) -> FragmentSources:
        """Return the regions of `mark` as uniform windows, each with a log-normal multiplier."""
        regions, region_rpm = self.compute_region_signal(mark)
        windows, region_index = _split_regions(regions, _NOISE_WINDOW_SIZE)
        rng = np.random.default_rng([self.noise_seed, MARKS.index(mark)])
        noise_table = draw_lognormal_factors(rng, _NOISE_TABLE_SIZE, _NOISE_LOG_SD)
        position_hash = windows.start // _NOISE_WINDOW_SIZE + _NOISE_CHROMOSOME_STRIDE * windows.chrom
        noise = noise_table[position_hash % _NOISE_TABLE_SIZE]
        return make_uniform_sources(windows, region_rpm[region_index] * noise)

    def _make_site_peaks(self, mark: str) -> FragmentSources:
        """Return one Gaussian component per site, with zero area where the site does not carry `mark`."""
        landscape = self.landscape
        if mark in BROAD_MARK_FRACTIONS:
            segment_strength = landscape.segment_strength[landscape.site_segment]
            site_rpm = DOMAIN_RPM[mark] * np.where(self._has_island(mark), _ISLAND_STRENGTH, segment_strength)
            silent_factor = _SILENT_PROMOTER_PEAK_FACTOR if mark == "H3K27me3" else 0.0
            site_rpm *= np.where(landscape.site_type == SILENT_PROMOTER, silent_factor, 1)
        else:
            site_rpm = PEAK_RPM[mark][landscape.site_type]
        area = _SITE_PEAK_EQUIVALENT_LENGTH * site_rpm * landscape.site_strength
        peaks = make_gaussian_sources(landscape.sites, np.full(len(area), _SITE_PEAK_SD), area)
        return peaks.scale_area(self.has_mark(mark))


def _split_regions(regions: Intervals, length: int) -> _Subintervals:
    """Split `regions` at every multiple of `length` bp."""
    end_bin_index = -(-regions.end // length)
    bin_index, region_index = expand_ranges(regions.start // length, end_bin_index)
    start = np.maximum(bin_index * length, regions.start[region_index])
    end = np.minimum((bin_index + 1) * length, regions.end[region_index])
    return _Subintervals(Intervals(regions.chrom[region_index], start, end), region_index)


def make_epigenome(genome: Genome, rng: np.random.Generator) -> Epigenome:
    """Return a random epigenome on `genome`."""
    landscape = make_landscape(genome, rng)
    site_count = len(landscape.site_type)
    site_types = _reassign_site_types(landscape, rng)
    site_strength = draw_lognormal_factors(rng, site_count, _SITE_STRENGTH_LOG_SD) * np.sqrt(
        landscape.accessibility
    )

    tile_count = len(genome.make_grid(_TILE_SIZE))
    copy_number = _draw_copy_number(tile_count, rng)
    coverage_factor = _draw_coverage_drift(tile_count, rng)
    coverage_factor *= copy_number
    coverage_factor *= _draw_mappable_mask(tile_count, rng)
    return Epigenome(
        replace(landscape, site_type=site_types, site_strength=site_strength),
        coverage_factor=coverage_factor,
        copy_number=copy_number,
        tn5_affinity=draw_lognormal_factors(rng, site_count, _BIAS_SITE_LOG_SD),
        island_radius=rng.integers(_MIN_ISLAND_RADIUS, _MAX_ISLAND_RADIUS + 1, site_count),
        noise_seed=int(rng.integers(_NOISE_SEED_LIMIT)),
    )


def _reassign_site_types(landscape: Landscape, rng: np.random.Generator) -> np.ndarray:
    """Return the site types of `landscape`, with bivalent promoters and accessible sites in domains added."""
    quantile = rng.random(len(landscape.site_type))
    is_in_domain = landscape.site_state > 0
    is_in_polycomb_domain = landscape.site_state == get_domain_state("H3K27me3")
    site_types = landscape.site_type.copy()
    site_types[is_in_domain & (quantile < _ACCESSIBLE_IN_DOMAIN_MAX_QUANTILE)] = ACCESSIBLE_IN_DOMAIN
    site_types[is_in_polycomb_domain & (quantile > _POLYCOMB_BIVALENT_MIN_QUANTILE)] = BIVALENT_PROMOTER
    site_types[(landscape.site_type == ACTIVE_PROMOTER) & (quantile < _PROMOTER_BIVALENT_MAX_QUANTILE)] = (
        BIVALENT_PROMOTER
    )
    site_types[(landscape.site_type == ENHANCER) & (quantile < _ENHANCER_PROMOTER_MAX_QUANTILE)] = (
        ACTIVE_PROMOTER
    )
    return site_types


def _draw_copy_number(tile_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a piecewise-constant relative copy number for `tile_count` tiles."""
    segment_count = tile_count // _COPY_NUMBER_TILES + _EXTRA_COPY_NUMBER_SEGMENTS
    probabilities = list(_COPY_NUMBER_PROBABILITIES.values())
    copy_numbers = rng.choice(list(_COPY_NUMBER_PROBABILITIES), segment_count, p=probabilities)
    lengths = _COPY_NUMBER_TILES * draw_lognormal_factors(rng, segment_count, _COPY_NUMBER_LENGTH_LOG_SD)
    return _expand_runs(copy_numbers, lengths, tile_count)


def _draw_coverage_drift(tile_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `tile_count` multipliers: a piecewise-linear trend times independent noise."""
    knots = np.arange(0, tile_count + _DRIFT_TILES, _DRIFT_TILES)
    trend = np.interp(np.arange(tile_count), knots, draw_lognormal_factors(rng, len(knots), _DRIFT_LOG_SD))
    return trend * draw_lognormal_factors(rng, tile_count, _TILE_LOG_SD)


def _draw_mappable_mask(tile_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of length `tile_count` that is False in gaps."""
    run_count = tile_count // _GAP_TILES + 1
    is_mappable = rng.random(run_count) > _GAP_PROBABILITY
    lengths = _GAP_TILES * draw_lognormal_factors(rng, run_count, _GAP_LENGTH_LOG_SD)
    return _expand_runs(is_mappable, lengths, tile_count)


def _expand_runs(values: np.ndarray, lengths: np.ndarray, size: int) -> np.ndarray:
    """Return `values` repeated by their rounded-up `lengths`, and truncated or cycled to `size` elements."""
    return np.resize(np.repeat(values, np.ceil(lengths).astype(int)), size)


def draw_fragments_with_near_duplicates(
    sources: FragmentSources,
    genome: Genome,
    fragment_count: int,
    rng: np.random.Generator,
    is_atac: bool = False,
) -> list[Reads]:
    """Return each chromosome's sorted fragments, `fragment_count` in total, including near-duplicates.

    A near-duplicate shares only one end with its original, so deduplication does not remove it.
    """
    duplicate_count = int(fragment_count * _NEAR_DUPLICATE_FRACTION)
    originals = list(draw_fragments(sources, genome, fragment_count - duplicate_count, rng, is_atac))
    original_counts = np.array([len(reads.start) for reads in originals])
    duplicate_counts = rng.multinomial(duplicate_count, original_counts / max(original_counts.sum(), 1))
    return [
        merge_fragments([reads, _draw_near_duplicates(reads, count, chrom_size, rng)])
        for reads, count, chrom_size in zip(originals, duplicate_counts, genome.sizes.tolist(), strict=True)
    ]


def _draw_near_duplicates(reads: Reads, count: int, chrom_size: int, rng: np.random.Generator) -> Reads:
    """Return `count` copies of fragments of `reads`, each extended at one end within `chrom_size` bp."""
    if count:
        template_rows = rng.permutation(len(reads.start))[: count + 1]
        rows = rng.choice(template_rows, count)
    else:
        rows = np.zeros(0, int)
    is_start_extended = rng.random(count) < 0.5
    extension = rng.integers(1, _EXTENSION_LIMIT, count)
    start = np.maximum(reads.start[rows] - extension * is_start_extended, 0)
    end = np.minimum(reads.end[rows] + extension * ~is_start_extended, chrom_size)
    return make_paired_reads(start, end)


def merge_fragments(parts: list[Reads]) -> Reads:
    """Return the fragments of `parts`, which are on one chromosome, sorted and without barcodes."""
    keys = np.sort(np.concatenate([pack_coordinates(part.start, part.end) for part in parts]))
    return unpack_fragments(keys)


def merge_libraries(libraries: list[list[Reads]]) -> list[Reads]:
    """Return each chromosome's sorted fragments from all `libraries`, which are lists by chromosome."""
    return [merge_fragments(list(parts)) for parts in zip(*libraries, strict=True)]


def draw_biased_library(
    signal_sources: FragmentSources,
    bias_sources: FragmentSources,
    genome: Genome,
    fragment_count: int,
    rng: np.random.Generator,
) -> BiasedLibrary:
    """Return `fragment_count` fragments, from `signal_sources` and `bias_sources` in proportion to area."""
    bias_fraction = bias_sources.area.sum() / (signal_sources + bias_sources).area.sum()
    bias_count = int(rng.binomial(fragment_count, bias_fraction))
    signal_fragments = draw_fragments_with_near_duplicates(
        signal_sources, genome, fragment_count - bias_count, rng
    )
    bias_fragments = draw_fragments_with_near_duplicates(bias_sources, genome, bias_count, rng)
    return BiasedLibrary(merge_libraries([signal_fragments, bias_fragments]), bias_fragments)
