"""The `simulate` commands, which generate inputs with a known ground truth."""
