"""Reads gene expression tables."""

import re
from typing import Any

import pandas as pd

from tagclear.io.tables.columns import ANNOTATION_COLUMNS, GENE_ID_COLUMNS, GENE_NAME_COLUMNS
from tagclear.io.tables.reader import TableReader, WarningCallback
from tagclear.io.tables.table import open_table
from tagclear.runtime.errors import TagclearError, format_examples
from tagclear.runtime.sources import is_path

_UNIT_COLUMNS = ("tpm", "tpm_unstranded", "fpkm", "rpkm")  # of quantification tools, in order of preference
_MEASURE_PATTERN = re.compile(r"(?<![a-z])(tpm|[fr]pkm|cpm|count|reads|length|log|padj|basemean)")
_SUMMARY_ROW_PATTERN = r"__|N_(unmapped|multimapping|noFeature|ambiguous)$"  # written by htseq and STAR


def read_expression(source: Any, on_warning: WarningCallback | None = None) -> pd.DataFrame:
    """Return a gene × sample DataFrame of the linear-scale expression, such as TPM, in `source`."""
    if not is_path(source):
        source = pd.DataFrame(source)
    with open_table(source, on_warning, "the expression table", allow_column_suffix=True) as table:
        gene_column = table.layout.find_id_column(GENE_ID_COLUMNS + GENE_NAME_COLUMNS)
        value_columns = list(table.selected_columns) or _find_expression_columns(table, gene_column)
        rows = table.read_columns([gene_column], value_columns)
    column_names = list(map(table.get_column_name, value_columns))
    expression = pd.DataFrame(rows.numbers.T, index=rows.text[0].to_pylist(), columns=column_names)
    genes = expression.index
    if genes.has_duplicates:
        duplicates = format_examples(genes[genes.duplicated()].unique(), 3)
        table.emit_warning(t"{table.label} lists {duplicates} more than once; the last row is used.")
    return expression[~genes.str.match(_SUMMARY_ROW_PATTERN)]


def _find_expression_columns(table: TableReader, gene_column: int) -> list[int]:
    """Return the columns in the preferred unit, or else all numeric columns if they hold the same measure."""
    layout = table.layout
    numeric_columns = [
        column
        for column in layout.get_value_columns(gene_column)
        if layout.keys[column] not in ANNOTATION_COLUMNS and layout.is_numeric_column(column)
    ]
    if not numeric_columns:
        raise TagclearError(
            t"{table.label} requires a gene column, then numbers of at least 0; "
            t"see {layout.sample_rows[0][0]}"
        )
    for unit in _UNIT_COLUMNS:
        unit_columns = [column for column in numeric_columns if layout.keys[column] == unit]
        if unit_columns:
            return unit_columns
    measures = {tuple(_MEASURE_PATTERN.findall(layout.keys[column])) for column in numeric_columns}
    has_unnamed_column = not all(layout.names[column] for column in numeric_columns)
    if len(numeric_columns) > 1 and (len(measures) > 1 or has_unnamed_column):
        raise table.make_ambiguous_column_error(numeric_columns, "the expression")
    return numeric_columns
