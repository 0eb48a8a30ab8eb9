#' The corrected counts of single cells, and their groups' peaks and tracks
#'
#' A Seurat object has the counts as assays; see [correct_cells()]. Peaks and tracks are those of `group_by` or
#' `cluster_tracks`. With two marks there are peaks of each cluster too.
#'
#' @inheritParams cell_scores
#' @param genes Return the counts by gene, and not by bin?
#' @param mark Of two marks, the one to return. `NULL` is the first.
#' @param bivalent Return the regions in which a repressive and an active mark's peaks overlap?
#' @return `cell_counts()`: a sparse matrix of features by cells. `group_peaks()`: a data frame in BED coordinates,
#'   with a `group`. `group_tracks()`: the paths of the bigWigs by group, for `Signac::CoveragePlot(bigwig = )`.
#' @inherit correct_cells examples
#' @export
cell_counts <- function(x, genes = FALSE, mark = NULL, name = "tagclear") {
  if (inherits(x, "Seurat")) {
    return(get_seurat_counts(x, name, genes, mark))
  }
  counts <- get_result_counts(get_cell_result(x, name), genes, mark)
  if (inherits(x, "ArchRProject")) counts[, rownames(x@cellColData), drop = FALSE] else counts
}

#' @rdname cell_counts
#' @export
group_peaks <- function(x, bivalent = FALSE, name = "tagclear") {
  field <- if (bivalent) "bivalent" else "peaks"
  peaks <- get_cell_result(x, name)[[field]]
  if (is.null(peaks) && bivalent) {
    raise_error("x= has no bivalent regions. Run correct_cells() with a repressive and an active mark")
  }
  if (is.null(peaks)) {
    raise_error("x= has no peaks. Run correct_cells() with group_by=")
  }
  peaks
}

#' @rdname cell_counts
#' @export
group_tracks <- function(x, mark = NULL, name = "tagclear") {
  result <- get_cell_result(x, name)
  is_first_mark <- find_mark_index(mark, get_summary_marks(result$summary)) == 1
  tracks <- if (is_first_mark) result[["tracks"]] else result[["partner_tracks"]]
  if (!length(tracks)) {
    raise_error("x= has no tracks. Run correct_cells() with group_by= or cluster_tracks=, and out=")
  }
  tracks
}
