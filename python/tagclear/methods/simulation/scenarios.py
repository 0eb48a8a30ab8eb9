"""Libraries that violate the assumptions of the bias and peak models, one assumption at a time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.core.reads import Reads
from tagclear.methods.simulation.confounders import (
    MARKS,
    Epigenome,
    draw_biased_library,
    draw_fragments_with_near_duplicates,
    merge_libraries,
)
from tagclear.methods.simulation.landscape import (
    BROAD_MARK_FRACTIONS,
    PROMOTER_TYPES,
    SILENT_PROMOTER,
    draw_lognormal_factors,
)
from tagclear.methods.simulation.libraries import (
    BACKGROUND_RPM,
    FragmentSources,
    make_accessibility_sources,
    make_uniform_sources,
)
from tagclear.methods.simulation.nucleosomes import REPEAT_LENGTH, InsertionProfile, draw_site_fragments

# The half-width of a site's nucleosome-free region is log-normal, with these means in bp.
PROMOTER_FREE_RADIUS = 150.0
DISTAL_FREE_RADIUS = 100.0
FREE_RADIUS_LOG_SD = 0.4

# With these values, ATAC's mean coverage has a full width at half maximum of about 320 bp, as in real data.
ATAC_NUCLEOSOME_FREE_FRACTION = 0.49
ATAC_NUCLEOSOME_RANGE = 1.2

BIAS_HALF_SATURATION = 4.0  # the relative accessibility at which a site's bias is half of the linear value
BIAS_GAMMA_SHAPE = 5.0  # of the multiplicative noise in a site's bias
MIN_IGG_BIAS_FACTOR = 1  # IgG shows accessibility even if the CUT&Tag library has no bias

# An active mark is strong at some accessible sites and weak at others. Areas are in RPM × bp.
STRONG_SITE_FRACTION = 0.2
STRONG_AREA = 4_000.0
STRONG_NUCLEOSOME_RANGE = 5.0
WEAK_AREA = 250.0
WEAK_NUCLEOSOME_RANGE = 3.0
MARK_GAMMA_SHAPE = 2.0  # of the multiplicative noise in a site's signal

# Mean sizes are in bp, and fold changes are relative to background.
LARGE_DOMAIN_SIZE = 2_500_000
LARGE_DOMAIN_FOLD = 3.0
AMPLICON_SIZE = 4_000_000
AMPLICON_FOLD = 5.0
SEGMENT_SIZE_LOG_SD = 0.4

# In the standard scenario each library has a separate random stream, so the controls are independent of the
# mark.
_ATAC_STREAM = 1
_IGG_STREAM = 2
_FIRST_MARK_STREAM = 3


@dataclass(frozen=True)
class Scenario:
    """The parameters that distinguish the scenarios.

    Attributes
    ----------
    bias_nucleosome_range, bias_nucleosome_free_fraction : float
        The shape of the bias, as in `InsertionProfile`.
    weak_site_fraction : float
        The fraction of accessible sites at which an active mark is weak.
    large_domain_fraction, amplified_fraction : float
        The fractions of the genome in megabase-scale domains and in amplicons.
    is_diploid : bool
        Whether the copy number is constant outside amplicons.
    """

    bias_nucleosome_range: float = ATAC_NUCLEOSOME_RANGE
    bias_nucleosome_free_fraction: float = ATAC_NUCLEOSOME_FREE_FRACTION
    weak_site_fraction: float = 0.0
    large_domain_fraction: float = 0.0
    amplified_fraction: float = 0.0
    is_diploid: bool = False


SCENARIOS = {
    "nucleosomes": Scenario(),
    # The full width at half maximum is about 550 bp.
    "wide-bias": Scenario(bias_nucleosome_range=1.1, bias_nucleosome_free_fraction=0.27),
    "weak-mark": Scenario(weak_site_fraction=0.7),
    "large-domains": Scenario(large_domain_fraction=0.35),
    "diploid-large-domains": Scenario(large_domain_fraction=0.35, is_diploid=True),
    "amplified": Scenario(amplified_fraction=0.05),
}


class FragmentCounts(NamedTuple):
    """The number of fragments to draw for each library."""

    cuttag: int
    atac: int
    igg: int


class SimulatedLibraries(NamedTuple):
    """Each library's fragments by chromosome, and the ground-truth regions.

    `bias` is the subset of `cuttag` that is due to bias. `marked_sites` and `unmarked_sites` are the
    accessible sites with and without the mark.
    """

    cuttag: list[Reads]
    bias: list[Reads]
    atac: list[Reads]
    igg: list[Reads]
    marked_regions: Intervals
    marked_sites: Intervals
    unmarked_sites: Intervals


class _MarkSignal(NamedTuple):
    """A library without its bias: `diffuse_sources` including background, and any `site_profiles`."""

    diffuse_sources: FragmentSources
    site_profiles: list[InsertionProfile]
    marked_regions: Intervals


def _draw_segments(genome: Genome, mean_size: int, fraction: float, rng: np.random.Generator) -> Intervals:
    """Return disjoint segments with a mean of `mean_size` bp that cover about `fraction` of `genome`."""
    mean_gap = mean_size * (1 - fraction) / (fraction or 1)
    segments_by_chrom = []
    for chrom, chrom_size in enumerate(genome.sizes.tolist()):
        # Draw over twice the expected count, so that the segments extend past the chromosome's end.
        count = 2 * int(chrom_size * fraction / mean_size) + 2 if fraction else 0
        lengths = mean_size * draw_lognormal_factors(rng, count, SEGMENT_SIZE_LOG_SD)
        gaps = mean_gap * draw_lognormal_factors(rng, count, SEGMENT_SIZE_LOG_SD)
        end = np.cumsum(gaps + lengths)
        start = (end - lengths).astype(int)
        segments = Intervals(np.full(count, chrom), start, np.minimum(end, chrom_size).astype(int))
        segments_by_chrom.append(segments[start < chrom_size])
    return Intervals.from_parts(segments_by_chrom)


def apply_copy_number(scenario: Scenario, epigenome: Epigenome, rng: np.random.Generator) -> Epigenome:
    """Return `epigenome` with the ploidy and the amplicons of `scenario`."""
    amplicons = _draw_segments(epigenome.landscape.genome, AMPLICON_SIZE, scenario.amplified_fraction, rng)
    baseline_copy_number = 1 if scenario.is_diploid else epigenome.copy_number
    copy_number = np.where(
        amplicons.flag_overlaps(epigenome.tile_intervals), AMPLICON_FOLD, baseline_copy_number
    )
    coverage_factor = epigenome.coverage_factor * copy_number / epigenome.copy_number
    return replace(epigenome, coverage_factor=coverage_factor, copy_number=copy_number)


class _ScenarioSimulator:
    """A generator of libraries for one epigenome under one scenario. All draws come from `rng`."""

    def __init__(self, scenario: Scenario, epigenome: Epigenome, rng: np.random.Generator) -> None:
        self.scenario = scenario
        self.rng = rng
        self.landscape = epigenome.landscape
        self.genome = self.landscape.genome
        self.epigenome = apply_copy_number(scenario, epigenome, rng)
        sites = self.landscape.sites
        self.site_count = len(sites)
        self.site_coverage_factor = self.epigenome.get_coverage_factor(sites.chrom, sites.start)
        self.is_accessible = (self.landscape.site_type != SILENT_PROMOTER) & (self.site_coverage_factor > 0)
        is_promoter = np.isin(self.landscape.site_type, PROMOTER_TYPES)
        mean_free_radius = np.where(is_promoter, PROMOTER_FREE_RADIUS, DISTAL_FREE_RADIUS)
        self.free_radius = mean_free_radius * draw_lognormal_factors(rng, self.site_count, FREE_RADIUS_LOG_SD)

    def draw_accessibility_profile(self, assay: str, bias_factor: float) -> InsertionProfile:
        """Return the insertions of `assay` that are due to accessibility.

        For assays other than ATAC this is `bias_factor` times the bias in the PATTY paper, and it saturates
        at high accessibility.
        """
        sources = make_accessibility_sources(self.landscape, assay, bias_factor)
        weights = sources.area[: self.site_count] * self.site_coverage_factor
        if assay == "ATAC":
            nucleosome_range = np.full(self.site_count, ATAC_NUCLEOSOME_RANGE)
            return InsertionProfile(weights, ATAC_NUCLEOSOME_FREE_FRACTION, nucleosome_range)
        saturation = (BIAS_HALF_SATURATION + 1) / (BIAS_HALF_SATURATION + self.landscape.accessibility)
        noise = self.rng.gamma(BIAS_GAMMA_SHAPE, 1 / BIAS_GAMMA_SHAPE, self.site_count)
        return InsertionProfile(
            weights * saturation * noise,
            self.scenario.bias_nucleosome_free_fraction,
            np.full(self.site_count, self.scenario.bias_nucleosome_range),
        )

    def draw_mark_signal(self, mark: str) -> _MarkSignal:
        """Return the background and the true signal of `mark` under this scenario."""
        background = self.epigenome.make_background_sources(mark)
        if self.scenario.large_domain_fraction:
            return self._draw_large_domains(mark, background)
        if mark in BROAD_MARK_FRACTIONS:
            return _MarkSignal(
                background + self.epigenome.make_signal_sources(mark),
                [],
                self.epigenome.find_marked_regions(mark),
            )
        profile = self._draw_active_mark_profile()
        is_marked = profile.weights > 0
        radius = self.free_radius + REPEAT_LENGTH * profile.nucleosome_range
        marked_regions = self.landscape.make_site_intervals(is_marked, radius[is_marked].astype(int))
        return _MarkSignal(background, [profile], marked_regions)

    def _draw_large_domains(self, mark: str, background: FragmentSources) -> _MarkSignal:
        """Return `background` plus megabase-scale domains of `mark`."""
        domains = _draw_segments(
            self.genome, LARGE_DOMAIN_SIZE, self.scenario.large_domain_fraction, self.rng
        )
        tiles = self.epigenome.tile_intervals
        coverage_factor = self.epigenome.coverage_factor
        is_marked = domains.flag_overlaps(tiles) & (coverage_factor > 0)
        excess_rpm = (LARGE_DOMAIN_FOLD - 1) * BACKGROUND_RPM[mark] * coverage_factor
        domain_sources = make_uniform_sources(tiles[is_marked], excess_rpm[is_marked])
        return _MarkSignal(background + domain_sources, [], tiles[is_marked].merge_overlaps())

    def _draw_active_mark_profile(self) -> InsertionProfile:
        """Return a mark on the nucleosomes that flank accessible sites: strong at some, weak at others."""
        quantile = self.rng.random(self.site_count)
        is_strong = quantile < STRONG_SITE_FRACTION
        is_weak = ~is_strong & (quantile < STRONG_SITE_FRACTION + self.scenario.weak_site_fraction)
        areas = STRONG_AREA * is_strong + WEAK_AREA * is_weak
        areas = areas * self.is_accessible * self.site_coverage_factor
        noise = self.rng.gamma(MARK_GAMMA_SHAPE, 1 / MARK_GAMMA_SHAPE, self.site_count)
        return InsertionProfile(
            weights=areas * self.landscape.accessibility * noise,
            nucleosome_free_fraction=0.0,
            nucleosome_range=np.where(is_strong, STRONG_NUCLEOSOME_RANGE, WEAK_NUCLEOSOME_RANGE),
        )

    def draw_components(
        self, diffuse_sources: FragmentSources, profiles: list[InsertionProfile], fragment_count: int
    ) -> list[list[Reads]]:
        """Return the fragments by chromosome of `diffuse_sources`, followed by those of each of `profiles`.

        `fragment_count` is divided among them in proportion to their areas.
        """
        areas = np.array([diffuse_sources.area.sum(), *(profile.weights.sum() for profile in profiles)])
        diffuse_count, *profile_counts = self.rng.multinomial(fragment_count, areas / areas.sum())
        components = [
            draw_fragments_with_near_duplicates(diffuse_sources, self.genome, diffuse_count, self.rng)
        ]
        sites = self.landscape.sites
        for profile, count in zip(profiles, profile_counts, strict=True):
            components.append(
                draw_site_fragments(sites, self.free_radius, profile, self.genome, count, self.rng)
            )
        return components

    def draw_control(self, assay: str, bias_factor: float, fragment_count: int) -> list[Reads]:
        """Return each chromosome's sorted fragments for the control `assay`, "ATAC" or "IgG"."""
        profile = self.draw_accessibility_profile(assay, bias_factor)
        background = self.epigenome.make_background_sources(assay)
        return merge_libraries(self.draw_components(background, [profile], fragment_count))


def simulate_scenario(
    scenario: Scenario,
    epigenome: Epigenome,
    mark: str,
    bias_factor: float,
    fragment_counts: FragmentCounts,
    rng: np.random.Generator,
) -> SimulatedLibraries:
    """Return the libraries of `mark` under `scenario`, with `bias_factor` times the PATTY paper's bias."""
    simulator = _ScenarioSimulator(scenario, epigenome, rng)
    landscape = simulator.landscape
    signal = simulator.draw_mark_signal(mark)
    bias_profile = simulator.draw_accessibility_profile(mark, bias_factor)
    components = simulator.draw_components(
        signal.diffuse_sources, [*signal.site_profiles, bias_profile], fragment_counts.cuttag
    )
    bias_component = components[-1]
    is_marked_site = signal.marked_regions.flag_overlaps(landscape.sites)
    return SimulatedLibraries(
        cuttag=merge_libraries(components),
        bias=merge_libraries([bias_component]),
        atac=simulator.draw_control("ATAC", 1.0, fragment_counts.atac),
        igg=simulator.draw_control("IgG", max(bias_factor, MIN_IGG_BIAS_FACTOR), fragment_counts.igg),
        marked_regions=signal.marked_regions,
        marked_sites=landscape.make_site_intervals(simulator.is_accessible & is_marked_site),
        unmarked_sites=landscape.make_site_intervals(simulator.is_accessible & ~is_marked_site),
    )


def simulate_standard_scenario(
    epigenome: Epigenome, mark: str, bias_factor: float, fragment_counts: FragmentCounts, seed: int
) -> SimulatedLibraries:
    """Return libraries whose bias has a Gaussian profile. The controls depend on `seed` but not on `mark`."""
    genome = epigenome.landscape.genome
    atac_rng = np.random.default_rng([seed, _ATAC_STREAM])
    igg_rng = np.random.default_rng([seed, _IGG_STREAM])
    cuttag_rng = np.random.default_rng([seed, _FIRST_MARK_STREAM + MARKS.index(mark)])

    signal_sources = epigenome.make_background_sources(mark) + epigenome.make_signal_sources(mark)
    bias_sources = epigenome.draw_bias_sources(mark, bias_factor, cuttag_rng)
    cuttag = draw_biased_library(signal_sources, bias_sources, genome, fragment_counts.cuttag, cuttag_rng)
    igg_bias_sources = epigenome.draw_bias_sources("IgG", max(bias_factor, MIN_IGG_BIAS_FACTOR), igg_rng)
    igg_sources = epigenome.make_background_sources("IgG") + igg_bias_sources
    return SimulatedLibraries(
        cuttag=cuttag.fragments,
        bias=cuttag.bias_fragments,
        atac=draw_fragments_with_near_duplicates(
            epigenome.make_atac_sources(), genome, fragment_counts.atac, atac_rng, is_atac=True
        ),
        igg=draw_fragments_with_near_duplicates(igg_sources, genome, fragment_counts.igg, igg_rng),
        marked_regions=epigenome.find_marked_regions(mark),
        marked_sites=epigenome.find_accessible_sites(mark, is_marked=True),
        unmarked_sites=epigenome.find_accessible_sites(mark, is_marked=False),
    )
