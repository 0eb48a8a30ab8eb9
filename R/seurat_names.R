# The names and keys under which a Seurat object stores a correction. Saved objects depend on them.

# Returns `text` without the characters that are neither letters nor digits.
strip_non_alphanumeric <- function(text) {
  gsub("[^[:alnum:]]", "", text)
}

# Returns the name of the assay of scores. It has a suffix, because an assay cannot share a name with a reduction.
make_scores_assay_name <- function(name) {
  paste0(name, "Scores")
}

# Returns the name of an assay of corrected counts. `kind` is "Counts" or "Genes". Only a second mark passes `mark`.
make_counts_assay_name <- function(name, kind = "Counts", mark = NULL) {
  paste(c(paste0(name, kind), strip_non_alphanumeric(mark)), collapse = "_")
}

# Returns the key of the reduction of the correction `name`.
make_reduction_key <- function(name) {
  paste0(strip_non_alphanumeric(name), "_")
}

# Returns the key of the assay of scores of the correction `name`.
make_scores_key <- function(name) {
  paste0(tolower(strip_non_alphanumeric(name)), "score_")
}

# Returns the key of the assay of corrected counts `assay_name`.
make_counts_key <- function(assay_name) {
  paste0("corrected", tolower(strip_non_alphanumeric(assay_name)), "_")
}

# Returns TRUE if `assay`, which is stored as `assay_name`, contains corrected counts.
is_corrected_assay <- function(assay, assay_name) {
  identical(unname(assay@key), make_counts_key(assay_name))
}

# Returns the names of the assays of `object` for which `predicate(assay, assay_name)` is TRUE.
find_assay_names <- function(object, predicate) {
  is_match <- Map(predicate, object@assays, names(object@assays))
  names(Filter(isTRUE, is_match))
}

# Returns the names and keys in `object` that a correction called `name` would overwrite.
find_seurat_name_conflicts <- function(object, name) {
  components <- c(object@assays, object@reductions)
  existing_keys <- unlist(lapply(components, methods::slot, "key"))
  existing_names <- c(names(components), names(object[[]]), existing_keys)
  new_assays <- c(make_scores_assay_name(name), make_counts_assay_name(name), make_counts_assay_name(name, "Genes"))
  new_columns <- paste0(name, c("_cluster", "_id"))
  new_keys <- c(make_reduction_key(name), make_scores_key(name))
  intersect(c(name, new_assays, new_columns, new_keys), existing_names)
}
