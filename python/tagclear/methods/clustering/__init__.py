"""Embedding and clustering of single cells from sparse count matrices."""
