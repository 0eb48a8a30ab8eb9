#' Evaluate a normalization, or compare them all
#'
#' `evaluate_normalization()` measures the samples unchanged. `compare_normalizations()` normalizes them
#' by each method first. `out` gets `report.html`.
#'
#' @param samples Region by mark matrices, in any form that [normalize_marks()] takes without `group_by`.
#' @param methods The methods to compare. `NULL` is every applicable one.
#' @param enriched_in Regions in which true peaks should be enriched.
#' @param annotation,expression The genes (GTF, GFF, BED or `GRanges`), and a table of their expression with
#'   a column for each group. With them, expression is predicted across groups.
#' @inheritParams normalize_marks
#' @return A list of `metrics` (one row per method), `details` (every value) and the `summary`.
#' @examples
#' samples <- simulate_marks(1000, marks = 3, cell_types = 2, quiet = TRUE)
#' samples <- samples[grep("_rep", names(samples))]
#' groups <- setNames(sub("_rep.", "", names(samples)), names(samples))
#' result <- compare_normalizations(samples, methods = c("jmnorm", "tsnorm"), groups = groups, quiet = TRUE)
#' result$metrics
#' plot(result)
#' @export
compare_normalizations <- function(samples, reference = NULL, methods = NULL, groups = NULL, enriched_in = NULL,
                                   annotation = NULL, expression = NULL, k = NULL, seed = 0, out = NULL,
                                   force = FALSE, threads = NULL, quiet = FALSE, marks = NULL,
                                   single_reference = FALSE, protocol = "units", assay = NULL) {
  arguments <- unwrap_matrices(as.list(environment()))
  as_comparison(call_core("compare_normalizations", arguments))
}

#' @rdname compare_normalizations
#' @export
evaluate_normalization <- function(samples, reference = NULL, groups = NULL, enriched_in = NULL,
                                   annotation = NULL, expression = NULL, seed = 0, out = NULL, force = FALSE,
                                   threads = NULL, quiet = FALSE, marks = NULL, assay = NULL) {
  arguments <- unwrap_matrices(as.list(environment()))
  as_comparison(call_core("evaluate_normalization", arguments))
}

# Returns the Python result `handle` as a `tagclear_comparison` list.
as_comparison <- function(handle) {
  as_result(handle, c("metrics", "details", "summary"), "comparison")
}
