"""A simulated chromatin landscape: the positions and strengths of domains, peaks and accessible sites."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.core.model import HUMAN_GENOME_SIZE

SMALL_GENOME = Genome(
    {"chr1": 20_000_000, "chr2": 16_000_000, "chr3": 10_000_000, "chr4": 8_000_000, "chr5": 6_000_000}
)

# Site types. Only the simulation with confounders creates the last two.
ACTIVE_PROMOTER, ENHANCER, INSULATOR, SILENT_PROMOTER, BIVALENT_PROMOTER, ACCESSIBLE_IN_DOMAIN = range(6)
SITE_TYPE_NAMES = (
    "active_promoter",
    "enhancer",
    "insulator",
    "silent_promoter",
    "bivalent_promoter",
    "open_in_domain",
)
PROMOTER_TYPES = (ACTIVE_PROMOTER, SILENT_PROMOTER, BIVALENT_PROMOTER)

BROAD_MARK_FRACTIONS = {"H3K27me3": 0.16, "H3K9me3": 0.08}  # fraction of the genome in each mark's domains
MEAN_DOMAIN_SIZE = 40_000  # bp
SITE_RADIUS = 500  # bp on each side of a site in the ground-truth intervals

# Both are indexed by site type. A radius of 0 bp means that the type does not carry the mark.
_HUMAN_SITE_COUNTS = np.array([10_000, 30_000, 30_000, 8_000])
_PEAK_RADII = {"H3K27ac": np.array([1_000, 600, 0, 0, 0, 0]), "H3K4me3": np.array([1_100, 0, 0, 0, 800, 0])}

# Sites are drawn from a jittered lattice, so that their peaks never overlap. All three are in bp.
_SITE_SPACING = 8_000
_MAX_SITE_JITTER = 500
_MIN_BOUNDARY_DISTANCE = _SITE_SPACING // 4

# Standard deviations of the log-normal multipliers, on the log scale.
_SEGMENT_SIZE_LOG_SD = 0.7
_SEGMENT_STRENGTH_LOG_SD = 0.3
_ACCESSIBILITY_LOG_SD = 0.7
_SITE_STRENGTH_LOG_SD = 0.5

_EXTRA_SEGMENT_COUNT = 10  # drawn beyond twice the expected count, so that segments span a small genome too


@dataclass(frozen=True)
class Landscape:
    """The segments that partition `genome`, and the sites within them.

    Attributes
    ----------
    segment_state, segment_strength : ndarray, shape (segments,)
        Each segment's state (0 outside domains, otherwise as in `get_domain_state`) and signal multiplier.
    sites : Intervals
        One base per site.
    site_type, site_segment, accessibility, site_strength : ndarray, shape (sites,)
        Each site's type, segment index, relative accessibility and signal multiplier.
    """

    genome: Genome
    segments: Intervals
    segment_state: np.ndarray
    segment_strength: np.ndarray
    sites: Intervals
    site_type: np.ndarray
    site_segment: np.ndarray
    accessibility: np.ndarray
    site_strength: np.ndarray

    @property
    def site_state(self) -> np.ndarray:
        """The state of the segment that contains each site."""
        return self.segment_state[self.site_segment]

    def make_site_intervals(self, rows: np.ndarray, radius: np.ndarray | int = SITE_RADIUS) -> Intervals:
        """Return the intervals that extend `radius` bp on each side of the sites selected by `rows`."""
        sites = self.sites[rows]
        return Intervals(sites.chrom, sites.start - radius, sites.start + radius)

    def has_mark(self, mark: str) -> np.ndarray:
        """Return a mask of the sites that carry `mark`."""
        if mark in BROAD_MARK_FRACTIONS:
            return self.site_state == get_domain_state(mark)
        return _PEAK_RADII[mark][self.site_type] > 0

    def find_marked_regions(self, mark: str) -> Intervals:
        """Return the domains of a broad `mark`, or the peaks of a narrow one."""
        if mark in BROAD_MARK_FRACTIONS:
            return self.segments[self.segment_state == get_domain_state(mark)]
        is_marked = self.has_mark(mark)
        return self.make_site_intervals(is_marked, _PEAK_RADII[mark][self.site_type[is_marked]])

    def find_bias_only_regions(self, mark: str) -> Intervals:
        """Return the intervals around the accessible sites that do not carry `mark`."""
        return self.make_site_intervals(~self.has_mark(mark) & (self.site_type != SILENT_PROMOTER))

    def get_domain_strengths(self, mark: str) -> np.ndarray:
        """Return the signal multiplier of each domain of the broad `mark`."""
        return self.segment_strength[self.segment_state == get_domain_state(mark)]


class _SitePositions(NamedTuple):
    """Sites in concatenated genome coordinates, with the index of the segment that contains each."""

    position: np.ndarray
    segment_index: np.ndarray


def get_domain_state(mark: str) -> int:
    """Return the segment state of the broad `mark`: 1 plus its index in `BROAD_MARK_FRACTIONS`."""
    return 1 + list(BROAD_MARK_FRACTIONS).index(mark)


def draw_lognormal_factors(rng: np.random.Generator, count: int, log_sd: float) -> np.ndarray:
    """Return `count` log-normal multipliers with mean 1 and log-scale standard deviation `log_sd`."""
    return rng.lognormal(-(log_sd**2) / 2, log_sd, count)


def draw_segment_states(segment_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `segment_count` independent states, with the probabilities in `BROAD_MARK_FRACTIONS`."""
    fractions = list(BROAD_MARK_FRACTIONS.values())
    return rng.choice(len(fractions) + 1, segment_count, p=[1 - sum(fractions), *fractions])


def make_landscape(
    genome: Genome, rng: np.random.Generator, domain_size: float = MEAN_DOMAIN_SIZE
) -> Landscape:
    """Return a random landscape on `genome`, whose segments have a mean length of `domain_size` bp."""
    # Positions are in concatenated genome coordinates, and are split by chromosome at the end.
    offsets = np.concatenate([[0], np.cumsum(genome.sizes)])
    genome_size = int(offsets[-1])
    boundaries = _draw_segment_boundaries(offsets, domain_size, rng)
    states = draw_segment_states(len(boundaries) - 1, rng)

    candidates = _draw_candidate_sites(boundaries, genome_size, rng)
    site_types = _draw_site_types(states[candidates.segment_index] > 0, genome_size, rng)
    is_site = site_types < len(_HUMAN_SITE_COUNTS)
    positions = candidates.position[is_site]
    return Landscape(
        genome=genome,
        segments=_split_by_chromosome(boundaries[:-1], boundaries[1:], offsets),
        segment_state=states,
        segment_strength=draw_lognormal_factors(rng, len(states), _SEGMENT_STRENGTH_LOG_SD),
        sites=_split_by_chromosome(positions, positions + 1, offsets),
        site_type=site_types[is_site],
        site_segment=candidates.segment_index[is_site],
        accessibility=draw_lognormal_factors(rng, len(positions), _ACCESSIBILITY_LOG_SD),
        site_strength=draw_lognormal_factors(rng, len(positions), _SITE_STRENGTH_LOG_SD),
    )


def _draw_segment_boundaries(offsets: np.ndarray, mean_size: float, rng: np.random.Generator) -> np.ndarray:
    """Return sorted segment boundaries about `mean_size` bp apart, including the chromosome `offsets`."""
    genome_size = int(offsets[-1])
    draw_count = int(2 * genome_size / mean_size) + _EXTRA_SEGMENT_COUNT
    sizes = mean_size * draw_lognormal_factors(rng, draw_count, _SEGMENT_SIZE_LOG_SD)
    ends = np.cumsum(sizes).astype(np.int64)
    return np.unique(np.concatenate([offsets, ends[ends < genome_size]]))


def _draw_candidate_sites(
    boundaries: np.ndarray, genome_size: int, rng: np.random.Generator
) -> _SitePositions:
    """Return jittered lattice positions, excluding those near the segment `boundaries`."""
    lattice = np.arange(_SITE_SPACING // 2, genome_size - _SITE_SPACING // 2, _SITE_SPACING)
    position_count = max((genome_size - 1) // _SITE_SPACING, 0)
    positions = lattice + rng.integers(-_MAX_SITE_JITTER, _MAX_SITE_JITTER, position_count)
    segment_index = np.searchsorted(boundaries, positions, "right") - 1
    distances = np.minimum(positions - boundaries[segment_index], boundaries[segment_index + 1] - positions)
    is_interior = distances >= _MIN_BOUNDARY_DISTANCE
    return _SitePositions(positions[is_interior], segment_index[is_interior])


def _draw_site_types(is_in_domain: np.ndarray, genome_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a site type per candidate, or `len(_HUMAN_SITE_COUNTS)` for a candidate that is not a site.

    Each type has its density in the human genome. Silent promoters occur only where `is_in_domain` is True,
    and the other types only where it is False.
    """
    expected_counts = _HUMAN_SITE_COUNTS * genome_size / HUMAN_GENOME_SIZE
    domain_weights = [0, 0, 0, 1 / max(is_in_domain.sum(), 1)]
    outside_weights = np.array([1, 1, 1, 0]) / max((~is_in_domain).sum(), 1)
    probabilities = np.where(is_in_domain[:, None], domain_weights, outside_weights) * expected_counts
    quantiles = rng.random(len(is_in_domain))
    return (quantiles[:, None] >= np.cumsum(probabilities, axis=1)).sum(axis=1)


def _split_by_chromosome(start: np.ndarray, end: np.ndarray, offsets: np.ndarray) -> Intervals:
    """Convert `start` and `end` from concatenated coordinates, given each chromosome's `offsets`."""
    chrom = np.searchsorted(offsets, start, "right") - 1
    return Intervals(chrom, start - offsets[chrom], end - offsets[chrom])
