"""The data that the figure of a locus displays."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

MAX_STEP_COUNT = 1_000  # per track; about one step per pixel

type Span = tuple[int, int]  # the 0-based start and exclusive end of a region


class Window(NamedTuple):
    """A genomic interval in BED coordinates. Its string form is 1-based, as in a genome browser."""

    chrom: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.chrom}:{self.start + 1:,}-{self.end:,}"

    def to_bin_slice(self, bin_size: int, offset: int = 0) -> slice:
        """Return the bins that overlap the window, where the chromosome's first bin has index `offset`."""
        return slice(offset + self.start // bin_size, offset + math.ceil(self.end / bin_size))


class GeneSpan(NamedTuple):
    """A gene's extent in BED coordinates. `strand` is 1, −1, or 0 if unknown."""

    name: str
    start: int
    end: int
    strand: int


@dataclass
class Track:
    """One row of the figure. Tracks with the same `mark` share a y scale.

    `values` is the corrected signal and `bias` the removed signal, with one element per bin of the window.
    An accessibility track has no `bias`. `rejected` lists the enriched regions that bias explains.
    """

    name: str
    mark: str
    values: np.ndarray
    bias: np.ndarray | None = None
    peaks: list[Span] = field(default_factory=list)
    rejected: list[Span] = field(default_factory=list)


@dataclass
class Locus:
    """The tracks and genes in `window`. `bin_size` is in bp, and `unit` describes the tracks' values."""

    window: Window
    bin_size: int
    unit: str
    tracks: list[Track]
    genes: list[GeneSpan] = field(default_factory=list)
    title: str = ""

    @property
    def has_bias(self) -> bool:
        """Whether any track had bias removed within the window."""
        return any(track.bias is not None and track.bias.any() for track in self.tracks)

    def compute_steps(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges in bp and the means of at most `MAX_STEP_COUNT` runs of the per-bin `values`."""
        bins_per_step = math.ceil(len(values) / MAX_STEP_COUNT)
        boundaries = np.append(np.arange(0, len(values), bins_per_step), len(values))
        first_bin = self.window.to_bin_slice(self.bin_size).start
        edges = (first_bin + boundaries) * self.bin_size
        means = np.add.reduceat(values, boundaries[:-1]) / np.diff(boundaries)
        return edges, means
