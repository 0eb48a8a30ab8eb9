#' Store corrected counts or PATTY's scores in an ArchR project's Arrow files
#'
#' Afterwards `getMatrixFromProject()` and `getMarkerFeatures()` find them. Pass the latter
#' `normBy = "none"` for scores, which do not grow with depth.
#'
#' No Arrow file is edited. Each is copied, the matrix is written to the copy and read back, and the copies replace
#' the originals only when all are complete. That requires disk space for the copies. Only a matrix
#' that these functions wrote can be replaced.
#'
#' @param project An `ArchRProject` that [correct_cells()] returned. ArchR must be attached.
#' @param matrix The name of the matrix in the Arrow files.
#' @param force Replace what was stored under that name?
#' @inheritParams cell_counts
#' @return The project, invisibly.
#' @examplesIf requireNamespace("ArchR", quietly = TRUE)
#' suppressPackageStartupMessages(library(ArchR))
#' directory <- tempfile()
#' unzip(system.file("testdata", "PBSmall.zip", package = "ArchR"), exdir = directory)
#' project <- loadArchRProject(file.path(directory, "PBSmall"), showLogo = FALSE)
#' # These cells are all ATAC-seq, so this only shows the calls.
#' atac <- project[project$cellNames[-(1:100)], ]
#' project <- correct_cells(project[project$cellNames[1:100], ], atac = atac, mark = "H3K27ac", model = "builtin")
#' store_counts(project)
#' getAvailableMatrices(project)
#' @export
store_counts <- function(project, name = "tagclear", matrix = "TagclearCounts", force = FALSE, mark = NULL) {
  check_archr_project(project)
  result <- get_archr_result(project, name)
  counts <- get_result_counts(result, mark = mark)
  get_values <- function(bin_indices, cells) counts[bin_indices, cells, drop = FALSE]
  store_matrix(project, matrix, "CorrectedCounts", result$bins, get_values, force)
}

#' @rdname store_counts
#' @export
store_scores <- function(project, name = "tagclear", matrix = "TagclearMatrix", force = FALSE) {
  check_archr_project(project)
  result <- get_archr_result(project, name)
  get_values <- function(bin_indices, cells) compute_scores(result, cells, bin_indices = bin_indices)
  store_matrix(project, matrix, "PATTYScore", result$var, get_values, force)
}

# Raises an error unless `project` is an ArchR project.
check_archr_project <- function(project) {
  if (!inherits(project, "ArchRProject")) {
    raise_error("project= requires an ArchR project; got ", format_class(project))
  }
}

# Writes a bin by cell matrix to every Arrow file of `project`. Returns `project`, invisibly.
# `get_values(bin_indices, cells)` is called once per chromosome, because the full matrix may not fit in memory.
store_matrix <- function(project, matrix_name, units, bins, get_values, force) {
  if (!"package:ArchR" %in% search()) {
    raise_error("ArchR is not attached; call library(ArchR) first")
  }
  check_matrix_name(matrix_name)
  arrow_paths <- vapply(get_arrow_paths(project), normalizePath, character(1), mustWork = TRUE)
  for (path in arrow_paths) check_matrix_replaceable(path, matrix_name, units, force)

  temporary_paths <- stats::setNames(tempfile(".tagclear-partial-", dirname(arrow_paths)), names(arrow_paths))
  on.exit(unlink(temporary_paths))
  cells <- rownames(project@cellColData)
  for (sample in names(arrow_paths)) {
    is_copied <- file.copy(arrow_paths[[sample]], temporary_paths[[sample]])
    if (!is_copied) {
      raise_error("could not copy ", arrow_paths[[sample]], " to ", temporary_paths[[sample]])
    }
    sample_cells <- cells[startsWith(cells, paste0(sample, "#"))]
    write_arrow_matrix(temporary_paths[[sample]], matrix_name, units, bins, get_values, sample_cells)
  }
  is_replaced <- file.rename(temporary_paths, arrow_paths)
  if (!all(is_replaced)) {
    raise_error("could not replace the Arrow files ", toString(arrow_paths[!is_replaced]))
  }
  invisible(project)
}

# Raises an error unless `matrix_name` is a valid name for a matrix in an Arrow file.
check_matrix_name <- function(matrix_name) {
  if (!grepl("^[[:alpha:]][[:alnum:]_]*$", matrix_name) || grepl("Fragments|Metadata|Info", matrix_name)) {
    raise_error(
      "matrix must be letters and digits, without the words Fragments, Metadata or Info; got ",
      format_value(matrix_name)
    )
  }
}

# Raises an error if the Arrow file `path` contains `matrix_name`, unless that has the same `units` and `force` is set.
check_matrix_replaceable <- function(path, matrix_name, units, force) {
  if (!matrix_name %in% rhdf5::h5ls(path, recursive = FALSE)$name) {
    return(invisible())
  }
  stored_units <- tryCatch(rhdf5::h5read(path, paste0(matrix_name, "/Info/Units")), error = function(error) "")
  if (!identical(as.vector(stored_units), units)) {
    raise_error(path, " contains a ", matrix_name, " that tagclear did not write; choose another matrix=")
  }
  if (!force) {
    raise_error(path, " already contains ", matrix_name, "; use force = TRUE to replace it")
  }
}

# Returns the unexported ArchR function `name`. ArchR has no public function that writes a matrix.
get_archr_internal <- function(name) {
  utils::getFromNamespace(name, "ArchR")
}

# Returns the feature table of an Arrow matrix whose rows are `bins`. `idx` is the index within the chromosome.
make_arrow_features <- function(bins) {
  chromosomes <- as.character(bins$chrom)
  data.frame(
    seqnames = chromosomes,
    idx = stats::ave(seq_along(chromosomes), chromosomes, FUN = seq_along),
    start = GenomicRanges::start(as_granges(bins)),
    end = bins$end,
    name = format_feature_names(bins)
  )
}

# Writes the values of `cells` to the Arrow file `path`, one chromosome at a time.
# ArchR requires the matrix in every file, so a file without any of the project's cells gets one column of zeros.
write_arrow_matrix <- function(path, matrix_name, units, bins, get_values, cells) {
  on.exit(rhdf5::h5closeAll())
  available_cells <- get_archr_internal(".availableCells")(path)
  missing_cells <- setdiff(cells, available_cells)
  if (length(missing_cells)) {
    raise_error("the cell ", missing_cells[1], " of project= is not in its Arrow file")
  }
  has_cells <- length(cells) > 0
  stored_cells <- if (has_cells) available_cells[available_cells %in% cells] else available_cells[1]
  features <- make_arrow_features(bins)
  initialize_matrix <- get_archr_internal(".initializeMat")
  initialize_matrix(path, matrix_name, "double", units, stored_cells, features, "tagclear", force = TRUE)
  for (chromosome in unique(features$seqnames)) {
    bin_indices <- which(features$seqnames == chromosome)
    values <- if (has_cells) get_values(bin_indices, stored_cells) else array(0, c(length(bin_indices), 1))
    values <- methods::as(methods::as(values, "CsparseMatrix"), "generalMatrix")
    colnames(values) <- stored_cells
    write_arrow_group(path, paste0(matrix_name, "/", chromosome), values)
  }
}

# Writes the sparse matrix `values` to the HDF5 `group` of the Arrow file `path`, and verifies its column sums.
write_arrow_group <- function(path, group, values) {
  add_matrix <- get_archr_internal(".addMatToArrow")
  add_matrix(values, path, group, addColSums = TRUE, addRowSums = TRUE, addRowVarsLog2 = TRUE)
  stored_sums <- as.vector(rhdf5::h5read(path, paste0(group, "/colSums")))
  expected_sums <- unname(Matrix::colSums(values))
  if (!isTRUE(all.equal(stored_sums, expected_sums))) {
    raise_error("could not write ", group, " to ", path, ": the stored column sums differ from the expected ones")
  }
}
