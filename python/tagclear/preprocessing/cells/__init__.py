"""Barcode selection, accessibility controls and pseudo-bulk pools of single cells."""
