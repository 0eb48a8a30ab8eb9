"""Reads one library from files of any format, and filters its reads."""
