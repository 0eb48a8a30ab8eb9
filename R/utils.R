# Small helpers that several files use.

# Returns `x`, or `default` if `x` is NULL. Base R has this operator only since 4.4.
`%||%` <- function(x, default) {
  if (is.null(x)) default else x
}

# Returns the first element of the first non-empty argument.
get_first_value <- function(...) {
  c(...)[1]
}

# Returns `n` as text with thousands separators, and without scientific notation.
format_number <- function(n) {
  format(n, big.mark = ",", scientific = FALSE, trim = TRUE, drop0trailing = TRUE)
}

# Returns TRUE if `x` is a plain list or a Bioconductor `List`, such as a GRangesList, and is not a table.
is_collection <- function(x) {
  is_list <- is.list(x) || inherits(x, "List")
  is_list && !inherits(x, c("data.frame", "DataFrame", "GRanges", "tagclear_reference"))
}

# Returns TRUE if `x` is one unnamed string that is not a file's path, so it may name an assay, column or reduction.
is_identifier <- function(x) {
  is.character(x) && length(x) == 1 && is.null(names(x)) && !utils::file_test("-f", x)
}
