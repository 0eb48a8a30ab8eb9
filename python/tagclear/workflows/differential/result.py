"""The result of `differential_marks`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from tagclear.methods.differential.statistics import SIGNIFICANCE_FDR
from tagclear.runtime.result import Result
from tagclear.workflows.differential.tables import (
    ContrastTables,
    concatenate_contrasts,
    write_contrast_tables,
)


@dataclass(repr=False)
class DifferentialResult(Result):
    """The changes between conditions, for each mark and contrast.

    Attributes
    ----------
    changes : DataFrame
        One row per region, mark and contrast, with its log2_fold_change, p_value and fdr.
    summary : dict
        The settings and warnings. `contrasts` has the numbers of gains and losses at an FDR of 0.05.
    """

    tables: ContrastTables
    summary: dict[str, Any]

    def __repr__(self) -> str:
        significant_count = sum(int((table.fdr <= SIGNIFICANCE_FDR).sum()) for table in self.tables.values())
        return f"<DifferentialResult: {len(self.tables)} contrasts, {significant_count:,} changed regions>"

    @property
    def changes(self) -> pd.DataFrame:
        return concatenate_contrasts(self.tables)

    def plot(self) -> Any:
        """Return a Matplotlib figure with one MA plot per contrast."""
        from tagclear.plotting.differential import plot_changes

        return plot_changes(self.tables)

    def list_files(self) -> list[str]:
        return [contrast.file_name for contrast in self.tables]

    def write_files(self, directory: Path) -> None:
        write_contrast_tables(directory, self.tables)
