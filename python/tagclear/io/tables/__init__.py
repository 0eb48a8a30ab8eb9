"""Table readers and writers. All readers share layout detection, number parsing and column lookup."""
