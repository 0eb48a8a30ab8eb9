"""Summarizes, concatenates, writes and reads the tables of changes."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from tagclear.io.tables.frame_writer import unescape_formula, write_frame
from tagclear.methods.differential.design import Contrast
from tagclear.methods.differential.statistics import SIGNIFICANCE_FDR

TEXT_COLUMNS = ("chrom", "gene", "accessibility_changed")

type ContrastTables = dict[Contrast, pd.DataFrame]


def summarize_contrasts(tables: ContrastTables) -> list[dict[str, Any]]:
    """Return one entry of summary.json per contrast, with its file and its numbers of regions.

    `up` and `down` count the significant changes, and are None if the contrast has no p-values.
    """
    entries = []
    for contrast, table in tables.items():
        entry = asdict(contrast) | {
            "file": contrast.file_name,
            "regions": len(table),
            "up": None,
            "down": None,
        }
        if table.fdr.notna().any():
            significant_changes = table.log2_fold_change[table.fdr <= SIGNIFICANCE_FDR]
            entry["up"] = int((significant_changes > 0).sum())
            entry["down"] = int((significant_changes < 0).sum())
        entries.append(entry)
    return entries


def write_contrast_tables(directory: Path, tables: ContrastTables) -> None:
    """Write one TSV file per contrast into `directory`."""
    for contrast, table in tables.items():
        write_frame(directory / contrast.file_name, table)


def read_contrast_tables(directory: Path, entries: list[dict[str, Any]]) -> ContrastTables:
    """Return the tables in `directory` that `entries`, the contrasts of a summary, list."""
    converters = dict.fromkeys(TEXT_COLUMNS, unescape_formula)
    tables = {}
    for entry in entries:
        contrast = Contrast(entry["label"], entry["condition"], entry["against"])
        path = directory / entry["file"]
        tables[contrast] = pd.read_table(path, converters=converters, dtype={"gene_distance": "Int64"})
    return tables


def concatenate_contrasts(tables: ContrastTables) -> pd.DataFrame:
    """Return `tables` concatenated, with the columns mark, condition and against appended."""
    if not tables:
        return pd.DataFrame()
    labeled_tables = (
        table.assign(mark=contrast.label, condition=contrast.condition, against=contrast.against)
        for contrast, table in tables.items()
    )
    return pd.concat(labeled_tables, ignore_index=True)
