#' Find the regions in which a mark changed
#'
#' Tests each mark of a study on its own regions, by edgeR's quasi-likelihood test of the corrected counts. So a
#' site that only opened is not a gain. With no replicates, there are fold changes and no p-values.
#'
#' @param study A result of [run_study()], or its directory.
#' @param contrast Two conditions: the change in the first, relative to the second. `NULL` is each against the
#'   sheet's first.
#' @param design The sheet's columns to adjust for: their names, or a formula such as `~ donor + condition`. Their
#'   values are categories.
#' @param marks The marks to test. `NULL` is all.
#' @param annotation The genes (GTF, GFF, BED or `GRanges`), to name each region's nearest. `NULL` is the study's.
#' @inheritParams shared
#' @return A list of the data frame `changes`, in BED coordinates, and the `summary`.
#' @examples
#' sheet <- data.frame(sample = 1:4, condition = c("a", "b"), mark = "H3K27me3")
#' sheet$reads <- vapply(1:4, function(bias) {
#'   simulation <- simulate_bulk(genome = c(chr1 = 4e6), bias = bias, quiet = TRUE)
#'   file.path(save_result(simulation, tempfile()), "cuttag.bed.gz")
#' }, "")
#' sheet$atac <- sub("cuttag.bed", "atac.bed", sheet$reads)
#' study <- run_study(sheet, tempfile(), model = "builtin", k = 2, quiet = TRUE)
#' head(differential_marks(study, c("a", "b"), quiet = TRUE)$changes)
#' if (requireNamespace("SummarizedExperiment", quietly = TRUE)) study_counts(study, "H3K27me3")
#' @export
differential_marks <- function(study, contrast = NULL, design = NULL, marks = NULL, annotation = NULL, out = NULL,
                               force = FALSE, threads = NULL, quiet = FALSE) {
  if (!missing(study)) study <- get_study_directory(study)
  handle <- call_core("differential_marks", as.list(environment()))
  as_result(handle, c("changes", "summary"), "differential")
}

# Returns the output directory of `study`, which is a result of run_study() or already a path.
get_study_directory <- function(study) {
  if (inherits(study, "tagclear_study")) study$folder else study
}

#' A mark's counts, ready for DESeq2 or edgeR
#'
#' @inheritParams differential_marks
#' @param mark One mark of the study.
#' @return A `RangedSummarizedExperiment` over the mark's own regions. Its assay `counts` has the bias subtracted,
#'   and `raw` has not. Its column data has the sheet's columns, with `condition` in the sheet's order, and the
#'   study's scaling as `sizeFactor`, which `DESeq2::DESeqDataSet()` takes, and as `lib.size`, for `edgeR::DGEList()`.
#' @inherit differential_marks examples
#' @export
study_counts <- function(study, mark) {
  require_package("SummarizedExperiment")
  arguments <- list(study = get_study_directory(study), mark = mark)
  mark_counts <- convert_from_python(call_core(get_bridge()$export_study_counts, arguments))
  column_data <- make_column_data(mark_counts$samples)
  ranges <- as_granges(mark_counts$regions)
  names(ranges) <- mark_counts$ids
  assays <- lapply(mark_counts[c("counts", "raw")], function(counts) {
    dimnames(counts) <- list(mark_counts$ids, column_data$sample)
    counts
  })
  SummarizedExperiment::SummarizedExperiment(assays, rowRanges = ranges, colData = column_data)
}

# Returns the table `samples` with its text columns as factors, and with the scaling columns of DESeq2 and edgeR.
make_column_data <- function(samples) {
  is_categorical <- vapply(samples, is.character, logical(1)) & names(samples) != "sample"
  samples[is_categorical] <- lapply(samples[is_categorical], function(column) factor(column, unique(column)))
  rownames(samples) <- samples$sample
  samples$sizeFactor <- samples$size_factor
  samples$lib.size <- 1e6 * samples$size_factor
  samples
}
