"""Contrasts between conditions, and the design matrix with its covariates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName
from tagclear.runtime.output import escape_file_name

# The numeric columns that a study adds to a mark's sample table. They cannot be covariates.
ESTIMATED_COLUMNS = ("size_factor", "level_error", "bias_error")
MAX_LISTED_COLUMNS = 20  # in an error message


@dataclass(frozen=True)
class Contrast:
    """The comparison of `condition` with the reference condition `against`, for the mark `label`.

    The field names are keys in summary.json.
    """

    label: str
    condition: str
    against: str

    @property
    def file_name(self) -> str:
        """The name of the file that holds this contrast's table."""
        label, condition, reference = map(escape_file_name, (self.label, self.condition, self.against))
        return f"{label}.{condition}_vs_{reference}.tsv"

    def __str__(self) -> str:
        return f"{self.label}, {self.condition} against {self.against}"


def find_contrasts(
    samples_by_label: dict[str, pd.DataFrame], condition_pairs: list[tuple[str, str]]
) -> list[Contrast]:
    """Return a contrast for each mark and each of `condition_pairs` that the mark has samples of."""
    return [
        Contrast(label, *pair)
        for label, samples in samples_by_label.items()
        for pair in condition_pairs
        if set(pair) <= set(samples.condition)
    ]


def make_design_matrix(samples: pd.DataFrame, covariate_columns: list[str], label: str) -> np.ndarray:
    """Return the full-rank design matrix of `samples`, with the shape (sample, coefficient).

    It has one indicator column per condition, in order of first appearance, and then one for each level
    but the first of each of `covariate_columns`. Covariates are categorical even if their values are
    numbers. `label` names the mark in error messages.
    """
    matrix = _encode_one_hot(samples["condition"])
    condition_count = samples.condition.nunique()
    for column in covariate_columns:
        _check_covariate(samples, column, label)
        indicators = _encode_one_hot(samples[column])[:, 1:]
        if _is_confounded(np.hstack([matrix, indicators]), condition_count):
            raise TagclearError(
                t"for {label}, the covariate {column} is confounded with the condition, so their effects "
                t"cannot be separated. Remove it from {OptionName('design')}"
            )
        matrix = _append_independent_columns(matrix, indicators)
    return matrix


def _encode_one_hot(values: pd.Series) -> np.ndarray:
    """Return indicators with the shape (value, level), with the levels in order of first appearance."""
    codes, levels = pd.factorize(values)
    return np.eye(len(levels))[codes]


def _check_covariate(samples: pd.DataFrame, column: str, label: str) -> None:
    """Raise TagclearError unless `column` is a sheet column with a value for each of `samples`."""
    sheet_columns = [name for name in samples.columns if name not in ESTIMATED_COLUMNS]
    if column not in sheet_columns:
        raise TagclearError(
            t"{OptionName('design')} names the unknown column {column}; the sheet has "
            t"{format_examples(sheet_columns, MAX_LISTED_COLUMNS)}"
        )
    incomplete_samples = samples["sample"][samples[column] == ""]
    if len(incomplete_samples):
        raise TagclearError(
            t"{OptionName('design')} names the column {column}, which is empty for {label} of "
            t"{format_examples(incomplete_samples)}"
        )


def _is_confounded(matrix: np.ndarray, condition_count: int) -> bool:
    """Return True if the covariates and the conditions share a dimension other than the intercept.

    The first `condition_count` columns of `matrix` are the conditions, and the rest are the covariates.
    """
    covariates_with_intercept = np.c_[np.ones(len(matrix)), matrix[:, condition_count:]]
    covariate_rank = np.linalg.matrix_rank(covariates_with_intercept) - 1
    return bool(np.linalg.matrix_rank(matrix) < condition_count + covariate_rank)


def _append_independent_columns(matrix: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return `matrix` extended by each column of `candidates` that increases its rank.

    A column is redundant when covariates are nested, as donors are within batches.
    """
    for column in candidates.T:
        extended = np.c_[matrix, column]
        if np.linalg.matrix_rank(extended) > matrix.shape[1]:
            matrix = extended
    return matrix
