test_that("every public function has Python's arguments and defaults", {
  core <- reticulate::import("tagclear")
  inspect <- reticulate::import("inspect")
  public_names <- reticulate::py_to_r(reticulate::py_get_attr(core, "__all__"))
  function_names <- setdiff(grep("^[a-z]", public_names, value = TRUE), "as_bedtool") # R has as_granges()
  r_only_arguments <- list(
    correct_cells = c("object", "assay", "name"),
    normalize_marks = c("group_by", "regions", "bin_size", "atac", "model", "assay"),
    fit_reference = "assay", compare_normalizations = "assay", evaluate_normalization = "assay",
    call_matrix_peaks = "assay"
  )
  for (name in function_names) {
    r_parameters <- formals(getExportedValue("tagclear", name))
    python_parameters <- reticulate::import_builtins()$dict(inspect$signature(core[[name]])$parameters)
    expect_setequal(setdiff(names(r_parameters), r_only_arguments[[name]]), names(python_parameters))
    for (argument in names(python_parameters)) {
      default <- python_parameters[[argument]]$default
      if (!inherits(default, "python.builtin.object")) {
        expect_equal(eval(r_parameters[[argument]]), unlist(default), info = paste(name, argument))
      }
    }
  }
})

test_that("the command line, Python and R return equal numbers for one fixture", {
  directory <- save_result(bulk, tempfile())
  cuttag_path <- file.path(directory, "cuttag.bed.gz")
  atac_path <- file.path(directory, "atac.bed.gz")
  r_bins <- correct_bulk(bulk$cuttag, bulk$atac, "H3K27me3", model = "builtin", quiet = TRUE)$bins

  run_python(
    "-m", "tagclear", "correct", cuttag_path, "--atac", atac_path, "--mark", "H3K27me3", "--model", "builtin",
    "-q", "-o", file.path(directory, "cli")
  )
  cli_scores <- count_regions(c(score = file.path(directory, "cli", "score.bw")), r_bins[1:3], quiet = TRUE)
  expect_equal(unname(cli_scores[, 1]), r_bins$score)

  code <- "import sys, tagclear
bins = tagclear.correct_bulk(*sys.argv[1:3], 'H3K27me3', model='builtin', quiet=True).bins
bins.to_csv(sys.argv[3])"
  csv_path <- file.path(directory, "python.csv")
  run_python("-c", code, cuttag_path, atac_path, csv_path)
  expect_equal(utils::read.csv(csv_path)$corrected, r_bins$corrected, tolerance = 1e-6)
})

test_that("loading the package does not start Python", {
  expect_equal(run_r("library(tagclear); cat(reticulate::py_available())"), "FALSE")
})

test_that("R exits without extra output after using worker processes", {
  output <- run_r(paste(
    'invisible(tagclear::load_model("builtin", "H3K27ac"))',
    'map <- reticulate::import("tagclear.runtime.parallel")$map_in_processes',
    'cat(unlist(map(reticulate::py_eval("abs"), list(list(-1L), list(-2L)), 2L)))',
    sep = "; "
  ))
  expect_equal(output, "1 2")
})

test_that("RETICULATE_PYTHON is respected, and the error names the missing packages", {
  empty_venv <- tempfile()
  run_python("-m", "venv", "--without-pip", empty_venv)
  output <- suppressWarnings(run_r(
    'tagclear::load_model("builtin", "H3K27ac")',
    c(paste0("RETICULATE_PYTHON=", file.path(empty_venv, "bin", "python")), "PYTHONPATH=")
  ))
  expect_match(paste(output, collapse = " "), paste0(basename(empty_venv), ".*lacks anndata>=.*numba>=.*pip install"))
})

test_that("only new packages are requested once Python has started", {
  requirements <- c("numpy>=2.2", "pyBigWig>=0.3", "numba>=0.61")
  expect_equal(find_unrequested_packages(requirements, c("numpy", "pybigwig==1")), "numba>=0.61")
  output <- run_r('invisible(reticulate::import("numpy")); cat(tagclear::load_model("builtin", "H3K27ac")$mark)')
  expect_equal(output, "H3K27ac")
})

test_that("the error for an outdated system library suggests LD_PRELOAD", {
  expect_match(append_library_hint("ImportError: version `CXXABI_1.3.15' not found"), "LD_PRELOAD=.*libstdc")
  expect_match(append_library_hint("ImportError: undefined symbol: XML_SetHashSalt"), "LD_PRELOAD=.*libexpat")
  expect_equal(append_library_hint("unrelated error"), "unrelated error")
})

test_that("count_regions() returns a matrix for each sample of a sheet", {
  sheet <- data.frame(sample = c("a", "a", "b"), mark = c("x", "y", "x"), reads = write_bed(bulk$atac))
  matrices <- count_regions(sheet = sheet, regions = windows, quiet = TRUE)
  expect_equal(matrices$b, count_regions(list(x = bulk$atac), windows, quiet = TRUE))
  expect_equal(colnames(matrices$a), c("x", "y"))
})

test_that("errors are R conditions that use R's argument syntax", {
  expect_error(
    correct_bulk("nowhere.bed", bulk$atac, "H3K27me3", model = "builtin"), "^cannot read nowhere.bed",
    class = "tagclear_error"
  )
  expect_error(count_regions(list(a = bulk$cuttag)), "either regions= or bin_size=")
  expect_error(correct_bulk(), "cuttag is missing")
})

test_that("progress is signalled as messages, and the random seed and options are unchanged", {
  withr::local_seed(1)
  initial_state <- list(.Random.seed, options())
  messages <- capture_messages(normalize_marks(mark_matrices))
  expect_match(messages, "chosen by cutreeDynamic", all = FALSE)
  expect_silent(correct_test_cells(cells$fragments, cells$atac))
  expect_identical(list(.Random.seed, options()), initial_state)
})

test_that("an interrupt stops the core, and leaves no output", {
  out <- tempfile()
  interrupt_at_pileup <- function(condition) {
    if (grepl("Piling up ATAC", conditionMessage(condition))) tools::pskill(Sys.getpid(), tools::SIGINT)
    invokeRestart("muffleMessage")
  }
  status <- tryCatch(
    withCallingHandlers(
      correct_bulk(bulk$cuttag, bulk$atac, "H3K27me3", model = "builtin", out = out),
      message = interrupt_at_pileup
    ),
    interrupt = function(condition) "interrupted"
  )
  expect_identical(status, "interrupted")
  expect_false(dir.exists(out))
})

test_that("results have print and plot methods", {
  bulk_result <- correct_bulk(bulk$cuttag, bulk$atac, "H3K27me3", model = "builtin", quiet = TRUE)
  expect_output(print(bulk_result), "\\$bins: [0-9,]+ x 6")
  expect_lte(max(ggplot2::layer_data(plot(bulk_result, "chr2:1-100,000"))$xmax), 1e5)
  cell_result <- correct_test_cells(cells$fragments, cells$atac, min_fragments = 1)
  expect_equal(nrow(ggplot2::layer_data(plot(cell_result))), 90)
})

test_that("base R values are converted, or rejected with the argument's name", {
  count_cuttag <- function(...) count_regions(list(a = bulk$cuttag), ..., quiet = TRUE)
  counts <- count_cuttag(c("chr1-1-200", "chr2:5-50"), genome = bulk$genome)
  expect_equal(rownames(counts), c("chr1:0-200", "chr2:5-50"))
  expect_error(count_cuttag(windows, blacklist = NA), "blacklist= is NA")
  expect_error(count_cuttag(windows, blacklist = sum), "blacklist= cannot be a function")
  expect_error(correct_bulk(bulk$cuttag, window_counts, "H3K27me3"), "atac= requires reads; got a 40 x 90 matrix")
  expect_error(load_model("builtin", "H3K4me3"), "train_model() and give it as model=", fixed = TRUE)
  expect_error(save_result(windows, tempfile()), "expected a tagclear result; got an object of class data.frame")

  selected_marks <- colnames(mark_matrices[[1]])[-1]
  ordered_groups <- factor(c("a", "a", "b"))
  by_order <- normalize_marks(mark_matrices, groups = ordered_groups, marks = selected_marks, k = 2, quiet = TRUE)
  two_mark_matrices <- lapply(mark_matrices, function(x) x[, -1])
  by_name <- normalize_marks(two_mark_matrices, groups = c(type1_rep1 = "a", type1_rep2 = "a"), k = 2, quiet = TRUE)
  expect_equal(by_order$type2_rep1, by_name$type2_rep1)
})

test_that("as_granges() converts peaks to 1-based ranges", {
  skip_if_not_installed("GenomicRanges")
  peaks <- call_peaks(bulk$cuttag, quiet = TRUE)$peaks
  expect_gt(nrow(peaks), 0)
  expect_equal(GenomicRanges::start(as_granges(peaks)), peaks$start + 1)
})

test_that("every print and plot method is registered, so that it dispatches outside the package", {
  defined_methods <- ls(asNamespace("tagclear"), pattern = "^(print|plot)\\.tagclear_")
  registry <- getNamespaceInfo("tagclear", "S3methods")
  registered_methods <- paste(registry[, 1], registry[, 2], sep = ".")
  expect_gt(length(defined_methods), 4)
  expect_equal(setdiff(defined_methods, registered_methods), character())
})
