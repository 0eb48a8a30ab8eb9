"""The fitting of each model family, and its cross-validation by chromosome."""

from typing import Any, NamedTuple

import numpy as np

from tagclear.core.model import TREE_FAMILIES, Model
from tagclear.methods.patty.predict import Features, concatenate_features, make_predictor
from tagclear.runtime.parallel import map_in_threads
from tagclear.workflows.training.logistic import compute_prior_log_odds, fit_logistic

FOLD_COUNT = 5
FOREST_TREE_COUNT = 100  # scikit-learn's default


class TreeEnsembleFit(NamedTuple):
    """A scikit-learn `estimator`, its trees as arrays, and the initial logit of boosting (0 for a forest)."""

    estimator: Any
    parameters: dict[str, np.ndarray]
    intercept: float


def _serialize_trees(trees: list[Any], node_values: list[np.ndarray]) -> dict[str, np.ndarray]:
    """Return the concatenated nodes of `trees`, whose predictions are `node_values`, as three arrays.

    "roots" holds each tree's first node index. "links", of shape (nodes, 3), holds the feature, left child
    and right child, or -1 for a leaf. "numbers" holds a split's threshold or a leaf's value.
    """
    root_indices = np.cumsum([0, *(tree.node_count for tree in trees)])[:-1]
    links = []
    numbers = []
    for tree, root_index, values in zip(trees, root_indices, node_values, strict=True):
        is_leaf = tree.children_left < 0
        splits = np.column_stack(
            [tree.feature, tree.children_left + root_index, tree.children_right + root_index]
        )
        links.append(np.where(is_leaf[:, None], -1, splits))
        numbers.append(np.where(is_leaf, values, tree.threshold))
    return {
        "roots": root_indices.astype(np.int32),
        "links": np.vstack(links).astype(np.int32),
        "numbers": np.concatenate(numbers),
    }


def fit_trees(
    family: str, features: np.ndarray, labels: np.ndarray, seed: int, threads: int
) -> TreeEnsembleFit:
    """Fit the `family` "forest" or "boosting" to `features`, of shape (observations, features)."""
    from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

    if family == "forest":
        forest = RandomForestClassifier(FOREST_TREE_COUNT, random_state=seed, n_jobs=threads)
        forest.fit(features, labels)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        node_values = [tree.value[:, 0, 1] / len(trees) for tree in trees]
        return TreeEnsembleFit(forest, _serialize_trees(trees, node_values), 0.0)
    booster = GradientBoostingClassifier(max_features="sqrt", random_state=seed)
    booster.fit(features, labels)
    trees = [estimator.tree_ for estimator in booster.estimators_[:, 0]]
    node_values = [tree.value[:, 0, 0] * booster.learning_rate for tree in trees]
    return TreeEnsembleFit(booster, _serialize_trees(trees, node_values), compute_prior_log_odds(labels))


def fit_model(
    mark: str,
    family: str,
    features: Features,
    labels: np.ndarray,
    seed: int,
    threads: int,
    warm_start: Model | None = None,
) -> Model:
    """Return a model of `family` for `mark`, fitted to `features` by channel and boolean `labels`.

    `warm_start` is a model of similar data, from which logistic regression converges in fewer iterations.
    """
    channels = tuple(features)
    if family == "logistic":
        parameters, intercept = _fit_channel_weights(features, labels, warm_start)
        if "sequence" not in channels:
            return Model(mark, parameters, intercept)
    elif family in TREE_FAMILIES:
        _, parameters, intercept = fit_trees(
            family, concatenate_features(features, channels), labels, seed, threads
        )
    else:
        from tagclear.workflows.training.networks import fit_network

        parameters = fit_network(family, features, labels, seed, threads)
        intercept = 0.0
    return Model(mark, {}, intercept, family=family, inputs=channels, parameters=parameters)


def _fit_channel_weights(
    features: Features, labels: np.ndarray, warm_start: Model | None
) -> tuple[dict[str, np.ndarray], float]:
    """Return the logistic regression weights for each channel of `features`, and the intercept."""
    channels = tuple(features)
    initial_fit = None
    if warm_start is not None:
        initial_weights = warm_start.weights or warm_start.parameters
        initial_fit = (np.concatenate(list(initial_weights.values())), warm_start.intercept)
    weights, intercept = fit_logistic(concatenate_features(features, channels), labels, initial_fit)
    split_indices = np.cumsum([features[channel].shape[1] for channel in channels])[:-1]
    return dict(zip(channels, np.split(weights, split_indices), strict=True)), intercept


def assign_chromosome_folds(chrom: np.ndarray) -> np.ndarray:
    """Return each window's fold index, given its chromosome `chrom`, with the fold sizes balanced greedily.

    A chromosome is never split between folds, because adjacent windows overlap.
    """
    _, chrom_index, window_counts = np.unique(chrom, return_inverse=True, return_counts=True)
    fold_sizes = np.zeros(min(FOLD_COUNT, len(window_counts)))
    fold_by_chrom = np.empty(len(window_counts), int)
    for index in np.argsort(-window_counts, kind="stable"):
        smallest_fold = fold_sizes.argmin()
        fold_by_chrom[index] = smallest_fold
        fold_sizes[smallest_fold] += window_counts[index]
    return fold_by_chrom[chrom_index]


def compute_held_out_scores(
    model: Model, features: Features, labels: np.ndarray, folds: np.ndarray, seed: int, threads: int
) -> np.ndarray:
    """Return each window's score from a model of the same family as `model`, fitted to the other `folds`."""
    scores = np.empty(len(labels))
    # Boosting is single-threaded, so its folds run concurrently. The other families use `threads` internally.
    concurrent_folds = min(threads, FOLD_COUNT) if model.family == "boosting" else 1

    def score_fold(fold: int) -> None:
        is_test = folds == fold
        training_features = {channel: values[~is_test] for channel, values in features.items()}
        test_features = {channel: values[is_test] for channel, values in features.items()}
        fold_model = fit_model(
            model.mark, model.family, training_features, labels[~is_test], seed, threads, warm_start=model
        )
        scores[is_test] = make_predictor(fold_model, threads)(test_features)

    list(map_in_threads(score_fold, range(folds.max() + 1), concurrent_folds))
    return scores
