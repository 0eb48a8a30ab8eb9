# Converts R arguments to values that reticulate passes to Python. The conversion depends on the argument's name.

read_arguments <- c("cuttag", "atac", "openness", "igg", "fragments", "partner", "opposing", "inputs")
region_arguments <- c("regions", "blacklist", "true_regions", "false_regions", "candidates", "enriched_in")
gene_arguments <- c("sites", "annotation")

# For these arguments, a named vector becomes a dict even if it has only one element.
mapping_arguments <- c("genome", "inputs", "samples", "groups", "scale_factors")

# Returns `x`, the value of the argument `argument_name`, as a Python object or as a value that reticulate converts.
convert_to_python <- function(x, argument_name = "") {
  if (inherits(x, c("tagclear_reference", "tagclear_model"))) {
    get_handle(x)
  } else if (inherits(x, "python.builtin.object")) {
    x
  } else if (inherits(x, "formula")) {
    deparse1(x)
  } else if (is_range_set(x, argument_name)) {
    convert_frame_to_python(convert_granges_to_frame(x, argument_name), argument_name)
  } else if (inherits(x, "Seqinfo")) {
    convert_seqinfo_to_python(x, argument_name)
  } else if (inherits(x, c("data.frame", "DataFrame"))) {
    convert_frame_to_python(x, argument_name)
  } else if (is.matrix(x) || inherits(x, "Matrix")) {
    convert_matrix_to_python(x, argument_name)
  } else {
    convert_vector_to_python(x, argument_name)
  }
}

# Returns the chromosome lengths of `seqinfo`, as a list named by chromosome.
convert_seqinfo_to_python <- function(seqinfo, argument_name) {
  chromosome_lengths <- stats::setNames(seqinfo@seqlengths, seqinfo@seqnames)
  if (anyNA(chromosome_lengths)) {
    raise_error(
      argument_name, "= has no chromosome length for ", names(which(is.na(chromosome_lengths)))[1],
      ". Pass an assembly's name, or omit the argument"
    )
  }
  as.list(chromosome_lengths)
}

# Returns the dense or sparse matrix `x` as a pandas DataFrame.
convert_matrix_to_python <- function(x, argument_name) {
  if (argument_name %in% read_arguments) {
    raise_error(argument_name, "= requires reads; got a ", nrow(x), " x ", ncol(x), " matrix of counts")
  }
  get_bridge()$make_matrix(as.matrix(x), colnames(x), rownames(x))
}

# Returns the vector or list `x` as a scalar or a list. Region names become a pandas DataFrame of intervals.
convert_vector_to_python <- function(x, argument_name) {
  if (is_collection(x)) x <- as.list(x)
  if (is.factor(x)) x <- stats::setNames(as.character(x), names(x))
  if (!is.null(x) && !is.atomic(x) && !is.list(x)) {
    raise_error(argument_name, "= cannot be a ", class(x)[1])
  }
  if (identical(x, NA)) {
    raise_error(argument_name, "= is NA. To omit it, pass NULL")
  }
  if (argument_name %in% c("blacklist", "candidates")) x <- unname(x)
  if (argument_name %in% region_arguments && is_region_names(x)) {
    return(convert_frame_to_python(parse_regions(x), argument_name))
  }
  check_unique_names(names(x), argument_name)
  has_names <- !is.null(names(x))
  if (is.list(x)) {
    lapply(x, convert_to_python, argument_name)
  } else if (is.character(x) && anyNA(x) && has_names) {
    as.list(x[!is.na(x)])
  } else if (length(x) > 1 || (has_names && argument_name %in% mapping_arguments)) {
    as.list(x)
  } else {
    unname(x)
  }
}

# Returns the data frame or Bioconductor DataFrame `x` as a pandas DataFrame.
convert_frame_to_python <- function(x, argument_name) {
  x <- as.data.frame(x, optional = TRUE)
  check_unique_names(names(x), argument_name)
  columns <- lapply(x, convert_column_to_python)
  has_row_names <- is.character(attr(x, "row.names"))
  row_names <- if (has_row_names) rownames(x)
  get_bridge()$make_frame(columns, row_names)
}

# Returns `column` as an array or, for text and factors, as a list of `levels` and 0-based `codes` (-1 for NA).
convert_column_to_python <- function(column) {
  if (is.character(column)) column <- factor(column)
  if (is.factor(column)) {
    codes <- replace(as.integer(column) - 1L, is.na(column), -1L)
    return(list(codes = array(codes), levels = levels(column)))
  }
  if (anyNA(column)) column <- as.double(column)
  array(column)
}
