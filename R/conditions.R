# Errors, warnings and messages, both from this package and from the Python core.

# Raises an error of class `tagclear_error`, whose message is the concatenation of `...`.
raise_error <- function(...) {
  stop(errorCondition(paste0(...), class = "tagclear_error"))
}

# Signals a warning of class `tagclear_warning`, whose message is the concatenation of `...`.
signal_warning <- function(...) {
  warning(warningCondition(paste0(...), class = "tagclear_warning"))
}

# Signals `text` as a warning if `kind` is "warning", and otherwise as a message.
signal_condition <- function(kind, text) {
  if (kind == "warning") signal_warning(text) else message(text)
}

# Signals a condition while Python is running. Returns TRUE if Python may continue, and FALSE if a handler exits.
#
# An exiting handler, such as tryCatch()'s, would unwind past Python's frames and skip their cleanup. Returning from
# on.exit() cancels the unwinding. The core then stops cleanly, and call_core() signals the condition again.
forward_condition <- function(kind, text) {
  can_continue <- FALSE
  on.exit(return(can_continue))
  suspendInterrupts(signal_condition(kind, text))
  can_continue <- TRUE
}
