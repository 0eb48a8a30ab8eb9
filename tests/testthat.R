library(testthat)
library(tagclear)

reporter <- CheckReporter$new()
test_check("tagclear", reporter = reporter)

# CI may skip a test only for these packages, which conda-forge does not provide.
allowed_skip_pattern <- "\\b(Signac|ArchR|GenomicRanges|SummarizedExperiment|DESeq2|edgeR)\\b"
if (nzchar(Sys.getenv("TAGCLEAR_CI"))) {
  skip_reasons <- vapply(reporter$skips$as_list(), conditionMessage, character(1))
  unexpected_reasons <- grep(allowed_skip_pattern, skip_reasons, value = TRUE, invert = TRUE)
  if (length(unexpected_reasons)) stop("CI must run these tests: ", toString(unexpected_reasons))
}
