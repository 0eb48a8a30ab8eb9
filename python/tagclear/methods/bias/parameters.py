"""Every constant of the bias model, with its reason. Bins are 200 bp."""

from dataclasses import dataclass
from typing import NamedTuple


class Allowances(NamedTuple):
    """Allowances for errors that the data cannot measure, as multiples of the estimated bias.

    `marked_sites` covers the extrapolation to marked sites, and `undetected_sites` the bias at open sites
    that no track detects.
    """

    marked_sites: float
    undetected_sites: float


# ATAC's weakest sites are below its detection limit. Promoters alone hold about a third of IgG's bias.
ATAC_ALLOWANCES = Allowances(marked_sites=0.25, undetected_sites=0.15)
PROXY_ALLOWANCES = Allowances(marked_sites=0.5, undetected_sites=2.0)


@dataclass(frozen=True)
class BiasParameters:
    """The constants of the bias model, by stage. Symbols are those of `docs/methods.md`."""

    # Accessibility tracks
    site_min_fold: float = 3.0
    """Minimum ratio of a site's three-bin sum to the track's background. Regional drift stays below it."""
    site_min_z_score: float = 3.2
    """Minimum z-score of that sum. A false site has little effect, since it predicts almost no bias."""
    site_min_reads: float = 2.0
    """Minimum read count of that sum, which applies where the background is near zero."""
    core_min_summit_fraction: float = 0.3
    """A core ends where the track falls to this fraction of the highest summit within a flank's width."""
    listed_site_radius: int = 500
    """Core radius of a listed site for a broad mark, in bases. It covers the bias of a promoter."""
    coverage_track_reads_per_bin: float = 3.0
    """A coverage track has no read counts, so it is scaled to this mean over its non-empty bins."""

    # Sites
    broad_flank_bins: int = 10
    """Width of one flank for a broad mark. In a domain, 2 kb holds several reads at 1M fragments."""
    narrow_flank_bins: int = 3
    """Width of one flank for a narrow mark, whose peaks end within about 600 bp of the core."""

    # Profile
    broad_kernel_sds: tuple[float, ...] = (0.0, 200.0, 400.0)
    """Gaussian kernel SDs for a broad mark, in bases. Mixtures span 1 to about 3 times ATAC's width."""
    narrow_kernel_sds: tuple[float, ...] = (0.0, 200.0)
    """Gaussian kernel SDs for a narrow mark, in bases.

    Mixtures span up to 1.8 times ATAC's width. Wider bias would have the same shape as the mark.
    """
    max_tail_fraction: float = 0.5
    """Maximum fraction of a site's bias in the uniform tail, which IgG shows, for a broad mark.

    Without a limit, a short domain of the mark that is centred on a promoter would be fitted as bias.
    """

    # Mixture
    min_rate: float = 0.1
    """The lowest non-zero rate on the grid, in reads per core."""
    log_rate_step: float = 0.4
    """Spacing of the grid on the log scale, which is close to the width of the likelihood at `nb_size`."""
    nb_size: int = 6
    """Negative binomial size of a site's counts, which vary by about 40% beyond counting noise."""
    core_mark_log_sd: float = 0.55
    """Log-scale SD (τ) of the mark in a core around the value that its flanks predict."""
    max_depleted_core_enrichment: float = 2.0
    """Largest ρ assumed when κ is fitted for a mark that is depleted at open sites. Real ρ is 1 to 2."""
    min_mark_fold: float = 1.5
    """Minimum rate of a mark, as a multiple of the background. A lower rate is undetectable."""
    min_mark_reads: float = 1.0
    """Minimum read count that a mark adds to two full-width flanks."""
    min_mark_to_flank_bias: float = 1.0
    """Minimum ratio of the mark to the expected bias in the flanks. Scatter of the bias explains less."""
    sharp_peak_min_fold: float = 10.0
    """A peak with empty flanks, such as a factor's, is at least this multiple of the expected bias."""
    max_depleted_sharp_fraction: float = 0.01
    """Maximum fraction of sites with a sharp peak, for a mark that is depleted at open sites."""

    # Prior of the bias
    exponents: tuple[float, ...] = (0.0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2)
    """Candidates for γ. Real IgG has 0.85 to 0.9; noise in a proxy lowers it."""
    log_sds: tuple[float, ...] = (0.25, 0.5, 0.75, 1.0, 1.4, 2.0)
    """Candidates for σ. The range covers inputs from ATAC of the same cells to a list of sites."""
    closed_fractions: tuple[float, ...] = (0.0, 0.1, 0.25, 0.5, 0.75)
    """Candidates for π, the fraction of sites with no bias. Most TSSs of a full annotation are closed."""
    log_mean_range: tuple[float, float] = (-7.0, 9.0)
    """The range of α, in log reads per core: from no bias to more than any library's."""
    log_mean_step: float = 0.2
    """The spacing of the candidates for α. The offsets δ refine the estimate."""
    stratum_quantiles: tuple[float, ...] = (0.5, 0.8, 0.95)
    """Sites are stratified by accessibility, more finely where most of the bias is."""
    min_sites_per_stratum: int = 30
    """A smaller stratum is merged into the next less accessible one."""
    prior_reads: float = 5.0
    """Pseudocount that shrinks δ to 0 and ρ to 1 where a stratum has few reads."""

    # Iteration
    max_training_sites_per_stratum: int = 1_250
    """Bounds the run time of the fit. The offsets δ then have a sampling error of a few percent."""
    tolerance: float = 0.01
    """The fit stops when the expected bias changes by less than this fraction of its total."""
    max_iterations: int = 25
    """Iteration limit of the fit. Real libraries converge in fewer than half as many iterations."""

    # Evidence that the reads at unmarked sites are bias
    max_broad_flank_ratio: float = 0.6
    """Maximum flank-to-core ratio of bias for a broad mark. IgG has 0.3 to 0.4."""
    max_depleted_atac_flank_ratio: float = 1.0
    """Maximum flank-to-core ratio for a mark that is depleted at open sites, with ATAC of the same cells.

    Unlike a proxy, ATAC cannot measure the mark itself, so bias of three times ATAC's width is allowed.
    """
    max_narrow_flank_ratio: float = 0.3
    """Maximum flank-to-core ratio of bias for a narrow mark, whose flanks are shorter. IgG has about 0.2."""
    max_relative_flank_ratio: float = 1 / 3
    """Maximum flank-to-core ratio of bias relative to an active mark's ratio. Weak peaks exceed it."""
    weak_mark_relative_flank_ratio: float = 0.5
    """Flank-to-core ratio of weak peaks relative to that of strong peaks, in real active marks."""
    tn5_min_exponent: float = 0.6
    """Minimum exponent γ of Tn5 bias as a function of accessibility. Real IgG has γ near 1."""
    tn5_max_log_sd: float = 0.75
    """Maximum log-scale SD σ of Tn5 bias. IgG has 0.5 or less, and real H3K4me3 about 2."""
    tn5_max_closed_fraction: float = 0.1
    """Maximum fraction π of the open sites at which Tn5 bias is absent."""
    min_mark_to_bias_ratio: float = 5.0
    """Minimum ratio of core excess to expected bias at which the marked sites count as separated."""
    unseparated_flank_ratio_factor: float = 0.5
    """Multiplies the maximum flank-to-core ratio of an unseparated active mark, which has many weak sites."""
    min_log_odds: float = 3.0
    """Log odds (20 to 1) required for subtraction, unless the mark is depleted at open sites."""
    max_log_odds: float = 10.0
    """Log odds are clipped to this magnitude, so that no single library dominates a study's decision."""

    # Sites that a proxy misses
    min_spike_reads: float = 4.0
    """Minimum excess reads of a spike. All of them are removed, so this must exceed background clusters."""
    min_spike_fold: float = 1.5
    """Minimum fold enrichment of a proxy over the spikes that it missed, for them to count as open.

    A deep proxy has a lower enrichment there, because it misses few open sites.
    """
    max_spike_bins: int = 7
    """Maximum core width of a spike. A wider spike is not a single open site."""

    # The estimate and its interval
    min_unmarked_sites: int = 8
    """Minimum actual and effective count of unmarked sites. Fewer do not determine a distribution."""
    min_unmarked_fraction: float = 0.1
    """Minimum fraction of the accessibility at unmarked sites. Below it, the fit is an extrapolation."""
    max_proxy_bias_fraction: float = 0.5
    """Maximum fraction of a repressive mark's reads above background that a proxy may attribute to bias.

    A proxy that exceeds it is assumed to measure the mark itself instead of accessibility.
    """
    max_site_width: int = 10_000
    """Maximum width-weighted median of the core widths, in bases. Wider sites are domains."""
    min_z_score: float = 3.0
    """Minimum z-score at which an excess over the background is significant."""
    count_dispersion: float = 1.5
    """The variance-to-mean ratio of a count. It exceeds 1 because fragments are clustered."""
    background_relative_error: float = 0.05
    """The relative standard error of the background at open sites."""
    interval_z_score: float = 2.0
    """The half-width of the interval, in standard errors."""
    atac_allowances: Allowances = ATAC_ALLOWANCES
    """The allowances that apply with ATAC of the same cells."""
    proxy_allowances: Allowances = PROXY_ALLOWANCES
    """The allowances that apply with accessibility proxies."""
    shallow_site_reads: float = 10.0
    """A track with fewer reads at its median site misses most sites, and gives no upper bound."""
    max_bias_to_background_ratio: float = 1.0
    """Maximum ratio of untargeted reads at open sites to those elsewhere. IgG has 1/3, and ATAC about 1."""
    min_biased_fraction: float = 0.01
    """The verdict is "biased" if the lower limit of the bias fraction is at least this value."""
    max_unbiased_fraction: float = 0.05
    """Otherwise, the verdict is "no clear bias" if the upper limit is below this value."""

    def get_allowances(self, is_matched: bool) -> Allowances:
        return self.atac_allowances if is_matched else self.proxy_allowances

    def get_flank_bins(self, is_broad: bool) -> int:
        """Return the width of one flank, in bins."""
        return self.broad_flank_bins if is_broad else self.narrow_flank_bins


DEFAULT_PARAMETERS = BiasParameters()
