skip_if_not_installed("Signac")

cell_types <- stats::setNames(cells$labels$cell_type, barcodes)
h3k27ac_fragments <- simulate_cells("H3K27ac", 90, 3, 400, genome = chrom_sizes, quiet = TRUE)$fragments
h3k27ac_fragments$barcode <- barcodes[as.integer(factor(h3k27ac_fragments$barcode))]

# Each cell type has a different third of the ATAC fragments, so that a type's reads differ from the file's.
atac_fragments <- data.frame(cells$atac, barcode = "", count = 1)
fragment_types <- paste0("type", atac_fragments$start %/% 1000 %% 3 + 1)
for (type in unique(cell_types)) {
  is_of_type <- fragment_types == type
  atac_fragments$barcode[is_of_type] <- rep_len(barcodes[cell_types == type], sum(is_of_type))
}
atac_by_type <- split(atac_fragments, fragment_types)

object <- make_signac_object(cells$fragments, H3K27ac = h3k27ac_fragments, ATAC = atac_fragments)
object$type <- cell_types
atac_object <- make_signac_object(atac_fragments, assay = "peaks")
atac_object$type <- cell_types

# Returns the scores in `windows` of `x`, a Seurat object or fragments, with the cells in the order of `barcodes`.
score_cells <- function(x, ..., mark = "H3K27me3") {
  result <- correct_cells(x, ...,
    mark = mark, model = "builtin", genome = chrom_sizes, regions = windows, clusters = 3, min_fragments = 1,
    quiet = TRUE
  )
  if (inherits(x, "Seurat")) cell_scores(result) else cell_scores(result, barcodes)
}

test_that("an object passed as atac supplies only the reads of its cells", {
  scores_by_type <- score_cells(object, Seurat::SplitObject(atac_object, "type"), groups = "type")
  expect_equal(scores_by_type, score_cells(cells$fragments, atac_by_type, groups = cell_types))
  expect_gt(max(abs(scores_by_type - score_cells(object, atac_object))), 0.1)

  type2_object <- subset(atac_object, cells = barcodes[cell_types == "type2"])
  renamed <- Seurat::RenameCells(type2_object, add.cell.id = "x")
  expected <- score_cells(cells$fragments, atac_by_type$type2)
  equivalent_inputs <- list(
    renamed, type2_object[["peaks"]], Signac::Fragments(renamed), Seurat::SplitObject(object, "type")$type2
  )
  for (atac in equivalent_inputs) {
    expect_equal(score_cells(object, atac), expected)
  }
})

test_that("bulk functions and pseudo_bulk() read only an object's cells and the matching assay", {
  type1_barcodes <- barcodes[cell_types == "type1"]
  type1_object <- subset(object, cells = type1_barcodes)
  correct_bins <- function(...) correct_bulk(..., "H3K27ac", chrom_sizes, "builtin", peaks = FALSE, quiet = TRUE)$bins
  expected <- correct_bins(h3k27ac_fragments[h3k27ac_fragments$barcode %in% type1_barcodes, ], atac_by_type$type1)
  expect_equal(correct_bins(type1_object, "ATAC"), expected)
  expect_equal(correct_bins(type1_object, type1_object), expected)

  count_windows <- function(...) count_regions(list(...), windows, genome = chrom_sizes, quiet = TRUE)
  expect_equal(
    count_windows(H3K27ac = object, ATAC = type1_object),
    count_windows(H3K27ac = h3k27ac_fragments, ATAC = atac_by_type$type1)
  )
  expect_equal(count_windows(K27ac_rep1 = object), count_windows(K27ac_rep1 = h3k27ac_fragments))
  expect_error(count_windows(a = object), "which assay contains a among", class = "tagclear_error")

  pool_by_type <- function(...) pseudo_bulk(..., "type", windows, genome = chrom_sizes, model = "builtin", quiet = TRUE)
  expect_equal(
    pool_by_type(list(H3K27ac = object), atac = type1_object),
    pool_by_type(list(H3K27ac = object), atac = atac_by_type$type1)
  )
  expect_equal(
    pool_by_type(list(H3K27me3 = object, H3K27ac = object), atac = "ATAC"),
    pool_by_type(object, atac = "ATAC")
  )
  expect_error(count_regions(list(a = object), windows, groups = cell_types), "use pseudo_bulk")
})

test_that("the mark selects the assay", {
  expected <- score_cells(h3k27ac_fragments, atac_fragments, mark = "H3K27ac")
  expect_equal(score_cells(object, "ATAC", mark = "H3K27ac"), expected)
  by_model <- correct_cells(object, "ATAC",
    model = load_model("builtin", "H3K27ac"), genome = chrom_sizes, regions = windows, clusters = 3, quiet = TRUE
  )
  expect_equal(cell_scores(by_model), expected)
  expect_equal(Seurat::DefaultAssay(by_model[["tagclear"]]), "H3K27ac")
  partially_named <- make_signac_object(cells$fragments, K27ac_bins = h3k27ac_fragments)
  expect_equal(score_cells(partially_named, atac_fragments, mark = "h3k27ac"), expected)
  expect_error(score_cells(object, "ATAC", mark = "H3K9me3"), "which assay contains H3K9me3", class = "tagclear_error")
  misnamed <- make_signac_object(h3k27ac_fragments)
  expect_warning(score_cells(misnamed, atac_fragments, mark = "H3K27ac"), "H3K27me3, is used as H3K27ac")

  Seurat::VariableFeatures(object[["H3K27me3"]]) <- rownames(window_counts)[1:5]
  Seurat::VariableFeatures(object[["H3K27ac"]]) <- rownames(window_counts)[6:10]
  variable_result <- correct_cells(object, "ATAC", "H3K27ac",
    model = "builtin", genome = chrom_sizes, regions = "variable", clusters = 3, quiet = TRUE
  )
  expect_equal(rownames(cell_scores(variable_result)), rownames(expected)[51:100])
})

test_that("a merged object's sample names are inferred from its cells", {
  samples <- split(cells$fragments, seq_len(nrow(cells$fragments)) %% 2)
  get_sample_names <- function(merged, atac) {
    out <- tempfile()
    correct_test_cells(merged, atac = atac, regions = windows, out = out)
    obs <- utils::read.delim(file.path(out, "cells.tsv"), row.names = 1)[colnames(merged), ]
    if (!is.null(obs$atac)) expect_equal(obs$atac, obs$sample)
    obs$sample[c(1, 180)]
  }
  merged <- merge(
    make_signac_object(samples[[1]], project = "wt"), make_signac_object(samples[[2]], project = "ko"),
    add.cell.ids = c("x", "y")
  )
  expect_equal(get_sample_names(merged, atac_fragments), c("wt", "ko"))
  for (sample_names in list(c("wt", "ko"), c("x", "y"), c("file1", "file2"))) {
    atac_by_sample <- stats::setNames(list(atac_fragments, atac_fragments), rev(sample_names))
    expect_equal(get_sample_names(merged, atac_by_sample), sample_names)
  }
  merged$orig.ident <- "one"
  expect_equal(get_sample_names(merged, atac_fragments), c("x", "y"))
})

test_that("one ATAC object with a group column is equivalent to a list of ATAC by group", {
  expected <- score_cells(cells$fragments, atac_by_type, groups = cell_types)
  expect_equal(score_cells(object, atac_object, groups = "type"), expected, tolerance = 1e-3)
  expect_equal(score_cells(object, "ATAC", groups = "type"), expected, tolerance = 1e-3)
  pool_by_type <- function(...) {
    suppressWarnings(pseudo_bulk(list(H3K27me3 = object), "type", windows, genome = chrom_sizes, quiet = TRUE, ...))
  }
  expect_equal(pool_by_type(atac = atac_object, atac_groups = "type"), pool_by_type(atac = atac_by_type))
})

test_that("the corrected assay works with Seurat's and Signac's defaults", {
  corrected <- suppressWarnings(
    correct_test_cells(object, atac = cells$atac, annotation = cells$genes, group_by = "type", out = tempfile())
  )
  assay <- corrected[["tagclearCounts"]]
  expect_s4_class(assay, "ChromatinAssay")
  expect_identical(Signac::Fragments(assay), Signac::Fragments(object[["H3K27me3"]]))
  expect_equal(as.character(Signac::granges(assay)[2]), "chr1:5001-10000")
  expect_equal(assay@data, Seurat::NormalizeData(assay, verbose = FALSE)@data)
  expect_setequal(rownames(corrected[["tagclearGenes"]]), cells$genes$name)
  expect_lt(sum(assay@counts), 0.8 * nrow(cells$fragments))

  Seurat::DefaultAssay(corrected) <- "tagclearCounts"
  markers <- Seurat::FindMarkers(corrected, "type1", "type2", group.by = "type", verbose = FALSE)
  top_marker_counts <- assay@counts[rownames(markers)[1], ]
  mean_difference <- mean(top_marker_counts[cell_types == "type1"]) - mean(top_marker_counts[cell_types == "type2"])
  expect_equal(sign(markers$avg_log2FC[1]), sign(mean_difference))
  sums <- suppressMessages(Seurat::AggregateExpression(corrected, "tagclearCounts", group.by = "type"))[[1]]
  expect_gt(cor(sums[, "type1"], Matrix::rowSums(assay@counts[, cell_types == "type1"])), 0.9)

  first_subset <- subset(corrected, cells = barcodes[1:40])
  second_subset <- subset(corrected, cells = barcodes[41:90])
  expect_equal(cell_scores(second_subset), cell_scores(corrected)[, 41:90])
  merged <- suppressWarnings(merge(first_subset, list(second_subset)))
  expect_equal(cell_counts(merged)[, barcodes], assay@counts)

  expect_setequal(group_peaks(corrected)$group, cell_types)
  expect_equal(basename(group_tracks(corrected)$type1), "group_type1.bw")
  skip_if_not_installed("rtracklayer")
  figure <- Signac::CoveragePlot(corrected, "chr1-1-200000", group.by = "type", bigwig = group_tracks(corrected))
  expect_s3_class(figure, "ggplot")
})

test_that("two marks of an object are corrected in one call, without ATAC", {
  result <- suppressWarnings(correct_cells(object, mark = c("H3K27me3", "H3K27ac"), genome = chrom_sizes, quiet = TRUE))
  expect_true(all(c("tagclearCounts", "tagclearCounts_H3K27ac") %in% names(result@assays)))
  expect_equal(sum(cell_counts(result, mark = "H3K27ac")), nrow(unique(h3k27ac_fragments)))
  expect_identical(Signac::Fragments(result[["tagclearCounts_H3K27ac"]]), Signac::Fragments(object[["H3K27ac"]]))
  expect_named(group_peaks(result, bivalent = TRUE), c("chrom", "start", "end", "group"))
  expect_error(cell_scores(result), "require atac=", class = "tagclear_error")
  rerun <- suppressMessages(correct_test_cells(result, atac = cells$atac))
  expect_identical(cell_counts(rerun, mark = "H3K27ac"), cell_counts(result, mark = "H3K27ac"))
  expect_error(plot_locus(result, "chr1:1-9000"), "out= directory", class = "tagclear_error")
})

test_that("assay= is required if no assay name identifies a mark, and each mark has separate tracks", {
  generic_object <- make_signac_object(cells$fragments, assay = "peaks", bins = h3k27ac_fragments)
  correct_two_marks <- function(...) {
    suppressWarnings(
      correct_cells(generic_object, mark = c("H3K27ac", "H3K27me3"), genome = chrom_sizes, quiet = TRUE, ...)
    )
  }
  expect_error(
    correct_two_marks(), "cannot determine which assay contains H3K27ac and which H3K27me3",
    class = "tagclear_error"
  )
  result <- correct_two_marks(assay = c("bins", "peaks"), cluster_tracks = TRUE, out = tempfile())
  expect_equal(sum(cell_counts(result)), nrow(unique(h3k27ac_fragments)))
  expect_equal(basename(group_tracks(result, "H3K27me3")[[1]]), "cluster1.H3K27me3.bw")
  expect_equal(basename(group_tracks(result, "H3K27ac")[[1]]), "cluster1.bw")
  expect_error(group_tracks(result, name = "other"), "it has tagclear", class = "tagclear_error")
})
