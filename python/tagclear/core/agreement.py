"""Agreement statistics for the rows of a matrix: samples of one mark, or marks of one sample."""

import numpy as np

RowVectors = np.ndarray | list[np.ndarray]

_COLUMNS_PER_BLOCK = 16_384  # bounds the size of the centred float64 copy
_MIN_VARIANCE = 1e-300  # prevents division by zero for constant rows


def _compute_moments(rows: RowVectors) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariance matrix and the means of `rows`, copying one block of columns at a time."""
    column_count = len(rows[0])
    means = np.array([row.mean(dtype=float) for row in rows])
    cross_products = np.zeros((len(rows), len(rows)))
    for offset in range(0, column_count, _COLUMNS_PER_BLOCK):
        centred = np.array([row[offset : offset + _COLUMNS_PER_BLOCK] for row in rows], float)
        centred -= means[:, None]
        cross_products += centred @ centred.T
    return cross_products / column_count, means


def compute_correlation_matrix(rows: RowVectors) -> np.ndarray:
    """Return the Pearson correlation matrix of `rows`. A constant row has a correlation of 0."""
    covariances, _ = _compute_moments(rows)
    standard_deviations = np.sqrt(np.maximum(np.diag(covariances), _MIN_VARIANCE))
    return covariances / standard_deviations / standard_deviations[:, None]


def compute_r_squared_matrix(rows: RowVectors) -> np.ndarray:
    """Return 1 − (mean squared difference / mean variance) for each pair of `rows`, as a square matrix.

    Unlike a correlation, this statistic penalizes a difference in offset or scale.
    """
    covariances, means = _compute_moments(rows)
    variances = np.diag(covariances)
    variance_sums = variances + variances[:, None]
    mean_squared_differences = variance_sums - 2 * covariances + (means - means[:, None]) ** 2
    return 1 - mean_squared_differences / np.maximum(variance_sums / 2, _MIN_VARIANCE)


def compute_jaccard_index(first_mask: np.ndarray, second_mask: np.ndarray) -> float:
    """Return the Jaccard index of two boolean or bit-packed masks, or NaN if both are empty."""
    union_count = np.bitwise_count(first_mask | second_mask).sum()
    if not union_count:
        return np.nan
    return float(np.bitwise_count(first_mask & second_mask).sum() / union_count)


def compute_principal_components(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores of `rows` on the first two principal components, and the explained variances.

    The scores have the shape (row, 2). The variances are fractions of the total variance.
    """
    centred = rows - rows.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(centred @ centred.T / rows.shape[1])
    variances = np.maximum(eigenvalues[::-1], 0)
    scores = eigenvectors[:, ::-1][:, :2] * np.sqrt(variances[:2])
    return scores, variances[:2] / max(variances.sum(), _MIN_VARIANCE)
