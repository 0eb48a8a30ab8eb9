skip_if_not_installed("Seurat")

# Returns `object`, corrected with explicit fragments. `rename_chromosomes` is applied to each input table.
correct_plain_object <- function(object, mark = "H3K27me3", ..., rename_chromosomes = identity) {
  correct_cells(object, rename_chromosomes(cells$atac), mark,
    fragments = rename_chromosomes(cells$fragments), regions = rename_chromosomes(windows),
    model = "builtin", clusters = 3, quiet = TRUE, ...
  )
}

# Returns `frame` with chromosome names that contain underscores, which Seurat does not allow in feature names.
use_refseq_first <- function(frame) transform(frame, chrom = ifelse(chrom == "chr1", "NC_052532.1", "scaffold_2"))
use_scaffold_first <- function(frame) transform(frame, chrom = ifelse(chrom == "chr1", "scaffold_1", "NC_052532.1"))

test_that("a Seurat object without Signac is corrected with fragments=, and supports RunUMAP", {
  cell_names <- rev(barcodes)
  object <- Seurat::CreateSeuratObject(Seurat::as.sparse(window_counts[, cell_names]))
  expect_error(correct_test_cells(object, atac = cells$atac), "pass fragments=")
  object <- correct_test_cells(object,
    atac = cells$atac, fragments = write_bed(cells$fragments), regions = windows, scores = TRUE
  )
  expected <- correct_test_cells(cells$fragments, cells$atac, regions = windows, min_fragments = 1)
  expect_equal(as.matrix(object[["tagclearScores"]]@data), cell_scores(expected, cell_names))
  expect_equal(Seurat::Embeddings(object, "tagclear"), expected$embedding[cell_names, ])
  expect_equal(unname(object$tagclear_cluster), expected$obs[cell_names, "cluster"])
  expect_true(methods::validObject(object))
  object <- suppressWarnings(Seurat::RunUMAP(object, reduction = "tagclear", dims = 1:5, verbose = FALSE))
  expect_equal(dim(Seurat::Embeddings(object, "umap")), c(90, 2))
  expect_equal(ncol(subset(object, cells = barcodes[1:9])[["tagclearScores"]]), 9)
  Seurat::DefaultAssay(object) <- "tagclearScores"
  expect_equal(Seurat::FetchData(object, "chr1-1-200")[[1]], unname(cell_scores(expected, cell_names)[1, ]))
})

test_that("equal barcodes of two samples stay distinct after merge, subset and RenameCells", {
  skip_if_not_installed("Signac")
  samples <- split(cells$fragments, seq_len(nrow(cells$fragments)) %% 2)
  names(samples) <- c("a", "b")
  merged <- merge(make_signac_object(samples$a), make_signac_object(samples$b), add.cell.ids = c("a", "b"))
  merged <- subset(merged, cells = colnames(merged)[c(1:40, 91:150)])
  original_names <- colnames(merged)
  merged <- Seurat::RenameCells(merged, new.names = paste0("cell", seq_along(original_names)))
  result <- correct_test_cells(merged, atac = cells$atac, regions = windows)
  expected <- correct_test_cells(samples, cells$atac, regions = windows, cells = original_names)
  expect_equal(cell_scores(result), cell_scores(expected, original_names), ignore_attr = TRUE)

  single_sample <- subset(merged, cells = paste0("cell", 41:100))
  expect_equal(ncol(correct_test_cells(single_sample, atac = cells$atac, regions = windows)[["tagclearCounts"]]), 60)
})

test_that("an object from version 0.1.0, with only the assay of scores, can be read and corrected again", {
  object <- correct_test_cells(make_seurat_object(),
    atac = cells$atac, fragments = cells$fragments, regions = windows, scores = TRUE
  )
  expected <- cell_scores(object)
  object$tagclear_id <- NULL
  object@misc$tagclear <- NULL
  object@assays$tagclearCounts <- NULL
  expect_equal(cell_scores(object), expected)
  rerun <- correct_test_cells(object, atac = cells$atac, fragments = cells$fragments, regions = windows)
  expect_setequal(names(rerun@assays), c("RNA", "tagclearCounts"))
  expect_equal(unname(cell_scores(Seurat::RenameCells(rerun, add.cell.id = "x"))), unname(expected))
})

test_that("a Signac object supplies its embedding, variable regions and ATAC assay", {
  skip_if_not_installed("Signac")
  object <- make_signac_object(cells$fragments, ATAC = data.frame(cells$atac, barcode = barcodes[1], count = 1))
  Seurat::VariableFeatures(object) <- rownames(object)[c(9, 3)]
  embedding <- withr::with_seed(1, matrix(stats::rnorm(180), 90, dimnames = list(barcodes, c("LSI_1", "LSI_2"))))
  object[["lsi"]] <- Seurat::CreateDimReducObject(embedding, key = "LSI_", assay = "H3K27me3")
  result <- correct_test_cells(object, atac = "ATAC", embedding = "lsi", regions = "variable")
  expected <- correct_test_cells(cells$fragments, cells$atac,
    embedding = embedding, regions = windows[c(3, 9), ], min_fragments = 1
  )
  expect_equal(cell_scores(result), cell_scores(expected, barcodes))
})

test_that("the pseudo-bulks of Signac objects are counted and normalized", {
  skip_if_not_installed("Signac")
  h3k27ac_cells <- simulate_cells("H3K27ac", 90, 3, 400, genome = chrom_sizes, quiet = TRUE)
  objects <- list(
    H3K27me3 = make_signac_object(cells$fragments),
    H3K27ac = make_signac_object(h3k27ac_cells$fragments, assay = "peaks")
  )
  for (mark in names(objects)) objects[[mark]]$group <- rep(c("x", "y"), 45)
  matrices <- pseudo_bulk(objects, "group", bin_size = 2e4, genome = chrom_sizes, quiet = TRUE)
  group_y_fragments <- cells$fragments[cells$fragments$barcode %in% barcodes[c(FALSE, TRUE)], ]
  expected <- count_regions(list(a = group_y_fragments), bin_size = 2e4, genome = chrom_sizes, quiet = TRUE)
  expect_equal(matrices$y[, "H3K27me3"], expected[, 1])
  normalized <- normalize_marks(objects, group_by = "group", bin_size = 2e4, genome = chrom_sizes, k = 2, quiet = TRUE)
  expect_equal(normalized$y, normalize_marks(matrices, k = 2, quiet = TRUE)$y)
})

test_that("pseudo-bulks are corrected with the object's ATAC assay", {
  skip_if_not_installed("Signac")
  object <- make_signac_object(cells$fragments, ATAC = data.frame(cells$atac, barcode = barcodes[1], count = 1))
  object$all <- "all"
  matrices <- pseudo_bulk(object, "all",
    bin_size = 200, genome = chrom_sizes, atac = "ATAC", model = "builtin", quiet = TRUE
  )
  # A group uses the pooled ATAC as a proxy for its accessibility, which is openness= in a bulk correction.
  bins <- correct_bulk(
    cells$fragments,
    mark = "H3K27me3", genome = chrom_sizes, model = "builtin", openness = cells$atac, quiet = TRUE
  )$bins
  expect_equal(colnames(matrices$all), "H3K27me3")
  region_ids <- sprintf("%s:%d-%d", bins$chrom, bins$start, bins$end)
  expect_equal(unname(matrices$all[region_ids, ]), bins$corrected, tolerance = 0.02)
  expect_lt(sum(matrices$all), 0.8 * sum(bins$cuttag))
  expect_error(correct_test_cells(object, atac = "atac"), "nor one of the object's assays .H3K27me3, ATAC")
  expect_error(normalize_marks(list(H3K27me3 = object)), "requires group_by=")
})

test_that("a second mark is stored separately, and a rerun replaces only the same mark", {
  one_mark <- correct_plain_object(make_seurat_object())
  expect_message(two_marks <- correct_plain_object(one_mark, "H3K27ac"), 'named "tagclear_H3K27ac"')
  expect_identical(cell_scores(two_marks), cell_scores(one_mark))
  h3k27ac_scores <- cell_scores(correct_plain_object(make_seurat_object(), "H3K27ac"))
  expect_identical(cell_scores(two_marks, name = "tagclear_H3K27ac"), h3k27ac_scores)

  rerun <- suppressMessages(correct_plain_object(two_marks, neighbors = 2))
  rerun <- suppressMessages(correct_plain_object(rerun, "H3K27ac"))
  expect_identical(names(rerun), names(two_marks))
  expect_false(identical(cell_scores(rerun), cell_scores(two_marks)))
  overwritten <- correct_plain_object(one_mark, "H3K27ac", name = "tagclear", force = TRUE)
  expect_identical(cell_scores(overwritten), h3k27ac_scores)
})

test_that("a correction that cannot be stored is rejected before any file is read", {
  object <- correct_plain_object(make_seurat_object())
  object$custom_cluster <- 1
  expect_rejection <- function(pattern, ...) {
    expect_error(correct_cells(object, "absent.bed", "H3K27ac", fragments = "absent.tsv", ...), pattern)
  }
  expect_rejection("another correction named tagclear", name = "tagclear")
  expect_rejection("already uses the name RNA", name = "RNA", force = TRUE)
  expect_rejection("already uses the name custom_cluster", name = "custom")
  expect_rejection("already uses the name tagclear_", name = "tag.clear")
  expect_rejection("name= must be", name = "")
  expect_rejection("requires out=", cluster_tracks = TRUE)
  expect_error(correct_plain_object(object, c("H3K27ac", "H3K9me3")), "mark= must be one name; got .*H3K9me3")
})

test_that("a correction whose summary merge() dropped is replaced only with force = TRUE", {
  object <- correct_plain_object(make_seurat_object())
  expected <- cell_scores(object)
  object@misc <- list()
  expect_error(cell_scores(object), "correct after merging", class = "tagclear_error")
  expect_error(correct_plain_object(object), "force = TRUE", class = "tagclear_error")
  expect_equal(cell_scores(correct_plain_object(object, force = TRUE)), expected)
})

test_that("chromosome names with underscores are returned unchanged", {
  scaffold_object <- correct_plain_object(make_seurat_object(), rename_chromosomes = use_scaffold_first)
  expect_match(rownames(cell_scores(scaffold_object)), "^scaffold_1-")
  object <- correct_plain_object(make_seurat_object(), rename_chromosomes = use_refseq_first, scores = TRUE)
  expect_equal(rownames(cell_scores(subset(object, cells = barcodes[1:5])))[1], "NC_052532.1-1-200")
  skip_if_not_installed("GenomicRanges")
  expect_equal(as.character(as_granges(cell_scores(object)))[1], "NC_052532.1:1-200")
  expect_equal(as.character(as_granges(object[["tagclearScores"]]@data))[1], "NC_052532.1:1-200")
})

test_that("scores are unchanged after Seurat 5's split()", {
  skip_if_not_installed("SeuratObject", "5.0.0")
  object <- correct_plain_object(make_seurat_object(), rename_chromosomes = use_refseq_first, scores = TRUE)
  expected <- cell_scores(object)
  object$batch <- rep(c("b", "a"), 45)
  suppressWarnings(object[["tagclearScores"]] <- split(object[["tagclearScores"]], object$batch))
  expect_length(SeuratObject::Layers(object[["tagclearScores"]], "data"), 2)
  expect_equal(cell_scores(object), expected)
  expect_equal(cell_scores(object, barcodes[c(8, 3)]), expected[, c(8, 3)])
  expect_equal(cell_scores(subset(object, cells = barcodes[1:9])), expected[, 1:9])
  expect_error(cell_scores(object, "absent"), "no scores for the cell absent", class = "tagclear_error")
  expect_message(correct_plain_object(object, "H3K27ac"), "tagclear_H3K27ac")
})
