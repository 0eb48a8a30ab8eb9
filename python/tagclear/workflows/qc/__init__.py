"""The `qc` command: one library's bias fraction and general quality."""
