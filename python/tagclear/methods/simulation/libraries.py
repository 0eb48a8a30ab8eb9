"""CUT&Tag and ATAC fragments, drawn from a landscape.

Coverage is in RPM on a human-sized genome. It is calibrated so that, with a bias factor of 1, mean coverage
at promoters matches the PATTY paper's source data for K562 H3K27me3, K562 ATAC and HCT116 H3K9me3.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from tagclear.core.genome import Genome, Intervals
from tagclear.core.reads import PAIRED, Reads
from tagclear.methods.simulation.landscape import BROAD_MARK_FRACTIONS, PROMOTER_TYPES, Landscape

# Genome-wide background coverage of each assay, and the additional coverage in domains, in RPM.
BACKGROUND_RPM = {
    "ATAC": 0.02,
    "IgG": 0.045,
    "H3K27me3": 0.011,
    "H3K9me3": 0.035,
    "H3K27ac": 0.015,
    "H3K4me3": 0.01,
}
DOMAIN_RPM = {"H3K27me3": 0.22, "H3K9me3": 0.14}

# Coverage at accessible sites, relative to ATAC's.
_RELATIVE_BIAS = {"ATAC": 1.0, "IgG": 0.03, "H3K9me3": 0.026}
_DEFAULT_RELATIVE_BIAS = 0.033

# These arrays are indexed by site type. ATAC's profile at a site is a Gaussian plus a uniform flank.
_ATAC_AREA = np.array([3140.0, 900.0, 600.0, 116.0, 1400.0, 700.0])  # RPM × bp
_ATAC_SD = np.array([200.0, 130.0, 100.0, 200.0, 200.0, 130.0])  # bp
_ATAC_FLANK_RPM = np.array([0.14, 0.0, 0.0, 0.03, 0.06, 0.0])
PEAK_RPM = {"H3K27ac": np.array([2.5, 1.3, 0, 0, 0, 0]), "H3K4me3": np.array([4.0, 0, 0, 0, 1.2, 0])}
_FLANK_RADIUS = 3_500  # bp
_SILENT_PROMOTER_AREA = 95.0  # RPM × bp of additional H3K27me3 on a silent promoter

# A fragment's length in bp is a minimum, plus a gamma variate, plus an increment per nucleosome spanned.
_MIN_FRAGMENT_LENGTH = 35
_LENGTH_GAMMA_SHAPE = 3
_LENGTH_GAMMA_SCALE = 14
_LENGTH_PER_NUCLEOSOME = 130
_ATAC_NUCLEOSOMAL_FRACTION = 0.4
_CUTTAG_NUCLEOSOMAL_FRACTION = 0.85
_NUCLEOSOME_COUNT_PROBABILITIES = (0.8, 0.2)  # of one and of two, among the nucleosomal fragments


@dataclass(frozen=True)
class FragmentSources:
    """A mixture distribution of fragment centres, with one array element per component.

    A component is Gaussian with standard deviation `width`, or uniform with half-width `width`, in bp.
    Its `area`, in RPM × bp, is its mixture weight.
    """

    chrom: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    is_gaussian: np.ndarray
    area: np.ndarray

    def __add__(self, other: FragmentSources) -> FragmentSources:
        names = [field.name for field in fields(self)]
        return FragmentSources(
            *(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names)
        )

    def get_centres(self) -> Intervals:
        """Return a one-base interval at the centre of each component."""
        positions = self.centre.astype(np.int64)
        return Intervals(self.chrom, positions, positions + 1)

    def scale_area(self, factor: np.ndarray | float) -> FragmentSources:
        """Return a copy whose `area` is multiplied by `factor`."""
        return replace(self, area=self.area * factor)


def make_uniform_sources(regions: Intervals, rpm: np.ndarray | float) -> FragmentSources:
    """Return one uniform component per interval of `regions`, with coverage `rpm`."""
    length = (regions.end - regions.start).astype(float)
    is_gaussian = np.zeros(len(regions), bool)
    return FragmentSources(regions.chrom, regions.start + length / 2, length / 2, is_gaussian, rpm * length)


def make_gaussian_sources(
    sites: Intervals, standard_deviation: np.ndarray, area: np.ndarray
) -> FragmentSources:
    """Return one Gaussian component per site, with `standard_deviation` in bp and `area` in RPM × bp."""
    is_gaussian = np.ones(len(sites), bool)
    return FragmentSources(sites.chrom, sites.start.astype(float), standard_deviation, is_gaussian, area)


def make_uniform_background(genome: Genome, assay: str) -> FragmentSources:
    """Return the uniform background of `assay` on every chromosome of `genome`."""
    chrom_count = len(genome.sizes)
    chromosomes = Intervals(np.arange(chrom_count), np.zeros(chrom_count, int), genome.sizes)
    return make_uniform_sources(chromosomes, BACKGROUND_RPM[assay])


def make_accessibility_sources(landscape: Landscape, assay: str, bias_factor: float = 1.0) -> FragmentSources:
    """Return the coverage of `assay` that is due to accessibility, multiplied by `bias_factor`.

    The first components are the Gaussians, one per site. The promoters' uniform flanks follow.
    """
    site_types = landscape.site_type
    strength = landscape.accessibility * _RELATIVE_BIAS.get(assay, _DEFAULT_RELATIVE_BIAS) * bias_factor
    cores = make_gaussian_sources(landscape.sites, _ATAC_SD[site_types], _ATAC_AREA[site_types] * strength)
    is_promoter = np.isin(site_types, PROMOTER_TYPES)
    flank_rpm = _ATAC_FLANK_RPM[site_types] * strength
    flanks = make_uniform_sources(
        landscape.make_site_intervals(is_promoter, _FLANK_RADIUS), flank_rpm[is_promoter]
    )
    return cores + flanks


def make_mark_sources(landscape: Landscape, mark: str) -> FragmentSources:
    """Return the true signal of `mark`, without background or bias."""
    is_marked = landscape.has_mark(mark)
    regions = landscape.find_marked_regions(mark)
    if mark not in BROAD_MARK_FRACTIONS:
        peak_rpm = PEAK_RPM[mark][landscape.site_type] * landscape.site_strength
        return make_uniform_sources(regions, peak_rpm[is_marked])
    domains = make_uniform_sources(regions, DOMAIN_RPM[mark] * landscape.get_domain_strengths(mark))
    mean_promoter_area = _SILENT_PROMOTER_AREA if mark == "H3K27me3" else 0.0
    promoters = make_gaussian_sources(
        landscape.sites[is_marked],
        _ATAC_SD[landscape.site_type[is_marked]],
        mean_promoter_area * landscape.site_strength[is_marked],
    )
    return domains + promoters


def make_library_sources(landscape: Landscape, assay: str, bias_factor: float = 1.0) -> FragmentSources:
    """Return the background, bias and true signal of `assay`, which is a mark's name, "ATAC" or "IgG"."""
    sources = make_uniform_background(landscape.genome, assay) + make_accessibility_sources(
        landscape, assay, bias_factor
    )
    if assay in ("ATAC", "IgG"):
        return sources
    return sources + make_mark_sources(landscape, assay)


def draw_fragments(
    sources: FragmentSources,
    genome: Genome,
    fragment_count: int,
    rng: np.random.Generator,
    is_atac: bool = False,
) -> Iterator[Reads]:
    """Yield each chromosome's sorted fragments, `fragment_count` in total, drawn from `sources`.

    If `is_atac` is True, their lengths follow ATAC's distribution instead of CUT&Tag's.
    """
    counts = rng.multinomial(fragment_count, sources.area / (sources.area.sum() or 1))
    # These intervals only index the components by chromosome; their coordinates are placeholders.
    components = Intervals(sources.chrom, sources.chrom, sources.chrom)
    for chrom, chrom_size in enumerate(genome.sizes.tolist()):
        rows = components.get_chrom_rows(chrom)
        start, end = _draw_coordinates(sources, np.repeat(rows, counts[rows]), chrom_size, is_atac, rng)
        yield unpack_fragments(np.sort(pack_coordinates(start, end)))


def pack_coordinates(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return int64 sort keys with `start` in the upper 32 bits and `end` in the lower 32."""
    return start.astype(np.int64) << 32 | end


def unpack_fragments(keys: np.ndarray) -> Reads:
    """Return the fragments whose coordinates `pack_coordinates` encoded as `keys`."""
    return make_paired_reads((keys >> 32).astype(np.int32), keys.astype(np.int32))


def make_paired_reads(start: np.ndarray, end: np.ndarray) -> Reads:
    """Return paired-end fragments from `start` to `end`, without cell barcodes."""
    return Reads(start, end, np.full(len(start), PAIRED, np.int8), np.empty(0, np.int32))


def _draw_coordinates(
    sources: FragmentSources, rows: np.ndarray, chrom_size: int, is_atac: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the int32 start and end of one fragment per component index in `rows`, within `chrom_size`."""
    count = len(rows)
    standardized_offset = np.where(
        sources.is_gaussian[rows], rng.standard_normal(count, np.float32), rng.uniform(-1, 1, count)
    )
    length = np.minimum(_draw_fragment_lengths(count, is_atac, rng), chrom_size).astype(np.int32)
    start = sources.centre[rows] + standardized_offset * sources.width[rows] - length / 2
    start = np.clip(start, 0, chrom_size - length).astype(np.int32)
    return start, start + length


def _draw_fragment_lengths(count: int, is_atac: bool, rng: np.random.Generator) -> np.ndarray:
    """Return `count` unrounded lengths in bp, of fragments that span zero, one or two nucleosomes."""
    nucleosomal_fraction = _ATAC_NUCLEOSOMAL_FRACTION if is_atac else _CUTTAG_NUCLEOSOMAL_FRACTION
    is_nucleosomal = rng.random(count, np.float32) < nucleosomal_fraction
    nucleosome_count = is_nucleosomal * rng.choice([1, 2], count, p=_NUCLEOSOME_COUNT_PROBABILITIES)
    excess_length = rng.standard_gamma(_LENGTH_GAMMA_SHAPE, count, np.float32) * _LENGTH_GAMMA_SCALE
    return _MIN_FRAGMENT_LENGTH + excess_length + _LENGTH_PER_NUCLEOSOME * nucleosome_count
