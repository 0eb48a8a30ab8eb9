"""Estimates a library's background: the rate of untargeted reads outside open sites.

    rate = local level × copy-number gain × (β₀ + β₁ × the control's rate + β₂ × the bias at open sites)

Every factor is constant within a block, and is fitted to the tiles that are not enriched.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tagclear.core.background import BINS_PER_TILE, Background
from tagclear.core.marks import Mark
from tagclear.core.regression import fit_nonnegative_poisson
from tagclear.methods.peaks.parameters import DEFAULT_BACKGROUND_PARAMETERS, BackgroundParameters
from tagclear.methods.peaks.plateaus import classify_plateaus, find_plateaus
from tagclear.methods.peaks.tiles import BLOCK, BlockSums, Tiles


class BackgroundEstimate(NamedTuple):
    """A library's background, with the statistics that are estimated along with it.

    Outside enriched tiles, a tile's count has the variance mean × (1 + `overdispersion`). `mean_rate` is the
    mean reads per bin of the entire library, and `total_reads` the sum of the background over the mappable
    tiles. `domain_blocks` and `gain_blocks` are per-block masks of the plateaus that are domains of the mark
    and copy-number gains, respectively.
    """

    background: Background
    mappable_bins: int
    total_reads: float
    overdispersion: float
    mean_rate: float
    domain_blocks: np.ndarray
    gain_blocks: np.ndarray
    has_control: bool


def _compute_moving_sum(values: np.ndarray, radius: int) -> np.ndarray:
    """Return the sum of `values` within `radius` elements of each index, truncated at both ends."""
    cumulative = np.pad(np.concatenate([[0], np.cumsum(values)]), radius, "edge")
    return cumulative[2 * radius + 1 :] - cumulative[: len(values)]


def _has_converged(rates: np.ndarray, previous: np.ndarray, parameters: BackgroundParameters) -> bool:
    """Return True if the mean absolute log ratio of `rates` to `previous` is below the tolerance."""
    return bool(np.abs(np.log(rates / previous)).mean() < parameters.tolerance)


def _group_similar_blocks(features: np.ndarray, parameters: BackgroundParameters) -> np.ndarray:
    """Return a group index for each block. Blocks with nearly equal columns of `features` share a group."""
    codes = (np.log1p(features) / parameters.feature_log_step).astype(int)
    keys = np.ravel_multi_index(tuple(codes), codes.max(axis=1) + 1)
    return np.unique(keys, return_inverse=True)[1]


def fit_baseline(tiles: Tiles, features: np.ndarray, parameters: BackgroundParameters) -> np.ndarray:
    """Return each block's background, in reads per tile, as a non-negative combination of `features`.

    `features` has the shape (feature, block). The initial rates are proportional to its last row. Tile
    classification and Poisson regression then alternate until the rates converge.
    """
    rates = parameters.initial_relative_level * tiles.mean_reads * features[-1] / features[-1].mean()
    groups = _group_similar_blocks(features, parameters)
    for _ in range(parameters.max_iterations):
        previous = rates
        sums = tiles.classify(previous, parameters)
        # A pseudocount of one read and one tile, divided among the blocks, keeps the rate positive.
        reads = np.bincount(groups, sums.background_reads + 1 / len(groups))
        exposures = np.array(
            [np.bincount(groups, row) for row in features * (sums.background_tiles + 1 / len(groups))]
        )
        rates = (
            fit_nonnegative_poisson(reads, np.zeros(len(reads)), exposures, np.ones(len(reads))) @ features
        )
        if _has_converged(rates, previous, parameters):
            break
    return rates


def smooth_levels(
    sums: BlockSums, baseline: np.ndarray, is_used: np.ndarray, parameters: BackgroundParameters
) -> np.ndarray:
    """Return each block's local background level, as a multiple of `baseline` (reads per tile).

    The level is estimated from the background tiles of the nearby blocks in the mask `is_used`. The estimate
    at each of `parameters.smoothing_radii` is shrunk towards the estimate at the previous, wider radius.
    """
    reads = sums.background_reads * is_used
    expected = sums.background_tiles * baseline * is_used
    levels = np.ones(len(reads))
    for radius in parameters.smoothing_radii:
        prior_expected = parameters.prior_reads / levels
        levels = (_compute_moving_sum(reads, radius) + parameters.prior_reads) / (
            _compute_moving_sum(expected, radius) + prior_expected
        )
    return np.maximum(levels, parameters.min_relative_level)


def resolve_plateaus(
    tiles: Tiles, baseline: np.ndarray, mark: Mark | None, has_control: bool, parameters: BackgroundParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the blocks in domains, and each block's copy-number fold (1 outside gains).

    A gain may contain a higher gain, so the search is repeated with `baseline` multiplied by the current
    gains.
    """
    gains = np.ones(len(baseline))
    for _ in range(parameters.max_iterations):
        rates = baseline * gains
        sums = tiles.classify(rates, parameters)
        plateaus = find_plateaus(sums, rates, parameters)
        is_domain = classify_plateaus(plateaus, sums, rates, mark, has_control, parameters)
        new_gains = plateaus.select(~is_domain & (plateaus.fold > 1))
        if not len(new_gains.fold):
            break
        for start, stop, fold in zip(*new_gains, strict=True):
            gains[start:stop] *= fold
    # Extend each gain by one block on both sides, because its true edge lies within the adjacent block.
    padded = np.pad(gains, 1, "edge")
    gains = np.maximum.reduce([padded[:-2], gains, padded[2:]])
    return plateaus.select(is_domain).make_mask(len(baseline)), gains


def estimate_background(
    counts: np.ndarray,
    mark: Mark | None = None,
    control: Background | None = None,
    signal_fraction: np.ndarray | None = None,
    parameters: BackgroundParameters = DEFAULT_BACKGROUND_PARAMETERS,
) -> BackgroundEstimate:
    """Return the background of `counts` (reads per bin). `mark` is None if the library is itself a control.

    `control` is the background of ATAC, IgG or input. It is a regression feature, so its weight depends on
    how well it predicts the library. The bias that the per-bin `signal_fraction` removes is another feature,
    because bias at open sites is accompanied by diffuse background.
    """
    if mark is not None and mark.has_large_domains:
        parameters = replace(parameters, min_rate_to_mean=parameters.large_domain_rate_to_mean)
    tiles = Tiles.from_counts(counts, parameters)
    features = np.ones((1, -(-len(tiles.reads) // BLOCK)))
    if signal_fraction is not None:
        bins = np.flatnonzero(signal_fraction < 1)
        site_bias = np.bincount(
            bins // (BLOCK * BINS_PER_TILE), counts[bins] * (1 - signal_fraction[bins]), features.shape[1]
        )
        features = np.vstack([site_bias, features])
    if control is not None:
        control_rates = control.rates[::BLOCK]
        features = np.vstack([features, control_rates / np.median(control_rates)])
    baseline = fit_baseline(tiles, features, parameters)
    is_domain, gains = resolve_plateaus(tiles, baseline, mark, control is not None, parameters)
    baseline = baseline * gains

    rates = baseline
    sums = tiles.classify(rates, parameters)
    for _ in range(parameters.max_iterations):
        previous = rates
        rates = baseline * smooth_levels(sums, baseline, ~is_domain, parameters)
        sums = tiles.classify(rates, parameters)
        if _has_converged(rates, previous, parameters):
            break

    variance_ratio = sums.squared_residuals[~is_domain].sum() / max(
        sums.background_reads[~is_domain].sum(), 1
    )
    bin_rates = np.repeat((rates / BINS_PER_TILE).astype(np.float32), BLOCK)[: len(tiles.reads)]
    return BackgroundEstimate(
        Background(bin_rates),
        mappable_bins=int(BINS_PER_TILE * sums.tiles.sum()),
        total_reads=float(rates @ sums.tiles),
        overdispersion=float(max(variance_ratio - 1, 0)),
        mean_rate=tiles.mean_reads / BINS_PER_TILE,
        domain_blocks=is_domain & (sums.tiles > 0),
        gain_blocks=(gains > 1) & (sums.tiles > 0),
        has_control=control is not None,
    )
