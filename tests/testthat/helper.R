chrom_sizes <- c(chr1 = 4e6, chr2 = 2e6)

bulk <- simulate_bulk(genome = chrom_sizes, quiet = TRUE)
cells <- simulate_cells(cells = 90, cell_types = 3, fragments_per_cell = 400, genome = chrom_sizes, quiet = TRUE)
mark_matrices <- simulate_marks(1200, marks = 3, quiet = TRUE)[c("type1_rep1", "type1_rep2", "type2_rep1")]
windows <- data.frame(chrom = "chr1", start = 0:39 * 1e5, end = 0:39 * 1e5 + 2000)
barcodes <- cells$labels$barcode
window_counts <- withr::with_seed(1, {
  matrix(stats::rpois(40 * 90, 2), 40, dimnames = list(format_feature_names(windows), barcodes))
})

# Returns the result of correct_cells() with the settings of the simulated cells.
correct_test_cells <- function(...) {
  correct_cells(..., mark = "H3K27me3", model = "builtin", genome = chrom_sizes, clusters = 3, quiet = TRUE)
}

# Writes `frame` as a TSV file without a header. Returns `path`.
write_bed <- function(frame, path = tempfile(fileext = ".tsv")) {
  utils::write.table(frame, path, sep = "\t", quote = FALSE, row.names = FALSE, col.names = FALSE)
  path
}

# Runs Python with the command-line arguments `...`, and expects the exit status 0.
run_python <- function(...) {
  python_directory <- system.file("python", package = "tagclear")
  status <- system2(reticulate::py_exe(), shQuote(c(...)), env = paste0("PYTHONPATH=", shQuote(python_directory)))
  testthat::expect_equal(status, 0)
}

# Runs `code` in a new R process. Returns the lines of its standard output and standard error.
run_r <- function(code, env = character()) {
  env <- c(env, "R_TESTS=", paste0("R_LIBS=", shQuote(paste(.libPaths(), collapse = ":"))))
  system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote(code)), stdout = TRUE, stderr = TRUE, env = env)
}

# Returns a Signac assay of `window_counts` that references an indexed file of `fragments`.
make_signac_assay <- function(fragments) {
  path <- Rsamtools::bgzip(write_bed(fragments))
  Rsamtools::indexTabix(path, format = "bed")
  fragment_object <- Signac::CreateFragmentObject(path, cells = barcodes, validate.fragments = FALSE, verbose = FALSE)
  Signac::CreateChromatinAssay(window_counts, fragments = list(fragment_object), verbose = FALSE)
}

# Returns a Seurat object with a Signac assay of `fragments`. `...` are the fragments of more assays, by assay name.
make_signac_object <- function(fragments, ..., assay = "H3K27me3", project = "SeuratProject") {
  extra_fragments <- list(...)
  suppressWarnings({ # Seurat warns when it corrects the assay keys that it generated
    object <- Seurat::CreateSeuratObject(make_signac_assay(fragments), project = project, assay = assay)
    for (name in names(extra_fragments)) object[[name]] <- make_signac_assay(extra_fragments[[name]])
  })
  object
}

# Returns a Seurat object of `window_counts` without a Signac assay.
make_seurat_object <- function() {
  Seurat::CreateSeuratObject(Seurat::as.sparse(window_counts))
}
