#' Make a region by mark matrix from reads or tracks
#'
#' @param inputs Named reads, tracks or objects, one per column. With `groups`, they are single-cell samples.
#' @param sheet Instead of `inputs`, a file or a data frame with the columns `sample`, `mark` and `reads` (or a track).
#' @param regions A path, a `GRanges` or a data frame in BED coordinates.
#' @param bin_size The width of fixed bins, instead of `regions`.
#' @param measure `"mean"` is a track's mean, or the mean RPM of reads. `"count"` counts reads by their centre.
#' @param groups Each cell's group, as a named vector or a file. Each column is then one group's pseudo-bulk.
#' @param cells With `groups`, the cells to keep.
#' @param atac With `groups`, ATAC-seq by which to correct the pseudo-bulks: one for all, or a list named by group.
#' @param atac_groups Splits single-cell `atac` by each of its cells' group: a named vector, a file, or a column of
#'   the ATAC object.
#' @param atac_format,atac_depth With `atac`, as for [correct_bulk()].
#' @inheritParams shared
#' @return A matrix whose row names are `chrom:start-end` in BED coordinates; see [as_granges()]. With a
#'   `sheet`, a list of them by sample.
#' @examples
#' simulation <- simulate_bulk(genome = c(chr1 = 2e6), quiet = TRUE)
#' head(count_regions(list(H3K27me3 = simulation$cuttag, ATAC = simulation$atac), simulation$marked))
#' @export
count_regions <- function(inputs = NULL, regions = NULL, bin_size = NULL, measure = "mean", groups = NULL,
                          cells = NULL, genome = NULL, blacklist = NULL, keep_duplicates = FALSE,
                          format = "auto", min_mapq = 30, barcode_tag = "CB", out = NULL, force = FALSE,
                          threads = NULL, quiet = FALSE, atac = NULL, mark = NULL, model = "published",
                          min_length = 0, max_length = 2000, atac_format = "auto", atac_depth = NULL,
                          openness = NULL, correction = "fitted", atac_groups = NULL, sheet = NULL) {
  arguments <- as.list(environment())
  arguments[c("atac", "atac_groups")] <- resolve_atac_groups(atac, atac_groups)
  if (!is.null(groups)) {
    containers <- Filter(is_container, flatten_sources(inputs))
    if (length(containers)) {
      raise_error(
        "groups= splits single-cell files, but inputs= contains ", format_class(containers[[1]]),
        ". For a Seurat or ArchR object, use pseudo_bulk()"
      )
    }
  }
  field <- if (is.null(sheet)) "matrix" else "tables"
  handle <- call_core("count_regions", arguments)
  import_fields(handle, field)[[field]]
}
