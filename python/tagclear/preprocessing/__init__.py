"""Reads input files into filtered reads on a genome, and corrects a library for every workflow."""
