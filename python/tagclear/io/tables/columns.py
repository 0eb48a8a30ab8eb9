"""The column names that common tools write, in the normalized form that `normalize_column_name` returns."""

import re


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Each tuple is in descending order of priority.
COORDINATE_COLUMNS = {
    "chrom": _split_names(
        "chrom chr chromosome seqnames seqname contig chromosome_name chromosome_scaffold_name"
    ),
    "start": _split_names("start chromstart chrom_start txstart start_position gene_start_bp"),
    "end": _split_names("end chromend chrom_end stop txend end_position gene_end_bp"),
}
CELL_ID_COLUMNS = _split_names(
    "barcode barcodes cell_barcode cell cells cell_id cellid cellnames cell_name name id"
)
GENE_NAME_COLUMNS = _split_names(
    "gene_name name2 symbol gene_symbol hgnc_symbol external_gene_name gene genes name"
)
GENE_ID_COLUMNS = _split_names(
    "gene_id geneid gene_stable_id ensembl_gene_id ensembl_id target_id tracking_id id"
)
REGION_ID_COLUMNS = _split_names(
    "id region region_id geneid peak peakid peak_id interval_id bin bin_id index"
)
ID_COLUMNS = {*CELL_ID_COLUMNS, *GENE_NAME_COLUMNS, *GENE_ID_COLUMNS, *REGION_ID_COLUMNS}
# These columns are row metadata, and are never treated as signal even if they are numeric.
ANNOTATION_COLUMNS = ID_COLUMNS.union(
    *COORDINATE_COLUMNS.values(),
    _split_names("strand width length gene_length efflength effectivelength effective_length eff_length gc"),
    _split_names("summit abs_summit peak_score focus_ratio_region_size distance_to_tss distancetotss"),
    _split_names("entrez_id entrezid genechr genestart geneend genelength genestrand"),
    _split_names("conc fold p_value pvalue qvalue fdr"),
)
ROW_NAME_COLUMNS = ("", "unnamed_0")  # the header of an index that R or pandas wrote


def normalize_column_name(name: str) -> str:
    """Return the column `name` in lower snake case, without the command line that HOMER appends to it."""
    without_command = name.partition("(cmd")[0]
    return re.sub(r"[\W_]+", "_", without_command.casefold()).strip("_")


def find_column(keys: list[str], candidates: tuple[str, ...]) -> int | None:
    """Return the index in `keys` of the first of `candidates` that is present, or None."""
    return next((keys.index(name) for name in candidates if name in keys), None)


def find_coordinate_columns(keys: list[str]) -> list[int]:
    """Return the indices of chromosome, start and end in `keys`, or an empty list if one is missing."""
    indices = []
    for candidates in COORDINATE_COLUMNS.values():
        index = find_column(keys, candidates)
        if index is None:
            return []
        indices.append(index)
    return indices
