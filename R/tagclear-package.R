#' @keywords internal
"_PACKAGE"

# Not imported, so that ggplot2 loads only for a plot.
utils::globalVariables(".data")

#' Arguments that several functions share
#'
#' @param atac ATAC-seq reads or a coverage track: paths, a `GRanges` or a data frame in BED coordinates; or a
#'   Signac assay or object, or an `ArchRProject`, for the reads of its own cells.
#' @param openness Instead of `atac`, and in the same forms: a list of open sites, or reads or a track of IgG,
#'   another cell type's ATAC, or (for a repressive mark) an active mark of the same sample.
#' @param correction `"fitted"` subtracts the library's fitted amount of bias. `"score"` weights and filters by
#'   PATTY's score, which also removes signal that is both open and marked.
#' @param mark The mark or factor. PATTY's score needs `"H3K27me3"`, `"H3K27ac"`, `"H3K9me3"`, or your own model.
#' @param genome An assembly's name, a sizes file, named lengths or a `Seqinfo`. `NULL` infers it.
#' @param model `"published"` (the PATTY authors', downloaded once), `"builtin"` (trained on simulation), the
#'   path of a `model.json`, or a result of [load_model()].
#' @param blacklist Regions to exclude: a path, a `GRanges` or a data frame, or a list of them. The blacklist
#'   of any `ArchRProject` among the inputs is added.
#' @param cuttag_depth,atac_depth The number of reads to divide by. Giving one turns off the rescaling for
#'   small genomes.
#' @param keep_duplicates Count equal fragments every time?
#' @param format The reads' format, where detection should not decide.
#' @param atac_format The same, for ATAC or `openness`. `"sites"` says that the latter is a list.
#' @param min_mapq The lowest mapping quality kept.
#' @param min_length,max_length The shortest and the longest fragment kept, in bp.
#' @param barcode_tag The BAM tag that contains the cell barcode.
#' @param assay The assay to take from a `SummarizedExperiment`. `NULL` is `counts`, or else its only one.
#' @param seed The core's random seed. R's own is neither read nor changed.
#' @param out A directory to write the result's files into.
#' @param force Replace earlier results in `out`?
#' @param threads The number of threads. `NULL` uses the CPUs that this process may use.
#' @param quiet Hide the progress messages? Warnings, of class `tagclear_warning`, still show.
#' @name shared
#' @keywords internal
NULL
