"""The `plot` command: one locus of a result or an output directory, before and after correction."""
