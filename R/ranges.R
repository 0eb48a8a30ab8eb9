# All coordinate conversions. The core's intervals are 0-based and half-open; GRanges are 1-based and closed.

# Captures the chromosome, separator, start and end of a region name.
region_pattern <- "^(.+)([:-])([0-9]+)-([0-9]+)$"

# Matches a RefSeq accession in which Seurat has replaced the underscore with a hyphen.
hyphenated_refseq_pattern <- "^(N[CTW]|AC)-([0-9]{6,}[.][0-9]+)$"

# Returns TRUE if `x` is one set of ranges. A GRangesList is one if `argument_name` does not accept several inputs.
is_range_set <- function(x, argument_name) {
  single_set_arguments <- setdiff(c(region_arguments, gene_arguments), "candidates")
  inherits(x, "GRanges") || (inherits(x, "GRangesList") && argument_name %in% single_set_arguments)
}

# Returns `ranges` as a data frame in BED coordinates, with the metadata columns that `argument_name` uses.
convert_granges_to_frame <- function(ranges, argument_name) {
  is_annotation <- argument_name %in% gene_arguments
  if (inherits(ranges, "GRangesList")) {
    ranges <- if (is_annotation) unlist(range(ranges)) else unlist(unname(ranges))
  }
  if (!length(ranges)) {
    raise_error(argument_name, "= is an empty GRanges. To omit it, pass NULL")
  }
  if (is_annotation && "gene" %in% as.character(S4Vectors::mcols(ranges)$type)) {
    ranges <- ranges[ranges$type == "gene"]
  }
  frame <- data.frame(
    chrom = as.factor(GenomicRanges::seqnames(ranges)),
    start = GenomicRanges::start(ranges) - 1L,
    end = GenomicRanges::end(ranges)
  )
  if (argument_name %in% region_arguments) {
    return(frame)
  }
  metadata <- get_metadata_columns(ranges)
  if (is_annotation) {
    name_columns <- intersect(c("gene_name", "symbol", "name", "gene_id"), names(metadata))
    frame$name <- if (length(name_columns)) as.character(metadata[[name_columns[1]]]) else names(ranges)
    add_strand_column(frame, ranges)
  } else if (argument_name %in% c(read_arguments, "score")) {
    is_read_column <- tolower(names(metadata)) %in% convert_from_python(get_bridge()$list_read_columns())
    read_columns <- metadata[is_read_column]
    frame[names(read_columns)] <- read_columns
    add_strand_column(frame, ranges)
  } else {
    cbind(frame, list2DF(Filter(is.numeric, metadata), nrow(frame)))
  }
}

# Returns the metadata columns of `ranges` as a list, with run-length encoded columns expanded.
get_metadata_columns <- function(ranges) {
  lapply(S4Vectors::mcols(ranges), function(column) if (inherits(column, "Rle")) as.vector(column) else column)
}

# Returns `frame` with the strands of `ranges` in BED notation, or unchanged if all ranges are unstranded.
add_strand_column <- function(frame, ranges) {
  strand <- as.factor(GenomicRanges::strand(ranges))
  if (any(strand != "*")) {
    levels(strand) <- chartr("*", ".", levels(strand))
    frame$strand <- strand
  }
  frame
}

# Returns TRUE if `x` is a vector of region names, and not a path.
is_region_names <- function(x) {
  is.character(x) && length(x) > 0 && all(grepl(region_pattern, x)) && !file.exists(x[1])
}

# Returns `region_names` as a data frame in BED coordinates.
# tagclear's ids (chr1:0-200) are already in BED coordinates, and Signac's feature names (chr1-1-200) are 1-based.
parse_regions <- function(region_names) {
  prototype <- data.frame(chrom = "", separator = "", start = 0L, end = 0L)
  fields <- utils::strcapture(region_pattern, region_names, prototype)
  chromosomes <- sub(hyphenated_refseq_pattern, "\\1_\\2", fields$chrom)
  is_one_based <- fields$separator == "-"
  starts <- ifelse(is_one_based, fields$start - 1L, fields$start)
  data.frame(chrom = chromosomes, start = pmax(starts, 0L), end = fields$end)
}

#' Turn a table of intervals into GRanges
#'
#' Tables in tagclear's results use BED coordinates: 0-based and half-open. This gives the same bases as a
#' 1-based `GRanges`, with the other columns as metadata.
#'
#' @param x A data frame with the columns `chrom`, `start` and `end`, such as the `bins` or `peaks` of
#'   [correct_bulk()]; or a matrix whose row names are regions, as those of [count_regions()] and
#'   [cell_scores()] are.
#' @return A `GRanges`.
#' @examplesIf requireNamespace("GenomicRanges", quietly = TRUE)
#' as_granges(data.frame(chrom = "chr1", start = 0, end = 200, score = 0.9))
#' @export
as_granges <- function(x) {
  require_package("GenomicRanges")
  if (is.matrix(x) && is_region_names(rownames(x))) {
    x <- data.frame(parse_regions(rownames(x)), x, check.names = FALSE)
  }
  missing_columns <- setdiff(c("chrom", "start", "end"), names(x))
  if (length(missing_columns)) {
    raise_error(
      "x= requires the columns chrom, start and end, or row names of the form chrom:start-end; it lacks ",
      toString(missing_columns)
    )
  }
  if (anyNA(x$start)) {
    raise_error("the column start of x= is NA in row ", which(is.na(x$start))[1])
  }
  ranges <- GenomicRanges::GRanges(x$chrom, IRanges::IRanges(x$start + 1L, x$end))
  if (!is.null(x[["strand"]])) GenomicRanges::strand(ranges) <- chartr(".", "*", x[["strand"]])
  for (column_name in setdiff(names(x), c("chrom", "start", "end", "width", "strand"))) {
    S4Vectors::mcols(ranges)[[column_name]] <- x[[column_name]]
  }
  ranges
}

# Returns Signac's 1-based feature name, such as chr1-1-200, for each row of the BED table `intervals`.
format_feature_names <- function(intervals) {
  sprintf("%s-%d-%d", intervals$chrom, intervals$start + 1L, intervals$end)
}
