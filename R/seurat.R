# The adapter for Seurat 4 and 5 objects, with or without Signac.

# Returns the adapter for Seurat objects; see get_adapter().
make_seurat_adapter <- function() {
  require_package("SeuratObject")
  list(
    choose_assay = choose_signac_assay,
    get_fragments = get_seurat_fragments,
    get_cell_data = function(object) object[[]],
    get_embedding = get_seurat_embedding,
    get_variable_regions = get_seurat_variable_regions,
    list_corrections = list_seurat_corrections,
    find_name_conflicts = find_seurat_name_conflicts,
    add_result = add_seurat_result
  )
}

# Returns the assay `assay_name` of `object`.
get_seurat_assay <- function(object, assay_name) {
  if (!assay_name %in% names(object@assays)) {
    raise_error("the object has no assay named ", assay_name, "; it has ", toString(names(object@assays)))
  }
  object[[assay_name]]
}

# Returns the cell by dimension matrix of the reduction `name`.
get_seurat_embedding <- function(object, name) {
  if (!name %in% names(object@reductions)) {
    raise_error(
      "embedding = ", format_value(name), " is not one of the object's reductions (",
      toString(names(object@reductions)), ")"
    )
  }
  SeuratObject::Embeddings(object, name)
}

# Returns a list of `files`, the fragments files by sample, and `cells`, each cell's sample and barcode.
# Explicit `fragments` take precedence over the assay's files. `atac_sample_names` are the names of a per-sample `atac`.
get_seurat_fragments <- function(object, assay_name, fragments = NULL, atac_sample_names = NULL) {
  if (!is.null(fragments)) {
    return(list(files = fragments, cells = data.frame(row.names = colnames(object), cell = colnames(object))))
  }
  assay <- get_seurat_assay(object, assay_name)
  if (!inherits(assay, "ChromatinAssay")) {
    signac_assays <- list_signac_assays(object)
    alternative <- if (length(signac_assays)) paste(", or one of these as assay=:", toString(signac_assays))
    raise_error(
      "the assay ", assay_name, " is not a Signac assay, so it references no fragments files; pass fragments=",
      alternative
    )
  }
  files <- list_signac_files(assay)
  barcodes_by_file <- lapply(files, `[[`, "barcodes")
  sample_names <- infer_sample_names(barcodes_by_file, object[[]], atac_sample_names)
  barcodes <- unlist(unname(barcodes_by_file))
  cells <- data.frame(
    sample = rep(sample_names, lengths(barcodes_by_file)),
    barcode = barcodes,
    row.names = names(barcodes)
  )
  list(files = stats::setNames(lapply(files, `[[`, "path"), sample_names), cells = cells)
}

# Returns the variable features of the assay `assay_name` (by default that of `mark`), as a GRanges.
get_seurat_variable_regions <- function(object, assay_name, embedding, mark) {
  if (is.null(assay_name)) assay_name <- choose_signac_assay(object, mark)
  assay <- get_seurat_assay(object, assay_name)
  features <- SeuratObject::VariableFeatures(assay)
  if (!length(features) || !inherits(assay, "ChromatinAssay")) {
    raise_error(
      'regions = "variable" requires a Signac assay with variable features, which the assay ', assay_name,
      " is not; run FindTopFeatures() first"
    )
  }
  Signac::granges(assay)[match(features, rownames(assay))]
}
