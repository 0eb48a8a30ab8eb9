# The fragments files of a Signac assay, and their sample names.

# Returns a list with the `path` and the `barcodes`, named by cell, for each fragments file that has cells of `assay`.
list_signac_files <- function(assay) {
  require_package("Signac")
  files <- lapply(Signac::Fragments(assay), function(fragment_object) {
    barcodes <- Signac::GetFragmentData(fragment_object, "cells") %||% stats::setNames(nm = colnames(assay))
    is_in_assay <- names(barcodes) %in% colnames(assay)
    list(path = Signac::GetFragmentData(fragment_object, "path"), barcodes = barcodes[is_in_assay])
  })
  names(files) <- sprintf("file%d", seq_along(files))
  files <- Filter(function(file) length(file$barcodes), files) # subset() can remove all cells of a file
  if (!length(files)) {
    raise_error("the Signac assay has no fragments files; pass the files instead, as fragments= in correct_cells()")
  }
  cells <- unlist(lapply(files, function(file) names(file$barcodes)))
  duplicate_index <- anyDuplicated(cells)
  if (duplicate_index > 0) {
    raise_error("the cell ", cells[duplicate_index], " is assigned to two fragments files")
  }
  files
}

# Returns a sample name for each element of `barcodes_by_file`, from a value that the file's cells have in common.
# Of the valid naming schemes, the first that matches `atac_sample_names` is chosen, or else the first.
infer_sample_names <- function(barcodes_by_file, cell_data, atac_sample_names) {
  get_names_from_column <- function(column_name) {
    column <- as.character(cell_data[[column_name]])
    vapply(barcodes_by_file, function(barcodes) {
      get_common_value(column[match(names(barcodes), rownames(cell_data))])
    }, character(1))
  }
  prefixes <- vapply(barcodes_by_file, function(barcodes) get_common_value(get_cell_prefixes(barcodes)), character(1))
  schemes <- list(
    get_names_from_column("orig.ident"),
    prefixes,
    get_names_from_column("sample"),
    get_names_from_column("dataset"),
    names(barcodes_by_file)
  )
  valid_schemes <- Filter(is_valid_naming_scheme, schemes)
  matching_scheme <- Find(function(sample_names) all(sample_names %in% atac_sample_names), valid_schemes)
  unname(matching_scheme %||% valid_schemes[[1]])
}

# Returns the string that all of `values` equal, or NA if they differ.
get_common_value <- function(values) {
  distinct_values <- unique(values)
  if (length(distinct_values) == 1) distinct_values else NA_character_
}

# Returns the prefix that merge(add.cell.ids =) added to each cell name in `barcodes`, or "" if there is none.
get_cell_prefixes <- function(barcodes) {
  cell_names <- names(barcodes)
  suffixes <- paste0("_", barcodes)
  prefixes <- substr(cell_names, 1, nchar(cell_names) - nchar(suffixes))
  ifelse(endsWith(cell_names, suffixes), prefixes, "")
}

# Returns TRUE if `sample_names` are distinct, ignoring case, and none is NA, empty or Seurat's default project name.
is_valid_naming_scheme <- function(sample_names) {
  !anyNA(sample_names) && !any(sample_names %in% c("", "SeuratProject")) && !anyDuplicated(tolower(sample_names))
}
