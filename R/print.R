# Prints the concatenation of `...`, followed by each warning in `summary`.
print_description <- function(summary, ...) {
  cat(..., "\n", sep = "")
  for (text in unlist(summary$warnings)) cat("Warning: ", text, "\n", sep = "")
}

#' @method print tagclear_result
#' @export
print.tagclear_result <- function(x, ...) {
  tables <- Filter(function(field) length(dim(field)) == 2, unclass(x))
  descriptions <- vapply(tables, function(table) paste(format_number(nrow(table)), "x", ncol(table)), character(1))
  if (is.list(x$counts)) descriptions["counts"] <- toString(names(x$counts))
  if (is.list(x$normalized)) descriptions["normalized"] <- paste(length(x$normalized), "matrices")
  title <- sub("_", " ", class(x)[1])
  print_description(x$summary, "<", title, ">", sprintf("\n  $%s: %s", names(descriptions), descriptions))
  invisible(x)
}

#' @method print tagclear_model
#' @export
print.tagclear_model <- function(x, ...) {
  training_data <- x$provenance$trained_on
  print_description(x$summary, "<tagclear model for ", x$mark, ": ", x$source, ", trained on ", training_data, ">")
  invisible(x)
}

#' @method print tagclear_reference
#' @export
print.tagclear_reference <- function(x, ...) {
  print_description(x$summary, "<tagclear reference: ", toString(x$marks), "; ", x$k, " clusters>")
  invisible(x)
}

#' @method print tagclear_normalized
#' @export
print.tagclear_normalized <- function(x, ...) {
  summary <- attr(x, "summary")
  print_description(summary, "<tagclear samples, normalized by ", summary$method, ": ", toString(names(x)), ">")
  invisible(x)
}
