"""Measures how well an expression model trained on one cell type predicts held-out genes in another."""

from typing import NamedTuple

import numpy as np

from tagclear.core.genome import Intervals
from tagclear.core.quantiles import RankedVector

EXPRESSION_MODELS = ("linear", "boosted", "grouped")
# Maximum distances in bp from the TSS to the centre of a proximal and of a distal region.
PROXIMAL_DISTANCE = 1_000
DISTAL_DISTANCE = 500_000
TRAINING_FRACTION = 0.8  # of the genes; the others are the test set
# Thresholds on log2 expression across cell types, which define the JMnorm paper's four gene classes.
HIGH_EXPRESSION_MEAN = 0.5
VARIABLE_EXPRESSION_SD = 0.2
MIN_GENES_PER_PREDICTOR = 2  # a class with no more training genes than this uses the model of all genes
POSITION_BITS = 32  # a sort key holds the chromosome index above this many bits of position


class ExpressionDataset(NamedTuple):
    """One cell type's `predictors` (gene, predictor) and log `expression` (gene,)."""

    predictors: np.ndarray
    expression: np.ndarray


class GeneWindows:
    """An index of each gene's proximal and distal regions, which is built once for all samples."""

    def __init__(self, regions: Intervals, chrom: np.ndarray, tss: np.ndarray) -> None:
        centre_keys = regions.chrom.astype(np.int64) << POSITION_BITS | (regions.start + regions.end) // 2
        self._region_order = np.argsort(centre_keys)
        sorted_keys = centre_keys[self._region_order]
        chrom_keys = chrom.astype(np.int64) << POSITION_BITS
        self._window_bounds = [
            np.searchsorted(sorted_keys, chrom_keys + np.maximum(tss + offset, 0))
            for offset in (-DISTAL_DISTANCE, -PROXIMAL_DISTANCE, PROXIMAL_DISTANCE, DISTAL_DISTANCE)
        ]

    def compute_predictors(self, log_values: np.ndarray) -> np.ndarray:
        """Return each mark's proximal mean and then each mark's distal mean, with the shape (gene, 2 × mark).

        `log_values` has the shape (mark, region). A window without regions has a mean of 0.
        """
        prefix_sums = np.cumsum(log_values[:, self._region_order], axis=1, dtype=float)
        prefix_sums = np.pad(prefix_sums, ((0, 0), (1, 0)))
        distal_start, proximal_start, proximal_stop, distal_stop = self._window_bounds
        proximal_sums = prefix_sums[:, proximal_stop] - prefix_sums[:, proximal_start]
        distal_sums = prefix_sums[:, distal_stop] - prefix_sums[:, distal_start] - proximal_sums
        proximal_counts = proximal_stop - proximal_start
        distal_counts = distal_stop - distal_start - proximal_counts
        proximal_means = proximal_sums / np.maximum(proximal_counts, 1)
        distal_means = distal_sums / np.maximum(distal_counts, 1)
        return np.vstack([proximal_means, distal_means]).T


def normalize_expression(expression: np.ndarray) -> np.ndarray:
    """Return log2(`expression` + 1), with the shape (cell type, gene), quantile-normalized to its mean."""
    log_expression = np.log2(expression + 1)
    sorted_means = np.sort(log_expression.mean(axis=0))
    return np.array([RankedVector(row).map_quantiles(sorted_means) for row in log_expression])


def classify_genes(log_expression: np.ndarray) -> np.ndarray:
    """Return each gene's class from 0 to 3, by its mean and its variability across cell types (the rows)."""
    is_high = log_expression.mean(axis=0) >= HIGH_EXPRESSION_MEAN
    is_variable = log_expression.std(axis=0) >= VARIABLE_EXPRESSION_SD
    return 2 * is_high + is_variable


def score_model_transfer(
    source: ExpressionDataset, target: ExpressionDataset, gene_classes: np.ndarray, seed: int
) -> dict[str, float]:
    """Return each model's R² on the test genes of `target`, after training on the other genes of `source`.

    The models are linear regression, gradient boosting, and one linear regression per gene class.
    """
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import LinearRegression
    from sklearn.metrics import r2_score

    gene_count = len(gene_classes)
    is_training = np.random.default_rng(seed).permutation(gene_count) < TRAINING_FRACTION * gene_count
    x_train = source.predictors[is_training]
    y_train = source.expression[is_training]
    x_test = target.predictors[~is_training]
    y_test = target.expression[~is_training]

    linear_predictions = LinearRegression().fit(x_train, y_train).predict(x_test)
    grouped_predictions = linear_predictions.copy()
    for gene_class in np.unique(gene_classes):
        training_mask = gene_classes[is_training] == gene_class
        test_mask = gene_classes[~is_training] == gene_class
        if training_mask.sum() > MIN_GENES_PER_PREDICTOR * x_train.shape[1] and test_mask.any():
            class_model = LinearRegression().fit(x_train[training_mask], y_train[training_mask])
            grouped_predictions[test_mask] = class_model.predict(x_test[test_mask])
    boosted_model = HistGradientBoostingRegressor(random_state=seed).fit(x_train, y_train)
    predictions = {
        "linear": linear_predictions,
        "boosted": boosted_model.predict(x_test),
        "grouped": grouped_predictions,
    }
    return {model: float(r2_score(y_test, predictions[model])) for model in EXPRESSION_MODELS}
