#' Remove open-chromatin bias from a bulk CUT&Tag library
#'
#' Fits the library's amount of bias and subtracts it, which gives `corrected` and the peaks. With ATAC and a
#' model for the mark, each 200 bp bin also gets PATTY's `score`, which is neither a peak call nor an amount.
#'
#' @param cuttag CUT&Tag reads: paths, which are pooled; a `GRanges`; a data frame in BED coordinates; or a
#'   Signac or ArchR object, for the reads of its own cells. Ranges with a strand and the lengths of reads are
#'   single-end reads; others are fragments. The columns `barcode` (or `cell`, `RG`), `name`, `mapq`, `count` and
#'   `score` are matched by name.
#' @param tracks The bigWig files to write: any of `"score"`, `"corrected"`, `"bias"`, `"cuttag"` and `"atac"`.
#' @param peaks Call peaks?
#' @param igg An IgG control for the peaks. With no `atac`, it also shows the open sites.
#' @param fdr The peaks' false discovery rate.
#' @param shape `"broad"` or `"narrow"` peaks. `"auto"` depends on the mark.
#' @param annotation The genes (GTF, GFF, BED or `GRanges`), to name each peak's nearest. With no `atac`, their
#'   TSSs count as open sites for repressive and gene-body marks.
#' @param sequence The genome as FASTA or 2bit, for a model that reads it.
#' @inheritParams shared
#' @return A list of the data frames `bins`, `peaks` and `rejected` (enriched, but explained by bias), in BED
#'   coordinates, and the `summary`, whose `bias` has the fraction of the fragments that are bias at open sites.
#'   [as_granges()] converts the data frames.
#' @examples
#' simulation <- simulate_bulk(genome = c(chr1 = 3e6), quiet = TRUE)
#' result <- correct_bulk(simulation$cuttag, simulation$atac, "H3K27me3", model = "builtin")
#' result
#' plot(result, "chr1:1-500000")
#' @export
correct_bulk <- function(cuttag, atac = NULL, mark = NULL, genome = NULL, model = "published", blacklist = NULL,
                         cuttag_depth = NULL, atac_depth = NULL, keep_duplicates = FALSE, format = "auto",
                         atac_format = "auto", min_mapq = 30, barcode_tag = "CB",
                         tracks = c("score", "corrected"), peaks = TRUE, igg = NULL, fdr = 0.01,
                         shape = "auto", sequence = NULL, out = NULL, force = FALSE, threads = NULL,
                         quiet = FALSE, min_length = 0, max_length = 2000, openness = NULL, correction = "fitted",
                         annotation = NULL) {
  handle <- call_core("correct_bulk", as.list(environment()))
  as_result(handle, c("bins", "peaks", "rejected", "summary"), "bulk")
}

#' Load a PATTY model
#'
#' @inheritParams shared
#' @return A model, for the `model` argument of other functions.
#' @examples
#' load_model("builtin", "H3K27ac")
#' @export
load_model <- function(model = "published", mark = NULL) {
  handle <- call_core("load_model", as.list(environment()))
  as_result(handle, c("mark", "source", "provenance"), "model")
}
