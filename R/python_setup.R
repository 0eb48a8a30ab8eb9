# Declares the Python requirements, and starts the Python core on first use.

bridge_cache <- new.env(parent = emptyenv())

# Error patterns that indicate an outdated system library, named by that library's file.
outdated_library_patterns <- c("libstdc++.so.6" = "CXXABI_|GLIBCXX_", "libexpat.so.1" = "undefined symbol: XML_")

# Returns the requirement specifiers in pyproject.toml, such as "numpy>=2.2".
read_python_requirements <- function() {
  path <- system.file("pyproject.toml", package = "tagclear", mustWork = TRUE)
  RcppTOML::parseTOML(path, escape = FALSE)$project$dependencies
}

# Returns the lower-case package name of each of the requirement `specifiers`.
parse_package_names <- function(specifiers) {
  tolower(sub("[^[:alnum:]_.-].*", "", specifiers))
}

# Returns the `requirements` whose package is not in `requested`.
# Once Python has started, reticulate rejects a request that names one of its packages again.
find_unrequested_packages <- function(requirements, requested) {
  is_requested <- parse_package_names(requirements) %in% parse_package_names(requested)
  requirements[!is_requested]
}

.onLoad <- function(libname, pkgname) {
  if (!reticulate::py_available()) {
    reticulate::py_require(read_python_requirements(), python_version = "3.14") # h5py has no wheel for 3.15
  } else {
    unrequested <- find_unrequested_packages(read_python_requirements(), reticulate::py_require()$packages)
    if (length(unrequested)) {
      # If this fails, check_python() later reports the missing packages.
      try(suppressWarnings(reticulate::py_require(unrequested)), silent = TRUE)
    }
  }
}

# Returns `error_message`, followed by a remedy if it indicates an outdated system library.
append_library_hint <- function(error_message) {
  is_outdated <- vapply(outdated_library_patterns, grepl, logical(1), error_message)
  if (!any(is_outdated)) {
    return(error_message)
  }
  python_prefix <- dirname(dirname(reticulate::py_exe()))
  library_paths <- file.path(python_prefix, "lib", names(outdated_library_patterns))
  paste0(
    error_message,
    "\nThis Python requires newer system libraries than R has loaded. Start R with LD_PRELOAD=",
    paste(library_paths, collapse = ":"),
    ", or use the R of the same conda environment, or restart R with RETICULATE_PYTHON=managed."
  )
}

# Raises an error if the active Python is too old or lacks a required package.
check_python <- function() {
  executable <- reticulate::py_exe()
  version <- reticulate::py_version()
  alternative <- "\nOr restart R with RETICULATE_PYTHON=managed, and reticulate will install one."
  if (version < "3.14") {
    raise_error(
      "the Python in use (", executable, ") is version ", as.character(version),
      ", which is older than 3.14. Choose a newer one.", alternative
    )
  }
  # The file is run by its path, because importing the package would already require a dependency.
  script <- system.file("python", "tagclear", "runtime", "requirements.py", package = "tagclear", mustWork = TRUE)
  requirements_module <- reticulate::import("runpy")$run_path(script)
  unmet_requirements <- unlist(requirements_module$find_unmet_requirements(as.list(read_python_requirements())))
  if (length(unmet_requirements)) {
    raise_error(
      "the Python in use (", executable, ") lacks ", toString(unmet_requirements), ".\nRun: ",
      shQuote(executable), " -m pip install ", paste(shQuote(unmet_requirements), collapse = " "), alternative
    )
  }
}

# Starts Python, and returns the module `tagclear.rbridge` from the copy that is installed with this package.
import_bridge <- function() {
  if (!reticulate::py_available()) {
    # If Bioconductor loaded these after Python, they would link against Python's libssl.
    for (package in c("RCurl", "curl")) requireNamespace(package, quietly = TRUE)
  }
  python_directory <- system.file("python", package = "tagclear", mustWork = TRUE)
  reticulate::import("sys", convert = FALSE)$path$insert(0L, python_directory)
  check_python()
  tryCatch(
    reticulate::import("tagclear.rbridge", convert = FALSE),
    error = function(error) {
      raise_error("Python could not load tagclear: ", append_library_hint(conditionMessage(error)))
    }
  )
}

# Returns the bridge module, connected to R. Its functions return Python objects; see convert_from_python().
get_bridge <- function() {
  if (is.null(bridge_cache$module)) {
    module <- import_bridge()
    module$connect_to_r(
      function(kind, text) forward_condition(reticulate::py_to_r(kind), reticulate::py_to_r(text)),
      function(...) do.call(cut_tree, lapply(list(...), reticulate::py_to_r))
    )
    reg.finalizer(bridge_cache, function(cache) cache$module$disconnect_from_r(), onexit = TRUE)
    bridge_cache$module <- module
  }
  bridge_cache$module
}
