#' Pseudo-bulk matrices for groups of cells
#'
#' They are counted from the fragments, so [correct_cells()] does not change them. To correct them, give `atac`
#' or `openness`.
#'
#' @param objects A list of Signac objects or ArchR projects, named by mark; or one Seurat object with a
#'   Signac assay for each mark. Each gives the assay that [correct_cells()] would take for its mark.
#' @param group_by The column of the cell data that names each cell's group.
#' @param atac ATAC-seq to correct by, in any form that [correct_cells()] takes. An assay
#'   of the object that is named here is not a mark.
#' @inheritParams count_regions
#' @return A list with a region by mark matrix of mean RPM for each group that every mark has.
#' @examplesIf requireNamespace("ArchR", quietly = TRUE)
#' suppressPackageStartupMessages(library(ArchR))
#' directory <- tempfile()
#' unzip(system.file("testdata", "PBSmall.zip", package = "ArchR"), exdir = directory)
#' project <- loadArchRProject(file.path(directory, "PBSmall"), showLogo = FALSE)
#' str(pseudo_bulk(list(ATAC = project), "CellType", bin_size = 1e5))
#' @export
pseudo_bulk <- function(objects, group_by, regions = NULL, bin_size = NULL, genome = NULL, threads = NULL,
                        quiet = FALSE, atac = NULL, model = "published", blacklist = NULL,
                        openness = NULL, correction = "fitted", atac_groups = NULL) {
  objects <- as_containers_by_mark(objects, atac)
  blacklist <- add_project_blacklists(blacklist, objects) # the same for every mark
  inputs_by_mark <- Map(
    function(object, mark) get_pseudo_bulk_inputs(object, mark, group_by, atac, atac_groups),
    objects, names(objects)
  )
  if (is.null(atac) && is.null(openness) && !quiet) {
    message("The pseudo-bulks are not corrected for open-chromatin bias; pass atac= or openness= to correct them.")
  }
  matrices_by_mark <- lapply(inputs_by_mark, function(inputs) {
    count_regions(inputs$files, regions, bin_size,
      groups = inputs$groups, cells = inputs$cells, mark = inputs$mark,
      atac = inputs[["atac"]], atac_groups = inputs$atac_groups,
      genome = genome, blacklist = blacklist, threads = threads, quiet = quiet,
      model = model, openness = openness, correction = correction
    )
  })
  split_matrices_by_group(matrices_by_mark)
}

# Returns `objects` as a list of containers named by mark.
# A single Seurat object is repeated for each of its Signac assays, except those that `atac` names.
as_containers_by_mark <- function(objects, atac) {
  if (inherits(objects, "Seurat")) {
    marks <- setdiff(list_signac_assays(objects), get_string_sources(atac))
    if (!length(marks)) {
      raise_error("objects= has no Signac assay of a mark; its assays are ", toString(names(objects@assays)))
    }
    objects <- stats::setNames(rep(list(objects), length(marks)), marks)
  }
  is_named_list <- is.list(objects) && length(names(objects)) > 0
  if (!is_named_list || !all(vapply(objects, is_container, logical(1)))) {
    raise_error(
      "objects= must be a list of Signac objects or ArchR projects named by mark, or an object with Signac assays; ",
      "got ", format_class(objects)
    )
  }
  check_unique_names(names(objects), "objects")
  objects
}

# Returns the inputs of count_regions() for one `mark`, as a list of files, cells, groups, mark, atac and atac_groups.
get_pseudo_bulk_inputs <- function(object, mark, group_by, atac, atac_groups) {
  adapter <- get_adapter(object)
  groups <- resolve_cell_column(group_by, adapter$get_cell_data(object), "group_by", paste("the", mark, "object"))
  assay <- adapter$choose_assay(object, mark, atac)
  fragments <- adapter$get_fragments(object, assay)
  atac_arguments <- resolve_atac_groups(atac, atac_groups, object)
  list(
    files = fragments$files,
    cells = fragments$cells,
    groups = groups,
    mark = mark,
    atac = resolve_assay_names(atac_arguments[["atac"]], object, "atac"),
    atac_groups = atac_arguments[["atac_groups"]]
  )
}

# Returns a region by mark matrix for each group, given a region by group matrix for each mark.
# Only the regions and groups that every mark has are retained.
split_matrices_by_group <- function(matrices_by_mark) {
  common_regions <- Reduce(intersect, lapply(matrices_by_mark, rownames))
  groups_by_mark <- lapply(matrices_by_mark, colnames)
  common_groups <- Reduce(intersect, groups_by_mark)
  incomplete_groups <- setdiff(unlist(groups_by_mark), common_groups)
  if (length(incomplete_groups)) {
    signal_warning("these groups of group_by= lack a mark, and are omitted: ", toString(incomplete_groups))
  }
  lapply(stats::setNames(nm = common_groups), function(group) {
    columns <- lapply(matrices_by_mark, function(values) values[common_regions, group])
    do.call(cbind, columns)
  })
}
