# Finds clusters or markers with Signac's and Seurat's defaults. INPUT_DIRECTORY contains counts.mtx (bin by cell),
# cells.tsv and bins.tsv.
# Usage: Rscript signac.R clusters|markers INPUT_DIRECTORY OUTPUT

arguments <- commandArgs(trailingOnly = TRUE)
analysis <- arguments[1]
input_directory <- arguments[2]
output_path <- arguments[3]

suppressPackageStartupMessages({
  library(Signac)
  library(Seurat)
})

compared_type_pairs <- list(c(0, 1), c(0, 3), c(3, 5), c(5, 6))
max_adjusted_p_value <- 0.05

# Return each cell's cluster, from latent semantic indexing without its first component.
find_clusters <- function(object) {
  object <- RunTFIDF(object)
  object <- FindTopFeatures(object, min.cutoff = "q5")
  object <- RunSVD(object)
  object <- FindNeighbors(object, reduction = "lsi", dims = 2:30)
  object <- FindClusters(object)
  data.frame(cell = colnames(object), cluster = Idents(object))
}

# Return the zero-based indices in `bin_names` of the bins that differ significantly between each pair of cell types.
find_markers <- function(object, bin_names) {
  object <- NormalizeData(object)
  object$type_label <- paste0("t", object$type)
  tables <- lapply(compared_type_pairs, function(pair) {
    markers <- FindMarkers(object, paste0("t", pair[1]), paste0("t", pair[2]), group.by = "type_label")
    significant_bins <- rownames(markers)[markers$p_val_adj < max_adjusted_p_value]
    bin_indices <- match(significant_bins, bin_names) - 1
    data.frame(
      row = bin_indices,
      first_type = rep(pair[1], length(bin_indices)),
      second_type = rep(pair[2], length(bin_indices)),
      bin = bin_indices
    )
  })
  do.call(rbind, tables)
}

cells <- utils::read.delim(file.path(input_directory, "cells.tsv"), row.names = 1)
bins <- utils::read.delim(file.path(input_directory, "bins.tsv"))
counts <- as.sparse(Matrix::readMM(file.path(input_directory, "counts.mtx")))
dimnames(counts) <- list(sprintf("%s-%d-%d", bins$chrom, bins$start + 1L, bins$end), rownames(cells))
object <- CreateSeuratObject(CreateChromatinAssay(counts, min.cells = -1), assay = "bins", meta.data = cells)
result <- if (analysis == "clusters") find_clusters(object) else find_markers(object, rownames(counts))
utils::write.table(result, output_path, sep = "\t", quote = FALSE, row.names = FALSE)
