#' Simulate inputs, with their ground truth
#'
#' `simulate_bulk()` gives a biased CUT&Tag library with its ATAC and IgG; `simulate_cells()`, single cells of
#' several types; `simulate_marks()`, region by mark matrices with technical distortions.
#'
#' @param mark `"H3K27me3"`, `"H3K27ac"` or `"H3K9me3"`; in bulk, also `"H3K4me3"`.
#' @param cuttag_fragments,atac_fragments Library sizes. `NULL` is as dense as 10 and 50 million on hg38.
#' @param bias In bulk, a multiple of the bias in the PATTY paper. In cells, the mean fraction of a cell's
#'   fragments that come from open chromatin.
#' @param scenario `"standard"`, or one that violates an assumption of the models: `"nucleosomes"`, `"wide-bias"`,
#'   `"weak-mark"`, `"large-domains"`, `"diploid-large-domains"` or `"amplified"`.
#' @param genome An assembly's name, a sizes file or named lengths. `NULL` is five chromosomes, 60 Mb in all.
#' @param cells,cell_types,fragments_per_cell,regions,marks,replicates How many of each.
#' @inheritParams shared
#' @return A list of tables. Intervals are in BED coordinates.
#' @examples
#' simulate_bulk(genome = c(chr1 = 2e6), quiet = TRUE)
#' simulate_cells(cells = 50, genome = c(chr1 = 2e6), quiet = TRUE)
#' simulate_marks(500, quiet = TRUE)
#' @export
simulate_bulk <- function(mark = "H3K27me3", cuttag_fragments = NULL, atac_fragments = NULL, bias = 1,
                          genome = NULL, seed = 0, out = NULL, force = FALSE, threads = NULL, quiet = FALSE,
                          scenario = "standard") {
  as_simulation(call_core("simulate_bulk", as.list(environment())))
}

#' @rdname simulate_bulk
#' @export
simulate_cells <- function(mark = "H3K27me3", cells = 600, cell_types = 6, fragments_per_cell = 1000,
                           atac_fragments = NULL, bias = 0.3, genome = NULL, seed = 0, out = NULL,
                           force = FALSE, threads = NULL, quiet = FALSE) {
  as_simulation(call_core("simulate_cells", as.list(environment())))
}

#' @rdname simulate_bulk
#' @export
simulate_marks <- function(regions = 20000, marks = 7, cell_types = 3, replicates = 2, seed = 0, out = NULL,
                           force = FALSE, threads = NULL, quiet = FALSE) {
  as_simulation(call_core("simulate_marks", as.list(environment())))
}

# Returns the tables of the Python result `handle`, as a `tagclear_simulation` list.
as_simulation <- function(handle) {
  tables <- import_fields(handle, "tables")$tables
  structure(tables, class = c("tagclear_simulation", "tagclear_result"), handle = handle)
}
