"""Applies a model of any family to window features."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from tagclear.core.model import TREE_FAMILIES, Model, apply_logistic_function
from tagclear.runtime.jit import compile_kernel, int64
from tagclear.runtime.parallel import map_in_threads

Features = Mapping[str, np.ndarray]  # for each channel, an array with the shape (bin, feature)

_TREE_BLOCK_ROWS = 256  # bounds the rows that every tree revisits, so that they can stay in the CPU cache


def concatenate_features(features: Features, channels: tuple[str, ...]) -> np.ndarray:
    """Return the `features` of `channels` side by side, as one float32 array with one row per bin."""
    return np.hstack([features[channel] for channel in channels], dtype=np.float32)


@compile_kernel
def _sum_leaf_values(
    matrix: np.ndarray, roots: np.ndarray, links: np.ndarray, node_values: np.ndarray
) -> np.ndarray:
    """Return, for each row of `matrix`, the sum of its leaf values in the trees that start at `roots`.

    A row of `links` holds a node's split feature (−1 at a leaf) and its two children. `node_values` holds its
    threshold, or a leaf's value. All rows descend a tree together, one level at a time and without branches,
    so that no iteration depends on the previous one.
    """
    sums = np.zeros(len(matrix))
    active_rows = np.empty(len(matrix), np.uint32)
    active_nodes = np.empty(len(matrix), np.uint32)
    for root in roots:
        active_count = len(matrix)
        for index in range(active_count):
            active_rows[index] = index
            active_nodes[index] = root
        while active_count:
            next_count = np.uint32(0)
            for index in range(active_count):
                row = active_rows[index]
                node = active_nodes[index]
                feature = links[node, 0]
                node_value = node_values[node]
                sums[row] += node_value * (feature < 0)
                is_right = matrix[row, np.uint32(max(feature, 0))] > node_value
                child = links[node, np.uint32(1 + is_right)]
                active_rows[next_count] = row
                active_nodes[next_count] = child
                next_count += np.uint32(feature >= 0)  # a row that reached a leaf is overwritten
            active_count = int64(next_count)
    return sums


def _predict_logistic(model: Model, features: Features) -> np.ndarray:
    """Return one probability per bin from the logistic regression `model`."""
    weights = model.weights or model.parameters
    logits = np.sum([features[channel] @ weights[channel] for channel in model.channels], axis=0)
    return apply_logistic_function(model.intercept + logits)


def _predict_trees(model: Model, threads: int, features: Features) -> np.ndarray:
    """Return one probability per bin from `model`, which is a random forest or boosted trees."""
    matrix = concatenate_features(features, model.channels)
    tree_arrays = [model.parameters[name] for name in ("roots", "links", "numbers")]
    blocks = [matrix[start : start + _TREE_BLOCK_ROWS] for start in range(0, len(matrix), _TREE_BLOCK_ROWS)]
    block_sums = map_in_threads(lambda block: _sum_leaf_values(block, *tree_arrays), blocks, threads)
    sums = np.concatenate(list(block_sums))
    return sums if model.family == "forest" else apply_logistic_function(sums + model.intercept)


def make_predictor(model: Model, threads: int) -> Callable[[Features], np.ndarray]:
    """Return a function that maps features to one probability per bin, using `model`."""
    if model.family == "logistic":
        return partial(_predict_logistic, model)
    if model.family in TREE_FAMILIES:
        return partial(_predict_trees, model, threads)
    from tagclear.methods.patty.networks import make_network_predictor  # importing torch is slow

    return make_network_predictor(model, threads)
