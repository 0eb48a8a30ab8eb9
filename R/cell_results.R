# Builds the result of correct_cells(), and reads its fields.

# Returns the Python result `handle` as a `tagclear_cells` list.
# `cells` are a container's cell names, which must all have fragments. They determine the column order of the counts.
as_cell_result <- function(handle, output_directory, cells = NULL) {
  fields <- c("obs", "bins", "embedding", "umap", "peaks", "bivalent", "names", "summary")
  result <- as_result(handle, fields, "cells")
  if (is.null(cells)) cells <- rownames(result$obs)
  check_cells_have_fragments(cells, rownames(result$obs))
  result$embedding <- as.matrix(result$embedding)
  colnames(result$embedding) <- paste0("tagclear_", seq_len(ncol(result$embedding)))
  result$counts <- import_cell_counts(handle, result, cells, by_gene = FALSE)
  if (!is.null(result$summary$settings$annotation)) {
    result$genes <- import_cell_counts(handle, result, cells, by_gene = TRUE)
  }
  result$names <- NULL
  if (!is.null(output_directory)) {
    make_absolute_path <- function(file_name) file.path(normalizePath(output_directory), file_name)
    for (field in c("tracks", "partner_tracks")) {
      result[[field]] <- lapply(result$summary[[field]], make_absolute_path)
    }
  }
  if (!is.null(result$summary$model)) {
    result$var <- import_fields(handle, "var")$var
    result$scorer <- convert_from_python(get_bridge()$export_scorer(handle))
  }
  result
}

# Returns the corrected counts of `cells`, as a list of sparse feature by cell matrices that is named by mark.
import_cell_counts <- function(handle, result, cells, by_gene) {
  cell_indices <- array(match(cells, rownames(result$obs)) - 1L) # 0-based
  mark_indices <- stats::setNames(seq_along(result$names) - 1L, unlist(result$names))
  lapply(mark_indices, function(mark_index) {
    slots <- convert_from_python(get_bridge()$export_cell_counts(handle, mark_index, by_gene, cell_indices))
    features <- if (by_gene) unlist(slots$names) else format_feature_names(result$bins)
    empty_matrix <- Matrix::sparseMatrix(integer(), integer(), x = 0, dims = c(length(features), length(cells)))
    methods::initialize(empty_matrix, i = slots$i, p = slots$p, x = slots$x, Dimnames = list(features, cells))
  })
}

# Returns the correction that the container `x` stores under `name`, or `x` itself if it is such a result.
get_cell_result <- function(x, name) {
  if (inherits(x, "Seurat")) {
    get_seurat_result(x, name)
  } else if (inherits(x, "ArchRProject")) {
    get_archr_result(x, name)
  } else if (inherits(x, "tagclear_cells")) {
    x
  } else {
    raise_error("x= requires the return value of correct_cells(); got ", format_class(x))
  }
}

# Returns the sparse feature by cell matrix of `mark` in `result`. The features are genes or bins.
get_result_counts <- function(result, by_gene = FALSE, mark = NULL) {
  counts_by_mark <- if (by_gene) result$genes else result$counts
  if (!length(counts_by_mark) && by_gene) {
    raise_error("genes = TRUE requires counts by gene. Run correct_cells() again, with annotation=")
  }
  if (!length(counts_by_mark)) {
    raise_error("the correction has no counts by bin. Run correct_cells() again")
  }
  counts_by_mark[[find_mark_index(mark, names(counts_by_mark))]]
}

# Returns the index of `mark` in `marks`, ignoring case. Returns 1 if `mark` is NULL.
find_mark_index <- function(mark, marks) {
  if (is.null(mark)) {
    return(1)
  }
  index <- match(tolower(mark), tolower(marks))
  if (is.na(index)) {
    raise_error("mark = ", format_value(mark), " is not in the correction, which has ", toString(marks))
  }
  index
}

# Returns the first mark of the correction that `summary` describes, or NULL if none is recorded.
get_primary_mark <- function(summary) {
  get_first_value(summary$settings[["mark"]], summary$model[["mark"]])
}

# Returns the one or two marks of the correction that `summary` describes.
get_summary_marks <- function(summary) {
  c(get_primary_mark(summary), summary$settings$partner_mark)
}
