# Tests the second condition of SAMPLES against the first, and writes each region's log2 fold change and FDR.
# Usage: Rscript differential_peers.R DESeq2|edgeR COUNTS SAMPLES OUTPUT

arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[1]
counts_path <- arguments[2]
samples_path <- arguments[3]
output_path <- arguments[4]

# DESeq2 estimates the size factors if `samples` has no size_factor column.
run_deseq2 <- function(counts, samples) {
  samples$sizeFactor <- samples$size_factor
  data_set <- DESeq2::DESeqDataSetFromMatrix(counts, samples, ~condition)
  results <- DESeq2::results(DESeq2::DESeq(data_set, quiet = TRUE))
  data.frame(log2_fold_change = results$log2FoldChange, fdr = results$padj)
}

run_edger <- function(counts, samples) {
  design <- stats::model.matrix(~ samples$condition)
  data_set <- edgeR::DGEList(counts, lib.size = 1e6 * samples$size_factor)
  data_set <- edgeR::estimateDisp(data_set, design)
  results <- edgeR::glmQLFTest(edgeR::glmQLFit(data_set, design))$table
  data.frame(log2_fold_change = results$logFC, fdr = stats::p.adjust(results$PValue, "BH"))
}

counts <- as.matrix(utils::read.delim(counts_path, row.names = 1, check.names = FALSE))
samples <- utils::read.delim(samples_path)
samples$condition <- factor(samples$condition, unique(samples$condition))
changes <- if (package == "DESeq2") run_deseq2(counts, samples) else run_edger(counts, samples)
regions <- utils::strcapture("^(.+):([0-9]+)-([0-9]+)$", rownames(counts), list(chrom = "", start = 0L, end = 0L))
utils::write.table(cbind(regions, changes), output_path, sep = "\t", quote = FALSE, row.names = FALSE)
