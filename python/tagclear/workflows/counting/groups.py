"""Pseudo-bulk columns for groups of cells."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tagclear.core.coverage import average_track_by_region
from tagclear.core.genome import Intervals, sort_names_naturally
from tagclear.io.tables.cells import read_cell_labels, read_cell_list
from tagclear.preprocessing.accessibility import AccessibilitySource
from tagclear.preprocessing.cells.barcodes import Barcodes
from tagclear.preprocessing.cells.controls import POOLED_GROUP, find_atac_indices
from tagclear.preprocessing.cells.pools import store_cells
from tagclear.preprocessing.correction import correct_library
from tagclear.preprocessing.reads.filtering import FilteredReads, ReadSet
from tagclear.preprocessing.settings import CorrectionSettings
from tagclear.runtime.progress import Reporter
from tagclear.runtime.run import Run
from tagclear.runtime.sources import ByCell, Names
from tagclear.workflows.counting.columns import CountColumn, measure_regions


@dataclass(frozen=True)
class CellGrouping:
    """The single-cell samples, each cell's group, and the cells to include."""

    sample_names: list[str]
    group_by_cell: pd.Series
    selected_cells: pd.DataFrame

    @classmethod
    def from_tables(
        cls, sample_names: list[str], groups: ByCell, cells: Names | None, reporter: Reporter
    ) -> Self:
        """Read `groups` and `cells`. If `cells` is None, every cell in `groups` is selected."""
        group_by_cell = read_cell_labels(groups, cells, "groups", reporter.warn)
        selected_cells = read_cell_list(
            group_by_cell.index if cells is None else cells, reporter.record_decision
        )
        return cls(sample_names, group_by_cell, selected_cells)


def count_groups(
    reads: FilteredReads,
    grouping: CellGrouping,
    regions: Intervals,
    measure: str,
    accessibility_by_group: dict[str, AccessibilitySource],
    settings: CorrectionSettings,
    run: Run,
) -> dict[str, CountColumn]:
    """Return one column per group of cells, in the natural order of their names.

    Each group is corrected with its entry in `accessibility_by_group`. An entry for all cells pooled applies
    to every group, as an unmatched control. If there is no entry at all, nothing is corrected.
    """
    store = store_cells(reads, run)[0]
    barcodes = Barcodes(grouping.sample_names, reads.library.barcodes, store.depths)
    cells = barcodes.select_listed_cells(grouping.selected_cells, run.reporter)
    cell_groups = cells.align_table(grouping.group_by_cell, "groups", require_all_cells=False)
    if POOLED_GROUP in accessibility_by_group:
        accessibility, settings = _fit_all_cells(
            store.select_barcodes(cells.codes), accessibility_by_group[POOLED_GROUP], settings, run
        )
        accessibility_by_group = {POOLED_GROUP: accessibility}
    elif accessibility_by_group:
        # This raises an error if a group has no ATAC library.
        find_atac_indices(cell_groups.dropna(), list(accessibility_by_group))

    columns = {}
    with run.reporter.track_step("Counting"):
        for group in sort_names_naturally(cell_groups.dropna().unique()):
            pool = store.select_barcodes(cells.codes[(cell_groups == group).to_numpy()])
            summary: dict[str, Any] = {"cells": int(pool.members.sum()), "kept": pool.depth}
            if accessibility_by_group:
                accessibility = accessibility_by_group.get(group) or accessibility_by_group[POOLED_GROUP]
                values, bias = _correct_group(group, pool, regions, accessibility, settings, run)
                summary["bias"] = bias
            else:
                values, _ = measure_regions(pool, regions, measure, run.threads)
            columns[group] = CountColumn(values, summary)
    return columns


def _fit_all_cells(
    reads: ReadSet, accessibility: AccessibilitySource, settings: CorrectionSettings, run: Run
) -> tuple[AccessibilitySource, CorrectionSettings]:
    """Correct the pooled `reads`, and return the `accessibility` and `settings` that the groups inherit.

    The correction itself is released on return, because its arrays cover the genome.
    """
    correction = correct_library(reads, accessibility, settings, run)
    unmatched_accessibility = replace(
        accessibility, uncovered_intervals=correction.uncovered_intervals, is_matched=False
    )
    return unmatched_accessibility, settings.with_decision(correction.summary)


def _correct_group(
    group: str,
    reads: ReadSet,
    regions: Intervals,
    accessibility: AccessibilitySource,
    settings: CorrectionSettings,
    run: Run,
) -> tuple[np.ndarray, dict[str, Any] | None]:
    """Return the mean corrected RPM of `reads` in each of `regions`, and the summary of the bias estimate."""
    correction = correct_library(reads, accessibility, settings, Run.for_subtask(run.command, run.threads))
    values = average_track_by_region(correction.corrected, correction.grid, regions)
    bias = correction.summary["bias"]
    if bias and bias["no_fit"]:
        run.reporter.warn(t"no bias is removed from {group}, because {bias['no_fit']}.")
    return values, bias
