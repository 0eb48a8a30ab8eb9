# Reads a stored correction from a Seurat object.

# Returns the summaries of the corrections that `object` stores, by name. One that merge() has dropped is an empty list.
list_seurat_corrections <- function(object) {
  suffix_pattern <- "(Scores|Counts)$"
  summaries <- list()
  for (assay_name in grep(suffix_pattern, names(object@assays), value = TRUE)) {
    assay <- object@assays[[assay_name]]
    name <- sub(suffix_pattern, "", assay_name)
    is_scores_assay <- !is.null(assay@misc$tagclear) || identical(unname(assay@key), make_scores_key(name))
    if (is_scores_assay || is_corrected_assay(assay, assay_name)) {
      summaries[[name]] <- object@misc$tagclear[[name]]$summary %||% assay@misc$tagclear %||% list()
    }
  }
  summaries
}

# Returns the fields of the correction `name` that the `misc` slot of `object` stores.
get_seurat_result <- function(object, name) {
  results <- object@misc$tagclear
  if (!length(results)) {
    raise_error(
      "the object has no correction with name = ", format_value(name),
      ". merge() retains only a correction's assays; correct after merging"
    )
  }
  if (is.null(results[[name]])) {
    raise_error("the object has no correction with name = ", format_value(name), "; it has ", toString(names(results)))
  }
  results[[name]]
}

# Returns the sparse feature by cell matrix of the corrected counts of `mark`. The features are genes or bins.
get_seurat_counts <- function(object, name, by_gene, mark) {
  kind <- if (by_gene) "Genes" else "Counts"
  mark_suffix <- NULL
  if (!is.null(mark)) {
    primary_mark <- get_primary_mark(list_seurat_corrections(object)[[name]])
    if (!identical(tolower(mark), tolower(primary_mark))) mark_suffix <- mark
  }
  assay <- get_seurat_assay(object, make_counts_assay_name(name, kind, mark_suffix))
  if (inherits(assay, "Assay5")) SeuratObject::JoinLayers(assay)$counts else assay@counts
}

# Returns the bin by cell matrix of the scores of `cells`, which are names, indices or NULL for all cells.
# The scores are read from their assay if `object` has it, and are otherwise computed.
get_seurat_scores <- function(object, name, cells, threads) {
  is_index <- !is.null(cells) && !is.character(cells) && !is.factor(cells)
  if (is_index) cells <- colnames(object)[cells]
  assay_name <- make_scores_assay_name(name)
  if (assay_name %in% names(object@assays)) {
    read_scores_assay(object, assay_name, cells)
  } else {
    compute_seurat_scores(object, name, cells %||% as.vector(colnames(object)), threads)
  }
}

# Returns the bin by cell matrix of the scores of `cells`, which may have been renamed since the correction.
compute_seurat_scores <- function(object, name, cells, threads) {
  result <- get_seurat_result(object, name)
  cell_indices <- find_cell_indices(cells, colnames(object))
  original_names <- object[[]][[paste0(name, "_id")]]
  scores <- compute_scores(result, original_names[cell_indices], threads)
  colnames(scores) <- cells
  scores
}

# Returns the columns `cells` of the assay of scores `assay_name`, with the original chromosome names in the row names.
read_scores_assay <- function(object, assay_name, cells) {
  assay <- object@assays[[assay_name]]
  scores <- if (inherits(assay, "Assay5")) { # split() creates an Assay5 with one layer per group
    SeuratObject::LayerData(SeuratObject::JoinLayers(assay, layers = "data", new = "data"), "data")
  } else {
    assay@data
  }
  if (is.null(cells)) cells <- intersect(colnames(object), colnames(scores))
  cell_indices <- find_cell_indices(cells, colnames(scores))
  if (!identical(cell_indices, seq_len(ncol(scores)))) scores <- scores[, cell_indices, drop = FALSE]
  scores <- as.matrix(scores)
  bins <- assay[[]][rownames(scores), , drop = FALSE]
  if (any(grepl(invalid_feature_pattern, bins$chrom)) && !anyNA(bins$chrom)) {
    rownames(scores) <- format_feature_names(bins)
  }
  scores
}
