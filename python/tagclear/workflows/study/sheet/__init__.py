"""Converts a sample sheet into the libraries of a study."""
