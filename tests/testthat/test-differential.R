# Returns a `study` in which the treated samples retain a quarter of their reads in every fifth domain, and those
# `depleted_domains`.
make_differential_study <- function() {
  simulation <- simulate_bulk(cuttag_fragments = 4e5, genome = c(chr1 = 1e7), quiet = TRUE)
  depleted_domains <- simulation$marked[seq(1, nrow(simulation$marked), 5), ]
  boundaries <- c(rbind(depleted_domains$start, depleted_domains$end))
  is_in_domain <- findInterval(simulation$cuttag$start, boundaries) %% 2 == 1
  withr::with_seed(1, {
    sample_indices <- sample(6, length(is_in_domain), replace = TRUE)
    is_untreated <- sample_indices %% 2 == 1
    is_retained <- !is_in_domain | is_untreated | stats::runif(length(is_in_domain)) < 0.25
  })
  write_sample_reads <- function(index) write_bed(simulation$cuttag[is_retained & sample_indices == index, ])
  sheet <- data.frame(sample = paste0("s", 1:6), condition = c("untreated", "drug"), donor = rep(1:3, each = 2))
  sheet$reads <- vapply(1:6, write_sample_reads, character(1))
  sheet <- cbind(sheet, mark = "H3K27me3", atac = write_bed(simulation$atac))
  study <- suppressWarnings(run_study(sheet, tempfile(), model = "builtin", k = 2, quiet = TRUE))
  list(study = study, depleted_domains = depleted_domains)
}
fixture <- make_differential_study()
study <- fixture$study

test_that("differential_marks() reproduces a study's changes, and accepts a formula", {
  unpaired <- suppressWarnings(differential_marks(study, quiet = TRUE))
  expect_equal(unpaired$changes$fdr, study$changes$fdr, tolerance = 1e-5)
  paired <- suppressWarnings(
    differential_marks(study$folder, c("untreated", "drug"), ~ donor + condition, quiet = TRUE)
  )
  significant <- subset(paired$changes, fdr < 0.05)
  expect_equal(nrow(significant), nrow(fixture$depleted_domains), tolerance = 0.2)
  expect_equal(median(significant$log2_fold_change), 2, tolerance = 0.1)
  expect_error(differential_marks(study, "drug"), "contrast= requires two", class = "tagclear_error")
  expect_equal(sum(plot(paired)$data$kind == "Up"), sum(significant$log2_fold_change > 0))
  expect_length(unique(plot(study, "chr1:1-500000", by = "condition")$data$track), 3)
  expect_error(differential_marks(), "study is missing")
})

test_that("DESeq2 and edgeR accept a study's counts, and reproduce its fold changes", {
  for (package in c("DESeq2", "edgeR")) skip_if_not_installed(package)
  counts <- study_counts(study, "h3k27me3")
  deseq_fit <- suppressMessages(DESeq2::DESeq(DESeq2::DESeqDataSet(counts, ~condition), fitType = "mean", quiet = TRUE))
  expect_equal(unname(DESeq2::sizeFactors(deseq_fit)), counts$size_factor)
  deseq_fold_changes <- DESeq2::results(deseq_fit)$log2FoldChange

  dge_list <- edgeR::DGEList(SummarizedExperiment::assay(counts), counts$lib.size)
  edger_fit <- edgeR::glmFit(dge_list, stats::model.matrix(~ counts$condition), 0.01)
  edger_fold_changes <- edger_fit$coefficients[, 2] / log(2)

  changes <- as_granges(study$changes)
  actual <- changes$log2_fold_change[GenomicRanges::findOverlaps(counts, changes, select = "first")]
  for (expected in list(deseq_fold_changes, edger_fold_changes)) {
    expect_lt(abs(median(expected - actual)), 0.05)
    expect_gt(cor(expected, actual), 0.9)
  }
})
