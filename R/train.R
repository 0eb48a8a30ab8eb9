#' Train a model for any mark
#'
#' The labels are `true_regions` and `false_regions`, or come by `rule` from `opposing`, `annotation` and
#' `expression`. Each model is cross-validated by chromosome.
#'
#' @param cuttag CUT&Tag reads, one input per replicate.
#' @param mark Any mark.
#' @param true_regions,false_regions Where the mark truly is, and where its signal is only bias.
#' @param opposing The opposing mark's reads, one input per replicate.
#' @param annotation,expression The genes (GTF, GFF, BED or `GRanges`), and a table of their expression.
#' @param rule `"auto"` (the mark's preset), `"repressive"`, `"active"`, or the name of a mark with a preset.
#' @param candidates SICER or MACS peaks, one input per replicate, instead of tagclear's.
#' @param igg An IgG control, as a feature.
#' @param families Any of `"logistic"`, `"forest"` and `"boosting"`; and, with the Python package torch,
#'   `"cnn"`, `"mlp"`, `"lstm"` and `"gru"`.
#' @param features Sets of channels, such as `"cuttag+atac+igg+sequence"`.
#' @inheritParams correct_bulk
#' @inheritParams shared
#' @return A list of `model` (of the first family and feature set), `metrics` and the `summary`.
#' @examples
#' simulation <- simulate_bulk(genome = c(chr1 = 3e6, chr2 = 3e6), quiet = TRUE)
#' trained <- train_model(simulation$cuttag, simulation$atac, "H3K27me3",
#'   true_regions = simulation$marked, false_regions = simulation$bias_only, quiet = TRUE
#' )
#' trained$metrics
#' evaluate_model(simulation$cuttag, simulation$atac,
#'   model = trained$model, annotation = simulation$genes, expression = simulation$expression, quiet = TRUE
#' )$metrics
#' @export
train_model <- function(cuttag, atac, mark, true_regions = NULL, false_regions = NULL, opposing = NULL,
                        annotation = NULL, expression = NULL, rule = "auto", candidates = NULL, igg = NULL,
                        sequence = NULL, families = "logistic", features = "cuttag+atac", genome = NULL,
                        blacklist = NULL, keep_duplicates = FALSE, format = "auto", atac_format = "auto",
                        min_mapq = 30, barcode_tag = "CB", seed = 0, out = NULL, force = FALSE, threads = NULL,
                        quiet = FALSE, min_length = 0, max_length = 2000) {
  handle <- call_core("train_model", as.list(environment()))
  result <- as_result(handle, c("metrics", "summary"), "report")
  result$model <- load_model(handle$model)
  result
}

#' Evaluate a model or a score track, genome-wide
#'
#' Correlates the scores with expression over promoter bins, and with the opposing mark, beside raw signal.
#'
#' @param score A score track to evaluate, instead of `atac` and a model.
#' @param annotation,expression The genes (GTF, GFF, BED or `GRanges`), and a table of their expression.
#' @param opposing The opposing mark, as reads or a track.
#' @param macs_peaks A narrowPeak or broadPeak file, whose fold enrichment is evaluated too.
#' @inheritParams correct_bulk
#' @inheritParams train_model
#' @return A list of `metrics` and the `summary`.
#' @inherit train_model examples
#' @export
evaluate_model <- function(cuttag, atac = NULL, mark = NULL, model = "published", score = NULL, annotation = NULL,
                           expression = NULL, opposing = NULL, macs_peaks = NULL, igg = NULL, sequence = NULL,
                           genome = NULL, blacklist = NULL, keep_duplicates = FALSE, format = "auto",
                           atac_format = "auto", min_mapq = 30, barcode_tag = "CB", out = NULL, force = FALSE,
                           threads = NULL, quiet = FALSE, min_length = 0, max_length = 2000) {
  handle <- call_core("evaluate_model", as.list(environment()))
  as_result(handle, c("metrics", "summary"), "report")
}
