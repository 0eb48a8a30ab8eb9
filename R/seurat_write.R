# Stores a correction in a Seurat object.

# The fields of a result that are stored in the `misc` slot.
seurat_result_fields <- c("obs", "var", "scorer", "peaks", "bivalent", "tracks", "partner_tracks", "summary")

# The default `scale.factor` of Seurat::NormalizeData().
seurat_scale_factor <- 1e4

# Matches the characters that Seurat does not allow in feature names.
invalid_feature_pattern <- "[_|]"

# Returns `object` with the assays, reduction, columns and `misc` entry of `result`, stored under `name`.
add_seurat_result <- function(object, result, name) {
  cells <- as.vector(colnames(object)) # without the hash table that Signac attaches
  source_assay_name <- result$summary[["assay"]]
  object <- remove_correction_assays(object, name, source_assay_name)
  object <- add_corrected_assays(object, result, name)
  if (isTRUE(result$summary$with_scores)) {
    object@assays[[make_scores_assay_name(name)]] <- make_scores_assay(result, cells, name)
  }
  reduction_assay_name <- get_first_value(source_assay_name, SeuratObject::DefaultAssay(object))
  object@reductions[[name]] <- make_reduction(result$embedding[cells, , drop = FALSE], name, reduction_assay_name)
  object[[paste0(name, "_cluster")]] <- stats::setNames(result$obs[cells, "cluster"], cells)
  object[[paste0(name, "_id")]] <- stats::setNames(cells, cells) # maps renamed cells to their scores
  object@misc$tagclear[[name]] <- unclass(result)[seurat_result_fields]
  object
}

# Returns `object` without the assays of a previous correction called `name`.
# If one of them is the default assay, the default becomes `source_assay_name`, or else the first remaining assay.
remove_correction_assays <- function(object, name, source_assay_name) {
  corrected_assays <- find_assay_names(object, is_corrected_assay)
  correction_names <- sub("(Counts|Genes)(_[[:alnum:]]+)?$", "", corrected_assays)
  obsolete_assays <- c(make_scores_assay_name(name), corrected_assays[correction_names == name])
  if (SeuratObject::DefaultAssay(object) %in% obsolete_assays) {
    remaining_assays <- setdiff(names(object@assays), obsolete_assays)
    SeuratObject::DefaultAssay(object) <- get_first_value(source_assay_name, remaining_assays)
  }
  object@assays[obsolete_assays] <- NULL
  object
}

# Returns `object` with each mark's assay of counts by bin and, if `result` has them, by gene.
add_corrected_assays <- function(object, result, name) {
  has_source_assay <- !is.null(result$summary[["assay"]])
  source_assay_names <- c(result$summary[["assay"]], result$summary[["partner_assay"]])
  for (mark_index in seq_along(result$counts)) {
    mark_suffix <- if (mark_index > 1) names(result$counts)[mark_index]
    source_assay <- if (has_source_assay) object@assays[[source_assay_names[mark_index]]]
    bin_assay_name <- make_counts_assay_name(name, "Counts", mark_suffix)
    object <- add_counts_assay(object, bin_assay_name, result$counts[[mark_index]], result$bins, source_assay)
    if (length(result$genes)) {
      gene_assay_name <- make_counts_assay_name(name, "Genes", mark_suffix)
      object <- add_counts_assay(object, gene_assay_name, result$genes[[mark_index]])
    }
  }
  object
}

# Returns `object` with the assay `assay_name`, which contains `counts` and the log-normalized data that Seurat's
# defaults expect. It is a Signac assay over `bins` if `source_assay` is a Signac assay.
add_counts_assay <- function(object, assay_name, counts, bins = NULL, source_assay = NULL) {
  if (!identical(colnames(counts), as.vector(colnames(object)))) {
    counts <- counts[, colnames(object), drop = FALSE]
  }
  if (any(grepl(invalid_feature_pattern, rownames(counts)))) {
    rownames(counts) <- make.unique(gsub(invalid_feature_pattern, "-", rownames(counts)))
  }
  cell_totals <- Matrix::colSums(counts)
  # The assay is constructed from a two-row placeholder, and its slots are then assigned directly.
  placeholder <- counts[c(1, 1), , drop = FALSE]
  rownames(placeholder) <- c("a", "b")
  assay <- SeuratObject::CreateAssayObject(data = placeholder)
  assay@counts <- counts
  assay@data <- compute_log_normalized(counts, cell_totals)
  assay@meta.features <- data.frame(row.names = rownames(counts))
  assay@key <- make_counts_key(assay_name)
  if (inherits(source_assay, "ChromatinAssay")) {
    assay <- methods::as(assay, "ChromatinAssay")
    assay@ranges <- as_granges(bins)
    for (slot_name in c("fragments", "annotation", "seqinfo")) {
      methods::slot(assay, slot_name) <- methods::slot(source_assay, slot_name)
    }
  }
  object@assays[[assay_name]] <- assay
  object[[paste0("nCount_", assay_name)]] <- cell_totals
  object
}

# Returns the sparse feature by cell matrix `counts`, log-normalized as by Seurat::NormalizeData().
compute_log_normalized <- function(counts, cell_totals) {
  cell_factors <- seurat_scale_factor / unname(cell_totals)
  entries_per_cell <- diff(counts@p)
  counts@x <- log1p(counts@x * rep.int(cell_factors, entries_per_cell))
  counts
}

# Returns a Seurat assay whose `data` slot is the dense matrix of the scores of `cells`.
make_scores_assay <- function(result, cells, name) {
  scores <- compute_scores(result, cells, result$summary$settings$threads)
  if (any(grepl(invalid_feature_pattern, rownames(scores)))) {
    rownames(scores) <- gsub(invalid_feature_pattern, "-", rownames(scores))
  }
  # CreateAssayObject() would copy the scores into a sparse matrix, which is 50% larger because they have no zeros.
  assay <- SeuratObject::CreateAssayObject(data = scores[1:2, , drop = FALSE])
  assay@data <- scores
  assay@meta.features <- data.frame(result$var, row.names = rownames(scores))
  assay@misc <- list(tagclear = result$summary)
  assay@key <- make_scores_key(name)
  assay
}

# Returns the cell by dimension matrix `embedding` as a Seurat reduction that belongs to the assay `assay_name`.
make_reduction <- function(embedding, name, assay_name) {
  key <- make_reduction_key(name)
  colnames(embedding) <- paste0(key, seq_len(ncol(embedding)))
  standard_deviations <- unname(apply(embedding, 2, stats::sd))
  SeuratObject::CreateDimReducObject(embedding, stdev = standard_deviations, key = key, assay = assay_name)
}
