"""Selects the bin width of the embedding from the autocorrelation of the pooled counts."""

import numpy as np

from tagclear.methods.clustering.parameters import DEFAULT_PARAMETERS, ClusteringParameters


def select_bin_width(
    tile_counts: list[np.ndarray], tile_width: int, parameters: ClusteringParameters = DEFAULT_PARAMETERS
) -> int:
    """Return the narrowest candidate width, in bp, at which adjacent bins are only weakly correlated.

    That is about the width of the mark's features. The widest candidate is returned if none qualifies.
    `tile_counts` holds one array per chromosome: the counts of all cells in tiles of `tile_width` bp.
    """
    max_tile_count = parameters.candidate_bin_tiles[-1]
    padded_counts = [np.pad(counts, (0, -len(counts) % max_tile_count)) for counts in tile_counts]
    windows = np.concatenate(padded_counts).reshape(-1, max_tile_count)
    windows = windows[windows.any(axis=1)]
    if len(windows) < parameters.dimension_count:  # the widest bins would be fewer than the dimensions
        return tile_width
    for tile_count in parameters.candidate_bin_tiles:
        bin_counts = windows.reshape(-1, tile_count).sum(axis=1)
        if _has_low_autocorrelation(bin_counts, parameters):
            return tile_count * tile_width
    return max_tile_count * tile_width


def _has_low_autocorrelation(bin_counts: np.ndarray, parameters: ClusteringParameters) -> bool:
    """Return True if `bin_counts` is overdispersed, and its underlying rates have a low lag-1 correlation.

    Counts are modelled as Poisson, so the variance of the rates is that of the counts minus their mean.
    """
    cap = np.quantile(bin_counts[bin_counts > 0], parameters.winsorizing_quantile)
    counts = np.minimum(bin_counts, cap)
    deviations = counts - counts.mean()
    excess_sum_of_squares = deviations @ deviations - counts.sum()
    min_excess = parameters.min_overdispersion_z_score * counts.mean() * np.sqrt(2 * len(counts))
    lagged_product = deviations[1:] @ deviations[:-1]
    return bool(
        excess_sum_of_squares > min_excess
        and lagged_product < parameters.max_bin_autocorrelation * excess_sum_of_squares
    )
