# Extracts region by mark matrices from R's data structures, and writes normalized values back into them.

matrix_arguments <- c("samples", "reference", "sample", "versus")

# Returns TRUE if `x` is one table or SummarizedExperiment, rather than a list of samples or a vector of paths.
is_single_table <- function(x) {
  is.matrix(x) || inherits(x, c("data.frame", "DataFrame", "GRanges", "Matrix", "SummarizedExperiment"))
}

# Returns `arguments` without `assay`, and with each SummarizedExperiment replaced by the matrices of that assay.
unwrap_matrices <- function(arguments) {
  check_required_arguments(arguments)
  argument_names <- intersect(matrix_arguments, names(arguments))
  for (argument_name in argument_names) {
    containers <- Filter(is_container, flatten_sources(arguments[[argument_name]]))
    if (length(containers)) {
      raise_error(
        argument_name, "= contains ", format_class(containers[[1]]),
        ". A Seurat or ArchR object requires group_by=, or pseudo_bulk()"
      )
    }
  }
  assay <- arguments[["assay"]]
  is_experiment <- vapply(flatten_sources(arguments[argument_names]), inherits, logical(1), "SummarizedExperiment")
  if (!is.null(assay) && !any(is_experiment)) {
    raise_error("assay = ", format_value(assay), " requires a SummarizedExperiment")
  }
  for (argument_name in argument_names) {
    arguments[argument_name] <- list(unwrap_matrix_argument(arguments[[argument_name]], argument_name, assay))
  }
  arguments[names(arguments) != "assay"]
}

# Returns `x`, the value of the argument `argument_name`, unwrapped. Only `samples` may contain several samples.
unwrap_matrix_argument <- function(x, argument_name, assay) {
  if (argument_name == "samples" && inherits(x, "SummarizedExperiment")) {
    split_experiment(x, assay)
  } else if (argument_name == "samples" && is_collection(x)) {
    lapply(as.list(x), unwrap_single_sample, argument_name, assay)
  } else {
    unwrap_single_sample(x, argument_name, assay)
  }
}

# Returns the matrix of the only sample in `x` if `x` is a SummarizedExperiment, and otherwise `x` unchanged.
unwrap_single_sample <- function(x, argument_name, assay) {
  if (!inherits(x, "SummarizedExperiment")) {
    return(x)
  }
  samples <- split_experiment(x, assay)
  if (length(samples) > 1) {
    raise_error(
      argument_name, "= requires a SummarizedExperiment of one sample; got ", toString(names(samples), max_value_width)
    )
  }
  samples[[1]]
}

# Returns the `assay` of `experiment` as a list of region by mark matrices, named by sample.
split_experiment <- function(experiment, assay) {
  values <- as.matrix(get_experiment_assay(experiment, assay))
  lapply(get_sample_columns(experiment), function(column_indices) {
    sample_values <- values[, column_indices, drop = FALSE]
    colnames(sample_values) <- names(column_indices)
    sample_values
  })
}

# Returns the assay of `experiment` that `assay` names. The default is "counts", or else the only assay other than
# "normalized", unless its name suggests a logarithmic scale.
get_experiment_assay <- function(experiment, assay) {
  assay_names <- SummarizedExperiment::assayNames(experiment)
  if (is.null(assay_names)) assay_names <- character(length(SummarizedExperiment::assays(experiment)))
  indices <- which(assay_names == get_first_value(assay, "counts"))
  if (is.null(assay) && !length(indices)) {
    indices <- which(assay_names != "normalized" | length(assay_names) == 1)
    is_logarithmic <- grepl("log|vst", assay_names[indices], ignore.case = TRUE)
    if (any(is_logarithmic)) indices <- NULL
  }
  if (length(indices) != 1) {
    labels <- ifelse(nzchar(assay_names), assay_names, "an unnamed assay")
    raise_error(
      "name an assay on the linear scale with assay=, which is ", format_value(assay),
      "; the SummarizedExperiment has ", toString(labels)
    )
  }
  SummarizedExperiment::assay(experiment, indices)
}

# Returns a list, named by sample, of the column indices of `experiment`, named by mark.
get_sample_columns <- function(experiment) {
  column_data <- SummarizedExperiment::colData(experiment)
  column_indices <- seq_len(ncol(experiment))
  if (!all(c("sample", "mark") %in% names(column_data))) {
    return(list(sample1 = stats::setNames(column_indices, colnames(experiment))))
  }
  samples <- as.character(column_data$sample)
  is_incomplete <- is.na(samples) | is.na(column_data$mark)
  if (any(is_incomplete)) {
    raise_error("the colData columns sample and mark must not contain NA, but row ", which(is_incomplete)[1], " does")
  }
  split(stats::setNames(column_indices, column_data$mark), factor(samples, unique(samples)))
}

# Returns `input` with its values replaced by `normalized`, a list with one matrix per sample of `input`.
# Other columns are unchanged, except that a matrix is restricted to `marks`. A path is replaced by its matrix.
insert_normalized_values <- function(input, normalized, marks) {
  values <- normalized[[1]]
  if (inherits(input, "SummarizedExperiment")) {
    SummarizedExperiment::assay(input, "normalized") <- make_normalized_assay(input, normalized)
  } else if (inherits(input, "GRanges")) {
    S4Vectors::mcols(input) <- insert_normalized_values(S4Vectors::mcols(input), normalized, marks)
  } else if (inherits(input, c("data.frame", "DataFrame"))) {
    for (mark in colnames(values)) input[[mark]] <- unname(values[, mark])
  } else if (is.character(input)) {
    input <- values
  } else if (is.null(marks) && ncol(values) < ncol(input)) {
    input[, colnames(values)] <- values
  } else {
    rownames(values) <- rownames(input)
    input <- values
  }
  input
}

# Returns the matrices `normalized` as one matrix with the shape of `experiment`. Omitted marks are NA.
make_normalized_assay <- function(experiment, normalized) {
  assay <- matrix(NA_real_, nrow(experiment), ncol(experiment), dimnames = dimnames(experiment))
  columns_by_sample <- get_sample_columns(experiment)
  for (sample_index in seq_along(columns_by_sample)) {
    values <- normalized[[sample_index]]
    column_indices <- columns_by_sample[[sample_index]]
    if (ncol(values) < length(column_indices)) column_indices <- column_indices[colnames(values)]
    assay[, column_indices] <- values
  }
  assay
}
