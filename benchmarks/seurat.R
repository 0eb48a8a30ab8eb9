# Times correct_cells() on file paths and on a Seurat object. Writes both times in seconds, and the gigabytes that
# the correction adds to the object, to TIMES_FILE.
# Usage: Rscript seurat.R TIMES_FILE FRAGMENTS ATAC

arguments <- commandArgs(trailingOnly = TRUE)
times_path <- arguments[1]
fragments_path <- arguments[2]
atac_path <- arguments[3]

suppressPackageStartupMessages(library(tagclear))

run_correction <- function(x, ...) correct_cells(x, atac_path, "H3K27me3", genome = "hg38", quiet = TRUE, ...)
time_expression <- function(expression) system.time(expression)[["elapsed"]]
get_used_mebibytes <- function() sum(gc()[, 2])

# Return a Seurat object with the cells `barcodes` and two placeholder features.
create_placeholder_object <- function(barcodes) {
  counts <- Matrix::sparseMatrix(rep(1:2, length(barcodes)), rep(seq_along(barcodes), each = 2), x = 1)
  dimnames(counts) <- list(c("a", "b"), barcodes)
  SeuratObject::CreateSeuratObject(counts)
}

invisible(load_model("published", "H3K27me3")) # starts Python
path_seconds <- time_expression(result <- run_correction(fragments_path))
barcodes <- rownames(result$obs)
rm(result)

object <- create_placeholder_object(barcodes)
initial_mebibytes <- get_used_mebibytes()
object_seconds <- time_expression(object <- run_correction(object, fragments = fragments_path))
added_gigabytes <- (get_used_mebibytes() - initial_mebibytes) * 2^20 / 1e9
cat(path_seconds, object_seconds, added_gigabytes, file = times_path)
