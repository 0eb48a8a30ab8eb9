#' Call peaks
#'
#' A peak needs more reads than the background and the bias explain. With no `atac`, and no proxy in `openness`,
#' `igg` or `annotation`, nothing is corrected.
#'
#' @inheritParams correct_bulk
#' @return A list of the data frames `peaks` and `rejected` (enriched, but explained by bias), in BED
#'   coordinates, and the `summary`.
#' @examples
#' simulation <- simulate_bulk(genome = c(chr1 = 3e6), quiet = TRUE)
#' head(call_peaks(simulation$cuttag, simulation$atac, "H3K27me3", model = "builtin")$peaks)
#' @export
call_peaks <- function(cuttag, atac = NULL, mark = NULL, igg = NULL, fdr = 0.01, shape = "auto", genome = NULL,
                       model = "published", blacklist = NULL, keep_duplicates = FALSE, format = "auto",
                       atac_format = "auto", min_mapq = 30, barcode_tag = "CB", out = NULL, force = FALSE,
                       threads = NULL, quiet = FALSE, min_length = 0, max_length = 2000,
                       openness = NULL, correction = "fitted", annotation = NULL) {
  handle <- call_core("call_peaks", as.list(environment()))
  as_result(handle, c("peaks", "rejected", "summary"), "peaks")
}

#' Call peaks or differential regions among a matrix's rows
#'
#' @param sample,versus Region by mark matrices, or their paths. With `versus`, the `top` regions by fold
#'   change are called.
#' @param fdr The false discovery rate of the iterative z-score caller.
#' @param top Call this many regions for each mark instead.
#' @inheritParams shared
#' @return A matrix with 1 for a peak or an increase, -1 for a decrease, and 0 elsewhere.
#' @examples
#' colSums(call_matrix_peaks(simulate_marks(2000, quiet = TRUE)$type1_rep1))
#' @export
call_matrix_peaks <- function(sample, versus = NULL, fdr = 0.1, top = NULL, out = NULL, force = FALSE,
                              threads = NULL, quiet = FALSE, assay = NULL) {
  arguments <- unwrap_matrices(as.list(environment()))
  handle <- call_core("call_matrix_peaks", arguments)
  import_fields(handle, "matrix")$matrix
}
