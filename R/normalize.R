#' Make samples comparable, across all their marks at once
#'
#' Results are in the reference's units, and what is empty stays empty. With `groups`, each group is a
#' condition: its replicates are matched to each other, and conditions are only scaled, by `scale_factors` or
#' by the regions that did not change. Without, every sample is matched to one reference, which removes a
#' change that affects much of a mark, whether technical or real.
#'
#' @param samples Region by mark matrices, non-negative and on the linear scale. One of: a matrix, data
#'   frame or `GRanges`, or a named list of them; paths of tables; a `SummarizedExperiment` of libraries,
#'   described by the `colData` columns `sample` and `mark` (without those, its columns are one sample's
#'   marks); or, with `group_by`, what [pseudo_bulk()] takes.
#' @param reference A matrix, a path, or a result of [fit_reference()]. `NULL` is the samples' mean.
#' @param method `"jmnorm"`, or a baseline: `"tsnorm"`, `"tsnorm-cbg"`, `"manorm"`, `"s3norm"`,
#'   `"s3norm-cross"`, `"qtnorm"`, `"qtnorm-2part"` or `"harmony"`.
#' @param groups A condition for each sample, by name or in order, that its replicates share.
#' @param scale_factors Spike-in factors that multiply the values as given: a vector named by sample, or a list
#'   named by sample of vectors named by mark.
#' @param single_reference Match all conditions to one reference, as for comparing cell types?
#' @param protocol `"units"` keeps units and zeros. `"paper"` is the authors' preparation and scale.
#' @param marks The marks to use. `NULL` is all of them.
#' @param k The number of clusters. `NULL` lets `dynamicTreeCut::cutreeDynamic()` choose.
#' @param prepare First put the marks on one scale? Else JMnorm takes `log2(x + 1)` of the values as given.
#' @param quantile_reference First give the reference's marks one distribution, peaks and background separately?
#' @param bigwig Also write each sample's marks into `out` as tracks?
#' @param group_by,regions,bin_size,atac,model For Seurat and ArchR objects; see [pseudo_bulk()].
#' @inheritParams shared
#' @return The input, with its marks normalized and any annotation unchanged. A `SummarizedExperiment`
#'   gains the assay `normalized`. Paths give a list of matrices or, with `out`, the paths written.
#' @examples
#' simulation <- simulate_marks(2000, marks = 4, quiet = TRUE)
#' samples <- simulation[c("type1_rep1", "type1_rep2", "type2_rep1")]
#' normalized <- normalize_marks(samples)
#' plot(normalized)
#'
#' reference <- fit_reference(samples, k = 10)
#' head(normalize_marks(simulation$type3_rep1, reference))
#' @export
normalize_marks <- function(samples, reference = NULL, method = "jmnorm", groups = NULL, k = NULL, seed = 0,
                            prepare = TRUE, quantile_reference = FALSE, bigwig = FALSE, genome = NULL,
                            out = NULL, force = FALSE, threads = NULL, quiet = FALSE, group_by = NULL,
                            regions = NULL, bin_size = NULL, atac = NULL, model = "published", marks = NULL,
                            scale_factors = NULL, single_reference = FALSE, protocol = "units", assay = NULL) {
  arguments <- as.list(environment())
  arguments[c("group_by", "regions", "bin_size", "atac", "model")] <- NULL
  if (is.null(group_by)) {
    reject_pseudo_bulk_arguments(list(regions = regions, bin_size = bin_size, atac = atac))
  } else {
    if (!is.null(assay)) {
      raise_error(
        "assay = ", format_value(assay), " applies only to a SummarizedExperiment. ",
        "With group_by=, name each Signac assay after its mark"
      )
    }
    samples <- pseudo_bulk(samples, group_by, regions, bin_size, genome, threads, quiet, atac, model)
    arguments$samples <- samples
  }
  if (is_collection(samples)) samples <- as.list(samples)
  handle <- call_core("normalize_marks", unwrap_matrices(arguments))
  if (is.character(samples) && !is.null(out)) {
    output_paths <- unlist(import_fields(handle, "matrices")$matrices)
    return(invisible(output_paths))
  }
  import_normalized_samples(handle, samples, marks)
}

# Raises an error if one of `arguments`, which apply only with `group_by`, is not NULL.
reject_pseudo_bulk_arguments <- function(arguments) {
  supplied_names <- names(Filter(Negate(is.null), arguments))
  if (length(supplied_names)) {
    raise_error(
      "regions=, bin_size= and atac= define pseudo-bulks of Seurat or ArchR objects, and require group_by=; got ",
      toString(paste0(supplied_names, "=")), " without it"
    )
  }
}

# Returns the normalized matrices of the Python result `handle`, in the same form as the input `samples`.
import_normalized_samples <- function(handle, samples, marks) {
  summary <- import_fields(handle, "summary")$summary
  # Row names are imported only for paths, because the other inputs already have them.
  is_path <- if (is_single_table(samples)) FALSE else vapply(samples, is.character, logical(1))
  import_matrix <- function(sample_name, has_row_names) {
    convert_from_python(get_bridge()$export_sample_matrix(handle, sample_name, has_row_names))
  }
  normalized <- Map(import_matrix, summary$samples, is_path)
  if (is_single_table(samples)) {
    return(insert_normalized_values(samples, normalized, marks))
  }
  if (is.list(samples)) {
    restore_input_class <- function(input, values) insert_normalized_values(input, list(values), marks)
    normalized[] <- Map(restore_input_class, samples, normalized)
  }
  structure(normalized, class = "tagclear_normalized", handle = handle, summary = summary)
}

#' @rdname normalize_marks
#' @export
fit_reference <- function(samples, groups = NULL, k = NULL, seed = 0, prepare = TRUE, out = NULL,
                          force = FALSE, threads = NULL, quiet = FALSE, marks = NULL, protocol = "units",
                          assay = NULL) {
  arguments <- unwrap_matrices(as.list(environment()))
  handle <- call_core("fit_reference", arguments)
  as_result(handle, c("marks", "k", "summary"), "reference")
}
