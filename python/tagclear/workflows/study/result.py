"""The public result of a study."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tagclear.core.matrix import Matrix
from tagclear.io.tables.frame_writer import unescape_formula
from tagclear.io.tables.matrices import read_matrix
from tagclear.runtime.output import escape_file_name
from tagclear.workflows.differential.tables import ContrastTables, concatenate_contrasts, read_contrast_tables

REPORT_FILE = "report.html"
# Columns that hold the user's names. They are read as text, with formula escaping removed.
NAME_COLUMNS = ("sample", "mark", "condition", "against", "atac_files", "openness_files")


@dataclass(repr=False)
class StudyResult:
    """A finished study. Its tables are read on access from `folder`, the output directory.

    Attributes
    ----------
    libraries, agreement, shifts : DataFrame
        Each library's quality, the agreement of replicates, and each mark's shift between conditions.
    changes : DataFrame
        Each mark's regions, with their change in each condition against the first.
    normalized : dict
        Each sample's region × mark DataFrame.
    summary : dict
        The settings, and each decision and warning.
    """

    folder: Path
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return f"<StudyResult: {len(self.summary['libraries'])} libraries; see {self.folder / REPORT_FILE}>"

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        """Return the report, for display in a notebook."""
        from tagclear.plotting.page import wrap_in_iframe

        return wrap_in_iframe((self.folder / REPORT_FILE).read_text("utf-8"))

    def plot(self, region: str | None = None, **options: Any) -> Any:
        """Return a figure of `region`, which is a locus or a gene name. `options` are those of `plot_locus`.

        Without `region`, the figure shows the changes between conditions or, if the study has no contrasts,
        the distribution of each mark.
        """
        from tagclear.plotting.differential import plot_changes
        from tagclear.plotting.distributions import plot_quantiles
        from tagclear.workflows.locus.api import plot_locus

        if region is not None:
            return plot_locus(self.folder, region, **options)
        change_tables = self._read_change_tables()
        if change_tables:
            return plot_changes(change_tables)
        return plot_quantiles(self._read_normalized_matrices())

    @property
    def libraries(self) -> pd.DataFrame:
        return self._read_table("libraries.tsv")

    @property
    def agreement(self) -> pd.DataFrame:
        return self._read_table("agreement.tsv")

    @property
    def shifts(self) -> pd.DataFrame:
        return self._read_table("shifts.tsv")

    @property
    def changes(self) -> pd.DataFrame:
        return concatenate_contrasts(self._read_change_tables())

    @property
    def normalized(self) -> dict[str, Any]:
        matrices = self._read_normalized_matrices()
        return {
            sample: matrix.to_frame().rename(columns=unescape_formula) for sample, matrix in matrices.items()
        }

    def _read_table(self, file_name: str) -> pd.DataFrame:
        return pd.read_csv(
            self.folder / file_name, sep="\t", converters=dict.fromkeys(NAME_COLUMNS, unescape_formula)
        )

    def _read_change_tables(self) -> ContrastTables:
        return read_contrast_tables(self.folder / "differential", self.summary["contrasts"])

    def _read_normalized_matrices(self) -> dict[str, Matrix]:
        samples = dict.fromkeys(library["sample"] for library in self.summary["libraries"])
        directory = self.folder / "normalized"
        return {
            sample: read_matrix(directory / f"{escape_file_name(sample)}.tsv", sample) for sample in samples
        }
