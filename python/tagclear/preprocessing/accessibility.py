"""Sources of chromatin accessibility: ATAC, or proxies such as other reads, a track or a list of sites."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tagclear.core.background import Background
from tagclear.core.genome import BIN_SIZE, Grid, Intervals
from tagclear.core.marks import Mark
from tagclear.core.model import Model
from tagclear.core.regions import Regions
from tagclear.io.tables.genes import Genes
from tagclear.methods.bias.parameters import DEFAULT_PARAMETERS
from tagclear.methods.bias.tracks import AccessibilityTrack, detect_sites, make_listed_track
from tagclear.methods.peaks.background import estimate_background
from tagclear.options import defaults
from tagclear.preprocessing.pileup import Pileup, compute_pileup
from tagclear.preprocessing.reads.filtering import ReadSet
from tagclear.runtime.run import Run


@dataclass(frozen=True)
class AccessibilitySource:
    """One source of accessibility: a `pileup` of reads for one model, or else `listed_sites` sites.

    Only ATAC can be scored by PATTY. `is_matched` is True if the ATAC is from the same cells as the library.
    `other_proxies` are fitted jointly with a source that is not ATAC. `uncovered_intervals` holds the
    intervals that no source covers, and is None until the sources have been checked against the library or
    its pool.
    """

    pileup: Pileup | None
    uncovered_intervals: Intervals | None = None
    is_atac: bool = True
    is_matched: bool = True
    listed_sites: Regions | None = None
    other_proxies: tuple[AccessibilitySource, ...] = ()
    _tracks: dict[bool, AccessibilityTrack] = field(default_factory=dict)

    @classmethod
    def from_atac(
        cls,
        atac: ReadSet,
        model: Model | None,
        run: Run,
        depth: float | None = None,
        include_rpm: bool = False,
    ) -> AccessibilitySource:
        """Return the pileup of `atac`. `depth` overrides its read count; `include_rpm` adds coverage."""
        models = [model] if model else []
        return cls(compute_pileup("atac", atac, run, models, depth=depth, include_rpm=include_rpm))

    @classmethod
    def from_proxy(cls, proxy: ReadSet | Regions, run: Run, include_rpm: bool = False) -> AccessibilitySource:
        """Return the source for `proxy`: a list of accessible sites, or reads or a track other than ATAC."""
        if isinstance(proxy, Regions):
            return cls(None, is_atac=False, listed_sites=proxy)
        return cls(compute_pileup("openness", proxy, run, include_rpm=include_rpm), is_atac=False)

    @property
    def sources(self) -> tuple[AccessibilitySource, ...]:
        """This source, followed by the proxies that are fitted jointly with it."""
        return (self, *self.other_proxies)

    @cached_property
    def background(self) -> Background | None:
        """The background of the reads, or None for a site list or a coverage track."""
        if self.pileup is None or not self.pileup.is_reads:
            return None
        return estimate_background(self.pileup.counts).background

    def compute_plot_values(self, grid: Grid) -> np.ndarray:
        """Return the reads per million in each bin of `grid`, or 1 at the sites of a site list."""
        if self.pileup is None:
            return self.compute_core_mask(grid, is_broad=True).astype(np.float32)
        return self.pileup.counts * np.float32(1e6 / self.pileup.summary["depth"])

    def compute_core_mask(self, grid: Grid, is_broad: bool) -> np.ndarray:
        """Return a mask of the bins of `grid` that are in the core of an accessible site."""
        is_core = np.zeros(len(grid), bool)
        is_core[self.get_track(grid, is_broad).core_bins] = True
        return is_core

    def get_track(self, grid: Grid, is_broad: bool) -> AccessibilityTrack:
        """Return the accessible sites for a broad or a narrow mark, cached for each value of `is_broad`."""
        if is_broad not in self._tracks:
            make_track = self._detect_sites if self.pileup else self._bin_listed_sites
            self._tracks[is_broad] = make_track(grid, is_broad)
        return self._tracks[is_broad]

    def _detect_sites(self, grid: Grid, is_broad: bool) -> AccessibilityTrack:
        """Return the sites in the pileup. A coverage track is first scaled to a nominal read count."""
        assert self.pileup is not None
        counts = self.pileup.counts
        background = self.background
        if background is None:
            total_reads = DEFAULT_PARAMETERS.coverage_track_reads_per_bin * np.count_nonzero(counts)
            counts = counts * np.float32(total_reads / counts.sum(dtype=float))
            background = estimate_background(counts).background
        return detect_sites(counts, grid.offsets, background, is_broad, DEFAULT_PARAMETERS)

    def _bin_listed_sites(self, grid: Grid, is_broad: bool) -> AccessibilityTrack:
        """Return the track of the listed sites.

        A narrow mark is detectable only in the flanks, so its cores are the three central bins of each site.
        """
        assert self.listed_sites is not None
        sites = self.listed_sites.require_genome_intervals(grid.genome)
        centre = (sites.start + sites.end) // 2
        if is_broad:
            start = np.minimum(centre - DEFAULT_PARAMETERS.listed_site_radius, sites.start)
            end = np.maximum(centre + DEFAULT_PARAMETERS.listed_site_radius, sites.end)
        else:
            start = centre - BIN_SIZE
            end = centre + BIN_SIZE + 1
        return make_listed_track(grid.make_overlap_mask(Intervals(sites.chrom, start, end)))


def combine_proxies(proxies: Sequence[AccessibilitySource]) -> AccessibilitySource | None:
    """Return the first of `proxies`, which plots show, with the others attached; or None if there is none."""
    if not proxies:
        return None
    first, *others = proxies
    return replace(first, other_proxies=(*first.other_proxies, *others))


def load_proxies(
    proxies: Sequence[ReadSet | Regions | None], run: Run, include_rpm: bool = False
) -> AccessibilitySource | None:
    """Return the combination of the `proxies` that are not None."""
    return combine_proxies(
        [AccessibilitySource.from_proxy(proxy, run, include_rpm) for proxy in proxies if proxy is not None]
    )


def get_promoter_proxy(genes: Genes | None, mark: Mark, correction: str) -> Regions | None:
    """Return the TSSs of `genes` if they are usable as accessible sites for `mark`, or else None."""
    if genes is None or not mark.is_depleted_at_open_sites or correction.casefold() != defaults.CORRECTION:
        return None
    start_sites = Intervals(genes.bodies.intervals.chrom, genes.tss, genes.tss + 1)
    return replace(genes.bodies, intervals=start_sites)
