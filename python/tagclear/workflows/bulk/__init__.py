"""The `correct` and `peaks` commands, for one bulk library."""
