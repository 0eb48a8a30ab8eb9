"""Reads and writes gene annotations (GTF, GFF, or a table such as BED), and reads gene lists."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tagclear.core.regions import Regions
from tagclear.core.strings import to_string_array
from tagclear.io.tables.columns import GENE_ID_COLUMNS, GENE_NAME_COLUMNS, find_column
from tagclear.io.tables.gff import read_gff_genes
from tagclear.io.tables.reader import TableReader, TableRows, WarningCallback
from tagclear.io.tables.regions import make_regions, prepare_coordinate_columns, write_bed
from tagclear.io.tables.table import open_table
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.sources import Source, is_path

GENES_FILE = "genes.tagclear.bed"  # the copy of the annotation in an output directory

_VERSIONED_ENSEMBL_ID = re.compile(r"^(ENS\w+)\.\d+(_(?!PAR_Y).+)?$")
_STRAND_SIGNS = {"+": 1, "1": 1, "-": -1, "-1": -1}


def _normalize_gene_name(name: object) -> str:
    """Return `name` case-folded, without a GFF3 "gene:" prefix or an Ensembl version suffix."""
    unprefixed_name = re.sub("^gene[:-]", "", str(name))
    return _VERSIONED_ENSEMBL_ID.sub(r"\1", unprefixed_name).casefold()


@dataclass(frozen=True)
class Genes:
    """A gene annotation. Gene lists and expression tables may refer to a gene by its name or its id."""

    bodies: Regions
    strand: np.ndarray  # 1, −1, or 0 if unstranded
    names: list[str]
    ids: list[str]

    @property
    def tss(self) -> np.ndarray:
        """The position of each gene's 5′ end, or of its centre if it is unstranded."""
        start = self.bodies.intervals.start
        end = self.bodies.intervals.end
        return np.select([self.strand > 0, self.strand < 0], [start, end - 1], (start + end) // 2)

    def find_name_indices(self, names: Any, role: str) -> np.ndarray:
        """Return the index in `names` of each gene's name or else its id, or -1 if both are absent.

        Raises TagclearError if no gene matches. `role` names the source of `names` in the message.
        """
        indices_by_key = {_normalize_gene_name(name): index for index, name in enumerate(names)}

        def find_index(name: str, gene_id: str) -> int:
            id_index = indices_by_key.get(_normalize_gene_name(gene_id), -1)
            return indices_by_key.get(_normalize_gene_name(name), id_index)

        indices = np.array(list(map(find_index, self.names, self.ids, strict=True)))
        if (indices < 0).all():
            raise TagclearError(
                t"no gene is shared: {role} has {format_examples(names, 3)}; {self.bodies.label} has "
                t"{format_examples(self.names, 3)}"
            )
        return indices


def write_genes(path: Path, genes: Genes) -> None:
    """Write `genes` to `path` as BED6, which genome browsers can also open."""
    strands = np.array([".", "+", "-"], object)[genes.strand]
    write_bed(path, genes.bodies.to_frame(name=np.array(genes.names, object), score=0, strand=strands))


def read_genes(source: Source, on_warning: WarningCallback | None = None) -> Genes:
    """Return the genes in `source`: a GTF or GFF file, or a table with one gene per row."""
    with open_table(source, on_warning) as table:
        rows = read_gff_genes(table) if table.layout.is_gff else _read_gene_rows(table)
    names, ids, strands = (column.to_pylist() for column in rows.text[1:])
    signs = np.array([_STRAND_SIGNS.get(strand, 0) for strand in strands])
    return Genes(make_regions(table, rows), signs, names, ids)


def _read_gene_rows(table: TableReader) -> TableRows:
    """Return the text chromosome, name, id and strand, and the numbers start and end, of each row.

    Columns are located by name, or else by their position in BED or SAF. A missing column is left empty.
    """
    layout = table.layout
    chrom_column, start_column, end_column = prepare_coordinate_columns(table)
    trailing_columns = [column for column in layout.columns if column > end_column]

    name_column = find_column(layout.keys, GENE_NAME_COLUMNS + GENE_ID_COLUMNS)
    if name_column is None:
        has_leading_names = chrom_column > 0 and not layout.is_numeric_column(0)
        name_column = 0 if has_leading_names else next(iter(trailing_columns), None)
    id_column = find_column(layout.keys, (*GENE_ID_COLUMNS, "name"))
    if id_column is None:
        id_column = name_column
    strand_column = find_column(layout.keys, ("strand",))
    if strand_column is None:
        sign_columns = (column for column in trailing_columns if {"+", "-"} & set(layout.get_cells(column)))
        strand_column = next(sign_columns, None)

    text_columns = [chrom_column, name_column, id_column, strand_column]
    # Column 0 is read as a placeholder for each missing column, and then replaced.
    rows = table.read_columns([column or 0 for column in text_columns], [start_column, end_column])
    empty_cells = to_string_array([""] * len(rows.line_numbers))
    strings = [
        empty_cells if column is None else cells
        for column, cells in zip(text_columns, rows.text, strict=True)
    ]
    return rows._replace(text=strings)


def read_gene_list(source: Any, on_warning: WarningCallback | None = None) -> list[str]:
    """Return the gene names in `source`: a table, a sequence of names, or a single name."""
    if isinstance(source, str) and re.fullmatch(r"[\w-]+", source) and not Path(source).exists():
        return [source]  # R passes a vector of length 1 as a string
    if not is_path(source) and not isinstance(source, pd.DataFrame):
        return list(map(str, source))
    with open_table(source, on_warning, "the gene list", allow_column_suffix=True) as table:
        table.allows_short_rows = True
        rows = table.read_columns(table.selected_columns or _find_gene_list_columns(table))
    return [name for cells in rows.text for name in cells.to_pylist() if name]


def _find_gene_list_columns(table: TableReader) -> list[int]:
    """Return the id column of `table`, or all text columns if it is a single line without a header."""
    layout = table.layout
    text_columns = [column for column in layout.columns if not layout.is_numeric_column(column)]
    if not layout.header_line and len(text_columns) > 1:
        if len(layout.sample_rows) == 1:
            return text_columns
        table.emit_warning(
            t"{table.label}: the genes are read from column 1. Select other columns as FILE:1,2."
        )
    return [layout.find_id_column(GENE_NAME_COLUMNS + GENE_ID_COLUMNS)]
