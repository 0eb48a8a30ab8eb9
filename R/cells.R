#' Remove open-chromatin bias from single cells
#'
#' Subtracts each cell's fraction of bias from its counts, and embeds and clusters the cells without it. Everything is
#' matched to cells by name.
#'
#' @param object A Seurat object or an `ArchRProject`. Anything else is taken as `fragments`.
#' @param fragments Fragments files, barcoded BAMs or Arrow files, one per sample; or a table of fragments. A
#'   Signac or ArchR object supplies its own.
#' @param atac One ATAC pseudo-bulk, or a named list with one for each sample or each value of `groups`. Each
#'   may be paths, a `GRanges`, the name of an assay of `object`, a Signac assay or object, or an
#'   `ArchRProject`. An assay or object supplies the reads of its cells. A merged Signac object's samples are named
#'   by `orig.ident`, by `add.cell.ids`, or by a column `sample` or `dataset`; else they are `file1`, `file2`, ...
#' @param mark The mark. With a Signac object, it may be two marks of the same cells, each in its own assay.
#' @param partner,partner_mark Otherwise, the fragments of a second mark, one file per sample, and its name. With no
#'   `atac`, an active mark shows the open sites.
#' @param atac_groups Splits single-cell `atac` by each of its cells' group: a named vector, a file, or a column of
#'   the ATAC object. `NULL` is the column that `groups` names.
#' @param bin_size The width of the counts' bins.
#' @param annotation The genes (GTF, GFF, BED or `GRanges`, such as `Annotation(object)`), to count in too. With no
#'   `atac`, their TSSs count as open sites for repressive and gene-body marks.
#' @param scores Also keep PATTY's scores as a dense assay or file? [cell_scores()] gives them either way.
#' @param group_by Each cell's group, as for `groups`, to write corrected tracks and peaks for into `out`.
#' @param cells The cells to keep. With an object, they are its cells.
#' @param min_fragments Without `cells`, the minimum number of fragments per cell.
#' @param groups,labels Each cell's ATAC group, and its known type: a named vector, a file, or the name of a
#'   column of the object's cell data. With `labels`, the summary compares methods by adjusted Rand index.
#' @param protocol `"filtered"` is ours; `"paper"` is the PATTY paper's, unchanged.
#' @param neighbors The cells pooled with each cell for its scores.
#' @param embedding Coordinates in which to find neighbours for the scores: a matrix with cells as row names, or the
#'   name of one of the object's reductions.
#' @param regions Where to compute the scores: a path, a `GRanges`, or `"variable"` for the object's variable features
#'   (in ArchR, its LSI's tiles). `NULL` picks variable tiles.
#' @param clusters Use k-means, with this many clusters. `NULL` is Leiden's graph clustering.
#' @param umap Also run UMAP in Python? It needs the Python package umap-learn.
#' @param cluster_tracks Write each cluster's corrected track and peaks into `out`?
#' @param correction Remove the `"fitted"` bias, or the fragments in bins that `"score"` under 0.5.
#' @param assay The Seurat assay whose fragments files to use, one for each mark. `NULL` is the Signac assay named
#'   for the mark; else one that is named for nothing else, the default assay first.
#' @param name The name of what is added to the object. `NULL` is `"tagclear"`, or `"tagclear_<mark>"` where
#'   that contains another mark. A correction of the same marks and assay is replaced.
#' @param force Replace earlier results in `out`, and another mark's correction under the `name` given?
#' @inheritParams shared
#' @return A Seurat object gains the assay `<name>Counts`, the reduction `name` and the column `<name>_cluster`; with
#'   `annotation`, the assay `<name>Genes`; and with `scores`, `<name>Scores`. A second mark's assays end in
#'   `_<mark>`. The summary is `Misc(object, "tagclear")[[name]]$summary`. An `ArchRProject` gains that `reducedDims`
#'   entry and column; see [store_counts()]. Otherwise, a list of `obs`, `embedding`, `bins` (BED coordinates) and
#'   `summary`. [cell_counts()] and [cell_scores()] take any of these.
#' @examples
#' simulation <- simulate_cells(cells = 150, cell_types = 3, genome = c(chr1 = 2e7), quiet = TRUE)
#' result <- correct_cells(simulation$fragments, simulation$atac, "H3K27me3", model = "builtin", clusters = 3)
#' plot(result)
#' dim(cell_counts(result))
#' dim(cell_scores(result))
#' @export
correct_cells <- function(object = NULL, atac = NULL, mark = NULL, fragments = NULL, cells = NULL,
                          min_fragments = 100, groups = NULL, protocol = "filtered", neighbors = 10,
                          embedding = NULL, regions = NULL, clusters = NULL, labels = NULL, umap = FALSE,
                          cluster_tracks = FALSE, genome = NULL, model = "published", blacklist = NULL,
                          cuttag_depth = NULL, atac_depth = NULL, keep_duplicates = FALSE, format = "auto",
                          atac_format = "auto", min_mapq = 30, barcode_tag = "CB", seed = 0, out = NULL,
                          force = FALSE, threads = NULL, quiet = FALSE, assay = NULL, name = NULL,
                          min_length = 0, max_length = 2000, correction = "fitted", openness = NULL, partner = NULL,
                          partner_mark = NULL, atac_groups = NULL, bin_size = 5000, annotation = NULL,
                          scores = FALSE, group_by = NULL) {
  arguments <- as.list(environment())
  arguments[c("object", "assay", "name")] <- NULL
  adapter <- get_adapter(object)
  writes_tracks <- isTRUE(cluster_tracks) || !is.null(group_by)
  if (writes_tracks && is.null(out)) {
    if (!is.null(adapter)) {
      raise_error("cluster_tracks= and group_by= write files, so each requires out=, a directory; got NULL")
    }
    signal_warning("without out=, the clusters' tracks are written only when you call save_result().")
  }
  group_column <- if (is_identifier(groups)) groups
  arguments[c("atac", "atac_groups")] <- resolve_atac_groups(atac, atac_groups, object, group_column)
  if (is.null(adapter)) {
    correct_fragments(object, arguments, assay)
  } else {
    correct_container(object, adapter, arguments, assay, name)
  }
}

# Returns the `tagclear_cells` result for fragments, which are either `object` or the argument `fragments`.
correct_fragments <- function(object, arguments, assay) {
  if (is.null(object) == is.null(arguments$fragments)) {
    raise_error(
      "pass either fragments=, or a Seurat or ArchR object as object=; got ",
      if (is.null(object)) "neither" else "both fragments= and object="
    )
  }
  if (!is.null(assay)) {
    raise_error("assay = ", format_value(assay), " requires a Seurat object")
  }
  if (is.null(arguments$fragments)) arguments$fragments <- object
  resolve_mark(arguments) # validates the argument `mark`
  handle <- call_core("correct_cells", arguments)
  as_cell_result(handle, arguments$out)
}

# Corrects the cells of the container `object`. Returns `object` with the result added.
correct_container <- function(object, adapter, arguments, assay, name) {
  if (!is.null(arguments$cells)) {
    raise_error(
      "cells = ", format_value(arguments$cells), " cannot be combined with object=; subset the object instead"
    )
  }
  marks <- arguments$mark
  has_explicit_fragments <- !is.null(arguments$fragments) || !is.null(arguments[["partner"]])
  has_two_assays <- length(marks) == 2 && inherits(object, "Seurat") && !has_explicit_fragments
  if (has_two_assays) arguments[c("mark", "partner_mark")] <- as.list(marks)
  mark <- resolve_mark(arguments)

  max_assay_count <- if (has_two_assays) 2 else 1
  if (length(assay) > max_assay_count) {
    raise_error("assay= must be one name for each mark; got ", format_value(assay))
  }
  assay_pair <- NULL
  if (has_two_assays) {
    assay_pair <- choose_assay_pair(object, marks, assay, arguments[["atac"]])
    if (!isTRUE(arguments$quiet)) message(paste0(marks, " is the assay ", assay_pair, ".", collapse = " "))
  }
  assay <- get_first_value(assay_pair, assay)
  partner_assay <- assay_pair[2]
  if (is.null(assay) && is.null(arguments$fragments)) {
    assay <- adapter$choose_assay(object, mark, arguments[["atac"]])
  }
  name <- resolve_correction_name(adapter, object, name, c(mark, arguments$partner_mark), assay, arguments$force)

  cell_data <- adapter$get_cell_data(object)
  arguments <- add_container_reads(arguments, object, adapter, rownames(cell_data), assay, partner_assay)
  arguments <- resolve_container_references(arguments, object, adapter, cell_data, assay, mark)
  handle <- call_core("correct_cells", arguments)
  result <- as_cell_result(handle, arguments$out, rownames(cell_data))
  result$summary$assay <- assay
  result$summary$partner_assay <- partner_assay
  adapter$add_result(object, result, name)
}

# Returns `arguments` with the fragments files, cells, control assays and blacklist of the container `object`.
add_container_reads <- function(arguments, object, adapter, cell_names, assay, partner_assay) {
  atac_sample_names <- if (is.null(arguments$groups)) names(arguments[["atac"]])
  for (argument_name in c("atac", "openness")) {
    arguments[argument_name] <- list(resolve_assay_names(arguments[[argument_name]], object, argument_name))
  }
  fragments <- adapter$get_fragments(object, assay, arguments$fragments, atac_sample_names)
  check_cells_have_fragments(cell_names, rownames(fragments$cells))
  arguments[c("fragments", "cells")] <- fragments[c("files", "cells")]
  if (!is.null(partner_assay)) {
    arguments[["partner"]] <- get_partner_files(object, partner_assay, fragments$cells, atac_sample_names)
  }
  arguments["blacklist"] <- list(add_project_blacklists(arguments$blacklist, object))
  arguments
}

# Returns `arguments`, with references to the columns, reductions and variable features of `object` replaced by values.
resolve_container_references <- function(arguments, object, adapter, cell_data, assay, mark) {
  for (argument_name in c("groups", "labels", "group_by")) {
    arguments[argument_name] <- list(resolve_cell_column(arguments[[argument_name]], cell_data, argument_name))
  }
  embedding <- arguments$embedding
  if (is_identifier(embedding)) {
    arguments$embedding <- adapter$get_embedding(object, embedding)
  }
  if (identical(arguments$regions, "variable")) {
    arguments$regions <- adapter$get_variable_regions(object, assay, embedding, mark)
  }
  arguments
}

# Returns the fragments files of `partner_assay`, by sample. Its barcodes must equal those in the table `cells`.
get_partner_files <- function(object, partner_assay, cells, atac_sample_names) {
  partner <- get_seurat_fragments(object, partner_assay, NULL, atac_sample_names)
  if (!identical(partner$cells[rownames(cells), "barcode"], cells$barcode)) {
    raise_error(
      "the two marks' assays must have the same barcode for each cell, but those of the assay ", partner_assay,
      " differ from the first mark's"
    )
  }
  partner$files
}
