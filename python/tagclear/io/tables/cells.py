"""Reads tables with one row per cell: cell lists, labels, groups and embeddings."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tagclear.io.lines import normalize_label
from tagclear.io.tables.columns import CELL_ID_COLUMNS
from tagclear.io.tables.layout import TableLayout
from tagclear.io.tables.numbers import is_missing
from tagclear.io.tables.reader import TableReader, TableRows, WarningCallback
from tagclear.io.tables.table import open_table
from tagclear.runtime.errors import TagclearError
from tagclear.runtime.messages import A_MAPPING
from tagclear.runtime.sources import is_path, split_column

_CELL_CALL_COLUMN = re.compile(r"is_cell|is_(\w+_)?cell_barcode")  # Cell Ranger writes one per species
_CLUSTER_NUMBER = re.compile(r"-?\d\d?(\.0)?")


def _open_anndata(source: Any) -> Any:
    """Return the AnnData that `source` is or is the path of, or None for any other source."""
    if is_path(source) and str(source).endswith(".h5ad"):
        import anndata

        try:
            return anndata.read_h5ad(source, backed="r")
        except (OSError, KeyError, TypeError) as error:
            raise TagclearError(f"cannot read {source} as AnnData: {error}") from None
    return source if hasattr(source, "obs_names") else None


def _make_cell_index(rows: TableRows) -> pd.Index:
    return pd.Index(rows.text[0].to_pylist(), dtype=object)


def read_cell_list(source: Any, on_warning: WarningCallback | None = None) -> pd.DataFrame:
    """Return a DataFrame indexed by the cell names in `source`: a table, an AnnData or a sequence of names.

    The result has the columns sample and barcode if `source` is a DataFrame with both, and else no columns.
    """
    adata = _open_anndata(source)
    if adata is not None:
        return pd.DataFrame(index=pd.Index(adata.obs_names, dtype=object))
    is_frame = isinstance(source, pd.DataFrame)
    if is_frame and {"sample", "barcode"} <= set(source.columns):
        return _index_sample_barcodes(source)
    if is_frame and source.columns.empty:
        names = source.index
    elif is_frame or is_path(source):
        names = _read_called_cells(source, on_warning)
    else:
        names = source
    return pd.DataFrame(index=pd.Index(list(map(str, names)), dtype=object).unique())


def _index_sample_barcodes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the sample and barcode columns of `frame`, indexed by its row names or else sample#barcode."""
    cells = frame[["sample", "barcode"]].astype(str)
    if isinstance(frame.index, pd.RangeIndex):
        return cells.set_axis(cells["sample"] + "#" + cells["barcode"])
    return cells.set_axis(frame.index.astype(str))


def _read_called_cells(source: Any, on_warning: WarningCallback | None) -> pd.Index:
    """Return the names in the table `source`, without those that its cell call columns, if any, reject."""
    with open_table(source, on_warning, "cells", allow_column_suffix=True) as table:
        layout = table.layout
        call_columns = [column for column, key in enumerate(layout.keys) if _CELL_CALL_COLUMN.fullmatch(key)]
        table.allows_short_rows = True
        table.named_values = {"true": 1, "false": 0}
        name_columns = table.selected_columns[:1] or [layout.find_id_column(CELL_ID_COLUMNS)]
        rows = table.read_columns(name_columns, call_columns)
    names = _make_cell_index(rows)
    if not call_columns:
        return names
    called_names = names[rows.numbers.any(axis=0)]
    if len(called_names) < len(names):
        table.emit_warning(
            t"{table.label} marks {len(called_names):,} of its {len(names):,} barcodes as cells."
        )
    return called_names


def _resolve_cell_table(source: Any, slot: str, cells: Any, role: str) -> Any:
    """Return the per-cell values in `source` as a path or a DataFrame.

    `source` may also be a mapping, a Series, FILE.h5ad:KEY, or a key of the AnnData `cells`. Keys are looked
    up in the AnnData attribute `slot`. `role` names the argument in error messages.
    """
    path, key = split_column(source)
    if isinstance(source, str):
        adata = _open_anndata(path if key else cells)
        key = key or source
        if adata is not None and key in getattr(adata, slot):
            return pd.DataFrame(np.asarray(getattr(adata, slot)[key]), adata.obs_names)
    if isinstance(source, Mapping | pd.Series):
        series = pd.Series(source)
        return series.set_axis(series.index.astype(str)).to_frame("value")
    if is_path(source) or isinstance(source, pd.DataFrame):
        return source
    raise TagclearError(
        t"{role} must be matched to cells by name: pass {A_MAPPING}, or a table with cell names, not a "
        t"{type(source).__name__}"
    )


def _find_cell_columns(table: TableReader, role: str) -> tuple[int, list[int]]:
    """Return the cell name column, and the value columns: those selected, or else all but row numbers."""
    name_column = table.layout.find_id_column(CELL_ID_COLUMNS)
    value_columns = table.layout.get_value_columns(name_column)
    if not value_columns:
        raise TagclearError(
            t"{role} requires two columns: the cell name and its value. {table.label} has one"
        )
    return name_column, list(table.selected_columns) or value_columns


def _is_label_column(layout: TableLayout, column: int) -> bool:
    """Return True if `column` holds text or cluster numbers."""
    if not layout.is_numeric_column(column):
        return True
    return all(_CLUSTER_NUMBER.fullmatch(value) or is_missing(value) for value in layout.get_cells(column))


def read_cell_labels(
    source: Any, cells: Any, role: str, on_warning: WarningCallback | None = None
) -> pd.Series:
    """Return a label per cell name, from the only column of `source` that holds text or cluster numbers.

    Cells with an empty or NA label are omitted. `source` may be an obs key of the AnnData `cells`. `role`
    names the argument in error messages.
    """
    with open_table(
        _resolve_cell_table(source, "obs", cells, role), on_warning, role, allow_column_suffix=True
    ) as table:
        name_column, value_columns = _find_cell_columns(table, role)
        label_columns = [column for column in value_columns if _is_label_column(table.layout, column)]
        candidates = label_columns or value_columns
        if len(candidates) > 1:
            raise table.make_ambiguous_column_error(candidates, f"the {role}")
        table.allows_short_rows = True
        rows = table.read_columns([name_column, *candidates])
    labels = pd.Series(list(map(normalize_label, rows.text[1].to_pylist())), _make_cell_index(rows))
    return labels[~labels.isin(["", "NA"])]


def read_embedding(source: Any, cells: Any, on_warning: WarningCallback | None = None) -> pd.DataFrame:
    """Return the cell × dimension embedding in `source`, which may be an obsm key of the AnnData `cells`."""
    source = _resolve_cell_table(source, "obsm", cells, "embedding")
    with open_table(source, on_warning, "embedding", allow_column_suffix=True) as table:
        name_column, value_columns = _find_cell_columns(table, "embedding")
        text_columns = [column for column in value_columns if not table.layout.is_numeric_column(column)]
        if text_columns:
            raise TagclearError(
                t"embedding must hold only numbers after each cell's name, but {table.label} has text in "
                t"{table.get_column_name(text_columns[0])}. Name a file's dimensions as FILE:COLUMN,COLUMN"
            )
        table.allows_negative = True
        rows = table.read_columns([name_column], value_columns)
    return pd.DataFrame(rows.numbers.T, _make_cell_index(rows))
