"""Figures and HTML pages, built from plain tables and arrays."""
