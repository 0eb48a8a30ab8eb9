"""Selects the barcodes that are cells, and aligns the user's tables with those cells by name."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tagclear.core.names import NameTable
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.messages import OptionName, ParameterName
from tagclear.runtime.progress import Reporter

SAMPLE_SEPARATOR = "#"  # between the sample and the barcode in a cell's name, as in ArchR
ACCEPTED_SEPARATORS = (SAMPLE_SEPARATOR, "_", ":")
MISSING_CODE = -1
MIN_CELL_COUNT = 2  # an embedding compares each cell with the others
EXAMPLE_COUNT = 3  # cell names per message, since they are long


@dataclass(frozen=True)
class SelectedCells:
    """The selected cells and their barcode `codes`.

    `obs` is indexed by cell name, and has the columns sample, barcode and fragments.
    """

    obs: pd.DataFrame
    codes: np.ndarray

    def align_table(self, table: Any, parameter: str, require_all_cells: bool = True) -> Any:
        """Return the rows of `table`, a Series or DataFrame indexed by cell name, in the order of the cells.

        A cell that `table` lacks is an error if `require_all_cells` is true, and NaN otherwise. Errors name
        `parameter`.
        """
        table_names = table.index.astype(str)
        _require_unique_names(table_names, parameter)
        cell_names = max(self._list_name_variants(), key=lambda names: names.isin(table_names).sum())
        is_missing = ~cell_names.isin(table_names)
        if is_missing.all() or (require_all_cells and is_missing.any()):
            raise TagclearError(
                t"{ParameterName(parameter)} lacks {is_missing.sum():,} of the {len(cell_names):,} cells, "
                t"such as {format_examples(self.obs.index[is_missing], EXAMPLE_COUNT)}; it has "
                t"{format_examples(table_names, EXAMPLE_COUNT)}. To use a subset of the cells, list them "
                t"with {OptionName('cells')}"
            )
        return table.set_axis(table_names).reindex(cell_names).set_axis(self.obs.index)

    def _list_name_variants(self) -> list[pd.Index]:
        """Return the cells' names in each accepted format, in order of preference."""
        samples = self.obs["sample"]
        barcodes = self.obs["barcode"]
        variants = [self.obs.index]
        variants += [pd.Index(samples + separator + barcodes) for separator in ACCEPTED_SEPARATORS]
        if barcodes.is_unique:
            variants.append(pd.Index(barcodes))
        return variants


class Barcodes:
    """The barcodes of all samples, with one name table per sample.

    Barcode codes are consecutive across samples, and index `depths`, the barcodes' fragment counts.
    """

    def __init__(self, samples: list[str], tables: list[NameTable], depths: np.ndarray) -> None:
        self.samples = samples
        self.tables = tables
        self.depths = depths
        self.code_offsets = np.cumsum([0, *map(len, tables)])

    def find_codes(self, cells: pd.DataFrame) -> np.ndarray:
        """Return the code of each row of `cells` by its columns sample and barcode, or `MISSING_CODE`."""
        codes = np.full(len(cells), MISSING_CODE)
        for sample_index, sample in enumerate(self.samples):
            is_in_sample = (cells["sample"] == sample).to_numpy()
            codes[is_in_sample] = self._find_sample_codes(sample_index, cells["barcode"][is_in_sample])
        return codes

    def select_by_depth(self, min_fragments: int) -> SelectedCells:
        """Return the barcodes with at least `min_fragments` fragments, except for the empty barcode."""
        codes = np.flatnonzero(self.depths >= min_fragments)
        empty_barcode_codes = [self._find_sample_codes(index, [""])[0] for index in range(len(self.samples))]
        codes = np.setdiff1d(codes, empty_barcode_codes)
        if len(codes) < MIN_CELL_COUNT:
            raise TagclearError(
                t"{len(codes)} barcodes have at least {min_fragments} fragments (the maximum is "
                t"{self.depths.max():,}). Lower {OptionName('min_fragments')}, or check that the input "
                t"contains cell barcodes"
            )
        return self._make_cells(codes)

    def select_listed_cells(self, cell_list: pd.DataFrame, reporter: Reporter) -> SelectedCells:
        """Return the cells of `cell_list` that have fragments, and warn about the others.

        Cells are matched by the columns sample and barcode if `cell_list` has them, and otherwise by its
        index. They keep their listed names, unless all of those are bare barcodes.
        """
        names = cell_list.index
        _require_unique_names(names, "cells")
        if "barcode" in cell_list:
            codes = self.find_codes(cell_list)
            is_bare_barcode = np.zeros(len(names), bool)
        else:
            codes = self._match_bare_barcodes(names)
            is_bare_barcode = codes != MISSING_CODE
            self._match_qualified_names(names, codes)
        has_fragments = (codes != MISSING_CODE) & (self.depths[codes] > 0)
        codes = codes[has_fragments]
        if len(codes) < MIN_CELL_COUNT:
            input_names = self._make_cells(np.argsort(-self.depths)[:EXAMPLE_COUNT]).obs.index
            raise TagclearError(
                f"fewer than {MIN_CELL_COUNT} of the listed cells ({format_examples(names, EXAMPLE_COUNT)}) "
                f"are in the input ({format_examples(input_names, EXAMPLE_COUNT)})"
            )
        is_alias = pd.Index(codes).duplicated(keep=False)
        if is_alias.any():
            raise TagclearError(
                t"{ParameterName('cells')} lists one barcode of one sample under two names: "
                t"{format_examples(names[has_fragments][is_alias], EXAMPLE_COUNT)}"
            )
        if not has_fragments.all():
            reporter.warn(
                f"{(~has_fragments).sum():,} listed cells have no fragments, and are excluded: "
                f"{format_examples(names[~has_fragments], EXAMPLE_COUNT)}."
            )
        return self._make_cells(codes, None if is_bare_barcode[has_fragments].all() else names[has_fragments])

    def _find_sample_codes(self, sample_index: int, barcodes: Iterable[str]) -> np.ndarray:
        """Return the code of each of `barcodes` in one sample, or `MISSING_CODE`."""
        encoded_barcodes = [barcode.encode() for barcode in barcodes]
        table_indices = self.tables[sample_index].find_codes(encoded_barcodes).astype(np.int64)
        return np.where(table_indices >= 0, table_indices + self.code_offsets[sample_index], MISSING_CODE)

    def _make_cells(self, codes: np.ndarray, names: Any = None) -> SelectedCells:
        """Return the cells of `codes`, sorted by sample and barcode so that the input's order has no effect.

        The default `names` are the barcodes, prefixed with the sample if there are several samples.
        """
        sample_indices = np.searchsorted(self.code_offsets, codes, "right") - 1
        barcodes = np.empty(len(codes), object)
        for sample_index, table in enumerate(self.tables):
            is_in_sample = sample_indices == sample_index
            barcodes[is_in_sample] = table.decode_names(codes[is_in_sample] - self.code_offsets[sample_index])
        samples = np.array(self.samples, object)[sample_indices]
        if names is None:
            names = barcodes if len(self.samples) == 1 else samples + SAMPLE_SEPARATOR + barcodes
        obs = pd.DataFrame(
            {"sample": samples, "barcode": barcodes, "fragments": self.depths[codes]},
            pd.Index(names, dtype=object),
        )
        order = np.lexsort((barcodes.astype(str), sample_indices))
        return SelectedCells(obs.iloc[order], codes[order])

    def _match_bare_barcodes(self, names: pd.Index) -> np.ndarray:
        """Return the code of each name that is a barcode of exactly one sample, or `MISSING_CODE`."""
        codes = np.full(len(names), MISSING_CODE)
        match_counts = np.zeros(len(names), int)
        for sample_index in range(len(self.samples)):
            sample_codes = self._find_sample_codes(sample_index, names)
            codes = np.maximum(codes, sample_codes)
            match_counts += sample_codes != MISSING_CODE
        ambiguous_names = names[match_counts > 1]
        if len(ambiguous_names):
            raise TagclearError(
                f"the listed barcode {ambiguous_names[0]} is in several samples; prefix it with its sample, "
                f"as in {self.samples[0]}{SAMPLE_SEPARATOR}{ambiguous_names[0]}"
            )
        return codes

    def _match_qualified_names(self, names: pd.Index, codes: np.ndarray) -> None:
        """Fill in the missing `codes` of the `names` that include their sample.

        The accepted formats are sample#barcode, sample_barcode, sample:barcode and barcode-sample.
        """
        for sample_index, sample in enumerate(self.samples):
            affixes = [(sample + separator, "") for separator in ACCEPTED_SEPARATORS]
            affixes.append(("", f"-{sample}"))
            for prefix, suffix in affixes:
                has_affixes = names.str.startswith(prefix) & names.str.endswith(suffix)
                rows = np.flatnonzero((codes == MISSING_CODE) & has_affixes)
                barcodes = [name.removeprefix(prefix).removesuffix(suffix) for name in names[rows]]
                codes[rows] = self._find_sample_codes(sample_index, barcodes)
        # ArchR prefixes its own name for the sample. With one sample, any common prefix is accepted.
        if len(self.samples) == 1 and len({name.rpartition(SAMPLE_SEPARATOR)[0] for name in names}) == 1:
            rows = np.flatnonzero(codes == MISSING_CODE)
            barcodes = [name.rpartition(SAMPLE_SEPARATOR)[2] for name in names[rows]]
            codes[rows] = self._find_sample_codes(0, barcodes)


def _require_unique_names(names: pd.Index, parameter: str) -> None:
    if names.has_duplicates:
        duplicates = format_examples(names[names.duplicated()], EXAMPLE_COUNT)
        raise TagclearError(t"{ParameterName(parameter)} contains duplicate cell names: {duplicates}")
