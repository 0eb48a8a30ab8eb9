# A common interface to the two containers of single cells: Seurat objects and ArchR projects.

# Returns the adapter for `object`, or NULL if `object` is not a container. An adapter is a list of functions:
#
# - choose_assay(object, target, atac) returns the name of the assay that contains `target`, a mark or "ATAC".
# - get_fragments(object, assay, fragments, atac_sample_names) returns a list of the `files` and the table `cells`.
# - get_cell_data(object) returns the cell metadata, as a data frame.
# - get_embedding(object, name) returns the cell by dimension matrix of a reduction.
# - get_variable_regions(object, assay, embedding, mark) returns the variable features, as intervals.
# - list_corrections(object) returns the summaries of the stored corrections, by name.
# - find_name_conflicts(object, name) returns the existing names that a correction called `name` would overwrite.
# - add_result(object, result, name) returns `object` with `result` stored under `name`.
get_adapter <- function(object) {
  if (inherits(object, "Seurat")) {
    make_seurat_adapter()
  } else if (inherits(object, "ArchRProject")) {
    make_archr_adapter()
  }
}

# Returns TRUE if `x` is a Seurat object or an ArchR project.
is_container <- function(x) {
  !is.null(get_adapter(x))
}

# Returns the column of `cell_data` that `x` names, as a data frame of `value` by cell.
# Returns `x` unchanged if it is not a name. `argument_name` and `object_label` appear in the error message.
resolve_cell_column <- function(x, cell_data, argument_name, object_label = "the object") {
  if (!is_identifier(x)) {
    return(x)
  }
  if (!x %in% names(cell_data)) {
    raise_error(
      argument_name, " = ", format_value(x), " is neither a file nor a column of the cell data of ", object_label
    )
  }
  data.frame(value = as.character(cell_data[[x]]), row.names = rownames(cell_data))
}

# Returns the arguments `atac` and `atac_groups` for the core, as a list.
#
# If `atac` is a container, or names an assay of `object`, and `atac_groups` (by default `default_column`) names a
# column, they become its fragments files and a table of its cells' groups. Otherwise `atac` is unchanged.
resolve_atac_groups <- function(atac, atac_groups, object = NULL, default_column = NULL) {
  is_assay_name <- inherits(object, "Seurat") && is_identifier(atac) && atac %in% list_signac_assays(object)
  atac_object <- if (is_assay_name) object else atac
  adapter <- get_adapter(atac_object)
  if (is.null(atac_groups) && !is.null(adapter)) atac_groups <- default_column
  if (is.null(adapter) || !is_identifier(atac_groups)) {
    return(list(atac = atac, atac_groups = atac_groups))
  }
  groups <- resolve_cell_column(atac_groups, adapter$get_cell_data(atac_object), "atac_groups", "the ATAC object")
  assay <- if (is_assay_name) atac else adapter$choose_assay(atac_object, "ATAC", NULL)
  fragments <- adapter$get_fragments(atac_object, assay)
  cells <- fragments$cells
  cells$sample <- as.character(match(cells$sample, names(fragments$files)))
  cells$group <- groups[rownames(cells), "value"]
  list(atac = unname(fragments$files), atac_groups = cells)
}

# Returns `blacklist`, extended by the blacklists of the ArchR projects among `objects`.
add_project_blacklists <- function(blacklist, objects) {
  projects <- Filter(function(x) inherits(x, "ArchRProject"), flatten_sources(objects))
  project_blacklists <- Filter(length, unique(lapply(projects, get_archr_blacklist)))
  if (!length(project_blacklists)) {
    blacklist
  } else if (is.null(blacklist)) {
    project_blacklists
  } else if (is_region_names(blacklist)) {
    c(list(blacklist), project_blacklists)
  } else {
    c(flatten_sources(blacklist), project_blacklists)
  }
}
