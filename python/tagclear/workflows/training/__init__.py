"""The `train` and `models evaluate` commands, and the training of the built-in models."""
