"""The accessibility controls of single cells: one for all cells, or one per group of cells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tagclear.core.genome import sort_names_naturally
from tagclear.core.model import Model
from tagclear.core.regions import Regions
from tagclear.io.tables.cells import read_cell_labels, read_cell_list
from tagclear.preprocessing.accessibility import AccessibilitySource, load_proxies
from tagclear.preprocessing.cells.barcodes import Barcodes
from tagclear.preprocessing.cells.pools import store_cells
from tagclear.preprocessing.controls import Controls
from tagclear.preprocessing.loading import Loader
from tagclear.preprocessing.reads.filtering import FilteredReads, ReadSet
from tagclear.preprocessing.reads.library import Library
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import Message, OptionName
from tagclear.runtime.run import Run
from tagclear.runtime.sources import ByCell, NamedSources, Sources, name_sources, to_list

POOLED_GROUP = "all cells"  # the group name of an ATAC library that applies to every cell
GROUP_TABLE_COLUMNS = {"sample", "barcode", "group"}


@dataclass(frozen=True)
class CellControls:
    """The sources of accessibility for single cells.

    `atac` maps each group's name, or `POOLED_GROUP`, to its files. If `atac_groups` is set, the pooled ATAC
    is single-cell, and `atac_groups` holds the group of each of its cells. Without ATAC, `proxy_reads` and
    `proxy_sites` are accessibility proxies.
    """

    atac: dict[str, Sources]
    atac_groups: pd.Series | pd.DataFrame | None
    proxy_reads: Sources | None
    proxy_sites: Regions | None

    @classmethod
    def from_sources(
        cls,
        atac: NamedSources | None,
        atac_groups: ByCell | None,
        openness: Sources | None,
        loader: Loader,
        run: Run,
    ) -> CellControls:
        """Return the validated controls, with the table `atac_groups` and any lists of sites read."""
        run.record_settings(igg=None)  # a key of summary.json, although single cells have no such option
        Controls.from_sources(atac, openness, None, run)  # type: ignore[arg-type]  # rejects ATAC together with a proxy
        if isinstance(atac, Mapping):
            sources_by_group = {str(name): sources for name, sources in atac.items()}
        else:
            sources_by_group = {POOLED_GROUP: atac}
        group_table: Any = atac_groups
        if atac_groups is not None:
            if atac is None or POOLED_GROUP not in sources_by_group:
                raise TagclearError(
                    t"{OptionName('atac_groups')} requires one single-cell {OptionName('atac')} to split, "
                    t"without group names"
                )
            if not GROUP_TABLE_COLUMNS.issubset(getattr(atac_groups, "columns", ())):
                group_table = read_cell_labels(atac_groups, None, "atac_groups", run.reporter.warn)
        atac_sources = {name: sources for name, sources in sources_by_group.items() if sources is not None}
        proxy_sites, proxy_reads = loader.split_proxies(openness, run)
        return cls(atac_sources, group_table, proxy_reads, proxy_sites)

    @property
    def kind(self) -> str | None:
        """The type of control: "ATAC", "openness" for a proxy, or None."""
        if self.atac:
            return "ATAC"
        return "openness" if self.proxy_reads or self.proxy_sites else None

    @property
    def has_groups(self) -> bool:
        """Whether each group of cells has a separate ATAC."""
        return bool(self.atac) and (self.atac_groups is not None or POOLED_GROUP not in self.atac)

    def read_libraries(self, loader: Loader, run: Run) -> dict[str, Library]:
        """Return the control libraries by role. The caller assigns them the same genome as the cells."""
        if self.atac:
            is_single_cell = self.atac_groups is not None
            return {
                _format_atac_role(name): loader.read_library("ATAC", sources, run, is_single_cell)
                for name, sources in self.atac.items()
            }
        if self.proxy_reads is None:
            return {}
        return {"openness": loader.read_library("openness", self.proxy_reads, run)}

    def compute_accessibility(
        self, reads_by_role: dict[str, FilteredReads], model: Model | None, depth: float | None, run: Run
    ) -> dict[str, AccessibilitySource]:
        """Return the accessibility of each group, and remove the control libraries from `reads_by_role`."""
        if not self.atac:
            proxy = load_proxies([reads_by_role.pop("openness", None), self.proxy_sites], run)
            return {} if proxy is None else {POOLED_GROUP: proxy}
        reads_by_group: dict[str, ReadSet]
        if self.atac_groups is None:
            reads_by_group = {name: reads_by_role.pop(_format_atac_role(name)) for name in self.atac}
        else:
            reads_by_group = self._split_atac(reads_by_role.pop(_format_atac_role(POOLED_GROUP)), run)
        # Each group's reads are released as soon as its pile-up exists.
        return {
            name: AccessibilitySource.from_atac(reads_by_group.pop(name), model, run, depth)
            for name in list(reads_by_group)
        }

    def _split_atac(self, reads: FilteredReads, run: Run) -> dict[str, ReadSet]:
        """Return the pseudo-bulk of each group of the single-cell ATAC `reads`.

        In a table with `GROUP_TABLE_COLUMNS`, a sample is the 1-based index of its file.
        """
        assert self.atac_groups is not None
        pool, _ = store_cells(reads, run, "ATAC")
        files = self.atac[POOLED_GROUP]
        if isinstance(self.atac_groups, pd.DataFrame):
            cell_list = read_cell_list(self.atac_groups)
            samples = [str(index + 1) for index in range(len(to_list(files)))]
            group_column = self.atac_groups["group"].set_axis(cell_list.index).dropna().astype(str)
        else:
            cell_list = read_cell_list(self.atac_groups.index)
            samples = list(name_sources(files, by_directory=True))
            group_column = self.atac_groups
        cells = Barcodes(samples, reads.library.barcodes, pool.depths).select_listed_cells(
            cell_list, run.reporter
        )
        cell_groups = cells.align_table(group_column, "atac_groups", require_all_cells=False)
        names = sort_names_naturally(cell_groups.dropna().unique())
        return {name: pool.select_barcodes(cells.codes[(cell_groups == name).to_numpy()]) for name in names}


def _format_atac_role(group_name: str) -> str:
    return "ATAC" if group_name == POOLED_GROUP else f"ATAC for {group_name}"


def find_atac_indices(
    cell_groups: pd.Series, atac_names: list[str], is_by_sample: bool = False
) -> np.ndarray:
    """Return the index in `atac_names` of each of `cell_groups`, which are samples if `is_by_sample`."""
    indices = pd.Index(atac_names).get_indexer(pd.Index(cell_groups))
    if (indices < 0).any():
        unit = "sample" if is_by_sample else "group"
        message = Message(
            t"there is no ATAC for the {unit} {format_examples(cell_groups[indices < 0].unique())}; "
            t"{OptionName('atac')} was given for {format_examples(atac_names)}"
        )
        if is_by_sample:
            message += t". To match cells to those names, give {OptionName('groups')}"
        raise TagclearError(message)
    return indices


def mix_accessibility(controls: list[AccessibilitySource], depths: np.ndarray) -> AccessibilitySource:
    """Return the accessibility of a pool whose cells have `depths` fragments in the groups of `controls`.

    The model's terms are averaged with `depths` as weights, and counts are summed with weights relative to
    the deepest group. The result can overstate a site's accessibility in any one group.
    """
    deepest = controls[int(depths.argmax())]
    if len(controls) == 1 or deepest.pileup is None:
        return deepest
    counts = np.zeros_like(deepest.pileup.counts)
    terms = [np.zeros_like(term) for term in deepest.pileup.terms]
    for control, fraction in zip(controls, (depths / depths.sum()).tolist(), strict=True):
        if fraction and control.pileup:
            counts += control.pileup.counts * np.float32(fraction * depths.sum() / depths.max())
            for total, term in zip(terms, control.pileup.terms, strict=True):
                total += term * np.float32(fraction)
    return AccessibilitySource(
        replace(deepest.pileup, counts=counts, terms=terms), deepest.uncovered_intervals
    )
