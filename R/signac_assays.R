# Chooses the Signac assay that contains a target: a mark, ATAC or IgG.

# Matches the part of a lower-case assay name that identifies its target.
target_pattern <- "k[0-9]+(me[0-9]?|ac|ub)|atac|igg"

# A shorter target is not matched as a substring, because it would occur in unrelated assay names.
min_target_length <- 3

# Returns the names of the Signac assays of `object`, except those that contain corrected counts.
list_signac_assays <- function(object) {
  find_assay_names(object, function(assay, assay_name) {
    inherits(assay, "ChromatinAssay") && !is_corrected_assay(assay, assay_name)
  })
}

# Returns the name of the assay of `object` that contains `target`.
# If there are several Signac assays, those that `excluded_sources` names are not candidates.
choose_signac_assay <- function(object, target, excluded_sources = NULL) {
  signac_assays <- list_signac_assays(object)
  default_assay <- SeuratObject::DefaultAssay(object)
  candidates <- signac_assays
  if (length(candidates) > 1) candidates <- setdiff(candidates, get_string_sources(excluded_sources))
  if (!length(candidates)) {
    return(default_assay)
  }
  matches <- match_assay_names(candidates, target)
  if (!length(matches) && length(signac_assays) == 1) {
    if (grepl(target_pattern, tolower(target))) {
      signal_warning("the only Signac assay, ", signac_assays, ", is used as ", target, ".")
    }
    return(signac_assays)
  }
  if (default_assay %in% matches) {
    return(default_assay)
  }
  # Several matches are equivalent if they reference the same files and cells.
  distinct_file_sets <- unique(lapply(object@assays[matches], list_signac_files))
  if (length(distinct_file_sets) != 1) {
    raise_error(
      "cannot determine which assay contains ", get_first_value(target, "the reads"), " among ", toString(candidates),
      '. Name it with assay= in correct_cells(); in other functions, pass object[["name"]] or rename the assay'
    )
  }
  matches[1]
}

# Returns the assay names for the two `marks`, starting with those in `requested_assays`.
# Raises an error if none is requested and the assay names do not distinguish the marks.
choose_assay_pair <- function(object, marks, requested_assays, atac) {
  if (length(requested_assays) == 2) {
    return(requested_assays)
  }
  atac_assays <- get_string_sources(atac)
  first_assay <- requested_assays
  if (is.null(first_assay)) {
    candidates <- setdiff(list_signac_assays(object), atac_assays)
    if (identical(match_assay_names(candidates, marks[1]), match_assay_names(candidates, marks[2]))) {
      raise_error(
        "cannot determine which assay contains ", marks[1], " and which ", marks[2], " among ", toString(candidates),
        ". Name both, in that order, with assay="
      )
    }
    first_assay <- choose_signac_assay(object, marks[1], atac_assays)
  }
  second_assay <- choose_signac_assay(object, marks[2], c(first_assay, atac_assays))
  c(first_assay, second_assay)
}

# Returns the `assay_names` that equal `target`, ignoring case; else those that contain it, as K27ac_peaks contains
# the K27ac of H3K27ac; else those that identify no target. Returns all of them if `target` is NULL.
match_assay_names <- function(assay_names, target) {
  if (is.null(target)) {
    return(assay_names)
  }
  target <- tolower(trimws(target))
  lower_names <- tolower(assay_names)
  is_exact_match <- lower_names == target
  if (any(is_exact_match)) {
    return(assay_names[is_exact_match])
  }
  short_target <- get_first_value(regmatches(target, regexpr(target_pattern, target)), target)
  is_partial_match <- nchar(short_target) >= min_target_length & grepl(short_target, lower_names, fixed = TRUE)
  if (any(is_partial_match)) {
    return(assay_names[is_partial_match])
  }
  assay_names[!grepl(target_pattern, lower_names)]
}
