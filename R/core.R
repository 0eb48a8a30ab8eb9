# Calls the Python core, and wraps its results.

# Calls `python_function`, a Python callable or the name of a public function, with the named list `arguments`.
# Returns the Python result without conversion.
call_core <- function(python_function, arguments) {
  check_required_arguments(arguments)
  arguments <- unwrap_reads(arguments, is_atac_by_group = identical(python_function, "correct_cells"))
  bridge <- get_bridge()
  python_arguments <- reticulate::r_to_py(Map(convert_to_python, arguments, names(arguments)))
  response <- bridge$call_function(python_function, python_arguments)

  exit_condition <- reticulate::py_to_r(response$get("stopped"))
  if (!is.null(exit_condition)) {
    kind <- exit_condition[[1]]
    text <- exit_condition[[2]]
    signal_condition(kind, text)
    raise_error("a handler stopped the call at this ", kind, ": ", text)
  }
  error_message <- reticulate::py_to_r(response$get("error"))
  if (!is.null(error_message)) {
    raise_error(append_library_hint(error_message))
  }
  response$get("value")
}

# Returns the attributes `fields` of the Python result `handle`, as a named list of R values.
import_fields <- function(handle, fields) {
  convert_from_python(get_bridge()$export_fields(handle, as.list(fields)))
}

# Returns the `fields` of the Python result `handle`, as a list of class `tagclear_<result_type>`.
# The attribute "handle" retains the Python result for save_result().
as_result <- function(handle, fields, result_type) {
  values <- import_fields(handle, fields)
  structure(values, class = c(paste0("tagclear_", result_type), "tagclear_result"), handle = handle)
}

# Returns the Python result that `x` wraps. Raises an error if `x` is not a result of this R process.
get_handle <- function(x) {
  if (!inherits(x, c("tagclear_result", "tagclear_normalized"))) {
    raise_error(
      "expected a tagclear result; got ", format_class(x),
      ". Pass out= to the function that created it, or store it with saveRDS()"
    )
  }
  handle <- attr(x, "handle", exact = TRUE)
  if (is.null(handle) || reticulate::py_is_null_xptr(handle)) {
    raise_error(
      "this ", class(x)[1], " result comes from another R session or a parallel worker. Call save_result() or pass ",
      "out= in the process that creates it, and use those files. In this process, saveRDS() stores its tables"
    )
  }
  handle
}

#' Write a result's files
#'
#' Writes what the command line would have written. The files are written atomically.
#'
#' @param x A result created in this R process. With parallel workers, save in the worker.
#' @inheritParams shared
#' @return The path written, invisibly.
#' @examples
#' save_result(simulate_marks(500, quiet = TRUE), tempfile())
#' @export
save_result <- function(x, out, force = FALSE) {
  path <- call_core(get_handle(x)$save, list(out = out, force = force))
  invisible(reticulate::py_str(path))
}
