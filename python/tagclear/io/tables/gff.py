"""Extracts one interval per gene from a GTF or GFF table."""

from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagclear.core.strings import to_string_array
from tagclear.io.tables.layout import (
    GFF_ATTRIBUTES,
    GFF_CHROM,
    GFF_END,
    GFF_FEATURE_TYPE,
    GFF_START,
    GFF_STRAND,
)
from tagclear.io.tables.reader import TableReader, TableRows
from tagclear.runtime.errors import TagclearError

# The levels of the feature hierarchy. Only the features at the lowest level number in a file are used.
_GENE, _TRANSCRIPT, _EXON, _OTHER = range(4)
_FEATURE_TYPE_PATTERNS = {_GENE: r"^(\w+_|pseudo)?gene$", _TRANSCRIPT: "(transcript|RNA)$", _EXON: "^exon$"}


def read_gff_genes(table: TableReader) -> TableRows:
    """Return a row per gene, with the text chromosome, name, id and strand, and the numbers start and end.

    A gene spans all features with its id. In GFF3, these are the gene features, or if there are none the
    transcripts, or else the exons.
    """
    table.requires_integers = True
    text_columns = [GFF_CHROM, GFF_FEATURE_TYPE, GFF_STRAND, GFF_ATTRIBUTES]
    blocks = [
        _extract_features(table, rows) for rows in table.iter_blocks(text_columns, [GFF_START, GFF_END])
    ]
    features = pa.concat_tables(blocks).to_pandas()
    if features.empty:
        raise TagclearError(t"{table.label} contains no genes, transcripts or exons")
    features = features[features["level"] == features["level"].min()]
    groups = features.groupby(["chrom", "id", "strand"], sort=False, as_index=False)
    genes = groups.agg({"name": "first", "start": "min", "end": "max", "line": "first"})
    names = genes["name"].fillna(genes["id"]).map(unquote)
    ids = genes["id"].map(unquote)
    strings = [to_string_array(column) for column in (genes["chrom"], names, ids, genes["strand"])]
    return TableRows(strings, genes[["start", "end"]].to_numpy().T, genes["line"].to_numpy())


def _extract_features(table: TableReader, rows: TableRows) -> pa.Table:
    """Return the features of the block `rows` that are at its top level, with their gene names and ids."""
    start, end = rows.numbers
    table.validate_rows(rows, end < start, "the end is before the start")
    chrom, feature_types, strand, attributes = rows.text
    levels = _assign_levels(feature_types, attributes)
    top_level = levels.min()
    is_selected = (levels == top_level) & (levels != _OTHER)
    attributes = attributes.filter(is_selected)
    line_numbers = rows.line_numbers[is_selected]

    id_keys = ("gene_id", "ID", "Name") if top_level == _GENE else ("gene_id", "Parent", "ID", "Name")
    ids = _extract_attribute(attributes, id_keys)
    table.validate_rows(
        rows._replace(line_numbers=line_numbers),
        np.asarray(ids.is_null()),
        "the feature has no gene_id or ID attribute",
    )
    return pa.table(
        {
            "chrom": chrom.filter(is_selected),
            "name": _extract_attribute(attributes, ("gene_name", "Name", "gene")),
            "id": ids,
            "strand": strand.filter(is_selected),
            "start": start[is_selected],
            "end": end[is_selected],
            "line": line_numbers,
            "level": levels[is_selected],
        }
    )


def _assign_levels(feature_types: pa.Array, attributes: pa.Array) -> np.ndarray:
    """Return the hierarchy level of each feature. GTF transcripts and exons count as part of their gene."""
    type_masks = [
        np.asarray(pc.match_substring_regex(feature_types, pattern))
        for pattern in _FEATURE_TYPE_PATTERNS.values()
    ]
    levels = np.select(type_masks, list(_FEATURE_TYPE_PATTERNS), _OTHER)
    has_gtf_gene_id = np.asarray(pc.match_substring(attributes, "gene_id "))
    levels[(levels != _OTHER) & has_gtf_gene_id] = _GENE
    return levels


def _extract_attribute(attributes: pa.Array, keys: tuple[str, ...]) -> pa.Array:
    """Return, for each entry of `attributes`, the value of the first of `keys` that it has, or null."""
    patterns = [rf'(?:^|;)\s*{key}[ =]+(?P<value>"[^"]+"|[^;"]+)' for key in keys]
    values = (pc.struct_field(pc.extract_regex(attributes, pattern), "value") for pattern in patterns)
    return pc.utf8_trim(pc.coalesce(*values), '" ')
