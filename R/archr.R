# The adapter for ArchR projects.

# Returns the adapter for ArchR projects; see get_adapter().
make_archr_adapter <- function() {
  require_package("ArchR")
  list(
    choose_assay = function(project, target, atac) NULL,
    get_fragments = get_archr_fragments,
    get_cell_data = function(project) as.data.frame(project@cellColData),
    get_embedding = function(project, name) get_archr_reduction(project, name, "embedding")[[1]],
    get_variable_regions = get_archr_variable_regions,
    list_corrections = list_archr_corrections,
    find_name_conflicts = find_archr_name_conflicts,
    add_result = add_archr_result
  )
}

# Returns the paths of the Arrow files of `project`, named by sample.
get_arrow_paths <- function(project) {
  stats::setNames(project@sampleColData$ArrowFiles, rownames(project@sampleColData))
}

# Returns a list of `files`, the Arrow paths by sample, and `cells`, each cell's sample and barcode.
get_archr_fragments <- function(project, assay, fragments = NULL, atac_sample_names = NULL) {
  if (!is.null(assay)) {
    raise_error("assay = ", format_value(assay), " requires a Seurat object; got an ArchR project")
  }
  if (!is.null(fragments)) {
    raise_error("an ArchR project is read from its Arrow files, so omit fragments=; got ", format_value(fragments))
  }
  cell_names <- rownames(project@cellColData) # sample#barcode
  cells <- data.frame(
    sample = sub("#.*", "", cell_names),
    barcode = sub("^[^#]*#", "", cell_names),
    row.names = cell_names
  )
  paths <- get_arrow_paths(project)
  has_cells <- names(paths) %in% cells$sample
  list(files = as.list(paths[has_cells]), cells = cells)
}

# Returns the blacklisted ranges on the chromosomes of `project`, or NULL if there are none.
get_archr_blacklist <- function(project) {
  blacklist <- project@genomeAnnotation$blacklist
  if (length(blacklist)) {
    chromosomes <- as.character(GenomicRanges::seqnames(project@genomeAnnotation$chromSizes))
    is_on_genome <- as.character(GenomicRanges::seqnames(blacklist)) %in% chromosomes
    blacklist <- blacklist[is_on_genome]
  }
  if (length(blacklist)) blacklist else NULL
}

# Returns the `reducedDims` entry `name` of `project`. `argument_name` appears in the error message.
get_archr_reduction <- function(project, name, argument_name) {
  if (!name %in% names(project@reducedDims)) {
    raise_error(
      argument_name, " = ", format_value(name), " is not one of the project's reducedDims (",
      toString(names(project@reducedDims)), ")"
    )
  }
  project@reducedDims[[name]]
}

# Returns the tiles of the LSI that `embedding` names (by default IterativeLSI), in BED coordinates.
get_archr_variable_regions <- function(project, assay, embedding, mark) {
  lsi_name <- if (is_identifier(embedding)) embedding else "IterativeLSI"
  lsi <- get_archr_reduction(project, lsi_name, "embedding")
  tiles <- lsi$LSIFeatures
  if (is.null(tiles) || is.null(lsi$tileSize) || is.na(lsi$tileSize)) {
    raise_error('regions = "variable" requires an LSI computed from the TileMatrix, but ', lsi_name, " has no tiles")
  }
  # ArchR's tiles start at 0, as in BED.
  data.frame(chrom = as.character(tiles$seqnames), start = tiles$start, end = tiles$start + lsi$tileSize)
}

# Returns the summaries of the corrections that `project` stores, by name.
list_archr_corrections <- function(project) {
  has_result <- function(reduction) is_collection(reduction) && !is.null(reduction[["result"]])
  reductions <- Filter(has_result, as.list(project@reducedDims))
  lapply(reductions, function(reduction) reduction$result$summary)
}

# Returns the names of the reduction and the column of `project` that a correction called `name` would overwrite.
find_archr_name_conflicts <- function(project, name) {
  c(
    intersect(name, names(project@reducedDims)),
    intersect(paste0(name, "_cluster"), names(project@cellColData))
  )
}

# Returns `project` with `result` as the `reducedDims` entry `name`, and its clusters as the column `<name>_cluster`.
add_archr_result <- function(project, result, name) {
  cells <- rownames(project@cellColData)
  attr(result, "handle") <- NULL
  project@reducedDims[[name]] <- S4Vectors::SimpleList(
    matDR = result$embedding[cells, , drop = FALSE],
    params = result$summary$settings,
    date = Sys.time(),
    scaleDims = NA, # never rescale: the dimensions are already weighted
    corToDepth = NA,
    result = result
  )
  project@cellColData[[paste0(name, "_cluster")]] <- as.character(result$obs[cells, "cluster"])
  project
}

# Returns the result of correct_cells() that `project` stores under `name`.
get_archr_result <- function(project, name) {
  result <- get_archr_reduction(project, name, "name")$result
  if (is.null(result)) {
    raise_error("name = ", format_value(name), " is a reduction that correct_cells() did not create")
  }
  result
}
