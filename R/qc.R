#' Is my library biased?
#'
#' Measures the fraction of the fragments that are bias at open sites, the signal there before and after correction, and
#' the library's general quality. `out` gets `report.html`.
#'
#' @param sites A GTF, GFF or BED file, or a `GRanges`. `NULL` is the strongest open sites. In [bias_qc()], with
#'   no `atac` or `openness`, these are taken to be the open sites.
#' @param genes The genes of `sites` to use, which should be highly expressed: names, or a file.
#' @inheritParams correct_bulk
#' @return A list of `metrics`, a data frame, and the `summary`.
#' @examples
#' simulation <- simulate_bulk(genome = c(chr1 = 1e7), bias = 4, quiet = TRUE)
#' t(bias_qc(simulation$cuttag, simulation$atac, "H3K27me3", model = "builtin", quiet = TRUE)$metrics)
#' @export
bias_qc <- function(cuttag, atac = NULL, mark = NULL, sites = NULL, genes = NULL, genome = NULL,
                    model = "published", blacklist = NULL, keep_duplicates = FALSE, format = "auto",
                    atac_format = "auto", min_mapq = 30, barcode_tag = "CB", out = NULL, force = FALSE, threads = NULL,
                    quiet = FALSE, min_length = 0, max_length = 2000, openness = NULL, correction = "fitted") {
  handle <- call_core("bias_qc", as.list(environment()))
  as_result(handle, c("metrics", "summary"), "report")
}
