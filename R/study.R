#' From a sample sheet to peaks, normalized matrices, changes and a report
#'
#' A rerun into the same directory redoes only what changed or is missing.
#'
#' @param sheet A CSV, TSV or xlsx file, or a data frame, with the columns `sample`, `mark` and `reads`, and
#'   optionally `condition`, `replicate`, `atac`, `openness`, `igg`, `model` and `scale_factor`. Or DiffBind's
#'   sheet, or nf-core/cutandrun's.
#' @param design The sheet's columns that the test of changes adjusts for; see [differential_marks()].
#' @param spike_in The spike-in's contigs, by name or glob pattern. Their reads scale the conditions.
#' @param results With a sheet of nf-core/cutandrun, its output directory. `NULL` is `results`, beside the sheet.
#' @param openness Files of open sites, reads or a track, for libraries with no ATAC or openness in the sheet.
#' @param regions The matrices' rows. `NULL` is the consensus peaks.
#' @param method,single_reference How to normalize; see [normalize_marks()].
#' @param k JMnorm's number of clusters. `NULL` chooses it.
#' @param scheduler The address of a Dask scheduler to run the libraries on.
#' @param force Redo everything?
#' @inheritParams bias_qc
#' @inheritParams correct_bulk
#' @inheritParams shared
#' @return A list of the data frames `libraries`, `agreement`, `shifts` and `changes`, the `normalized` matrices,
#'   the `folder` and the `summary`. [study_counts()] gives a mark's counts.
#' @examples
#' directory <- save_result(simulate_bulk(genome = c(chr1 = 5e6), quiet = TRUE), tempfile())
#' sheet <- data.frame(
#'   sample = "one", mark = "H3K27me3",
#'   reads = file.path(directory, "cuttag.bed.gz"), atac = file.path(directory, "atac.bed.gz")
#' )
#' run_study(sheet, tempfile(), model = "builtin", quiet = TRUE)
#' @export
run_study <- function(sheet, out, genome = NULL, model = "published", regions = NULL, sites = NULL, genes = NULL,
                      blacklist = NULL, fdr = 0.01, k = NULL, seed = 0, keep_duplicates = FALSE, min_mapq = 30,
                      barcode_tag = "CB", scheduler = NULL, force = FALSE, threads = NULL, quiet = FALSE,
                      method = "jmnorm", single_reference = FALSE, min_length = 0, max_length = 2000,
                      openness = NULL, correction = "fitted", annotation = NULL, design = NULL, spike_in = NULL,
                      results = NULL) {
  handle <- call_core("run_study", as.list(environment()))
  as_result(handle, c("libraries", "agreement", "shifts", "changes", "normalized", "folder", "summary"), "study")
}
