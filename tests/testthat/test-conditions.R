# Returns counts in fixed bins. Without a genome, the core warns before it writes any output.
count_with_warning <- function(...) count_regions(list(a = bulk$cuttag), bin_size = 1e6, ..., quiet = TRUE)

test_that("the core's warnings become R warnings, even with quiet = TRUE", {
  expect_warning(expected <- count_with_warning(), "give genome=", class = "tagclear_warning")
  expect_no_message(actual <- suppressWarnings(count_with_warning()))
  expect_identical(actual, expected)
  expect_length(capture_warnings(count_with_warning()), 1)
})

test_that("an exiting handler receives its condition, and the core stops cleanly", {
  directory <- withr::local_tempdir()
  out <- file.path(directory, "out")
  get_stack_depth <- function() reticulate::py_eval("len(__import__('traceback').extract_stack())")
  initial_depth <- get_stack_depth()
  expect_s3_class(tryCatch(count_with_warning(out = out), warning = identity), "tagclear_warning")

  stop_on_warning <- function(code) withCallingHandlers(code, warning = function(condition) stop("handler error"))
  expect_identical(tryCatch(stop_on_warning(count_with_warning(out = out)), error = conditionMessage), "handler error")

  exit_on_write <- function(condition) {
    if (startsWith(conditionMessage(condition), "Writing")) invokeRestart("exit") else invokeRestart("muffleMessage")
  }
  status <- withRestarts(
    withCallingHandlers(simulate_marks(500, out = out), message = exit_on_write),
    exit = function() "exited"
  )
  expect_identical(status, "exited")
  expect_identical(list.files(directory, all.files = TRUE, no.. = TRUE), character())
  expect_identical(get_stack_depth(), initial_depth) # every Python frame was unwound
  suppressWarnings(count_with_warning(out = out))
  expect_true(file.exists(file.path(out, "matrix.tsv")))
})

test_that("options(warn = 2) converts a warning to an error, and no output is written", {
  out <- tempfile()
  output <- run_r(sprintf(
    'options(warn = 2)
    reads <- list(a = data.frame(chrom = "chr1", start = 1:9 * 1000, end = 1:9 * 1000 + 150))
    count_reads <- function(...) tagclear::count_regions(reads, bin_size = 1e4, quiet = TRUE, ...)
    cat(tryCatch(count_reads(out = "%s"), error = conditionMessage), nrow(suppressWarnings(count_reads())))', out
  ))
  expect_match(output, "^.converted from warning. the chromosome lengths, and so the bins, .* 1$", all = FALSE)
  expect_false(dir.exists(out))
})

test_that("the error for an invalid argument states the remedy", {
  expect_tagclear_error <- function(code, pattern) expect_error(code, pattern, class = "tagclear_error")
  expect_tagclear_error(correct_test_cells(cells$fragments, atac = NULL), "Give atac=")
  expect_tagclear_error(correct_bulk(bulk$cuttag, NULL, "H3K27me3"), "Give atac=; or give as openness=")
  expect_tagclear_error(bias_qc(bulk$cuttag, NULL, "H3K27me3"), "annotation as sites=")
  expect_tagclear_error(normalize_marks(NULL), "samples= is needed")
  expect_tagclear_error(call_peaks(bulk$cuttag, min_mapq = NULL), "min_mapq= .* Leave it out")
  expect_tagclear_error(normalize_marks(mark_matrices, atac = bulk$atac), "require group_by=; got atac=")
  expect_tagclear_error(normalize_marks(mark_matrices, assay = "counts"), '"counts" requires a SummarizedExperiment')
  expect_tagclear_error(count_regions(list(a = bulk$cuttag, a = bulk$atac), windows), "the name a twice")
  expect_tagclear_error(cell_scores(window_counts), "requires the return value of correct_cells.*class matrix")
  expect_tagclear_error(store_scores(window_counts), "requires an ArchR project.*class matrix")
})

test_that("cluster_tracks without out warns, and save_result() writes the tracks later", {
  expect_warning(result <- correct_test_cells(cells$fragments, cells$atac, cluster_tracks = TRUE), "out=.*save_result")
  expect_length(list.files(save_result(result, tempfile()), "^cluster.*bw$"), 3)
})

test_that("save_result() rejects a result from a parallel worker, and states the remedy", {
  deserialized <- unserialize(serialize(bulk, NULL))
  expect_error(
    save_result(deserialized, tempfile()), "worker. Call save_result.. or pass out= in the process",
    class = "tagclear_error"
  )
})

test_that("R and Python read the same requirements from pyproject.toml", {
  toml_text <- paste(readLines(system.file("pyproject.toml", package = "tagclear")), collapse = "\n")
  expect_identical(read_python_requirements(), reticulate::import("tomllib")$loads(toml_text)$project$dependencies)
})
