"""The workflows behind `normalize`, `matrix-peaks` and `fit_reference`."""
