"""The result of the commands that return a region × column matrix."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tagclear.core.matrix import Matrix
from tagclear.io.tables.matrix_writer import write_matrix
from tagclear.runtime.output import escape_file_name
from tagclear.runtime.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame

MATRIX_FILE_NAME = "matrix.tsv"
OUTPUT_DIGITS = 10  # significant digits, so that large read counts are written exactly

SampleColumns = dict[str, dict[str, str]]  # sample name -> mark name -> column name in the matrix


@dataclass(repr=False)
class CountResult(Result):
    """A matrix with one value per region and named column.

    Attributes
    ----------
    table : DataFrame
        One row per region, and one column per name.
    tables : dict
        Each sample's region × mark DataFrame, if the input was a sample sheet.
    summary : dict
        The settings, the statistics of each input, and every decision and warning.
    """

    matrix: Matrix
    summary: dict[str, Any]
    samples: SampleColumns = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<CountResult: {self.matrix.values.shape[1]:,} regions × {', '.join(self.matrix.marks)}>"

    @cached_property
    def table(self) -> DataFrame:
        return self.matrix.to_frame()

    @cached_property
    def tables(self) -> dict[str, DataFrame]:
        return {sample: matrix.to_frame() for sample, matrix in self._split_by_sample().items()}

    def plot(self) -> Any:
        """Return a figure of each column's quantiles."""
        from tagclear.plotting.distributions import plot_quantiles

        return plot_quantiles(self._split_by_sample() or {"All regions": self.matrix})

    def list_files(self) -> list[str]:
        return list_matrix_files(self.samples)

    def write_files(self, directory: Path) -> None:
        matrices = self._split_by_sample().values() or [self.matrix]
        threads = self.summary["settings"]["threads"]
        for file_name, matrix in zip(self.list_files(), matrices, strict=True):
            write_matrix(directory / file_name, matrix, digits=OUTPUT_DIGITS, threads=threads)

    def _split_by_sample(self) -> dict[str, Matrix]:
        """Return each sample's matrix, with columns named by mark. It is empty without a sample sheet."""
        matrices = {}
        for sample, column_by_mark in self.samples.items():
            indices = [self.matrix.marks.index(column) for column in column_by_mark.values()]
            values = self.matrix.values[indices]
            matrices[sample] = replace(self.matrix, marks=list(column_by_mark), values=values)
        return matrices


def list_matrix_files(samples: SampleColumns) -> list[str]:
    """Return one output file name per sample, or only `MATRIX_FILE_NAME` if `samples` is empty."""
    return [f"{escape_file_name(sample)}.tsv" for sample in samples] or [MATRIX_FILE_NAME]
