"""The in-memory result of a study's joint analysis, and the tables that are derived from it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tagclear.core.agreement import compute_r_squared_matrix
from tagclear.core.genome import Grid
from tagclear.core.regions import Regions
from tagclear.io.store import Store
from tagclear.workflows.differential.tables import ContrastTables
from tagclear.workflows.study.counts import MarkCountTables
from tagclear.workflows.study.library import StudyLibrary, get_mark_label, group_indices
from tagclear.workflows.study.matrices import RegionSignal

# The log transform's pseudocount is the mark's mean signal divided by this, so it is independent of units.
PSEUDOCOUNT_DIVISOR = 4
MIN_PSEUDOCOUNT = 1e-30  # prevents division by zero for a mark without signal


@dataclass
class AnalysisResult:
    """The data from which the study-level files and the report are written.

    Attributes
    ----------
    summaries, stores : list
        The task summary and the cache of each of `libraries`.
    consensus_masks : dict
        For each mark, the mask of the bins of `grid` that are in its consensus peaks.
    peak_region_masks : dict
        For each mark, the mask of the `regions` that overlap its consensus peaks.
    normalized_rpm : ndarray
        The normalized signal, with the shape (libraries, regions).
    rpm_scale_factors : ndarray
        For each library, the factor that puts its RPM on the common scale of its mark.
    normalization_summary : dict
        The entries of summary.json that describe the normalization.
    """

    libraries: list[StudyLibrary]
    summaries: list[dict[str, Any]]
    stores: list[Store]
    grid: Grid
    consensus_masks: dict[str, np.ndarray]
    regions: Regions
    peak_region_masks: dict[str, np.ndarray]
    signal: RegionSignal
    normalized_rpm: np.ndarray
    rpm_scale_factors: np.ndarray
    normalization_summary: dict[str, Any]
    count_tables: list[MarkCountTables]
    changes: ContrastTables

    @cached_property
    def indices_by_sample(self) -> dict[str, list[int]]:
        """The indices in `libraries` of each sample's libraries."""
        return group_indices(library.sample for library in self.libraries)

    @cached_property
    def indices_by_mark(self) -> dict[str, list[int]]:
        """The indices in `libraries` of each mark's libraries."""
        return group_indices(library.mark for library in self.libraries)

    @property
    def rpm_by_stage(self) -> dict[str, np.ndarray]:
        """The signal at each stage of processing, with the shape (libraries, regions)."""
        return {"raw": self.signal.raw, "corrected": self.signal.corrected, "normalized": self.normalized_rpm}

    def get_label(self, mark: str) -> str:
        """Return the name of `mark` in output files and tables."""
        return get_mark_label(mark, self.libraries)

    def compute_log_signal(self, stage: str, mark: str) -> np.ndarray:
        """Return log2(RPM / pseudocount + 1) at `stage`, with the shape (libraries of `mark`, regions)."""
        rpm = self.rpm_by_stage[stage][self.indices_by_mark[mark]]
        pseudocount = max(rpm.mean() / PSEUDOCOUNT_DIVISOR, MIN_PSEUDOCOUNT)
        return np.log2(rpm / pseudocount + 1)

    def make_library_table(self) -> pd.DataFrame:
        """Return the table of libraries.tsv: the inputs and quality metrics of each library."""
        return pd.DataFrame(
            _make_library_row(library, summary)
            for library, summary in zip(self.libraries, self.summaries, strict=True)
        )

    def make_agreement_table(self) -> pd.DataFrame:
        """Return the table of agreement.tsv: each mark's mean R² between replicates, at each stage."""
        rows = []
        for mark in self.indices_by_mark:
            pairs = self._find_replicate_pairs(mark)
            if not pairs:
                continue
            row: dict[str, Any] = {"mark": self.get_label(mark), "pairs": len(pairs)}
            for stage in self.rpm_by_stage:
                r_squared_matrix = compute_r_squared_matrix(self.compute_log_signal(stage, mark))
                row[stage] = np.mean([r_squared_matrix[pair] for pair in pairs])
            rows.append(row)
        return pd.DataFrame(rows, columns=["mark", "pairs", *self.rpm_by_stage])

    def make_shift_table(self) -> pd.DataFrame:
        """Return the table of shifts.tsv: each mark's global change in each condition against the first."""
        rows = []
        for mark, indices in self.indices_by_mark.items():
            first_library = self.libraries[indices[0]]
            has_spike_in = bool(first_library.spike_in_factor)
            mark_columns = {
                "mark": self.get_label(mark),
                "against": first_library.condition,
                "spike_in": "yes" if has_spike_in else "no",
                "normalized_by": "spike-in" if has_spike_in else "assumption",
            }
            for condition, shifts in self._compute_shifts(mark).iterrows():
                rows.append(mark_columns | {"condition": condition} | shifts.to_dict())
        shift_columns = [*self.rpm_by_stage, "spike_scaled"]
        columns = ["mark", "condition", "against", "spike_in", *shift_columns, "normalized_by"]
        return pd.DataFrame(rows, columns=columns)

    def _list_conditions(self, mark: str) -> list[str]:
        """Return the condition of each library of `mark`."""
        return [self.libraries[index].condition for index in self.indices_by_mark[mark]]

    def _find_replicate_pairs(self, mark: str) -> list[tuple[int, int]]:
        """Return the index pairs, within the libraries of `mark`, that share a non-empty condition."""
        conditions = self._list_conditions(mark)
        return [
            (first, second)
            for first, second in combinations(range(len(conditions)), 2)
            if conditions[first] and conditions[first] == conditions[second]
        ]

    def _compute_shifts(self, mark: str) -> pd.DataFrame:
        """Return the log2 ratio of each later condition's mean signal in the peaks of `mark` to the first's.

        The table has one row per condition, and a column for each stage and for the spike-scaled signal.
        """
        indices = self.indices_by_mark[mark]
        library_means = {
            stage: rpm[indices][:, self.peak_region_masks[mark]].mean(axis=1)
            for stage, rpm in self.rpm_by_stage.items()
        }
        spike_in_factors = [
            (self.libraries[index].spike_in_factor or np.nan) * self.summaries[index]["cuttag"]["depth"]
            for index in indices
        ]
        library_means["spike_scaled"] = library_means["corrected"] * spike_in_factors
        conditions = np.array(self._list_conditions(mark))
        condition_means = pd.DataFrame(library_means).groupby(conditions, sort=False).mean()
        with np.errstate(divide="ignore"):
            return (condition_means.iloc[1:] / condition_means.iloc[0]).apply(np.log2)


def _make_library_row(library: StudyLibrary, summary: dict[str, Any]) -> dict[str, Any]:
    """Return the row of libraries.tsv for `library`, whose task has the `summary`."""
    return {
        "sample": library.sample,
        "mark": library.mark,
        "condition": library.condition,
        "model": _describe_model(library),
        "openness_from": library.openness_from,
        "openness_files": ", ".join(path.name for path in library.openness),
        "atac_from": library.atac_from,
        "atac_files": ", ".join(path.name for path in library.atac),
        "igg": ", ".join(path.name for path in library.igg) or None,
        "spike_in_fragments": summary["spike_in"],
        "scale_factor": library.scale_factor or library.spike_in_factor,
        **summary["qc"],
    }


def _describe_model(library: StudyLibrary) -> str:
    if library.model:
        return library.model.source
    return "none" if library.is_corrected else "none: uncorrected"
