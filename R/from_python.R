# Converts the values that the bridge module exports to R vectors, data frames and matrices.

# Returns the exported Python value `x` as an R value.
convert_from_python <- function(x) {
  decode_value(reticulate::py_to_r(x), name_cache = new.env())
}

# Returns `x` with its encoded tables and matrices decoded, recursively.
# `name_cache` stores the most recent row names, which the tables of one result often share.
decode_value <- function(x, name_cache) {
  if (!is.list(x)) {
    if (length(dim(x)) == 1) dim(x) <- NULL
    x
  } else if (identical(names(x), c("table", "rows"))) {
    frame <- list2DF(lapply(x$table, decode_column))
    if (length(x$rows)) rownames(frame) <- decode_row_names(x$rows, name_cache)
    frame
  } else if (identical(names(x), c("matrix", "rows", "columns"))) {
    row_names <- if (length(x$rows)) decode_row_names(x$rows, name_cache)
    structure(x$matrix, dimnames = list(row_names, x$columns))
  } else {
    lapply(x, decode_value, name_cache)
  }
}

# Returns the null-terminated strings in the buffer `packed$text`, as a character vector.
decode_row_names <- function(packed, name_cache) {
  if (!identical(packed$text, name_cache$text)) {
    name_cache$text <- packed$text
    name_cache$names <- readBin(packed$text, "character", packed$count)
    if (!packed$ascii) Encoding(name_cache$names) <- "UTF-8"
  }
  name_cache$names
}

# Returns the exported `column` as a factor, a character vector or a numeric vector. Factor code 0 denotes NA.
decode_column <- function(column) {
  if (is.list(column) && !is.null(column$codes)) {
    codes <- as.vector(column$codes)
    if (length(codes) && min(codes) == 0L) codes[codes == 0L] <- NA_integer_
    structure(codes, levels = as.character(column$levels), class = "factor")
  } else if (is.list(column)) {
    as.character(column)
  } else {
    decode_value(column, name_cache = NULL)
  }
}
