# Returns the lines of the R code blocks in the Markdown files `paths`.
read_r_blocks <- function(paths) {
  lines <- unlist(lapply(paths, readLines))
  fence_lines <- which(startsWith(lines, "```"))
  opening_indices <- which(lines[fence_lines] == "```r")
  first_lines <- fence_lines[opening_indices] + 1
  last_lines <- fence_lines[opening_indices + 1] - 1
  unlist(Map(function(first, last) lines[first:last], first_lines, last_lines))
}

test_that("the README's and the manual's R examples run on a Signac object", {
  skip_if_not_installed("Signac")
  repository <- Sys.getenv("TAGCLEAR_SOURCE")
  skip_if(!nzchar(repository), "TAGCLEAR_SOURCE does not name the repository")
  code <- read_r_blocks(file.path(repository, c("README.md", "docs/r.md")))

  # The examples read `obj`, and define `markers`, `peaks` and `normalized`.
  obj <- make_signac_object(cells$fragments)
  obj$type <- stats::setNames(cells$labels$cell_type, cells$labels$barcode)
  withr::local_preserve_seed()
  withr::local_dir(withr::local_tempdir())
  write_bed(cells$atac, "atac.bam") # the format is detected from the content
  offline_code <- gsub('(atac = "atac.bam")', '\\1, model = "builtin", quiet = TRUE', code)
  suppressWarnings(suppressMessages(eval(parse(text = offline_code))))
  expect_gt(nrow(markers), 0)
  expect_true(all(rownames(markers) %in% rownames(cell_counts(obj))))
  expect_setequal(peaks$group, obj$type)
  expect_setequal(names(normalized), unique(obj$type))
})
