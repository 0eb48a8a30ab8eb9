# Argument checks, and the formatting of values for their error messages.

# Limits the length of a value that an error message quotes.
max_value_width <- 60

# Returns a short description of `x` for an error message: its R syntax if it is a plain vector, else its class.
format_value <- function(x) {
  if (is.null(x) || (is.atomic(x) && is.vector(x))) {
    toString(deparse1(utils::head(x, max_value_width)), width = max_value_width)
  } else {
    format_class(x)
  }
}

# Returns a phrase that names the class of `x`, for an error message.
format_class <- function(x) {
  paste("an object of class", class(x)[1])
}

# Raises an error if the R package `package` is not installed.
require_package <- function(package) {
  if (!requireNamespace(package, quietly = TRUE)) {
    raise_error("this function requires the R package ", package, ", which is not installed")
  }
}

# Raises an error if one of `arguments`, the result of as.list(environment()), was omitted and has no default.
check_required_arguments <- function(arguments) {
  is_missing <- vapply(arguments, is.name, logical(1))
  if (any(is_missing)) {
    raise_error("the argument ", toString(names(arguments)[is_missing]), " is missing")
  }
}

# Raises an error if `element_names` has a duplicate, because a Python dict would keep only the last value.
check_unique_names <- function(element_names, argument_name) {
  duplicate_index <- anyDuplicated(element_names)
  if (duplicate_index == 0) {
    return(invisible())
  }
  duplicate_name <- element_names[duplicate_index]
  if (nzchar(duplicate_name)) {
    raise_error(argument_name, "= has the name ", duplicate_name, " twice")
  }
  raise_error(argument_name, "= has several unnamed elements, such as element ", duplicate_index)
}

# Raises an error if one of `required_cells` is not among `cells_with_fragments`.
check_cells_have_fragments <- function(required_cells, cells_with_fragments) {
  missing_cells <- setdiff(required_cells, cells_with_fragments)
  if (length(missing_cells)) {
    raise_error(
      length(missing_cells), " cells of object=, such as ", missing_cells[1],
      ", have no fragments. Subset the object to the remaining cells"
    )
  }
}
