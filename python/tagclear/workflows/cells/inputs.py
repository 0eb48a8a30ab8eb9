"""Loads the fragments and the controls of a single-cell correction, and selects the cells."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tagclear.io.tables.genes import Genes
from tagclear.preprocessing.accessibility import AccessibilitySource, combine_proxies, get_promoter_proxy
from tagclear.preprocessing.cells.barcodes import MISSING_CODE, Barcodes, SelectedCells
from tagclear.preprocessing.cells.controls import CellControls, find_atac_indices
from tagclear.preprocessing.cells.pools import CellPool, store_cells
from tagclear.preprocessing.controls import PROMOTER_PROXY_MESSAGE
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.reads.filtering import FilteredReads, ScanStatistics
from tagclear.preprocessing.settings import CorrectionSettings
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import CommandName, OptionName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import CellSubset, Sources, get_source_path, to_list
from tagclear.workflows.cells.marks import FittedMark, find_proxy_mark_index, fit_mark
from tagclear.workflows.cells.reads import CellReads

MAX_MISSING_CELL_FRACTION = 0.5  # a second mark that lacks most of the cells was measured in other cells


class MarkInput(NamedTuple):
    """One mark's `settings`, and the fragment files of each of its `samples`."""

    settings: CorrectionSettings
    samples: dict[str, Sources]


@dataclass(frozen=True)
class CellSelection:
    """The criteria for cells: those in `cell_list`, or else the barcodes with at least `min_fragments`.

    `neighbor_count` sets the minimum number of cells. `groups` holds each cell's ATAC group.
    """

    cell_list: pd.DataFrame | None
    min_fragments: int
    neighbor_count: int
    groups: pd.Series | None


class LoadedCells(NamedTuple):
    """The selected `cells`, their `marks`, and the `summary` entries of the controls and of the selection."""

    cells: SelectedCells
    marks: list[FittedMark]
    summary: dict[str, Any]


class StoredMark(NamedTuple):
    """One mark's filtered reads of all barcodes, before the cells are selected."""

    barcodes: Barcodes
    pool: CellPool
    tally: ScanStatistics


def load_cells(
    inputs: list[MarkInput],
    controls: CellControls,
    loader: Loader,
    selection: CellSelection,
    atac_depth: float | None,
    genes: Genes | None,
    run: Run,
) -> LoadedCells:
    """Read `inputs` and `controls`, select the cells by the first mark, and fit each mark's bias."""
    main = inputs[0]
    roles = ["CUT&Tag", *(partner.settings.mark.name for partner in inputs[1:])]
    libraries = {
        role: loader.read_library("CUT&Tag", list(mark_input.samples.values()), run, keep_barcodes=True)
        for role, mark_input in zip(roles, inputs, strict=True)
    }
    reads_by_role = loader.assign_genome(libraries | controls.read_libraries(loader, run))
    del libraries  # so that each library is released when it is removed from `reads_by_role`
    stored_marks = [_store_mark(reads_by_role.pop(role), list(main.samples), role, run) for role in roles]
    cells, selection_summary = _select_cells(stored_marks[0].barcodes, selection, run)

    accessibility_by_group = controls.compute_accessibility(
        reads_by_role, main.settings.model, atac_depth, run
    )
    group_names = list(accessibility_by_group) if controls.has_groups else None
    atac_groups = _assign_atac_groups(cells, group_names, selection.groups)
    if group_names is not None:
        cells.obs["atac"] = np.array(group_names, object)[atac_groups]
    accessibility = list(accessibility_by_group.values())
    shared_files = _find_shared_files(cells, controls, inputs)
    if shared_files:
        run.reporter.warn(
            f"{shared_files.pop()} is given as both CUT&Tag and ATAC, so its signal will be treated as bias."
        )
        no_intervals = stored_marks[0].pool.genome.make_grid().make_bin_intervals(np.zeros(0, int))
        accessibility = [replace(control, uncovered_intervals=no_intervals) for control in accessibility]

    mark_reads = [_select_reads(stored, cells, atac_groups, run) for stored in stored_marks]
    marks = []
    for index, mark_input in enumerate(inputs):
        mark_controls = accessibility
        if not controls.atac:
            proxies = accessibility + _make_extra_proxies(index, inputs, mark_reads, genes, run)
            combined_proxy = combine_proxies(proxies)
            mark_controls = [combined_proxy] if combined_proxy else []
        tally = stored_marks[index].tally
        marks.append(fit_mark(mark_input.settings, mark_reads[index], mark_controls, tally, run))
    control_summaries = {
        name: control.pileup.summary for name, control in accessibility_by_group.items() if control.pileup
    }
    control_key = "atac" if controls.atac else "openness"
    return LoadedCells(cells, marks, {control_key: control_summaries, "cells": selection_summary})


def _store_mark(reads: FilteredReads, samples: list[str], role: str, run: Run) -> StoredMark:
    pool, tally = store_cells(reads, run, role)
    return StoredMark(Barcodes(samples, reads.library.barcodes, pool.depths), pool, tally)


def _select_cells(
    barcodes: Barcodes, selection: CellSelection, run: Run
) -> tuple[SelectedCells, dict[str, int]]:
    """Return the cells that meet `selection`, and the kept and dropped counts for the summary."""
    if selection.cell_list is None:
        cells = barcodes.select_by_depth(selection.min_fragments)
    else:
        cells = barcodes.select_listed_cells(selection.cell_list, run.reporter)
    cell_count = len(cells.codes)
    dropped_count = int(np.count_nonzero(barcodes.depths)) - cell_count
    run.reporter.log_info(f"Cells: kept {cell_count:,}; dropped {dropped_count:,} barcodes")
    if cell_count <= selection.neighbor_count + 1:
        raise TagclearError(
            t"there are only {cell_count} cells, and each is pooled with {selection.neighbor_count} "
            t"neighbours, so all would get the same scores. Lower {OptionName('neighbors')}, or correct "
            t"them as one library with {CommandName('correct')}"
        )
    dropped_fragments = barcodes.depths.sum() - barcodes.depths[cells.codes].sum()
    return cells, {"kept": cell_count, "dropped": dropped_count, "fragments_dropped": dropped_fragments}


def _assign_atac_groups(
    cells: SelectedCells, group_names: list[str] | None, groups: pd.Series | None
) -> np.ndarray:
    """Return each cell's index into `group_names`, by `groups` or else by sample.

    `group_names` is None if one control applies to all cells.
    """
    if group_names is None:
        if groups is not None:
            raise TagclearError(
                t"{OptionName('groups')} requires ATAC for each group: either named by group, or split by "
                t"{OptionName('atac_groups')}. For one track per group, give {OptionName('group_by')}"
            )
        return np.zeros(len(cells.codes), np.int32)
    cell_groups = cells.obs["sample"] if groups is None else cells.align_table(groups, "groups")
    return find_atac_indices(cell_groups, group_names, is_by_sample=groups is None).astype(np.int32)


def _find_shared_files(
    cells: SelectedCells, controls: CellControls, inputs: list[MarkInput]
) -> set[str | None]:
    """Return the paths given as both ATAC and CUT&Tag, except where the ATAC is restricted to other cells."""
    barcodes = set(cells.obs["barcode"])
    atac_sources = [source for sources in controls.atac.values() for source in to_list(sources)]
    atac_paths = {get_source_path(source) for source in atac_sources}
    other_cell_paths = {
        get_source_path(source)
        for source in atac_sources
        if isinstance(source, CellSubset) and barcodes.isdisjoint(source.barcodes)
    }
    cuttag_paths = {
        get_source_path(source) for mark_input in inputs for source in mark_input.samples.values()
    }
    return (atac_paths - other_cell_paths) & (cuttag_paths - {None})


def _select_reads(stored: StoredMark, cells: SelectedCells, atac_groups: np.ndarray, run: Run) -> CellReads:
    """Return the reads of `cells`. A cell that a second mark lacks gets an unused code with a depth of 0."""
    pool = stored.pool
    codes = stored.barcodes.find_codes(cells.obs)
    is_missing = codes == MISSING_CODE
    missing_count = int(is_missing.sum())
    if is_missing.mean() > MAX_MISSING_CELL_FRACTION:
        raise TagclearError(
            f"{pool.label} lacks {missing_count:,} of the {len(codes):,} cells. The two marks must have the "
            "same barcodes, and their samples the same order"
        )
    codes[is_missing] = len(pool.depths) + np.arange(missing_count)
    pool = replace(pool, depths=np.pad(pool.depths, (0, missing_count))).select_barcodes(codes)
    pool = replace(pool, span=pool.compute_span(run.threads))  # excludes the dropped barcodes
    return CellReads(pool, codes, atac_groups, run.threads)


def _make_extra_proxies(
    mark_index: int, inputs: list[MarkInput], mark_reads: list[CellReads], genes: Genes | None, run: Run
) -> list[AccessibilitySource]:
    """Return the accessibility proxies that apply to one mark: an active second mark, and the genes' TSSs."""
    proxies = []
    proxy_index = find_proxy_mark_index([mark_input.settings.mark for mark_input in inputs])
    if proxy_index is not None and proxy_index != mark_index:
        proxy_name = inputs[proxy_index].settings.mark.name
        run.reporter.record_decision(f"With no ATAC, {proxy_name} is used as a proxy for accessibility.")
        proxies.append(AccessibilitySource.from_proxy(mark_reads[proxy_index].pool, run))
    settings = inputs[mark_index].settings
    promoters = get_promoter_proxy(genes, settings.mark, settings.correction)
    if promoters:
        run.reporter.record_decision(PROMOTER_PROXY_MESSAGE)
        proxies.append(AccessibilitySource.from_proxy(promoters, run))
    return proxies
