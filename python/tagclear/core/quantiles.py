"""Order statistics: quantile mapping and selection of the largest values."""

import math

import numpy as np

from tagclear.runtime.jit import compile_kernel

_MAGNITUDE_BITS = 0x7FFFFFFFFFFFFFFF  # all bits of a float64 except the sign
_MAX_SWAPS_PER_VALUE = 4  # keeps the insertion sort linear in time

_TOP_QUANTILE = 0.99
# Values below a lower quantile of a strided sample are discarded first, so that far fewer are partitioned.
_PREFILTER_QUANTILE = 0.97
_PREFILTER_STRIDE = 61


@compile_kernel
def _pack_sort_keys(float_bits: np.ndarray, index_mask: int) -> np.ndarray:
    """Return int64 keys that sort like the floats with `float_bits`, and hold their index.

    The index replaces the low-order bits that `index_mask` selects.
    """
    keys = np.empty(len(float_bits), np.int64)
    for index in range(len(float_bits)):
        monotonic_bits = float_bits[index] ^ (float_bits[index] >> 63 & _MAGNITUDE_BITS)
        keys[index] = monotonic_bits & ~index_mask | index
    return keys


@compile_kernel
def _unpack_sort_keys(
    keys: np.ndarray, index_mask: int, values: np.ndarray, sorted_values: np.ndarray
) -> bool:
    """Convert the sorted `keys` to indices into `values` in place, and fill `sorted_values`.

    An insertion sort orders the values that differ only in the `index_mask` bits. Returns False, leaving the
    output incompletely sorted, if that requires too many swaps.
    """
    for rank in range(len(keys)):
        keys[rank] &= index_mask
        sorted_values[rank] = values[np.uint64(keys[rank])]
    swap_count = 0
    for rank in range(1, len(keys)):
        while rank and sorted_values[rank] < sorted_values[rank - 1]:
            sorted_values[rank - 1], sorted_values[rank] = sorted_values[rank], sorted_values[rank - 1]
            keys[rank - 1], keys[rank] = keys[rank], keys[rank - 1]
            rank -= 1
            swap_count += 1
        if swap_count > _MAX_SWAPS_PER_VALUE * len(keys):
            return False
    return True


@compile_kernel
def _interpolate_quantiles(
    equals_next: np.ndarray, order: np.ndarray, groups: np.ndarray, reference: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Return, in the original order, the `reference` value at each element's quantile within its group.

    `equals_next` and `groups` are in the sorted `order`.
    Group g maps to `reference[bounds[g]:bounds[g + 1]]`.
    """
    group_count = len(bounds) - 1
    group_sizes = np.zeros(group_count, np.int64)
    for group in groups:
        group_sizes[group] += 1
    rank_scales = np.zeros(group_count)
    for group in range(group_count):
        rank_scales[group] = (bounds[group + 1] - bounds[group]) / max(group_sizes[group], 1)

    # The state of each group for the current run of equal values.
    lower_counts = np.zeros(group_count)
    tie_counts = np.zeros(group_count, np.int64)
    run_values = np.zeros(group_count)
    mapped_values = np.empty(len(order))
    run_start = 0
    while run_start < len(order):
        run_stop = run_start
        while run_stop < len(order) and (run_stop == run_start or equals_next[run_stop - 1]):
            tie_counts[groups[run_stop]] += 1
            run_stop += 1
        for rank in range(run_start, run_stop):
            group = groups[rank]
            if tie_counts[group]:
                max_position = bounds[group + 1] - bounds[group] - 1
                mid_rank = float(lower_counts[group] + tie_counts[group] / 2)
                position = min(max(mid_rank * float(rank_scales[group]) - 0.5, 0.0), float(max_position))
                lower = bounds[group] + int(position)
                upper = min(lower + 1, bounds[group] + max_position)
                fraction = position - int(position)
                run_values[group] = reference[lower] + fraction * (reference[upper] - reference[lower])
                lower_counts[group] += tie_counts[group]
                tie_counts[group] = 0
            mapped_values[order[rank]] = run_values[group]
        run_start = run_stop
    return mapped_values


class RankedVector:
    """The ranks of a vector, computed once for repeated quantile mapping. Ties receive their mid-rank."""

    def __init__(self, values: np.ndarray) -> None:
        values = np.ascontiguousarray(values, np.float64)
        index_mask = (1 << len(values).bit_length()) - 1
        # Sorting packed keys is several times faster than argsort.
        order = _pack_sort_keys(values.view(np.int64), index_mask)
        order.sort()
        sorted_values = np.empty(len(values))
        is_sorted = _unpack_sort_keys(order, index_mask, values, sorted_values)
        if not is_sorted:
            order = np.argsort(values)
            sorted_values = values.take(order)
        self._order = order.astype(np.uint32)
        self._equals_next = sorted_values[1:] == sorted_values[:-1]

    def map_quantiles(self, reference: np.ndarray) -> np.ndarray:
        """Return the value at each element's quantile in the sorted `reference`, of any length."""
        groups = np.zeros(len(self._order), np.int16)
        bounds = np.array([0, len(reference)])
        return _interpolate_quantiles(self._equals_next, self._order, groups, reference, bounds)

    def map_group_quantiles(
        self, groups: np.ndarray, reference: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        """Return the `reference` value at each element's quantile within its group in `groups`.

        Group g maps to `reference[bounds[g]:bounds[g + 1]]`, which must be sorted and non-empty.
        """
        sorted_groups = groups.astype(np.int16, copy=False).take(self._order)
        return _interpolate_quantiles(self._equals_next, self._order, sorted_groups, reference, bounds)


def select_top_percentile(values: np.ndarray) -> np.ndarray:
    """Return the `values` at or above the 99th percentile, or the largest 1% if that is the minimum."""
    top_count = len(values) - math.ceil(_TOP_QUANTILE * (len(values) - 1))
    candidates = values[values >= np.quantile(values[::_PREFILTER_STRIDE], _PREFILTER_QUANTILE)]
    if len(candidates) < top_count:
        candidates = values
    largest_values = np.partition(candidates, -top_count)[-top_count:]
    threshold = largest_values[0]
    if threshold > values.min():
        return values[values >= threshold]
    return largest_values  # the threshold would select every value


def flag_largest_values(values: np.ndarray, count: int) -> np.ndarray:
    """Return a mask of the `count` largest `values`. Ties are resolved in favour of the lower index."""
    if not 0 < count < len(values):
        return np.full(len(values), count > 0)
    threshold = np.partition(values, -count)[-count]
    is_selected = values > threshold
    remaining_count = count - np.count_nonzero(is_selected)
    is_selected[np.flatnonzero(values == threshold)[:remaining_count]] = True
    return is_selected
