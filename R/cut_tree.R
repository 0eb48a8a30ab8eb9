# The only numerical step that runs in R. Python evaluates this file through rpy2, and the R package passes the
# function to Python as a callback. The file must therefore be self-contained, and end with the function.

# Returns the number of clusters that cutreeDynamic's hybrid method finds in a complete-linkage tree of `points`.
# `merge` and `height` describe the tree, as in the result of hclust().
#
# That number does not depend on the PAM stage. Without that stage, the method reads only small blocks of the
# distance matrix, so a lazy matrix that computes them on demand saves several gigabytes. The method's only data frame
# is a table of diagnostics that it never reads and that takes 40% of its time, so a stub discards those writes.
cut_tree <- function(merge, height, points, min_cluster_size) {
  registerS3method("dim", "tagclear_distances", function(x) rep(nrow(x$points), 2L))
  registerS3method("[", "tagclear_distances", function(x, i, j, ...) {
    stopifnot(identical(i, j))
    as.matrix(stats::dist(x$points[i, , drop = FALSE]))
  })
  # Called once, to check that the diagonal is zero.
  registerS3method("!=", "tagclear_distances", function(e1, e2) matrix(FALSE))
  lazy_distances <- structure(list(points = points), class = "tagclear_distances")

  registerS3method("[<-", "tagclear_stub_frame", function(x, ..., value) x)
  registerS3method("$<-", "tagclear_stub_frame", function(x, name, value) x)
  make_stub_frame <- function(...) structure(list(), class = "tagclear_stub_frame")
  cut_hybrid <- dynamicTreeCut::cutreeHybrid
  environment(cut_hybrid) <- list2env(list(data.frame = make_stub_frame), parent = environment(cut_hybrid))

  clustering <- cut_hybrid(
    list(merge = merge, height = as.vector(height)),
    distM = lazy_distances, deepSplit = 2, minClusterSize = min_cluster_size, pamStage = FALSE, verbose = 0
  )
  as.integer(max(clustering$labels))
}
