locus_colours <- c(
  "Raw" = "#a6a6a6", "Corrected" = "#0072b2", "Bias removed" = "#d55e00", "Signal, with nothing removed" = "#0072b2",
  "Peak" = "#1c1c1c", "Rejected as bias" = "#cc79a7", "Openness" = "#e69f00"
)

# The vertical extent of the bars that mark peaks, as multiples of the track's maximum, so that they clear the signal.
peak_bar_bottom <- 1.06
peak_bar_top <- 1.16

# Consecutive genes alternate between these y coordinates, so that their labels overlap less.
gene_row_positions <- c(-1, -3)

#' Draw a locus before and after correction
#'
#' Shows the raw, bias and corrected signal, with the openness, peaks, rejected regions and genes.
#'
#' @param result A result of [correct_bulk()], [run_study()] or [correct_cells()], or its directory.
#' @param region A gene's name; `"chr1:1,000-9,000"` or Signac's `"chr1-1000-9000"`, both 1-based; or one `GRanges`.
#' @param annotation The genes (GTF, GFF, BED or `GRanges`). `NULL` is those that the result was made with.
#' @param marks The marks of a study to show. `NULL` is all.
#' @param by A study's tracks, by `"sample"` or `"condition"`. `"auto"` is by sample, up to 12 libraries.
#' @param out A file to write too: `.png`, `.pdf` or `.svg`.
#' @param force Replace `out`?
#' @return A ggplot.
#' @inherit correct_bulk examples
#' @export
plot_locus <- function(result, region, annotation = NULL, marks = NULL, by = "auto", out = NULL, force = FALSE) {
  check_required_arguments(as.list(environment()))
  if (inherits(region, "GRanges")) region <- as.character(GenomicRanges::granges(region), ignore.strand = TRUE)
  if (length(region) > 1) {
    raise_error("region= must be one region; got ", length(region))
  }
  if (is_container(result)) {
    raise_error(
      "result= is ", format_class(result), ", which does not store the removed counts. ",
      "Pass the out= directory of its correction"
    )
  }
  has_directory <- is.character(result) || inherits(result, "tagclear_study")
  result_source <- if (has_directory) get_study_directory(result) else get_handle(result)
  arguments <- list(result = result_source, region = region, annotation = annotation, marks = marks, by = by)
  if (!is.null(out)) call_core("plot_locus", c(arguments, list(out = out, force = force)))
  locus <- convert_from_python(call_core(get_bridge()$export_locus, arguments))
  draw_locus(locus)
}

# Returns the ggplot of `locus`, the tables that the bridge exports, with one facet per track.
draw_locus <- function(locus) {
  track_names <- c(unique(locus$steps$track), "Genes")
  steps <- add_axis_limits(locus$steps)
  tracks <- set_locus_factors(steps[!duplicated(steps$track), ], track_names)
  regions <- set_locus_factors(merge(locus$regions, tracks[c("track", "top")]), track_names)
  steps <- set_locus_factors(steps, track_names)

  interval_mapping <- ggplot2::aes(xmin = .data$start, xmax = .data$end, fill = .data$kind, colour = .data$kind)
  limit_mapping <- ggplot2::aes(x = .data$start, ymin = .data$bottom, ymax = .data$top)
  figure <- ggplot2::ggplot(steps, interval_mapping) +
    ggplot2::geom_rect(ggplot2::aes(ymin = 0, ymax = .data$value), linewidth = 0.1) +
    ggplot2::geom_linerange(limit_mapping, tracks, alpha = 0, inherit.aes = FALSE) # invisible; sets the y limits
  if (nrow(regions)) {
    bar_mapping <- ggplot2::aes(ymin = peak_bar_bottom * .data$top, ymax = peak_bar_top * .data$top)
    figure <- figure + ggplot2::geom_rect(bar_mapping, regions, linewidth = 0.2)
  }
  x_label <- paste0(locus$about$chrom, "; heights are ", locus$about$unit)
  figure +
    make_gene_layers(locus$genes, locus$about, factor("Genes", track_names)) +
    ggplot2::facet_grid(rows = ggplot2::vars(.data$track), scales = "free_y", switch = "y") +
    ggplot2::scale_discrete_manual(c("fill", "colour"), values = locus_colours, name = NULL) +
    ggplot2::scale_x_continuous(x_label, labels = format_number) +
    ggplot2::scale_y_continuous(NULL, breaks = compute_track_breaks, labels = format_number) +
    ggplot2::coord_cartesian(xlim = c(locus$about$start, locus$about$end)) +
    ggplot2::labs(title = locus$about$title) +
    ggplot2::theme_classic() +
    ggplot2::theme(
      legend.position = "top", strip.placement = "outside", strip.background = ggplot2::element_blank(),
      strip.text.y.left = ggplot2::element_text(angle = 0)
    )
}

# Returns `steps` with the y limits `top` and `bottom`.
# The tracks of one mark share their limits, and each accessibility track has separate ones.
add_axis_limits <- function(steps) {
  axis_group <- ifelse(steps$kind == "Openness", steps$track, steps$mark)
  steps$top <- stats::ave(steps$value, axis_group, FUN = max)
  steps$bottom <- stats::ave(pmin(steps$value, 0), axis_group, FUN = min)
  steps
}

# Returns `frame` with `track` and `kind` as factors, whose levels order the facets and the legend.
set_locus_factors <- function(frame, track_names) {
  frame$track <- factor(frame$track, track_names)
  frame$kind <- factor(frame$kind, names(locus_colours))
  frame
}

# Returns the y-axis breaks of a facet with the given `limits`: zero and one rounded value below the maximum.
# Returns NULL for the facet of genes, whose coordinates are negative.
compute_track_breaks <- function(limits) {
  if (limits[2] > 0) c(0, signif(0.6 * limits[2], 1))
}

# Returns the ggplot layers that draw `genes`, clipped to `window`, in the facet `track`; or NULL if there are none.
make_gene_layers <- function(genes, window, track) {
  if (!nrow(genes)) {
    return(NULL)
  }
  genes$start <- pmax(genes$start, window$start)
  genes$end <- pmin(genes$end, window$end)
  genes$track <- track
  genes$y <- rep_len(gene_row_positions, nrow(genes))
  segment_mapping <- ggplot2::aes(.data$start, .data$y, xend = .data$end, yend = .data$y)
  label_mapping <- ggplot2::aes((.data$start + .data$end) / 2, .data$y - 1.5, label = .data$name)
  list(
    ggplot2::geom_segment(segment_mapping, genes, linewidth = 1.5, inherit.aes = FALSE),
    ggplot2::geom_text(label_mapping, genes,
      size = 2.5, vjust = 0, fontface = "italic", check_overlap = TRUE, inherit.aes = FALSE
    )
  )
}
