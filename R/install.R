# Copies the Python package into the installed R package. Runs once, while R installs from the source directory.
# The Python package is outside inst/, and pak or an archive created on Windows would not preserve a symbolic link.
local({
  install_directory <- Sys.getenv("R_PACKAGE_DIR")
  is_installing <- identical(Sys.getenv("R_PACKAGE_NAME"), "tagclear") && dir.exists(install_directory)
  if (is_installing && dir.exists("python/tagclear")) {
    python_paths <- list.files("python", full.names = TRUE, recursive = TRUE)
    is_bytecode <- grepl("__pycache__", python_paths, fixed = TRUE)
    paths <- c("pyproject.toml", python_paths[!is_bytecode])
    for (directory in unique(dirname(paths))) {
      dir.create(file.path(install_directory, directory), showWarnings = FALSE, recursive = TRUE)
    }
    stopifnot(file.copy(paths, file.path(install_directory, paths), overwrite = TRUE))
  }
})
