# Resolves the arguments that contain reads. A Signac or ArchR object becomes its fragments files and barcodes.

# Returns TRUE if `x` is a collection, or a vector of several strings.
has_multiple_sources <- function(x) {
  is_collection(x) || (is.character(x) && length(x) > 1)
}

# Returns the individual sources in `x`, at any depth of nesting, as an unnamed list.
flatten_sources <- function(x) {
  if (has_multiple_sources(x)) {
    nested_sources <- lapply(unname(as.list(x)), flatten_sources)
    as.list(do.call(c, nested_sources))
  } else if (is.character(x)) {
    list(unname(x))
  } else {
    list(x)
  }
}

# Returns the sources in `x` that are strings, and that may therefore name assays.
get_string_sources <- function(x) {
  unlist(Filter(is.character, flatten_sources(x)))
}

# Returns the argument `mark` as a string. If it is NULL, returns the model's mark, or NULL if no model is used.
resolve_mark <- function(arguments) {
  mark <- arguments[["mark"]]
  if (is.null(mark)) {
    uses_model <- !is.null(arguments[["atac"]]) && !is.null(arguments[["model"]])
    return(if (uses_model) load_model(arguments[["model"]])$mark)
  }
  if (length(mark) != 1 || is.na(mark)) {
    raise_error(
      "mark= must be one name; got ", format_value(mark),
      ". Only a Signac object accepts two; otherwise pass partner= and partner_mark="
    )
  }
  as.character(mark)
}

# Returns `x`, with each assay name replaced by that assay of `object`, if `object` is a Seurat object.
resolve_assay_names <- function(x, object, argument_name) {
  if (!inherits(object, "Seurat")) {
    return(x)
  }
  if (has_multiple_sources(x)) {
    return(lapply(as.list(x), resolve_assay_names, object, argument_name))
  }
  if (!is.character(x) || !is_identifier(unname(x))) {
    return(x)
  }
  assay_names <- list_signac_assays(object)
  if (!x %in% assay_names) {
    raise_error(
      argument_name, " = ", format_value(unname(x)), " is neither a file nor one of the object's assays (",
      toString(assay_names), ") with reads"
    )
  }
  object[[x]]
}

# Returns the source, or the list of sources, whose reads `x` pools. An object contributes only its cells' reads.
# `target`, a mark or "ATAC", selects a Seurat object's assay, and is evaluated only for such an object.
resolve_pooled_sources <- function(x, target, atac = NULL) {
  sources <- flatten_sources(x)
  if (inherits(x, "GRangesList")) sources <- Filter(length, sources)
  is_object <- vapply(sources, inherits, logical(1), c("Seurat", "ArchRProject", "ChromatinAssay", "Fragment"))
  files <- do.call(c, lapply(sources[is_object], list_fragment_files, target, atac))
  sources <- c(sources[!is_object], make_cell_subsets(files))
  if (length(sources) == 1) sources[[1]] else sources
}

# Returns one source for each distinct path in `files`, restricted to the union of that path's barcodes.
# A path for which any entry has no barcodes is read in full.
make_cell_subsets <- function(files) {
  paths <- vapply(files, `[[`, character(1), "path")
  lapply(unique(paths), function(path) {
    barcode_sets <- lapply(files[paths == path], `[[`, "barcodes")
    if (any(vapply(barcode_sets, is.null, logical(1)))) {
      return(path)
    }
    barcodes <- unique(unlist(barcode_sets))
    get_bridge()$make_cell_subset(path, as.list(barcodes))
  })
}

# Returns a list with the `path` and the cells' `barcodes` for each fragments file that `object` references.
list_fragment_files <- function(object, target, atac) {
  if (inherits(object, "Fragment")) {
    barcodes <- if (length(object@cells)) object@cells
    list(list(path = object@path, barcodes = barcodes))
  } else if (inherits(object, "ChromatinAssay")) {
    list_signac_files(object)
  } else if (inherits(object, "Seurat")) {
    if (!length(list_signac_assays(object))) {
      raise_error(
        "only a Signac assay references fragments files, and none of the object's assays (",
        toString(names(object@assays)), ") is one; pass the files instead"
      )
    }
    assay <- choose_signac_assay(object, target, atac)
    list_signac_files(object@assays[[assay]])
  } else {
    fragments <- get_archr_fragments(object, assay = NULL)
    barcodes_by_sample <- split(fragments$cells$barcode, fragments$cells$sample)
    Map(list, path = fragments$files, barcodes = barcodes_by_sample[names(fragments$files)])
  }
}

# Returns the mark or assay type that selects a Seurat object's assay for the argument `argument_name`, or NULL.
get_assay_target <- function(argument_name, arguments) {
  switch(argument_name,
    atac = "ATAC",
    openness = "openness",
    igg = "IgG",
    cuttag = resolve_mark(arguments)
  )
}

# Returns `x`, the value of the argument `argument_name`, as sources that the core can read.
# The elements of `x` are pooled, unless they denote columns, samples or groups of cells.
unwrap_read_argument <- function(x, argument_name, arguments, is_atac_by_group) {
  atac <- if (argument_name != "atac") arguments[["atac"]]
  has_names <- (is_collection(x) || is.character(x)) && !is.null(names(x))
  has_elements <- has_multiple_sources(x) || has_names
  is_by_sample <- argument_name %in% c("fragments", "partner") && has_elements
  if (argument_name == "inputs" || is_by_sample) {
    elements <- if (has_elements) as.list(x) else list(x)
    targets <- if (has_names) names(x) else list(NULL)
    Map(function(element, target) resolve_pooled_sources(element, target, atac), elements, targets)
  } else if (argument_name == "atac" && is_atac_by_group && has_names && has_multiple_sources(x)) {
    lapply(as.list(x), resolve_pooled_sources, "ATAC")
  } else {
    # The target must remain a lazy argument, because resolve_mark() may load a model.
    resolve_pooled_sources(x, get_assay_target(argument_name, arguments), atac)
  }
}

# Returns `arguments`, with every argument that contains reads converted to sources that the core can read.
# If `is_atac_by_group` is TRUE, or `groups` is set, the names of `atac` denote groups of cells.
unwrap_reads <- function(arguments, is_atac_by_group) {
  reads <- arguments[intersect(read_arguments, names(arguments))]
  reads <- Filter(Negate(is.null), reads)
  if (!length(reads)) {
    return(arguments)
  }
  if (!is.null(reads[["atac"]])) {
    reads$atac <- resolve_assay_names(reads[["atac"]], reads[["cuttag"]], "atac")
  }
  is_atac_by_group <- is_atac_by_group || !is.null(arguments[["groups"]])
  arguments[names(reads)] <- Map(
    function(x, argument_name) unwrap_read_argument(x, argument_name, arguments, is_atac_by_group),
    reads, names(reads)
  )
  arguments["blacklist"] <- list(add_project_blacklists(arguments[["blacklist"]], reads))
  arguments
}
