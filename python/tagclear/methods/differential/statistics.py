"""edgeR's quasi-likelihood test, from edgePython, extended by errors that replicates share."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

SIGNIFICANCE_FDR = (
    0.05  # the threshold at which summaries and figures count a change; the tables list every region
)

DEFAULT_DISPERSION = 0.05  # used without replicates, for fold changes only, which barely depend on it
# A smaller change can result from the normalization or from an antibody's efficiency.
LOG_FOLD_CHANGE_THRESHOLD = np.log(1.1)
# The degrees of freedom of the shared variance, in addition to the residual ones.
SHARED_VARIANCE_PRIOR_DF = 2
MIN_EFFECT_SIZE = 1e-6  # prevents division by a log fold change of zero


class ContrastFit(NamedTuple):
    """Each region's natural-log fold change, its F statistic, and the denominator degrees of freedom."""

    log_fold_change: np.ndarray
    f_statistic: np.ndarray
    degrees_of_freedom: np.ndarray
    residual_df: int

    def compute_p_values(self, shared_variance: np.ndarray) -> np.ndarray:
        """Return each region's p-value for a change beyond `LOG_FOLD_CHANGE_THRESHOLD`, as in limma's TREAT.

        `shared_variance` is added to the variance of the log fold change. The degrees of freedom of the
        sum follow Satterthwaite's approximation.
        """
        from scipy.special import stdtr

        effect_size = np.maximum(np.abs(self.log_fold_change), MIN_EFFECT_SIZE)
        # The sampling variance is effect_size² / F.
        variance_ratio = shared_variance * self.f_statistic / effect_size**2
        shared_df = self.residual_df + SHARED_VARIANCE_PRIOR_DF
        total_df = (1 + variance_ratio) ** 2 / (1 / self.degrees_of_freedom + variance_ratio**2 / shared_df)
        inverse_error = np.sqrt(self.f_statistic / (1 + variance_ratio)) / effect_size
        near_tail = stdtr(total_df, (LOG_FOLD_CHANGE_THRESHOLD - effect_size) * inverse_error)
        far_tail = stdtr(total_df, (-LOG_FOLD_CHANGE_THRESHOLD - effect_size) * inverse_error)
        return near_tail + far_tail


def fit_changes(
    counts: np.ndarray, size_factors: np.ndarray, design: np.ndarray, contrast: np.ndarray, threads: int
) -> ContrastFit:
    """Fit a negative binomial GLM to each region of `counts` (sample, region), and test `contrast`.

    `design` has the shape (sample, coefficient), and `contrast` has one weight per coefficient. Without
    residual degrees of freedom, the F statistics are NaN.
    """
    import edgepython

    residual_df = len(design) - design.shape[1]
    has_reads = counts.any(axis=0)
    region_count = len(has_reads)
    log_fold_change = np.zeros(region_count)
    degrees_of_freedom = np.ones(region_count)
    f_statistic = np.full(region_count, 0.0 if residual_df else np.nan)
    if not has_reads.any():
        return ContrastFit(log_fold_change, f_statistic, degrees_of_freedom, residual_df)

    counts_by_region = np.ascontiguousarray(counts.T[has_reads])
    offset = np.log(1e6 * size_factors)
    with _limit_numba_threads(threads), warnings.catch_warnings(action="ignore"):
        if residual_df:
            fit = edgepython.glm_ql_fit(counts_by_region, design, offset=offset, robust=True)
            f_test = edgepython.glm_ql_ftest(fit, contrast=contrast)
            f_statistic[has_reads] = np.maximum(f_test["table"]["F"], 0)
            degrees_of_freedom[has_reads] = f_test["df.total"]
        else:
            fit = edgepython.glm_fit(counts_by_region, design, DEFAULT_DISPERSION, offset)
    log_fold_change[has_reads] = fit["coefficients"] @ contrast
    return ContrastFit(log_fold_change, f_statistic, degrees_of_freedom, residual_df)


@contextmanager
def _limit_numba_threads(threads: int) -> Iterator[None]:
    """Limit Numba's parallel loops to `threads` threads within the context."""
    import numba

    previous_threads = numba.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    try:
        yield
    finally:
        numba.set_num_threads(previous_threads)
