#' PATTY's scores of single cells
#'
#' A result stores only what the scores are computed from, which is far smaller than they are. They take
#' 8 bytes for each bin and cell. They are not amounts, and an empty bin can score high; see [cell_counts()].
#'
#' @param x A result of [correct_cells()], or an object that it returned.
#' @param cells The cells to score. `NULL` is all of them.
#' @param name The name of the correction; see [correct_cells()].
#' @inheritParams shared
#' @return A bins by cells matrix; for an `ArchRProject`, a `SummarizedExperiment` with the assay `score`.
#' @inherit correct_cells examples
#' @export
cell_scores <- function(x, cells = NULL, name = "tagclear", threads = NULL) {
  if (inherits(x, "Seurat")) {
    return(get_seurat_scores(x, name, cells, threads))
  }
  result <- get_cell_result(x, name)
  if (inherits(x, "ArchRProject")) {
    make_score_experiment(x, result, cells %||% rownames(x@cellColData), threads)
  } else {
    compute_scores(result, cells %||% rownames(result$obs), threads)
  }
}

# Returns the scores of `cells` as a SummarizedExperiment, whose column data come from the ArchR `project`.
make_score_experiment <- function(project, result, cells, threads) {
  cell_indices <- find_cell_indices(cells, rownames(project@cellColData))
  SummarizedExperiment::SummarizedExperiment(
    list(score = compute_scores(result, cells, threads)),
    rowRanges = stats::setNames(as_granges(result$var), format_feature_names(result$var)),
    colData = project@cellColData[cell_indices, , drop = FALSE]
  )
}

# Returns PATTY's scores as a dense matrix, with a row for each of `bin_indices` and a column for each of `cells`.
compute_scores <- function(result, cells, threads = NULL, bin_indices = seq_len(nrow(result$var))) {
  if (is.null(result$scorer)) {
    raise_error("the correction has no scores. PATTY's scores require atac=, and a model for the mark")
  }
  cell_indices <- find_cell_indices(cells, rownames(result$obs))
  features <- format_feature_names(result$var[bin_indices, ])
  scores <- matrix(0, length(bin_indices), length(cell_indices), dimnames = list(features, cells))
  scorer <- rapply(result$scorer, as.array, c("numeric", "integer"), how = "replace")
  # Python writes into `scores` in place, and expects 0-based indices.
  get_bridge()$fill_scores(scores, scorer, array(cell_indices - 1L), array(bin_indices - 1L), threads)
  scores
}

# Returns the index of each of `cells` in `scored_cells`. Raises an error if a cell is absent.
find_cell_indices <- function(cells, scored_cells) {
  indices <- match(cells, scored_cells)
  if (anyNA(indices)) {
    raise_error("there are no scores for the cell ", cells[is.na(indices)][1], " in cells=")
  }
  indices
}
