# Chooses the name under which a container stores a correction.

# Returns the name for a new correction of `marks` in `object`, or raises an error if the name is in use.
# Without `force`, only a correction of the same `marks` and `assay` may be replaced.
resolve_correction_name <- function(adapter, object, name, marks, assay, force) {
  summaries <- adapter$list_corrections(object)
  is_other_correction <- function(name) {
    name %in% names(summaries) && !is_same_correction(summaries[[name]], marks, assay)
  }
  if (is.null(name)) {
    name <- "tagclear"
    if (is_other_correction(name) && length(get_primary_mark(summaries[[name]]))) {
      name <- paste0("tagclear_", strip_non_alphanumeric(paste(marks, collapse = "")))
      message('The object keeps its correction named "tagclear". This one is named "', name, '".')
      force <- FALSE # never overwrite another correction under a generated name
    }
  }
  if (!is.character(name) || !isTRUE(grepl("^[[:alpha:]]", name))) {
    raise_error("name= must be one string that starts with a letter; got ", format_value(name))
  }
  if (is_other_correction(name) && !isTRUE(force)) {
    raise_error(
      "the object contains another correction named ", name, "; choose another name=, or replace it with force = TRUE"
    )
  }
  if (!name %in% names(summaries)) {
    conflicts <- adapter$find_name_conflicts(object, name)
    if (length(conflicts)) {
      raise_error("the object already uses the name ", conflicts[1], "; choose another name=")
    }
  }
  name
}

# Returns TRUE if `summary` describes a correction of the same `marks` and `assay`.
# A stored correction of one mark is compared with the first of `marks` only. A NULL assay matches any assay.
is_same_correction <- function(summary, marks, assay) {
  stored_marks <- get_summary_marks(summary)
  compared_marks <- utils::head(marks, max(length(stored_marks), 1))
  has_same_marks <- identical(tolower(trimws(stored_marks)), tolower(trimws(compared_marks)))
  has_same_assay <- length(unique(c(summary[["assay"]], assay))) <= 1
  has_same_marks && has_same_assay
}
