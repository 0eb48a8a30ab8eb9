"""Infrastructure for every command: errors, messages, progress, parallelism and atomic output."""
