"""Open sites, each a core with two flanks, and a library's counts in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tagclear.core.background import Background
from tagclear.core.genome import expand_ranges
from tagclear.core.runs import find_runs
from tagclear.methods.bias.tracks import AccessibilityTrack


@dataclass(frozen=True)
class Sites:
    """Disjoint open sites in ascending order, as half-open ranges of bins.

    For each site, `start` ≤ `core_start` < `core_stop` ≤ `stop`. The flanks are the bins outside the core.
    """

    start: np.ndarray
    core_start: np.ndarray
    core_stop: np.ndarray
    stop: np.ndarray

    @classmethod
    def from_tracks(cls, tracks: Sequence[AccessibilityTrack], offsets: np.ndarray, flank_bins: int) -> Sites:
        """Return the sites whose cores are the union of the cores of `tracks`.

        A flank is `flank_bins` wide, but is truncated halfway to the next core and at the chromosome's ends.
        """
        is_core = np.zeros(offsets[-1], bool)
        for track in tracks:
            is_core[track.core_bins] = True
        core_start, core_stop = find_runs(is_core, offsets)
        chrom = np.searchsorted(offsets, core_start, "right") - 1
        start = np.maximum(core_start - flank_bins, offsets[chrom])
        stop = np.minimum(core_stop + flank_bins, offsets[chrom + 1])
        overlapping = np.flatnonzero(stop[:-1] > start[1:])
        midpoints = (core_stop[overlapping] + core_start[overlapping + 1]) // 2
        stop[overlapping] = midpoints
        start[overlapping + 1] = midpoints
        return cls(start, core_start, core_stop, stop)

    def __len__(self) -> int:
        return len(self.start)

    def select(self, indices: np.ndarray) -> Sites:
        return Sites(
            self.start[indices], self.core_start[indices], self.core_stop[indices], self.stop[indices]
        )

    @cached_property
    def bins(self) -> np.ndarray:
        """The grid index of every bin of every site. Arrays "per site bin" have this order."""
        return expand_ranges(self.start, self.stop)[0]

    @cached_property
    def _zone_offsets(self) -> np.ndarray:
        """The offsets in `bins` of each site's left flank, core and right flank, followed by `len(bins)`."""
        lengths = np.diff([self.start, self.core_start, self.core_stop, self.stop], axis=0)
        return np.concatenate([[0], np.cumsum(lengths.T)])

    def repeat(self, values: np.ndarray) -> np.ndarray:
        """Return the per-site `values` expanded to one value per site bin."""
        return np.repeat(values, self.stop - self.start)

    def sum_zones(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each site's sums of `values` (per site bin) over its core, and over its two flanks."""
        cumulative = np.zeros(len(values) + 1)
        np.cumsum(values, dtype=float, out=cumulative[1:])
        left, core, right = np.diff(cumulative[self._zone_offsets]).reshape(len(self), -1).T
        return core, left + right


class SiteCounts(NamedTuple):
    """The counts of a library in the core and in both flanks combined, with one value per site.

    `core` and `flank` are observed reads, the `_background` fields are expected reads, and widths are in
    bins. The excess is the observed reads minus the background.
    """

    core: np.ndarray
    flank: np.ndarray
    core_background: np.ndarray
    flank_background: np.ndarray
    core_width: np.ndarray
    flank_width: np.ndarray

    @classmethod
    def from_library(cls, counts: np.ndarray, background: Background, sites: Sites) -> SiteCounts:
        """Return the sums of `counts` (reads per bin) and `background` in each site's core and flanks."""
        core, flank = sites.sum_zones(counts[sites.bins])
        core_background, flank_background = sites.sum_zones(background.get_bin_rates(sites.bins))
        core_width = sites.core_stop - sites.core_start
        flank_width = sites.stop - sites.start - core_width
        return cls(core, flank, core_background, flank_background, core_width, flank_width)

    @property
    def core_excess(self) -> np.ndarray:
        return self.core - self.core_background

    @property
    def flank_excess(self) -> np.ndarray:
        return self.flank - self.flank_background

    def select(self, indices: np.ndarray) -> SiteCounts:
        return SiteCounts(*(column[indices] for column in self))
