"""Simulators of epigenomes, libraries, single cells and region × mark matrices."""
