chr1_region <- data.frame(chrom = "chr1", start = 0, end = 4e6)
reads <- data.frame(chrom = "chr1", start = 1:1000 * 1000, end = 1:1000 * 1000 + rep(c(100, 400), 500))

# Returns the number of `reads` on chr1 that pass the filters in `...`.
count_reads <- function(reads, ...) {
  count_regions(list(a = reads), chr1_region, measure = "count", ..., quiet = TRUE)[[1]]
}

test_that("fragments are filtered by length", {
  expect_equal(count_reads(reads), 1000)
  expect_equal(count_reads(reads, min_length = 101), 500)
  expect_equal(count_reads(reads, max_length = 100), 500)
})

test_that("the columns of reads are matched by name", {
  converters <- list(identity)
  if (requireNamespace("GenomicRanges", quietly = TRUE)) {
    converters <- c(converters, as_granges, function(x) as.data.frame(as_granges(x)))
  }
  for (convert_reads in converters) {
    with_mapq <- data.frame(reads, mapq = rep(c(5, 60), c(10, 990)), strand = "+")
    expect_equal(count_reads(convert_reads(with_mapq)), 990)
    with_count <- data.frame(reads, name = paste0("read", 1:1000), count = rep(c(1, 40), c(990, 10)), strand = "+")
    expect_equal(count_reads(convert_reads(with_count)), 1000)
    for (column_name in c("barcode", "cell", "RG")) {
      with_barcode <- rbind(reads, reads)
      with_barcode[[column_name]] <- paste0("c", 1:2000) # equal coordinates in two cells are not duplicates
      expect_equal(count_reads(convert_reads(with_barcode)), 2000)
    }
  }
})

test_that("a GRanges with only a score column is read as a track", {
  skip_if_not_installed("GenomicRanges")
  track <- as_granges(data.frame(chrom = "chr1", start = c(0, 2e6), end = c(2e6, 4e6), score = c(0.5, 1.5)))
  expect_equal(count_regions(list(a = track), chr1_region, quiet = TRUE)[[1]], 1)
})

test_that("named inputs are pooled if the argument does not use names", {
  reads_by_chromosome <- split(bulk$cuttag, bulk$cuttag$chrom)
  call_test_peaks <- function(...) call_peaks(..., genome = chrom_sizes, quiet = TRUE)$peaks
  expected <- call_test_peaks(bulk$cuttag)
  expect_equal(call_test_peaks(reads_by_chromosome), expected)
  expect_equal(call_test_peaks(vapply(reads_by_chromosome, write_bed, character(1))), expected)
  blacklists <- list(one = data.frame(chrom = "chr1", start = 0, end = 10900), two = reads[991:1000, ])
  expect_equal(count_reads(reads, blacklist = blacklists), 980)

  skip_if_not_installed("GenomicRanges")
  as_granges_list <- function(frames) GenomicRanges::GRangesList(lapply(frames, as_granges))
  expect_equal(suppressWarnings(call_test_peaks(as_granges_list(reads_by_chromosome))), expected)
  expect_equal(count_reads(reads, blacklist = as_granges_list(blacklists)), 980)
  named_inputs <- as_granges_list(split(reads, rep(c("x", "y"), c(300, 700))))
  counts <- count_regions(named_inputs, as_granges_list(split(chr1_region, 1)), measure = "count", quiet = TRUE)
  expect_equal(counts[1, ], c(x = 300, y = 700))
})

test_that("exons grouped by gene are converted to genes with names and strands", {
  skip_if_not_installed("GenomicRanges")
  exons <- GenomicRanges::GRanges(c("chr1:101-200:-", "chr1:401-500:-", "chr1:901-950:*"))
  genes <- convert_granges_to_frame(GenomicRanges::split(exons, c("a", "a", "b")), "annotation")
  expect_equal(genes[c("start", "end", "name")], data.frame(start = c(100, 900), end = c(500, 950), name = c("a", "b")))
  expect_equal(as.character(genes$strand), c("-", "."))
})

test_that("single-cell scores equal those computed in Python", {
  result <- correct_test_cells(cells$fragments, cells$atac, regions = windows, min_fragments = 1)
  handle <- attr(result, "handle")
  selected_cells <- barcodes[c(7, 2, 50)]
  expected <- t(reticulate::py_to_r(handle$scores(as.list(selected_cells))))
  expect_gt(stats::sd(expected), 0.01)
  expect_equal(cell_scores(result, selected_cells), expected, ignore_attr = TRUE, tolerance = 1e-6)
  single_cell_scores <- cell_scores(result, selected_cells[2], threads = 2)
  expect_equal(single_cell_scores[, 1], expected[, 2], ignore_attr = TRUE, tolerance = 1e-6)
  expected_for_all_cells <- t(reticulate::py_to_r(handle$scores()))
  expect_equal(cell_scores(result), expected_for_all_cells, ignore_attr = TRUE, tolerance = 1e-6)
})
