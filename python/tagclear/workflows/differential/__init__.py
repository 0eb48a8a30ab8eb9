"""The `differential` command: the regions in which a mark changed between conditions."""
