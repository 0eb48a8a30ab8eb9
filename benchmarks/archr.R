# Times tagclear's functions on an ArchR project, and ArchR's addTileMatrix() for comparison.
# The project is created on the first run, and cached in PROJECT_DIRECTORY.
# Usage: Rscript archr.R TIMES_FILE FRAGMENTS ATAC SIZES PROJECT_DIRECTORY

arguments <- commandArgs(trailingOnly = TRUE)
times_path <- arguments[1]
fragments_path <- arguments[2]
atac_path <- arguments[3]
sizes_path <- arguments[4]
project_directory <- arguments[5]

suppressPackageStartupMessages(library(ArchR))
library(tagclear)
options(ArchR.threads = 1, ArchR.verbose = FALSE, ArchR.locking = FALSE)

# Return an ArchR project of all the cells, with one placeholder gene per chromosome.
create_project <- function() {
  sizes <- utils::read.delim(sizes_path, header = FALSE)
  chromosomes <- GRanges(sizes[[1]], IRanges(1, sizes[[2]]))
  gene_starts <- resize(chromosomes, 1, "center")
  strand(gene_starts) <- "+"
  gene_starts$symbol <- sizes[[1]]
  genome <- SimpleList(genome = "nullGenome", chromSizes = chromosomes, blacklist = GRanges())
  genes <- createGeneAnnotation(TSS = gene_starts, exons = gene_starts, genes = gene_starts)
  bgzip_path <- Rsamtools::bgzip(fragments_path, "fragments.tsv.gz", overwrite = TRUE)
  arrow_files <- createArrowFiles(bgzip_path, "cells",
    geneAnnotation = genes, genomeAnnotation = genome, minTSS = 0, minFrags = 0, excludeChr = NULL,
    addTileMat = FALSE, addGeneScoreMat = FALSE, subThreading = FALSE
  )
  ArchRProject(arrow_files, "project", FALSE, genes, genome, showLogo = FALSE)
}

run_correction <- function(x) correct_cells(x, atac_path, "H3K27me3", genome = "hg38", quiet = TRUE)
time_expression <- function(expression) system.time(expression)[["elapsed"]]

dir.create(project_directory, showWarnings = FALSE)
setwd(project_directory)
if (!file.exists("project.rds")) {
  project <- create_project()
  saveRDS(project, "project.rds")
}
project <- readRDS("project.rds")
# Storing a matrix modifies the Arrow file, so use a temporary copy.
project@sampleColData$ArrowFiles <- file.path(tempdir(), "cells.arrow")
invisible(file.copy("cells.arrow", project@sampleColData$ArrowFiles))

# An untimed call starts Python and compiles the kernels.
warm_up <- simulate_cells(cells = 150, genome = c(chr1 = 2e7), quiet = TRUE)
invisible(correct_cells(warm_up$fragments, warm_up$atac, "H3K27me3", quiet = TRUE))

seconds <- c(
  "paths" = time_expression(run_correction(fragments_path)),
  "correct_cells() on a project" = time_expression(project <- run_correction(project)),
  "pseudo_bulk()" = time_expression(
    pseudo_bulk(list(H3K27me3 = project), "tagclear_cluster", bin_size = 5000, quiet = TRUE)
  ),
  "ArchR's addTileMatrix()" = time_expression(
    addTileMatrix(project, tileSize = 5000, binarize = FALSE, excludeChr = "")
  ),
  "store_counts()" = time_expression(store_counts(project)),
  "store_scores()" = time_expression(store_scores(project))
)
utils::write.table(seconds, times_path, quote = FALSE, sep = "\t", col.names = FALSE)
