"""The workflows behind `evaluate` and `compare`."""
