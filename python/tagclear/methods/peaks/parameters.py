"""Every constant of the background and the peak caller, with its reason.

A bin is 200 bp, a tile 2 kb and a block 50 kb.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class BackgroundParameters:
    """The constants of the background model. Symbols are those of `docs/methods.md`."""

    # Enriched tiles, which are excluded from the background
    min_enriched_fold: float = 4.0
    """Minimum ratio of the enriched state's rate to the background. The decision boundary is then 2.2."""
    min_rate_to_mean: float = 3.0
    """Minimum ratio of the enriched state's rate to the genome's mean.

    Real libraries have a continuum of levels down to zero, so with a threshold relative to the background
    alone, the estimate would decrease in every iteration.
    """
    large_domain_rate_to_mean: float = 2.0
    """Replaces `min_rate_to_mean` for a mark with large domains, which are only about twice the mean."""
    switch_penalty: float = 4.0
    """The log-likelihood penalty for a state transition."""
    assembly_gap_tiles: int = 500
    """Empty runs of at least this many tiles (1 Mb) are excluded from the genome's mean."""
    max_gap_reads: float = 10.0
    """An empty run is unmappable if its expected background exceeds this read count."""

    # The level
    initial_relative_level: float = 0.5
    """Initial background as a multiple of the mean rate. A low value excludes widespread domains."""
    feature_log_step: float = 0.05
    """Blocks whose features agree within this step are summed before the regression, for speed."""
    floor_quantile: float = 0.25
    """A plateau's floor is this quantile of its blocks' fold enrichments."""
    smoothing_radii: tuple[int, ...] = (50, 5)
    """Window radii of the local level, in blocks. Each estimate is shrunk towards the previous one."""
    prior_reads: float = 30.0
    """The weight of the wider estimate in the narrower one, in reads."""
    min_relative_level: float = 0.4
    """Minimum local level, relative to the baseline. Lower levels mostly reflect partial mappability."""
    tolerance: float = 0.03
    """Iteration stops when the mean of the absolute log changes in the level is below this."""
    max_iterations: int = 12
    """Iteration limit, which bounds the run time if the classification oscillates between two solutions."""

    # Plateaus: runs of blocks with an elevated floor
    plateau_fold: float = 3.0
    """Rate of the plateau state relative to the background. The decision boundary is then about 1.7."""
    block_nb_size: float = 10.0
    """Negative binomial size of a block's count. Real backgrounds vary by about 30% at this scale."""
    plateau_evidence_range: tuple[float, float] = (-3.0, 1.0)
    """Clipping range of a block's log-likelihood ratio, so that 3/4 of a plateau must be elevated."""
    plateau_switch_penalty: float = 4.0
    """Penalty for a state transition. Plateaus then exceed 8 blocks; the peak caller handles shorter runs."""
    min_domain_fraction: float = 0.005
    """A library has shorter domains if enriched tiles outside plateaus cover this fraction of the genome."""
    min_domain_fold: float = 3.5
    """Minimum median fold enrichment of those shorter domains. The noise of a control stays below it."""


DEFAULT_BACKGROUND_PARAMETERS = BackgroundParameters()


@dataclass(frozen=True)
class ShapeParameters:
    """The constants that differ between broad and narrow peaks."""

    min_rate_to_mean: float
    """Minimum ratio of the enriched state's rate to the genome's mean, which the mark dominates.

    A threshold relative to the background alone is uninformative where the background is nearly zero.
    """
    background_margin: float
    """A region is tested against this multiple of the background, which is itself an estimate."""
    background_cv: float
    """The coefficient of variation of the background, which does not average out over a long region."""
    min_expected_to_mean: float
    """Minimum expected rate, as a multiple of the genome's mean. Peaks of a few reads do not replicate."""
    neighbourhood_bins: int
    """Radius in which the mean rate of non-enriched bins sets a minimum expected rate. 0 disables it."""


BROAD = ShapeParameters(
    min_rate_to_mean=1.75,
    background_margin=1.5,
    background_cv=0.15,
    min_expected_to_mean=0.0,
    neighbourhood_bins=0,
)
NARROW = ShapeParameters(
    min_rate_to_mean=8.0,
    background_margin=2.0,
    background_cv=0.0,
    min_expected_to_mean=0.5,
    neighbourhood_bins=25,
)


@dataclass(frozen=True)
class PeakParameters:
    """The constants of the peak caller."""

    # Enriched regions
    broad: ShapeParameters = BROAD
    narrow: ShapeParameters = NARROW
    min_enriched_fold: float = 4.0
    """Minimum ratio of the enriched state's rate to the background."""
    switch_penalty: float = 5.0
    """The log-likelihood penalty for a state transition. Lower values fragment low-coverage domains."""

    # The test
    overdispersion_bases: int = 4_000
    """Region length at which a tile's full overdispersion applies. Shorter regions scale it linearly."""
    min_test_bases: int = 800
    """Minimum length of a test. The test count is the mappable length / max(this, region length)."""
    control_min_log_p: float = 4.0
    """Minimum −log10 p at which enrichment of IgG or input raises a region's expected count.

    The threshold is needed because IgG is mildly enriched wherever an active mark is.
    """
    min_domain_fraction: float = 0.01
    """Broad peaks that cover a smaller fraction of the genome may be the upper tail of the background."""
    min_sparse_domain_fold: float = 4.0
    """Minimum fold enrichment of broad peaks if they cover less than `min_domain_fraction` of the genome."""
    max_domain_score: float = 0.1
    """With the score as the correction, a domain is split only where the score falls below this value."""

    # Edges of narrow peaks
    edge_to_typical_height: float = 0.06
    """A peak ends at this fraction of the library's typical height. Lower shoulders do not replicate."""
    edge_to_local_height: float = 0.2
    """Unless the mark is spreading, a peak also ends at this fraction of its local height."""
    height_window_bins: int = 5
    """Width of the moving mean, and radius of the maximum, that define the local height."""
    edge_penalty_reads: float = 4.0
    """Penalty for each edge, in reads, so that a random dip does not split a peak."""
    scale_factor: float = 3.0
    """Divisor of the edge rate in each pass of the search for weak peaks adjacent to strong ones."""
    weak_peak_penalty_reads: float = 8.0
    """Penalty for each edge of a weak peak, in reads. It is higher because they are not tested separately."""
    max_edge_padding: int = 150
    """Maximum padding of an edge by the local read spacing, in bases: about half a fragment."""
    min_peak_width: int = 200
    """Width to which shorter peaks are padded, in bases: about one fragment."""
    summit_radius: int = 140
    """Radius of the triangular kernel that smooths the reads to locate the summit, in bases."""

    def get_shape(self, is_broad: bool) -> ShapeParameters:
        return self.broad if is_broad else self.narrow


DEFAULT_PEAK_PARAMETERS = PeakParameters()
