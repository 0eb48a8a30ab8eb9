test_that("call_peaks(), bias_qc() and run_study() report the same peak count for one library", {
  peaks <- call_peaks(bulk$cuttag, bulk$atac, "H3K27me3", model = "builtin", quiet = TRUE)$peaks
  expect_gt(nrow(peaks), 5)
  expect_equal(bias_qc(bulk$cuttag, bulk$atac, "H3K27me3", model = "builtin", quiet = TRUE)$metrics$peaks, nrow(peaks))
  sheet <- data.frame(sample = "a", mark = "H3K27me3", reads = write_bed(bulk$cuttag), atac = write_bed(bulk$atac))
  study <- suppressWarnings(run_study(sheet, tempfile(), model = "builtin", quiet = TRUE))
  expect_equal(study$libraries$peaks, nrow(peaks))
  expect_equal(colnames(study$normalized$a), "H3K27me3")
})

test_that("a list of accessible sites replaces ATAC, and peaks are annotated with genes", {
  simulation <- simulate_bulk(genome = c(chr1 = 2e7, chr2 = 2e6), bias = 8, quiet = TRUE)
  sites <- rbind(simulation$open_marked, simulation$bias_only)
  genes <- data.frame(chrom = "chr1", start = 1000, end = 9000, name = "Only", score = 0, strand = "+")
  result <- correct_bulk(simulation$cuttag, mark = "H3K27me3", openness = sites, annotation = genes, quiet = TRUE)
  expect_equal(result$summary$bias$share, nrow(simulation$bias) / nrow(simulation$cuttag), tolerance = 0.3)
  expect_equal(unique(paste(result$peaks$chrom, result$peaks$gene)), c("chr1 Only", "chr2 "))
  expect_equal(is.na(result$peaks$gene_distance), result$peaks$chrom == "chr2")
  expect_setequal(as.character(plot(result)$data$kind), c("Raw", "Corrected", "Bias removed", "Openness"))
  sheet <- data.frame(sample = "a", mark = "H3K27me3", reads = write_bed(simulation$cuttag))
  study <- suppressWarnings(
    run_study(sheet, tempfile(), openness = write_bed(sites), annotation = genes, k = 2, quiet = TRUE)
  )
  expect_equal(study$libraries$bias_share, result$summary$bias$share, tolerance = 1e-4)
  expect_error(correct_bulk(simulation$cuttag, mark = "H3K27me3"), "openness=", class = "tagclear_error")
})

test_that("an annotation alone corrects a repressive mark in the wide-bias scenario", {
  simulation <- simulate_bulk(genome = c(chr1 = 2e7), bias = 8, scenario = "wide-bias", quiet = TRUE)
  true_fraction <- nrow(simulation$bias) / nrow(simulation$cuttag)
  bias <- correct_bulk(simulation$cuttag, mark = "H3K27me3", annotation = simulation$genes, quiet = TRUE)$summary$bias
  expect_equal(bias$verdict, "biased")
  expect_lt(bias$low, true_fraction)
  expect_gt(bias$high, true_fraction)
})

test_that("a locus is plotted from a result or its directory, for every region format", {
  directory <- tempfile()
  result <- correct_bulk(
    bulk$cuttag, bulk$atac, "H3K27me3",
    model = "builtin", annotation = bulk$genes, out = directory, quiet = TRUE
  )
  get_corrected_values <- function(figure) subset(figure$data, kind == "Corrected")$value
  expected <- subset(result$bins, chrom == "chr1" & start >= 1e5 & end <= 2e5)$corrected
  plotted <- get_corrected_values(plot(result, "chr1-100001-200000"))
  expect_equal(plotted[plotted > 0], expected[expected > 0], tolerance = 1e-6)
  pdf_path <- tempfile(fileext = ".pdf")
  figure <- plot_locus(directory, "chr1:100,001-200,000", out = pdf_path)
  expect_equal(get_corrected_values(figure), plotted, tolerance = 1e-6)
  expect_true(file.exists(pdf_path))
  expect_match(ggplot2::ggplot_build(plot(result, "GENE3"))$plot$labels$title, "^gene3, chr1")
  expect_error(plot(result, "nowhere"), "neither a gene", class = "tagclear_error")
  expect_s3_class(plot(bias_qc(bulk$cuttag, bulk$atac, "H3K27me3", quiet = TRUE)), "ggplot")
  skip_if_not_installed("GenomicRanges")
  expect_equal(get_corrected_values(plot(result, GenomicRanges::GRanges("chr1:100001-200000:+"))), plotted)
})

test_that('correction = "score" multiplies the signal by the score', {
  bins <- correct_bulk(bulk$cuttag, bulk$atac, "H3K27me3", model = "builtin", correction = "score", quiet = TRUE)$bins
  expect_equal(bins$corrected, bins$cuttag * bins$score, tolerance = 1e-6)
})

test_that("a trained model has the same metrics in memory and from its file", {
  training <- train_model(bulk$cuttag, bulk$atac, "H3K27me3", bulk$marked, bulk$bias_only, quiet = TRUE)
  expect_gt(training$metrics$auroc, 0.9)
  model_path <- file.path(save_result(training, tempfile()), "model.json")
  compute_metrics <- function(model) {
    evaluate_model(bulk$cuttag, bulk$atac, model = model, opposing = bulk$atac, quiet = TRUE)$metrics
  }
  metrics <- compute_metrics(training$model)
  expect_equal(metrics, compute_metrics(model_path))
  expect_lt(metrics$opposing_mark[2], 0)
})

test_that("normalizations are compared, and matrix peaks are called", {
  groups <- c(type1_rep1 = "type1", type1_rep2 = "type1")
  comparison <- compare_normalizations(mark_matrices, methods = "tsnorm", groups = groups, quiet = TRUE)
  expect_equal(comparison$metrics$method, c("none", "tsnorm"))
  evaluation <- evaluate_normalization(mark_matrices, groups = groups, quiet = TRUE)
  expect_equal(evaluation$metrics$replicate_r2, comparison$metrics$replicate_r2[1])
  expect_equal(unname(colSums(call_matrix_peaks(mark_matrices[[1]], top = 7))), c(7, 7, 7))
})
