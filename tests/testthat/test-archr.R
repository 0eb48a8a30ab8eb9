skip_if_not_installed("ArchR")
suppressPackageStartupMessages(library(ArchR))
withr::local_dir(withr::local_tempdir(.local_envir = teardown_env()), .local_envir = teardown_env())
withr::local_options(
  ArchR.threads = 1, ArchR.verbose = FALSE, ArchR.locking = FALSE, ArchR.h5level = 0,
  ArchR.debugging = FALSE, ArchR.chrPrefix = TRUE, .local_envir = teardown_env()
)

suppress_conditions <- function(code) suppressWarnings(suppressMessages(code))

# getMarkerFeatures() matches cells with nabor, and tests them with presto.
skip_without_marker_packages <- function() lapply(c("nabor", "presto"), testthat::skip_if_not_installed)

utils::unzip(system.file("testdata", "PBSmall.zip", package = "ArchR"))
project <- suppress_conditions(loadArchRProject("PBSmall", showLogo = FALSE))
fragments_path <- system.file("testdata", "PBSmall.tsv.gz", package = "ArchR")
fragment_columns <- c("chrom", "start", "end", "barcode", "count")
fragments <- utils::read.delim(fragments_path, header = FALSE, col.names = fragment_columns)
# One library serves as both CUT&Tag and ATAC, so each assay gets a disjoint set of cells.
reordered <- project[rev(project$cellNames[1:100]), ]
atac_project <- project[setdiff(project$cellNames, reordered$cellNames), ]
atac_fragments <- fragments[fragments$barcode %in% sub(".*#", "", atac_project$cellNames), ]

# Returns the result of correct_cells(), with its warnings about the sparse coverage muffled.
correct_pbmc <- function(..., atac = atac_fragments, mark = "H3K27ac") {
  withCallingHandlers(
    correct_cells(..., atac = atac, mark = mark, model = "builtin", quiet = TRUE),
    tagclear_warning = function(condition) invokeRestart("muffleWarning")
  )
}

get_score_matrix <- function(project) SummarizedExperiment::assay(cell_scores(project))

corrected <- correct_pbmc(reordered, embedding = "IterativeLSI", regions = "variable", clusters = 3)

test_that("scores are matched to the cells of a reordered project by name", {
  lsi <- getReducedDims(project, "IterativeLSI", returnMatrix = FALSE, scaleDims = FALSE, corCutOff = 1)
  tiles <- with(as.data.frame(lsi$LSIFeatures), data.frame(seqnames, start, end = start + lsi$tileSize))
  expected <- correct_pbmc(fragments_path,
    cells = reordered$cellNames, embedding = lsi[[1]], regions = tiles, clusters = 3, blacklist = getBlacklist(project)
  )
  scores <- cell_scores(corrected)
  expect_equal(SummarizedExperiment::assay(scores), cell_scores(expected, reordered$cellNames))
  expect_equal(GenomicRanges::start(scores), expected$var$start + 1)
  expect_equal(getReducedDims(corrected, "tagclear"), expected$embedding[reordered$cellNames, ])
  saveRDS(corrected, "saved.rds")
  expect_equal(cell_scores(readRDS("saved.rds")), scores)
})

test_that("addUMAP and addClusters accept the embedding", {
  result <- suppress_conditions(addUMAP(corrected, "tagclear", name = "tagclear", nNeighbors = 10, verbose = FALSE))
  expect_setequal(rownames(getEmbedding(result, "tagclear")), reordered$cellNames)
  result <- withr::with_output_sink(nullfile(), {
    suppress_conditions(addClusters(result, "tagclear", name = "archr_cluster", verbose = FALSE))
  })
  expect_false(anyNA(result$archr_cluster))
})

test_that("a failed or rejected store_scores() leaves the Arrow files unchanged", {
  arrow_path <- getArrowFiles(project)
  original_checksum <- tools::md5sum(arrow_path)
  expect_error(store_scores(corrected, matrix = "TileMatrix", force = TRUE), "tagclear did not write")
  expect_error(store_scores(corrected, matrix = "Fragments", force = TRUE), "matrix must be")
  corrupted <- corrected
  corrupted@reducedDims$tagclear$result$var$chrom <- "no/such/group"
  expect_error(suppress_conditions(store_scores(corrupted)))
  expect_identical(tools::md5sum(arrow_path), original_checksum)
  expect_identical(list.files(dirname(arrow_path), all.files = TRUE, no.. = TRUE), basename(arrow_path))
})

test_that("getMatrixFromProject and getMarkerFeatures read the stored scores", {
  original_fragments <- suppress_conditions(getFragmentsFromProject(project))
  store_scores(corrected)
  expect_error(store_scores(corrected), "force = TRUE")
  store_scores(corrected, force = TRUE)
  stored <- suppress_conditions(getMatrixFromProject(corrected, "TagclearMatrix"))
  values <- as.matrix(SummarizedExperiment::assay(stored))
  rownames(values) <- SummarizedExperiment::rowData(stored)$name
  expected <- get_score_matrix(corrected)
  expect_equal(values[rownames(expected), colnames(expected)], expected)
  expect_identical(suppress_conditions(getFragmentsFromProject(project)), original_fragments)
  skip_without_marker_packages()
  markers <- suppress_conditions(
    getMarkerFeatures(corrected, "CellType", useMatrix = "TagclearMatrix", normBy = "none", k = 10)
  )
  expect_equal(nrow(markers), nrow(expected))
})

test_that("getMatrixFromProject and getMarkerFeatures read the stored counts", {
  store_counts(corrected)
  expect_error(store_scores(corrected, matrix = "TagclearCounts", force = TRUE), "tagclear did not write")
  stored <- suppress_conditions(getMatrixFromProject(corrected, "TagclearCounts"))
  row_indices <- match(rownames(cell_counts(corrected)), SummarizedExperiment::rowData(stored)$name)
  values <- SummarizedExperiment::assay(stored)[row_indices, corrected$cellNames]
  expect_equal(sum(abs(values - cell_counts(corrected))), 0)
  skip_without_marker_packages()
  markers <- suppress_conditions(getMarkerFeatures(corrected, "CellType", useMatrix = "TagclearCounts", k = 10))
  expect_equal(nrow(markers), nrow(values))
})

test_that("pseudo_bulk() returns a matrix for each group of a project", {
  matrices <- pseudo_bulk(list(ATAC = reordered), "CellType", getChromSizes(project), genome = "hg19", quiet = TRUE)
  expect_setequal(names(matrices), reordered$CellType)
})

test_that("a project passed as reads supplies only the reads of its cells", {
  score_with_atac <- function(atac) get_score_matrix(correct_pbmc(reordered, atac = atac, clusters = 3))
  expect_equal(score_with_atac(atac_project), score_with_atac(atac_fragments))
})

test_that("a project's blacklist is combined with the blacklist argument", {
  bins <- as_granges(corrected@reducedDims$tagclear$result$var)
  blacklisted <- reordered
  blacklisted@genomeAnnotation$blacklist <- bins[1:10]
  result <- correct_pbmc(blacklisted, regions = bins, blacklist = bins[21:25], clusters = 3)
  retained_bins <- SummarizedExperiment::rowRanges(cell_scores(result))
  expect_equal(as.character(unname(retained_bins)), as.character(bins[-c(1:10, 21:25)]))

  has_reads_by_chromosome <- function(x) {
    matrices <- suppressWarnings(pseudo_bulk(list(ATAC = x), "Sample", getChromSizes(x), genome = "hg19", quiet = TRUE))
    unname(matrices[[1]][, 1] > 0)
  }
  blacklisted@genomeAnnotation$blacklist <- getChromSizes(project)[1]
  expect_equal(has_reads_by_chromosome(blacklisted), c(FALSE, TRUE))
  blacklisted@genomeAnnotation$blacklist <- GenomicRanges::GRanges()
  expect_equal(has_reads_by_chromosome(blacklisted), c(TRUE, TRUE))
})

test_that("a project stores two marks, and a name conflict is detected before any file is read", {
  expect_message(two_marks <- correct_pbmc(corrected, mark = "H3K27me3", clusters = 3), "tagclear_H3K27me3")
  expect_equal(get_score_matrix(two_marks), get_score_matrix(corrected))
  expect_equal(two_marks@reducedDims$tagclear_H3K27me3$result$summary$model$mark, "H3K27me3")
  expect_error(correct_pbmc(project, atac = "absent.bed", name = "IterativeLSI"), "already uses the name IterativeLSI")
})
