"""Finds and classifies plateaus: runs of over 400 kb with an elevated floor.

A plateau's floor is a low quantile of its blocks' fold enrichments. Each plateau is either a domain of the
mark or a copy-number gain.
"""

from typing import NamedTuple

import numpy as np

from tagclear.core.marks import Mark
from tagclear.core.runs import find_runs
from tagclear.methods.peaks.parameters import BackgroundParameters
from tagclear.methods.peaks.segments import decode_viterbi_path
from tagclear.methods.peaks.tiles import BlockSums


class Plateaus(NamedTuple):
    """Half-open ranges of blocks. `fold` is the ratio of each plateau's floor to the background."""

    start: np.ndarray
    stop: np.ndarray
    fold: np.ndarray

    def select(self, rows: np.ndarray) -> Plateaus:
        return Plateaus(*(column[rows] for column in self))

    def make_mask(self, block_count: int) -> np.ndarray:
        """Return a mask of length `block_count` that is True for the blocks in any plateau."""
        is_covered = np.zeros(block_count, bool)
        for start, stop in zip(self.start, self.stop, strict=True):
            is_covered[start:stop] = True
        return is_covered


def compute_floor(reads: np.ndarray, exposures: np.ndarray, parameters: BackgroundParameters) -> float:
    """Return the `floor_quantile` of `reads` divided by `exposures`, among the blocks that have reads."""
    has_reads = reads > 0
    return float(np.quantile(reads[has_reads] / exposures[has_reads], parameters.floor_quantile))


def compute_typical_fold(sums: BlockSums, rates: np.ndarray, is_included: np.ndarray) -> float:
    """Return the median fold enrichment of the enriched tiles in the blocks of the mask `is_included`.

    `rates` is each block's background in reads per tile. The result is 0 if there is no such tile.
    """
    blocks = np.flatnonzero(is_included & (sums.enriched_tiles > 0))
    if not len(blocks):
        return 0.0
    tile_counts = sums.enriched_tiles[blocks]
    folds = sums.enriched_reads[blocks] / (tile_counts * rates[blocks])
    return float(np.quantile(folds, 1 / 2, weights=tile_counts, method="inverted_cdf"))


def find_plateaus(sums: BlockSums, rates: np.ndarray, parameters: BackgroundParameters) -> Plateaus:
    """Return the plateaus above the background `rates`, which are in reads per tile for each block.

    The blocks are segmented by a two-state hidden Markov model with negative binomial emissions.
    """
    reads = sums.reads
    expected = sums.tiles * rates
    fold = parameters.plateau_fold
    size = parameters.block_nb_size
    log_size_ratio = np.log((fold * expected + size) / (expected + size))
    log_likelihood_ratios = reads * np.log(fold) - (reads + size) * log_size_ratio
    evidence = np.clip(log_likelihood_ratios, *parameters.plateau_evidence_range).astype(np.float32)
    offsets = np.array([0, len(reads)])
    start, stop = find_runs(
        decode_viterbi_path(evidence, offsets, parameters.plateau_switch_penalty), offsets
    )
    folds = [
        compute_floor(reads[blocks], expected[blocks], parameters)
        for blocks in map(slice, start, stop, strict=True)
    ]
    return Plateaus(start, stop, np.array(folds))


def classify_plateaus(
    plateaus: Plateaus,
    sums: BlockSums,
    rates: np.ndarray,
    mark: Mark | None,
    has_control: bool,
    parameters: BackgroundParameters,
) -> np.ndarray:
    """Return True for each plateau that is a domain of `mark`, and False for a copy-number gain.

    A control or a narrow mark has only gains, and a mark with large domains has only domains. Otherwise, if
    the library has shorter domains, a plateau is a domain if its floor is closer to their fold than to the
    background, on the log scale. Without shorter domains, it is a domain only if `has_control`, because
    `rates` already includes the gains that the control shows.
    """
    if mark is None or not mark.is_broad:
        return np.zeros(len(plateaus.fold), bool)
    if mark.has_large_domains:
        return np.ones(len(plateaus.fold), bool)
    is_outside = ~plateaus.make_mask(len(rates))
    domain_fold = compute_typical_fold(sums, rates, is_outside)
    domain_fraction = sums.enriched_tiles[is_outside].sum() / sums.tiles.sum()
    if domain_fold >= parameters.min_domain_fold and domain_fraction >= parameters.min_domain_fraction:
        return plateaus.fold >= np.sqrt(domain_fold)
    return np.full(len(plateaus.fold), has_control)
