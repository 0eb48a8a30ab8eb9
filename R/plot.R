# The FDR up to which a change is coloured. The plot's caption states it.
max_highlighted_fdr <- 0.05

# Limits the regions per sample in a plot of distributions, and with them its drawing time.
max_plotted_regions <- 5000

#' Plot a result
#'
#' A bulk result shows a locus; a single-cell result, its embedding; a study, its changes; normalized samples, the
#' distribution of each mark; a comparison, each measure by method; and any other report, its first figure. With a
#' `region`, cells and studies show that locus too.
#'
#' @param x A result.
#' @param region As for [plot_locus()]. For a bulk result, `NULL` is where most bias was removed.
#' @param colour The column of `x$obs` to colour the cells by.
#' @param ... With a `region`, for [plot_locus()].
#' @return A ggplot.
#' @inherit correct_bulk examples
#' @export
plot.tagclear_bulk <- function(x, region = NULL, ...) {
  if (is.null(region)) region <- convert_from_python(get_handle(x)$find_example_region())
  plot_locus(x, region, ...)
}

#' @rdname plot.tagclear_bulk
#' @export
plot.tagclear_peaks <- plot.tagclear_bulk

#' @rdname plot.tagclear_bulk
#' @export
plot.tagclear_cells <- function(x, colour = "cluster", region = NULL, ...) {
  if (!is.null(region)) {
    return(plot_locus(x, region, ...))
  }
  if (!colour %in% names(x$obs)) {
    raise_error("colour must be one of ", toString(names(x$obs)), "; got ", format_value(colour))
  }
  coordinates <- x$umap %||% x$embedding
  axis_prefix <- if (is.null(x$umap)) "Component" else "UMAP"
  y_column <- min(2, ncol(coordinates))
  cells <- data.frame(x = coordinates[, 1], y = coordinates[, y_column], value = x$obs[[colour]])
  ggplot2::ggplot(cells, ggplot2::aes(.data$x, .data$y, colour = .data$value)) +
    ggplot2::geom_point(size = 0.8) +
    ggplot2::labs(x = paste(axis_prefix, 1), y = paste(axis_prefix, 2), colour = colour) +
    ggplot2::theme_classic()
}

#' @rdname plot.tagclear_bulk
#' @export
plot.tagclear_study <- function(x, region = NULL, ...) {
  if (!is.null(region)) {
    plot_locus(x, region, ...)
  } else if (length(x$changes)) {
    plot.tagclear_differential(x)
  } else {
    plot.tagclear_normalized(x$normalized)
  }
}

#' @rdname plot.tagclear_bulk
#' @export
plot.tagclear_differential <- function(x, ...) {
  colours <- c("No clear change" = "#a6a6a6", "Up" = "#d55e00", "Down" = "#0072b2")
  changes <- x$changes
  is_significant <- !is.na(changes$fdr) & changes$fdr <= max_highlighted_fdr
  direction <- ifelse(changes$log2_fold_change < 0, "Down", "Up")
  changes$kind <- factor(ifelse(is_significant, direction, "No clear change"), names(colours))
  changes$contrast <- paste0(changes$mark, ", ", changes$condition, " against ", changes$against)
  mapping <- ggplot2::aes(
    (.data$condition_mean + .data$against_mean) / 2 + 1, .data$log2_fold_change,
    colour = .data$kind
  )
  caption <- paste0("Coloured at an FDR of ", max_highlighted_fdr, ". The rest should lie around 0.")
  ggplot2::ggplot(changes, mapping) +
    ggplot2::geom_point(size = 0.6) +
    ggplot2::geom_hline(yintercept = 0, linewidth = 0.2) +
    ggplot2::facet_wrap(ggplot2::vars(.data$contrast), labeller = ggplot2::label_wrap_gen()) +
    ggplot2::scale_x_log10("Mean corrected count + 1", labels = format_number) +
    ggplot2::scale_colour_manual(NULL, values = colours) +
    ggplot2::labs(y = "log2 fold change", caption = caption) +
    ggplot2::theme_classic()
}

#' @rdname plot.tagclear_bulk
#' @export
plot.tagclear_result <- function(x, ...) {
  handle <- get_handle(x)
  if (!reticulate::py_has_attr(handle, "plot")) {
    raise_error("x= is a ", sub("tagclear_", "", class(x)[1]), " result, which has no plot")
  }
  path <- tempfile(fileext = ".png")
  on.exit(unlink(path))
  call_core(get_bridge()$save_plot, list(result = handle, path = path))
  ggplot2::ggplot() +
    ggplot2::annotation_custom(grid::rasterGrob(png::readPNG(path))) +
    ggplot2::theme_void()
}

#' @rdname plot.tagclear_bulk
#' @export
plot.tagclear_normalized <- function(x, ...) {
  signal <- do.call(rbind, Map(stack_mark_values, x, names(x)))
  mark_means <- stats::ave(signal$values, signal$ind)
  signal$values <- signal$values / mark_means
  ggplot2::ggplot(signal, ggplot2::aes(log2(.data$values + 1), colour = .data$sample)) +
    ggplot2::stat_ecdf() +
    ggplot2::facet_wrap(ggplot2::vars(.data$ind), scales = "free") +
    ggplot2::labs(
      x = "log2(normalized signal / the mark's mean + 1)", y = "Share of regions at or below",
      caption = "Closer lines of replicates are better."
    ) +
    ggplot2::theme_classic()
}

# Returns evenly spaced rows of one sample's `values` in long format: the columns `sample`, `values` and `ind` (mark).
stack_mark_values <- function(values, sample_name) {
  if (inherits(values, "SummarizedExperiment")) values <- SummarizedExperiment::assay(values, "normalized")
  row_count <- min(nrow(values), max_plotted_regions)
  row_indices <- round(seq(1, nrow(values), length.out = row_count))
  mark_columns <- Filter(is.double, as.data.frame(values[row_indices, , drop = FALSE]))
  data.frame(sample = sample_name, utils::stack(mark_columns))
}

#' @rdname plot.tagclear_bulk
#' @export
plot.tagclear_comparison <- function(x, ...) {
  ggplot2::ggplot(x$details, ggplot2::aes(.data$value, factor(.data$method, rev(x$metrics$method)))) +
    ggplot2::geom_boxplot(na.rm = TRUE, outlier.size = 0.5) +
    ggplot2::facet_wrap(ggplot2::vars(.data$measure), scales = "free_x") +
    ggplot2::scale_x_continuous(n.breaks = 3) +
    ggplot2::labs(x = NULL, y = NULL) +
    ggplot2::theme_classic()
}
