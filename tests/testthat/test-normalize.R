expected <- normalize_marks(mark_matrices, k = 4, quiet = TRUE)

test_that("matrices, data frames and files yield the same numbers, in the form of the input", {
  expect_identical(dimnames(expected$type2_rep1), dimnames(mark_matrices$type2_rep1))
  frames <- lapply(mark_matrices, function(x) data.frame(id = rownames(x), x, row.names = NULL))
  normalized_frame <- normalize_marks(frames, k = 4, quiet = TRUE)$type2_rep1
  expect_identical(normalized_frame$id, rownames(mark_matrices$type2_rep1))
  expect_equal(as.matrix(normalized_frame[-1]), expected$type2_rep1, ignore_attr = TRUE)

  input_paths <- vapply(mark_matrices, function(x) {
    path <- tempfile()
    utils::write.table(x, path)
    path
  }, character(1))
  expect_equal(normalize_marks(input_paths, k = 4, quiet = TRUE)$type2_rep1, expected$type2_rep1)
  output_paths <- normalize_marks(input_paths, k = 4, quiet = TRUE, out = tempfile())
  saved_matrix <- as.matrix(utils::read.delim(output_paths[["type2_rep1"]], row.names = 1))
  expect_equal(saved_matrix, expected$type2_rep1, tolerance = 1e-5)
})

test_that("a fitted reference can be reused and saved", {
  reference <- fit_reference(mark_matrices, k = 4, quiet = TRUE)
  expect_equal(normalize_marks(mark_matrices$type2_rep1, reference, quiet = TRUE), expected$type2_rep1)
  path <- save_result(reference, tempfile())
  expect_equal(normalize_marks(mark_matrices$type2_rep1, path, quiet = TRUE), expected$type2_rep1)
})

test_that("the ratio between conditions is preserved, and is proportional to scale_factors", {
  compute_ratios <- function(...) {
    result <- normalize_marks(mark_matrices, groups = c("a", "a", "b"), k = 4, quiet = TRUE, ...)
    colMeans(result$type2_rep1) / colMeans(result$type1_rep1)
  }
  unit_factors <- c(type1_rep1 = 1, type1_rep2 = 1, type2_rep1 = 1)
  unit_ratios <- compute_ratios(scale_factors = unit_factors)
  expect_equal(compute_ratios(scale_factors = unit_factors * c(1, 1, 4)), 4 * unit_ratios)
  atac_factors <- list(type1_rep1 = c(ATAC = 1), type1_rep2 = c(ATAC = 1), type2_rep1 = c(ATAC = 1))
  expect_equal(compute_ratios(scale_factors = atac_factors), replace(compute_ratios(), 1, unit_ratios[1]))
  expect_equal(unname(compute_ratios(single_reference = TRUE)), rep(1, 3), tolerance = 0.05)
})

test_that("results are in the input's units, except with the paper's protocol", {
  scaled_up <- lapply(mark_matrices, `*`, 1e4)
  expect_equal(normalize_marks(scaled_up, k = 4, quiet = TRUE)$type2_rep1, 1e4 * expected$type2_rep1)
  scaled_down <- lapply(mark_matrices, `/`, 1e4)
  paper_result <- normalize_marks(scaled_down, k = 4, quiet = TRUE, protocol = "paper")
  expect_equal(mean(paper_result$type2_rep1), 1, tolerance = 0.01)
})

test_that("cut_tree() finds as many clusters as cutreeDynamic() with the full distance matrix", {
  points <- log2(mark_matrices$type1_rep1 + 1)
  distances <- stats::dist(points)
  tree <- stats::hclust(distances)
  labels <- dynamicTreeCut::cutreeDynamic(tree,
    minClusterSize = 12, distM = as.matrix(distances), deepSplit = 2, verbose = 0, method = "hybrid"
  )
  expect_equal(cut_tree(tree$merge, tree$height, points, 12), max(labels))
  expect_equal(fit_reference(mark_matrices$type1_rep1, prepare = FALSE, quiet = TRUE)$k, max(labels))
})

test_that("the error for NA names the sample, row and mark", {
  mark_matrices$type1_rep2[7, 2] <- NA
  expect_error(normalize_marks(mark_matrices, quiet = TRUE), "type1_rep2, row 7: H3K27ac")
})

test_that("the assay normalized is added to a SummarizedExperiment of libraries", {
  skip_if_not_installed("SummarizedExperiment")
  column_order <- c(1, 4, 7, 2, 5, 8, 9, 6, 3)
  values <- do.call(cbind, mark_matrices)[, column_order]
  column_data <- data.frame(sample = rep(names(mark_matrices), each = 3)[column_order], mark = colnames(values))
  colnames(values) <- NULL
  experiment <- SummarizedExperiment::SummarizedExperiment(values, colData = column_data)
  actual <- SummarizedExperiment::assay(normalize_marks(experiment, k = 4, quiet = TRUE), "normalized")
  expect_equal(actual, do.call(cbind, expected)[, column_order], ignore_attr = TRUE)
})

test_that("GRanges are 1-based as inputs and as outputs", {
  skip_if_not_installed("GenomicRanges")
  expect_equal(as.character(as_granges(data.frame(chrom = "chr1", start = 0, end = 200))), "chr1:1-200")
  correct_bins <- function(cuttag, atac) correct_bulk(cuttag, atac, "H3K27me3", model = "builtin", quiet = TRUE)$bins
  expect_identical(correct_bins(as_granges(bulk$cuttag), as_granges(bulk$atac)), correct_bins(bulk$cuttag, bulk$atac))
  counts <- count_regions(list(a = bulk$atac), GenomicRanges::GRanges("chr1:101-5000"), quiet = TRUE)
  expect_equal(rownames(counts), "chr1:100-5000")
  expect_equal(as.character(as_granges(counts)), "chr1:101-5000")
})

test_that("the assay of a SummarizedExperiment defaults to counts, and can be named", {
  skip_if_not_installed("SummarizedExperiment")
  make_experiment <- function(...) SummarizedExperiment::SummarizedExperiment(list(...))
  normalize_experiment <- function(x, ...) {
    SummarizedExperiment::assay(normalize_marks(x, k = 4, quiet = TRUE, ...), "normalized")
  }
  values <- mark_matrices$type2_rep1
  three_assays <- make_experiment(logcounts = log1p(values), counts = values, cpm = 2 * values)
  reference <- fit_reference(mark_matrices, k = 4, quiet = TRUE)
  expect_equal(normalize_experiment(three_assays, reference), expected$type2_rep1)
  two_assays <- make_experiment(counts = values, cpm = mark_matrices$type1_rep1)
  expect_equal(normalize_experiment(two_assays, reference, assay = "cpm"), expected$type1_rep1)
  expect_equal(
    normalize_experiment(make_experiment(values), three_assays),
    normalize_marks(values, values, k = 4, quiet = TRUE)
  )
  expect_equal(call_matrix_peaks(three_assays, quiet = TRUE), call_matrix_peaks(values, quiet = TRUE))
  for (ambiguous in list(make_experiment(logcounts = values), make_experiment(cpm = values, tpm = values))) {
    expect_error(fit_reference(ambiguous), "name an assay .* has (logcounts|cpm, tpm)", class = "tagclear_error")
  }
  expect_error(normalize_experiment(three_assays, assay = "raw"), "has logcounts, counts, cpm")
})

test_that("a GRanges retains its ranges and annotation", {
  skip_if_not_installed("GenomicRanges")
  ranges <- lapply(mark_matrices, function(x) {
    as_granges(data.frame(parse_regions(rownames(x)), strand = "+", gene = "a", x))
  })
  result <- as.data.frame(normalize_marks(GenomicRanges::GRangesList(ranges), k = 4, quiet = TRUE)$type2_rep1)
  expect_equal(as.matrix(result[colnames(mark_matrices[[1]])]), expected$type2_rep1, ignore_attr = TRUE)
  expect_equal(result[1:6], as.data.frame(ranges$type2_rep1)[1:6])
})

test_that("only the columns of the normalized marks are replaced", {
  normalized <- list(cbind(b = c(8, 9)))
  input_frame <- data.frame(seqnames = "chr1", start = 1:2, end = 3:4, width = 3L, strand = "*", a = 1, b = 2)
  expect_identical(insert_normalized_values(input_frame, normalized, NULL), transform(input_frame, b = c(8, 9)))
  input_matrix <- cbind(width = c(3, 3), b = 2)
  expect_equal(insert_normalized_values(input_matrix, normalized, NULL), cbind(width = 3, b = c(8, 9)))
})
