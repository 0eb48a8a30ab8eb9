"""One mark's counts, as a study exports them.

The differential test reads nothing else, so other programs can reproduce it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tagclear.core.matrix import Matrix
from tagclear.core.regions import Regions, parse_region_ids
from tagclear.io.tables.frame_writer import escape_formula, unescape_formula, write_frame
from tagclear.io.tables.matrices import read_matrix
from tagclear.io.tables.matrix_writer import write_matrix
from tagclear.methods.differential.design import ESTIMATED_COLUMNS
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.output import escape_file_name

TABLE_KINDS = ("counts", "corrected", "scores", "samples", "atac")

# Significant digits in the exported tables. Counts and size factors must be read back unchanged.
COUNT_DIGITS = 10
SAMPLE_TABLE_DIGITS = 12
SCORE_DIGITS = 6


def get_count_file_names(label: str) -> dict[str, str]:
    """Return the path of each of `TABLE_KINDS` for the mark `label`, relative to the study's directory."""
    return {kind: f"counts/{escape_file_name(label)}.{kind}.tsv" for kind in TABLE_KINDS}


def read_samples(study_directory: Path, label: str) -> pd.DataFrame:
    """Return the sample table of the mark `label`. `ESTIMATED_COLUMNS` are floats, and the rest text."""
    path = study_directory / get_count_file_names(label)["samples"]
    samples = pd.read_table(path, dtype=str, keep_default_na=False)
    return samples.map(unescape_formula).astype(dict.fromkeys(ESTIMATED_COLUMNS, float))


@dataclass(frozen=True)
class MarkCounts:
    """The input of the differential test for the mark `label`.

    Attributes
    ----------
    has_peak_windows : bool
        True if `regions` are windows of consensus peaks, so that adjacent ones belong to one domain.
    samples : DataFrame
        The sheet's columns as text, and three numeric columns. `size_factor` is the divisor of the sample's
        counts. `level_error` is the standard error of its logarithm that the condition's samples share.
        `bias_error` is the relative error of the bias that was subtracted at one site.
    raw, corrected : ndarray
        The counts, with the shape (sample, region).
    atac : dict
        For each condition with its own ATAC, the ATAC reads at the accessible sites of each region.
    """

    label: str
    regions: Regions
    has_peak_windows: bool
    samples: pd.DataFrame
    raw: np.ndarray
    corrected: np.ndarray
    atac: dict[str, np.ndarray]

    def has_atac(self, *conditions: str) -> bool:
        """Return True if each of `conditions` has its own ATAC."""
        return set(conditions) <= set(self.atac)

    def write_to_study(self, study_directory: Path, signal_fractions: np.ndarray, threads: int) -> None:
        """Write the mark's tables into `study_directory`.

        `signal_fractions` (sample, region) is the fraction of each raw count that the correction retains,
        before rounding.
        """
        file_names = get_count_file_names(self.label)
        region_ids = {"region": self.regions.format_ids()}

        def write_region_table(kind: str, columns: Iterable[str], values: np.ndarray, digits: int) -> None:
            matrix = Matrix(kind, region_ids, list(map(escape_formula, columns)), values)
            write_matrix(study_directory / file_names[kind], matrix, digits, threads)

        sample_names = self.samples["sample"]
        write_region_table("counts", sample_names, self.raw, COUNT_DIGITS)
        write_region_table("corrected", sample_names, self.corrected, COUNT_DIGITS)
        write_region_table("scores", sample_names, signal_fractions, SCORE_DIGITS)
        if self.atac:
            write_region_table("atac", self.atac.keys(), np.array(list(self.atac.values())), COUNT_DIGITS)
        write_frame(study_directory / file_names["samples"], self.samples, digits=SAMPLE_TABLE_DIGITS)

    @classmethod
    def from_study(
        cls, study_directory: Path, label: str, has_peak_windows: bool, threads: int
    ) -> MarkCounts:
        """Return the counts of the mark `label` from the tables in `study_directory`."""
        paths = {kind: study_directory / name for kind, name in get_count_file_names(label).items()}
        samples = read_samples(study_directory, label)
        regions, raw_by_sample = _read_count_table(paths["counts"], "counts", threads)
        _, corrected_by_sample = _read_count_table(paths["corrected"], "corrected", threads)
        for name in samples["sample"]:
            if name not in raw_by_sample or name not in corrected_by_sample:
                raise TagclearError(f"{paths['samples']} lists the sample {name}, which has no counts")
        atac: dict[str, np.ndarray] = {}
        if paths["atac"].exists():
            _, atac = _read_count_table(paths["atac"], "atac", threads)
        raw = np.array([raw_by_sample[name] for name in samples["sample"]])
        corrected = np.array([corrected_by_sample[name] for name in samples["sample"]])
        return cls(label, regions, has_peak_windows, samples, raw, corrected, atac)


def _read_count_table(path: Path, kind: str, threads: int) -> tuple[Regions, dict[str, np.ndarray]]:
    """Return the regions of the table at `path`, and its columns by name. `kind` labels it in errors."""
    matrix = read_matrix(path, kind, threads, assume_all_marks=True)
    column_names = map(unescape_formula, matrix.marks)
    columns = dict(zip(column_names, matrix.values.astype(float), strict=True))
    return parse_region_ids(matrix.ids, matrix.label), columns
