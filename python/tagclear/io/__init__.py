"""One reader or writer per file format. Readers convert coordinates to 0-based, half-open intervals."""
